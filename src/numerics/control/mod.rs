//! Closed-loop tracking: a controller built on the fitted model drives the true system.

mod lqr;
mod mpc;
mod qp;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::block::Block;
use super::limits::Ranges;
use super::systems::{Formulas, Start, System};
use super::{Limits, Matrix, Model, Streams, random};
use crate::error::{Result, ensure};
use crate::expr::Expression;
use crate::param::{self, Each, Seed};
use crate::table::record;

/// The control law.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Controller {
    /// Linear MPC on the lifted model, within all limits; state limits are soft.
    #[default]
    Mpc,
    /// The infinite-horizon regulator for the present reference, clipped to the input and rate limits.
    Lqr,
}

/// A tracking task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tracking {
    /// The true dynamics, stepped at the model's `dt`.
    pub system: System,
    /// The control law.
    #[serde(default)]
    pub controller: Controller,
    /// A formula in `t` for each tracked state. Default: the first follows sin(t/2).
    pub reference: Option<Formulas>,
    /// Closed-loop steps.
    #[serde(default = "param::whole::<100>", deserialize_with = "param::count")]
    pub steps: usize,
    /// Steps that MPC looks ahead.
    #[serde(
        default = "param::whole::<10>",
        deserialize_with = "param::small_count"
    )]
    pub horizon: usize,
    /// The weight of each tracked state's squared error.
    #[serde(default = "Each::all::<1>")]
    pub state_weight: Each,
    /// The weight of the squared inputs.
    #[serde(
        default = "param::ratio::<1, 1000>",
        deserialize_with = "param::positive"
    )]
    pub input_weight: f64,
    /// Limits on inputs, their rates and states.
    #[serde(default)]
    pub limits: Limits,
    /// Default: the origin.
    pub start: Option<Start>,
    /// A formula in `t` for each disturbance. Default: its training mean.
    #[serde(default)]
    pub disturbances: BTreeMap<String, Expression>,
    /// The standard deviation of normal noise added to the state after each step.
    #[serde(default = "Each::all::<0>")]
    pub process_noise: Each,
    /// The same for the state that the controller sees.
    #[serde(default = "Each::all::<0>")]
    pub measurement_noise: Each,
}

record! {
    /// How well the loop tracked.
    pub struct Performance {
        /// Root mean square error of the tracked states; infinite if diverged.
        tracking_rmse: f64,
        /// The mean squared length of the commands.
        effort: f64,
        /// Whether the loop ran away, or the controller found no command.
        diverged: bool,
        /// The share of steps with a command at its limit.
        saturated: f64,
        /// The furthest that a state went beyond its limits.
        state_violation: f64,
    }
}

/// The course of a closed loop, a row per step.
pub struct Course {
    /// The positions of the tracked states.
    pub tracked: Vec<usize>,
    /// Their references.
    pub references: Matrix,
    /// Their true values.
    pub values: Matrix,
}

/// What both controllers are built from. Disturbances and the constant 1 are carried as further, unchanging states.
struct Problem {
    a: Matrix,
    b: Matrix,
    /// From those states to the measured ones.
    c: Matrix,
    /// The tracked states and their weights.
    tracked: Vec<(usize, f64)>,
    input_weight: f64,
    ranges: Ranges,
}

enum Law {
    Mpc(Box<mpc::Mpc>),
    Lqr(Matrix),
}

impl Tracking {
    fn problem(
        &self,
        model: &Model,
        tracked: &[usize],
        input_ranges: &[[f64; 2]],
    ) -> Result<Problem> {
        let model = model.lifted()?;
        let (lift, layout) = (&model.lift, &model.lift.layout);
        ensure!(
            !lift.is_simplex(),
            "tracking needs a model with a state read-out"
        );
        let plain = lift.bilinear.is_empty()
            && lift.embedding.dead_time == 0
            && !lift.embedding.feedthrough;
        ensure!(
            plain,
            "tracking needs a model without bilinear terms, dead time or feedthrough"
        );
        let (q, commands) = (lift.features(), layout.commands().len());
        ensure!(commands > 0, "the model has no input to command");
        ensure!(
            self.horizon * commands <= 1000,
            "`horizon` times the inputs may be at most 1,000"
        );
        let size = q + layout.disturbances + 1;
        let a = |i: usize, j: usize| match j {
            _ if i >= q => f64::from(i == j),
            _ if j == size - 1 => model.offset[i],
            _ => model.coefficients[(i, if j < q { j } else { j + commands })],
        };
        let c = |i: usize, j: usize| {
            if j == size - 1 {
                lift.read_out(i)[0]
            } else {
                lift.read_out(i)[1] * f64::from(i == j)
            }
        };
        Ok(Problem {
            a: Matrix::from_fn(size, size, a),
            b: Matrix::from_fn(size, commands, |i, j| {
                if i < q {
                    model.coefficients[(i, q + j)]
                } else {
                    0.0
                }
            }),
            c: Matrix::from_fn(layout.states.len(), size, c),
            tracked: tracked
                .iter()
                .copied()
                .zip(self.state_weight.sizes("state_weight", tracked.len())?)
                .collect(),
            input_weight: self.input_weight,
            ranges: self.limits.resolve(layout, input_ranges)?,
        })
    }

    /// Runs the loop.
    pub fn run(&self, model: &Model, seed: &Seed) -> Result<(Performance, Course)> {
        let (lift, layout) = (&model.lifted()?.lift, &model.layout);
        let plant = self.system.plant(layout.dt.ok_or_else(|| {
            crate::error::error!("the model's `dt` is unknown; give it in `load`")
        })?)?;
        layout.ensure_matches(&plant.layout)?;
        let (states, commands) = (layout.states.len(), layout.commands().len());
        let default = Formulas::Listed(vec![Expression::parse("sin(t/2)")?]);
        let formulas = self
            .reference
            .as_ref()
            .unwrap_or(&default)
            .for_names("state", &layout.states)?;
        let tracked: Vec<usize> = (0..states).filter(|&j| formulas[j].is_some()).collect();
        ensure!(!tracked.is_empty(), "`reference` names no state");
        let at = |formula: &Expression, k: usize| {
            let value = formula.evaluate(&[("t", k as f64 * plant.dt())])?;
            ensure!(
                value.is_finite(),
                "`{}` is not finite at step {k}",
                formula.text()
            );
            Ok(value)
        };
        let references = (1..=self.steps + self.horizon)
            .flat_map(|k| formulas.iter().flatten().map(move |formula| at(formula, k)));
        let references = Matrix::from_values(
            self.steps + self.horizon,
            tracked.len(),
            references.collect::<Result<_>>()?,
        );
        let disturbances = param::by_name(
            "disturbance",
            &self.disturbances,
            &layout.inputs[commands..],
        )?;

        let problem = self.problem(model, &tracked, &plant.input_ranges())?;
        let law = match self.controller {
            Controller::Mpc => Law::Mpc(Box::new(mpc::Mpc::new(&problem, self.horizon))),
            Controller::Lqr => Law::Lqr(lqr::gain(&problem)?),
        };
        let noise = [
            self.process_noise.sizes("process_noise", states)?,
            self.measurement_noise.sizes("measurement_noise", states)?,
        ];
        let [mut start, mut process, mut measurement] =
            ["starts", "process noise", "measurement noise"]
                .map(|p| Streams::new(seed, p).stream(0));
        let [mut truth, mut seen, mut z] =
            [layout.width(), states, lift.embedding.dimension()].map(|rows| Block::new(rows, 1));
        truth.set_lane(
            0,
            self.start
                .as_ref()
                .unwrap_or(&Start::Point(Each::all::<0>()))
                .sampler(states)?(&mut start),
        );
        let (mut stepper, mut values) = (plant.stepper(1), Vec::new());
        let (mut performance, mut previous) = (Performance::default(), vec![0.0; commands]);
        for k in 0..self.steps {
            seen.set_lane(
                0,
                truth
                    .lane(0)
                    .zip(&noise[1])
                    .map(|(x, size)| x + size * random::normal(&mut measurement)),
            );
            // The delay line starts full of the first measurement.
            (0..if k == 0 { lift.embedding.delays + 1 } else { 1 })
                .for_each(|_| lift.embedding.shift(&mut z, &seen, &truth, states));
            let measured = |(formula, &mean): (&Option<&Expression>, &f64)| {
                formula.map_or(Ok(mean), |formula| at(formula, k))
            };
            let measured = disturbances
                .iter()
                .zip(&model.input_means[commands..])
                .map(measured)
                .collect::<Result<Vec<_>>>()?;
            let state = [lift.transform(&z.points())?.values(), &measured, &[1.0]].concat();
            let ahead = &references.values()[k * tracked.len()..][..self.horizon * tracked.len()];
            let wanted = match &law {
                Law::Mpc(mpc) => mpc.command(&problem, &state, ahead, &previous),
                Law::Lqr(gain) => Some(gain.apply(&[&state, references.row(k)].concat())),
            };
            let Some(wanted) = wanted.filter(|wanted| wanted.iter().all(|u| u.is_finite())) else {
                break;
            };
            for (j, wanted) in wanted.into_iter().enumerate() {
                let [low, high] = problem.ranges.reachable(j, Some(previous[j]));
                previous[j] = wanted.clamp(low, high);
            }
            previous
                .iter()
                .chain(&measured)
                .enumerate()
                .for_each(|(j, &u)| truth.row_mut(states + j)[0] = u);
            stepper.step(&mut truth, k);
            noise[0]
                .iter()
                .enumerate()
                .for_each(|(j, size)| truth.row_mut(j)[0] += size * random::normal(&mut process));
            if truth.lane(0).any(|x| x.is_nan() || x.abs() > 1e9) {
                break;
            }
            values.extend(tracked.iter().map(|&j| truth.row(j)[0]));
            performance.record(&problem.ranges, &previous, truth.lane(0));
        }
        let steps = values.len() / tracked.len();
        let (values, references) = (
            Matrix::from_values(steps, tracked.len(), values),
            references.part(0..steps, 0..tracked.len()),
        );
        let errors = values.plus(-1.0, &references);
        performance.diverged = steps < self.steps;
        performance.tracking_rmse = if performance.diverged {
            f64::INFINITY
        } else {
            (errors.inner(&errors) / errors.values().len() as f64).sqrt()
        };
        performance.effort /= steps.max(1) as f64;
        performance.saturated /= steps.max(1) as f64;
        Ok((
            performance,
            Course {
                tracked,
                references,
                values,
            },
        ))
    }
}

impl Performance {
    fn record(&mut self, ranges: &Ranges, commands: &[f64], state: impl Iterator<Item = f64>) {
        self.effort += commands.iter().map(|u| u * u).sum::<f64>();
        let at_limit =
            |(u, [low, high]): (&f64, &[f64; 2])| (u - low).min(high - u) <= 1e-6 * (high - low);
        self.saturated += f64::from(commands.iter().zip(&ranges.inputs).any(at_limit));
        let beyond = state
            .zip(&ranges.states)
            .map(|(x, [low, high])| (x - high).max(low - x));
        self.state_violation = beyond.fold(self.state_violation, f64::max);
    }
}
