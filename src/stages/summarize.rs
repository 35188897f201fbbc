//! `summarize`: statistics of a table along some axes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TABLE;
use crate::engine::{self, Axis, Node, Output, Traits};
use crate::error::{At, Result, bail, ensure, unknown};
use crate::expr::Expression;
use crate::manifest::{Gather, Port, Scope, StageKind};
use crate::numerics::statistics;
use crate::reading::{Figure, Reading};
use crate::table::{Cell, Column, Record, Type, record};

#[derive(Serialize, Deserialize, JsonSchema)]
enum Metric {
    /// A column's name.
    #[serde(rename = "text")]
    Column(String),
    /// A formula in the columns.
    #[serde(rename = "fields")]
    Derived(Derived),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Derived {
    /// What to call it.
    name: String,
    /// The formula. A comparison, such as `lower > 0.3`, gives a rate.
    value: Expression,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Parameters {
    /// The axes to summarize along; the others form the groups.
    over: Vec<String>,
    /// Columns, or `{name, value}` formulas. True-or-false and text columns give rates. Default: every column of numbers.
    #[serde(default)]
    columns: Vec<Metric>,
    /// The baseline of `dz`, as axis: value. Cases are paired along `over`.
    #[serde(default)]
    against: BTreeMap<String, String>,
    /// Keeps only the rows with these values.
    #[serde(default, rename = "where")]
    filter: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
pub(crate) struct Summarize {
    #[serde(flatten)]
    parameters: Parameters,
    #[serde(skip)]
    plan: Plan,
}

struct Plan {
    over: Vec<usize>,
    baseline: Vec<(usize, usize)>,
    filter: Filter,
    /// The columns that tell a node's rows apart.
    keys: Vec<usize>,
    /// Each metric's name, the columns it reads, and its formula if it has one.
    metrics: Vec<(String, Vec<usize>, Option<Expression>)>,
}

record! {
    /// One metric of one group.
    pub struct Row keys 1 {
        /// The column; for a text column, one of its values.
        metric: String,
        /// The number of finite values.
        n: usize,
        /// The number of cases with none: failed, skipped or diverged.
        failed: usize,
        /// The mean of the finite values.
        mean: Option<f64>,
        /// Their median.
        median: Option<f64>,
        /// The lower end of a 95% interval of the mean: bootstrap, or Clopper-Pearson for a rate.
        low: Option<f64>,
        /// Its upper end.
        high: Option<f64>,
        /// The paired effect size against the baseline.
        dz: Option<f64>,
    }
}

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

/// The rows with one set of key cells, each with its case along the `over` axes.
type Group = (Vec<Cell>, Vec<(u64, Vec<Cell>)>);

impl Plan {
    /// The groups in order of appearance, and the number of nodes that have no rows because they failed.
    fn groups<'a>(&self, nodes: impl Iterator<Item = Node<'a>>) -> (Vec<Group>, usize) {
        let (mut groups, mut positions, mut failed) = (Vec::<Group>::new(), HashMap::new(), 0);
        for node in nodes {
            failed += usize::from(!node.is_done());
            let cases = &node.stage.cases;
            let case = self.over.iter().fold(0u64, |code, &axis| {
                code.wrapping_mul(10_000_019) + cases.value(node.case, axis).unwrap_or(0) as u64
            });
            for row in self.filter.rows(node) {
                let key: Vec<Cell> = self.keys.iter().map(|&j| row[j].clone()).collect();
                let position = *positions
                    .entry(postcard::to_stdvec(&key).unwrap_or_default())
                    .or_insert(groups.len());
                groups.extend((position == groups.len()).then(|| (key, Vec::new())));
                groups[position].1.push((case, row));
            }
        }
        (groups, failed)
    }
}

impl StageKind for Summarize {
    type Parameters = Parameters;
    const TRAITS: Traits = Traits {
        seeded: true,
        ..Traits::new(
            "summarize",
            TABLE,
            "summarized",
            "Means, medians, intervals, effect sizes and failure counts.",
        )
    };
    const PORTS: &[Port] = &[Port::new("of", "", "The stage whose table is summarized.").table()];
    const READING: Reading = Reading {
        figures: &[Figure::Intervals],
        has_intervals: true,
        ..Reading::PLAIN
    };

    fn prepare(parameters: Parameters, scope: &Scope) -> Result<Self> {
        let Some(of) = scope.input("of") else {
            bail!("give `of`")
        };
        let over = reduced_axes(&parameters.over, of, scope).at("over")?;
        let pin = |(name, value): (&String, &String)| {
            let axis = reduced_axes(std::slice::from_ref(name), of, scope)?[0];
            ensure!(!over.contains(&axis), "`{name}` is among the `over` axes");
            Ok((axis, scope.axes[axis].find(value)?))
        };
        let metric = |metric: &Metric| {
            let (name, columns, formula) = match metric {
                Metric::Column(name) => (name, vec![column_in(of, name)?], None),
                Metric::Derived(Derived { name, value }) => (
                    name,
                    value
                        .names()
                        .filter(|name| *name != "pi")
                        .map(|name| column_in(of, name))
                        .collect::<Result<_>>()?,
                    Some(value.clone()),
                ),
            };
            let is_list =
                |&j: &usize| matches!(of.columns[j].kind, Type::Reals | Type::Texts | Type::Rows);
            ensure!(
                !columns.iter().any(is_list),
                "`{name}` reads a column of lists, which cannot be summarized"
            );
            Ok((name.clone(), columns, formula))
        };
        let mut metrics = parameters
            .columns
            .iter()
            .map(metric)
            .collect::<Result<Vec<_>>>()
            .at("columns")?;
        let columns = of.columns.iter().enumerate();
        if metrics.is_empty() {
            let numeric = columns.clone().filter(|(_, column)| {
                !column.is_key && matches!(column.kind, Type::Real | Type::Whole | Type::Flag)
            });
            metrics.extend(numeric.map(|(j, column)| (column.name.clone(), vec![j], None)));
        }
        let baseline = parameters
            .against
            .iter()
            .map(pin)
            .collect::<Result<_>>()
            .at("against")?;
        let keys = columns
            .filter(|(_, column)| column.is_key)
            .map(|(j, _)| j)
            .collect();
        Ok(Summarize {
            plan: Plan {
                filter: Filter::new(&parameters.filter, of)?,
                over,
                baseline,
                keys,
                metrics,
            },
            parameters,
        })
    }

    fn columns() -> Vec<Column> {
        Row::columns()
    }

    fn leading_columns(&self, scope: &Scope) -> Vec<Column> {
        scope
            .input("of")
            .into_iter()
            .flat_map(|of| self.plan.keys.iter().map(|&j| of.columns[j].clone()))
            .collect()
    }

    fn gathers(&self) -> Vec<Gather> {
        let gather = |name, pinned| Gather {
            port: "of",
            name,
            over: self.plan.over.clone(),
            pinned,
        };
        let baseline =
            (!self.plan.baseline.is_empty()).then(|| gather("against", self.plan.baseline.clone()));
        [gather("of", Vec::new())]
            .into_iter()
            .chain(baseline)
            .collect()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let ((mut groups, failed), (baselines, _)) = (
            self.plan.groups(node.inputs("of")),
            self.plan.groups(node.inputs("against")),
        );
        ensure!(!groups.is_empty() || failed > 0, "no row meets `where`");
        if groups.is_empty() {
            groups.push((vec![Cell::Null; self.plan.keys.len()], Vec::new()));
        }
        let columns = node
            .inputs("of")
            .next()
            .map_or(&[][..], |of| &of.stage.columns);
        let mut rows = Vec::new();
        for (key, members) in &groups {
            let baseline = baselines
                .iter()
                .find(|(other, _)| other == key)
                .map_or(&[][..], |(_, members)| members);
            for (name, reads, formula) in &self.plan.metrics {
                let kind = formula.as_ref().map_or_else(
                    || columns[reads[0]].kind,
                    |f| {
                        if f.is_condition() {
                            Type::Flag
                        } else {
                            Type::Real
                        }
                    },
                );
                let texts: BTreeSet<&str> = members
                    .iter()
                    .filter(|_| kind == Type::Text)
                    .map(|(_, row)| row[reads[0]].text())
                    .collect();
                for text in if texts.is_empty() {
                    vec![None]
                } else {
                    texts.into_iter().map(Some).collect()
                } {
                    let value = |(case, row): &(u64, Vec<Cell>)| {
                        let variables = || {
                            reads
                                .iter()
                                .map(|&j| Some((columns[j].name.as_str(), row[j].number()?)))
                                .collect::<Option<Vec<_>>>()
                        };
                        let value = match (formula, text) {
                            (Some(formula), _) => formula.evaluate(&variables()?).ok(),
                            (None, Some(text)) => Some(f64::from(row[reads[0]].text() == text)),
                            (None, None) => row[reads[0]].number(),
                        };
                        value.map(|value| (*case, value))
                    };
                    let (values, baseline) = (
                        members.iter().filter_map(value).collect::<Vec<_>>(),
                        baseline.iter().filter_map(value).collect(),
                    );
                    let metric = text.map_or(name.clone(), |text| format!("{name}={text}"));
                    let row = describe(
                        metric,
                        &values,
                        &baseline,
                        failed,
                        kind != Type::Real && kind != Type::Whole,
                        node,
                    );
                    rows.push(key.iter().cloned().chain(row.cells()).collect());
                }
            }
        }
        Ok(Output::cells(rows))
    }
}

fn describe(
    metric: String,
    values: &[(u64, f64)],
    baseline: &HashMap<u64, f64>,
    failed: usize,
    is_rate: bool,
    node: Node,
) -> Row {
    let mut finite: Vec<f64> = values
        .iter()
        .map(|pair| pair.1)
        .filter(|x| x.is_finite())
        .collect();
    let mut row = Row {
        metric,
        n: finite.len(),
        failed: failed + values.len() - finite.len(),
        ..Default::default()
    };
    if !finite.is_empty() {
        let [low, high] = match is_rate {
            true => statistics::clopper_pearson(
                finite.iter().filter(|&&x| x != 0.0).count(),
                finite.len(),
            ),
            false => statistics::bootstrap(&finite, node.seed()),
        };
        (row.mean, row.low, row.high) = (Some(statistics::mean(&finite)), Some(low), Some(high));
        row.median = Some(statistics::median(&mut finite));
        let differences = values
            .iter()
            .filter_map(|(case, value)| Some(value - baseline.get(case)?))
            .filter(|x| x.is_finite());
        row.dz = statistics::paired_effect(&differences.collect::<Vec<_>>());
    }
    row
}
