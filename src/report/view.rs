//! Stage tables as a reader wants them.

use crate::error::{Result, ensure};
use crate::results::StageInfo;
use crate::results::findings::grouped;
use crate::table::{Cell, Column, Table, Type};

/// Result columns shown unless more are asked for. A stage's record lists the telling ones first.
const LEADING: usize = 8;

/// A row of a summary, as papers print it.
fn interval(table: &Table, row: &[Cell], digits: usize) -> Cell {
    let [mean, low, high] =
        ["mean", "low", "high"].map(|name| table.cell(row, name).display(Some(digits)));
    if mean.is_empty() {
        Cell::Null
    } else {
        Cell::Text(format!("{mean} [{low}, {high}]"))
    }
}

/// The axes, the leading results that are not lists, and the status if any node is not `ok`.
pub(crate) fn brief(stage: &StageInfo, table: &Table, digits: usize) -> Table {
    let (axes, is_summary) = (stage.axes.len(), stage.reading().has_intervals);
    let is_used = |&j: &usize| table.rows.iter().any(|row| row[j] != Cell::Null);
    let is_shown = |&j: &usize| {
        let is_list = matches!(
            table.columns[j].kind,
            Type::Reals | Type::Texts | Type::Rows
        );
        !(is_list || is_summary && ["low", "high"].contains(&&*table.columns[j].name))
    };
    let results = (axes + 3..table.columns.len())
        .filter(is_shown)
        .filter(is_used)
        .take(LEADING + if is_summary { stage.keys.len() } else { 0 });
    let trouble = [axes + 1, axes + 2]
        .into_iter()
        .filter(|_| axes + 2 < table.columns.len() && is_used(&(axes + 2)));
    let mut brief = table.select(
        &(0..axes.min(table.columns.len()))
            .chain(results)
            .chain(trouble)
            .collect::<Vec<_>>(),
    );
    if let Some(j) = brief.position("mean").ok().filter(|_| is_summary) {
        brief.columns[j] = Column::new("mean [low, high]", Type::Text);
        brief
            .rows
            .iter_mut()
            .zip(&table.rows)
            .for_each(|(row, whole)| row[j] = interval(table, whole, digits));
    }
    brief
}

/// The columns that tell a stage's rows apart, and that vary.
pub(super) fn dimensions(stage: &StageInfo, table: &Table) -> Vec<usize> {
    let keys = stage
        .keys
        .iter()
        .filter_map(|key| table.result_position(key));
    (0..stage.axes.len())
        .chain(keys)
        .filter(|&j| table.rows.iter().any(|row| row[j] != table.rows[0][j]))
        .collect()
}

/// A summary with a column of intervals for each value of `column`.
pub(crate) fn pivot(
    stage: &StageInfo,
    table: &Table,
    column: &str,
    digits: usize,
) -> Result<Table> {
    ensure!(
        stage.reading().has_intervals,
        "only a `summarize` stage can be pivoted, and `{}` is of kind `{}`",
        stage.name,
        stage.kind
    );
    let across = table.position(column)?;
    let down: Vec<usize> = dimensions(stage, table)
        .into_iter()
        .filter(|&j| j != across)
        .collect();
    let names: Vec<String> = grouped(&table.rows, |row| row[across].to_string())
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    let line = |(_, rows): (String, Vec<&Vec<Cell>>)| {
        let cell = |name: &String| {
            rows.iter()
                .find(|row| row[across].to_string() == *name)
                .map_or(Cell::Null, |row| interval(table, row, digits))
        };
        down.iter()
            .map(|&j| rows[0][j].clone())
            .chain(names.iter().map(cell))
            .collect()
    };
    Ok(Table {
        columns: down
            .iter()
            .map(|&j| table.columns[j].clone())
            .chain(names.iter().map(|name| Column::new(name, Type::Text)))
            .collect(),
        rows: grouped(&table.rows, |row| {
            format!("{:?}", down.iter().map(|&j| &row[j]).collect::<Vec<_>>())
        })
        .into_iter()
        .map(line)
        .collect(),
    })
}
