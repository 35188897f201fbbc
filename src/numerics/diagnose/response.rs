//! Step and frequency responses at the operating point, with their uncertainty.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Doubt;
use super::linear::{Grid, Linear, Samples};
use crate::error::Result;
use crate::numerics::Model;

/// The most states, and the most inputs and outputs, whose responses are worked out.
const MOST_STATES: usize = 200;
const MOST_COLUMNS: usize = 8;
/// The share of its gain within which a response has settled.
const SETTLED: f64 = 0.05;
/// Values with their standard deviations, which are empty where they are not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimates {
    pub values: Vec<f64>,
    pub deviations: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub value: f64,
    pub deviation: Option<f64>,
}

/// How one output answers one input. Times are in rows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Response {
    pub output: usize,
    pub input: usize,
    pub times: Vec<usize>,
    pub step: Estimates,
    pub magnitude: Estimates,
    /// In degrees, unwrapped.
    pub phase: Estimates,
    /// `None` if the response does not settle.
    pub gain: Option<Estimate>,
    /// If the response ends as a ramp: its change in each row.
    pub slope: Option<Estimate>,
    /// Those of the first-order lag that passes 28% and 63% of the gain at the same times.
    pub time_constant: Option<Estimate>,
    pub dead_time: Option<Estimate>,
    pub settling_time: Option<usize>,
    /// The peak's excess over the gain, as a share of it.
    pub overshoot: Option<f64>,
}

/// The responses of every output to every input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Responses {
    /// In cycles for each row.
    pub frequencies: Vec<f64>,
    /// By output, then by input.
    pub pairs: Vec<Response>,
    /// The outputs, then the inputs, at the operating point.
    pub operating_point: Vec<f64>,
}

impl Responses {
    /// No response is followed for more than `longest` rows: a record says nothing beyond its length.
    pub(crate) fn of(model: &Model, doubt: &Doubt, longest: usize) -> Result<Responses> {
        let point = model.operating_point()?;
        let system = Linear::of(model)?;
        let mut responses = Responses::of_linear(&system, doubt, longest)?;
        responses.operating_point = [point.outputs, point.inputs].concat();
        Ok(responses)
    }

    fn of_linear(system: &Linear, doubt: &Doubt, longest: usize) -> Result<Responses> {
        if system.a.rows() > MOST_STATES || system.b.cols() == 0 {
            return Ok(Responses::default());
        }
        let grid = Grid::of(system, longest)?;
        let own = system.sampled(&grid);
        let sample = |copy: &Linear| copy.sampled(&grid);
        let copies: Vec<Samples> = doubt.copies.par_iter().map(sample).collect();
        let mut pairs = Vec::new();
        for output in 0..system.d.rows().min(MOST_COLUMNS) {
            for (input, &delay) in system.delays.iter().enumerate().take(MOST_COLUMNS) {
                let pair = Pair {
                    output,
                    input,
                    delay,
                    own: &own,
                    copies: &copies,
                };
                let mut response = pair.step_response(&grid);
                pair.add_frequency_response(&grid.frequencies, &mut response);
                pairs.push(response);
            }
        }
        Ok(Responses {
            frequencies: grid.frequencies,
            pairs,
            operating_point: Vec::new(),
        })
    }
}

/// One entry of a system's samples, and of its copies'.
struct Pair<'a> {
    output: usize,
    input: usize,
    delay: usize,
    own: &'a Samples,
    copies: &'a [Samples],
}

impl Pair<'_> {
    /// `None` where the quantity has no value.
    fn estimate(&self, quantity: impl Fn(&Samples) -> f64) -> Option<Estimate> {
        let value = quantity(self.own);
        let deviation = Doubt::deviation(self.copies.iter().map(quantity));
        value.is_finite().then_some(Estimate { value, deviation })
    }

    fn estimates(&self, count: usize, quantity: impl Fn(&Samples, usize) -> f64) -> Estimates {
        let mut estimates = Estimates::default();
        for k in 0..count {
            let estimate = self.estimate(|samples| quantity(samples, k));
            estimates.values.push(estimate.map_or(0.0, |x| x.value));
            estimates
                .deviations
                .extend(estimate.and_then(|x| x.deviation));
        }
        if estimates.deviations.len() < count {
            estimates.deviations.clear();
        }
        estimates
    }

    fn step(&self, samples: &Samples, k: usize) -> f64 {
        samples.steps[k][(self.output, self.input)]
    }

    fn gain(&self, samples: &Samples) -> f64 {
        samples.gain[(self.output, self.input)]
    }

    fn slope(&self, samples: &Samples) -> f64 {
        samples.slope[(self.output, self.input)]
    }

    /// Whether the last quarter of the step response is a straight line.
    fn ends_straight(&self, times: &[usize]) -> bool {
        let last = times.len() - 1;
        let first = times.partition_point(|&time| 4 * time < 3 * times[last]);
        let rise = self.step(self.own, last) - self.step(self.own, first);
        let straight = self.slope(self.own) * (times[last] - times[first]) as f64;
        (rise - straight).abs() <= SETTLED * straight.abs()
    }

    /// When the response first reaches a share of its gain.
    fn time_to(&self, share: f64, samples: &Samples, times: &[usize]) -> f64 {
        let reached = |k: usize| self.step(samples, k) / self.gain(samples);
        match (0..times.len()).find(|&k| reached(k) >= share) {
            None => f64::NAN,
            Some(0) => 0.0,
            Some(k) => {
                let back = (reached(k) - share) / (reached(k) - reached(k - 1));
                times[k] as f64 - back * (times[k] - times[k - 1]) as f64
            }
        }
    }

    fn step_response(&self, grid: &Grid) -> Response {
        let times = &grid.times;
        let curve: Vec<f64> = (0..times.len()).map(|k| self.step(self.own, k)).collect();
        let peak = curve.iter().fold(0.0, |peak: f64, y| peak.max(y.abs()));
        let gain = self.gain(self.own);
        let last_beyond = |margin: f64| curve.iter().rposition(|y| (y - gain).abs() > margin);
        // An integrator need not lie between this input and this output.
        let drift = self.slope(self.own).abs() * grid.longest as f64;
        let is_ramp = grid.integrates && drift > SETTLED * peak;
        let ends_near_gain = (curve[curve.len() - 1] - gain).abs() <= 0.2 * peak;
        let settles = grid.decays && !is_ramp && ends_near_gain;
        let mut response = Response {
            output: self.output,
            input: self.input,
            ..Response::default()
        };
        if is_ramp && grid.decays && self.ends_straight(times) {
            response.slope = self.estimate(|samples| self.slope(samples));
        }
        let mut shown = times.len();
        if settles {
            response.gain = self.estimate(|samples| self.gain(samples));
            let end = times[last_beyond(0.02 * peak).unwrap_or(0)];
            shown = times.partition_point(|&time| time <= end * 3 / 2 + 5);
        }
        // A response that comes back most of the way has no time constant to speak of.
        if settles && gain != 0.0 && peak < 4.0 * gain.abs() {
            let settled = last_beyond(SETTLED * gain.abs()).map_or(0, |k| k + 1);
            response.settling_time = times.get(settled).map(|time| time + self.delay);
            let furthest = curve.iter().map(|y| y / gain).fold(1.0, f64::max);
            response.overshoot = Some(furthest - 1.0);
            // A first-order lag reaches these shares after a third of its time constant, and after all.
            let late = |samples: &Samples| self.time_to(0.6321, samples, times);
            let lag =
                |samples: &Samples| 1.5 * (late(samples) - self.time_to(0.2835, samples, times));
            let wait = |samples: &Samples| (late(samples) - lag(samples)).max(0.0);
            response.time_constant = self.estimate(lag);
            response.dead_time = self.estimate(|samples| self.delay as f64 + wait(samples));
        }
        response.times = times[..shown].iter().map(|t| t + self.delay).collect();
        response.step = self.estimates(shown, |samples, k| self.step(samples, k));
        response
    }

    fn add_frequency_response(&self, frequencies: &[f64], response: &mut Response) {
        let at = |samples: &Samples, k: usize| samples.frequency[k][(self.output, self.input)];
        let count = frequencies.len();
        response.magnitude = self.estimates(count, |samples, k| at(samples, k).norm());
        // Angles are taken from the model's own, so that a copy never wraps round.
        response.phase = self.estimates(count, |samples, k| {
            (at(samples, k) * at(self.own, k).conj()).arg().to_degrees()
        });
        // A negative gain starts at -180 degrees, as a lag.
        let mut angle = -90.0;
        for (k, phase) in response.phase.values.iter_mut().enumerate() {
            let turn = at(self.own, k).arg().to_degrees() - angle;
            angle += turn - 360.0 * (turn / 360.0).round();
            *phase = angle - 360.0 * frequencies[k] * self.delay as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use faer::c64;

    use super::*;
    use crate::numerics::Matrix;

    #[test]
    fn an_integrator_has_a_slope_and_no_gain_but_a_lag_beside_it_keeps_its_own() {
        // A speed, and the position that it integrates to.
        for pole in [1.0, 1.0 + 1e-15, 1.0 - 1e-9] {
            let motor = Linear {
                a: Matrix::from_values(2, 2, vec![0.9, 0.0, 0.5, pole]),
                b: Matrix::from_values(2, 1, vec![0.3, 0.0]),
                c: Matrix::identity(2),
                d: Matrix::zeros(2, 1),
                delays: vec![0],
            };
            assert_eq!(motor.radius(), 1.0);
            let responses = Responses::of_linear(&motor, &Doubt::default(), 10_000).unwrap();
            let [speed, position] = [0, 1].map(|output| &responses.pairs[output]);
            assert!((speed.gain.unwrap().value - 3.0).abs() < 1e-4 && speed.slope.is_none());
            assert!((position.slope.unwrap().value - 1.5).abs() < 1e-4 && position.gain.is_none());
        }
    }

    #[test]
    fn a_delayed_lag_gives_its_gain_time_constant_dead_time_and_phase() {
        let pole = (-1.0f64 / 400.0).exp();
        let scalar = |value: f64| Matrix::from_values(1, 1, vec![value]);
        let lag = Linear {
            a: scalar(pole),
            b: scalar(1.0 - pole),
            c: scalar(2.5),
            d: scalar(0.0),
            delays: vec![30],
        };
        let responses = Responses::of_linear(&lag, &Doubt::default(), 100_000).unwrap();
        let response = &responses.pairs[0];
        assert!((response.gain.unwrap().value - 2.5).abs() < 1e-9);
        assert!((response.time_constant.unwrap().value - 400.0).abs() < 0.2);
        assert!((response.dead_time.unwrap().value - 30.0).abs() < 0.2);
        assert!(response.settling_time.unwrap().abs_diff(30 + 1199) < 16);
        for (k, cycles) in responses.frequencies.iter().enumerate() {
            let wanted = 2.5 * (1.0 - pole) / (c64::cis(std::f64::consts::TAU * cycles) - pole);
            let phase = wanted.arg().to_degrees() - 360.0 * 30.0 * cycles;
            assert!((response.magnitude.values[k] / wanted.norm() - 1.0).abs() < 1e-9);
            assert!((response.phase.values[k] - phase).abs() < 1e-6);
        }
    }
}
