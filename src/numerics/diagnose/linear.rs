//! A model's linear part at its operating point, sampled in time and in frequency.

use faer::linalg::solvers::Solve;
use faer::{Mat, c64};

use crate::error::Result;
use crate::numerics::model::{Derivatives, Dynamics};
use crate::numerics::{Matrix, Model};

const FREQUENCIES: usize = 120;
/// Steps taken at each stride, before it doubles.
const STEPS: usize = 128;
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

/// One system's responses, each a matrix of outputs by inputs.
pub(super) struct Samples {
    pub steps: Vec<Matrix>,
    pub frequency: Vec<Mat<c64>>,
    pub gain: Matrix,
    /// The steps' change in a row, at their end.
    pub slope: Matrix,
}

/// Where responses are sampled.
pub(super) struct Grid {
    pub times: Vec<usize>,
    pub frequencies: Vec<f64>,
    /// The length of the record.
    pub longest: usize,
    /// Whether there is an integrator, and so no transfer matrix at zero frequency.
    pub integrates: bool,
    /// Whether all other modes decay.
    pub decays: bool,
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
        let prompt = prompt.representative()?;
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

    pub(super) fn sampled(&self, grid: &Grid) -> Samples {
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
    pub fn of(system: &Linear, longest: usize) -> Result<Grid> {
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
