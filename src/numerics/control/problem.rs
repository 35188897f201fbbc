//! What both controllers are built from, and what they are told at each step.

use super::Tracking;
use super::plant::Plant;
use crate::error::{Result, ensure};
use crate::numerics::Model;
use crate::numerics::limits::Ranges;
use crate::numerics::model::{Projection, Rollout, StateSpace};
use crate::numerics::systems::System;
use crate::param::Each;

const INPUT_WEIGHT: f64 = 1e-3;
/// Limits wider than this many training ranges say nothing about the size of a usual command.
const WIDEST_UNIT: f64 = 10.0;

/// The cost of a step is the weighted squares of the tracked states' errors, and of the commands'
/// distances from rest.
pub(super) struct Problem<'a> {
    pub model: &'a Model,
    /// The equations that the controller predicts with.
    pub predictor: Box<dyn StateSpace + 'a>,
    /// The positions of the tracked states.
    pub tracked: Vec<usize>,
    pub state_weights: Vec<f64>,
    pub input_weights: Vec<f64>,
    pub rest: Vec<f64>,
    /// The size of a large change of each command.
    pub units: Vec<f64>,
    pub ranges: Ranges,
    /// Whether a row is measured before its commands are chosen.
    pub measures_first: bool,
}

/// What the controller knows at one row.
pub(super) struct Situation<'a> {
    /// The predictor's state.
    pub state: &'a [f64],
    /// This row's outputs, unless they wait for its commands.
    pub measured: Option<&'a [f64]>,
    /// The last commands, then the present disturbances.
    pub inputs: &'a [f64],
    /// The tracked states' references at this row, then at each row of the horizon.
    pub references: &'a [f64],
}

impl<'a> Problem<'a> {
    pub fn new(
        options: &Tracking,
        model: &'a Model,
        plant: &Plant,
        tracked: Vec<usize>,
    ) -> Result<Self> {
        let commands = model.layout.commands().len();
        ensure!(commands > 0, "the model has no input to command");
        let rollout = options.rollout.unwrap_or(match model.latent() {
            Some(_) => Rollout::Relift,
            None => Rollout::Lifted,
        });
        let ranges = options
            .limits
            .resolve(&model.layout, &plant.input_ranges())?;
        let rest = match &options.rest_inputs {
            Some(rest) => rest.spread("rest_inputs", commands)?,
            None => (0..commands)
                .map(|j| plant.rest_input(j, ranges.inputs[j]))
                .collect(),
        };
        let sizes = model.half_ranges();
        let (output_sizes, input_sizes) = sizes.split_at(model.layout.states.len());
        let unit = |(&[low, high], &trained): (&[f64; 2], &f64)| match (high - low) / 2.0 {
            half if half > 0.0 && half.is_finite() => half.min(WIDEST_UNIT * trained),
            _ => trained,
        };
        let units: Vec<f64> = ranges.inputs.iter().zip(input_sizes).map(unit).collect();

        let weights = |key: &str, given: &Option<Each>, default: f64, count: usize| match given {
            Some(each) => each.spread(key, count),
            None => Ok(vec![default; count]),
        };
        let mut state_weights = weights("state_weight", &options.state_weight, 1.0, tracked.len())?;
        let mut input_weights = weights(
            "input_weight",
            &options.input_weight,
            INPUT_WEIGHT,
            commands,
        )?;
        if options.has_relative_weights() {
            for (weight, &j) in state_weights.iter_mut().zip(&tracked) {
                *weight /= output_sizes[j].powi(2);
            }
            for (weight, unit) in input_weights.iter_mut().zip(&units) {
                *weight /= unit.powi(2);
            }
        }
        Ok(Problem {
            predictor: model.rolled(rollout, Projection::None)?,
            measures_first: !plant.has_feedthrough(),
            model,
            tracked,
            state_weights,
            input_weights,
            rest,
            units,
            ranges,
        })
    }

    pub fn commands(&self) -> usize {
        self.rest.len()
    }
}

impl Tracking {
    /// Built-in systems have no units to choose, and keep the weights of the paper's studies.
    fn has_relative_weights(&self) -> bool {
        let has_units = matches!(self.system, None | Some(System::Ode(_) | System::Map(_)));
        has_units && self.state_weight.is_none() && self.input_weight.is_none()
    }
}
