//! What differs between two results. It holds a few numbers for each row of one stage, and no table.

use std::collections::{HashMap, HashSet};

use super::{AMONG, CODE_CHANGED, few, fingerprint};
use crate::error::Result;
use crate::io::tables::StoredTable;
use crate::results::findings::case_of;
use crate::results::provenance::Provenance;
use crate::results::{Results, StageInfo};
use crate::table::{Cell, Table};

/// The columns that a reader looks at first, in this order.
const HEADLINES: &[&str] = &[
    "status",
    "verdict",
    "grade",
    "diverged",
    "nrmse",
    "rmse",
    "r2",
    "fit",
    "tracking_rmse",
    "lower",
    "upper",
    "mean",
    "spectral_radius",
];
/// Nodes of a stage whose changed settings are spelled out.
const EXPLAINED: usize = 1000;
/// Up to so many changes of a column are all shown; of more, the largest.
const EXAMPLES: usize = 3;

/// The lines of a comparison, in the order in which they are shown.
#[derive(Default)]
struct Report {
    metrics: Vec<String>,
    causes: Vec<String>,
    details: Vec<String>,
}

impl Results {
    /// How `other` differs: the headline metrics of the last stages first, then stages, cases,
    /// parameters and inputs, then the names of the other columns that differ.
    pub fn diff(&self, other: &Results) -> Result<Vec<String>> {
        self.compared(other, false)
    }

    /// Like `diff`, with a line for every column that differs.
    pub fn diff_in_full(&self, other: &Results) -> Result<Vec<String>> {
        self.compared(other, true)
    }

    fn compared(&self, other: &Results, in_full: bool) -> Result<Vec<String>> {
        let mut report = Report::default();
        if self.description.code != other.description.code {
            report.causes.push(CODE_CHANGED.into());
        }
        for name in self.stages().filter(|name| other.stage(name).is_err()) {
            report.causes.push(format!("{name}: removed"));
        }
        for stage in &other.description.stages {
            let Ok(before) = self.stage(&stage.name) else {
                report.causes.push(format!("{}: added", stage.name));
                continue;
            };
            let nodes = NodeChanges::between((self, before), (other, stage))?;
            let causes = few(nodes.causes);
            if !causes.is_empty() {
                report.causes.push(format!("{}: {causes}", stage.name));
            }
            if nodes.tables_differ {
                let old = self.stored_table(&stage.name)?;
                let new = other.stored_table(&stage.name)?;
                Tables::pair(stage, &old, &new)?.describe(in_full, &mut report)?;
            }
        }
        Ok([report.metrics, report.causes, report.details].concat())
    }
}

/// How the nodes of one stage differ.
struct NodeChanges {
    causes: Vec<String>,
    tables_differ: bool,
}

/// One node, as far as a comparison needs it.
#[derive(Clone, Copy)]
struct Outline {
    case: u64,
    settings: u64,
    table: u64,
}

impl Outline {
    fn of(node: &Provenance) -> Outline {
        Outline {
            case: fingerprint(&node.case),
            settings: fingerprint((&node.parameters, &node.seed, &node.files)),
            table: fingerprint((&node.table, &node.status)),
        }
    }
}

fn reads(stage: &StageInfo) -> String {
    let edge = |(edge, source): &(String, String)| format!("{edge}={source}");
    stage.inputs.iter().map(edge).collect::<Vec<_>>().join(" ")
}

impl NodeChanges {
    fn between(
        (old, before): (&Results, &StageInfo),
        (new, after): (&Results, &StageInfo),
    ) -> Result<NodeChanges> {
        let mut earlier = Vec::new();
        for entry in old.entries(before)? {
            earlier.push(Outline::of(&entry?.record));
        }
        earlier.sort_unstable_by_key(|outline| outline.case);

        let mut shared = 0;
        let mut tables_differ = false;
        let mut seen = HashSet::new();
        let mut changed: HashMap<u64, Provenance> = HashMap::new();
        for entry in new.entries(after)? {
            let record = entry?.record;
            let now = Outline::of(&record);
            let Ok(position) = earlier.binary_search_by_key(&now.case, |outline| outline.case)
            else {
                continue;
            };
            let then = earlier[position];
            shared += 1;
            tables_differ |= then.table != now.table;
            let is_wanted = then.settings != now.settings && changed.len() < EXPLAINED;
            if is_wanted && seen.insert((then.settings, now.settings)) {
                changed.insert(now.case, record);
            }
        }

        let mut causes = Vec::new();
        for (count, what) in [(after.nodes, "added"), (before.nodes, "removed")] {
            if count > shared {
                causes.push(format!("{} case(s) {what}", count - shared));
            }
        }
        if before.kind != after.kind {
            causes.push(format!("kind {} -> {}", before.kind, after.kind));
        }
        if before.inputs != after.inputs {
            causes.push(format!("reads {} -> {}", reads(before), reads(after)));
        }
        let mut entries = old.entries(before)?;
        while !changed.is_empty()
            && let Some(entry) = entries.next()
        {
            let then = entry?.record;
            if let Some(now) = changed.remove(&fingerprint(&then.case)) {
                causes.extend(then.changes(&now));
            }
        }
        causes.retain(|cause| cause != CODE_CHANGED);
        Ok(NodeChanges {
            causes,
            tables_differ,
        })
    }
}

/// A cell, as far as a comparison needs it.
#[derive(Clone, Copy)]
enum Mark {
    Number(f64),
    Other(u64),
}

impl Mark {
    fn of(cell: &Cell) -> Mark {
        let other = || Mark::Other(fingerprint(postcard::to_vec(cell).ok()));
        cell.number().map_or_else(other, Mark::Number)
    }

    /// The size of the change, if there is one.
    fn change_to(self, other: Mark) -> Option<f64> {
        match (self, other) {
            (Mark::Number(a), Mark::Number(b)) if a == b || a.is_nan() && b.is_nan() => None,
            (Mark::Number(a), Mark::Number(b)) => Some((a - b).abs()),
            (Mark::Other(a), Mark::Other(b)) if a == b => None,
            _ => Some(0.0),
        }
    }
}

/// The rows in which one column differs.
struct ColumnChange {
    old_column: usize,
    new_column: usize,
    count: usize,
    /// Rows of the new table.
    examples: Vec<usize>,
}

/// A stage's table in both results.
struct Tables<'a> {
    stage: &'a StageInfo,
    old: &'a StoredTable,
    new: &'a StoredTable,
    /// For each new row, the old row of the same case and keys.
    partners: Vec<Option<u32>>,
}

fn position(table: &StoredTable, name: &str) -> Option<usize> {
    table.columns.iter().position(|column| column.name == name)
}

/// For each row, the fingerprint of what tells it from the others.
fn places(stage: &StageInfo, table: &StoredTable) -> Result<impl Iterator<Item = Result<u64>>> {
    let names = stage.axes.iter().chain(&stage.keys);
    let mut columns: Vec<usize> = names.filter_map(|name| position(table, name)).collect();
    columns.sort_unstable();
    columns.dedup();
    let rows = table.part(0..table.row_count(), &columns)?;
    Ok(rows.map(|row| {
        Ok(fingerprint(
            row?.iter().map(Cell::to_string).collect::<Vec<_>>(),
        ))
    }))
}

fn row_at(table: &StoredTable, row: usize) -> Result<Table> {
    let columns: Vec<usize> = (0..table.columns.len()).collect();
    Ok(Table {
        columns: table.columns.clone(),
        rows: table.part(row..row + 1, &columns)?.collect::<Result<_>>()?,
    })
}

impl<'a> Tables<'a> {
    fn pair(stage: &'a StageInfo, old: &'a StoredTable, new: &'a StoredTable) -> Result<Self> {
        let mut earlier = Vec::new();
        for (place, row) in places(stage, old)?.zip(0u32..) {
            earlier.push((place?, row));
        }
        earlier.sort_unstable();
        let mut partners = Vec::new();
        for place in places(stage, new)? {
            let found = earlier.binary_search_by_key(&place?, |(place, _)| *place);
            partners.push(found.ok().map(|i| earlier[i].1));
        }
        Ok(Tables {
            stage,
            old,
            new,
            partners,
        })
    }

    fn change_in(&self, old_column: usize, new_column: usize) -> Result<ColumnChange> {
        let mut earlier = Vec::new();
        for row in self.old.part(0..self.old.row_count(), &[old_column])? {
            earlier.push(Mark::of(&row?[0]));
        }
        let mut change = ColumnChange {
            old_column,
            new_column,
            count: 0,
            examples: Vec::new(),
        };
        let mut largest = (f64::NEG_INFINITY, 0);
        let rows = self.new.part(0..self.new.row_count(), &[new_column])?;
        for (i, (row, partner)) in rows.zip(&self.partners).enumerate() {
            let now = Mark::of(&row?[0]);
            let then = partner.and_then(|partner| earlier.get(partner as usize));
            let Some(size) = then.and_then(|then| then.change_to(now)) else {
                continue;
            };
            change.count += 1;
            if change.count <= EXAMPLES {
                change.examples.push(i);
            }
            if change.count == 1 || size > largest.0 {
                largest = (size, i);
            }
        }
        if change.count > EXAMPLES {
            change.examples = vec![largest.1];
        }
        Ok(change)
    }

    /// As in `0.2 -> 0.1 at degree=2`; nothing for values too long to show.
    fn example(&self, change: &ColumnChange, row: usize) -> Result<Option<String>> {
        let old = row_at(self.old, self.partners[row].unwrap_or(0) as usize)?;
        let new = row_at(self.new, row)?;
        let (Some(old_row), Some(new_row)) = (old.rows.first(), new.rows.first()) else {
            return Ok(None);
        };
        let then = &old_row[change.old_column];
        let now = &new_row[change.new_column];
        let digits = Some(6).filter(|&six| then.display(Some(six)) != now.display(Some(six)));
        let shown = |cell: &Cell| match cell {
            Cell::Null => "none".into(),
            _ => cell.display(digits),
        };
        let values = format!("{} -> {}", shown(then), shown(now));
        let mut place = vec![case_of(self.stage, new_row)];
        for key in &self.stage.keys {
            let label = new.cell(new_row, key);
            if *label != Cell::Null {
                place.push(format!("{key}={label}"));
            }
        }
        place.retain(|part| !part.is_empty());
        let at = if place.is_empty() { "" } else { " at " };
        Ok((values.len() <= 80).then(|| format!("{values}{at}{}", place.join(", "))))
    }

    fn line(&self, change: &ColumnChange) -> Result<String> {
        let mut examples = Vec::new();
        for &row in &change.examples {
            examples.extend(self.example(change, row)?);
        }
        Ok(format!(
            "{}.{}: differs in {} of {} row(s){}{}",
            self.stage.name,
            self.new.columns[change.new_column].name,
            change.count,
            self.partners.iter().flatten().count(),
            if examples.is_empty() { "" } else { ": " },
            examples.join("; ")
        ))
    }

    fn describe(&self, in_full: bool, report: &mut Report) -> Result<()> {
        let stage = &self.stage.name;
        let mut headlines = Vec::new();
        let mut others = Vec::new();
        for (j, column) in self.new.columns.iter().enumerate() {
            let name = column.name.as_str();
            let Some(i) = position(self.old, name).filter(|_| name != "node") else {
                continue;
            };
            let change = self.change_in(i, j)?;
            let rank = HEADLINES.iter().position(|headline| *headline == name);
            match rank.or(self.names_winner(j).then_some(0)) {
                _ if change.count == 0 => {}
                Some(rank) => headlines.push((rank, self.line(&change)?)),
                None if in_full => report.details.push(self.line(&change)?),
                None => others.push(name),
            }
        }
        headlines.sort_by_key(|(rank, _)| *rank);
        // Later stages hold the outcome of a study, so they come first.
        report
            .metrics
            .splice(..0, headlines.into_iter().map(|(_, line)| line));
        if !others.is_empty() {
            report
                .details
                .push(format!("{stage}: also differs in {}", others.join(", ")));
        }
        let old_rows = self.old.row_count();
        let paired = self.partners.iter().flatten().count();
        if paired < old_rows.min(self.partners.len()) {
            report
                .details
                .push(format!("{stage}: {paired} of {old_rows} row(s) remain"));
        }
        Ok(())
    }

    /// Whether a column holds the case that a choice picked. Those come before its score.
    fn names_winner(&self, column: usize) -> bool {
        let is_choice = self.stage.inputs.iter().any(|(edge, _)| edge == AMONG);
        let first = self.stage.axes.len() + 3;
        is_choice && position(self.new, "score").is_some_and(|end| (first..end).contains(&column))
    }
}
