//! The manual and the shipped manifests, against the product.

use crate::project::{Project, assert_has, files_in, repository};

#[test]
fn the_stage_reference_is_current() {
    let is_current =
        Project::empty().ok("schema --markdown") == include_str!("../../docs/stages.md");
    assert!(
        is_current,
        "run `koopflow schema --markdown > docs/stages.md`"
    );
}

#[test]
fn every_shipped_manifest_is_valid() {
    let files = [
        "manifests",
        "manifests/data-quality",
        "manifests/soft-states",
    ]
    .map(|folder| files_in(&repository(folder)));
    for manifest in files.iter().flatten().filter(|path| path.is_file()) {
        assert_has(
            &Project::reply(Project::empty().command("check").arg(manifest)).out,
            &["is valid"],
        );
    }
}

#[test]
fn the_walk_through_runs() {
    let project = Project::empty();
    for name in ["manifests/heater.yaml", "manifests/data/heater.csv"] {
        project.write(name, std::fs::read(repository(name)).unwrap());
    }
    let commands: Vec<&str> = include_str!("../../docs/walkthrough.md")
        .lines()
        .filter_map(|line| line.strip_prefix("koopflow "))
        .collect();
    assert!(commands.len() >= 6);
    commands.iter().for_each(|line| drop(project.ok(line)));
    assert!(
        project
            .read("plan.csv")
            .starts_with("episode,time,core,surface,power,ambient\n")
    );
    assert_has(&project.read("heater.html"), &["Planned input power"]);
    assert_has(
        &project.read("model.json"),
        &["\"disturbances\":[\"ambient\"]"],
    );
}
