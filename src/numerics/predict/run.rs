//! Runs a model's observer along the rows, and its free runs from there.

use std::ops::Range;

use super::Predictor;
use crate::error::Result;
use crate::numerics::algebra::block::Block;
use crate::numerics::model::{Batch, StateSpace, gather_inputs};
use crate::numerics::{Data, Piece};

/// Predictions from this many rows are carried ahead together.
const LANES: usize = 64;
/// Rows between two calls that ask whether to go on.
const ROWS_BETWEEN_CHECKS: usize = 1 << 12;

/// The observer's run through the data.
pub(super) struct Run<'a> {
    predictor: &'a Predictor,
    system: &'a dyn StateSpace,
    data: &'a Data,
    observer: Lanes<'a>,
    measured: Block,
    pub values: Vec<Vec<f64>>,
}

/// Copies of the model, with room for what they read and write.
struct Lanes<'a> {
    batch: Box<dyn Batch + 'a>,
    inputs: Block,
    outputs: Block,
}

impl<'a> Lanes<'a> {
    fn new(system: &'a dyn StateSpace, data: &Data, lanes: usize) -> Self {
        Lanes {
            batch: system.batch(lanes),
            inputs: Block::new(data.layout.inputs.len(), lanes),
            outputs: Block::new(system.outputs(), lanes),
        }
    }

    /// Appends each lane's outputs under the inputs that are loaded.
    fn record(&mut self, values: &mut [Vec<f64>]) {
        self.batch.output(&self.inputs, &mut self.outputs);
        for (j, column) in values.iter_mut().enumerate() {
            column.extend_from_slice(self.outputs.row(j));
        }
    }
}

impl<'a> Run<'a> {
    pub fn new(predictor: &'a Predictor, system: &'a dyn StateSpace, data: &'a Data) -> Self {
        Run {
            predictor,
            system,
            data,
            observer: Lanes::new(system, data, 1),
            measured: Block::new(system.outputs(), 1),
            values: vec![Vec::new(); system.outputs()],
        }
    }

    /// Predicts a piece from the measurements in its first `used` rows.
    pub fn piece(
        &mut self,
        piece: &Piece,
        used: usize,
        ahead: usize,
        watch: &dyn Fn(usize) -> Result<()>,
    ) -> Result<()> {
        if ahead > 1 {
            return self.far_ahead(piece.range(), ahead, watch);
        }
        let window = piece.start..piece.start + used;
        self.observer.batch.set_state(0, &self.predictor.start);
        for row in piece.range() {
            if row % ROWS_BETWEEN_CHECKS == 0 {
                watch(self.values[0].len())?;
            }
            if row == window.end && self.can_estimate(&window) {
                let windows = std::slice::from_ref(&window);
                self.observer.batch.estimate(self.data, windows);
            }
            gather_inputs(self.data, &[row], &mut self.observer.inputs);
            self.observer.record(&mut self.values);
            self.step(row, row < window.end);
        }
        Ok(())
    }

    /// If it cannot, the observer's own state stands.
    fn can_estimate(&self, window: &Range<usize>) -> bool {
        let needed = self.system.least_history();
        let is_whole = || {
            window
                .clone()
                .rev()
                .take(needed)
                .all(|row| self.data.is_complete(row))
        };
        window.len() >= needed && (self.predictor.model.takes_holes() || is_whole())
    }

    /// Moves the observer on from `row`, whose inputs are loaded.
    fn step(&mut self, row: usize, takes_measurement: bool) {
        if takes_measurement {
            let outputs = &self.data.columns[..self.values.len()];
            self.measured
                .set_lane(0, outputs.iter().map(|column| column[row]));
        }
        let measured = takes_measurement.then_some(&self.measured);
        self.observer.batch.step(&self.observer.inputs, measured);
    }

    /// Each row's prediction is a free run from the observer's state `ahead - 1` rows earlier.
    fn far_ahead(
        &mut self,
        rows: Range<usize>,
        ahead: usize,
        watch: &dyn Fn(usize) -> Result<()>,
    ) -> Result<()> {
        let lead = (ahead - 1).min(rows.len());
        let unmeasured = Piece::new(rows.start, lead, 0);
        self.piece(&unmeasured, 0, 1, watch)?;

        self.observer.batch.set_state(0, &self.predictor.start);
        let mut runs = Lanes::new(self.system, self.data, LANES);
        let origins = rows.start..rows.end - lead;
        for first in origins.clone().step_by(LANES) {
            watch(self.values[0].len())?;
            let mut current: Vec<usize> = (first..origins.end.min(first + LANES)).collect();
            runs.batch.set_lanes(current.len());
            for (lane, &row) in current.iter().enumerate() {
                runs.batch.set_state(lane, &self.observer.batch.state(0));
                gather_inputs(self.data, &[row], &mut self.observer.inputs);
                self.step(row, true);
            }
            gather_inputs(self.data, &current, &mut runs.inputs);
            for _ in 0..lead {
                runs.batch.step(&runs.inputs, None);
                for row in &mut current {
                    *row += 1;
                }
                gather_inputs(self.data, &current, &mut runs.inputs);
            }
            runs.record(&mut self.values);
        }
        Ok(())
    }
}
