//! Charts along an axis: risk bounds by kappa, and summaries.

use super::{FEW, Rows, SPREAD, Subject, level, medians};
use crate::numerics::statistics;
use crate::report::chart::{Axis, Chart, Mark, Series};
use crate::report::view::dimensions;
use crate::results::findings::grouped;
use crate::table::{Cell, Type};

const MAX_FACETS: usize = 18;

impl Subject<'_> {
    pub(super) fn bracket(&self) -> Chart {
        let along = |name: &str, rows: Rows, column: &str| {
            let kappas = grouped(rows, |row| {
                self.table.cell(row, "kappa_formula").to_string()
            });
            medians(
                name,
                Mark::Both,
                kappas.iter().map(|(_, rows)| {
                    (
                        statistics::median(&mut self.numbers(rows, "kappa")),
                        self.numbers(rows, column),
                    )
                }),
            )
        };
        let bounds = grouped(self.ok(), |row| self.table.cell(row, "bound").to_string());
        let mut series: Vec<Series> = bounds
            .into_iter()
            .map(|(bound, rows)| along(&format!("lower, {bound}"), rows, "lower"))
            .collect();
        series.push(along(
            "the model's upper bound",
            self.ok().collect(),
            "upper",
        ));
        let kappas: Vec<f64> = series
            .iter()
            .flat_map(|series| &series.points)
            .flat_map(|point| [0.95 * point[0], 1.05 * point[0]])
            .collect();
        let tolerances = grouped(self.ok(), |row| {
            self.table.cell(row, "tolerance").to_string()
        });
        series.extend(tolerances.iter().take(FEW).filter_map(|(text, _)| {
            Some(level(
                &format!("tolerance {text}"),
                text.parse().ok()?,
                kappas.iter().copied(),
            ))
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
    pub(super) fn summary(&self) -> Vec<Chart> {
        let (table, metric) = (self.table, self.table.result_position("metric"));
        let count = |j: usize| grouped(self.ok(), |row| row[j].to_string()).len();
        let is_numeric = |j: usize| {
            matches!(table.columns[j].kind, Type::Whole | Type::Real)
                && self.ok().all(|row| row[j] != Cell::Null)
        };
        let mut rest: Vec<usize> = dimensions(self.stage, table)
            .into_iter()
            .filter(|&j| Some(j) != metric)
            .collect();
        let Some(along) = rest
            .iter()
            .copied()
            .max_by_key(|&j| (is_numeric(j), count(j)))
        else {
            return Vec::new();
        };
        // The first of several axes usually names the plant, whose figures have a scale of their own.
        let by = rest
            .iter()
            .copied()
            .rfind(|&j| j != along && count(j) <= 13 && (j > 0 || is_numeric(along)));
        rest.retain(|&j| j != along && Some(j) != by);
        let names: Vec<String> = if is_numeric(along) {
            Vec::new()
        } else {
            grouped(self.ok(), |row| row[along].to_string())
                .into_iter()
                .map(|group| group.0)
                .collect()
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
            let intervals = rows
                .clone()
                .map(|row| [x(row), self.number(row, "low"), self.number(row, "high")])
                .collect();
            Series {
                intervals,
                ..Series::new(
                    name,
                    if names.is_empty() {
                        Mark::Both
                    } else {
                        Mark::Dots
                    },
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
        grouped(self.ok(), title)
            .into_iter()
            .take(MAX_FACETS)
            .map(chart)
            .collect()
    }
}
