//! Completes a model of the states to a model of all features.
//!
//! The other features' rows are fitted to the lift of the model's own next state, not the data's.
//! So `a` and `b` are one model, whose `lifted` rollout approximates its `relift` rollout.

use faer::Accum;

use super::problem::Problem;
use crate::error::Result;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::multiply;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::dictionary::Classification;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::BATCH;
use crate::numerics::{Data, Lifted, Matrix};

/// `gains` are those of the ridge fit. `parameters` has each state's gains, then its bias.
pub(super) fn model(problem: &Problem, mut gains: Matrix, parameters: &Matrix) -> Result<Lifted> {
    let Problem { design, lift, .. } = problem;
    let regressors = design.active.len();
    let mut biases = vec![0.0; lift.features()];
    for (i, row) in parameters.iter_rows().enumerate() {
        for k in 0..regressors {
            gains[(k, i)] = row[k];
        }
        biases[i] = row[regressors];
    }

    // Least squares is linear in its targets, so the ridge fit needs only the fit of their change.
    let nonlinear = lift.embedding.dimension()..lift.features();
    if !nonlinear.is_empty() {
        let data = problem.data()?;
        let batches = embedding::batches(&lift.runs(data)?, BATCH, 0);
        let of_batches = |batches: &[Vec<Stretch>]| {
            let mut sums = Matrix::zeros(regressors + 1, nonlinear.len());
            for batch in batches {
                add_changes(problem, data, parameters, batch, &mut sums);
            }
            sums
        };
        let sums = tree_reduce(&batches, 16, &of_batches, &|a, b| a.plus(1.0, &b));
        let means = sums.scaled(1.0 / design.samples as f64);
        let covariances = means.part(0..regressors, 0..nonlinear.len());
        let changes = problem.solver.solve_normal(&covariances, problem.penalty)?;
        for (j, feature) in nonlinear.enumerate() {
            for k in 0..regressors {
                gains[(k, feature)] += changes[(k, j)];
            }
            biases[feature] = means[(regressors, j)];
        }
    }

    let mut model = problem.model(&gains);
    for (offset, bias) in model.offset.iter_mut().zip(biases) {
        *offset += bias;
    }
    Ok(model)
}

/// Adds the products of the standardized regressors and the ones with the change of each nonlinear
/// feature, from the measured successor to the predicted one.
fn add_changes(
    problem: &Problem,
    data: &Data,
    parameters: &Matrix,
    batch: &[Stretch],
    sums: &mut Matrix,
) {
    let Problem { design, lift, .. } = problem;
    let mut rows = embedding::rows_at(batch, 0..embedding::count(batch));
    let regressors = lift.regressors_at(data, &rows);
    let standardized = Matrix::from_fn(parameters.cols(), rows.len(), |k, lane| {
        match design.active.get(k) {
            Some(&j) => (regressors.row(j)[lane] - design.mean[j]) / design.scale[j],
            None => 1.0,
        }
    });

    for row in &mut rows {
        *row += 1;
    }
    let mut z = Block::new(lift.embedding.dimension(), rows.len());
    lift.embedding.gather(data, &rows, &mut z);
    let lifted = |z: &Block| {
        let mut features = Block::new(lift.features(), z.lanes());
        lift.apply(z, &mut features, &mut Classification::default());
        features
    };
    let measured = lifted(&z);
    for (i, centered) in parameters.times(&standardized).iter_rows().enumerate() {
        let [mean, deviation] = lift.read_out(i);
        for (state, centered) in z.row_mut(i).iter_mut().zip(centered) {
            *state = mean + deviation * (design.next_mean[i] + centered);
        }
    }
    let predicted = lifted(&z);

    let changes = Matrix::from_fn(sums.cols(), rows.len(), |j, lane| {
        let feature = z.rows() + j;
        let change = predicted.row(feature)[lane] - measured.row(feature)[lane];
        // Where a prediction leaves a formula's domain, the measured successor stands.
        if change.is_finite() { change } else { 0.0 }
    });
    multiply(
        sums.view_mut(),
        Accum::Add,
        standardized.view(),
        changes.view().transpose(),
    );
}
