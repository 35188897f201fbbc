//! Fitting on simplex coordinates.

use crate::error::Result;
use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::model::SimplexTraining;
use crate::numerics::simplex::Moments;
use crate::numerics::{Data, Design, Lift, Matrix};
use crate::simd::vectorized;

pub(super) fn training(design: &Design, lift: &Lift, data: &Data) -> Result<SimplexTraining> {
    let moments = Moments::of(lift, data)?;
    // The centered factor under the mean has the singular values of the coordinates themselves.
    let entry = |i: usize, j: usize| match (i, design.active.binary_search(&j)) {
        (0, _) => design.mean[j],
        (_, Ok(k)) => design.factor[(i - 1, k)] * design.scale[j],
        (_, Err(_)) => 0.0,
    };
    let svd = Matrix::from_fn(1 + design.active.len(), lift.features(), entry).svd()?;
    let span = svd.right.columns(
        0..svd
            .values
            .iter()
            .filter(|&&value| value > 1e-10 * svd.values[0])
            .count(),
    );
    Ok(SimplexTraining {
        current_means: moments.current_means(),
        successor_means: moments.successor_means(),
        span,
    })
}

/// From `B = I`, for each pair in order: `B += beta / (1 + beta |U|^2) U (Z - B'U)'`.
pub(super) fn nlms(lift: &Lift, data: &Data, beta: f64, epochs: usize) -> Result<Matrix> {
    let classes = lift.features();
    // Weights this small change nothing, and subnormal ones would slow every product they touch.
    let flush = |x: f64| if x.abs() < 1e-100 { 0.0 } else { x };
    let add = |all: &mut Vec<f64>, pairs: Pairs| {
        (0..pairs.places.len()).for_each(|lane| {
            all.extend(pairs.now.lane(lane).chain(pairs.next.lane(lane)).map(flush))
        });
    };
    let pairs = transitions::fold((lift, data, &lift.runs(data)?), Vec::new, add, |a, b| {
        [a, b].concat()
    });
    let (mut b, mut error) = (Matrix::identity(classes), vec![0.0; classes]);
    vectorized(
        #[inline(always)]
        || {
            for pair in (0..epochs).flat_map(|_| pairs.chunks_exact(2 * classes)) {
                let (now, next) = pair.split_at(classes);
                let gain = beta / (1.0 + beta * dot(now, now));
                error.copy_from_slice(next);
                let present = now
                    .iter()
                    .enumerate()
                    .filter(|(_, weight)| weight.abs() > 1e-20);
                for (i, weight) in present.clone() {
                    add_scaled(&mut error, -weight, b.row(i));
                }
                for (i, weight) in present {
                    add_scaled(b.row_mut(i), gain * weight, &error);
                }
            }
        },
    );
    Ok(b)
}
