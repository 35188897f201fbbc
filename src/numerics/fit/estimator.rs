//! What every method of fitting implements.

use super::problem::Problem;
use crate::error::Result;
use crate::numerics::{Lift, Lifted};

/// The lifts that a method takes.
#[derive(Clone, Copy)]
pub(super) enum Features {
    Any,
    /// Those whose features start with the states.
    WithStates,
    Simplex,
}

/// What is known in closed form about a method's result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Theory {
    None,
    /// It is the solver's own solution, so it has standard errors.
    Linear,
    /// The published bounds on ridge regression hold as well.
    Bounded,
}

#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub features: Features,
    pub theory: Theory,
    /// Whether it takes the `ridge` penalty.
    pub penalized: bool,
    /// Whether it reads the data again, beyond the design.
    pub reads_data: bool,
    /// Whether it is determined with fewer transitions than regressors.
    pub takes_few_rows: bool,
    /// Whether it iterates to a result that the last bits of its input can change.
    pub searches: bool,
}

impl Traits {
    pub const PLAIN: Traits = Traits {
        features: Features::WithStates,
        theory: Theory::None,
        penalized: true,
        reads_data: false,
        takes_few_rows: false,
        searches: false,
    };

    /// Of the methods that only simplex coordinates have.
    pub const SIMPLEX: Traits = Traits {
        features: Features::Simplex,
        penalized: false,
        takes_few_rows: true,
        ..Traits::PLAIN
    };
}

pub(super) trait Estimator {
    fn traits(&self) -> Traits;

    /// Refuses parameters out of their range.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses a lift that it cannot fit, beyond what `Traits::features` says.
    fn admits(&self, _lift: &Lift) -> Result<()> {
        Ok(())
    }

    /// How many leading singular directions it keeps, if not all.
    fn directions(&self, _problem: &Problem) -> Result<Option<usize>> {
        Ok(None)
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted>;

    /// The spectral radius that the data alone would give, if the method holds it lower.
    fn unconstrained_radius(&self, _problem: &Problem) -> Result<Option<f64>> {
        Ok(None)
    }
}
