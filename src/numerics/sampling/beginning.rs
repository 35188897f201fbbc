//! Where an experiment on a model begins, and whether the model may be driven in open loop at all.

use super::Selection;
use crate::error::{Result, bail, ensure, error};
use crate::numerics::limits::Ranges;
use crate::numerics::model::{OperatingPoint, Single, StateSpace};
use crate::numerics::{Data, Model, Streams};
use crate::param::Seed;
use crate::table::number;

/// How long a model is left alone, at least, to show whether it runs away.
const WATCHED_STEPS: usize = 2000;
/// The push that it is given first, as a share of half each output's training range.
const NUDGE: f64 = 0.1;
const SETTLING_ROUNDS: usize = 1000;
const SETTLING_STEPS: usize = 100;
/// Outputs that move by less in a round, as a share of half their training range, have settled.
const SETTLED: f64 = 1e-9;

/// All that a trajectory continues from.
#[derive(Clone)]
pub(super) struct Past {
    /// For each column, the rows that delay lines need, and then the present one.
    pub rows: Vec<Vec<f64>>,
    /// A model's state at the present row.
    pub state: Vec<f64>,
    /// The commands in force, if known.
    pub commands: Option<Vec<f64>>,
}

impl Past {
    /// After `row` has stood still for `history` rows.
    pub fn standing(row: &[f64], history: usize) -> Past {
        Past {
            rows: row.iter().map(|&value| vec![value; history + 1]).collect(),
            state: Vec::new(),
            commands: None,
        }
    }
}

/// The ways in which an experiment on one model can begin.
pub(super) struct Beginnings<'a> {
    pub options: &'a Selection,
    pub model: &'a Model,
    pub equations: &'a dyn StateSpace,
    pub point: OperatingPoint,
    /// Rows before the start, for delay lines.
    pub history: usize,
}

impl Beginnings<'_> {
    /// The beginning that the options ask for.
    pub fn chosen(&self, ranges: &Ranges, given: Option<&Data>, seed: &Seed) -> Result<Past> {
        if self.options.resume {
            return self.end_of(given);
        }
        let rest = self.options.rest_commands(&self.model.layout)?;
        let Some(start) = &self.options.start else {
            return Ok(self.at_rest(rest, ranges));
        };
        let sampler = start.sampler(self.model.layout.states.len())?;
        let outputs = sampler(&mut Streams::new(seed, "starts").stream(0));
        let mut inputs = self.model.input_means.clone();
        if let Some(rest) = &rest {
            inputs[..rest.len()].copy_from_slice(rest);
        }
        Ok(Past {
            state: self.equations.resting(&outputs, &inputs),
            commands: rest,
            ..Past::standing(&[outputs, inputs].concat(), self.history)
        })
    }

    /// The steady state under `commands`, or else under those of the operating point, within limits.
    fn at_rest(&self, commands: Option<Vec<f64>>, ranges: &Ranges) -> Past {
        let commands = commands.unwrap_or_else(|| {
            let limited = self.point.inputs.iter().zip(&ranges.inputs);
            limited
                .map(|(u, &[low, high])| u.clamp(low, high))
                .collect()
        });
        let inputs = [&commands, &self.point.inputs[commands.len()..]].concat();
        let mut single = Single::new(self.equations, inputs.len(), &self.point.state);
        if inputs != self.point.inputs {
            self.settle(&mut single, &inputs);
        }
        Past {
            state: single.state(),
            commands: Some(commands),
            ..Past::standing(&[single.output(&inputs), inputs].concat(), self.history)
        }
    }

    fn settle(&self, single: &mut Single, inputs: &[f64]) {
        let sizes = self.model.half_ranges();
        let mut before = single.output(inputs);
        for round in 0..SETTLING_ROUNDS {
            for _ in 0..SETTLING_STEPS {
                single.step(inputs, None);
            }
            let now = single.output(inputs);
            let is_still = (0..now.len()).all(|j| (now[j] - before[j]).abs() <= SETTLED * sizes[j]);
            // Nothing moves until the dead time has passed.
            if is_still && round * SETTLING_STEPS >= self.equations.order() {
                break;
            }
            before = now;
        }
    }

    /// The last row of `given`.
    fn end_of(&self, given: Option<&Data>) -> Result<Past> {
        let data = given.ok_or_else(|| error!("`resume` needs `given` data to continue from"))?;
        let needed = self.history.max(self.equations.least_history()) + 1;
        let Some(piece) = data.pieces.iter().rfind(|piece| piece.rows >= needed) else {
            bail!(Data: "`resume` needs {needed} rows in a row, and `given` has no such stretch");
        };
        let last = piece.range().end - 1;
        let mut batch = self.equations.batch(1);
        batch.estimate(data, std::slice::from_ref(&(piece.start..last)));
        let inputs = &data.columns[data.layout.states.len()..];
        let commands = &inputs[..self.model.layout.commands().len()];
        let tail = |column: &Vec<f64>| column[last - self.history..=last].to_vec();
        Ok(Past {
            rows: data.columns.iter().map(tail).collect(),
            state: batch.state(0),
            commands: Some(commands.iter().map(|column| column[last]).collect()),
        })
    }

    /// Refuses a model whose operating point is unstable, unless a run from there stays within the
    /// `trusted` range of each output, as on a limit cycle or in another well.
    pub fn ensure_stable(&self, trusted: &[[f64; 2]]) -> Result<()> {
        if self.options.allow_unstable || ![-NUDGE, NUDGE].iter().any(|&x| self.strays(x, trusted))
        {
            return Ok(());
        }
        let slopes = self
            .equations
            .derivatives(&self.point.state, &self.point.inputs);
        let radius = slopes.a.spectral_radius()?;
        // An integrator that is fitted a little beyond 1 drifts, but does not run away.
        ensure!(
            radius.powf(self.watched_steps() as f64) < 2.0,
            "the model is unstable: it has a pole of modulus {}, and runs away when its inputs are \
            held. An open-loop plan is not safe to play; excite the plant under feedback, or give \
            `allow_unstable: true` if the plant is known to be stable",
            number(radius, Some(5))
        );
        Ok(())
    }

    fn watched_steps(&self) -> usize {
        WATCHED_STEPS.max(self.options.steps())
    }

    /// Whether a free run leaves the trusted range after a nudge, with the inputs held.
    fn strays(&self, nudge: f64, trusted: &[[f64; 2]]) -> bool {
        let OperatingPoint {
            inputs, outputs, ..
        } = &self.point;
        let sizes = self.model.half_ranges();
        let nudged: Vec<f64> = (0..outputs.len())
            .map(|j| outputs[j] + nudge * sizes[j])
            .collect();
        let state = self.equations.resting(&nudged, inputs);
        let mut single = Single::new(self.equations, inputs.len(), &state);
        (0..self.watched_steps()).any(|_| {
            single.step(inputs, None);
            let outputs = single.output(inputs);
            let mut checked = outputs.iter().zip(trusted);
            checked.any(|(output, &[low, high])| !(low..=high).contains(output))
        })
    }
}
