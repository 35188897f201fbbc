//! What a report holds. tests/python/test_report.py checks how it looks.

use koopflow::Report;
use koopflow::numerics::diagnose::Diagnose;
use koopflow::numerics::fit::Fit;
use koopflow::numerics::{Data, Design, Layout, LiftOptions, Matrix};

use crate::project::{Project, assert_has, repository};

/// The next level is 0.9 level + 0.5 pump, in a log of so many rows.
fn lag(rows: usize) -> Data {
    let mut level = 0.0;
    let mut table = Vec::new();
    for k in 0..rows {
        let pump = ((k / 4).pow(2) as f64).sin();
        table.push([level, pump]);
        level = 0.9 * level + 0.5 * pump;
    }
    let layout = Layout {
        states: vec!["level".into()],
        inputs: vec!["pump".into()],
        dt: Some(2.0),
        time: Some("t".into()),
        units: [("t", "s"), ("level", "cm"), ("pump", "V")]
            .map(|(name, unit)| (name.to_owned(), unit.to_owned()))
            .into(),
        ..Default::default()
    };
    Data::from_episodes(layout, &[Matrix::from_rows(&table).unwrap()]).unwrap()
}

#[test]
fn the_library_draws_a_model_and_a_diagnosis_of_bounded_size() {
    let training = lag(400);
    let lift = std::sync::Arc::new(LiftOptions::default().learn(&training).unwrap());
    let design = Design::of(&lift, &training).unwrap();
    let (model, _) = Fit::default().run(&design, &lift, None).unwrap();

    let report = Report::of_model(&model);
    assert_eq!(report.summary, "A model of level from pump.");
    // The gain is 0.5 / (1 - 0.9), and the time constant -2 s / ln 0.9.
    assert_has(
        &report.html,
        &[
            "<td class=\"\">5 cm per V<",
            "time constant (s)",
            "frequency (Hz)",
        ],
    );
    assert!(report.html.contains(">19<") || report.html.contains(">18.9<"));
    assert!(report.figures[0].0.ends_with("step-pump-to-level.svg"));

    let diagnosis = Diagnose::default().run(&model, &lag(200_000), Some(&training));
    let report = Report::of_diagnosis(&diagnosis.unwrap());
    assert_has(
        &report.summary,
        &["in a free run (good", "The model is good"],
    );
    assert_has(
        &report.html,
        &["level (cm)", "Of every 20 rows", "Residual correlations"],
    );
    assert!(report.html.len() < 1_500_000, "{}", report.html.len());
}

#[test]
fn results_of_the_first_release_get_their_figures() {
    let project = Project::empty();
    let results = repository("tests/formats/1/results");
    project.ok(&format!("report {}", results.display())
        .replace(' ', "~")
        .replacen('~', " ", 1));
    assert_has(
        &project.read("report.html"),
        &["Free run: ", "Step: ", "Certificate layers"],
    );
}
