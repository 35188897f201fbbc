//! An experiment on a known system: its parameters, their defaults and their checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::episodes::{Episodes, Keep, Purposes};
use super::inputs::Signal;
use super::{Input, Start, System, chain};
use crate::error::{Result, ensure, error};
use crate::numerics::Data;
use crate::numerics::data::MAX_VALUES;
use crate::param::{self, Each, Seed};

/// An experiment on a known system.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Simulation {
    /// The dynamics.
    pub system: System,
    /// The time between samples. The three Gymnasium tasks have their own.
    #[serde(
        default = "param::ratio::<1, 100>",
        deserialize_with = "param::positive"
    )]
    pub dt: f64,
    /// Transitions in an episode. Required, unless `data` gives a plan to play.
    pub steps: Option<usize>,
    /// The number of episodes.
    #[serde(default = "param::whole::<1>", deserialize_with = "param::count")]
    pub episodes: usize,
    /// Default: standard normal; a task's own reset; a plan's first state.
    pub start: Option<Start>,
    /// Default: `random`, or `policy` for a task.
    pub input: Option<Input>,
    /// The standard deviation of normal noise added to the state after each step.
    #[serde(default = "Each::all::<0>")]
    pub process_noise: Each,
    /// The same for the recorded state, which feedback sees too.
    #[serde(default = "Each::all::<0>")]
    pub measurement_noise: Each,
    /// Which transitions are kept.
    #[serde(default)]
    pub keep: Keep,
}

impl Simulation {
    /// One noiseless episode with the system's default start and input.
    pub fn new(system: System, steps: usize) -> Self {
        Simulation {
            system,
            dt: 0.01,
            steps: Some(steps),
            episodes: 1,
            start: None,
            input: None,
            process_noise: Each::all::<0>(),
            measurement_noise: Each::all::<0>(),
            keep: Keep::All,
        }
    }

    fn default_input(&self) -> Input {
        match self.system {
            System::Chain { .. } => Input::None,
            _ if self.system.task().is_some() => Input::Policy {
                epsilon: None,
                record: false,
            },
            _ => Input::Random {
                hold: 1,
                amplitude: None,
            },
        }
    }

    /// Fills in the defaults that depend on the system, and checks everything that needs no data.
    pub(crate) fn complete(&mut self, plays_plan: bool) -> Result<()> {
        if plays_plan {
            ensure!(
                self.input.is_none(),
                "give `input` or a plan in `data`, not both"
            );
            return self.system.plant(self.dt).map(drop);
        }
        self.input = self.input.take().or_else(|| Some(self.default_input()));
        if !matches!(self.system, System::Chain { .. }) {
            self.start = self
                .start
                .take()
                .or_else(|| Some(self.system.default_start()));
        }
        self.simulate(&Seed::default(), None, 0).map(drop)
    }

    /// The episodes that `seed` fixes.
    pub fn run(&self, seed: &Seed) -> Result<Data> {
        self.simulate(seed, None, self.episodes)
    }

    /// The same, under the inputs of the one episode in `plan`.
    pub fn play(&self, seed: &Seed, plan: &Data) -> Result<Data> {
        ensure!(
            plan.pieces.len() == 1,
            "a plan is one episode without gaps, not {} pieces",
            plan.pieces.len()
        );
        self.simulate(seed, Some(plan), self.episodes)
    }

    fn simulate(&self, seed: &Seed, plan: Option<&Data>, episodes: usize) -> Result<Data> {
        ensure!(self.episodes > 0, "`episodes` must be at least 1");
        let steps = self.steps(plan)?;
        if let System::Chain { next } = &self.system {
            self.ensure_undisturbed(plan)?;
            chain::validate(next, steps)?;
            return chain::simulate(next, steps, episodes, self.keep, seed);
        }
        let plant = &self.system.plant(self.dt)?;
        let states = plant.layout.states.len();
        if let Some(plan) = plan {
            plant.layout.ensure_matches(&plan.layout)?;
        }
        let start = match (&self.start, plan) {
            (Some(start), _) => start.clone(),
            (None, Some(plan)) => {
                let first = |j: usize| plan.values(j, &plan.pieces[0])[0];
                Start::Point(Each((0..states).map(first).collect()))
            }
            (None, None) => self.system.default_start(),
        };
        let input = self.input.clone().unwrap_or_else(|| self.default_input());
        let experiment = Episodes {
            plant,
            steps,
            keep: self.keep,
            signal: &Signal::new(&input, plant, steps, plan)?,
            start: &start.sampler(states)?,
            process_noise: self.process_noise.sizes("process_noise", states)?,
            measurement_noise: self.measurement_noise.sizes("measurement_noise", states)?,
            streams: Purposes::of(seed),
        };
        let mut layout = plant.layout.clone();
        if !experiment.signal.is_recorded() {
            layout.inputs.clear();
        }
        let per_episode = experiment.rows() * layout.width();
        let values = self.episodes.saturating_mul(per_episode);
        ensure!(
            values <= MAX_VALUES,
            Limit: "the data would hold {values} numbers, over the limit of {MAX_VALUES}"
        );
        // An episode also has its piece, and its place in the order of batches.
        let episode_bytes = (8 * per_episode + 96) as f64;
        crate::memory::ensure_fits("the data", episodes as f64 * episode_bytes)?;
        experiment.all(layout, episodes)
    }

    /// The steps asked for, or else all those of the plan.
    fn steps(&self, plan: Option<&Data>) -> Result<usize> {
        let planned = plan.map(|plan| plan.pieces[0].rows.saturating_sub(1));
        let steps = self
            .steps
            .or(planned)
            .ok_or_else(|| error!("missing key `steps`"))?;
        let most = planned.unwrap_or(1_000_000_000);
        ensure!(
            (1..=most).contains(&steps),
            "`steps` must be from 1 to {most}, not {steps}"
        );
        Ok(steps)
    }

    fn ensure_undisturbed(&self, plan: Option<&Data>) -> Result<()> {
        let mut noises = self.process_noise.0.iter().chain(&self.measurement_noise.0);
        let is_noisy = noises.any(|&size| size != 0.0);
        let is_driven = plan.is_some() || !matches!(self.input, None | Some(Input::None));
        ensure!(
            !is_noisy && !is_driven && self.start.is_none(),
            "a chain takes no start, input or noise"
        );
        Ok(())
    }
}
