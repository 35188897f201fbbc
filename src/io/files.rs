//! Input files, known by their content.

use std::fs::File;
use std::io;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use blake3::Hash;
use blake3::hazmat::{self, HasherExt, Mode};
use rayon::prelude::*;

use super::{Format, MemoryTable};
use crate::error::{At, Result, ensure, error};
use crate::os::{self, Stamp};
use crate::param::Files;

/// Files up to this size are hashed again after they are read. For larger ones the file system's
/// dates are trusted, unless the file changed so recently that another change could share its date.
const SMALL: u64 = 8 << 20;
const RECENT_SECONDS: i64 = 2;

#[derive(Debug, Clone)]
pub(crate) struct InputFile {
    /// As the manifest names it.
    pub name: String,
    pub path: PathBuf,
    pub hash: Hash,
    /// Its identity, size and dates before it was hashed, and whether those can be trusted; `None` if it is missing.
    stamp: Option<(Stamp, bool)>,
    /// The content, if it is in memory and not at `path`.
    pub table: Option<Arc<MemoryTable>>,
}

/// The files behind each pattern in a set of parameters.
#[derive(Debug, Clone, Default)]
pub(crate) struct InputFiles(pub Vec<(Files, Vec<InputFile>)>);

impl InputFiles {
    pub fn of(&self, pattern: &Files) -> &[InputFile] {
        self.0
            .iter()
            .find(|(known, _)| known == pattern)
            .map_or(&[], |(_, files)| files)
    }

    pub fn all(&self) -> impl Iterator<Item = &InputFile> {
        self.0.iter().flat_map(|(_, files)| files)
    }
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    let file = path.metadata()?;
    if !file.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(Stamp::of(&file))
}

impl InputFile {
    pub fn open(name: String, path: PathBuf) -> Result<InputFile> {
        let before = stamp(&path).at(path.display())?;
        let settled = before.size > SMALL
            && chrono::Utc::now().timestamp() - before.changed[0] > RECENT_SECONDS;
        Ok(InputFile {
            hash: hash_file(&path).at(path.display())?,
            stamp: Some((before, settled)),
            name,
            path,
            table: None,
        })
    }

    /// A file that is known only from a record.
    pub fn missing(name: String, hash: Hash) -> InputFile {
        InputFile {
            path: PathBuf::new(),
            name,
            hash,
            stamp: None,
            table: None,
        }
    }

    /// A table in memory, in place of a file.
    pub fn in_memory(name: String, table: Arc<MemoryTable>) -> InputFile {
        InputFile {
            table: Some(table.clone()),
            ..InputFile::missing(name, table.hash)
        }
    }

    pub fn is_missing(&self) -> bool {
        self.stamp.is_none() && self.table.is_none()
    }

    pub fn format(&self) -> Format {
        match self.table {
            Some(_) => Format::Arrow,
            None => Format::of(Path::new(&self.name)),
        }
    }

    /// The columns that its folders stand for, as `run=a` does, with their values.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, &str)> {
        let folders = self.name.rsplit('/').skip(1);
        folders.filter_map(|folder| folder.split_once('='))
    }

    /// The files that `patterns` name, relative to `folder`, in name order.
    pub fn find(folder: &Path, patterns: &Files) -> Result<Vec<InputFile>> {
        let mut names = Vec::new();
        for pattern in &patterns.0 {
            // A folder stands for the Parquet files below it, as a partitioned table is stored.
            let below = format!(
                "{}/**/*.parquet",
                glob::Pattern::escape(pattern.trim_end_matches('/'))
            );
            let pattern = if folder.join(pattern).is_dir() {
                &below
            } else {
                pattern
            };
            if !pattern.contains(['*', '?', '[']) || folder.join(pattern).exists() {
                names.push(pattern.clone());
                continue;
            }
            let folder = std::path::absolute(folder).at(folder.display())?;
            let rooted = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
            let options = glob::MatchOptions {
                require_literal_leading_dot: true,
                ..glob::MatchOptions::new()
            };
            let found = glob::glob_with(&rooted.to_string_lossy(), options)
                .at(pattern)?
                .collect::<Result<Vec<_>, _>>()
                .at(pattern)?;
            ensure!(
                found.iter().any(|path| path.is_file()),
                "no file matches `{pattern}` in {}",
                folder.display()
            );
            let name = |path: &PathBuf| {
                path.strip_prefix(&folder)
                    .unwrap_or(path)
                    .to_string_lossy()
                    .into_owned()
            };
            names.extend(found.iter().filter(|path| path.is_file()).map(name));
        }
        ensure!(!names.is_empty(), "no file is named");
        names.sort();
        names.dedup();
        let files: Vec<Result<InputFile>> = names
            .into_par_iter()
            .map(|name| InputFile::open(name.clone(), folder.join(name)))
            .collect();
        let faults: Vec<&str> = files
            .iter()
            .filter_map(|file| Some(file.as_ref().err()?.message()))
            .collect();
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        files.into_iter().collect()
    }

    /// Call it after reading, so that nothing is ever recorded under the hash of other content.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let (before, settled) = self.stamp.ok_or_else(|| error!("the file is not here"))?;
        let same = stamp(&self.path).ok() == Some(before)
            && (settled || hash_file(&self.path).ok() == Some(self.hash));
        ensure!(same, "the file changed during the run; run again");
        Ok(())
    }
}

/// The blake3 hash of a file, its subtrees read and hashed in parallel.
pub(crate) fn hash_file(path: &Path) -> io::Result<Hash> {
    const LEAF: u64 = 4 << 20;
    fn leaf(file: &File, start: u64, length: u64) -> io::Result<blake3::Hasher> {
        let (mut hasher, mut buffer) = (
            blake3::Hasher::new(),
            vec![0; length.min(128 << 10) as usize],
        );
        hasher.set_input_offset(start);
        for at in (0..length).step_by(buffer.len().max(1)) {
            let part = (length - at).min(buffer.len() as u64) as usize;
            os::read_exact_at(file, &mut buffer[..part], start + at)?;
            hasher.update(&buffer[..part]);
        }
        Ok(hasher)
    }
    fn halves(file: &File, start: u64, length: u64) -> io::Result<[hazmat::ChainingValue; 2]> {
        let subtree = |start, length| match length {
            ..=LEAF => leaf(file, start, length).map(|hasher| hasher.finalize_non_root()),
            _ => halves(file, start, length)
                .map(|[left, right]| hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)),
        };
        let split = hazmat::left_subtree_len(length);
        let (left, right) = rayon::join(
            || subtree(start, split),
            || subtree(start + split, length - split),
        );
        Ok([left?, right?])
    }
    let file = File::open(path)?;
    match file.metadata()?.len() {
        length @ ..=LEAF => Ok(leaf(&file, 0, length)?.finalize()),
        length => halves(&file, 0, length)
            .map(|[left, right]| hazmat::merge_subtrees_root(&left, &right, Mode::Hash)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parallel_hash_is_blake3() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for length in [0, 1, 4 << 20, (9 << 20) + 7] {
            let bytes: Vec<u8> = (0..length).map(|i| (i % 251) as u8).collect();
            std::fs::write(&file, &bytes).unwrap();
            assert_eq!(hash_file(file.path()).unwrap(), blake3::hash(&bytes));
        }
    }

    #[test]
    fn a_file_edited_after_hashing_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "x\n1\n2\n").unwrap();
        let input = InputFile::open("log.csv".into(), file.path().into()).unwrap();
        let request = crate::io::Request {
            numbers: vec!["x"],
            ..Default::default()
        };
        assert_eq!(
            crate::io::read(&input, &request).unwrap().columns,
            [[1.0, 2.0]]
        );
        std::fs::write(&file, "x\n1\n3\n").unwrap();
        assert!(
            crate::io::read(&input, &request)
                .unwrap_err()
                .message()
                .contains("changed during the run")
        );
    }
}
