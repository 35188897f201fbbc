//! Eigenvalues of the matrix of a discrete-time model, whatever the units of its coordinates.
//!
//! A change of units is a diagonal similarity. It keeps the eigenvalues, but the QR algorithm errs
//! in proportion to the largest entry. So the matrix is balanced first, which faer does not do.

use std::cmp::Ordering;

use faer::c64;

use super::matrix::{Matrix, dot};
use crate::error::{Result, ensure};

/// An eigenvalue and its right eigenvector.
pub(crate) type Eigenpair = (c64, Vec<c64>);

/// Rows and columns this small need no balancing, beside eigenvalues near the unit circle.
const NEGLIGIBLE_NORM: f64 = 1.0 / 64.0;
const MAX_SWEEPS: usize = 200;

impl Matrix {
    /// Eigenvalues, largest modulus first.
    pub(crate) fn eigenvalues(&self) -> Result<Vec<c64>> {
        let (balanced, _) = self.balanced()?;
        let mut values = balanced.decompose(Vec::new(), |matrix| matrix.eigenvalues())?;
        values.sort_by(by_modulus);
        Ok(values)
    }

    /// Eigenvalues with right eigenvectors of no particular length, largest modulus first.
    pub(crate) fn eigenpairs(&self) -> Result<Vec<Eigenpair>> {
        let (balanced, units) = self.balanced()?;
        let Some(eigen) = balanced.decompose(None, |matrix| matrix.eigen().map(Some))? else {
            return Ok(Vec::new());
        };
        let pair = |j: usize| {
            let entries = eigen.U().col(j).iter().zip(&units);
            (eigen.S()[j], entries.map(|(x, unit)| x * unit).collect())
        };
        let mut pairs: Vec<Eigenpair> = (0..self.rows()).map(pair).collect();
        pairs.sort_by(|a, b| by_modulus(&a.0, &b.0));
        Ok(pairs)
    }

    /// The largest modulus of an eigenvalue.
    pub fn spectral_radius(&self) -> Result<f64> {
        let values = self.eigenvalues()?;
        Ok(values.first().map_or(0.0, |value| value.norm()))
    }

    /// `D^-1 self D` with each row about as large as its column, and the diagonal of `D`.
    ///
    /// This is Osborne's iteration in powers of two, which round nothing. The diagonal counts in
    /// both norms, so that a nearly triangular matrix is not scaled by its rounding errors.
    fn balanced(&self) -> Result<(Matrix, Vec<f64>)> {
        let size = self.rows();
        ensure!(
            size == self.cols(),
            "a {size} x {} matrix has no eigenvalues",
            self.cols()
        );
        let rows = self.map(|i, j, x| if i == j { 0.0 } else { x.abs() });
        let columns = rows.transposed();
        let mut units = vec![1.0; size];
        let mut inverses = vec![1.0; size];
        for _ in 0..MAX_SWEEPS {
            let mut settled = true;
            for i in 0..size {
                let diagonal = self[(i, i)].abs().max(NEGLIGIBLE_NORM);
                let row = diagonal + dot(rows.row(i), &units) * inverses[i];
                let column = diagonal + dot(columns.row(i), &inverses) * units[i];
                let exponent = libm::trunc(0.5 * libm::log2(row / column));
                if exponent != 0.0 && exponent.is_finite() {
                    units[i] = libm::scalbn(units[i], exponent as i32);
                    inverses[i] = 1.0 / units[i];
                    settled = false;
                }
            }
            if settled {
                break;
            }
        }
        Ok((self.map(|i, j, x| x * (units[j] * inverses[i])), units))
    }
}

/// Largest modulus first, and of a conjugate pair the upper one.
fn by_modulus(a: &c64, b: &c64) -> Ordering {
    b.norm().total_cmp(&a.norm()).then(b.im.total_cmp(&a.im))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eigenpairs_survive_any_units() {
        // The companion matrix of (x - 0.9)(x - 0.5)(x + 0.2).
        let plain = [[1.2, -0.17, -0.09], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
        let units = [1e-9, 1e15, 1.0];
        let scaled = Matrix::from_fn(3, 3, |i, j| plain[i][j] * units[i] / units[j]);
        let pairs = scaled.eigenpairs().unwrap();
        for ((value, vector), wanted) in pairs.iter().zip([0.9, 0.5, -0.2]) {
            assert!((value - wanted).norm() < 1e-13, "{value}");
            let ratio = (vector[0] / units[0]) / (vector[1] / units[1]);
            assert!((ratio - wanted).norm() < 1e-12, "{ratio}");
        }
    }
}
