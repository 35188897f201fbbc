//! Simulates episodes side by side, a batch of them in each vector.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inputs::Signal;
use super::plant::{Plant, RUNAWAY};
use super::tasks::Task;
use crate::error::{Result, bail};
use crate::expr::{BROAD, LANES};
use crate::numerics::algebra::block::Block;
use crate::numerics::random::{self, Normals, Stream};
use crate::numerics::{Data, Layout, Piece, Streams};
use crate::param::Seed;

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

/// The random streams of a seed, for each thing that is drawn.
pub(super) struct Purposes {
    starts: Streams,
    inputs: Streams,
    process_noise: Streams,
    measurement_noise: Streams,
    kept_pair: Streams,
}

impl Purposes {
    pub fn of(seed: &Seed) -> Purposes {
        Purposes {
            starts: Streams::new(seed, "starts"),
            inputs: Streams::new(seed, "inputs"),
            process_noise: Streams::new(seed, "process noise"),
            measurement_noise: Streams::new(seed, "measurement noise"),
            kept_pair: Streams::new(seed, "kept pair"),
        }
    }
}

pub(super) struct Episodes<'a> {
    pub plant: &'a Plant,
    pub steps: usize,
    pub keep: Keep,
    pub signal: &'a Signal<'a>,
    pub start: &'a (dyn Fn(&mut Stream) -> Vec<f64> + Sync),
    /// A standard deviation for each state.
    pub process_noise: Vec<f64>,
    pub measurement_noise: Vec<f64>,
    pub streams: Purposes,
}

/// An episode with the last step that it needs. Those that stop together sort into one batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Episode {
    last: usize,
    number: usize,
}

/// Normal noise on the states of a batch.
struct Noise<'a> {
    sizes: &'a [f64],
    normals: Normals,
}

impl<'a> Noise<'a> {
    /// `None` if there is none.
    fn new(sizes: &'a [f64], streams: &Streams, batch: &[Episode]) -> Option<Self> {
        sizes.iter().any(|&size| size > 0.0).then(|| {
            let streams = batch.iter().map(|episode| streams.stream(episode.number));
            Noise {
                sizes,
                normals: Normals::new(streams.collect()),
            }
        })
    }

    #[inline]
    fn add_to(&mut self, states: &mut Block) {
        for (j, &size) in self.sizes.iter().enumerate() {
            self.normals.add(size, states.row_mut(j));
        }
    }
}

impl Episodes<'_> {
    /// Rows set aside for each episode.
    pub fn rows(&self) -> usize {
        match self.keep {
            Keep::All => self.steps + 1,
            Keep::OnePair => 2,
        }
    }

    pub fn all(&self, layout: Layout, count: usize) -> Result<Data> {
        let mut episodes: Vec<Episode> = (0..count).map(|number| self.episode(number)).collect();
        episodes.sort_unstable();
        let lanes = match count {
            ..4 => 1,
            4..1024 => LANES,
            _ => BROAD,
        };
        let rows = self.rows();
        let mut columns: Vec<Vec<f64>> = (0..layout.width())
            .map(|_| vec![0.0; count * rows])
            .collect();
        let mut parts: Vec<_> = columns
            .iter_mut()
            .map(|column| column.chunks_mut(lanes * rows))
            .collect();
        let mut batches = Vec::new();
        for batch in episodes.chunks_mut(lanes) {
            let out: Vec<&mut [f64]> = parts.iter_mut().filter_map(Iterator::next).collect();
            batches.push((batch, out));
        }
        // Collected first, so that the error is that of the earliest batch on any thread count.
        let outcomes: Vec<Result<()>> = batches
            .into_par_iter()
            .map(|(batch, mut out)| self.batch(batch, &mut out))
            .collect();
        outcomes.into_iter().collect::<Result<()>>()?;

        let piece = |(slot, episode): (usize, &Episode)| {
            Piece::new(slot * rows, rows.min(episode.last + 1), episode.number)
        };
        let mut pieces: Vec<Piece> = episodes.iter().enumerate().map(piece).collect();
        pieces.sort_unstable_by_key(|piece| piece.origin);
        let mut data = Data::new(layout, columns, pieces);
        data.independent = true;
        let is_in_order = self.keep == Keep::All && self.plant.task.is_none();
        Ok(if is_in_order { data } else { data.compacted() })
    }

    fn episode(&self, number: usize) -> Episode {
        let last = match self.keep {
            Keep::All => self.steps,
            Keep::OnePair => {
                1 + random::index(&mut self.streams.kept_pair.stream(number), self.steps)
            }
        };
        Episode { last, number }
    }

    /// Fills `out` for one batch. An episode that ends early gets an earlier `last`.
    fn batch(&self, batch: &mut [Episode], out: &mut [&mut [f64]]) -> Result<()> {
        let width = self.plant.layout.width();
        let states = self.plant.layout.states.len();
        let numbers: Vec<usize> = batch.iter().map(|episode| episode.number).collect();
        let mut stepper = self.plant.stepper(batch.len());
        let mut inputs = self.signal.begin(&self.streams.inputs, &numbers);
        let mut process = Noise::new(&self.process_noise, &self.streams.process_noise, batch);
        let mut sensors = Noise::new(
            &self.measurement_noise,
            &self.streams.measurement_noise,
            batch,
        );
        let mut truth = Block::new(width, batch.len());
        let mut measured = Block::new(width, batch.len());
        for (lane, &number) in numbers.iter().enumerate() {
            truth.set_lane(lane, (self.start)(&mut self.streams.starts.stream(number)));
        }
        // Nothing is kept before this step, unless an episode can end early.
        let keeps_from_start = self.keep == Keep::All || self.plant.task.is_some();
        let first_kept = if keeps_from_start {
            0
        } else {
            batch[0].last - 1
        };

        for k in 0..=batch[batch.len() - 1].last {
            let recorded = if let Some(sensors) = &mut sensors {
                for j in 0..states {
                    measured.row_mut(j).copy_from_slice(truth.row(j));
                }
                sensors.add_to(&mut measured);
                inputs.set(&mut measured, k);
                for j in states..width {
                    truth.row_mut(j).copy_from_slice(measured.row(j));
                }
                &measured
            } else {
                inputs.set(&mut truth, k);
                &truth
            };
            if k >= first_kept {
                self.record(recorded, k, batch, out)?;
            }
            if let Some(task) = self.plant.task.filter(|_| k > 0) {
                for (lane, episode) in batch.iter_mut().enumerate() {
                    if k <= episode.last && task.has_ended(Task::state(&truth, lane, states)) {
                        episode.last = k;
                    }
                }
            }
            stepper.step(&mut truth, k);
            if let Some(process) = &mut process {
                process.add_to(&mut truth);
            }
        }
        Ok(())
    }

    /// Writes step `k` of the episodes that still run.
    #[inline]
    fn record(
        &self,
        values: &Block,
        k: usize,
        batch: &[Episode],
        out: &mut [&mut [f64]],
    ) -> Result<()> {
        let rows = self.rows();
        for (lane, episode) in batch.iter().enumerate() {
            if k > episode.last {
                continue;
            }
            for (j, column) in out.iter_mut().enumerate() {
                let value = values.row(j)[lane];
                if value.is_nan() || value.abs() > RUNAWAY {
                    let name = self.plant.layout.names().nth(j).map_or("", String::as_str);
                    bail!(
                        Numerical: "the simulation diverged: {name} is {value:e} at step {k} of episode {}; \
                         try a smaller `dt`, start or input",
                        episode.number + 1
                    );
                }
                match self.keep {
                    Keep::All => column[lane * rows + k] = value,
                    Keep::OnePair => {
                        column[2 * lane] = column[2 * lane + 1];
                        column[2 * lane + 1] = value;
                    }
                }
            }
        }
        Ok(())
    }
}
