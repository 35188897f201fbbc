//! Which charts a stage's results make.

mod axes;
mod diagnosis;
mod models;
mod plan;
mod quality;
mod responses;
mod sweeps;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

pub(super) use self::diagnosis::of_diagnosis;
pub(super) use self::models::of_model;
use self::plan::Plan;
use super::chart::{Mark, Series};
use super::panel::Panel;
use crate::numerics::diagnose::Pictures;
use crate::numerics::statistics;
use crate::reading::{Figure, Row};
use crate::results::StageInfo;
use crate::results::findings::{case_of, grouped};
use crate::table::{Cell, Table};

/// Cases drawn one by one. More are drawn as a median and a range.
pub(super) const FEW: usize = 6;
/// Cases whose curves share a chart, or which each get whole panels.
const CASES_TOGETHER: usize = 3;
/// The rows among which the first cases are looked for.
const FIRST_ROWS: usize = 20_000;
const SPREAD: &str = "Medians over the cases; bars run from the 10th to the 90th percentile.";

/// What a results folder retains, by stage and node.
pub(super) type Retained = HashMap<(String, String), Value>;
type Rows<'a> = Vec<&'a Vec<Cell>>;

/// A stage's results.
pub(super) struct Subject<'a> {
    pub stage: &'a StageInfo,
    pub table: &'a Table,
    pub retained: &'a Retained,
    /// The certificates of the design behind it, if a stage gives them.
    pub quality: Option<(&'a StageInfo, &'a Table)>,
    /// Whether another stage's diagnosis draws its model's responses.
    pub is_diagnosed: bool,
}

/// The median of the values at each x, with their spread.
fn medians(name: &str, mark: Mark, groups: impl Iterator<Item = (f64, Vec<f64>)>) -> Series {
    let mut series = Series::new(name, mark, []);
    for (x, mut values) in groups.filter(|(_, values)| !values.is_empty()) {
        series.points.push([x, statistics::median(&mut values)]);
        values.sort_by(f64::total_cmp);
        let tenth = values.len() / 10;
        series
            .intervals
            .push([x, values[tenth], values[values.len() - 1 - tenth]]);
    }
    series.points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    series
}

/// The panels, with their case in each heading.
fn for_case(case: &str, mut panels: Vec<Panel>) -> Vec<Panel> {
    if !case.is_empty() {
        for panel in &mut panels {
            panel.heading += &format!(" [{case}]");
        }
    }
    panels
}

impl<'a> Subject<'a> {
    /// The panels that have headings, then one of all other charts.
    pub fn panels(&self) -> Vec<Panel> {
        let mut panels = Vec::new();
        let mut charts = Vec::new();
        for &figure in self.stage.reading().figures {
            match figure {
                Figure::Diagnosis => panels.extend(self.diagnoses()),
                Figure::Plan => panels.extend(self.plans()),
                Figure::Search => charts.extend(self.search()),
                Figure::Curves { title, given } => charts.extend(self.curves(given, title)),
                Figure::ErrorByHorizon => charts.push(self.horizons()),
                Figure::AgainstQuality(column) => charts.extend(self.outcome(column)),
                Figure::Modes => charts.push(self.modes()),
                Figure::Model => {
                    charts.push(self.poles());
                    if !self.is_diagnosed {
                        panels.extend(self.responses());
                    }
                }
                Figure::Certificate => {
                    charts.extend([self.layers(), self.regression_spectrum(), self.coverage()]);
                    charts.extend(self.identity());
                }
                Figure::Bracket => charts.push(self.bracket()),
                Figure::Intervals => charts.extend(self.summary()),
            }
        }
        panels.push(Panel::plain(charts));
        panels.retain(|panel| !panel.is_empty());
        panels
    }

    fn diagnoses(&self) -> Vec<Panel> {
        let mut panels = Vec::new();
        for (case, rows) in self.cases().into_iter().take(CASES_TOGETHER) {
            let kept = self.retained_at(rows[0], "diagnosis");
            let Some(pictures) = kept.and_then(|kept| Pictures::deserialize(kept).ok()) else {
                continue;
            };
            let verdicts = rows.iter().map(|cells| Row {
                table: self.table,
                axes: &self.stage.axes,
                cells,
            });
            let is_training_data = !self.stage.training_label(Some(&case)).is_empty();
            let own = of_diagnosis(&pictures, &verdicts.collect::<Vec<_>>(), is_training_data);
            panels.extend(for_case(&case, own));
        }
        panels
    }

    fn plans(&self) -> Vec<Panel> {
        let mut panels = Vec::new();
        for (case, kept) in self.kept("plan").take(CASES_TOGETHER) {
            let own = Plan::deserialize(kept).ok().map(|plan| plan.panel());
            panels.extend(for_case(&case, Vec::from_iter(own)));
        }
        panels
    }

    fn number(&self, row: &[Cell], column: &str) -> f64 {
        self.table.cell(row, column).number().unwrap_or(f64::NAN)
    }

    fn numbers(&self, rows: &Rows, column: &str) -> Vec<f64> {
        let all = rows.iter().map(|row| self.number(row, column));
        all.filter(|x| !x.is_nan()).collect()
    }

    fn ok(&self) -> impl Iterator<Item = &'a Vec<Cell>> + Clone + use<'a> {
        let status = self.stage.axes.len() + 1;
        let is_ok = move |row: &&Vec<Cell>| row.get(status).is_some_and(|cell| cell.text() == "ok");
        self.table.rows.iter().filter(is_ok)
    }

    /// The first few cases, each with its rows.
    fn cases(&self) -> Vec<(String, Rows<'a>)> {
        let mut cases = grouped(self.ok().take(FIRST_ROWS), |row| case_of(self.stage, row));
        cases.truncate(FEW);
        cases
    }

    /// One field of what the folder retains of a row's node.
    fn retained_at(&self, row: &[Cell], field: &str) -> Option<&'a Value> {
        let node = row[self.stage.axes.len()].text().to_owned();
        self.retained
            .get(&(self.stage.name.clone(), node))?
            .get(field)
    }

    /// That field for each of the first cases that has it.
    fn kept(&self, field: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
        let find =
            move |(case, rows): (String, Rows)| Some((case, self.retained_at(rows[0], field)?));
        self.cases().into_iter().filter_map(find)
    }

    fn first_cases(&self, note: &str) -> String {
        match self.stage.nodes {
            0..=FEW => note.into(),
            cases => format!("{note} These are the first of {cases} cases."),
        }
    }

    /// A group for each case if they are few; else for each value of the first axis that has few.
    fn groups(&self, rows: Rows<'a>) -> Vec<(String, Rows<'a>)> {
        if self.stage.nodes <= FEW {
            return grouped(rows, |row| case_of(self.stage, row));
        }
        for (j, axis) in self.stage.axes.iter().enumerate() {
            let groups = grouped(rows.iter().copied(), |row| format!("{axis}={}", row[j]));
            if (2..=FEW).contains(&groups.len()) {
                return groups;
            }
        }
        vec![(String::new(), rows)]
    }
}
