//! Closed-loop tracking: a controller built on a model drives a known system, or another model.

mod closed_loop;
mod lqr;
mod mpc;
mod plant;
mod prediction;
mod problem;
mod qp;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::Rollout;
use super::systems::{Formulas, Start, System};
use super::{Limits, Matrix, Model};
use crate::error::{Result, ensure};
use crate::expr::Expression;
use crate::param::{self, Each, Seed};
use crate::table::record;
use plant::Plant;

const MAX_STEPS: usize = 10_000_000;
const MAX_HORIZON: usize = 10_000;

/// The control law.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Controller {
    /// MPC within all limits; state limits are soft. A nonlinear model is linearized along its prediction.
    #[default]
    Mpc,
    /// The infinite-horizon regulator for the present reference, clipped to the input and rate limits.
    Lqr,
}

/// A tracking task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tracking {
    /// The true dynamics, stepped at the model's `dt`. Required, unless there is a `plant`.
    pub system: Option<System>,
    /// The control law.
    #[serde(default)]
    pub controller: Controller,
    /// How the controller predicts with a model from `fit`. Default: `lifted`, which is linear.
    pub rollout: Option<Rollout>,
    /// A formula in `t` for each tracked state. Default, on a `system`: the first follows sin(t/2).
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
    /// The weight of each tracked state's squared error. Default: 1; see `input_weight`.
    pub state_weight: Option<Each>,
    /// The weight of each command's squared distance from rest. Default: 0.001. If neither weight is given, errors and commands count in half their ranges, except on a built-in system.
    pub input_weight: Option<Each>,
    /// The commands in force before the start. Default: 0, or the middle of limits that exclude 0; for a `plant`, its operating point.
    pub rest_inputs: Option<Each>,
    /// Limits on inputs, their rates and states.
    #[serde(default)]
    pub limits: Limits,
    /// Default: the origin; for a `plant`, its operating point.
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

impl Default for Tracking {
    fn default() -> Self {
        Tracking {
            system: None,
            controller: Controller::Mpc,
            rollout: None,
            reference: None,
            steps: 100,
            horizon: 10,
            state_weight: None,
            input_weight: None,
            rest_inputs: None,
            limits: Limits::default(),
            start: None,
            disturbances: BTreeMap::new(),
            process_noise: Each::all::<0>(),
            measurement_noise: Each::all::<0>(),
        }
    }
}

record! {
    /// How well the loop tracked.
    pub struct Performance {
        /// Root mean square error of the tracked states; infinite if diverged, empty if the solver failed.
        tracking_rmse: Option<f64>,
        /// The mean squared distance of the commands from rest.
        effort: f64,
        /// Whether the plant ran away.
        diverged: bool,
        /// The share of steps with a command at its limit.
        saturated: f64,
        /// The furthest that a state went beyond its limits.
        state_violation: f64,
        /// Whether the loop stopped because the controller found no command.
        solver_failed: bool,
        /// The steps that the loop completed.
        completed_steps: usize,
        /// The tracked states.
        tracked: Vec<String>,
        /// The root mean square error of each, if the loop ran to its end.
        rmse_by_state: Option<Vec<f64>>,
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

impl Tracking {
    /// Refuses what no model could satisfy.
    pub fn validate(&self, has_plant: bool) -> Result<()> {
        ensure!(
            self.system.is_some() != has_plant,
            "give either `system` or `plant`"
        );
        ensure!(
            self.reference.is_some() || !has_plant,
            "give a `reference` for the `plant` to follow"
        );
        ensure!(
            self.steps > 0 && self.horizon > 0,
            "`steps` and `horizon` must be 1 or more"
        );
        ensure!(self.steps <= MAX_STEPS, Limit: "`steps` may be at most 10,000,000");
        ensure!(self.horizon <= MAX_HORIZON, Limit: "`horizon` may be at most 10,000");
        for &weight in self.input_weight.iter().flat_map(|each| &each.0) {
            ensure!(
                weight > 0.0 && weight.is_finite(),
                "`input_weight` must be above 0, not {weight}"
            );
        }
        let sizes = [
            ("state_weight", self.state_weight.as_ref()),
            ("process_noise", Some(&self.process_noise)),
            ("measurement_noise", Some(&self.measurement_noise)),
        ];
        for (key, each) in sizes {
            for &size in each.iter().flat_map(|each| &each.0) {
                ensure!(
                    size >= 0.0 && size.is_finite(),
                    "`{key}` must be 0 or more, not {size}"
                );
            }
        }
        let mut rest = self.rest_inputs.iter().flat_map(|each| &each.0);
        ensure!(
            rest.all(|input| input.is_finite()),
            "`rest_inputs` must be finite"
        );
        if let Some(system) = &self.system {
            system.plant(1.0)?;
        }
        Ok(())
    }

    /// Runs the loop around `system`.
    pub fn run(&self, model: &Model, seed: &Seed) -> Result<(Performance, Course)> {
        self.run_on(model, None, seed)
    }

    /// Runs the loop around `plant`, or else around `system`.
    pub fn run_on(
        &self,
        model: &Model,
        plant: Option<&Model>,
        seed: &Seed,
    ) -> Result<(Performance, Course)> {
        self.validate(plant.is_some())?;
        let plant = Plant::new(self.system.as_ref(), plant, &model.layout)?;
        closed_loop::run(self, model, &plant, seed)
    }
}
