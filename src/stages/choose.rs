//! `choose`: passes on the case that wins.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certify_risk::CertifyRisk;
use super::summarize::{Filter, column_in, reduced_axes};
use crate::engine::{self, Axis, Node, Output, Reads, Traits};
use crate::error::{At, Result, bail, ensure, error};
use crate::manifest::{Gather, Port, Scope, StageKind};
use crate::numerics::statistics;
use crate::reading::{Figure, Reading, Remark, Row};
use crate::table::{Cell, Column, Record, record};

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    /// The best mean; the first case on a tie.
    #[default]
    Best,
    /// Of the cases within one standard error of the best mean, the one with the largest `prefer`.
    OneSe,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Parameters {
    /// The axes to choose along.
    over: Vec<String>,
    /// Axes to average over first, such as folds.
    #[serde(default)]
    average: Vec<String>,
    /// Keeps only the rows of `by` with these values; the rest of a case's rows are averaged.
    #[serde(default, rename = "where")]
    filter: BTreeMap<String, Vec<String>>,
    /// The column of `by` that should be least.
    minimize: Option<String>,
    /// The column of `by` that should be greatest.
    maximize: Option<String>,
    /// How the winner is found.
    #[serde(default)]
    rule: Rule,
    /// For `one-se`: an `over` axis, or a column of `by`, of `among`, or of a stage upstream of `among`. A leading `-` prefers the smallest.
    prefer: Option<String>,
}

enum Preference {
    Axis(usize),
    By(usize),
    /// A stage's name and a column of it.
    Upstream(String, usize),
}

#[derive(Serialize)]
pub(crate) struct Choose {
    #[serde(flatten)]
    parameters: Parameters,
    #[serde(skip)]
    plan: Plan,
}

struct Plan {
    over: Vec<usize>,
    average: Vec<usize>,
    filter: Filter,
    column: usize,
    preference: Option<Preference>,
}

record! {
    /// The winner, after a column for each `over` axis.
    pub struct Winner {
        /// Its mean of the column chosen by.
        score: f64,
        /// The standard error of that mean over the `average` axes.
        standard_error: Option<f64>,
        /// The number of cases compared.
        candidates: usize,
        /// How many of them failed or diverged, and so ranked last.
        failed: usize,
    }
}

fn preference(name: &str, over: &[usize], by: &engine::Stage, scope: &Scope) -> Result<Preference> {
    if let Some(axis) = Axis::position(scope.axes, name)
        .ok()
        .filter(|axis| over.contains(axis))
    {
        ensure!(
            scope.axes[axis]
                .labels
                .iter()
                .all(|label| label.number().is_some()),
            "the axis `{name}` is not numeric"
        );
        return Ok(Preference::Axis(axis));
    }
    column_in(by, name).map(Preference::By).or_else(|unknown| {
        let mut stages: Vec<&engine::Stage> = scope.input("among").into_iter().collect();
        while let Some(stage) = stages.pop() {
            if let Ok(column) = column_in(stage, name) {
                return Ok(Preference::Upstream(stage.name.clone(), column));
            }
            stages.extend(stage.edges.first().map(|edge| &scope.stages[edge.stage]));
        }
        Err(unknown)
    })
}

/// A risk bound that decides a choice must hold for all the cases at once. A summary of bounds,
/// or the score of a choice by them, decides as much as the bounds themselves.
fn ensure_bounds_are_joint(by: &engine::Stage, over: &[String], scope: &Scope) -> Result<()> {
    let mut table = Some(by);
    while let Some(stage) = table {
        for variant in &stage.variants.members {
            let Some(risk) = variant.task::<CertifyRisk>() else {
                break;
            };
            let joint = risk.joint_axes();
            let missing = over.iter().filter(|axis| !joint.contains(axis));
            let wanted: Vec<&str> = joint.iter().chain(missing).map(String::as_str).collect();
            ensure!(
                wanted.len() == joint.len(),
                "choosing by a risk bound needs `joint: {{over: [{}]}}` on `{}`",
                wanted.join(", "),
                stage.name
            );
        }
        let edge = stage.edges.iter().find(|edge| edge.reads == Reads::Table);
        table = edge.map(|edge| &scope.stages[edge.stage]);
    }
    Ok(())
}

impl StageKind for Choose {
    type Parameters = Parameters;
    const TRAITS: Traits = Traits {
        reads_lineage: true,
        ..Traits::new(
            "choose",
            "",
            "selected",
            "The case of `among` that wins on `by`.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("among", "", "The candidates."),
        Port::new("by", "", "The table that ranks them.").table(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        figures: &[Figure::Model],
        ..Reading::PLAIN
    };

    fn prepare(parameters: Parameters, scope: &Scope) -> Result<Self> {
        let (Some(among), Some(by)) = (scope.input("among"), scope.input("by")) else {
            bail!("give `among` and `by`")
        };
        ensure!(
            among.gives != super::TABLE,
            "`among` must give data, features, a design or a model, not a table"
        );
        let (Some(name), true) = (
            parameters
                .minimize
                .as_ref()
                .or(parameters.maximize.as_ref()),
            parameters.minimize.is_none() || parameters.maximize.is_none(),
        ) else {
            bail!("give either `minimize` or `maximize`")
        };
        let (over, average) = (
            reduced_axes(&parameters.over, by, scope).at("over")?,
            reduced_axes(&parameters.average, by, scope).at("average")?,
        );
        reduced_axes(&parameters.over, among, scope).at("over")?;
        ensure!(
            !over.is_empty() && !over.iter().any(|axis| average.contains(axis)),
            "`over` needs an axis, and none that `average` has"
        );
        ensure!(
            (parameters.rule == Rule::OneSe) == parameters.prefer.is_some(),
            "`rule: one-se` and `prefer` go together"
        );
        ensure!(
            parameters.rule == Rule::Best || !average.is_empty(),
            "`one-se` needs `average` axes to take a standard error over"
        );
        let preference = parameters
            .prefer
            .as_ref()
            .map(|name| preference(name.trim_start_matches('-'), &over, by, scope));
        let preference = preference.transpose().at("prefer")?;
        ensure_bounds_are_joint(by, &parameters.over, scope)?;
        if let Some(Preference::Upstream(name, _)) = &preference {
            for stage in scope.stages.iter().filter(|stage| stage.name == *name) {
                ensure_bounds_are_joint(stage, &parameters.over, scope)?;
            }
        }
        let (filter, column) = (Filter::new(&parameters.filter, by)?, column_in(by, name)?);
        Ok(Choose {
            plan: Plan {
                preference,
                over,
                average,
                filter,
                column,
            },
            parameters,
        })
    }

    fn columns() -> Vec<Column> {
        Winner::columns()
    }

    fn leading_columns(&self, scope: &Scope) -> Vec<Column> {
        self.plan
            .over
            .iter()
            .map(|&axis| Column::new(&scope.axes[axis].name, scope.axes[axis].kind))
            .collect()
    }

    fn gathers(&self) -> Vec<Gather> {
        let gather = |port, over| Gather {
            port,
            name: port,
            over,
            pinned: Vec::new(),
        };
        vec![
            gather("among", self.plan.over.clone()),
            gather("by", [&self.plan.over[..], &self.plan.average].concat()),
        ]
    }

    fn run(&self, node: Node) -> Result<Output> {
        let Plan {
            over,
            filter,
            column,
            preference,
            ..
        } = &self.plan;
        let case = |node: Node| {
            over.iter()
                .map(|&axis| node.stage.cases.value(node.case, axis))
                .collect::<Vec<_>>()
        };
        let mut tables: HashMap<_, Vec<Node>> = HashMap::new();
        node.inputs("by")
            .for_each(|table| tables.entry(case(table)).or_default().push(table));
        // A value for each `average` case; NaN where it failed.
        let values = |candidate: Node, column: usize| -> Vec<f64> {
            let of = |table: &Node| {
                statistics::mean(
                    &filter
                        .rows(*table)
                        .iter()
                        .map(|row| row[column].number().unwrap_or(f64::NAN))
                        .collect::<Vec<_>>(),
                )
            };
            tables
                .get(&case(candidate))
                .into_iter()
                .flatten()
                .map(of)
                .collect()
        };
        let sign = if self.parameters.minimize.is_some() {
            1.0
        } else {
            -1.0
        };
        let scored = node
            .inputs("among")
            .enumerate()
            .map(|(i, candidate)| (i, candidate, values(candidate, *column)));
        let usable: Vec<_> = scored
            .filter(|(_, candidate, values)| {
                candidate.is_done() && statistics::mean(values).is_finite()
            })
            .collect();
        let loss = |values: &[f64]| sign * statistics::mean(values);
        let error_of = |values: &[f64]| {
            statistics::deviation(values).map(|deviation| deviation / (values.len() as f64).sqrt())
        };
        let none = || {
            error!("no case can be chosen: each failed, diverged, or has no row that meets `where`")
        };
        let mut winner = usable
            .iter()
            .min_by(|a, b| loss(&a.2).total_cmp(&loss(&b.2)))
            .ok_or_else(none)?;
        if let Some(preference) = preference {
            let reverse = self
                .parameters
                .prefer
                .as_ref()
                .is_some_and(|name| name.starts_with('-'));
            let liking = |candidate: Node| {
                let value = match preference {
                    Preference::Axis(axis) => candidate.label(*axis).and_then(Cell::number),
                    Preference::By(column) => Some(statistics::mean(&values(candidate, *column))),
                    Preference::Upstream(stage, column) => {
                        let mut line = std::iter::successors(Some(candidate), |node| {
                            node.producer().parents().next().map(|(_, parent)| parent)
                        });
                        line.find(|node| node.stage.name == *stage)
                            .and_then(|node| node.rows().first()?[*column].number())
                    }
                };
                value
                    .filter(|x| !x.is_nan())
                    .map_or(f64::NEG_INFINITY, |x| if reverse { -x } else { x })
            };
            let limit = loss(&winner.2) + error_of(&winner.2).unwrap_or(0.0);
            let close = usable
                .iter()
                .rev()
                .filter(|(_, _, values)| loss(values) <= limit);
            winner = close
                .max_by(|a, b| {
                    liking(a.1)
                        .total_cmp(&liking(b.1))
                        .then(loss(&b.2).total_cmp(&loss(&a.2)))
                })
                .unwrap_or(winner);
        }
        let (candidates, (position, chosen, values)) = (node.inputs("among").count(), winner);
        let row = Winner {
            score: statistics::mean(values),
            standard_error: error_of(values),
            candidates,
            failed: candidates - usable.len(),
        };
        let labels = over
            .iter()
            .map(|&axis| chosen.label(axis).cloned().unwrap_or_default());
        Ok(Output::cells(vec![labels.chain(row.cells()).collect()]).forwarding(*position))
    }
}

fn remark(row: Row) -> Option<Remark> {
    let axes = row.results().len().saturating_sub(Winner::NAMES.len());
    let labels = row.results().take(axes);
    let labels: Vec<String> = labels
        .map(|(axis, label)| format!("{axis}={label}"))
        .collect();
    Some(Remark::plain(format!(
        "chose {} among {} (score {}; {} failed or diverged)",
        labels.join(", "),
        row.cell("candidates"),
        row.shown("score"),
        row.cell("failed")
    )))
}
