//! Choosing what data to collect: the first paper's samplers, and a planner of whole experiments.

mod eigen;
mod experiment;
mod greedy;
mod moments;
mod open_loop;
mod planner;
mod pool;
mod terms;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::systems::{Start, System};
use super::{Data, Lift, Limits, Model};
use crate::error::{Result, ensure};
use crate::expr::LANES;
use crate::param::{self, Seed};
use experiment::Experiment;
pub use terms::Weights;

/// One value for each candidate in a batch.
type Lanes = [f64; LANES];

/// Scoring a candidate takes time cubic in the regressors.
const MAX_REGRESSORS: usize = 500;

/// How the next segment is chosen.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    /// A uniform level for each segment.
    Random,
    /// Levels from a randomly shifted Sobol sequence.
    Sobol,
    /// A fixed multisine plus a chirp, scaled to the limits.
    Oid,
    /// The level that most raises the least eigenvalue of the levels' Hankel Gram matrix.
    APe,
    /// The segment that ends furthest from every earlier state.
    StateKcenter,
    /// The largest log-determinant of the features.
    LiftDopt,
    /// The largest log-determinant of the regressors.
    RegDopt,
    /// The largest least eigenvalue of the regressors.
    RegEopt,
    /// State spread, new directions and no clusters.
    GpeState,
    /// A mix of state, feature and regression terms.
    IgpeDopt,
    /// All levels optimized together for `c_reg`, starting from the greedy plans.
    Plan,
}

/// Where segments come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A known system.
    System(&'a System),
    /// A fitted model, trusted near its training range.
    Model(&'a Model),
    /// Data already recorded.
    Pool(&'a Data),
}

/// A choice of `budget` segments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// A known system to experiment on. The library takes it as a `Source`.
    pub system: Option<System>,
    /// The features that are scored. Default: the state itself. The library takes them as a `Lift`.
    pub dictionary: Option<super::dictionary::Dictionary>,
    /// The sampler.
    pub method: Sampler,
    /// The number of segments.
    #[serde(deserialize_with = "param::small_count")]
    pub budget: usize,
    /// Steps in a segment.
    #[serde(
        default = "param::whole::<12>",
        deserialize_with = "param::small_count"
    )]
    pub segment: usize,
    /// Input levels tried for each segment.
    #[serde(
        default = "param::whole::<21>",
        deserialize_with = "param::small_count"
    )]
    pub candidates: usize,
    /// The time between samples of a system.
    #[serde(
        default = "param::ratio::<1, 100>",
        deserialize_with = "param::positive"
    )]
    pub dt: f64,
    /// Default: standard normal for a system; for a model, where `given` ends.
    pub start: Option<Start>,
    /// Limits on inputs, their rates and states.
    #[serde(default)]
    pub limits: Limits,
    /// Replaces any of a greedy sampler's weights.
    #[serde(default)]
    pub weights: Weights,
    /// The most plans that `plan` tries.
    #[serde(default = "param::whole::<40_000>", deserialize_with = "param::count")]
    pub evaluations: usize,
    /// How far a model's states may leave its training range on each side, as a multiple of that range.
    #[serde(
        default = "param::ratio::<1, 1>",
        deserialize_with = "param::non_negative"
    )]
    pub margin: f64,
}

impl Selection {
    /// A selection with every default.
    pub fn new(method: Sampler, budget: usize) -> Self {
        let (limits, weights) = Default::default();
        Selection {
            system: None,
            dictionary: None,
            method,
            budget,
            segment: 12,
            candidates: 21,
            dt: 0.01,
            start: None,
            limits,
            weights,
            evaluations: 40_000,
            margin: 1.0,
        }
    }

    /// Refuses what no source could satisfy.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.budget * self.segment <= 1_000_000,
            "`budget` times `segment` may be at most 1,000,000 steps"
        );
        let weighted = terms::defaults(self.method).is_some();
        ensure!(
            weighted || self.weights == Weights::default(),
            "only the greedy samplers take `weights`"
        );
        Ok(())
    }

    /// The new segments, scored on `lift` together with the data already `given`.
    pub fn run(
        &self,
        source: Source,
        lift: &Lift,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Data> {
        self.validate()?;
        let regressors = lift.regressors();
        ensure!(
            regressors <= MAX_REGRESSORS,
            "select scores at most {MAX_REGRESSORS} regressors, not {regressors}"
        );
        let given = given.map(Data::expanded).transpose()?;
        let experiment = match source {
            Source::Pool(pool) => {
                return pool::select(self, &*pool.expanded()?, lift, given.as_deref(), seed);
            }
            Source::System(system) => {
                Experiment::on_system(self, system, lift, given.as_deref(), seed)?
            }
            Source::Model(model) => {
                Experiment::on_model(self, model, lift, given.as_deref(), seed)?
            }
        };
        let inputs = match (self.method, terms::defaults(self.method)) {
            (Sampler::Plan, _) => experiment.held(&planner::plan(&experiment, seed)?),
            (_, Some(defaults)) => {
                experiment.held(&greedy::levels(&experiment, &self.weights.over(defaults))?)
            }
            (_, None) => open_loop::inputs(&experiment, seed)?,
        };
        experiment.play(&inputs)
    }
}
