//! `verify` against a forger who repairs every checksum.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::project::{Project, STUDY, assert_has, files_in, linear_log, repository};

const RISK: &str = "
version: 1
stages:
  pairs: {kind: simulate, system: {kind: chain, next: [0, 2, 0, 0]}, episodes: 4096, steps: 1}
  features: {kind: lift, dictionary: {kind: table, coordinates: [[1, 0], [1, 0], [0, 1], [0, 1]], classes: [0, 0, 1, 1]}}
  risk: {kind: certify-risk, features: features, data: pairs, kappa: [1]}
";

struct Forger(Project);

impl Forger {
    fn of(project: Project) -> Forger {
        project.run("");
        project.ok("verify results/study");
        Forger(project)
    }

    fn rewrite(&self, stage: &str, change: impl Fn(RecordBatch) -> RecordBatch) {
        let path = self.0.path(&format!("results/study/{stage}.parquet"));
        let mut batches = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap())
            .unwrap()
            .build()
            .unwrap();
        let batch = change(batches.next().unwrap().unwrap());
        let mut writer =
            ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
    }

    /// Scales a column of a stage of one node, and repairs that node's hashes.
    fn scale(&self, stage: &str, column: &str, factor: f64) {
        let hash = || {
            let rows: Vec<_> = self
                .0
                .table(stage)
                .rows
                .iter()
                .map(|row| row[3..].to_vec())
                .collect();
            blake3::hash(&postcard::to_stdvec(&rows).unwrap()).to_string()
        };
        let old = hash();
        self.rewrite(stage, |batch| {
            let (j, mut columns) = (
                batch.schema().index_of(column).unwrap(),
                batch.columns().to_vec(),
            );
            let scaled: Float64Array = columns[j]
                .as_primitive::<Float64Type>()
                .unary(|x| x * factor);
            columns[j] = Arc::new(scaled);
            RecordBatch::try_new(batch.schema(), columns).unwrap()
        });
        self.substitute("provenance", &old, &hash());
    }

    fn substitute(&self, stage: &str, old: &str, new: &str) {
        let column = |column: &ArrayRef| match column.as_string_opt::<i32>() {
            Some(texts) => Arc::new(
                texts
                    .iter()
                    .map(|text| Some(text?.replace(old, new)))
                    .collect::<StringArray>(),
            ),
            None => column.clone(),
        };
        self.rewrite(stage, |batch| {
            RecordBatch::try_new(batch.schema(), batch.columns().iter().map(column).collect())
                .unwrap()
        });
    }

    #[track_caller]
    fn is_caught(&self, parts: &[&str]) {
        let files = files_in(&self.0.path("results/study"))
            .into_iter()
            .filter(|path| !path.ends_with("B3SUMS"));
        let line = |path: std::path::PathBuf| {
            format!(
                "{}  {}\n",
                blake3::hash(&std::fs::read(&path).unwrap()),
                path.file_name().unwrap().display()
            )
        };
        self.0
            .write("results/study/B3SUMS", files.map(line).collect::<String>());
        self.0.fails(
            "verify results/study",
            1,
            &[&["pass    Checksums"], parts].concat(),
        );
    }
}

fn single() -> Project {
    Project::new(&STUDY.replace("$degree", "2").replace("$seed", "0"))
}

#[test]
fn an_edited_number() {
    for (project, stage, column) in [
        (single(), "quality", "c_reg"),
        (single(), "model", "one_step_lift_rmse"),
        (Project::new(RISK), "risk", "lower"),
    ] {
        let forger = Forger::of(project);
        forger.scale(stage, column, 1.001);
        forger.is_caught(&[
            "pass    Identity",
            "FAIL    Independent recomputation",
            &format!("{stage}: `{column}` is"),
        ]);
    }
    let forger = Forger::of(single());
    forger.scale("score", "rmse", 0.5);
    forger.is_caught(&["pass    Identity", "FAIL    Replay", "score: `rmse` is"]);
}

#[test]
fn an_edited_number_under_the_claim_of_another_cpu() {
    let forger = Forger::of(single());
    forger.scale("score", "rmse", 0.999);
    forger.substitute("provenance", std::env::consts::ARCH, "other");
    forger.is_caught(&["FAIL    Replay", "score: `rmse` is"]);
}

#[test]
fn a_dropped_case() {
    let forger = Forger::of(Project::new(STUDY));
    forger.rewrite("score", |batch| batch.slice(0, batch.num_rows() - 3));
    forger.rewrite("provenance", |batch| batch.slice(0, batch.num_rows() - 1));
    forger.is_caught(&[
        "FAIL    Fixed schedule",
        "score [degree=2, seed=1]: it was scheduled",
    ]);
}

#[test]
fn a_swapped_seed() {
    let forger = Forger::of(Project::new(
        &STUDY.replace("[test, $seed]", "[lucky, $seed]"),
    ));
    forger
        .0
        .replace("results/study/manifest.yaml", "lucky", "test");
    forger.is_caught(&[
        "FAIL    Distinct streams",
        "test [seed=0]: its recorded seed",
        "FAIL    Replay",
    ]);
}

#[test]
fn replicates_that_share_a_seed() {
    let project = Project::new(
        &STUDY
            .replace("{range: 2}", "[{name: a, is: 1}, {name: b, is: 1}]")
            .replace("$seed", "$seed.is"),
    );
    project.run("");
    project.fails(
        "verify results/study",
        1,
        &["train [seed=b]: it has the seed of its replicate train [seed=a]"],
    );
}

#[test]
fn a_changed_input() {
    let forger = Forger::of(Project::with_log(&linear_log(40)));
    forger.0.write("log.csv", linear_log(41));
    forger.is_caught(&["FAIL    Input files", "log.csv has other content"]);
    let [old, new] = [40, 41].map(|rows| blake3::hash(linear_log(rows).as_bytes()).to_string());
    forger.0.replace("results/study/run.json", &old, &new);
    forger.substitute("provenance", &old, &new);
    forger.is_caught(&[
        "pass    Input files",
        "FAIL    Identity",
        "log: its key does not follow",
        "FAIL    Replay",
    ]);
}

#[test]
fn an_edited_model_for_export() {
    let forger = Forger::of(single());
    forger.0.replace(
        "results/study/retained.jsonl",
        "\"dead_time\":0",
        "\"dead_time\":1",
    );
    forger.is_caught(&["model: what retained.jsonl holds of it differs"]);
}

#[test]
fn an_absent_input_is_no_pass_and_a_pack_needs_nothing_else() {
    let (project, elsewhere) = (Project::with_log(&linear_log(40)), Project::empty());
    project.run("");
    project.ok(&format!(
        "pack results/study --to {}",
        elsewhere.path("study.zip").display()
    ));
    std::fs::rename(project.path("log.csv"), elsewhere.path("log.csv")).unwrap();
    project.fails(
        "verify results/study",
        1,
        &["UNKNOWN Input files", "log.csv is not here", "not verified"],
    );
    project.ok(&format!(
        "verify results/study --inputs {}",
        elsewhere.path("").display()
    ));
    std::fs::remove_file(elsewhere.path("log.csv")).unwrap();
    assert_has(
        &elsewhere.ok("verify study.zip --replay --json"),
        &["\"passed\": true", "4 computed anew"],
    );
}

#[test]
fn results_with_failures_or_from_other_kernels_verify() {
    let project = Project::new(STUDY);
    assert_eq!(
        Project::reply(
            project
                .command("run study.yaml --set stages.test.dt=50")
                .env("KOOPFLOW_SIMD", "off")
        )
        .code,
        1
    );
    assert_has(
        &project.ok("verify results/study"),
        &["6 of them failed or skipped"],
    );
}

#[test]
fn searches_and_delay_lines_from_other_kernels_verify() {
    let project = Project::empty();
    let mut command =
        project.command("run --out out --set sweep.delays=[2,4] --set stages.model.method=ridge");
    command
        .arg(repository("manifests/heater.yaml"))
        .arg("score");
    assert_eq!(Project::reply(command.env("KOOPFLOW_SIMD", "off")).code, 0);
    project.ok("verify out");
}
