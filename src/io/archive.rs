//! Zip archives, opened within a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use zip::ZipArchive;

use super::{MAX_UNPACKED, folder_of};
use crate::error::{At, Result, bail, ensure};

/// Refuses an archive that unpacks to more than the limit, whatever sizes it declares.
pub(super) fn open(path: &Path) -> Result<ZipArchive<File>> {
    let file = File::open(path).at("opening")?;
    let mut archive = ZipArchive::new(file).at("not a zip archive")?;
    let declared = archive.decompressed_size().unwrap_or(0);
    ensure!(
        declared <= MAX_UNPACKED.into(),
        Limit: "it unpacks to {declared} bytes, over the limit of {MAX_UNPACKED}"
    );
    for i in 0..archive.len() {
        let member = archive.by_index(i).at("reading the archive")?;
        let size = member.size();
        let mut content = member.take(size.saturating_add(1));
        let found = std::io::copy(&mut content, &mut std::io::sink()).at("unpacking")?;
        ensure!(
            found <= size,
            Data: "a member unpacks to more than the {size} bytes it declares"
        );
    }
    Ok(archive)
}

/// Unpacks a zip archive of plain files into a temporary folder.
pub(crate) fn unpack(path: &Path) -> Result<tempfile::TempDir> {
    let mut archive = open(path)?;
    let folder = tempfile::tempdir().at("making a temporary folder")?;
    for i in 0..archive.len() {
        let mut member = archive.by_index(i).at("reading the archive")?;
        let Some(name) = member.enclosed_name() else {
            bail!(Data: "a member's name leaves the archive")
        };
        if member.is_file() {
            let target = folder.path().join(name);
            std::fs::create_dir_all(folder_of(&target)).at("unpacking")?;
            let mut file = File::create(&target).at("unpacking")?;
            std::io::copy(&mut member, &mut file).at("unpacking")?;
        }
    }
    Ok(folder)
}
