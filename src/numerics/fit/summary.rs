//! What the table says of a fitted model: errors, eigenvalues and bounds.

use faer::c64;

use super::estimator::Theory;
use super::problem::Problem;
use crate::error::Result;
use crate::numerics::{Lifted, Matrix};
use crate::table::record;

/// Above this many features the eigenvalues are worth a thread of their own.
const WIDE: usize = 32;

record! {
    /// A fitted model and its diagnostics.
    pub struct Summary {
        /// The number of directions fitted.
        rank: usize,
        /// The largest modulus of an eigenvalue of `a`.
        spectral_radius: f64,
        /// The largest singular value of `a`.
        spectral_norm: f64,
        /// The training error of the states, one step ahead.
        one_step_state_rmse: Option<f64>,
        /// The same for all features.
        one_step_lift_rmse: f64,
        /// Ridge only: a lower bound on the Fisher information (equation 20 in docs/concepts.md).
        fisher_bound: Option<f64>,
        /// Ridge only: a bound on the coefficients' error (equation 22 in docs/concepts.md).
        ridge_bound: Option<f64>,
        /// Ridge only: a bound on the least-squares coefficients' mean squared error (equation 23 in docs/concepts.md).
        variance_bound: Option<f64>,
        /// The names of the features.
        features: Vec<String>,
        /// Next features = `a` features + `b` inputs + `offset`.
        a: Matrix,
        /// A column for each input, then for each of their products with features.
        b: Matrix,
        /// The constant term.
        offset: Vec<f64>,
        /// Ridge and truncated only: the standard error of each entry of `b`, for white residuals.
        b_stderr: Option<Matrix>,
        /// The eigenvalues of `a` as [real, imaginary], largest modulus first.
        eigenvalues: Matrix,
        /// `stable` only: the spectral radius of the ridge fit, if that is beyond the limit.
        unconstrained_radius: Option<f64>,
    }
}

impl Summary {
    pub(super) fn of(problem: &Problem, model: &Lifted, theory: Theory) -> Result<Summary> {
        let features = problem.lift.features();
        let a = model.a();
        let eigenvalues = || {
            if theory != Theory::None && problem.solver.uses_svd && problem.training.is_none() {
                whitened_eigenvalues(problem)
            } else {
                a.eigenvalues()
            }
        };
        let rest = || -> Result<Summary> {
            let mut summary = Summary {
                rank: problem.solver.rank,
                spectral_norm: a.spectral_norm()?,
                features: problem.lift.names()[..features].to_vec(),
                b: model.b(),
                offset: model.offset.clone(),
                ..Default::default()
            };
            summary.add_errors(problem, model);
            if theory != Theory::None {
                summary.add_uncertainty(problem, theory)?;
            }
            Ok(summary)
        };
        let (eigenvalues, rest) = if features > WIDE {
            rayon::join(eigenvalues, rest)
        } else {
            (eigenvalues(), rest())
        };
        let eigenvalues = eigenvalues?;
        let parts = eigenvalues.iter().flat_map(|value| [value.re, value.im]);
        Ok(Summary {
            spectral_radius: eigenvalues.first().map_or(0.0, |value| value.norm()),
            eigenvalues: Matrix::from_values(features, 2, parts.collect()),
            a,
            ..rest?
        })
    }

    fn add_errors(&mut self, problem: &Problem, model: &Lifted) {
        let Problem { design, lift, .. } = problem;
        let mut squares = problem.misfit(model, lift.features()).column_squares();
        for (i, square) in squares.iter_mut().enumerate() {
            *square += design.residual[(i, i)];
        }
        self.one_step_lift_rmse = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
        let states = lift.read_states();
        if states > 0 {
            let in_own_units = (0..states).map(|j| squares[j] * lift.read_out(j)[1].powi(2));
            self.one_step_state_rmse = Some((in_own_units.sum::<f64>() / states as f64).sqrt());
        }
    }

    /// Standard errors and the published bounds, with the noise taken from the least-squares residual.
    fn add_uncertainty(&mut self, problem: &Problem, theory: Theory) -> Result<()> {
        let Some(noise) = noise_covariance(problem)? else {
            return Ok(());
        };
        self.b_stderr = Some(standard_errors(problem, &noise)?);
        if theory != Theory::Bounded {
            return Ok(());
        }
        let spectrum = problem.solver.spectrum()?;
        let empty = problem.lift.dependencies();
        let Some(least) = spectrum.get(empty) else {
            return Ok(());
        };
        let samples = problem.design.samples as f64;
        let regressors = (spectrum.len() - empty) as f64;
        let information = samples * least;
        let ridge = samples * problem.penalty;
        let largest_noise = noise.largest_eigenvalue()?;
        let mut error = (noise.trace() * samples * regressors).sqrt();
        if ridge > 0.0 {
            let unpenalized = problem.solver.gains(0.0)?;
            error += ridge * unpenalized.inner(&unpenalized).sqrt();
        }
        let ratio = |a: f64, b: f64| Some(a / b).filter(|x| !x.is_nan());
        self.fisher_bound = ratio(information, largest_noise);
        self.ridge_bound = ratio(error, information + ridge);
        self.variance_bound = ratio(
            largest_noise * noise.rows() as f64 * regressors,
            information,
        );
        Ok(())
    }
}

/// The unbiased covariance of the least-squares residual, if the fit leaves a degree of freedom.
fn noise_covariance(problem: &Problem) -> Result<Option<Matrix>> {
    let Problem { design, solver, .. } = problem;
    let regressors = design.active.len();
    let rank = if solver.uses_svd {
        solver.svd()?.rank()
    } else {
        regressors
    };
    if design.samples <= rank + 1 {
        return Ok(None);
    }
    let correction = design.samples as f64 / (design.samples - rank - 1) as f64;
    let mut noise = design.residual.scaled(correction);
    if rank < regressors {
        let empty = solver.svd()?.left.columns(rank..regressors);
        noise = noise.plus(correction, &empty.t_times(&design.projected).gram());
    }
    Ok(Some(noise))
}

/// The standard error of each entry of `b`; infinite for an input that never changes.
fn standard_errors(problem: &Problem, noise: &Matrix) -> Result<Matrix> {
    let Problem { design, lift, .. } = problem;
    let features = lift.features();
    let inputs = design.active_among(features..lift.regressors());
    // The gains' covariance is noise (G + penalty)^-1 G (G + penalty)^-1 / samples.
    let picked = Matrix::from_fn(design.active.len(), inputs.len(), |k, j| {
        f64::from(k == inputs.start + j)
    });
    let solved = problem.solver.solve_normal(&picked, problem.penalty)?;
    let spreads = design.factor.times(&solved).column_squares();
    let mut errors = Matrix::from_fn(features, lift.regressors() - features, |_, _| f64::INFINITY);
    for (&j, spread) in design.active[inputs].iter().zip(spreads) {
        for i in 0..features {
            let variance = noise[(i, i)] * spread / design.samples as f64;
            errors[(i, j - features)] = variance.sqrt() / design.scale[j];
        }
    }
    Ok(errors)
}

/// The eigenvalues of the solver's own solution, from its action on the whitened regressors.
///
/// Powers of a state far from zero are nearly parallel, and no scaling of `a` undoes that. Its
/// eigenvalues lose as many digits as the Gram matrix's condition number has; these lose half.
fn whitened_eigenvalues(problem: &Problem) -> Result<Vec<c64>> {
    let Problem { design, solver, .. } = problem;
    let svd = solver.svd()?;
    let varying = problem.varying();
    // With R = U S V', `a` in standardized units is the transpose of (V / S) (S gain U' successors).
    // The product in the other order has the same eigenvalues, apart from zeros.
    let successors = Matrix::from_fn(design.active.len(), varying.len(), |k, i| {
        design.projected[(k, varying[i])] / design.scale[varying[i]]
    });
    let kept = |d: usize| svd.values[d] * svd.gain(d, solver.rank, problem.penalty);
    let fitted = svd.left.columns(0..solver.rank).t_times(&successors);
    let whitening = svd.right.part(0..varying.len(), 0..solver.rank);
    let mut operator = fitted
        .times(&whitening)
        .map(|d, e, x| kept(d) * x / svd.values[e]);
    if solver.rank > varying.len() {
        // The surplus zeros go first. Rounding would mix them with those of a delay line.
        let range = fitted.map(|d, _, x| kept(d) * x).column_basis();
        operator = range.t_times(&operator.times(&range));
    }
    let mut values = operator.eigenvalues()?;
    values.resize(problem.lift.features(), c64::ZERO);
    Ok(values)
}
