//! A model's outputs over a horizon, and their derivatives by the commands.
//!
//! A plan has the commands of each step in turn. A prediction has the watched outputs of the present
//! row and of each of `horizon` more, in the last of which the commands are held. Disturbances stay
//! as they are.

use super::problem::{Problem, Situation};
use crate::numerics::Matrix;
use crate::numerics::limits::UNBOUNDED;
use crate::numerics::model::{Derivatives, Single};

pub(super) struct Predictor<'a> {
    problem: &'a Problem<'a>,
    single: Single<'a>,
    pub horizon: usize,
    /// The tracked outputs, then the others that have limits.
    pub watched: Vec<usize>,
}

impl<'a> Predictor<'a> {
    pub fn new(problem: &'a Problem, horizon: usize) -> Self {
        let equations = &*problem.predictor;
        let limited = (0..equations.outputs())
            .filter(|j| problem.ranges.states[*j] != UNBOUNDED && !problem.tracked.contains(j));
        let inputs = problem.model.layout.inputs.len();
        Predictor {
            problem,
            single: Single::new(equations, inputs, &vec![0.0; equations.order()]),
            horizon,
            watched: problem.tracked.iter().copied().chain(limited).collect(),
        }
    }

    /// Calls `visit` with the model and its inputs at each row.
    fn follow(
        &mut self,
        situation: &Situation,
        plan: &[f64],
        mut visit: impl FnMut(&mut Single, &[f64]),
    ) {
        let mut inputs = situation.inputs.to_vec();
        self.single.batch.set_state(0, situation.state);
        for (k, commands) in plan.chunks(self.problem.commands()).enumerate() {
            inputs[..commands.len()].copy_from_slice(commands);
            visit(&mut self.single, &inputs);
            self.single
                .step(&inputs, situation.measured.filter(|_| k == 0));
        }
        visit(&mut self.single, &inputs);
    }

    /// The prediction under a plan.
    pub fn outputs(&mut self, situation: &Situation, plan: &[f64]) -> Vec<f64> {
        let watched = std::mem::take(&mut self.watched);
        let mut predicted = Vec::with_capacity((self.horizon + 1) * watched.len());
        self.follow(situation, plan, |single, inputs| {
            let outputs = single.output(inputs);
            predicted.extend(watched.iter().map(|&j| outputs[j]));
        });
        if let Some(measured) = situation.measured {
            for (value, &j) in predicted.iter_mut().zip(&watched) {
                *value = measured[j];
            }
        }
        self.watched = watched;
        predicted
    }

    /// The derivative of the prediction by the plan, along the prediction.
    pub fn effects_along(&mut self, situation: &Situation, plan: &[f64]) -> Matrix {
        let equations = &self.problem.predictor;
        let mut slopes = Vec::new();
        self.follow(situation, plan, |single, inputs| {
            slopes.push(equations.derivatives(&single.state(), inputs));
        });
        let responses: Vec<Matrix> = (0..=self.horizon)
            .map(|step| self.response(step, |k| &slopes[k]))
            .collect();
        self.assemble(|step, lag, output, j| {
            responses[step][(lag * self.watched.len() + output, j)]
        })
    }

    /// The same for a model that has these derivatives everywhere.
    pub fn effects_of(&self, slopes: &Derivatives) -> Matrix {
        // Only the first step differs, by its measurement.
        let responses = [0, 1].map(|step| self.response(step, |_| slopes));
        self.assemble(|step, lag, output, j| {
            responses[step.min(1)][(lag * self.watched.len() + output, j)]
        })
    }

    /// The derivatives of the watched outputs from row `step` on, by the commands of that row.
    fn response<'s>(&self, step: usize, slopes: impl Fn(usize) -> &'s Derivatives) -> Matrix {
        let commands = 0..self.problem.commands();
        let first = slopes(step);
        let mut outputs = first.d.columns(commands.clone());
        let mut state = first.b.columns(commands.clone());
        if step == 0 && self.problem.measures_first {
            // No command changes what is measured, but it changes what the observer expected.
            state = state.plus(-1.0, &first.gain.times(&outputs));
            outputs = outputs.scaled(0.0);
        }
        let mut values = Vec::new();
        for k in step..=self.horizon {
            if k > step {
                outputs = slopes(k).c.times(&state);
                state = slopes(k).a.times(&state);
            }
            for &j in &self.watched {
                values.extend(outputs.row(j));
            }
        }
        Matrix::from_values(values.len() / commands.len(), commands.len(), values)
    }

    /// The effects of whole units of the commands, from `response(step, lag, output, command)`.
    fn assemble(&self, response: impl Fn(usize, usize, usize, usize) -> f64) -> Matrix {
        let width = self.watched.len();
        let commands = self.problem.commands();
        let entry = |i: usize, column: usize| {
            let row = i / width;
            let step = column / commands;
            let j = column % commands;
            let Some(lag) = row.checked_sub(step) else {
                return 0.0;
            };
            let mut effect = response(step, lag, i % width, j);
            if row == self.horizon && lag == 1 {
                effect += response(row, 0, i % width, j);
            }
            effect * self.problem.units[j]
        };
        Matrix::from_fn((self.horizon + 1) * width, self.horizon * commands, entry)
    }
}
