//! Files in and out: users' logs in every format, Parquet tables, and exports. It knows nothing of stages.

mod arrays;
mod columnar;
mod delimited;
mod files;
mod grid;
pub(crate) mod matlab;
mod memory;
mod numbers;
pub(crate) mod numpy;
mod output;
mod stamps;
pub(crate) mod tables;
mod units;
mod workbook;

use std::path::Path;

use crate::error::{At, Result, bail, position_of};
pub(crate) use arrays::Array;
pub(crate) use files::{InputFile, InputFiles, hash_file};
pub use memory::MemoryTable;
pub(crate) use numbers::Decimal;
pub(crate) use output::{ensure_spared, folder_of, temporary_file, write_bytes, write_whole};
pub(crate) use units::unit_in;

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

/// Which columns to read, and how.
#[derive(Debug, Default)]
pub(crate) struct Request<'a> {
    pub numbers: Vec<&'a str>,
    /// Numbers or date-time stamps.
    pub time: Option<&'a str>,
    /// Labels of any type.
    pub episode: Option<&'a str>,
    pub decimal: Option<Decimal>,
    pub time_format: Option<&'a str>,
    pub sheet: Option<&'a str>,
    /// Stop after finding the columns.
    pub header_only: bool,
}

/// The requested columns. An empty cell is NaN.
#[derive(Debug, Default)]
pub(crate) struct Log {
    /// `Request::numbers`, then the time if it was asked for.
    pub columns: Vec<Vec<f64>>,
    /// The row where each run of one episode label starts, and that label.
    pub episodes: Vec<(usize, String)>,
    /// Rows of a text file with their line numbers; the rows between follow on line by line.
    lines: Vec<(usize, usize)>,
}

impl Log {
    /// Where a user finds `row`.
    pub fn place(&self, row: usize) -> String {
        match self.lines[..self.lines.partition_point(|(first, _)| *first <= row)].last() {
            Some((first, line)) => format!("line {}", line + row - first),
            None => format!("row {}", row + 1),
        }
    }

    fn label(&mut self, row: usize, label: &str) {
        if self.episodes.last().is_none_or(|(_, last)| last != label) {
            self.episodes.push((row, label.to_owned()));
        }
    }
}

impl Request<'_> {
    /// The numbers, then the time, then the episode.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.numbers
            .iter()
            .copied()
            .chain(self.time)
            .chain(self.episode)
    }

    /// How many columns of numbers it gives.
    fn width(&self) -> usize {
        self.numbers.len() + usize::from(self.time.is_some())
    }

    /// The position of each of `names` in `header`, or an error with a line for each that is missing.
    fn positions(&self, header: &[String]) -> Result<Vec<usize>> {
        let found: Vec<Result<usize>> = self
            .names()
            .map(|name| position_of("column", name, header))
            .collect();
        let missing: Vec<String> = found
            .iter()
            .filter_map(|position| Some(position.as_ref().err()?.to_string()))
            .collect();
        if !missing.is_empty() {
            bail!("{}", missing.join("; "));
        }
        Ok(found.into_iter().flatten().collect())
    }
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

/// Reads the requested columns of a file, and makes sure that it is still the one that was hashed.
pub(crate) fn read(file: &InputFile, request: &Request) -> Result<Log> {
    if let Some(table) = &file.table {
        return crate::error::guarded(|| table.read(request)).at(&file.name);
    }
    let log = crate::error::guarded(|| read_path(&file.path, request));
    (if request.header_only {
        Ok(())
    } else {
        file.ensure_unchanged()
    })
    .and(log)
    .at(&file.name)
}

pub(crate) fn read_path(path: &Path, request: &Request) -> Result<Log> {
    match Format::of(path) {
        Format::Text => delimited::read(path, request),
        Format::Parquet => columnar::read_parquet(path, request),
        Format::Arrow => columnar::read_ipc(path, request),
        Format::Workbook => workbook::read(path, request),
        Format::Matlab => matlab::read(path)?.select(request),
        format @ (Format::Npy | Format::Npz) => numpy::read(path, format)?.select(request),
    }
}

/// The names of a file's columns, where nothing says which are wanted.
pub(crate) fn column_names(path: &Path) -> Result<Vec<String>> {
    let names = || match Format::of(path) {
        Format::Text => delimited::names(path),
        format @ (Format::Parquet | Format::Arrow) => columnar::names(path, format),
        Format::Workbook => workbook::names(path),
        Format::Matlab => Ok(matlab::read(path)?.names),
        format @ (Format::Npy | Format::Npz) => Ok(numpy::read(path, format)?.names),
    };
    crate::error::guarded(names).at(path.display())
}

/// Refuses an archive that unpacks to more than the limit, whatever sizes it declares.
fn check_archive(path: &Path) -> Result<zip::ZipArchive<std::fs::File>> {
    use std::io::Read;
    let mut archive =
        zip::ZipArchive::new(std::fs::File::open(path).at("opening")?).at("not a zip archive")?;
    let declared = archive.decompressed_size().unwrap_or(0);
    crate::error::ensure!(
        declared <= MAX_UNPACKED.into(),
        "it unpacks to {declared} bytes, over the limit of {MAX_UNPACKED}"
    );
    for i in 0..archive.len() {
        let member = archive.by_index(i).at("reading the archive")?;
        let size = member.size();
        let found =
            std::io::copy(&mut member.take(size + 1), &mut std::io::sink()).at("unpacking")?;
        crate::error::ensure!(
            found <= size,
            "a member unpacks to more than the {size} bytes it declares"
        );
    }
    Ok(archive)
}

/// Unpacks a zip archive of plain files into a temporary folder.
pub(crate) fn unpack(path: &Path) -> Result<tempfile::TempDir> {
    let (mut archive, folder) = (
        check_archive(path)?,
        tempfile::tempdir().at("making a temporary folder")?,
    );
    for i in 0..archive.len() {
        let mut member = archive.by_index(i).at("reading the archive")?;
        let Some(target) = member.enclosed_name().map(|name| folder.path().join(name)) else {
            bail!("a member's name leaves the archive")
        };
        if member.is_file() {
            let file = std::fs::create_dir_all(folder_of(&target))
                .and_then(|()| std::fs::File::create(&target));
            file.and_then(|mut file| std::io::copy(&mut member, &mut file))
                .at("unpacking")?;
        }
    }
    Ok(folder)
}
