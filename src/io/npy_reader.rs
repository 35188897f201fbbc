//! Reads NumPy's .npy and .npz files.

use std::io::Read;
use std::path::Path;

use arrow_array::ArrowPrimitiveType;
use arrow_array::types::Float16Type;
use arrow_schema::{DataType, TimeUnit};
use npyz::{DType, Endianness, TimeUnits, TypeChar, TypeStr};

use super::pickle::{self, Scalar};
use super::{Values, Variable, archive};
use crate::error::{At, Result, bail, ensure};

type Half = <Float16Type as ArrowPrimitiveType>::Native;

pub(super) fn read_array(path: &Path) -> Result<Vec<Variable>> {
    variables("", &std::fs::read(path).at("reading")?)
}

pub(super) fn read_archive(path: &Path) -> Result<Vec<Variable>> {
    let mut archive = archive::open(path)?;
    let mut all = Vec::new();
    for i in 0..archive.len() {
        let mut member = archive.by_index(i).at("reading the archive")?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        if let Some(name) = name.strip_suffix(".npy") {
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).at(name)?;
            match variables(name, &bytes) {
                Ok(mut found) => all.append(&mut found),
                Err(reason) => all.push(Variable::unreadable(name, reason.message())),
            }
        }
    }
    Ok(all)
}

/// An array, or the fields of a structured one.
fn variables(name: &str, mut bytes: &[u8]) -> Result<Vec<Variable>> {
    // Version 2 of the format declares a header of any length, and the parser would allocate that.
    if let [_, _, _, _, _, _, 2..=255, _, a, b, c, d, ..] = *bytes {
        let declared = u32::from_le_bytes([a, b, c, d]) as usize;
        ensure!(declared <= bytes.len(), Data: "it is cut short, or is no NumPy array");
    }
    let header = npyz::NpyHeader::from_reader(&mut bytes).at("not a NumPy array")?;
    let shape: Vec<usize> = header.shape().iter().map(|&side| side as usize).collect();
    let count = shape
        .iter()
        .fold(1, |size: usize, side| size.saturating_mul(*side));
    let dtype = header.dtype();
    let fields: Vec<(&str, &DType)> = match &dtype {
        DType::Record(fields) => fields.iter().map(|f| (&f.name[..], &f.dtype)).collect(),
        plain => vec![(name, plain)],
    };
    // An array that holds any Python object is pickled whole, and then always row by row.
    let stride = dtype.num_bytes();
    let values = match stride {
        Some(stride) => packed(&fields, bytes, count, stride)?,
        None => pickled(&fields, bytes, count)?,
    };
    let variable = |((name, _), values): (&(&str, _), Values)| Variable {
        name: (*name).to_owned(),
        shape: shape.clone(),
        column_major: stride.is_some() && header.order() == npyz::Order::Fortran,
        values,
    };
    Ok(fields.iter().zip(values).map(variable).collect())
}

fn packed(
    fields: &[(&str, &DType)],
    bytes: &[u8],
    count: usize,
    stride: usize,
) -> Result<Vec<Values>> {
    let length = count.saturating_mul(stride);
    ensure!(length <= bytes.len(), Data: "it is cut short: its shape needs {length} bytes");
    let mut offset = 0;
    let mut all = Vec::new();
    for (_, dtype) in fields {
        let size = dtype.num_bytes().unwrap_or(0);
        let items = bytes[..length].chunks_exact(stride.max(1));
        let cells = items.map(|item| &item[offset..offset + size]);
        let values = match dtype {
            DType::Plain(kind) => decoded(kind, size, cells),
            _ => None,
        };
        all.push(
            values.unwrap_or_else(|| Values::Unreadable(format!("it holds {}", dtype.descr()))),
        );
        offset += size;
    }
    Ok(all)
}

fn decoded<'a>(
    kind: &TypeStr,
    size: usize,
    cells: impl Iterator<Item = &'a [u8]>,
) -> Option<Values> {
    let is_big = kind.endianness() == Endianness::Big;
    let bits = move |cell: &[u8]| {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        match cell.try_into() {
            _ if is_big => cell.iter().fold(0, append),
            Ok(word) => u64::from_le_bytes(word),
            Err(_) => cell.iter().rev().fold(0, append),
        }
    };
    let spare = 64_usize.saturating_sub(8 * size);
    let signed = move |cell: &[u8]| (bits(cell) << spare) as i64 >> spare;
    let text = |cell: &[u8]| {
        let words = cell.as_chunks::<4>().0.iter();
        let codes = words.map(|word| bits(word)).take_while(|&code| code != 0);
        let letter = |code: u64| char::from_u32(code as u32).unwrap_or('\u{fffd}');
        codes.map(letter).collect()
    };
    let bytes = |cell| {
        String::from_utf8_lossy(cell)
            .trim_end_matches('\0')
            .to_owned()
    };
    Some(match (kind.type_char(), size) {
        (TypeChar::Float, 8) => Values::Numbers(cells.map(bits).map(f64::from_bits).collect()),
        (TypeChar::Float, 4) => Values::Numbers(
            cells
                .map(|c| f32::from_bits(bits(c) as u32).into())
                .collect(),
        ),
        (TypeChar::Float, 2) => Values::Numbers(
            cells
                .map(|c| Half::from_bits(bits(c) as u16).into())
                .collect(),
        ),
        (TypeChar::Int, 8) => Values::Integers(cells.map(|c| signed(c).into()).collect()),
        (TypeChar::Uint, 8) => Values::Integers(cells.map(|c| bits(c).into()).collect()),
        (TypeChar::Int, 1..8) => Values::Numbers(cells.map(|c| signed(c) as f64).collect()),
        (TypeChar::Uint | TypeChar::Bool, 1..8) => {
            Values::Numbers(cells.map(|c| bits(c) as f64).collect())
        }
        (TypeChar::DateTime | TypeChar::TimeDelta, 8) => times(kind, cells.map(signed))?,
        (TypeChar::UnicodeStr, _) => Values::Texts(cells.map(text).collect()),
        (TypeChar::ByteStr, _) => Values::Texts(cells.map(bytes).collect()),
        _ => return None,
    })
}

fn times(kind: &TypeStr, counts: impl Iterator<Item = i64>) -> Option<Values> {
    const NOT_A_TIME: i64 = i64::MIN;
    let (unit, factor) = match kind.time_units()? {
        TimeUnits::Week => (TimeUnit::Second, 604_800),
        TimeUnits::Day => (TimeUnit::Second, 86_400),
        TimeUnits::Hour => (TimeUnit::Second, 3600),
        TimeUnits::Minute => (TimeUnit::Second, 60),
        TimeUnits::Second => (TimeUnit::Second, 1),
        TimeUnits::Millisecond => (TimeUnit::Millisecond, 1),
        TimeUnits::Microsecond => (TimeUnit::Microsecond, 1),
        TimeUnits::Nanosecond => (TimeUnit::Nanosecond, 1),
        _ => return None,
    };
    let data_type = match kind.type_char() {
        TypeChar::DateTime => DataType::Timestamp(unit, None),
        _ => DataType::Duration(unit),
    };
    let counts = counts.map(|count| count.checked_mul(factor).filter(|_| count != NOT_A_TIME));
    Some(Values::Times(counts.collect(), data_type))
}

fn pickled(fields: &[(&str, &DType)], bytes: &[u8], count: usize) -> Result<Vec<Values>> {
    let expected = count.saturating_mul(fields.len());
    let Some(scalars) = pickle::items(bytes).filter(|scalars| scalars.len() == expected) else {
        bail!(Data: "it holds Python objects other than numbers and text");
    };
    let of_field = |(j, (_, dtype)): (usize, &(&str, &DType))| {
        let cells = || scalars.iter().skip(j).step_by(fields.len());
        let integers = cells().map(Scalar::integer).collect::<Option<Vec<i64>>>();
        if let (DType::Plain(kind), Some(counts)) = (dtype, &integers)
            && let Some(times) = times(kind, counts.iter().copied())
        {
            return times;
        }
        let integers =
            integers.map(|all| Values::Integers(all.into_iter().map(i128::from).collect()));
        integers
            .or_else(|| {
                cells()
                    .map(Scalar::number)
                    .collect::<Option<_>>()
                    .map(Values::Numbers)
            })
            .or_else(|| {
                cells()
                    .map(Scalar::text)
                    .collect::<Option<_>>()
                    .map(Values::Texts)
            })
            .unwrap_or_else(|| Values::Unreadable("it holds Python objects".into()))
    };
    Ok(fields.iter().enumerate().map(of_field).collect())
}
