//! Simulates episodes side by side, a batch of them in each vector.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inputs::Signal;
use super::tasks::Task;
use super::{Input, Plant, RUNAWAY, Start, System, chain};
use crate::error::{Result, bail, ensure, error};
use crate::expr::{BROAD, LANES};
use crate::numerics::algebra::block::Block;
use crate::numerics::data::MAX_VALUES;
use crate::numerics::random::{self, Stream};
use crate::numerics::{Data, Layout, Piece, Streams};
use crate::param::{self, Each, Seed};

/// Which transitions of an episode are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    /// All.
    #[default]
    All,
    /// The one at a uniform step, or the last if the episode ends sooner.
    OnePair,
}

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
        let (process_noise, measurement_noise) = (Each::all::<0>(), Each::all::<0>());
        let (steps, start, input) = (Some(steps), None, None);
        Simulation {
            system,
            dt: 0.01,
            steps,
            episodes: 1,
            start,
            input,
            process_noise,
            measurement_noise,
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
        let planned = plan.map(|plan| plan.pieces[0].rows.saturating_sub(1));
        let steps = self
            .steps
            .or(planned)
            .ok_or_else(|| error!("missing key `steps`"))?;
        ensure!(
            (1..=planned.unwrap_or(1_000_000_000)).contains(&steps),
            "`steps` must be from 1 to {}, not {steps}",
            planned.unwrap_or(1_000_000_000)
        );
        if let System::Chain { next } = &self.system {
            let noisy = self
                .process_noise
                .0
                .iter()
                .chain(&self.measurement_noise.0)
                .any(|&x| x != 0.0);
            let driven = plan.is_some()
                || self
                    .input
                    .as_ref()
                    .is_some_and(|input| *input != Input::None);
            ensure!(
                !noisy && !driven && self.start.is_none(),
                "a chain takes no start, input or noise"
            );
            chain::validate(next, steps)?;
            return chain::simulate(next, steps, episodes, self.keep, seed);
        }
        let plant = &self.system.plant(self.dt)?;
        let states = plant.layout.states.len();
        plan.map_or(Ok(()), |plan| plant.layout.ensure_matches(&plan.layout))?;
        let first_state = |plan: &Data| {
            Start::Point(Each(
                (0..states)
                    .map(|j| plan.values(j, &plan.pieces[0])[0])
                    .collect(),
            ))
        };
        let start = self
            .start
            .clone()
            .or(plan.map(first_state))
            .unwrap_or_else(|| self.system.default_start());
        let input = self.input.clone().unwrap_or_else(|| self.default_input());
        let run = Episodes {
            plant,
            steps,
            keep: self.keep,
            signal: &Signal::new(&input, plant, steps, plan)?,
            start: &start.sampler(states)?,
            noise: [
                self.process_noise.sizes("process_noise", states)?,
                self.measurement_noise.sizes("measurement_noise", states)?,
            ],
            streams: ["starts", "inputs", "process noise", "measurement noise"]
                .map(|purpose| Streams::new(seed, purpose)),
        };
        let inputs = if run.signal.is_recorded() {
            plant.layout.inputs.clone()
        } else {
            Vec::new()
        };
        let layout = Layout {
            inputs,
            ..plant.layout.clone()
        };
        let values = self
            .episodes
            .saturating_mul(run.rows())
            .saturating_mul(layout.width());
        ensure!(
            values <= MAX_VALUES,
            "the data would hold {values} numbers, over the limit of {MAX_VALUES}"
        );
        // An episode also has its piece, and its place in the order of batches.
        let episode_bytes = (8 * run.rows() * layout.width() + 96) as f64;
        crate::memory::ensure_fits("the data", episodes as f64 * episode_bytes)?;
        run.all(layout, episodes, seed)
    }
}

struct Episodes<'a> {
    plant: &'a Plant,
    steps: usize,
    keep: Keep,
    signal: &'a Signal<'a>,
    start: &'a (dyn Fn(&mut Stream) -> Vec<f64> + Sync),
    /// Process and measurement noise.
    noise: [Vec<f64>; 2],
    streams: [Streams; 4],
}

impl Episodes<'_> {
    /// Rows set aside for each episode.
    fn rows(&self) -> usize {
        if self.keep == Keep::All {
            self.steps + 1
        } else {
            2
        }
    }

    fn all(&self, layout: Layout, episodes: usize, seed: &Seed) -> Result<Data> {
        // Each episode with the last step it needs; those that stop together share a batch.
        let stops = Streams::new(seed, "kept pair");
        let last = |episode| {
            if self.keep == Keep::All {
                self.steps
            } else {
                1 + random::index(&mut stops.stream(episode), self.steps)
            }
        };
        let mut order: Vec<(usize, usize)> = (0..episodes)
            .map(|episode| (last(episode), episode))
            .collect();
        order.sort_unstable();
        let lanes = match episodes {
            ..4 => 1,
            4..1024 => LANES,
            _ => BROAD,
        };
        let rows = self.rows();
        let mut columns: Vec<Vec<f64>> = (0..layout.width())
            .map(|_| vec![0.0; episodes * rows])
            .collect();
        let mut parts: Vec<_> = columns
            .iter_mut()
            .map(|column| column.chunks_mut(lanes * rows))
            .collect();
        let batches: Vec<(_, Vec<&mut [f64]>)> = order
            .chunks(lanes)
            .map(|batch| (batch, parts.iter_mut().filter_map(Iterator::next).collect()))
            .collect();
        let lengths: Vec<_> = batches
            .into_par_iter()
            .map(|(batch, mut out)| self.batch(batch, &mut out))
            .collect();
        let lengths = lengths
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten();
        let piece = |(slot, (length, &(_, episode))): (usize, (usize, &(usize, usize)))| {
            Piece::new(slot * rows, length, episode)
        };
        let mut pieces: Vec<Piece> = lengths.zip(&order).enumerate().map(piece).collect();
        pieces.sort_unstable_by_key(|piece| piece.origin);
        let data = Data {
            independent: true,
            ..Data::new(layout, columns, pieces)
        };
        Ok(if self.keep == Keep::All && self.plant.task.is_none() {
            data
        } else {
            data.compacted()
        })
    }

    /// Fills `out` for one batch of (last step, episode), and returns the rows that each episode has.
    fn batch(&self, batch: &[(usize, usize)], out: &mut [&mut [f64]]) -> Result<Vec<usize>> {
        let (layout, lanes, rows) = (&self.plant.layout, batch.len(), self.rows());
        let states = layout.states.len();
        let (mut lasts, episodes): (Vec<usize>, Vec<usize>) = batch.iter().copied().unzip();
        let [starts, inputs, process, measurement] = &self.streams;
        let [mut process, mut measurement] = [process, measurement]
            .map(|s| episodes.iter().map(|&e| s.stream(e)).collect::<Vec<_>>());
        let (mut stepper, mut playing) = (
            self.plant.stepper(lanes),
            self.signal.begin(inputs, &episodes),
        );
        let (mut truth, mut seen) = (
            Block::new(layout.width(), lanes),
            Block::new(layout.width(), lanes),
        );
        episodes.iter().enumerate().for_each(|(lane, &episode)| {
            truth.set_lane(lane, (self.start)(&mut starts.stream(episode)))
        });
        let [process_noise, measurement_noise] = self
            .noise
            .each_ref()
            .map(|sizes| Some(sizes).filter(|s| s.iter().any(|&x| x > 0.0)));
        let add_noise = |block: &mut Block, sizes: &[f64], streams: &mut [Stream]| {
            for (j, size) in sizes.iter().enumerate() {
                let lanes = block.row_mut(j).iter_mut().zip(&mut *streams);
                lanes.for_each(|(x, stream)| *x += size * random::normal(stream));
            }
        };
        // Nothing is kept before this step, unless an episode can end early.
        let first_kept = if self.keep == Keep::All || self.plant.task.is_some() {
            0
        } else {
            lasts[0] - 1
        };
        for k in 0..=lasts[lanes - 1] {
            if let Some(sizes) = measurement_noise {
                (0..states).for_each(|j| seen.row_mut(j).copy_from_slice(truth.row(j)));
                add_noise(&mut seen, sizes, &mut measurement);
                playing.set(&mut seen, k);
                (states..layout.width())
                    .for_each(|j| truth.row_mut(j).copy_from_slice(seen.row(j)));
            } else {
                playing.set(&mut truth, k);
            }
            let recorded = if measurement_noise.is_some() {
                &seen
            } else {
                &truth
            };
            for lane in 0..if k < first_kept { 0 } else { lanes } {
                if k > lasts[lane] {
                    continue;
                }
                for (j, column) in out.iter_mut().enumerate() {
                    let value = recorded.row(j)[lane];
                    if value.is_nan() || value.abs() > RUNAWAY {
                        let (name, episode) = (
                            layout.names().nth(j).map_or("", String::as_str),
                            episodes[lane] + 1,
                        );
                        bail!(
                            "the simulation diverged: {name} is {value:e} at step {k} of episode {episode}; try a smaller `dt`, start or input"
                        );
                    }
                    match self.keep {
                        Keep::All => column[lane * rows + k] = value,
                        Keep::OnePair => {
                            [column[2 * lane], column[2 * lane + 1]] = [column[2 * lane + 1], value]
                        }
                    }
                }
                if k > 0
                    && self
                        .plant
                        .task
                        .is_some_and(|task| task.has_ended(Task::state(&truth, lane, states)))
                {
                    lasts[lane] = k;
                }
            }
            stepper.step(&mut truth, k);
            if let Some(sizes) = process_noise {
                add_noise(&mut truth, sizes, &mut process);
            }
        }
        Ok(lasts.into_iter().map(|last| rows.min(last + 1)).collect())
    }
}
