//! The stored fields of a model from `fit`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ensure_length, ensure_shape, scaling, to_value, unzipped};
use crate::error::{At, Result, ensure, error};
use crate::numerics::dictionary::Map;
use crate::numerics::model::{Lifted, SimplexTraining};
use crate::numerics::{Embedding, Layout, Lift, Matrix};

#[derive(Serialize, Deserialize)]
pub(super) struct Fitted {
    delays: usize,
    dead_time: usize,
    feedthrough: bool,
    z: Vec<String>,
    z_columns: Vec<usize>,
    z_lags: Vec<usize>,
    input_lag: isize,
    /// Version 1 lacks it.
    scaled: Option<bool>,
    z_mean: Vec<f64>,
    z_scale: Vec<f64>,
    simplex: bool,
    dictionary: Vec<Value>,
    features: Vec<String>,
    regressors: Vec<String>,
    bilinear: Vec<usize>,
    a: Matrix,
    b: Matrix,
    offset: Vec<f64>,
    c: Option<Matrix>,
    c_offset: Option<Vec<f64>>,
    simplex_training: Option<SimplexTraining>,
}

impl Fitted {
    pub fn of(model: &Lifted) -> Fitted {
        let lift = &model.lift;
        let embedding = &lift.embedding;
        let has_outputs = lift.read_states() > 0;
        let read_outs: Vec<_> = (0..embedding.dimension())
            .map(|j| lift.read_out(j))
            .collect();
        let (z_mean, z_scale) = unzipped(&read_outs);
        let (z_columns, z_lags) = embedding.taps().unzip();
        let mut features = lift.names();
        let regressors = features.split_off(lift.features());
        let c = Matrix::from_fn(embedding.states, features.len(), |i, j| {
            f64::from(i == j) * z_scale[i]
        });
        Fitted {
            delays: embedding.delays,
            dead_time: embedding.dead_time,
            feedthrough: embedding.feedthrough,
            z: embedding.names(&lift.layout),
            z_columns,
            z_lags,
            input_lag: embedding.input_lag(),
            scaled: Some(!lift.scaling.is_empty()),
            simplex: !has_outputs,
            dictionary: lift.maps.iter().map(part_of).collect(),
            features,
            regressors,
            bilinear: lift.bilinear.clone(),
            a: model.a(),
            b: model.b(),
            offset: model.offset.clone(),
            c: has_outputs.then_some(c),
            c_offset: has_outputs.then(|| z_mean[..embedding.states].to_vec()),
            z_mean,
            z_scale,
            simplex_training: model.training.clone(),
        }
    }

    pub fn restored(&self, layout: &Arc<Layout>) -> Result<Lifted> {
        let lift = self.lift(layout)?;
        let features = lift.features();
        let regressors = lift.regressors();
        ensure_shape("a", &self.a, [features, features])?;
        ensure_shape("b", &self.b, [features, regressors - features])?;
        ensure_length("offset", &self.offset, features)?;
        if let Some(training) = &self.simplex_training {
            let rows = [&training.current_means, &training.successor_means].map(Matrix::cols);
            ensure!(
                rows == [features; 2] && training.span.rows() == features,
                "`simplex_training` does not have {features} coordinates"
            );
        }
        let coefficient = |i: usize, j: usize| match j.checked_sub(features) {
            None => self.a[(i, j)],
            Some(j) => self.b[(i, j)],
        };
        let model = Lifted {
            lift: Arc::new(lift),
            coefficients: Matrix::from_fn(features, regressors, coefficient),
            offset: self.offset.clone(),
            training: self.simplex_training.clone(),
        };
        self.ensure_agrees(&Fitted::of(&model))?;
        Ok(model)
    }

    fn lift(&self, layout: &Arc<Layout>) -> Result<Lift> {
        let embedding = Embedding::new(layout, self.delays, self.dead_time, self.feedthrough)?;
        let mut scaling = scaling(
            ("z_mean", &self.z_mean),
            ("z_scale", &self.z_scale),
            embedding.dimension(),
        )?;
        if self.scaled != Some(true) && scaling.iter().all(|&entry| entry == [0.0, 1.0]) {
            scaling.clear();
        }
        let maps = self.dictionary.iter().map(map_of).collect::<Result<_>>();
        let lift = Lift {
            layout: layout.clone(),
            embedding,
            scaling,
            maps: maps.at("`dictionary`")?,
            bilinear: self.bilinear.clone(),
        };
        lift.validate()?;
        Ok(lift)
    }

    /// Other programs predict from the fields that koopflow derives, so those must be right too.
    fn ensure_agrees(&self, derived: &Fitted) -> Result<()> {
        ensure_length("z", &self.z, derived.z.len())?;
        ensure_length("features", &self.features, derived.features.len())?;
        ensure_length("regressors", &self.regressors, derived.regressors.len())?;
        for (name, agrees) in [
            ("z_columns", self.z_columns == derived.z_columns),
            ("z_lags", self.z_lags == derived.z_lags),
            ("input_lag", self.input_lag == derived.input_lag),
            ("simplex", self.simplex == derived.simplex),
            ("c", self.c == derived.c),
            ("c_offset", self.c_offset == derived.c_offset),
        ] {
            ensure!(agrees, "`{name}` disagrees with the other fields");
        }
        Ok(())
    }
}

/// `{"kind": "rbf", ...}` in place of serde's `{"rbf": {...}}`.
fn part_of(map: &Map) -> Value {
    let mut part = serde_json::Map::new();
    for (kind, fields) in to_value(map).as_object().into_iter().flatten() {
        part.insert("kind".into(), kind.as_str().into());
        part.extend(fields.as_object().cloned().unwrap_or_default());
    }
    part.into()
}

fn map_of(part: &Value) -> Result<Map> {
    let kind = part["kind"].as_str();
    let kind = kind.ok_or_else(|| error!("a part has no `kind`"))?;
    serde_json::from_value(json!({kind: part})).at(kind)
}
