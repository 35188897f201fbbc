//! Which charts a stage's results make.

mod models;
mod quality;
mod sweeps;

use std::collections::HashMap;

use serde_json::Value;

use super::chart::{Chart, Mark, Series};
use crate::numerics::statistics;
use crate::reading::Figure;
use crate::results::StageInfo;
use crate::results::findings::{case_of, grouped};
use crate::table::{Cell, Table};
use models::on_unit_circle;

/// Cases drawn one by one. More are drawn as a median and a range.
pub(super) const FEW: usize = 6;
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
        series.intervals.push([
            x,
            values[values.len() / 10],
            values[values.len() - 1 - values.len() / 10],
        ]);
    }
    series.points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    series
}

fn level(name: &str, y: f64, xs: impl Iterator<Item = f64> + Clone) -> Series {
    Series::new(
        name,
        Mark::Guide,
        [
            [xs.clone().fold(f64::NAN, f64::min), y],
            [xs.fold(f64::NAN, f64::max), y],
        ],
    )
}

impl<'a> Subject<'a> {
    fn number(&self, row: &[Cell], column: &str) -> f64 {
        self.table.cell(row, column).number().unwrap_or(f64::NAN)
    }

    fn numbers(&self, rows: &Rows, column: &str) -> Vec<f64> {
        rows.iter()
            .map(|row| self.number(row, column))
            .filter(|x| !x.is_nan())
            .collect()
    }

    fn ok(&self) -> impl Iterator<Item = &'a Vec<Cell>> + Clone + use<'a> {
        let status = self.stage.axes.len() + 1;
        self.table
            .rows
            .iter()
            .filter(move |row| row[status].text() == "ok")
    }

    /// The first few cases, each with its rows.
    fn cases(&self) -> Vec<(String, Rows<'a>)> {
        grouped(self.ok().take(20_000), |row| case_of(self.stage, row))
            .into_iter()
            .take(FEW)
            .collect()
    }

    fn kept(&self, field: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
        let find = move |(case, rows): (String, Rows)| {
            Some((
                case,
                self.retained
                    .get(&(
                        self.stage.name.clone(),
                        rows[0][self.stage.axes.len()].text().into(),
                    ))?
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
        let figures = self.stage.reading().figures.iter();
        let charts = figures.flat_map(|&figure| self.draw(figure));
        charts.filter(|chart| !chart.is_empty()).collect()
    }

    fn draw(&self, figure: Figure) -> Vec<Chart> {
        match figure {
            Figure::Curves { title, given } => self.curves(given, title),
            Figure::ErrorByHorizon => vec![self.horizons()],
            Figure::AgainstQuality(column) => Vec::from_iter(self.outcome(column)),
            Figure::Modes => vec![self.modes()],
            Figure::Model => self.models(),
            Figure::Certificate => {
                let mut charts = vec![self.layers(), self.regression_spectrum(), self.coverage()];
                charts.extend(self.identity());
                charts
            }
            Figure::Bracket => vec![self.bracket()],
            Figure::Intervals => self.summary(),
        }
    }

    fn modes(&self) -> Chart {
        let point = |row: &Vec<Cell>| ["real", "imaginary"].map(|part| self.number(row, part));
        let series = |(case, rows): (String, Rows)| {
            Series::new(case, Mark::Dots, rows.into_iter().map(point))
        };
        Chart {
            note: self.first_cases(""),
            ..on_unit_circle(self.cases().into_iter().map(series).collect())
        }
    }

    /// A group for each case if they are few; else for each value of the first axis that has few.
    fn groups(&self, rows: Rows<'a>) -> Vec<(String, Rows<'a>)> {
        if self.stage.nodes <= FEW {
            return grouped(rows, |row| case_of(self.stage, row));
        }
        let along = |j: usize| {
            grouped(rows.iter().copied(), |row| {
                format!("{}={}", self.stage.axes[j], row[j])
            })
        };
        (0..self.stage.axes.len())
            .map(along)
            .find(|groups| (2..=FEW).contains(&groups.len()))
            .unwrap_or_else(|| vec![(String::new(), rows.clone())])
    }
}
