//! What koopflow asks of `sbatch`, `squeue` and `scancel`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::wave::Wave;
use crate::error::{At, Error, Result, error};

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

/// The reasons to wait that pass by themselves.
const ROUTINE: [&str; 8] = [
    "BeginTime",
    "Cleaning",
    "JobArrayTaskLimit",
    "None",
    "Priority",
    "Prolog",
    "Resources",
    "WaitingForScheduling",
];
/// Parts of the reasons that only another request can lift.
const HOPELESS: [&str; 9] = [
    "AccountNotAllowed",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "MaxMemPerLimit",
    "PartitionTimeLimit",
    "PerJob",
    "PerNode",
    "QOSMin",
    "QOSNotAllowed",
];
/// Parts of the messages of a controller that is busy, restarting or failing over.
const OUTAGES: [&str; 7] = [
    "Communication connection failure",
    "Connection re",
    "Socket timed out",
    "Unable to contact slurm controller",
    "Zero Bytes were transmitted",
    "standby mode",
    "temporarily",
];

/// How to submit work to Slurm. None of it enters a key.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// The most tasks in one wave of work. Default: 16.
    pub shards: Option<usize>,
    /// The partition.
    pub partition: Option<String>,
    /// The account to charge.
    pub account: Option<String>,
    /// Each task's time limit, as sbatch reads it.
    pub time: Option<String>,
    /// Each task's memory, as sbatch reads it.
    pub memory: Option<String>,
    /// Each task's CPUs.
    pub cpus: Option<usize>,
    /// How often lost work is submitted again. Default: 3.
    pub retries: Option<usize>,
    /// The most tasks in one job array, at most the cluster's MaxArraySize. Default: 1000.
    pub array_size: Option<usize>,
    /// The koopflow binary on the workers. Default: this one.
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
    pub fn job(&self) -> &str {
        self.id.split('_').next().unwrap_or("")
    }

    pub fn has_ended(&self) -> bool {
        ENDED.contains(&self.state.as_str())
    }

    /// Whether it waits for something that the user may have to see to.
    pub fn is_held_up(&self) -> bool {
        self.state == "PENDING" && !ROUTINE.contains(&self.reason.as_str())
    }

    pub fn cannot_start(&self) -> bool {
        self.is_held_up() && HOPELESS.iter().any(|part| self.reason.contains(part))
    }
}

/// Why a command gave no answer.
pub(super) enum Failure {
    /// It may succeed later, and may even have had its effect.
    Outage(Error),
    Refusal(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        let (Failure::Outage(error) | Failure::Refusal(error)) = failure;
        error
    }
}

/// A command's output, or Slurm's own message.
fn ask(command: &mut Command) -> Result<String, Failure> {
    let program = command.get_program().display().to_string();
    // These variables of the user's would hide our jobs, make sbatch wait for them, or pass
    // the size of the user's own job on to them.
    const HARMFUL: [&str; 4] = ["SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SLURM_CPUS_PER_TASK"];
    for (name, _) in std::env::vars_os() {
        if HARMFUL
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    let output = command.stdin(Stdio::null()).output();
    let output = output
        .at(format_args!(
            "`{program}` could not be started; is Slurm on PATH?"
        ))
        .map_err(Failure::Refusal)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let message = String::from_utf8_lossy(&output.stderr);
    let error = error!(Io: "`{program}` failed: {}", message.trim());
    if OUTAGES.iter().any(|part| message.contains(part)) {
        Err(Failure::Outage(error))
    } else {
        Err(Failure::Refusal(error))
    }
}

pub(super) fn ensure_installed() -> Result<()> {
    ask(Command::new("sbatch").arg("--version"))?;
    Ok(())
}

/// This user's jobs of one name, on whichever clusters `sbatch` sends them to.
#[derive(Clone)]
pub(super) struct NamedJobs {
    pub name: String,
    /// Empty for the local one.
    pub clusters: BTreeSet<String>,
}

impl NamedJobs {
    pub fn new(name: String) -> NamedJobs {
        // Only sbatch reads the first, so the other commands must be told.
        let variables = ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"].map(std::env::var);
        let lists = variables.iter().flatten();
        let clusters = lists
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty());
        NamedJobs {
            name,
            clusters: clusters.map(String::from).collect(),
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg(format!("--name={}", self.name));
        command.arg(format!("--user={}", crate::os::user_id()));
        command
    }

    /// Their tasks, also those that ended in the last few minutes.
    pub fn list(&self) -> Result<Vec<Listed>, Failure> {
        let mut command = self.command("squeue");
        command.args([
            "--noheader",
            "--all",
            "--array",
            "--states=all",
            "--format=%F_%K|%T|%r",
        ]);
        if self.clusters.contains("all") {
            command.arg("--clusters=all");
        } else if !self.clusters.is_empty() {
            let names: Vec<&str> = self.clusters.iter().map(String::as_str).collect();
            command.arg(format!("--clusters={}", names.join(",")));
        }
        // A line with other fields names the cluster of the next ones.
        let task = |line: &str| {
            let mut fields = line.trim().splitn(3, '|').map(String::from);
            Some(Listed {
                id: fields.next()?,
                state: fields.next()?,
                reason: fields.next()?,
            })
        };
        Ok(ask(&mut command)?.lines().filter_map(task).collect())
    }

    pub fn cancel(&self) -> Result<()> {
        // scancel takes one cluster at a time.
        let named = self.clusters.iter().filter(|name| *name != "all");
        let mut flags: Vec<Option<String>> = named
            .map(|name| Some(format!("--clusters={name}")))
            .collect();
        if flags.is_empty() {
            flags.push(None);
        }
        let mut outcome = Ok(());
        for flag in flags {
            if let Err(failure) = ask(self.command("scancel").args(flag)) {
                outcome = Err(failure.into());
            }
        }
        outcome
    }

    /// Runs a command that `Slurm::array` made, and returns the job's id.
    pub fn submit(&mut self, sbatch: &mut Command) -> Result<String, Failure> {
        // The answer is the job's id, then perhaps a semicolon and the cluster's name.
        let answer = ask(sbatch)?;
        let answer = answer.lines().last().unwrap_or("").trim();
        let (job, cluster) = answer.split_once(';').unwrap_or((answer, ""));
        // A lone cluster may name itself, and would refuse `--clusters` without a database.
        if !cluster.is_empty() && !self.clusters.is_empty() {
            self.clusters.insert(cluster.to_owned());
        }
        Ok(job.to_owned())
    }
}

impl Slurm {
    /// Reads a YAML file with the same keys as the flags, and lets what is set here override it.
    pub fn over_file(self, path: &Path) -> Result<Slurm> {
        let text = std::fs::read_to_string(path).at(path.display())?;
        let file: Slurm = crate::manifest::yaml::read_settings(&text).at(path.display())?;
        macro_rules! merged {
            ($($field:ident),*) => { Slurm { $($field: self.$field.or(file.$field)),* } };
        }
        Ok(merged!(
            shards, partition, account, time, memory, cpus, retries, array_size, worker
        ))
    }

    /// The command that submits these tasks of a wave as one job array.
    pub(super) fn array(&self, name: &str, wave: &Wave, tasks: Range<usize>) -> Result<Command> {
        let script = wave.folder.join("task.sh");
        crate::io::write_bytes(&script, SCRIPT.as_bytes())?;
        let worker = match &self.worker {
            Some(worker) => std::path::absolute(worker),
            None => std::env::current_exe(),
        };
        let worker = worker.at("finding the koopflow binary")?;
        let mut command = Command::new("sbatch");
        command.current_dir(&wave.folder);
        command.args([
            "--parsable",
            "--no-requeue",
            "--nodes=1",
            "--ntasks=1",
            "--output=/dev/null",
        ]);
        let settings = [
            ("job-name", Some(name.to_owned())),
            ("array", Some(format!("0-{}", tasks.len() - 1))),
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("time", self.time.clone()),
            ("mem", self.memory.clone()),
            ("cpus-per-task", self.cpus.map(|cpus| cpus.to_string())),
        ];
        for (flag, value) in settings {
            command.args(value.map(|value| format!("--{flag}={value}")));
        }
        command.args([&script, &worker, &wave.folder]);
        command.arg(tasks.start.to_string());
        Ok(command)
    }
}
