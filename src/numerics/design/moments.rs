//! From second moments to a design, where they have the precision for it.

use super::Design;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::{Data, Lift, Matrix};

/// A column is active when its standard deviation exceeds this share of its largest magnitude.
pub(super) const ACTIVITY_TOLERANCE: f64 = 1e-12;

/// The widest spectrum that a Gram matrix resolves to eight digits.
const MAX_CONDITION: f64 = 1e8;
/// A state's residual variance below this share of its mean square has lost most of its digits.
const LEAST_RESIDUAL: f64 = 1e-9;

/// Rough moments from a few rows. Subtracting this mean keeps the sums of squares from cancelling.
pub(super) struct Pilot {
    pub mean: Vec<f64>,
    variance: Vec<f64>,
}

impl Pilot {
    pub fn of(lift: &Lift, data: &Data, stretches: &[Stretch]) -> Pilot {
        let sample = lift.regressors_at(data, &embedding::spread_rows(stretches, 64));
        let count = sample.lanes() as f64;
        let mut pilot = Pilot {
            mean: Vec::new(),
            variance: Vec::new(),
        };
        for row in (0..sample.rows()).map(|i| sample.row(i)) {
            // Exact for a constant column, which then becomes exactly zero.
            let mean = row[0] + row.iter().map(|x| x - row[0]).sum::<f64>() / count;
            let squares: f64 = row.iter().map(|x| (x - mean).powi(2)).sum();
            pilot.mean.push(mean);
            pilot.variance.push(squares / count);
        }
        pilot
    }

    /// Whether every mean is within four standard deviations of zero.
    pub fn is_near_zero(&self) -> bool {
        let mut pairs = self.mean.iter().zip(&self.variance);
        pairs.all(|(mean, variance)| mean * mean < 16.0 * variance)
    }
}

/// Mean products of the regressors less `shift`, with a last regressor of ones.
pub(super) struct Moments {
    pub samples: usize,
    pub shift: Vec<f64>,
    pub now: Matrix,
    /// The same one step later. Only the features and the ones mean anything there.
    pub next: Matrix,
    /// The regressors against the successor features.
    pub cross: Matrix,
}

/// Covariances of the active standardized regressors and the successor features.
pub(super) struct Covariances {
    /// The means, scales and active regressors; none of the matrices.
    pub outline: Design,
    pub gram: Matrix,
    pub cross: Matrix,
    pub next: Matrix,
    /// The successors' mean squares, which their rounding errors are in proportion to.
    next_squares: Vec<f64>,
    /// How many times larger than a variance the squares were that it is the difference of.
    pub cancellation: f64,
}

impl Moments {
    /// `None` if a variance is lost in rounding, or is not finite.
    pub fn centered(self) -> Option<Covariances> {
        let Moments {
            samples,
            shift,
            now,
            next,
            cross,
        } = self;
        let regressors = shift.len();
        let features = cross.cols();
        let mean = &now.row(regressors)[..regressors];
        let next_mean = &next.row(regressors)[..features];
        let deviation = |j: usize| (now[(j, j)] - mean[j] * mean[j]).sqrt();
        let scale: Vec<f64> = (0..regressors).map(deviation).collect();
        let active: Vec<usize> = (0..regressors).filter(|&j| now[(j, j)] != 0.0).collect();
        let largest = |j: usize| shift[j].abs() + (now[(j, j)] * samples as f64).sqrt();
        if !active
            .iter()
            .all(|&j| scale[j] > ACTIVITY_TOLERANCE * largest(j))
        {
            return None;
        }
        let correlation =
            |i: usize, j: usize| (now[(i, j)] - mean[i] * mean[j]) / (scale[i] * scale[j]);
        let with_next = |j: usize, k: usize| (cross[(j, k)] - mean[j] * next_mean[k]) / scale[j];
        let unshifted = |means: &[f64]| {
            means
                .iter()
                .zip(&shift)
                .map(|(x, shift)| x + shift)
                .collect()
        };
        let cancellations = active.iter().map(|&j| now[(j, j)] / scale[j].powi(2));
        Some(Covariances {
            gram: Matrix::from_fn(active.len(), active.len(), |i, j| {
                correlation(active[i], active[j])
            }),
            cross: Matrix::from_fn(active.len(), features, |i, k| with_next(active[i], k)),
            next: Matrix::from_fn(features, features, |i, j| {
                next[(i, j)] - next_mean[i] * next_mean[j]
            }),
            next_squares: (0..features).map(|i| next[(i, i)]).collect(),
            cancellation: cancellations.fold(1.0, f64::max),
            outline: Design {
                samples,
                mean: unshifted(mean),
                next_mean: unshifted(next_mean),
                scale,
                active,
                ..Default::default()
            },
        })
    }
}

impl Covariances {
    /// The design by a Cholesky factor, if that resolves the regressors and the states' residuals.
    pub fn design(&self, states: usize) -> Option<Design> {
        // The factor comes first, since it finds most deficient designs at a fraction of the cost.
        let factor = self.gram.cholesky()?;
        let spectrum = self.gram.symmetric_eigenvalues().ok()?;
        if spectrum.first()? * MAX_CONDITION < spectrum.last()? * self.cancellation {
            return None;
        }
        let projected = factor.solve_upper_t(&self.cross);
        let residual = self.next.plus(-1.0, &projected.gram());
        let is_resolved = |i: usize| residual[(i, i)] >= LEAST_RESIDUAL * self.next_squares[i];
        if !(0..states).all(is_resolved) {
            return None;
        }
        let design = self.complete(factor, projected, residual)?;
        Some(Design {
            known_spectrum: Some(spectrum),
            ..design
        })
    }

    /// The design with these matrices, if they are finite.
    pub fn complete(
        &self,
        factor: Matrix,
        projected: Matrix,
        mut residual: Matrix,
    ) -> Option<Design> {
        if !residual.is_finite() {
            return None;
        }
        for i in 0..residual.rows() {
            residual[(i, i)] = residual[(i, i)].max(0.0);
        }
        Some(Design {
            factor,
            projected,
            residual,
            ..self.outline.clone()
        })
    }
}
