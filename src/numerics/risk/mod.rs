//! Bounds on the least error that any linear predictor of simplex coordinates can reach.
//!
//! `R` is the least root mean of `|Z - B'U|^2` over all `B` of spectral norm at most kappa. The independent
//! unit is the episode: each weighs the same, and its transitions uniformly.

pub mod bounds;
pub mod copies;
mod floor;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::matrix::squared_distance;
use super::simplex::{Moments, is_on_simplex};
use super::{Data, Lift, Lifted, Matrix, Model};
use crate::error::{Result, ensure, error};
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
        let needs_model = |kappa: &&Expression| kappa.names().any(|name| name == "fitted");
        ensure!(
            has_model || !self.kappa.iter().any(|k| needs_model(&k)),
            "`fitted` needs a `model`; give `kappa` as numbers"
        );
        self.kappa
            .iter()
            .filter(|k| !needs_model(k))
            .try_for_each(|kappa| limit(kappa, 0.0).map(drop))?;
        let off = self
            .prototypes
            .iter()
            .flat_map(Matrix::iter_rows)
            .find(|row| !is_on_simplex(row));
        off.map_or(Ok(()), |row| {
            Err(error!("the prototype {row:?} is off the simplex"))
        })
    }

    /// A certificate for each bound and kappa. The caller vouches that `data` played no part in the
    /// subject, and says among how many `cases` delta is divided.
    pub fn run(&self, subject: Subject, data: &Data, cases: usize) -> Result<Vec<Certificate>> {
        let (lift, model, class_means) = match subject {
            Subject::Model(model) => {
                let model = model.lifted()?;
                (
                    &*model.lift,
                    Some(model),
                    model.training.as_ref().map(|t| &t.current_means),
                )
            }
            Subject::Coordinates(lift, means) => (lift, None, means),
        };
        self.validate(model.is_some())?;
        ensure!(
            data.independent,
            "the episodes are not known to be independent; if they are, load them with `independent: true`"
        );
        ensure!(
            model.is_none() || lift.embedding.inputs == 0,
            "a model with input columns has no ceiling on its error"
        );
        let (weights, units, single_pairs) = episode_weights(lift, data);
        ensure!(
            single_pairs || !self.bounds.contains(&Bound::Centered),
            "`centered` needs one pair per episode"
        );
        let moments = Moments::weighted(lift, data, |piece| weights[piece])?;
        let classes = lift.features();
        let prototypes = self.prototypes.as_ref().or(class_means);
        ensure!(
            prototypes.is_none_or(|h| (h.rows(), h.cols()) == (classes, classes)),
            "`prototypes` must be {classes} rows of {classes}"
        );

        let per_kappa = |bound: &Bound| {
            if matches!(bound, Bound::Erm | Bound::Kl) {
                self.kappa.len()
            } else {
                1
            }
        };
        let statements =
            self.bounds.iter().map(per_kappa).sum::<usize>() + usize::from(model.is_some());
        let delta = if self.joint == Joint::Statements(false) {
            self.delta
        } else {
            self.delta / (statements * cases) as f64
        };
        let sample = bounds::Sample {
            units: units as f64,
            delta,
        };
        let mut common = Certificate {
            tolerance: self.tolerance,
            units,
            delta: self.delta,
            delta_each: delta,
            f_hat: moments.label_error,
            s_hat: moments.scatter(&moments.next, moments.energy, &moments.successor_means()),
            t_hat: moments.scatter(&moments.now, moments.gram.trace(), &moments.current_means()),
            q_hat: prototypes.map(|h| moments.scatter(&moments.now, moments.gram.trace(), h) / 2.0),
            margin_share: moments.margin_share,
            underflows: moments.underflows,
            uniform_fallbacks: moments.uniform_fallbacks,
            ..Default::default()
        };
        let norm = model.map_or(Ok(f64::INFINITY), |model| {
            judge_model(model, &moments, sample, &mut common)
        })?;

        let kappas = self
            .kappa
            .iter()
            .map(|kappa| limit(kappa, norm))
            .collect::<Result<Vec<_>>>()?;
        let needs_floor = self
            .bounds
            .iter()
            .any(|bound| matches!(bound, Bound::Erm | Bound::Kl));
        let floors = kappas.iter().map(|&kappa| {
            if needs_floor {
                floor::least_error(&moments, kappa)
            } else {
                Ok(0.0)
            }
        });
        let floors = floors.collect::<Result<Vec<_>>>()?;
        let mut certificates = Vec::new();
        for bound in &self.bounds {
            for ((formula, &kappa), &floor) in self.kappa.iter().zip(&kappas).zip(&floors) {
                let no_prototypes =
                    || error!("`prototype` needs `prototypes`, or a lift with training data");
                let (name, lower) = match bound {
                    Bound::Label => (
                        "label",
                        sample.by_distance(common.s_hat, common.f_hat, kappa),
                    ),
                    Bound::Centered => (
                        "centered",
                        sample.centered(common.s_hat, common.t_hat, classes, kappa),
                    ),
                    Bound::Prototype => (
                        "prototype",
                        sample.by_distance(
                            common.s_hat,
                            common.q_hat.ok_or_else(no_prototypes)?,
                            kappa,
                        ),
                    ),
                    Bound::Erm => ("erm", sample.erm(floor, kappa)),
                    Bound::Kl => ("kl", sample.kl(floor, kappa)),
                };
                let verdict = self.tolerance.map(|tolerance| match common.upper {
                    _ if lower > tolerance => "excluded",
                    Some(upper) if upper <= tolerance && norm <= kappa => "attained",
                    _ => "inconclusive",
                });
                certificates.push(Certificate {
                    bound: name.into(),
                    kappa_formula: formula.text().into(),
                    verdict: verdict.map(String::from),
                    empirical_floor: matches!(bound, Bound::Erm | Bound::Kl).then_some(floor),
                    kappa,
                    lower,
                    ..common.clone()
                });
            }
        }
        Ok(certificates)
    }
}

fn limit(kappa: &Expression, fitted: f64) -> Result<f64> {
    let value = kappa.evaluate(&[("fitted", fitted)])?;
    ensure!(
        (0.0..=1e6).contains(&value),
        "`kappa` must be from 0 to 1,000,000, and `{}` is {value}",
        kappa.text()
    );
    Ok(value)
}

/// The weight of a transition in each piece, the number of episodes that have any, and whether each has just one.
fn episode_weights(lift: &Lift, data: &Data) -> (Vec<f64>, usize, bool) {
    let (mut weights, mut units, mut single_pairs) =
        (Vec::with_capacity(data.pieces.len()), 0, true);
    for pieces in data.episodes() {
        let transitions: usize = pieces
            .iter()
            .map(|piece| piece.rows.saturating_sub(lift.embedding.warmup() + 1))
            .sum();
        weights.extend(
            pieces
                .iter()
                .map(|piece| piece.count as f64 / transitions.max(1) as f64),
        );
        units += if transitions > 0 {
            pieces[0].count as usize
        } else {
            0
        };
        single_pairs &= transitions <= 1;
    }
    weights
        .iter_mut()
        .for_each(|weight| *weight /= units.max(1) as f64);
    (weights, units, single_pairs)
}

/// Adds the model's error, its upper bound and its decomposition, and returns its norm.
fn judge_model(
    model: &Lifted,
    moments: &Moments,
    sample: bounds::Sample,
    into: &mut Certificate,
) -> Result<f64> {
    let (b, vertices) = (
        model.coefficients.transposed(),
        Matrix::identity(model.offset.len()),
    );
    let lowest = |row: &[f64]| {
        (0..row.len())
            .min_by(|&i, &j| row[i].total_cmp(&row[j]))
            .unwrap_or(0)
    };
    let ceiling = b
        .iter_rows()
        .map(|row| squared_distance(row, vertices.row(lowest(row))))
        .fold(0.0, f64::max);
    let loss = moments.loss(&b);
    (into.vector_rmse, into.upper) = (Some(loss.sqrt()), Some(sample.upper(loss, ceiling)));
    if let Some(h) = model
        .training
        .as_ref()
        .map(|training| &training.successor_means)
    {
        into.successor_variation = Some(moments.scatter(&moments.next, moments.energy, h).sqrt());
        into.assignment_error = Some(
            moments
                .scatter(&moments.now.times(h), moments.mean_square(h), h)
                .sqrt(),
        );
        into.matrix_error = Some(moments.mean_square(&h.plus(-1.0, &b)).sqrt());
    }
    model.a().spectral_norm()
}
