//! Total least squares: noise in the current features as well as in their successors.

use super::Problem;
use crate::error::Result;
use crate::numerics::Matrix;

/// The inputs are taken as exact and projected out; each feature's noise is taken in proportion to its spread.
pub(super) fn gains(problem: &Problem) -> Result<Matrix> {
    let Problem { design, lift, .. } = problem;
    let (features, all) = (
        design.active_among(0..lift.features()).end,
        design.active.len(),
    );
    let (of_features, of_inputs) = (
        design.factor.columns(0..features),
        design.factor.columns(features..all),
    );
    let (varying, unit) = (&design.active[..features], |k: usize| {
        design.scale[design.active[k]]
    });
    let pairs = Matrix::from_fn(all, 2 * features, |i, j| match j.checked_sub(features) {
        None => of_features[(i, j)],
        Some(k) => design.projected[(i, varying[k])] / unit(k),
    });
    let pairs = pairs.plus(-1.0, &of_inputs.times(&of_inputs.least_squares(&pairs)?));
    let residual = Matrix::from_fn(features, features, |i, j| {
        design.residual[(varying[i], varying[j])] / (unit(i) * unit(j))
    });
    let (variances, axes) = residual.symmetric_eigen()?;
    let stacked = Matrix::from_fn(all + features, 2 * features, |i, j| {
        match (i.checked_sub(all), j.checked_sub(features)) {
            (None, _) => pairs[(i, j)],
            (Some(i), Some(j)) => variances[i].max(0.0).sqrt() * axes[(j, i)],
            (Some(_), None) => 0.0,
        }
    });

    // The denoised pairs lie in the leading singular subspace, which is the graph of the model.
    let rank = pairs.columns(0..features).svd()?.rank();
    let subspace = stacked.svd()?.right.columns(0..rank).transposed();
    let map = subspace
        .columns(0..features)
        .least_squares(&subspace.columns(features..2 * features))?;
    let mut own = Matrix::zeros(features, lift.features());
    for (i, row) in map.iter_rows().enumerate() {
        row.iter()
            .enumerate()
            .for_each(|(k, gain)| own[(i, varying[k])] = gain * unit(k));
    }
    let driven = of_inputs.least_squares(&design.projected.plus(-1.0, &of_features.times(&own)))?;
    Ok(Matrix::from_fn(all, lift.features(), |i, j| {
        if i < features {
            own[(i, j)]
        } else {
            driven[(i - features, j)]
        }
    }))
}
