//! What a record shows of a control loop: feedback, and a plant that needs it to stay bounded.

use std::ops::Range;

use super::history::{Place, Regressors, Signal, windows};
use super::regression::{BLOCKS, Comparison, LEAST_RIDGE, Moments, chance_above};
use super::{FALSE_ALARMS, FEWEST_SAMPLES, MOST_SIGNALS};
use crate::numerics::{Data, Matrix, statistics};

/// The outputs must predict this share of what an input's own history does not.
const LEAST_REACTION: f64 = 0.001;
/// The test's level leaves room for an input that its history does not quite whiten.
const NOMINAL_LEVEL: f64 = FALSE_ALARMS / 5.0;
/// An input that its history predicts to this share of its variance leaves only rounding.
const PREDICTABLE: f64 = 1e-6;
/// One that it predicts to this share is smooth. Any filter of such an input then adds a little
/// to the few windows of its history, so the outputs must add more.
const SMOOTH: f64 = 0.02;
const LEAST_SMOOTH_REACTION: f64 = 0.03;
/// No controller holds a mode that turns faster than this many radians in a row. An
/// autoregression may well put roots there, where the data has no power.
const FASTEST_TURN: f64 = 0.7;
/// Present outputs that explain this share of the rest are tied to the input.
const TIED: f64 = 0.96;
/// A pole counts as unstable only if it would grow by this factor within one stretch.
pub(super) const VISIBLE_GROWTH: f64 = 1000.0;

/// The signals of the training and the held-out data together.
pub(super) struct Record<'a> {
    data: &'a Data,
    outputs: Vec<Signal>,
    inputs: Vec<Signal>,
}

/// The commanded inputs that depend on the outputs, by position.
#[derive(Debug, Default)]
pub(super) struct Feedback {
    /// They react to past outputs.
    pub reacting: Vec<usize>,
    /// They move in lockstep with the same row's outputs.
    pub tied: Vec<usize>,
}

impl<'a> Record<'a> {
    pub fn of(data: &'a Data) -> Record<'a> {
        let (outputs, inputs) = data.columns.split_at(data.layout.states.len());
        let signals = |columns: &[Vec<f64>]| {
            let first = columns.iter().take(MOST_SIGNALS);
            first.map(|column| Signal::standardized(column)).collect()
        };
        Record {
            data,
            outputs: signals(outputs),
            inputs: signals(inputs),
        }
    }

    /// Granger's test. In open loop, past outputs tell only of older inputs, and the `simulated`
    /// outputs, which depend on nothing else, tell the same.
    pub fn feedback(&self, simulated: &[Signal]) -> Feedback {
        let mut feedback = Feedback::default();
        let places = Place::among(self.data, |place| place.age() > 0);
        let commands = self.data.layout.commands().len().min(self.inputs.len());
        if commands == 0 || places.len() < FEWEST_SAMPLES {
            return feedback;
        }
        // At most 240 regressors, and a tenth of the rows.
        let signals = self.inputs.len() + 2 * self.outputs.len();
        let each = ((places.len() / 10).min(240) / signals).max(1);
        let first = |mut windows: Vec<Range<usize>>, count: usize| {
            windows.truncate(count);
            windows
        };
        let of_inputs = first(windows(1..200, 1.15), each);
        // Held inputs leave the reaction spread over single lags, which wide windows would blur.
        let of_outputs = first(windows(1..17, 1.3), each);

        let mut regressors = Regressors::default();
        let targets = regressors.add_present(&self.inputs[..commands]);
        let history = regressors.add(&self.inputs, &of_inputs);
        let echoes = regressors.add(simulated.iter().take(MOST_SIGNALS), &of_outputs);
        let past = regressors.add(&self.outputs, &of_outputs);
        let present = regressors.add_present(&self.outputs);
        let moments = Moments::of(&regressors, &places);
        let base: Vec<usize> = std::iter::once(0).chain(history).chain(echoes).collect();
        let with_past: Vec<usize> = base.iter().copied().chain(past.clone()).collect();
        for (input, target) in targets.enumerate() {
            let comparison = |base, added: &Range<usize>| Comparison {
                target,
                base,
                added: added.clone(),
                ridge: LEAST_RIDGE,
            };
            let level = NOMINAL_LEVEL / commands as f64;
            let reaction = comparison(&base, &past);
            let least = match moments.gain(&reaction).before {
                ..PREDICTABLE => continue,
                ..SMOOTH => LEAST_SMOOTH_REACTION,
                _ => LEAST_REACTION,
            };
            let score = moments.score(&regressors, &places, &reaction);
            if score.is_some_and(|score| score.chance < level && score.share >= least) {
                feedback.reacting.push(input);
            }
            let tie = moments.gain(&comparison(&with_past, &present));
            if tie.before > PREDICTABLE && tie.chance < level && tie.share() >= TIED {
                feedback.tied.push(input);
            }
        }
        feedback
    }

    /// The modulus of a pole that lies outside the unit circle beyond chance, if there is one.
    ///
    /// A long autoregression with inputs keeps a plant's unstable poles, whatever the noise and
    /// the controller. Its uncertainty comes from leaving out one block at a time.
    pub fn unstable_pole(&self) -> Option<f64> {
        let outputs = self.outputs.len();
        let span = (80 / outputs)
            .min(40)
            .min(self.data.longest_piece() / 8)
            .max(1);
        let is_whole = |place: Place| place.age() >= span && self.data.is_complete(place.row);
        let places = Place::among(self.data, is_whole);
        let lags = windows(1..span + 1, 1.4);
        let mut regressors = Regressors::default();
        let targets = regressors.add_present(&self.outputs);
        let past = regressors.add(&self.outputs, &lags);
        let driving = regressors.add(&self.inputs, &lags);
        if places.len() < 4 * regressors.count() {
            return None;
        }
        let moments = Moments::of(&regressors, &places);
        let columns: Vec<usize> = past.chain(driving).chain([0]).collect();
        let mut radii = Vec::new();
        for left_out in 0..BLOCKS {
            let fitted =
                moments.coefficients(Some(left_out), &columns, targets.clone(), |_| LEAST_RIDGE);
            let roots = companion(&fitted?, &lags).eigenvalues().ok()?;
            let slow = roots.iter().find(|root| root.arg().abs() < FASTEST_TURN);
            radii.push(slow.map_or(0.0, |root| root.norm()));
        }
        let radius = statistics::mean(&radii);
        let jackknife = (BLOCKS - 1) as f64 / (BLOCKS as f64).sqrt();
        let error = statistics::deviation(&radii)? * jackknife;
        let is_real = chance_above((radius - 1.0) / error, BLOCKS) < FALSE_ALARMS;
        (is_real && radius.powf(self.data.longest_piece() as f64) > VISIBLE_GROWTH)
            .then_some(radius)
    }
}

/// The transition matrix of an autoregression. `fitted` has a column for each output, and begins
/// with a row for each window of each output.
fn companion(fitted: &Matrix, windows: &[Range<usize>]) -> Matrix {
    let outputs = fitted.cols();
    let span = windows.last().map_or(0, |lags| lags.end - 1);
    let size = outputs * span;
    let mut matrix = Matrix::from_fn(size, size, |i, j| f64::from(i == j + outputs));
    for source in 0..outputs {
        for (w, lags) in windows.iter().enumerate() {
            let weights = fitted.row(source * windows.len() + w);
            for lag in lags.clone() {
                for (target, weight) in weights.iter().enumerate() {
                    matrix[(target, (lag - 1) * outputs + source)] = weight / lags.len() as f64;
                }
            }
        }
    }
    matrix
}
