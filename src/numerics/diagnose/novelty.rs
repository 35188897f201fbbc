//! Do the held-out inputs excite what the training inputs did not?
//!
//! The data-quality certificate is the least eigenvalue of the regressors' moments. Here the
//! regressors are the inputs' history, and that eigenvalue is taken relative to the held-out
//! moments, so that only directions which the model is asked about count.

use super::MOST_SIGNALS;
use super::history::{Place, Regressors, Signal, center_and_spread, windows};
use super::regression::Moments;
use crate::numerics::{Data, Matrix};

/// A direction is new if the held-out data puts this many times the training energy into it.
const NEW: f64 = 30.0;
/// Energy below this share of an input's variance counts as none.
const FLOOR: f64 = 1e-3;
/// A value is beyond the training range if it leaves it by this share of its width.
const MARGIN: f64 = 0.1;

/// How the held-out inputs differ from the training inputs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Gap {
    /// This input moves faster.
    Faster(usize),
    /// This input moves further, or more slowly.
    Wider(usize),
    /// This input has frequencies between those of training.
    Richer(usize),
    /// Inputs that moved together now move apart.
    Apart,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Excitation {
    /// The largest ratio of held-out to training energy, over all directions.
    pub ratio: f64,
    pub gap: Option<Gap>,
}

/// A column that leaves its training range where the errors are large.
#[derive(Debug, Clone, Copy)]
pub(super) struct Excursion {
    pub column: usize,
    pub trained: [f64; 2],
    pub reached: [f64; 2],
}

impl Excitation {
    /// `None` if there are no inputs.
    pub fn of(training: &Data, held_out: &Data) -> Option<Excitation> {
        let first = training.layout.states.len();
        let inputs = training.layout.inputs.len().min(MOST_SIGNALS);
        let shortest = [training, held_out].map(|data| data.rows() as usize / 8);
        let memory = shortest[0].min(shortest[1]).clamp(2, 64);
        let lags = windows(0..memory, 1.5);
        let scaling = |column: usize| {
            let both = training.columns[column]
                .iter()
                .chain(&held_out.columns[column]);
            let [center, _] = center_and_spread(training.columns[column].iter().copied());
            [center, center_and_spread(both.copied())[1]]
        };
        let scalings: Vec<[f64; 2]> = (first..first + inputs).map(scaling).collect();
        let [trained, asked] = [training, held_out].map(|data| {
            let columns = data.columns[first..].iter().zip(&scalings);
            let signals: Vec<Signal> = columns
                .map(|(column, &scaling)| Signal::scaled(column, scaling))
                .collect();
            let mut regressors = Regressors::default();
            let history = regressors.add(&signals, &lags);
            Moments::of(&regressors, &Place::among(data, |_| true)).means(history)
        });

        let own = |moments: &Matrix, input: usize| {
            let columns = input * lags.len()..(input + 1) * lags.len();
            moments.part(columns.clone(), columns)
        };
        let alone = |input| {
            (
                input,
                largest_ratio(&own(&asked, input), &own(&trained, input)),
            )
        };
        let (input, most) = (0..inputs).map(alone).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let ratio = largest_ratio(&asked, &trained);
        let gap = if most > NEW {
            Some(gap_of(input, &own(&asked, input), &own(&trained, input)))
        } else {
            (ratio > NEW).then_some(Gap::Apart)
        };
        Some(Excitation { ratio, gap })
    }
}

/// The largest generalized eigenvalue.
fn largest_ratio(asked: &Matrix, trained: &Matrix) -> f64 {
    let floored = trained.plus(FLOOR, &Matrix::identity(trained.rows()));
    let Some(factor) = floored.cholesky() else {
        return 0.0;
    };
    let whitened = factor.solve_upper_t(&factor.solve_upper_t(asked).transposed());
    let eigenvalues = whitened.symmetric_eigenvalues().unwrap_or_default();
    eigenvalues.last().copied().unwrap_or(0.0)
}

/// The moments are those of one input's history, which begins with its present and last value.
fn gap_of(input: usize, asked: &Matrix, trained: &Matrix) -> Gap {
    let level = |moments: &Matrix| moments[(0, 0)];
    let change = |moments: &Matrix| moments[(0, 0)] + moments[(1, 1)] - 2.0 * moments[(0, 1)];
    let wider = level(asked) / (level(trained) + FLOOR);
    let faster = change(asked) / (change(trained) + FLOOR);
    if wider > 4.0 && faster < 4.0 * wider {
        Gap::Wider(input)
    } else if faster > 4.0 {
        Gap::Faster(input)
    } else {
        Gap::Richer(input)
    }
}

impl Excursion {
    /// Looks at one column's `values`, of which training covered the range `trained`.
    pub fn of(column: usize, trained: [f64; 2], values: &[f64], errors: &[f64]) -> Option<Self> {
        let [low, high] = trained;
        let margin = MARGIN * (high - low);
        let mut reached = [f64::INFINITY, f64::NEG_INFINITY];
        // Inside the range, and beyond it.
        let mut counts = [0.0; 2];
        let mut squares = [0.0; 2];
        for (&value, error) in values.iter().zip(errors).filter(|pair| !pair.1.is_nan()) {
            let side = usize::from(value < low - margin || value > high + margin);
            counts[side] += 1.0;
            squares[side] += error * error;
            reached = [reached[0].min(value), reached[1].max(value)];
        }
        let is_mostly_beyond = counts[1] > 4.0 * counts[0];
        let is_worse_beyond = squares[1] * counts[0] >= 3.0 * squares[0] * counts[1];
        let is_material = counts[1] > 0.0 && squares[1] >= 0.5 * squares[0];
        (is_mostly_beyond || is_worse_beyond && is_material).then_some(Excursion {
            column,
            trained,
            reached,
        })
    }
}
