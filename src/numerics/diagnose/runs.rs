//! A model's predictions of every row of a data set.

use super::history::center_and_spread;
use crate::error::Result;
use crate::numerics::Data;
use crate::numerics::evaluate::roll::{Start, free_starts, roll};
use crate::numerics::model::{Single, StateSpace};

/// Free runs that move together.
const LANES: usize = 64;
/// An error this many times the largest reading is a divergence.
const DIVERGED: f64 = crate::numerics::evaluate::DIVERGED;

/// Predictions, row for row with the data.
pub(super) struct Runs {
    /// For each output: NaN in the rows that set the state, infinite once it has overflowed.
    pub predicted: Vec<Vec<f64>>,
    /// How many steps after the last measurement each row is; 0 where it sets the state.
    pub ahead: Vec<usize>,
}

/// One output's errors, in its own unit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Accuracy {
    pub samples: usize,
    pub rmse: f64,
    /// The standard deviation of the readings that were predicted.
    pub spread: f64,
    pub fit: f64,
}

impl Runs {
    /// Runs freely over each stretch, or for `horizon` steps at a time.
    pub fn of(
        system: &dyn StateSpace,
        data: &Data,
        warmup: Option<usize>,
        horizon: Option<usize>,
    ) -> Result<Runs> {
        let rows = data.columns[0].len();
        let mut runs = Runs {
            predicted: vec![vec![f64::NAN; rows]; system.outputs()],
            ahead: vec![0; rows],
        };
        let mut starts = free_starts(system, data, warmup)?;
        if let Some(horizon) = horizon {
            for start in &starts {
                runs.restart(system, data, start, horizon);
            }
            return Ok(runs);
        }
        starts.sort_by_key(|start| std::cmp::Reverse(start.steps));
        for starts in starts.chunks(LANES) {
            roll(system, data, starts, |step, rows, outputs| {
                for (lane, &row) in rows.iter().enumerate() {
                    runs.set(row, step, outputs.lane(lane));
                }
            });
        }
        Ok(runs)
    }

    fn set(&mut self, row: usize, ahead: usize, outputs: impl IntoIterator<Item = f64>) {
        self.ahead[row] = ahead;
        for (column, output) in self.predicted.iter_mut().zip(outputs) {
            column[row] = if output.is_nan() {
                f64::INFINITY
            } else {
                output
            };
        }
    }

    /// An observer takes every measurement in, and a free copy takes its state now and then.
    fn restart(&mut self, system: &dyn StateSpace, data: &Data, start: &Start, horizon: usize) {
        let (outputs, inputs) = data.columns.split_at(system.outputs());
        let at = |columns: &[Vec<f64>], row: usize| -> Vec<f64> {
            columns.iter().map(|column| column[row]).collect()
        };
        let copy = || Single::new(system, inputs.len(), &vec![0.0; system.order()]);
        let mut observer = copy();
        let mut free = copy();
        let window = std::slice::from_ref(&start.window);
        observer.batch.estimate(data, window);
        for (step, row) in start.predicted().enumerate() {
            if step % horizon == 0 {
                free.batch.set_state(0, &observer.state());
            }
            let inputs = at(inputs, row);
            self.set(row, step % horizon + 1, free.output(&inputs));
            free.step(&inputs, None);
            observer.step(&inputs, Some(&at(outputs, row)));
        }
    }

    /// Measured minus predicted; NaN where either is missing.
    pub fn residual(&self, data: &Data, output: usize) -> Vec<f64> {
        let pairs = data.columns[output].iter().zip(&self.predicted[output]);
        pairs.map(|(measured, model)| measured - model).collect()
    }

    pub fn accuracy(&self, data: &Data, output: usize) -> Accuracy {
        let residual = self.residual(data, output);
        let pairs = data.columns[output].iter().zip(&residual);
        let scored = pairs.filter(|(_, error)| !error.is_nan());
        let samples = scored.clone().count();
        let [_, spread] = center_and_spread(scored.clone().map(|(&measured, _)| measured));
        let mut squares = 0.0;
        let mut largest_error: f64 = 0.0;
        let mut largest_reading: f64 = 0.0;
        for (measured, error) in scored {
            squares += error * error;
            largest_error = largest_error.max(error.abs());
            largest_reading = largest_reading.max(measured.abs());
        }
        let has_diverged = largest_reading > 0.0 && largest_error > DIVERGED * largest_reading;
        let rmse = match has_diverged {
            true => f64::INFINITY,
            false => (squares / samples as f64).sqrt(),
        };
        let is_exact = samples > 0 && largest_error <= 1e-10 * largest_reading;
        let fit = match is_exact && spread == 0.0 {
            true => 100.0,
            false => 100.0 * (1.0 - rmse / spread),
        };
        Accuracy {
            samples,
            rmse,
            spread,
            fit,
        }
    }
}
