//! Sums of prediction errors, and the score that they give.

use super::targets::Targets;
use super::{DIVERGED, Score};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::squared_distance;
use crate::numerics::simplex;

/// The sums of one coordinate.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    squared_error: f64,
    /// Of the shifted targets.
    target: f64,
    squared_target: f64,
    largest_squared_error: f64,
    /// Of the targets as they are.
    largest_square: f64,
}

impl Sums {
    /// The targets' squared distance from their mean.
    fn spread(&self) -> f64 {
        (self.squared_target - self.target * self.target / self.count.max(1.0)).max(0.0)
    }

    /// The share of the spread that the error is. A constant that is predicted to rounding has none.
    fn error_share(&self) -> f64 {
        let is_exact = self.largest_squared_error <= 1e-20 * self.largest_square;
        if self.spread() == 0.0 && is_exact {
            0.0
        } else {
            self.squared_error / self.spread()
        }
    }

    fn has_diverged(&self) -> bool {
        // A column that stands still has only its size to compare with.
        let scale = if self.spread() > 0.0 {
            self.spread() / self.count
        } else {
            self.largest_square
        };
        let is_far = self.largest_squared_error > DIVERGED.powi(2) * scale;
        !self.squared_error.is_finite() || is_far && scale > 0.0
    }

    fn merge(&mut self, other: &Sums) {
        self.count += other.count;
        self.squared_error += other.squared_error;
        self.target += other.target;
        self.squared_target += other.squared_target;
        self.largest_squared_error = self.largest_squared_error.max(other.largest_squared_error);
        self.largest_square = self.largest_square.max(other.largest_square);
    }
}

#[derive(Clone)]
pub(super) struct Errors {
    samples: usize,
    sums: Vec<Sums>,
    /// The summed distance of predictions from the simplex.
    violation: f64,
}

impl Errors {
    pub fn new(targets: &Targets) -> Errors {
        Errors {
            samples: 0,
            sums: vec![Sums::default(); targets.columns.len()],
            violation: 0.0,
        }
    }

    /// Adds a prediction of each of `rows`.
    pub fn add(&mut self, targets: &Targets, rows: &[usize], predicted: &Block) {
        let mapped = targets.mapped(predicted);
        let predicted = mapped.as_ref().unwrap_or(predicted);
        self.samples += rows.len();
        for (j, column) in targets.columns.iter().enumerate() {
            // A local copy stays in registers.
            let mut sums = self.sums[j];
            for (&row, prediction) in rows.iter().zip(predicted.row(j)) {
                let measured = column[row];
                if measured.is_nan() {
                    continue;
                }
                let squared_error = (prediction - measured).powi(2);
                let target = measured - targets.shift[j];
                sums.count += 1.0;
                sums.squared_error += squared_error;
                sums.target += target;
                sums.squared_target += target * target;
                sums.largest_squared_error = larger(squared_error, sums.largest_squared_error);
                sums.largest_square = larger(measured * measured, sums.largest_square);
            }
            self.sums[j] = sums;
        }
        if targets.on_simplex {
            for point in predicted.points().iter_rows() {
                let mut nearest = point.to_vec();
                simplex::project(&mut nearest);
                self.violation += squared_distance(point, &nearest).sqrt();
            }
        }
    }

    pub fn merge(&mut self, other: &Errors) {
        self.samples += other.samples;
        self.violation += other.violation;
        for (ours, theirs) in self.sums.iter_mut().zip(&other.sums) {
            ours.merge(theirs);
        }
    }

    /// The figures of a score; the caller names the rollout.
    pub fn score(&self, targets: &Targets) -> Score {
        let mut pooled = Sums::default();
        let mut spread = 0.0;
        let mut norm = 0.0;
        for (sums, shift) in self.sums.iter().zip(&targets.shift) {
            pooled.merge(sums);
            spread += sums.spread();
            norm += sums.squared_target + 2.0 * shift * sums.target + sums.count * shift * shift;
        }
        // Simplex coordinates are at most 1, however rare a class. Other columns have a unit each.
        let diverged = if targets.on_simplex {
            pooled.largest_squared_error > DIVERGED.powi(2) || pooled.squared_error.is_nan()
        } else {
            self.sums.iter().any(Sums::has_diverged)
        };
        let or_infinite = |value: f64| if diverged { f64::INFINITY } else { value };
        let error = pooled.squared_error;
        let share_of = |whole: f64| or_infinite(if error == 0.0 { 0.0 } else { error / whole });
        let shares: Vec<f64> = self
            .sums
            .iter()
            .map(|sums| or_infinite(sums.error_share()))
            .collect();
        // A column that stands still here has no deviation to compare with.
        let varying = self
            .sums
            .iter()
            .zip(&shares)
            .filter(|(sums, _)| sums.spread() > 0.0);
        let mut compared: Vec<f64> = varying.map(|(_, &share)| share).collect();
        if compared.is_empty() {
            compared.clone_from(&shares);
        }
        let mean_share = crate::numerics::statistics::mean(&compared);
        let pooled_r2 = 1.0 - share_of(spread);
        Score {
            rmse: or_infinite((error / pooled.count).sqrt()),
            rmse_by_state: self
                .sums
                .iter()
                .map(|sums| or_infinite((sums.squared_error / sums.count).sqrt()))
                .collect(),
            nrmse: mean_share.sqrt(),
            fit_by_state: shares
                .iter()
                .map(|share| 100.0 * (1.0 - share.sqrt()))
                .collect(),
            r2: if targets.on_simplex {
                pooled_r2
            } else {
                1.0 - mean_share
            },
            pooled_r2,
            relative_error: share_of(norm.max(0.0)),
            diverged,
            samples: self.samples,
            simplex_violation: targets
                .on_simplex
                .then(|| or_infinite(self.violation / self.samples as f64)),
            ..Score::default()
        }
    }
}

/// `f64::max` without its care for NaN, which costs time; the sums carry any NaN.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
