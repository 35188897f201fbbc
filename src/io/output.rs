//! Writes files whole or not at all, and never over what they were made from.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{At, Result, ensure};
use crate::os;

/// Fails if `to` is one of `sources`, by whatever spelling or link.
pub(crate) fn ensure_spared(
    to: &Path,
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let Ok(target) = to.metadata() else {
        return Ok(());
    };
    for source in sources {
        let found = source.as_ref().metadata();
        ensure!(
            !found.is_ok_and(|source| os::is_same_file(&source, &target)),
            "{}: this is one of the files that the output is made from; choose another name",
            to.display()
        );
    }
    Ok(())
}

/// A new file in `folder` with the usual permissions, removed unless it is persisted.
pub(crate) fn temporary_file(folder: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(prefix)
        .rand_bytes(12)
        .permissions(os::usual_permissions())
        .tempfile_in(folder)
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

/// Writes a file whole or not at all. A file that it replaces passes on its permissions.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    replace(path, write).at(path.display())
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replaced = path.metadata().ok();
    ensure!(
        replaced.as_ref().is_none_or(|replaced| replaced.is_file()),
        "this is not a regular file"
    );
    // A link stays a link, and what it names is written.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    // The full error would name the temporary file, which the user has never heard of.
    let created = temporary_file(folder_of(&path), ".koopflow-");
    let mut file = created
        .map_err(|error| io::Error::from(error.kind()))
        .at("creating")?;
    if let Some(replaced) = &replaced {
        os::copy_access(replaced, file.path()).at("creating")?;
    }
    write(file.as_file_mut())?;
    // A full disk or quota may show only now.
    file.as_file().sync_all().at("writing")?;
    file.persist(&path)
        .map_err(|refusal| refusal.error)
        .at("renaming")?;
    Ok(())
}

pub(crate) fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_whole(path, |file| file.write_all(bytes).at("writing"))
}
