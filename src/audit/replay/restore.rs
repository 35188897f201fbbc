//! Computes a node from its recorded parents, and gives its children what is recorded of it.

use super::Replay;
use super::differences::{self, Difference, Standard};
use super::rounding::Nudge;
use crate::audit::records::{Recorded, cell};
use crate::audit::releases;
use crate::engine::{Node, Output};
use crate::error::{At, Result, bail};
use crate::numerics::fit::{Fit, Method};
use crate::numerics::identify::reassessed;
use crate::numerics::model::Dynamics;
use crate::numerics::{Design, Matrix, Model};
use crate::results::RETAINED;
use crate::stages::{
    Evaluate, FitStage, Identify, MODEL, Standardize, data_with_holes, regression_of,
};
use crate::table::Cell;

/// Whether its model is taken from the records, where a search found it.
pub(super) fn skips_search(node: Node) -> bool {
    node.stage.gives == MODEL && node.variant().task.is_search()
}

impl Replay<'_> {
    /// The node's output with its recorded rows, and how the rows that it has now differ from those.
    pub(super) fn restore(
        &self,
        recorded: &Recorded,
        nudge: Option<Nudge>,
    ) -> Result<(Output, Vec<Difference>)> {
        let node = recorded.node;
        if !recorded.claim.is_ok() {
            return Ok((node.variant().task.run(node)?, Vec::new()));
        }
        let rows = recorded.rows();
        let mut output = self.recompute(recorded, &rows, nudge)?;
        output
            .rows
            .retain(|row| !self.summarizes_new_column(node, row));
        let differences = differences::of_rows(recorded, &rows, &output.rows, Standard::Close);
        if rows.len() == output.rows.len() {
            for (now, mut then) in output.rows.iter_mut().zip(rows) {
                for &j in &recorded.columns.positions {
                    now[j] = std::mem::take(&mut then[j]);
                }
            }
        }
        Ok((output, differences))
    }

    fn recompute(
        &self,
        recorded: &Recorded,
        rows: &[Vec<Cell>],
        nudge: Option<Nudge>,
    ) -> Result<Output> {
        let node = recorded.node;
        if node.task::<Identify>().is_some() {
            return self.retained_search(recorded, nudge);
        }
        if let Some(FitStage(fit)) = node.task() {
            return recorded_fit(node, fit, rows, nudge);
        }
        if let Some(evaluate) = node.task::<Evaluate>()
            && releases::is_first(self.results)
        {
            return evaluate.run_as_first_release(node);
        }
        let output = node.variant().task.run(node)?;
        match nudge {
            Some(nudge) if node.task::<Standardize>().is_some() => {
                nudged_design(node, output, nudge)
            }
            _ => Ok(output),
        }
    }

    /// The identified model that the folder retains, and what follows from it.
    fn retained_search(&self, recorded: &Recorded, nudge: Option<Nudge>) -> Result<Output> {
        let Some(line) = self.retained.of(recorded)?.pop() else {
            bail!(Format: "{RETAINED} lacks its model")
        };
        let mut stored = Model::from_json(&line["model"]).at(RETAINED)?;
        if let (Some(nudge), Dynamics::Latent(latent)) = (nudge, &mut stored.dynamics) {
            for member in &mut latent.members {
                member.coefficients = nudge.matrix(&member.coefficients);
            }
        }
        let evidence = serde_json::from_value(line).at(RETAINED)?;
        let data = data_with_holes(recorded.node, "data")?;
        let (model, summary) = reassessed(stored, evidence, &data)?;
        Output::table([summary]).with(model)
    }

    /// Whether the row is a summary of a column that the recorded release did not have.
    fn summarizes_new_column(&self, node: Node, row: &[Cell]) -> bool {
        let metric = cell(node, row, "metric").text();
        let mut sources = node.stage.edges.iter().map(|edge| edge.stage);
        !metric.is_empty()
            && sources.any(|source| {
                self.records.columns[source].lacks(&self.graph.stages[source], metric)
            })
    }
}

/// The model that the table holds, and what follows from it. The second implementation checks that it
/// is the least-squares one, where it should be.
fn recorded_fit(node: Node, fit: &Fit, rows: &[Vec<Cell>], nudge: Option<Nudge>) -> Result<Output> {
    let row = rows.first().map_or(&[][..], Vec::as_slice);
    let cells = ["a", "b", "offset"].map(|column| cell(node, row, column));
    let [Cell::Rows(a), Cell::Rows(b), Cell::Reals(offset)] = cells else {
        bail!(Format: "its table holds no model")
    };
    let source = node.required("design")?;
    let regression = regression_of(source)?;
    let lift = &regression.lift;
    let beside: Vec<Vec<f64>> = a.iter().zip(b).map(|(a, b)| [&a[..], b].concat()).collect();
    let mut coefficients = Matrix::from_rows(&beside)?;
    if let Some(nudge) = nudge {
        coefficients = nudge.matrix(&coefficients);
    }
    let data = fit
        .needs_data(lift)
        .then(|| regression.data())
        .transpose()?;
    let design = source.get::<Design>()?;
    let (model, mut summary) =
        fit.assess(&design, lift, data.as_deref(), coefficients, offset.clone())?;
    // It is no search, and the second implementation lacks it.
    if fit.method == Method::Tls {
        summary = fit.run(&design, lift, data.as_deref())?.1;
    }
    Output::table([summary]).with(model)
}

fn nudged_design(node: Node, output: Output, nudge: Nudge) -> Result<Output> {
    let regression = regression_of(node)?;
    let data = regression.data()?;
    // The states of a chain are labels, which a table looks up.
    let is_whole = data.columns.iter().flatten().all(|x| x.fract() == 0.0);
    if is_whole && regression.lift.is_simplex() {
        return Ok(output);
    }
    Output::cells(output.rows).with(Design::of(&regression.lift, &nudge.data(&data))?)
}
