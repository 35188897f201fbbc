//! `certify`: can the data identify a model, and which layer fails?

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DESIGN, TABLE, regression_of};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Data;
use crate::numerics::certify::{Certificates, Thresholds, certify};
use crate::reading::{Figure, Reading, Remark, Row, Rows, Voice};
use crate::table::{Column, Record};

/// Larger data is not read again just for a picture.
const DRAWN_SAMPLES: f64 = 100_000.0;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Certify {
    /// What each layer's least eigenvalue is divided by.
    #[serde(default)]
    thresholds: Thresholds,
}

impl StageKind for Certify {
    type Parameters = Self;
    const TRAITS: Traits = Traits {
        required_columns: &["samples", "active_dim", "active_rank", "thresholds"],
        ..Traits::new(
            "certify",
            TABLE,
            "diagnosed",
            "Data-quality certificates, a verdict and advice.",
        )
    };
    const PORTS: &[Port] = &[Port::new("design", DESIGN, "The design to judge.")];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        voice: Voice::Aside(aside),
        figures: &[Figure::Certificate],
        ..Reading::PLAIN
    };

    fn prepare(parameters: Self, _: &Scope) -> Result<Self> {
        Ok(parameters)
    }

    fn columns() -> Vec<Column> {
        Certificates::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let design = node.required("design")?;
        let regression = regression_of(design)?;
        Ok(Output::table([certify(
            &*design.get()?,
            &regression.lift,
            &*regression.data()?,
            self.thresholds,
        )?]))
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        let design = node.required("design")?;
        let samples = design.rows().first().and_then(|row| row[0].number());
        if samples.is_none_or(|samples| samples > DRAWN_SAMPLES) {
            return Ok(None);
        }
        let data = regression_of(design)?.data()?;
        Ok(Some(json!({"coverage": coverage(&data)})))
    }
}

/// Up to 400 points of the first two columns.
fn coverage(data: &Data) -> Value {
    let rows: usize = data.pieces().iter().map(|piece| piece.rows).sum();
    let stride = rows.div_ceil(400).max(1);
    let sample = |(j, name): (usize, &String)| {
        let values = data.pieces().iter().flat_map(|piece| data.values(j, piece));
        let values: Vec<f32> = values.step_by(stride).map(|&x| x as f32).collect();
        json!({"name": name, "values": values})
    };
    data.layout
        .names()
        .take(2)
        .enumerate()
        .map(sample)
        .collect()
}

fn remark(row: Row) -> Option<Remark> {
    let verdict = row.cell("verdict").text();
    let cause = match row.cell("cause").text() {
        "none" => String::new(),
        cause => format!(" ({cause})"),
    };
    let isotropy = row.shown("regression_iso");
    Some(Remark {
        text: format!(
            "{verdict}{cause}, regression_iso {isotropy}. {}",
            row.cell("advice")
        ),
        is_problem: verdict != "ok",
    })
}

/// Beside a verdict on held-out data, only an input whose effect cannot be known is news.
fn aside(row: Row) -> Option<Remark> {
    let is_hopeless = row.cell("verdict").text() == "unidentifiable";
    is_hopeless.then(|| Remark::problem(row.cell("advice").to_string()))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let describe = |(verdict, group): (String, Rows)| {
        let first = group.all[0];
        let share = format!("{} of {} cases", group.all.len(), group.cases);
        Remark {
            text: format!(
                "{verdict} in {share}. At {}: {}",
                first.case(),
                first.cell("advice")
            ),
            is_problem: verdict != "ok",
        }
    };
    let verdicts = rows.grouped(|row| row.cell("verdict").to_string());
    verdicts.into_iter().map(describe).collect()
}
