//! Least squares with a ridge penalty.

use super::estimator::{Estimator, Features, Theory, Traits};
use super::problem::Problem;
use crate::error::Result;
use crate::numerics::Lifted;

pub(super) struct Ridge;

impl Estimator for Ridge {
    fn traits(&self) -> Traits {
        Traits {
            features: Features::Any,
            theory: Theory::Bounded,
            ..Traits::PLAIN
        }
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        Ok(problem.model(&problem.ridge()?))
    }
}
