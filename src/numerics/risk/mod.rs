//! Bounds on the least error that any linear predictor of simplex coordinates can reach.
//!
//! `R` is the least root mean of `|Z - B'U|^2` over all `B` of spectral norm at most kappa. The independent
//! unit is the episode: each weighs the same, and its transitions uniformly.

pub mod bounds;
pub mod copies;
mod floor;
mod inputs;
mod statements;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::simplex::is_on_simplex;
use super::{Bounds, Layout, Lift, Matrix, Model};
use crate::error::{At, Result, ensure};
use crate::expr::Expression;
use crate::param;
use crate::table::record;

/// A lower bound on the optimum.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    /// From the coordinates' distance to their labels; holds for every kappa at once.
    Label,
    /// From their spread within classes; every kappa at once; needs one pair per episode.
    Centered,
    /// From their distance to fixed prototypes; every kappa at once.
    Prototype,
    /// The least empirical error, less Hoeffding's margin; one kappa.
    Erm,
    /// The least empirical error, through the relative-entropy form of that inequality; one kappa.
    Kl,
}

impl Bound {
    fn name(self) -> &'static str {
        match self {
            Bound::Label => "label",
            Bound::Centered => "centered",
            Bound::Prototype => "prototype",
            Bound::Erm => "erm",
            Bound::Kl => "kl",
        }
    }

    /// Whether each kappa is a statement of its own, which rests on the least empirical error.
    fn is_for_one_kappa(self) -> bool {
        matches!(self, Bound::Erm | Bound::Kl)
    }
}

/// Limits that the law of the data never leaves. They must be known without looking at that data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct DeclaredLimits {
    /// The range of every input, disturbances included.
    pub inputs: Bounds,
}

/// Whether delta is divided, so that statements hold together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Joint {
    /// Among this node's statements, or not at all.
    #[serde(rename = "flag")]
    Statements(bool),
    /// Among those of several cases.
    #[serde(rename = "fields")]
    Cases(JointCases),
}

/// The cases whose statements hold together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct JointCases {
    /// The axes along which they differ.
    pub over: Vec<String>,
}

/// Which certificates to give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Risk {
    /// Limits on the predictor's spectral norm: numbers, or formulas in `fitted`, the model's own norm.
    #[serde(default = "fitted")]
    pub kappa: Vec<Expression>,
    /// The lower bounds.
    #[serde(default = "kl")]
    pub bounds: Vec<Bound>,
    /// The chance that a statement may be wrong.
    #[serde(
        default = "param::ratio::<1, 20>",
        deserialize_with = "param::fraction"
    )]
    pub delta: f64,
    /// `true`, `false` or `{over: [axes]}`.
    #[serde(default = "together")]
    pub joint: Joint,
    /// The root mean square error that would be good enough.
    pub tolerance: Option<f64>,
    /// A point of the simplex for each class. Default: the training class means.
    pub prototypes: Option<Matrix>,
    /// `{inputs: ...}`, as for `select`. The predictors may then use the inputs; a model with inputs needs it.
    pub limits: Option<DeclaredLimits>,
}

fn fitted() -> Vec<Expression> {
    Expression::parse("fitted").into_iter().collect()
}

fn kl() -> Vec<Bound> {
    vec![Bound::Kl]
}

fn together() -> Joint {
    Joint::Statements(true)
}

impl Default for Risk {
    fn default() -> Self {
        Risk {
            kappa: fitted(),
            bounds: kl(),
            delta: 0.05,
            joint: together(),
            tolerance: None,
            prototypes: None,
            limits: None,
        }
    }
}

record! {
    /// One bound at one norm limit.
    pub struct Certificate keys 2 {
        /// Which bound.
        bound: String,
        /// The norm limit as written.
        kappa_formula: String,
        /// Its value.
        kappa: f64,
        /// No predictor within `kappa` has a smaller root mean square error. Zero says nothing.
        lower: f64,
        /// The model's own root mean square error is no larger.
        upper: Option<f64>,
        /// With a tolerance: `excluded`, `attained` or `inconclusive`.
        verdict: Option<String>,
        /// The tolerance.
        tolerance: Option<f64>,
        /// The model's root mean square error on this data.
        vector_rmse: Option<f64>,
        /// The number of independent episodes.
        units: usize,
        /// The chance that was allowed in all.
        delta: f64,
        /// This statement's share of it.
        delta_each: f64,
        /// The mean of (1 - U[J])^2.
        f_hat: f64,
        /// The within-class variance of the successors.
        s_hat: f64,
        /// The within-class variance of the current coordinates.
        t_hat: f64,
        /// Half their mean squared distance from the prototypes.
        q_hat: Option<f64>,
        /// `erm` and `kl`: a certified lower bound on the least empirical mean squared error.
        empirical_floor: Option<f64>,
        /// The root mean square of Z - h[J], with h the training class means of Z.
        successor_variation: Option<f64>,
        /// The root mean square of h[J] - H'U.
        assignment_error: Option<f64>,
        /// The root mean square of (H - B)'U.
        matrix_error: Option<f64>,
        /// KAHM: the share of pairs whose labelled class has the strictly least score.
        margin_share: Option<f64>,
        /// KAHM with `paper` numerics: local models that underflowed on a current state.
        underflows: usize,
        /// KAHM with `paper` numerics: current states that got uniform coordinates.
        uniform_fallbacks: usize,
        /// If there are too few episodes: about how many would decide the tolerance or, without one, give half the bound of unlimited data.
        episodes_needed: Option<usize>,
    }
}

/// What is certified: a representation, and perhaps a model on it.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A fitted model.
    Model(&'a Model),
    /// Coordinates, with their training class means if they have any.
    Coordinates(&'a Lift, Option<&'a Matrix>),
}

impl Risk {
    /// Refuses what no data could satisfy.
    pub fn validate(&self, has_model: bool) -> Result<()> {
        ensure!(
            !self.kappa.is_empty() && !self.bounds.is_empty(),
            "`kappa` and `bounds` may not be empty"
        );
        ensure!(
            self.delta > 0.0 && self.delta < 1.0,
            "`delta` must be between 0 and 1, not {}",
            self.delta
        );
        ensure!(
            self.tolerance.is_none_or(|tolerance| tolerance >= 0.0),
            "`tolerance` must be 0 or more"
        );
        for kappa in &self.kappa {
            if kappa.names().any(|name| name == "fitted") {
                ensure!(
                    has_model,
                    "`fitted` needs a `model`; give `kappa` as numbers"
                );
            } else {
                kappa_value(kappa, 0.0)?;
            }
        }
        for row in self.prototypes.iter().flat_map(Matrix::iter_rows) {
            ensure!(
                is_on_simplex(row),
                "the prototype {row:?} is off the simplex"
            );
        }
        for bound in &self.bounds {
            ensure!(
                self.limits.is_none() || bound.is_for_one_kappa(),
                "`{}` does not hold for predictors that use inputs; with `limits`, use `kl` or `erm`",
                bound.name()
            );
        }
        Ok(())
    }

    /// The declared range of every input, if there are `limits`.
    pub fn input_ranges(&self, layout: &Layout) -> Result<Option<Vec<[f64; 2]>>> {
        let Some(limits) = &self.limits else {
            return Ok(None);
        };
        ensure!(
            !layout.inputs.is_empty(),
            "there are `limits`, but the data has no inputs"
        );
        let ranges = limits.inputs.ranges(&layout.inputs).at("limits.inputs")?;
        for (name, [low, high]) in layout.inputs.iter().zip(&ranges) {
            ensure!(
                (high - low).is_finite(),
                "limits.inputs: `{name}` needs finite limits, or the error has no ceiling"
            );
        }
        Ok(Some(ranges))
    }

    /// Refuses a model whose inputs may be of any size.
    pub(crate) fn ensure_bounded(&self, has_inputs: bool) -> Result<()> {
        ensure!(
            !has_inputs || self.limits.is_some(),
            "a model with input columns has no ceiling on its error; declare their range, as in \
            `limits: {{inputs: [0, 100]}}`"
        );
        Ok(())
    }

    /// Refuses a bound that longer episodes would make false.
    pub(crate) fn ensure_pairs(&self, are_single_pairs: bool) -> Result<()> {
        ensure!(
            are_single_pairs || !self.bounds.contains(&Bound::Centered),
            "`centered` needs one pair per episode"
        );
        Ok(())
    }
}

fn kappa_value(kappa: &Expression, fitted: f64) -> Result<f64> {
    let value = kappa.evaluate(&[("fitted", fitted)])?;
    ensure!(
        (0.0..=1e6).contains(&value),
        "`kappa` must be from 0 to 1,000,000, and `{}` is {value}",
        kappa.text()
    );
    Ok(value)
}
