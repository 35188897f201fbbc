//! Replaces a results folder whole or not at all, and never loses a file that koopflow did not write.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{DESCRIPTION, MANIFEST, RETAINED, SUMS};
use crate::error::{At, Result, ensure};
use crate::io::{folder_of, hash_file};
use crate::os;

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

/// The files that koopflow wrote in `folder`.
fn written(folder: &Path) -> Vec<String> {
    let listed = listed(folder).unwrap_or_default().into_iter();
    let mut names: Vec<String> = listed.map(|(name, _)| name).collect();
    names.extend([DESCRIPTION, MANIFEST, RETAINED, "provenance.parquet"].map(String::from));
    names.retain(|name| !name.contains('/') && name != SUMS);
    names.sort();
    names.dedup();
    // Last, so that the list outlasts what it names.
    names.push(SUMS.into());
    names.retain(|name| folder.join(name).is_file());
    names
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn is_ours(out: &Path) -> bool {
    // Either file tells, so that damage to one does not block the run that would mend it.
    let description = fs::read_to_string(out.join(DESCRIPTION));
    description.is_ok_and(|text| text.contains("\"manifest_folder\""))
        || listed(out).is_ok_and(|files| files.iter().any(|(name, _)| name == RETAINED))
}

fn is_free(out: &Path) -> bool {
    let is_no_content =
        |name: &OsString| name == "lost+found" || name.to_string_lossy().starts_with(STAGING);
    match names_in(out) {
        Ok(names) => names.iter().all(is_no_content),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

fn ensure_replaceable(out: &Path) -> Result<()> {
    // Another run may put its results there between the first two looks; hence the third.
    ensure!(
        is_ours(out) || is_free(out) || is_ours(out),
        "{}: koopflow did not write this, so it will not replace it; choose another `--out`",
        out.display()
    );
    Ok(())
}

/// Moves a user's file to `wanted`, or if that is taken, to that name with `.kept` added.
fn move_keeping(file: &Path, mut wanted: PathBuf) -> io::Result<()> {
    while wanted.symlink_metadata().is_ok() {
        wanted.add_extension("kept");
    }
    fs::rename(file, wanted)
}

/// Deletes what koopflow wrote in `old`, and moves anything else to `out`.
fn retire(old: &Path, out: &Path) -> io::Result<()> {
    for name in written(old) {
        fs::remove_file(old.join(name))?;
    }
    for name in names_in(old)? {
        move_keeping(&old.join(&name), out.join(&name))?;
    }
    fs::remove_dir(old)
}

/// Makes a folder that is open to the same people as `like`, if that exists.
fn create_like(folder: &Path, like: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    like.metadata()
        .map_or(Ok(()), |like| os::copy_access(&like, folder))
}

/// Lists a folder's files with their hashes, and syncs them.
fn seal(folder: &Path) -> io::Result<()> {
    let mut names = names_in(folder)?;
    let line = |name: &OsString| {
        let hash = hash_file(&folder.join(name))?;
        Ok(format!("{hash}  {}\n", name.display()))
    };
    let sums: io::Result<String> = names.par_iter().map(line).collect();
    fs::write(folder.join(SUMS), sums?)?;
    names.extend([SUMS.into(), ".".into()]);
    // Syncs wait on the disk, and the file system commits those that wait together at once.
    let sync = |name: &OsString| File::open(folder.join(name))?.sync_all();
    for names in names.chunks(32) {
        std::thread::scope(|scope| {
            let syncs: Vec<_> = names
                .iter()
                .map(|name| scope.spawn(|| sync(name)))
                .collect();
            syncs
                .into_iter()
                .try_for_each(|sync| sync.join().unwrap_or(Ok(())))
        })?;
    }
    Ok(())
}

/// The canonical path of a folder that may not exist yet.
fn resolve(out: &Path) -> Result<PathBuf> {
    if let Ok(existing) = out.canonicalize() {
        return Ok(existing);
    }
    let name = out.file_name();
    ensure!(
        name.is_some(),
        "{}: this is no name for a folder",
        out.display()
    );
    let parent = folder_of(out);
    let parent = fs::create_dir_all(parent)
        .and_then(|()| parent.canonicalize())
        .at(parent.display())?;
    Ok(parent.join(name.unwrap_or_default()))
}

impl Staging {
    pub fn begin(out: &Path) -> Result<Staging> {
        let out = resolve(out)?;
        // A staging folder's name is this, its process and a random part.
        let place = blake3::hash(out.as_os_str().as_encoded_bytes()).to_hex();
        let prefix = format!("{STAGING}{}-{}-", &place[..12], os::host_name());
        for folder in [folder_of(&out), &out] {
            Staging::clear_abandoned(folder, &prefix, &out);
        }
        ensure_replaceable(&out)?;

        let prefix = format!("{prefix}{}-", std::process::id());
        let create_in = |folder: &Path| tempfile::Builder::new().prefix(&prefix).tempdir_in(folder);
        // A mount point cannot be swapped, and a shell that stands in a swapped folder is lost.
        let is_fixed = os::is_mount_point(&out)
            || std::env::current_dir().is_ok_and(|here| here.starts_with(&out));
        let root = if is_fixed {
            create_in(&out)
        } else {
            create_in(folder_of(&out)).or_else(|refusal| create_in(&out).map_err(|_| refusal))
        };
        let root = root.at(out.display())?.keep();
        let staging = Staging { root, out };
        create_like(&staging.path(""), &staging.out).at(staging.root.display())?;
        Ok(staging)
    }

    /// Clears up after the runs on this host that were killed.
    fn clear_abandoned(folder: &Path, prefix: &str, out: &Path) {
        for name in names_in(folder).unwrap_or_default() {
            let rest = name.to_str().and_then(|name| name.strip_prefix(prefix));
            let process = rest.and_then(|rest| rest.split('-').next()?.parse().ok());
            if process.is_some_and(os::has_ended) {
                drop(Staging {
                    root: folder.join(name),
                    out: out.to_owned(),
                });
            }
        }
    }

    /// Whether it is in the results folder, because nothing can be swapped in from beside that.
    fn is_inside(&self) -> bool {
        self.root.starts_with(&self.out)
    }

    /// Where to write a file of the new results.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("new").join(name)
    }

    /// Copies the present results to `<out>.<label>`, and returns that path. Results that are
    /// there already are replaced if they are `outdated`; otherwise the label gets a number.
    pub fn set_aside(&self, label: &str, is_outdated: impl Fn(&Path) -> bool) -> Result<PathBuf> {
        let path_of = |label: &str| match self.is_inside() {
            true => self.out.join(label),
            false => self.out.with_added_extension(label),
        };
        let mut target = path_of(label);
        for number in 2.. {
            if target.symlink_metadata().is_err() || is_outdated(&target) {
                break;
            }
            target = path_of(&format!("{label}-{number}"));
        }
        self.copy_to(&target).at(target.display())?;
        Ok(target)
    }

    /// The user's own files stay with the results that they were put beside.
    fn copy_to(&self, target: &Path) -> io::Result<()> {
        let copy = self.root.join("copy");
        create_like(&copy, &self.out)?;
        for name in written(&self.out) {
            let file = self.out.join(&name);
            if fs::hard_link(&file, copy.join(&name)).is_err() {
                fs::copy(&file, copy.join(&name))?;
            }
        }
        if target.exists() {
            retire(target, &self.out)?;
        }
        fs::rename(&copy, target)
    }

    /// Lists and syncs the files, then puts them in place.
    pub fn commit(self) -> Result<()> {
        seal(&self.path("")).at(self.out.display())?;
        ensure_replaceable(&self.out)?;
        let placed = if self.is_inside() {
            self.move_in()
        } else {
            self.swap()
        };
        placed.at(self.out.display())
    }

    /// Leaves the replaced results, if any, at `old`.
    fn swap(&self) -> io::Result<()> {
        let old = self.root.join("old");
        fs::rename(self.path(""), &old)?;
        if fs::rename(&old, &self.out).is_ok() || os::exchange(&old, &self.out).is_ok() {
            return Ok(());
        }
        // NFS cannot exchange. If this is cut short, the next run puts `aside` back.
        let aside = self.root.join("aside");
        fs::rename(&self.out, &aside)?;
        fs::rename(&old, &self.out)?;
        fs::rename(&aside, &old)
    }

    /// Replaces file by file. If this is cut short, the checksums fail until the next run.
    fn move_in(&self) -> io::Result<()> {
        let old = if is_ours(&self.out) {
            written(&self.out)
        } else {
            Vec::new()
        };
        let mut new = written(&self.path(""));
        for name in old.iter().filter(|name| !new.contains(name)) {
            fs::remove_file(self.out.join(name))?;
        }
        for name in new.iter().filter(|name| !old.contains(name)) {
            let users = self.out.join(name);
            if users.symlink_metadata().is_ok() {
                move_keeping(&users, users.clone())?;
            }
        }
        // The list goes first, as it says whose the other files are.
        new.reverse();
        new.iter()
            .try_for_each(|name| fs::rename(self.path(name), self.out.join(name)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.out.exists() {
            _ = fs::rename(self.root.join("aside"), &self.out);
        }
        for name in ["old", "aside"] {
            let replaced = self.root.join(name);
            if replaced.exists() && retire(&replaced, &self.out).is_err() {
                // A user's file that cannot be moved stays here, for the next run to try again.
                return;
            }
        }
        _ = fs::remove_dir_all(&self.root);
    }
}
