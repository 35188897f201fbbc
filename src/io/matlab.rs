//! MAT-files of level 5, which MATLAB writes with `-v6` or `-v7`.

use std::io::Read;
use std::path::Path;

use matfile::NumericData;

use super::arrays::Columns;
use super::{Array, MAX_UNPACKED};
use crate::error::{At, Result, ensure};

const HEADER: usize = 128;
const COMPRESSED: u32 = 15;

pub(super) fn read(path: &Path) -> Result<Columns> {
    let size = path.metadata().at("opening")?.len();
    ensure!(
        size <= MAX_UNPACKED,
        "its {size} bytes are over the limit of {MAX_UNPACKED}"
    );
    let bytes = std::fs::read(path).at("reading")?;
    let advice = "save it again with `save -v7`";
    ensure!(
        !bytes.starts_with(b"MATLAB 7.3"),
        "MAT version 7.3 (HDF5) is not supported; {advice}"
    );
    ensure!(
        bytes.get(HEADER - 4..HEADER) == Some(b"\0\x01IM"),
        "only MAT versions 5 to 7 are supported, and this is none of them; {advice}"
    );
    let (mut rest, mut room) = (&bytes[HEADER..], MAX_UNPACKED);
    while let Some((&[a, b, c, d, e, f, g, h], after)) = rest.split_first_chunk::<8>() {
        let (element, later) =
            after.split_at(after.len().min(u32::from_le_bytes([e, f, g, h]) as usize));
        if u32::from_le_bytes([a, b, c, d]) == COMPRESSED {
            let unpacked = std::io::copy(
                &mut flate2::read::ZlibDecoder::new(element).take(room + 1),
                &mut std::io::sink(),
            )
            .at("unpacking")?;
            ensure!(
                unpacked <= room,
                "it unpacks to over the limit of {MAX_UNPACKED} bytes"
            );
            room -= unpacked;
        }
        rest = later;
    }
    let file = matfile::MatFile::parse(&bytes[..])
        .map_err(|_| crate::error::error!("it is damaged, or holds more than numeric arrays"))?;
    let mut columns = Columns::default();
    for array in file.arrays() {
        macro_rules! real {
            ($($kind:ident),*) => {
                match array.data() {
                    $(NumericData::$kind { real, imag: None } => real.iter().map(|&x| x as f64).collect(),)*
                    _ => continue,
                }
            };
        }
        #[allow(clippy::unnecessary_cast)]
        columns.add(
            array.name(),
            array.size(),
            true,
            real!(
                Double, Single, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64
            ),
        );
    }
    Ok(columns)
}

/// A tagged data element, padded to eight bytes.
fn element(kind: u32, data: &[u8]) -> Vec<u8> {
    [
        &kind.to_le_bytes()[..],
        &(data.len() as u32).to_le_bytes(),
        data,
        &[0; 7][..data.len().next_multiple_of(8) - data.len()],
    ]
    .concat()
}

fn variable(name: &str, array: &Array) -> Vec<u8> {
    let (class, [rows, cols], contents): (u32, _, _) = match array {
        Array::Numbers(shape, values) => {
            let [rows, cols] = [0, 1].map(|i| shape.get(i).copied().unwrap_or(1));
            let by_column = (0..cols)
                .flat_map(|j| (0..rows).flat_map(move |i| values[i * cols + j].to_le_bytes()));
            (6, [rows, cols], element(9, &by_column.collect::<Vec<u8>>()))
        }
        Array::Text(text) => (
            4,
            [1, text.encode_utf16().count()],
            element(
                17,
                &text
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect::<Vec<u8>>(),
            ),
        ),
        Array::Texts(texts) => (
            1,
            [1, texts.len()],
            texts
                .iter()
                .flat_map(|text| variable("", &Array::Text(text.clone())))
                .collect(),
        ),
    };
    let words = |words: [u32; 2]| words.map(u32::to_le_bytes).concat();
    element(
        14,
        &[
            element(6, &words([class, 0])),
            element(5, &words([rows as u32, cols as u32])),
            element(1, name.as_bytes()),
            contents,
        ]
        .concat(),
    )
}

/// A MAT-file of doubles, text, and cell arrays of text.
pub(crate) fn write(arrays: &[(String, Array)]) -> Vec<u8> {
    let mut bytes = format!(
        "{:116}\0\0\0\0\0\0\0\0\0\x01IM",
        "MATLAB 5.0 MAT-file, written by koopflow"
    )
    .into_bytes();
    bytes.extend(
        arrays
            .iter()
            .flat_map(|(name, array)| variable(name, array)),
    );
    bytes
}
