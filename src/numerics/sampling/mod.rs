//! Choosing what data to collect: the first paper's samplers, and a planner of whole experiments.

mod beginning;
mod eigen;
mod experiment;
mod greedy;
mod moments;
mod open_loop;
mod places;
mod planner;
mod pool;
mod terms;
mod uncertainty;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Ranges;
use super::model::Latent;
use super::systems::{Start, System};
use super::{Data, Layout, Lift, Limits, Matrix, Model};
use crate::error::{Result, bail, ensure};
use crate::expr::LANES;
use crate::param::{self, Each, Seed};
use experiment::{Experiment, Trial};
pub use terms::Weights;

/// One value for each candidate in a batch.
type Lanes = [f64; LANES];

/// Scoring a candidate takes time cubic in the regressors.
const MAX_REGRESSORS: usize = 500;
const MAX_COUNT: usize = 10_000;
const MAX_STEPS: usize = 1_000_000;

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
    /// All levels optimized together: for `c_reg`, or on an identified model for the least uncertainty of its predictions.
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
    /// Default: standard normal for a system; for a model, at rest.
    pub start: Option<Start>,
    /// The commands in force before the start. Default, for a model at rest: its operating point.
    pub rest_inputs: Option<Each>,
    /// Continues a model from the last row of `given`.
    #[serde(default)]
    pub resume: bool,
    /// Plans on a model even if it is unstable.
    #[serde(default)]
    pub allow_unstable: bool,
    /// Limits on inputs, their rates and states.
    #[serde(default)]
    pub limits: Limits,
    /// Replaces any of a greedy sampler's weights.
    #[serde(default)]
    pub weights: Weights,
    /// The most plans that `plan` tries. Default: 40,000, or 1,000 on an identified model.
    pub evaluations: Option<usize>,
    /// How far a model's states may leave its training range on each side, as a multiple of that range.
    #[serde(
        default = "param::ratio::<1, 1>",
        deserialize_with = "param::non_negative"
    )]
    pub margin: f64,
}

/// New segments, and what to expect of them.
pub struct Selected {
    /// The segments.
    pub data: Data,
    /// For each state, then each command, its value before they begin; empty for a pool.
    pub initial: Vec<f64>,
    /// For the same, the limits that they keep.
    pub limits: Vec<[f64; 2]>,
    /// On a model with `given` data: what the segments are expected to add.
    pub gain: Option<Gain>,
}

/// A measure of the given data, alone and with the new segments.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gain {
    /// What is measured.
    pub objective: Objective,
    /// Without the new segments.
    pub before: f64,
    /// With them, if the plant does as the model predicts.
    pub after: f64,
}

/// What a plan on a model improves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objective {
    /// `c_reg`: the least eigenvalue of the standardized regressors.
    LeastEigenvalue,
    /// The standard deviation that an identified model's coefficients give its predictions under
    /// random inputs within the limits, as a multiple of its noise.
    Uncertainty,
}

impl Gain {
    /// How many times better it gets; `None` if there was nothing before.
    pub fn factor(&self) -> Option<f64> {
        let factor = match self.objective {
            Objective::LeastEigenvalue => self.after / self.before,
            Objective::Uncertainty => self.before / self.after,
        };
        factor.is_finite().then_some(factor)
    }
}

impl Selection {
    /// A selection with every default.
    pub fn new(method: Sampler, budget: usize) -> Self {
        Selection {
            system: None,
            dictionary: None,
            method,
            budget,
            segment: 12,
            candidates: 21,
            dt: 0.01,
            start: None,
            rest_inputs: None,
            resume: false,
            allow_unstable: false,
            limits: Limits::default(),
            weights: Weights::default(),
            evaluations: None,
            margin: 1.0,
        }
    }

    /// Refuses what no source could satisfy.
    pub fn validate(&self) -> Result<()> {
        let counts = [
            ("budget", self.budget),
            ("segment", self.segment),
            ("candidates", self.candidates),
        ];
        for (key, count) in counts {
            ensure!(count > 0, "`{key}` must be 1 or more");
            ensure!(count <= MAX_COUNT, Limit: "`{key}` may be at most 10,000, not {count}");
        }
        ensure!(
            self.steps() <= MAX_STEPS,
            Limit: "`budget` times `segment` may be at most 1,000,000 steps"
        );
        ensure!(
            matches!(self.evaluations, None | Some(1..=1_000_000_000)),
            "`evaluations` must be from 1 to 1,000,000,000"
        );
        ensure!(
            self.dt > 0.0 && self.dt.is_finite(),
            "`dt` must be above 0, not {}",
            self.dt
        );
        ensure!(self.margin >= 0.0, "`margin` must be 0 or more");
        let mut rest = self.rest_inputs.iter().flat_map(|each| &each.0);
        ensure!(
            rest.all(|input| input.is_finite()),
            "`rest_inputs` must be finite"
        );
        ensure!(
            !self.resume || self.start.is_none() && self.rest_inputs.is_none(),
            "`resume` takes no `start` or `rest_inputs`"
        );
        let weighted = terms::defaults(self.method).is_some();
        ensure!(
            weighted || self.weights == Weights::default(),
            "only the greedy samplers take `weights`"
        );
        Ok(())
    }

    fn steps(&self) -> usize {
        self.budget * self.segment
    }

    fn rest_commands(&self, layout: &Layout) -> Result<Option<Vec<f64>>> {
        let spread = |rest: &Each| rest.spread("rest_inputs", layout.commands().len());
        self.rest_inputs.as_ref().map(spread).transpose()
    }

    /// The limits of an experiment on these columns.
    pub(crate) fn ranges(&self, layout: &Layout, default_inputs: &[[f64; 2]]) -> Result<Ranges> {
        ensure!(
            !layout.commands().is_empty(),
            "the system has no input to choose"
        );
        let ranges = self.limits.resolve(layout, default_inputs)?;
        for (name, [low, high]) in layout.commands().iter().zip(&ranges.inputs) {
            ensure!(
                (high - low).is_finite(),
                "limits.inputs: levels are drawn within the limits, so `{name}` needs finite ones"
            );
        }
        Ok(ranges)
    }

    /// The new segments, scored on `lift` together with the data already `given`.
    pub fn run(
        &self,
        source: Source,
        lift: &Lift,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Data> {
        Ok(self.select(source, lift, given, seed)?.data)
    }

    /// The same, with their limits and their expected gain.
    pub fn select(
        &self,
        source: Source,
        lift: &Lift,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Selected> {
        self.validate()?;
        let regressors = lift.regressors();
        ensure!(
            regressors <= MAX_REGRESSORS,
            Limit: "select scores at most {MAX_REGRESSORS} regressors, not {regressors}"
        );
        ensure!(
            !self.resume || matches!(source, Source::Model(_)),
            "`resume` needs a `model`"
        );
        let given = given.map(Data::expanded).transpose()?;
        let given = given.as_deref();
        match source {
            Source::Pool(pool) => Ok(Selected {
                data: pool::select(self, &*pool.expanded()?, lift, given, seed)?,
                initial: Vec::new(),
                limits: Vec::new(),
                gain: None,
            }),
            Source::System(system) => {
                let experiment = Experiment::on_system(self, system, lift, given, seed)?;
                let trial = experiment.play(&self.levels(&experiment, seed)?)?;
                Ok(Selected::of(&experiment, &trial, None))
            }
            Source::Model(model) => {
                let experiment = Experiment::on_model(self, model, lift, given, seed)?;
                match model.latent() {
                    Some(latent) => self.on_identified(&experiment, latent, given, seed),
                    None => self.on_fitted(&experiment, given.is_some(), seed),
                }
            }
        }
    }

    fn on_fitted(&self, experiment: &Experiment, has_given: bool, seed: &Seed) -> Result<Selected> {
        let trial = experiment.play(&self.levels(experiment, seed)?)?;
        let regressors = 0..experiment.lift.regressors();
        let gain = has_given.then(|| Gain {
            objective: Objective::LeastEigenvalue,
            before: experiment.given.moments.spectra(regressors, None)[(0, 0)],
            after: planner::isotropy(experiment, &trial)[0],
        });
        Ok(Selected::of(experiment, &trial, gain))
    }

    fn on_identified(
        &self,
        experiment: &Experiment,
        latent: &Latent,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Selected> {
        let planner = given.map(|given| uncertainty::Planner::new(experiment, latent, given, seed));
        let levels = match (self.method, &planner) {
            (Sampler::Plan, Some(planner)) => planner.plan()?,
            (Sampler::Plan, None) => {
                bail!("a `plan` on an identified model needs `given`: the data that it came from")
            }
            _ => self.levels(experiment, seed)?,
        };
        let mut selected = Selected::of(experiment, &experiment.play(&levels)?, None);
        selected.gain = planner.and_then(|planner| planner.gain(&selected.data));
        Ok(selected)
    }

    fn levels(&self, experiment: &Experiment, seed: &Seed) -> Result<Matrix> {
        match (self.method, terms::defaults(self.method)) {
            (Sampler::Plan, _) => planner::plan(experiment, seed),
            (_, Some(defaults)) => greedy::levels(experiment, &self.weights.over(defaults)),
            (_, None) => open_loop::levels(experiment, seed),
        }
    }
}

impl Selected {
    fn of(experiment: &Experiment, trial: &Trial, gain: Option<Gain>) -> Selected {
        let Ranges { states, inputs, .. } = &experiment.ranges;
        let data = experiment.episodes(trial, &[0]);
        let signals = &data.columns[..states.len() + inputs.len()];
        let mut initial: Vec<f64> = signals.iter().map(|column| column[0]).collect();
        if let Some(commands) = &experiment.beginning.commands {
            initial[states.len()..].copy_from_slice(commands);
        }
        Selected {
            data,
            initial,
            limits: [&states[..], inputs].concat(),
            gain,
        }
    }
}
