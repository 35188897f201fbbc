//! The one model type, whatever estimated it.
//!
//! A [`Model`] is either a regression on a lift ([`Lifted`], from `fit`) or has a latent state
//! ([`Latent`], from `identify`). Everything that runs one does so through `StateSpace`.

mod band;
mod dead_time;
mod equations;
pub(crate) mod kernel;
mod latent;
mod lifted;
mod linear;
mod member;
pub(crate) mod observer;
mod rollouts;
mod state_space;
mod stored;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Data, Layout, Matrix};
use crate::error::{Result, bail, ensure};
pub use band::Band;
pub(crate) use dead_time::earlier;
pub use equations::{Argument, Equations, Graph, Operation, Term};
pub use latent::Latent;
pub(crate) use latent::{WARMUP, sighted, warmup};
pub use lifted::Lifted;
pub(crate) use lifted::SimplexTraining;
pub use linear::{Linearization, OperatingPoint};
pub use member::{Member, Profile};
pub use rollouts::{Projection, Rollout};
pub use state_space::Derivatives;
pub(crate) use state_space::{Batch, Single, StateSpace, gather_inputs};
pub(crate) use stored::Stored;

/// A discrete-time state-space model of some measured columns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    /// The columns that it reads and predicts.
    pub layout: Arc<Layout>,
    /// The least and greatest training value of each state and input.
    pub range: Vec<[f64; 2]>,
    /// Each input's training mean.
    pub input_means: Vec<f64>,
    /// Each measured state's training mean; empty for simplex coordinates.
    pub output_means: Vec<f64>,
    /// The covariance of the outputs' errors one step ahead; empty for simplex coordinates.
    pub innovation_covariance: Matrix,
    /// Its errors on data that the fit did not see, if there were any.
    pub band: Option<Band>,
    /// What the search behind an identified model tried. It is not exported.
    pub evidence: Option<super::identify::Evidence>,
    pub(crate) dynamics: Dynamics,
}

/// How a model's state moves.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Dynamics {
    /// Linear in the features of measured columns.
    Lifted(Lifted),
    /// Linear in learned features of a latent state.
    Latent(Latent),
}

impl Model {
    /// The lift and the coefficients of a model that `fit` made.
    pub fn lifted(&self) -> Result<&Lifted> {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => Ok(lifted),
            Dynamics::Latent(_) => {
                bail!("this needs a model from `fit`: an identified one has no lift")
            }
        }
    }

    /// The members of a model that `identify` made.
    pub fn latent(&self) -> Option<&Latent> {
        match &self.dynamics {
            Dynamics::Lifted(_) => None,
            Dynamics::Latent(latent) => Some(latent),
        }
    }

    /// Whether it predicts the measured states, and not simplex coordinates.
    pub fn has_outputs(&self) -> bool {
        !matches!(&self.dynamics, Dynamics::Lifted(lifted) if lifted.lift.is_simplex())
    }

    /// The size of a usual change of each state and input: half its training range, and never 0.
    pub(crate) fn half_ranges(&self) -> Vec<f64> {
        let half_range = |&[low, high]: &[f64; 2]| match (high - low) / 2.0 {
            half if half > 0.0 => half,
            _ if high != 0.0 => high.abs(),
            _ => 1.0,
        };
        self.range.iter().map(half_range).collect()
    }

    /// Whether it can estimate its state from rows with missing readings.
    pub(crate) fn takes_holes(&self) -> bool {
        self.latent().is_some()
    }

    /// The rows of `data` that it can run on, once their columns are known to be its own.
    pub(crate) fn usable<'a>(&self, data: &'a Data) -> Result<Cow<'a, Data>> {
        self.layout.ensure_matches(&data.layout)?;
        if data.has_holes && !self.takes_holes() {
            return Ok(Cow::Owned(data.complete().expanded()?.into_owned()));
        }
        data.expanded()
    }

    /// Its equations, for all that reads outputs in the log's units.
    pub(crate) fn state_space(&self) -> Result<Box<dyn StateSpace + '_>> {
        ensure!(
            self.has_outputs(),
            "simplex coordinates have no state read-out"
        );
        self.rolled(Rollout::Relift, Projection::None)
    }

    /// Its equations under a choice of rollout.
    pub(crate) fn rolled(
        &self,
        rollout: Rollout,
        projection: Projection,
    ) -> Result<Box<dyn StateSpace + '_>> {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => lifted.state_space(rollout, projection),
            Dynamics::Latent(latent) => {
                ensure!(
                    rollout == Rollout::Relift,
                    "an identified model has no `lifted` rollout"
                );
                ensure!(
                    projection == Projection::None,
                    "`projection` needs simplex coordinates"
                );
                Ok(latent.state_space())
            }
        }
    }

    /// The coefficients of the features; for an identified model, the derivative of the next state
    /// by the state at the training means.
    pub fn a(&self) -> Matrix {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => lifted.a(),
            Dynamics::Latent(latent) => self.at_means(latent).a,
        }
    }

    /// The coefficients of the inputs, then of their products with features; for an identified
    /// model, the derivative of the next state by the inputs at the training means.
    pub fn b(&self) -> Matrix {
        match &self.dynamics {
            Dynamics::Lifted(lifted) => lifted.b(),
            Dynamics::Latent(latent) => self.at_means(latent).b,
        }
    }

    fn at_means(&self, latent: &Latent) -> Derivatives {
        let system = latent.state_space();
        let state = system.resting(&self.output_means, &self.input_means);
        system.derivatives(&state, &self.input_means)
    }
}
