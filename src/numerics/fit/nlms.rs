//! Normalized least mean squares on simplex coordinates.

use super::estimator::{Estimator, Traits};
use super::problem::Problem;
use crate::error::{Result, ensure};
use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::{Data, Lift, Lifted, Matrix};
use crate::simd::vectorized;

pub(super) struct Nlms {
    pub beta: f64,
    pub epochs: usize,
}

impl Estimator for Nlms {
    fn traits(&self) -> Traits {
        Traits::SIMPLEX
    }

    fn validate(&self) -> Result<()> {
        ensure!(self.beta > 0.0, "`beta` must be above 0, not {}", self.beta);
        ensure!(self.epochs > 0, "`epochs` must be at least 1");
        Ok(())
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        problem.autonomous_model(|_| {
            let pairs = pairs(problem.lift, problem.data()?)?;
            let mut b = Matrix::identity(problem.lift.features());
            for _ in 0..self.epochs {
                vectorized(
                    #[inline(always)]
                    || self.epoch(&pairs, &mut b),
                );
            }
            Ok(b)
        })
    }
}

impl Nlms {
    /// For each pair in order: `B += beta / (1 + beta |U|^2) U (Z - B'U)'`.
    #[inline(always)]
    fn epoch(&self, pairs: &[f64], b: &mut Matrix) {
        let classes = b.rows();
        let mut error = vec![0.0; classes];
        for pair in pairs.chunks_exact(2 * classes) {
            let (now, next) = pair.split_at(classes);
            let gain = self.beta / (1.0 + self.beta * dot(now, now));
            let present = now
                .iter()
                .enumerate()
                .filter(|(_, weight)| weight.abs() > 1e-20);
            error.copy_from_slice(next);
            for (i, weight) in present.clone() {
                add_scaled(&mut error, -weight, b.row(i));
            }
            for (i, weight) in present {
                add_scaled(b.row_mut(i), gain * weight, &error);
            }
        }
    }
}

/// The current coordinates `U` and the next `Z` of every transition, end to end.
fn pairs(lift: &Lift, data: &Data) -> Result<Vec<f64>> {
    // Weights this small change nothing, and subnormal ones would slow every product they touch.
    let flush = |x: f64| if x.abs() < 1e-100 { 0.0 } else { x };
    let add = |all: &mut Vec<f64>, pairs: Pairs| {
        for lane in 0..pairs.places.len() {
            all.extend(pairs.now.lane(lane).chain(pairs.next.lane(lane)).map(flush));
        }
    };
    let join = |mut earlier: Vec<f64>, later: Vec<f64>| {
        earlier.extend(later);
        earlier
    };
    Ok(transitions::fold(
        (lift, data, &lift.runs(data)?),
        Vec::new,
        add,
        join,
    ))
}
