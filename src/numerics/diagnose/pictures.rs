//! What a report draws of a diagnosis.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Evidence;
use super::correlation::{Centered, Correlogram};
use super::residual::Residual;
use super::response::Responses;
use super::trace::{self, MOST_COLUMNS, Overview, Trace};
use crate::numerics::Layout;

/// The share of the errors that a band should hold.
pub(super) const LEVEL: f64 = 0.9;
/// The most inputs that a residual is drawn against.
const MOST_INPUTS: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pictures {
    pub layout: Arc<Layout>,
    /// The length of the runs; `None` for free runs.
    pub horizon: Option<usize>,
    /// The held-out rows at which a new stretch begins.
    pub breaks: Vec<usize>,
    /// For each of the first outputs.
    pub predictions: Vec<Prediction>,
    pub overview: Overview,
    pub responses: Responses,
}

/// One output on the held-out data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prediction {
    pub measured: Trace,
    pub predicted: Trace,
    pub error: Trace,
    /// Of the model's band, or else of the band that holds `LEVEL` of these very errors.
    pub half_width: Trace,
    /// `None` if the residual was not tested.
    pub autocorrelation: Option<Correlogram>,
    /// With each of the first inputs.
    pub cross_correlations: Vec<Correlogram>,
}

impl Prediction {
    pub(super) fn of(
        evidence: &Evidence,
        output: usize,
        half_widths: Option<Vec<f64>>,
        residual: Option<&Residual>,
    ) -> Prediction {
        let measured = &evidence.data.columns[output];
        let predicted = trace::in_sight(&evidence.runs.predicted[output], measured);
        let pairs = measured.iter().zip(&predicted);
        let errors: Vec<f64> = pairs.map(|(measured, model)| measured - model).collect();
        let half_widths = half_widths.unwrap_or_else(|| {
            let width = covering(&errors);
            let at = |model: &f64| if model.is_nan() { f64::NAN } else { width };
            predicted.iter().map(at).collect()
        });
        let outputs = evidence.runs.predicted.len().min(MOST_COLUMNS);
        let stride = trace::stride(measured.len(), 4 * outputs);
        let mut prediction = Prediction {
            measured: Trace::of(measured, stride),
            predicted: Trace::of(&predicted, stride),
            error: Trace::of(&errors, stride),
            half_width: Trace::of(&half_widths, stride),
            ..Prediction::default()
        };
        if let Some(residual) = residual {
            let own = &residual.centered;
            let places = residual.places();
            let rows = errors.iter().filter(|error| !error.is_nan()).count();
            let step = own.lag_step(places, rows);
            prediction.autocorrelation = Some(own.autocorrelogram(places, step));
            for input in evidence.inputs.iter().take(MOST_INPUTS) {
                let input = Centered::new(&input.values);
                let correlogram = own.cross_correlogram(&input, places, step, rows);
                prediction.cross_correlations.push(correlogram);
            }
        }
        prediction
    }
}

/// The size that `LEVEL` of the errors stay within.
fn covering(errors: &[f64]) -> f64 {
    let known = errors.iter().filter(|error| !error.is_nan());
    let mut sizes: Vec<f64> = known.map(|error| error.abs()).collect();
    crate::numerics::statistics::quantile(&mut sizes, LEVEL)
}
