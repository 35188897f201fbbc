//! Where episodes begin.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::numerics::random;
use crate::param::Each;

/// Where episodes begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    /// Independent normal coordinates.
    Normal {
        /// Their means.
        #[serde(default = "Each::all::<0>")]
        mean: Each,
        /// Their standard deviations.
        #[serde(default = "Each::all::<1>")]
        std: Each,
    },
    /// Uniform in a box.
    Uniform {
        /// The lower corner.
        low: Each,
        /// The upper corner.
        high: Each,
    },
    /// One point.
    #[serde(rename = "list")]
    Point(Each),
}

impl Start {
    /// A function that draws one start.
    pub(crate) fn sampler(
        &self,
        states: usize,
    ) -> Result<impl Fn(&mut random::Stream) -> Vec<f64> + Sync + use<>> {
        let (first, second) = match self {
            Start::Normal { mean, std } => {
                (mean.spread("mean", states)?, std.sizes("std", states)?)
            }
            Start::Uniform { low, high } => {
                (low.spread("low", states)?, high.spread("high", states)?)
            }
            Start::Point(point) => (point.spread("start", states)?, vec![0.0; states]),
        };
        let uniform = matches!(self, Start::Uniform { .. });
        ensure!(
            !uniform || first.iter().zip(&second).all(|(low, high)| low <= high),
            "`low` must not exceed `high`"
        );
        Ok(move |stream: &mut random::Stream| {
            let draw = |(&a, &b): (&f64, &f64)| {
                if uniform {
                    random::uniform(stream, a, b)
                } else {
                    a + b * random::normal(stream)
                }
            };
            first.iter().zip(&second).map(draw).collect()
        })
    }
}
