//! The one model type, whatever estimated it.

mod lifted;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Layout, Matrix};
use crate::error::Result;
pub use lifted::Lifted;
pub(crate) use lifted::SimplexTraining;

/// A discrete-time state-space model of some measured columns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    /// The columns that it reads and predicts.
    pub layout: Arc<Layout>,
    /// The least and greatest training value of each state and input.
    pub range: Vec<[f64; 2]>,
    /// Each input's training mean.
    pub input_means: Vec<f64>,
    pub(crate) dynamics: Dynamics,
}

/// How a model's state moves.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Dynamics {
    /// Linear in the features of measured columns.
    Lifted(Lifted),
}

impl Model {
    /// The lift and the coefficients of a model that `fit` made.
    pub fn lifted(&self) -> Result<&Lifted> {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => Ok(lifted),
        }
    }

    /// The coefficients of the features.
    pub fn a(&self) -> Matrix {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => lifted.a(),
        }
    }

    /// The coefficients of the inputs, then of their products with features.
    pub fn b(&self) -> Matrix {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => lifted.b(),
        }
    }
}
