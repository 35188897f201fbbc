//! Every call that only Unix has. A port to another system starts and ends here.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource};

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

pub(crate) fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Whether this host surely has no process with this id.
pub(crate) fn has_ended(process: i32) -> bool {
    let probe = Pid::from_raw(process).map(rustix::process::test_kill_process);
    probe == Some(Err(rustix::io::Errno::SRCH))
}

/// The most bytes that this process may map, if `ulimit` says.
pub(crate) fn address_space() -> Option<u64> {
    let limits = [Resource::As, Resource::Data].map(rustix::process::getrlimit);
    limits.iter().filter_map(|limit| limit.current).min()
}

/// Reads without moving the file's cursor, so that threads can share the file.
pub(crate) fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// What changes whenever a file's content does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    inode: u64,
    pub size: u64,
    /// Seconds since 1970, and nanoseconds. Unlike `modified`, no program can set it.
    pub changed: [i64; 2],
    modified: [i64; 2],
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            inode: file.ino(),
            size: file.len(),
            changed: [file.ctime(), file.ctime_nsec()],
            modified: [file.mtime(), file.mtime_nsec()],
        }
    }
}

pub(crate) fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}

/// What a new file gets, before the user's umask.
pub(crate) fn usual_permissions() -> fs::Permissions {
    fs::Permissions::from_mode(0o666)
}

/// Opens `path` to those who may open `original`, and to nobody else. Its owner can write to it.
pub(crate) fn copy_access(original: &Metadata, path: &Path) -> io::Result<()> {
    let mut mode = original.mode() | if original.is_dir() { 0o700 } else { 0o600 };
    // Only a member may give a file to a group.
    if std::os::unix::fs::chown(path, None, Some(original.gid())).is_err() {
        mode &= !0o070;
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Whether nothing can be renamed into `folder` from beside it.
pub(crate) fn is_mount_point(folder: &Path) -> bool {
    let parent = folder.join("..");
    let (Ok(inner), Ok(outer)) = (folder.metadata(), parent.metadata()) else {
        return false;
    };
    // A bind mount has its parent's device, but Linux compares mounts before it looks for a file.
    let absent = ".koopflow-no-such-file";
    let probe = || fs::rename(parent.join(absent), folder.join(absent));
    inner.dev() != outer.dev()
        || probe().is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
}

/// Swaps two names in one step, which NFS cannot.
pub(crate) fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

/// Calls `stop` on a thread of its own at Ctrl-C or `kill`. A second one ends the process at once.
/// A hang-up is left alone, so that `nohup` works.
pub(crate) fn on_interrupt(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        std::thread::spawn(stop);
        // `timeout` and some shells deliver one interrupt twice.
        let first = Instant::now();
        signals.find(|_| first.elapsed() > Duration::from_millis(300));
        std::process::exit(130);
    })?;
    Ok(())
}
