//! Eigenvalues of the matrix of a discrete-time model, whatever the units of its coordinates.
//!
//! A change of units is a diagonal similarity. It keeps the eigenvalues, but the QR algorithm errs
//! in proportion to the largest entry. So the matrix is balanced first, which faer does not do.

use std::cmp::Ordering;

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, EvdError};
use faer::{Mat, MatRef, Par, c64};

use super::matrix::{Matrix, dot};
use crate::error::{Result, ensure};

/// An eigenvalue of `A` with its eigenvectors, which have no particular length.
pub(crate) struct Eigenmode {
    pub value: c64,
    /// `A right = value right`.
    pub right: Vec<c64>,
    /// `left' A = value left'`, with no conjugate taken.
    pub left: Vec<c64>,
}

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

    /// Eigenvalues with their eigenvectors, largest modulus first.
    pub(crate) fn eigenmodes(&self) -> Result<Vec<Eigenmode>> {
        let (balanced, units) = self.balanced()?;
        let mut modes = balanced.decompose(Vec::new(), eigenmodes)?;
        for mode in &mut modes {
            for (i, unit) in units.iter().enumerate() {
                mode.right[i] *= unit;
                mode.left[i] /= unit;
            }
        }
        modes.sort_by(|a, b| by_modulus(&a.value, &b.value));
        Ok(modes)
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

/// Left and right eigenvectors from one Schur form.
fn eigenmodes(matrix: MatRef<'_, f64>) -> Result<Vec<Eigenmode>, EvdError> {
    let size = matrix.nrows();
    let [mut real, mut imaginary] = [(); 2].map(|()| Diag::zeros(size));
    let [mut left, mut right] = [(); 2].map(|()| Mat::zeros(size, size));
    let both = ComputeEigenvectors::Yes;
    let scratch = evd::evd_scratch::<f64>(size, both, both, Par::Seq, Default::default());
    evd::evd_real(
        matrix,
        real.as_mut(),
        imaginary.as_mut(),
        Some(left.as_mut()),
        Some(right.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )?;
    let conjugate = |vector: &[c64]| vector.iter().map(c64::conj).collect::<Vec<_>>();
    let mut modes = Vec::with_capacity(size);
    while modes.len() < size {
        let j = modes.len();
        // A conjugate pair takes two columns: the real and the imaginary parts.
        let is_pair = imaginary[j] != 0.0;
        let vector = |parts: &Mat<f64>| {
            let entry =
                |i: usize| c64::new(parts[(i, j)], if is_pair { parts[(i, j + 1)] } else { 0.0 });
            (0..size).map(entry).collect::<Vec<_>>()
        };
        let value = c64::new(real[j], imaginary[j]);
        let right = vector(&right);
        let left = vector(&left);
        if is_pair {
            modes.push(Eigenmode {
                value: value.conj(),
                right: conjugate(&right),
                left: left.clone(),
            });
        }
        modes.push(Eigenmode {
            value,
            right,
            left: conjugate(&left),
        });
    }
    Ok(modes)
}

/// Largest modulus first, and of a conjugate pair the upper one.
fn by_modulus(a: &c64, b: &c64) -> Ordering {
    b.norm().total_cmp(&a.norm()).then(b.im.total_cmp(&a.im))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eigenmodes_survive_any_units() {
        // The companion matrix of (x - 0.9)(x^2 - 0.6 x + 0.25).
        let plain = [[1.5, -0.79, 0.225], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
        let values = [c64::new(0.9, 0.0), c64::new(0.3, 0.4), c64::new(0.3, -0.4)];
        let units = [1e-9, 1e15, 1.0];
        let scaled = Matrix::from_fn(3, 3, |i, j| plain[i][j] * units[i] / units[j]);
        for (mode, wanted) in scaled.eigenmodes().unwrap().iter().zip(values) {
            assert!((mode.value - wanted).norm() < 1e-13, "{}", mode.value);
            let right = (mode.right[0] / units[0]) / (mode.right[1] / units[1]);
            assert!((right - wanted).norm() < 1e-12, "{right}");
            let left = 0.225 * (mode.left[0] * units[0]) / (mode.left[2] * units[2]);
            assert!((left - wanted).norm() < 1e-12, "{left}");
        }
    }
}
