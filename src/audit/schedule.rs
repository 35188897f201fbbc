//! Holds `run.json` and the tables' columns against what the manifest schedules.

use super::checklist::{Faults, names};
use crate::engine::{CODE_DIGEST, Graph, Stage};
use crate::error::{Result, bail, ensure};
use crate::results::write::columns_of;
use crate::results::{DESCRIPTION, Description, PROVENANCE, Results, StageInfo};
use crate::table::Column;

/// Columns between a table's axes and its results: `node`, `status` and `error`.
pub(super) const STATE_COLUMNS: usize = 3;

pub(super) fn check_description(
    results: &Results,
    graph: &Graph,
    needed: &[bool],
    faults: &Faults,
) -> Result<()> {
    let description = &results.description;
    let derived = StageInfo::all(graph, needed);
    let is_same_count = derived.len() == description.stages.len();
    if description.schedule != Description::schedule(graph, needed) || !is_same_count {
        faults.add("the manifest's cases are not those that were scheduled");
        return Ok(());
    }
    for (then, now) in description.stages.iter().zip(&derived) {
        let facts = [
            ("name", then.name == now.name),
            ("kind", then.kind == now.kind),
            ("axes", then.axes == now.axes),
            ("key columns", then.keys == now.keys),
            ("number of nodes", then.nodes == now.nodes),
            ("level", then.level == now.level),
            ("inputs", then.inputs == now.inputs),
        ];
        for (fact, _) in facts.iter().filter(|(_, holds)| !holds) {
            faults.add(format!("{}: {DESCRIPTION} misstates its {fact}", now.name));
        }
    }
    if results.stored_table(PROVENANCE)?.row_count() > graph.nodes_in(needed) {
        faults.add("provenance.parquet has more rows than there are nodes");
    }
    Ok(())
}

/// Where a stored table's result columns stand among those that its stage has today.
#[derive(Default)]
pub(super) struct Columns {
    pub positions: Vec<usize>,
    /// For each of today's, whether the table has it. An earlier release had fewer.
    pub is_recorded: Vec<bool>,
}

impl Columns {
    pub fn of(
        results: &Results,
        graph: &Graph,
        stage: &Stage,
        stored: &[Column],
    ) -> Result<Columns> {
        let expected = columns_of(graph, stage);
        let first = stage.cases.axes.len() + STATE_COLUMNS;
        let is_same = |a: &Column, b: &Column| a.name == b.name && a.kind == b.kind;
        let is_this_code = results.description.code == CODE_DIGEST;
        let fixed = if is_this_code { expected.len() } else { first };
        for (j, column) in expected[..fixed].iter().enumerate() {
            let name = &column.name;
            ensure!(
                stored.get(j).is_some_and(|found| is_same(found, column)),
                Format: "column {} of its table is not `{name}`, as koopflow writes it", j + 1
            );
        }
        let mut columns = Columns {
            positions: Vec::new(),
            is_recorded: vec![false; stage.columns.len()],
        };
        for column in &stored[first..] {
            let position = expected[first..]
                .iter()
                .position(|own| is_same(own, column));
            let Some(position) = position.filter(|&j| !columns.is_recorded[j]) else {
                bail!(Format: "its table has a column `{}` that koopflow does not write", column.name)
            };
            columns.positions.push(position);
            columns.is_recorded[position] = true;
        }
        for name in super::releases::first_columns(stage.traits.name) {
            ensure!(!columns.lacks(stage, name), Format: "its table lacks the column `{name}`");
        }
        Ok(columns)
    }

    /// Whether the stage has this column today, and the table does not.
    pub fn lacks(&self, stage: &Stage, name: &str) -> bool {
        let mut columns = stage.columns.iter().zip(&self.is_recorded);
        columns.any(|(column, is_recorded)| column.name == name && !is_recorded)
    }
}

/// The stages of the manifest that the run left out, if any.
pub(super) fn left_out(graph: &Graph, needed: &[bool]) -> Option<String> {
    let stages = graph
        .stages
        .iter()
        .zip(needed)
        .filter(|(_, is_needed)| !**is_needed);
    let list = names(stages.map(|(stage, _)| &stage.name));
    (!list.is_empty()).then(|| format!("stages of the manifest that have no results here: {list}"))
}
