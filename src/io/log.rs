//! The columns that were read from a file.

use std::collections::HashMap;
use std::ops::Range;

use super::{Decimal, Dialect, Times};
use crate::error::Error;

/// The NaN of a reading that is known to be bad. An empty cell may mean "no change"; this never
/// does.
pub(crate) const BAD_READING: f64 = f64::from_bits(0x7ff8_0000_0000_0bad);

/// Whether nothing was written: neither a reading nor a sign that it is bad.
pub(crate) fn is_blank(value: f64) -> bool {
    value.is_nan() && value.to_bits() != BAD_READING.to_bits()
}

/// The requested columns. An empty cell is NaN.
#[derive(Debug, Default)]
pub(crate) struct Log {
    pub rows: usize,
    pub columns: Vec<Vec<f64>>,
    pub time: Option<Times>,
    pub labels: Vec<Labels>,
    /// The unit of each column, then of the time.
    pub units: Vec<Option<String>>,
    /// The cells that a lenient request passed over.
    pub unread: Vec<Unread>,
    /// What the reader decided that a user should know.
    pub notes: Vec<String>,
    pub lines: Lines,
}

impl Log {
    /// Sets aside the numbers that are declared to mean no reading.
    pub(super) fn mark_missing(&mut self, dialect: &Dialect) {
        let words = dialect.missing.iter();
        for code in words.filter_map(|word| Decimal::Point.parse(word)) {
            // A file of single precision holds -999.9 as another number.
            let single = f64::from(code as f32);
            let values = self.columns.iter_mut().flatten();
            for value in values.filter(|value| **value == code || **value == single) {
                *value = BAD_READING;
            }
        }
    }
}

/// A cell that is no number.
#[derive(Debug)]
pub(crate) struct Unread {
    pub row: usize,
    pub column: usize,
    pub text: String,
    pub error: Error,
}

/// Rows of a text file with their line numbers; the rows between follow on line by line.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lines(Vec<(usize, usize)>);

impl Lines {
    /// Where a user finds `row`.
    pub fn place(&self, row: usize) -> String {
        let known = self.0.partition_point(|(first, _)| *first <= row);
        match self.0[..known].last() {
            Some((first, line)) => format!("line {}", line + row - first),
            None => format!("row {}", row + 1),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, row: usize, line: usize) {
        let follows = |&(first, known): &(usize, usize)| known + row - first == line;
        if !self.0.last().is_some_and(follows) {
            self.0.push((row, line));
        }
    }

    pub(super) fn append(&mut self, offset: usize, later: &Lines) {
        for &(row, line) in &later.0 {
            self.push(offset + row, line);
        }
    }
}

/// A column of text, as runs of equal cells.
#[derive(Debug, Clone, Default)]
pub(crate) struct Labels {
    /// The distinct texts, in order of appearance.
    pub names: Vec<String>,
    /// The first row of each run, and the position of its text.
    runs: Vec<(usize, usize)>,
    positions: HashMap<String, usize>,
}

impl Labels {
    /// The rows from `row` on hold `text`.
    pub fn push(&mut self, row: usize, text: &str) {
        let position = match self.positions.get(text) {
            Some(&position) => position,
            None => {
                self.positions.insert(text.to_owned(), self.names.len());
                self.names.push(text.to_owned());
                self.names.len() - 1
            }
        };
        if self.runs.last().is_none_or(|run| run.1 != position) {
            self.runs.push((row, position));
        }
    }

    pub(super) fn append(&mut self, offset: usize, later: &Labels) {
        for &(row, position) in &later.runs {
            self.push(offset + row, &later.names[position]);
        }
    }

    /// Each run among the first `rows` rows, with the position of its text in `names`.
    pub fn runs(&self, rows: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
        let ends = self.runs.iter().skip(1).map(|run| run.0).chain([rows]);
        let runs = self.runs.iter().zip(ends);
        runs.map(move |(&(start, position), end)| (start..end.min(rows), position))
            .filter(|(run, _)| !run.is_empty())
    }

    pub fn at(&self, row: usize) -> &str {
        let known = self.runs.partition_point(|run| run.0 <= row);
        let run = self.runs[..known].last();
        run.map_or("", |run| &self.names[run.1])
    }
}
