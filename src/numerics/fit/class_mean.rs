//! Each class of simplex coordinates predicts its mean successor.

use super::estimator::{Estimator, Traits};
use super::problem::Problem;
use crate::error::Result;
use crate::numerics::Lifted;

pub(super) struct ClassMean;

impl Estimator for ClassMean {
    fn traits(&self) -> Traits {
        Traits::SIMPLEX
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        problem.autonomous_model(|training| Ok(training.successor_means.clone()))
    }
}
