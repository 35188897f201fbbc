//! The Slurm executor against scripts that answer as Slurm's manual says it may.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::project::{Project, Reply, assert_has};

const STUDY: &str = "
version: 1
sweep: {seed: [0, 1]}
stages:
  data: {kind: simulate, system: duffing, steps: 5, seed: $seed}
";
const RUN: &str = "run study.yaml --executor slurm --shards 2 --retries 0";

/// Every mock logs its call, and `$n` counts the calls of its command.
const PROLOGUE: &str = r#"#!/bin/sh
[ "$1" = --version ] && exit
cd "$(dirname "$0")"
echo "$@" >> "$0.calls"
n=$(wc -l < "$0.calls")
# Runs the tasks of the job that sbatch was given.
work() {
  shift $(($# - 4))
  for task in 0 1; do SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task sh "$@"; done
  touch worked
}
finished() { [ ! -e worked ] || echo '7_0|COMPLETED|None'; }
"#;

fn cluster(sbatch: &str, squeue: &str) -> Project {
    let project = Project::new(STUDY);
    for (name, script) in [("sbatch", sbatch), ("squeue", squeue), ("scancel", "")] {
        let path = format!("bin/{name}");
        project.write(&path, format!("{PROLOGUE}{script}\n"));
        let executable = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(project.path(&path), executable).unwrap();
    }
    project
}

fn with_mocks(project: &Project, mut command: Command) -> Command {
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    command.env("PATH", path).current_dir(project.path(""));
    command
}

fn run(project: &Project) -> Reply {
    Project::reply(&mut with_mocks(project, project.command(RUN)))
}

fn calls(project: &Project, command: &str) -> Vec<String> {
    let log = std::fs::read_to_string(project.path(&format!("bin/{command}.calls")));
    log.unwrap_or_default().lines().map(String::from).collect()
}

/// Starts the run, and sends it a signal once it has submitted a job.
fn signalled(project: &Project, mut command: Command, signal: &str) -> Child {
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while calls(project, "sbatch").is_empty() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let kill = format!("kill -{signal} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    child
}

#[test]
fn a_hang_up_under_nohup_cancels_nothing() {
    let project = cluster(r#"work "$@"; echo 7"#, "finished");
    let mut nohup = Command::new("nohup");
    nohup
        .arg(env!("CARGO_BIN_EXE_koopflow"))
        .args(RUN.split(' '));
    let mut child = signalled(&project, with_mocks(&project, nohup), "HUP");
    assert!(child.wait().unwrap().success());
    assert!(calls(&project, "scancel").is_empty());
}

#[test]
fn jobs_on_other_clusters_are_followed_and_cancelled_there() {
    for signal in ["INT", "TERM"] {
        let project = cluster("echo '7;west'", "echo 'CLUSTER: west'");
        let mut command = with_mocks(&project, project.command(RUN));
        command.env("SBATCH_CLUSTERS", "east,west");
        let status = signalled(&project, command, signal).wait().unwrap();
        assert_eq!(status.code(), Some(130));
        assert_has(&calls(&project, "squeue")[0], &["--clusters=east,west"]);
        assert_has(
            &calls(&project, "scancel").join("\n"),
            &["--clusters=east", "--clusters=west"],
        );
    }
}

#[test]
fn a_job_that_is_held_up_is_reported_and_one_that_cannot_start_is_cancelled() {
    let project = cluster(
        "echo 7",
        "case $n in 2) echo '7_0|PENDING|JobHeldAdmin';; 3) echo '7_0|PENDING|PartitionTimeLimit';; esac",
    );
    let reply = run(&project);
    assert_eq!(reply.code, 1);
    assert_has(
        &reply.err,
        &[
            "is waiting (reason: JobHeldAdmin)",
            "never start (reason: PartitionTimeLimit)",
        ],
    );
    assert_eq!(calls(&project, "scancel").len(), 1);
}

#[test]
fn an_early_end_is_remembered_after_slurm_forgets_it() {
    let project = cluster(
        "echo 7",
        "case $n in 2) echo '7_0|OUT_OF_MEMORY|None'; echo '7_1|RUNNING|None';; 3) echo '7_1|FAILED|None';; esac",
    );
    assert_has(&run(&project).err, &["task 7_0 is OUT_OF_MEMORY"]);
}

#[test]
fn a_silent_controller_is_waited_for() {
    let project = cluster(
        r#"work "$@"; echo 7"#,
        "case $n in [2-6]) echo 'Unable to contact slurm controller' >&2; exit 1;; esac; finished",
    );
    let reply = run(&project);
    assert_eq!(reply.code, 0, "{reply:?}");
    assert_eq!(reply.err.matches("trying again").count(), 1);
}

#[test]
fn a_submission_that_timed_out_is_repeated_only_if_it_was_lost() {
    // The first is lost, and of the second only the answer.
    let project = cluster(
        r#"[ $n = 1 ] || work "$@"; echo 'Socket timed out on send/recv operation' >&2; exit 1"#,
        "finished",
    );
    let reply = run(&project);
    assert_eq!(reply.code, 0, "{reply:?}");
    assert_eq!(calls(&project, "sbatch").len(), 2);
    assert_has(&reply.out, &["2 executed"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_starts_a_thread_for_each_cpu_that_slurm_granted() {
    // The process waits on a manifest that is a pipe, with its threads started.
    let project = Project::empty();
    let pipe = project.path("study.yaml");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let mut command = project.command("check study.yaml");
    let mut child = command
        .env("SLURM_CPUS_PER_TASK", "7")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let writer = std::fs::File::create(&pipe).unwrap();
    let threads = std::fs::read_dir(format!("/proc/{}/task", child.id()))
        .unwrap()
        .count();
    drop(writer);
    child.wait().unwrap();
    assert_eq!(threads, 7);
}
