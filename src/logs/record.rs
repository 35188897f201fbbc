//! A log's columns, divided into episodes.

use std::collections::HashMap;
use std::ops::Range;

use super::Load;
use crate::error::{Result, ensure};
use crate::io::{self, Labels, Lines, Log, Times, Unread};

/// Consecutive rows of one episode.
#[derive(Debug, Clone)]
pub(super) struct Episode {
    pub rows: Range<usize>,
    /// Its number in the whole file.
    pub number: usize,
    pub label: String,
}

#[derive(Default)]
pub(super) struct Record {
    pub rows: usize,
    pub columns: Vec<Vec<f64>>,
    pub time: Option<Times>,
    pub episodes: Vec<Episode>,
    /// The unit of each column, then of the time.
    pub units: Vec<Option<String>>,
    /// The cells that are no numbers. They are NaN in `columns`.
    pub unread: Vec<Unread>,
    pub notes: Vec<String>,
    /// `None` once rows were merged by their time.
    pub lines: Option<Lines>,
    /// The file's row that each row came from; empty while they are the same.
    pub original: Vec<usize>,
}

impl Record {
    pub fn of(log: Log, keys: &Load) -> Result<Record> {
        let total = log.rows;
        let [from, to] = keys.rows.unwrap_or([0, total]);
        ensure!(to <= total, Data: "`rows` ends at {to}, and the file has {total} rows");
        let mut record = Record {
            rows: total,
            columns: log.columns,
            time: log.time,
            units: log.units,
            unread: log.unread,
            notes: log.notes,
            lines: Some(log.lines),
            ..Default::default()
        };
        let mut episodes = match (keys.label_column(), &keys.episode) {
            (Some(name), _) => record.labelled(name, &log.labels[0]),
            (None, Some(_)) => restarts(record.times()),
            (None, None) => vec![unlabelled(0..total, 0)],
        };
        for episode in &mut episodes {
            episode.rows = episode.rows.start.max(from)..episode.rows.end.min(to);
        }
        episodes.retain(|episode| !episode.rows.is_empty());
        record.episodes = episodes;
        record.gather_episodes();
        Ok(record)
    }

    /// Empty if it has no time.
    pub fn times(&self) -> &[f64] {
        self.time.as_ref().map_or(&[], |time| &time.values)
    }

    pub fn file_row(&self, row: usize) -> usize {
        self.original.get(row).copied().unwrap_or(row)
    }

    /// Where a user finds `row`.
    pub fn place(&self, row: usize) -> String {
        match (&self.lines, &self.time) {
            (Some(lines), _) => lines.place(self.file_row(row)),
            (None, Some(time)) => format!("time {}", time.shown(time.values[row])),
            (None, None) => format!("row {}", self.file_row(row) + 1),
        }
    }

    pub fn is_blank(&self, row: usize) -> bool {
        self.columns.iter().all(|column| io::is_blank(column[row]))
    }

    fn labelled(&mut self, name: &str, labels: &Labels) -> Vec<Episode> {
        let is_empty = |label: &str| label.is_empty() || label.eq_ignore_ascii_case("nan");
        let runs = labels.runs(self.rows);
        let runs: Vec<_> = runs.map(|(rows, i)| (rows, &labels.names[i][..])).collect();
        // Merged cells, and people, write a label on an episode's first row only.
        let is_heading = |pair: &[(Range<usize>, &str)]| match pair {
            [(first, label), (_, below)] => first.len() == 1 && !is_empty(label) && is_empty(below),
            _ => false,
        };
        let fills_down = !runs.is_empty() && runs.chunks(2).all(is_heading);

        let mut numbers: HashMap<&str, usize> = HashMap::new();
        let mut episodes: Vec<Episode> = Vec::new();
        let mut lost = Vec::new();
        for (rows, label) in runs {
            if !is_empty(label) {
                let label = label.strip_suffix(".0").unwrap_or(label);
                let next = numbers.len();
                episodes.push(Episode {
                    rows,
                    number: *numbers.entry(label).or_insert(next),
                    label: label.to_owned(),
                });
            } else if let Some(above) = episodes.last_mut().filter(|_| fills_down) {
                above.rows.end = rows.end;
            } else {
                lost.extend(rows.filter(|&row| !self.is_blank(row)));
            }
        }
        if fills_down {
            let note = format!("took each `{name}` for the rows below it, where it is empty");
            self.notes.push(note);
        } else if let Some(&first) = lost.first() {
            self.notes.push(format!(
                "left out {} row(s) whose episode label `{name}` is empty, the first at {}",
                lost.len(),
                self.place(first)
            ));
        }
        episodes
    }

    /// Where episodes take turns, brings the rows of each together.
    fn gather_episodes(&mut self) {
        if self.episodes.is_sorted_by_key(|episode| episode.number) {
            return;
        }
        self.episodes.sort_by_key(|episode| episode.number);
        let turns = self.episodes.chunk_by(|a, b| a.number == b.number);
        let rows_of = |turns: &[Episode]| turns.iter().flat_map(|turn| turn.rows.clone()).collect();
        let rows = turns.map(rows_of).collect();
        self.episodes.dedup_by_key(|episode| episode.number);
        self.keep(rows);
    }

    /// Keeps these rows of each episode, in this order.
    pub fn keep(&mut self, rows: Vec<Vec<usize>>) {
        let mut start = 0;
        for (episode, rows) in self.episodes.iter_mut().zip(&rows) {
            episode.rows = start..start + rows.len();
            start += rows.len();
        }
        let rows = rows.concat();
        let time = self.time.as_mut().map(|time| &mut time.values);
        for column in self.columns.iter_mut().chain(time) {
            *column = rows.iter().map(|&row| column[row]).collect();
        }
        self.original = rows.iter().map(|&row| self.file_row(row)).collect();
        self.rows = rows.len();
    }
}

fn unlabelled(rows: Range<usize>, number: usize) -> Episode {
    Episode {
        rows,
        number,
        label: number.to_string(),
    }
}

/// An episode for each stretch in which the time does not fall.
fn restarts(times: &[f64]) -> Vec<Episode> {
    let mut episodes = Vec::new();
    let mut start = 0;
    let mut latest = f64::NEG_INFINITY;
    for (row, &time) in times.iter().enumerate().filter(|(_, time)| !time.is_nan()) {
        if time < latest {
            episodes.push(unlabelled(start..row, episodes.len()));
            start = row;
        }
        latest = time;
    }
    episodes.push(unlabelled(start..times.len(), episodes.len()));
    episodes
}
