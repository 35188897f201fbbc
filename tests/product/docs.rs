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

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    title
        .chars()
        .filter(kept)
        .collect::<String>()
        .replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut pages = files_in(&repository("docs"));
    pages.retain(|page| page.extension().is_some_and(|end| end == "md"));
    pages.extend(["README.md", "CHANGELOG.md"].map(repository));
    let mut broken = Vec::new();
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let content = std::fs::read_to_string(&target).unwrap_or_default();
            let mut headings = content.lines().filter(|line| line.starts_with('#'));
            let has_section = section.is_empty() || headings.any(|line| anchor(line) == section);
            if !target.exists() || !has_section {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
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
