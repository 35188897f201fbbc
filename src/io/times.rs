//! A column of times, kept exact until it is counted from its own start.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Dialect;
use crate::error::{At, Result};

/// Billionths of the column's unit. A double would lose the last digits of a stamp.
pub(super) type Ticks = i128;
pub(super) const SECOND: Ticks = 1_000_000_000;
pub(super) const DAY: Ticks = 86_400 * SECOND;
pub(super) const NO_TIME: Ticks = Ticks::MIN;

/// What a column's times count.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Clock {
    /// Bare numbers, in the log's own unit.
    #[default]
    Numbers,
    /// Seconds, from durations or times of day.
    Elapsed,
    /// Seconds, from dates on a clock that may change for the summer.
    Local,
    /// Seconds, from dates with an offset or a time zone.
    Universal,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Times {
    /// Counted from `origin`; NaN where a row has no time.
    pub values: Vec<f64>,
    pub clock: Clock,
    origin: Ticks,
}

impl Times {
    pub fn of_numbers(values: Vec<f64>) -> Times {
        Times {
            values,
            ..Default::default()
        }
    }

    pub(super) fn of_ticks(
        mut ticks: Vec<Ticks>,
        mut clock: Clock,
        dialect: &Dialect,
    ) -> Result<Times> {
        if let (Clock::Local, Some(zone)) = (clock, dialect.zone()?) {
            to_universal(&mut ticks, &zone)?;
            clock = Clock::Universal;
        }
        let origin = ticks.iter().copied().find(|&tick| tick != NO_TIME);
        let origin = origin.unwrap_or(0);
        let since = |&tick: &Ticks| match tick {
            NO_TIME => f64::NAN,
            _ => in_units(tick - origin),
        };
        Ok(Times {
            values: ticks.iter().map(since).collect(),
            clock,
            origin,
        })
    }

    /// The values, counted from the origin of `other`. Equal moments stay equal to the last bit.
    pub fn counted_from(&self, other: &Times) -> Vec<f64> {
        let offset = self.origin - other.origin;
        let recounted = |&value: &f64| match value * 1e9 {
            ticks if offset != 0 && ticks.abs() < 1e36 => in_units(ticks.round() as Ticks + offset),
            _ => value,
        };
        self.values.iter().map(recounted).collect()
    }

    /// Other values on the same clock.
    pub fn with_values(&self, values: Vec<f64>) -> Times {
        Times { values, ..*self }
    }

    /// A value of this column, as a user would look for it.
    pub fn shown(&self, value: f64) -> String {
        let ticks = self.origin.saturating_add((value * 1e9).round() as Ticks);
        match (
            self.clock,
            jiff::Timestamp::from_nanosecond(ticks.clamp(-DAY << 20, DAY << 20)),
        ) {
            (Clock::Universal, Ok(stamp)) => stamp.to_string(),
            (Clock::Local, Ok(stamp)) => Offset::UTC.to_datetime(stamp).to_string(),
            _ => (in_units(self.origin) + value).to_string(),
        }
    }
}

fn in_units(ticks: Ticks) -> f64 {
    match i64::try_from(ticks) {
        Ok(ticks) => ticks as f64 / 1e9,
        Err(_) => (ticks / SECOND) as f64 + (ticks % SECOND) as f64 / 1e9,
    }
}

/// Takes the zone's offset off each stamp. In the hour that comes twice, the order of the rows
/// tells which is meant.
fn to_universal(ticks: &mut [Ticks], zone: &TimeZone) -> Result<()> {
    let mut known: Vec<&mut Ticks> = ticks.iter_mut().filter(|tick| **tick != NO_TIME).collect();
    let count = |holds: fn(Ticks, Ticks) -> bool| {
        let pairs = known.windows(2);
        pairs.filter(|pair| holds(*pair[0], *pair[1])).count()
    };
    let rows_share_stamps = 3 * count(|a, b| a == b) > known.len();
    if count(|a, b| b < a) > count(|a, b| b > a) {
        known.reverse();
    }
    let mut previous = NO_TIME;
    for tick in known {
        let second = i64::try_from(tick.div_euclid(SECOND)).at("the time")?;
        let stamp = jiff::Timestamp::from_second(second).at("the time")?;
        let less = |offset: Offset| *tick - Ticks::from(offset.seconds()) * SECOND;
        let local = Offset::UTC.to_datetime(stamp);
        *tick = match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => less(offset),
            AmbiguousOffset::Gap { before, .. } => less(before),
            AmbiguousOffset::Fold { before, after } => {
                let first = less(before);
                let is_past = first < previous || first == previous && !rows_share_stamps;
                if is_past && less(after) >= previous {
                    less(after)
                } else {
                    first
                }
            }
        };
        previous = *tick;
    }
    Ok(())
}
