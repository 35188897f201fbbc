//! A column of date-time stamps to seconds: which spelling reads all of it?

use rayon::prelude::*;

use super::Dialect;
use super::spelling::{self, Pair, Reader, Spelling, YEARS};
use super::times::{Clock, DAY, NO_TIME, SECOND, Ticks, Times};
use crate::error::{Result, bail};

/// The texts of a time column, end to end.
#[derive(Debug, Default)]
pub(super) struct Stamps {
    text: String,
    ends: Vec<usize>,
}

/// The whole column in one spelling.
struct Reading<'a> {
    spelling: Spelling<'a>,
    ticks: Vec<Ticks>,
    clock: Clock,
}

impl Stamps {
    /// Adds a stamp, from its one cell or from a date and a time.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) {
        let start = self.text.len();
        let mut is_whole = true;
        for (i, cell) in cells.into_iter().enumerate() {
            is_whole &= !cell.is_empty();
            if i > 0 {
                // A date may come with a midnight of its own.
                let date = spelling::split(&self.text[start..]).0;
                if !date.is_empty() {
                    self.text.truncate(start + date.len());
                }
                self.text.push(' ');
            }
            self.text.push_str(cell);
        }
        if !is_whole {
            self.text.truncate(start);
        }
        self.ends.push(self.text.len());
    }

    pub fn append(&mut self, later: &Stamps) {
        let offset = self.text.len();
        self.text.push_str(&later.text);
        self.ends.extend(later.ends.iter().map(|end| offset + end));
    }

    pub fn truncate(&mut self, rows: usize) {
        self.ends.truncate(rows);
    }

    fn get(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text[start..self.ends[row]].trim()
    }

    /// The column in one spelling, or the first row that it cannot read.
    fn read<'a>(
        &self,
        spelling: Spelling<'a>,
        first: usize,
        dialect: &Dialect,
    ) -> Result<Reading<'a>, usize> {
        const BLOCK: usize = 1 << 14;
        let in_year = |year: i32| {
            let start = Reader::new(spelling, year).read(self.get(first));
            let (_, clock) = start.ok_or(first)?;
            let mut ticks = vec![NO_TIME; self.ends.len()];
            let unreadable = |(block, ticks): (usize, &mut [Ticks])| {
                let mut reader = Reader::new(spelling, year);
                for (tick, row) in ticks.iter_mut().zip(block * BLOCK..) {
                    match reader.read(self.get(row)) {
                        Some((read, _)) => *tick = read,
                        None if dialect.is_missing(self.get(row)) => {}
                        None => return Some(row),
                    }
                }
                None
            };
            let blocks = ticks.par_chunks_mut(BLOCK).enumerate();
            match blocks.find_map_first(unreadable) {
                Some(row) => Err(row),
                None => Ok(Reading {
                    spelling,
                    ticks,
                    clock,
                }),
            }
        };
        in_year(YEARS[0]).or_else(|_| in_year(YEARS[1]))
    }

    /// Every spelling that reads all the stamps must agree. `place` says where a row is.
    pub fn times(&self, dialect: &Dialect, place: impl Fn(usize) -> String) -> Result<Times> {
        let rows = self.ends.len();
        let Some(first) = (0..rows).find(|&row| !dialect.is_missing(self.get(row))) else {
            return Ok(Times::of_numbers(vec![f64::NAN; rows]));
        };
        // C and Python write the fraction of a second as `.%f`.
        let format = dialect.time_format.as_ref();
        let format = format.map(|format| format.replace(".%f", "%.f"));
        let mut readings = Vec::new();
        let mut furthest = first;
        for spelling in spellings(format.as_deref(), self.get(first)) {
            match self.read(spelling, first, dialect) {
                Ok(reading) => readings.push(reading),
                Err(row) => furthest = furthest.max(row),
            }
        }
        // With day and month mixed up, a log that runs through midnight leaps by a month there.
        if readings.len() > 1 && readings.iter().any(|reading| !reading.leaps()) {
            readings.retain(|reading| !reading.leaps());
        }
        let Some(mut chosen) = readings.pop() else {
            bail!(
                Data: "{}: `{}` is not a time in a known spelling, or not in the column's; set \
                 `time_format`",
                place(furthest),
                self.get(furthest).chars().take(60).collect::<String>()
            );
        };
        for other in &readings {
            let since = |reading: &Reading, row: usize| match reading.ticks[row] {
                NO_TIME => NO_TIME,
                ticks => ticks - reading.ticks[first],
            };
            if let Some(row) = (first..rows).find(|&row| since(other, row) != since(&chosen, row)) {
                let stamp = self.get(row);
                bail!(
                    Data: "{}: the time `{stamp}` is ambiguous; set `time_format` to \"{}\" or \
                     \"{}\"",
                    place(row),
                    other.spelling.format_for(stamp),
                    chosen.spelling.format_for(stamp)
                );
            }
        }
        if chosen.clock == Clock::Elapsed {
            unwind(&mut chosen.ticks);
        }
        Times::of_ticks(chosen.ticks, chosen.clock, dialect)
    }
}

impl Reading<'_> {
    /// Whether two neighbouring dates are weeks apart, in a log that has several rows a day.
    fn leaps(&self) -> bool {
        let known = self.ticks.iter().filter(|&&tick| tick != NO_TIME);
        let mut steps = known.clone().zip(known.skip(1)).map(|(a, b)| b - a);
        let is_daily = steps.clone().all(|step| step % DAY == 0);
        self.clock != Clock::Elapsed && !is_daily && steps.any(|step| step > 27 * DAY)
    }
}

fn spellings<'a>(format: Option<&'a str>, example: &str) -> Vec<Spelling<'a>> {
    match format.or(spelling::compact_format(example)) {
        Some("%H:%M") => vec![Spelling::Elapsed(Pair::HoursMinutes)],
        Some("%M:%S" | "%M:%S%.f") => vec![Spelling::Elapsed(Pair::MinutesSeconds)],
        Some(format) => vec![Spelling::Whole(format)],
        None if spelling::needs_all_digits(example) => vec![Spelling::Digits],
        None => {
            // The two readings of a duration differ only where it has one colon.
            let twin = Spelling::Elapsed(Pair::MinutesSeconds);
            let is_pair = example.matches(':').count() == 1;
            let known = Spelling::known().filter(|spelling| is_pair || *spelling != twin);
            known.collect()
        }
    }
}

/// Carries a clock with no date past midnight, and one with no hours past the hour.
pub(super) fn unwind(ticks: &mut [Ticks]) {
    let mut carried = 0;
    let mut previous: Option<Ticks> = None;
    let mut step = 0;
    for tick in ticks.iter_mut().filter(|tick| **tick != NO_TIME) {
        let written = *tick;
        match previous {
            Some(before) if written > before => step = written - before,
            Some(before) if written < before => {
                let wraps = |period: &Ticks| {
                    let across = written + period - before;
                    before <= *period && across <= (10 * step).min(period / 4)
                };
                carried += [3600 * SECOND, DAY].into_iter().find(wraps).unwrap_or(0);
            }
            _ => {}
        }
        previous = Some(written);
        *tick += carried;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(texts: &[&str], dialect: &Dialect) -> Result<Vec<f64>> {
        let mut stamps = Stamps::default();
        for text in texts {
            stamps.push(text.split('|'));
        }
        Ok(stamps.times(dialect, |row| row.to_string())?.values)
    }

    #[test]
    fn every_spelling_gives_its_step() {
        for (first, second, step) in [
            ("0 days 23:59:59.500000", "1 days 00:00:00", 0.5),
            ("-1 days +23:59:59", "0 days 00:00:00", 1.0),
            ("59:59.5", "60:00.0", 0.5),
            ("0.5 sec", "2 min", 119.5),
            ("PT08H00M00S", "PT08H00M01.5S", 1.5),
            ("10:00:00:250", "10:00:01:000", 0.75),
            ("2026-03-01 23:45", "2026-03-01 24:00", 900.0),
            ("07/01  23:45:00", "07/02  00:00:00", 900.0),
            ("2026-03-01 00:00:00|23:59", "2026-03-02|00:00", 60.0),
            (
                "2026-03-29T01:59:00+01:00",
                "2026-03-29T03:00:00+0200",
                60.0,
            ),
            ("3/14/2026 11:59:59 AM", "3/14/2026 12:00:01 PM", 2.0),
            ("01.03.2026 10:00:00,25", "01.03.2026 10:00:01", 0.75),
            (
                "2026-03-01T00:00:00Z",
                "2026-03-01T00:00:00.000000003Z",
                3e-9,
            ),
            ("1772323200000000001", "1772323200000000004", 3.0),
        ] {
            let found = seconds(&[first, second], &Dialect::default());
            assert_eq!(found, Ok(vec![0.0, step]), "{first}");
        }
    }

    #[test]
    fn minutes_are_told_from_hours_only_by_the_format() {
        let texts = ["59:58", "59:59", "00:00"];
        let refusal = seconds(&texts, &Dialect::default()).unwrap_err();
        assert!(refusal.message().contains("\"%H:%M\" or \"%M:%S\""));
        let dialect = Dialect {
            time_format: Some("%M:%S".into()),
            ..Default::default()
        };
        assert_eq!(seconds(&texts, &dialect), Ok(vec![0.0, 1.0, 2.0]));
    }

    #[test]
    fn a_time_zone_carries_the_log_through_both_clock_changes() {
        let dialect = Dialect {
            time_zone: Some("Europe/Berlin".into()),
            ..Default::default()
        };
        let hours = |day: &str, hours: [u32; 4]| {
            let texts = hours.map(|hour| format!("{day} {hour:02}:00"));
            seconds(&texts.each_ref().map(String::as_str), &dialect).unwrap()
        };
        let even = [0.0, 3600.0, 7200.0, 10_800.0];
        assert_eq!(hours("2025-10-26", [1, 2, 2, 3]), even);
        assert_eq!(hours("2025-03-30", [0, 1, 3, 4]), even);
    }
}
