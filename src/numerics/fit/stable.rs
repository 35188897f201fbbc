//! A model near the ridge fit whose spectral radius is within a limit.
//!
//! Each round linearizes the moduli of the offending eigenvalues, and takes the step that brings
//! them to the limit at the least loss of likelihood. The rows of the delay line stay exact shifts
//! throughout, since that is what a `relift` rollout puts in their place.

use super::estimator::{Estimator, Traits};
use super::problem::Problem;
use crate::error::{Result, bail, ensure};
use crate::numerics::algebra::eigen::Eigenmode;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::{Lifted, Matrix};

const MAX_ROUNDS: usize = 200;
/// The search ends after this many rounds that find no better model.
const PATIENCE: usize = 12;
/// The limit is aimed at from inside, so that rounding never leaves an eigenvalue beyond it.
const INSIDE: f64 = 1.0 - 1e-6;
/// Far from the limit the linearization is poor, so a round takes at most this share off a modulus.
const MAX_STEP: f64 = 0.02;

pub(super) struct Stable {
    pub radius: f64,
}

impl Estimator for Stable {
    fn traits(&self) -> Traits {
        Traits {
            searches: true,
            ..Traits::PLAIN
        }
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            self.radius > 0.0,
            "`radius` must be above 0, not {}",
            self.radius
        );
        Ok(())
    }

    fn unconstrained_radius(&self, problem: &Problem) -> Result<Option<f64>> {
        let radius = problem.model(&problem.ridge()?).a().spectral_radius()?;
        Ok((radius > self.radius).then_some(radius))
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        let search = Search::new(problem)?;
        let mut gains = search.run(self.radius)?;
        // Rounding moves clustered eigenvalues, so the limit is checked on the model as it is stored.
        for attempt in 0..10 {
            let model = problem.model(&gains);
            let reached = model.a().spectral_radius()?;
            if reached <= self.radius {
                return Ok(model);
            }
            let margin = INSIDE.powi(1 << attempt);
            gains = search.shrunk(&gains, margin * self.radius / reached)?;
        }
        bail!(Numerical: "no model within radius {} was found; add `ridge`", self.radius)
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    /// The places in `active` of the features that can carry a mode. Past inputs cannot.
    dynamic: Vec<usize>,
    /// For each feature: its lag, if it is a past state or input, and else 0.
    lags: Vec<i32>,
    /// For each feature of the delay line: the regressor that moves into it.
    sources: Vec<Option<usize>>,
    /// The covariance of every regressor's gain with those of the dynamic features, for unit noise.
    spread: Matrix,
    /// The dynamic features' residual covariance, in their standard deviations.
    noise: Matrix,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem<'a>) -> Result<Self> {
        let Problem { design, lift, .. } = problem;
        let embedding = &lift.embedding;
        let varying = problem.varying();
        let past_inputs = embedding.past_states()..embedding.dimension();
        let dynamic: Vec<usize> = (0..varying.len())
            .filter(|&k| !past_inputs.contains(&varying[k]))
            .collect();

        let mut lags = vec![0; lift.features()];
        let mut sources = vec![None; lift.features()];
        for j in embedding.states..embedding.past_states() {
            lags[j] = (j / embedding.states) as i32;
            sources[j] = Some(j - embedding.states);
        }
        for (age, j) in past_inputs.enumerate() {
            lags[j] = (age / embedding.inputs) as i32;
            let is_newest = age < embedding.inputs;
            sources[j] = Some(if is_newest {
                lift.features() + age
            } else {
                j - embedding.inputs
            });
        }

        let whitening = problem.solver.whitening(problem.penalty)?;
        let of_dynamic = Matrix::from_fn(dynamic.len(), whitening.cols(), |i, d| {
            whitening[(dynamic[i], d)]
        });
        let residual = problem.standardized_residual();
        let gram = design.factor.gram();
        let noise = Matrix::from_fn(dynamic.len(), dynamic.len(), |i, j| {
            let pair = (dynamic[i], dynamic[j]);
            let is_shift = sources[varying[pair.0]]
                .or(sources[varying[pair.1]])
                .is_some();
            // Noise-free data must still give way somewhere.
            if is_shift {
                0.0
            } else {
                residual[pair] + 1e-14 * gram[pair]
            }
        });
        Ok(Search {
            problem,
            dynamic,
            lags,
            sources,
            spread: whitening.times_t(&of_dynamic),
            noise,
        })
    }

    /// The gains of the best model found.
    fn run(&self, radius: f64) -> Result<Matrix> {
        let aim = radius * INSIDE;
        let mut gains = self.with_shifts(self.problem.ridge()?);
        let mut best = gains.clone();
        let mut least_loss = f64::INFINITY;
        let mut idle_rounds = 0;
        for _ in 0..MAX_ROUNDS {
            let modes = self.operator(&gains).eigenmodes()?;
            let largest = modes.first().map_or(0.0, |mode| mode.value.norm());
            let is_within = largest <= radius;
            let candidate = if is_within {
                gains.clone()
            } else {
                self.shrunk(&gains, aim / largest)?
            };
            let loss = self.loss(&candidate);
            idle_rounds = if loss < 0.99 * least_loss {
                0
            } else {
                idle_rounds + 1
            };
            if loss < least_loss {
                least_loss = loss;
                best = candidate;
            }
            if is_within || idle_rounds == PATIENCE {
                break;
            }
            let step = self.step(&modes, aim);
            if !step.is_finite() {
                break;
            }
            for k in 0..gains.rows() {
                for i in 0..self.dynamic.len() {
                    let feature = self.feature(i);
                    gains[(k, feature)] += step[(k, i)] * self.problem.design.scale[feature];
                }
            }
        }
        Ok(best)
    }

    fn feature(&self, dynamic: usize) -> usize {
        self.problem.design.active[self.dynamic[dynamic]]
    }

    /// `a` on the dynamic features, in standardized units. The others have eigenvalue zero.
    fn operator(&self, gains: &Matrix) -> Matrix {
        Matrix::from_fn(self.dynamic.len(), self.dynamic.len(), |i, k| {
            let feature = self.feature(i);
            gains[(self.dynamic[k], feature)] / self.problem.design.scale[feature]
        })
    }

    /// Makes the rows of the delay line exact, which a penalty or collinear delays keep them from.
    fn with_shifts(&self, mut gains: Matrix) -> Matrix {
        let Problem { design, lift, .. } = self.problem;
        for (feature, source) in self.sources.iter().enumerate() {
            let Some(source) = *source else { continue };
            let gain = design.scale[source] * lift.read_out(source)[1] / lift.read_out(feature)[1];
            for (k, &regressor) in design.active.iter().enumerate() {
                gains[(k, feature)] = if regressor == source { gain } else { 0.0 };
            }
        }
        gains
    }

    /// Multiplies every eigenvalue by `ratio`, and fits the inputs' gains again.
    ///
    /// A gain on a value `d` steps old takes `ratio^(d + 1)`. With the shifts left as they are,
    /// that is similar to multiplying all of `a`.
    fn shrunk(&self, gains: &Matrix, ratio: f64) -> Result<Matrix> {
        let varying = self.problem.varying();
        let factors: Vec<f64> = varying
            .iter()
            .map(|&j| ratio.powi(1 + self.lags[j]))
            .collect();
        let of_features = gains
            .part(0..varying.len(), 0..gains.cols())
            .map(|k, _, gain| gain * factors[k]);
        Ok(self.with_shifts(self.problem.with_best_inputs(&of_features)?))
    }

    /// The one-step error, summed over the fitted features in their standard deviations.
    fn loss(&self, gains: &Matrix) -> f64 {
        let design = self.problem.design;
        let misfit = design
            .projected
            .plus(-1.0, &design.factor.times(gains))
            .column_squares();
        let sizes = gains.column_squares();
        let mut loss = 0.0;
        for &feature in self.problem.varying() {
            if self.sources[feature].is_none() {
                let error = misfit[feature] + self.problem.penalty * sizes[feature];
                loss += error / design.scale[feature].powi(2);
            }
        }
        loss
    }

    /// The change of the standardized gains that takes the eigenvalues within `aim`, to first order.
    fn step(&self, modes: &[Eigenmode], aim: f64) -> Matrix {
        // Those just inside count too, or the step would push them out.
        let is_near = |mode: &&Eigenmode| mode.value.norm() > aim * (1.0 - MAX_STEP);
        let near: Vec<&Eigenmode> = modes
            .iter()
            .filter(is_near)
            .filter(|mode| mode.value.im >= 0.0)
            .collect();

        // The gradient of a modulus is Re(phase right left'): the sum of two real outer products.
        let mut rights = Matrix::zeros(2 * near.len(), self.dynamic.len());
        let mut lefts = rights.clone();
        for (m, Eigenmode { value, right, left }) in near.iter().enumerate() {
            let overlap: faer::c64 = right.iter().zip(left).map(|(x, y)| x * y).sum();
            let phase = value.conj() / value.norm() / overlap;
            for (k, (x, y)) in right.iter().zip(left).enumerate() {
                rights[(2 * m, k)] = (phase * x).re;
                rights[(2 * m + 1, k)] = -(phase * x).im;
                lefts[(2 * m, k)] = y.re;
                lefts[(2 * m + 1, k)] = y.im;
            }
        }
        let moved_rights = self.spread.times_t(&rights);
        let moved_lefts = lefts.times(&self.noise);
        let of_dynamic = Matrix::from_fn(self.dynamic.len(), rights.rows(), |k, m| {
            moved_rights[(self.dynamic[k], m)]
        });
        let by_rights = rights.times(&of_dynamic);
        let by_lefts = moved_lefts.times_t(&lefts);
        // How far the step for one eigenvalue moves the modulus of another.
        let coupling = Matrix::from_fn(near.len(), near.len(), |m, n| {
            let pairs = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| (2 * m + i, 2 * n + j));
            pairs
                .iter()
                .map(|&pair| by_rights[pair] * by_lefts[pair])
                .sum()
        });
        let excess =
            |mode: &&Eigenmode| (mode.value.norm() - aim).min(MAX_STEP * mode.value.norm());
        let multipliers = multipliers(&coupling, &near.iter().map(excess).collect::<Vec<_>>());
        moved_rights.times(&moved_lefts.map(|m, _, x| -multipliers[m / 2] * x))
    }
}

/// Nonnegative multipliers, by coordinate ascent: an eigenvalue that others pull inside is left alone.
fn multipliers(coupling: &Matrix, excesses: &[f64]) -> Vec<f64> {
    const SWEEPS: usize = 200;
    let mut multipliers = vec![0.0; excesses.len()];
    for _ in 0..SWEEPS {
        for (m, excess) in excesses.iter().enumerate() {
            let left_over = excess - dot(coupling.row(m), &multipliers);
            multipliers[m] = (multipliers[m] + left_over / coupling[(m, m)]).max(0.0);
        }
    }
    multipliers
}
