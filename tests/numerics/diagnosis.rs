//! `diagnose` on simulated plants whose answer is known, and its false-alarm rates.

use koopflow::numerics::diagnose::{Diagnose, Verdict};
use koopflow::numerics::fit::Method;
use koopflow::numerics::{Data, LiftOptions, Model};

use rayon::prelude::*;

use crate::signals::{data, noise, plant, plus, steps};
use crate::support::fit;

fn linear(training: &Data, delays: usize, method: Method) -> Model {
    let options = LiftOptions {
        delays,
        ..Default::default()
    };
    fit(&options, training, method, 0.0).0
}

/// The plant itself, from data with next to no noise.
fn true_model() -> Model {
    let input = noise(400, 0.0, 1);
    let output = plus(&plant(&input), 1e-6, &noise(400, 0.0, 2));
    linear(&data(&[&output], &[&input]), 1, Method::Ridge)
}

fn verdicts(model: &Model, held_out: &Data, training: Option<&Data>) -> Vec<Verdict> {
    let diagnosis = Diagnose::default().run(model, held_out, training);
    diagnosis.unwrap().verdicts
}

fn verdict(model: &Model, output: &[f64], input: &[f64]) -> Verdict {
    verdicts(model, &data(&[output], &[input]), None).remove(0)
}

/// `x+ = pole x + 0.3 u` and noise, under proportional feedback with a dither of this size.
fn closed_loop(pole: f64, dither: f64, seed: u64) -> Data {
    let rows = 3000;
    let mut input = plus(&vec![0.0; rows], dither, &steps(rows, 3, seed));
    let mut output = vec![0.0; rows];
    let disturbance = noise(rows, 0.0, seed + 1000);
    let mut state = 0.0;
    for k in 0..rows {
        output[k] = state;
        input[k] -= 1.2 * state;
        state = pole * state + 0.3 * input[k] + 0.08 * disturbance[k];
    }
    data(&[&output], &[&input])
}

#[test]
fn feedback_is_found_behind_a_loud_dither_that_is_held() {
    let model = linear(&closed_loop(0.8, 1.0, 99), 0, Method::Ridge);
    for seed in 0..10 {
        let training = closed_loop(0.8, 1.0, 2 * seed);
        let verdicts = verdicts(
            &model,
            &closed_loop(0.8, 1.0, 2 * seed + 1),
            Some(&training),
        );
        assert!(verdicts[0].feedback, "{seed}");
    }
}

/// Records as rows, the rows for which an input is held, and the noise's correlation.
const RECORDS: [(usize, usize, f64); 4] = [
    (200, 3, 0.0),
    (300, 20, 0.99),
    (1500, 3, 0.97),
    (1500, 100, 0.999),
];

/// How often the true model, with noise on its output, is said to show: an effect of the inputs,
/// feedback, a warning, colour in white noise, and a wrong limit.
fn false_alarms((rows, hold, colour): (usize, usize, f64), trials: u64) -> [usize; 5] {
    let model = true_model();
    let trial = |seed: u64| {
        let input = steps(rows, hold, 2 * seed + 10);
        let mut disturbance = noise(rows, colour, 2 * seed + 11);
        // The model starts from the first readings, and would answer their noise.
        disturbance[..2].fill(0.0);
        let verdict = verdict(&model, &plus(&plant(&input), 0.3, &disturbance), &input);
        let wanted = if colour == 0.0 {
            "noise"
        } else {
            "disturbance"
        };
        [
            verdict.explained_by_inputs > 0.0,
            verdict.feedback,
            verdict.warning.is_some(),
            verdict.explained_by_past > 0.0 && colour == 0.0,
            verdict.limit != wanted && verdict.fit < 95.0,
        ]
    };
    let found: Vec<[bool; 5]> = (0..trials).into_par_iter().map(trial).collect();
    std::array::from_fn(|test| found.iter().filter(|alarms| alarms[test]).count())
}

/// In 30 trials at a rate of 1%, more than two alarms have a chance of 0.3%.
#[test]
fn false_alarms_are_rare_whatever_the_colour() {
    for record in RECORDS {
        let alarms = false_alarms(record, 30);
        assert!(
            alarms.iter().all(|&count| count <= 2),
            "{record:?}: {alarms:?}"
        );
    }
}

/// In 300 trials at a rate of 1%, more than eight alarms have a chance of 0.4%.
#[test]
#[ignore = "it takes a minute; docs/diagnosis.md has its figures"]
fn false_alarms_stay_below_one_percent() {
    for record in RECORDS.into_iter().chain([(20_000, 10, 0.99)]) {
        let alarms = false_alarms(record, 300);
        println!("{record:?}: {alarms:?}");
        assert!(alarms.iter().all(|&count| count <= 8));
    }
}

#[test]
fn a_significant_but_tiny_effect_is_not_the_limit() {
    let rows = 60_000;
    let input = steps(rows, 3, 3);
    let output = plus(&noise(rows, 0.15, 4), 3.3, &plant(&input));
    let output = plus(&vec![0.0; rows], 1.0 / 3.0, &output);
    let verdict = verdict(&true_model(), &output, &input);
    assert!(verdict.explained_by_inputs > 0.0 && verdict.explained_by_past > 0.0);
    assert_eq!((&*verdict.limit, verdict.feedback), ("noise", false));
}

#[test]
fn it_names_the_input_that_acts_nonlinearly_whatever_the_units() {
    let run = |unit: f64, offset: f64| {
        let record = |seed: u64| {
            let inputs = [steps(2000, 3, seed), steps(2000, 5, seed + 1)];
            let bent: Vec<f64> = inputs[1].iter().map(|u| u + 1.5 * u.abs()).collect();
            let outputs = [plant(&inputs[0]), plant(&bent)].map(|output| {
                let noisy = plus(&output, 1e-4, &noise(2000, 0.0, seed + output.len() as u64));
                plus(&vec![offset; 2000], unit, &noisy)
            });
            let second = plus(&vec![offset; 2000], 1.0 / unit, &inputs[1]);
            data(&[&outputs[0], &outputs[1]], &[&inputs[0], &second])
        };
        let training = record(1);
        verdicts(
            &linear(&training, 1, Method::Ridge),
            &record(5),
            Some(&training),
        )
    };
    let plain = run(1.0, 0.0);
    assert_eq!([&*plain[0].limit, &*plain[1].limit], ["none", "structure"]);
    assert!(
        plain[1].advice.contains("a nonlinear effect of u2"),
        "{plain:?}"
    );
    let scaled = run(1e3, 300.0);
    assert_eq!(scaled[1].advice, plain[1].advice);
    assert!((scaled[1].fit - plain[1].fit).abs() < 1e-3);
}

#[test]
fn slow_training_inputs_are_the_limit_of_fast_held_out_ones() {
    let slow: Vec<f64> = (0..3000).map(|k| (0.01 * f64::from(k)).sin()).collect();
    let output = plus(&plant(&slow), 0.03, &noise(3000, 0.0, 1));
    let training = data(&[&output], &[&slow]);
    let fast = steps(1000, 3, 2);
    let held_out = data(
        &[&plus(&plant(&fast), 0.03, &noise(1000, 0.0, 3))],
        &[&fast],
    );
    let model = linear(&training, 0, Method::Ridge);
    let verdict = &verdicts(&model, &held_out, Some(&training))[0];
    assert_eq!(verdict.limit, "data");
    assert!(verdict.advice.starts_with("u1 moves faster"), "{verdict:?}");
}

#[test]
fn inputs_of_one_kind_are_seldom_new() {
    let model = true_model();
    let is_new = |&seed: &u64| {
        let [training, held_out] = [(750, 0), (250, 1)].map(|(rows, part)| {
            let input = steps(rows, 40, 2 * seed + part);
            data(&[&plant(&input)], &[&input])
        });
        verdicts(&model, &held_out, Some(&training))[0]
            .novelty
            .unwrap()
            > 30.0
    };
    assert!((0..30).into_par_iter().filter(is_new).count() <= 2);
}

#[test]
fn an_unstable_model_is_scored_over_a_horizon_and_an_erased_pole_is_refused() {
    for seed in 0..3 {
        let training = closed_loop(1.05, 1.0, 2 * seed);
        let held_out = closed_loop(1.05, 1.0, 2 * seed + 1);
        let judge = |method| verdicts(&linear(&training, 0, method), &held_out, Some(&training));
        let right = &judge(Method::Ridge)[0];
        assert!(
            right.unstable && right.feedback && right.warning.is_none(),
            "{right:?}"
        );
        assert!(right.horizon.unwrap().abs_diff(14) <= 3 && right.limit == "disturbance");
        let erased = &judge(Method::Stable { radius: 0.999 })[0];
        assert!(!erased.unstable && !erased.usable, "{erased:?}");
        assert!(erased.advice.contains("unstable plant"), "{erased:?}");
    }
}

#[test]
fn feedback_is_not_taken_for_structure_nor_an_integrator_for_instability() {
    let alarms = |seed: u64| {
        let pole = if seed.is_multiple_of(2) { 0.9 } else { 1.0 };
        let training = closed_loop(pole, 1.0, 2 * seed);
        let model = linear(&training, 0, Method::Stable { radius: 0.9999 });
        let found = verdicts(
            &model,
            &closed_loop(pole, 1.0, 2 * seed + 1),
            Some(&training),
        );
        let verdict = &found[0];
        usize::from(!verdict.feedback || verdict.limit == "structure" || verdict.warning.is_some())
    };
    assert!((0..30).into_par_iter().map(alarms).sum::<usize>() <= 2);
}

#[test]
fn records_that_cannot_tell_say_so() {
    let model = true_model();
    let input = steps(30, 3, 1);
    let short = verdict(
        &model,
        &plus(&plant(&input), 0.3, &noise(30, 0.0, 2)),
        &input,
    );
    assert!(
        short.limit == "data" && short.advice.contains("28 readings"),
        "{short:?}"
    );
    let still = verdict(&model, &[0.1; 300], &steps(300, 3, 1));
    assert!(still.limit == "data" && !still.usable, "{still:?}");

    let [training, held_out] = [1, 2].map(|seed| data(&[&noise(1000, 0.9, seed)], &[]));
    let undriven = linear(&training, 0, Method::Ridge);
    let verdict = &verdicts(&undriven, &held_out, Some(&training))[0];
    assert!(verdict.limit == "disturbance" && verdict.advice.contains("no inputs"));
}

#[test]
fn a_disturbance_is_described_by_its_time_scale() {
    let input = steps(20_000, 3, 1);
    let advice = |disturbance: Vec<f64>| {
        verdict(
            &true_model(),
            &plus(&plant(&input), 0.2, &disturbance),
            &input,
        )
        .advice
    };
    let hum = (0..20_000).map(|k| (std::f64::consts::TAU * f64::from(k) / 20.0).sin());
    assert!(advice(hum.collect()).contains("period of about 20 samples"));
    assert!(advice(vec![2.0; 20_000]).contains("steady offset of 0.4"));
    let drift = advice(noise(20_000, 0.9, 2));
    let scale = drift.split(' ').find_map(|word| word.parse::<f64>().ok());
    assert!((scale.unwrap() - 10.5).abs() < 3.0, "{drift}");
}
