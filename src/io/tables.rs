//! Tables of cells as Parquet and CSV.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::{At, Result, bail, ensure};
use crate::table::{Cell, Column, Table, Type};

/// The key under which a Parquet file holds its format version.
const VERSION_KEY: &str = "koopflow.format";
const VERSION: &str = "1";

macro_rules! values {
    ($cells:expr, $kind:ident) => {
        $cells.map(|cell| {
            if let Cell::$kind(value) = cell {
                Some(value)
            } else {
                None
            }
        })
    };
}

fn array<'a>(kind: Type, cells: impl Iterator<Item = &'a Cell>) -> ArrayRef {
    let reals = |values: &'a Vec<f64>| values.iter().copied().map(Some);
    match kind {
        Type::Flag => Arc::new(
            values!(cells, Flag)
                .map(Option::<&bool>::copied)
                .collect::<BooleanArray>(),
        ),
        Type::Whole => Arc::new(
            values!(cells, Whole)
                .map(Option::<&i64>::copied)
                .collect::<Int64Array>(),
        ),
        Type::Real => Arc::new(cells.map(Cell::number).collect::<Float64Array>()),
        Type::Text => Arc::new(values!(cells, Text).collect::<StringArray>()),
        Type::Reals => {
            let mut lists = ListBuilder::new(Float64Builder::new());
            lists.extend(values!(cells, Reals).map(|list| list.map(reals)));
            Arc::new(lists.finish())
        }
        Type::Texts => {
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists
                .extend(values!(cells, Texts).map(|list| list.map(|texts| texts.iter().map(Some))));
            Arc::new(lists.finish())
        }
        Type::Rows => {
            let mut lists = ListBuilder::new(ListBuilder::new(Float64Builder::new()));
            lists.extend(
                values!(cells, Rows)
                    .map(|rows| rows.map(|rows| rows.iter().map(|row| Some(reals(row))))),
            );
            Arc::new(lists.finish())
        }
    }
}

/// Rows ready to be written. A short row ends in nulls.
pub(crate) fn batch(columns: &[Column], rows: &[Vec<Cell>]) -> Result<RecordBatch> {
    let column = |(j, column): (usize, &Column)| {
        (
            column.name.clone(),
            array(
                column.kind,
                rows.iter().map(|row| row.get(j).unwrap_or(&Cell::Null)),
            ),
            true,
        )
    };
    RecordBatch::try_from_iter_with_nullable(columns.iter().enumerate().map(column))
        .at("building a table")
}

pub(crate) fn write_parquet(
    file: &mut File,
    columns: &[Column],
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_page_size_limit(32 << 10)
        .set_max_row_group_row_count(Some(1 << 17))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            VERSION_KEY.into(),
            VERSION.to_owned(),
        )]));
    let mut writer = ArrowWriter::try_new(
        file,
        batch(columns, &[])?.schema(),
        Some(properties.build()),
    )
    .at("writing")?;
    for batch in batches {
        writer.write(&batch?).at("writing")?;
    }
    writer.close().map(drop).at("writing")
}

fn kind_of(data_type: &DataType) -> Result<Type> {
    Ok(match data_type {
        DataType::Boolean => Type::Flag,
        DataType::Int64 => Type::Whole,
        DataType::Float64 => Type::Real,
        DataType::Utf8 => Type::Text,
        DataType::List(item) => match kind_of(item.data_type())? {
            Type::Real => Type::Reals,
            Type::Text => Type::Texts,
            Type::Reals => Type::Rows,
            _ => bail!("koopflow writes no column of {data_type}"),
        },
        _ => bail!("koopflow writes no column of {data_type}"),
    })
}

fn cell(array: &dyn Array, kind: Type, row: usize) -> Cell {
    let reals = |list: ArrayRef| list.as_primitive::<Float64Type>().values().to_vec();
    let list = || array.as_list::<i32>().value(row);
    match kind {
        _ if array.is_null(row) => Cell::Null,
        Type::Flag => Cell::Flag(array.as_boolean().value(row)),
        Type::Whole => Cell::Whole(array.as_primitive::<Int64Type>().value(row)),
        Type::Real => Cell::Real(array.as_primitive::<Float64Type>().value(row)),
        Type::Text => Cell::Text(array.as_string::<i32>().value(row).to_owned()),
        Type::Reals => Cell::Reals(reals(list())),
        Type::Texts => Cell::Texts(
            list()
                .as_string::<i32>()
                .iter()
                .flatten()
                .map(String::from)
                .collect(),
        ),
        Type::Rows => Cell::Rows(
            list()
                .as_list::<i32>()
                .iter()
                .flatten()
                .map(reals)
                .collect(),
        ),
    }
}

/// Reads a table that koopflow wrote.
pub(crate) fn read_parquet(path: &Path) -> Result<Table> {
    let read = || {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).at("opening")?)
            .at("not a Parquet file")?;
        let version = builder
            .schema()
            .metadata()
            .get(VERSION_KEY)
            .map_or(VERSION, String::as_str);
        ensure!(
            version == VERSION,
            "it has format {version}, from a later release of koopflow"
        );
        let column = |field: &arrow_schema::FieldRef| {
            Ok(Column::new(field.name(), kind_of(field.data_type())?))
        };
        let mut table = Table {
            columns: builder
                .schema()
                .fields()
                .iter()
                .map(column)
                .collect::<Result<_>>()?,
            rows: Vec::new(),
        };
        for batch in builder.build().at("decoding")? {
            let batch = batch.at("decoding")?;
            let row = |row| {
                batch
                    .columns()
                    .iter()
                    .zip(&table.columns)
                    .map(|(array, column)| cell(array, column.kind, row))
                    .collect()
            };
            table
                .rows
                .extend((0..batch.num_rows()).map(row).collect::<Vec<_>>());
        }
        Ok(table)
    };
    crate::error::guarded(read).at(path.display())
}

/// CSV with numbers in full. Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub(crate) fn write_csv<R: AsRef<[Cell]>>(
    out: impl std::io::Write,
    columns: &[Column],
    rows: impl Iterator<Item = R>,
) -> Result<()> {
    let inert = |text: String| {
        if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
            format!("'{text}")
        } else {
            text
        }
    };
    let text = |cell: &Cell| {
        if matches!(cell, Cell::Text(_) | Cell::Texts(_)) {
            inert(cell.to_string())
        } else {
            cell.to_string()
        }
    };
    let mut writer = csv::Writer::from_writer(out);
    writer
        .write_record(columns.iter().map(|column| inert(column.name.clone())))
        .at("writing")?;
    for row in rows {
        writer
            .write_record(row.as_ref().iter().map(text))
            .at("writing")?;
    }
    writer.flush().at("writing")
}
