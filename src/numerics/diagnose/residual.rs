//! What explains one output's residual: the inputs, its own past, or nothing.

use std::ops::Range;

use super::correlation::Centered;
use super::history::{Place, Regressors, Signal, windows};
use super::regression::{Comparison, Gain, LEAST_RIDGE, Moments};
use super::{FALSE_ALARMS, MOST_SIGNALS};
use crate::numerics::Data;

/// A cause must explain this share of the squared error, so that its cure removes a tenth of it.
pub(super) const MATERIAL: f64 = 0.2;
/// The same under feedback, for the share of what the residual's own past leaves.
const MATERIAL_IN_A_LOOP: f64 = 0.1;
/// Penalties to try: long records bear many regressors, and short ones few.
const RIDGES: [f64; 3] = [1e-8, 1e-4, 3e-2];
/// The furthest lag, in rows.
const LONGEST_MEMORY: usize = 2000;
/// A simpler cause is named if it explains this much of what the best does.
const NEARLY: f64 = 0.7;

/// A family of regressors, simplest first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// The history of this input.
    Input(usize),
    /// The histories of all inputs.
    Inputs,
    /// Those of this input, its magnitude, its square and its cube.
    Curvature(usize),
    /// Those of the predicted output and its powers.
    Level,
    /// That of the direction in which the predicted output moves.
    Direction,
    /// Those of the predicted output times each input.
    Products,
}

/// What the inputs explain of a residual, beyond chance.
#[derive(Debug, Clone, Copy)]
pub(super) struct Structure {
    pub cause: Cause,
    pub share: f64,
    pub is_material: bool,
}

/// How a residual that is not white behaves. Times are in rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Colour {
    /// Most of it is this constant, in the output's unit.
    Offset(f64),
    Oscillation {
        period: usize,
    },
    Drift {
        time_scale: usize,
    },
}

/// The errors of one output on held-out data.
pub(super) struct Residual {
    /// With unit mean square. Its mean stays, since the fit counts an offset too.
    signal: Signal,
    rmse: f64,
    places: Vec<Place>,
    pub centered: Centered,
    /// The lags that are looked at.
    memory: usize,
    growth: f64,
}

impl Residual {
    /// `errors` are NaN where there is none.
    pub fn new(data: &Data, errors: &[f64], rmse: f64) -> Residual {
        let places = Place::among(data, |place| !errors[place.row].is_nan());
        let oldest = places.iter().map(|place| place.age()).max().unwrap_or(0);
        let scored = errors.iter().filter(|error| !error.is_nan()).count();
        Residual {
            signal: Signal::scaled(errors, [0.0, rmse]),
            rmse,
            centered: Centered::new(errors),
            memory: (scored / 16).min(oldest).clamp(3, LONGEST_MEMORY),
            growth: if places.len() < 1000 { 1.6 } else { 1.25 },
            places,
        }
    }

    /// The residual as column 1, then its own past.
    fn with_past(&self) -> (Regressors<'_>, Range<usize>) {
        let mut regressors = Regressors::default();
        regressors.add_present([&self.signal]);
        let past = regressors.add([&self.signal], &windows(1..self.memory, 1.4));
        (regressors, past)
    }

    /// What its own past explains.
    pub fn persistence(&self) -> Gain {
        let (regressors, past) = self.with_past();
        Moments::of(&regressors, &self.places).gain(&Comparison {
            target: 1,
            base: &[],
            added: past,
            ridge: LEAST_RIDGE,
        })
    }

    /// Whether even a plain look finds it white. In a short record the test may miss what is obvious.
    pub fn looks_white(&self) -> bool {
        let first = self.centered.correlation(&self.centered, &self.places, 1);
        first.powi(2) < 2.0 * MATERIAL && self.mean().powi(2) < 2.0 * MATERIAL
    }

    fn mean(&self) -> f64 {
        let values = self.places.iter().map(|at| self.signal.values[at.row]);
        values.sum::<f64>() / self.places.len() as f64
    }

    pub fn colour(&self) -> Colour {
        let mean = self.mean();
        if mean * mean > 0.5 {
            return Colour::Offset(mean * self.rmse);
        }
        let correlation = |lag: usize| self.centered.correlation(&self.centered, &self.places, lag);
        let lags = windows(1..4 * self.memory, 1.1);
        let curve: Vec<f64> = lags.iter().map(|lags| correlation(lags.start)).collect();
        let strongest = curve.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
        if let Some(trough) = curve.iter().position(|&x| x < -0.6 * strongest) {
            let falling = curve[trough..].windows(2).take_while(|x| x[1] < x[0]);
            let period = 2 * lags[trough + falling.count()].start;
            return Colour::Oscillation { period };
        }
        let faded = curve
            .iter()
            .position(|&x| x < strongest / std::f64::consts::E);
        Colour::Drift {
            time_scale: lags[faded.unwrap_or(lags.len() - 1)].start,
        }
    }

    /// The simplest cause among the inputs that explains about as much as any.
    pub fn structure(
        &self,
        inputs: &[Signal],
        predicted: Option<&Signal>,
        has_feedback: bool,
    ) -> Option<Structure> {
        let inputs = &inputs[..inputs.len().min(MOST_SIGNALS)];
        let mut causes: Vec<Cause> = (0..inputs.len()).map(Cause::Input).collect();
        causes.extend((inputs.len() > 1).then_some(Cause::Inputs));
        causes.extend((0..inputs.len()).map(Cause::Curvature));
        if predicted.is_some() && !inputs.is_empty() {
            causes.extend([Cause::Level, Cause::Direction, Cause::Products]);
        }
        let level = FALSE_ALARMS / (causes.len() * RIDGES.len()) as f64;
        let mut found = Vec::new();
        for cause in causes {
            let share = self.explained(&cause.signals(inputs, predicted), has_feedback, level);
            found.extend(share.map(|share| (cause, share)));
        }
        let most = found.iter().map(|found| found.1).fold(0.0, f64::max);
        let (cause, _) = found.into_iter().find(|found| found.1 >= NEARLY * most)?;
        let least = if has_feedback {
            MATERIAL_IN_A_LOOP
        } else {
            MATERIAL
        };
        Some(Structure {
            cause,
            share: most,
            is_material: most >= least,
        })
    }

    /// The share that the signals' histories explain, if that is beyond chance.
    fn explained(&self, signals: &[Signal], has_feedback: bool, level: f64) -> Option<f64> {
        let (mut regressors, past) = self.with_past();
        // A controller's present move answers the present error, so it explains nothing.
        let lags = usize::from(has_feedback)..self.memory;
        let growth = self.growth + 0.08 * signals.len().saturating_sub(4) as f64;
        let added = regressors.add(signals, &windows(lags, growth));
        let moments = Moments::of(&regressors, &self.places);
        let own_past: Vec<usize> = std::iter::once(0).chain(past).collect();
        let gain = |moments: &Moments, base: &[usize], ridge: f64| {
            moments.gain(&Comparison {
                target: 1,
                base,
                added: added.clone(),
                ridge,
            })
        };
        // Two slow signals always look related. Beyond the residual's own past they do not.
        let beyond_past = RIDGES.map(|ridge| gain(&moments, &own_past, ridge));
        if !beyond_past.iter().any(|gain| gain.chance < level) {
            return None;
        }
        let shares = if has_feedback {
            // In a loop the inputs echo every disturbance, which only the own past rules out.
            beyond_past.map(Gain::share)
        } else {
            let quarters = moments.merged(4);
            let gains = RIDGES.map(|ridge| gain(&quarters, &[0], ridge));
            gains.map(|gain| gain.before.min(1.0) - gain.after)
        };
        Some(shares.into_iter().fold(0.0, f64::max))
    }

    /// The lag at which an input correlates most with it, and that correlation.
    pub fn strongest_lag(&self, input: &Signal) -> (usize, f64) {
        let input = Centered::new(&input.values);
        let lags = windows(0..self.memory, 1.1).into_iter();
        let at = |lag: usize| (lag, self.centered.correlation(&input, &self.places, lag));
        let all = lags.map(|lags| at(lags.start));
        all.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))
            .unwrap_or_default()
    }

    pub fn places(&self) -> &[Place] {
        &self.places
    }
}

impl Cause {
    fn signals(self, inputs: &[Signal], predicted: Option<&Signal>) -> Vec<Signal> {
        let power = |signal: &Signal, power: i32| signal.mapped(|_, x| x.powi(power));
        let curved = |signal: &Signal| {
            let mut signals: Vec<Signal> = (1..=3).map(|n| power(signal, n)).collect();
            signals.push(signal.mapped(|_, x| x.abs()));
            signals
        };
        match (self, predicted) {
            (Cause::Input(j), _) => vec![power(&inputs[j], 1)],
            (Cause::Inputs, _) => inputs.iter().map(|input| power(input, 1)).collect(),
            (Cause::Curvature(j), _) => curved(&inputs[j]),
            (_, None) => Vec::new(),
            (Cause::Level, Some(output)) => curved(output),
            (Cause::Direction, Some(output)) => {
                let direction = |k: usize, x: f64| (x - output.values[k.max(1) - 1]).signum();
                vec![output.mapped(direction), power(output, 1)]
            }
            (Cause::Products, Some(output)) => {
                let times = |input: &Signal| input.mapped(|k, x| x * output.values[k]);
                let products = inputs.iter().map(times);
                products.chain([power(output, 1)]).collect()
            }
        }
    }
}
