//! Fitting a model to a design.
//!
//! Methods return *gains*: a row for each active standardized regressor, a column for each successor feature.

mod multistep;
mod rollout;
mod soft;
mod stable;
mod total;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::matrix::{Svd, dot};
use super::model::Dynamics;
use super::{Data, Design, Lift, Lifted, Matrix, Model, certify};
use crate::error::{Result, bail, ensure};
use crate::param;
use crate::table::record;

/// The estimator.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Least squares in standardized coordinates, with the `ridge` penalty.
    #[default]
    Ridge,
    /// Ridge on the leading singular directions only.
    Truncated {
        /// How many. Default: those above the optimal hard threshold for unknown noise.
        rank: Option<usize>,
    },
    /// Total least squares, for noisy sensors: the features carry noise, the inputs do not.
    Tls,
    /// A model near the ridge fit whose spectral radius is within a limit.
    Stable {
        /// The limit.
        #[serde(
            default = "param::ratio::<999, 1000>",
            deserialize_with = "param::positive"
        )]
        radius: f64,
    },
    /// Least `relift` rollout error of the states, started from the ridge fit.
    Multistep {
        /// The length of the rollouts. Default: whole episodes, as in a free run.
        horizon: Option<usize>,
        /// The most Levenberg-Marquardt steps for each rollout length.
        #[serde(
            default = "param::whole::<50>",
            deserialize_with = "param::small_count"
        )]
        iterations: usize,
    },
    /// Normalized least mean squares on simplex coordinates, from the identity.
    Nlms {
        /// The step size.
        #[serde(
            default = "param::ratio::<1, 10>",
            deserialize_with = "param::positive"
        )]
        beta: f64,
        /// Passes over the data.
        #[serde(
            default = "param::whole::<20>",
            deserialize_with = "param::small_count"
        )]
        epochs: usize,
    },
    /// Each class predicts its mean successor.
    ClassMean,
}

/// What to do with data that cannot identify the model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unidentifiable {
    /// Fail, naming the cause.
    #[default]
    Refuse,
    /// Return the least-norm model, whose input effects may be arbitrary.
    Allow,
}

/// How to fit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fit {
    /// The estimator.
    pub method: Method,
    /// Added to the diagonal of the standardized Gram matrix, which is not divided by the sample count.
    #[serde(deserialize_with = "param::non_negative")]
    pub ridge: f64,
    /// What to do with an `unidentifiable` design.
    pub unidentifiable: Unidentifiable,
}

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
        /// Ridge only: a lower bound on the Fisher information (equation 20).
        fisher_bound: Option<f64>,
        /// Ridge only: a bound on the coefficients' error (equation 22).
        ridge_bound: Option<f64>,
        /// Ridge only: a bound on the least-squares coefficients' mean squared error (equation 23).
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
    }
}

/// A design with its decomposition, and the penalty per sample.
struct Problem<'a> {
    design: &'a Design,
    lift: &'a Arc<Lift>,
    svd: Svd,
    rank: usize,
    penalty: f64,
}

impl Fit {
    /// Whether the method reads the data again, beyond the design.
    pub fn needs_data(&self, lift: &Lift) -> bool {
        lift.is_simplex() || matches!(self.method, Method::Multistep { .. })
    }

    /// Refuses a penalty that the method would ignore.
    pub fn validate(&self) -> Result<()> {
        let unpenalized = matches!(
            self.method,
            Method::Tls | Method::Nlms { .. } | Method::ClassMean
        );
        ensure!(
            !unpenalized || self.ridge == 0.0,
            "this method takes no `ridge`"
        );
        ensure!(
            self.method != Method::Truncated { rank: Some(0) },
            "`rank` must be at least 1"
        );
        ensure!(
            !matches!(
                self.method,
                Method::Multistep {
                    horizon: Some(0),
                    ..
                }
            ),
            "`horizon` must be at least 1"
        );
        Ok(())
    }

    /// Fits `design`, which must come from this `lift` and `data`. `data` is read only if `needs_data`.
    pub fn run(
        &self,
        design: &Design,
        lift: &Arc<Lift>,
        data: Option<&Data>,
    ) -> Result<(Model, Summary)> {
        self.validate()?;
        let data = || {
            data.ok_or_else(|| crate::error::error!("this fit needs the data"))?
                .expanded()
        };
        let soft = matches!(self.method, Method::Nlms { .. } | Method::ClassMean);
        if self.unidentifiable == Unidentifiable::Refuse {
            if let Some(cause) = certify::unidentifiable(design, lift)? {
                bail!(
                    "the design is unidentifiable. {cause} (`unidentifiable: allow` fits it regardless.)"
                );
            }
            let (samples, regressors) = (design.samples, design.active.len());
            let determined = samples > regressors || self.ridge > 0.0 || soft;
            ensure!(
                determined,
                "too few rows: {samples} transitions cannot determine {regressors} regressors"
            );
        }
        let svd = design.factor.svd()?;
        let mut problem = Problem {
            design,
            lift,
            rank: svd.rank(),
            svd,
            penalty: self.ridge / design.samples as f64,
        };
        if let Method::Truncated { rank } = self.method {
            problem.rank = problem
                .rank
                .min(rank.unwrap_or_else(|| above_noise(&problem.svd.values, design.samples)));
        }
        let training = lift
            .is_simplex()
            .then(|| soft::training(design, lift, &*data()?))
            .transpose()?;
        let has_states = !lift.is_simplex();
        let mut model = match (&self.method, &training) {
            (Method::Ridge | Method::Truncated { .. }, _) => problem.model(&problem.ridge()),
            (Method::Tls, _) if has_states => problem.model(&total::gains(&problem)?),
            (Method::Stable { radius }, _) if has_states => {
                problem.model(&stable::gains(&problem, *radius)?)
            }
            (
                Method::Multistep {
                    horizon,
                    iterations,
                },
                _,
            ) if has_states => problem.model(&multistep::gains(
                &problem,
                &*data()?,
                *horizon,
                *iterations,
            )?),
            (Method::Nlms { beta, epochs }, Some(_)) => {
                problem.autonomous(|| soft::nlms(lift, &*data()?, *beta, *epochs))?
            }
            (Method::ClassMean, Some(training)) => {
                problem.autonomous(|| Ok(training.successor_means.clone()))?
            }
            (_, Some(_)) => {
                bail!("simplex coordinates take the methods ridge, truncated, nlms and class-mean")
            }
            (_, None) => bail!("this method needs simplex coordinates, such as `kahm`"),
        };
        ensure!(model.coefficients.is_finite(), "the fit overflowed");
        model.training = training;
        let errors = problem.error_covariance(&model);
        let summary = problem.summary(&model, &errors, &self.method)?;
        let outputs = if has_states { lift.embedding.states } else { 0 };
        let unit = |j: usize| lift.read_out(j)[1];
        let model = Model {
            layout: lift.layout.clone(),
            range: design.range.clone(),
            input_means: design.mean[lift.features()..][..lift.embedding.inputs].to_vec(),
            output_means: (0..outputs)
                .map(|j| lift.read_out(j)[0] + unit(j) * design.mean[j])
                .collect(),
            innovation_covariance: Matrix::from_fn(outputs, outputs, |i, j| {
                unit(i) * errors[(i, j)] * unit(j)
            }),
            band: None,
            dynamics: Dynamics::Lifted(model),
        };
        Ok((model, summary))
    }
}

/// How many singular values pass Gavish and Donoho's threshold for an unknown noise level; at least one.
fn above_noise(values: &[f64], samples: usize) -> usize {
    let aspect = values.len().min(samples) as f64 / values.len().max(samples) as f64;
    let factor = 0.56 * aspect.powi(3) - 0.95 * aspect.powi(2) + 1.82 * aspect + 1.43;
    let threshold = factor * super::statistics::median(&mut values.to_vec());
    values
        .iter()
        .filter(|&&value| value > threshold)
        .count()
        .max(1)
}

impl Problem<'_> {
    fn ridge(&self) -> Matrix {
        self.svd
            .solve(&self.design.projected, self.rank, self.penalty)
    }

    /// The model in raw units.
    fn model(&self, gains: &Matrix) -> Lifted {
        let (design, features) = (self.design, self.lift.features());
        let mut coefficients = Matrix::zeros(features, self.lift.regressors());
        for (row, &j) in gains.iter_rows().zip(&design.active) {
            row.iter()
                .enumerate()
                .for_each(|(i, gain)| coefficients[(i, j)] = gain / design.scale[j]);
        }
        let mut offset: Vec<f64> = (0..features)
            .map(|i| design.next_mean[i] - dot(coefficients.row(i), &design.mean))
            .collect();
        if self.lift.is_simplex() {
            // The coordinates sum to one, so they can carry the offset.
            coefficients = coefficients.map(|i, j, x| if j < features { x + offset[i] } else { x });
            offset.fill(0.0);
        }
        Lifted {
            lift: self.lift.clone(),
            coefficients,
            offset,

            training: None,
        }
    }

    /// The model that predicts `B'U`.
    fn autonomous(&self, b: impl FnOnce() -> Result<Matrix>) -> Result<Lifted> {
        ensure!(
            self.lift.embedding.inputs == 0,
            "this method takes data without inputs"
        );
        Ok(Lifted {
            coefficients: b()?.transposed(),
            ..self.model(&Matrix::default())
        })
    }

    /// The mean outer product of the model's one-step errors.
    fn error_covariance(&self, model: &Lifted) -> Matrix {
        let design = self.design;
        let gain = |k: usize, i: usize| {
            model.coefficients[(i, design.active[k])] * design.scale[design.active[k]]
        };
        let misfit = design.projected.plus(
            -1.0,
            &design.factor.times(&Matrix::from_fn(
                design.active.len(),
                model.offset.len(),
                gain,
            )),
        );
        let predicted = model.coefficients.apply(&design.mean);
        let bias = |i: usize| design.next_mean[i] - predicted[i] - model.offset[i];
        misfit
            .t_times(&misfit)
            .map(|i, j, x| x + design.residual[(i, j)] + bias(i) * bias(j))
    }

    fn summary(&self, model: &Lifted, errors: &Matrix, method: &Method) -> Result<Summary> {
        let (lift, a) = (self.lift, model.a());
        let (q, states) = (lift.features(), lift.embedding.states);
        let diagnose = || {
            let state_error = (0..states).map(|j| errors[(j, j)] * lift.read_out(j)[1].powi(2));
            let mut summary = Summary {
                rank: self.rank,
                spectral_norm: a.spectral_norm()?,
                one_step_state_rmse: (!lift.is_simplex())
                    .then(|| (state_error.sum::<f64>() / states as f64).sqrt()),
                one_step_lift_rmse: (errors.trace() / q as f64).sqrt(),
                ..Default::default()
            };
            if matches!(method, Method::Ridge | Method::Truncated { .. }) {
                self.add_bounds(&mut summary, *method == Method::Ridge)?;
            }
            Ok(summary)
        };
        let (eigenvalues, summary): (_, Result<Summary>) = if q > 32 {
            rayon::join(|| a.eigenvalues(), diagnose)
        } else {
            (a.eigenvalues(), diagnose())
        };
        let eigenvalues = eigenvalues?;
        Ok(Summary {
            spectral_radius: eigenvalues[0].norm(),
            eigenvalues: Matrix::from_fn(q, 2, |i, part| {
                [eigenvalues[i].re, eigenvalues[i].im][part]
            }),
            features: lift.names()[..q].to_vec(),
            b: model.b(),
            offset: model.offset.clone(),
            a,
            ..summary?
        })
    }

    /// Standard errors and the paper's bounds, with the noise covariance taken from the least-squares residual.
    fn add_bounds(&self, summary: &mut Summary, with_bounds: bool) -> Result<()> {
        let Problem {
            design,
            lift,
            svd,
            rank,
            penalty,
        } = self;
        let (n, q, full_rank) = (design.samples as f64, lift.features(), svd.rank());
        if design.samples <= full_rank + 1 {
            return Ok(());
        }
        let rotated = svd.left.t_times(&design.projected);
        let unfitted = rotated.part(full_rank..rotated.rows(), 0..q);
        let noise = design
            .residual
            .plus(1.0, &unfitted.t_times(&unfitted))
            .scaled(n / (n - full_rank as f64 - 1.0));
        let spread = |k: usize| {
            (0..*rank)
                .map(|d| (svd.right[(k, d)] * svd.gain(d, *rank, *penalty)).powi(2))
                .sum::<f64>()
        };
        let of_input = |j: usize| match design.active.binary_search(&j) {
            Ok(k) => (spread(k) / n).sqrt() / design.scale[j],
            Err(_) => f64::INFINITY,
        };
        let units: Vec<f64> = (q..lift.regressors()).map(of_input).collect();
        let stderr = |i: usize, j: usize| {
            if units[j].is_finite() {
                noise[(i, i)].sqrt() * units[j]
            } else {
                units[j]
            }
        };
        summary.b_stderr = Some(Matrix::from_fn(q, units.len(), stderr));
        let p = svd
            .values
            .len()
            .saturating_sub(usize::from(lift.is_simplex()));
        if with_bounds && p > 0 {
            let (information, ridge) = (n * svd.values[p - 1].powi(2), penalty * n);
            let largest = noise.symmetric_eigenvalues()?[q - 1].max(0.0);
            let exact = rotated.map(|d, _, x| x * svd.gain(d, full_rank, 0.0));
            let ratio = |a: f64, b: f64| Some(a / b).filter(|x| !x.is_nan());
            let numerator =
                (noise.trace() * n * p as f64).sqrt() + ridge * exact.inner(&exact).sqrt();
            summary.fisher_bound = ratio(information, largest);
            summary.ridge_bound = ratio(numerator, information + ridge);
            summary.variance_bound = ratio(largest * (q * p) as f64, information);
        }
        Ok(())
    }
}
