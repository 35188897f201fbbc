//! Balanced truncation of a system with its noise model, both free of units.
//!
//! What is truncated is a coprime factorization: the system with its outputs fed back through a
//! Kalman gain. That is stable whatever the system is, so unstable and integrating modes need no
//! case of their own.

use super::observer::kalman;
use super::response::{INPUT_TOLERANCE, NEGLIGIBLE_NOISE, NOISE_TOLERANCE, Reference};
use super::{beside, solve};
use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::model::Derivatives;

const MAX_DOUBLINGS: usize = 48;

pub(super) struct Reduced {
    pub system: Derivatives,
    /// Takes the full state to the reduced one.
    pub projection: Matrix,
}

/// The system of fewest states that responds as `full` does, if it has fewer than `full`.
pub(super) fn least_order(full: &Derivatives, noise: &Matrix) -> Result<Option<Reduced>> {
    if full.a.rows() <= 1 {
        return Ok(None);
    }
    let deviations: Vec<f64> = (0..noise.rows())
        .map(|j| noise[(j, j)].max(0.0).sqrt())
        .collect();
    let Some(balanced) = Balanced::of(full, &deviations)? else {
        return Ok(None);
    };
    let reference = Reference::of(full, deviations)?;
    let most = balanced.projection.rows().min(full.a.rows() - 1);
    let mut order = 1;
    while order <= most {
        let reduced = balanced.truncated(order);
        if let Some(reduced) = reduced.filter(|reduced| reference.is_served_by(&reduced.system)) {
            return Ok(Some(reduced));
        }
        order += 1 + order / 32;
    }
    Ok(None)
}

/// `x+ = a x + driving [u, e, y]`, in coordinates sorted by how much they matter.
struct Balanced<'a> {
    full: &'a Derivatives,
    a: Matrix,
    driving: Matrix,
    c: Matrix,
    /// Of `c x`, by each column of `driving`.
    steady_gain: Matrix,
    projection: Matrix,
}

impl<'a> Balanced<'a> {
    fn of(full: &'a Derivatives, deviations: &[f64]) -> Result<Option<Self>> {
        // Noise weighs less than the inputs, since it may be matched more loosely.
        let weight = |deviation: f64| {
            INPUT_TOLERANCE * deviation / (NOISE_TOLERANCE * deviation + NEGLIGIBLE_NOISE)
        };
        let noise = full.gain.map(|_, j, x| x * weight(deviations[j]));
        let sources = beside(&[&full.b, &noise]);
        let identity = Matrix::identity(full.a.rows());
        let state_noise = sources.times_t(&sources).plus(1e-20, &identity);
        let output_noise = Matrix::identity(full.c.rows());
        let Some((feedback, _)) = kalman(&full.a, &full.c, &state_noise, &output_noise) else {
            return Ok(None);
        };
        let a = full.a.plus(-1.0, &feedback.times(&full.c));
        let b = full.b.plus(-1.0, &feedback.times(&full.d));
        let reached = gramian_root(&a, &beside(&[&b, &noise, &feedback]));
        let seen = gramian_root(&a.transposed(), &full.c.transposed());
        let hankel = seen.t_times(&reached).svd()?;
        let rank = hankel.rank();
        let normalized = |vectors: &Matrix| {
            vectors
                .columns(0..rank)
                .map(|_, j, x| x / hankel.values[j].sqrt())
        };
        let projection = seen.times(&normalized(&hankel.left)).transposed();
        let expansion = reached.times(&normalized(&hankel.right));
        let driving = beside(&[&b, &full.gain, &feedback]);
        Ok(Some(Balanced {
            full,
            steady_gain: full.c.times(&solve(&identity.plus(-1.0, &a), &driving)),
            a: projection.times(&a).times(&expansion),
            driving: projection.times(&driving),
            c: full.c.times(&expansion),
            projection,
        }))
    }

    fn truncated(&self, order: usize) -> Option<Reduced> {
        let a = self.a.part(0..order, 0..order);
        let c = self.c.columns(0..order);
        let driving = self.driving.part(0..order, 0..self.driving.cols());

        // The least change that restores the steady gain. It also keeps an integrator's pole at 1.
        let settling = Matrix::identity(order).plus(-1.0, &a);
        let steady = solve(&settling.transposed(), &c.transposed()).transposed();
        let lost = self.steady_gain.plus(-1.0, &steady.times(&driving));
        let driving = driving.plus(1.0, &steady.least_squares(&lost).ok()?);

        let first_noise = self.full.b.cols();
        let first_feedback = first_noise + c.rows();
        let feedback = driving.columns(first_feedback..driving.cols());
        let b = driving.columns(0..first_noise);
        let system = Derivatives {
            a: a.plus(1.0, &feedback.times(&c)),
            b: b.plus(1.0, &feedback.times(&self.full.d)),
            c,
            d: self.full.d.clone(),
            gain: driving.columns(first_noise..first_feedback),
        };
        let projection = self.projection.part(0..order, 0..self.projection.cols());
        Some(Reduced { system, projection })
    }
}

/// `R` with `R R'` the sum of `aᵏ b b' a'ᵏ` over all k. Summing the root keeps small directions exact.
fn gramian_root(a: &Matrix, b: &Matrix) -> Matrix {
    let mut power = a.clone();
    let mut root = b.clone();
    for _ in 0..MAX_DOUBLINGS {
        root = beside(&[&root, &power.times(&root)]);
        if root.cols() > root.rows() {
            root = Matrix::copy_of(root.view().transpose().qr().thin_R().transpose());
        }
        power = power.times(&power);
        if power.inner(&power) < 1e-26 {
            break;
        }
    }
    root
}
