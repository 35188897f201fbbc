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
use crate::reading::{Figure, Reading, Remark, Row, Rows, Voice, counted, percent};
use crate::table::{Column, Record};

/// The most outputs that get a line of their own; the worst do.
const LISTED: usize = 8;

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
        account: Some(account),
        overview: Some(overview),
        voice: Voice::Leads,
        figures: &[Figure::Diagnosis],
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

/// A line for each output, then the verdict on the model.
pub(crate) fn account(rows: &Rows) -> Vec<Remark> {
    let mut listed = rows.all.clone();
    if listed.len() > LISTED {
        let fit = |row: &Row| row.cell("fit").number().unwrap_or(f64::NAN);
        listed.sort_by(|a, b| fit(a).total_cmp(&fit(b)));
        listed.truncate(LISTED);
    }
    let mut remarks = Vec::new();
    for (i, &row) in listed.iter().enumerate() {
        let mut text = accuracy(row);
        let limit = row.cell("limit");
        let advice = row.cell("advice");
        let alike = listed[..i]
            .iter()
            .find(|other| other.cell("advice") == advice);
        // A fatal warning is every row's advice, and the verdict states it once.
        if limit.text() != "none" && advice != row.cell("warning") {
            text += &match alike {
                Some(other) => format!(" Limit: {limit}, as for {}.", other.cell("state")),
                None => format!(" Limit: {limit}. {advice}"),
            };
        }
        let is_problem = row.cell("grade").text() == "poor";
        remarks.push(Remark { text, is_problem });
    }
    if rows.all.len() > LISTED {
        let others = counted(rows.all.len() - LISTED, "other output");
        remarks.push(Remark::plain(format!("The fit of {others} is no worse.")));
    }
    remarks.push(verdict(&rows.all));
    remarks
}

fn accuracy(row: Row) -> String {
    let output = row.cell("state");
    let grade = row.cell("grade");
    let fit = row.cell("fit").number().unwrap_or(f64::NAN);
    if !fit.is_finite() {
        return format!("{output} has no fit ({grade}).");
    }
    let run = match row.has("horizon") {
        true => format!("up to {} ahead", counted(row.cell("horizon"), "step")),
        false => "in a free run".into(),
    };
    let error = format!("{} {}", row.shown("rmse"), row.cell("unit"));
    let error = error.trim_end();
    format!(
        "{output} fits {} {run} ({grade}; RMS error {error}).",
        percent(fit)
    )
}

fn verdict(rows: &[Row]) -> Remark {
    let graded = |grade: &str| {
        let own = rows.iter().filter(|row| row.cell("grade").text() == grade);
        let names: Vec<&str> = own.map(|row| row.cell("state").text()).collect();
        match names.len() {
            0 => None,
            count if count == rows.len() => Some(String::new()),
            1..=LISTED => Some(format!(" for {}", names.join(", "))),
            count => Some(format!(" for {count} outputs")),
        }
    };
    let first = rows[0];
    let warning = first.cell("warning");
    let is_fatal = first.cell("advice") == warning;
    let mut sentences = vec![match (graded("poor"), graded("fair")) {
        _ if is_fatal => "Do not use this model.".into(),
        (Some(outputs), _) => format!("Do not use this model{outputs}: the fit is poor."),
        _ if first.has("warning") => "Check this model before you use it.".into(),
        (_, Some(outputs)) => format!("Use this model with care: the fit is only fair{outputs}."),
        _ => "The model is good within the range of its training data.".into(),
    }];
    if first.has("warning") {
        sentences.push(warning.to_string());
    } else if first.is("unstable") {
        let radius = first.cell("spectral_radius").display(Some(5));
        sentences.push(format!(
            "It is unstable at its operating point (a pole of modulus {radius})."
        ));
    }
    if first.is("feedback") && !first.has("warning") {
        sentences.push("The inputs react to the outputs, so this is closed-loop data.".into());
    }
    Remark {
        text: sentences.join(" "),
        is_problem: first.has("warning") || rows.iter().any(|row| !row.is("usable")),
    }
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
