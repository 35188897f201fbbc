//! What a release stored must keep opening. Never change a fixture; add a folder for each new version.

use crate::project::{Project, assert_has, files_in, repository};

fn copy_of(version: &str) -> Project {
    let project = Project::empty();
    for folder in ["", "results", "cache/packs"] {
        for file in files_in(&repository(&format!("tests/formats/{version}/{folder}")))
            .iter()
            .filter(|path| path.is_file())
        {
            project.write(
                &format!("./{folder}/{}", file.file_name().unwrap().display()),
                std::fs::read(file).unwrap(),
            );
        }
    }
    project
}

#[test]
fn version_1_opens_whole() {
    let project = copy_of("1");
    assert_has(
        &project.ok("cache check"),
        &["11 nodes in 1 pack(s)", "all intact"],
    );
    for results in ["results", "study.zip"] {
        project.ok(&format!("verify {results}"));
        project.ok(&format!("report {results}"));
        assert_has(
            &project.ok(&format!("trace {results} score")),
            &["log.csv blake3"],
        );
        project.ok(&format!("export {results} model --to again.json"));
        let [then, now] = ["model.json", "again.json"]
            .map(|file| serde_json::from_str::<serde_json::Value>(&project.read(file)).unwrap());
        for (field, value) in then.as_object().unwrap() {
            assert!(field == "version" || now[field] == *value, "{field}");
        }
    }
}

#[test]
fn a_later_version_is_refused_and_left_alone() {
    let project = copy_of("1");
    project.replace("results/run.json", "\"format\": 1", "\"format\": 2");
    project.fails(
        "show results",
        2,
        &["format 2 is not one that this release reads"],
    );
    let later = [&b"KOOPPACK\x02"[..], &[0; 99]].concat();
    project.write(&format!("cache/packs/{}.pack", "0".repeat(32)), later);
    project.ok("cache gc --max-size 0");
    assert_eq!(files_in(&project.path("cache/packs")).len(), 1);
}
