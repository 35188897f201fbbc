//! The pack format: an immutable, self-indexed file of entries. docs/formats.md describes the bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use blake3::Hash;
use bytes::Bytes;

const MAGIC: &[u8; 8] = b"KOOPPACK";
const VERSION: u64 = 1;
const HEADER: usize = 16;
/// The start of the footer: where the heads start and end, and their hash.
const OF_HEADS: usize = 16 + 32;
/// That, and the hash of the index and of that.
const FOOTER: usize = OF_HEADS + 32;
const CHECKSUM: usize = 16;
/// Checksum, head length, key, payload offset, payload length, payload hash.
const FIXED: usize = CHECKSUM + 8 + 32 + 8 + 8 + 32;
/// A draft is published when it holds this much, if not sooner.
const HEADS_BYTES: usize = 8 << 20;
const PAYLOAD_BYTES: usize = 24 << 20;
const WINDOW_BYTES: usize = 16 << 10;
pub(super) const TEMPORARY: &str = ".koopflow-pack-";

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| bytes[at + i]))
}

fn hash_at(bytes: &[u8], at: usize) -> Hash {
    Hash::from_bytes(std::array::from_fn(|i| bytes[at + i]))
}

/// The first eight bytes of a key, which is all that an index holds of it.
pub(super) fn prefix(key: &Hash) -> u64 {
    word(key.as_bytes(), 0)
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn checksum(entry: &[u8]) -> [u8; CHECKSUM] {
    let hash = blake3::hash(&entry[CHECKSUM..]);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// An entry whose checksum holds.
pub(super) struct Entry(Bytes);

impl Entry {
    /// The entry at `offset`. Only among heads that are not `intact` as a whole does it need its
    /// own checksum.
    fn at(heads: &Bytes, offset: usize, intact: bool) -> Option<Entry> {
        let rest = heads.get(offset..)?;
        let bytes = rest.get(..Entry::length(rest)?)?;
        let holds = intact || checksum(bytes) == bytes[..CHECKSUM];
        holds.then(|| Entry(heads.slice_ref(bytes)))
    }

    /// The length of the entry that `bytes` start with.
    fn length(bytes: &[u8]) -> Option<usize> {
        let head = word(bytes.get(..FIXED)?, CHECKSUM);
        FIXED.checked_add(usize::try_from(head).ok()?)
    }

    pub fn key(&self) -> Hash {
        hash_at(&self.0, CHECKSUM + 8)
    }

    pub fn head(self) -> Bytes {
        let mut bytes = self.0;
        bytes::Buf::advance(&mut bytes, FIXED);
        bytes
    }

    /// The offset, length and hash of its payload.
    fn payload(&self) -> (u64, u64, Hash) {
        (
            word(&self.0, CHECKSUM + 40),
            word(&self.0, CHECKSUM + 48),
            hash_at(&self.0, CHECKSUM + 56),
        )
    }
}

/// Key prefixes, each with the offset of its entry among the heads.
pub(super) type Offsets = Vec<[u64; 2]>;

/// Entries that are not yet in a file.
#[derive(Default)]
pub(super) struct Draft {
    payloads: Vec<u8>,
    heads: Vec<u8>,
    index: Offsets,
    /// The offsets of the first `index` entries by prefix, filled when one is looked for.
    searchable: HashMap<u64, usize>,
    searched: usize,
}

impl Draft {
    pub fn add(&mut self, key: &Hash, head: &[u8], payload: Option<(&[u8], Hash)>) {
        let (payload, hash) = payload.unwrap_or((&[], Hash::from_bytes([0; 32])));
        self.index.push([prefix(key), self.heads.len() as u64]);
        let sizes = [head.len(), HEADER + self.payloads.len(), payload.len()];
        let [length, offset, size] = sizes.map(|n| (n as u64).to_le_bytes());
        for part in [
            &[0; CHECKSUM][..],
            &length,
            key.as_bytes(),
            &offset,
            &size,
            hash.as_bytes(),
            head,
        ] {
            self.heads.extend_from_slice(part);
        }
        self.payloads.extend_from_slice(payload);
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.heads.len() >= HEADS_BYTES || self.payloads.len() >= PAYLOAD_BYTES
    }

    /// The head and the payload of the latest entry with this key.
    pub fn find(&mut self, key: &Hash) -> Option<(&[u8], &[u8])> {
        for &[prefix, offset] in &self.index[self.searched..] {
            self.searchable.insert(prefix, offset as usize);
        }
        self.searched = self.index.len();
        let entry = &self.heads[*self.searchable.get(&prefix(key))?..];
        let start = word(entry, CHECKSUM + 40) as usize - HEADER;
        let payload = &self.payloads[start..][..word(entry, CHECKSUM + 48) as usize];
        let head = &entry[FIXED..Entry::length(entry)?];
        (hash_at(entry, CHECKSUM + 8) == *key).then_some((head, payload))
    }

    /// Writes the pack under a temporary name, then publishes it by renaming.
    pub fn publish(mut self, folder: &Path, allowance: &Allowance) -> io::Result<(Pack, Offsets)> {
        for &[_, start] in &self.index {
            let entry = &mut self.heads[start as usize..];
            let checksum = checksum(&entry[..FIXED + word(entry, CHECKSUM) as usize]);
            entry[..CHECKSUM].copy_from_slice(&checksum);
        }
        self.index.sort_unstable();
        let start = (HEADER + self.payloads.len()) as u64;
        let span = [start, start + self.heads.len() as u64];
        let words = self.index.iter().chain([&span]).flatten();
        let mut tail: Vec<u8> = words.flat_map(|word| word.to_le_bytes()).collect();
        let of_heads = blake3::hash(&self.heads);
        tail.extend(of_heads.as_bytes());
        let checksum = blake3::hash(&tail);
        let mut file = crate::io::temporary_file(folder, TEMPORARY)?;
        for part in [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &self.payloads,
            &self.heads,
            &tail,
            checksum.as_bytes(),
        ] {
            file.write_all(part)?;
        }
        // The temporary name makes the final one unique, so that no pack ever replaces another.
        let temporary = file.path().as_os_str().as_encoded_bytes();
        let name = blake3::keyed_hash(checksum.as_bytes(), temporary);
        let path = folder.join(format!("{}.pack", &name.to_hex()[..32]));
        let metadata = file.persist(&path)?.metadata()?;
        let pack = Pack::new(path, &metadata, span, of_heads);
        if take(&allowance.bytes, self.heads.len()) {
            self.heads.shrink_to_fit();
            _ = pack.heads.set(Ok(Heads::Held {
                bytes: self.heads.into(),
                intact: true,
            }));
        }
        Ok((pack, self.index))
    }
}

/// What the packs of one store may still hold on to.
pub(super) struct Allowance {
    /// Of heads in memory.
    pub bytes: AtomicUsize,
    /// Of open files.
    pub files: AtomicUsize,
}

impl Default for Allowance {
    fn default() -> Self {
        Allowance {
            bytes: (128 << 20).into(),
            files: 96.into(),
        }
    }
}

/// Whether so much was left.
fn take(left: &AtomicUsize, wanted: usize) -> bool {
    left.try_update(Relaxed, Relaxed, |left| left.checked_sub(wanted))
        .is_ok()
}

enum Heads {
    /// With whether they have their hash.
    Held { bytes: Bytes, intact: bool },
    /// Read a window at a time.
    OnDisk,
}

/// The heads that a thread read last. A stage's entries lie in about the order of its nodes.
struct Window {
    of_heads: Hash,
    start: u64,
    bytes: Bytes,
}

thread_local!(static WINDOW: RefCell<Option<Window>> = const { RefCell::new(None) });

pub(super) struct Pack {
    pub path: PathBuf,
    pub size: u64,
    /// When it was written or last used.
    pub used: std::time::SystemTime,
    /// Where the heads start and end.
    span: [u64; 2],
    of_heads: Hash,
    heads: OnceLock<io::Result<Heads>>,
    file: OnceLock<File>,
}

fn read_at(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    crate::os::read_exact_at(file, &mut bytes, offset)?;
    Ok(bytes)
}

impl Pack {
    fn new(path: PathBuf, metadata: &std::fs::Metadata, span: [u64; 2], of_heads: Hash) -> Pack {
        Pack {
            path,
            size: metadata.len(),
            used: metadata.modified().unwrap_or(std::time::UNIX_EPOCH),
            span,
            of_heads,
            heads: OnceLock::new(),
            file: OnceLock::new(),
        }
    }

    pub fn is_named(path: &Path) -> bool {
        let stem = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".pack"));
        stem.is_some_and(|stem| {
            stem.len() == 32 && stem.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }

    /// The pack and its index of key prefixes and offsets. `Unsupported` means that a later release wrote it.
    pub fn open(path: &Path) -> io::Result<(Pack, Offsets)> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let end = metadata
            .len()
            .checked_sub(FOOTER as u64)
            .filter(|&end| end >= HEADER as u64)
            .ok_or_else(|| damaged("it is cut short"))?;
        let header = read_at(&file, 0, HEADER as u64)?;
        let footer = read_at(&file, end, FOOTER as u64)?;
        let span = [word(&footer, 0), word(&footer, 8)];
        let tail = if span[0] <= span[1] && span[1] <= end {
            read_at(&file, span[1], end + OF_HEADS as u64 - span[1])?
        } else {
            Vec::new()
        };
        let intact = !tail.is_empty() && blake3::hash(&tail) == hash_at(&footer, OF_HEADS);
        match (header.starts_with(MAGIC), word(&header, 8), intact) {
            (true, VERSION, true) => {}
            (true, 2..=255, false) => return Err(io::ErrorKind::Unsupported.into()),
            _ => return Err(damaged("its header or index fails its checksum")),
        }
        let index = tail[..tail.len() - OF_HEADS]
            .as_chunks::<16>()
            .0
            .iter()
            .map(|pair| [word(pair, 0), word(pair, 8)])
            .collect();
        Ok((
            Pack::new(path.to_owned(), &metadata, span, hash_at(&footer, 16)),
            index,
        ))
    }

    pub fn was_read(&self) -> bool {
        self.heads.get().is_some()
    }

    fn read(&self, offset: u64, length: u64, allowance: &Allowance) -> io::Result<Vec<u8>> {
        if let Some(file) = self.file.get() {
            return read_at(file, offset, length);
        }
        let file = File::open(&self.path)?;
        let bytes = read_at(&file, offset, length);
        if take(&allowance.files, 1) {
            _ = self.file.set(file);
        }
        bytes
    }

    pub fn entry(&self, offset: u64, allowance: &Allowance) -> io::Result<Entry> {
        let [start, end] = self.span;
        let heads = self.heads.get_or_init(|| {
            if !take(&allowance.bytes, (end - start) as usize) {
                return Ok(Heads::OnDisk);
            }
            let bytes = read_at(&File::open(&self.path)?, start, end - start)?;
            let intact = blake3::hash(&bytes) == self.of_heads;
            Ok(Heads::Held {
                bytes: bytes.into(),
                intact,
            })
        });
        let entry = match heads {
            Ok(Heads::Held { bytes, intact }) => Entry::at(bytes, offset as usize, *intact),
            Ok(Heads::OnDisk) => self.entry_on_disk(offset, allowance)?,
            Err(error) => return Err(io::Error::new(error.kind(), error.to_string())),
        };
        entry.ok_or_else(|| damaged("an entry fails its checksum"))
    }

    fn entry_on_disk(&self, offset: u64, allowance: &Allowance) -> io::Result<Option<Entry>> {
        let in_window = WINDOW.with_borrow(|window| {
            let window = window
                .as_ref()
                .filter(|window| window.of_heads == self.of_heads)?;
            Entry::at(
                &window.bytes,
                offset.checked_sub(window.start)? as usize,
                false,
            )
        });
        let [start, end] = self.span;
        if in_window.is_some() || offset >= end - start {
            return Ok(in_window);
        }
        let left = end - start - offset;
        let read = |length: usize| self.read(start + offset, left.min(length as u64), allowance);
        let mut bytes = read(WINDOW_BYTES)?;
        if let Some(length) = Entry::length(&bytes).filter(|&length| length > WINDOW_BYTES) {
            bytes = read(length)?;
        }
        let window = Window {
            of_heads: self.of_heads,
            start: offset,
            bytes: bytes.into(),
        };
        let entry = Entry::at(&window.bytes, 0, false);
        WINDOW.set(Some(window));
        Ok(entry)
    }

    /// The payload and its hash, if the entry has one.
    pub fn payload(
        &self,
        entry: &Entry,
        allowance: &Allowance,
    ) -> io::Result<Option<(Vec<u8>, Hash)>> {
        let (offset, length, hash) = entry.payload();
        if length == 0 {
            return Ok(None);
        }
        if offset
            .checked_add(length)
            .is_some_and(|end| end <= self.span[0])
        {
            let bytes = self.read(offset, length, allowance)?;
            if blake3::hash(&bytes) == hash {
                return Ok(Some((bytes, hash)));
            }
        }
        Err(damaged("a stored result fails its hash"))
    }
}
