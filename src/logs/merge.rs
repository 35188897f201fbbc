//! Reads files into a record: a plain table, a long one with a row for each reading, or several
//! joined.

use std::collections::{HashMap, HashSet};

use super::record::{Episode, Record};
use super::{Join, Load};
use crate::error::{At, Result, bail, ensure, position_of};
use crate::io::{self, BAD_READING, Clock, Header, InputFile, Request, Times, Unread};
use crate::memory::ensure_fits;

/// The record of one file, or of all where they are joined. Cells that are no numbers are left in
/// its `unread`.
pub(super) fn read(keys: &Load, files: &[InputFile], lenient: bool) -> Result<Record> {
    let signals = keys.signals();
    if keys.long.is_some() {
        return long(keys, files, &signals);
    }
    let Some(join) = keys.join else {
        let request = keys.request(&signals);
        let log = io::read(&files[0], &Request { lenient, ..request })?;
        return Record::of(log, keys).at(&files[0].name);
    };
    let headers = files
        .iter()
        .map(|file| io::header(file, &keys.request(&signals)));
    let headers: Vec<Header> = headers.collect::<Result<_>>()?;
    let shares = shares(&headers, &signals).at(super::names_of(files))?;
    match join {
        Join::Time => by_time(keys, files, &shares, lenient),
        Join::Rows => by_rows(keys, files, &headers, &shares, lenient),
    }
}

/// The names by which the columns of joined files go. A name that several files have gains `_1`,
/// `_2`, ....
pub(super) fn joined_names(headers: &[Header]) -> Vec<Vec<String>> {
    let holders = |headers: &[Header], name: &str| {
        let holds = |header: &&Header| header.columns.iter().any(|column| column.name == name);
        headers.iter().filter(holds).count()
    };
    let of_file = |(i, header): (usize, &Header)| {
        let name = |name: String| match holders(headers, &name) {
            1 => name,
            _ => format!("{name}_{}", holders(&headers[..=i], &name)),
        };
        header.names().into_iter().map(name).collect()
    };
    headers.iter().enumerate().map(of_file).collect()
}

/// What one file gives to a joined record.
#[derive(Default, Clone)]
struct Share {
    /// Its own names of the columns.
    names: Vec<String>,
    /// Their positions among the signals.
    signals: Vec<usize>,
}

fn shares(headers: &[Header], signals: &[String]) -> Result<Vec<Share>> {
    let mut owners = Vec::new();
    for (file, header) in headers.iter().enumerate() {
        owners.extend(header.names().into_iter().map(|name| (file, name)));
    }
    let names = joined_names(headers).concat();
    let mut shares = vec![Share::default(); headers.len()];
    for (signal, name) in signals.iter().enumerate() {
        let (file, own) = &owners[position_of("column", name, &names)?];
        shares[*file].names.push(own.clone());
        shares[*file].signals.push(signal);
    }
    Ok(shares)
}

fn by_rows(
    keys: &Load,
    files: &[InputFile],
    headers: &[Header],
    shares: &[Share],
    lenient: bool,
) -> Result<Record> {
    let count = keys.signals().len();
    let mut all = io::Log {
        columns: vec![Vec::new(); count],
        units: vec![None; count + 1],
        ..Default::default()
    };
    // The time and the episode come from the first file that has them.
    let holder = |name: &str| {
        headers
            .iter()
            .position(|header| header.has(name))
            .unwrap_or(0)
    };
    let mut first: Option<&str> = None;
    for (i, (file, share)) in files.iter().zip(shares).enumerate() {
        let mut request = keys.request(&share.names);
        request.lenient = lenient;
        request.time.retain(|name| holder(name) == i);
        request.labels.retain(|name| holder(name) == i);
        if request.numbers.len() + request.time.len() + request.labels.len() == 0 {
            continue;
        }
        let mut log = io::read(file, &request)?;
        if let Some(other) = first.replace(&file.name) {
            ensure!(
                log.rows == all.rows,
                Data: "{} has {} rows and {other} has {}; `join: rows` needs the same rows in each",
                file.name, log.rows, all.rows
            );
        }
        all.rows = log.rows;
        for (j, column) in log.columns.into_iter().enumerate() {
            all.columns[share.signals[j]] = column;
            all.units[share.signals[j]] = log.units[j].take();
        }
        if log.time.is_some() {
            all.time = log.time;
            all.units[count] = log.units.pop().flatten();
        }
        for unread in log.unread {
            let column = share.signals[unread.column];
            all.unread.push(Unread { column, ..unread });
        }
        all.labels.append(&mut log.labels);
        all.notes.append(&mut log.notes);
    }
    Record::of(all, keys).at(super::names_of(files))
}

fn by_time(keys: &Load, files: &[InputFile], shares: &[Share], lenient: bool) -> Result<Record> {
    let mut merger = Merger::new(keys);
    for (file, share) in files.iter().zip(shares) {
        if share.names.is_empty() {
            continue;
        }
        let request = keys.request(&share.names);
        let log = io::read(file, &Request { lenient, ..request })?;
        let mut record = Record::of(log, keys).at(&file.name)?;
        for (j, &signal) in share.signals.iter().enumerate() {
            merger.merged.units[signal] = record.units[j].take();
            let value = |row: usize| Some(record.columns[j][row]).filter(|&x| !io::is_blank(x));
            let reading = |row: usize| Some((signal, value(row)?));
            merger.add(&record, reading).at(&file.name)?;
        }
        for unread in record.unread {
            let column = share.signals[unread.column];
            merger.merged.unread.push(Unread { column, ..unread });
        }
        merger.merged.notes.append(&mut record.notes);
    }
    merger.finish().at(super::names_of(files))
}

fn long(keys: &Load, files: &[InputFile], signals: &[String]) -> Result<Record> {
    let mut logs = Vec::new();
    let mut seen = HashSet::new();
    let mut known = Vec::new();
    for file in files {
        let mut log = io::read(file, &keys.request(&[]))?;
        let names = log.labels.pop().unwrap_or_default();
        known.extend(
            names
                .names
                .iter()
                .filter(|&name| seen.insert(name.clone()))
                .cloned(),
        );
        logs.push((log, names));
    }
    let mut wanted = HashMap::new();
    for (signal, name) in signals.iter().enumerate() {
        let position = position_of("signal", name, &known).at(super::names_of(files))?;
        wanted.insert(&known[position][..], signal);
    }

    let mut merger = Merger::new(keys);
    for (file, (log, names)) in files.iter().zip(logs) {
        let mut signal_at = vec![None; log.rows];
        for (rows, name) in names.runs(log.rows) {
            signal_at[rows].fill(wanted.get(&names.names[name][..]).copied());
        }
        let mut record = Record::of(log, keys).at(&file.name)?;
        // A row with no value says that the signal has none from then on.
        let value = |row: usize| Some(record.columns[0][row]).filter(|x| !x.is_nan());
        let signal = |row: usize| signal_at[record.file_row(row)];
        let reading = |row: usize| Some((signal(row)?, value(row).unwrap_or(BAD_READING)));
        merger.add(&record, reading).at(&file.name)?;
        for unread in record.unread {
            if let Some(column) = signal_at[unread.row] {
                merger.merged.unread.push(Unread { column, ..unread });
            }
        }
        merger.merged.notes.append(&mut record.notes);
    }
    merger.finish().at(super::names_of(files))
}

struct Reading {
    episode: usize,
    time: f64,
    signal: usize,
    value: f64,
}

/// Gives readings that have the same episode and time one row.
struct Merger<'a> {
    keys: &'a Load,
    readings: Vec<Reading>,
    /// Each episode's number, by its label.
    episodes: HashMap<String, usize>,
    /// The first file's clock, from whose origin all are counted.
    clock: Option<Times>,
    merged: Record,
}

impl<'a> Merger<'a> {
    fn new(keys: &'a Load) -> Self {
        Merger {
            keys,
            readings: Vec::new(),
            episodes: HashMap::new(),
            clock: None,
            merged: Record {
                units: vec![None; keys.signals().len() + 1],
                ..Default::default()
            },
        }
    }

    /// `reading` gives a row's signal and value.
    fn add(
        &mut self,
        record: &Record,
        reading: impl Fn(usize) -> Option<(usize, f64)>,
    ) -> Result<()> {
        let Some(own) = &record.time else {
            bail!("merging needs `time`")
        };
        let clock = self
            .clock
            .get_or_insert_with(|| own.with_values(Vec::new()));
        ensure!(
            own.clock == clock.clock,
            Data: "its times are written in another way than the first file's; if only one has \
             an offset, set `time_zone`"
        );
        let times = own.counted_from(clock);
        if let (Some(unit), Some(own)) = (self.merged.units.last_mut(), record.units.last()) {
            unit.clone_from(own);
        }
        for episode in &record.episodes {
            let next = self.episodes.len();
            let number = *self.episodes.entry(episode.label.clone()).or_insert(next);
            for row in episode.rows.clone().filter(|&row| times[row].is_finite()) {
                if let Some((signal, value)) = reading(row) {
                    self.readings.push(Reading {
                        episode: number,
                        time: times[row],
                        signal,
                        value,
                    });
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Record> {
        let clock = self.clock.take().unwrap_or_default();
        let signals = self.keys.signals();
        let held = self.keys.held()?;
        self.readings
            .sort_by(|a, b| a.episode.cmp(&b.episode).then(a.time.total_cmp(&b.time)));
        let same_row = |a: &Reading, b: &Reading| a.episode == b.episode && a.time == b.time;
        let rows = self.readings.chunk_by(same_row).count();
        ensure_fits("the merged table", 8.0 * rows as f64 * signals.len() as f64)?;
        let labels: HashMap<usize, String> = self
            .episodes
            .into_iter()
            .map(|(label, number)| (number, label))
            .collect();

        let mut record = self.merged;
        record.rows = rows;
        record.columns = vec![vec![f64::NAN; rows]; signals.len()];
        let mut times = Vec::with_capacity(rows);
        for (row, readings) in self.readings.chunk_by(same_row).enumerate() {
            let Reading { episode, time, .. } = readings[0];
            times.push(time);
            match record.episodes.last_mut() {
                Some(last) if last.number == episode => last.rows.end = row + 1,
                _ => record.episodes.push(Episode {
                    rows: row..row + 1,
                    number: episode,
                    label: labels[&episode].clone(),
                }),
            }
            for &Reading { signal, value, .. } in readings {
                let cell = &mut record.columns[signal][row];
                if cell.is_nan() || held[signal] {
                    *cell = value;
                } else if *cell != value && !value.is_nan() {
                    let zone = match clock.clock {
                        Clock::Local => ", or set `time_zone` if the clocks went back here",
                        _ => "",
                    };
                    bail!(
                        Data: "`{}` is both {cell} and {value} at time {}; name an `episode` \
                         column if these are different runs or devices{zone}",
                        signals[signal],
                        clock.shown(time)
                    );
                }
            }
        }
        record.time = Some(clock.with_values(times));
        Ok(record)
    }
}
