//! Cuts one log into episodes and gap-free pieces, and resamples them.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;

use super::load::Load;
use crate::error::{Result, bail, ensure};
use crate::io::Log;
use crate::numerics::{Data, Layout, Piece, statistics};

/// One file's data, with the time that its steps span.
pub(super) struct Part {
    pub data: Data,
    pub span: f64,
    pub steps: usize,
}

/// Stretches of rows, each with its episode's number in the whole file.
type Stretches = Vec<(Range<usize>, usize)>;

pub(super) fn of_log(load: &Load, mut log: Log, layout: Layout) -> Result<Part> {
    let total = log.columns[0].len();
    let [from, to] = load.rows.unwrap_or([0, total]);
    ensure!(
        to <= total,
        "`rows` ends at {to}, and the file has {total} rows"
    );
    let mut stretches = episodes(&log, load.episode.is_some(), from..to);
    // Where episodes take turns, their rows are gathered; `original` then says where each came from.
    let mut original = Vec::new();
    if !stretches.is_sorted_by_key(|stretch| stretch.1) {
        stretches.sort_by_key(|stretch| stretch.1);
        for (rows, _) in &mut stretches {
            original.extend(rows.clone());
            *rows = original.len() - rows.len()..original.len();
        }
        stretches.dedup_by(|later, earlier| {
            (later.1 == earlier.1)
                .then(|| earlier.0.end = later.0.end)
                .is_some()
        });
        log.columns
            .iter_mut()
            .for_each(|column| *column = original.iter().map(|&row| column[row]).collect());
    }
    let place = |row: usize| log.place(original.get(row).copied().unwrap_or(row));

    let name = |j: usize| {
        layout
            .names()
            .chain(&load.next)
            .chain(&load.time)
            .nth(j)
            .map_or("", String::as_str)
    };
    let mut holes = holes(&log.columns);
    for &row in holes
        .iter()
        .filter(|&&row| !original.is_empty() || (from..to).contains(&row))
    {
        if let Some(j) = log
            .columns
            .iter()
            .position(|column| column[row].is_infinite())
        {
            bail!(
                "{}, column `{}`: the value is infinite",
                place(row),
                name(j)
            );
        }
    }
    // A row that lacks only states stays, for the stages that can run through it.
    let states = layout.states.len();
    let incomplete = holes.len();
    let is_empty = |column: &Vec<f64>| column.iter().all(|x| x.is_nan());
    if load.next.is_empty() && load.resample.is_none() && !log.columns.iter().any(is_empty) {
        holes.retain(|&row| {
            log.columns[states..]
                .iter()
                .any(|column| column[row].is_nan())
        });
    }
    let has_holes = holes.len() < incomplete;
    let mut pieces = Vec::new();
    for (rows, episode) in stretches {
        let inside = holes[holes.partition_point(|&hole| hole < rows.start)..]
            .iter()
            .take_while(|&&hole| hole < rows.end);
        let mut start = rows.start;
        for &end in inside.chain([&rows.end]) {
            pieces.extend((end > start).then(|| Piece::new(start, end - start, episode)));
            start = end + 1;
        }
    }
    if pieces.is_empty() {
        let empty = log
            .columns
            .iter()
            .position(|column| total > 0 && column.iter().all(|x| x.is_nan()));
        let cause = empty.map_or(
            "none has a value in every column that is used".into(),
            |j| format!("the column `{}` is empty", name(j)),
        );
        bail!("too few rows: {cause}");
    }
    let (mut span, mut steps) = (0.0, 0);
    if let Some(time) = load.time.as_ref().and(log.columns.last()) {
        pieces = cut_at_gaps(&pieces, time, load, &place)?;
        (span, steps) = pieces.iter().fold((0.0, 0), |(span, steps), p| {
            (
                span + time[p.range().end - 1] - time[p.start],
                steps + p.rows - 1,
            )
        });
    }
    let time = load.time.as_ref().and_then(|_| log.columns.pop());
    let mut data = Data::new(layout, log.columns, pieces);
    data.has_holes = has_holes;
    if !load.next.is_empty() {
        data = pairs(&data, load.episode.is_some());
    } else if let Some(step) = load.resample {
        data = resampled(
            &data,
            |row| {
                time.as_ref()
                    .map_or(row as f64 * load.dt.unwrap_or(1.0), |time| time[row])
            },
            step,
        )?;
    }
    Ok(Part { data, span, steps })
}

fn episodes(log: &Log, labelled: bool, kept: Range<usize>) -> Stretches {
    if !labelled {
        return vec![(kept, 0)];
    }
    let mut numbers: HashMap<String, usize> = HashMap::new();
    let ends = log
        .episodes
        .iter()
        .skip(1)
        .map(|(row, _)| *row)
        .chain([log.columns[0].len()]);
    let named = log
        .episodes
        .iter()
        .zip(ends)
        .filter(|((_, label), _)| !label.is_empty() && !label.eq_ignore_ascii_case("nan"));
    let stretch = |((start, label), end): (&(usize, String), usize)| {
        let next = numbers.len();
        (
            kept.start.max(*start)..kept.end.min(end),
            *numbers
                .entry(label.strip_suffix(".0").unwrap_or(label).to_owned())
                .or_insert(next),
        )
    };
    named
        .map(stretch)
        .filter(|(rows, _)| !rows.is_empty())
        .collect()
}

/// The rows with a value that is not finite, ascending.
fn holes(columns: &[Vec<f64>]) -> Vec<usize> {
    const BLOCK: usize = 1 << 14;
    let of_block = |block: usize| {
        let rows = block * BLOCK..columns[0].len().min((block + 1) * BLOCK);
        let has_hole = |column: &Vec<f64>| {
            crate::simd::vectorized(
                #[inline(always)]
                || {
                    column[rows.clone()]
                        .iter()
                        .fold(false, |any, x| any | !x.is_finite())
                },
            )
        };
        let suspect = if columns.iter().any(has_hole) {
            rows
        } else {
            0..0
        };
        suspect.filter(|&row| columns.iter().any(|column| !column[row].is_finite()))
    };
    (0..columns[0].len().div_ceil(BLOCK))
        .into_par_iter()
        .flat_map_iter(of_block)
        .collect()
}

fn cut_at_gaps(
    pieces: &[Piece],
    time: &[f64],
    load: &Load,
    place: &dyn Fn(usize) -> String,
) -> Result<Vec<Piece>> {
    for (earlier, later) in pieces
        .chunk_by(|a, b| a.origin == b.origin)
        .flat_map(|episode| {
            let rows = episode.iter().flat_map(Piece::range);
            rows.clone().zip(rows.skip(1))
        })
    {
        let advice = "sort the rows, or name an `episode` column if a new run starts here";
        ensure!(
            time[later] >= time[earlier],
            "{}: time runs backwards, from {} to {}; {advice}",
            place(later),
            time[earlier],
            time[later]
        );
    }
    let count: usize = pieces.iter().map(|piece| piece.rows - 1).sum();
    let steps = pieces
        .iter()
        .flat_map(|piece| time[piece.range()].windows(2))
        .map(|pair| pair[1] - pair[0]);
    // Beyond a million steps the median is a sample's; the stride is odd, so that it takes no side in a jitter.
    let median = statistics::median(&mut steps.step_by((count >> 20) | 1).collect::<Vec<_>>());
    ensure!(
        median != 0.0,
        "most rows share their `{}` with the row before; leave `time` out and give `dt`",
        load.time.as_deref().unwrap_or("")
    );
    let longest = (1.5 * median).max(load.resample.unwrap_or(0.0));
    let mut cut = Vec::new();
    for piece in pieces {
        let mut start = piece.start;
        for end in (piece.start + 1..piece.range().end)
            .filter(|&row| time[row] - time[row - 1] > longest)
            .chain([piece.range().end])
        {
            cut.push(Piece {
                start,
                rows: end - start,
                ..*piece
            });
            start = end;
        }
    }
    Ok(cut)
}

/// Turns each row, whose successor stands in the last columns, into a piece of two rows.
fn pairs(data: &Data, labelled: bool) -> Data {
    let (states, width) = (data.layout.states.len(), data.layout.width());
    let rows = || {
        data.pieces().iter().flat_map(|piece| {
            piece
                .range()
                .map(|row| (row, piece.origin.episode as usize))
        })
    };
    let column = |j: usize| {
        rows()
            .flat_map(|(row, _)| {
                [j, if j < states { width + j } else { j }].map(|from| data.columns[from][row])
            })
            .collect()
    };
    let pieces = rows()
        .enumerate()
        .map(|(i, (row, episode))| Piece::new(2 * i, 2, if labelled { episode } else { row }))
        .collect();
    Data::new(
        (*data.layout).clone(),
        (0..width).map(column).collect(),
        pieces,
    )
}

fn resampled(data: &Data, time: impl Fn(usize) -> f64, step: f64) -> Result<Data> {
    let (mut columns, mut pieces) = (vec![Vec::new(); data.layout.width()], Vec::new());
    for piece in data.pieces() {
        let (first, last) = (piece.start, piece.range().end - 1);
        let rows = (((time(last) - time(first)) / step + 1e-6) as usize).saturating_add(1);
        ensure!(
            rows <= 10 * piece.rows,
            "`resample: {step}` is over ten times finer than the log"
        );
        pieces.push(Piece {
            start: columns[0].len(),
            rows,
            ..*piece
        });
        let mut row = first;
        for at in (0..rows).map(|k| time(first) + k as f64 * step) {
            while row < last && time(row + 1) <= at + 1e-9 * step {
                row += 1;
            }
            let next = last.min(row + 1);
            let share = if next > row {
                ((at - time(row)) / (time(next) - time(row))).max(0.0)
            } else {
                0.0
            };
            let held = (row..last)
                .take_while(|&r| time(r) < at + step * (1.0 - 1e-9))
                .map(|r| (r, (time(r + 1).min(at + step) - time(r).max(at)) / step));
            for (j, (out, values)) in columns.iter_mut().zip(data.columns.iter()).enumerate() {
                let change = |to: usize, share: f64| share * (values[to] - values[row]);
                let is_state = j < data.layout.states.len();
                out.push(
                    values[row]
                        + if is_state {
                            change(next, share)
                        } else {
                            held.clone().map(|(r, share)| change(r, share)).sum()
                        },
                );
            }
        }
    }
    Ok(Data::new((*data.layout).clone(), columns, pieces))
}
