//! `diagnose`: whether to trust a model, what limits its fit, and what to do next.

use std::sync::Arc;

use serde_json::{Value, json};

use super::inputs::data_with_holes;
use super::{DATA, MODEL, TABLE, regression_of};
use crate::engine::{Artifact, Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::diagnose::{Diagnose, Pictures, Verdict};
use crate::numerics::{Data, Model};
use crate::reading::{Reading, Remark, Row, Rows};
use crate::table::{Column, Record};

#[derive(serde::Serialize)]
pub(crate) struct DiagnoseStage(Diagnose);

impl Artifact for Pictures {}

impl StageKind for DiagnoseStage {
    type Parameters = Diagnose;
    const TRAITS: Traits = Traits {
        // It reads the model's training data, which the model's own hash does not cover.
        reads_lineage: true,
        ..Traits::new(
            "diagnose",
            TABLE,
            "evaluated",
            "For each output: its fit, what limits it, and what to do next.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The model."),
        Port::new("data", DATA, "Held-out data.").many(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        ..Reading::PLAIN
    };

    fn prepare(parameters: Diagnose, _: &Scope) -> Result<Self> {
        parameters.validate().map(|()| DiagnoseStage(parameters))
    }

    fn columns() -> Vec<Column> {
        Verdict::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let source = node.required("model")?;
        let model = source.get::<Model>()?;
        let held_out = data_with_holes(node, "data")?;
        let training = training_data(source)?;
        let diagnosis = self.0.run(&model, &held_out, training.as_deref())?;
        Output::table(diagnosis.verdicts).with(diagnosis.pictures)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(Some(json!({"diagnosis": *node.get::<Pictures>()?})))
    }
}

/// The data that a model was made from, if its stage has any.
fn training_data(model: Node) -> Result<Option<Arc<Data>>> {
    if let Some(design) = model.input("design") {
        return regression_of(design)?.data().map(Some);
    }
    let own = model.input("data");
    own.map(|_| data_with_holes(model, "data")).transpose()
}

/// A fit in percent, as in `94.2%`. It never rounds up to a grade's threshold or to 100.
pub(super) fn percent(fit: f64) -> String {
    let decimals = if (99.9..100.0).contains(&fit) { 2 } else { 1 };
    let scale = 10f64.powi(decimals);
    format!("{:.*}%", decimals as usize, (fit * scale).floor() / scale)
}

fn remark(row: Row) -> Option<Remark> {
    let output = row.cell("state");
    let grade = row.cell("grade");
    let fit = row.cell("fit").number()?;
    let unit = row.has("unit").then(|| format!(" {}", row.cell("unit")));
    let error = format!(
        "RMS error {}{}",
        row.shown("rmse"),
        unit.unwrap_or_default()
    );
    let mut text = if !row.cell("rmse").number()?.is_finite() || !fit.is_finite() {
        format!("{output} has no fit ({grade}).")
    } else if row.has("horizon") {
        let horizon = row.cell("horizon");
        let fit = percent(fit);
        format!("{output} fits {fit} up to {horizon} steps ahead ({grade}, {error}).")
    } else {
        format!("{output} fits {} ({grade}, {error}).", percent(fit))
    };
    // A fatal warning is every row's advice, and the conclusion states it once.
    let limit = row.cell("limit").text();
    if limit != "none" && row.cell("advice") != row.cell("warning") {
        text += &format!(" Limit: {limit}. {}", row.cell("advice"));
    }
    Some(Remark {
        text,
        is_problem: !row.is("usable"),
    })
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let describe = |(output, rows): (String, Rows)| {
        let mut remark = rows.median(&format!("{output}: fit in percent"), "fit");
        let mut limits = rows.grouped(|row| row.cell("limit").to_string());
        limits.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.all.len()));
        let count = |(limit, rows): &(String, Rows)| format!("{limit} in {}", rows.all.len());
        let limits: Vec<String> = limits.iter().map(count).collect();
        remark.text += &format!("; the limit is {}", limits.join(", "));
        let unusable = rows.all.iter().filter(|row| !row.is("usable")).count();
        if unusable > 0 {
            remark.text += &format!("; {unusable} should not be used");
            remark.is_problem = true;
        }
        remark
    };
    let outputs = rows.grouped(|row| row.cell("state").to_string());
    outputs.into_iter().map(describe).collect()
}
