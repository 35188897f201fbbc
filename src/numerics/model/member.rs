//! One model with a latent state and learned observables, in standardized units.

use serde::{Deserialize, Serialize};

use crate::numerics::Matrix;

/// The profile of a learned observable, as a function of its argument `z`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// `z / sqrt(1 + z²)`: saturation, friction and hysteresis.
    Sigmoid,
    /// `(z + sqrt(1 + z²)) / 4`: diodes, dead bands and overflow.
    Ramp,
    /// `z²`.
    Square,
    /// `z³`.
    Cube,
}

/// A model that is linear in its features:
///
/// ```text
/// v = [x, u, 1]      h = profiles(clamp(projections v, reach))      [f, y] = coefficients [v, h]
/// x+ = clamp(f + gain (measured - y), state_limits)
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The profile of each observable.
    pub profiles: Vec<Profile>,
    /// A row for each observable, a column for each entry of `v`.
    pub projections: Matrix,
    /// The range within which each observable's argument is held; empty for none.
    pub reach: Vec<[f64; 2]>,
    /// A row for each state, then each output; a column for each feature.
    pub coefficients: Matrix,
    /// The observer's gain: a row for each state, a column for each output.
    pub gain: Matrix,
    /// The range within which each state is held; empty for none.
    pub state_limits: Vec<[f64; 2]>,
    /// The state's mean in training. It is the prior of a first state.
    pub state_mean: Vec<f64>,
    /// The inverse covariance of that prior.
    pub state_precision: Matrix,
    /// The variance of each output's error through the observer.
    pub noise: Vec<f64>,
}

impl Member {
    /// The length of the state.
    pub fn order(&self) -> usize {
        self.gain.rows()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.gain.cols()
    }

    /// The number of learned observables.
    pub fn observables(&self) -> usize {
        self.profiles.len()
    }

    /// The length of `v`.
    pub fn arguments(&self) -> usize {
        self.coefficients.cols() - self.observables()
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.arguments() - self.order() - 1
    }
}
