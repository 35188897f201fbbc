//! Rollouts of a model against measured data.

use std::borrow::Cow;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::block::Block;
use super::algebra::matrix::{add_scaled, squared_distance};
use super::algebra::parallel::tree_reduce;
use super::dictionary::Classification;
use super::lift::embedding::{self, Stretch};
use super::lift::transitions::{BATCH, Lifter, SIMPLEX_BATCH};
use super::{Data, Lift, Lifted, Matrix, Model, simplex};
use crate::error::{Result, bail, ensure};
use crate::param;
use crate::table::record;

/// A rollout has diverged once its error exceeds the measured values this many times.
pub(crate) const DIVERGED: f64 = 1e6;
/// Rollouts that advance together.
const LANES: usize = 256;

/// How a prediction is carried to the next step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rollout {
    /// Reads the state out, shifts the delay line and lifts again.
    Relift,
    /// Stays in feature space.
    Lifted,
}

/// How predicted coordinates are kept on the simplex.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Projection {
    /// They are not.
    #[default]
    None,
    /// The prediction is projected after each step.
    Vector,
    /// The rows of the model are projected, once.
    Rows,
}

/// Which errors to measure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evaluation {
    /// Steps ahead, each measured from every start.
    #[serde(default = "one_step")]
    pub horizons: Vec<usize>,
    /// Also runs freely from the first state of each episode, and again after each gap.
    #[serde(default = "param::yes")]
    pub free_run: bool,
    /// Default: `relift`, or `lifted` for coordinates with no state read-out.
    #[serde(default)]
    pub rollouts: Vec<Rollout>,
    /// For simplex coordinates.
    #[serde(default)]
    pub projection: Projection,
}

fn one_step() -> Vec<usize> {
    vec![1]
}

impl Default for Evaluation {
    fn default() -> Self {
        Evaluation {
            horizons: one_step(),
            free_run: true,
            rollouts: Vec::new(),
            projection: Projection::None,
        }
    }
}

record! {
    /// The error of one rollout at one horizon.
    pub struct Score keys 3 {
        /// `relift` or `lifted`.
        rollout: String,
        /// `ahead` or `free-run`.
        mode: String,
        /// Steps ahead; empty for a free run.
        horizon: Option<usize>,
        /// Root mean square over samples and coordinates; infinite if diverged.
        rmse: f64,
        /// The same for each coordinate.
        rmse_by_state: Vec<f64>,
        /// One minus the squared error over that of the targets' mean, pooled.
        r2: f64,
        /// The squared error over the targets' squared norm.
        relative_error: f64,
        /// Whether an error overflowed, or passed a million times the largest target.
        diverged: bool,
        /// The number of predictions.
        samples: usize,
        /// The mean distance of predicted simplex coordinates from the simplex.
        simplex_violation: Option<f64>,
    }
}

/// Advances a batch of rollouts, longest first, so that those still running are the leading lanes.
struct Roller<'a> {
    model: &'a Lifted,
    data: &'a Data,
    rollout: Rollout,
    project: bool,
}

impl Roller<'_> {
    /// Calls `visit` with the step count, the rows reached, and the predicted states or simplex coordinates.
    fn roll(&self, starts: &[Stretch], mut visit: impl FnMut(usize, &[usize], &Block)) {
        let Roller {
            model,
            data,
            rollout,
            project,
        } = *self;
        let (lift, embedding) = (&model.lift, &model.lift.embedding);
        let (features, mut notes, mut scratch) =
            (lift.features(), Classification::default(), Vec::new());
        let mut rows: Vec<usize> = starts.iter().map(|start| start.start).collect();
        let (mut z, mut regressors) = (
            Block::new(embedding.dimension(), rows.len()),
            Block::new(lift.regressors(), rows.len()),
        );
        let mut next = Block::new(
            if rollout == Rollout::Relift {
                embedding.states
            } else {
                features
            },
            rows.len(),
        );
        embedding.gather(data, &rows, &mut z);
        lift.apply(&z, &mut regressors, &mut notes);
        for step in 1..=starts[0].transitions {
            while starts[rows.len() - 1].transitions < step {
                rows.pop();
            }
            z.set_lanes(rows.len());
            regressors.set_lanes(rows.len());
            embedding.gather_inputs(data, &rows, &mut regressors, features);
            lift.multiply_inputs(&mut regressors);
            model.predict(&regressors, &mut next, &mut scratch);
            for lane in (0..rows.len()).filter(|_| project) {
                scratch.splice(.., next.lane(lane));
                simplex::project(&mut scratch);
                next.set_lane(lane, scratch.iter().copied());
            }
            if rollout == Rollout::Lifted {
                (0..features).for_each(|i| regressors.row_mut(i).copy_from_slice(next.row(i)));
            }
            if !lift.is_simplex() {
                model.read_out(&mut next, embedding.states);
            }
            if rollout == Rollout::Relift {
                embedding.shift(&mut z, &next, &regressors, features);
                lift.apply(&z, &mut regressors, &mut notes);
            }
            rows.iter_mut().for_each(|row| *row += 1);
            visit(step, &rows, &next);
        }
    }
}

/// What predictions are compared with: a column for each coordinate, indexed like the data's.
struct Targets<'a> {
    columns: Cow<'a, [Vec<f64>]>,
    /// Maps predicted states to those coordinates, where they are not the model's own.
    through: Option<&'a Lift>,
    simplex: bool,
    /// One target, subtracted before squaring so that the variance does not cancel.
    shift: Vec<f64>,
}

impl<'a> Targets<'a> {
    fn new(
        model: &'a Lifted,
        data: &'a Data,
        target: Option<&'a Lift>,
        runs: &[Stretch],
    ) -> Result<Self> {
        let own = &*model.lift;
        let through = target.filter(|_| !own.is_simplex());
        if let Some(target) = target {
            target.layout.ensure_matches(&data.layout)?;
            let same = || postcard::to_stdvec(target).ok() == postcard::to_stdvec(own).ok();
            ensure!(
                through.is_some() || same(),
                "the model has no state read-out, so it cannot predict another lift"
            );
            let delayed =
                through.is_some() && target.embedding.dimension() > target.embedding.states;
            ensure!(
                !delayed,
                "a `target` lift may not have delays or feedthrough"
            );
        }
        let lift = through.or(own.is_simplex().then_some(own));
        let columns = lift.map_or(
            Cow::Borrowed(&data.columns[..own.embedding.states]),
            |lift| coordinates(lift, data, runs).into(),
        );
        let shift = columns
            .iter()
            .map(|column| column[runs[0].start + 1])
            .collect();
        let all_finite = |run: &Stretch| {
            columns.iter().all(|c| {
                c[run.start..][..=run.transitions]
                    .iter()
                    .all(|x| x.is_finite())
            })
        };
        ensure!(
            lift.is_none() || runs.iter().all(all_finite),
            "the dictionary is undefined on some of this data"
        );
        Ok(Targets {
            columns,
            through,
            simplex: lift.is_some_and(Lift::is_simplex),
            shift,
        })
    }
}

fn coordinates(lift: &Lift, data: &Data, runs: &[Stretch]) -> Vec<Vec<f64>> {
    let mut columns = vec![vec![0.0; data.columns[0].len()]; lift.features()];
    let capacity = if lift.is_simplex() {
        SIMPLEX_BATCH
    } else {
        BATCH
    };
    for batches in embedding::batches(runs, capacity, 1).chunks(64 * BATCH / capacity) {
        let lift_batch = |batch: &Vec<Stretch>| {
            let mut lifter = Lifter::new(lift, data, capacity);
            lifter.lift(batch, 1);
            lifter.lifted
        };
        for (batch, lifted) in batches
            .iter()
            .zip(batches.par_iter().map(lift_batch).collect::<Vec<_>>())
        {
            for (i, column) in columns.iter_mut().enumerate() {
                let rows = batch
                    .iter()
                    .flat_map(|run| run.start..=run.start + run.transitions);
                rows.zip(lifted.row(i))
                    .for_each(|(row, &value)| column[row] = value);
            }
        }
    }
    columns
}

#[derive(Clone)]
struct Errors {
    samples: usize,
    /// For each coordinate: the squared error, and the sum and sum of squares of the shifted target.
    sums: Vec<[f64; 3]>,
    /// The largest squared error and squared target.
    largest: [f64; 2],
    violation: f64,
}

impl Errors {
    fn add(&mut self, targets: &Targets, rows: &[usize], predicted: &Block) {
        let mapped = targets.through.map(|lift| {
            let (mut z, mut out) = (
                Block::new(lift.embedding.states, rows.len()),
                Block::new(lift.features(), rows.len()),
            );
            (0..z.rows()).for_each(|j| z.row_mut(j).copy_from_slice(predicted.row(j)));
            lift.apply(&z, &mut out, &mut Classification::default());
            // Bounded coordinates would hide a state that ran away.
            (0..rows.len())
                .filter(|&lane| z.lane(lane).any(|x| x.is_nan() || x.abs() > 1e30))
                .for_each(|lane| out.row_mut(0)[lane] = f64::NAN);
            out
        });
        let predicted = mapped.as_ref().unwrap_or(predicted);
        self.samples += rows.len();
        for (j, (total, column)) in self.sums.iter_mut().zip(&*targets.columns).enumerate() {
            let (mut sums, mut largest) = (*total, self.largest);
            for (&row, prediction) in rows.iter().zip(predicted.row(j)) {
                let (error, target) = (
                    (prediction - column[row]).powi(2),
                    column[row] - targets.shift[j],
                );
                sums = [sums[0] + error, sums[1] + target, sums[2] + target * target];
                let square = column[row] * column[row];
                largest = [
                    if error > largest[0] {
                        error
                    } else {
                        largest[0]
                    },
                    if square > largest[1] {
                        square
                    } else {
                        largest[1]
                    },
                ];
            }
            (*total, self.largest) = (sums, largest);
        }
        if targets.simplex {
            for point in predicted.points().iter_rows() {
                let mut nearest = point.to_vec();
                simplex::project(&mut nearest);
                self.violation += squared_distance(point, &nearest).sqrt();
            }
        }
    }

    fn merge(&mut self, other: &Errors) {
        self.samples += other.samples;
        self.violation += other.violation;
        self.largest = [0, 1].map(|k| self.largest[k].max(other.largest[k]));
        add_scaled(self.sums.as_flattened_mut(), 1.0, other.sums.as_flattened());
    }

    fn score(&self, targets: &Targets, rollout: Rollout, horizon: Option<usize>) -> Score {
        let n = self.samples as f64;
        let error: f64 = self.sums.iter().map(|sums| sums[0]).sum();
        let diverged = !error.is_finite()
            || (self.largest[1] > 0.0 && self.largest[0] > DIVERGED.powi(2) * self.largest[1]);
        let or_infinite = |value: f64| if diverged { f64::INFINITY } else { value };
        let spread: f64 = self
            .sums
            .iter()
            .map(|[_, sum, square]| (square - sum * sum / n).max(0.0))
            .sum();
        let norm = self
            .sums
            .iter()
            .zip(&targets.shift)
            .map(|([_, sum, square], s)| square + 2.0 * s * sum + n * s * s);
        let share = |whole: f64| or_infinite(if error == 0.0 { 0.0 } else { error / whole });
        Score {
            rollout: if rollout == Rollout::Relift {
                "relift"
            } else {
                "lifted"
            }
            .into(),
            mode: if horizon.is_some() {
                "ahead"
            } else {
                "free-run"
            }
            .into(),
            horizon,
            rmse: or_infinite((error / (n * self.sums.len() as f64)).sqrt()),
            rmse_by_state: self
                .sums
                .iter()
                .map(|sums| or_infinite((sums[0] / n).sqrt()))
                .collect(),
            r2: 1.0 - share(spread),
            relative_error: share(norm.sum::<f64>().max(0.0)),
            diverged,
            samples: self.samples,
            simplex_violation: targets.simplex.then(|| or_infinite(self.violation / n)),
        }
    }
}

impl Evaluation {
    /// Refuses what no data could satisfy.
    pub fn validate(&self) -> Result<()> {
        ensure!(!self.horizons.contains(&0), "a horizon must be at least 1");
        ensure!(
            self.free_run || !self.horizons.is_empty(),
            "with no horizon and no free run there is nothing to measure"
        );
        Ok(())
    }

    /// A score for each rollout and horizon, then its free run. With `target`, errors are in that lift's coordinates.
    pub fn run(&self, model: &Model, data: &Data, target: Option<&Lift>) -> Result<Vec<Score>> {
        self.validate()?;
        let model = model.lifted()?;
        let data = &*data.expanded()?;
        let mut runs = model.lift.runs(data)?;
        let targets = Targets::new(model, data, target, &runs)?;
        let (longest, furthest) = (
            runs.iter().map(|run| run.transitions).max(),
            self.horizons.iter().copied().max(),
        );
        if let (Some(longest), Some(furthest), true) = (longest, furthest, furthest > longest) {
            bail!(
                "too few rows for horizon {furthest}: the longest stretch of the data has {longest} transitions"
            );
        }
        let model = &*self.projected(model)?;
        let zero = Errors {
            samples: 0,
            sums: vec![[0.0; 3]; targets.columns.len()],
            largest: [0.0; 2],
            violation: 0.0,
        };
        let merge = |mut a: Vec<Errors>, b: Vec<Errors>| {
            a.iter_mut().zip(&b).for_each(|(a, b)| a.merge(b));
            a
        };
        let batches = embedding::batches(&runs, LANES, 0);
        runs.sort_by_key(|run| std::cmp::Reverse(run.transitions));
        let mut scores = Vec::new();
        for rollout in self.rollouts(model)? {
            let roller = Roller {
                model,
                data,
                rollout,
                project: self.projection == Projection::Vector,
            };
            let ahead = |batches: &[Vec<Stretch>]| {
                let mut errors = vec![zero.clone(); self.horizons.len()];
                for batch in batches.iter().filter(|_| furthest.is_some()) {
                    roller.roll(
                        &every_start(batch, data, furthest.unwrap_or(0)),
                        |step, rows, predicted| {
                            let due = errors
                                .iter_mut()
                                .zip(&self.horizons)
                                .filter(|(_, horizon)| **horizon == step);
                            due.for_each(|(errors, _)| errors.add(&targets, rows, predicted));
                        },
                    );
                }
                errors
            };
            let free = |starts: &[Stretch]| {
                let mut errors = zero.clone();
                roller.roll(starts, |_, rows, predicted| {
                    errors.add(&targets, rows, predicted)
                });
                vec![errors]
            };
            let (ahead, free) = rayon::join(
                || tree_reduce(&batches, 4, &ahead, &merge),
                || {
                    if self.free_run {
                        tree_reduce(&runs, 64, &free, &merge)
                    } else {
                        Vec::new()
                    }
                },
            );
            scores.extend(
                ahead
                    .iter()
                    .zip(&self.horizons)
                    .map(|(errors, &h)| errors.score(&targets, rollout, Some(h))),
            );
            scores.extend(
                free.iter()
                    .map(|errors| errors.score(&targets, rollout, None)),
            );
        }
        Ok(scores)
    }

    fn rollouts(&self, model: &Lifted) -> Result<Vec<Rollout>> {
        let simplex = model.lift.is_simplex();
        ensure!(
            !simplex || !self.rollouts.contains(&Rollout::Relift),
            "simplex coordinates have no state to `relift`"
        );
        let default = if simplex {
            Rollout::Lifted
        } else {
            Rollout::Relift
        };
        Ok(if self.rollouts.is_empty() {
            vec![default]
        } else {
            self.rollouts.clone()
        })
    }

    fn projected<'a>(&self, model: &'a Lifted) -> Result<Cow<'a, Lifted>> {
        ensure!(
            self.projection == Projection::None || model.lift.is_simplex(),
            "`projection` needs simplex coordinates"
        );
        let mut model = Cow::Borrowed(model);
        if self.projection == Projection::Rows {
            let mut rows = model.coefficients.transposed();
            (0..model.lift.features()).for_each(|i| simplex::project(rows.row_mut(i)));
            model.to_mut().coefficients = rows.transposed();
        }
        Ok(model)
    }
}

/// A rollout of at most `steps` from each transition of the batch, longest first.
fn every_start(batch: &[Stretch], data: &Data, steps: usize) -> Vec<Stretch> {
    let from = |run: Stretch| {
        let last = data.pieces[run.piece].range().end - 1;
        (run.start..run.start + run.transitions).map(move |start| Stretch {
            start,
            transitions: steps.min(last - start),
            ..run
        })
    };
    let mut starts: Vec<Stretch> = batch.iter().copied().flat_map(from).collect();
    starts.sort_by_key(|start| std::cmp::Reverse(start.transitions));
    starts
}

/// The measured and the predicted states of a free run over the longest piece, for at most `steps` steps.
pub fn free_run(model: &Model, data: &Data, rollout: Rollout, steps: usize) -> Result<[Matrix; 2]> {
    let model = model.lifted()?;
    ensure!(
        !model.lift.is_simplex(),
        "simplex coordinates have no state read-out"
    );
    let (runs, states) = (model.lift.runs(data)?, model.lift.embedding.states);
    let longest = runs
        .iter()
        .rev()
        .max_by_key(|run| run.transitions)
        .unwrap_or(&runs[0]);
    let run = Stretch {
        transitions: longest.transitions.min(steps),
        ..*longest
    };
    let mut predicted = Vec::new();
    Roller {
        model,
        data,
        rollout,
        project: false,
    }
    .roll(&[run], |_, _, next| {
        predicted.extend(next.lane(0).take(states))
    });
    let measured = Matrix::from_fn(run.transitions, states, |k, j| {
        data.columns[j][run.start + 1 + k]
    });
    Ok([
        measured,
        Matrix::from_values(run.transitions, states, predicted),
    ])
}
