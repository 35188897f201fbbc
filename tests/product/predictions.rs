//! `koopflow predict` and the `predict` stage, on a plant whose next level is 0.9 level + 0.5 pump.

use koopflow::table::Cell;
use serde_json::{Value, json};

use crate::project::{OF_A_LOG, Project, assert_has, linear_log};

fn with_model() -> Project {
    let project = Project::with_log(&linear_log(60));
    project.run("");
    project.ok("export results/study model --to model.json");
    project
}

/// The cells of out.csv by column, and the warnings.
fn predict(project: &Project, log: &str, flags: &str) -> (Vec<Vec<String>>, String) {
    project.write("new.csv", log);
    let reply = project.call(&format!("predict model.json new.csv --to out.csv {flags}"));
    assert_eq!(reply.code, 0, "{reply:?}");
    let text = project.read("out.csv");
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    let column = |j: usize| rows.iter().map(|row| row[j].to_owned()).collect();
    ((0..rows[0].len()).map(column).collect(), reply.err)
}

#[track_caller]
fn assert_ends_in(column: &[String], wanted: &[f64]) {
    for (found, wanted) in column[column.len() - wanted.len()..].iter().zip(wanted) {
        let error = found.parse::<f64>().unwrap() - wanted;
        assert!(error.abs() < 1e-9, "{column:?} does not have {wanted}");
    }
}

#[test]
fn leading_measurements_start_a_free_run() {
    let project = with_model();
    let log = "time,pump,level\n0,1,7\n1,0,2\n2,1,\n3,3,\n4,0,\n";
    let (columns, warnings) = predict(&project, log, "");
    assert_eq!(columns[0], ["time", "0", "1", "2", "3", "4"]);
    assert_ends_in(&columns[1], &[6.8, 1.8, 2.12, 3.408]);
    assert_eq!(columns[2], ["level_low", "", "", "", "", ""]);
    assert_eq!(columns[3][0], "level_high");
    assert_has(
        &warnings,
        &["`pump` is beyond its training range (-1 to 1) in 1 of 5 rows"],
    );

    project.ok("predict results/study new.csv --stage model --to again.csv");
    assert_eq!(project.read("again.csv"), project.read("out.csv"));
}

#[test]
fn with_no_measurement_it_starts_at_the_operating_point() {
    let project = with_model();
    let model: Value = serde_json::from_str(&project.read("model.json")).unwrap();
    let level = model["operating_outputs"][0].as_f64().unwrap();
    assert!((level - 5.0 * model["operating_inputs"][0].as_f64().unwrap()).abs() < 1e-9);
    for log in ["pump\n1\n0\n", "pump,level\n1,\n0,\n"] {
        let (columns, _) = predict(&project, log, "");
        assert_ends_in(&columns[0], &[level, 0.9 * level + 0.5]);
    }
}

#[test]
fn ahead_uses_each_measurement_that_is_old_enough() {
    let project = with_model();
    let rows: String = (0..200).map(|k| format!("1,{k}\n")).collect();
    let log = format!("pump,level\n{rows}");
    let (columns, _) = predict(&project, &log, "--ahead 3");
    let wanted: Vec<f64> = (0..197).map(|k| 0.729 * f64::from(k) + 1.355).collect();
    assert_eq!(columns[0].len(), 201);
    assert_ends_in(&columns[0], &wanted);

    assert_has(&predict(&project, &log, "").1, &["one step ahead"]);
    let (columns, _) = predict(&project, &log, "--warmup 1");
    assert_ends_in(&columns[0], &[5.0 - 5.0 * 0.9_f64.powi(199)]);
}

#[test]
fn episodes_and_gaps_start_afresh() {
    let project = with_model();
    let log =
        "episode,time,pump,level\na,0,0,1\na,1,0,\na,2,0,\na,9,0,10\na,10,0,\nb,0,0,100\nb,1,0,\n";
    let (columns, _) = predict(&project, log, "");
    assert_eq!(columns[0].concat(), "episodeaaaaabb");
    assert_ends_in(&columns[2][..4], &[0.9, 0.81]);
    assert_ends_in(&columns[2][..6], &[9.0]);
    assert_ends_in(&columns[2], &[90.0]);
}

#[test]
fn the_band_widens_from_the_last_measurement() {
    let project = with_model();
    let mut model: Value = serde_json::from_str(&project.read("model.json")).unwrap();
    model["band"] = json!({
        "horizons": [1, 3],
        "deviations": [[0.1, 0.3]],
        "levels": [0.5, 0.9],
        "multiples": [[1, 2]],
        "growth": 1,
    });
    project.write("model.json", model.to_string());
    let log = "pump,level\n0,0\n0,\n0,\n0,\n0,\n";
    let (columns, _) = predict(&project, log, "");
    assert_ends_in(&columns[1], &[-0.2, -0.4, -0.6, -0.6]);
    assert_ends_in(
        &predict(&project, log, "--level 0.5").0[2],
        &[0.1, 0.2, 0.3, 0.3],
    );
}

#[test]
fn a_bad_call_names_its_cause_and_loses_nothing() {
    let project = with_model();
    project.write("hole.csv", "time,pump,level\n0,1,1\n1,,\n2,1,\n");
    project.write("other.csv", "time,valve,level\n0,1,1\n1,1,\n");
    project.write("fast.csv", "time,pump\n0,1\n0.5,1\n1,1\n");
    project.write("mine.h", "int mine;");
    for (call, cause) in [
        ("predict model.json hole.csv --to out.csv", "row 2"),
        ("predict model.json other.csv --to out.csv", "pump"),
        (
            "predict model.json fast.csv --to out.csv",
            "time steps differ",
        ),
        (
            "predict model.json log.csv --to out.csv --level 90",
            "between 0 and 1",
        ),
        (
            "predict model.json log.csv --to out.csv --ahead 0",
            "at least 1",
        ),
        (
            "predict model.json log.csv --to ./log.csv",
            "choose another name",
        ),
        (
            "predict model.json log.csv --to model.json",
            "choose another name",
        ),
        (
            "predict log.csv model.json --to out.csv",
            "not a koopflow model",
        ),
        (
            "predict results/study log.csv --to out.csv",
            "these stages give one: model",
        ),
        (
            "export results/study model --to mine.c",
            "did not write this file",
        ),
        (
            "export results/study log --to log.c",
            "only a model goes to C",
        ),
    ] {
        project.fails(call, 2, &[cause]);
    }
    assert!(!project.path("out.csv").exists());
    assert_eq!(project.read("log.csv"), linear_log(60));
    assert_eq!(project.read("mine.h"), "int mine;");
}

#[test]
fn the_stage_gives_what_the_command_does_as_data() {
    let project = with_model();
    let stage = "  guess: {kind: predict, model: model, data: log, warmup: 1}\n";
    project.write("study.yaml", format!("{OF_A_LOG}{stage}"));
    project.run("");
    assert_eq!(project.cell("guess", "rows"), Cell::Whole(60));
    project.ok("verify results/study");
    project.ok("export results/study guess --to guess.csv");
    let (columns, _) = predict(&project, &linear_log(60), "--warmup 1");
    let exported = project.read("guess.csv");
    let levels: Vec<&str> = exported
        .lines()
        .map(|line| line.split(',').nth(2).unwrap())
        .collect();
    assert_eq!(levels, columns[1]);
}
