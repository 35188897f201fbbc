//! The linear-quadratic regulator for a constant reference.

use super::Problem;
use crate::error::{Result, bail};
use crate::numerics::Matrix;

const MAX_ROUNDS: usize = 20_000;

/// The command as a linear function of the model's state followed by the references.
///
/// The references are carried as unchanging states, and the Riccati recursion runs until the gain settles.
pub(super) fn gain(problem: &Problem) -> Result<Matrix> {
    let (own, tracked) = (problem.a.rows(), &problem.tracked);
    let size = own + tracked.len();
    let a = Matrix::from_fn(size, size, |i, j| {
        if i < own && j < own {
            problem.a[(i, j)]
        } else {
            f64::from(i == j)
        }
    });
    let b = Matrix::from_fn(size, problem.b.cols(), |i, j| {
        if i < own { problem.b[(i, j)] } else { 0.0 }
    });
    let error = Matrix::from_fn(tracked.len(), size, |i, j| {
        tracked[i].1.sqrt()
            * if j < own {
                problem.c[(tracked[i].0, j)]
            } else {
                -f64::from(j == own + i)
            }
    });
    let stage = error.t_times(&error);
    let (mut cost, mut gain) = (stage.clone(), Matrix::zeros(b.cols(), size));
    for round in 0..MAX_ROUNDS {
        let weighted = b.t_times(&cost);
        let curvature = weighted
            .times(&b)
            .plus(problem.input_weight, &Matrix::identity(b.cols()));
        let Some(next) = curvature
            .solve_definite(&weighted.times(&a))
            .map(|gain| gain.scaled(-1.0))
        else {
            break;
        };
        let change = next.plus(-1.0, &gain);
        if round > size && change.inner(&change) <= 1e-18 * next.inner(&next) {
            return Ok(next);
        }
        let closed = a.plus(1.0, &b.times(&next));
        cost = stage
            .plus(1.0, &closed.t_times(&cost.times(&closed)))
            .plus(problem.input_weight, &next.t_times(&next));
        gain = next;
    }
    bail!(
        "the LQR gain does not settle: the model has an unstable mode that the inputs cannot reach; fit it as `stable`"
    )
}
