//! Writes MAT-files of level 5.

use super::Array;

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
