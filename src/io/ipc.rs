//! Arrow IPC files and streams.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::ArrowError;

use super::{Header, Log, Request, Skipped, columnar};
use crate::error::{At, Result, bail};

const MAGIC: &[u8; 6] = b"ARROW1";

type Batches = Box<dyn RecordBatchReader>;

fn batches(
    mut source: impl Read + Seek + 'static,
    only: Option<Vec<usize>>,
) -> Result<Batches, ArrowError> {
    let mut start = [0; MAGIC.len()];
    source.read_exact(&mut start)?;
    source.rewind()?;
    Ok(if &start == MAGIC {
        Box::new(FileReader::try_new(source, only)?)
    } else {
        Box::new(StreamReader::try_new(source, only)?)
    })
}

/// Where the schema states the width of each column of 128-bit integers, with the column's name.
fn wide_integers(bytes: &[u8]) -> Option<Vec<(usize, String)>> {
    // A file has its schema in the footer, and a stream after the first message's length.
    let (start, schema) = if bytes.starts_with(MAGIC) {
        let (before, end) = bytes.split_last_chunk::<10>()?;
        let length = arrow_ipc::reader::read_footer_length(*end).ok()?;
        let start = before.len().checked_sub(length)?;
        (
            start,
            arrow_ipc::root_as_footer(&before[start..]).ok()?.schema()?,
        )
    } else {
        (
            8,
            arrow_ipc::root_as_message(bytes.get(8..)?)
                .ok()?
                .header_as_schema()?,
        )
    };
    let wide = |field: arrow_ipc::Field| {
        let int = field.type_as_int().filter(|int| int.bitWidth() == 128)?;
        let offset = int._tab.vtable().get(arrow_ipc::Int::VT_BITWIDTH);
        let at = start + int._tab.loc() + usize::from(offset);
        Some((at, field.name()?.to_owned()))
    };
    Some(schema.fields()?.iter().filter_map(wide).collect())
}

/// The batches, and the columns among them that must not be read.
fn open(path: &Path, only: Option<Vec<usize>>) -> Result<(Batches, Vec<String>)> {
    let file = BufReader::new(File::open(path).at("opening")?);
    if let Ok(batches) = batches(file, only.clone()) {
        return Ok((batches, Vec::new()));
    }
    // Polars writes integers that Arrow refuses, with the whole file. As narrower ones they can be
    // passed over.
    let mut bytes = std::fs::read(path).at("reading")?;
    let mut unreadable = Vec::new();
    for (at, name) in wide_integers(&bytes).unwrap_or_default() {
        bytes[at] = 64;
        unreadable.push(name);
    }
    match batches(Cursor::new(bytes), only) {
        Ok(batches) => Ok((batches, unreadable)),
        Err(cause) => bail!(Data: "not a readable Arrow file: {cause}"),
    }
}

fn without(mut header: Header, unreadable: Vec<String>) -> Header {
    header.columns.retain(|c| !unreadable.contains(&c.name));
    for name in unreadable {
        let reason = "it holds 128-bit integers; cast it to Int64 or Float64".into();
        header.skipped.push(Skipped { name, reason });
    }
    header
}

pub(super) fn header(path: &Path) -> Result<Header> {
    let (mut batches, unreadable) = open(path, None)?;
    let first = batches.next().and_then(Result::ok);
    let header = columnar::header(&batches.schema(), first.as_ref());
    Ok(without(header, unreadable))
}

pub(super) fn read(path: &Path, request: &Request) -> Result<Log> {
    let (all, unreadable) = open(path, None)?;
    without(columnar::header(&all.schema(), None), unreadable).positions(request)?;
    let mut wanted = columnar::positions(&all.schema(), request)?;
    wanted.sort_unstable();
    wanted.dedup();
    let schema = all.schema().project(&wanted).at("decoding")?;
    let (batches, _) = open(path, Some(wanted))?;
    let batches: Vec<RecordBatch> = batches.collect::<Result<_, _>>().at("decoding")?;
    columnar::read_batches(&schema, &batches, request)
}
