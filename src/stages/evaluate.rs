//! `evaluate`: a model's error on data.

use serde_json::{Value, json};

use super::curves::Curves;
use super::{DATA, FEATURES, MODEL, TABLE, data_of, lift_for};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Model;
use crate::numerics::evaluate::{Evaluation, Rollout, Score, free_run};
use crate::reading::{Figure, Reading, Remark, Row, Rows};
use crate::table::{Column, Record};

/// The most steps of a free run that the report draws.
const DRAWN: usize = 4000;

#[derive(serde::Serialize)]
pub(crate) struct Evaluate(Evaluation);

impl StageKind for Evaluate {
    type Parameters = Evaluation;
    const TRAITS: Traits = Traits::new(
        "evaluate",
        TABLE,
        "evaluated",
        "Prediction errors by horizon, and in a free run.",
    );
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The model."),
        Port::new("data", DATA, "The data to predict.").many(),
        Port::new(
            "target",
            FEATURES,
            "A lift whose coordinates the errors are measured in.",
        )
        .optional(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        figures: &[
            Figure::Curves {
                title: "Free run",
                given: "measured",
            },
            Figure::ErrorByHorizon,
            Figure::AgainstQuality("rmse"),
        ],
        ..Reading::PLAIN
    };

    fn prepare(evaluation: Evaluation, _: &Scope) -> Result<Self> {
        evaluation.validate().map(|()| Evaluate(evaluation))
    }

    fn columns() -> Vec<Column> {
        Score::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let (model, data) = (
            node.required("model")?.get::<Model>()?,
            data_of(node, "data")?,
        );
        let target = node
            .input("target")
            .map(|target| lift_for(target, &data.layout))
            .transpose()?;
        let scores = self.0.run(&model, &data, target.as_deref())?;
        let mut curves = Curves::default();
        if self.0.free_run && !model.lifted()?.lift.is_simplex() {
            let [measured, predicted] = free_run(
                &model,
                &data,
                self.0.rollouts.first().copied().unwrap_or(Rollout::Relift),
                DRAWN,
            )?;
            curves = Curves::of(
                data.layout.states.iter(),
                data.layout.dt.unwrap_or(1.0),
                [&measured, &predicted],
            );
        }
        Output::table(scores).with(curves)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(Some(json!({"curves": *node.get::<Curves>()?})))
    }
}

/// What tells a row from the others of its node.
fn aspect(row: Row) -> String {
    if row.has("horizon") {
        format!("{} {}-step", row.cell("rollout"), row.cell("horizon"))
    } else {
        format!("{} free run", row.cell("rollout"))
    }
}

fn remark(row: Row) -> Option<Remark> {
    let aspect = aspect(row);
    if row.is("diverged") {
        return Some(Remark::problem(format!("{aspect} diverged")));
    }
    let r2 = row.cell("r2").display(Some(4));
    Some(Remark::plain(format!(
        "{aspect} RMSE {}, R2 {r2}",
        row.shown("rmse")
    )))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let median = |(aspect, rows): (String, Rows)| rows.median(&format!("{aspect}: RMSE"), "rmse");
    rows.grouped(aspect).into_iter().map(median).collect()
}
