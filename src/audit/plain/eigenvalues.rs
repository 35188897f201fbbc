//! Checks claimed eigenvalues without finding any: `det(z - A)` must be the product of `z - value`.
//!
//! The points `z` lie beside the claimed values. Rounding scatters the eigenvalues of a delay line far,
//! so what is allowed at a point grows with how far rounding the matrix moves its determinant there.

use faer::c64;

use super::{Draws, Reflection, Vectors, add, square};
use crate::simd::vectorized;

/// So many of the largest eigenvalues get a point each, and as many again of the others.
const LEADING: usize = 24;
/// The distance of a point from its eigenvalue.
const BESIDE: f64 = 0.05;
/// A decomposition may err by this many roundings of the matrix.
const ROUNDINGS: f64 = 300.0;

/// The columns of a matrix that is zero below its first subdiagonal.
struct Hessenberg(Vectors);

impl Hessenberg {
    /// It has the eigenvalues of the matrix with these rows or columns.
    fn of(mut columns: Vectors) -> Hessenberg {
        vectorized(
            #[inline(always)]
            || {
                for k in 0..columns.len().saturating_sub(2) {
                    let reflection = Reflection::of(columns[k][k + 1..].to_vec());
                    columns[k][k + 1] = reflection.image;
                    for column in &mut columns[k + 1..] {
                        reflection.apply(&mut column[k + 1..]);
                    }
                    reflection.mix(&mut columns[k + 1..], 0);
                }
            },
        );
        Hessenberg(columns)
    }

    /// `log det(H - z)`, by eliminating the subdiagonal from the last column back.
    fn log_determinant(&self, z: c64) -> c64 {
        let load = |j: usize, into: &mut Vec<c64>| {
            into.clear();
            into.extend(self.0[j].iter().take(j + 2).map(|&x| c64::from(x)));
            into[j] -= z;
        };
        let mut logarithm = c64::ZERO;
        let mut pivot = Vec::new();
        let mut other = Vec::new();
        load(self.0.len() - 1, &mut pivot);
        for k in (1..self.0.len()).rev() {
            load(k - 1, &mut other);
            if other[k].norm_sqr() > pivot[k].norm_sqr() {
                std::mem::swap(&mut pivot, &mut other);
                logarithm.im += std::f64::consts::PI;
            }
            logarithm += pivot[k].ln();
            let factor = other[k] / pivot[k];
            for (entry, term) in other.iter_mut().zip(&pivot[..k]) {
                *entry -= factor * term;
            }
            std::mem::swap(&mut pivot, &mut other);
        }
        logarithm + pivot[0].ln()
    }
}

/// The distance of two logarithms, whose angles count only up to whole turns.
fn distance(a: c64, b: c64) -> f64 {
    let turn = std::f64::consts::TAU;
    let angle = a.im - b.im;
    (a.re - b.re).hypot(angle - turn * (angle / turn).round())
}

/// How far claimed eigenvalues are off, in units of 1 or of the spectral radius if that is larger.
pub(crate) struct Misfit {
    /// At the worst point, beyond what rounding explains.
    pub unexplained: f64,
    /// At the largest eigenvalue, where only rounding excuses it; else zero.
    pub excused: f64,
}

/// `rows` must be in standardized coordinates, so that no unit decides what counts as rounding.
pub(crate) fn misfit(rows: Vectors, claimed: &[c64], tolerance: f64) -> Misfit {
    let radius = claimed.iter().map(|value| value.norm()).fold(1.0, f64::max);
    let stride = claimed.len().div_ceil(LEADING).max(1);
    let chosen = claimed
        .iter()
        .take(LEADING)
        .chain(claimed.iter().skip(LEADING).step_by(stride));
    // Each in another direction, so that equal eigenvalues get different points.
    let beside = |(i, value): (usize, &c64)| {
        value + c64::from_polar(BESIDE * radius, value.arg() + 0.4 + 2.4 * i as f64)
    };
    let mut points: Vec<c64> = chosen.enumerate().map(beside).collect();
    points.push(c64::from_polar(1.5 * radius, 1.0));

    let reduced = Hessenberg::of(rows.clone());
    let found: Vec<c64> = points.iter().map(|&z| reduced.log_determinant(z)).collect();
    let mut errors = Vec::new();
    for (z, &found) in points.iter().zip(&found) {
        let product = claimed.iter().map(|value| (value - z).ln()).sum();
        errors.push(BESIDE * distance(found, product));
    }
    let leading = errors[0];

    let rounding = f64::EPSILON * rows.iter().map(|row| square(row)).sum::<f64>().sqrt();
    let mut draws = Draws::new(b"eigenvalues");
    for _ in 0..3 {
        if errors.iter().all(|&error| error <= tolerance) {
            break;
        }
        let mut rounded = rows.clone();
        for row in &mut rounded {
            add(row, rounding, &draws.take(rows.len()));
        }
        let rounded = Hessenberg::of(rounded);
        for ((error, &z), &found) in errors.iter_mut().zip(&points).zip(&found) {
            let is_in_doubt = *error > tolerance;
            if is_in_doubt
                && *error <= ROUNDINGS * BESIDE * distance(rounded.log_determinant(z), found)
            {
                *error = 0.0;
            }
        }
    }
    let is_finite = errors.iter().all(|error| error.is_finite());
    Misfit {
        unexplained: if is_finite {
            errors.iter().copied().fold(0.0, f64::max)
        } else {
            f64::INFINITY
        },
        excused: leading - errors[0],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cyclic_shift_has_the_roots_of_unity_and_no_others() {
        let n = 7;
        let row = |i| (0..n).map(|j| f64::from((i + 3) % n == j)).collect();
        let rows: Vectors = (0..n).map(row).collect();
        let root = |k| c64::from_polar(1.0, std::f64::consts::TAU * k as f64 / n as f64);
        let roots: Vec<c64> = (0..n).map(root).collect();
        assert!(misfit(rows.clone(), &roots, 1e-6).unexplained < 1e-13);
        for k in 0..n {
            let mut moved = roots.clone();
            moved[k] *= 1.0 - 1e-5;
            assert!(misfit(rows.clone(), &moved, 1e-6).unexplained > 9e-6);
        }
    }
}
