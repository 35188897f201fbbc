//! Tables of cells as Parquet and CSV.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow_schema::DataType;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::{At, Result, bail, ensure, guarded};
use crate::table::{Cell, Column, Table, Type};

/// The key under which a Parquet file holds its format version.
const VERSION_KEY: &str = "koopflow.format";
const VERSION: &str = "1";
/// A batch that is read has at most about this size.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_ROWS: usize = 1024;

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
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_page_size_limit(32 << 10)
        .set_max_row_group_row_count(Some(1 << 17))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            VERSION_KEY.into(),
            VERSION.to_owned(),
        )]));
    // A matrix goes into the dictionary whole before its limit is looked at, and all in vain.
    for column in columns.iter().filter(|column| column.kind == Type::Rows) {
        let path = [&column.name[..], "list", "item", "list", "item"].map(String::from);
        properties = properties.set_column_dictionary_enabled(path.to_vec().into(), false);
    }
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

/// A table that koopflow wrote, read a batch at a time so that its size does not matter.
pub(crate) struct StoredTable {
    path: PathBuf,
    pub columns: Vec<Column>,
    /// The number of rows in each row group.
    groups: Vec<usize>,
    /// The most rows that are decoded at once.
    batch_rows: usize,
}

fn reader_of(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path).at("opening")?)
        .at("not a Parquet file")
}

impl StoredTable {
    pub fn open(path: &Path) -> Result<StoredTable> {
        guarded(|| StoredTable::of_footer(path)).at(path.display())
    }

    fn of_footer(path: &Path) -> Result<StoredTable> {
        let reader = reader_of(path)?;
        let version = reader.schema().metadata().get(VERSION_KEY);
        let version = version.map_or(VERSION, String::as_str);
        ensure!(
            version == VERSION,
            Format: "it has format {version}, from a later release of koopflow"
        );
        let mut columns = Vec::new();
        for field in reader.schema().fields() {
            columns.push(Column::new(field.name(), kind_of(field.data_type())?));
        }
        let mut groups = Vec::new();
        let mut row_bytes = 1;
        for group in reader.metadata().row_groups() {
            groups.push(group.num_rows() as usize);
            row_bytes = row_bytes.max(group.total_byte_size() / group.num_rows().max(1));
        }
        Ok(StoredTable {
            path: path.to_owned(),
            columns,
            groups,
            batch_rows: (BATCH_BYTES / row_bytes as usize).clamp(1, BATCH_ROWS),
        })
    }

    pub fn row_count(&self) -> usize {
        self.groups.iter().sum()
    }

    /// The `rows` of the `columns`, which must ascend, in batches of at most `most` rows.
    pub fn batches(
        &self,
        rows: Range<usize>,
        columns: impl IntoIterator<Item = usize>,
        most: usize,
    ) -> Result<Batches> {
        let mut first_group = 0;
        let mut offset = rows.start;
        while first_group < self.groups.len() && offset >= self.groups[first_group] {
            offset -= self.groups[first_group];
            first_group += 1;
        }
        let start = || {
            let reader = reader_of(&self.path)?;
            let mask = ProjectionMask::roots(reader.parquet_schema(), columns);
            reader
                .with_projection(mask)
                .with_row_groups((first_group..self.groups.len()).collect())
                .with_offset(offset)
                .with_limit(rows.len())
                .with_batch_size(most.clamp(1, self.batch_rows))
                .build()
                .at("decoding")
        };
        Ok(Batches {
            reader: Some(guarded(start).at(self.path.display())?),
            path: self.path.clone(),
        })
    }

    /// The cells of `rows` in the `columns`, which must ascend.
    pub fn part(&self, rows: Range<usize>, columns: &[usize]) -> Result<StoredRows> {
        Ok(StoredRows {
            batches: self.batches(rows, columns.iter().copied(), BATCH_ROWS)?,
            kinds: columns.iter().map(|&j| self.columns[j].kind).collect(),
            current: Vec::new().into_iter(),
        })
    }

    pub fn rows(&self) -> Result<StoredRows> {
        let columns: Vec<usize> = (0..self.columns.len()).collect();
        self.part(0..self.row_count(), &columns)
    }
}

/// Batches of a stored table. It ends at its first error.
pub(crate) struct Batches {
    reader: Option<ParquetRecordBatchReader>,
    path: PathBuf,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader.as_mut()?;
        let batch = guarded(|| reader.next().transpose().at("decoding"));
        if !matches!(batch, Ok(Some(_))) {
            self.reader = None;
        }
        batch.at(self.path.display()).transpose()
    }
}

/// Rows of a stored table.
pub(crate) struct StoredRows {
    batches: Batches,
    kinds: Vec<Type>,
    current: std::vec::IntoIter<Vec<Cell>>,
}

impl Iterator for StoredRows {
    type Item = Result<Vec<Cell>>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.current.len() == 0 {
            let batch = match self.batches.next()? {
                Ok(batch) => batch,
                Err(error) => return Some(Err(error)),
            };
            let row = |row| {
                let arrays = batch.columns().iter().zip(&self.kinds);
                arrays
                    .map(|(array, &kind)| cell(array, kind, row))
                    .collect()
            };
            let rows: Vec<Vec<Cell>> = (0..batch.num_rows()).map(row).collect();
            self.current = rows.into_iter();
        }
        self.current.next().map(Ok)
    }
}

/// Reads the whole of a table that koopflow wrote.
pub(crate) fn read_parquet(path: &Path) -> Result<Table> {
    let stored = StoredTable::open(path)?;
    Ok(Table {
        rows: stored.rows()?.collect::<Result<_>>()?,
        columns: stored.columns,
    })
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
