//! Total least squares: noise in the current features as well as in their successors.

use super::estimator::{Estimator, Traits};
use super::problem::Problem;
use crate::error::Result;
use crate::numerics::{Lifted, Matrix};

/// The inputs are taken as exact, and each feature's noise as in proportion to its spread.
pub(super) struct Tls;

impl Estimator for Tls {
    fn traits(&self) -> Traits {
        Traits {
            penalized: false,
            ..Traits::PLAIN
        }
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        let design = problem.design;
        let varying = problem.varying();
        let count = varying.len();
        let pairs = pairs_without_inputs(problem)?;

        // The denoised pairs lie in the leading singular subspace, which is the graph of the model.
        let rank = pairs.columns(0..count).svd()?.rank();
        let subspace = pairs.svd()?.right.columns(0..rank).transposed();
        let map = subspace
            .columns(0..count)
            .least_squares(&subspace.columns(count..2 * count))?;

        let mut of_features = Matrix::zeros(count, problem.lift.features());
        for k in 0..count {
            for (i, &feature) in varying.iter().enumerate() {
                of_features[(k, feature)] = map[(k, i)] * design.scale[feature];
            }
        }
        Ok(problem.model(&problem.with_best_inputs(&of_features)?))
    }
}

/// A factor of the standardized features beside their successors, less what the inputs explain.
fn pairs_without_inputs(problem: &Problem) -> Result<Matrix> {
    let design = problem.design;
    let varying = problem.varying();
    let count = varying.len();
    let regressors = design.active.len();
    let pairs = Matrix::from_fn(regressors, 2 * count, |i, j| match j.checked_sub(count) {
        None => design.factor[(i, j)],
        Some(k) => design.projected[(i, varying[k])] / design.scale[varying[k]],
    });
    let inputs = design.factor.columns(count..regressors);
    let pairs = pairs.plus(-1.0, &inputs.times(&inputs.least_squares(&pairs)?));

    // What no regressor explains of the successors goes below, as the root of its covariance.
    let (variances, axes) = problem.standardized_residual().symmetric_eigen()?;
    let entry = |i: usize, j: usize| match (i.checked_sub(regressors), j.checked_sub(count)) {
        (None, _) => pairs[(i, j)],
        (Some(i), Some(j)) => variances[i].max(0.0).sqrt() * axes[(j, i)],
        (Some(_), None) => 0.0,
    };
    Ok(Matrix::from_fn(regressors + count, 2 * count, entry))
}
