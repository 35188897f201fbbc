//! Ridge regression on the leading singular directions only.

use super::estimator::{Estimator, Features, Theory, Traits};
use super::problem::Problem;
use crate::error::{Result, ensure};
use crate::numerics::Lifted;

/// An unexplained share of a variance below this is rounding.
const EXACT: f64 = 1e-20;

pub(super) struct Truncated {
    pub rank: Option<usize>,
}

impl Estimator for Truncated {
    fn traits(&self) -> Traits {
        Traits {
            features: Features::Any,
            theory: Theory::Linear,
            takes_few_rows: true,
            ..Traits::PLAIN
        }
    }

    fn validate(&self) -> Result<()> {
        ensure!(self.rank != Some(0), "`rank` must be at least 1");
        Ok(())
    }

    fn directions(&self, problem: &Problem) -> Result<Option<usize>> {
        match self.rank {
            Some(rank) => Ok(Some(rank)),
            None => predictive_rank(problem).map(Some),
        }
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        Ok(problem.model(&problem.ridge()?))
    }
}

/// The rank with the least Bayesian information criterion, averaged over what the model predicts.
///
/// Singular values alone cannot tell a weak signal from noise; whether a direction predicts can.
/// The criterion counts the degrees of freedom left, so that it holds with few rows too.
fn predictive_rank(problem: &Problem) -> Result<usize> {
    let design = problem.design;
    let svd = problem.solver.svd()?;
    let explained = svd.left.t_times(&design.projected);
    let targets: Vec<(usize, f64)> = (0..problem.lift.predicted())
        .map(|i| (i, design.next_variance(i)))
        .filter(|&(_, variance)| variance > 0.0)
        .collect();
    let mut unexplained: Vec<f64> = targets
        .iter()
        .map(|&(i, _)| design.residual[(i, i)])
        .collect();
    let most = svd.rank().min(design.samples.saturating_sub(2));
    let price = libm::log(design.samples as f64);
    let mut best_rank = 1;
    let mut least = f64::INFINITY;
    for rank in (1..=explained.rows()).rev() {
        if rank <= most {
            let freedom = (design.samples - 1 - rank) as f64;
            let mut misfit = 0.0;
            for (rest, (_, variance)) in unexplained.iter().zip(&targets) {
                misfit += libm::log((rest / variance).max(EXACT) / freedom);
            }
            let criterion = misfit / targets.len() as f64 + price * rank as f64 / freedom;
            if criterion <= least {
                least = criterion;
                best_rank = rank;
            }
        }
        for (rest, &(i, _)) in unexplained.iter_mut().zip(&targets) {
            *rest += explained[(rank - 1, i)].powi(2);
        }
    }
    Ok(best_rank)
}
