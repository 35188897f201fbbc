//! Parquet and Arrow IPC logs.

use std::fs::File;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use rayon::prelude::*;

use super::{Format, Log, Request, stamps};
use crate::error::{At, Result, bail, ensure};

const MAX_VALUES: usize = 4_000_000_000;

fn names_of(schema: &Schema) -> Vec<String> {
    schema
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect()
}

fn metadata(path: &Path) -> Result<ArrowReaderMetadata> {
    ArrowReaderMetadata::load(&File::open(path).at("opening")?, Default::default())
        .at("not a readable Parquet file")
}

fn ipc(path: &Path) -> Result<Box<dyn RecordBatchReader>> {
    let open = || File::open(path).at("opening");
    Ok(
        match arrow_ipc::reader::FileReader::try_new_buffered(open()?, None) {
            Ok(file) => Box::new(file),
            Err(_) => Box::new(
                arrow_ipc::reader::StreamReader::try_new_buffered(open()?, None)
                    .at("not a readable Arrow file")?,
            ),
        },
    )
}

pub(super) fn names(path: &Path, format: Format) -> Result<Vec<String>> {
    Ok(if format == Format::Parquet {
        names_of(metadata(path)?.schema())
    } else {
        names_of(&ipc(path)?.schema())
    })
}

/// Writes the array's values to `out`: times in seconds, nulls as NaN.
fn convert(array: &dyn Array, out: &mut [f64]) -> Result<()> {
    use DataType::*;
    use TimeUnit::*;
    macro_rules! by_type {
        ($($pattern:pat => $type:ty, $unit:expr;)*) => {
            match array.data_type() {
                Float64 => out.copy_from_slice(array.as_primitive::<Float64Type>().values()),
                Boolean => out.iter_mut().zip(array.as_boolean().values()).for_each(|(out, flag)| *out = f64::from(flag)),
                Null => out.fill(f64::NAN),
                $($pattern => out.iter_mut().zip(array.as_primitive::<$type>().values()).for_each(|(out, &x)| *out = x as f64 / $unit),)*
                other => bail!("it holds {other}, not numbers"),
            }
        };
    }
    by_type! {
        Float32 => Float32Type, 1.0;
        Int8 => Int8Type, 1.0;
        Int16 => Int16Type, 1.0;
        Int32 => Int32Type, 1.0;
        Int64 => Int64Type, 1.0;
        UInt8 => UInt8Type, 1.0;
        UInt16 => UInt16Type, 1.0;
        UInt32 => UInt32Type, 1.0;
        UInt64 => UInt64Type, 1.0;
        Decimal128(_, scale) => Decimal128Type, 10f64.powi((*scale).into());
        Date32 => Date32Type, (1.0 / 86_400.0);
        Timestamp(Second, _) => TimestampSecondType, 1.0;
        Timestamp(Millisecond, _) => TimestampMillisecondType, 1e3;
        Timestamp(Microsecond, _) => TimestampMicrosecondType, 1e6;
        Timestamp(Nanosecond, _) => TimestampNanosecondType, 1e9;
        Duration(Second) => DurationSecondType, 1.0;
        Duration(Millisecond) => DurationMillisecondType, 1e3;
        Duration(Microsecond) => DurationMicrosecondType, 1e6;
        Duration(Nanosecond) => DurationNanosecondType, 1e9;
    }
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        out.iter_mut()
            .zip(nulls)
            .filter(|(_, valid)| !valid)
            .for_each(|(out, _)| *out = f64::NAN);
    }
    Ok(())
}

/// Calls `run` with the first row and the text of each run of equal values. A null is empty.
fn runs(array: &dyn Array, run: &mut dyn FnMut(usize, &str)) -> Result<()> {
    fn of<T: PartialEq + ToString>(
        values: impl Iterator<Item = Option<T>>,
        run: &mut dyn FnMut(usize, &str),
    ) {
        let mut last = None;
        for (row, value) in values.enumerate() {
            if row == 0 || value != last {
                run(row, &value.as_ref().map_or(String::new(), T::to_string));
                last = value;
            }
        }
    }
    match array.data_type() {
        DataType::Utf8 => of(array.as_string::<i32>().iter(), run),
        DataType::LargeUtf8 => of(array.as_string::<i64>().iter(), run),
        DataType::Utf8View => of(array.as_string_view().iter(), run),
        DataType::Int64 if array.null_count() == 0 => of(
            array.as_primitive::<Int64Type>().values().iter().map(Some),
            run,
        ),
        DataType::Dictionary(..) if array.null_count() < array.len() => {
            let (dictionary, labels) = (
                array.as_any_dictionary(),
                texts(array.as_any_dictionary().values())?,
            );
            of(
                dictionary
                    .normalized_keys()
                    .into_iter()
                    .enumerate()
                    .map(|(row, key)| array.is_valid(row).then(|| &labels[key])),
                run,
            );
        }
        _ => {
            let mut values = vec![0.0; array.len()];
            convert(array, &mut values)?;
            of(
                values.into_iter().map(|x| Some(x).filter(|x| !x.is_nan())),
                run,
            );
        }
    }
    Ok(())
}

fn texts(array: &dyn Array) -> Result<Vec<String>> {
    let mut texts: Vec<String> = Vec::new();
    runs(array, &mut |row, text| {
        texts.resize(row, texts.last().cloned().unwrap_or_default());
        texts.push(text.to_owned());
    })?;
    texts.resize(array.len(), texts.last().cloned().unwrap_or_default());
    Ok(texts)
}

/// One column of one group of rows, and where it goes.
enum Target<'a> {
    Numbers(&'a mut [f64]),
    Stamps(&'a mut [String]),
    Labels(&'a mut Vec<(usize, String)>),
}

/// Reads groups of rows of the given sizes. `decode` calls back with the arrays of one group's column.
fn assemble(
    schema: &Schema,
    sizes: &[usize],
    request: &Request,
    decode: impl Fn(usize, usize, &mut dyn FnMut(&dyn Array) -> Result<()>) -> Result<()> + Sync,
) -> Result<Log> {
    let (positions, rows) = (
        request.positions(&names_of(schema))?,
        sizes
            .iter()
            .fold(0usize, |sum, size| sum.saturating_add(*size)),
    );
    if request.header_only {
        return Ok(Log::default());
    }
    ensure!(
        rows.saturating_mul(positions.len()) <= MAX_VALUES,
        "its {rows} rows are over the limit of {MAX_VALUES} values"
    );
    let stamped = request.time.is_some()
        && schema
            .field(positions[request.numbers.len()])
            .data_type()
            .is_string();
    let mut columns: Vec<Vec<f64>> = (usize::from(stamped)..request.width())
        .map(|_| vec![0.0; rows])
        .collect();
    let (mut stamps, mut labels) = (
        vec![String::new(); if stamped { rows } else { 0 }],
        vec![Vec::new(); sizes.len()],
    );
    let (mut rests, mut rest_of_stamps) = (
        columns
            .iter_mut()
            .map(|column| &mut column[..])
            .collect::<Vec<_>>(),
        &mut stamps[..],
    );
    let mut tasks = Vec::new();
    for (group, (&size, labels)) in sizes.iter().zip(&mut labels).enumerate() {
        let targets = rests
            .iter_mut()
            .filter_map(|rest| rest.split_off_mut(..size))
            .map(Target::Numbers);
        let targets = targets.chain(
            stamped
                .then(|| rest_of_stamps.split_off_mut(..size))
                .flatten()
                .map(Target::Stamps),
        );
        tasks.extend(
            targets
                .chain([Target::Labels(labels)])
                .zip(&positions)
                .map(|(target, &position)| (group, position, target)),
        );
    }
    let fill = |(group, position, mut target): (usize, usize, Target)| {
        let mut row = 0;
        let decoded = decode(group, position, &mut |array| {
            let span = row..row + array.len();
            ensure!(
                span.end <= sizes[group],
                "it has more rows than the file declares"
            );
            row = span.end;
            match &mut target {
                Target::Numbers(out) => convert(array, &mut out[span]),
                Target::Stamps(out) => texts(array).map(|texts| out[span].clone_from_slice(&texts)),
                Target::Labels(out) => runs(array, &mut |row, label| {
                    out.push((span.start + row, label.to_owned()))
                }),
            }
        });
        let whole = decoded.and_then(|()| {
            if row == sizes[group] {
                Ok(())
            } else {
                bail!("it has fewer rows than the file declares")
            }
        });
        whole.at(format_args!("column `{}`", schema.field(position).name()))
    };
    tasks
        .into_par_iter()
        .with_max_len(1)
        .map(fill)
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<()>>()?;
    let (mut log, mut first) = (
        Log {
            columns,
            ..Default::default()
        },
        0,
    );
    for (labels, size) in labels.iter().zip(sizes) {
        labels
            .iter()
            .for_each(|(row, label)| log.label(first + row, label));
        first += size;
    }
    log.columns.extend(
        stamped
            .then(|| {
                stamps::seconds(&stamps, request.time_format, |row| {
                    format!("row {}", row + 1)
                })
            })
            .transpose()?,
    );
    Ok(log)
}

pub(super) fn read_parquet(path: &Path, request: &Request) -> Result<Log> {
    let metadata = metadata(path)?;
    let sizes: Vec<usize> = metadata
        .metadata()
        .row_groups()
        .iter()
        .map(|group| group.num_rows() as usize)
        .collect();
    assemble(metadata.schema(), &sizes, request, |group, column, take| {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            File::open(path).at("opening")?,
            metadata.clone(),
        );
        let only = ProjectionMask::roots(builder.parquet_schema(), [column]);
        let mut batches = builder
            .with_row_groups(vec![group])
            .with_projection(only)
            .with_batch_size(8192)
            .build()
            .at("decoding")?;
        batches.try_for_each(|batch| take(batch.at("decoding")?.column(0)))
    })
}

pub(super) fn read_ipc(path: &Path, request: &Request) -> Result<Log> {
    let reader = ipc(path)?;
    let schema = reader.schema();
    let batches: Vec<RecordBatch> = reader.collect::<Result<_, _>>().at("decoding")?;
    read_batches(&schema, &batches, request)
}

pub(super) fn read_batches(
    schema: &Schema,
    batches: &[RecordBatch],
    request: &Request,
) -> Result<Log> {
    let sizes: Vec<usize> = batches.iter().map(RecordBatch::num_rows).collect();
    assemble(schema, &sizes, request, |group, column, take| {
        take(batches[group].column(column))
    })
}
