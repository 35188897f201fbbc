//! A model with a latent state: the trimmed mean of one or more members, in the log's units.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Member;
use super::dead_time::{delayed, earlier};
use super::kernel::Kernel;
use super::observer::{Window, observe};
use super::state_space::{Batch, Derivatives, StateSpace};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::add_scaled;
use crate::numerics::{Data, Matrix};
use crate::simd::vectorized;

/// Rows that set the state, unless the user says or the stretch is short.
pub(crate) const WARMUP: usize = 50;
/// The most rows that a state is estimated from.
pub(crate) const MEMORY: usize = 200;

/// What `identify` finds. Each member runs its own observer, and their outputs are averaged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Latent {
    /// Each output's `[mean, deviation]`. Members see `(value - mean) / deviation`.
    pub output_scaling: Vec<[f64; 2]>,
    /// The same for each input.
    pub input_scaling: Vec<[f64; 2]>,
    /// For each input, how many rows old the value is that the members see.
    pub dead_times: Vec<usize>,
    /// The members, best first.
    pub members: Vec<Member>,
}

impl Latent {
    pub(crate) fn state_space(&self) -> Box<dyn StateSpace + '_> {
        delayed(Box::new(Ensemble(self)), &self.dead_times)
    }

    /// How many of the members' values of an output are dropped at each end before the mean. One
    /// nonlinear member that strays then does no harm, and a mean of linear ones stays linear.
    pub fn trimmed(&self) -> usize {
        if self.is_linear() {
            0
        } else {
            (self.members.len() + 1) / 4
        }
    }

    fn is_linear(&self) -> bool {
        self.members.iter().all(|member| member.observables() == 0)
    }

    /// Each member's part of the state.
    pub(super) fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        self.members.iter().scan(0, |end, member| {
            *end += member.order();
            Some(*end - member.order()..*end)
        })
    }
}

/// The rows that set the state by default in a stretch of `rows`.
pub(crate) fn warmup(rows: usize) -> usize {
    (rows / 3).clamp(1, WARMUP)
}

/// A window without its rows before `known`, whose acting inputs were not recorded; but at least a fifth of it.
pub(crate) fn sighted(window: Range<usize>, known: usize) -> Range<usize> {
    let latest = window.end - window.len().div_ceil(5);
    known.clamp(window.start, latest)..window.end
}

#[inline(always)]
fn standardize(values: impl Iterator<Item = f64>, scaling: &[[f64; 2]], into: &mut Vec<f64>) {
    into.extend(
        values
            .zip(scaling)
            .map(|(value, [mean, deviation])| (value - mean) / deviation),
    );
}

#[inline(always)]
fn trimmed_mean(values: &mut [f64], trimmed: usize) -> f64 {
    if trimmed > 0 {
        values.sort_unstable_by(f64::total_cmp);
    }
    let kept = &values[trimmed..values.len() - trimmed];
    kept.iter().sum::<f64>() / kept.len() as f64
}

/// The members side by side: the state is each of theirs in turn.
struct Ensemble<'a>(&'a Latent);

impl StateSpace for Ensemble<'_> {
    fn order(&self) -> usize {
        self.0.members.iter().map(Member::order).sum()
    }

    fn outputs(&self) -> usize {
        self.0.output_scaling.len()
    }

    fn history(&self, rows: usize) -> usize {
        warmup(rows)
    }

    fn least_history(&self) -> usize {
        1
    }

    fn resting(&self, outputs: &[f64], inputs: &[f64]) -> Vec<f64> {
        let mut batch = EnsembleBatch::new(self.0, 1);
        for _ in 0..WARMUP {
            standardize(
                inputs.iter().copied(),
                &self.0.input_scaling,
                &mut batch.inputs,
            );
            standardize(
                outputs.iter().copied(),
                &self.0.output_scaling,
                &mut batch.measured,
            );
        }
        batch.observe(0, WARMUP);
        batch.state(0)
    }

    fn derivatives(&self, state: &[f64], inputs: &[f64]) -> Derivatives {
        let Latent {
            input_scaling,
            output_scaling,
            members,
            ..
        } = self.0;
        let mut standardized = Vec::new();
        standardize(inputs.iter().copied(), input_scaling, &mut standardized);
        let mut whole = Derivatives {
            a: Matrix::zeros(state.len(), state.len()),
            b: Matrix::zeros(state.len(), inputs.len()),
            c: Matrix::zeros(self.outputs(), state.len()),
            d: Matrix::zeros(self.outputs(), inputs.len()),
            gain: Matrix::zeros(state.len(), self.outputs()),
        };
        let mut found = Vec::new();
        for (member, part) in members.iter().zip(self.0.parts()) {
            let order = member.order();
            let mut kernel = Kernel::new(member);
            kernel.set_state(&state[part.clone()]);
            kernel.evaluate(&standardized);
            let slopes = kernel.jacobian(order + inputs.len());
            for (i, row) in part.clone().enumerate() {
                whole.a.row_mut(row)[part.clone()].copy_from_slice(&slopes.row(i)[..order]);
                for (j, [_, unit]) in input_scaling.iter().enumerate() {
                    whole.b[(row, j)] = slopes[(i, order + j)] / unit;
                }
                for (j, [_, unit]) in output_scaling.iter().enumerate() {
                    whole.gain[(row, j)] = member.gain[(i, j)] / unit;
                }
            }
            found.push((kernel, slopes, part));
        }
        let trimmed = self.0.trimmed();
        for (i, [_, deviation]) in output_scaling.iter().enumerate() {
            found.sort_by(|a, b| a.0.outputs()[i].total_cmp(&b.0.outputs()[i]));
            let kept = &found[trimmed..members.len() - trimmed];
            let share = deviation / kept.len() as f64;
            for (_, slopes, part) in kept {
                let (by_state, by_inputs) = slopes.row(part.len() + i).split_at(part.len());
                add_scaled(&mut whole.c.row_mut(i)[part.clone()], share, by_state);
                for (j, [_, unit]) in input_scaling.iter().enumerate() {
                    whole.d[(i, j)] += share * by_inputs[j] / unit;
                }
            }
        }
        whole
    }

    fn is_linear(&self) -> bool {
        self.0.is_linear()
    }

    fn batch(&self, lanes: usize) -> Box<dyn Batch + '_> {
        Box::new(EnsembleBatch::new(self.0, lanes))
    }
}

struct EnsembleBatch<'a> {
    model: &'a Latent,
    kernels: Vec<(Kernel<'a>, Range<usize>)>,
    /// A row for each lane.
    states: Matrix,
    lanes: usize,
    /// Standardized rows, for the kernels to read.
    inputs: Vec<f64>,
    measured: Vec<f64>,
    /// Room for each member's value of one output.
    values: Vec<f64>,
}

impl<'a> EnsembleBatch<'a> {
    fn new(model: &'a Latent, lanes: usize) -> Self {
        EnsembleBatch {
            model,
            kernels: model
                .members
                .iter()
                .map(Kernel::new)
                .zip(model.parts())
                .collect(),
            states: Matrix::zeros(lanes, Ensemble(model).order()),
            lanes,
            inputs: Vec::new(),
            measured: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Loads some of the data's rows, of which none before `first` is known.
    fn load_rows(&mut self, data: &Data, rows: Range<usize>, first: usize) {
        let (outputs, inputs) = data.columns.split_at(self.model.output_scaling.len());
        self.inputs.clear();
        self.measured.clear();
        for row in rows {
            let lagged = inputs.iter().zip(&self.model.dead_times);
            let acting = lagged.map(|(column, &lag)| column[earlier(row, lag, first)]);
            standardize(acting, &self.model.input_scaling, &mut self.inputs);
            let measured = outputs.iter().map(|column| column[row]);
            standardize(measured, &self.model.output_scaling, &mut self.measured);
        }
    }

    #[inline(always)]
    fn load_lane(&mut self, lane: usize, inputs: &Block, measured: Option<&Block>) {
        self.inputs.clear();
        self.measured.clear();
        standardize(
            inputs.lane(lane),
            &self.model.input_scaling,
            &mut self.inputs,
        );
        if let Some(measured) = measured {
            standardize(
                measured.lane(lane),
                &self.model.output_scaling,
                &mut self.measured,
            );
        }
    }

    /// Sets a lane's state from the loaded rows.
    fn observe(&mut self, lane: usize, rows: usize) {
        let window = Window {
            rows,
            inputs: &self.inputs,
            outputs: &self.measured,
        };
        for (kernel, part) in &mut self.kernels {
            observe(kernel, window);
            self.states.row_mut(lane)[part.clone()].copy_from_slice(kernel.state());
        }
    }

    /// Sets lane `to` to the state one loaded row after that of lane `from`.
    #[inline(always)]
    fn advance(&mut self, from: usize, to: usize) {
        let corrected = !self.measured.is_empty();
        for (kernel, part) in &mut self.kernels {
            kernel.set_state(&self.states.row(from)[part.clone()]);
            kernel.evaluate(&self.inputs);
            kernel.compare(&self.measured);
            kernel.advance(corrected);
            self.states.row_mut(to)[part.clone()].copy_from_slice(kernel.state());
        }
    }
}

impl Batch for EnsembleBatch<'_> {
    fn set_lanes(&mut self, lanes: usize) {
        self.lanes = lanes;
    }

    fn state(&self, lane: usize) -> Vec<f64> {
        self.states.row(lane).to_vec()
    }

    fn set_state(&mut self, lane: usize, state: &[f64]) {
        self.states.row_mut(lane).copy_from_slice(state);
    }

    fn estimate(&mut self, data: &Data, windows: &[Range<usize>]) {
        self.lanes = windows.len();
        for (lane, window) in windows.iter().enumerate() {
            // Once the observer has settled, one more row is one more step of it.
            let continues = lane > 0 && windows[lane - 1] == (window.start..window.end - 1);
            if continues && window.len() > WARMUP / 2 {
                self.load_rows(data, window.end - 1..window.end, window.start);
                self.advance(lane - 1, lane);
            } else {
                let rows = earlier(window.end, MEMORY, window.start)..window.end;
                let blind = self.model.dead_times.iter().copied().max().unwrap_or(0);
                let rows = sighted(rows, window.start + blind);
                self.load_rows(data, rows.clone(), window.start);
                self.observe(lane, rows.len());
            }
        }
    }

    fn output(&mut self, inputs: &Block, outputs: &mut Block) {
        outputs.set_lanes(self.lanes);
        let model = self.model;
        let trimmed = model.trimmed();
        vectorized(
            #[inline(always)]
            || {
                for lane in 0..self.lanes {
                    self.load_lane(lane, inputs, None);
                    for (kernel, part) in &mut self.kernels {
                        kernel.set_state(&self.states.row(lane)[part.clone()]);
                        kernel.evaluate(&self.inputs);
                    }
                    let combined = |(j, [mean, deviation]): (usize, &[f64; 2])| {
                        let values = self.kernels.iter().map(|(kernel, _)| kernel.outputs()[j]);
                        self.values.clear();
                        self.values.extend(values);
                        mean + deviation * trimmed_mean(&mut self.values, trimmed)
                    };
                    outputs.set_lane(lane, model.output_scaling.iter().enumerate().map(combined));
                }
            },
        );
    }

    fn step(&mut self, inputs: &Block, measured: Option<&Block>) {
        vectorized(
            #[inline(always)]
            || {
                for lane in 0..self.lanes {
                    self.load_lane(lane, inputs, measured);
                    self.advance(lane, lane);
                }
            },
        );
    }
}
