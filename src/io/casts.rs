//! Arrow arrays as numbers, times and labels.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType, UInt64Type,
};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use super::times::{Clock, DAY, NO_TIME, SECOND, Ticks};
use super::{Kind, Labels};
use crate::error::{At, Result, bail};

/// The type of the values, however they are encoded.
pub(super) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        other => other,
    }
}

/// `None` for lists, structs and the like.
pub(super) fn kind_of(data_type: &DataType) -> Option<Kind> {
    use DataType::*;
    match plain(data_type) {
        Null => Some(Kind::Empty),
        Boolean => Some(Kind::Number),
        Binary | LargeBinary | BinaryView | Utf8 | LargeUtf8 | Utf8View => Some(Kind::Text),
        other if other.is_numeric() => Some(Kind::Number),
        other if other.is_temporal() => Some(Kind::Stamp),
        _ => None,
    }
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    arrow_cast::cast(array, to).at(format_args!("it holds {}", array.data_type()))
}

/// Writes the array's values to `out`: times in seconds, nulls as NaN.
pub(super) fn numbers(array: &dyn Array, out: &mut [f64]) -> Result<()> {
    if kind_of(array.data_type()) == Some(Kind::Stamp) {
        for (out, ticks) in out.iter_mut().zip(ticks(array)?) {
            let is_known = ticks != NO_TIME;
            *out = if is_known {
                ticks as f64 / 1e9
            } else {
                f64::NAN
            };
        }
        return Ok(());
    }
    let doubles = cast(array, &DataType::Float64)?;
    out.copy_from_slice(doubles.as_primitive::<Float64Type>().values());
    if let Some(nulls) = doubles.nulls().filter(|nulls| nulls.null_count() > 0) {
        for (out, _) in out.iter_mut().zip(nulls).filter(|(_, valid)| !valid) {
            *out = f64::NAN;
        }
    }
    Ok(())
}

/// The clock of a column that `ticks` reads, or `None` if a double holds its times as well.
pub(super) fn clock_of(data_type: &DataType) -> Option<Clock> {
    use DataType::*;
    match plain(data_type) {
        Int64 | UInt64 | Decimal128(_, 0..=9) => Some(Clock::Numbers),
        Timestamp(_, Some(_)) => Some(Clock::Universal),
        Timestamp(_, None) | Date32 | Date64 => Some(Clock::Local),
        other => other.is_temporal().then_some(Clock::Elapsed),
    }
}

/// Times, with all their digits.
pub(super) fn ticks(array: &dyn Array) -> Result<Vec<Ticks>> {
    use DataType::*;
    fn scaled<T: Into<Ticks>>(values: impl Iterator<Item = Option<T>>, by: Ticks) -> Vec<Ticks> {
        let product = |value: T| value.into().checked_mul(by).filter(|x| x.abs() < 1 << 120);
        let tick = |value: Option<T>| value.and_then(product).unwrap_or(NO_TIME);
        values.map(tick).collect()
    }
    let array = cast(array, plain(array.data_type()))?;
    let each = match array.data_type() {
        UInt64 => return Ok(scaled(array.as_primitive::<UInt64Type>().iter(), SECOND)),
        &Decimal128(_, places @ 0..=9) => {
            let each = SECOND / Ticks::from(10).pow(places as u32);
            return Ok(scaled(array.as_primitive::<Decimal128Type>().iter(), each));
        }
        Interval(_) => return intervals(&array),
        Date32 => DAY,
        Date64 => SECOND / 1000,
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        },
        _ => SECOND,
    };
    let counts = cast(&array, &Int64)?;
    Ok(scaled(counts.as_primitive::<Int64Type>().iter(), each))
}

fn intervals(array: &dyn Array) -> Result<Vec<Ticks>> {
    let intervals = cast(array, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let mut ticks = Vec::new();
    for interval in intervals.as_primitive::<IntervalMonthDayNanoType>() {
        ticks.push(match interval {
            None => NO_TIME,
            Some(span) if span.months != 0 => bail!(Data: "months have no fixed length"),
            Some(span) => Ticks::from(span.days) * DAY + Ticks::from(span.nanoseconds),
        });
    }
    Ok(ticks)
}

pub(super) fn texts(array: &dyn Array) -> Result<StringArray> {
    // Arrow writes a named zone only with a database of its own. The same instant in UTC serves.
    let texts = match plain(array.data_type()) {
        DataType::Timestamp(unit, Some(_)) => {
            let universal = DataType::Timestamp(*unit, Some("+00:00".into()));
            cast(&cast(array, &universal)?, &DataType::Utf8)?
        }
        _ => cast(array, &DataType::Utf8)?,
    };
    Ok(texts.as_string().clone())
}

/// Adds the array, whose first row is `first`, to `labels`. A null is empty.
pub(super) fn label(array: &dyn Array, first: usize, labels: &mut Labels) -> Result<()> {
    /// Text is made only where the value changes.
    fn changes<T: PartialEq>(values: impl Iterator<Item = T>, mut changed: impl FnMut(usize, &T)) {
        let mut last = None;
        for (row, value) in values.enumerate() {
            if last.as_ref() != Some(&value) {
                changed(row, &value);
                last = Some(value);
            }
        }
    }
    let data_type = array.data_type();
    if data_type == &DataType::Int64 && array.null_count() == 0 {
        let values = array.as_primitive::<Int64Type>().values().iter();
        changes(values, |row, value| {
            labels.push(first + row, &value.to_string())
        });
    } else if data_type.is_floating() || data_type.is_integer() && clock_of(data_type).is_none() {
        let mut values = vec![0.0; array.len()];
        numbers(array, &mut values)?;
        changes(values.iter().map(|x| x.to_bits()), |row, _| {
            let text = Some(values[row])
                .filter(|x| !x.is_nan())
                .map(|x| x.to_string());
            labels.push(first + row, &text.unwrap_or_default());
        });
    } else if let Some(coded) = array
        .as_any_dictionary_opt()
        .filter(|d| !d.values().is_empty())
    {
        let names = texts(coded.values())?;
        let keys = coded.normalized_keys().into_iter().enumerate();
        let keys = keys.map(|(row, key)| array.is_valid(row).then_some(key));
        changes(keys, |row, key| {
            labels.push(first + row, key.map_or("", |key| names.value(key).trim()));
        });
    } else {
        changes(texts(array)?.iter(), |row, text| {
            labels.push(first + row, text.unwrap_or("").trim());
        });
    }
    Ok(())
}
