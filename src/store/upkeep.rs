//! Measuring, checking and cleaning a cache. All of it is safe beside running jobs: what is kept
//! is published in a new pack before the old one goes.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::pack::{Draft, Pack, TEMPORARY};
use super::{PACK_BYTES, Store, list, lock, packs_folder};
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
    std::fs::remove_file(path).or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// The first thing wrong with a pack, reading all of it.
fn inspect(path: &Path) -> io::Result<()> {
    let (pack, index) = Pack::open(path)?;
    index
        .iter()
        .try_for_each(|&[_, offset]| pack.payload(&pack.entry(offset)?).map(drop))
}

/// Moves the intact entries of `paths` to as few packs as hold them.
fn merge(folder: &Path, paths: &[PathBuf]) -> io::Result<()> {
    let (mut draft, mut emptied, mut used, mut keys) = (
        Draft::default(),
        Vec::new(),
        SystemTime::UNIX_EPOCH,
        HashSet::new(),
    );
    for (i, path) in paths.iter().enumerate() {
        let copied = Pack::open(path).and_then(|(pack, index)| {
            used = used.max(pack.used);
            for &[_, offset] in &index {
                match pack
                    .entry(offset)
                    .and_then(|entry| Ok((pack.payload(&entry)?, entry)))
                {
                    Ok((payload, entry)) if keys.insert(entry.key()) => {
                        draft.add(
                            &entry.key(),
                            &entry.head(),
                            payload.as_ref().map(|(bytes, hash)| (&bytes[..], *hash)),
                        );
                    }
                    Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                    _ => {}
                }
            }
            Ok(())
        });
        // A pack that could not be read for another reason than damage stays.
        emptied.extend(
            copied
                .err()
                .is_none_or(|error| error.kind() == io::ErrorKind::InvalidData)
                .then_some(path),
        );
        if draft.bytes() >= PACK_BYTES || i + 1 == paths.len() {
            if draft.bytes() > 0 {
                let (pack, _) = std::mem::take(&mut draft).publish(folder)?;
                std::fs::File::open(&pack.path).and_then(|file| file.sync_all())?;
                touch(&pack.path, used);
            }
            emptied.drain(..).try_for_each(|path| remove(path))?;
        }
    }
    Ok(())
}

impl Store {
    /// After a run: dates the packs it used, mends those found damaged, and merges small ones if there are many.
    pub fn tidy(&self) {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        index
            .packs
            .iter()
            .filter(|pack| pack.was_read() && age(pack.used) > HOUR)
            .for_each(|pack| touch(&pack.path, SystemTime::now()));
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
            entries: index.entries.len(),
            bytes,
            damaged: store.damage(),
        }
    }

    fn survey(&self, thorough: bool) -> Store {
        let store = Store::open(&[&self.0]);
        let paths = list(&packs_folder(&self.0));
        let check =
            |path: &PathBuf| inspect(path).unwrap_or_else(|error| _ = store.note(path, &error));
        paths
            .par_iter()
            .filter(|path| thorough && Pack::is_named(path))
            .for_each(check);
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
        let (folder, store) = (packs_folder(&self.0), self.survey(true));
        let index = store.index.read().unwrap_or_else(PoisonError::into_inner);
        let (mut doomed, mut small, mut kept_bytes) = (Vec::new(), Vec::new(), 0);
        for pack in index.packs.iter().rev() {
            kept_bytes += pack.size;
            if older_than.is_some_and(|limit| age(pack.used) >= limit)
                || max_bytes.is_some_and(|limit| kept_bytes > limit)
            {
                doomed.push((pack.path.clone(), pack.size));
            } else if pack.size < SMALL {
                small.push(pack.path.clone());
            }
        }
        for path in list(&folder).into_iter().filter(|path| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY))
        }) {
            let abandoned = path
                .metadata()
                .ok()
                .filter(|file| file.modified().is_ok_and(|time| age(time) > HOUR));
            doomed.extend(abandoned.map(|file| (path, file.len())));
        }
        if small.len() == 1 {
            small.clear();
        }
        let damaged = lock(&store.damage)
            .keys()
            .filter(|path| !small.contains(path))
            .cloned()
            .collect::<Vec<_>>();
        small.extend(
            damaged
                .into_iter()
                .filter(|path| !doomed.iter().any(|(other, _)| other == path)),
        );
        if !dry_run {
            doomed
                .iter()
                .try_for_each(|(path, _)| remove(path))
                .and_then(|()| merge(&folder, &small))
                .at(folder.display())?;
        }
        Ok(Collection {
            removed: doomed.len(),
            freed_bytes: doomed.iter().map(|(_, size)| size).sum(),
            merged: small.len(),
        })
    }
}
