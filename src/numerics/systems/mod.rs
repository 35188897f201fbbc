//! Dynamical systems, and their simulation.

mod chain;
mod episodes;
mod equations;
mod inputs;
mod plant;
mod simulate;
mod start;
mod tasks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Layout;
use crate::error::{Result, bail, ensure};
use crate::expr::{Expression, Program};
use crate::param::{self, Each};
pub use episodes::Keep;
pub use equations::{Equations, Formulas};
pub use inputs::Input;
pub(crate) use plant::{Plant, RUNAWAY, Stepper};
pub use simulate::Simulation;
pub use start::Start;
use tasks::Task;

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
        ensure!(dt > 0.0 && dt.is_finite(), "`dt` must be above 0, not {dt}");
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
            let formulas: Result<_> = formulas
                .iter()
                .map(|source| Expression::parse(source))
                .collect();
            let owned = |&(name, value): &(&str, f64)| (name.to_owned(), value);
            let equations = Equations {
                equations: Formulas::Listed(formulas?),
                states: vec![],
                inputs: vec![],
                parameters: parameters.iter().map(owned).collect(),
                limit: Each(vec![limit]),
            };
            equations.plant(dt, true)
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
