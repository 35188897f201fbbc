//! Tables of typed columns: Parquet files, and Arrow batches from any source.

use std::fs::File;
use std::path::Path;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use rayon::prelude::*;

use super::numbers::Notation;
use super::stamps::{self, Stamps};
use super::{
    Decimal, Dialect, Header, Heading, Kind, Labels, Log, Request, Skipped, Times, Unread,
};
use super::{casts, finder, units};
use crate::error::{At, Result, ensure};
use crate::memory::ensure_fits;

const MAX_VALUES: usize = 4_000_000_000;

/// The arrays of one column in one group of rows.
type Arrays<'a> = Box<dyn Iterator<Item = Result<ArrayRef>> + 'a>;

/// The first cells of a column of text, which may well spell numbers or stamps.
fn first_cells(texts: &StringArray) -> impl Iterator<Item = &str> + Clone {
    texts.iter().flatten().take(40)
}

/// The columns that can be read. `sample` are the first rows, if they are at hand.
pub(super) fn header(schema: &Schema, sample: Option<&RecordBatch>) -> Header {
    let mut header = Header::default();
    for (position, field) in schema.fields().iter().enumerate() {
        let name = field.name().clone();
        let Some(mut kind) = casts::kind_of(field.data_type()) else {
            let reason = format!("it holds {}", field.data_type());
            header.skipped.push(Skipped { name, reason });
            continue;
        };
        if let Some(batch) = sample.filter(|_| kind == Kind::Text) {
            let top = batch.column(position).slice(0, batch.num_rows().min(200));
            let texts = casts::texts(&top).unwrap_or_else(|_| StringArray::new_null(0));
            kind = finder::usual_kind(first_cells(&texts));
        }
        header.columns.push(Heading {
            unit: units::unit_in(&name).map(str::to_owned),
            name,
            kind,
            length: None,
        });
    }
    header
}

/// The positions in the schema of the request's columns.
pub(super) fn positions(schema: &Schema, request: &Request) -> Result<Vec<usize>> {
    let fields = schema.fields().iter().enumerate();
    let readable = fields.filter(|(_, field)| casts::kind_of(field.data_type()).is_some());
    let readable: Vec<usize> = readable.map(|(position, _)| position).collect();
    let positions = header(schema, None).positions(request)?;
    Ok(positions.into_iter().map(|i| readable[i]).collect())
}

/// Rows in groups that are decoded apart, a column at a time.
struct Groups<'a> {
    schema: &'a Schema,
    sizes: Vec<usize>,
    decode: &'a (dyn Fn(usize, usize) -> Result<Arrays<'a>> + Sync),
    request: &'a Request<'a>,
}

impl Groups<'_> {
    fn data_type(&self, position: usize) -> &DataType {
        self.schema.field(position).data_type()
    }

    /// Calls `take` with each array of a group's column, and the row of the group where it starts.
    fn each_array(
        &self,
        group: usize,
        position: usize,
        mut take: impl FnMut(&ArrayRef, usize) -> Result<()>,
    ) -> Result<()> {
        let size = self.sizes[group];
        let mut all = || {
            let mut row = 0;
            for array in (self.decode)(group, position)? {
                let array = array?;
                ensure!(row + array.len() <= size, Data: "it has more rows than the file declares");
                take(&array, row)?;
                row += array.len();
            }
            ensure!(row == size, Data: "it has fewer rows than the file declares");
            Ok(())
        };
        let outcome: Result<()> = all();
        outcome.at(format_args!(
            "column `{}`",
            self.schema.field(position).name()
        ))
    }

    fn texts(&self, position: usize) -> Result<Vec<StringArray>> {
        let mut texts = Vec::new();
        for group in 0..self.sizes.len() {
            self.each_array(group, position, |array, _| {
                texts.push(casts::texts(array)?);
                Ok(())
            })?;
        }
        Ok(texts)
    }

    fn numbers(&self, position: usize) -> Result<Vec<f64>> {
        let mut column = vec![0.0; self.sizes.iter().sum()];
        let mut rest = &mut column[..];
        let parts = self
            .sizes
            .iter()
            .filter_map(|&size| rest.split_off_mut(..size));
        let parts: Vec<&mut [f64]> = parts.collect();
        let fill = |(group, part): (usize, &mut [f64])| {
            self.each_array(group, position, |array, row| {
                casts::numbers(array, &mut part[row..row + array.len()])
            })
        };
        let outcomes: Vec<_> = parts.into_par_iter().enumerate().map(fill).collect();
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(column)
    }

    /// The request's column `column`, which may be numbers kept as text.
    fn column(&self, column: usize, position: usize) -> Result<(Vec<f64>, Vec<Unread>)> {
        if casts::kind_of(self.data_type(position)) != Some(Kind::Text) {
            return Ok((self.numbers(position)?, Vec::new()));
        }
        let texts = self.texts(position)?;
        let dialect = &self.request.dialect;
        let top = texts.iter().take(1).flat_map(first_cells);
        let decimal = dialect.decimal.or(Decimal::shown_by(top.clone()));
        let notation = Notation::of(top, decimal);
        let name = self.schema.field(position).name();
        let mut values = Vec::new();
        let mut unread = Vec::new();
        for (row, cell) in texts.iter().flatten().map(|c| c.unwrap_or("")).enumerate() {
            let value = notation.read(cell, dialect);
            match value.at(format_args!("row {}, column `{name}`", row + 1)) {
                Ok(value) => values.push(value),
                Err(error) if self.request.lenient => {
                    values.push(f64::NAN);
                    let text = cell.to_owned();
                    unread.push(Unread {
                        row,
                        column,
                        text,
                        error,
                    });
                }
                Err(error) => return Err(error),
            }
        }
        Ok((values, unread))
    }

    fn labels(&self, position: usize) -> Result<Labels> {
        let of_group = |group: usize| {
            let mut labels = Labels::default();
            let take = |array: &ArrayRef, row| casts::label(array, row, &mut labels);
            self.each_array(group, position, take).map(|()| labels)
        };
        let parts: Vec<_> = (0..self.sizes.len())
            .into_par_iter()
            .map(of_group)
            .collect();
        let mut labels = Labels::default();
        let mut first = 0;
        for (part, size) in parts.into_iter().zip(&self.sizes) {
            labels.append(first, &part?);
            first += size;
        }
        Ok(labels)
    }

    fn time(&self, positions: &[usize], dialect: &Dialect) -> Result<Times> {
        let data_type = self.data_type(positions[0]);
        let is_text = match casts::kind_of(data_type) {
            Some(Kind::Text) => true,
            Some(Kind::Number) => dialect.time_format.is_some(),
            _ => false,
        };
        if is_text || positions.len() > 1 {
            return self.stamps(positions, dialect);
        }
        let Some(clock) = casts::clock_of(data_type) else {
            return self.numbers(positions[0]).map(Times::of_numbers);
        };
        let mut ticks = Vec::new();
        for group in 0..self.sizes.len() {
            self.each_array(group, positions[0], |array, _| {
                ticks.append(&mut casts::ticks(array)?);
                Ok(())
            })?;
        }
        if matches!(
            casts::plain(data_type),
            DataType::Time32(_) | DataType::Time64(_)
        ) {
            stamps::unwind(&mut ticks);
        }
        Times::of_ticks(ticks, clock, dialect)
    }

    fn stamps(&self, positions: &[usize], dialect: &Dialect) -> Result<Times> {
        let columns = positions.iter().map(|&position| self.texts(position));
        let columns: Vec<Vec<StringArray>> = columns.collect::<Result<_>>()?;
        let mut cells: Vec<_> = columns
            .iter()
            .map(|arrays| arrays.iter().flatten())
            .collect();
        let mut stamps = Stamps::default();
        for _ in 0..self.sizes.iter().sum() {
            let row = cells.iter_mut().map(|cells| cells.next().flatten());
            stamps.push(row.map(|cell| cell.unwrap_or("").trim()));
        }
        stamps.times(dialect, |row| format!("row {}", row + 1))
    }

    fn read(&self) -> Result<Log> {
        let request = self.request;
        let positions = positions(self.schema, request)?;
        let rows = self
            .sizes
            .iter()
            .fold(0_usize, |sum, size| sum.saturating_add(*size));
        let values = rows.saturating_mul(positions.len());
        ensure!(
            values <= MAX_VALUES,
            Limit: "its {rows} rows are over the limit of {MAX_VALUES} values"
        );
        ensure_fits("the table", 8.0 * values as f64)?;
        let (numbers, rest) = positions.split_at(request.numbers.len());
        let (time, labels) = rest.split_at(request.time.len());
        let column = |(column, &position): (usize, &usize)| self.column(column, position);
        let columns: Vec<_> = numbers.par_iter().enumerate().map(column).collect();

        let mut log = Log {
            rows,
            ..Default::default()
        };
        for column in columns {
            let (values, mut unread) = column?;
            log.columns.push(values);
            log.unread.append(&mut unread);
        }
        if !time.is_empty() {
            log.time = Some(self.time(time, &request.dialect)?);
        }
        for &position in labels {
            log.labels.push(self.labels(position)?);
        }
        for &position in numbers.iter().chain(time.first()) {
            let unit = units::unit_in(self.schema.field(position).name());
            log.units.push(unit.map(str::to_owned));
        }
        Ok(log)
    }
}

pub(super) fn read_batches(
    schema: &Schema,
    batches: &[RecordBatch],
    request: &Request,
) -> Result<Log> {
    let decode = |group: usize, position: usize| -> Result<Arrays> {
        let array = batches[group].column(position).clone();
        Ok(Box::new(std::iter::once(Ok(array))))
    };
    let groups = Groups {
        schema,
        sizes: batches.iter().map(RecordBatch::num_rows).collect(),
        decode: &decode,
        request,
    };
    groups.read()
}

struct Parquet<'a> {
    path: &'a Path,
    metadata: ArrowReaderMetadata,
}

impl Parquet<'_> {
    fn open(path: &Path) -> Result<Parquet<'_>> {
        let file = File::open(path).at("opening")?;
        let metadata = ArrowReaderMetadata::load(&file, Default::default());
        let metadata = metadata.at("not a readable Parquet file")?;
        Ok(Parquet { path, metadata })
    }

    fn column(&self, group: usize, position: usize) -> Result<ParquetRecordBatchReader> {
        let file = File::open(self.path).at("opening")?;
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let only = ProjectionMask::roots(builder.parquet_schema(), [position]);
        let builder = builder.with_row_groups(vec![group]).with_projection(only);
        builder.with_batch_size(8192).build().at("decoding")
    }
}

pub(super) fn parquet_header(path: &Path) -> Result<Header> {
    let file = Parquet::open(path)?;
    let schema = file.metadata.schema();
    let mut all = header(schema, None);
    if file.metadata.metadata().num_row_groups() == 0 {
        return Ok(all);
    }
    for heading in all.columns.iter_mut().filter(|c| c.kind == Kind::Text) {
        // A column that cannot be decoded matters only once it is asked for.
        let position = schema.index_of(&heading.name).ok();
        let top = position.and_then(|position| file.column(0, position).ok()?.next()?.ok());
        if let Some(top) = top {
            heading.kind = header(&top.schema(), Some(&top)).columns[0].kind;
        }
    }
    Ok(all)
}

pub(super) fn read_parquet(path: &Path, request: &Request) -> Result<Log> {
    let file = Parquet::open(path)?;
    let decode = |group: usize, position: usize| -> Result<Arrays> {
        let batches = file.column(group, position)?;
        let arrays = batches.map(|batch| Ok(batch.at("decoding")?.column(0).clone()));
        Ok(Box::new(arrays))
    };
    let row_groups = file.metadata.metadata().row_groups();
    let groups = Groups {
        schema: file.metadata.schema(),
        sizes: row_groups
            .iter()
            .map(|group| group.num_rows() as usize)
            .collect(),
        decode: &decode,
        request,
    };
    groups.read()
}
