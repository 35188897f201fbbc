//! The stored form of a model, which every writer and reader shares. docs/formats.md describes it.

mod fitted;
mod identified;
mod loose;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Band, Dynamics, Linearization, Model};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::numerics::{Layout, Matrix};
use fitted::Fitted;
use identified::Identified;
use loose::read;

const FORMAT: &str = "koopflow-model";
const VERSION: usize = 2;

#[derive(Serialize)]
pub(crate) struct Stored {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    common: Common,
    #[serde(flatten)]
    body: Body,
    #[serde(flatten)]
    linear: Option<Linear>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: usize,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    #[default]
    Fit,
    Identify,
}

/// What every model has. Version 1 lacks the fields that have a default.
#[derive(Serialize, Deserialize)]
struct Common {
    #[serde(default)]
    kind: Kind,
    node: Option<String>,
    dt: Option<f64>,
    states: Vec<String>,
    inputs: Vec<String>,
    disturbances: Vec<String>,
    time: Option<String>,
    #[serde(default)]
    units: BTreeMap<String, String>,
    training_low: Vec<f64>,
    training_high: Vec<f64>,
    output_means: Option<Vec<f64>>,
    input_means: Option<Vec<f64>>,
    #[serde(default)]
    error_covariance: Matrix,
    band: Option<Band>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Fitted(Box<Fitted>),
    Identified(Identified),
}

/// Follows from the rest, and is never read back.
#[derive(Serialize)]
#[serde(untagged)]
enum Linear {
    Found(Box<LinearFields>),
    Missing { linear_error: String },
}

#[derive(Serialize)]
struct LinearFields {
    linear_a: Matrix,
    linear_b: Matrix,
    linear_c: Matrix,
    linear_d: Matrix,
    kalman_gain: Matrix,
    innovation_covariance: Option<Matrix>,
    operating_state: Vec<f64>,
    operating_inputs: Vec<f64>,
    operating_outputs: Vec<f64>,
    operating_is_steady: bool,
    initial_state: Vec<f64>,
    linear_projection: Matrix,
}

impl From<Linearization> for LinearFields {
    fn from(linear: Linearization) -> Self {
        LinearFields {
            linear_a: linear.a,
            linear_b: linear.b,
            linear_c: linear.c,
            linear_d: linear.d,
            kalman_gain: linear.kalman_gain,
            innovation_covariance: Some(linear.innovation_covariance)
                .filter(|covariance| covariance.rows() > 0),
            operating_state: linear.projection.apply(&linear.point.state),
            operating_inputs: linear.point.inputs,
            operating_outputs: linear.point.outputs,
            operating_is_steady: linear.point.is_steady,
            initial_state: linear.point.state,
            linear_projection: linear.projection,
        }
    }
}

impl Model {
    /// The whole stored form.
    pub(crate) fn to_json_with_linearization(&self, node: Option<String>) -> Value {
        let linear = || match self.linearization() {
            Ok(linear) => Linear::Found(Box::new(linear.into())),
            Err(cause) => Linear::Missing {
                linear_error: cause.message().to_owned(),
            },
        };
        to_value(&Stored {
            linear: self.has_outputs().then(linear),
            ..self.stored(node)
        })
    }

    /// The stored form without the linearization, as a results folder retains it.
    pub(crate) fn stored(&self, node: Option<String>) -> Stored {
        let layout = &self.layout;
        let (kind, body) = match &self.dynamics {
            Dynamics::Lifted(lifted) => (Kind::Fit, Body::Fitted(Box::new(Fitted::of(lifted)))),
            Dynamics::Latent(latent) => (Kind::Identify, Body::Identified(Identified::of(latent))),
        };
        let (commands, disturbances) = layout.inputs.split_at(layout.commands().len());
        let (training_low, training_high) = unzipped(&self.range);
        Stored {
            header: Header {
                format: FORMAT.into(),
                version: VERSION,
            },
            common: Common {
                kind,
                node,
                dt: layout.dt,
                states: layout.states.clone(),
                inputs: commands.to_vec(),
                disturbances: disturbances.to_vec(),
                time: layout.time.clone(),
                units: layout.units.clone(),
                training_low,
                training_high,
                output_means: Some(self.output_means.clone()),
                input_means: Some(self.input_means.clone()),
                error_covariance: self.innovation_covariance.clone(),
                band: self.band.clone(),
            },
            body,
            linear: None,
        }
    }

    /// Reads the stored form of any version, to the bit.
    pub(crate) fn from_json(stored: &Value) -> Result<Model> {
        let header = read::<Header>(stored).ok();
        let version = header
            .filter(|header| header.format == FORMAT)
            .ok_or_else(
                || error!(Format: "this is not a koopflow model: it lacks `format` or `version`"),
            )?
            .version;
        ensure!(
            (1..=VERSION).contains(&version),
            Format: "model version {version} is not one that this release reads (1 to {VERSION}); update koopflow"
        );
        restored(stored).map_err(|cause| {
            crate::Error::new(ErrorKind::Format, format!("the model is damaged: {cause}"))
        })
    }
}

fn restored(stored: &Value) -> Result<Model> {
    let common: Common = read(stored)?;
    let layout = Arc::new(common.layout()?);
    let outputs = layout.states.len();
    let range = zipped(
        ("training_low", &common.training_low),
        ("training_high", &common.training_high),
        layout.width(),
    )?;
    // Version 1 kept no means, unless as its scaling.
    let mut means: Vec<f64> = range.iter().map(|[low, high]| (low + high) / 2.0).collect();
    let dynamics = match common.kind {
        Kind::Identify => Dynamics::Latent(read::<Identified>(stored)?.restored(&layout)?),
        Kind::Fit => {
            let lifted = read::<Fitted>(stored)?.restored(&layout)?;
            for ((column, _), [mean, _]) in lifted.lift.embedding.taps().zip(&lifted.lift.scaling) {
                means[column] = *mean;
            }
            Dynamics::Lifted(lifted)
        }
    };
    let input_means = means.split_off(outputs);
    let mut model = Model {
        evidence: None,
        range,
        input_means: common.input_means.unwrap_or(input_means),
        output_means: common.output_means.unwrap_or(means),
        innovation_covariance: common.error_covariance,
        band: common.band,
        dynamics,
        layout,
    };
    ensure_length("input_means", &model.input_means, model.layout.inputs.len())?;
    if !model.has_outputs() {
        model.output_means.clear();
        return Ok(model);
    }
    ensure_length("output_means", &model.output_means, outputs)?;
    if model.innovation_covariance.rows() > 0 {
        ensure_shape(
            "error_covariance",
            &model.innovation_covariance,
            [outputs; 2],
        )?;
    }
    if let Some(band) = &model.band {
        check_band(band, outputs)?;
    }
    Ok(model)
}

impl Common {
    fn layout(&self) -> Result<Layout> {
        ensure!(!self.states.is_empty(), "`states` is empty");
        ensure!(self.dt.is_none_or(|dt| dt > 0.0), "`dt` is not above 0");
        let layout = Layout {
            states: self.states.clone(),
            inputs: [&self.inputs[..], &self.disturbances].concat(),
            disturbances: self.disturbances.len(),
            dt: self.dt,
            time: self.time.clone(),
            units: self.units.clone(),
        };
        layout.ensure_distinct()?;
        Ok(layout)
    }
}

fn check_band(band: &Band, outputs: usize) -> Result<()> {
    ensure!(
        !band.horizons.is_empty() && band.horizons.is_sorted(),
        "the band's `horizons` do not ascend"
    );
    ensure!(
        !band.levels.is_empty() && band.levels.is_sorted(),
        "the band's `levels` do not ascend"
    );
    ensure_shape(
        "deviations",
        &band.deviations,
        [outputs, band.horizons.len()],
    )?;
    ensure_shape("multiples", &band.multiples, [outputs, band.levels.len()])
}

fn to_value(plain: &impl Serialize) -> Value {
    serde_json::to_value(plain).expect("every key is text")
}

fn ensure_length<T>(name: &str, list: &[T], length: usize) -> Result<()> {
    ensure!(
        list.len() == length,
        "`{name}` has {} entries, not {length}",
        list.len()
    );
    Ok(())
}

/// A list of no rows does not say how wide they would be.
fn ensure_shape(name: &str, matrix: &Matrix, [rows, cols]: [usize; 2]) -> Result<()> {
    ensure!(
        matrix.rows() == rows && (matrix.cols() == cols || rows == 0),
        "`{name}` is {} x {}, not {rows} x {cols}",
        matrix.rows(),
        matrix.cols()
    );
    Ok(())
}

fn unzipped(pairs: &[[f64; 2]]) -> (Vec<f64>, Vec<f64>) {
    pairs.iter().map(|&[first, second]| (first, second)).unzip()
}

/// A field's name and its numbers.
type Named<'a> = (&'a str, &'a [f64]);

fn zipped(first: Named, second: Named, length: usize) -> Result<Vec<[f64; 2]>> {
    ensure_length(first.0, first.1, length)?;
    ensure_length(second.0, second.1, length)?;
    Ok((0..length).map(|i| [first.1[i], second.1[i]]).collect())
}

fn scaling(means: Named, scales: Named, length: usize) -> Result<Vec<[f64; 2]>> {
    ensure!(
        scales.1.iter().all(|&scale| scale > 0.0),
        "`{}` has an entry that is not above 0",
        scales.0
    );
    zipped(means, scales, length)
}
