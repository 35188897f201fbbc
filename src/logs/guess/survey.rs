//! Every column of a file, read before anything is known of it.

use super::Hints;
use super::names::Sense;
use crate::error::{Result, ensure};
use crate::io::{self, Dialect, Header, Heading, InputFile, Kind, Labels, Request};

pub(super) struct Series {
    pub name: String,
    pub values: Vec<f64>,
}

/// A column that varies.
pub(super) struct Signal {
    pub name: String,
    /// Where its meaning is read: its name, or that of a file that holds only this signal.
    pub title: String,
    /// As written. Once its blanks are filled, a slow signal would seem to hold levels.
    pub readings: Vec<f64>,
    /// With its blanks filled from above, and NaN between episodes.
    pub values: Vec<f64>,
}

pub(super) struct Survey<'a> {
    pub file: &'a InputFile,
    pub header: Header,
    pub dialect: Dialect,
    pub rows: usize,
    pub numbers: Vec<Series>,
    pub texts: Vec<(String, Labels)>,
    pub stamps: Vec<String>,
    /// The columns that cannot be read, each with the reason.
    pub skipped: Vec<(String, String)>,
}

/// In a file whose arrays differ in length, that of a column that was named, or else of most of the
/// values.
fn common_length(header: &Header, named: &[&str]) -> Option<usize> {
    let length = |name: &&str| header.columns[header.position(name).ok()?].length;
    let lengths = header.columns.iter().filter_map(|column| column.length);
    let mut distinct: Vec<usize> = lengths.clone().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let total = |length: &usize| {
        lengths
            .clone()
            .filter(|other| other == length)
            .sum::<usize>()
    };
    named
        .iter()
        .find_map(length)
        .or(distinct.into_iter().max_by_key(total))
}

impl<'a> Survey<'a> {
    pub fn of(file: &'a InputFile, hints: &Hints) -> Result<Survey<'a>> {
        let named = hints.request();
        let header = io::header(file, &named)?;
        let mut dialect = hints.dialect.clone();
        dialect.sheet = dialect.sheet.or(header.sheet.clone());
        let length = common_length(&header, &named.numbers);

        let mut skipped: Vec<_> = header
            .skipped
            .iter()
            .map(|s| (s.name.clone(), s.reason.clone()))
            .collect();
        let names = header.names();
        let mut usable: Vec<&Heading> = Vec::new();
        for column in header
            .columns
            .iter()
            .filter(|column| !column.name.trim().is_empty())
        {
            let reason = match column.length {
                _ if names.iter().filter(|&name| *name == column.name).count() > 1 => {
                    "several columns have this name".to_owned()
                }
                Some(own) if column.length != length => {
                    format!("it has {own} value(s), unlike the others")
                }
                _ => {
                    usable.push(column);
                    continue;
                }
            };
            skipped.push((column.name.clone(), reason));
        }
        skipped.dedup();
        let of_kind = |kinds: &[Kind]| -> Vec<&str> {
            let columns = usable.iter().filter(|column| kinds.contains(&column.kind));
            columns.map(|column| &column.name[..]).collect()
        };
        // An episode's number may have more digits than a double holds.
        let mut labels = of_kind(&[Kind::Number]);
        labels.retain(|name| Sense::Episode.is_all_of(name));
        labels.extend(of_kind(&[Kind::Text]));
        let request = Request {
            numbers: of_kind(&[Kind::Number, Kind::Empty]),
            labels,
            time: Vec::new(),
            dialect: dialect.clone(),
            lenient: true,
        };
        let reason = |(name, reason): &(String, String)| format!("\n  {name}: {reason}");
        ensure!(
            request.numbers.len() + request.labels.len() > 0,
            Data: "{}: it has no column of numbers{}",
            file.name, skipped.iter().map(reason).collect::<String>()
        );
        let log = io::read(file, &request)?;
        let series = |(name, values): (&&str, Vec<f64>)| Series {
            name: (*name).to_owned(),
            values,
        };
        let text_names = request.labels.iter().map(|&name| name.to_owned());
        Ok(Survey {
            file,
            rows: log.rows,
            numbers: request
                .numbers
                .iter()
                .zip(log.columns)
                .map(series)
                .collect(),
            texts: text_names.zip(log.labels).collect(),
            stamps: of_kind(&[Kind::Stamp])
                .into_iter()
                .map(str::to_owned)
                .collect(),
            skipped,
            dialect,
            header,
        })
    }

    pub fn read_time(&self, names: &[String]) -> Result<io::Times> {
        // The other columns are asked for too, so that the same table and sheet are found.
        let request = Request {
            numbers: self
                .numbers
                .iter()
                .take(2)
                .map(|series| &series.name[..])
                .collect(),
            time: names.iter().map(String::as_str).collect(),
            dialect: self.dialect.clone(),
            lenient: true,
            ..Default::default()
        };
        Ok(io::read(self.file, &request)?.time.unwrap_or_default())
    }
}

/// The steps between a column's readings.
pub(super) fn steps(values: &[f64]) -> Vec<f64> {
    let known = values.iter().filter(|x| x.is_finite());
    known
        .clone()
        .zip(known.skip(1))
        .map(|(a, b)| b - a)
        .collect()
}

/// The share of the values for which this holds; 0 of none.
pub(super) fn share(values: &[f64], holds: impl Fn(f64) -> bool) -> f64 {
    values.iter().filter(|&&value| holds(value)).count() as f64 / values.len().max(1) as f64
}

impl Series {
    /// As labels, if it has only whole numbers.
    pub fn labels(&self) -> Option<Labels> {
        let mut labels = Labels::default();
        for (row, value) in self.values.iter().enumerate() {
            let counts_rows = labels.names.len() > (row / 2).max(10_000);
            if counts_rows || value.is_finite() && value.fract() != 0.0 {
                return None;
            }
            if row == 0 || *value != self.values[row - 1] {
                labels.push(row, &value.to_string());
            }
        }
        Some(labels)
    }
}
