//! `choose`: passes on the case that wins.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certify_risk::CertifyRisk;
use super::reducing::{Filter, column_in, reduced_axes};
use crate::engine::{self, Axis, Node, Output, Reads, Traits};
use crate::error::{At, Result, bail, ensure};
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
        let name = match (&parameters.minimize, &parameters.maximize) {
            (Some(name), None) | (None, Some(name)) => name,
            _ => bail!("give either `minimize` or `maximize`"),
        };
        let over = reduced_axes(&parameters.over, by, scope).at("over")?;
        let average = reduced_axes(&parameters.average, by, scope).at("average")?;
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
        let filter = Filter::new(&parameters.filter, by)?;
        let column = column_in(by, name)?;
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
        let contest = Contest::new(self, node);
        let candidates = node.inputs("among").count();
        let mut failed = candidates;
        let mut winner: Option<Candidate> = None;
        for candidate in contest.usable() {
            failed -= 1;
            if winner.is_none_or(|best| candidate.loss.total_cmp(&best.loss).is_lt()) {
                winner = Some(candidate);
            }
        }
        let Some(mut winner) = winner else {
            bail!("no case can be chosen: each failed, diverged, or has no row that meets `where`")
        };
        if let Some(preference) = &self.plan.preference {
            winner = contest.preferred(preference, winner);
        }
        let row = Winner {
            score: winner.score,
            standard_error: winner.standard_error,
            candidates,
            failed,
        };
        let label = |&axis: &usize| winner.node.label(axis).cloned().unwrap_or_default();
        let cells = self.plan.over.iter().map(label).chain(row.cells());
        Ok(Output::cells(vec![cells.collect()]).forwarding(winner.position))
    }
}

/// A case of `among` that has a finite score.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    node: Node<'a>,
    position: usize,
    score: f64,
    /// The score, with the sign that makes less better.
    loss: f64,
    standard_error: Option<f64>,
}

/// One node's candidates and the tables that rank them.
struct Contest<'a> {
    stage: &'a Choose,
    node: Node<'a>,
    /// Sorted by their case along the `over` axes.
    tables: Vec<Node<'a>>,
}

impl<'a> Contest<'a> {
    fn new(stage: &'a Choose, node: Node<'a>) -> Self {
        let mut tables: Vec<Node> = Vec::with_capacity(node.inputs("by").count());
        tables.extend(node.inputs("by"));
        tables.sort_unstable_by_key(|&table| (stage.case_of(table), table.case));
        Contest {
            stage,
            node,
            tables,
        }
    }

    /// A candidate's value in `column` for each case of the `average` axes; NaN where it failed.
    fn values(&self, candidate: Node, column: usize) -> Vec<f64> {
        let case = self.stage.case_of(candidate);
        let first = self
            .tables
            .partition_point(|&table| self.stage.case_of(table) < case);
        let own = self.tables[first..]
            .iter()
            .take_while(|&&table| self.stage.case_of(table) == case);
        let mean = |&table: &Node| {
            let rows = self.stage.plan.filter.rows(table);
            let values = rows
                .iter()
                .map(|row| row[column].number().unwrap_or(f64::NAN));
            statistics::mean(&values.collect::<Vec<_>>())
        };
        own.map(mean).collect()
    }

    fn usable(&self) -> impl Iterator<Item = Candidate<'a>> {
        let minimizes = self.stage.parameters.minimize.is_some();
        self.node
            .inputs("among")
            .enumerate()
            .filter_map(move |(position, node)| {
                let values = self.values(node, self.stage.plan.column);
                let score = statistics::mean(&values);
                let deviation = statistics::deviation(&values);
                (node.is_done() && score.is_finite()).then(|| Candidate {
                    node,
                    position,
                    score,
                    loss: if minimizes { score } else { -score },
                    standard_error: deviation
                        .map(|deviation| deviation / (values.len() as f64).sqrt()),
                })
            })
    }

    /// The most liked within one standard error of `best`; on a tie the better, then the first.
    fn preferred(&self, preference: &Preference, best: Candidate<'a>) -> Candidate<'a> {
        let limit = best.loss + best.standard_error.unwrap_or(0.0);
        let close = self.usable().filter(|candidate| candidate.loss <= limit);
        let liked = close.map(|candidate| (self.liking(preference, candidate.node), candidate));
        let first = liked
            .min_by(|(a, of_a), (b, of_b)| b.total_cmp(a).then(of_a.loss.total_cmp(&of_b.loss)));
        first.map_or(best, |(_, candidate)| candidate)
    }

    fn liking(&self, preference: &Preference, candidate: Node) -> f64 {
        let value = match preference {
            Preference::Axis(axis) => candidate.label(*axis).and_then(Cell::number),
            Preference::By(column) => Some(statistics::mean(&self.values(candidate, *column))),
            Preference::Upstream(stage, column) => {
                let mut line = std::iter::successors(Some(candidate), |node| {
                    node.producer().parents().next().map(|(_, parent)| parent)
                });
                let upstream = line.find(|node| node.stage.name == *stage);
                upstream.and_then(|node| node.rows().first()?[*column].number())
            }
        };
        let prefer = self.stage.parameters.prefer.as_deref().unwrap_or("");
        let sign = if prefer.starts_with('-') { -1.0 } else { 1.0 };
        value
            .filter(|x| !x.is_nan())
            .map_or(f64::NEG_INFINITY, |x| sign * x)
    }
}

impl Choose {
    fn case_of(&self, node: Node) -> usize {
        node.stage.cases.code_along(node.case, &self.plan.over)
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
