//! How far predictions were off on data that the fit did not see.

use serde::{Deserialize, Serialize};

use crate::numerics::Matrix;

/// The size of errors by horizon, and their distribution.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Band {
    /// Steps since the last measurement, ascending from 1.
    pub horizons: Vec<usize>,
    /// For each output, the root mean square error at each horizon, in its own unit. It never falls.
    pub deviations: Matrix,
    /// Shares of the errors, ascending.
    pub levels: Vec<f64>,
    /// For each output, the multiple of the deviation that holds each of those shares.
    pub multiples: Matrix,
    /// The factor by which errors grow with each step beyond the last horizon: 1, unless unstable.
    pub growth: f64,
}

impl Band {
    /// Half the width of the band that holds the share `level` of one output's errors, `horizon`
    /// steps after the last measurement. With no measurement at all, pass `usize::MAX`.
    pub fn half_width(&self, output: usize, horizon: usize, level: f64) -> f64 {
        let last = self.horizons.last().copied().unwrap_or(1);
        let deviation = interpolate(
            |i| self.horizons[i] as f64,
            self.deviations.row(output),
            horizon as f64,
        );
        let multiple = interpolate(|i| self.levels[i], self.multiples.row(output), level);
        deviation * multiple * self.growth.powf(horizon.saturating_sub(last) as f64)
    }
}

/// Linear between ascending knots, and level beyond them.
fn interpolate(knot: impl Fn(usize) -> f64, values: &[f64], at: f64) -> f64 {
    match (0..values.len()).find(|&i| knot(i) >= at) {
        None => values[values.len() - 1],
        Some(0) => values[0],
        Some(i) => {
            let share = (at - knot(i - 1)) / (knot(i) - knot(i - 1));
            values[i - 1] + share * (values[i] - values[i - 1])
        }
    }
}
