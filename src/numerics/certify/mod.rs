//! Data-quality certificates: can this data identify a model, and if not, which layer fails?

mod advice;
mod geometry;
mod layers;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::factor::RANK_TOLERANCE;
use super::lift::embedding;
use super::lift::transitions::BATCH;
use super::{Data, Design, Lift, statistics};
use crate::error::{Result, ensure};
use crate::param;
use crate::table::record;
use advice::Judgement;
pub(crate) use geometry::GEOMETRY_ROWS;
use layers::{Excitation, Regression};

/// Below this conditional variance, an input's effect cannot be told from the features'.
const LEAST_EXCITATION: f64 = 1e-10;

/// What each layer's least eigenvalue is divided by. The defaults are empirical.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Thresholds {
    /// For `c_state`.
    #[serde(deserialize_with = "param::positive")]
    pub state: f64,
    /// For `c_lift`.
    #[serde(deserialize_with = "param::positive")]
    pub lift: f64,
    /// For `c_reg`.
    #[serde(deserialize_with = "param::positive")]
    pub regression: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Thresholds {
            state: 0.2,
            lift: 0.05,
            regression: 0.05,
        }
    }
}

record! {
    /// The certificates of one design.
    pub struct Certificates {
        /// `ok`, `weak`, `deficient` or `unidentifiable`.
        verdict: String,
        /// `none`, `input`, `coverage` or `dictionary`.
        cause: String,
        /// The least of `c_dir`, `c_fr`, `c_rad` and the three `_iso` columns.
        c_gpe: f64,
        /// The column that gives `c_gpe`.
        bottleneck: String,
        /// `c_state` over its threshold.
        state_iso: f64,
        /// `c_lift` over its threshold.
        lift_iso: f64,
        /// `c_reg` over its threshold.
        regression_iso: f64,
        /// Least eigenvalue of the standardized states' Gram matrix.
        c_state: f64,
        /// The same for the features.
        c_lift: f64,
        /// The same for features and inputs together.
        c_reg: f64,
        /// Least variance of the standardized inputs that the features do not explain.
        c_input: Option<f64>,
        /// Coverage of step directions.
        c_dir: f64,
        /// Absence of clusters.
        c_fr: f64,
        /// Coverage of radial shells.
        c_rad: f64,
        /// The least singular value of the standardized regressors.
        sigma_min: f64,
        /// The number of transitions.
        samples: usize,
        /// The number of regressors that vary.
        active_dim: usize,
        /// Their numerical rank.
        active_rank: usize,
        /// The regressors that do not vary.
        inactive: Vec<String>,
        /// The sum of log(eigenvalue + 1e-8) over the regression spectrum.
        logdet: f64,
        /// The largest eigenvalue over the least.
        condition: f64,
        /// The exponential of the spectrum's entropy.
        effective_rank: f64,
        /// The least excited combination of standardized regressors.
        weakest: String,
        /// An order-of-magnitude estimate of the samples that make `c_reg` reliable.
        samples_needed: f64,
        /// The lower bound on `c_reg` from `c_lift` and `c_input`.
        schur_bound: Option<f64>,
        /// The thresholds used: state, lift, regression.
        thresholds: Vec<f64>,
        /// The eigenvalues of the regression Gram matrix, least first.
        spectrum: Vec<f64>,
        /// What to change or collect.
        advice: String,
    }
}

/// Why no fit can recover the inputs' effect from this design, if that is so.
pub fn unidentifiable(design: &Design, lift: &Lift) -> Result<Option<String>> {
    design.ensure_of(lift, None)?;
    unidentifiable_within(design, lift, None)
}

/// The same, for a fit that may keep only so many `directions`.
pub(crate) fn unidentifiable_within(
    design: &Design,
    lift: &Lift,
    directions: Option<usize>,
) -> Result<Option<String>> {
    let names = &lift.layout.inputs;
    let is_constant = |j: &usize| !design.active.contains(&(lift.features() + j));
    let constant: Vec<usize> = (0..names.len()).filter(is_constant).collect();
    if !constant.is_empty() {
        return Ok(Some(advice::constant_inputs(names, &constant)));
    }
    if !design.feedback.is_empty() {
        return Ok(Some(advice::feedback(names, &design.feedback)));
    }
    // A Gram matrix is used only where `c_reg`, and so `c_input`, is far above the limit.
    if names.is_empty() || !design.used_qr || Excitation::floor(design, lift)? > LEAST_EXCITATION {
        return Ok(None);
    }
    // With fewer rows than regressors, all the features together explain anything.
    let directions = directions.filter(|_| design.samples <= design.active.len());
    let excitation = Excitation::of(design, lift, directions)?;
    let is_explained = excitation.is_some_and(|found| found.least <= LEAST_EXCITATION);
    Ok(is_explained.then(|| advice::explained_inputs(design, names)))
}

/// Every certificate of `design`, which must come from this `lift` and `data`.
pub fn certify(
    design: &Design,
    lift: &Lift,
    data: &Data,
    thresholds: Thresholds,
) -> Result<Certificates> {
    let limits = [thresholds.state, thresholds.lift, thresholds.regression];
    ensure!(
        limits.iter().all(|&limit| limit > 0.0),
        "`thresholds` must be above 0, not {limits:?}"
    );
    design.ensure_of(lift, Some(data))?;
    let data = &*data.expanded()?;
    let rows = embedding::spread_rows(&lift.runs(data)?, GEOMETRY_ROWS);
    let of_states = design_of_states(design, lift, data)?;
    let geometry = geometry::measure(&of_states, |j| lift.read_out(j), data, &rows)?;
    let c_state = layers::least_among(&of_states, lift.embedding.states, 0)?;
    let regression = Regression::of(design, lift)?;
    let excitation = Excitation::of(design, lift, None)?;

    let spectrum = regression.spectrum;
    let c_lift = regression.least_of_features;
    let c_reg = spectrum.first().copied().unwrap_or(0.0);
    let largest = spectrum.last().copied().unwrap_or(0.0);
    let is_resolved = |value: &&f64| **value > RANK_TOLERANCE.powi(2) * largest;
    let names = lift.names();
    let inactive = (0..names.len()).filter(|j| design.active.binary_search(j).is_err());
    let weakest = advice::Combination::of(&regression.weakest, &design.active);
    let confidence = libm::log(spectrum.len().max(1) as f64 / 0.05);
    let longest_row = largest_square_norm(design, lift, data, &rows).max(1.0);
    let mut certificates = Certificates {
        state_iso: c_state / thresholds.state,
        lift_iso: c_lift / thresholds.lift,
        regression_iso: c_reg / thresholds.regression,
        c_state,
        c_lift,
        c_reg,
        c_input: excitation.map(|found| found.least),
        c_dir: geometry.directions,
        c_fr: geometry.non_clustering,
        c_rad: geometry.radial,
        sigma_min: (design.samples as f64 * c_reg).sqrt(),
        samples: design.samples,
        active_dim: spectrum.len(),
        active_rank: spectrum.iter().filter(is_resolved).count(),
        inactive: inactive.map(|j| names[j].clone()).collect(),
        logdet: statistics::log_determinant(&spectrum),
        condition: if c_reg > 0.0 {
            largest / c_reg
        } else {
            f64::INFINITY
        },
        effective_rank: statistics::effective_rank(&spectrum),
        weakest: weakest.text(&names),
        samples_needed: (longest_row / c_reg * confidence).ceil(),
        schur_bound: excitation
            .filter(|_| lift.bilinear.is_empty())
            .map(|found| c_lift.min(found.least) / (1.0 + found.coupling).powi(2)),
        thresholds: limits.to_vec(),
        spectrum,
        ..Default::default()
    };
    certificates.find_bottleneck();
    let judgement = match unidentifiable_within(design, lift, None)? {
        Some(advice) => Judgement {
            verdict: "unidentifiable",
            cause: "input",
            advice,
        },
        None => advice::judge(&certificates, design, lift, &weakest),
    };
    certificates.verdict = judgement.verdict.into();
    certificates.cause = judgement.cause.into();
    certificates.advice = judgement.advice;
    Ok(certificates)
}

impl Certificates {
    fn find_bottleneck(&mut self) {
        let layers = [
            ("c_dir", self.c_dir),
            ("c_fr", self.c_fr),
            ("c_rad", self.c_rad),
            ("state_iso", self.state_iso),
            ("lift_iso", self.lift_iso),
            ("regression_iso", self.regression_iso),
        ];
        self.c_gpe = layers
            .iter()
            .map(|layer| layer.1)
            .fold(f64::INFINITY, f64::min);
        // Layers that differ only by rounding are a tie, which the earlier one takes.
        let first = layers
            .iter()
            .find(|layer| layer.1 <= self.c_gpe * (1.0 + 1e-9));
        self.bottleneck = first.map_or("", |layer| layer.0).into();
    }
}

/// A design whose leading regressors are the states. Simplex coordinates need one of their own.
fn design_of_states<'a>(design: &'a Design, lift: &Lift, data: &Data) -> Result<Cow<'a, Design>> {
    if lift.read_states() > 0 {
        return Ok(Cow::Borrowed(design));
    }
    let plain = Lift {
        maps: Vec::new(),
        ..lift.clone()
    };
    Design::of(&plain, data).map(Cow::Owned)
}

/// The largest squared length of a standardized regressor row among `rows`.
fn largest_square_norm(design: &Design, lift: &Lift, data: &Data, rows: &[usize]) -> f64 {
    let mut largest = 0.0;
    for rows in rows.chunks(BATCH) {
        let regressors = lift.regressors_at(data, rows);
        let mut squares = vec![0.0; rows.len()];
        for &j in &design.active {
            let unit = 1.0 / design.scale[j];
            for (square, x) in squares.iter_mut().zip(regressors.row(j)) {
                *square += ((x - design.mean[j]) * unit).powi(2);
            }
        }
        largest = squares.into_iter().fold(largest, f64::max);
    }
    largest
}
