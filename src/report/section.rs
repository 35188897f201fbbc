//! One stage's part of the report.

use super::figures::{FEW, Retained, Subject};
use super::panel::Panel;
use super::view;
use crate::reading::{Figure, Voice};
use crate::results::StageInfo;
use crate::results::findings::{Finding, findings};
use crate::table::{Cell, Table};

/// Rows of a table on the page. The Parquet file has them all.
pub(super) const ROWS: usize = 120;

/// The first rows of a table.
pub(super) struct Excerpt {
    pub first: Table,
    /// How many there are.
    pub rows: usize,
}

pub(super) struct Section<'a> {
    pub stage: &'a StageInfo,
    pub findings: Vec<Finding>,
    pub panels: Vec<Panel>,
    pub table: Excerpt,
    /// The rows that are not `ok`.
    pub failures: Excerpt,
    /// Whether it only serves other stages, and is folded away.
    pub is_helper: bool,
}

impl Excerpt {
    fn of(stage: &StageInfo, table: &Table, wanted: impl Fn(&[Cell]) -> bool) -> Excerpt {
        let rows = table.rows.iter().filter(|row| wanted(row));
        let first = Table {
            columns: table.columns.clone(),
            rows: rows.clone().take(ROWS).cloned().collect(),
        };
        Excerpt {
            first: view::brief(stage, &first, 4),
            rows: rows.count(),
        }
    }
}

impl<'a> Section<'a> {
    /// The section of `stages[position]`. `tables` has each stage's table.
    pub fn of(
        position: usize,
        stages: &'a [StageInfo],
        tables: &[Table],
        retained: &Retained,
    ) -> Section<'a> {
        let stage = &stages[position];
        let table = &tables[position];
        let draws_it =
            |other: &StageInfo| other.leads() && other.input("model") == Some(&stage.name);
        let subject = Subject {
            stage,
            table,
            retained,
            quality: quality_of(stages, stage).map(|i| (&stages[i], &tables[i])),
            is_diagnosed: stages.iter().any(draws_it),
        };
        let panels = subject.panels();
        let status = stage.axes.len() + 1;
        let has_failed = |row: &[Cell]| row.get(status).is_none_or(|cell| cell.text() != "ok");
        Section {
            stage,
            findings: findings(stage, table),
            is_helper: is_helper(stage, stages, !panels.is_empty()),
            panels,
            table: Excerpt::of(stage, table, |_| true),
            failures: Excerpt::of(stage, table, has_failed),
        }
    }

    /// Readers come for the verdict, the final models and the summaries, in this order.
    pub fn rank(&self) -> impl Ord + use<> {
        let stage = self.stage;
        let is_verdict = stage.leads() && stage.input("model").is_some();
        let is_sweep = stage.nodes > FEW && !stage.reading().has_intervals;
        (
            !is_verdict,
            !stage.leads(),
            self.panels.is_empty(),
            is_sweep,
        )
    }
}

fn is_helper(stage: &StageInfo, stages: &[StageInfo], has_figures: bool) -> bool {
    let mut leaders = stages.iter().filter(|other| other.leads());
    let is_overshadowed = match stage.reading().voice {
        Voice::Leads | Voice::Always => false,
        Voice::Echoes => leaders.any(|leader| leader.inputs == stage.inputs),
        Voice::Aside(_) => leaders.next().is_some(),
    };
    let is_read = stages.iter().any(|other| other.reads(stage));
    is_overshadowed || stage.is_candidate(stages) || !has_figures && is_read
}

/// The `certify` stage that judges the design behind `stage`.
fn quality_of(stages: &[StageInfo], stage: &StageInfo) -> Option<usize> {
    let model = || {
        let name = stage.input("model")?;
        stages.iter().find(|other| other.name == name)
    };
    let design = stage.input("design").or_else(|| model()?.input("design"))?;
    stages.iter().position(|other| {
        let is_certificate = other.reading().figures.contains(&Figure::Certificate);
        is_certificate && other.input("design") == Some(design)
    })
}
