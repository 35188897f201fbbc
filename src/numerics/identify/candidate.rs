//! A member in the making: which of its coefficients are free, and how it runs over a fold.

use std::ops::Range;

use rayon::prelude::*;

use super::fold::{Fold, Role};
use crate::numerics::Matrix;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::observer::first_state;
use crate::numerics::model::{Member, warmup};
use crate::simd::vectorized;

/// A standardized error beyond this is a divergence.
pub(super) const RUNAWAY: f64 = 1e5;
/// The least variance that an error is taken to have: smaller ones are rounding.
pub(super) const LEAST_NOISE: f64 = 1e-20;
/// Segments go to a thread in groups of at least this many rows.
const GROUP_ROWS: usize = 4096;

/// Which error a candidate is fitted to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Objective {
    /// That of its free run. Its gain is zero.
    FreeRun,
    /// That of one step ahead, through its observer.
    OneStep,
}

/// The place of a coefficient in a member, as a row and a column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Place {
    Coefficient(usize, usize),
    Projection(usize, usize),
    Gain(usize, usize),
}

impl Place {
    pub fn of(self, member: &Member) -> f64 {
        match self {
            Place::Coefficient(i, j) => member.coefficients[(i, j)],
            Place::Projection(i, j) => member.projections[(i, j)],
            Place::Gain(i, j) => member.gain[(i, j)],
        }
    }

    pub fn add(self, member: &mut Member, change: f64) {
        match self {
            Place::Coefficient(i, j) => member.coefficients[(i, j)] += change,
            Place::Projection(i, j) => member.projections[(i, j)] += change,
            Place::Gain(i, j) => member.gain[(i, j)] += change,
        }
    }
}

#[derive(Clone)]
pub(super) struct Candidate {
    pub member: Member,
    pub objective: Objective,
    /// Whether the inputs of a row may act on its outputs.
    pub feedthrough: bool,
    /// Whether the linear part of the step is in blocks of two states, as after `modal`.
    pub is_modal: bool,
    /// How many of the last states model disturbances: one for each output, or none.
    pub drifts: usize,
    /// How many of the states before those are pure integrators, which only the outputs read.
    pub integrators: usize,
    /// The first state of each of the fold's segments.
    pub starts: Matrix,
    /// Where the last descent left its damping, for the next to go on from.
    pub damping: Option<f64>,
}

/// A candidate's run over one segment.
pub(super) struct Path {
    /// The state at each row.
    pub states: Vec<f64>,
    /// Measured less predicted outputs at each row; zero where a reading is missing.
    pub errors: Vec<f64>,
}

/// A candidate's run over a fold.
pub(super) struct Paths {
    pub segments: Vec<Path>,
    /// Each output's squared error on the fitted rows, and on the held ones.
    pub fitted: Vec<f64>,
    pub held: Vec<f64>,
}

impl Candidate {
    /// A linear member, with first states estimated from each segment's first rows.
    pub fn new(member: Member, objective: Objective, feedthrough: bool, fold: &Fold) -> Candidate {
        let starts = Matrix::default();
        let candidate = Candidate {
            member,
            objective,
            feedthrough,
            is_modal: false,
            drifts: 0,
            integrators: 0,
            starts,
            damping: None,
        };
        candidate.moved_to(fold)
    }

    /// The same member, ready to be fitted to another fold.
    pub fn moved_to(mut self, fold: &Fold) -> Candidate {
        let mut kernel = Kernel::new(&self.member);
        let mut starts = Vec::new();
        for rows in &fold.segments {
            let known = (fold.record.blind + warmup(rows.len()))
                .max(self.member.order())
                .min(rows.len());
            starts.extend(first_state(
                &mut kernel,
                fold.record.window(rows.start..rows.start + known),
            ));
        }
        self.starts = Matrix::from_values(fold.segments.len(), self.member.order(), starts);
        self
    }

    /// The states that the inputs drive.
    pub fn plant_order(&self) -> usize {
        self.member.order() - self.drifts
    }

    /// The states that act on other states and on observables.
    pub fn core_order(&self) -> usize {
        self.plant_order() - self.integrators
    }

    /// Whether an observable reads the inputs. Without feedthrough, such a one drives no output.
    pub fn reads_inputs(&self, observable: usize) -> bool {
        let inputs = self.member.order()..self.member.arguments() - 1;
        self.member.projections.row(observable)[inputs]
            .iter()
            .any(|&weight| weight != 0.0)
    }

    /// The coefficients that a fit may change, each row's in order.
    pub fn free_places(&self) -> Vec<Place> {
        let member = &self.member;
        let order = member.order();
        let plant = self.plant_order();
        let core = self.core_order();
        let constant = member.arguments() - 1;
        let mut places = Vec::new();
        for i in 0..member.coefficients.rows() {
            let is_output = i >= order;
            let is_free = |j: usize| match j {
                _ if (plant..order).contains(&i) => j == i,
                _ if j < core => is_output || !self.is_modal || i / 2 == j / 2,
                _ if j < plant => is_output,
                _ if j < order => false,
                _ if j < constant => !is_output || self.feedthrough,
                _ if j == constant => true,
                // What is integrated is nonlinear; the integration is not.
                _ if self.integrators > 0 => i < core,
                _ => !is_output || self.feedthrough || !self.reads_inputs(j - constant - 1),
            };
            places.extend(
                (0..member.coefficients.cols())
                    .filter(|&j| is_free(j))
                    .map(|j| Place::Coefficient(i, j)),
            );
        }
        for i in 0..member.observables() {
            let is_free =
                |j: usize| j < core || j == constant || j >= order && self.reads_inputs(i);
            places.extend(
                (0..=constant)
                    .filter(|&j| is_free(j))
                    .map(|j| Place::Projection(i, j)),
            );
        }
        if self.objective == Objective::OneStep {
            for i in 0..order {
                let is_free = |j: usize| {
                    if self.drifts > 0 {
                        i == plant + j
                    } else {
                        true
                    }
                };
                places.extend(
                    (0..member.outputs())
                        .filter(|&j| is_free(j))
                        .map(|j| Place::Gain(i, j)),
                );
            }
        }
        places
    }

    /// The number of its coefficients that are not fixed.
    pub fn size(&self) -> usize {
        self.free_places().len()
    }

    /// The sum over the outputs of the mean squared error that it was fitted to.
    pub fn noise(&self) -> f64 {
        self.member.noise.iter().sum()
    }

    /// The sum of their logs, as in a likelihood.
    pub fn log_noise(&self) -> f64 {
        self.member.noise.iter().map(|noise| noise.ln()).sum()
    }

    /// `None` if it diverges.
    pub fn run(&self, fold: &Fold) -> Option<Paths> {
        let run_group = |group: Range<usize>| {
            let mut kernel = Kernel::new(&self.member);
            let run_one = |s: usize| self.run_segment(&mut kernel, fold, s);
            group.map(run_one).collect::<Option<Vec<Path>>>()
        };
        let groups: Option<Vec<Vec<Path>>> = groups(&fold.segments)
            .into_par_iter()
            .map(run_group)
            .collect();
        let outputs = self.member.outputs();
        let mut paths = Paths {
            segments: groups?.into_iter().flatten().collect(),
            fitted: vec![0.0; outputs],
            held: vec![0.0; outputs],
        };
        for (path, rows) in paths.segments.iter().zip(&fold.segments) {
            for j in 0..outputs {
                let (mut fitted, mut held) = (0.0, 0.0);
                for (error, &role) in path.errors[j..]
                    .iter()
                    .step_by(outputs)
                    .zip(&fold.roles[rows.clone()])
                {
                    fitted += if role == Role::Fitted {
                        error * error
                    } else {
                        0.0
                    };
                    held += if role == Role::Held {
                        error * error
                    } else {
                        0.0
                    };
                }
                paths.fitted[j] += fitted;
                paths.held[j] += held;
            }
        }
        Some(paths)
    }

    /// For each output, the correlation of its fitted errors with those one and two rows before.
    pub fn error_correlations(&self, fold: &Fold) -> Option<Vec<[f64; 2]>> {
        let paths = self.run(fold)?;
        let outputs = self.member.outputs();
        let product = |j: usize, lag: usize| {
            let mut sum = 0.0;
            for (path, rows) in paths.segments.iter().zip(&fold.segments) {
                for k in (lag..rows.len()).filter(|k| fold.roles[rows.start + k] == Role::Fitted) {
                    sum += path.errors[k * outputs + j] * path.errors[(k - lag) * outputs + j];
                }
            }
            sum
        };
        let of_output =
            |j: usize| [1, 2].map(|lag| product(j, lag) / paths.fitted[j].max(LEAST_NOISE));
        Some((0..outputs).map(of_output).collect())
    }

    fn run_segment(&self, kernel: &mut Kernel, fold: &Fold, segment: usize) -> Option<Path> {
        let rows = fold.segments[segment].clone();
        let corrected = self.objective == Objective::OneStep;
        let mut states = Vec::with_capacity(rows.len() * self.member.order());
        let mut errors = Vec::with_capacity(rows.len() * self.member.outputs());
        kernel.set_state(self.starts.row(segment));
        vectorized(
            #[inline(always)]
            || {
                for row in rows {
                    states.extend_from_slice(kernel.state());
                    kernel.evaluate(fold.record.input(row));
                    for &error in kernel.compare(fold.record.output(row)) {
                        if error.is_nan() || error.abs() > RUNAWAY {
                            return None;
                        }
                        errors.push(error);
                    }
                    kernel.advance(corrected);
                }
                Some(Path { states, errors })
            },
        )
    }
}

/// Consecutive segments, by position, that are worth a thread. The cut depends on the data alone.
pub(super) fn groups(segments: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut groups = Vec::new();
    let mut first = 0;
    let mut rows = 0;
    for (s, segment) in segments.iter().enumerate() {
        rows += segment.len();
        if rows >= GROUP_ROWS || s + 1 == segments.len() {
            groups.push(first..s + 1);
            first = s + 1;
            rows = 0;
        }
    }
    groups
}

/// The mean and covariance of the state along some paths, and the covariance of its increments.
pub(super) struct StateMoments {
    pub mean: Vec<f64>,
    pub covariance: Matrix,
    pub increments: Matrix,
}

impl StateMoments {
    pub fn of(paths: &Paths, order: usize) -> StateMoments {
        const SAMPLE: usize = 2000;
        let rows: usize = paths
            .segments
            .iter()
            .map(|path| path.states.len() / order)
            .sum();
        let pairs = paths
            .segments
            .iter()
            .flat_map(|path| path.states.windows(2 * order).step_by(order));
        let pairs: Vec<&[f64]> = pairs.step_by((rows / SAMPLE) | 1).collect();
        let count = pairs.len().max(1) as f64;
        let mean: Vec<f64> = (0..order)
            .map(|j| pairs.iter().map(|pair| pair[j]).sum::<f64>() / count)
            .collect();
        let centered = Matrix::from_fn(pairs.len(), order, |k, j| pairs[k][j] - mean[j]);
        let steps = Matrix::from_fn(pairs.len(), order, |k, j| pairs[k][order + j] - pairs[k][j]);
        StateMoments {
            mean,
            covariance: centered.t_times(&centered).scaled(1.0 / count),
            increments: steps.t_times(&steps).scaled(1.0 / count),
        }
    }

    /// The inverse of the covariance, floored so that it exists.
    pub fn precision(&self) -> Matrix {
        let order = self.mean.len();
        let least = 1e-12 * self.covariance.trace() + 1e-30;
        let floored = self
            .covariance
            .map(|i, j, x| if i == j { x * (1.0 + 1e-9) + least } else { x });
        floored
            .solve_definite(&Matrix::identity(order))
            .unwrap_or_else(|| Matrix::identity(order))
    }
}
