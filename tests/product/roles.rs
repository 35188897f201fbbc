//! Which data may stand behind a risk certificate.

use crate::project::Project;

const STUDY: &str = "
version: 1
stages:
  log: {kind: load, path: log.csv, episode: episode, states: [x1, x2], independent: true}
  train: {kind: split, data: log, part: train, test: 0.5, unit: episode}
  held: {kind: split, data: log, part: test, test: 0.5, unit: episode}
  features: {kind: lift, data: train, dictionary: {kind: kahm, classes: 4, omega: 8}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  risk: {kind: certify-risk, model: model, data: held, bounds: [label, kl]}
";

/// A project with a log of independent episodes.
fn recorded(manifest: &str, episodes: usize, steps: usize) -> Project {
    let source = format!(
        "{{kind: simulate, system: van-der-pol, dt: 0.05, input: none, steps: {steps}, episodes: {episodes}}}"
    );
    let project = Project::new(&format!("version: 1\nstages:\n  data: {source}"));
    project.run("");
    project.ok("export results/study data --to log.csv");
    project.write("study.yaml", manifest);
    project
}

#[test]
fn other_episodes_of_the_same_file_are_accepted() {
    let project = recorded(STUDY, 20, 80);
    project.run("");
    assert_eq!(project.cell("risk", "units").to_string(), "10");
    project.ok("verify results/study");
}

#[test]
fn dependent_data_is_refused() {
    let project = recorded(STUDY, 20, 80);
    for (flags, cause) in [
        (
            "stages.log.independent=false",
            "not known to be independent",
        ),
        ("stages.risk.data=log", "is also in `train`"),
        ("stages.design.data=held", "is also in `held`"),
        (
            "stages.train.unit=time --set stages.held.unit=time",
            "is also in `train`",
        ),
        ("stages.risk.data=[held,held]", "stands twice"),
        (
            "stages.risk.bounds=[centered]",
            "needs one pair per episode",
        ),
    ] {
        project.fails(&format!("run study.yaml --set {flags}"), 1, &[cause]);
    }
    project.write("copy.csv", project.read("log.csv").replace(',', ";"));
    let copy = "{kind:~load,path:~copy.csv,episode:~episode,states:~[x1,x2],independent:~true}";
    project.fails(
        &format!("run study.yaml --set stages.held={copy}"),
        1,
        &["is a copy of data in `train`"],
    );
}

#[test]
fn pairs_cut_from_one_trajectory_are_no_units() {
    let project = recorded(STUDY, 1, 200);
    let rows: Vec<String> = project
        .read("log.csv")
        .lines()
        .skip(1)
        .map(|line| line.split_once(',').unwrap().1.into())
        .collect();
    let pairs: String = rows
        .windows(2)
        .enumerate()
        .map(|(i, pair)| format!("{i},{}\n{i},{}\n", pair[0], pair[1]))
        .collect();
    project.write("log.csv", format!("episode,time,x1,x2\n{pairs}"));
    project.fails("run study.yaml", 1, &["start where another ends"]);
}

#[test]
fn data_that_chose_the_model_cannot_certify_it() {
    let choice = "
  score: {kind: evaluate, model: model, data: held}
  best: {kind: choose, among: model, by: score, over: [omega], minimize: rmse}
sweep:
  omega: [2, 8]
";
    let project = recorded(
        &(STUDY.replace("omega: 8", "omega: $omega") + choice),
        20,
        80,
    );
    project.run("");
    project.fails(
        "run study.yaml --set stages.risk.model=best",
        1,
        &["is also in `held`"],
    );
    let by_bound = "run study.yaml --set stages.best.by=risk --set stages.best.minimize=upper";
    project.fails(by_bound, 2, &["needs `joint: {over: [omega]}`"]);
    project.ok(&format!(
        "{by_bound} --set stages.risk.joint={{over:~[omega]}}"
    ));
    assert_eq!(
        project.cell("risk", "delta_each").number(),
        Some(0.05 / 6.0)
    );
}

#[test]
fn extreme_parameters_give_an_answer_or_a_cause() {
    let project = recorded(STUDY, 20, 80);
    for flags in [
        "features.dictionary.omega=2048",
        "risk.kappa=[0]",
        "features.dictionary.classes=300",
    ] {
        project.run(&format!("--set stages.{flags}"));
        let (lower, upper) = (
            project.table("risk").numbers("lower").unwrap(),
            project.cell("risk", "upper").number().unwrap(),
        );
        assert!(
            lower.iter().all(|lower| (0.0..=1.0).contains(lower)) && upper.is_finite(),
            "{flags}"
        );
    }
    for (flags, code, cause) in [
        ("risk.delta=1", 2, "between 0 and 1"),
        ("risk.delta=0", 2, "between 0 and 1"),
        ("risk.kappa=[-1]", 2, "`kappa` must be from 0"),
        (
            "features.dictionary.classes=900",
            1,
            "900 classes need as many distinct states, and the data has 800",
        ),
        ("features.dictionary=columns", 1, "off the simplex"),
    ] {
        project.fails(
            &format!("run study.yaml --set stages.{flags}"),
            code,
            &[cause],
        );
    }
}

#[test]
fn duplicate_states_give_a_model() {
    let project = Project::new(STUDY);
    let rows: String = (0..400)
        .map(|k| format!("{},{},{}\n", k / 10, k % 2, k / 2 % 2))
        .collect();
    project.write("log.csv", format!("episode,x1,x2\n{rows}"));
    project.run("");
    assert!(project.cell("risk", "vector_rmse").number().unwrap() < 0.1);
}

#[test]
fn check_foresees_what_the_manifest_shows() {
    let project = recorded(STUDY, 20, 80);
    project.ok("check study.yaml");
    for (flags, cause) in [
        (
            "stages.log.independent=false",
            "not known to be independent",
        ),
        ("stages.features.dictionary=identity", "simplex coordinates"),
        ("stages.risk.data=train", "also goes into `features`"),
        (
            "stages.log.states=[x1] --set stages.log.inputs=[x2]",
            "declare their range",
        ),
    ] {
        project.fails(&format!("check study.yaml --set {flags}"), 2, &[cause]);
    }
    assert!(
        project
            .ok("run study.yaml")
            .contains("too few episodes: about ")
    );
}
