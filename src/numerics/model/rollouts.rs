//! A regression on a lift as a state-space model, in either of its two rollouts.

use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Lifted;
use super::dead_time::delayed;
use super::state_space::{Batch, Derivatives, StateSpace};
use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::Classification;
use crate::numerics::{Data, Matrix, simplex};

/// How a prediction is carried to the next step.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rollout {
    /// Reads the state out, shifts the delay line and lifts again.
    Relift,
    /// Stays in feature space.
    Lifted,
}

/// How predicted coordinates are kept on the simplex.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Projection {
    /// They are not.
    #[default]
    None,
    /// The prediction is projected after each step.
    Vector,
    /// The rows of the model are projected, once.
    Rows,
}

/// The state is the delay line `z` under `relift`, and the features under `lifted`.
struct Rolled<'a> {
    model: Cow<'a, Lifted>,
    rollout: Rollout,
    projects: bool,
    /// Whether a row's inputs act on its own outputs. The state is then that of the row before.
    immediate: bool,
    /// For each output, `[mean, deviation]` that take it from the leading entries of the state.
    read_out: Vec<[f64; 2]>,
}

impl Lifted {
    pub(super) fn state_space(
        &self,
        rollout: Rollout,
        projection: Projection,
    ) -> Result<Box<dyn StateSpace + '_>> {
        let lift = &self.lift;
        let is_simplex = lift.is_simplex();
        ensure!(
            !is_simplex || rollout == Rollout::Lifted,
            "simplex coordinates have no state to `relift`"
        );
        ensure!(
            is_simplex || projection == Projection::None,
            "`projection` needs simplex coordinates"
        );
        let mut model = Cow::Borrowed(self);
        if projection == Projection::Rows {
            let mut rows = self.coefficients.transposed();
            for i in 0..lift.features() {
                simplex::project(rows.row_mut(i));
            }
            model.to_mut().coefficients = rows.transposed();
        }
        let read_out = match rollout {
            Rollout::Lifted if is_simplex => vec![[0.0, 1.0]; lift.features()],
            Rollout::Lifted => (0..lift.embedding.states)
                .map(|j| lift.read_out(j))
                .collect(),
            Rollout::Relift => vec![[0.0, 1.0]; lift.embedding.states],
        };
        let lag = lift.embedding.input_lag();
        let core = Rolled {
            model,
            rollout,
            projects: projection == Projection::Vector,
            immediate: lag < 0,
            read_out,
        };
        Ok(delayed(
            Box::new(core),
            &vec![lag.max(0) as usize; lift.embedding.inputs],
        ))
    }
}

impl Rolled<'_> {
    /// The derivatives of the next features, by the features and by the inputs.
    fn feature_slopes(&self, features: &[f64], inputs: &[f64]) -> (Matrix, Matrix) {
        let Lifted {
            lift, coefficients, ..
        } = &*self.model;
        let products = features.len() + inputs.len();
        let mut by_features = coefficients.columns(0..features.len());
        let mut by_inputs = coefficients.columns(features.len()..products);
        for (i, row) in coefficients.iter_rows().enumerate() {
            for (j, input) in inputs.iter().enumerate() {
                let weights = &row[products + j * lift.bilinear.len()..];
                for (&feature, weight) in lift.bilinear.iter().zip(weights) {
                    by_features[(i, feature)] += weight * input;
                    by_inputs[(i, j)] += weight * features[feature];
                }
            }
        }
        (by_features, by_inputs)
    }

    /// The derivatives of the next delay line, by the delay line and by the inputs.
    fn line_slopes(&self, z: &[f64], inputs: &[f64]) -> (Matrix, Matrix) {
        let lift = &self.model.lift;
        let embedding = &lift.embedding;
        let (by_features, by_inputs) = self.feature_slopes(&self.features_of(z), inputs);
        let by_z = by_features
            .part(0..embedding.states, 0..lift.features())
            .times(&lift.jacobian(z));
        let first_input = embedding.past_states();
        let a = Matrix::from_fn(z.len(), z.len(), |i, j| match i {
            _ if i < embedding.states => lift.read_out(i)[1] * by_z[(i, j)],
            _ if i < first_input => f64::from(j + embedding.states == i),
            _ => f64::from(j >= first_input && j + inputs.len() == i),
        });
        let b = Matrix::from_fn(z.len(), inputs.len(), |i, j| match i {
            _ if i < embedding.states => lift.read_out(i)[1] * by_inputs[(i, j)],
            _ => f64::from(i == first_input + j),
        });
        (a, b)
    }

    fn features_of(&self, z: &[f64]) -> Vec<f64> {
        let mut line = Block::new(z.len(), 1);
        line.set_lane(0, z.iter().copied());
        let mut features = Block::new(self.model.lift.features(), 1);
        self.model
            .lift
            .apply(&line, &mut features, &mut Classification::default());
        features.lane(0).collect()
    }
}

impl StateSpace for Rolled<'_> {
    fn order(&self) -> usize {
        match self.rollout {
            Rollout::Relift => self.model.lift.embedding.dimension(),
            Rollout::Lifted => self.model.lift.features(),
        }
    }

    fn outputs(&self) -> usize {
        self.read_out.len()
    }

    fn history(&self, _rows: usize) -> usize {
        self.least_history()
    }

    fn least_history(&self) -> usize {
        self.model.lift.embedding.warmup() + 1
    }

    fn resting(&self, outputs: &[f64], inputs: &[f64]) -> Vec<f64> {
        let row = [outputs, inputs].concat();
        let z: Vec<f64> = self
            .model
            .lift
            .embedding
            .taps()
            .map(|(column, _)| row[column])
            .collect();
        if self.rollout == Rollout::Relift {
            z
        } else {
            self.features_of(&z)
        }
    }

    fn derivatives(&self, state: &[f64], inputs: &[f64]) -> Derivatives {
        let (a, b) = match self.rollout {
            Rollout::Relift => self.line_slopes(state, inputs),
            Rollout::Lifted => self.feature_slopes(state, inputs),
        };
        let read = Matrix::from_fn(self.outputs(), state.len(), |i, j| {
            f64::from(i == j) * self.read_out[i][1]
        });
        // A measurement replaces the leading entries of the state.
        let write = Matrix::from_fn(state.len(), self.outputs(), |i, j| {
            f64::from(i == j) / self.read_out[j][1]
        });
        if self.immediate {
            return Derivatives {
                c: read.times(&a),
                d: read.times(&b),
                gain: write,
                a,
                b,
            };
        }
        Derivatives {
            c: read,
            d: Matrix::zeros(self.outputs(), inputs.len()),
            gain: a.times(&write),
            a,
            b,
        }
    }

    fn is_linear(&self) -> bool {
        let lift = &self.model.lift;
        let lifts_again =
            self.rollout == Rollout::Relift && lift.features() > lift.embedding.dimension();
        lift.bilinear.is_empty() && !lifts_again && !self.projects
    }

    fn adopt(&self, observed: &[f64], measured: Option<&[f64]>) -> Vec<f64> {
        let mut z = observed.to_vec();
        if let Some(measured) = measured.filter(|_| !self.immediate) {
            z[..measured.len()].copy_from_slice(measured);
        }
        match self.rollout {
            Rollout::Relift => z,
            Rollout::Lifted => self.features_of(&z),
        }
    }

    fn batch(&self, lanes: usize) -> Box<dyn Batch + '_> {
        let lift = &self.model.lift;
        let predicted = if self.rollout == Rollout::Relift {
            self.outputs()
        } else {
            lift.features()
        };
        Box::new(RolledBatch {
            system: self,
            z: Block::new(lift.embedding.dimension(), lanes),
            regressors: Block::new(lift.regressors(), lanes),
            next: Block::new(predicted, lanes),
            classification: Classification::default(),
            scratch: Vec::new(),
        })
    }
}

struct RolledBatch<'a> {
    system: &'a Rolled<'a>,
    z: Block,
    /// The features, then room for the inputs and their products.
    regressors: Block,
    /// The leading entries of the next state.
    next: Block,
    classification: Classification,
    scratch: Vec<f64>,
}

impl RolledBatch<'_> {
    fn state_block(&self) -> &Block {
        if self.system.rollout == Rollout::Relift {
            &self.z
        } else {
            &self.regressors
        }
    }

    fn state_block_mut(&mut self) -> &mut Block {
        if self.system.rollout == Rollout::Relift {
            &mut self.z
        } else {
            &mut self.regressors
        }
    }

    fn load_inputs(&mut self, inputs: &Block) {
        let first = self.system.model.lift.features();
        for j in 0..inputs.rows() {
            self.regressors
                .row_mut(first + j)
                .copy_from_slice(inputs.row(j));
        }
    }

    /// Fills `next`, once the inputs are among the regressors.
    fn predict(&mut self) {
        let Rolled {
            model,
            rollout,
            projects,
            ..
        } = self.system;
        if *rollout == Rollout::Relift {
            model
                .lift
                .apply(&self.z, &mut self.regressors, &mut self.classification);
        }
        model.lift.multiply_inputs(&mut self.regressors);
        model.predict(&self.regressors, &mut self.next, &mut self.scratch);
        if *rollout == Rollout::Relift {
            model.read_out(&mut self.next, model.lift.embedding.states);
        }
        if *projects {
            for lane in 0..self.next.lanes() {
                self.scratch.splice(.., self.next.lane(lane));
                simplex::project(&mut self.scratch);
                self.next.set_lane(lane, self.scratch.iter().copied());
            }
        }
    }

    fn advance(&mut self) {
        self.predict();
        let lift = &self.system.model.lift;
        if self.system.rollout == Rollout::Relift {
            lift.embedding
                .shift(&mut self.z, &self.next, &self.regressors, lift.features());
            return;
        }
        for i in 0..lift.features() {
            self.regressors.row_mut(i).copy_from_slice(self.next.row(i));
        }
    }

    fn take_in(&mut self, measured: Option<&Block>) {
        let Some(measured) = measured else { return };
        for (j, [mean, deviation]) in self.system.read_out.iter().enumerate() {
            for (entry, value) in self
                .state_block_mut()
                .row_mut(j)
                .iter_mut()
                .zip(measured.row(j))
            {
                if !value.is_nan() {
                    *entry = (value - mean) / deviation;
                }
            }
        }
    }
}

impl Batch for RolledBatch<'_> {
    fn set_lanes(&mut self, lanes: usize) {
        self.z.set_lanes(lanes);
        self.regressors.set_lanes(lanes);
    }

    fn state(&self, lane: usize) -> Vec<f64> {
        self.state_block()
            .lane(lane)
            .take(self.system.order())
            .collect()
    }

    fn set_state(&mut self, lane: usize, state: &[f64]) {
        self.state_block_mut().set_lane(lane, state.iter().copied());
    }

    fn estimate(&mut self, data: &Data, windows: &[Range<usize>]) {
        let lift = &self.system.model.lift;
        let last_rows: Vec<usize> = windows.iter().map(|window| window.end - 1).collect();
        self.set_lanes(windows.len());
        lift.embedding.gather(data, &last_rows, &mut self.z);
        if self.system.rollout == Rollout::Lifted {
            lift.apply(&self.z, &mut self.regressors, &mut self.classification);
        }
        if !self.system.immediate {
            lift.embedding
                .gather_inputs(data, &last_rows, &mut self.regressors, lift.features());
            self.advance();
        }
    }

    fn output(&mut self, inputs: &Block, outputs: &mut Block) {
        if self.system.immediate {
            self.load_inputs(inputs);
            self.predict();
        }
        let source = if self.system.immediate {
            &self.next
        } else {
            self.state_block()
        };
        outputs.set_lanes(source.lanes());
        for (j, [mean, deviation]) in self.system.read_out.iter().enumerate() {
            for (output, entry) in outputs.row_mut(j).iter_mut().zip(source.row(j)) {
                *output = mean + deviation * entry;
            }
        }
    }

    fn step(&mut self, inputs: &Block, measured: Option<&Block>) {
        self.load_inputs(inputs);
        if self.system.immediate {
            self.advance();
            self.take_in(measured);
        } else {
            self.take_in(measured);
            self.advance();
        }
    }
}
