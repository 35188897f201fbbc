//! The cache and the results folder under damage, clean-up and company. tests/python/faults.py goes further.

use std::process::Stdio;

use crate::project::{Project, STUDY, assert_has, files_in};

fn finished() -> Project {
    let project = Project::new(STUDY);
    project.run("");
    project
}

#[test]
fn damage_anywhere_in_a_pack_is_found_and_never_served() {
    let project = finished();
    let (expected, pack) = (
        project.tables(),
        files_in(&project.path("cache/packs")).remove(0),
    );
    let intact = std::fs::read(&pack).unwrap();
    let flipped = (0..intact.len())
        .step_by(intact.len() / 12)
        .chain([8, intact.len() - 1])
        .map(|at| {
            let mut bytes = intact.clone();
            bytes[at] ^= 0x10;
            bytes
        });
    let hollow = [&intact[..16], &[0xff; 48], blake3::hash(b"").as_bytes()].concat();
    for damaged in flipped.chain([hollow, Vec::new(), intact[..intact.len() / 2].to_vec()]) {
        files_in(&project.path("cache/packs"))
            .iter()
            .for_each(|file| std::fs::remove_file(file).unwrap());
        std::fs::remove_dir_all(project.path("results")).unwrap();
        std::fs::write(&pack, damaged).unwrap();
        project.fails("cache check", 1, &["damaged"]);
        project.run("");
        assert_eq!(project.tables(), expected);
        project.ok("cache gc");
        assert_has(&project.ok("cache check"), &["all intact"]);
    }
}

#[test]
fn clean_up_removes_only_what_koopflow_wrote() {
    let project = finished();
    ["cache/notes.txt", "cache/packs/mine.pack"]
        .iter()
        .for_each(|name| project.write(name, "mine"));
    assert_has(
        &project.ok("cache gc --max-size 0 --dry-run"),
        &["would remove"],
    );
    assert_has(
        &project.ok("cache gc --older-than 1d"),
        &["removed 0 file(s)"],
    );
    assert_eq!(project.run(""), "");
    project.ok("cache gc --max-size 0");
    assert_has(&project.ok("cache stats"), &["0 nodes in 0 pack(s)"]);
    assert_eq!(
        [
            project.read("cache/notes.txt"),
            project.read("cache/packs/mine.pack")
        ],
        ["mine", "mine"]
    );
    assert!(project.run("").starts_with("train:2"));
}

#[test]
fn clean_up_keeps_what_another_project_uses() {
    let (ours, theirs) = (
        finished(),
        Project::new(&STUDY.replace("duffing", "van-der-pol")),
    );
    let shared = format!("--cache {}", ours.path("cache").display());
    theirs.run(&shared);
    ours.ok("cache gc");
    assert_has(&ours.ok("cache stats"), &["48 nodes in 1 pack(s)"]);
    assert_eq!([ours.run(""), theirs.run(&shared)], ["", ""]);
}

#[test]
fn a_node_outlives_the_removal_of_its_inputs() {
    let project = Project::new(STUDY);
    project.run("design");
    let early = files_in(&project.path("cache/packs"));
    project.run("");
    let expected = project.tables();
    early
        .iter()
        .for_each(|pack| std::fs::remove_file(pack).unwrap());
    assert_eq!(project.run(""), "train:2 features:4 design:4");
    assert_eq!(project.tables(), expected);
}

#[test]
fn many_runs_leave_few_packs() {
    let project =
        Project::new("version: 1\nstages:\n  data: {kind: simulate, system: duffing, steps: 1}");
    (1..=80).for_each(|steps| {
        assert_eq!(
            project.run(&format!("--set stages.data.steps={steps}")),
            "data:1"
        )
    });
    assert!(files_in(&project.path("cache/packs")).len() < 20);
    assert_has(&project.ok("cache stats"), &["80 nodes"]);
}

#[test]
fn runs_and_clean_ups_share_a_cache_and_a_results_folder() {
    let (project, alone) = (Project::new(STUDY), finished());
    project.run("train");
    let start = |i: usize| {
        project
            .command(if i % 4 == 3 {
                "cache gc --max-size 20kB"
            } else {
                "run study.yaml"
            })
            .stdout(Stdio::null())
            .spawn()
    };
    for mut child in (0..12).map(|i| start(i).unwrap()).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(project.tables(), alone.tables());
    project.ok("verify results/study");
    project.ok("cache check");
}

#[test]
fn a_kill_needs_no_unlocking_and_keeps_finished_work() {
    let slow = "  slow: {kind: select, model: model, given: train, method: plan, budget: 40, evaluations: 1e9}";
    let project = Project::new(&format!("{STUDY}{slow}"));
    let mut child = project.command("run study.yaml").spawn().unwrap();
    while !project.ok("plan study.yaml").contains("model: 4 cached") {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(project.run("model"), "");
    assert_eq!(
        files_in(&project.path("results")),
        [project.path("results/study")]
    );
}

#[test]
fn a_write_that_fails_leaves_no_entry_and_the_old_results() {
    let project = finished();
    let before = (project.tables(), project.ok("cache stats"));
    // A limit on file size fails writes as a full disk does.
    let mut limited = std::process::Command::new("sh");
    let script =
        "trap '' XFSZ; ulimit -f 16; exec \"$0\" run study.yaml --set stages.train.steps=700";
    let reply = Project::reply(limited.current_dir(project.path("")).args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_koopflow"),
    ]));
    assert_eq!(reply.code, 1);
    assert_has(&reply.err, &["writing to the cache"]);
    assert_eq!((project.tables(), project.ok("cache stats")), before);
}

#[test]
fn a_user_s_files_are_never_replaced() {
    let project = finished();
    project.write("thesis/chapter.tex", "mine");
    project.fails(
        "run study.yaml --out thesis",
        2,
        &["koopflow did not write this"],
    );
    project.write("results/study/notes.txt", "mine");
    project.run("--set stages.model.ridge=1");
    assert_eq!(
        [
            project.read("thesis/chapter.tex"),
            project.read("results/study/notes.txt")
        ],
        ["mine", "mine"]
    );
}

/// Removes the cache's packs whenever nodes have been found in it.
struct Thief(std::path::PathBuf);

impl koopflow::Observer for Thief {
    fn settled(&self, nodes: usize, computed: bool) {
        if nodes > 0 && !computed {
            for pack in files_in(&self.0) {
                _ = std::fs::remove_file(pack);
            }
        }
    }
}

#[test]
fn packs_that_vanish_during_a_run_change_nothing() {
    let project = finished();
    let expected = project.tables();
    std::fs::remove_dir_all(project.path("results")).unwrap();
    let manifest = koopflow::Manifest::open(project.path("study.yaml")).unwrap();
    let options = koopflow::RunOptions::new(project.path("cache"), project.path("results/study"));
    let thief = Thief(project.path("cache/packs"));
    koopflow::Pipeline::new(manifest)
        .unwrap()
        .run(&options, &thief)
        .unwrap();
    assert_eq!(project.tables(), expected);
}
