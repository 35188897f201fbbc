//! What koopflow asks of `sbatch`, `squeue` and `scancel`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::wave::Wave;
use crate::error::{At, Result, ensure};

/// Paths reach the worker as arguments, so no shell reads them. The script opens the log itself,
/// because Slurm would read a `%` or a backslash in its path as a pattern.
const SCRIPT: &str = r#"#!/bin/sh
exec >"$2/${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.log" 2>&1
exec "$1" shard run "$2" "$(($3 + SLURM_ARRAY_TASK_ID))"
"#;
/// The states that a job does not leave. Slurm may add others that pass, so those are not listed.
const ENDED: [&str; 10] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

/// How to submit work to Slurm. None of it enters a key.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// The most tasks in one wave of work [default: 16]
    #[arg(long, value_name = "N")]
    pub shards: Option<usize>,
    /// The partition
    #[arg(long)]
    pub partition: Option<String>,
    /// The account to charge
    #[arg(long)]
    pub account: Option<String>,
    /// Each task's time limit, as sbatch reads it
    #[arg(long)]
    pub time: Option<String>,
    /// Each task's memory, as sbatch reads it
    #[arg(long)]
    pub memory: Option<String>,
    /// Each task's CPUs
    #[arg(long, value_name = "N")]
    pub cpus: Option<usize>,
    /// How often lost work is submitted again [default: 3]
    #[arg(long, value_name = "N")]
    pub retries: Option<usize>,
    /// The most tasks in one job array, at most the cluster's MaxArraySize [default: 1000]
    #[arg(long, value_name = "N")]
    pub array_size: Option<usize>,
    /// The koopflow binary on the workers [default: this one]
    #[arg(long, value_name = "FILE")]
    pub worker: Option<PathBuf>,
}

/// A task as `squeue` lists it.
pub(super) struct Listed {
    /// As in `12_3`.
    pub id: String,
    pub state: String,
    pub reason: String,
}

impl Listed {
    pub fn has_ended(&self) -> bool {
        ENDED.contains(&self.state.as_str())
    }
}

/// A command's output, or an error with Slurm's own message.
fn ask(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    // These variables of the user's would hide our jobs, or make sbatch wait for them.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SCANCEL_", "SBATCH_WAIT"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    let output = command.stdin(Stdio::null()).output().at(format_args!(
        "`{program}` could not be started; is Slurm on PATH?"
    ))?;
    ensure!(
        output.status.success(),
        "`{program}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn own_jobs(program: &str, name: &str) -> Command {
    let mut command = Command::new(program);
    command
        .arg(format!("--name={name}"))
        .arg(format!("--user={}", crate::os::user_id()));
    command
}

pub(super) fn ensure_installed() -> Result<()> {
    ask(Command::new("sbatch").arg("--version")).map(drop)
}

/// This user's tasks with this name, also those that ended in the last few minutes.
pub(super) fn list(name: &str) -> Result<Vec<Listed>> {
    let text = ask(own_jobs("squeue", name).args([
        "--noheader",
        "--all",
        "--array",
        "--states=all",
        "--format=%F_%K|%T|%r",
    ]))?;
    let task = |line: &str| {
        let mut fields = line.trim().splitn(3, '|').map(String::from);
        Some(Listed {
            id: fields.next()?,
            state: fields.next()?,
            reason: fields.next()?,
        })
    };
    Ok(text.lines().filter_map(task).collect())
}

pub(super) fn cancel(name: &str) -> Result<()> {
    ask(&mut own_jobs("scancel", name)).map(drop)
}

impl Slurm {
    /// Reads a YAML file with the same keys as the flags, and lets what is set here override it.
    pub fn over_file(self, path: &Path) -> Result<Slurm> {
        let file: Slurm = crate::manifest::yaml::read_settings(
            &std::fs::read_to_string(path).at(path.display())?,
        )
        .at(path.display())?;
        macro_rules! merged {
            ($($field:ident),*) => { Slurm { $($field: self.$field.or(file.$field)),* } };
        }
        Ok(merged!(
            shards, partition, account, time, memory, cpus, retries, array_size, worker
        ))
    }

    /// Submits the wave as job arrays, and returns each task's id.
    pub(super) fn submit(&self, name: &str, wave: &Wave) -> Result<Vec<String>> {
        let script = wave.folder.join("task.sh");
        crate::io::write_bytes(&script, SCRIPT.as_bytes())?;
        let worker = self
            .worker
            .as_ref()
            .map_or_else(std::env::current_exe, std::path::absolute)
            .at("finding the koopflow binary")?;
        let cpus = self.cpus.map(|cpus| cpus.to_string());
        let settings = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("mem", &self.memory),
            ("cpus-per-task", &cpus),
        ];
        let (size, mut ids) = (self.array_size.unwrap_or(1000).max(1), Vec::new());
        for first in (0..wave.tasks.len()).step_by(size) {
            let count = size.min(wave.tasks.len() - first);
            let mut command = Command::new("sbatch");
            command.current_dir(&wave.folder).args([
                "--parsable",
                "--no-requeue",
                "--nodes=1",
                "--ntasks=1",
                "--output=/dev/null",
            ]);
            command.args([
                format!("--job-name={name}"),
                format!("--array=0-{}", count - 1),
            ]);
            command.args(
                settings
                    .iter()
                    .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
            );
            // The answer is the job's id, then perhaps a semicolon and the cluster's name.
            let answer = ask(command
                .args([&script, &worker, &wave.folder])
                .arg(first.to_string()))?;
            let job = answer
                .lines()
                .last()
                .and_then(|line| line.split(';').next())
                .unwrap_or("")
                .trim();
            ids.extend((0..count).map(|task| format!("{job}_{task}")));
        }
        Ok(ids)
    }
}
