//! Factorizations of a matrix, and the solutions that they give.

use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Mat, MatRef, Par, Side};

use super::matrix::Matrix;
use crate::error::{Result, ensure, error};

/// Singular values below this share of the largest count as zero.
pub(crate) const RANK_TOLERANCE: f64 = 1e-8;

/// A thin singular value decomposition, largest value first.
pub(crate) struct Svd {
    pub left: Matrix,
    pub values: Vec<f64>,
    pub right: Matrix,
}

impl Matrix {
    /// Runs a decomposition, unless the matrix is empty or holds what would make it loop or lie.
    pub(super) fn decompose<T, E>(
        &self,
        empty: T,
        run: impl FnOnce(MatRef<'_, f64>) -> Result<T, E>,
    ) -> Result<T> {
        ensure!(
            self.is_finite(),
            Numerical: "a matrix overflowed: scale the data, or use a smaller dictionary"
        );
        if self.values().is_empty() {
            return Ok(empty);
        }
        run(self.view()).map_err(|_| {
            error!(
                Numerical: "a {} x {} decomposition did not converge",
                self.rows(), self.cols()
            )
        })
    }

    pub(crate) fn svd(&self) -> Result<Svd> {
        let empty = Svd {
            left: Self::zeros(self.rows(), 0),
            values: Vec::new(),
            right: Self::zeros(self.cols(), 0),
        };
        self.decompose(empty, |matrix| {
            matrix.thin_svd().map(|svd| Svd {
                left: Self::copy_of(svd.U()),
                values: svd.S().column_vector().iter().copied().collect(),
                right: Self::copy_of(svd.V()),
            })
        })
    }

    /// Orthonormal columns that span those of a tall matrix.
    pub(crate) fn column_basis(&self) -> Matrix {
        Self::copy_of(self.view().qr().compute_thin_Q().as_ref())
    }

    /// The singular values, largest first.
    pub fn singular_values(&self) -> Result<Vec<f64>> {
        self.decompose(Vec::new(), |matrix| matrix.singular_values())
    }

    /// The eigenvalues of `self' self`, least first, without the precision that forming it loses.
    pub(crate) fn gram_spectrum(&self) -> Result<Vec<f64>> {
        Ok(self
            .singular_values()?
            .iter()
            .rev()
            .map(|x| x * x)
            .collect())
    }

    /// Eigenvalues of a symmetric matrix, least first.
    pub(crate) fn symmetric_eigenvalues(&self) -> Result<Vec<f64>> {
        self.decompose(Vec::new(), |matrix| {
            matrix.self_adjoint_eigenvalues(Side::Lower)
        })
    }

    /// Eigenvalues of a symmetric matrix, least first, and the eigenvectors as columns.
    pub(crate) fn symmetric_eigen(&self) -> Result<(Vec<f64>, Matrix)> {
        self.decompose(Default::default(), |matrix| {
            let eigen = matrix.self_adjoint_eigen(Side::Lower);
            eigen.map(|eigen| {
                (
                    eigen.S().column_vector().iter().copied().collect(),
                    Self::copy_of(eigen.U()),
                )
            })
        })
    }

    /// The upper factor `R` with `R'R = self`, if `self` is positive definite.
    pub(crate) fn cholesky(&self) -> Option<Matrix> {
        self.decompose(Matrix::default(), |m| {
            m.llt(Side::Lower)
                .map(|llt| Self::copy_of(llt.L().transpose()))
        })
        .ok()
    }

    /// Solves `self' X = right` for upper triangular `self`.
    pub(crate) fn solve_upper_t(&self, right: &Matrix) -> Matrix {
        let mut solution = right.clone();
        self.view()
            .transpose()
            .solve_lower_triangular_in_place(solution.view_mut());
        solution
    }

    /// Solves `self X = right` for upper triangular `self`.
    pub(crate) fn solve_upper(&self, right: &Matrix) -> Matrix {
        let mut solution = right.clone();
        self.view()
            .solve_upper_triangular_in_place(solution.view_mut());
        solution
    }

    /// The inverse of an upper triangular matrix.
    pub(crate) fn upper_inverse(&self) -> Matrix {
        let mut inverse = Matrix::zeros(self.rows(), self.cols());
        invert_upper_triangular(inverse.view_mut(), self.view(), Par::Seq);
        inverse
    }

    /// Solves `self X = right` for positive definite `self`.
    pub(crate) fn solve_definite(&self, right: &Matrix) -> Option<Matrix> {
        let factor = self.cholesky()?;
        Some(factor.solve_upper(&factor.solve_upper_t(right)))
    }

    /// The least-norm least-squares solution of `self X = right`.
    pub(crate) fn least_squares(&self, right: &Matrix) -> Result<Matrix> {
        let svd = self.svd()?;
        Ok(svd.solve(right, svd.rank(), 0.0))
    }
}

impl Svd {
    pub fn rank(&self) -> usize {
        self.values
            .iter()
            .filter(|&&value| value > RANK_TOLERANCE * self.values[0])
            .count()
    }

    /// What ridge regression on the leading `rank` directions multiplies direction `i` by.
    pub fn gain(&self, i: usize, rank: usize, ridge: f64) -> f64 {
        if i < rank {
            self.values[i] / (self.values[i].powi(2) + ridge)
        } else {
            0.0
        }
    }

    pub fn solve(&self, right: &Matrix, rank: usize, ridge: f64) -> Matrix {
        let rotated = self.left.t_times(right);
        let gains: Vec<f64> = (0..rotated.rows())
            .map(|i| self.gain(i, rank, ridge))
            .collect();
        self.right.times(&rotated.map(|i, _, x| x * gains[i]))
    }
}

/// The square upper triangular `R` with `R'R = top'top + bottom'bottom`.
pub(crate) fn stacked_factor(top: &Matrix, bottom: MatRef<'_, f64>) -> Matrix {
    let mut stack = Mat::zeros(top.rows() + bottom.nrows(), top.cols());
    let (mut upper, mut lower) = stack.split_at_row_mut(top.rows());
    upper.copy_from(top.view());
    lower.copy_from(bottom);
    Matrix::copy_of(stack.qr().thin_R())
}
