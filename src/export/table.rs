//! Rows of cells as a file.

use std::path::Path;

use arrow_array::RecordBatch;
use serde_json::Value;

use super::{Format, document};
use crate::error::Result;
use crate::io::{self, tables};
use crate::results::provenance::json_of;
use crate::table::{Cell, Column};

const ROWS_PER_BATCH: usize = 1 << 14;

pub(super) fn write(
    to: &Path,
    columns: &[Column],
    rows: impl Iterator<Item = Vec<Cell>>,
) -> Result<()> {
    match Format::of(to)? {
        Format::Csv => io::write_whole(to, |file| {
            tables::write_csv(std::io::BufWriter::new(file), columns, rows)
        }),
        Format::Parquet => io::write_whole(to, |file| {
            tables::write_parquet(file, columns, batches(columns, rows))
        }),
        _ => {
            let mut lists: Vec<Vec<Value>> = vec![Vec::new(); columns.len()];
            for row in rows {
                for (list, cell) in lists.iter_mut().zip(&row) {
                    list.push(json_of(cell));
                }
            }
            let names = columns.iter().map(|column| column.name.clone());
            let fields = names.zip(lists.into_iter().map(Value::from)).collect();
            document::write(to, &fields, &[])
        }
    }
}

pub(super) fn batches(
    columns: &[Column],
    mut rows: impl Iterator<Item = Vec<Cell>>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    std::iter::from_fn(move || {
        let chunk: Vec<_> = rows.by_ref().take(ROWS_PER_BATCH).collect();
        (!chunk.is_empty()).then(|| tables::batch(columns, &chunk))
    })
}
