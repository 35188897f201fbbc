//! What the stages that read a group of tables have in common.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::{self, Axis, Node};
use crate::error::{At, Result, bail, unknown};
use crate::manifest::Scope;
use crate::table::Cell;

pub(super) fn column_in(stage: &engine::Stage, name: &str) -> Result<usize> {
    let names = stage.columns.iter().map(|column| &column.name);
    names
        .clone()
        .position(|known| known == name)
        .ok_or_else(|| unknown(&format!("column of `{}`:", stage.name), name, names))
}

/// The named axes, along each of which `stage` must vary.
pub(super) fn reduced_axes(
    names: &[String],
    stage: &engine::Stage,
    scope: &Scope,
) -> Result<Vec<usize>> {
    let axes = names
        .iter()
        .map(|name| Axis::position(scope.axes, name))
        .collect::<Result<BTreeSet<_>>>()?;
    if let Some(&axis) = axes.iter().find(|axis| !stage.cases.axes.contains(axis)) {
        bail!(
            "`{}` does not vary along `{}`",
            stage.name,
            scope.axes[axis].name
        );
    }
    Ok(axes.into_iter().collect())
}

/// Columns with the values that a row may have there.
pub(super) struct Filter(Vec<(usize, Vec<String>)>);

impl Filter {
    pub fn new(written: &BTreeMap<String, Vec<String>>, stage: &engine::Stage) -> Result<Filter> {
        written
            .iter()
            .map(|(name, values)| Ok((column_in(stage, name).at("where")?, values.clone())))
            .collect::<Result<_>>()
            .map(Filter)
    }

    pub fn rows(&self, node: Node) -> Vec<Vec<Cell>> {
        let mut rows = node.rows();
        rows.retain(|row| {
            self.0
                .iter()
                .all(|(column, values)| values.iter().any(|value| row[*column].matches(value)))
        });
        rows
    }
}
