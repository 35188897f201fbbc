//! `track`: the model in a controller, in closed loop with the true system.

use serde_json::{Value, json};

use super::curves::Curves;
use super::{MODEL, TABLE};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Model;
use crate::numerics::control::{Performance, Tracking};
use crate::reading::{Figure, Reading, Remark, Row, Rows};
use crate::table::{Cell, Column, Record, number};

#[derive(serde::Serialize)]
pub(crate) struct Track(Tracking);

impl StageKind for Track {
    type Parameters = Tracking;
    const TRAITS: Traits = Traits {
        seeded: true,
        ..Traits::new(
            "track",
            TABLE,
            "evaluated",
            "MPC or LQR on the model, driving a known system or another model.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The controller's model."),
        Port::new("plant", MODEL, "A model to drive, in place of `system`.").optional(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        figures: &[
            Figure::Curves {
                title: "Closed loop",
                given: "reference",
            },
            Figure::AgainstQuality("tracking_rmse"),
        ],
        ..Reading::PLAIN
    };

    fn prepare(tracking: Tracking, scope: &Scope) -> Result<Self> {
        tracking.validate(scope.has("plant"))?;
        Ok(Track(tracking))
    }

    fn columns() -> Vec<Column> {
        Performance::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let model = node.required("model")?.get::<Model>()?;
        let plant = node.input("plant").map(Node::get::<Model>).transpose()?;
        let (performance, course) = self.0.run_on(&model, plant.as_deref(), node.seed())?;
        let curves = Curves::of(
            performance.tracked.iter(),
            model.layout.dt.unwrap_or(1.0),
            [&course.references, &course.values],
        );
        Output::table([performance]).with(curves)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(Some(json!({"curves": *node.get::<Curves>()?})))
    }
}

fn remark(row: Row) -> Option<Remark> {
    let steps = row.cell("completed_steps");
    if row.is("solver_failed") {
        return Some(Remark::problem(format!(
            "the controller found no command after {steps} steps: its prediction overflowed or its \
            solver failed, and the plant had not diverged; try a shorter `horizon`"
        )));
    }
    if row.is("diverged") {
        return Some(Remark::problem("closed loop diverged".into()));
    }
    let errors = match (row.cell("tracked"), row.cell("rmse_by_state")) {
        (Cell::Texts(names), Cell::Reals(errors)) if names.len() > 1 => {
            let named = names.iter().zip(errors);
            let named = named.map(|(name, &error)| format!("{} in {name}", number(error, Some(3))));
            named.collect::<Vec<_>>().join(", ")
        }
        _ => row.shown("tracking_rmse"),
    };
    let effort = row.shown("effort");
    Some(Remark::plain(format!(
        "tracking RMSE {errors}, effort {effort}"
    )))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let failed = rows
        .all
        .iter()
        .filter(|row| row.is("solver_failed"))
        .count();
    let mut remarks = Vec::new();
    if failed < rows.all.len() {
        remarks.push(rows.median("closed loop: tracking RMSE", "tracking_rmse"));
    }
    if failed > 0 {
        let text = format!("the controller found no command in {failed} cases, which are left out");
        remarks.push(Remark::problem(text));
    }
    remarks
}
