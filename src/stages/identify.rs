//! `identify`: the best model of a log that can be found.

use serde_json::{Value, json};

use super::inputs::data_with_holes;
use super::{DATA, MODEL};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Model;
use crate::numerics::identify::{Identification, Progress, Summary};
use crate::reading::{Figure, Reading, Remark, Row, Rows};
use crate::table::{Column, Record, number};

#[derive(serde::Serialize)]
pub(crate) struct Identify(Identification);

impl StageKind for Identify {
    type Parameters = Identification;
    const TRAITS: Traits = Traits {
        seeded: true,
        exposes_inputs: true,
        ..Traits::new(
            "identify",
            MODEL,
            "fitted",
            "The best model that a search finds: a latent state, learned observables and an observer.",
        )
    };
    const PORTS: &[Port] = &[Port::new("data", DATA, "The training data.").many()];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        figures: &[Figure::Model],
        ..Reading::PLAIN
    };

    fn prepare(identification: Identification, _: &Scope) -> Result<Self> {
        identification.validate()?;
        Ok(Identify(identification))
    }

    fn columns() -> Vec<Column> {
        Summary::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let listener = |Progress { done, best }| {
            let text = if best.is_finite() {
                format!("best NRMSE {}", number(best, Some(3)))
            } else {
                String::new()
            };
            node.progress(done, &text).is_ok()
        };
        let (model, summary) =
            self.0
                .run(&*data_with_holes(node, "data")?, node.seed(), &listener)?;
        Output::table([summary]).with(model)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(node
            .get::<Model>()?
            .evidence
            .as_ref()
            .map(|evidence| json!(evidence)))
    }

    fn is_search(&self) -> bool {
        true
    }
}

fn remark(row: Row) -> Option<Remark> {
    let kind = match row.cell("observables").number() {
        Some(0.0) => "linear".to_owned(),
        _ => format!("{} observables", row.cell("observables")),
    };
    let mean = match row.cell("members").number() {
        Some(1.0) => String::new(),
        _ => format!(", the mean of {} models", row.cell("members")),
    };
    let error = row.shown("validation_nrmse");
    Some(Remark::plain(format!(
        "order {}, {kind}{mean}; validation NRMSE {error}",
        row.cell("order")
    )))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    vec![rows.median("validation NRMSE", "validation_nrmse")]
}
