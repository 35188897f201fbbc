//! Exported models come back to the bit, from every release, and damage is named.

use koopflow::ErrorKind;
use koopflow::numerics::Model;
use serde_json::{Value, json};

use crate::project::{Project, assert_has, files_in, repository};

/// Every model that a release stored, in each format that it is kept in.
fn stored_models() -> Vec<std::path::PathBuf> {
    let folders = ["1", "1-dictionaries", "2"].map(|name| format!("tests/formats/{name}"));
    let mut files: Vec<_> = folders
        .iter()
        .flat_map(|folder| files_in(&repository(folder)))
        .collect();
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        ["json", "npz", "mat"]
            .iter()
            .any(|known| extension == *known)
    });
    files
}

#[test]
fn every_stored_model_goes_through_every_format_to_the_bit() {
    let project = Project::empty();
    for file in stored_models() {
        let model = Model::load(&file).unwrap();
        let bytes = model.to_bytes();
        assert_eq!(
            Model::load(file.with_extension("json")).unwrap().to_bytes(),
            bytes
        );
        for name in ["model.json", "model.npz", "model.mat"] {
            model.save(project.path(name)).unwrap();
            let again = Model::load(project.path(name)).unwrap();
            assert!(again.to_bytes() == bytes, "{} as {name}", file.display());
        }
    }
}

#[test]
fn a_fresh_model_is_the_same_after_storing() {
    for (states, inputs, dictionary) in [
        ("[x1]", "[]", "identity"),
        (
            "[x1, x2]",
            "[u1]",
            "[{kind: rbf, count: 2}, {kind: fourier, count: 1}]",
        ),
        (
            "[x1, x2]",
            "[u1, u2]",
            "{kind: expressions, terms: [zscore(x1)^2]}",
        ),
        ("[x1, x2]", "[]", "{kind: kmeans-rbf, classes: 3}"),
    ] {
        let project = Project::new(&format!(
            "version: 1
stages:
  log: {{kind: load, path: log.csv, states: {states}, inputs: {inputs}}}
  features: {{kind: lift, data: log, dictionary: {dictionary}}}
  design: {{kind: standardize, features: features}}
  model: {{kind: fit, design: design, ridge: 1}}"
        ));
        let log = std::fs::read(repository("tests/formats/1-dictionaries/log.csv"));
        project.write("log.csv", log.unwrap());
        project.run("");
        let retained = project.read("results/study/retained.jsonl");
        let line = retained
            .lines()
            .find(|line| line.contains("koopflow-model"))
            .unwrap();
        let mut fresh = serde_json::from_str::<Value>(line).unwrap()["model"].take();
        fresh["node"] = Value::Null;
        for name in ["model.json", "model.npz", "model.mat"] {
            project.ok(&format!("export results/study model --to {name}"));
            let again = Model::load(project.path(name)).unwrap().to_bytes();
            assert_eq!(String::from_utf8(again).unwrap(), fresh.to_string());
        }
    }
}

/// recipe.txt has each model's warm-up, and the last row of its free run by docs/formats.md in NumPy.
#[test]
fn the_first_release_s_models_predict_as_its_recipe_does() {
    let project = Project::empty();
    let read =
        |name: &str| std::fs::read(repository(&format!("tests/formats/1-dictionaries/{name}")));
    project.write("log.csv", read("log.csv").unwrap());
    for line in String::from_utf8(read("recipe.txt").unwrap())
        .unwrap()
        .lines()
    {
        let words: Vec<&str> = line.split(' ').collect();
        project.write("model.json", read(&format!("{}.json", words[0])).unwrap());
        project.ok(&format!(
            "predict model.json log.csv --to out.json --warmup {}",
            words[1]
        ));
        let predicted: Value = serde_json::from_str(&project.read("out.json")).unwrap();
        for (output, wanted) in ["x1", "x2"].iter().zip(&words[2..]) {
            let error = predicted[output][19].as_f64().unwrap() - wanted.parse::<f64>().unwrap();
            assert!(error.abs() < 1e-12, "{line}: {error}");
        }
    }
}

/// The places of every field and of each list's last entry, at every depth.
fn places(value: &Value, place: &str) -> Vec<String> {
    let steps: Vec<String> = match value {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(entries) if !entries.is_empty() => vec![(entries.len() - 1).to_string()],
        _ => Vec::new(),
    };
    let mut found = vec![place.to_owned()];
    for step in steps {
        let inner = value.pointer(&format!("/{step}")).unwrap_or(&Value::Null);
        found.extend(places(inner, &format!("{place}/{step}")));
    }
    found
}

#[test]
fn a_damaged_model_is_refused_or_runs() {
    let mut refused = 0;
    for file in stored_models()
        .iter()
        .filter(|file| file.extension().unwrap() == "json")
    {
        let whole: Value = serde_json::from_slice(&Model::load(file).unwrap().to_bytes()).unwrap();
        for place in places(&whole, "") {
            let mut shorter = whole.pointer(&place).unwrap().clone();
            let last = shorter.as_array_mut().and_then(Vec::pop);
            let mut longer = whole.pointer(&place).unwrap().clone();
            if let Some(entries) = longer.as_array_mut() {
                entries.extend(last);
            }
            for damage in [
                shorter,
                longer,
                json!([]),
                json!(0),
                json!(99_999_999),
                Value::Null,
            ] {
                let mut damaged = whole.clone();
                *damaged.pointer_mut(&place).unwrap() = damage;
                if damaged == whole {
                    continue;
                }
                match Model::from_bytes(damaged.to_string().as_bytes()) {
                    Ok(model) => _ = model.equations(),
                    Err(cause) => {
                        assert_eq!(cause.kind(), ErrorKind::Format, "{place}: {cause}");
                        refused += 1;
                    }
                }
            }
        }
    }
    assert!(refused > 2000, "{refused}");
}

#[test]
fn damage_and_later_versions_are_named() {
    let project = Project::empty();
    let text = std::fs::read_to_string(repository("tests/formats/1/model.json")).unwrap();
    for (old, new, cause) in [
        (
            "\"version\":1",
            "\"version\":3",
            "version 3 is not one that this release reads",
        ),
        (
            "\"offset\":[",
            "\"offset\":[1,",
            "`offset` has 6 entries, not 5",
        ),
        (
            "\"delays\":1",
            "\"delays\":\"one\"",
            "`delays`: a finite number is expected",
        ),
        (
            "\"input_lag\":0",
            "\"input_lag\":2",
            "`input_lag` disagrees",
        ),
        ("\"a\":", "\"A\":", "missing field `a`"),
    ] {
        project.write("model.json", text.replace(old, new));
        let error = Model::load(project.path("model.json")).unwrap_err();
        assert_has(error.message(), &["model.json", cause]);
    }
    for name in ["model.json", "model.npz", "model.mat"] {
        let bytes = std::fs::read(repository(&format!("tests/formats/1/{name}"))).unwrap();
        for length in (0..bytes.len() - 8).step_by(97) {
            project.write(name, &bytes[..length]);
            assert_eq!(
                Model::load(project.path(name)).unwrap_err().kind(),
                ErrorKind::Format
            );
        }
    }
}

#[test]
fn names_in_a_mat_file_are_identifiers() {
    let project = Project::new(
        "version: 1\nstages:\n  log: {kind: load, path: log.csv, states: [2nd T, end], inputs: [2nd-T]}",
    );
    project.write("log.csv", "2nd T,end,2nd-T\n1,2,3\n4,5,6\n7,8,9\n");
    project.run("");
    project.ok("export results/study log --to log.mat");
    let bytes = std::fs::read(project.path("log.mat")).unwrap();
    assert_has(
        &String::from_utf8_lossy(&bytes),
        &["x2nd_T\0", "end_", "x2nd_T_2"],
    );
}
