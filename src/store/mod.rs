//! The cache: entries by key, in immutable packs. It does not know what the bytes mean.
//!
//! Packs appear by rename and never change, so processes share a folder with no lock, also over NFS.

mod pack;
mod upkeep;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use blake3::Hash;
use bytes::Bytes;

use crate::error::{At, Result};
use pack::{Draft, Entry, Pack};
pub use upkeep::{Cache, Collection, Usage};

/// A draft is published at this size, if not sooner.
const PACK_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Index {
    packs: Vec<Pack>,
    seen: HashSet<PathBuf>,
    /// Key prefix, pack and offset, sorted by prefix; among equals the later pack comes last.
    entries: Vec<(u64, u32, u64)>,
}

pub(crate) struct Store {
    /// Packs are read from all of these and written to the first.
    folders: Vec<PathBuf>,
    index: RwLock<Index>,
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

fn list(folder: &Path) -> Vec<PathBuf> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

impl Index {
    fn add(&mut self, opened: impl IntoIterator<Item = (Pack, Vec<[u64; 2]>)>) {
        for (pack, index) in opened {
            if self.seen.insert(pack.path.clone()) {
                self.entries.extend(
                    index
                        .iter()
                        .map(|&[prefix, offset]| (prefix, self.packs.len() as u32, offset)),
                );
                self.packs.push(pack);
            }
        }
        self.entries.sort_by_key(|entry| entry.0);
    }

    /// The position after the last entry with this prefix. Prefixes are uniform, so it is near its share of the list.
    fn end_of(&self, prefix: u64) -> usize {
        let count = self.entries.len();
        let share = |span: i128| ((span * count as i128) >> 64) as isize;
        let mut end = share(prefix.into()) as usize;
        for _ in 0..3 {
            let found = self.entries.get(end).map_or(u64::MAX, |entry| entry.0);
            end = end
                .saturating_add_signed(share(i128::from(prefix) - i128::from(found)))
                .min(count);
        }
        end -= self.entries[..end]
            .iter()
            .rev()
            .take_while(|entry| entry.0 > prefix)
            .count();
        end + self.entries[end..]
            .iter()
            .take_while(|entry| entry.0 <= prefix)
            .count()
    }
}

impl Store {
    /// Reads the caches and writes to the first. Nothing is created until something is written.
    pub fn open(caches: &[&Path]) -> Store {
        let folders = caches.iter().map(|cache| packs_folder(cache)).collect();
        let store = Store {
            folders,
            index: Default::default(),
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
        let tag = "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is a koopflow cache. Backup tools may skip it.\n";
        for (name, text) in [("CACHEDIR.TAG", tag), (".gitignore", "*\n")]
            .into_iter()
            .filter(|_| is_new)
        {
            std::fs::write(cache.join(name), text)
                .at(format_args!("the cache {}", cache.display()))?;
        }
        Ok(())
    }

    /// Picks up packs that other processes have published.
    pub fn refresh(&self) {
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        // A pack that vanishes before it is opened was merged into one that the listing may have missed.
        for _ in 0..8 {
            let unseen = self
                .folders
                .iter()
                .flat_map(|folder| list(folder))
                .filter(|path| Pack::is_named(path) && !index.seen.contains(path));
            let mut vanished = false;
            let mut opened: Vec<_> = unseen
                .filter_map(|path| {
                    Pack::open(&path)
                        .map_err(|error| vanished |= self.note(&path, &error))
                        .ok()
                })
                .collect();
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

    /// What `read` gives for the newest intact entry with this key.
    fn find<T>(&self, key: &Hash, read: impl Fn(&Pack, Entry) -> io::Result<T>) -> Option<T> {
        let mut known = 0;
        loop {
            let (index, prefix, mut vanished) = (
                self.index.read().unwrap_or_else(PoisonError::into_inner),
                pack::prefix(key),
                false,
            );
            for &(_, pack, offset) in index.entries[..index.end_of(prefix)]
                .iter()
                .rev()
                .take_while(|entry| entry.0 == prefix)
            {
                let pack = &index.packs[pack as usize];
                match pack
                    .entry(offset)
                    .and_then(|entry| (entry.key() == *key).then(|| read(pack, entry)).transpose())
                {
                    Ok(Some(found)) => return Some(found),
                    Ok(None) => {}
                    Err(error) => vanished |= self.note(&pack.path, &error),
                }
            }
            if !vanished || std::mem::replace(&mut known, index.packs.len()) == known {
                return None;
            }
            drop(index);
            self.refresh();
        }
    }

    /// The head of a published entry.
    pub fn head(&self, key: &Hash) -> Option<Bytes> {
        self.find(key, |_, entry| Ok(entry.head()))
    }

    pub fn payload(&self, key: &Hash) -> Option<Vec<u8>> {
        let read = || {
            self.find(key, |pack, entry| pack.payload(&entry))
                .flatten()
                .map(|(bytes, _)| bytes)
        };
        read().or_else(|| self.flush().ok().and_then(|()| read()))
    }

    pub fn put(&self, key: &Hash, head: &[u8], payload: Option<(&[u8], Hash)>) -> Result<()> {
        let mut draft = lock(&self.draft);
        draft.add(key, head, payload);
        let is_full = draft.bytes() >= PACK_BYTES;
        drop(draft);
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Publishes what has been put.
    pub fn flush(&self) -> Result<()> {
        let mut state = lock(&self.publishing);
        let draft = std::mem::take(&mut *lock(&self.draft));
        if draft.bytes() > 0 && state.is_ok() {
            let published = draft.publish(&self.folders[0]).at(format_args!(
                "writing to the cache {}",
                self.folders[0].display()
            ));
            *state = published.map(|pack| {
                self.index
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .add([pack])
            });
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
