//! MPC by sequential quadratic programming. A linear model takes one program for each step.
//!
//! A program's variables are the changes to the last plan, each in its command's unit. So neither
//! the units nor the offsets of the columns reach the solver.

use super::prediction::Predictor;
use super::problem::{Problem, Situation};
use super::qp::{Constraint, Curvature, Program};
use crate::error::{Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::limits::UNBOUNDED;

const MAX_VARIABLES: usize = 1000;
const MAX_PREDICTIONS: usize = 20_000;
const MAX_LINEARIZATIONS: usize = 10;
const MAX_HALVINGS: i32 = 8;
/// A plan that changes by less, in the commands' units, has converged.
const CONVERGED: f64 = 1e-6;
/// A prediction that the commands move by less than this share of its output's reach is beyond help.
const IMMOVABLE: f64 = 1e-9;

pub(super) struct Mpc<'a> {
    problem: &'a Problem<'a>,
    predictor: Predictor<'a>,
    /// The last step's plan; empty before the first.
    plan: Vec<f64>,
    /// The sensitivity of a linear model, which never changes.
    fixed: Option<Sensitivity>,
}

/// How the prediction and its cost change with the plan.
struct Sensitivity {
    /// A row for each predicted value, a column for each variable.
    effects: Matrix,
    /// From the prediction's errors to the cost's gradient.
    slope: Matrix,
    /// `None` if the effects overflow.
    curvature: Option<Curvature>,
    /// For each watched output, the furthest that unit changes of the plan move it.
    reach: Vec<f64>,
}

impl Sensitivity {
    fn new(problem: &Problem, watched: usize, effects: Matrix) -> Self {
        let weight = |row: usize| problem.state_weights.get(row % watched).unwrap_or(&0.0);
        let slope = effects.map(|row, _, x| x * weight(row)).transposed();
        let mut hessian = slope.times(&effects);
        for i in 0..hessian.rows() {
            let j = i % problem.commands();
            hessian[(i, i)] += problem.input_weights[j] * problem.units[j].powi(2);
        }
        let mut reach = vec![0.0; watched];
        for (i, row) in effects.iter_rows().enumerate() {
            reach[i % watched] = total(row).max(reach[i % watched]);
        }
        Sensitivity {
            curvature: Curvature::new(hessian),
            effects,
            slope,
            reach,
        }
    }
}

fn total(effects: &[f64]) -> f64 {
    effects.iter().map(|effect| effect.abs()).sum()
}

impl<'a> Mpc<'a> {
    pub fn new(problem: &'a Problem, horizon: usize) -> Result<Self> {
        let predictor = Predictor::new(problem, horizon);
        let watched = predictor.watched.len();
        ensure!(
            horizon.saturating_mul(problem.commands()) <= MAX_VARIABLES,
            Limit: "`horizon` times the inputs may be at most 1,000"
        );
        ensure!(
            horizon * watched <= MAX_PREDICTIONS,
            Limit: "`horizon` times the tracked and limited states may be at most 20,000"
        );
        let model = problem.model;
        let equations = &problem.predictor;
        let state = equations.resting(&model.output_means, &model.input_means);
        let slopes = equations.derivatives(&state, &model.input_means);
        let typical = Sensitivity::new(problem, watched, predictor.effects_of(&slopes));
        // A model on which no command acts at all is a poor one, but no fault of the horizon.
        let is_inert = total(slopes.b.columns(0..problem.commands()).values()) == 0.0;
        let tracked_reach = &typical.reach[..problem.tracked.len()];
        ensure!(
            is_inert || tracked_reach.iter().any(|&reach| reach != 0.0),
            "no command moves a tracked state within {horizon} steps: `horizon` must exceed the \
            model's dead time"
        );
        Ok(Mpc {
            problem,
            predictor,
            plan: Vec::new(),
            fixed: equations.is_linear().then_some(typical),
        })
    }

    /// The first commands of the best plan; `None` if the prediction overflows or the solver fails.
    pub fn commands(&mut self, situation: &Situation) -> Option<Vec<f64>> {
        let commands = self.problem.commands();
        let mut plan = self.continued(situation);
        let predicted = self.predictor.outputs(situation, &plan);
        if let Some(sensitivity) = &self.fixed {
            let changes = self
                .program(sensitivity, situation, &plan, &predicted)?
                .solve()?;
            plan = self.moved(&plan, &changes, 1.0);
        } else {
            plan = self.refined(situation, plan, predicted)?;
        }
        self.plan = plan;
        Some(self.plan[..commands].to_vec())
    }

    /// The rest of the last plan with its end held, within the input and rate limits.
    fn continued(&self, situation: &Situation) -> Vec<f64> {
        let commands = self.problem.commands();
        let mut plan: Vec<f64> = Vec::with_capacity(self.predictor.horizon * commands);
        for i in 0..self.predictor.horizon * commands {
            let command = i % commands;
            let previous = match i.checked_sub(commands) {
                Some(before) => plan[before],
                None => situation.inputs[command],
            };
            let wanted = self.plan.get(i + commands).copied().unwrap_or(previous);
            let [low, high] = self.problem.ranges.reachable(command, Some(previous));
            plan.push(wanted.clamp(low, high));
        }
        plan
    }

    fn moved(&self, plan: &[f64], changes: &[f64], share: f64) -> Vec<f64> {
        let units = self.problem.units.iter().cycle();
        let changes = changes.iter().zip(units).map(|(x, unit)| share * x * unit);
        plan.iter().zip(changes).map(|(u, by)| u + by).collect()
    }

    /// Linearizes along the prediction again and again, and keeps each change that lowers the cost.
    fn refined(
        &mut self,
        situation: &Situation,
        mut plan: Vec<f64>,
        mut predicted: Vec<f64>,
    ) -> Option<Vec<f64>> {
        for round in 0..MAX_LINEARIZATIONS {
            let effects = self.predictor.effects_along(situation, &plan);
            let sensitivity = Sensitivity::new(self.problem, self.predictor.watched.len(), effects);
            let solved = self
                .program(&sensitivity, situation, &plan, &predicted)
                .and_then(|program| Some((program.solve()?, program.price())));
            let Some((changes, price)) = solved else {
                return (round > 0).then_some(plan);
            };
            if changes.iter().all(|change| change.abs() < CONVERGED) {
                break;
            }
            let merit = |mpc: &Mpc, plan: &[f64], predicted: &[f64]| {
                mpc.cost(situation, plan, predicted) + price * mpc.excess(&sensitivity, predicted)
            };
            let before = merit(self, &plan, &predicted);
            let better = (0..MAX_HALVINGS).find_map(|halvings| {
                let trial = self.moved(&plan, &changes, 0.5_f64.powi(halvings));
                let outcome = self.predictor.outputs(situation, &trial);
                (merit(self, &trial, &outcome) < before).then_some((trial, outcome))
            });
            let Some(better) = better else { break };
            (plan, predicted) = better;
        }
        Some(plan)
    }

    /// Each predicted value less its reference, or 0 where it has none.
    fn errors(&self, situation: &Situation, predicted: &[f64]) -> Vec<f64> {
        let tracked = self.problem.tracked.len();
        let watched = self.predictor.watched.len();
        let error = |(i, value): (usize, &f64)| match i % watched {
            j if j < tracked => value - situation.references[i / watched * tracked + j],
            _ => 0.0,
        };
        predicted.iter().enumerate().map(error).collect()
    }

    /// Half the weighted squares, of which a program is the quadratic model.
    fn cost(&self, situation: &Situation, plan: &[f64], predicted: &[f64]) -> f64 {
        let problem = self.problem;
        let errors = self.errors(situation, predicted);
        let mut sum = 0.0;
        for row in errors.chunks(self.predictor.watched.len()) {
            for (error, weight) in row.iter().zip(&problem.state_weights) {
                sum += weight * error * error;
            }
        }
        for (i, command) in plan.iter().enumerate() {
            let j = i % problem.commands();
            sum += problem.input_weights[j] * (command - problem.rest[j]).powi(2);
        }
        sum / 2.0
    }

    /// The summed excess over the state limits, each in its output's reach.
    fn excess(&self, sensitivity: &Sensitivity, predicted: &[f64]) -> f64 {
        let outputs = self.predictor.watched.iter().zip(&sensitivity.reach);
        let mut sum = 0.0;
        for (value, (&j, &reach)) in predicted.iter().zip(outputs.cycle()) {
            let [low, high] = self.problem.ranges.states[j];
            if reach > 0.0 {
                sum += (value - high).max(low - value).max(0.0) / reach;
            }
        }
        sum
    }

    /// The program for the changes to `plan`, unless its prediction has overflowed.
    fn program<'s>(
        &self,
        sensitivity: &'s Sensitivity,
        situation: &Situation,
        plan: &[f64],
        predicted: &[f64],
    ) -> Option<Program<'s>> {
        if !predicted.iter().all(|value| value.is_finite()) {
            return None;
        }
        let problem = self.problem;
        let commands = problem.commands();
        let mut gradient = sensitivity.slope.apply(&self.errors(situation, predicted));
        let mut bounds = Vec::with_capacity(plan.len());
        let mut constraints = Vec::new();
        for (i, &command) in plan.iter().enumerate() {
            let j = i % commands;
            let unit = problem.units[j];
            gradient[i] += problem.input_weights[j] * (command - problem.rest[j]) * unit;
            let previous = (i < commands).then(|| situation.inputs[j]);
            let range = problem.ranges.reachable(j, previous);
            bounds.push(range.map(|limit| (limit - command) / unit));
            if i >= commands && problem.ranges.rates[j] != UNBOUNDED {
                let rate = command - plan[i - commands];
                constraints.push(Constraint {
                    terms: vec![(i - commands, -1.0), (i, 1.0)],
                    range: problem.ranges.rates[j].map(|limit| (limit - rate) / unit),
                    is_soft: false,
                });
            }
        }
        constraints.extend(self.state_limits(sensitivity, predicted));
        Some(Program {
            curvature: sensitivity.curvature.as_ref()?,
            gradient,
            bounds,
            constraints,
        })
    }

    fn state_limits(&self, sensitivity: &Sensitivity, predicted: &[f64]) -> Vec<Constraint> {
        let outputs = self.predictor.watched.iter().zip(&sensitivity.reach);
        let rows = sensitivity.effects.iter_rows().zip(predicted);
        let mut constraints = Vec::new();
        for ((effects, value), (&j, &reach)) in rows.zip(outputs.cycle()) {
            let limits = self.problem.ranges.states[j];
            if limits == UNBOUNDED || total(effects) <= IMMOVABLE * reach {
                continue;
            }
            let scaled = effects.iter().map(|effect| effect / reach).enumerate();
            constraints.push(Constraint {
                terms: scaled.filter(|&(_, effect)| effect != 0.0).collect(),
                range: limits.map(|limit| (limit - value) / reach),
                is_soft: true,
            });
        }
        constraints
    }
}
