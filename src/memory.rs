//! Refuses work that memory cannot hold, before an allocation aborts the process.

use std::fmt::Display;
use std::fs::read_to_string;
use std::path::Path;

use crate::error::{Result, bail};

/// Less than this is granted unasked, so that small nodes make no system call.
const TRIFLING: f64 = 64e6;

/// Fails with `Limit` unless `bytes` more can be had. `what` is the subject of the message.
pub(crate) fn ensure_fits(what: impl Display, bytes: f64) -> Result<()> {
    if bytes < TRIFLING {
        return Ok(());
    }
    match room() {
        Some((free, limit)) if bytes > free => bail!(
            Limit: "{what} would need {:.1} GB of memory, and {limit} leaves {:.1} GB",
            bytes / 1e9,
            free.max(0.0) / 1e9
        ),
        _ => Ok(()),
    }
}

/// The bytes that the tightest known limit leaves, and its name.
fn room() -> Option<(f64, &'static str)> {
    let machine = read_to_string("/proc/meminfo").unwrap_or_default();
    let process = read_to_string("/proc/self/status").unwrap_or_default();
    let used = bytes_in(&process, "VmRSS:").unwrap_or(0.0);
    let swap = bytes_in(&machine, "SwapFree:").unwrap_or(0.0);
    let free = bytes_in(&machine, "MemAvailable:").map(|free| free + swap);
    // Stacks and the allocator's reserve take address space too.
    let mappable = crate::os::address_space().map(|limit| 0.85 * limit as f64 - used);
    let granted = group_limit().map(|limit| limit - used);
    let limits = [
        (free, "this machine"),
        (mappable, "`ulimit`"),
        (granted, "the limit of this job or container"),
    ];
    let known = limits
        .into_iter()
        .filter_map(|(free, name)| Some((free?, name)));
    known.min_by(|a, b| a.0.total_cmp(&b.0))
}

/// The size on a line such as `MemAvailable: 1024 kB`.
fn bytes_in(text: &str, label: &str) -> Option<f64> {
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    let kilobytes: f64 = value.trim_end_matches("kB").trim().parse().ok()?;
    Some(1024.0 * kilobytes)
}

/// The least limit on this process's control group and those around it, as Slurm and Docker set.
fn group_limit() -> Option<f64> {
    let mut limits = Vec::new();
    for line in read_to_string("/proc/self/cgroup").ok()?.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = read_to_string(Path::new(root).join(group).join(file));
            limits.extend(text.unwrap_or_default().trim().parse::<f64>());
        }
    }
    limits.into_iter().reduce(f64::min)
}
