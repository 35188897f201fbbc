//! Stage tables as a reader wants them.

use crate::error::{Result, ensure};
use crate::results::StageInfo;
use crate::results::findings::grouped;
use crate::table::{Cell, Column, Table, Type};

/// Result columns shown unless more are asked for. A stage's record lists the telling ones first.
const LEADING: usize = 8;

/// A row of a summary, as papers print it.
fn interval(table: &Table, row: &[Cell], digits: usize) -> Cell {
    let shown = |name| table.cell(row, name).display(Some(digits));
    let [mean, low, high] = ["mean", "low", "high"].map(shown);
    if mean.is_empty() {
        return Cell::Null;
    }
    Cell::Text(format!("{mean} [{low}, {high}]"))
}

/// The axes, the leading results that are not lists, and the status if any node is not `ok`.
pub(crate) fn brief(stage: &StageInfo, table: &Table, digits: usize) -> Table {
    // After the axes come `node`, `status` and `error`, then the results.
    let axes = stage.axes.len();
    let status = axes + 1;
    let error = axes + 2;
    let is_summary = stage.reading().has_intervals;
    let is_used = |j: usize| table.rows.iter().any(|row| row[j] != Cell::Null);
    let is_shown = |&j: &usize| {
        let column = &table.columns[j];
        let is_list = matches!(column.kind, Type::Reals | Type::Texts | Type::Rows);
        let is_in_interval = is_summary && ["low", "high"].contains(&&*column.name);
        !is_list && !is_in_interval && is_used(j)
    };
    let keys = if is_summary { stage.keys.len() } else { 0 };
    let mut shown: Vec<usize> = (0..axes.min(table.columns.len())).collect();
    shown.extend(
        (error + 1..table.columns.len())
            .filter(is_shown)
            .take(LEADING + keys),
    );
    if error < table.columns.len() && is_used(error) {
        shown.extend([status, error]);
    }
    let mut brief = table.select(&shown);
    if let Some(mean) = brief.position("mean").ok().filter(|_| is_summary) {
        brief.columns[mean] = Column::new("mean [low, high]", Type::Text);
        for (row, whole) in brief.rows.iter_mut().zip(&table.rows) {
            row[mean] = interval(table, whole, digits);
        }
    }
    brief
}

/// The columns that tell a stage's rows apart, and that vary.
pub(super) fn dimensions(stage: &StageInfo, table: &Table) -> Vec<usize> {
    let keys = stage
        .keys
        .iter()
        .filter_map(|key| table.result_position(key));
    let varies = |&j: &usize| table.rows.iter().any(|row| row[j] != table.rows[0][j]);
    (0..stage.axes.len()).chain(keys).filter(varies).collect()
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
    let mut down = dimensions(stage, table);
    down.retain(|&j| j != across);
    let labels = |row: &[Cell]| down.iter().map(|&j| row[j].clone()).collect::<Vec<Cell>>();
    let headings = grouped(&table.rows, |row| row[across].to_string());

    let mut pivoted = Table::default();
    pivoted
        .columns
        .extend(down.iter().map(|&j| table.columns[j].clone()));
    pivoted.columns.extend(
        headings
            .iter()
            .map(|(name, _)| Column::new(name, Type::Text)),
    );
    for (_, rows) in grouped(&table.rows, |row| format!("{:?}", labels(row))) {
        let mut line = labels(rows[0]);
        for (name, _) in &headings {
            let own = rows.iter().find(|row| row[across].to_string() == *name);
            line.push(own.map_or(Cell::Null, |row| interval(table, row, digits)));
        }
        pivoted.rows.push(line);
    }
    Ok(pivoted)
}
