//! The pack format: an immutable, self-indexed file of entries. docs/formats.md describes the bytes.

use std::fs::File;
use std::io::{self, Write};

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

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

/// An entry whose checksum holds.
pub(super) struct Entry(Bytes);

impl Entry {
    /// Only among heads that are not `intact` as a whole does it need its own checksum.
    fn at((heads, intact): &(Bytes, bool), offset: u64) -> Option<Entry> {
        let rest = heads
            .get(usize::try_from(offset).ok()?..)
            .filter(|rest| rest.len() >= FIXED)?;
        let bytes = rest.get(..FIXED.checked_add(usize::try_from(word(rest, CHECKSUM)).ok()?)?)?;
        (*intact || blake3::hash(&bytes[CHECKSUM..]).as_bytes()[..CHECKSUM] == bytes[..CHECKSUM])
            .then(|| Entry(heads.slice_ref(bytes)))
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

/// Entries that are not yet in a file.
#[derive(Default)]
pub(super) struct Draft {
    payloads: Vec<u8>,
    heads: Vec<u8>,
    index: Vec<[u64; 2]>,
}

impl Draft {
    pub fn add(&mut self, key: &Hash, head: &[u8], payload: Option<(&[u8], Hash)>) {
        let (start, (payload, hash)) = (
            self.heads.len(),
            payload.unwrap_or((&[], Hash::from_bytes([0; 32]))),
        );
        let [length, offset, size] = [head.len(), HEADER + self.payloads.len(), payload.len()]
            .map(|n| (n as u64).to_le_bytes());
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
        self.index.push([prefix(key), start as u64]);
    }

    pub fn bytes(&self) -> usize {
        self.payloads.len() + self.heads.len()
    }

    /// Writes the pack under a temporary name, then publishes it by renaming.
    pub fn publish(mut self, folder: &Path) -> io::Result<(Pack, Vec<[u64; 2]>)> {
        for &[_, start] in &self.index {
            let entry = &mut self.heads[start as usize..];
            let checksum = blake3::hash(&entry[CHECKSUM..FIXED + word(entry, CHECKSUM) as usize]);
            entry[..CHECKSUM].copy_from_slice(&checksum.as_bytes()[..CHECKSUM]);
        }
        self.index.sort_unstable();
        let heads =
            [HEADER + self.payloads.len(), HEADER + self.bytes()].map(|offset| offset as u64);
        let mut tail: Vec<u8> = self
            .index
            .iter()
            .chain([&heads])
            .flatten()
            .flat_map(|word| word.to_le_bytes())
            .collect();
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
        let name = blake3::keyed_hash(
            checksum.as_bytes(),
            file.path().as_os_str().as_encoded_bytes(),
        );
        let path = folder.join(format!("{}.pack", &name.to_hex()[..32]));
        let metadata = file.persist(&path)?.metadata()?;
        Ok((Pack::new(path, &metadata, heads, of_heads), self.index))
    }
}

pub(super) struct Pack {
    pub path: PathBuf,
    pub size: u64,
    /// When it was written or last used.
    pub used: std::time::SystemTime,
    /// Where the heads start and end.
    span: [u64; 2],
    of_heads: Hash,
    /// The heads, and whether they have that hash.
    heads: OnceLock<io::Result<(Bytes, bool)>>,
}

fn read_at(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    crate::os::read_exact_at(file, &mut bytes, offset).map(|()| bytes)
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
    pub fn open(path: &Path) -> io::Result<(Pack, Vec<[u64; 2]>)> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let end = metadata
            .len()
            .checked_sub(FOOTER as u64)
            .filter(|&end| end >= HEADER as u64)
            .ok_or_else(|| damaged("it is cut short"))?;
        let (header, footer) = (
            read_at(&file, 0, HEADER as u64)?,
            read_at(&file, end, FOOTER as u64)?,
        );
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
            .chunks_exact(16)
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

    pub fn entry(&self, offset: u64) -> io::Result<Entry> {
        let heads = self.heads.get_or_init(|| {
            let heads = read_at(
                &File::open(&self.path)?,
                self.span[0],
                self.span[1] - self.span[0],
            )?;
            let intact = blake3::hash(&heads) == self.of_heads;
            Ok((heads.into(), intact))
        });
        let heads = heads
            .as_ref()
            .map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        Entry::at(heads, offset).ok_or_else(|| damaged("an entry fails its checksum"))
    }

    /// The payload and its hash, if the entry has one.
    pub fn payload(&self, entry: &Entry) -> io::Result<Option<(Vec<u8>, Hash)>> {
        let (offset, length, hash) = entry.payload();
        if length == 0 {
            return Ok(None);
        }
        let inside = offset
            .checked_add(length)
            .is_some_and(|end| end <= self.span[0]);
        let bytes = if inside {
            read_at(&File::open(&self.path)?, offset, length)?
        } else {
            Vec::new()
        };
        if blake3::hash(&bytes) == hash {
            Ok(Some((bytes, hash)))
        } else {
            Err(damaged("a stored result fails its hash"))
        }
    }
}
