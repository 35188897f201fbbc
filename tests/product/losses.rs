//! Slips that must cost the user nothing: a wrong `--to`, a shared `--out`, a partial run.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use koopflow::Results;

use crate::project::{Project, STUDY, assert_has, files_in, linear_log};

fn mode(project: &Project, name: &str) -> u32 {
    project.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn set_mode(project: &Project, name: &str, mode: u32) {
    let permissions = std::fs::Permissions::from_mode(mode);
    std::fs::set_permissions(project.path(name), permissions).unwrap();
}

fn stages_in(project: &Project, folder: &str) -> String {
    let results = Results::open(project.path(folder)).unwrap();
    results.stages().collect::<Vec<_>>().join(" ")
}

#[test]
fn no_output_replaces_what_it_was_made_from() {
    let project = Project::with_log(&linear_log(40));
    project.run("");
    project.ok("pack results/study --to study.zip");
    symlink(project.path("log.csv"), project.path("soft.csv")).unwrap();
    std::fs::hard_link(project.path("study.yaml"), project.path("hard.json")).unwrap();
    let targets = [
        "log.csv",
        "results/../log.csv",
        "soft.csv",
        "study.yaml",
        "hard.json",
        "results/study/run.json",
    ];
    let commands = [
        "export results/study log",
        "report results/study",
        "pack results/study",
    ];
    for target in targets {
        let before = project.read(target);
        for command in commands {
            project.fails(&format!("{command} --to {target}"), 2, &["is made from"]);
        }
        assert_eq!(project.read(target), before);
    }
    for target in ["log.csv", "study.yaml", "study.zip"] {
        project.fails(
            &format!("report study.zip --to {target}"),
            2,
            &["is made from"],
        );
    }
}

#[test]
fn an_output_replaces_an_earlier_one_through_its_link_and_with_its_mode() {
    let project = Project::with_log(&linear_log(40));
    project.run("");
    project.write("private.html", "earlier");
    set_mode(&project, "private.html", 0o600);
    symlink(project.path("private.html"), project.path("report.html")).unwrap();
    project.ok("report results/study");
    assert_has(&project.read("private.html"), &["<html"]);
    assert_eq!(mode(&project, "private.html"), 0o600);
    project.fails(
        "report results/study --to results",
        2,
        &["not a regular file"],
    );
}

#[test]
fn the_results_of_other_manifests_of_one_name_are_set_aside() {
    let project = Project::empty();
    let rows_in = |folder: &str| {
        let results = Results::open(project.path(folder)).unwrap();
        results.table("log").unwrap().numbers("rows").unwrap()[0]
    };
    for (folder, rows) in [("a", 40), ("b", 50), ("c", 60)] {
        project.write(&format!("{folder}/plant.yaml"), crate::project::OF_A_LOG);
        project.write(&format!("{folder}/log.csv"), linear_log(rows));
        let reply = project.call(&format!("run {folder}/plant.yaml"));
        assert_eq!(
            reply.err.contains("plant.from-"),
            folder != "a",
            "{reply:?}"
        );
    }
    let folders = [
        "results/plant.from-a",
        "results/plant.from-b",
        "results/plant",
    ];
    assert_eq!(folders.map(rows_in), [40.0, 50.0, 60.0]);
    project.ok("verify results/plant.from-a");

    std::fs::rename(project.path("c"), project.path("moved")).unwrap();
    project.ok("run moved/plant.yaml");
    assert_eq!(files_in(&project.path("results")).len(), 3);
}

#[test]
fn running_one_stage_keeps_the_tables_of_the_others() {
    let project = Project::new(STUDY);
    project.run("");
    let whole = project.tables();
    assert_eq!(project.run("quality"), "");
    assert_eq!(project.tables(), whole);

    let reply = project.call("run study.yaml model --set stages.model.ridge=1");
    assert_has(&reply.err, &["tables of score are stale", "study.previous"]);
    assert_eq!(
        stages_in(&project, "results/study"),
        "train test features design quality model"
    );
    project.ok("verify results/study");
    // Less than what was set aside does not replace it.
    project.run("design --set stages.train.steps=500");
    assert_has(&stages_in(&project, "results/study.previous"), &["score"]);
}

#[test]
fn a_private_results_folder_stays_private() {
    let project = Project::new(STUDY);
    project.run("");
    set_mode(&project, "results/study", 0o700);
    project.run("model --set stages.model.ridge=1");
    assert_eq!(mode(&project, "results/study"), 0o700);
    assert_eq!(mode(&project, "results/study.previous"), 0o700);
}

#[test]
fn a_folder_that_cannot_be_swapped_is_written_in_place() {
    use std::os::unix::fs::MetadataExt;
    let project = Project::new(STUDY);
    let out = project.path("volume");
    std::fs::create_dir_all(out.join("lost+found")).unwrap();
    let inode = out.metadata().unwrap().ino();
    let run = |flags: &str| {
        let mut command = project.command(&format!(
            "run ../study.yaml --cache ../cache --out . {flags}"
        ));
        assert_eq!(Project::reply(command.current_dir(&out)).code, 0);
    };
    run("model");
    project.write("volume/score.parquet", "mine");
    run("--set stages.model.ridge=1");
    assert_eq!(out.metadata().unwrap().ino(), inode);
    assert_eq!(project.read("volume/score.parquet.kept"), "mine");
    project.ok("verify volume");
}

#[test]
fn a_job_too_large_for_memory_is_refused() {
    let project =
        Project::new("version: 1\nstages:\n  data: {kind: simulate, system: duffing, steps: 1e9}");
    let mut limited = Command::new("sh");
    let script = "ulimit -v 4000000; exec \"$0\" run study.yaml --jobs 1";
    limited.current_dir(project.path(""));
    let reply = Project::reply(limited.args(["-c", script, env!("CARGO_BIN_EXE_koopflow")]));
    assert_eq!(reply.code, 1);
    assert_has(&reply.err, &["would need 24.0 GB of memory"]);
}
