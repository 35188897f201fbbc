//! The cache: entries by key, in immutable packs. It does not know what the bytes mean.
//!
//! Packs appear by rename and never change, so processes share a folder with no lock, also over NFS.

mod index;
mod pack;
mod upkeep;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use blake3::Hash;
use bytes::Bytes;

use crate::error::{At, Result};
use index::Index;
use pack::{Allowance, Draft, Entry, Pack};
pub use upkeep::{Cache, Collection, Usage};

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55
# This folder is a koopflow cache. Backup tools may skip it.
";

pub(crate) struct Store {
    /// Packs are read from all of these and written to the first.
    folders: Vec<PathBuf>,
    index: RwLock<Index>,
    allowance: Allowance,
    draft: Mutex<Draft>,
    /// Held while a draft is on its way to the index. It keeps the first failure to write.
    publishing: Mutex<Result<()>>,
    damage: Mutex<BTreeMap<PathBuf, String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn packs_folder(cache: &Path) -> PathBuf {
    cache.join("packs")
}

/// The paths in a folder; none if it cannot be read.
pub(crate) fn list(folder: &Path) -> Vec<PathBuf> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

impl Store {
    /// Reads the caches and writes to the first. Nothing is created until something is written.
    pub fn open(caches: &[&Path]) -> Store {
        let folders = caches.iter().map(|cache| packs_folder(cache)).collect();
        let store = Store {
            folders,
            index: Default::default(),
            allowance: Default::default(),
            draft: Default::default(),
            publishing: Mutex::new(Ok(())),
            damage: Default::default(),
        };
        store.refresh();
        store
    }

    /// Makes the cache folder, tagged so that backups and git leave it alone.
    pub fn create(cache: &Path) -> Result<()> {
        let is_new = cache
            .read_dir()
            .map_or(true, |mut entries| entries.next().is_none());
        std::fs::create_dir_all(packs_folder(cache))
            .at(format_args!("the cache {}", cache.display()))?;
        if is_new {
            for (name, text) in [("CACHEDIR.TAG", TAG), (".gitignore", "*\n")] {
                std::fs::write(cache.join(name), text)
                    .at(format_args!("the cache {}", cache.display()))?;
            }
        }
        Ok(())
    }

    /// Holds at most so many more bytes of heads in memory. The rest are read when asked for.
    pub fn hold_at_most(&self, bytes: usize) {
        self.allowance.bytes.fetch_min(bytes, Relaxed);
    }

    /// Picks up packs that other processes have published.
    pub fn refresh(&self) {
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        // A pack that vanishes before it is opened was merged into one that the listing may have missed.
        for _ in 0..8 {
            let listed = self.folders.iter().flat_map(|folder| list(folder));
            let mut opened = Vec::new();
            let mut vanished = false;
            for path in listed.filter(|path| Pack::is_named(path) && !index.seen.contains(path)) {
                match Pack::open(&path) {
                    Ok(pack) => opened.push(pack),
                    Err(error) => vanished |= self.note(&path, &error),
                }
            }
            opened.sort_by_key(|(pack, _)| pack.used);
            index.add(opened);
            if !vanished {
                break;
            }
        }
    }

    /// Records damage. Returns whether the pack is just gone, which is no damage.
    fn note(&self, path: &Path, error: &io::Error) -> bool {
        let gone = matches!(
            error.kind(),
            ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
        );
        if !gone && error.kind() != ErrorKind::Unsupported {
            lock(&self.damage).insert(path.to_owned(), error.to_string());
        }
        gone
    }

    /// The first thing that `read` gives for an intact published entry with this key, trying the
    /// newest first.
    fn find<T>(
        &self,
        key: &Hash,
        read: impl Fn(&Pack, Entry) -> io::Result<Option<T>>,
    ) -> Option<T> {
        let mut packs_tried = 0;
        loop {
            let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
            let mut vanished = false;
            for (pack, offset) in index.places(pack::prefix(key)) {
                let found = match pack.entry(offset, &self.allowance) {
                    Ok(entry) if entry.key() != *key => continue,
                    entry => entry.and_then(|entry| read(pack, entry)),
                };
                match found {
                    Ok(Some(found)) => return Some(found),
                    Ok(None) => {}
                    Err(error) => vanished |= self.note(&pack.path, &error),
                }
            }
            // A clean-up may have merged a pack that vanished into a new one.
            if !vanished || index.packs.len() == packs_tried {
                return None;
            }
            packs_tried = index.packs.len();
            drop(index);
            self.refresh();
        }
    }

    /// What `published` finds, or else `drafted`.
    fn find_anywhere<T>(
        &self,
        published: impl Fn() -> Option<T>,
        drafted: impl Fn(&mut Draft) -> Option<T>,
    ) -> Option<T> {
        if let Some(found) = published().or_else(|| drafted(&mut lock(&self.draft))) {
            return Some(found);
        }
        // It may have been on its way from the draft to the index.
        drop(lock(&self.publishing));
        published()
    }

    /// The head of a published entry.
    pub fn head(&self, key: &Hash) -> Option<Bytes> {
        self.find(key, |_, entry| Ok(Some(entry.head())))
    }

    /// A head that was seen or put earlier. Another process may since have put another under its key.
    pub fn head_again(&self, key: &Hash, is_same: impl Fn(&[u8]) -> bool) -> Option<Bytes> {
        self.find_anywhere(
            || {
                self.find(key, |_, entry| {
                    Ok(Some(entry.head()).filter(|head| is_same(head)))
                })
            },
            |draft| {
                let (head, _) = draft.find(key)?;
                is_same(head).then(|| Bytes::copy_from_slice(head))
            },
        )
    }

    pub fn payload(&self, key: &Hash) -> Option<Vec<u8>> {
        let read = |pack: &Pack, entry| pack.payload(&entry, &self.allowance);
        self.find_anywhere(
            || self.find(key, read).map(|(bytes, _)| bytes),
            |draft| draft.find(key).map(|(_, payload)| payload.to_vec()),
        )
    }

    pub fn put(&self, key: &Hash, head: &[u8], payload: Option<(&[u8], Hash)>) -> Result<()> {
        let mut draft = lock(&self.draft);
        draft.add(key, head, payload);
        let is_full = draft.is_full();
        drop(draft);
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Publishes what has been put.
    pub fn flush(&self) -> Result<()> {
        let mut state = lock(&self.publishing);
        let draft = std::mem::take(&mut *lock(&self.draft));
        if !draft.is_empty() && state.is_ok() {
            let folder = &self.folders[0];
            let published = draft.publish(folder, &self.allowance);
            match published.at(format_args!("writing to the cache {}", folder.display())) {
                Ok(pack) => self
                    .index
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .add([pack]),
                Err(error) => *state = Err(error),
            }
        }
        state.clone()
    }

    /// Runs `work`, and publishes finished entries every second meanwhile, so that a kill loses little.
    pub fn flushing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        use std::sync::mpsc::{RecvTimeoutError, channel};
        let (alive, ended) = channel::<()>();
        let result = std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(std::time::Duration::from_secs(1))
                    == Err(RecvTimeoutError::Timeout)
                {
                    // A failure is kept, and returned by the last flush.
                    _ = self.flush();
                }
            });
            let _alive = alive;
            work()
        });
        self.flush().and(result)
    }

    /// Each damaged pack met so far, with what is wrong.
    pub fn damage(&self) -> Vec<String> {
        lock(&self.damage)
            .iter()
            .map(|(path, cause)| format!("{}: {cause}", path.display()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_that_memory_may_not_hold_are_read_from_the_draft_or_the_disk() {
        let cache = tempfile::tempdir().unwrap();
        Store::create(cache.path()).unwrap();
        let store = Store::open(&[cache.path()]);
        store.hold_at_most(0);
        // Some heads are longer than a window.
        let head = |i: usize| vec![i as u8; i * i];
        let key = |i: usize| blake3::hash(&head(i));
        for i in 1..200 {
            store
                .put(&key(i), &head(i), Some((&head(i), key(i))))
                .unwrap();
            if i % 15 == 0 {
                store.flush().unwrap();
            }
        }
        for i in (1..200).chain((1..200).rev()) {
            assert_eq!(store.head_again(&key(i), |_| true).unwrap(), head(i));
            assert_eq!(store.payload(&key(i)).unwrap(), head(i));
        }
        assert!(store.damage().is_empty());

        for pack in list(&packs_folder(cache.path())) {
            let mut bytes = std::fs::read(&pack).unwrap();
            let in_heads = bytes.len() - 400;
            bytes[in_heads] ^= 1;
            std::fs::write(pack, bytes).unwrap();
        }
        // The last entry of each of the 13 packs was hit. The first pack comes last, since this
        // thread's window still holds it as it was.
        assert!(
            (1..=195)
                .rev()
                .all(|i| store.head(&key(i)).is_none() == (i % 15 == 0))
        );
        assert_eq!(store.damage().len(), 13);
    }
}
