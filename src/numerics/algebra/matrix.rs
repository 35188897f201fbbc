//! A dense row-major matrix and its products.

use std::ops::{Index, IndexMut, Range};

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};
use crate::table::{Cell, Type, Value};

/// A dense matrix of `f64`, stored and serialized as a list of rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Matrix {
    rows: usize,
    cols: usize,
    values: Vec<f64>,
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
        // Square tiles keep both sides in the cache, whichever way `view` is laid out.
        const TILE: usize = 32;
        let mut copy = Matrix::zeros(view.nrows(), view.ncols());
        for top in (0..copy.rows).step_by(TILE) {
            for left in (0..copy.cols).step_by(TILE) {
                for i in top..copy.rows.min(top + TILE) {
                    for j in left..copy.cols.min(left + TILE) {
                        copy[(i, j)] = view[(i, j)];
                    }
                }
            }
        }
        copy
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

    /// `self' * self`.
    pub(crate) fn gram(&self) -> Matrix {
        let mut gram = Matrix::zeros(self.cols, self.cols);
        gram.add_lower_gram(self.view().transpose());
        gram.mirrored()
    }

    /// Adds `rows * rows'` to the lower triangle.
    pub(crate) fn add_lower_gram(&mut self, rows: MatRef<'_, f64>) {
        triangular::matmul(
            self.view_mut(),
            BlockStructure::TriangularLower,
            Accum::Add,
            rows,
            BlockStructure::Rectangular,
            rows.transpose(),
            BlockStructure::Rectangular,
            1.0,
            Par::Seq,
        );
    }

    /// The symmetric matrix with this lower triangle.
    pub(crate) fn mirrored(mut self) -> Matrix {
        let upper = self.transposed();
        for i in 0..self.rows {
            self.row_mut(i)[i..].copy_from_slice(&upper.row(i)[i..]);
        }
        self
    }

    /// `self + amount * I`.
    pub(crate) fn plus_diagonal(mut self, amount: f64) -> Matrix {
        for i in 0..self.rows {
            self[(i, i)] += amount;
        }
        self
    }

    /// The squared length of each column.
    pub(crate) fn column_squares(&self) -> Vec<f64> {
        let mut squares = vec![0.0; self.cols];
        for row in self.iter_rows() {
            for (square, x) in squares.iter_mut().zip(row) {
                *square += x * x;
            }
        }
        squares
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

/// A dot product in four interleaved sums, which vectorizes without changing with the CPU.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let (a, a_rest) = a[..length].as_chunks::<4>();
    let (b, b_rest) = b[..length].as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..4 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum += a * b;
    }
    sum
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
        if to.is_human_readable() {
            to.collect_seq(self.iter_rows())
        } else {
            // An empty list of rows would forget the number of columns.
            (self.rows, self.cols, &self.values).serialize(to)
        }
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            let rows = Vec::<Vec<f64>>::deserialize(from)?;
            return Matrix::from_rows(&rows).map_err(D::Error::custom);
        }
        let (rows, cols, values) = <(usize, usize, Vec<f64>)>::deserialize(from)?;
        if rows.checked_mul(cols) != Some(values.len()) {
            return Err(D::Error::custom("a matrix's shape and values disagree"));
        }
        Ok(Matrix { rows, cols, values })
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
