#![no_main]

use std::sync::LazyLock;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Repairs the footer's two hashes, so that the reader goes on to the entries.
fn seal(bytes: &mut [u8]) -> Option<()> {
    let footer = bytes.len().checked_sub(80)?;
    let [start, end] = [footer, footer + 8]
        .map(|at| u64::from_le_bytes(bytes[at..][..8].try_into().unwrap()) as usize);
    let of_heads = blake3::hash(bytes.get(start..end)?);
    bytes[footer + 16..][..32].copy_from_slice(of_heads.as_bytes());
    let of_tail = blake3::hash(bytes.get(end..footer + 48)?);
    bytes[footer + 48..].copy_from_slice(of_tail.as_bytes());
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut bytes, packs) = (bytes.to_vec(), FOLDER.path().join("packs"));
    _ = seal(&mut bytes);
    _ = std::fs::remove_dir_all(&packs);
    std::fs::create_dir(&packs).unwrap();
    std::fs::write(packs.join(format!("{:032}.pack", 0)), bytes).unwrap();
    let cache = koopflow::Cache::at(FOLDER.path()).unwrap();
    cache.collect(None, None, false).unwrap();
    assert!(cache.usage(true).damaged.is_empty());
});
