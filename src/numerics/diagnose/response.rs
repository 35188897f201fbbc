//! Step and frequency responses at the operating point, with their uncertainty.

use faer::linalg::solvers::Solve;
use faer::{Mat, c64};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Doubt;
use crate::error::Result;
use crate::numerics::model::{Derivatives, Dynamics};
use crate::numerics::{Matrix, Model};

/// The most states, and the most inputs and outputs, whose responses are worked out.
const MOST_STATES: usize = 200;
const MOST_COLUMNS: usize = 8;
const FREQUENCIES: usize = 120;
/// Steps taken at each stride, before it doubles.
const STEPS: usize = 128;
/// The share of its gain within which a response has settled.
const SETTLED: f64 = 0.05;
/// A mode that changes by less than this share over the whole record is an integrator.
const LASTING: f64 = 0.05;
/// Rounding moves a repeated pole at 1 by up to this.
const ROUNDING: f64 = 1e-7;

/// `x+ = a x + b u` and `y = c x + d u`, where each input first waits for its delay.
pub(crate) struct Linear {
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub d: Matrix,
    pub delays: Vec<usize>,
}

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

/// One system's responses, each a matrix of outputs by inputs.
struct Samples {
    steps: Vec<Matrix>,
    frequency: Vec<Mat<c64>>,
    gain: Matrix,
    /// The steps' change in a row, at their end.
    slope: Matrix,
}

/// Where responses are sampled.
struct Grid {
    times: Vec<usize>,
    frequencies: Vec<f64>,
    /// The length of the record.
    longest: usize,
    /// Whether there is an integrator, and so no transfer matrix at zero frequency.
    integrates: bool,
    /// Whether all other modes decay.
    decays: bool,
}

impl Linear {
    /// The exact derivatives at the operating point. A reduced model would blur the small
    /// differences between a model and its nudged copies.
    pub fn of(model: &Model) -> Result<Linear> {
        let mut prompt = model.clone();
        let mut delays = vec![0; model.layout.inputs.len()];
        if let Dynamics::Latent(latent) = &mut prompt.dynamics {
            std::mem::swap(&mut delays, &mut latent.dead_times);
        }
        let point = prompt.operating_point()?;
        let slopes = prompt
            .state_space()?
            .derivatives(&point.state, &point.inputs);
        let Derivatives { a, b, c, d, .. } = slopes;
        // A latent state that nothing moves is a drift which the observer tracks, and no pole.
        let is_moved = |&i: &usize| {
            let others = a.row(i).iter().enumerate().filter(|&(j, _)| j != i);
            let mut sources = others.map(|(_, x)| x).chain(b.row(i));
            model.latent().is_none() || b.cols() == 0 || sources.any(|&x| x != 0.0)
        };
        let kept: Vec<usize> = (0..a.rows()).filter(is_moved).collect();
        let order = kept.len();
        Ok(Linear {
            a: Matrix::from_fn(order, order, |i, j| a[(kept[i], kept[j])]),
            b: Matrix::from_fn(order, b.cols(), |i, j| b[(kept[i], j)]),
            c: Matrix::from_fn(c.rows(), order, |i, j| c[(i, kept[j])]),
            d,
            delays,
        })
    }

    /// The largest modulus of a pole: exactly 1 for an integrator, and NaN if there is none.
    pub(super) fn radius(&self) -> f64 {
        match self.a.spectral_radius() {
            Ok(radius) if (radius - 1.0).abs() < ROUNDING => 1.0,
            radius => radius.unwrap_or(f64::NAN),
        }
    }

    /// The step responses at `times`, with no delay. Each stride is the last one or twice it.
    fn steps(&self, times: &[usize]) -> Vec<Matrix> {
        let mut leap = self.a.clone();
        let mut push = self.b.clone();
        let mut stride = 1;
        let mut state = self.b.scaled(0.0);
        let mut responses = vec![self.d.clone()];
        for pair in times.windows(2) {
            if pair[1] - pair[0] > stride {
                push = push.plus(1.0, &leap.times(&push));
                leap = leap.times(&leap);
                stride *= 2;
            }
            state = leap.times(&state).plus(1.0, &push);
            responses.push(self.c.times(&state).plus(1.0, &self.d));
        }
        responses
    }

    /// The transfer matrix at `cycles` for each row, with no delay.
    fn transfer(&self, cycles: f64) -> Mat<c64> {
        let complex = |m: &Matrix| Mat::from_fn(m.rows(), m.cols(), |i, j| c64::from(m[(i, j)]));
        let z = c64::cis(std::f64::consts::TAU * cycles);
        let order = self.a.rows();
        let shifted = Mat::from_fn(order, order, |i, j| z * f64::from(i == j) - self.a[(i, j)]);
        let states = shifted.partial_piv_lu().solve(complex(&self.b));
        Mat::from_fn(self.d.rows(), self.d.cols(), |i, j| {
            let seen = self.c.row(i).iter().zip(states.col(j).iter());
            seen.map(|(weight, state)| state * weight).sum::<c64>() + self.d[(i, j)]
        })
    }

    fn sampled(&self, grid: &Grid) -> Samples {
        let steps = self.steps(&grid.times);
        let last = steps.len() - 1;
        let stride = (grid.times[last] - grid.times[last - 1]) as f64;
        let gain = if grid.integrates {
            steps[last].clone()
        } else {
            let steady = self.transfer(0.0);
            self.d.map(|i, j, _| steady[(i, j)].re)
        };
        Samples {
            frequency: grid.frequencies.iter().map(|&f| self.transfer(f)).collect(),
            slope: steps[last]
                .plus(-1.0, &steps[last - 1])
                .scaled(1.0 / stride),
            steps,
            gain,
        }
    }
}

impl Grid {
    /// Long enough for the slowest mode that is no integrator to decay, or to show its growth.
    fn of(system: &Linear, longest: usize) -> Result<Grid> {
        let poles = system.a.eigenvalues()?;
        let is_lasting = |pole: &&c64| (*pole - 1.0).norm() * (longest as f64) < LASTING;
        let others = poles.iter().filter(|pole| !is_lasting(pole));
        let radius = others.map(|pole| pole.norm()).fold(0.0, f64::max);
        let rate = libm::log(radius).abs();
        let integrates = poles.iter().any(|pole| is_lasting(&pole));
        // Beside an integrator, a gain or a slope is read off the end of the step response.
        let time_constants = match (radius > 1.0, integrates) {
            (true, _) => 2.0,
            (false, false) => 8.0,
            (false, true) => 14.0,
        };
        let span = time_constants / rate;
        let span = (span.min(longest as f64) as usize).max(system.a.rows() + 10);
        let mut times = vec![0];
        while times[times.len() - 1] < span {
            let doublings = (times.len() - 1).saturating_sub(STEPS) / STEPS;
            times.push(times[times.len() - 1] + (1 << doublings));
        }
        let decades = libm::log10(4.0 * span as f64).max(2.0);
        let frequency = |i: usize| {
            let below_top = decades * (1.0 - i as f64 / (FREQUENCIES - 1) as f64);
            0.499 * libm::exp10(-below_top)
        };
        Ok(Grid {
            frequencies: (0..FREQUENCIES).map(frequency).collect(),
            integrates,
            decays: radius < 1.0,
            times,
            longest,
        })
    }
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
            for input in 0..system.d.cols().min(MOST_COLUMNS) {
                let pair = Pair {
                    output,
                    input,
                    delay: system.delays[input],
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
    use super::*;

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
