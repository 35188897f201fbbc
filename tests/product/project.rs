//! A temporary folder with a manifest, and the binary to run in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use koopflow::Results;
use koopflow::table::{Cell, Table};
use serde_json::Value;

/// Every stage from data to a score: 2 + 2 + 4 x 5 nodes.
pub const STUDY: &str = "
version: 1
sweep:
  degree: [1, 2]
  seed: {range: 2}
stages:
  train: {kind: simulate, system: duffing, steps: 600, input: {kind: random, hold: 12}, seed: [train, $seed]}
  test: {kind: simulate, system: duffing, steps: 60, seed: [test, $seed]}
  features: {kind: lift, data: train, dictionary: {kind: polynomial, degree: $degree}}
  design: {kind: standardize, features: features}
  quality: {kind: certify, design: design}
  model: {kind: fit, design: design, ridge: 1e-3}
  score: {kind: evaluate, model: model, data: test, horizons: [1, 20]}
";

/// A model of `log.csv`, as `linear_log` writes it.
pub const OF_A_LOG: &str = "
version: 1
stages:
  log: {kind: load, path: log.csv, time: time, states: [level], inputs: [pump]}
  features: {kind: lift, data: log, dictionary: identity}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
";

/// Rows of time, level and pump, where the next level is 0.9 level + 0.5 pump.
pub fn linear_log(rows: usize) -> String {
    let (mut text, mut level) = ("time,level,pump\n".to_owned(), 0.25);
    for k in 0..rows {
        let pump = (k * k % 17) as f64 / 8.0 - 1.0;
        text += &format!("{k},{level},{pump}\n");
        level = 0.9 * level + 0.5 * pump;
    }
    text
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
}

#[derive(Debug)]
pub struct Reply {
    pub code: i32,
    pub out: String,
    pub err: String,
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn empty() -> Project {
        Project(tempfile::tempdir().unwrap())
    }

    pub fn new(manifest: &str) -> Project {
        let project = Project::empty();
        project.write("study.yaml", manifest);
        project
    }

    pub fn with_log(log: &str) -> Project {
        let project = Project::new(OF_A_LOG);
        project.write("log.csv", log);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        assert_has(&self.read(name), &[old]);
        self.write(name, self.read(name).replace(old, new));
    }

    /// `line` is split at spaces; a `~` stands for a space within a word.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_koopflow"));
        command
            .current_dir(self.0.path())
            .args(line.split_whitespace().map(|word| word.replace('~', " ")));
        command
    }

    pub fn call(&self, line: &str) -> Reply {
        Project::reply(&mut self.command(line))
    }

    pub fn reply(command: &mut Command) -> Reply {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("a fault in koopflow"), "{err}");
        Reply {
            code: output.status.code().unwrap(),
            out,
            err,
        }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let reply = self.call(line);
        assert_eq!(reply.code, 0, "{line}:\n{}{}", reply.out, reply.err);
        reply.out
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, parts: &[&str]) {
        let reply = self.call(line);
        assert_eq!(reply.code, code, "{line}: {reply:?}");
        assert_has(&(reply.out + &reply.err), parts);
    }

    /// Runs the manifest, and says what was computed, as in `model:4 score:4`.
    #[track_caller]
    pub fn run(&self, flags: &str) -> String {
        let counts: Value =
            serde_json::from_str(&self.ok(&format!("run study.yaml --json {flags}"))).unwrap();
        let stages = counts["stages"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, counts)| counts["executed"] != 0);
        stages
            .map(|(name, counts)| format!("{name}:{}", counts["executed"]))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn table(&self, stage: &str) -> Table {
        Results::open(self.path("results/study"))
            .unwrap()
            .table(stage)
            .unwrap()
    }

    /// A cell of the stage's first row.
    pub fn cell(&self, stage: &str, column: &str) -> Cell {
        let table = self.table(stage);
        table.rows[0][table.position(column).unwrap()].clone()
    }

    /// The hash of each stage's table.
    pub fn tables(&self) -> BTreeMap<String, blake3::Hash> {
        let hash = |stage: &str| {
            blake3::hash(
                &std::fs::read(self.path(&format!("results/study/{stage}.parquet"))).unwrap(),
            )
        };
        Results::open(self.path("results/study"))
            .unwrap()
            .stages()
            .map(|stage| (stage.into(), hash(stage)))
            .collect()
    }
}
