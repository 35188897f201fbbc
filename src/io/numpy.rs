//! NumPy's .npy and .npz files.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use npyz::{DType, Endianness, TypeChar, TypeStr, WriterBuilder};

use super::arrays::Columns;
use super::{Array, Format};
use crate::error::{At, Result, ensure};

pub(super) fn read(path: &Path, format: Format) -> Result<Columns> {
    let mut columns = Columns::default();
    if format == Format::Npy {
        add(&mut columns, "", &std::fs::read(path).at("reading")?)?;
        return Ok(columns);
    }
    let mut archive = super::check_archive(path)?;
    for i in 0..archive.len() {
        let (mut member, mut bytes) = (archive.by_index(i).at("reading the archive")?, Vec::new());
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        if let Some(name) = name.strip_suffix(".npy") {
            member.read_to_end(&mut bytes).at(name)?;
            add(&mut columns, name, &bytes).at(name)?;
        }
    }
    Ok(columns)
}

/// Adds a numeric array, or the numeric fields of a structured one.
fn add(columns: &mut Columns, name: &str, mut bytes: &[u8]) -> Result<()> {
    // Version 2 of the format declares a header of any length, and the parser would allocate that.
    let declared = bytes
        .get(8..12)
        .filter(|_| bytes[6] > 1)
        .map_or(0, |b| u32::from_le_bytes([b[0], b[1], b[2], b[3]]));
    ensure!(declared as usize <= bytes.len(), "it is cut short");
    let header = npyz::NpyHeader::from_reader(&mut bytes).at("not a NumPy array")?;
    let (shape, dtype): (Vec<usize>, _) = (
        header.shape().iter().map(|&side| side as usize).collect(),
        header.dtype(),
    );
    let Some(stride) = dtype.num_bytes().filter(|&size| size > 0) else {
        return Ok(());
    };
    let length = shape
        .iter()
        .fold(stride, |size, side| size.saturating_mul(*side));
    ensure!(
        length <= bytes.len(),
        "it is cut short: its shape {shape:?} needs {length} bytes"
    );
    let fields = match &dtype {
        DType::Record(fields) => fields
            .iter()
            .map(|field| (field.name.as_str(), &field.dtype))
            .collect(),
        plain => vec![(name, plain)],
    };
    let mut offset = 0;
    for (name, dtype) in fields {
        if let DType::Plain(kind) = dtype
            && let Some(values) = bytes[..length]
                .chunks_exact(stride)
                .map(|item| number(kind, &item[offset..]))
                .collect()
        {
            columns.add(name, &shape, header.order() == npyz::Order::Fortran, values);
        }
        offset += dtype.num_bytes().unwrap_or(0);
    }
    Ok(())
}

fn number(kind: &TypeStr, bytes: &[u8]) -> Option<f64> {
    let (size, mut word) = (
        Some(kind.size_field() as usize).filter(|size| (1..=8).contains(size))?,
        [0; 8],
    );
    word[..size].copy_from_slice(bytes.get(..size)?);
    if kind.endianness() == Endianness::Big {
        word[..size].reverse();
    }
    let (bits, spare) = (u64::from_le_bytes(word), 64 - 8 * size);
    match (kind.type_char(), size) {
        (TypeChar::Float, 8) => Some(f64::from_bits(bits)),
        (TypeChar::Float, 4) => Some(f32::from_bits(bits as u32).into()),
        (TypeChar::Int, _) => Some(((bits << spare) as i64 >> spare) as f64),
        (TypeChar::Uint | TypeChar::Bool, _) => Some(bits as f64),
        _ => None,
    }
}

fn encode<T: npyz::Serialize + ?Sized>(
    kind: &str,
    shape: &[usize],
    items: Vec<&T>,
) -> std::io::Result<Vec<u8>> {
    let (mut bytes, shape) = (
        Vec::new(),
        shape.iter().map(|&side| side as u64).collect::<Vec<_>>(),
    );
    let dtype = DType::Plain(kind.parse().map_err(std::io::Error::other)?);
    let mut writer = npyz::WriteOptions::<T>::new()
        .dtype(dtype)
        .shape(&shape)
        .writer(&mut bytes)
        .begin_nd()?;
    items.into_iter().try_for_each(|item| writer.push(item))?;
    writer.finish().map(|()| bytes)
}

/// An .npz archive that loads without pickle.
pub(crate) fn write(arrays: &[(String, Array)]) -> Result<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let unicode = |texts: &[String], shape: &[usize]| {
        let longest = texts
            .iter()
            .map(|text| text.chars().count())
            .fold(1, usize::max);
        encode::<str>(
            &format!("<U{longest}"),
            shape,
            texts.iter().map(String::as_str).collect(),
        )
    };
    for (name, array) in arrays {
        let bytes = match array {
            Array::Numbers(shape, values) => encode::<f64>("<f8", shape, values.iter().collect()),
            Array::Text(text) => unicode(std::slice::from_ref(text), &[]),
            Array::Texts(texts) => unicode(texts, &[texts.len()]),
        };
        archive
            .start_file(
                format!("{name}.npy"),
                zip::write::SimpleFileOptions::default().large_file(true),
            )
            .at(name)?;
        bytes.and_then(|bytes| archive.write_all(&bytes)).at(name)?;
    }
    Ok(archive.finish().at("closing the archive")?.into_inner())
}
