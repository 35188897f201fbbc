//! Writes NumPy's .npz files.

use std::io::{Cursor, Write};

use npyz::{DType, WriterBuilder};

use super::Array;
use crate::error::{At, Result};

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
