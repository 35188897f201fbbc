//! A certified lower bound on the least empirical error within a norm ball.

use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::simplex::Moments;

const GAP: f64 = 1e-6;
const MAX_ROUNDS: usize = 20_000;

/// Accelerated projected gradient descent. The loss is convex, so at any `B` with gradient `G`,
/// `loss - <G, B> - kappa |G|_nuclear` lies below the optimum; that, and never an attained loss, is returned.
pub(super) fn least_error(moments: &Moments, kappa: f64) -> Result<f64> {
    let gradient = |b: &Matrix| moments.gram.times(b).plus(-1.0, &moments.cross).scaled(2.0);
    let (variances, axes) = moments.gram.symmetric_eigen()?;
    let largest = variances[variances.len() - 1];
    let inverse = |i: usize| {
        if variances[i] > 1e-12 * largest {
            1.0 / variances[i]
        } else {
            0.0
        }
    };
    let rotated = axes.t_times(&moments.cross);
    let unconstrained = axes.times(&rotated.map(|i, _, x| x * inverse(i)));
    let mut b = clipped(&unconstrained, kappa)?;
    let mut ahead = b.clone();
    let mut momentum = 0.0;
    let mut floor = 0.0f64;
    for round in 0..MAX_ROUNDS {
        if round % 5 == 0 {
            let loss = moments.loss(&b);
            let slope = gradient(&b);
            let nuclear_norm: f64 = slope.singular_values()?.iter().sum();
            floor = floor.max(loss - slope.inner(&b) - kappa * nuclear_norm);
            if loss - floor <= GAP {
                break;
            }
        }
        let next = clipped(&ahead.plus(-0.5 / largest, &gradient(&ahead)), kappa)?;
        let moved = next.plus(-1.0, &b);
        // Momentum that points uphill is dropped.
        momentum = if ahead.plus(-1.0, &next).inner(&moved) > 0.0 {
            0.0
        } else {
            momentum + 1.0
        };
        ahead = next.plus(momentum / (momentum + 3.0), &moved);
        b = next;
    }
    Ok(floor)
}

/// The nearest matrix of spectral norm at most `kappa`.
fn clipped(b: &Matrix, kappa: f64) -> Result<Matrix> {
    let (squares, axes) = b.t_times(b).symmetric_eigen()?;
    let shrink = |j: usize| {
        if squares[j] > kappa * kappa {
            kappa / squares[j].sqrt()
        } else {
            1.0
        }
    };
    Ok(b.times(&axes).map(|_, j, x| x * shrink(j)).times_t(&axes))
}
