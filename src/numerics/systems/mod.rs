//! Dynamical systems, and their simulation.

mod chain;
mod inputs;
mod simulate;
mod tasks;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::block::Block;
use super::{Layout, random};
use crate::error::{Result, bail, ensure, position_of};
use crate::expr::{Builder, Expression, Machine, Program, Register};
use crate::param::{self, Each, Ordered};
pub use inputs::Input;
pub use simulate::{Keep, Simulation};
use tasks::Task;

/// A state beyond this has diverged.
pub(crate) const RUNAWAY: f64 = 1e30;

/// The dynamics. Differential equations take one RK4 step per sample, with the input held.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum System {
    /// x1' = x2; x2' = x1 - x1^3 - damping x2 + u1, with |u1| at most 3.
    Duffing {
        /// The damping.
        #[serde(default = "param::ratio::<1, 5>")]
        damping: f64,
    },
    /// x1' = x2; x2' = mu (1 - x1^2) x2 - x1 + u1, with |u1| at most 3.
    VanDerPol {
        /// The nonlinear damping.
        #[serde(default = "param::ratio::<1, 1>")]
        mu: f64,
    },
    /// The Lorenz system with u1 added to x2', and |u1| at most 6.
    Lorenz {
        /// The Prandtl number.
        #[serde(default = "param::ratio::<10, 1>")]
        sigma: f64,
        /// The Rayleigh number.
        #[serde(default = "param::ratio::<28, 1>")]
        rho: f64,
        /// The geometric factor.
        #[serde(default = "param::ratio::<8, 3>")]
        beta: f64,
    },
    /// Your own differential equations.
    Ode(Equations),
    /// Your own difference equations: each gives a state's next value.
    Map(Equations),
    /// A chain over the states 0 to n-1, with a uniform start.
    Chain {
        /// The successor of each state.
        next: Vec<usize>,
    },
    /// Gymnasium's CartPole-v1: position, velocity, angle, angular velocity.
    CartPole,
    /// Gymnasium's MountainCar-v0: position, velocity.
    MountainCar,
    /// Gymnasium's Acrobot-v1: two angles and their velocities.
    Acrobot,
}

/// A system written as formulas in its states, its inputs, its parameters and the time `t`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Equations {
    /// A formula for each state.
    pub equations: Formulas,
    /// The states, in order. Default: the keys of `equations` as written, or x1, x2, ....
    #[serde(default)]
    pub states: Vec<String>,
    /// The inputs. Default: whichever of u, u1, u2, ... the formulas use.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Named constants.
    #[serde(default)]
    pub parameters: BTreeMap<String, f64>,
    /// The largest magnitude of each input.
    #[serde(default = "Each::all::<1>")]
    pub limit: Each,
}

/// Formulas in order, or by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Formulas {
    /// In order.
    #[serde(rename = "list")]
    Listed(Vec<Expression>),
    /// By name.
    #[serde(rename = "fields")]
    Named(Ordered<Expression>),
}

impl Formulas {
    /// The formula of each name, where it has one.
    pub(crate) fn for_names(
        &self,
        what: &str,
        names: &[String],
    ) -> Result<Vec<Option<Expression>>> {
        let mut formulas = vec![None; names.len()];
        match self {
            Formulas::Listed(listed) => {
                ensure!(
                    listed.len() <= names.len(),
                    "there are {} formulas for {} {what}s",
                    listed.len(),
                    names.len()
                );
                formulas
                    .iter_mut()
                    .zip(listed)
                    .for_each(|(slot, formula)| *slot = Some(formula.clone()));
            }
            Formulas::Named(Ordered(named)) => {
                for (name, formula) in named {
                    formulas[position_of(what, name, names)?] = Some(formula.clone());
                }
            }
        }
        Ok(formulas)
    }

    /// The formula of each name, which all must have one.
    pub(crate) fn for_all(&self, what: &str, names: &[String]) -> Result<Vec<Expression>> {
        let formulas = self.for_names(what, names)?.into_iter().zip(names);
        formulas
            .map(|(formula, name)| {
                formula.ok_or_else(|| crate::error::error!("the {what} `{name}` has no formula"))
            })
            .collect()
    }
}

/// Where episodes begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    /// Independent normal coordinates.
    Normal {
        /// Their means.
        #[serde(default = "Each::all::<0>")]
        mean: Each,
        /// Their standard deviations.
        #[serde(default = "Each::all::<1>")]
        std: Each,
    },
    /// Uniform in a box.
    Uniform {
        /// The lower corner.
        low: Each,
        /// The upper corner.
        high: Each,
    },
    /// One point.
    #[serde(rename = "list")]
    Point(Each),
}

impl Start {
    /// A function that draws one start.
    pub(crate) fn sampler(
        &self,
        states: usize,
    ) -> Result<impl Fn(&mut random::Stream) -> Vec<f64> + Sync + use<>> {
        let (first, second) = match self {
            Start::Normal { mean, std } => {
                (mean.spread("mean", states)?, std.sizes("std", states)?)
            }
            Start::Uniform { low, high } => {
                (low.spread("low", states)?, high.spread("high", states)?)
            }
            Start::Point(point) => (point.spread("start", states)?, vec![0.0; states]),
        };
        let uniform = matches!(self, Start::Uniform { .. });
        ensure!(
            !uniform || first.iter().zip(&second).all(|(low, high)| low <= high),
            "`low` must not exceed `high`"
        );
        Ok(move |stream: &mut random::Stream| {
            let draw = |(&a, &b): (&f64, &f64)| {
                if uniform {
                    random::uniform(stream, a, b)
                } else {
                    a + b * random::normal(stream)
                }
            };
            first.iter().zip(&second).map(draw).collect()
        })
    }
}

/// A system ready to step.
pub(crate) struct Plant {
    pub layout: Layout,
    /// The largest magnitude of each input.
    pub limits: Vec<f64>,
    /// From states, inputs and time to the next states; empty for a task.
    program: Program,
    task: Option<Task>,
}

impl System {
    fn task(&self) -> Option<Task> {
        match self {
            System::CartPole => Some(Task::CartPole),
            System::MountainCar => Some(Task::MountainCar),
            System::Acrobot => Some(Task::Acrobot),
            _ => None,
        }
    }

    /// Standard normal, or a task's own reset distribution.
    pub(crate) fn default_start(&self) -> Start {
        self.task().map_or(
            Start::Normal {
                mean: Each::all::<0>(),
                std: Each::all::<1>(),
            },
            Task::start,
        )
    }

    pub(crate) fn plant(&self, dt: f64) -> Result<Plant> {
        if let Some(task) = self.task() {
            let layout = Layout {
                dt: Some(task.dt()),
                ..Layout::numbered(task.states(), 1)
            };
            return Ok(Plant {
                layout,
                limits: vec![1.0],
                program: Program::default(),
                task: Some(task),
            });
        }
        let built_in = |formulas: &[&str], parameters: &[(&str, f64)], limit: f64| {
            let equations = Formulas::Listed(
                formulas
                    .iter()
                    .map(|f| Expression::parse(f))
                    .collect::<Result<_>>()?,
            );
            let parameters = parameters
                .iter()
                .map(|&(name, value)| (name.to_owned(), value))
                .collect();
            Equations {
                equations,
                states: vec![],
                inputs: vec![],
                parameters,
                limit: Each(vec![limit]),
            }
            .plant(dt, true)
        };
        match self {
            System::Duffing { damping } => {
                built_in(&["x2", "x1 - x1^3 - d*x2 + u1"], &[("d", *damping)], 3.0)
            }
            System::VanDerPol { mu } => {
                built_in(&["x2", "mu*(1 - x1^2)*x2 - x1 + u1"], &[("mu", *mu)], 3.0)
            }
            System::Lorenz { sigma, rho, beta } => {
                let formulas = ["s*(x2 - x1)", "x1*(r - x3) - x2 + u1", "x1*x2 - b*x3"];
                built_in(&formulas, &[("s", *sigma), ("r", *rho), ("b", *beta)], 6.0)
            }
            System::Ode(equations) => equations.plant(dt, true),
            System::Map(equations) => equations.plant(dt, false),
            _ => bail!("a chain has no input to act on"),
        }
    }
}

impl Equations {
    fn plant(&self, dt: f64, integrate: bool) -> Result<Plant> {
        let states = match &self.equations {
            _ if !self.states.is_empty() => self.states.clone(),
            Formulas::Listed(listed) => Layout::numbered(listed.len(), 0).states,
            Formulas::Named(Ordered(named)) => named.iter().map(|(name, _)| name.clone()).collect(),
        };
        ensure!(
            (1..=1000).contains(&states.len()),
            "a system has 1 to 1,000 states, not {}",
            states.len()
        );
        let formulas = self.equations.for_all("state", &states)?;
        let mut inputs = self.inputs.clone();
        if inputs.is_empty() {
            let is_input = |name: &&str| {
                name.strip_prefix('u')
                    .is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_digit()))
            };
            inputs.extend(
                formulas
                    .iter()
                    .flat_map(Expression::names)
                    .filter(is_input)
                    .map(String::from),
            );
            inputs.retain(|name| !states.contains(name) && !self.parameters.contains_key(name));
            inputs.sort_by_key(|name| (name.len(), name.clone()));
            inputs.dedup();
        }
        let layout = Layout {
            states,
            inputs,
            dt: Some(dt),
            ..Default::default()
        };
        layout.ensure_distinct()?;
        if let Some(name) = layout
            .names()
            .find(|name| self.parameters.contains_key(*name))
        {
            bail!("`{name}` is both a parameter and a state or input");
        }

        let mut builder = Builder::default();
        let registers: Vec<Register> = (0..=layout.width()).map(|_| builder.input()).collect();
        let (x, u, t) = (
            &registers[..formulas.len()],
            &registers[formulas.len()..layout.width()],
            registers[layout.width()],
        );
        let field = |builder: &mut Builder, x: &[Register], t: Register| -> Result<Vec<Register>> {
            let mut variables: Vec<_> = layout
                .names()
                .map(String::as_str)
                .zip(x.iter().chain(u).copied())
                .collect();
            variables.extend(
                self.parameters
                    .iter()
                    .map(|(name, &value)| (name.as_str(), builder.number(value))),
            );
            variables.push(("t", t));
            formulas
                .iter()
                .map(|formula| builder.expression(formula, &variables))
                .collect()
        };
        let mut next = field(&mut builder, x, t)?;
        if integrate {
            let along = |builder: &mut Builder,
                         base: &[Register],
                         step: f64,
                         slope: &[Register]|
             -> Vec<Register> {
                base.iter()
                    .zip(slope)
                    .map(|(&base, &slope)| builder.add_scaled(base, step, slope))
                    .collect()
            };
            let (mut slope, mut total, one) = (next.clone(), next, builder.number(1.0));
            let timed = formulas
                .iter()
                .flat_map(Expression::names)
                .any(|name| name == "t");
            for (step, weight) in [(dt / 2.0, 2.0), (dt / 2.0, 2.0), (dt, 1.0)] {
                let (point, time) = (
                    along(&mut builder, x, step, &slope),
                    if timed {
                        builder.add_scaled(t, step, one)
                    } else {
                        t
                    },
                );
                slope = field(&mut builder, &point, time)?;
                total = along(&mut builder, &total, weight, &slope);
            }
            next = along(&mut builder, x, dt / 6.0, &total);
        }
        Ok(Plant {
            limits: self.limit.sizes("limit", layout.inputs.len())?,
            layout,
            program: builder.finish(&next),
            task: None,
        })
    }
}

impl Plant {
    pub fn dt(&self) -> f64 {
        self.layout.dt.unwrap_or(1.0)
    }

    pub fn input_ranges(&self) -> Vec<[f64; 2]> {
        self.limits.iter().map(|&limit| [-limit, limit]).collect()
    }

    /// A workspace for stepping up to `BROAD` trajectories side by side.
    pub fn stepper(&self, lanes: usize) -> Stepper<'_> {
        Stepper {
            plant: self,
            machine: Machine::new(&self.program, lanes),
        }
    }
}

pub(crate) struct Stepper<'a> {
    plant: &'a Plant,
    machine: Machine<'a>,
}

impl Stepper<'_> {
    /// Advances the states in the leading rows of `rows`, under the inputs that follow them, from step `k`.
    #[inline]
    pub fn step(&mut self, rows: &mut Block, k: usize) {
        let (states, lanes) = (self.plant.layout.states.len(), rows.lanes());
        if let Some(task) = self.plant.task {
            for lane in 0..lanes {
                let next = task.step(Task::state(rows, lane, states), rows.row(states)[lane]);
                rows.set_lane(lane, next.into_iter().take(states));
            }
            return;
        }
        let copy = |to: &mut [f64], from: &[f64]| {
            if lanes == 1 {
                to[0] = from[0]
            } else {
                to[..lanes].copy_from_slice(&from[..lanes])
            }
        };
        (0..rows.rows()).for_each(|j| copy(self.machine.input(j), rows.row(j)));
        self.machine
            .input(rows.rows())
            .fill(k as f64 * self.plant.dt());
        self.machine.run();
        (0..states).for_each(|j| copy(rows.row_mut(j), self.machine.output(j)));
    }
}
