//! A data-quality certificate.

use super::design::Regression;
use super::{Comparison, TOLERANCE};
use crate::audit::plain::geometry::States;
use crate::audit::plain::regression::{excitation, spectrum};
use crate::audit::plain::svd::Svd;
use crate::error::Result;

/// The columns that are checked in full.
pub(super) const COLUMNS: &[&str] = &[
    "c_gpe",
    "bottleneck",
    "state_iso",
    "lift_iso",
    "regression_iso",
    "c_state",
    "c_lift",
    "c_reg",
    "c_input",
    "c_dir",
    "c_fr",
    "c_rad",
    "sigma_min",
    "logdet",
];
const COUNTED: [&str; 3] = ["c_dir", "c_fr", "c_rad"];
const RATIOS: [&str; 3] = ["state_iso", "lift_iso", "regression_iso"];
/// Eigenvalues of a standardized Gram matrix are compared as if they were at least this large.
const LEAST: f64 = 1e-10;
/// How far a border of the counted certificates is moved, either way.
const BORDER: f64 = 1e-9;

/// What a design's certificates should say.
pub(super) struct Figures {
    samples: f64,
    /// Largest first.
    spectrum: Vec<f64>,
    rank: usize,
    c_lift: f64,
    c_input: Option<f64>,
    states: States,
    counted: [f64; 3],
}

fn least(values: &[f64]) -> f64 {
    values.last().copied().unwrap_or(0.0)
}

impl Figures {
    /// `values` are the singular values of the standardized regressors.
    pub fn of(regression: &Regression, values: Vec<f64>) -> Result<Figures> {
        let Regression {
            lift,
            data,
            columns,
            ..
        } = regression;
        let features = lift.features();
        let inputs = lift.embedding.inputs;
        let dependent = lift.dependencies() > 0 && columns.active(0..features).len() > 1;
        let varying = columns.standardized(features..features + inputs);
        let all_vary = varying.len() == inputs;
        let of_features = Svd::of(columns.standardized(0..features), varying, Vec::new());
        let is_kept = |value: &&f64| **value > 1e-8 * values[0];
        let states = States::of(lift, data, columns.count as usize)?;
        Ok(Figures {
            samples: columns.count,
            spectrum: spectrum(&values, dependent),
            rank: values.iter().filter(is_kept).count(),
            c_lift: least(&spectrum(&of_features.values, dependent)),
            c_input: (inputs > 0).then(|| {
                if all_vary {
                    excitation(&of_features)
                } else {
                    0.0
                }
            }),
            counted: states.certificates(BORDER)?,
            states,
        })
    }

    pub fn compare(&self, row: &mut Comparison) -> Result<()> {
        let layers = [
            ("c_state", self.states.least),
            ("c_lift", self.c_lift),
            ("c_reg", least(&self.spectrum)),
        ];
        for (k, (name, value)) in layers.into_iter().enumerate() {
            let threshold = row.list("thresholds").get(k).copied().unwrap_or(f64::NAN);
            row.compare(name, value, LEAST);
            row.compare(RATIOS[k], value / threshold, LEAST / threshold);
        }
        if let Some(c_input) = self.c_input {
            row.compare("c_input", c_input, LEAST);
        }
        self.compare_spectrum(row);
        self.compare_counts(row)?;

        let all = COUNTED.iter().chain(&RATIOS).map(|name| row.number(name));
        let c_gpe = all.fold(f64::INFINITY, f64::min);
        row.compare("c_gpe", c_gpe, LEAST);
        let bottleneck = row.cell("bottleneck").text().to_owned();
        let is_layer = COUNTED.contains(&&*bottleneck) || RATIOS.contains(&&*bottleneck);
        if !is_layer || row.number(&bottleneck) > c_gpe * (1.0 + TOLERANCE) {
            row.note(f64::INFINITY, || {
                format!("`{bottleneck}` is not its bottleneck")
            });
        }
        Ok(())
    }

    fn compare_spectrum(&self, row: &mut Comparison) {
        let Figures {
            samples, spectrum, ..
        } = self;
        row.compare("samples", *samples, 1.0);
        row.compare("active_dim", spectrum.len() as f64, 1.0);
        row.compare("active_rank", self.rank.min(spectrum.len()) as f64, 1.0);
        let sigma_min = (samples * least(spectrum)).sqrt();
        row.compare("sigma_min", sigma_min, (samples * LEAST).sqrt());
        let logdet = spectrum.iter().map(|value| (value + 1e-8).ln()).sum();
        row.compare("logdet", logdet, 1.0);
        let total: f64 = spectrum.iter().sum();
        if total > 0.0 {
            let shares = spectrum
                .iter()
                .map(|value| value / total)
                .filter(|&share| share > 0.0);
            let entropy: f64 = shares.map(|share| -share * share.ln()).sum();
            row.compare("effective_rank", entropy.exp(), 1.0);
        }
    }

    /// A count may lie anywhere between those of the two borders.
    fn compare_counts(&self, row: &mut Comparison) -> Result<()> {
        let agrees =
            |(name, value): (&&str, f64)| (row.number(name) - value).abs() <= TOLERANCE * value;
        let others = match COUNTED.iter().zip(self.counted).all(agrees) {
            true => self.counted,
            false => self.states.certificates(-BORDER)?,
        };
        for (name, (one, other)) in COUNTED.iter().zip(self.counted.into_iter().zip(others)) {
            let nearest = row.number(name).max(one.min(other)).min(one.max(other));
            row.compare(name, nearest, 1.0);
        }
        Ok(())
    }
}
