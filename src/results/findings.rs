//! What a stage's table says, in plain words.

use super::StageInfo;
use crate::numerics::statistics;
use crate::table::{Cell, Table, number};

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
pub(crate) fn has_findings(kind: &str, nodes: usize) -> bool {
    ["certify", "evaluate", "track", "certify-risk"].contains(&kind)
        || nodes <= FEW && ["load", "fit", "choose"].contains(&kind)
}

/// The axes of a row, as in `degree=2, seed=0`.
pub(crate) fn case_of(stage: &StageInfo, row: &[Cell]) -> String {
    stage
        .axes
        .iter()
        .zip(row)
        .map(|(axis, label)| format!("{axis}={label}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The rows that share each value of `key`, in order of appearance.
pub(crate) fn grouped<'a>(
    rows: impl IntoIterator<Item = &'a Vec<Cell>>,
    key: impl Fn(&[Cell]) -> String,
) -> Vec<(String, Vec<&'a Vec<Cell>>)> {
    let (mut groups, mut positions) = (
        Vec::<(String, Vec<_>)>::new(),
        std::collections::HashMap::new(),
    );
    for row in rows {
        let key = key(row);
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        groups.extend((position == groups.len()).then(|| (key, Vec::new())));
        groups[position].1.push(row);
    }
    groups
}

pub(crate) fn findings(stage: &StageInfo, table: &Table) -> Vec<Finding> {
    let (status, error) = (stage.axes.len() + 1, stage.axes.len() + 2);
    let with = |wanted: &'static str| {
        table
            .rows
            .iter()
            .filter(move |row| row.get(status).is_some_and(|cell| cell.text() == wanted))
    };
    let subject = |row: &[Cell]| {
        if stage.axes.is_empty() {
            stage.name.clone()
        } else {
            format!("{} [{}]", stage.name, case_of(stage, row))
        }
    };
    let mut found = Vec::new();
    let errors = grouped(with("failed"), |row| row[error].to_string());
    for (cause, rows) in errors.iter().take(FEW) {
        let others = if rows.len() > 1 {
            format!(" (and {} more like it)", rows.len() - 1)
        } else {
            String::new()
        };
        found.push(Finding {
            subject: subject(rows[0]),
            is_problem: true,
            is_error: true,
            text: format!("{cause}{others}"),
        });
    }
    let mut overall = |is_problem: bool, text: String| {
        found.push(Finding {
            subject: stage.name.clone(),
            is_problem,
            is_error: false,
            text,
        })
    };
    if errors.len() > FEW {
        overall(
            true,
            format!("{} other errors are in its table", errors.len() - FEW),
        );
    }
    if stage.nodes > FEW {
        many(stage, table, with("ok").collect())
            .into_iter()
            .for_each(|(is_problem, text)| overall(is_problem, text));
        return found;
    }
    found.extend(with("ok").take(6 * FEW).filter_map(|row| {
        one(stage, table, row).map(|(is_problem, text)| Finding {
            subject: subject(row),
            is_problem,
            is_error: false,
            text,
        })
    }));
    found
}

/// What tells a row from the others of its node.
fn aspect(stage: &StageInfo, table: &Table, row: &[Cell]) -> String {
    let cell = |name: &str| table.cell(row, name);
    match stage.kind.as_str() {
        "evaluate" if *cell("horizon") == Cell::Null => format!("{} free run", cell("rollout")),
        "evaluate" => format!("{} {}-step", cell("rollout"), cell("horizon")),
        "certify-risk" => format!("{} bound at kappa {}", cell("bound"), cell("kappa_formula")),
        _ => "closed loop".into(),
    }
}

fn one(stage: &StageInfo, table: &Table, row: &[Cell]) -> Option<(bool, String)> {
    let (cell, aspect) = (
        |name: &str| table.cell(row, name),
        aspect(stage, table, row),
    );
    let shown = |name: &str| cell(name).display(Some(3));
    Some(match stage.kind.as_str() {
        "evaluate" | "track" if *cell("diverged") == Cell::Flag(true) => {
            (true, format!("{aspect} diverged"))
        }
        "load" => (
            false,
            format!(
                "{} rows in {} episode(s), with {} gap(s)",
                cell("rows"),
                cell("episodes"),
                cell("gaps")
            ),
        ),
        "certify" => {
            let cause = if cell("cause").text() == "none" {
                String::new()
            } else {
                format!(" ({})", cell("cause"))
            };
            (
                cell("verdict").text() != "ok",
                format!(
                    "{}{cause}, regression_iso {}. {}",
                    cell("verdict"),
                    shown("regression_iso"),
                    cell("advice")
                ),
            )
        }
        "fit" => (
            false,
            format!(
                "rank {}, spectral radius {}",
                cell("rank"),
                cell("spectral_radius").display(Some(5))
            ),
        ),
        "evaluate" => (
            false,
            format!(
                "{aspect} RMSE {}, R2 {}",
                shown("rmse"),
                cell("r2").display(Some(4))
            ),
        ),
        "track" => (
            false,
            format!(
                "tracking RMSE {}, effort {}",
                shown("tracking_rmse"),
                shown("effort")
            ),
        ),
        "certify-risk" => {
            let lower = if cell("lower").number() == Some(0.0) {
                "zero, which says nothing".into()
            } else {
                format!("no predictor has an RMSE below {}", shown("lower"))
            };
            let optional = |name: &str, lead: &str| {
                if *cell(name) == Cell::Null {
                    String::new()
                } else {
                    format!("; {lead} {}", shown(name))
                }
            };
            (
                false,
                format!(
                    "{aspect}: {lower}{}{}",
                    optional("upper", "the model's is at most"),
                    optional("verdict", "the tolerance is")
                ),
            )
        }
        "choose" => {
            let chosen = table
                .columns
                .iter()
                .zip(row)
                .take(row.len().saturating_sub(4))
                .skip(stage.axes.len() + 3);
            let chosen: Vec<String> = chosen
                .map(|(column, label)| format!("{}={label}", column.name))
                .collect();
            (
                false,
                format!(
                    "chose {} among {} (score {}; {} failed or diverged)",
                    chosen.join(", "),
                    cell("candidates"),
                    shown("score"),
                    cell("failed")
                ),
            )
        }
        _ => return None,
    })
}

fn many(stage: &StageInfo, table: &Table, rows: Vec<&Vec<Cell>>) -> Vec<(bool, String)> {
    let describe = |(key, rows): (String, Vec<&Vec<Cell>>)| {
        let (column, claim) = match stage.kind.as_str() {
            "certify" => {
                return (
                    key != "ok",
                    format!(
                        "{key} in {} of {} cases. At {}: {}",
                        rows.len(),
                        stage.nodes,
                        case_of(stage, rows[0]),
                        table.cell(rows[0], "advice")
                    ),
                );
            }
            "evaluate" => ("rmse", "RMSE"),
            "track" => ("tracking_rmse", "tracking RMSE"),
            _ => ("lower", "no predictor has an RMSE below"),
        };
        let mut values: Vec<f64> = rows
            .iter()
            .filter_map(|row| table.cell(row, column).number())
            .collect();
        let diverged = values.iter().filter(|value| value.is_infinite()).count();
        let median = number(statistics::median(&mut values), Some(3));
        let trouble = if diverged > 0 {
            format!("; {diverged} diverged")
        } else {
            String::new()
        };
        let of = if rows.len() < stage.nodes && stage.nodes > 3000 {
            format!("the first {}", rows.len())
        } else {
            rows.len().to_string()
        };
        let verdicts = grouped(rows.iter().copied(), |row| {
            table.cell(row, "verdict").to_string()
        });
        let verdicts = verdicts.iter().filter(|(verdict, _)| !verdict.is_empty());
        let verdicts: String = verdicts
            .map(|(verdict, rows)| format!("; the tolerance is {verdict} in {}", rows.len()))
            .collect();
        (
            diverged > 0,
            format!("{key}: {claim} {median} (the median of {of} cases){verdicts}{trouble}"),
        )
    };
    let key = |row: &[Cell]| {
        if stage.kind == "certify" {
            table.cell(row, "verdict").to_string()
        } else {
            aspect(stage, table, row)
        }
    };
    let rows = rows
        .into_iter()
        .filter(|_| has_findings(&stage.kind, stage.nodes));
    grouped(rows, key)
        .into_iter()
        .take(3 * FEW)
        .map(describe)
        .collect()
}
