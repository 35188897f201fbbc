//! What is asked of a file, and what its header offers.

use super::Decimal;
use super::numbers::is_missing;
use crate::error::{ErrorKind, Result, bail, error, position_of};

/// What a file may not say about itself.
#[derive(Debug, Clone, Default)]
pub(crate) struct Dialect {
    pub decimal: Option<Decimal>,
    pub time_format: Option<String>,
    pub time_zone: Option<String>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
    pub time_axis: Option<usize>,
    /// Further numbers and words that mean no reading.
    pub missing: Vec<String>,
}

impl Dialect {
    /// Refuses an encoding or a time zone that does not exist.
    pub fn check(&self) -> Result<()> {
        self.encoding()?;
        self.zone()?;
        Ok(())
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static encoding_rs::Encoding>> {
        let named = |label: &String| {
            encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                error!("unknown `encoding` `{label}`; examples are windows-1252, utf-16le and shift_jis")
            })
        };
        self.encoding.as_ref().map(named).transpose()
    }

    pub(super) fn zone(&self) -> Result<Option<jiff::tz::TimeZone>> {
        let named = |name: &String| {
            jiff::tz::TimeZone::get(name)
                .map_err(|_| error!("unknown `time_zone` `{name}`; an example is Europe/Berlin"))
        };
        self.time_zone.as_ref().map(named).transpose()
    }

    pub(super) fn declares_missing(&self, cell: &str) -> bool {
        let same = |word: &String| word.trim().eq_ignore_ascii_case(cell.trim());
        self.missing.iter().any(same)
    }

    pub(super) fn is_missing(&self, cell: &str) -> bool {
        is_missing(cell) || self.declares_missing(cell)
    }
}

/// Which columns to read, and how.
#[derive(Debug, Clone, Default)]
pub(crate) struct Request<'a> {
    pub numbers: Vec<&'a str>,
    /// One column of numbers or stamps, or a date column and a time column.
    pub time: Vec<&'a str>,
    /// Columns of any type, as text.
    pub labels: Vec<&'a str>,
    pub dialect: Dialect,
    /// Whether a cell that is no number goes to `Log::unread`, and does not end the reading.
    pub lenient: bool,
}

impl Request<'_> {
    /// The numbers, then the time, then the labels.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let all = self.numbers.iter().chain(&self.time).chain(&self.labels);
        all.copied()
    }

    /// How many of the wanted names are among these.
    pub(super) fn found_in(&self, names: &[String]) -> usize {
        let is_there = |name: &&str| {
            let name = name.trim().to_lowercase();
            names.iter().any(|n| n.trim().to_lowercase() == name)
        };
        self.names().filter(is_there).count()
    }
}

/// What a cell holds, or most cells of a column.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Empty,
    Number,
    /// A date, a time of day or a duration.
    Stamp,
    Text,
}

impl Kind {
    pub(super) fn is_value(self) -> bool {
        matches!(self, Kind::Number | Kind::Stamp)
    }
}

/// A column, as far as the top of the file tells.
#[derive(Debug, Clone, Default)]
pub(crate) struct Heading {
    pub name: String,
    pub kind: Kind,
    pub unit: Option<String>,
    /// Its number of values, in a file whose columns may differ in that.
    pub length: Option<usize>,
}

/// A column or variable that cannot be read.
#[derive(Debug, Clone)]
pub(crate) struct Skipped {
    pub name: String,
    pub reason: String,
}

/// The columns of a file.
#[derive(Debug, Clone, Default)]
pub(crate) struct Header {
    pub columns: Vec<Heading>,
    pub skipped: Vec<Skipped>,
    /// The sheet, in a workbook that has several.
    pub sheet: Option<String>,
}

impl Header {
    pub fn names(&self) -> Vec<String> {
        let names = self.columns.iter().map(|column| column.name.clone());
        names.collect()
    }

    pub fn has(&self, name: &str) -> bool {
        !position_of("column", name, &self.names())
            .is_err_and(|error| error.kind() == ErrorKind::UnknownName)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.position_among(name, &self.names())
    }

    fn position_among(&self, name: &str, names: &[String]) -> Result<usize> {
        let unknown = match position_of("column", name, names) {
            Ok(position) => return Ok(position),
            Err(unknown) => unknown,
        };
        // The columns of a skipped array `x` would have been `x1`, `x.time` and so on.
        let is_part = |skipped: &&Skipped| {
            let rest = name.strip_prefix(skipped.name.as_str());
            rest.is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        if let Some(skipped) = self.skipped.iter().find(is_part) {
            bail!(Data: "`{name}` cannot be read: {}", skipped.reason);
        }
        if names.iter().any(|name| name.contains('\u{fffd}')) {
            bail!(Data: "{unknown}. The header is not valid UTF-8: set `encoding`, such as windows-1252");
        }
        Err(unknown)
    }

    /// The position of each wanted column, or an error that names all that are missing.
    pub fn positions(&self, request: &Request) -> Result<Vec<usize>> {
        let names = self.names();
        let mut positions = Vec::new();
        let mut faults = Vec::new();
        for name in request.names() {
            match self.position_among(name, &names) {
                Ok(position) => positions.push(position),
                Err(fault) => faults.push(fault),
            }
        }
        let messages: Vec<&str> = faults.iter().map(|fault| fault.message()).collect();
        match faults.first() {
            Some(first) => Err(crate::Error::new(first.kind(), messages.join("; "))),
            None => Ok(positions),
        }
    }

    /// The units of the request's numbers, then of its time.
    pub(super) fn units(&self, positions: &[usize], request: &Request) -> Vec<Option<String>> {
        let count = request.numbers.len() + request.time.len().min(1);
        let unit = |&position: &usize| self.columns[position].unit.clone();
        positions[..count].iter().map(unit).collect()
    }
}
