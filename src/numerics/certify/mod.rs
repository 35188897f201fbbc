//! Data-quality certificates: can this data identify a model, and if not, which layer fails?

mod advice;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::algebra::matrix::RANK_TOLERANCE;
use super::lift::embedding;
use super::points::geometry::{self, GEOMETRY_ROWS};
use super::{Data, Design, Lift, Matrix, statistics};
use crate::error::Result;
use crate::param;
use crate::table::record;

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

/// Eigenvalues of the Gram matrix of some columns of a factor, least first, less a known dependency.
fn spectrum(columns: &Matrix, dependent: bool) -> Result<Vec<f64>> {
    Ok(columns
        .singular_values()?
        .iter()
        .rev()
        .skip(usize::from(dependent))
        .map(|value| value * value)
        .collect())
}

/// `c_input`, and the spectral norm of the inputs' coefficients on the features.
fn excitation(design: &Design, lift: &Lift) -> Result<Option<(f64, f64)>> {
    let (features, count) = (lift.features(), lift.embedding.inputs);
    let inputs = design
        .factor
        .columns(design.active_among(features..features + count));
    if inputs.cols() < count || count == 0 {
        return Ok((count > 0).then_some((0.0, 0.0)));
    }
    let features = design.factor.columns(design.active_among(0..features));
    let coefficients = features.least_squares(&inputs)?;
    let unexplained = inputs.plus(-1.0, &features.times(&coefficients));
    Ok(Some((
        spectrum(&unexplained, false)?[0],
        coefficients.spectral_norm()?,
    )))
}

/// Why no fit can recover the inputs' effect from this design, if that is so.
pub fn unidentifiable(design: &Design, lift: &Lift) -> Result<Option<String>> {
    let (features, names) = (lift.features(), &lift.layout.inputs);
    let constant: Vec<usize> = (0..names.len())
        .filter(|j| !design.active.contains(&(features + j)))
        .collect();
    Ok(if !constant.is_empty() {
        Some(advice::constant_inputs(names, &constant))
    } else if !design.feedback.is_empty() {
        Some(advice::feedback(names, &design.feedback))
    } else if design.used_qr
        && excitation(design, lift)?.is_some_and(|(least, _)| least <= LEAST_EXCITATION)
    {
        // A Gram matrix is used only where `c_reg`, and so `c_input`, is far above that limit.
        Some(advice::explained_inputs(design, names))
    } else {
        None
    })
}

/// Every certificate of `design`, which must come from this `lift` and `data`.
pub fn certify(
    design: &Design,
    lift: &Lift,
    data: &Data,
    thresholds: Thresholds,
) -> Result<Certificates> {
    let data = &*data.expanded()?;
    let rows = embedding::spread_rows(&lift.runs(data)?, GEOMETRY_ROWS);
    // Simplex coordinates do not start with the states, which then need a design of their own.
    let plain = Lift {
        maps: Vec::new(),
        ..lift.clone()
    };
    let own = lift
        .is_simplex()
        .then(|| Design::of(&plain, data))
        .transpose()?;
    let of_states = own.as_ref().unwrap_or(design);
    let geometry = geometry::measure(of_states, |j| lift.read_out(j), data, &rows)?;

    let least = |values: &[f64]| values.first().copied().unwrap_or(0.0);
    let features = design.active_among(0..lift.features());
    let dependent = lift.is_simplex() && features.len() > 1;
    let c_state = least(&spectrum(
        &of_states
            .factor
            .columns(of_states.active_among(0..lift.embedding.states)),
        false,
    )?);
    let c_lift = least(&spectrum(&design.factor.columns(features), dependent)?);
    let svd = design.factor.svd()?;
    let regression: Vec<f64> = svd
        .values
        .iter()
        .rev()
        .skip(usize::from(dependent))
        .map(|x| x * x)
        .collect();
    let (c_reg, largest) = (
        least(&regression),
        regression.last().copied().unwrap_or(0.0),
    );
    let excitation = excitation(design, lift)?;

    let names = lift.names();
    let weakest = regression
        .len()
        .checked_sub(1)
        .map(|column| svd.right.iter_rows().map(move |row| row[column]));
    let weakest = advice::Combination::of(
        weakest
            .into_iter()
            .flatten()
            .zip(design.active.iter().copied()),
    );
    let layers = [
        ("c_dir", geometry.directions),
        ("c_fr", geometry.non_clustering),
        ("c_rad", geometry.radial),
        ("state_iso", c_state / thresholds.state),
        ("lift_iso", c_lift / thresholds.lift),
        ("regression_iso", c_reg / thresholds.regression),
    ];
    // Layers that differ only by rounding are a tie, which the earlier one takes.
    let c_gpe = layers
        .iter()
        .map(|layer| layer.1)
        .fold(f64::INFINITY, f64::min);
    let bottleneck = layers
        .iter()
        .find(|layer| layer.1 <= c_gpe * (1.0 + 1e-9))
        .map_or("", |layer| layer.0);
    let confidence = libm::log(regression.len().max(1) as f64 / 0.05);
    let mut certificates = Certificates {
        c_gpe,
        bottleneck: bottleneck.into(),
        state_iso: layers[3].1,
        lift_iso: layers[4].1,
        regression_iso: layers[5].1,
        c_state,
        c_lift,
        c_reg,
        c_input: excitation.map(|(least, _)| least),
        c_dir: geometry.directions,
        c_fr: geometry.non_clustering,
        c_rad: geometry.radial,
        sigma_min: (design.samples as f64 * c_reg).sqrt(),
        samples: design.samples,
        active_dim: regression.len(),
        active_rank: regression
            .iter()
            .filter(|&&value| value > RANK_TOLERANCE.powi(2) * largest)
            .count(),
        inactive: (0..names.len())
            .filter(|j| design.active.binary_search(j).is_err())
            .map(|j| names[j].clone())
            .collect(),
        logdet: statistics::log_determinant(&regression),
        condition: if c_reg > 0.0 {
            largest / c_reg
        } else {
            f64::INFINITY
        },
        effective_rank: statistics::effective_rank(&regression),
        weakest: weakest.text(&names),
        samples_needed: (largest_square_norm(design, lift, data, &rows).max(1.0) / c_reg
            * confidence)
            .ceil(),
        schur_bound: excitation
            .filter(|_| lift.bilinear.is_empty())
            .map(|(least, gamma)| c_lift.min(least) / (1.0 + gamma).powi(2)),
        thresholds: vec![thresholds.state, thresholds.lift, thresholds.regression],
        spectrum: regression,
        ..Default::default()
    };
    let (verdict, cause, advice) = match unidentifiable(design, lift)? {
        Some(advice) => ("unidentifiable", "input", advice),
        None => advice::judge(&certificates, design, lift, &weakest),
    };
    (
        certificates.verdict,
        certificates.cause,
        certificates.advice,
    ) = (verdict.into(), cause.into(), advice);
    Ok(certificates)
}

/// The largest squared length of a standardized regressor row among `rows`.
fn largest_square_norm(design: &Design, lift: &Lift, data: &Data, rows: &[usize]) -> f64 {
    let of_batch = |rows: &[usize]| {
        let (block, mut squares) = (lift.regressors_at(data, rows), vec![0.0; rows.len()]);
        for &j in &design.active {
            let (mean, unit) = (design.mean[j], 1.0 / design.scale[j]);
            squares
                .iter_mut()
                .zip(block.row(j))
                .for_each(|(square, x)| *square += ((x - mean) * unit).powi(2));
        }
        squares.into_iter().fold(0.0, f64::max)
    };
    rows.chunks(super::lift::transitions::BATCH)
        .map(of_batch)
        .fold(0.0, f64::max)
}
