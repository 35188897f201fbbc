//! Fitting a model to a design. Each method is one file and one entry in `methods!`.

mod class_mean;
mod estimator;
mod multistep;
mod nlms;
mod problem;
mod relifted;
mod ridge;
mod rollout;
mod solver;
mod stable;
mod summary;
mod total;
mod truncated;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::Dynamics;
use super::{Data, Design, Lift, Lifted, Matrix, Model, certify};
use crate::error::{Result, bail, ensure};
use crate::param;
use estimator::{Estimator, Features};
use problem::Problem;
pub use summary::Summary;

/// `Name { parameters } => module` is the estimator `module::Name`, which has those fields.
macro_rules! methods {
    ($(
        $(#[$about:meta])*
        $name:ident $({ $($(#[$about_field:meta])* $field:ident: $type:ty,)* })? => $module:ident,
    )*) => {
        /// The estimator.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum Method {
            $($(#[$about])* $name $({ $($(#[$about_field])* $field: $type,)* })?,)*
        }

        impl Method {
            fn estimator(&self) -> Box<dyn Estimator> {
                match self.clone() {
                    $(Method::$name $({ $($field),* })? => Box::new($module::$name $({ $($field),* })?),)*
                }
            }
        }
    };
}

methods! {
    /// Least squares in standardized coordinates, with the `ridge` penalty.
    #[default]
    Ridge => ridge,
    /// Ridge on the leading singular directions only.
    Truncated {
        /// How many. Default: as many as improve the prediction by more than chance would.
        rank: Option<usize>,
    } => truncated,
    /// Total least squares, for noisy sensors: the features carry noise, the inputs do not.
    Tls => total,
    /// A model near the ridge fit whose spectral radius is within a limit.
    Stable {
        /// The limit.
        #[serde(default = "param::ratio::<999, 1000>", deserialize_with = "param::positive")]
        radius: f64,
    } => stable,
    /// Least `relift` rollout error of the states, started from the ridge fit.
    Multistep {
        /// The length of the rollouts. Default: whole episodes, as in a free run.
        horizon: Option<usize>,
        /// The most Levenberg-Marquardt steps for each rollout length.
        #[serde(default = "param::whole::<50>", deserialize_with = "param::small_count")]
        iterations: usize,
    } => multistep,
    /// Normalized least mean squares on simplex coordinates, from the identity.
    Nlms {
        /// The step size.
        #[serde(default = "param::ratio::<1, 10>", deserialize_with = "param::positive")]
        beta: f64,
        /// Passes over the data.
        #[serde(default = "param::whole::<20>", deserialize_with = "param::small_count")]
        epochs: usize,
    } => nlms,
    /// Each class predicts its mean successor.
    ClassMean => class_mean,
}

impl Method {
    /// Whether it iterates to a result that the last bits of its input can change.
    pub fn is_search(&self) -> bool {
        self.estimator().traits().searches
    }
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

impl Fit {
    /// Whether the method reads the data again, beyond the design.
    pub fn needs_data(&self, lift: &Lift) -> bool {
        lift.is_simplex() || self.method.estimator().traits().reads_data
    }

    /// Refuses a parameter out of its range, and a penalty that the method would ignore.
    pub fn validate(&self) -> Result<()> {
        let estimator = self.method.estimator();
        ensure!(
            self.ridge >= 0.0 && self.ridge.is_finite(),
            "`ridge` must be finite and 0 or more, not {}",
            self.ridge
        );
        ensure!(
            self.ridge == 0.0 || estimator.traits().penalized,
            "this method takes no `ridge`"
        );
        estimator.validate()
    }

    /// Refuses a lift that the method cannot fit. It needs no design, so it can come first.
    pub fn admits(&self, lift: &Lift) -> Result<()> {
        let estimator = self.method.estimator();
        match (estimator.traits().features, lift.is_simplex()) {
            (Features::WithStates, true) => {
                bail!("simplex coordinates take the methods ridge, truncated, nlms and class-mean")
            }
            (Features::Simplex, false) => {
                bail!("this method needs simplex coordinates, such as `kahm`")
            }
            _ => estimator.admits(lift),
        }
    }

    /// Fits `design`, which must come from this `lift` and `data`. `data` is read only if `needs_data`.
    pub fn run(
        &self,
        design: &Design,
        lift: &Arc<Lift>,
        data: Option<&Data>,
    ) -> Result<(Model, Summary)> {
        let estimator = self.method.estimator();
        self.run_with(design, lift, data, |problem| estimator.estimate(problem))
    }

    /// What `run` gives if the method arrives at these `coefficients` (`a` beside `b`) and this `offset`.
    pub fn assess(
        &self,
        design: &Design,
        lift: &Arc<Lift>,
        data: Option<&Data>,
        coefficients: Matrix,
        offset: Vec<f64>,
    ) -> Result<(Model, Summary)> {
        let shape = [coefficients.rows(), coefficients.cols(), offset.len()];
        ensure!(
            shape == [lift.features(), lift.regressors(), lift.features()],
            "the coefficients do not have the shape of this lift"
        );
        self.run_with(design, lift, data, |problem| {
            Ok(problem.raw_model(coefficients, offset))
        })
    }

    fn run_with(
        &self,
        design: &Design,
        lift: &Arc<Lift>,
        data: Option<&Data>,
        estimate: impl FnOnce(&Problem) -> Result<Lifted>,
    ) -> Result<(Model, Summary)> {
        self.validate()?;
        self.admits(lift)?;
        design.ensure_of(lift, data)?;
        let estimator = self.method.estimator();
        let data = data
            .filter(|_| self.needs_data(lift))
            .map(Data::expanded)
            .transpose()?;
        let mut problem = Problem::new(design, lift, data.as_deref(), self.ridge)?;
        let kept = estimator.directions(&problem)?;
        if let Some(rank) = kept {
            problem.solver.truncate(rank)?;
        }
        if self.unidentifiable == Unidentifiable::Refuse {
            if let Some(cause) = certify::unidentifiable_within(design, lift, kept)? {
                bail!(
                    Data: "the design is unidentifiable. {cause} (`unidentifiable: allow` fits it regardless.)"
                );
            }
            let regressors = design.active.len();
            ensure!(
                design.samples > regressors || self.ridge > 0.0 || estimator.traits().takes_few_rows,
                Data: "too few rows: {} transitions cannot determine {regressors} regressors; \
                 add `ridge`, or use `method: truncated`",
                design.samples
            );
        }
        let lifted = estimate(&problem)?;
        ensure!(lifted.coefficients.is_finite(), Numerical: "the fit overflowed");
        let mut summary = Summary::of(&problem, &lifted, estimator.traits().theory)?;
        summary.unconstrained_radius = estimator.unconstrained_radius(&problem)?;
        let states = lift.read_states();
        let state_mean = |j: usize| {
            let [origin, unit] = lift.read_out(j);
            origin + unit * design.mean[j]
        };
        let model = Model {
            output_means: (0..states).map(state_mean).collect(),
            innovation_covariance: problem.error_covariance(&lifted, states),
            band: None,
            evidence: None,
            layout: lift.layout.clone(),
            range: design.range.clone(),
            input_means: design.mean[lift.features()..][..lift.embedding.inputs].to_vec(),
            dynamics: Dynamics::Lifted(lifted),
        };
        Ok((model, summary))
    }
}
