//! Measuring, checking and cleaning a cache. All of it is safe beside running jobs: what is kept
//! is published in a new pack before the old one goes.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::pack::{Allowance, Draft, Pack, TEMPORARY};
use super::{Store, list, lock, packs_folder};
use crate::error::{At, Result, ensure};

/// Packs below this size are merged.
const SMALL: u64 = 1 << 20;
/// A run merges them when there are more than this many.
const TOLERATED: usize = 64;
/// A pack's date of last use is this coarse, and a draft this old was abandoned.
const HOUR: Duration = Duration::from_secs(3600);

/// A cache folder.
pub struct Cache(PathBuf);

/// What a cache holds.
#[derive(Debug, Default, serde::Serialize)]
pub struct Usage {
    /// Pack files.
    pub packs: usize,
    /// Stored nodes.
    pub entries: usize,
    /// Their size.
    pub bytes: u64,
    /// Each damaged pack, with what is wrong.
    pub damaged: Vec<String>,
}

/// What a clean-up did, or would do.
#[derive(Debug, Default, serde::Serialize)]
pub struct Collection {
    /// Files removed for their age, for room, or as abandoned drafts.
    pub removed: usize,
    /// Their size.
    pub freed_bytes: u64,
    /// Small or damaged packs whose intact entries moved to new ones.
    pub merged: usize,
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

fn touch(path: &Path, time: SystemTime) {
    // Another user's pack cannot be dated, and is then merely collected sooner.
    _ = std::fs::File::open(path).and_then(|file| file.set_modified(time));
}

fn remove(path: &Path) -> io::Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// The first thing wrong with a pack, reading all of it.
fn inspect(path: &Path) -> io::Result<()> {
    let (pack, offsets) = Pack::open(path)?;
    let allowance = Allowance::default();
    for [_, offset] in offsets {
        pack.payload(&pack.entry(offset, &allowance)?, &allowance)?;
    }
    Ok(())
}

/// Copies a pack's intact entries to `draft`, but for those among `keys`. Returns its last use.
fn copy(
    path: &Path,
    draft: &mut Draft,
    keys: &mut HashSet<blake3::Hash>,
) -> io::Result<SystemTime> {
    let (pack, offsets) = Pack::open(path)?;
    let allowance = Allowance::default();
    for [_, offset] in offsets {
        let entry = pack.entry(offset, &allowance);
        match entry.and_then(|entry| Ok((pack.payload(&entry, &allowance)?, entry))) {
            Ok((payload, entry)) if keys.insert(entry.key()) => {
                let payload = payload.as_ref().map(|(bytes, hash)| (&bytes[..], *hash));
                draft.add(&entry.key(), &entry.head(), payload);
            }
            Err(error) if !is_damage(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(pack.used)
}

/// Moves the intact entries of `paths` to as few packs as hold them.
fn merge(folder: &Path, paths: &[PathBuf]) -> io::Result<()> {
    let mut draft = Draft::default();
    let mut keys = HashSet::new();
    let mut emptied = Vec::new();
    let mut last_use = SystemTime::UNIX_EPOCH;
    for (i, path) in paths.iter().enumerate() {
        match copy(path, &mut draft, &mut keys) {
            Ok(used) => {
                last_use = last_use.max(used);
                emptied.push(path);
            }
            Err(error) if is_damage(&error) => emptied.push(path),
            // A pack that could not be read for another reason stays.
            Err(_) => {}
        }
        if draft.is_full() || i + 1 == paths.len() {
            if !draft.is_empty() {
                let (pack, _) =
                    std::mem::take(&mut draft).publish(folder, &Allowance::default())?;
                std::fs::File::open(&pack.path)?.sync_all()?;
                touch(&pack.path, last_use);
            }
            emptied.drain(..).try_for_each(|path| remove(path))?;
        }
    }
    Ok(())
}

/// The drafts that runs which were killed left in `folder`, with their sizes.
fn abandoned_drafts(folder: &Path) -> Vec<(PathBuf, u64)> {
    let abandoned = |path: PathBuf| {
        let is_draft = path.file_name()?.to_str()?.starts_with(TEMPORARY);
        let file = path.metadata().ok().filter(|_| is_draft)?;
        (age(file.modified().ok()?) > HOUR).then_some((path, file.len()))
    };
    list(folder).into_iter().filter_map(abandoned).collect()
}

impl Store {
    /// After a run: dates the packs it used, mends those found damaged, and merges small ones if there are many.
    pub fn tidy(&self) {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        for pack in &index.packs {
            if pack.was_read() && age(pack.used) > HOUR {
                touch(&pack.path, SystemTime::now());
            }
        }
        let mut paths: Vec<PathBuf> = index
            .packs
            .iter()
            .filter(|pack| pack.size < SMALL)
            .map(|pack| pack.path.clone())
            .collect();
        if paths.len() <= TOLERATED {
            paths.clear();
        }
        paths.extend(lock(&self.damage).keys().cloned());
        // The results do not depend on it, and the next run tries again.
        _ = merge(&self.folders[0], &paths);
    }
}

impl Cache {
    /// The cache in `folder`, which must exist.
    pub fn at(folder: impl Into<PathBuf>) -> Result<Cache> {
        let folder = folder.into();
        ensure!(
            folder.is_dir(),
            "{}: there is no cache here",
            folder.display()
        );
        Ok(Cache(folder))
    }

    /// Its size. If `thorough`, every byte is checked against its hash; otherwise only the indexes are.
    pub fn usage(&self, thorough: bool) -> Usage {
        let store = self.survey(thorough);
        let index = store.index.read().unwrap_or_else(PoisonError::into_inner);
        let bytes = index.packs.iter().map(|pack| pack.size).sum();
        Usage {
            packs: index.packs.len(),
            entries: index.len(),
            bytes,
            damaged: store.damage(),
        }
    }

    fn survey(&self, thorough: bool) -> Store {
        let store = Store::open(&[&self.0]);
        if thorough {
            let paths = list(&packs_folder(&self.0));
            paths
                .par_iter()
                .filter(|path| Pack::is_named(path))
                .for_each(|path| {
                    if let Err(error) = inspect(path) {
                        store.note(path, &error);
                    }
                });
        }
        store
    }

    /// Removes packs unused for `older_than`, then the least recently used beyond `max_bytes`, and
    /// merges the small and the damaged. It touches only files that koopflow wrote.
    pub fn collect(
        &self,
        older_than: Option<Duration>,
        max_bytes: Option<u64>,
        dry_run: bool,
    ) -> Result<Collection> {
        let folder = packs_folder(&self.0);
        let store = self.survey(true);
        let index = store.index.read().unwrap_or_else(PoisonError::into_inner);
        let mut doomed = abandoned_drafts(&folder);
        let mut merged = Vec::new();
        let mut bytes_so_far = 0;
        for pack in index.packs.iter().rev() {
            bytes_so_far += pack.size;
            let is_old = older_than.is_some_and(|limit| age(pack.used) >= limit);
            if is_old || max_bytes.is_some_and(|limit| bytes_so_far > limit) {
                doomed.push((pack.path.clone(), pack.size));
            } else if pack.size < SMALL {
                merged.push(pack.path.clone());
            }
        }
        if merged.len() == 1 {
            merged.clear();
        }
        for damaged in lock(&store.damage).keys() {
            if !merged.contains(damaged) && !doomed.iter().any(|(path, _)| path == damaged) {
                merged.push(damaged.clone());
            }
        }
        if !dry_run {
            for (path, _) in &doomed {
                remove(path).at(path.display())?;
            }
            merge(&folder, &merged).at(folder.display())?;
        }
        Ok(Collection {
            removed: doomed.len(),
            freed_bytes: doomed.iter().map(|(_, size)| size).sum(),
            merged: merged.len(),
        })
    }
}
