//! One continuous trajectory of a system or a model, tried under a batch of input plans at a time.
//!
//! A plan is a row of levels for each segment. Commands move to each level as fast as their rate
//! limits allow, and then stay there.

use std::ops::Range;

use super::beginning::{Beginnings, Past};
use super::eigen::each;
use super::moments::{Moments, Paths};
use super::terms::Collected;
use super::{LANES, Lanes, Selection};
use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::limits::{Ranges, UNBOUNDED};
use crate::numerics::model::StateSpace;
use crate::numerics::systems::{Plant, RUNAWAY, System};
use crate::numerics::{Data, Layout, Lift, Matrix, Model, Piece, Streams};
use crate::param::Seed;
use crate::table::number;

enum Dynamics<'a> {
    System(Box<Plant>),
    Model(Box<dyn StateSpace + 'a>),
}

pub(super) struct Experiment<'a> {
    pub options: &'a Selection,
    pub lift: &'a Lift,
    dynamics: Dynamics<'a>,
    layout: Layout,
    pub ranges: Ranges,
    /// Rows before the start, for delay lines.
    pub history: usize,
    pub beginning: Past,
    /// 1 with feedthrough, where a command acts on the row that holds it: plans start a row later.
    lead: usize,
    /// The value at which each disturbance is held.
    disturbances: Vec<f64>,
    pub given: Collected<'a>,
}

/// A batch of trajectories.
pub(super) struct Trial {
    pub paths: Paths,
    /// By how much each lane breaks the state limits; infinite if it diverges.
    pub excess: Lanes,
    /// A model's state at the last row of each lane.
    states: Vec<Vec<f64>>,
}

impl<'a> Experiment<'a> {
    pub fn on_system(
        options: &'a Selection,
        system: &System,
        lift: &'a Lift,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Self> {
        let plant = system.plant(options.dt)?;
        let start = options.start.clone();
        let start = start.unwrap_or_else(|| system.default_start());
        let sampler = start.sampler(plant.layout.states.len())?;
        let mut row = sampler(&mut Streams::new(seed, "starts").stream(0));
        let commands = options.rest_commands(&plant.layout)?;
        row.extend(commands.iter().flatten());
        row.resize(plant.layout.width(), 0.0);
        let history = lift.embedding.warmup();
        let experiment = Experiment {
            ranges: options.ranges(&plant.layout, &plant.input_ranges())?,
            layout: plant.layout.clone(),
            beginning: Past {
                commands,
                ..Past::standing(&row, history)
            },
            dynamics: Dynamics::System(Box::new(plant)),
            given: Collected::new(lift, Moments::new(lift), given)?,
            lead: 0,
            disturbances: Vec::new(),
            options,
            lift,
            history,
        };
        experiment.checked()
    }

    pub fn on_model(
        options: &'a Selection,
        model: &'a Model,
        lift: &'a Lift,
        given: Option<&Data>,
        seed: &Seed,
    ) -> Result<Self> {
        let equations = model.state_space()?;
        let layout = (*model.layout).clone();
        if let Some(given) = given {
            layout.ensure_matches(&given.layout)?;
        }
        let mut ranges = options.ranges(&layout, &model.range[layout.states.len()..])?;
        let beginnings = Beginnings {
            options,
            model,
            equations: &*equations,
            point: model.operating_point()?,
            history: lift.embedding.warmup(),
        };
        // Not the user's margin: a model's own limits could stop a runaway within a wide one.
        beginnings.ensure_stable(&trusted(model, 1.0))?;
        for (limits, [low, high]) in ranges.states.iter_mut().zip(trusted(model, options.margin)) {
            *limits = [limits[0].max(low), limits[1].min(high)];
        }
        let beginning = beginnings.chosen(&ranges, given, seed)?;
        let Beginnings { point, history, .. } = beginnings;
        let slopes = equations.derivatives(&point.state, &point.inputs);
        let is_at_rest = options.start.is_none() && !options.resume;
        let held = if is_at_rest {
            &point.inputs
        } else {
            &model.input_means
        };
        let experiment = Experiment {
            given: Collected::new(lift, Moments::without_disturbances(lift), given)?,
            lead: usize::from(slopes.has_feedthrough()),
            disturbances: held[layout.commands().len()..].to_vec(),
            dynamics: Dynamics::Model(equations),
            options,
            lift,
            layout,
            ranges,
            history,
            beginning,
        };
        experiment.checked()
    }

    fn checked(mut self) -> Result<Self> {
        self.lift.layout.ensure_matches(&self.layout)?;
        for (j, &[low, high]) in self.ranges.states.iter().enumerate() {
            let start = self.beginning.rows[j][self.history];
            let [shown, least, most] = [start, low, high].map(|value| number(value, Some(6)));
            ensure!(
                (low..=high).contains(&start),
                "no plan can meet the limits: {} starts at {shown}, outside [{least}, {most}]",
                self.layout.states[j]
            );
        }
        self.given.weigh_inputs(&self.ranges.inputs);
        Ok(self)
    }

    pub fn commands(&self) -> usize {
        self.ranges.inputs.len()
    }

    /// The level at `share` of what command `j` can reach in a segment from the commands `previous`.
    pub fn level(&self, j: usize, share: f64, previous: Option<&[f64]>) -> f64 {
        let previous = previous.map(|previous| previous[j]);
        let [low, high] = self.ranges.reachable_in(self.options.segment, j, previous);
        (low + share * (high - low)).min(high)
    }

    /// Continues from `past`, `elapsed` steps after the start, through `segments` segments of
    /// `length` steps. `levels` gives those of a segment and a command in each lane.
    pub fn try_levels(
        &self,
        past: &Past,
        elapsed: usize,
        [segments, length]: [usize; 2],
        levels: impl Fn(usize, usize) -> Lanes,
    ) -> Trial {
        let mut paths = self.paths(past, segments * length);
        for j in 0..self.commands() {
            let path = &mut paths[self.layout.states.len() + j][self.history + self.lead..];
            let mut previous = past.commands.as_ref().map(|commands| [commands[j]; LANES]);
            let (planned, after) = path.split_at_mut(segments * length);
            for (segment, rows) in planned.chunks_exact_mut(length).enumerate() {
                self.ramp(j, previous, levels(segment, j), rows);
                previous = rows.last().copied();
            }
            after.fill(previous.unwrap_or([0.0; LANES]));
        }
        let states = match &self.dynamics {
            Dynamics::System(plant) => {
                self.simulate(plant, &mut paths, elapsed);
                Vec::new()
            }
            Dynamics::Model(equations) => self.predict(&**equations, past, &mut paths, elapsed),
        };
        Trial {
            excess: self.excess(&paths),
            paths,
            states,
        }
    }

    /// Up to `LANES` whole plans, from the start. Spare lanes repeat the last.
    pub fn try_plans(&self, plans: &[Matrix]) -> Trial {
        let shape = [plans[0].rows(), self.options.segment];
        self.try_levels(&self.beginning, 0, shape, |segment, j| {
            each!(|l| plans[l.min(plans.len() - 1)][(segment, j)])
        })
    }

    /// Paths that begin with the rows of `past` in every lane, and have room for `steps` more.
    fn paths(&self, past: &Past, steps: usize) -> Paths {
        let first_disturbance = self.layout.width() - self.disturbances.len();
        let path = |(column, rows): (usize, &Vec<f64>)| {
            let disturbance = column.checked_sub(first_disturbance);
            let later = disturbance.map_or(0.0, |j| self.disturbances[j]);
            let values = rows.iter().chain(std::iter::repeat_n(&later, steps));
            values.map(|&value| [value; LANES]).collect()
        };
        past.rows.iter().enumerate().map(path).collect()
    }

    /// Fills `rows` with command `j` on its way from `previous` to `level`.
    fn ramp(&self, j: usize, previous: Option<Lanes>, level: Lanes, rows: &mut [Lanes]) {
        let Some(mut now) = previous.filter(|_| self.ranges.rates[j] != UNBOUNDED) else {
            return rows.fill(level);
        };
        for row in rows {
            now = each!(|l| {
                let [low, high] = self.ranges.reachable(j, Some(now[l]));
                level[l].max(low).min(high)
            });
            *row = now;
        }
    }

    fn simulate(&self, plant: &Plant, paths: &mut Paths, elapsed: usize) {
        let states = self.layout.states.len();
        let mut stepper = plant.stepper(LANES);
        let mut block = Block::new(paths.len(), LANES);
        load(&paths[..states], self.history, &mut block, 0);
        for row in self.history..paths[0].len() - 1 {
            load(&paths[states..], row, &mut block, states);
            stepper.step(&mut block, elapsed + row - self.history);
            store(&block, &mut paths[..states], row + 1);
        }
    }

    /// Fills in the outputs, and returns the state at the last row of each lane.
    fn predict(
        &self,
        equations: &dyn StateSpace,
        past: &Past,
        paths: &mut Paths,
        elapsed: usize,
    ) -> Vec<Vec<f64>> {
        let (output_paths, input_paths) = paths.split_at_mut(self.layout.states.len());
        let mut inputs = Block::new(input_paths.len(), LANES);
        let mut outputs = Block::new(output_paths.len(), LANES);
        let mut batch = equations.batch(LANES);
        for lane in 0..LANES {
            batch.set_state(lane, &past.state);
        }
        load(input_paths, self.history, &mut inputs, 0);
        load(output_paths, self.history, &mut outputs, 0);
        for row in self.history + 1..output_paths[0].len() {
            // The start is the one row that is measured.
            let is_start = elapsed == 0 && row == self.history + 1;
            batch.step(&inputs, is_start.then_some(&outputs));
            load(input_paths, row, &mut inputs, 0);
            batch.output(&inputs, &mut outputs);
            store(&outputs, output_paths, row);
        }
        (0..LANES).map(|lane| batch.state(lane)).collect()
    }

    /// The summed excess over the state limits, each state's in the room that it has at the start.
    fn excess(&self, paths: &Paths) -> Lanes {
        let mut excess = [0.0; LANES];
        for (j, &[low, high]) in self.ranges.states.iter().enumerate() {
            let start = self.beginning.rows[j][self.history];
            let rooms = [start - low, high - start].into_iter();
            let room: f64 = rooms.filter(|room| room.is_finite()).sum();
            let weight = if room > 0.0 { 1.0 / room } else { 1.0 };
            // A runaway never comes back, so without limits the last row tells.
            let first = if [low, high] == UNBOUNDED {
                paths[j].len() - 1
            } else {
                self.history + 1
            };
            for x in &paths[j][first..] {
                excess = each!(|l| if x[l].abs() <= RUNAWAY {
                    excess[l] + weight * (x[l] - high).max(low - x[l]).max(0.0)
                } else {
                    f64::INFINITY
                });
            }
        }
        excess
    }

    /// What one lane of a trial leaves for the next segment to continue from.
    pub fn past_after(&self, trial: &Trial, lane: usize) -> Past {
        let tail = |path: &Vec<Lanes>| -> Vec<f64> {
            let rows = &path[path.len() - self.history - 1..];
            rows.iter().map(|values| values[lane]).collect()
        };
        let rows: Vec<Vec<f64>> = trial.paths.iter().map(tail).collect();
        let commands = &rows[self.layout.states.len()..][..self.commands()];
        Past {
            commands: Some(commands.iter().map(|rows| rows[self.history]).collect()),
            state: trial.states.get(lane).cloned().unwrap_or_default(),
            rows,
        }
    }

    /// The rows of `paths` that count as transitions of the new episode.
    pub fn counted(&self, paths: &Paths, elapsed: usize) -> Range<usize> {
        let end = paths[0].len() - 1;
        end.min(self.history + self.lift.embedding.warmup().saturating_sub(elapsed))..end
    }

    /// The trajectory under a row of levels for each segment, or for each step.
    pub fn play(&self, levels: &Matrix) -> Result<Trial> {
        let shape = [levels.rows(), self.options.steps() / levels.rows()];
        let trial = self.try_levels(&self.beginning, 0, shape, |k, j| [levels[(k, j)]; LANES]);
        ensure!(
            trial.excess[0].is_finite(),
            Numerical: "the trajectory diverged; narrow `limits.inputs`, or lower `dt`"
        );
        ensure!(
            trial.excess[0] == 0.0,
            "these inputs take the states beyond their limits; the greedy samplers and `plan` heed them"
        );
        Ok(trial)
    }

    /// An episode for each of these lanes.
    pub fn episodes(&self, trial: &Trial, lanes: &[usize]) -> Data {
        let rows = trial.paths[0].len() - self.history;
        let column = |path: &Vec<Lanes>| {
            let mut column = Vec::with_capacity(lanes.len() * rows);
            for &lane in lanes {
                column.extend(path[self.history..].iter().map(|values| values[lane]));
            }
            column
        };
        let columns = trial.paths.iter().map(column).collect();
        let pieces = (0..lanes.len()).map(|i| Piece::new(i * rows, rows, i));
        Data::new(self.layout.clone(), columns, pieces.collect())
    }
}

/// Each output's training range, widened by `margin` times itself on each side.
fn trusted(model: &Model, margin: f64) -> Vec<[f64; 2]> {
    let ranges = model.range.iter().zip(model.half_ranges());
    let widened = ranges.map(|([low, high], half)| {
        let room = 2.0 * margin * half;
        [low - room, high + room]
    });
    widened.take(model.layout.states.len()).collect()
}

/// Copies one row of `paths` to the rows of `block` from `first` on.
#[inline]
fn load(paths: &[Vec<Lanes>], row: usize, block: &mut Block, first: usize) {
    for (j, path) in paths.iter().enumerate() {
        block.row_mut(first + j).copy_from_slice(&path[row]);
    }
}

#[inline]
fn store(block: &Block, paths: &mut [Vec<Lanes>], row: usize) {
    for (j, path) in paths.iter_mut().enumerate() {
        path[row].copy_from_slice(block.row(j));
    }
}
