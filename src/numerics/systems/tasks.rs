//! Three classic control tasks with Gymnasium's dynamics, and a fixed policy for each.
//!
//! The input is the action as -1, 0 or 1.

use std::f64::consts::PI;

use libm::{cos, sin};

use super::start::Start;
use crate::numerics::algebra::block::Block;
use crate::param::Each;

type State = [f64; 4];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Task {
    CartPole,
    MountainCar,
    Acrobot,
}

impl Task {
    pub fn states(self) -> usize {
        if self == Task::MountainCar { 2 } else { 4 }
    }

    pub fn state(rows: &Block, lane: usize, states: usize) -> State {
        std::array::from_fn(|j| if j < states { rows.row(j)[lane] } else { 0.0 })
    }

    pub fn dt(self) -> f64 {
        match self {
            Task::CartPole => 0.02,
            Task::MountainCar => 1.0,
            Task::Acrobot => 0.2,
        }
    }

    pub fn actions(self) -> &'static [f64] {
        if self == Task::CartPole {
            &[-1.0, 1.0]
        } else {
            &[-1.0, 0.0, 1.0]
        }
    }

    pub fn epsilon(self) -> f64 {
        if self == Task::Acrobot { 0.1 } else { 0.05 }
    }

    pub fn start(self) -> Start {
        let (low, high) = match self {
            Task::CartPole => (vec![-0.05], vec![0.05]),
            Task::MountainCar => (vec![-0.6, 0.0], vec![-0.4, 0.0]),
            Task::Acrobot => (vec![-0.1], vec![0.1]),
        };
        Start::Uniform {
            low: Each(low),
            high: Each(high),
        }
    }

    pub fn policy(self, x: State) -> f64 {
        let right_if = |condition: bool| if condition { 1.0 } else { -1.0 };
        let sign = |value: f64, dead: f64| {
            if value.abs() <= dead {
                0.0
            } else {
                value.signum()
            }
        };
        match self {
            Task::CartPole => right_if(x[2] + 0.25 * x[3] + 0.01 * x[0] + 0.1 * x[1] > 0.0),
            Task::MountainCar => right_if(x[0] > 0.45 || x[1] >= 0.0),
            Task::Acrobot if tip_height(x) > 0.6 => sign(x[2] + x[3], 0.0),
            Task::Acrobot => sign(
                x[2] + 1.1 * x[3] + 0.4 * sin(x[0] + x[1]) + 0.2 * sin(x[0]),
                0.05,
            ),
        }
    }

    pub fn has_ended(self, x: State) -> bool {
        match self {
            Task::CartPole => x[0].abs() > 2.4 || x[2].abs() > 12.0 * 2.0 * PI / 360.0,
            Task::MountainCar => x[0] >= 0.5 && x[1] >= 0.0,
            Task::Acrobot => tip_height(x) > 1.0,
        }
    }

    pub fn step(self, x: State, action: f64) -> State {
        match self {
            Task::CartPole => {
                let mass = 1.1;
                let pole_moment = 0.05;
                let half_length = 0.5;
                let (sine, cosine) = libm::sincos(x[2]);
                let push = (10.0 * action + pole_moment * x[3] * x[3] * sine) / mass;
                let turning = (9.8 * sine - cosine * push)
                    / (half_length * (4.0 / 3.0 - 0.1 * cosine * cosine / mass));
                along(
                    x,
                    self.dt(),
                    [
                        x[1],
                        push - pole_moment * turning * cosine / mass,
                        x[3],
                        turning,
                    ],
                )
            }
            Task::MountainCar => {
                let velocity =
                    (x[1] + (0.001 * action - 0.0025 * cos(3.0 * x[0]))).clamp(-0.07, 0.07);
                let position = (x[0] + velocity).clamp(-1.2, 0.6);
                [
                    position,
                    if position == -1.2 {
                        velocity.max(0.0)
                    } else {
                        velocity
                    },
                    0.0,
                    0.0,
                ]
            }
            Task::Acrobot => {
                let dt = self.dt();
                let a = acrobot_field(x, action);
                let b = acrobot_field(along(x, dt / 2.0, a), action);
                let c = acrobot_field(along(x, dt / 2.0, b), action);
                let d = acrobot_field(along(x, dt, c), action);
                let next = along(x, dt / 6.0, along(along(along(a, 2.0, b), 2.0, c), 1.0, d));
                let wrap = |angle: f64| angle - 2.0 * PI * libm::round(angle / (2.0 * PI));
                [
                    wrap(next[0]),
                    wrap(next[1]),
                    next[2].clamp(-4.0 * PI, 4.0 * PI),
                    next[3].clamp(-9.0 * PI, 9.0 * PI),
                ]
            }
        }
    }
}

fn along(x: State, step: f64, slope: State) -> State {
    std::array::from_fn(|j| x[j] + step * slope[j])
}

fn tip_height(x: State) -> f64 {
    -cos(x[0]) - cos(x[0] + x[1])
}

/// Two links of unit mass, length and inertia, each with its center of mass halfway.
fn acrobot_field([a1, a2, w1, w2]: State, torque: f64) -> State {
    let (sine, cosine) = libm::sincos(a2);
    let whole = 3.5 + cosine;
    let coupling = 1.25 + 0.5 * cosine;
    let outer = 4.9 * sin(a1 + a2);
    let inner = -0.5 * w2 * w2 * sine - w1 * w2 * sine + 14.7 * sin(a1) + outer;
    let second = (torque + coupling / whole * inner - 0.5 * w1 * w1 * sine - outer)
        / (1.25 - coupling * coupling / whole);
    [w1, w2, -(coupling * second + inner) / whole, second]
}
