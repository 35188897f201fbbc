//! `identify`: the best model of a log that can be found.

use serde_json::{Value, json};

use super::inputs::data_with_holes;
use super::{DATA, MODEL};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Model;
use crate::numerics::identify::{Identification, Progress, Summary};
use crate::reading::{Figure, Reading, Remark, Row, Rows, Voice, counted, percent};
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
        voice: Voice::Leads,
        figures: &[Figure::Search, Figure::Model],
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
    let states = counted(row.cell("order"), "state");
    let is_linear = row.cell("observables").number() == Some(0.0);
    let mut text = match is_linear {
        true => format!("A linear model with {states}"),
        false => {
            let terms = counted(row.cell("observables"), "nonlinear term");
            format!("A model with {states} and {terms}")
        }
    };
    if row.cell("members").number()? > 1.0 {
        text += &format!(", averaged with others ({} in all)", row.cell("members"));
    }
    let fit = |column: &str| {
        let error = row.cell(column).number().filter(|error| error.is_finite());
        error.map(|error| percent(100.0 * (1.0 - error)))
    };
    text += &format!(". In validation it fitted {}", fit("validation_nrmse")?);
    if row.has("validation_horizon") {
        text += &format!(
            " up to {} ahead",
            counted(row.cell("validation_horizon"), "step")
        );
    }
    if let Some(linear) = fit("linear_nrmse").filter(|_| !is_linear) {
        text += &format!(", and the best linear model {linear}");
    }
    Some(Remark::plain(text + "."))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    vec![rows.median("validation NRMSE", "validation_nrmse")]
}
