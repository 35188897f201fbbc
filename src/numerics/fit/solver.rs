//! Penalized least squares on a design: by triangular solves where they are accurate, else by an SVD.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::error::{Result, error};
use crate::numerics::algebra::factor::Svd;
use crate::numerics::{Design, Matrix};

/// With `R` the design's factor, `G = R'R` is the Gram matrix of the standardized regressors.
pub(super) struct Solver<'a> {
    design: &'a Design,
    /// How many singular directions are fitted.
    pub rank: usize,
    /// Whether directions are left out, or `G` is too ill-conditioned to solve with.
    pub uses_svd: bool,
    svd: OnceLock<Result<Svd>>,
}

impl<'a> Solver<'a> {
    pub fn new(design: &'a Design) -> Result<Self> {
        let mut solver = Solver {
            design,
            rank: design.active.len(),
            uses_svd: false,
            svd: OnceLock::new(),
        };
        if design.used_qr {
            solver.truncate(usize::MAX)?;
        }
        Ok(solver)
    }

    /// Keeps at most `rank` directions, and none that is rounding alone.
    pub fn truncate(&mut self, rank: usize) -> Result<()> {
        self.rank = self.svd()?.rank().min(rank);
        self.uses_svd = true;
        Ok(())
    }

    /// The decomposition of `R`, made when it is first needed.
    pub fn svd(&self) -> Result<&Svd> {
        let svd = self.svd.get_or_init(|| self.design.factor.svd());
        svd.as_ref().map_err(Clone::clone)
    }

    /// The gains that minimize `|projected - R gains|^2 + penalty |gains|^2`.
    pub fn gains(&self, penalty: f64) -> Result<Matrix> {
        let Design {
            factor, projected, ..
        } = self.design;
        if self.uses_svd {
            Ok(self.svd()?.solve(projected, self.rank, penalty))
        } else if penalty == 0.0 {
            Ok(factor.solve_upper(projected))
        } else {
            self.solve_normal(&factor.t_times(projected), penalty)
        }
    }

    /// `(G + penalty I)^-1 right`, within the fitted directions.
    pub fn solve_normal(&self, right: &Matrix, penalty: f64) -> Result<Matrix> {
        if self.uses_svd {
            let whitening = self.whitening(penalty)?;
            return Ok(whitening.times(&whitening.t_times(right)));
        }
        let factor = self.penalized_factor(penalty)?;
        Ok(factor.solve_upper(&factor.solve_upper_t(right)))
    }

    /// A matrix `W` such that `W W'` is that same inverse.
    pub fn whitening(&self, penalty: f64) -> Result<Matrix> {
        if !self.uses_svd {
            return Ok(self.penalized_factor(penalty)?.upper_inverse());
        }
        let svd = self.svd()?;
        let directions = svd.right.columns(0..self.rank);
        Ok(directions.map(|_, d, x| x / (svd.values[d].powi(2) + penalty).sqrt()))
    }

    /// The eigenvalues of `G`, least first.
    pub fn spectrum(&self) -> Result<Vec<f64>> {
        if self.uses_svd {
            Ok(self.svd()?.values.iter().rev().map(|x| x * x).collect())
        } else {
            self.design.spectrum()
        }
    }

    fn penalized_factor(&self, penalty: f64) -> Result<Cow<'a, Matrix>> {
        if penalty == 0.0 {
            return Ok(Cow::Borrowed(&self.design.factor));
        }
        let factor = self.design.factor.gram().plus_diagonal(penalty).cholesky();
        factor
            .map(Cow::Owned)
            .ok_or_else(|| error!(Numerical: "the fit overflowed"))
    }
}
