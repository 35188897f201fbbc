//! A model near the ridge fit whose spectral radius is within a limit.
//!
//! Each round linearizes the moduli of the offending eigenvalues and takes the step that brings them to the
//! limit at the least loss of likelihood. Rows that the data fixes exactly, such as a delay line's, stay as they are.

use faer::c64;

use super::Problem;
use crate::error::{Result, error};
use crate::numerics::Matrix;
use crate::numerics::algebra::eigen::Eigenpair;
use crate::numerics::algebra::matrix::dot;

const MAX_ROUNDS: usize = 200;
/// The limit is aimed at from inside, so that rounding never leaves an eigenvalue beyond it.
const INSIDE: f64 = 1.0 - 1e-6;

pub(super) fn gains(problem: &Problem, radius: f64) -> Result<Matrix> {
    let Problem {
        design,
        lift,
        svd,
        rank,
        penalty,
    } = problem;
    let varying = &design.active[design.active_among(0..lift.features())];
    let (count, unit) = (varying.len(), |k: usize| design.scale[varying[k]]);
    // `a` in standardized units, on the features that vary; the others have eigenvalue zero.
    let operator =
        |gains: &Matrix| Matrix::from_fn(count, count, |i, k| gains[(k, varying[i])] / unit(i));
    let whitening = Matrix::from_fn(svd.right.rows(), *rank, |k, d| {
        svd.right[(k, d)] / (svd.values[d].powi(2) + penalty).sqrt()
    });
    let spread = whitening.times_t(&whitening.part(0..count, 0..*rank));
    let noise = Matrix::from_fn(count, count, |i, j| {
        design.residual[(varying[i], varying[j])] / (unit(i) * unit(j))
            + if i == j { 1e-14 } else { 0.0 }
    });

    let mut gains = problem.ridge();
    let mut best = (f64::INFINITY, gains.clone());
    for _ in 0..MAX_ROUNDS {
        let a = operator(&gains);
        let right = a.eigenpairs()?;
        let largest = right.first().map_or(0.0, |pair| pair.0.norm());
        if largest <= radius {
            return Ok(gains);
        }
        if largest < best.0 {
            best = (largest, gains.clone());
        }
        let Some(step) = step(
            &right,
            &a.transposed().eigenpairs()?,
            radius * INSIDE,
            &spread,
            &noise,
        ) else {
            break;
        };
        for (k, row) in step.iter_rows().enumerate() {
            row.iter()
                .enumerate()
                .for_each(|(i, change)| gains[(k, varying[i])] += change * unit(i));
        }
    }
    // Shrinking `a` as a whole always meets the limit.
    let (largest, gains) = best;
    let shrunk = gains.map(|k, _, gain| {
        if k < count {
            gain * radius * INSIDE / largest
        } else {
            gain
        }
    });
    let reached = operator(&shrunk).spectral_radius()?;
    (reached <= radius)
        .then_some(shrunk)
        .ok_or_else(|| error!("no model within radius {radius} was found; add `ridge`"))
}

/// The change of the standardized gains that takes every eigenvalue beyond `aim` to it, to first order.
fn step(
    right: &[Eigenpair],
    left: &[Eigenpair],
    aim: f64,
    spread: &Matrix,
    noise: &Matrix,
) -> Option<Matrix> {
    let count = noise.rows();
    let (mut excesses, mut gradients, mut moves) = (Vec::new(), Vec::new(), Vec::new());
    for (value, x) in right
        .iter()
        .filter(|(value, _)| value.norm() > aim * INSIDE && value.im >= 0.0)
    {
        let (_, y) = left
            .iter()
            .min_by(|a, b| (a.0 - value).norm().total_cmp(&(b.0 - value).norm()))?;
        let overlap: c64 = x.iter().zip(y).map(|(x, y)| x * y).sum();
        let phase = value.conj() / value.norm() / overlap;
        let gradient = Matrix::from_fn(count, count, |k, i| (phase * x[k] * y[i]).re);
        moves.push(spread.times(&gradient).times(noise));
        gradients.push(gradient);
        // Far from the limit the linearization is poor, so a round goes only part of the way.
        excesses.push((value.norm() - aim).min(0.02 * value.norm()));
    }
    let coupling = Matrix::from_fn(moves.len(), moves.len(), |i, j| {
        dot(gradients[i].values(), moves[j].values())
    });
    // Nonnegative multipliers, by coordinate ascent: an eigenvalue that the others pull inside is left alone.
    let mut multipliers = vec![0.0; moves.len()];
    for i in (0..200).flat_map(|_| 0..moves.len()) {
        multipliers[i] = (multipliers[i]
            + (excesses[i] - dot(coupling.row(i), &multipliers)) / coupling[(i, i)])
            .max(0.0);
    }
    let zero = Matrix::zeros(spread.rows(), count);
    Some(
        moves
            .iter()
            .zip(multipliers)
            .fold(zero, |sum, (term, m)| sum.plus(-m, term)),
    )
    .filter(Matrix::is_finite)
}
