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
use crate::table::{Column, Record};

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
            "MPC or LQR on the model, driving the true system.",
        )
    };
    const PORTS: &[Port] = &[Port::new("model", MODEL, "The controller's model.")];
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

    fn prepare(tracking: Tracking, _: &Scope) -> Result<Self> {
        crate::error::ensure!(
            tracking.steps <= 10_000_000,
            "`steps` may be at most 10,000,000"
        );
        tracking.system.plant(1.0).map(|_| Track(tracking))
    }

    fn columns() -> Vec<Column> {
        Performance::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let model = node.required("model")?.get::<Model>()?;
        let (performance, course) = self.0.run(&model, node.seed())?;
        let (layout, values) = (&model.layout, [&course.references, &course.values]);
        Output::table([performance]).with(Curves::of(
            course.tracked.iter().map(|&j| &layout.states[j]),
            layout.dt.unwrap_or(1.0),
            values,
        ))
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(Some(json!({"curves": *node.get::<Curves>()?})))
    }
}

fn remark(row: Row) -> Option<Remark> {
    if row.is("diverged") {
        return Some(Remark::problem("closed loop diverged".into()));
    }
    let error = row.shown("tracking_rmse");
    Some(Remark::plain(format!(
        "tracking RMSE {error}, effort {}",
        row.shown("effort")
    )))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let is_any = !rows.all.is_empty();
    Vec::from_iter(is_any.then(|| rows.median("closed loop: tracking RMSE", "tracking_rmse")))
}
