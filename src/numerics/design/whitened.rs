//! The precise route for a wide design: a shifted Cholesky QR, in a second pass over the data.
//!
//! The first pass's Gram matrix, with a little added to its diagonal, has a factor `R1` that nearly
//! whitens the regressors `X`. Moments of `W = X R1^-1` then resolve what those of `X` lost, and
//! `R2 R1` is a QR factor of `X`. That takes half the arithmetic of reflections, all of it in large
//! products.

use faer::Accum;

use super::Design;
use super::moments::Covariances;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::multiply;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::{Data, Lift, Matrix};

/// With fewer regressors, reflections cost little.
const WIDE: usize = 256;
/// Added to a Gram matrix, in units of its norm, to outweigh its rounding errors. After two rounds
/// a singular value of zero shows as about this share of the largest.
const SHIFT: f64 = 1e-13;
/// Above this much cancellation, the first pass's means are too rough to center with.
const MAX_CANCELLATION: f64 = 1e3;
const LANES: usize = 1024;

pub(super) fn design(
    lift: &Lift,
    data: &Data,
    stretches: &[Stretch],
    first: &Covariances,
) -> Option<Design> {
    let Design {
        samples, active, ..
    } = &first.outline;
    if active.len() < WIDE || *samples < 2 * active.len() || first.cancellation > MAX_CANCELLATION {
        return None;
    }
    let states = lift.embedding.states;
    let shift = SHIFT * first.cancellation * first.gram.largest_eigenvalue().ok()?;
    let rough_factor = first.gram.clone().plus_diagonal(shift).cholesky()?;
    let pass = Pass {
        outline: &first.outline,
        rough_fit: rough_factor.solve_upper_t(&first.cross.columns(0..states)),
        rough_factor,
    };
    let batches = embedding::batches(stretches, LANES, 1);
    let of_batches = |batches: &[Vec<Stretch>]| {
        let mut sums = pass.zeros();
        transitions::visit(lift, data, batches, |pairs| pass.add(&pairs, &mut sums));
        sums
    };
    let sums = tree_reduce(
        &batches,
        batches.len().div_ceil(4).max(10),
        &of_batches,
        &Sums::merge,
    );
    let per_sample = 1.0 / *samples as f64;

    let correction = sums
        .gram
        .scaled(per_sample)
        .plus_diagonal(SHIFT)
        .cholesky()?;
    let mut projected = correction.solve_upper_t(&sums.cross.scaled(per_sample));
    let explained = projected.gram();
    let residual = explained.map(|i, j, explained| match i.min(j) {
        state if state < states => sums.errors[(state, i.max(j))] * per_sample - explained,
        _ => first.next[(i, j)] - explained,
    });
    let roughly_fitted = correction.times(&pass.rough_fit);
    for k in 0..projected.rows() {
        for i in 0..states {
            projected[(k, i)] += roughly_fitted[(k, i)];
        }
    }
    let design = first.complete(correction.times(&pass.rough_factor), projected, residual)?;
    Some(Design {
        used_qr: true,
        ..design
    })
}

/// The targets are the centered successor features, but for the states what a rough fit leaves of
/// them. So even a noise-free state's residual is no difference of large numbers.
struct Sums {
    /// `W'W`, in its lower triangle.
    gram: Matrix,
    /// `W` against the targets.
    cross: Matrix,
    /// The states' targets against all targets.
    errors: Matrix,
}

impl Sums {
    fn merge(self, other: Sums) -> Sums {
        Sums {
            gram: self.gram.plus(1.0, &other.gram),
            cross: self.cross.plus(1.0, &other.cross),
            errors: self.errors.plus(1.0, &other.errors),
        }
    }
}

struct Pass<'a> {
    outline: &'a Design,
    rough_factor: Matrix,
    /// The coefficients of the successor states on `W`.
    rough_fit: Matrix,
}

impl Pass<'_> {
    fn zeros(&self) -> Sums {
        let regressors = self.outline.active.len();
        let features = self.outline.next_mean.len();
        Sums {
            gram: Matrix::zeros(regressors, regressors),
            cross: Matrix::zeros(regressors, features),
            errors: Matrix::zeros(self.rough_fit.cols(), features),
        }
    }

    fn add(&self, pairs: &Pairs, sums: &mut Sums) {
        let Design {
            active,
            mean,
            scale,
            next_mean,
            ..
        } = self.outline;
        let states = self.rough_fit.cols();
        let mut whitened = Block::new(active.len(), pairs.now.lanes());
        for (k, &j) in active.iter().enumerate() {
            let unit = 1.0 / scale[j];
            for (out, x) in whitened.row_mut(k).iter_mut().zip(pairs.now.row(j)) {
                *out = (x - mean[j]) * unit;
            }
        }
        let lower = self.rough_factor.view().transpose();
        lower.solve_lower_triangular_in_place(whitened.view_mut(0, active.len()));
        let whitened = whitened.view(0, active.len());

        let mut targets = Block::new(next_mean.len(), pairs.next.lanes());
        for (i, mean) in next_mean.iter().enumerate() {
            for (out, y) in targets.row_mut(i).iter_mut().zip(pairs.next.row(i)) {
                *out = y - mean;
            }
        }
        let removal = self.rough_fit.scaled(-1.0);
        multiply(
            targets.view_mut(0, states),
            Accum::Add,
            removal.view().transpose(),
            whitened,
        );
        let by_lane = targets.view(0, next_mean.len()).transpose();

        sums.gram.add_lower_gram(whitened);
        multiply(sums.cross.view_mut(), Accum::Add, whitened, by_lane);
        multiply(
            sums.errors.view_mut(),
            Accum::Add,
            targets.view(0, states),
            by_lane,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::super::moments::Pilot;
    use super::super::{gram, qr};
    use super::*;
    use crate::numerics::LiftOptions;
    use crate::numerics::systems::{Simulation, System};
    use crate::param::Each;

    #[test]
    fn it_agrees_with_reflections_on_a_deficient_design() {
        for noise in [0.0, 0.01] {
            let plant = Simulation {
                episodes: 30,
                measurement_noise: Each(vec![noise]),
                ..Simulation::new(System::Duffing { damping: 0.2 }, 50)
            };
            let data = plant.run(&0.into()).unwrap();
            let options = r#"{"dictionary": {"fourier": {"count": 260}}}"#;
            let options: LiftOptions = serde_json::from_str(options).unwrap();
            let lift = options.learn(&data).unwrap();
            let stretches = lift.runs(&data).unwrap();
            let pilot = Pilot::of(&lift, &data, &stretches);
            let first = gram::moments(&lift, &data, &stretches, &pilot)
                .centered()
                .unwrap();
            let found = design(&lift, &data, &stretches, &first).unwrap();
            let wanted = qr::design(&lift, &data, &stretches, &pilot.mean).unwrap();

            let svds = [&found, &wanted].map(|design| design.factor.svd().unwrap());
            let rank = svds[1].rank();
            assert!(rank < 200 && svds[0].rank() == rank);
            for (found, wanted) in svds[0].values.iter().zip(&svds[1].values).take(rank) {
                assert!((found / wanted - 1.0).abs() < 1e-6, "{found} for {wanted}");
            }
            // What a fit leaves of the first state and of a feature.
            let errors = |design: &Design, svd: &crate::numerics::algebra::factor::Svd| {
                let fitted = design
                    .factor
                    .times(&svd.solve(&design.projected, rank, 0.0));
                let misfit = design.projected.plus(-1.0, &fitted).column_squares();
                [0, 9].map(|i| misfit[i] + design.residual[(i, i)])
            };
            for (found, wanted) in errors(&found, &svds[0])
                .iter()
                .zip(errors(&wanted, &svds[1]))
            {
                assert!((found / wanted - 1.0).abs() < 1e-4, "{found} for {wanted}");
            }
        }
    }
}
