//! Input signals of a simulation.

use std::f64::consts::TAU;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::equations::Formulas;
use super::plant::Plant;
use super::tasks::Task;
use crate::error::{Result, ensure};
use crate::expr::{Machine, Program};
use crate::numerics::algebra::block::Block;
use crate::numerics::random::{self, Stream};
use crate::numerics::{Data, Streams};
use crate::param::{self, Each};

/// What drives the system. Each `amplitude` defaults to the system's limit; frequencies are cycles per unit of time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    /// Uniform levels.
    Random {
        /// Steps that a level is held for.
        #[serde(default = "param::whole::<1>", deserialize_with = "param::count")]
        hold: usize,
        /// The largest magnitude.
        amplitude: Option<Each>,
    },
    /// No input: the data has no input columns.
    None,
    /// A random binary sequence.
    Prbs {
        /// Steps that a level is held for.
        #[serde(default = "param::whole::<1>", deserialize_with = "param::count")]
        hold: usize,
        /// The magnitude.
        amplitude: Option<Each>,
    },
    /// A sum of sines with random phases.
    Multisine {
        /// Default: eight, with periods from 400 steps down to 10 in equal ratios.
        #[serde(default)]
        frequencies: Vec<f64>,
        /// The peak.
        amplitude: Option<Each>,
    },
    /// A sine whose frequency moves evenly over the episode; every second input sweeps backwards.
    Chirp {
        /// The first frequency. Default: a period of 400 steps.
        from: Option<f64>,
        /// The last frequency. Default: a period of 10 steps.
        to: Option<f64>,
        /// The peak.
        amplitude: Option<Each>,
    },
    /// A formula in the measured states and the time `t`. It is not clipped to the limit.
    Feedback {
        /// A formula for each input.
        law: Formulas,
        /// The standard deviation of normal noise added to it.
        #[serde(default = "Each::all::<0>")]
        dither: Each,
    },
    /// The fixed policy of cart-pole, mountain-car or acrobot.
    Policy {
        /// The chance of a uniform action. Default: 0.05, and 0.1 for acrobot.
        epsilon: Option<f64>,
        /// Keeps the action as an input column; otherwise the closed loop counts as autonomous.
        #[serde(default)]
        record: bool,
    },
}

impl Input {
    fn amplitude(&self) -> Option<&Each> {
        match self {
            Input::Random { amplitude, .. }
            | Input::Prbs { amplitude, .. }
            | Input::Multisine { amplitude, .. }
            | Input::Chirp { amplitude, .. } => amplitude.as_ref(),
            _ => None,
        }
    }
}

/// An input, checked against its system.
pub(super) struct Signal<'a> {
    input: &'a Input,
    plant: &'a Plant,
    steps: usize,
    /// Each input's amplitude, or its dither.
    sizes: Vec<f64>,
    frequencies: Vec<f64>,
    law: Option<Program>,
    /// Recorded inputs, which take the place of `input`.
    plan: Option<&'a Data>,
}

impl<'a> Signal<'a> {
    pub fn new(
        input: &'a Input,
        plant: &'a Plant,
        steps: usize,
        plan: Option<&'a Data>,
    ) -> Result<Self> {
        let count = plant.limits.len();
        let dt = plant.dt();
        let mut signal = Signal {
            input,
            plant,
            steps,
            sizes: plant.limits.clone(),
            frequencies: vec![],
            law: None,
            plan,
        };
        if let Some(given) = input.amplitude() {
            signal.sizes = given.sizes("amplitude", count)?;
        }
        match input {
            Input::Random { hold, .. } | Input::Prbs { hold, .. } => {
                ensure!(*hold > 0, "`hold` must be at least 1")
            }
            Input::Multisine { frequencies, .. } if frequencies.is_empty() => {
                signal.frequencies = (0..8)
                    .map(|i| libm::pow(40.0, f64::from(i) / 7.0) / (400.0 * dt))
                    .collect();
            }
            Input::Multisine { frequencies, .. } => signal.frequencies.clone_from(frequencies),
            Input::Chirp { from, to, .. } => {
                signal.frequencies = vec![from.unwrap_or(0.0025 / dt), to.unwrap_or(0.1 / dt)]
            }
            Input::Feedback { law, dither } => {
                let states = plant.layout.states.iter().map(String::as_str);
                let names: Vec<&str> = states.chain(["t"]).collect();
                let laws = law.for_all("input", &plant.layout.inputs)?;
                signal.law = Some(Program::compile(&laws, &names)?);
                signal.sizes = dither.sizes("dither", count)?;
            }
            Input::Policy { epsilon, .. } => {
                ensure!(
                    plant.task.is_some(),
                    "only cart-pole, mountain-car and acrobot have a policy; use `feedback`"
                );
                ensure!(
                    epsilon.is_none_or(|e| (0.0..=1.0).contains(&e)),
                    "`epsilon` must be from 0 to 1"
                );
            }
            _ => {}
        }
        Ok(signal)
    }

    /// Whether the data gets input columns.
    pub fn is_recorded(&self) -> bool {
        self.plan.is_some()
            || !matches!(
                self.input,
                Input::None | Input::Policy { record: false, .. }
            )
    }

    /// The signal's state for a batch of episodes.
    pub fn begin(&'a self, streams: &Streams, episodes: &[usize]) -> Playing<'a> {
        let mut streams: Vec<Stream> = episodes
            .iter()
            .map(|&episode| streams.stream(episode))
            .collect();
        let mut waves = Vec::new();
        if matches!(self.input, Input::Multisine { .. }) {
            for stream in &mut streams {
                for _ in &self.sizes {
                    let phases: Vec<f64> = self
                        .frequencies
                        .iter()
                        .map(|_| random::uniform(stream, 0.0, TAU))
                        .collect();
                    let peak = (0..=self.steps)
                        .map(|k| self.sines(&phases, k).abs())
                        .fold(f64::MIN_POSITIVE, f64::max);
                    waves.push((phases, peak));
                }
            }
        }
        Playing {
            signal: self,
            law: self
                .law
                .as_ref()
                .map(|law| Machine::new(law, episodes.len())),
            streams,
            waves,
        }
    }

    fn sines(&self, phases: &[f64], k: usize) -> f64 {
        let t = k as f64 * self.plant.dt();
        self.frequencies
            .iter()
            .zip(phases)
            .map(|(frequency, phase)| libm::sin(TAU * frequency * t + phase))
            .sum()
    }
}

pub(super) struct Playing<'a> {
    signal: &'a Signal<'a>,
    streams: Vec<Stream>,
    law: Option<Machine<'a>>,
    /// Phases and peak, for each lane and input.
    waves: Vec<(Vec<f64>, f64)>,
}

impl Playing<'_> {
    /// Sets the input rows of `rows` for step `k`; its leading rows hold the measured states.
    pub fn set(&mut self, rows: &mut Block, k: usize) {
        let signal @ Signal { plant, sizes, .. } = self.signal;
        let states = plant.layout.states.len();
        let t = k as f64 * plant.dt();
        let lanes = rows.lanes();
        if let Some(plan) = signal.plan {
            for j in states..rows.rows() {
                rows.row_mut(j).fill(plan.values(j, &plan.pieces[0])[k]);
            }
            return;
        }
        match signal.input {
            Input::None => return,
            Input::Random { hold, .. } | Input::Prbs { hold, .. } if !k.is_multiple_of(*hold) => {
                return;
            }
            _ => {}
        }
        if let Some(law) = &mut self.law {
            for j in 0..states {
                law.input(j)[..lanes].copy_from_slice(rows.row(j));
            }
            law.input(states).fill(t);
            law.run();
        }
        for (lane, stream) in self.streams.iter_mut().enumerate() {
            for (j, &size) in sizes.iter().enumerate() {
                let any = |task: Task, stream: &mut Stream| {
                    task.actions()[random::index(stream, task.actions().len())]
                };
                rows.row_mut(states + j)[lane] = match (signal.input, plant.task, &self.law) {
                    (_, _, Some(law)) => law.output(j)[lane] + size * random::normal(stream),
                    (Input::Policy { epsilon, .. }, Some(task), _) => {
                        let explores =
                            random::uniform(stream, 0.0, 1.0) < epsilon.unwrap_or(task.epsilon());
                        if explores {
                            any(task, stream)
                        } else {
                            task.policy(Task::state(rows, lane, states))
                        }
                    }
                    (Input::Random { .. }, Some(task), _) => size * any(task, stream),
                    (Input::Prbs { .. }, ..) => [-size, size][random::index(stream, 2)],
                    (Input::Multisine { .. }, ..) => {
                        let (phases, peak) = &self.waves[lane * sizes.len() + j];
                        size * (signal.sines(phases, k) / peak)
                    }
                    (Input::Chirp { .. }, ..) => {
                        let from = signal.frequencies[j % 2];
                        let to = signal.frequencies[1 - j % 2];
                        let mean_frequency =
                            from + (to - from) * k as f64 / (2 * signal.steps) as f64;
                        size * libm::sin(TAU * mean_frequency * t + (j / 2) as f64)
                    }
                    _ => random::uniform(stream, -size, size),
                };
            }
        }
    }
}
