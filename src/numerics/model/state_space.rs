//! The interface through which every model is simulated, observed and linearized.
//!
//! With `x` the state at a row, before that row's measurement is seen, and `u` the row's inputs:
//!
//! ```text
//! y  = output(x, u)
//! x+ = step(x, u, measured y, if there is one)
//! ```
//!
//! Inputs and outputs are in the log's units. Dead time is part of `x`.

use std::ops::Range;

use crate::numerics::algebra::block::Block;
use crate::numerics::{Data, Matrix};

/// A model's equations.
pub(crate) trait StateSpace: Sync {
    /// The length of the state.
    fn order(&self) -> usize;

    /// The number of outputs: the measured states, or else simplex coordinates.
    fn outputs(&self) -> usize;

    /// How many leading rows of a stretch of `rows` set the state, unless the user says.
    fn history(&self, rows: usize) -> usize;

    /// The fewest rows that [`Batch::estimate`] takes.
    fn least_history(&self) -> usize;

    /// The likeliest state after outputs and inputs have long stood at these values. It need not
    /// be a steady state.
    fn resting(&self, outputs: &[f64], inputs: &[f64]) -> Vec<f64>;

    /// The exact derivatives of a step without a measurement, and of the output.
    fn derivatives(&self, state: &[f64], inputs: &[f64]) -> Derivatives;

    /// Whether the derivatives are the same everywhere.
    fn is_linear(&self) -> bool;

    /// The state that stands for `observed`, which is one of `Model::state_space`. It takes in as
    /// much of the row's `measured` outputs as a state can hold; a step must still be given them.
    fn adopt(&self, observed: &[f64], _measured: Option<&[f64]>) -> Vec<f64> {
        observed.to_vec()
    }

    /// Room for `lanes` independent copies of the state.
    fn batch(&self, lanes: usize) -> Box<dyn Batch + '_>;
}

/// Copies of a model's state that move together. Blocks have a row for each input or output, and
/// a lane for each copy.
pub(crate) trait Batch {
    /// Drops the lanes from `lanes` on, or takes up spare ones.
    fn set_lanes(&mut self, lanes: usize);

    /// The state of one lane.
    fn state(&self, lane: usize) -> Vec<f64>;

    fn set_state(&mut self, lane: usize, state: &[f64]);

    /// Gives each window of rows a lane, with the state at the row that follows the window.
    /// A window lies within one piece and has at least `least_history` rows; the model reads as
    /// much of its end as helps. Only a model that `takes_holes` may find NaN there.
    fn estimate(&mut self, data: &Data, windows: &[Range<usize>]);

    fn output(&mut self, inputs: &Block, outputs: &mut Block);

    /// Moves to the next row. `measured` are this row's outputs, NaN where one is missing.
    fn step(&mut self, inputs: &Block, measured: Option<&Block>);
}

/// A linear model of small changes: `x+ = a x + b u + gain (measured - y)` and `y = c x + d u`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Derivatives {
    /// Of the next state by the state.
    pub a: Matrix,
    /// Of the next state by the inputs.
    pub b: Matrix,
    /// Of the outputs by the state.
    pub c: Matrix,
    /// Of the outputs by the inputs.
    pub d: Matrix,
    /// Of the next state by the measured outputs.
    pub gain: Matrix,
}

impl Derivatives {
    /// Whether a row's inputs act on its own outputs.
    pub(crate) fn has_feedthrough(&self) -> bool {
        self.d.values().iter().any(|&slope| slope != 0.0)
    }
}

/// One copy of a model, driven by plain slices.
pub(crate) struct Single<'a> {
    pub batch: Box<dyn Batch + 'a>,
    inputs: Block,
    outputs: Block,
}

impl<'a> Single<'a> {
    pub fn new(system: &'a dyn StateSpace, inputs: usize, state: &[f64]) -> Self {
        let mut batch = system.batch(1);
        batch.set_state(0, state);
        Single {
            batch,
            inputs: Block::new(inputs, 1),
            outputs: Block::new(system.outputs(), 1),
        }
    }

    pub fn state(&self) -> Vec<f64> {
        self.batch.state(0)
    }

    pub fn output(&mut self, inputs: &[f64]) -> Vec<f64> {
        self.inputs.set_lane(0, inputs.iter().copied());
        self.batch.output(&self.inputs, &mut self.outputs);
        self.outputs.lane(0).collect()
    }

    pub fn step(&mut self, inputs: &[f64], measured: Option<&[f64]>) {
        self.inputs.set_lane(0, inputs.iter().copied());
        if let Some(measured) = measured {
            self.outputs.set_lane(0, measured.iter().copied());
        }
        self.batch
            .step(&self.inputs, measured.map(|_| &self.outputs));
    }
}

/// Copies the inputs at each of `rows` into a lane of `inputs`.
pub(crate) fn gather_inputs(data: &Data, rows: &[usize], inputs: &mut Block) {
    inputs.set_lanes(rows.len());
    for (j, column) in data.columns[data.layout.states.len()..].iter().enumerate() {
        for (value, &row) in inputs.row_mut(j).iter_mut().zip(rows) {
            *value = column[row];
        }
    }
}
