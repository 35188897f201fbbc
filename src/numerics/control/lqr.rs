//! The linear-quadratic regulator for a constant reference, on the model's linearization.

use super::problem::{Problem, Situation};
use crate::error::{Result, bail};
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::Single;

const MAX_ROUNDS: usize = 20_000;
/// The relative change at which an entry of the gain has settled.
const SETTLED: f64 = 1e-10;

/// The commands are `rest + gain v`. In `v` stand the state and the disturbances less those of the
/// linearization, the references less its outputs, the observer's present errors, and 1.
pub(super) struct Lqr<'a> {
    problem: &'a Problem<'a>,
    predictor: Single<'a>,
    state: Vec<f64>,
    inputs: Vec<f64>,
    outputs: Vec<f64>,
    gain: Matrix,
}

/// `v+ = a v + b u`, where a step costs `|c v + d u|²`.
struct Regulator {
    a: Matrix,
    b: Matrix,
    c: Matrix,
    d: Matrix,
}

impl<'a> Lqr<'a> {
    pub fn new(problem: &'a Problem) -> Result<Self> {
        let model = problem.model;
        let equations = &*problem.predictor;
        let (state, inputs) = if equations.is_linear() {
            let state = equations.resting(&model.output_means, &model.input_means);
            (state, model.input_means.clone())
        } else {
            let point = model.operating_point()?;
            (equations.adopt(&point.state, None), point.inputs)
        };
        let mut predictor = Single::new(equations, inputs.len(), &state);
        let mut lqr = Lqr {
            outputs: predictor.output(&inputs),
            gain: Matrix::default(),
            problem,
            predictor,
            state,
            inputs,
        };
        lqr.gain = lqr.regulator().gain()?;
        Ok(lqr)
    }

    fn regulator(&mut self) -> Regulator {
        let problem = self.problem;
        let slopes = problem.predictor.derivatives(&self.state, &self.inputs);
        self.predictor.step(&self.inputs, None);
        let next = self.predictor.state();
        let commands = problem.commands();
        let to_rest: Vec<f64> = differences(&problem.rest, &self.inputs).collect();

        let order = self.state.len();
        let references = order + self.inputs.len() - commands;
        let errors = references + problem.tracked.len();
        let one = errors + self.outputs.len();
        let mut a = slopes.a.padded(one + 1, one + 1);
        for (i, drift) in differences(&next, &self.state).enumerate() {
            let row = a.row_mut(i);
            row[order..references].copy_from_slice(&slopes.b.row(i)[commands..]);
            row[errors..one].copy_from_slice(slopes.gain.row(i));
            row[one] = drift + dot(slopes.b.row(i), &to_rest);
        }
        // All else stays as it is, but for the observer's errors, which act once.
        for i in (order..errors).chain([one]) {
            a[(i, i)] = 1.0;
        }

        let mut c = Matrix::zeros(problem.tracked.len() + commands, one + 1);
        let mut d = Matrix::zeros(c.rows(), commands);
        for (i, &output) in problem.tracked.iter().enumerate() {
            let (by_commands, by_disturbances) = slopes.d.row(output).split_at(commands);
            let row = c.row_mut(i);
            row[..order].copy_from_slice(slopes.c.row(output));
            row[order..references].copy_from_slice(by_disturbances);
            row[references + i] = -1.0;
            row[one] = dot(by_commands, &to_rest);
            d.row_mut(i).copy_from_slice(by_commands);
        }
        for j in 0..commands {
            d[(problem.tracked.len() + j, j)] = 1.0;
        }
        let weights = [&problem.state_weights[..], &problem.input_weights].concat();
        let weighted = |matrix: Matrix| matrix.map(|i, _, x| x * weights[i].sqrt());
        Regulator {
            a,
            b: slopes.b.columns(0..commands).padded(one + 1, commands),
            c: weighted(c),
            d: weighted(d),
        }
    }

    pub fn commands(&mut self, situation: &Situation) -> Vec<f64> {
        let problem = self.problem;
        let commands = problem.commands();
        let mut v: Vec<f64> = differences(situation.state, &self.state).collect();
        v.extend(differences(situation.inputs, &self.inputs).skip(commands));
        let next_references = &situation.references[problem.tracked.len()..];
        let wanted = problem.tracked.iter().zip(next_references);
        v.extend(wanted.map(|(&j, reference)| reference - self.outputs[j]));
        if let Some(measured) = situation.measured {
            self.predictor.batch.set_state(0, situation.state);
            let expected = self.predictor.output(situation.inputs);
            v.extend(differences(measured, &expected));
        }
        v.resize(self.gain.cols() - 1, 0.0);
        v.push(1.0);
        (0..commands)
            .map(|j| problem.rest[j] + dot(self.gain.row(j), &v))
            .collect()
    }
}

fn differences(values: &[f64], from: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().zip(from).map(|(value, from)| value - from)
}

impl Regulator {
    /// Runs the Riccati recursion until the gain settles. The cost itself need not: holding a
    /// reference costs something at every step.
    fn gain(&self) -> Result<Matrix> {
        let Regulator { a, b, c, d } = self;
        let size = a.rows();
        let mut cost = c.t_times(c);
        let mut gain = Matrix::zeros(b.cols(), size);
        // The root of each entry's cost, once every delay has passed. It frees the test of units.
        let mut importance = Vec::new();
        for round in 0..MAX_ROUNDS {
            let weighted = b.t_times(&cost);
            let curvature = weighted.times(b).plus(1.0, &d.t_times(d));
            let slope = weighted.times(a).plus(1.0, &d.t_times(c));
            let Some(next) = curvature.solve_definite(&slope.scaled(-1.0)) else {
                break;
            };
            if round == size {
                importance = (0..size).map(|j| cost[(j, j)].abs().sqrt()).collect();
            }
            let has_settled = |i: usize, j: usize| {
                let scale = next[(i, j)].abs() + importance[j] / curvature[(i, i)].sqrt();
                (next[(i, j)] - gain[(i, j)]).abs() <= SETTLED * scale
            };
            if round > size && (0..b.cols()).all(|i| (0..size).all(|j| has_settled(i, j))) {
                return Ok(next);
            }
            let closed = a.plus(1.0, &b.times(&next));
            let errors = c.plus(1.0, &d.times(&next));
            cost = closed.t_times(&cost.times(&closed));
            cost = cost.plus(1.0, &errors.t_times(&errors));
            gain = next;
        }
        bail!(
            Numerical: "the LQR gain does not settle: the model has an unstable mode that the inputs \
            cannot reach; fit it as `stable`, or use `mpc`"
        )
    }
}
