//! What a stage's table says, in plain words.

use super::StageInfo;
use crate::reading::{self, Reading, Remark, Row, Rows};
use crate::table::{self, Cell, Table};

/// A stage with more cases than this is described by counts and medians.
const FEW: usize = 4;

/// One thing that a reader should know.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// The stage, with its case if it has few.
    pub subject: String,
    /// Whether it calls for action.
    pub is_problem: bool,
    /// Whether it is the error of a failed node.
    pub is_error: bool,
    /// The sentence.
    pub text: String,
}

/// Whether a stage has anything to say when all its nodes succeed.
pub(crate) fn has_findings(stage: &StageInfo) -> bool {
    if stage.nodes > FEW {
        stage.reading().overview.is_some()
    } else {
        stage.reading().remark.is_some() || stage.reading().account.is_some()
    }
}

/// The axes of a row, as in `degree=2, seed=0`.
pub(crate) fn case_of(stage: &StageInfo, row: &[Cell]) -> String {
    reading::case_of(&stage.axes, row)
}

/// The rows that share each value of `key`, in order of appearance.
pub(crate) fn grouped<'a>(
    rows: impl IntoIterator<Item = &'a Vec<Cell>>,
    key: impl Fn(&[Cell]) -> String,
) -> Vec<(String, Vec<&'a Vec<Cell>>)> {
    table::grouped(rows, |row| key(row))
}

/// A stage's errors, then what its kind makes of the rows that succeeded.
pub(crate) fn findings(stage: &StageInfo, table: &Table) -> Vec<Finding> {
    let mut found = errors(stage, table);
    found.extend(remarks(stage, table, stage.reading()));
    found
}

/// What `reading` makes of the rows that succeeded.
pub(super) fn remarks(stage: &StageInfo, table: &Table, reading: &Reading) -> Vec<Finding> {
    let rows = Rows {
        all: rows_with("ok", stage, table).collect(),
        cases: stage.nodes,
    };
    let mut found = Vec::new();
    let mut add = |subject: String, mut remark: Remark, case: Option<&str>| {
        let label = stage.training_label(case);
        // A verdict that rests on training data is no success.
        remark.is_problem |= !label.is_empty() && reading.account.is_some();
        remark.text += &label;
        found.push(Finding::new(subject, remark));
    };
    if stage.nodes > FEW {
        let overview = reading.overview.map(|overview| overview(&rows));
        for remark in overview.into_iter().flatten().take(3 * FEW) {
            add(stage.name.clone(), remark, None);
        }
    } else if let Some(account) = reading.account {
        for (case, own) in rows.grouped(|row| row.case()) {
            for remark in account(&own) {
                add(subject(stage, own.all[0]), remark, Some(&case));
            }
        }
    } else {
        for &row in rows.all.iter().take(6 * FEW) {
            if let Some(remark) = reading.remark.and_then(|remark| remark(row)) {
                add(subject(stage, row), remark, Some(&row.case()));
            }
        }
    }
    found
}

impl Finding {
    pub(crate) fn new(subject: String, Remark { text, is_problem }: Remark) -> Finding {
        Finding {
            subject,
            is_problem,
            is_error: false,
            text,
        }
    }
}

pub(super) fn rows_with<'a>(
    status: &'static str,
    stage: &'a StageInfo,
    table: &'a Table,
) -> impl Iterator<Item = Row<'a>> {
    let axes = &stage.axes;
    let has_status = move |cells: &&Vec<Cell>| {
        // A whole row has `node`, `status` and `error` after its axes.
        matches!(cells.get(axes.len()..), Some([_, own, _, ..]) if own.text() == status)
    };
    let rows = table.rows.iter().filter(has_status);
    rows.map(move |cells| Row { table, axes, cells })
}

fn subject(stage: &StageInfo, row: Row) -> String {
    if stage.axes.is_empty() {
        stage.name.clone()
    } else {
        format!("{} [{}]", stage.name, row.case())
    }
}

/// The first few distinct errors.
pub(super) fn errors(stage: &StageInfo, table: &Table) -> Vec<Finding> {
    let error_of = |row: &Row| row.cells[stage.axes.len() + 2].to_string();
    let errors = table::grouped(rows_with("failed", stage, table), error_of);
    let mut found = Vec::new();
    for (cause, rows) in errors.iter().take(FEW) {
        let text = match rows.len() - 1 {
            0 => cause.clone(),
            others => format!("{cause} (and {others} more like it)"),
        };
        found.push(Finding {
            is_error: true,
            ..Finding::new(subject(stage, rows[0]), Remark::problem(text))
        });
    }
    if errors.len() > FEW {
        let text = format!("{} other errors are in its table", errors.len() - FEW);
        found.push(Finding::new(stage.name.clone(), Remark::problem(text)));
    }
    found
}
