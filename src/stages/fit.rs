//! `fit`: a linear model of the features.

use super::{DESIGN, MODEL, regression_of};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::fit::{Fit, Summary};
use crate::reading::{Figure, Reading, Remark, Row, Voice, counted};
use crate::table::{Column, Record};

#[derive(serde::Serialize)]
pub(crate) struct FitStage(pub Fit);

impl StageKind for FitStage {
    type Parameters = Fit;
    const TRAITS: Traits = Traits::new("fit", MODEL, "fitted", "A linear model of the features.");
    const PORTS: &[Port] = &[Port::new("design", DESIGN, "The design to fit.")];
    const READING: Reading = Reading {
        remark: Some(remark),
        voice: Voice::Aside(aside),
        figures: &[Figure::Model, Figure::AgainstQuality("one_step_lift_rmse")],
        ..Reading::PLAIN
    };

    fn prepare(fit: Fit, _: &Scope) -> Result<Self> {
        fit.validate().map(|()| FitStage(fit))
    }

    fn columns() -> Vec<Column> {
        Summary::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let design = node.required("design")?;
        let regression = regression_of(design)?;
        let data = self
            .0
            .needs_data(&regression.lift)
            .then(|| regression.data())
            .transpose()?;
        let (model, summary) = self
            .0
            .run(&*design.get()?, &regression.lift, data.as_deref())?;
        Output::table([summary]).with(model)
    }

    fn is_search(&self) -> bool {
        self.0.method.is_search()
    }
}

/// Beside a verdict: a problem if there is one, and else the model's size.
fn aside(row: Row) -> Option<Remark> {
    let size = format!("A regression on {}.", counted(row.cell("rank"), "term"));
    let problem = remark(row).filter(|remark| remark.is_problem);
    problem.or(Some(Remark::plain(size)))
}

fn remark(row: Row) -> Option<Remark> {
    let radius = row.cell("spectral_radius").display(Some(5));
    Some(Remark::plain(format!(
        "rank {}, spectral radius {radius}",
        row.cell("rank")
    )))
}
