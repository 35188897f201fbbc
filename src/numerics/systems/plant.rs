//! A system compiled for stepping.

use super::tasks::Task;
use crate::expr::{Machine, Program};
use crate::numerics::Layout;
use crate::numerics::algebra::block::Block;

/// A state beyond this has diverged.
pub(crate) const RUNAWAY: f64 = 1e30;

/// A system ready to step.
pub(crate) struct Plant {
    pub layout: Layout,
    /// The largest magnitude of each input.
    pub limits: Vec<f64>,
    /// From states, inputs and time to the next states; empty for a task.
    pub(super) program: Program,
    pub(super) task: Option<Task>,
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
        let states = self.plant.layout.states.len();
        let lanes = rows.lanes();
        if let Some(task) = self.plant.task {
            for lane in 0..lanes {
                let next = task.step(Task::state(rows, lane, states), rows.row(states)[lane]);
                rows.set_lane(lane, next.into_iter().take(states));
            }
            return;
        }
        // One lane is quicker without a call to memcpy.
        let copy = |to: &mut [f64], from: &[f64]| {
            if lanes == 1 {
                to[0] = from[0]
            } else {
                to[..lanes].copy_from_slice(&from[..lanes])
            }
        };
        for j in 0..rows.rows() {
            copy(self.machine.input(j), rows.row(j));
        }
        let time = k as f64 * self.plant.dt();
        self.machine.input(rows.rows()).fill(time);
        self.machine.run();
        for j in 0..states {
            copy(rows.row_mut(j), self.machine.output(j));
        }
    }
}
