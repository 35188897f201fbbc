//! Which charts a stage's results make.

use std::collections::HashMap;

use serde_json::Value;

use super::chart::{Axis, Chart, Mark, Series};
use super::view::dimensions;
use crate::numerics::{Matrix, spectrum, statistics};
use crate::results::StageInfo;
use crate::results::findings::{case_of, grouped};
use crate::stages::Curves;
use crate::table::{Cell, Table, Type};

/// Cases drawn one by one. More are drawn as a median and a range.
const FEW: usize = 6;
const MAX_DOTS: usize = 1500;
const MAX_FACETS: usize = 18;
const SPREAD: &str = "Medians over the cases; bars run from the 10th to the 90th percentile.";

type Rows<'a> = Vec<&'a Vec<Cell>>;

/// A stage's results.
pub(super) struct Subject<'a> {
    pub stage: &'a StageInfo,
    pub table: &'a Table,
    /// What the folder retains, by stage and node.
    pub retained: &'a HashMap<(String, String), Value>,
    /// The certificates of the design behind it, if a stage gives them.
    pub quality: Option<(&'a StageInfo, &'a Table)>,
}

/// The median of the values at each x, with their spread.
fn medians(name: &str, mark: Mark, groups: impl Iterator<Item = (f64, Vec<f64>)>) -> Series {
    let mut series = Series::new(name, mark, []);
    for (x, mut values) in groups.filter(|(_, values)| !values.is_empty()) {
        series.points.push([x, statistics::median(&mut values)]);
        values.sort_by(f64::total_cmp);
        series.intervals.push([x, values[values.len() / 10], values[values.len() - 1 - values.len() / 10]]);
    }
    series.points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    series
}

fn level(name: &str, y: f64, xs: impl Iterator<Item = f64> + Clone) -> Series {
    Series::new(name, Mark::Guide, [[xs.clone().fold(f64::NAN, f64::min), y], [xs.fold(f64::NAN, f64::max), y]])
}

fn on_unit_circle(mut series: Vec<Series>) -> Chart {
    let circle =
        (0..=90).map(|i| (f64::from(i) * std::f64::consts::TAU / 90.0).sin_cos()).map(|(sine, cosine)| [cosine, sine]);
    series.push(Series::new("unit circle", Mark::Guide, circle));
    let note = "A mode outside the circle grows without bound.".into();
    Chart {
        title: "Eigenvalues".into(),
        note,
        x: Axis::linear("real part"),
        y: Axis::linear("imaginary part"),
        series,
        is_square: true,
    }
}

impl<'a> Subject<'a> {
    fn number(&self, row: &[Cell], column: &str) -> f64 {
        self.table.cell(row, column).number().unwrap_or(f64::NAN)
    }

    fn numbers(&self, rows: &Rows, column: &str) -> Vec<f64> {
        rows.iter().map(|row| self.number(row, column)).filter(|x| !x.is_nan()).collect()
    }

    fn ok(&self) -> impl Iterator<Item = &'a Vec<Cell>> + Clone + use<'a> {
        let status = self.stage.axes.len() + 1;
        self.table.rows.iter().filter(move |row| row[status].text() == "ok")
    }

    /// The first few cases, each with its rows.
    fn cases(&self) -> Vec<(String, Rows<'a>)> {
        grouped(self.ok().take(20_000), |row| case_of(self.stage, row)).into_iter().take(FEW).collect()
    }

    fn kept(&self, field: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
        let find = move |(case, rows): (String, Rows)| {
            Some((
                case,
                self.retained
                    .get(&(self.stage.name.clone(), rows[0][self.stage.axes.len()].text().into()))?
                    .get(field)?,
            ))
        };
        self.cases().into_iter().filter_map(find)
    }

    fn first_cases(&self, note: &str) -> String {
        if self.stage.nodes > FEW {
            format!("{note} These are the first of {} cases.", self.stage.nodes)
        } else {
            note.into()
        }
    }

    pub fn charts(&self) -> Vec<Chart> {
        let mut charts = match self.stage.kind.as_str() {
            "certify" => [self.layers(), self.regression_spectrum(), self.coverage()]
                .into_iter()
                .chain(self.identity())
                .collect(),
            "evaluate" => self
                .curves("measured", "Free run")
                .into_iter()
                .chain([self.horizons()])
                .chain(self.outcome("rmse"))
                .collect(),
            "track" => {
                self.curves("reference", "Closed loop").into_iter().chain(self.outcome("tracking_rmse")).collect()
            }
            "spectrum" => {
                let modes = |(case, rows): (String, Rows)| {
                    Series::new(
                        case,
                        Mark::Dots,
                        rows.iter().map(|row| ["real", "imaginary"].map(|part| self.number(row, part))),
                    )
                };
                vec![Chart {
                    note: self.first_cases(""),
                    ..on_unit_circle(self.cases().into_iter().map(modes).collect())
                }]
            }
            "certify-risk" => vec![self.bracket()],
            "summarize" => self.summary(),
            _ => self.models().into_iter().chain(self.outcome("one_step_lift_rmse")).collect(),
        };
        charts.retain(|chart| !chart.is_empty());
        charts
    }

    fn layers(&self) -> Chart {
        const LAYERS: [&str; 6] = ["c_dir", "c_fr", "c_rad", "state_iso", "lift_iso", "regression_iso"];
        let of = |(name, rows): (String, Rows)| {
            medians(
                &name,
                Mark::Dots,
                LAYERS.iter().zip(0..).map(|(layer, i)| (f64::from(i), self.numbers(&rows, layer))),
            )
        };
        let mut series: Vec<Series> = self.groups(self.ok().collect()).into_iter().map(of).collect();
        series.push(level("threshold", 1.0, [-0.4, 5.4].into_iter()));
        let note = format!("A layer below the line is weak. {}", if self.stage.nodes > FEW { SPREAD } else { "" });
        let x = Axis { categories: LAYERS.map(String::from).into(), ..Axis::linear("layer") };
        Chart {
            title: "Certificate layers".into(),
            note,
            x,
            y: Axis::log("certificate / threshold"),
            series,
            ..Default::default()
        }
    }

    /// A group for each case if they are few; else for each value of the first axis that has few.
    fn groups(&self, rows: Rows<'a>) -> Vec<(String, Rows<'a>)> {
        if self.stage.nodes <= FEW {
            return grouped(rows, |row| case_of(self.stage, row));
        }
        let along = |j: usize| grouped(rows.iter().copied(), |row| format!("{}={}", self.stage.axes[j], row[j]));
        (0..self.stage.axes.len())
            .map(along)
            .find(|groups| (2..=FEW).contains(&groups.len()))
            .unwrap_or_else(|| vec![(String::new(), rows.clone())])
    }

    fn regression_spectrum(&self) -> Chart {
        let reals = |row: &[Cell], column: &str| {
            if let Cell::Reals(values) = self.table.cell(row, column) { values.clone() } else { Vec::new() }
        };
        let cases = self.cases();
        let of = |(case, rows): &(String, Rows)| {
            Series::new(
                case,
                Mark::Both,
                reals(rows[0], "spectrum").into_iter().zip(1..).map(|(value, i)| [f64::from(i), value]),
            )
        };
        let mut series: Vec<Series> = cases.iter().map(of).collect();
        let threshold = cases.first().and_then(|(_, rows)| reals(rows[0], "thresholds").pop()).unwrap_or(f64::NAN);
        series.push(level(
            "threshold",
            threshold,
            series.iter().flat_map(|series| &series.points).map(|point| point[0]),
        ));
        let weakest = cases.iter().min_by(|a, b| self.number(a.1[0], "c_reg").total_cmp(&self.number(b.1[0], "c_reg")));
        let weakest = weakest.map(|(case, rows)| {
            format!(
                "The weakest direction{} is {}.",
                if case.is_empty() { String::new() } else { format!(", at {case},") },
                self.table.cell(rows[0], "weakest")
            )
        });
        let (x, y) = (Axis::linear("direction, weakest first"), Axis::log("eigenvalue"));
        Chart {
            title: "Regression spectrum".into(),
            note: self.first_cases(&weakest.unwrap_or_default()),
            x,
            y,
            series,
            ..Default::default()
        }
    }

    fn coverage(&self) -> Chart {
        let mut kept: Vec<_> = self.kept("coverage").collect();
        kept.dedup_by(|a, b| a.1 == b.1);
        let values = |column: &Value| serde_json::from_value::<Vec<f64>>(column["values"].clone()).unwrap_or_default();
        let of = |(case, columns): &(String, &Value)| {
            Series::new(
                if kept.len() > 1 { case } else { "" },
                Mark::Dots,
                values(&columns[0]).into_iter().zip(values(&columns[1])).map(Into::into),
            )
        };
        let [x, y] = [0, 1]
            .map(|j| Axis::linear(kept.first().and_then(|(_, columns)| columns[j]["name"].as_str()).unwrap_or("")));
        let note = self.first_cases("A sample of the rows. The model is a guess where there are none.");
        Chart {
            title: "State coverage".into(),
            note,
            x,
            y,
            series: kept.iter().take(3).map(of).collect(),
            ..Default::default()
        }
    }

    /// A dot for each row, coloured by `groups`.
    fn scatter(&self, rows: Rows<'a>, place: impl Fn(&[Cell]) -> [f64; 2]) -> Vec<Series> {
        let stride = rows.len().div_ceil(MAX_DOTS).max(1);
        self.groups(rows)
            .into_iter()
            .map(|(name, rows)| Series::new(name, Mark::Dots, rows.iter().step_by(stride).map(|row| place(row))))
            .collect()
    }

    fn identity(&self) -> Option<Chart> {
        let series = self.scatter(self.ok().collect(), |row| {
            [(self.number(row, "samples") * self.number(row, "c_reg")).sqrt(), self.number(row, "sigma_min")]
        });
        let (title, note) =
            ("Least singular value".into(), "The two are equal by definition, so this is only a check.".into());
        (self.stage.nodes > 30).then(|| Chart {
            title,
            note,
            x: Axis::log("sqrt(samples × c_reg)"),
            y: Axis::log("sigma_min"),
            series,
            is_square: true,
        })
    }

    /// An outcome against the certificate of the data behind it.
    fn outcome(&self, column: &str) -> Option<Chart> {
        let (quality, table) = self.quality.filter(|(quality, _)| quality.nodes > FEW)?;
        let places: Vec<usize> = quality
            .axes
            .iter()
            .map(|axis| self.stage.axes.iter().position(|own| own == axis))
            .collect::<Option<_>>()?;
        let certificates: HashMap<String, f64> = table
            .rows
            .iter()
            .filter_map(|row| Some((case_of(quality, row), table.cell(row, "regression_iso").number()?)))
            .collect();
        let certificate = |row: &[Cell]| {
            certificates.get(&case_of(quality, &places.iter().map(|&j| row[j].clone()).collect::<Vec<_>>())).copied()
        };
        // Of a node's rows, the last is its longest rollout.
        let rows = grouped(self.ok(), |row| case_of(self.stage, row))
            .into_iter()
            .filter_map(|(_, rows)| rows.last().copied())
            .collect();
        let series = self.scatter(rows, |row| [certificate(row).unwrap_or(f64::NAN), self.number(row, column)]);
        let note = "A dot for each case. A diverged case sits on the top edge.".into();
        Some(Chart {
            title: format!("{column} against the certificate"),
            note,
            x: Axis::log("regression_iso"),
            y: Axis::log(column),
            series,
            ..Default::default()
        })
    }

    fn curves(&self, given: &str, title: &str) -> Vec<Chart> {
        // JSON has no infinity, so a diverged rollout comes back with nulls.
        let read = |(case, curves): (String, &Value)| {
            Some((case, serde_json::from_str::<Curves>(&curves.to_string().replace("null", "1e308")).ok()?))
        };
        let kept: Vec<(String, Curves)> = self.kept("curves").filter_map(read).take(3).collect();
        let Some((_, first)) = kept.first() else { return Vec::new() };
        let chart = |(j, (name, wanted, _)): (usize, &(String, Vec<f64>, Vec<f64>))| {
            let (low, high) = wanted.iter().fold((f64::NAN, f64::NAN), |(low, high), &x| (low.min(x), high.max(x)));
            let reach = if high > low { high - low } else { 1.0 + 2.0 * high.abs() };
            let against = |curves: &Curves, values: &[f64]| {
                let visible =
                    |x: f64| if (low - reach..=high + reach).contains(&x) { x } else { f64::INFINITY.copysign(x) };
                curves.time.iter().zip(values).map(|(&time, &x)| [time, visible(x)]).collect::<Vec<_>>()
            };
            let alike = kept.iter().filter(|(_, curves)| curves.series.get(j).is_some_and(|other| other.1 == *wanted));
            let found = alike.map(|(case, curves)| {
                Series::new(
                    if case.is_empty() { "model" } else { case },
                    Mark::Line,
                    against(curves, &curves.series[j].2),
                )
            });
            let series = found.chain([Series::new(given, Mark::Guide, against(first, wanted))]).collect();
            let note = self.first_cases("A curve that leaves the picture runs along its edge.");
            Chart {
                title: format!("{title}: {name}"),
                note,
                x: Axis::linear("time"),
                y: Axis::linear(name),
                series,
                ..Default::default()
            }
        };
        first.series.iter().enumerate().take(4).map(chart).collect()
    }

    fn horizons(&self) -> Chart {
        let ahead = self.ok().filter(|row| *self.table.cell(row, "horizon") != Cell::Null);
        let rollouts = grouped(ahead, |row| self.table.cell(row, "rollout").to_string());
        let mut series = Vec::new();
        for (rollout, rows) in &rollouts {
            for (group, rows) in self.groups(rows.clone()) {
                let steps = grouped(rows, |row| self.table.cell(row, "horizon").to_string());
                let name = if rollouts.len() > 1 { format!("{rollout} {group}") } else { group };
                series.push(medians(
                    &name,
                    Mark::Both,
                    steps.iter().map(|(_, rows)| (self.number(rows[0], "horizon"), self.numbers(rows, "rmse"))),
                ));
            }
        }
        series.retain(|series| series.points.len() > 1);
        let note =
            format!("A diverged rollout sits on the top edge. {}", if self.stage.nodes > FEW { SPREAD } else { "" });
        Chart {
            title: "Error by horizon".into(),
            note,
            x: Axis::log("steps ahead"),
            y: Axis::log("RMSE"),
            series,
            ..Default::default()
        }
    }

    fn models(&self) -> Vec<Chart> {
        let matrix = |value: &Value| {
            serde_json::from_value::<Matrix>(value.clone()).ok().filter(|matrix| (1..=400).contains(&matrix.rows()))
        };
        let (mut poles, mut responses, mut labels) = (Vec::new(), Vec::new(), Default::default());
        for (case, model) in self.kept("model").take(3) {
            let Some(a) = matrix(&model["a"]) else { continue };
            poles.push(Series::new(
                &case,
                Mark::Dots,
                a.eigenvalues().unwrap_or_default().iter().map(|value| [value.re, value.im]),
            ));
            let (Some(b), Some(c), Some(input)) =
                (matrix(&model["b"]), matrix(&model["c"]), model["inputs"][0].as_str())
            else {
                continue;
            };
            let (dt, state) = (model["dt"].as_f64(), model["states"][0].as_str().unwrap_or(""));
            let cycles = (0..120).map(|i| 0.5 * 10f64.powf(f64::from(i - 119) / 30.0));
            responses.push(Series::new(
                &case,
                Mark::Line,
                cycles.map(|cycles| [cycles / dt.unwrap_or(1.0), spectrum::gain([&a, &b, &c], cycles)]),
            ));
            labels = (
                format!("Frequency response: {input} to {state}"),
                if dt.is_some() { "cycles per unit of time" } else { "cycles per step" },
            );
        }
        let note = self.first_cases("The gain of the linear model of the features.");
        vec![
            on_unit_circle(poles),
            Chart {
                title: labels.0,
                note,
                x: Axis::log(labels.1),
                y: Axis::log("gain"),
                series: responses,
                ..Default::default()
            },
        ]
    }

    fn bracket(&self) -> Chart {
        let along = |name: &str, rows: Rows, column: &str| {
            let kappas = grouped(rows, |row| self.table.cell(row, "kappa_formula").to_string());
            medians(
                name,
                Mark::Both,
                kappas.iter().map(|(_, rows)| {
                    (statistics::median(&mut self.numbers(rows, "kappa")), self.numbers(rows, column))
                }),
            )
        };
        let bounds = grouped(self.ok(), |row| self.table.cell(row, "bound").to_string());
        let mut series: Vec<Series> =
            bounds.into_iter().map(|(bound, rows)| along(&format!("lower, {bound}"), rows, "lower")).collect();
        series.push(along("the model's upper bound", self.ok().collect(), "upper"));
        let kappas: Vec<f64> = series
            .iter()
            .flat_map(|series| &series.points)
            .flat_map(|point| [0.95 * point[0], 1.05 * point[0]])
            .collect();
        let tolerances = grouped(self.ok(), |row| self.table.cell(row, "tolerance").to_string());
        series.extend(tolerances.iter().take(FEW).filter_map(|(text, _)| {
            Some(level(&format!("tolerance {text}"), text.parse().ok()?, kappas.iter().copied()))
        }));
        series.retain(|series| !series.points.is_empty());
        let note = format!(
            "No predictor within kappa has an error below a lower bound. Zero says nothing. {}",
            if self.stage.nodes > 1 { SPREAD } else { "" }
        );
        Chart {
            title: "Risk bracket".into(),
            note,
            x: Axis::linear("kappa, the limit on the predictor's norm"),
            y: Axis::linear("RMSE"),
            series,
            ..Default::default()
        }
    }

    /// Each metric along one axis, with a series for each value of a second, and a chart for each value of the rest.
    fn summary(&self) -> Vec<Chart> {
        let (table, metric) = (self.table, self.table.result_position("metric"));
        let count = |j: usize| grouped(self.ok(), |row| row[j].to_string()).len();
        let is_numeric = |j: usize| {
            matches!(table.columns[j].kind, Type::Whole | Type::Real) && self.ok().all(|row| row[j] != Cell::Null)
        };
        let mut rest: Vec<usize> = dimensions(self.stage, table).into_iter().filter(|&j| Some(j) != metric).collect();
        let Some(along) = rest.iter().copied().max_by_key(|&j| (is_numeric(j), count(j))) else { return Vec::new() };
        // The first of several axes usually names the plant, whose figures have a scale of their own.
        let by = rest.iter().copied().rfind(|&j| j != along && count(j) <= 13 && (j > 0 || is_numeric(along)));
        rest.retain(|&j| j != along && Some(j) != by);
        let names: Vec<String> = if is_numeric(along) {
            Vec::new()
        } else {
            grouped(self.ok(), |row| row[along].to_string()).into_iter().map(|group| group.0).collect()
        };
        let x = |row: &[Cell]| {
            names
                .iter()
                .position(|name| *name == row[along].to_string())
                .map(|i| i as f64)
                .or(row[along].number())
                .unwrap_or(f64::NAN)
        };
        let label = |row: &[Cell], j: usize| format!("{}={}", table.columns[j].name, row[j]);
        let series = |(name, mut rows): (String, Rows)| {
            rows.sort_by(|a, b| x(a).total_cmp(&x(b)));
            let rows = rows.iter().step_by(rows.len().div_ceil(200));
            let intervals =
                rows.clone().map(|row| [x(row), self.number(row, "low"), self.number(row, "high")]).collect();
            Series {
                intervals,
                ..Series::new(
                    name,
                    if names.is_empty() { Mark::Both } else { Mark::Dots },
                    rows.map(|row| [x(row), self.number(row, "mean")]),
                )
            }
        };
        let chart = |(title, rows): (String, Rows)| {
            let failed: f64 = self.numbers(&rows, "failed").iter().sum();
            Chart {
                title,
                note: format!(
                    "Means with 95% intervals.{}",
                    if failed > 0.0 {
                        format!(" {failed} failed or diverged cases are not in them.")
                    } else {
                        String::new()
                    }
                ),
                x: Axis {
                    categories: names.clone(),
                    may_be_log: rows.iter().all(|row| x(row) > 0.0),
                    label: table.columns[along].name.clone(),
                },
                y: Axis {
                    may_be_log: rows.iter().all(|row| self.number(row, "mean") != 0.0),
                    ..Axis::linear(table.cell(rows[0], "metric"))
                },
                series: grouped(rows, |row| by.map_or(String::new(), |j| label(row, j)))
                    .into_iter()
                    .map(series)
                    .collect(),
                is_square: false,
            }
        };
        let title = |row: &[Cell]| {
            [table.cell(row, "metric").to_string()]
                .into_iter()
                .chain(rest.iter().map(|&j| label(row, j)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        grouped(self.ok(), title).into_iter().take(MAX_FACETS).map(chart).collect()
    }
}
