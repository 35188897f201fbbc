//! Charts along an axis: risk bounds by kappa, and summaries.

use super::{FEW, Rows, SPREAD, Subject, medians};
use crate::numerics::statistics;
use crate::report::chart::{Axis, Chart, Mark, Series};
use crate::report::view::dimensions;
use crate::results::findings::grouped;
use crate::table::{Cell, Type};

const MAX_FACETS: usize = 18;
const MAX_SERIES: usize = 13;
const MAX_POINTS: usize = 200;

/// Where the columns that tell a summary's rows apart go.
struct Facets {
    /// The column on the x axis.
    along: usize,
    /// Its values, unless they are numbers.
    categories: Vec<String>,
    /// The column that gets a series for each value.
    by: Option<usize>,
    /// Those that get a chart for each value.
    rest: Vec<usize>,
}

impl Facets {
    fn x(&self, row: &[Cell]) -> f64 {
        let cell = &row[self.along];
        let position = self
            .categories
            .iter()
            .position(|name| *name == cell.to_string());
        let position = position.map(|i| i as f64);
        position.or(cell.number()).unwrap_or(f64::NAN)
    }
}

impl<'a> Subject<'a> {
    /// The rows that succeeded, by the value of a result column.
    fn split_by(&self, column: &str) -> Vec<(String, Rows<'a>)> {
        grouped(self.ok(), |row| self.table.cell(row, column).to_string())
    }

    fn along_kappa(&self, name: &str, rows: Rows, column: &str) -> Series {
        let kappas = grouped(rows, |row| {
            self.table.cell(row, "kappa_formula").to_string()
        });
        let values = kappas.iter().map(|(_, rows)| {
            let kappa = statistics::median(&mut self.numbers(rows, "kappa"));
            (kappa, self.numbers(rows, column))
        });
        medians(name, Mark::Both, values)
    }

    pub(super) fn bracket(&self) -> Chart {
        let mut series = Vec::new();
        for (bound, rows) in self.split_by("bound") {
            series.push(self.along_kappa(&format!("lower, {bound}"), rows, "lower"));
        }
        series.push(self.along_kappa("the model's upper bound", self.ok().collect(), "upper"));
        let points = series.iter().flat_map(|series| &series.points);
        let kappas: Vec<f64> = points.flat_map(|[x, _]| [0.95 * x, 1.05 * x]).collect();
        for (text, _) in self.split_by("tolerance").iter().take(FEW) {
            if let Ok(tolerance) = text.parse() {
                let name = format!("tolerance {text}");
                series.push(Series::level(&name, tolerance, kappas.iter().copied()));
            }
        }
        series.retain(|series| !series.points.is_empty());
        let spread = if self.stage.nodes > 1 { SPREAD } else { "" };
        let x = Axis::linear("kappa, the limit on the predictor's norm");
        Chart::new("Risk bracket", x, Axis::linear("RMSE"), series).noted(format!(
            "No predictor within kappa has an error below a lower bound. Zero says nothing. {spread}"
        ))
    }

    /// Each metric along one axis, with a series for each value of a second, and a chart for each
    /// value of the rest.
    pub(super) fn summary(&self) -> Vec<Chart> {
        let Some(facets) = self.facets() else {
            return Vec::new();
        };
        let title = |row: &[Cell]| {
            let mut parts = vec![self.table.cell(row, "metric").to_string()];
            parts.extend(facets.rest.iter().map(|&j| self.label(row, j)));
            parts.join(", ")
        };
        let groups = grouped(self.ok(), title).into_iter().take(MAX_FACETS);
        groups
            .map(|(title, rows)| self.facet(title, rows, &facets))
            .collect()
    }

    fn label(&self, row: &[Cell], j: usize) -> String {
        format!("{}={}", self.table.columns[j].name, row[j])
    }

    /// `None` if nothing varies.
    fn facets(&self) -> Option<Facets> {
        let values = |j: usize| grouped(self.ok(), |row| row[j].to_string());
        let is_numeric = |j: usize| {
            let has_numbers = matches!(self.table.columns[j].kind, Type::Whole | Type::Real);
            has_numbers && self.ok().all(|row| row[j] != Cell::Null)
        };
        let mut rest = dimensions(self.stage, self.table);
        rest.retain(|&j| Some(j) != self.table.result_position("metric"));
        let along = *rest
            .iter()
            .max_by_key(|&&j| (is_numeric(j), values(j).len()))?;
        rest.retain(|&j| j != along);
        // The first of several axes usually names the plant, whose figures have a scale of their own.
        let suits_series =
            |&j: &usize| values(j).len() <= MAX_SERIES && (j > 0 || is_numeric(along));
        let by = rest.iter().copied().rfind(suits_series);
        rest.retain(|&j| Some(j) != by);
        let categories = match is_numeric(along) {
            true => Vec::new(),
            false => values(along).into_iter().map(|group| group.0).collect(),
        };
        Some(Facets {
            along,
            categories,
            by,
            rest,
        })
    }

    fn facet(&self, title: String, rows: Rows, facets: &Facets) -> Chart {
        let failed: f64 = self.numbers(&rows, "failed").iter().sum();
        let mut note = "Means with 95% intervals.".to_owned();
        if failed > 0.0 {
            note += &format!(" {failed} failed or diverged cases are not in them.");
        }
        let x = Axis {
            categories: facets.categories.clone(),
            may_be_log: rows.iter().all(|row| facets.x(row) > 0.0),
            label: self.table.columns[facets.along].name.clone(),
        };
        let y = Axis {
            may_be_log: rows.iter().all(|row| self.number(row, "mean") != 0.0),
            ..Axis::linear(self.table.cell(rows[0], "metric"))
        };
        let mark = if facets.categories.is_empty() {
            Mark::Both
        } else {
            Mark::Dots
        };
        let name = |row: &[Cell]| facets.by.map_or(String::new(), |j| self.label(row, j));
        let mut series = Vec::new();
        for (name, mut rows) in grouped(rows, name) {
            rows.sort_by(|a, b| facets.x(a).total_cmp(&facets.x(b)));
            let shown = || rows.iter().step_by(rows.len().div_ceil(MAX_POINTS));
            let points = shown().map(|row| [facets.x(row), self.number(row, "mean")]);
            let intervals = shown().map(|row| {
                [
                    facets.x(row),
                    self.number(row, "low"),
                    self.number(row, "high"),
                ]
            });
            series.push(Series::new(name, mark, points).with_intervals(intervals));
        }
        Chart::new(title, x, y, series).noted(note)
    }
}
