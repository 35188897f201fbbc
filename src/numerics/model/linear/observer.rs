//! Steady Kalman filters, for systems that are free of units.

use super::{MARGIN, solve};
use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::model::Derivatives;

const MAX_DOUBLINGS: usize = 48;

/// The gain of the one-step predictor and the covariance of its errors, under independent noise on
/// the state and on the outputs. There is none if an unstable mode does not show in the outputs.
pub(super) fn kalman(
    a: &Matrix,
    c: &Matrix,
    state_noise: &Matrix,
    output_noise: &Matrix,
) -> Option<(Matrix, Matrix)> {
    let information = c.t_times(&output_noise.solve_definite(c)?);
    let covariance = riccati(a, information, state_noise.clone())?;
    let seen = c.times(&covariance);
    let errors = seen.times_t(c).plus(1.0, output_noise);
    let gain = errors.solve_definite(&seen.times_t(a))?.transposed();
    Some((gain, errors))
}

/// The limit of `P = a P (I + information P)⁻¹ a' + noise`. Each round doubles the steps taken.
fn riccati(a: &Matrix, mut information: Matrix, mut covariance: Matrix) -> Option<Matrix> {
    let identity = Matrix::identity(a.rows());
    let mut power = a.transposed();
    for _ in 0..MAX_DOUBLINGS {
        let coupling = identity.plus(1.0, &information.times(&covariance));
        let damped = solve(&coupling, &power);
        let gained = power.times(&solve(&coupling, &information)).times_t(&power);
        covariance = covariance.plus(1.0, &power.t_times(&covariance.times(&damped)));
        information = information.plus(1.0, &gained);
        power = power.times(&damped);
        if !covariance.is_finite() {
            return None;
        }
        if power.inner(&power) < 1e-24 {
            return Some(covariance.plus(1.0, &covariance.transposed()).scaled(0.5));
        }
    }
    None
}

/// If the system's own observer is not stable: the gain and the innovations' covariance of the
/// stable one that gives the outputs the same spectrum.
pub(super) fn stabilized(system: &Derivatives, noise: &Matrix) -> Result<Option<(Matrix, Matrix)>> {
    let own = system.a.plus(-1.0, &system.gain.times(&system.c));
    if own.spectral_radius()? < 1.0 - MARGIN {
        return Ok(None);
    }
    // Only the ratio of the noises matters, and exact data has none at all.
    let size = noise.trace().max(1e-30);
    let output_noise = noise
        .scaled(1.0 / size)
        .plus(1e-9, &Matrix::identity(noise.rows()));
    let state_noise = Matrix::identity(own.rows()).scaled(1e-8);
    let filter = kalman(&own, &system.c, &state_noise, &output_noise);
    Ok(filter.map(|(gain, errors)| (system.gain.plus(1.0, &gain), errors.scaled(size))))
}
