//! Date-time stamps to seconds.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use super::numbers::is_missing;
use crate::error::{Result, bail};

const DATES: [&str; 17] = [
    "%d.%m.%y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%b-%y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%B-%Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%Y%m%d",
];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

fn formats() -> impl Iterator<Item = String> {
    let joined = |date: &'static str| {
        let with = move |time: &'static str| {
            [" ", "T", ", "]
                .into_iter()
                .map(move |between| format!("{date}{between}{time}"))
        };
        TIMES
            .into_iter()
            .flat_map(with)
            .flat_map(|format| [format!("{format} %#z"), format!("{format} UTC"), format])
            .chain([date.to_owned()])
    };
    DATES
        .into_iter()
        .flat_map(joined)
        .chain(TIMES.map(String::from))
}

fn parse(text: &str, format: &str) -> Option<NaiveDateTime> {
    use chrono::Datelike;
    // A comma before the fraction of a second.
    let text = match text.trim().rsplit_once(',') {
        Some((whole, fraction)) if whole.contains(':') => format!("{whole}.{fraction}"),
        _ => text.trim().to_owned(),
    };
    let stamp = DateTime::parse_from_str(&text, format).map(|stamp| stamp.naive_utc());
    let stamp = stamp.or_else(|_| NaiveDateTime::parse_from_str(&text, format));
    // Spreadsheets and MATLAB write midnight as the date alone.
    let date = format
        .split("%H")
        .flat_map(|part| part.split("%I"))
        .next()
        .unwrap_or(format)
        .trim_end_matches([' ', 'T', ',']);
    let stamp = stamp.or_else(|_| {
        NaiveDate::parse_from_str(&text, date).map(|date| date.and_time(NaiveTime::MIN))
    });
    let stamp = stamp.or_else(|_| {
        NaiveTime::parse_from_str(&text, format).map(|time| NaiveDate::default().and_time(time))
    });
    stamp.ok().filter(|stamp| stamp.year() >= 1000)
}

pub(super) fn is_stamp(text: &str) -> bool {
    text.bytes().filter(u8::is_ascii_digit).count() >= 3
        && formats().any(|format| parse(text, &format).is_some())
}

/// Seconds since the first stamp, NaN where there is none. Every spelling that reads all the stamps must
/// agree. `place` says where a row is.
pub(super) fn seconds(
    stamps: &[String],
    format: Option<&str>,
    place: impl Fn(usize) -> String,
) -> Result<Vec<f64>> {
    let Some(first) = stamps.iter().position(|stamp| !is_missing(stamp)) else {
        return Ok(vec![f64::NAN; stamps.len()]);
    };
    let candidates: Vec<String> =
        format.map_or_else(|| formats().collect(), |format| vec![format.to_owned()]);
    let (mut agreed, mut furthest) = (None::<(&str, Vec<f64>)>, first);
    for format in &candidates {
        let Some(start) = parse(&stamps[first], format) else {
            continue;
        };
        let since = |(row, stamp): (usize, &String)| match parse(stamp, format) {
            Some(time) => Ok((time - start).as_seconds_f64()),
            None if is_missing(stamp) => Ok(f64::NAN),
            None => Err(row),
        };
        match (
            stamps
                .iter()
                .enumerate()
                .map(since)
                .collect::<Result<Vec<f64>, usize>>(),
            &agreed,
        ) {
            (Err(row), _) => furthest = furthest.max(row),
            (Ok(times), None) => agreed = Some((format, times)),
            (Ok(times), Some((other, known))) => {
                if let Some(row) =
                    (0..times.len()).find(|&row| times[row].to_bits() != known[row].to_bits())
                {
                    bail!(
                        "{}: the date `{}` is ambiguous; set `time_format` to \"{other}\" or \"{format}\"",
                        place(row),
                        stamps[row]
                    );
                }
            }
        }
    }
    let unreadable = || {
        format!(
            "{}: `{}` is not a time in a known spelling, or not in the column's; set `time_format`",
            place(furthest),
            stamps[furthest]
        )
    };
    agreed
        .map(|(_, times)| times)
        .ok_or_else(|| crate::Error::new(crate::ErrorKind::Data, unreadable()))
}
