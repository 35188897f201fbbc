//! One continuous trajectory of a system or a model, tried under a batch of input plans at a time.

use super::eigen::each;
use super::moments::{Moments, Paths};
use super::terms::Collected;
use super::{LANES, Lanes, Selection};
use crate::error::{Result, bail, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::Classification;
use crate::numerics::limits::Ranges;
use crate::numerics::systems::{Plant, RUNAWAY, System};
use crate::numerics::{Data, Layout, Lift, Lifted, Matrix, Model, Piece, Streams};
use crate::param::Seed;

enum Dynamics<'a> {
    System(Plant),
    Model(&'a Model, &'a Lifted),
}

pub(super) struct Experiment<'a> {
    pub options: &'a Selection,
    pub lift: &'a Lift,
    dynamics: Dynamics<'a>,
    layout: Layout,
    pub ranges: Ranges,
    /// Rows before the start, for delay lines.
    pub history: usize,
    /// Those rows and the start, for each column.
    pub beginning: Vec<Vec<f64>>,
    /// The commands in force before the start, if known.
    pub previous: Option<Vec<f64>>,
    pub given: Collected<'a>,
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
        let start = options
            .start
            .clone()
            .unwrap_or_else(|| system.default_start());
        let mut row =
            start.sampler(plant.layout.states.len())?(&mut Streams::new(seed, "starts").stream(0));
        row.resize(plant.layout.width(), 0.0);
        let history = lift.embedding.warmup();
        let experiment = Experiment {
            ranges: options
                .limits
                .resolve(&plant.layout, &plant.input_ranges())?,
            layout: plant.layout.clone(),
            beginning: row
                .into_iter()
                .map(|value| vec![value; history + 1])
                .collect(),
            dynamics: Dynamics::System(plant),
            given: Collected::new(lift, Moments::new(lift), given)?,
            previous: None,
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
        let lifted = model.lifted()?;
        ensure!(
            !lifted.lift.is_simplex(),
            "planning needs a model with a state read-out"
        );
        let layout = (*model.layout).clone();
        let (states, commands) = (layout.states.len(), layout.commands().len());
        let history = lift.embedding.warmup().max(lifted.lift.embedding.warmup());
        let collected = Collected::new(lift, Moments::without_disturbances(lift), given)?;
        let last = given.and_then(|data| {
            Some((
                data,
                data.pieces.iter().rfind(|piece| piece.rows > history)?,
            ))
        });
        let (beginning, previous): (Vec<Vec<f64>>, _) = match (&options.start, last) {
            (Some(start), _) => {
                let point = start.sampler(states)?(&mut Streams::new(seed, "starts").stream(0));
                (
                    point
                        .iter()
                        .chain(&model.input_means)
                        .map(|&value| vec![value; history + 1])
                        .collect(),
                    None,
                )
            }
            (None, Some((data, piece))) => {
                let tail = |j: usize| data.values(j, piece)[piece.rows - history - 1..].to_vec();
                (
                    (0..layout.width()).map(tail).collect(),
                    Some(
                        (states..states + commands)
                            .map(|j| tail(j)[history])
                            .collect(),
                    ),
                )
            }
            (None, None) => {
                bail!("planning on a model needs a `start`, or `given` data to continue from")
            }
        };
        let mut ranges = options.limits.resolve(&layout, &model.range[states..])?;
        for ([low, high], [least, most]) in ranges.states.iter_mut().zip(&model.range) {
            let margin = options.margin * (most - least);
            (*low, *high) = (low.max(least - margin), high.min(most + margin));
        }
        let dynamics = Dynamics::Model(model, lifted);
        Experiment {
            options,
            lift,
            dynamics,
            layout,
            ranges,
            history,
            beginning,
            previous,
            given: collected,
        }
        .checked()
    }

    fn checked(self) -> Result<Self> {
        ensure!(self.commands() > 0, "the system has no input to choose");
        self.lift.layout.ensure_matches(&self.layout)?;
        for ((name, column), [low, high]) in self
            .layout
            .states
            .iter()
            .zip(&self.beginning)
            .zip(&self.ranges.states)
        {
            let start = column[self.history];
            ensure!(
                (*low..=*high).contains(&start),
                "no plan can meet the limits: {name} starts at {start}, outside [{low}, {high}]"
            );
        }
        Ok(self)
    }

    pub fn commands(&self) -> usize {
        self.layout.commands().len()
    }

    /// With feedthrough a command acts on the row that holds it, so plans start one row later.
    fn lead(&self) -> usize {
        usize::from(
            matches!(self.dynamics, Dynamics::Model(_, model) if model.lift.embedding.feedthrough),
        )
    }

    /// Paths that begin with the rows of `past` in every lane, and have room for `steps` more.
    pub fn paths(&self, past: &[Vec<f64>], steps: usize) -> Paths {
        let column = |(j, past): (usize, &Vec<f64>)| {
            let disturbance = match self.dynamics {
                Dynamics::Model(model, _) => j
                    .checked_sub(self.layout.states.len())
                    .map(|j| model.input_means[j]),
                Dynamics::System(_) => None,
            };
            let later = std::iter::repeat_n(disturbance.unwrap_or(0.0), steps);
            past.iter()
                .copied()
                .chain(later)
                .map(|value| [value; LANES])
                .collect()
        };
        past.iter().enumerate().map(column).collect()
    }

    /// Holds command `j` at `level` from `step` on, for `steps` steps and the row after them.
    pub fn command(&self, paths: &mut Paths, j: usize, step: usize, steps: usize, level: Lanes) {
        paths[self.layout.states.len() + j][self.history + step..][self.lead()..=steps].fill(level);
    }

    /// Fills in the states, `elapsed` steps after the start of the experiment, and returns by how
    /// much each lane breaks the state limits: infinitely if it diverges.
    pub fn advance(&self, paths: &mut Paths, elapsed: usize) -> Lanes {
        let (states, rows) = (self.layout.states.len(), self.history..paths[0].len() - 1);
        let store = |paths: &mut Paths, row: usize, next: &Block| {
            (0..states).for_each(|j| paths[j][row + 1].copy_from_slice(next.row(j)))
        };
        match &self.dynamics {
            Dynamics::System(plant) => {
                let (mut stepper, mut block) =
                    (plant.stepper(LANES), Block::new(paths.len(), LANES));
                for row in rows.clone() {
                    let known = if row == rows.start { 0 } else { states };
                    (known..paths.len())
                        .for_each(|j| block.row_mut(j).copy_from_slice(&paths[j][row]));
                    stepper.step(&mut block, elapsed + row - self.history);
                    store(paths, row, &block);
                }
            }
            Dynamics::Model(_, model) => {
                let (lift, embedding) = (&model.lift, &model.lift.embedding);
                let [mut z, mut regressors, mut next] =
                    [embedding.dimension(), lift.regressors(), states]
                        .map(|n| Block::new(n, LANES));
                for row in rows.clone() {
                    embedding.taps().enumerate().for_each(|(i, (column, lag))| {
                        z.row_mut(i).copy_from_slice(&paths[column][row - lag])
                    });
                    lift.apply(&z, &mut regressors, &mut Classification::default());
                    for j in 0..embedding.inputs {
                        regressors
                            .row_mut(lift.features() + j)
                            .copy_from_slice(&paths[states + j][embedding.input_row(row)]);
                    }
                    lift.multiply_inputs(&mut regressors);
                    model.predict(&regressors, &mut next, &mut Vec::new());
                    model.read_out(&mut next, states);
                    store(paths, row, &next);
                }
            }
        }
        let mut excess = [0.0; LANES];
        for (path, &[low, high]) in paths.iter().zip(&self.ranges.states) {
            // A runaway never comes back, so without limits the last row tells.
            let checked = if low.is_finite() || high.is_finite() {
                rows.start + 1
            } else {
                rows.end
            };
            for x in &path[checked..] {
                excess = each!(|l| if x[l].abs() <= RUNAWAY {
                    excess[l] + (x[l] - high).max(low - x[l]).max(0.0)
                } else {
                    f64::INFINITY
                });
            }
        }
        excess
    }

    /// The rows of `paths` that count as transitions of the new episode.
    pub fn counted(&self, paths: &Paths, elapsed: usize) -> std::ops::Range<usize> {
        let end = paths[0].len() - 1;
        end.min(self.history + self.lift.embedding.warmup().saturating_sub(elapsed))..end
    }

    /// A row of commands for each step, from a row for each segment.
    pub fn held(&self, levels: &Matrix) -> Matrix {
        Matrix::from_fn(
            levels.rows() * self.options.segment,
            levels.cols(),
            |k, j| levels[(k / self.options.segment, j)],
        )
    }

    /// The episode that follows from a row of commands for each step.
    pub fn play(&self, inputs: &Matrix) -> Result<Data> {
        let mut paths = self.paths(&self.beginning, inputs.rows());
        for (k, row) in inputs.iter_rows().enumerate() {
            row.iter()
                .enumerate()
                .for_each(|(j, &level)| self.command(&mut paths, j, k, 1, [level; LANES]));
        }
        let excess = self.advance(&mut paths, 0)[0];
        ensure!(
            excess.is_finite(),
            "the trajectory diverged; narrow `limits.inputs`, or lower `dt`"
        );
        ensure!(
            excess == 0.0,
            "these inputs take the states beyond their limits; the greedy samplers and `plan` heed them"
        );
        let columns = paths
            .iter()
            .map(|path| {
                path[self.history..]
                    .iter()
                    .map(|values| values[0])
                    .collect()
            })
            .collect();
        Ok(Data::new(
            self.layout.clone(),
            columns,
            vec![Piece::new(0, inputs.rows() + 1, 0)],
        ))
    }
}
