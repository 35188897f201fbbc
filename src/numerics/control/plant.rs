//! What a controller drives: a known system, or a model that stands in for one.

use crate::error::{Result, bail, error};
use crate::numerics::algebra::block::Block;
use crate::numerics::model::{OperatingPoint, Single, StateSpace};
use crate::numerics::systems::{self, Stepper, System};
use crate::numerics::{Layout, Model};

pub(super) enum Plant<'a> {
    System(systems::Plant),
    Model {
        model: &'a Model,
        equations: Box<dyn StateSpace + 'a>,
        point: OperatingPoint,
    },
}

impl<'a> Plant<'a> {
    /// The system or else the model, whose columns must be those of `layout`.
    pub fn new(system: Option<&System>, model: Option<&'a Model>, layout: &Layout) -> Result<Self> {
        match (system, model) {
            (Some(system), _) => {
                let unknown = || error!("the model's `dt` is unknown; give it in `load`");
                let plant = system.plant(layout.dt.ok_or_else(unknown)?)?;
                layout.ensure_matches(&plant.layout)?;
                Ok(Plant::System(plant))
            }
            (None, Some(model)) => {
                layout.ensure_matches(&model.layout)?;
                Ok(Plant::Model {
                    equations: model.state_space()?,
                    point: model.operating_point()?,
                    model,
                })
            }
            (None, None) => bail!("give either `system` or `plant`"),
        }
    }

    pub fn dt(&self) -> f64 {
        match self {
            Plant::System(plant) => plant.dt(),
            Plant::Model { model, .. } => model.layout.dt.unwrap_or(1.0),
        }
    }

    /// The default limits of its inputs.
    pub fn input_ranges(&self) -> Vec<[f64; 2]> {
        match self {
            Plant::System(plant) => plant.input_ranges(),
            Plant::Model { model, .. } => model.range[model.layout.states.len()..].to_vec(),
        }
    }

    /// The default value of input `j` before the start, given its limits.
    pub fn rest_input(&self, j: usize, [low, high]: [f64; 2]) -> f64 {
        let middle = (low + high) / 2.0;
        match self {
            Plant::Model { point, .. } => point.inputs[j],
            Plant::System(_) if (low..=high).contains(&0.0) || !middle.is_finite() => {
                0.0_f64.clamp(low, high)
            }
            Plant::System(_) => middle,
        }
    }

    /// Whether a row's outputs wait for its commands, so that the controller cannot see them first.
    pub fn has_feedthrough(&self) -> bool {
        match self {
            Plant::System(_) => false,
            Plant::Model {
                equations, point, ..
            } => equations
                .derivatives(&point.state, &point.inputs)
                .has_feedthrough(),
        }
    }

    /// The plant at `start`, or else at its default, after `inputs` have long stood still.
    pub fn started(&self, start: Option<&[f64]>, inputs: &[f64]) -> Running<'_> {
        match self {
            Plant::System(plant) => {
                let mut row = Block::new(plant.layout.width(), 1);
                row.set_lane(0, start.unwrap_or_default().iter().copied());
                Running::System {
                    stepper: plant.stepper(1),
                    states: plant.layout.states.len(),
                    row,
                }
            }
            Plant::Model {
                equations, point, ..
            } => {
                let state = match start {
                    Some(start) => equations.resting(start, inputs),
                    None => point.state.clone(),
                };
                Running::Model(Single::new(&**equations, inputs.len(), &state))
            }
        }
    }
}

/// A plant at one row.
pub(super) enum Running<'a> {
    System {
        stepper: Stepper<'a>,
        states: usize,
        /// The states, then the inputs.
        row: Block,
    },
    Model(Single<'a>),
}

impl Running<'_> {
    pub fn outputs(&mut self, inputs: &[f64]) -> Vec<f64> {
        match self {
            Running::System { states, row, .. } => row.lane(0).take(*states).collect(),
            Running::Model(single) => single.output(inputs),
        }
    }

    /// Moves on from row `k`. A model takes process `noise` in as its observer takes an error.
    pub fn step(&mut self, inputs: &[f64], k: usize, noise: Option<&[f64]>) {
        match self {
            Running::System {
                stepper,
                states,
                row,
            } => {
                for (j, &input) in inputs.iter().enumerate() {
                    row.row_mut(*states + j)[0] = input;
                }
                stepper.step(row, k);
                for (j, push) in noise.unwrap_or_default().iter().enumerate() {
                    row.row_mut(j)[0] += push;
                }
            }
            Running::Model(single) => {
                let pushed: Option<Vec<f64>> = noise.map(|noise| {
                    let outputs = single.output(inputs);
                    outputs.iter().zip(noise).map(|(y, e)| y + e).collect()
                });
                single.step(inputs, pushed.as_deref());
            }
        }
    }
}
