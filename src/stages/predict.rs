//! `predict`: a model's predictions, as data.

use super::inputs::data_with_holes;
use super::{DATA, MODEL};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::predict::{Predict, Predictor};
use crate::numerics::{Data, Model};
use crate::reading::{Reading, Remark, Row};
use crate::table::{Cell, Column, Record, record};

#[derive(serde::Serialize)]
pub(crate) struct PredictStage(Predict);

record! {
    /// The size of a prediction, and how far to trust it.
    pub struct Predicted {
        /// The number of episodes.
        episodes: usize,
        /// The number of rows.
        rows: usize,
        /// The number of rows with an input beyond its training range.
        rows_beyond_range: usize,
        /// For each state, half the band's width, averaged over the rows; null with no band.
        half_width_by_state: Option<Vec<f64>>,
        /// What `koopflow predict` would remark.
        notes: Vec<String>,
    }
}

impl StageKind for PredictStage {
    type Parameters = Predict;
    const TRAITS: Traits = Traits::new(
        "predict",
        DATA,
        "predicted",
        "The data with a model's predictions in place of its states.",
    );
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The model."),
        Port::new("data", DATA, "The inputs, and the measured states.").many(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        ..Reading::PLAIN
    };

    fn prepare(options: Predict, _: &Scope) -> Result<Self> {
        options.validate().map(|()| PredictStage(options))
    }

    fn columns() -> Vec<Column> {
        Predicted::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let model = node.required("model")?.get::<Model>()?;
        let has_band = model.band.is_some();
        let data = data_with_holes(node, "data")?.compacted();
        let watch = |done: f64| node.progress(done, "");
        let prediction = Predictor::new(model)?.data(&data, &self.0, &watch)?;
        ensure!(
            prediction.values.iter().flatten().all(|x| x.is_finite()),
            Numerical: "{}",
            prediction.notes.join("; ")
        );
        let mean = |column: &Vec<f64>| column.iter().sum::<f64>() / column.len() as f64;
        let row = Predicted {
            episodes: data.episode_count() as usize,
            rows: data.rows() as usize,
            rows_beyond_range: prediction.rows_beyond_range,
            half_width_by_state: has_band
                .then(|| prediction.half_widths.iter().map(mean).collect()),
            notes: prediction.notes,
        };
        let mut columns = prediction.values;
        columns.extend_from_slice(&data.columns[columns.len()..]);
        let predicted = Data::new((*data.layout).clone(), columns, data.pieces().to_vec());
        Output::table([row]).with(predicted)
    }
}

fn remark(row: Row) -> Option<Remark> {
    let mut parts = vec![format!("{} rows", row.cell("rows"))];
    if let Cell::Texts(notes) = row.cell("notes") {
        parts.extend_from_slice(notes);
    }
    Some(Remark::plain(parts.join("; ")))
}
