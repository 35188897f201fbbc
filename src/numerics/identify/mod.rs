//! The best model of a log that can be found: a latent state, learned observables and an observer.
//!
//! | step | where |
//! | --- | --- |
//! | The whole, and how much work each part gets | `search`, `budget` |
//! | Dead time, feedthrough, and whether the plant is unstable | `form`, `onset` |
//! | On each fold, linear models of rising order from subspace starts | `race`, `ladder`, `subspace` |
//! | Observables and states, added to the best of them | `beam`, `observables`, `coordinates` |
//! | Each fit, by Levenberg-Marquardt with exact derivatives | `descent`, `normal`, `sensitivities` |
//! | Each judgement, on rows that the fit did not see | `judge`, `confinement`, `runs`, `score` |
//! | The winners, their observers and their band | `choice`, `gain`, `calibration` |

mod beam;
mod budget;
mod calibration;
mod candidate;
mod choice;
mod confinement;
mod coordinates;
mod descent;
mod evidence;
mod fold;
mod form;
mod gain;
mod judge;
mod ladder;
mod lanes;
mod monitor;
mod normal;
mod observables;
mod onset;
mod race;
mod record;
mod runs;
mod score;
mod search;
mod sensitivities;
mod subspace;
mod summary;
#[cfg(test)]
mod tests;
mod uncertainty;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::budget::Budget;
pub use self::evidence::{Evidence, Tried, Witness, WitnessRun};
use self::monitor::Monitor;
pub use self::monitor::{Listener, Progress};
pub(crate) use self::record::GRAIN;
use self::record::Scaling;
use self::search::Search;
pub use self::summary::Summary;
pub(crate) use self::summary::{plant_slopes, poles, reassessed};
pub(crate) use self::uncertainty::Information;
pub use self::uncertainty::Uncertainty;
use super::{Data, Model};
use crate::error::{Result, ensure};
use crate::param::Seed;

const MAX_ORDER: usize = 100;
const MAX_OBSERVABLES: usize = 200;
const MAX_MEMBERS: usize = 25;
const MAX_COLUMNS: usize = 64;
/// The most coefficients of one member.
const MAX_COEFFICIENTS: usize = 4000;
/// The fewest transitions from which a model is both fitted and judged.
const LEAST_TRANSITIONS: usize = 20;

/// A budget of work, never of time, so that results repeat.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effort {
    /// About a quarter of the work.
    Quick,
    /// What most logs need.
    #[default]
    Normal,
    /// About four times the work.
    Thorough,
}

/// What to search for. Whatever is not given is searched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Identification {
    /// The length of the latent state, at most 100. Default: searched.
    pub order: Option<usize>,
    /// How many observables are learned, at most 200; 0 gives a linear model. Default: searched.
    pub observables: Option<usize>,
    /// How many models are averaged, at most 25; 1 suits a small target. Default: searched.
    pub members: Option<usize>,
    /// How much work the search may do.
    pub effort: Effort,
}

impl Identification {
    /// Refuses what no data could satisfy.
    pub fn validate(&self) -> Result<()> {
        let ranges = [
            ("order", self.order, 1..=MAX_ORDER),
            ("observables", self.observables, 0..=MAX_OBSERVABLES),
            ("members", self.members, 1..=MAX_MEMBERS),
        ];
        for (key, value, range) in ranges {
            if let Some(value) = value {
                ensure!(range.contains(&value), Limit: "`{key}` must be from {} to {}, not {value}", range.start(), range.end());
            }
        }
        Ok(())
    }

    /// The best model of `data`, and its row of results.
    pub fn run(&self, data: &Data, seed: &Seed, listener: Listener) -> Result<(Model, Summary)> {
        self.validate()?;
        let data = &data.expanded()?.compacted();
        self.check(data)?;
        let scaling = &Scaling::of(data)?;
        let budget = &Budget::new(self, data);
        let monitor = &Monitor::new(listener, budget.expected_work());
        let search = Search {
            options: self,
            data,
            scaling,
            seed,
            budget,
            monitor,
        };
        let found = search.run();
        ensure!(!monitor.is_stopped(), Cancelled: "the search was cancelled");
        let model = summary::model_of(found?, data)?;
        let summary = Summary::of(&model, data)?;
        Ok((model, summary))
    }

    /// Refuses data that is too wide or too short for what is asked.
    fn check(&self, data: &Data) -> Result<()> {
        let outputs = data.layout.states.len();
        let inputs = data.layout.inputs.len();
        for (what, count) in [("outputs", outputs), ("inputs", inputs)] {
            ensure!(count <= MAX_COLUMNS, Limit: "`identify` takes at most {MAX_COLUMNS} {what}, not {count}; `fit` takes more");
        }
        let order = self.order.unwrap_or(1);
        let observables = self.observables.unwrap_or(0);
        let linear = order * (2 + inputs + 2 * outputs) + outputs * (inputs + 1);
        let coefficients = linear + observables * (2 * order + inputs + outputs + 1);
        ensure!(
            self.order.is_none() && self.observables.is_none() || coefficients <= MAX_COEFFICIENTS,
            Limit: "this model would have about {coefficients} coefficients, over the limit of {MAX_COEFFICIENTS}: lower `order` or `observables`"
        );
        let transitions: usize = data
            .pieces()
            .iter()
            .map(|piece| piece.rows.saturating_sub(1))
            .sum();
        let needed = LEAST_TRANSITIONS
            .max(2 * (order + inputs + outputs))
            .max(coefficients / outputs);
        ensure!(
            transitions >= needed,
            Data: "too few rows: the smallest such model needs {needed} steps from one row to the next, and the data has {transitions}"
        );
        Ok(())
    }
}
