//! Replaces a results folder whole or not at all, and never loses a file that koopflow did not write.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{DESCRIPTION, SUMS};
use crate::error::{At, Result, ensure};
use crate::io::{folder_of, hash_file};

const STAGING: &str = ".koopflow-staging-";

/// A hidden folder beside the results. It holds `new`, and after the swap `old`.
pub(crate) struct Staging {
    root: PathBuf,
    /// The canonical path of the results.
    pub out: PathBuf,
}

/// The files that a folder's checksum list names, with their hashes.
pub(crate) fn listed(folder: &Path) -> io::Result<Vec<(String, String)>> {
    let entry = |line: &str| {
        line.split_once("  ")
            .map(|(hash, name)| (name.to_owned(), hash.to_owned()))
    };
    Ok(fs::read_to_string(folder.join(SUMS))?
        .lines()
        .filter_map(entry)
        .collect())
}

/// The listed files that are absent or differ.
pub(crate) fn altered(folder: &Path) -> io::Result<Vec<String>> {
    let differs = |(name, hash): &(String, String)| {
        name.contains('/')
            || !hash_file(&folder.join(name)).is_ok_and(|found| found.to_hex().as_str() == hash)
    };
    Ok(listed(folder)?
        .into_par_iter()
        .filter(differs)
        .map(|(name, _)| name)
        .collect())
}

fn ensure_replaceable(out: &Path) -> Result<()> {
    // Either file tells, so that damage to one does not block the run that would mend it.
    let described = || {
        fs::read_to_string(out.join(DESCRIPTION))
            .is_ok_and(|text| text.contains("\"manifest_folder\""))
    };
    let is_ours = || {
        described()
            || listed(out).is_ok_and(|files| files.iter().any(|(name, _)| name == super::RETAINED))
    };
    let is_free = || {
        out.read_dir().map_or_else(
            |error| error.kind() == io::ErrorKind::NotFound,
            |mut entries| entries.next().is_none(),
        )
    };
    ensure!(
        is_ours() || is_free() || is_ours(),
        "{}: koopflow did not write this, so it will not replace it; choose another `--out`",
        out.display()
    );
    Ok(())
}

/// Deletes what koopflow wrote in `old`, and moves anything else to `out`.
fn retire(old: &Path, out: &Path) -> io::Result<()> {
    let written: Vec<String> = listed(old)
        .unwrap_or_default()
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    for entry in old.read_dir()? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let is_fixed = [
            DESCRIPTION,
            super::MANIFEST,
            super::RETAINED,
            "provenance.parquet",
        ]
        .iter()
        .any(|known| name == *known);
        if is_fixed || written.iter().any(|known| name == known.as_str()) {
            fs::remove_file(path)?;
        } else if name != SUMS {
            let mut names = std::iter::successors(Some(out.join(&name)), |taken| {
                Some(taken.with_added_extension("kept"))
            });
            fs::rename(
                path,
                names
                    .find(|target| target.symlink_metadata().is_err())
                    .unwrap_or_default(),
            )?;
        }
    }
    fs::remove_dir_all(old)
}

impl Staging {
    pub fn begin(out: &Path) -> Result<Staging> {
        ensure!(
            out.file_name().is_some() || out.exists(),
            "{}: this is no name for a folder",
            out.display()
        );
        fs::create_dir_all(folder_of(out)).at(folder_of(out).display())?;
        let resolved = out.canonicalize().or_else(|_| {
            Ok::<_, io::Error>(
                folder_of(out)
                    .canonicalize()?
                    .join(out.file_name().unwrap_or_default()),
            )
        });
        let out = resolved.at(out.display())?;
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let prefix = format!(
            "{STAGING}{}-",
            &blake3::hash(out.as_os_str().as_encoded_bytes()).to_hex()[..12]
        );
        // What a killed run on this host left behind. A folder is `prefix`, host, process and a random part.
        for entry in folder_of(&out).read_dir().at(out.display())?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let process = name
                .strip_prefix(&format!("{prefix}{host}-"))
                .and_then(|rest| {
                    rustix::process::Pid::from_raw(rest.split('-').next()?.parse().ok()?)
                });
            if process.is_some_and(|process| {
                rustix::process::test_kill_process(process) == Err(rustix::io::Errno::SRCH)
            }) {
                drop(Staging {
                    root: entry.path(),
                    out: out.clone(),
                });
            }
        }
        ensure_replaceable(&out)?;
        let root = tempfile::Builder::new()
            .prefix(&format!("{prefix}{host}-{}-", std::process::id()))
            .tempdir_in(folder_of(&out));
        let staging = Staging {
            root: root.at(folder_of(&out).display())?.keep(),
            out,
        };
        fs::create_dir(staging.path("")).at(staging.root.display())?;
        Ok(staging)
    }

    /// Where to write a file of the new results.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("new").join(name)
    }

    /// Lists and syncs the files, then swaps them in. With `keep_old`, the replaced results move to `<out>.last-good`.
    pub fn commit(self, keep_old: bool) -> Result<()> {
        let (new, old, out) = (self.path(""), self.root.join("old"), &self.out);
        let seal = || {
            let mut names = new
                .read_dir()?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<io::Result<Vec<_>>>()?;
            names.sort();
            let line = |name: &std::ffi::OsString| {
                Ok(format!(
                    "{}  {}\n",
                    hash_file(&new.join(name))?,
                    name.display()
                ))
            };
            fs::write(
                new.join(SUMS),
                names.par_iter().map(line).collect::<io::Result<String>>()?,
            )?;
            // Syncs wait on the disk and not the CPU, and the file system commits those that wait together at once.
            names.extend([SUMS.into(), ".".into()]);
            for names in names.chunks(32) {
                std::thread::scope(|scope| {
                    let syncs: Vec<_> = names
                        .iter()
                        .map(|name| scope.spawn(|| File::open(new.join(&*name))?.sync_all()))
                        .collect();
                    syncs
                        .into_iter()
                        .try_for_each(|sync| sync.join().unwrap_or(Ok(())))
                })?;
            }
            fs::rename(&new, &old)
        };
        seal().at(out.display())?;
        ensure_replaceable(out)?;
        self.swap(&old).at(out.display())?;
        let last_good = out.with_added_extension("last-good");
        if keep_old && old.exists() && ensure_replaceable(&last_good).is_ok() {
            // The user's own files stay with the results that they were put beside.
            let written = listed(&old)
                .unwrap_or_default()
                .into_iter()
                .map(|(name, _)| name)
                .chain([SUMS.into()]);
            let keep = || {
                if last_good.exists() {
                    retire(&last_good, out)?;
                }
                fs::create_dir(&new)?;
                written
                    .filter(|name| !name.contains('/'))
                    .try_for_each(|name| {
                        fs::hard_link(old.join(&name), new.join(&name))
                            .or_else(|_| fs::copy(old.join(&name), new.join(&name)).map(drop))
                    })?;
                fs::rename(&new, &last_good)
            };
            keep().at(last_good.display())?;
        }
        Ok(())
    }

    /// Leaves the replaced results, if any, at `ready`.
    fn swap(&self, ready: &Path) -> io::Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if fs::rename(ready, &self.out).is_ok()
            || renameat_with(CWD, ready, CWD, &self.out, RenameFlags::EXCHANGE).is_ok()
        {
            return Ok(());
        }
        // NFS cannot exchange. If this is cut short, the next run puts `aside` back.
        let aside = self.root.join("aside");
        fs::rename(&self.out, &aside)?;
        fs::rename(ready, &self.out).and_then(|()| fs::rename(&aside, ready))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.out.exists() {
            _ = fs::rename(self.root.join("aside"), &self.out);
        }
        let mut replaced = ["old", "aside"]
            .into_iter()
            .map(|name| self.root.join(name))
            .filter(|path| path.exists());
        // If a user's file cannot be moved, it stays here for the next run to try again.
        if replaced.all(|old| retire(&old, &self.out).is_ok()) {
            _ = fs::remove_dir_all(&self.root);
        }
    }
}
