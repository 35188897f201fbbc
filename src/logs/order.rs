//! Puts a record's rows in the order of time, with each moment once.

use super::Load;
use super::record::Record;
use crate::error::{Error, Result, error};
use crate::io::Clock;

/// Turns a log that has its newest row first, drops repeated rows, and refuses any other step back.
pub(super) fn tidy(record: &mut Record, keys: &Load) -> Result<()> {
    let times = record.times();
    let rises = |rows: &std::ops::Range<usize>| times[rows.clone()].is_sorted_by(|a, b| a < b);
    if times.is_empty() || record.episodes.iter().all(|episode| rises(&episode.rows)) {
        return Ok(());
    }
    // A solver writes a moment twice, before and after an input changes, so only the states need be
    // the same.
    let compared = match keys.states.len() {
        0 => record.columns.len(),
        states => states,
    };
    let same = |a: usize, b: usize| {
        let same_in =
            |column: &Vec<f64>| column[a] == column[b] || column[a].is_nan() && column[b].is_nan();
        record.columns[..compared].iter().all(same_in)
    };
    let drops_twins = twins_are_repeats(record, &same);

    let mut all = Vec::new();
    let mut repeats = Vec::new();
    let mut is_reversed = false;
    for episode in &record.episodes {
        let mut rows: Vec<usize> = episode.rows.clone().collect();
        if runs_backwards(&times[episode.rows.clone()]) {
            rows.reverse();
            is_reversed = true;
        }
        let mut kept: Vec<usize> = Vec::new();
        // The kept rows that have a time.
        let mut timed: Vec<usize> = Vec::new();
        for row in rows {
            let ends_overlap = repeats
                .last()
                .is_some_and(|last: &usize| last.abs_diff(row) == 1);
            let may_repeat = drops_twins || ends_overlap;
            match timed.last().copied() {
                Some(last) if times[row] < times[last] => {
                    // Exports that overlap repeat a stretch of earlier rows.
                    let start = timed.partition_point(|&other| times[other] < times[row]);
                    let mut twins = timed[start..]
                        .iter()
                        .take_while(|&&o| times[o] == times[row]);
                    if !twins.any(|&twin| same(twin, row)) {
                        return Err(backwards(record, &timed, row));
                    }
                    repeats.push(row);
                    continue;
                }
                Some(last) if may_repeat && times[row] == times[last] && same(last, row) => {
                    repeats.push(row);
                    if record.is_blank(row) || kept.last() != Some(&last) {
                        continue;
                    }
                    kept.pop();
                    timed.pop();
                }
                _ => {}
            }
            kept.push(row);
            if !times[row].is_nan() {
                timed.push(row);
            }
        }
        all.push(kept);
    }
    if is_reversed {
        record
            .notes
            .push("read the rows from last to first, since the newest is first".into());
    }
    if let Some(&first) = repeats.first() {
        let place = record.place(first);
        let count = repeats.len();
        record.notes.push(format!(
            "dropped {count} repeated row(s), the first at {place}"
        ));
    }
    if is_reversed || !repeats.is_empty() {
        record.keep(all);
    }
    Ok(())
}

fn runs_backwards(times: &[f64]) -> bool {
    let falls = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    falls >= 2 && !times.windows(2).any(|pair| pair[1] > pair[0])
}

/// Under rounded stamps, a steady signal gives equal rows with equal times by chance. Is this more
/// than chance?
fn twins_are_repeats(record: &Record, same: &impl Fn(usize, usize) -> bool) -> bool {
    let times = record.times();
    let share_of_same = |at_one_time: bool| {
        let rows = (1..times.len()).filter(|&row| (times[row] == times[row - 1]) == at_one_time);
        let count = rows.clone().count().max(1);
        rows.filter(|&row| same(row - 1, row)).count() as f64 / count as f64
    };
    let twins = share_of_same(true);
    twins == 1.0 || twins > (3.0 * share_of_same(false)).max(0.05)
}

/// `before` are the rows so far, of which the last is later than `row`.
fn backwards(record: &Record, before: &[usize], row: usize) -> Error {
    const HOUR: f64 = 3600.0;
    let time = record
        .time
        .as_ref()
        .map(|time| time.with_values(Vec::new()));
    let time = time.unwrap_or_default();
    let times = record.times();
    let latest = times[before[before.len() - 1]];
    let step = latest - times[before[before.len().saturating_sub(2)]];
    let fall = latest - times[row];
    let is_clock_change =
        time.clock == Clock::Local && fall <= HOUR && HOUR - fall <= (3.0 * step).max(300.0);
    let advice = if is_clock_change {
        "the clocks went back here, so set `time_zone`, such as Europe/Berlin"
    } else {
        "if another signal's readings start here, set `long`; if a new run does, set `episode` to \
         its column, or to the time column; if the rows are out of order, sort them"
    };
    error!(
        Data: "{}: time runs backwards, from {} to {}; {advice}",
        record.place(row),
        time.shown(latest),
        time.shown(times[row])
    )
}
