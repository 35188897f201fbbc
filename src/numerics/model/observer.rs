//! A member's state from a short window of measurements.

use super::kernel::Kernel;
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::simd::vectorized;

const MAX_STEPS: usize = 25;
const ATTEMPTS: usize = 10;
/// The cost is a chi-square, in which a change this small means nothing.
const SETTLED: f64 = 0.05;
/// A window's errors are taken to have this many times the variance that they show.
const CAUTION: f64 = 2.0;
/// A window with this many times the usual squared error is tried from a second start.
const UNEXPLAINED: f64 = 10.0;

/// Consecutive standardized rows, each after the other. Inputs are as they act, after their dead time.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub rows: usize,
    pub inputs: &'a [f64],
    /// NaN where one is missing.
    pub outputs: &'a [f64],
}

impl<'a> Window<'a> {
    #[inline(always)]
    fn row(&self, k: usize, kernel: &Kernel) -> (&'a [f64], &'a [f64]) {
        let inputs = kernel.member.inputs();
        let outputs = kernel.member.outputs();
        (
            &self.inputs[k * inputs..][..inputs],
            &self.outputs[k * outputs..][..outputs],
        )
    }
}

/// Leaves the kernel at the row after the window, by running the observer from the likeliest first state.
pub(crate) fn observe(kernel: &mut Kernel, window: Window) {
    let first = first_state(kernel, window);
    misfit(kernel, window, &first);
}

/// The state at the window's first row that best explains it, given the member's prior and noise.
pub(crate) fn first_state(kernel: &mut Kernel, window: Window) -> Vec<f64> {
    let wary = estimate(kernel, window, false);
    let readings = (window.rows * kernel.member.outputs()) as f64;
    if wary.errors < UNEXPLAINED * readings {
        return wary.state;
    }
    // The errors of a rare state can pass for noise, and then nothing pulls towards it.
    let trusting = estimate(kernel, window, true);
    let cost = |found: &Estimate| {
        readings / CAUTION * (found.errors / readings).max(1.0).ln()
            + surprise(kernel, &found.state)
    };
    if cost(&trusting) < cost(&wary) {
        trusting.state
    } else {
        wary.state
    }
}

struct Estimate {
    state: Vec<f64>,
    /// Its squared errors, each over its noise.
    errors: f64,
}

fn estimate(kernel: &mut Kernel, window: Window, is_trusting: bool) -> Estimate {
    let member = kernel.member;
    let mut state = member.state_mean.clone();
    // A long run of a nonlinear model has local minima, which a short one leads past.
    let rows = 2 * member.order().div_ceil(member.outputs()) + 4;
    if member.observables() > 0 && 2 * rows <= window.rows {
        state = improved(kernel, Window { rows, ..window }, state, is_trusting).state;
    }
    if is_trusting {
        state = improved(kernel, window, state, true).state;
    }
    improved(kernel, window, state, false)
}

/// Levenberg-Marquardt on the posterior of the first state.
fn improved(
    kernel: &mut Kernel,
    window: Window,
    mut state: Vec<f64>,
    is_trusting: bool,
) -> Estimate {
    let member = kernel.member;
    let readings = (window.rows * member.outputs()) as f64;
    let mut errors = misfit(kernel, window, &state);
    let mut damping = 0.0;
    for _ in 0..MAX_STEPS {
        // Errors beyond the member's noise show that it is larger here. Were they trusted, they
        // would push the state to where the model has never been.
        let excess = if is_trusting {
            1.0
        } else {
            (errors / readings).max(1.0)
        };
        let trust = 1.0 / (CAUTION * excess);
        let before = trust * errors + surprise(kernel, &state);
        let (curvature, descent) = normal_equations(kernel, window, &state, trust);
        let mut saved = 0.0;
        for _ in 0..ATTEMPTS {
            if let Some(step) = curvature
                .plus(damping, &member.state_precision)
                .solve_definite(&descent)
            {
                let mut trial = state.clone();
                add_scaled(&mut trial, 1.0, step.values());
                let trial_errors = misfit(kernel, window, &trial);
                saved = before - trust * trial_errors - surprise(kernel, &trial);
                if saved > 0.0 {
                    (state, errors) = (trial, trial_errors);
                    break;
                }
                if saved > -SETTLED {
                    break;
                }
            }
            // With no damping so far, start from a small share of the data's own curvature.
            damping =
                (10.0 * damping).max(1e-6 * curvature.trace() / member.state_precision.trace());
        }
        if saved.is_nan() || saved < SETTLED {
            break;
        }
        damping /= 10.0;
    }
    Estimate { state, errors }
}

/// The squared distance of a state from the member's mean, in its deviations.
fn surprise(kernel: &Kernel, state: &[f64]) -> f64 {
    let offset = from_mean(kernel, state);
    dot(&offset, &kernel.member.state_precision.apply(&offset))
}

/// The squared errors from a first state, each over its noise. It leaves the kernel after the window.
fn misfit(kernel: &mut Kernel, window: Window, first: &[f64]) -> f64 {
    let member = kernel.member;
    let mut sum = 0.0;
    kernel.set_state(first);
    vectorized(
        #[inline(always)]
        || {
            for k in 0..window.rows {
                let (inputs, measured) = window.row(k, kernel);
                kernel.evaluate(inputs);
                for (error, noise) in kernel.compare(measured).iter().zip(&member.noise) {
                    sum += error * error / noise;
                }
                kernel.advance(true);
            }
        },
    );
    if sum.is_nan() { f64::INFINITY } else { sum }
}

fn from_mean(kernel: &Kernel, state: &[f64]) -> Vec<f64> {
    state
        .iter()
        .zip(&kernel.member.state_mean)
        .map(|(x, mean)| x - mean)
        .collect()
}

/// The Gauss-Newton curvature of half the cost, and its direction of descent as a column.
fn normal_equations(
    kernel: &mut Kernel,
    window: Window,
    first: &[f64],
    trust: f64,
) -> (Matrix, Matrix) {
    let member = kernel.member;
    let order = member.order();
    let mut descent = member
        .state_precision
        .scaled(-1.0)
        .apply(&from_mean(kernel, first));
    let mut weighted = Matrix::zeros(window.rows * member.outputs(), order);
    // The derivative of the current state by the first.
    let mut carried = Matrix::identity(order);
    let mut jacobian = Matrix::default();
    kernel.set_state(first);
    for k in 0..window.rows {
        let (inputs, measured) = window.row(k, kernel);
        kernel.evaluate(inputs);
        if k == 0 || member.observables() > 0 {
            jacobian = kernel.jacobian(order);
        }
        let moved = jacobian.times(&carried);
        carried = moved.part(0..order, 0..order);
        let errors = kernel.compare(measured);
        for j in (0..measured.len()).filter(|&j| !measured[j].is_nan()) {
            let slope = moved.row(order + j);
            add_scaled(&mut descent, trust * errors[j] / member.noise[j], slope);
            add_scaled(
                weighted.row_mut(k * measured.len() + j),
                (trust / member.noise[j]).sqrt(),
                slope,
            );
            for i in 0..order {
                add_scaled(carried.row_mut(i), -member.gain[(i, j)], slope);
            }
        }
        kernel.advance(true);
    }
    let curvature = weighted
        .t_times(&weighted)
        .plus(1.0, &member.state_precision);
    (curvature, Matrix::from_values(order, 1, descent))
}
