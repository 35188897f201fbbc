//! What the cache remembers of a node, besides its artifact.

use blake3::Hash;
use serde::{Deserialize, Serialize};

/// Where a node is computed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub host: String,
    /// The scheduler's name for the task, if any.
    pub job: String,
    pub cpu: String,
}

impl Machine {
    pub fn here() -> Machine {
        let variable = |name: &str| std::env::var(name).ok();
        let task = variable("SLURM_ARRAY_JOB_ID")
            .zip(variable("SLURM_ARRAY_TASK_ID"))
            .map(|(job, task)| format!("{job}_{task}"));
        Machine {
            host: variable("SLURMD_NODENAME").unwrap_or_else(crate::os::host_name),
            job: task
                .or_else(|| variable("SLURM_JOB_ID"))
                .unwrap_or_default(),
            cpu: crate::simd::features(),
        }
    }
}

/// Where a node's artifact is.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Storage {
    Nothing,
    Cached,
    /// Too bulky to store; it is computed again when needed.
    Transient,
    /// It is that of the parent at this position.
    Forwarded(u32),
}

/// The head of a cache entry. Only the code that wrote it reads it, since the code's digest is in the key.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CachedNode<'a> {
    pub output: Hash,
    pub table: Hash,
    pub storage: Storage,
    pub host: &'a str,
    pub job: &'a str,
    pub cpu: &'a str,
    /// Seconds since 1970.
    pub finished: u64,
    pub seconds: f32,
    pub rows: &'a [u8],
}

/// Seconds since 1970.
pub(crate) fn seconds_now() -> u64 {
    let elapsed = std::time::SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |since| since.as_secs())
}

/// Where, when and how quickly a node was computed.
pub(crate) struct Execution {
    pub machine: Machine,
    /// Seconds since 1970.
    pub finished: u64,
    pub seconds: f32,
}

impl CachedNode<'_> {
    pub fn execution(&self) -> Execution {
        Execution {
            machine: Machine {
                host: self.host.into(),
                job: self.job.into(),
                cpu: self.cpu.into(),
            },
            finished: self.finished,
            seconds: self.seconds,
        }
    }
}
