//! One local model: a kernel regression that rebuilds states from a few dozen references.

use serde::{Deserialize, Serialize};

use crate::error::{Result, error};
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::squared_distance;

/// The kernel of `x` and reference `i` is `exp(-|encode (x - mean) - codes[i]|^2)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct LocalModel {
    pub class: usize,
    pub mean: Vec<f64>,
    pub encode: Matrix,
    pub codes: Matrix,
    /// `H Y` beside `H 1`, a row per reference.
    pub readout: Matrix,
}

impl LocalModel {
    pub fn fit(class: usize, states: &[&[f64]], max_dim: usize) -> Result<LocalModel> {
        // The published method holds its references in single precision.
        let references = Matrix::from_rows(states)?.map(|_, _, x| f64::from(x as f32));
        let count = references.rows();
        let mean_of = |column: &[f64]| column.iter().sum::<f64>() / count as f64;
        let mean: Vec<f64> = references.transposed().iter_rows().map(mean_of).collect();
        let centered = references.map(|_, j, x| x - mean[j]);
        let encode = encoder(&centered, max_dim)?;
        let codes = centered.times_t(&encode);
        let mut kernel = Matrix::identity(count);
        for i in 0..count {
            for j in 0..i {
                kernel[(i, j)] = libm::exp(-squared_distance(codes.row(i), codes.row(j)));
            }
        }
        let readout = readout(&kernel, &references)?;
        Ok(LocalModel {
            class,
            mean,
            encode,
            codes,
            readout,
        })
    }

    /// Whether its parts have the shapes that states of this `dimension` need.
    pub fn fits(&self, dimension: usize) -> bool {
        let axes = self.encode.rows();
        self.mean.len() == dimension
            && (axes == 0 || self.encode.cols() == dimension)
            && self.codes.cols() == axes
            && self.codes.rows() == self.readout.rows()
            && self.readout.cols() == dimension + 1
    }
}

/// The leading principal axes as rows, scaled so that the kernel is `exp(-|difference of codes|^2)`.
///
/// With no spread at all there is none: the kernel is constant, and rebuilds the one reference.
fn encoder(centered: &Matrix, max_dim: usize) -> Result<Matrix> {
    let count = centered.rows();
    let dimension = centered.cols();
    let covariance = centered
        .t_times(centered)
        .scaled(1.0 / (count.max(2) - 1) as f64);
    let (variances, axes) = covariance.symmetric_eigen()?;
    let leading = |i: usize| dimension - 1 - i;
    let projected = centered.times(&axes).transposed();
    let range = |i: usize| {
        let values = projected.row(leading(i)).iter().copied();
        values.clone().fold(f64::NEG_INFINITY, f64::max) - values.fold(f64::INFINITY, f64::min)
    };
    let varying = variances.iter().filter(|&&v| v > f64::EPSILON).count();
    let mut kept = max_dim.min(count - 1).min(varying);
    while kept > 1 && (0..kept).any(|i| range(i) < 1e-3) {
        kept -= 1;
    }
    let unit = |i: usize| (2.0 * kept as f64 * variances[leading(i)]).sqrt();
    Ok(Matrix::from_fn(kept, dimension, |i, j| {
        axes[(j, leading(i))] / unit(i)
    }))
}

/// `H Y` beside `H 1`, where `H = (K + ridge I)^-1` and the ridge is the published fixed point.
/// Only the lower triangle of `kernel` is read.
fn readout(kernel: &Matrix, references: &Matrix) -> Result<Matrix> {
    const MAX_ROUNDS: usize = 100;
    let dimension = references.cols();
    let targets = Matrix::from_fn(references.rows(), dimension + 1, |i, j| {
        references.row(i).get(j).copied().unwrap_or(1.0)
    });
    let mean_square = |values: &Matrix| values.inner(values) / values.values().len() as f64;
    // References that are all zero would leave no ridge.
    let power = mean_square(references).max(1e-12);
    let mut ridge = 2.5 * power;
    let mut readout = Matrix::default();
    for _ in 0..MAX_ROUNDS {
        let solved = kernel.clone().plus_diagonal(ridge).solve_definite(&targets);
        readout = solved
            .ok_or_else(|| error!(Numerical: "its kernel matrix is singular; set `scale: true`"))?;
        // Y - K H Y equals ridge * H Y.
        let next = 2.0 * power + ridge * ridge * mean_square(&readout.columns(0..dimension));
        if (next - ridge).abs() <= 1e-3 {
            break;
        }
        ridge = next;
    }
    Ok(readout)
}
