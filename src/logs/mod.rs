//! From logs as they were written to even, clean episodes. It knows nothing of stages or the
//! command line.
//!
//! `merge` reads files into a `Record`, and `segments` cleans and cuts that. `guess` finds the keys
//! for a log that comes with none.

mod extremes;
pub(crate) mod guess;
mod keys;
mod merge;
mod order;
mod prediction;
mod record;
mod resample;
mod segments;
mod steps;
mod suspects;

use rayon::prelude::*;

use crate::error::{At, Result, bail, ensure};
use crate::io::{self, Clock, InputFile};
use crate::numerics::{Data, Layout};
pub(crate) use keys::{Join, Load, Long};
pub(crate) use prediction::{LogRow, ModelLog, read_for_model};
use segments::Part;

/// How far `dt` may be from the mean step of `time`.
const DT_TOLERANCE: f64 = 0.05;
const MAX_NOTES: usize = 12;

/// What the data is for. A prediction needs no readings of the states.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Fitting,
    Prediction,
}

pub(crate) struct Loaded {
    pub data: Data,
    /// What was dropped, set aside or assumed.
    pub notes: Vec<String>,
}

fn names_of(files: &[InputFile]) -> String {
    let names: Vec<&str> = files.iter().take(3).map(|file| &file.name[..]).collect();
    names.join(", ") + if files.len() > 3 { ", ..." } else { "" }
}

/// The files of each record.
fn records<'a>(keys: &Load, files: &'a [InputFile]) -> Vec<&'a [InputFile]> {
    let together = if keys.join.is_some() { files.len() } else { 1 };
    files.chunks(together.max(1)).collect()
}

/// Fails unless the file has the columns that are asked of it.
pub(crate) fn check_header(keys: &Load, file: &InputFile) -> Result<()> {
    let signals = keys.signals();
    let request = keys.request(&signals);
    let header = io::header(file, &request)?;
    if keys.join.is_none() {
        header.positions(&request).at(&file.name)?;
    }
    Ok(())
}

pub(crate) fn load(keys: &Load, files: &[InputFile]) -> Result<Loaded> {
    let records = records(keys, files);
    let part_of = |files: &&[InputFile]| {
        let record = merge::read(keys, files, false)?;
        segments::part(record, keys, Purpose::Fitting).at(names_of(files))
    };
    let parts: Vec<Result<Part>> = records.par_iter().map(part_of).collect();
    let parts: Vec<Part> = parts.into_iter().collect::<Result<_>>()?;
    let layout = layout(keys, &parts, &records)?;

    let mut notes = Vec::new();
    if counts_days(&parts[0]) {
        notes.push(
            "the times look like a spreadsheet's or MATLAB's dates, so `dt` is in days".into(),
        );
    }
    let mut data = Data::default();
    for (source, (part, own)) in parts.into_iter().zip(&records).enumerate() {
        for note in part.record.notes {
            // Files count by their content, so a name must not reach the results.
            let file = format!("file {}: ", source + 1);
            notes.push(if own.len() < files.len() {
                file + &note
            } else {
                note
            });
        }
        match source {
            0 => data = part.data,
            _ => data.append(&part.data, source as u32),
        }
    }
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES..).count();
        notes.push(format!("and {more} more"));
    }
    data.layout = layout.into();
    data.independent = keys.independent;
    data.resolution = keys.resolution()?;
    Ok(Loaded { data, notes })
}

/// Whether bare numbers are serial dates of these decades, whose step is round only in seconds.
fn counts_days(part: &Part) -> bool {
    let is_bare = part
        .record
        .time
        .as_ref()
        .is_some_and(|time| time.clock == Clock::Numbers);
    let is_date =
        |first: &f64| (32_000.0..55_000.0).contains(first) || (725e3..750e3).contains(first);
    let is_whole = |x: f64| x >= 0.99 && (x - x.round()).abs() < 1e-3;
    let step = part.span / part.steps as f64;
    let is_round_in_seconds = step < 0.05 && is_whole(86_400.0 * step) && !is_whole(1e4 * step);
    is_bare && part.record.times().first().is_some_and(is_date) && is_round_in_seconds
}

/// Holds each record's time step against that of the longest.
fn ensure_one_rate(parts: &[Part], records: &[&[InputFile]]) -> Result<()> {
    let step_of = |part: &Part| part.span / part.steps as f64;
    let timed = || parts.iter().zip(records).filter(|(part, _)| part.steps > 0);
    let Some((longest, its_files)) = timed().rev().max_by_key(|(part, _)| part.steps) else {
        return Ok(());
    };
    for (part, files) in timed() {
        ensure!(
            (step_of(part) / step_of(longest) - 1.0).abs() <= steps::RATE_TOLERANCE,
            Data: "{}: its time step is {}, and that of {} is {}; use `resample`",
            names_of(files), steps::shown(step_of(part)),
            names_of(its_files), steps::shown(step_of(longest))
        );
    }
    Ok(())
}

/// The names, with the units that the first record states and the time step that all share.
fn layout(keys: &Load, parts: &[Part], records: &[&[InputFile]]) -> Result<Layout> {
    let mut layout = keys.layout();
    let Some(first) = parts.first().map(|part| &part.record) else {
        bail!("no file is named")
    };
    let mut time_unit = match first.time.as_ref().map(|time| time.clock) {
        None => None,
        Some(Clock::Numbers) => first.units.last().cloned().flatten(),
        Some(_) => Some("s".to_owned()),
    };

    let span: f64 = parts.iter().map(|part| part.span).sum();
    let steps: usize = parts.iter().map(|part| part.steps).sum();
    let mean = (steps > 0).then(|| span / steps as f64);
    ensure_one_rate(parts, records)?;
    if let (Some(dt), Some(mean)) = (keys.dt, mean)
        && (dt / mean - 1.0).abs() > DT_TOLERANCE
    {
        // A time column that states its unit may have its step given in seconds.
        let seconds = time_unit.as_deref().and_then(io::seconds_in).unwrap_or(1.0) * mean;
        ensure!(
            (dt / seconds - 1.0).abs() <= DT_TOLERANCE,
            Data: "{}: `dt` is {dt}, and its time steps by {}; leave `dt` out, or use `resample` \
             for another step",
            names_of(records[0]), steps::shown(mean)
        );
        time_unit = Some("s".to_owned());
    }
    layout.dt = keys.resample.or(keys.dt).or(mean);

    let signals = keys.signals().into_iter().zip(first.units.iter().cloned());
    for (name, unit) in signals.chain(layout.time.clone().map(|name| (name, time_unit))) {
        layout.units.extend(unit.map(|unit| (name, unit)));
    }
    Ok(layout)
}
