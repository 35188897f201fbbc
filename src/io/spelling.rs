//! The ways in which one date, time of day or duration is written.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate};

use super::numbers::{Decimal, split_unit};
use super::times::{Clock, DAY, SECOND, Ticks};
use super::units::seconds_in;

/// Dates that may be followed by a time of day in any usual form.
const DATES: &str = "%Y-%m-%d|%d.%m.%y|%d/%m/%y|%m/%d/%y|%d-%b-%y|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|\
    %d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%m-%d-%Y|%d-%B-%Y|%d %B %Y|%B %d, %Y|%B %d %Y|%Y%m%d|%m/%d|%d/%m|%B %d";
/// Stamps that do not end in such a time.
const WHOLE: [&str; 6] = [
    "%a %b %d %H:%M:%S %Y",
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%d_%H%M%S",
    "%Y-%m-%d_%H-%M-%S",
    "%Y-%m-%d-%H:%M:%S%.f",
    "%d.%m.%Y %H.%M.%S",
];
/// For dates with no year: a common one, and a leap year.
pub(super) const YEARS: [i32; 2] = [2001, 2004];

/// What two numbers around a colon are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Pair {
    HoursMinutes,
    MinutesSeconds,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Spelling<'a> {
    /// A number with more digits than a double holds.
    Digits,
    /// A duration or a time of day.
    Elapsed(Pair),
    /// A date in this format, and perhaps a time of day.
    Date(&'a str),
    /// A format for all of the stamp.
    Whole(&'a str),
}

impl Spelling<'_> {
    /// All that are tried where no format is given.
    pub fn known() -> impl Iterator<Item = Spelling<'static>> {
        let elapsed = [Pair::HoursMinutes, Pair::MinutesSeconds].map(Spelling::Elapsed);
        let dates = DATES.split('|').map(Spelling::Date);
        dates.chain(elapsed).chain(WHOLE.map(Spelling::Whole))
    }

    /// The `time_format` that reads `example` in this way.
    pub fn format_for(&self, example: &str) -> String {
        match *self {
            Spelling::Digits => "%s".into(),
            Spelling::Elapsed(Pair::HoursMinutes) => "%H:%M".into(),
            Spelling::Elapsed(Pair::MinutesSeconds) => "%M:%S".into(),
            Spelling::Whole(format) => format.into(),
            Spelling::Date(date) => {
                let clock = split(example).1;
                let half = clock.ends_with(['M', 'm']);
                let hour = if half { "%I" } else { "%H" };
                let noon = if half { " %p" } else { "" };
                match clock.matches(':').count() {
                    0 => date.into(),
                    1 => format!("{date} {hour}:%M{noon}"),
                    _ => format!("{date} {hour}:%M:%S%.f{noon}"),
                }
            }
        }
    }
}

/// Reads stamps in one spelling.
pub(super) struct Reader<'a> {
    spelling: Spelling<'a>,
    items: Vec<Item<'a>>,
    year: i32,
    /// The last date read, which the next stamps nearly always share.
    date: Option<(&'a str, Ticks)>,
}

impl<'a> Reader<'a> {
    pub fn new(spelling: Spelling<'a>, year: i32) -> Self {
        let items = match spelling {
            Spelling::Date(format) | Spelling::Whole(format) => {
                StrftimeItems::new(format).collect()
            }
            _ => Vec::new(),
        };
        Reader {
            spelling,
            items,
            year,
            date: None,
        }
    }

    pub fn read(&mut self, text: &'a str) -> Option<(Ticks, Clock)> {
        match self.spelling {
            Spelling::Digits => Some((exact(text)?, Clock::Numbers)),
            Spelling::Elapsed(pair) => Some((elapsed(text, pair)?, Clock::Elapsed)),
            Spelling::Date(_) => self.dated(text),
            Spelling::Whole(format) => self.whole(text).or_else(|| {
                let next_day = text.replacen("24:00", "00:00", 1);
                match self.whole(&next_day) {
                    Some((ticks, clock)) => Some((ticks + DAY, clock)),
                    None => self.loosely(text, format),
                }
            }),
        }
    }

    fn parsed(&self, text: &str) -> Option<Parsed> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        Some(parsed)
    }

    fn midnight(&self, mut parsed: Parsed) -> Option<Ticks> {
        if parsed.year().is_none() && parsed.year_mod_100().is_none() {
            parsed.set_year(self.year.into()).ok()?;
        }
        let date = parsed.to_naive_date().ok()?;
        let days = (date - NaiveDate::default()).num_days();
        (date.year() >= 1000).then_some(Ticks::from(days) * DAY)
    }

    fn dated(&mut self, text: &'a str) -> Option<(Ticks, Clock)> {
        let (date, time) = split(text);
        let midnight = match self.date {
            Some((known, midnight)) if known == date => midnight,
            _ => self.midnight(self.parsed(date)?)?,
        };
        self.date = Some((date, midnight));
        // Spreadsheets and MATLAB write midnight as the date alone.
        if time.is_empty() {
            return Some((midnight, Clock::Local));
        }
        let (since, offset) = time_of_day(time, Pair::HoursMinutes)?;
        (since <= DAY).then_some(match offset {
            Some(offset) => (midnight + since - offset, Clock::Universal),
            None => (midnight + since, Clock::Local),
        })
    }

    fn whole(&self, text: &str) -> Option<(Ticks, Clock)> {
        let parsed = self.parsed(text)?;
        let fraction = Ticks::from(parsed.nanosecond().unwrap_or(0));
        if let Some(seconds) = parsed.timestamp() {
            return Some((Ticks::from(seconds) * SECOND + fraction, Clock::Universal));
        }
        let or_zero = |field: Option<u32>| Ticks::from(field.unwrap_or(0));
        let hours = 12 * or_zero(parsed.hour_div_12()) + or_zero(parsed.hour_mod_12());
        let seconds = 3600 * hours + 60 * or_zero(parsed.minute()) + or_zero(parsed.second());
        let since = seconds * SECOND + fraction;
        if parsed.day().is_none() && parsed.ordinal().is_none() {
            return Some((since, Clock::Elapsed));
        }
        let offset = parsed.offset();
        let local = self.midnight(parsed)? + since;
        Some(match offset {
            Some(offset) => (local - Ticks::from(offset) * SECOND, Clock::Universal),
            None => (local, Clock::Local),
        })
    }

    /// By the format's date alone, for stamps that leave out midnight or a fraction of zero.
    fn loosely(&self, text: &str, format: &str) -> Option<(Ticks, Clock)> {
        let end = ["%H", "%I", "%T"]
            .iter()
            .find_map(|hour| format.find(hour))?;
        let date = format[..end].trim_end_matches([' ', 'T', ',']);
        Reader::new(Spelling::Date(date), self.year).dated(text)
    }
}

/// What stands before the time of day, and that time.
pub(super) fn split(text: &str) -> (&str, &str) {
    let Some(colon) = text.bytes().position(|byte| byte == b':') else {
        return (text, "");
    };
    let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let date = before.trim_end_matches([' ', 'T', ',', '_', '@']);
    (date, &text[before.len()..])
}

/// Takes the leading digits off `text`, and gives their value and their number.
fn take_digits(text: &mut &[u8]) -> Option<(i64, u32)> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let digits = text.split_off(..count)?;
    let kept = &digits[..count.min(18)];
    let value = kept
        .iter()
        .fold(0, |value, digit| 10 * value + i64::from(digit - b'0'));
    (count > 0).then_some((value, kept.len() as u32))
}

fn billionths((value, places): (i64, u32)) -> Ticks {
    match places {
        ..=9 => (value * 10_i64.pow(9 - places)).into(),
        _ => (value / 10_i64.pow(places - 9)).into(),
    }
}

/// A time such as `8:30:15.5 PM +01:00`, and its offset from UTC. Its first field may be of any
/// size.
fn time_of_day(text: &str, pair: Pair) -> Option<(Ticks, Option<Ticks>)> {
    let mut rest = text.as_bytes();
    let mut fields = [Ticks::from(take_digits(&mut rest)?.0), 0, 0, 0];
    let mut count = 1;
    let mut fraction = None;
    while let [mark @ (b':' | b'.' | b','), after @ ..] = rest
        && fraction.is_none()
    {
        rest = after;
        let digits = take_digits(&mut rest)?;
        // Some loggers put a colon before the milliseconds too.
        if *mark != b':' || count == 3 && digits.1 > 2 {
            fraction = Some(billionths(digits));
        } else if count < 4 && digits.0 <= 60 {
            fields[count] = digits.0.into();
            count += 1;
        } else {
            return None;
        }
    }
    let mut suffix = text[text.len() - rest.len()..].trim_start();
    let half = suffix.get(..2).unwrap_or("");
    let is_afternoon = half.eq_ignore_ascii_case("pm");
    let has_half = is_afternoon || half.eq_ignore_ascii_case("am");
    if has_half {
        fields[0] = fields[0] % 12 + 12 * Ticks::from(is_afternoon);
        suffix = suffix[2..].trim_start();
    }
    let in_minutes = !has_half && (fraction.is_some() || pair == Pair::MinutesSeconds);
    let [a, b, c, d] = fields;
    let seconds = match count {
        1 => return None,
        2 if in_minutes => 60 * a + b,
        2 | 3 => 3600 * a + 60 * b + c,
        _ => 86_400 * a + 3600 * b + 60 * c + d,
    };
    Some((seconds * SECOND + fraction.unwrap_or(0), offset(suffix)?))
}

/// The offset that ends a stamp. An abbreviation such as CST stands for several, so it gives none.
fn offset(text: &str) -> Option<Option<Ticks>> {
    let signed = text.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let name = &text[..text.len() - signed.len()];
    if signed.is_empty() {
        let is_universal = matches!(name, "Z" | "UTC" | "GMT");
        return (name.len() <= 4).then_some(is_universal.then_some(0));
    }
    let mut rest = signed.strip_prefix(['+', '-'])?.as_bytes();
    let (number, places) = take_digits(&mut rest).filter(|digits| digits.1 <= 4)?;
    let minutes = match rest.strip_prefix(b":") {
        Some(mut minutes) => 60 * number + take_digits(&mut minutes)?.0 % 60,
        None if places > 2 => number / 100 * 60 + number % 100,
        None => 60 * number,
    };
    let ends = rest.len() <= 3 || !rest.iter().any(|byte| b",;\t|".contains(byte));
    let sign = if signed.starts_with('-') { -1 } else { 1 };
    ends.then_some(Some(Ticks::from(sign * 60 * minutes) * SECOND))
}

/// A duration: `01:30:00`, `2 days 01:30:00`, `90 min` or `PT1H30M`.
fn elapsed(text: &str, pair: Pair) -> Option<Ticks> {
    let (days, time) = split(text);
    if time.is_empty() {
        if let Some((number, unit)) = split_unit(text) {
            let number = Decimal::Point
                .parse(number)
                .or(Decimal::Comma.parse(number))?;
            let ticks = (number * seconds_in(unit)? * 1e9).round();
            return (ticks.abs() < 1e30).then_some(ticks as Ticks);
        }
        let duration: jiff::SignedDuration =
            text.starts_with("PT").then(|| text.parse().ok())??;
        return Some(duration.as_nanos());
    }
    let since = time_of_day(time, pair)?.0;
    match days {
        "" => Some(since),
        "-" => Some(-since),
        _ => {
            let days = days.trim_end_matches(['+', ' ']);
            let count = ["days", "day", "d", "."]
                .iter()
                .find_map(|word| days.strip_suffix(word))?;
            Some(Ticks::from(count.trim().parse::<i32>().ok()?) * DAY + since)
        }
    }
}

fn exact(text: &str) -> Option<Ticks> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut rest = fraction.as_bytes();
    let fraction = take_digits(&mut rest).filter(|_| rest.is_empty());
    match (whole.parse::<u64>(), fraction) {
        (Ok(whole), Some(fraction)) => Some(Ticks::from(whole) * SECOND + billionths(fraction)),
        _ => {
            let number = Decimal::Point.parse(text).filter(|x| x.abs() < 1e20)?;
            Some((number * 1e9).round() as Ticks)
        }
    }
}

/// Whether a time is a count since 1970 whose last digits a double may lose.
pub(super) fn needs_all_digits(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_plain && whole.len() >= 10 && whole.len() + fraction.len() > 15
}

/// The format of a stamp such as `20260301083000`, whose steps as a number would be wrong.
pub(super) fn compact_format(text: &str) -> Option<&'static str> {
    let format = match text.len() {
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        17 => "%Y%m%d%H%M%S%3f",
        _ => return None,
    };
    let is_recent = text.starts_with("19") || text.starts_with("20");
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let reads = || Reader::new(Spelling::Whole(format), YEARS[1]).read(text);
    (is_recent && is_digits && reads().is_some()).then_some(format)
}

/// Whether it is a date, a time or a duration in a known spelling.
pub(super) fn is_stamp(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let reads = |spelling| Reader::new(spelling, YEARS[1]).read(text).is_some();
    digits >= 1 && text.len() <= 64 && Spelling::known().any(reads)
}
