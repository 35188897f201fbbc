//! A dense row-major matrix, its products and its factorizations.

use std::ops::{Index, IndexMut, Range};

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure, error};
use crate::table::{Cell, Type, Value};

/// Singular values below this share of the largest count as zero.
pub(crate) const RANK_TOLERANCE: f64 = 1e-8;

/// A dense matrix of `f64`, stored and serialized as a list of rows.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Vec<f64>>")]
pub struct Matrix {
    rows: usize,
    cols: usize,
    values: Vec<f64>,
}

/// A thin singular value decomposition, largest value first.
pub(crate) struct Svd {
    pub left: Matrix,
    pub values: Vec<f64>,
    pub right: Matrix,
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Matrix {
            rows,
            cols,
            values: vec![0.0; rows * cols],
        }
    }

    /// The identity matrix.
    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |i, j| f64::from(i == j))
    }

    /// The matrix whose entry in row `i` and column `j` is `entry(i, j)`.
    pub fn from_fn(rows: usize, cols: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(rows * cols);
        for i in 0..rows {
            values.extend((0..cols).map(|j| entry(i, j)));
        }
        Matrix { rows, cols, values }
    }

    /// A matrix from rows of equal length.
    pub fn from_rows<R: AsRef<[f64]>>(rows: &[R]) -> Result<Self> {
        let cols = rows.first().map_or(0, |row| row.as_ref().len());
        for (i, row) in rows.iter().enumerate() {
            ensure!(
                row.as_ref().len() == cols,
                "row {} has {} values, the first {cols}",
                i + 1,
                row.as_ref().len()
            );
        }
        Ok(Self::from_fn(rows.len(), cols, |i, j| rows[i].as_ref()[j]))
    }

    pub(crate) fn from_values(rows: usize, cols: usize, values: Vec<f64>) -> Self {
        assert_eq!(rows * cols, values.len());
        Matrix { rows, cols, values }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Row `i`.
    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.cols..][..self.cols]
    }

    /// Every row in turn.
    pub fn iter_rows(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        (0..self.rows).map(|i| self.row(i))
    }

    /// All entries, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    #[inline]
    pub(crate) fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.values[i * self.cols..][..self.cols]
    }

    pub(crate) fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.rows, self.cols)
    }

    pub(crate) fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_row_major_slice_mut(&mut self.values, self.rows, self.cols)
    }

    pub(crate) fn copy_of(view: MatRef<'_, f64>) -> Self {
        Self::from_fn(view.nrows(), view.ncols(), |i, j| view[(i, j)])
    }

    pub(crate) fn transposed(&self) -> Matrix {
        Self::copy_of(self.view().transpose())
    }

    pub(crate) fn part(&self, rows: Range<usize>, cols: Range<usize>) -> Matrix {
        Self::from_fn(rows.len(), cols.len(), |i, j| {
            self[(rows.start + i, cols.start + j)]
        })
    }

    /// The same entries in the corner of a larger matrix of zeros.
    pub(crate) fn padded(&self, rows: usize, cols: usize) -> Matrix {
        let is_own = |i: usize, j: usize| i < self.rows && j < self.cols;
        Self::from_fn(
            rows,
            cols,
            |i, j| if is_own(i, j) { self[(i, j)] } else { 0.0 },
        )
    }

    pub(crate) fn columns(&self, cols: Range<usize>) -> Matrix {
        self.part(0..self.rows, cols)
    }

    pub(crate) fn map(&self, entry: impl Fn(usize, usize, f64) -> f64) -> Matrix {
        Self::from_fn(self.rows, self.cols, |i, j| entry(i, j, self[(i, j)]))
    }

    /// `self + factor * other`.
    pub(crate) fn plus(&self, factor: f64, other: &Matrix) -> Matrix {
        self.map(|i, j, x| x + factor * other[(i, j)])
    }

    pub(crate) fn scaled(&self, factor: f64) -> Matrix {
        self.map(|_, _, x| x * factor)
    }

    pub(crate) fn times(&self, other: &Matrix) -> Matrix {
        product(self.view(), other.view())
    }

    /// `self' * other`.
    pub(crate) fn t_times(&self, other: &Matrix) -> Matrix {
        product(self.view().transpose(), other.view())
    }

    /// `self * other'`.
    pub(crate) fn times_t(&self, other: &Matrix) -> Matrix {
        product(self.view(), other.view().transpose())
    }

    pub(crate) fn apply(&self, vector: &[f64]) -> Vec<f64> {
        self.iter_rows().map(|row| dot(row, vector)).collect()
    }

    /// The sum of the entrywise product.
    pub(crate) fn inner(&self, other: &Matrix) -> f64 {
        dot(&self.values, &other.values)
    }

    pub(crate) fn trace(&self) -> f64 {
        (0..self.rows).map(|i| self[(i, i)]).sum()
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.values.iter().all(|x| x.is_finite())
    }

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
        if self.values.is_empty() {
            return Ok(empty);
        }
        run(self.view()).map_err(|_| {
            error!(
                Numerical: "a {} x {} decomposition did not converge",
                self.rows, self.cols
            )
        })
    }

    pub(crate) fn svd(&self) -> Result<Svd> {
        let empty = Svd {
            left: Self::zeros(self.rows, 0),
            values: Vec::new(),
            right: Self::zeros(self.cols, 0),
        };
        self.decompose(empty, |matrix| {
            matrix.thin_svd().map(|svd| Svd {
                left: Self::copy_of(svd.U()),
                values: svd.S().column_vector().iter().copied().collect(),
                right: Self::copy_of(svd.V()),
            })
        })
    }

    /// The singular values, largest first.
    pub fn singular_values(&self) -> Result<Vec<f64>> {
        self.decompose(Vec::new(), |matrix| matrix.singular_values())
    }

    /// The largest singular value.
    pub fn spectral_norm(&self) -> Result<f64> {
        let largest = self
            .values
            .iter()
            .fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
        let unit = self.scaled(1.0 / largest);
        Ok(largest
            * unit
                .t_times(&unit)
                .symmetric_eigenvalues()?
                .last()
                .map_or(0.0, |x| x.max(0.0).sqrt()))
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

    /// Solves `self X = right` for positive definite `self`.
    pub(crate) fn solve_definite(&self, right: &Matrix) -> Option<Matrix> {
        let factor = self.cholesky()?;
        let mut solution = factor.solve_upper_t(right);
        factor
            .view()
            .solve_upper_triangular_in_place(solution.view_mut());
        Some(solution)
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
        self.right.times(
            &self
                .left
                .t_times(right)
                .map(|i, _, x| x * self.gain(i, rank, ridge)),
        )
    }
}

/// `out = left * right`, or `out += left * right`. faer's own threads would change the bits.
pub(crate) fn multiply(
    out: MatMut<'_, f64>,
    how: Accum,
    left: MatRef<'_, f64>,
    right: MatRef<'_, f64>,
) {
    matmul(out, how, left, right, 1.0, Par::Seq);
}

fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Matrix {
    let mut out = Matrix::zeros(left.nrows(), right.ncols());
    multiply(out.view_mut(), Accum::Replace, left, right);
    out
}

/// The square upper triangular `R` with `R'R = top'top + bottom'bottom`.
pub(crate) fn stacked_factor(top: &Matrix, bottom: MatRef<'_, f64>) -> Matrix {
    let mut stack = Mat::zeros(top.rows + bottom.nrows(), top.cols);
    stack.subrows_mut(0, top.rows).copy_from(top.view());
    stack
        .subrows_mut(top.rows, bottom.nrows())
        .copy_from(bottom);
    Matrix::copy_of(stack.qr().thin_R())
}

/// A dot product in four interleaved sums, which vectorizes without changing with the CPU.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<4>(), b[..length].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..4 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    a_rest
        .iter()
        .zip(b_rest)
        .fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (a, b)| {
            sum + a * b
        })
}

#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// `sum += factor * term`.
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum += factor * term;
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;
    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.values[i * self.cols + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.values[i * self.cols + j]
    }
}

impl TryFrom<Vec<Vec<f64>>> for Matrix {
    type Error = Error;
    fn try_from(rows: Vec<Vec<f64>>) -> Result<Self> {
        Self::from_rows(&rows)
    }
}

impl Value for Matrix {
    const TYPE: Type = Type::Rows;

    fn cell(self) -> Cell {
        Cell::Rows(self.iter_rows().map(<[f64]>::to_vec).collect())
    }
}

impl Serialize for Matrix {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter_rows())
    }
}

impl schemars::JsonSchema for Matrix {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Matrix".into()
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Vec::<Vec<f64>>::json_schema(generator)
    }
}
