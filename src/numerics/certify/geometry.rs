//! State certificates: directional coverage, non-clustering and radial coverage.

use rayon::prelude::*;
use statrs::function::{beta::beta_reg, gamma};

use crate::error::Result;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::{Data, Design, Matrix};
use crate::simd::vectorized;

/// Above this many rows the certificates use an even sample.
pub(crate) const GEOMETRY_ROWS: usize = 8192;
const RADII: [f64; 3] = [0.25, 0.5, 1.0];

#[derive(Default)]
pub(crate) struct Geometry {
    pub directions: f64,
    pub non_clustering: f64,
    pub radial: f64,
}

/// The certificates on `rows`. The first `states` regressors of `design` are those columns of `data`,
/// with `read_out` giving each one's `[offset, factor]`.
pub(crate) fn measure(
    design: &Design,
    read_out: impl Fn(usize) -> [f64; 2],
    data: &Data,
    rows: &[usize],
) -> Result<Geometry> {
    let varying = design.active_among(0..data.layout.states.len());
    let svd = design.factor.columns(varying.clone()).svd()?;
    let rank = svd
        .values
        .iter()
        .filter(|&&value| value > 1e-6 * svd.values[0])
        .count();
    if rank == 0 {
        return Ok(Geometry::default());
    }
    let whitening = svd.right.columns(0..rank).map(|_, j, x| x / svd.values[j]);
    let whiten = |value: &dyn Fn(&[f64], usize, f64) -> f64| {
        let standardized = Matrix::from_fn(rows.len(), varying.len(), |i, j| {
            let column = design.active[j];
            let [offset, factor] = read_out(column);
            value(
                &data.columns[column],
                rows[i],
                offset + factor * design.mean[column],
            ) / (factor * design.scale[column])
        });
        standardized.times(&whitening)
    };
    let points = whiten(&|column, row, mean| column[row] - mean);
    let steps = whiten(&|column, row, _| column[row + 1] - column[row]);
    Ok(Geometry {
        directions: directions(&steps),
        non_clustering: non_clustering(&points),
        radial: radial(&points),
    })
}

fn directions(steps: &Matrix) -> f64 {
    let lengths: Vec<f64> = steps
        .iter_rows()
        .map(|step| dot(step, step).sqrt())
        .collect();
    let units = steps.map(|i, _, x| x / lengths[i]);
    let coverage = |degrees: f64| {
        let (sine, cosine) = libm::sincos(degrees.to_radians());
        // The share of the sphere that lies within the angle.
        let cap = if steps.cols() == 1 {
            0.5
        } else {
            0.5 * beta_reg((steps.cols() - 1) as f64 / 2.0, 0.5, sine * sine)
        };
        let target = (1.0 / cap - 1e-9)
            .ceil()
            .min(256.0)
            .min(steps.rows() as f64);
        let mut kept: Vec<&[f64]> = Vec::new();
        for (unit, _) in units
            .iter_rows()
            .zip(&lengths)
            .filter(|(_, length)| **length > 1e-12)
        {
            if kept.len() as f64 >= 2.0 * target {
                break;
            }
            if kept
                .iter()
                .rev()
                .all(|earlier| dot(earlier, unit) <= cosine)
            {
                kept.push(unit);
            }
        }
        kept.len() as f64 / target
    };
    [15.0, 30.0, 45.0]
        .map(coverage)
        .into_iter()
        .fold(f64::INFINITY, f64::min)
}

fn non_clustering(points: &Matrix) -> f64 {
    let n = points.rows();
    let s = points.cols();
    // Sorted along one axis, a point's neighbours lie in one window.
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_unstable_by(|&a, &b| points[(a, 0)].total_cmp(&points[(b, 0)]));
    let axes = Matrix::from_fn(s, n, |j, i| points[(order[i], j)]);
    let crowd = |squares: &mut Vec<f64>, i: usize| {
        let along = axes.row(0);
        let window = along.partition_point(|&x| x < along[i] - 1.001)
            ..along.partition_point(|&x| x <= along[i] + 1.001);
        squares.clear();
        squares.resize(window.len(), 0.0);
        vectorized(
            #[inline(always)]
            || {
                for axis in axes.iter_rows() {
                    let center = axis[i];
                    for (square, x) in squares.iter_mut().zip(&axis[window.clone()]) {
                        *square += (x - center) * (x - center);
                    }
                }
                let mut counts = [0usize; 3];
                for square in squares.iter() {
                    for (count, radius) in counts.iter_mut().zip(RADII) {
                        *count += usize::from(*square <= radius * radius);
                    }
                }
                counts
            },
        )
    };
    let larger = |a: [usize; 3], b: [usize; 3]| std::array::from_fn(|k| a[k].max(b[k]));
    let most = (0..n)
        .into_par_iter()
        .with_min_len(1024)
        .map_init(Vec::new, crowd)
        .reduce(|| [0; 3], larger);
    // The share of a standard Gaussian in a ball at its peak is `peak` times the radius to the s.
    let half = s as f64 / 2.0;
    let peak = libm::exp(-half * std::f64::consts::LN_2 - gamma::ln_gamma(half + 1.0));
    let ratio = |k: usize| (4.0 * peak * RADII[k].powi(s as i32) * n as f64 + 8.0) / most[k] as f64;
    (0..3).map(ratio).fold(f64::INFINITY, f64::min)
}

fn radial(points: &Matrix) -> f64 {
    let mut squares: Vec<f64> = points.iter_rows().map(|point| dot(point, point)).collect();
    squares.sort_unstable_by(f64::total_cmp);
    let mass = |square: f64| {
        if square > 0.0 {
            gamma::gamma_lr(points.cols() as f64 / 2.0, square / 2.0)
        } else {
            0.0
        }
    };
    let inside = |shell: usize| match shell {
        8 => squares.len(),
        _ => squares.partition_point(|&square| mass(square) * 8.0 < shell as f64),
    };
    (0..8)
        .filter(|&shell| 32 * (inside(shell + 1) - inside(shell)) >= squares.len())
        .count() as f64
        / 4.0
}
