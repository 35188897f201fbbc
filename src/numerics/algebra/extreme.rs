//! One extreme eigenvalue or singular value: by Lanczos iteration where all of them would cost too much.

use super::matrix::{Matrix, add_scaled, dot};
use crate::error::Result;
use crate::numerics::random::mix;
use crate::simd::vectorized;

/// Up to this size a whole decomposition is as quick.
const SMALL: usize = 128;
/// The relative residual at which to stop. The eigenvalue's error is about its square.
const TOLERANCE: f64 = 1e-8;
/// The least number of steps between tests of convergence.
const STRIDE: usize = 8;

impl Matrix {
    /// The largest singular value.
    pub fn spectral_norm(&self) -> Result<f64> {
        let largest = self
            .values()
            .iter()
            .fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
        // Scaled, so that squares do not overflow.
        let unit = self.scaled(1.0 / largest);
        let square = if self.cols() <= SMALL {
            unit.gram().largest_eigenvalue()?
        } else {
            unit.leading_direction()?.0
        };
        Ok(largest * square.sqrt())
    }

    /// The largest eigenvalue of a positive semidefinite matrix.
    pub(crate) fn largest_eigenvalue(&self) -> Result<f64> {
        let largest = if self.rows() <= SMALL {
            self.symmetric_eigenvalues()?.pop().unwrap_or(0.0)
        } else {
            lanczos(self.rows(), |x| {
                vectorized(
                    #[inline(always)]
                    || self.apply(x),
                )
            })?
            .0
        };
        Ok(largest.max(0.0))
    }

    /// The square of the largest singular value, and its right singular vector.
    pub(crate) fn leading_direction(&self) -> Result<(f64, Vec<f64>)> {
        if self.cols() <= SMALL {
            return top_eigenpair(&self.gram());
        }
        lanczos(self.cols(), |x| {
            let mut product = vec![0.0; x.len()];
            vectorized(
                #[inline(always)]
                || {
                    for row in self.iter_rows() {
                        add_scaled(&mut product, dot(row, x), row);
                    }
                },
            );
            product
        })
    }
}

fn top_eigenpair(symmetric: &Matrix) -> Result<(f64, Vec<f64>)> {
    let (mut values, vectors) = symmetric.symmetric_eigen()?;
    let largest = values.pop().unwrap_or(0.0);
    Ok((
        largest,
        vectors.iter_rows().map(|row| row[values.len()]).collect(),
    ))
}

/// The largest eigenvalue of the symmetric map `apply`, and its eigenvector.
fn lanczos(size: usize, apply: impl Fn(&[f64]) -> Vec<f64>) -> Result<(f64, Vec<f64>)> {
    let mut next: Vec<f64> = (0..size).map(|i| mix(i as u64) as i64 as f64).collect();
    let mut length = dot(&next, &next).sqrt();
    let mut basis: Vec<Vec<f64>> = Vec::new();
    let mut diagonal = Vec::new();
    let mut beside = Vec::new();
    let mut next_test = STRIDE;
    loop {
        let newest: Vec<f64> = next.iter().map(|x| x / length).collect();
        next = apply(&newest);
        diagonal.push(dot(&next, &newest));
        basis.push(newest);
        // Twice is enough to keep the basis orthogonal to rounding.
        for vector in basis.iter().chain(&basis) {
            let overlap = dot(vector, &next);
            add_scaled(&mut next, -overlap, vector);
        }
        length = dot(&next, &next).sqrt();
        beside.push(length);

        let steps = basis.len();
        let exhausted = steps == size || length <= 1e-14 * diagonal[0].abs();
        if !exhausted && steps < next_test {
            continue;
        }
        // Ever rarer, so that the tests together cost little more than the last.
        next_test += STRIDE.max(steps / 8);
        let tridiagonal = Matrix::from_fn(steps, steps, |i, j| match i.abs_diff(j) {
            0 => diagonal[i],
            1 => beside[i.min(j)],
            _ => 0.0,
        });
        let (value, weights) = top_eigenpair(&tridiagonal)?;
        if exhausted || length * weights[steps - 1].abs() <= TOLERANCE * value.abs() {
            let mut eigenvector = vec![0.0; size];
            for (vector, &weight) in basis.iter().zip(&weights) {
                add_scaled(&mut eigenvector, weight, vector);
            }
            return Ok((value, eigenvector));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iteration_agrees_with_the_whole_decomposition() {
        let noise = |i: usize, j: usize| mix((i * 1000 + j) as u64) as i64 as f64 / 1e19;
        let matrix = Matrix::from_fn(210, 200, noise);
        let svd = matrix.svd().unwrap();
        let (square, direction) = matrix.leading_direction().unwrap();
        let overlap = dot(&direction, svd.right.transposed().row(0));
        assert!((overlap.abs() - 1.0).abs() < 1e-10);
        let norm = matrix.spectral_norm().unwrap();
        for found in [
            square,
            norm * norm,
            matrix.gram().largest_eigenvalue().unwrap(),
        ] {
            assert!((found / svd.values[0].powi(2) - 1.0).abs() < 1e-12);
        }
        assert_eq!(Matrix::zeros(200, 200).spectral_norm().unwrap(), 0.0);
        assert!((Matrix::identity(200).spectral_norm().unwrap() - 1.0).abs() < 1e-14);
    }
}
