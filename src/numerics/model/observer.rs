//! A member's state from a short window of measurements.

use super::kernel::Kernel;
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::simd::vectorized;

const MAX_STEPS: usize = 25;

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
    cost(kernel, window, &first);
}

/// The state at the window's first row that best explains it, given the member's prior and noise.
pub(crate) fn first_state(kernel: &mut Kernel, window: Window) -> Vec<f64> {
    let member = kernel.member;
    let mut state = member.state_mean.clone();
    let mut least = cost(kernel, window, &state);
    let mut damping = 0.0;
    for _ in 0..MAX_STEPS {
        let (curvature, descent) = normal_equations(kernel, window, &state);
        let before = least;
        for _ in 0..12 {
            let damped = curvature.plus(damping, &member.state_precision);
            if let Some(step) = damped.solve_definite(&descent) {
                let mut trial = state.clone();
                add_scaled(&mut trial, 1.0, step.values());
                let lower = cost(kernel, window, &trial);
                if lower < least {
                    state = trial;
                    least = lower;
                    break;
                }
            }
            // With no damping so far, start from a small share of the data's own curvature.
            damping =
                (10.0 * damping).max(1e-7 * curvature.trace() / member.state_precision.trace());
        }
        // The cost is a chi-square, in which a hundredth means nothing.
        let has_settled = before - least < 0.01 + 1e-4 * least;
        if has_settled || member.observables() == 0 && damping == 0.0 || !least.is_finite() {
            break;
        }
        damping /= 10.0;
    }
    state
}

/// Twice the negative log posterior of a first state. It leaves the kernel after the window.
fn cost(kernel: &mut Kernel, window: Window, first: &[f64]) -> f64 {
    let member = kernel.member;
    let offset = from_mean(kernel, first);
    let mut sum = dot(&offset, &member.state_precision.apply(&offset));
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
fn normal_equations(kernel: &mut Kernel, window: Window, first: &[f64]) -> (Matrix, Matrix) {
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
            add_scaled(&mut descent, errors[j] / member.noise[j], slope);
            add_scaled(
                weighted.row_mut(k * measured.len() + j),
                member.noise[j].sqrt().recip(),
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
