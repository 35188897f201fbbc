//! `summarize`: statistics of a table along some axes.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TABLE;
use super::reducing::{Filter, column_in, reduced_axes};
use crate::engine::{self, Node, Output, Traits};
use crate::error::{At, Result, bail, ensure};
use crate::expr::Expression;
use crate::manifest::{Gather, Port, Scope, StageKind};
use crate::numerics::statistics;
use crate::param::Seed;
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
    measures: Vec<Measure>,
}

/// A metric, with its columns found.
struct Measure {
    name: String,
    columns: Vec<usize>,
    formula: Option<Expression>,
    kind: Type,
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

impl Measure {
    fn of_column(of: &engine::Stage, column: usize) -> Measure {
        let Column { name, kind, .. } = of.columns[column].clone();
        Measure {
            name,
            columns: vec![column],
            formula: None,
            kind,
        }
    }

    fn new(metric: &Metric, of: &engine::Stage) -> Result<Measure> {
        let measure = match metric {
            Metric::Column(name) => Measure::of_column(of, column_in(of, name)?),
            Metric::Derived(Derived { name, value }) => {
                let names = value.names().filter(|name| *name != "pi");
                Measure {
                    name: name.clone(),
                    columns: names
                        .map(|name| column_in(of, name))
                        .collect::<Result<_>>()?,
                    formula: Some(value.clone()),
                    kind: if value.is_condition() {
                        Type::Flag
                    } else {
                        Type::Real
                    },
                }
            }
        };
        let is_list =
            |&j: &usize| matches!(of.columns[j].kind, Type::Reals | Type::Texts | Type::Rows);
        ensure!(
            !measure.columns.iter().any(is_list),
            "`{}` reads a column of lists, which cannot be summarized",
            measure.name
        );
        Ok(measure)
    }

    fn number(&self, row: &[Cell], columns: &[Column]) -> Option<f64> {
        let Some(formula) = &self.formula else {
            return row[self.columns[0]].number();
        };
        let variable = |&j: &usize| Some((columns[j].name.as_str(), row[j].number()?));
        let variables: Option<Vec<_>> = self.columns.iter().map(variable).collect();
        formula.evaluate(&variables?).ok()
    }
}

/// One measure of the rows of a group.
#[derive(Default, Clone)]
struct Sample {
    /// For a column of texts, each one's number in `texts`.
    values: Vec<Option<f64>>,
    texts: BTreeMap<String, f64>,
}

impl Sample {
    fn push_text(&mut self, text: &str) {
        let next = self.texts.len() as f64;
        let number = *self.texts.entry(text.to_owned()).or_insert(next);
        self.values.push(Some(number));
    }
}

/// The rows with one set of key cells. Only their measures are kept, as there may be millions.
struct Group {
    key: Vec<Cell>,
    /// Each row's case along the `over` axes.
    cases: Vec<usize>,
    samples: Vec<Sample>,
}

impl Group {
    /// A measure's values with their cases. Given a `text`, 1 where a row has it and 0 elsewhere.
    fn values(
        &self,
        measure: usize,
        text: Option<&str>,
    ) -> impl Iterator<Item = (usize, f64)> + Clone {
        let sample = &self.samples[measure];
        let wanted = text.map(|text| sample.texts.get(text).copied());
        self.cases
            .iter()
            .zip(&sample.values)
            .filter_map(move |(&case, &value)| match wanted {
                Some(wanted) => Some((case, f64::from(value == wanted))),
                None => Some((case, value?)),
            })
    }
}

impl Plan {
    fn group(&self, key: Vec<Cell>) -> Group {
        Group {
            key,
            cases: Vec::new(),
            samples: vec![Sample::default(); self.measures.len()],
        }
    }

    /// The groups in order of appearance.
    fn groups<'a>(&self, nodes: impl Iterator<Item = Node<'a>>) -> Vec<Group> {
        let mut groups = Vec::new();
        let mut positions = HashMap::new();
        for node in nodes {
            let case = node.stage.cases.code_along(node.case, &self.over);
            for row in self.filter.rows(node) {
                let key: Vec<Cell> = self.keys.iter().map(|&j| row[j].clone()).collect();
                let encoded = postcard::to_vec(&key).unwrap_or_default();
                let position = *positions.entry(encoded).or_insert(groups.len());
                if position == groups.len() {
                    groups.push(self.group(key));
                }
                let group = &mut groups[position];
                group.cases.push(case);
                for (measure, sample) in self.measures.iter().zip(&mut group.samples) {
                    if measure.kind == Type::Text {
                        sample.push_text(row[measure.columns[0]].text());
                    } else {
                        sample
                            .values
                            .push(measure.number(&row, &node.stage.columns));
                    }
                }
            }
        }
        groups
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
        let measures = parameters
            .columns
            .iter()
            .map(|metric| Measure::new(metric, of));
        let mut measures = measures.collect::<Result<Vec<_>>>().at("columns")?;
        let (keys, results): (Vec<usize>, Vec<usize>) =
            (0..of.columns.len()).partition(|&j| of.columns[j].is_key);
        if measures.is_empty() {
            measures.extend(results.into_iter().map(|j| Measure::of_column(of, j)));
            measures
                .retain(|measure| matches!(measure.kind, Type::Real | Type::Whole | Type::Flag));
        }
        let baseline = parameters
            .against
            .iter()
            .map(pin)
            .collect::<Result<_>>()
            .at("against")?;
        Ok(Summarize {
            plan: Plan {
                filter: Filter::new(&parameters.filter, of)?,
                over,
                baseline,
                keys,
                measures,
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
        let plan = &self.plan;
        let failed = node.inputs("of").filter(|of| !of.is_done()).count();
        let mut groups = plan.groups(node.inputs("of"));
        let baselines = plan.groups(node.inputs("against"));
        ensure!(!groups.is_empty() || failed > 0, "no row meets `where`");
        if groups.is_empty() {
            groups.push(plan.group(vec![Cell::Null; plan.keys.len()]));
        }
        let mut rows = Vec::new();
        for group in &groups {
            let baseline = baselines.iter().find(|other| other.key == group.key);
            for (i, measure) in plan.measures.iter().enumerate() {
                // A column of texts gives a rate for each of them.
                let texts = &group.samples[i].texts;
                let whole = texts.is_empty().then_some(None);
                for text in texts.keys().map(|text| Some(text.as_str())).chain(whole) {
                    let values = group.values(i, text);
                    let mut row =
                        describe(values.clone().map(|(_, value)| value), measure, node.seed());
                    row.failed += failed;
                    if let Some(text) = text {
                        row.metric += &format!("={text}");
                    }
                    row.dz = baseline
                        .and_then(|baseline| effect(values, baseline.values(i, text).collect()));
                    rows.push(group.key.iter().cloned().chain(row.cells()).collect());
                }
            }
        }
        Ok(Output::cells(rows))
    }
}

fn describe(values: impl Iterator<Item = f64>, measure: &Measure, seed: &Seed) -> Row {
    let mut finite: Vec<f64> = values.collect();
    let all = finite.len();
    finite.retain(|x| x.is_finite());
    let mut row = Row {
        metric: measure.name.clone(),
        n: finite.len(),
        failed: all - finite.len(),
        ..Default::default()
    };
    if finite.is_empty() {
        return row;
    }
    let [low, high] = if matches!(measure.kind, Type::Real | Type::Whole) {
        statistics::bootstrap(&finite, seed)
    } else {
        let successes = finite.iter().filter(|&&x| x != 0.0).count();
        statistics::clopper_pearson(successes, finite.len())
    };
    row.low = Some(low);
    row.high = Some(high);
    row.mean = Some(statistics::mean(&finite));
    row.median = Some(statistics::median(&mut finite));
    row
}

/// The effect size over the cases in which both have a finite value.
fn effect(
    values: impl Iterator<Item = (usize, f64)>,
    baseline: HashMap<usize, f64>,
) -> Option<f64> {
    let differences = values.filter_map(|(case, value)| Some(value - baseline.get(&case)?));
    let finite: Vec<f64> = differences.filter(|x| x.is_finite()).collect();
    if finite.is_empty() {
        None
    } else {
        statistics::paired_effect(&finite)
    }
}
