//! A batch of samples laid out for vector instructions: one row per variable, one lane per sample.

use faer::{MatMut, MatRef};

use crate::numerics::Matrix;

/// Rows start on cache lines and end with at least this many spare lanes.
pub(crate) const PADDING: usize = 8;

pub(crate) struct Block {
    storage: Vec<f64>,
    /// Where the aligned part of `storage` begins.
    first: usize,
    stride: usize,
    rows: usize,
    lanes: usize,
}

impl Block {
    /// A block of zeros, with every one of its `capacity` lanes in use.
    pub fn new(rows: usize, capacity: usize) -> Self {
        let stride = capacity.next_multiple_of(PADDING) + PADDING;
        let storage = vec![0.0; rows * stride + PADDING];
        let first = storage
            .as_ptr()
            .align_offset(PADDING * size_of::<f64>())
            .min(PADDING);
        Block {
            storage,
            first,
            stride,
            rows,
            lanes: capacity,
        }
    }

    /// One lane per row of `points`.
    pub fn of_points(points: &Matrix) -> Self {
        let mut block = Block::new(points.cols(), points.rows());
        block
            .view_mut(0, points.cols())
            .copy_from(points.view().transpose());
        block
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub fn set_lanes(&mut self, lanes: usize) {
        assert!(lanes + PADDING <= self.stride);
        self.lanes = lanes;
    }

    /// Every row with its padding; row `i` starts at `i * stride()`.
    #[inline(always)]
    pub fn padded(&self) -> &[f64] {
        &self.storage[self.first..]
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.storage[self.first + i * self.stride..][..self.lanes]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.storage[self.first + i * self.stride..][..self.lanes]
    }

    /// Zeroes the spare lanes after those in use, so that kernels may read whole vectors.
    pub fn clear_padding(&mut self) {
        for row in self.storage[self.first..].chunks_exact_mut(self.stride) {
            row[self.lanes..][..PADDING].fill(0.0);
        }
    }

    /// Sets row `out` to the product of two earlier rows.
    #[inline(always)]
    pub fn multiply_rows(&mut self, out: usize, a: usize, b: usize) {
        let (earlier, later) = self.storage[self.first..].split_at_mut(out * self.stride);
        let a = &earlier[a * self.stride..][..self.lanes];
        let b = &earlier[b * self.stride..][..self.lanes];
        for ((out, a), b) in later[..self.lanes].iter_mut().zip(a).zip(b) {
            *out = a * b;
        }
    }

    #[inline(always)]
    pub fn copy_row(&mut self, from: usize, to: usize) {
        let from = self.first + from * self.stride;
        self.storage
            .copy_within(from..from + self.lanes, self.first + to * self.stride);
    }

    /// One sample's values, row by row.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> impl Iterator<Item = f64> {
        (0..self.rows).map(move |i| self.storage[self.first + i * self.stride + lane])
    }

    #[inline(always)]
    pub fn set_lane(&mut self, lane: usize, values: impl IntoIterator<Item = f64>) {
        for (i, value) in values.into_iter().enumerate() {
            self.storage[self.first + i * self.stride + lane] = value;
        }
    }

    pub fn view(&self, first_row: usize, rows: usize) -> MatRef<'_, f64> {
        let values = &self.storage[self.first + first_row * self.stride..];
        MatRef::from_column_major_slice_with_stride(values, self.lanes, rows, self.stride)
            .transpose()
    }

    pub fn view_mut(&mut self, first_row: usize, rows: usize) -> MatMut<'_, f64> {
        let values = &mut self.storage[self.first + first_row * self.stride..];
        MatMut::from_column_major_slice_with_stride_mut(values, self.lanes, rows, self.stride)
            .transpose_mut()
    }

    /// One row per lane.
    pub fn points(&self) -> Matrix {
        Matrix::copy_of(self.view(0, self.rows).transpose())
    }
}
