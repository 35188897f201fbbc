//! `verify` against a forger who repairs every checksum.

use arrow_array::RecordBatch;
use serde_json::{Value, json};

use crate::forger::Forger;
use crate::project::{Project, STUDY, assert_has, linear_log, repository};

const RISK: &str = "
version: 1
stages:
  pairs: {kind: simulate, system: {kind: chain, next: [0, 2, 0, 0]}, episodes: 4096, steps: 1}
  features: {kind: lift, dictionary: {kind: table, coordinates: [[1, 0], [1, 0], [0, 1], [0, 1]], classes: [0, 0, 1, 1]}}
  risk: {kind: certify-risk, features: features, data: pairs, kappa: [1]}
";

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

/// Gives each column of a table the name that `rename` gives for its own, or else drops it.
fn renamed(batch: RecordBatch, rename: impl Fn(&str) -> Option<&str>) -> RecordBatch {
    let schema = batch.schema();
    let columns = schema.fields().iter().zip(batch.columns());
    let named = columns.filter_map(|(field, column)| Some((rename(field.name())?, column.clone())));
    RecordBatch::try_from_iter(named).unwrap()
}

#[test]
fn swapped_renamed_and_dropped_columns() {
    let forger = Forger::of(single());
    let renames: [fn(&str) -> Option<&str>; 3] = [
        |name| match name {
            "rmse" => Some("relative_error"),
            "relative_error" => Some("rmse"),
            _ => Some(name),
        },
        |name| Some(if name == "rmse" { "test_rmse" } else { name }),
        |name| Some(name).filter(|name| *name != "diverged"),
    ];
    for rename in renames {
        forger.tries(
            |forger| forger.rewrite("score", |batch| renamed(batch, rename)),
            &["FAIL    Fixed schedule", "score: column"],
        );
    }
}

#[test]
fn a_misstated_run() {
    let forger = Forger::of(single());
    let forgeries = [
        ("/stages/4/kind", json!("split"), "its kind"),
        ("/stages/6/inputs/1/1", json!("train"), "its inputs"),
        ("/stages/6/nodes", json!(40), "its number of nodes"),
        ("/stages/6/keys", json!([]), "its key columns"),
        ("/failures", json!(1), "the number of failures"),
        (
            "/version",
            json!("9.0.0"),
            "the recorded code is of version",
        ),
        (
            "/targets",
            json!(["model"]),
            "not those that were scheduled",
        ),
    ];
    for (place, value, fault) in forgeries {
        let edit = |description: &mut Value| *description.pointer_mut(place).unwrap() = value;
        forger.tries(|forger| forger.describe(edit), &[fault]);
    }
    forger.tries(
        |forger| forger.substitute("provenance", "evaluated", "fitted"),
        &["score: its recorded role"],
    );
}

#[test]
fn an_input_under_another_name() {
    let forger = Forger::of(Project::with_log(&linear_log(40)));
    forger.0.write("kind.csv", linear_log(40));
    forger.describe(|description| description["inputs"][0]["files"][0]["name"] = "kind.csv".into());
    forger.substitute("provenance", "log.csv", "kind.csv");
    forger.is_caught(&["kind.csv is recorded, and the manifest reads log.csv"]);
}

#[test]
fn deleted_curves_and_models() {
    for forger in [Forger::of(single()), Forger::elsewhere(single())] {
        for (stage, field) in [
            ("score", "curves"),
            ("model", "model"),
            ("quality", "coverage"),
        ] {
            forger.tries(
                |forger| forger.retain(stage, |line| *line = Value::Null),
                &[&format!("`{field}` is absent on record")],
            );
        }
    }
}

#[test]
fn a_score_on_training_data_is_named_and_its_label_cannot_be_removed() {
    let manifest = STUDY.replace("$degree", "2").replace("$seed", "0");
    let forger = Forger::of(Project::new(&manifest.replace("data: test", "data: train")));
    assert_has(
        &forger.0.ok("verify results/study"),
        &["score: its figures are not held out (on training data)"],
    );
    forger.describe(|description| description["stages"][6]["on_training_data"] = Value::Null);
    forger.is_caught(&["score: run.json misstates which scores are on training data"]);
}

#[test]
fn what_cannot_be_checked_is_listed() {
    let project = single();
    project.run("model");
    project.write("results/study/summary.txt", "all is well");
    assert_has(
        &project.ok("verify results/study"),
        &[
            "Not checked:",
            "files that the run did not write: summary.txt",
            "have no results here: test, quality, score",
            "hosts, CPUs, jobs and times",
        ],
    );
}

/// Packs the results, and unzips them into the folder `unzipped` of a new project.
fn unzipped(project: &Project) -> Project {
    project.ok("pack results/study --to study.zip");
    let elsewhere = Project::empty();
    let archive = zip::ZipArchive::new(std::fs::File::open(project.path("study.zip")).unwrap());
    archive
        .unwrap()
        .extract(elsewhere.path("unzipped"))
        .unwrap();
    elsewhere
}

#[test]
fn an_unzipped_crate_runs_and_its_metadata_is_checked() {
    let project = Project::with_log(&linear_log(40));
    project.write("runs/a.csv", linear_log(50));
    project.replace("study.yaml", "log.csv", "[log.csv, ./runs/*.csv]");
    project.run("");
    let elsewhere = unzipped(&project);
    drop(project);
    elsewhere.ok("run unzipped/manifest.yaml --out again");
    assert_eq!(
        elsewhere.ok("diff unzipped again"),
        "no parameter, input or metric differs\n"
    );
    elsewhere.ok("verify again");
    elsewhere.ok("verify unzipped");
    elsewhere.replace("unzipped/ro-crate-metadata.json", "4 nodes", "40 nodes");
    elsewhere.fails("verify unzipped", 1, &["misstates `description`"]);
}

#[test]
fn a_crate_has_its_own_runs_times() {
    let forger = Forger::of(single());
    // As if all nodes had come from the cache a day later.
    forger.describe(|description| {
        description["started"] = 4_102_444_800u64.into();
        description["ended"] = 4_102_444_802u64.into();
    });
    forger.repair_checksums();
    assert_has(
        &unzipped(&forger.0).read("unzipped/ro-crate-metadata.json"),
        &[
            "\"startTime\": \"2100-01-01T00:00:00+00:00\"",
            "\"endTime\": \"2100-01-01T00:00:02+00:00\"",
        ],
    );
}

#[test]
fn results_that_a_fixed_fault_made_wrong_say_so() {
    // Written by 0.1.0, from a pressure in pascals.
    let results = repository("tests/data/fixed-faults/results");
    let reply = Project::reply(Project::empty().command("verify").arg(results));
    assert_eq!(reply.code, 1, "{reply:?}");
    assert_has(
        &reply.out,
        &[
            "cubic: its eigenvalues, with the spectral radius 6230.7",
            "cubic: this is because 0.1.0 took eigenvalues without balancing",
            "cut: this is because 0.1.0 let `truncated`",
        ],
    );
    assert!(!reply.out.contains("searched: "), "{}", reply.out);
}
