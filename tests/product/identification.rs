//! From a log with flaws to an identified model, and the errors that compare models.

use std::fmt::Write;

use crate::project::{OF_A_LOG, Project, assert_has, linear_log};

/// The log of `linear_log`, with every seventh level missing and a gap in time.
fn flawed_log(rows: usize) -> String {
    let mut log = String::new();
    for (k, line) in linear_log(rows).lines().enumerate() {
        let cells: Vec<&str> = line.split(',').collect();
        let level = if k % 7 == 3 { "" } else { cells[1] };
        if !(200..230).contains(&k) {
            writeln!(log, "{},{level},{}", cells[0], cells[2]).unwrap();
        }
    }
    log
}

#[test]
fn missing_readings_and_gaps_leave_the_model_exact() {
    let project = Project::empty();
    project.write("log.csv", flawed_log(600));
    project.ok("init log.csv --inputs=pump --states=level --to=study.yaml");
    let said = project.ok("run study.yaml");
    assert_has(&said, &["A linear model with 1 state"]);
    let number = |stage, column| project.cell(stage, column).number().unwrap();
    assert!((number("best", "spectral_radius") - 0.9).abs() < 1e-6);
    assert!(number("score", "nrmse") < 1e-5);
    project.ok("verify results/study");
}

#[test]
fn scores_leave_out_the_warm_up_and_have_no_unit() {
    let project = Project::with_log(&linear_log(100));
    // The model is exact, so one level that is off by 3 is the only error of a free run.
    let mut lines: Vec<String> = linear_log(100).lines().map(String::from).collect();
    let level = |line: &String| line.split(',').nth(1).unwrap().parse::<f64>().unwrap();
    let cells: Vec<&str> = lines[100].split(',').collect();
    lines[100] = format!("{},{},{}", cells[0], level(&lines[100]) + 3.0, cells[2]);
    project.write("test.csv", lines.join("\n"));
    let scoring = "
  test: {kind: load, path: test.csv, time: time, states: [level], inputs: [pump]}
  tested: {kind: evaluate, model: model, data: test, horizons: [], warmup: 20}
";
    project.write("study.yaml", format!("{OF_A_LOG}{scoring}"));
    project.run("");

    let scored: Vec<f64> = lines[21..].iter().map(level).collect();
    let mean = scored.iter().sum::<f64>() / 80.0;
    let squares: f64 = scored.iter().map(|y| (y - mean).powi(2)).sum();
    let number = |column| project.cell("tested", column).number().unwrap();
    assert_eq!((number("samples"), number("run_length")), (80.0, 80.0));
    assert!((number("nrmse") - 3.0 / squares.sqrt()).abs() < 1e-6);
}
