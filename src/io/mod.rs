//! Files in and out: users' logs in every format, Parquet tables, and exports. It knows nothing of
//! stages.

mod archive;
mod arrays;
mod casts;
mod columnar;
mod delimited;
mod files;
mod finder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod grid;
mod headings;
mod ipc;
mod lines;
mod log;
mod mat_hdf5;
mod mat_members;
mod mat_reader;
pub(crate) mod matlab;
mod memory;
mod npy_reader;
mod numbers;
pub(crate) mod numpy;
mod output;
mod pickle;
mod quick;
mod request;
mod spelling;
mod stamps;
pub(crate) mod tables;
mod times;
mod units;
mod variables;
mod workbook;

use std::path::Path;

use crate::error::{At, ErrorKind, Result, bail, guarded};
pub(crate) use archive::unpack;
pub(crate) use arrays::Array;
pub(crate) use files::{InputFile, InputFiles, hash_file};
pub(crate) use log::{BAD_READING, Labels, Lines, Log, Unread, is_blank};
pub use memory::MemoryTable;
pub(crate) use numbers::{Decimal, is_missing};
pub(crate) use output::{ensure_spared, folder_of, temporary_file, write_bytes, write_whole};
pub(crate) use request::{Dialect, Header, Heading, Kind, Request, Skipped};
pub(crate) use times::{Clock, Times};
pub(crate) use units::seconds_in;
pub(crate) use variables::{Values, Variable};

/// The most bytes that an archive or a workbook may unpack to.
const MAX_UNPACKED: u64 = 4 << 30;

/// Told by the file's extension; any other is delimited text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Parquet,
    Arrow,
    Workbook,
    Matlab,
    Npy,
    Npz,
}

impl Format {
    pub fn of(path: &Path) -> Format {
        match path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .as_str()
        {
            "parquet" | "pq" => Format::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Format::Arrow,
            "xlsx" | "xlsm" | "xls" | "ods" => Format::Workbook,
            "mat" => Format::Matlab,
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            _ => Format::Text,
        }
    }

    /// Whether its column names can be had without reading all of it.
    pub fn has_quick_header(self) -> bool {
        matches!(self, Format::Text | Format::Parquet)
    }
}

/// Runs a reader, and gives its errors the file's name and a kind.
fn reading<T>(file: &InputFile, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = guarded(read).map_err(|error| error.or_kind(ErrorKind::Data));
    outcome.at(&file.name)
}

/// The columns of a file. The request's names only help to find the header.
pub(crate) fn header(file: &InputFile, request: &Request) -> Result<Header> {
    let path = &file.path;
    let mut header = reading(file, || match (&file.table, Format::of(path)) {
        (Some(table), _) => Ok(table.header()),
        (_, Format::Text) => delimited::header(path, request),
        (_, Format::Parquet) => columnar::parquet_header(path),
        (_, Format::Arrow) => ipc::header(path),
        (_, Format::Workbook) => workbook::header(path, request),
        _ => Ok(variables::header(&variables(path)?, request)),
    })?;
    for (name, _) in file.partitions() {
        if !header.has(name) {
            header.columns.push(Heading {
                name: name.to_owned(),
                kind: Kind::Text,
                ..Default::default()
            });
        }
    }
    Ok(header)
}

/// Reads the requested columns of a file, and makes sure that it is still the one that was hashed.
pub(crate) fn read(file: &InputFile, request: &Request) -> Result<Log> {
    let in_folder_name = |label: &str| {
        let mut partitions = file.partitions();
        partitions.find(|(name, _)| name.eq_ignore_ascii_case(label))
    };
    let mut inner = request.clone();
    inner.labels.retain(|label| in_folder_name(label).is_none());
    let mut log = reading(file, || match &file.table {
        Some(table) => table.read(&inner),
        None => {
            let log = guarded(|| read_path(&file.path, &inner));
            file.ensure_unchanged().and(log)
        }
    })?;
    for (position, label) in request.labels.iter().enumerate() {
        if let Some((_, value)) = in_folder_name(label) {
            log.labels.insert(position, Labels::default());
            log.labels[position].push(0, value);
        }
    }
    log.mark_missing(&request.dialect);
    Ok(log)
}

fn read_path(path: &Path, request: &Request) -> Result<Log> {
    match Format::of(path) {
        Format::Text => delimited::read(path, request),
        Format::Parquet => columnar::read_parquet(path, request),
        Format::Arrow => ipc::read(path, request),
        Format::Workbook => workbook::read(path, request),
        Format::Matlab | Format::Npy | Format::Npz => variables::read(&variables(path)?, request),
    }
}

/// The named arrays in a MATLAB or NumPy file.
pub(crate) fn variables(path: &Path) -> Result<Vec<Variable>> {
    match Format::of(path) {
        Format::Matlab => mat_reader::read(path),
        Format::Npy => npy_reader::read_array(path),
        Format::Npz => npy_reader::read_archive(path),
        _ => bail!(Data: "it is no MATLAB or NumPy file"),
    }
}
