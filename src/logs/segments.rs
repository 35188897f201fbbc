//! Cleans one record, and cuts it into gap-free pieces.

use std::sync::Arc;

use super::extremes::Extremes;
use super::record::Record;
use super::resample::{self, Grid};
use super::{Load, Purpose, order, steps, suspects};
use crate::error::{Result, bail, ensure};
use crate::io;
use crate::numerics::{Data, Piece, Suspect};

/// One record's data.
pub(super) struct Part {
    pub data: Data,
    /// What is left of the record once `data` has its columns. After resampling its times are the
    /// grid's.
    pub record: Record,
    /// The time that the steps within its pieces span, and their number; 0 with no time column.
    pub span: f64,
    pub steps: usize,
}

/// What `clean` found.
pub(super) struct Flaws {
    suspects: Vec<Suspect>,
    /// Whether any cell may lack a value.
    has_holes: bool,
}

/// Orders the rows, and sets faulty readings aside.
pub(super) fn clean(record: &mut Record, keys: &Load) -> Result<Flaws> {
    order::tidy(record, keys)?;
    let mut extremes: Vec<Extremes> = record.columns.iter().map(|c| Extremes::of(c)).collect();
    let is_whole =
        extremes.iter().all(|column| column.is_finite) && Extremes::of(record.times()).is_finite;
    if !is_whole {
        ensure_nothing_infinite(record, keys)?;
        if drop_other_signals_rows(record, keys)? {
            extremes = record.columns.iter().map(|c| Extremes::of(c)).collect();
        }
    }
    let mut suspects = Vec::new();
    if !keys.keep_suspects {
        suspects = suspects::set_aside(record, &extremes, keys);
    }
    Ok(Flaws {
        has_holes: !is_whole || !suspects.is_empty(),
        suspects,
    })
}

fn ensure_nothing_infinite(record: &Record, keys: &Load) -> Result<()> {
    let names = [&keys.signals()[..], keys.time_columns()].concat();
    let columns = record
        .columns
        .iter()
        .map(|column| &column[..])
        .chain([record.times()]);
    for (column, name) in columns.zip(&names) {
        let mut rows = record
            .episodes
            .iter()
            .flat_map(|episode| episode.rows.clone());
        if let Some(row) = rows.find(|&row| column[row].is_infinite()) {
            bail!(Data: "{}, column `{name}`: the value is infinite", record.place(row));
        }
    }
    Ok(())
}

/// Where many rows are blank in every column that is used, they were written for other columns.
/// Says if it dropped any.
fn drop_other_signals_rows(record: &mut Record, keys: &Load) -> Result<bool> {
    let states_are_held = keys.held()?[..keys.states.len()].iter().all(|&held| held);
    let blank = (0..record.rows).filter(|&row| record.is_blank(row)).count();
    // With no inputs, blank rows are also how a prediction is asked for.
    let has_inputs = record.columns.len() > keys.states.len();
    if record.time.is_none() || states_are_held || !has_inputs || 10 * blank < record.rows {
        return Ok(false);
    }
    let mut kept = Vec::new();
    for episode in &record.episodes {
        kept.push(
            episode
                .rows
                .clone()
                .filter(|&row| !record.is_blank(row))
                .collect(),
        );
    }
    record.keep(kept);
    Ok(true)
}

/// Fills the blanks of held columns from above. A bad reading is held too, until a good one comes.
fn hold(record: &mut Record, held: &[bool]) {
    for (column, _) in record
        .columns
        .iter_mut()
        .zip(held)
        .filter(|(_, held)| **held)
    {
        for row in record
            .episodes
            .iter()
            .flat_map(|episode| episode.rows.clone().skip(1))
        {
            if io::is_blank(column[row]) {
                column[row] = column[row - 1];
            }
        }
    }
}

/// Each episode, cut at the rows that lack a value in one of `needed`.
fn between_holes(record: &Record, needed: &[&[f64]]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for episode in &record.episodes {
        let searched = if needed.is_empty() {
            0..0
        } else {
            episode.rows.clone()
        };
        let holes = searched.filter(|&row| needed.iter().any(|column| column[row].is_nan()));
        let mut start = episode.rows.start;
        for end in holes.chain([episode.rows.end]) {
            if end > start {
                pieces.push(Piece::new(start, end - start, episode.number));
            }
            start = end + 1;
        }
    }
    pieces
}

fn ensure_readings(record: &Record, keys: &Load, optional: usize) -> Result<()> {
    let names = [&keys.signals()[..], keys.time_columns()].concat();
    let columns = record
        .columns
        .iter()
        .map(|column| &column[..])
        .chain([record.times()]);
    for (column, name) in columns.zip(&names).skip(optional) {
        ensure!(
            record.rows == 0 || column.iter().any(|x| !x.is_nan()),
            Data: "too few rows: the column `{name}` is empty"
        );
    }
    ensure!(record.rows > 0, Data: "too few rows: it has none");
    ensure!(!record.episodes.is_empty(), Data: "too few rows: none has an episode label");
    Ok(())
}

/// Refuses signals that do not share their rows, of which little but chance would be left.
fn ensure_rows_are_shared(record: &Record, keys: &Load, pieces: &[Piece]) -> Result<()> {
    let states = keys.states.len();
    let kept: usize = pieces.iter().map(|piece| piece.rows).sum();
    let offered: usize = record
        .episodes
        .iter()
        .map(|episode| episode.rows.len())
        .sum();
    let has_state = |row: usize| record.columns[..states].iter().any(|c| !c[row].is_nan());
    let is_measured = states == 0 || pieces.iter().flat_map(Piece::range).any(has_state);
    let is_shredded = kept <= 2 * pieces.len() && 2 * kept <= offered + 1;
    if !pieces.is_empty() && (is_measured && !is_shredded || kept == offered) {
        return Ok(());
    }
    let readings = |j: &usize| record.columns[*j].iter().filter(|x| !x.is_nan()).count();
    let Some(sparsest) = (states..record.columns.len()).min_by_key(readings) else {
        bail!(Data: "too few rows: most have no time");
    };
    bail!(
        Data: "too few rows: `{0}` has a value in {1} of {2}, and hardly ever in the rows of the \
         states; if it is written only when it changes, add `hold: [{0:?}]`; if the signals have \
         times of their own, use `resample`",
        keys.signals()[sparsest], readings(&sparsest), record.rows
    )
}

pub(super) fn part(mut record: Record, keys: &Load, purpose: Purpose) -> Result<Part> {
    if !record.unread.is_empty() {
        return Err(record.unread.swap_remove(0).error);
    }
    let states = keys.states.len();
    ensure_readings(
        &record,
        keys,
        if purpose == Purpose::Prediction {
            states
        } else {
            0
        },
    )?;
    let flaws = clean(&mut record, keys)?;
    hold(&mut record, &keys.held()?);
    if let Some(step) = keys.resample {
        let grid = resample::onto_grid(&record, keys, step, purpose)?;
        return resampled(record, grid, flaws.suspects, keys, purpose);
    }

    // A row that lacks only states stays, for the stages that can run through it.
    let optional = if keys.next.is_empty() { states } else { 0 };
    let mut needed: Vec<&[f64]> = Vec::new();
    if flaws.has_holes {
        needed.extend(record.columns[optional..].iter().map(|column| &column[..]));
        needed.extend(record.time.as_ref().map(|time| &time.values[..]));
    }
    let mut pieces = between_holes(&record, &needed);
    if keys.next.is_empty() {
        ensure_rows_are_shared(&record, keys, &pieces)?;
    }
    ensure!(!pieces.is_empty(), Data: "too few rows: none has a value in every column that is used");
    let mut span = 0.0;
    let mut steps = 0;
    if record.time.is_some() {
        pieces = steps::cut(pieces, &mut record)?;
        for piece in &pieces {
            span = span + record.times()[piece.range().end - 1] - record.times()[piece.start];
            steps += piece.rows - 1;
        }
    }
    let mut data = Data::new(keys.layout(), std::mem::take(&mut record.columns), pieces);
    if keys.next.is_empty() {
        let mut rows = data.pieces().iter().flat_map(Piece::range);
        let has_holes = flaws.has_holes && rows.any(|row| !data.is_complete(row));
        drop(rows);
        data.has_holes = has_holes;
        data.suspects = Arc::new(within(data.pieces(), flaws.suspects));
    } else {
        data = pairs(&data, keys.episode.is_some());
    }
    Ok(Part {
        data,
        record,
        span,
        steps,
    })
}

/// Moves each suspect whose row was cut out to the last row before it that is kept, or else to the
/// first.
fn within(pieces: &[Piece], mut suspects: Vec<Suspect>) -> Vec<Suspect> {
    for suspect in &mut suspects {
        let later = pieces.partition_point(|piece| piece.start <= suspect.row);
        let piece = &pieces[later.saturating_sub(1)];
        suspect.row = suspect.row.clamp(piece.start, piece.range().end - 1);
    }
    suspects
}

fn resampled(
    mut record: Record,
    grid: Grid,
    mut suspects: Vec<Suspect>,
    keys: &Load,
    purpose: Purpose,
) -> Result<Part> {
    ensure!(!grid.pieces.is_empty(), Data: "too few rows: the columns' readings do not overlap in time");
    for suspect in &mut suspects {
        let counted = suspect.row as f64 * keys.dt.unwrap_or(1.0);
        let time = record.times().get(suspect.row).copied().unwrap_or(counted);
        let episode = record
            .episodes
            .partition_point(|episode| episode.rows.end <= suspect.row);
        let number = record
            .episodes
            .get(episode)
            .map_or(u64::MAX, |episode| episode.number as u64);
        let start_of = |piece: usize| grid.pieces.get(piece).map_or(grid.times.len(), |p| p.start);
        let from = start_of(
            grid.pieces
                .partition_point(|piece| piece.origin.episode < number),
        );
        let to = start_of(
            grid.pieces
                .partition_point(|piece| piece.origin.episode <= number),
        );
        suspect.row = from
            + grid.times[from..to]
                .partition_point(|&t| t <= time)
                .saturating_sub(1);
    }
    suspects.sort_by_key(|suspect| suspect.row);
    let mut data = Data::new(keys.layout(), grid.columns, grid.pieces);
    data.has_holes = purpose == Purpose::Prediction;
    data.suspects = Arc::new(suspects);
    record.columns = Vec::new();
    record.time = record.time.map(|time| time.with_values(grid.times));
    record.lines = None;
    Ok(Part {
        data,
        record,
        span: 0.0,
        steps: 0,
    })
}

/// Turns each row, whose successor stands in the last columns, into a piece of two rows.
fn pairs(data: &Data, labelled: bool) -> Data {
    let states = data.layout.states.len();
    let width = data.layout.width();
    let mut columns = vec![Vec::new(); width];
    let mut pieces = Vec::new();
    for piece in data.pieces() {
        for row in piece.range() {
            let episode = if labelled {
                piece.origin.episode as usize
            } else {
                row
            };
            pieces.push(Piece::new(2 * pieces.len(), 2, episode));
            for (j, column) in columns.iter_mut().enumerate() {
                let successor = if j < states { width + j } else { j };
                column.extend([data.columns[j][row], data.columns[successor][row]]);
            }
        }
    }
    Data::new((*data.layout).clone(), columns, pieces)
}
