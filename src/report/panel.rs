//! Charts that are read together, under one heading.

use maud::{Html, html};

use super::chart::{Chart, Shape};
use crate::table::Table;

/// Longer text in a table may wrap.
const SHORT_TEXT: usize = 40;
/// The most small charts side by side.
const MOST_COLUMNS: usize = 4;

#[derive(Default)]
pub(super) struct Panel {
    /// Empty for charts that speak for themselves.
    pub heading: String,
    /// How to read it.
    pub note: String,
    /// The charts of each cell stand above each other.
    pub cells: Vec<Vec<Chart>>,
    /// How many small charts belong in one line.
    pub columns: usize,
    pub table: Option<Table>,
}

impl Panel {
    pub fn new(heading: &str, note: impl ToString, charts: Vec<Chart>) -> Panel {
        let charts = charts.into_iter().filter(|chart| !chart.is_empty());
        Panel {
            heading: heading.into(),
            note: note.to_string().trim().into(),
            cells: charts.map(|chart| vec![chart]).collect(),
            ..Panel::default()
        }
    }

    pub fn plain(charts: Vec<Chart>) -> Panel {
        Panel::new("", "", charts)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.table.is_none()
    }

    pub fn charts(&self) -> impl Iterator<Item = &Chart> {
        self.cells.iter().flatten()
    }

    pub fn html(&self) -> Html {
        let shape = self
            .charts()
            .next()
            .map(|chart| chart.shape)
            .unwrap_or_default();
        let columns = self.columns.clamp(2, MOST_COLUMNS);
        html! {
            section.panel {
                @if !self.heading.is_empty() { h3 { (self.heading) } }
                @if !self.note.is_empty() { p.quiet { (self.note) } }
                @if let Some(own) = &self.table { (table(own)) }
                div.charts.records[shape.is_zoomable()].grid[shape == Shape::Small]
                    style={"--columns:" (columns)}
                {
                    @for cell in &self.cells { div { @for chart in cell { (chart.html()) } } }
                }
            }
        }
    }
}

pub(super) fn table(table: &Table) -> Html {
    html! {
        div.wide { table {
            tr { @for column in &table.columns { th { (column.name) } } }
            @for row in &table.rows {
                tr {
                    @for cell in row {
                        @let text = cell.display(Some(4));
                        td.prose[text.len() > SHORT_TEXT] { (text) }
                    }
                }
            }
        } }
    }
}
