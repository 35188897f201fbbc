//! `identify` on simulated plants. Each model is scored against the plant's true output, on new inputs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use koopflow::ErrorKind;
use koopflow::numerics::evaluate::Evaluation;
use koopflow::numerics::identify::{Effort, Identification, Summary};
use koopflow::numerics::predict::{Predict, Prediction, Predictor};
use koopflow::numerics::{Data, Layout, Matrix, Model};

use crate::signals::{data, noise, plant, plus, steps};
use crate::support::assert_near;

const ROWS: usize = 1000;

type Plant = fn(&[f64]) -> Vec<f64>;

fn quick() -> Identification {
    Identification {
        effort: Effort::Quick,
        ..Default::default()
    }
}

fn identified(options: &Identification, data: &Data) -> (Model, Summary) {
    options.run(data, &0.into(), &|_| true).unwrap()
}

/// A record of `plant` under steps, with noise of this size and colour.
fn record(plant: Plant, size: f64, colour: f64) -> Data {
    let input = steps(ROWS, 4, 1);
    let output = plus(&plant(&input), size, &noise(ROWS, colour, 2));
    data(&[&output], &[&input])
}

fn free_run(model: &Model, data: &Data) -> f64 {
    let evaluation = Evaluation {
        horizons: vec![],
        ..Default::default()
    };
    evaluation.run(model, data, None).unwrap()[0].nrmse
}

fn true_error(model: &Model, plant: Plant) -> f64 {
    let input = steps(ROWS, 4, 3);
    free_run(model, &data(&[&plant(&input)], &[&input]))
}

fn predicted(model: &Model, input: &[f64], measured: &[f64]) -> Prediction {
    let predictor = Predictor::new(model.clone()).unwrap();
    predictor
        .columns(&[input], &[measured], &Predict::default(), &|_| Ok(()))
        .unwrap()
}

fn mapped(signal: &[f64], map: impl Fn(f64) -> f64) -> Vec<f64> {
    signal.iter().map(|&x| map(x)).collect()
}

fn hammerstein(input: &[f64]) -> Vec<f64> {
    plant(&mapped(input, |u| u + 0.8 * u * u))
}

fn wiener(input: &[f64]) -> Vec<f64> {
    mapped(&plant(input), |x| (2.0 * x).tanh())
}

fn duffing(input: &[f64]) -> Vec<f64> {
    let mut position = 0.0_f64;
    let mut speed = 0.0;
    let step = |force: &f64| {
        let measured = position;
        for _ in 0..4 {
            speed += 0.1 * (force - 0.5 * speed - position - position.powi(3));
            position += 0.1 * speed;
        }
        measured
    };
    input.iter().map(step).collect()
}

#[test]
fn a_linear_plant_gives_its_order_and_poles() {
    let (model, summary) = identified(&quick(), &record(plant, 0.02, 0.0));
    assert_eq!(
        (summary.order, summary.observables, summary.members),
        (2, 0, 1)
    );
    // The roots of z² - 1.5 z + 0.7.
    let pole = summary.eigenvalues.row(0);
    assert_near(&[pole[0], pole[1].abs()], &[0.75, 0.1375_f64.sqrt()], 2e-3);
    assert!(true_error(&model, plant) < 0.005);
}

#[test]
fn exact_data_gives_an_exact_model() {
    let (model, summary) = identified(&quick(), &record(plant, 0.0, 0.0));
    assert_eq!((summary.order, summary.observables), (2, 0));
    assert!(true_error(&model, plant) < 1e-6);
}

#[test]
fn nonlinear_plants_are_found_to_within_the_noise() {
    let plants: [(&str, Plant); 3] = [
        ("Hammerstein", hammerstein),
        ("Wiener", wiener),
        ("Duffing", duffing),
    ];
    for (name, plant) in plants {
        let (model, summary) = identified(&quick(), &record(plant, 0.02, 0.0));
        let error = true_error(&model, plant);
        assert!(error < 0.03, "{name}: {error}");
        assert!(summary.linear_nrmse.unwrap() > 0.15, "{name}");
    }
}

#[test]
fn drift_is_not_taken_for_the_plant() {
    let (model, summary) = identified(&quick(), &record(plant, 0.3, 0.99));
    assert_eq!(summary.observables, 0);
    assert!(summary.spectral_radius < 0.9, "{}", summary.spectral_radius);
    // The drift's mean over the record cannot be told from an offset, so changes are compared.
    let input = steps(ROWS, 4, 3);
    let output = plant(&input);
    let errors = plus(&predicted(&model, &input, &[]).values[0], -1.0, &output);
    let deviation = koopflow::numerics::statistics::deviation(&errors[50..]).unwrap();
    assert!(deviation < 0.03, "{deviation}");
}

#[test]
fn dead_time_and_feedthrough_are_found() {
    let late: Plant = |input| plant(&[&[0.0; 12], &input[..input.len() - 12]].concat());
    let (model, summary) = identified(&quick(), &record(late, 0.02, 0.0));
    assert_eq!((summary.dead_time[0], summary.order), (12.0, 2));
    assert!(true_error(&model, late) < 0.01);

    let direct: Plant = |input| plus(&plant(input), 0.5, input);
    let (model, summary) = identified(&quick(), &record(direct, 0.02, 0.0));
    assert!(summary.feedthrough && true_error(&model, direct) < 0.01);
}

#[test]
fn an_unstable_plant_under_feedback_keeps_its_pole() {
    let mut input = steps(ROWS, 3, 1);
    let mut output = mapped(&noise(ROWS, 0.0, 2), |x| 0.02 * x);
    let mut state = 0.0;
    for (k, disturbance) in noise(ROWS, 0.0, 3).iter().enumerate() {
        output[k] += state;
        input[k] -= 1.2 * output[k];
        state = 1.05 * state + 0.3 * input[k] + 0.05 * disturbance;
    }
    let (_, summary) = identified(&quick(), &data(&[&output], &[&input]));
    assert_near(&[summary.spectral_radius], &[1.05], 0.015);
    assert!(summary.validation_horizon.is_some());
}

#[test]
fn an_integrator_holds_far_beyond_the_training_levels() {
    let tank: Plant = |input| {
        let sums = plant(input).into_iter().scan(0.0, |level, flow| {
            *level += 0.1 * flow;
            Some(*level)
        });
        sums.collect()
    };
    let (model, summary) = identified(&quick(), &record(tank, 0.01, 0.0));
    assert_near(&[summary.spectral_radius], &[1.0], 1e-12);
    let filling = vec![0.5; 3 * ROWS];
    let level = tank(&filling);
    let found = predicted(&model, &filling, &level[..50]).values.remove(0);
    assert_near(&[found[3 * ROWS - 1] / level[3 * ROWS - 1]], &[1.0], 0.01);
}

#[test]
fn many_short_episodes_with_no_inputs_give_the_poles() {
    let episode = |seed| {
        let mut kicks = noise(2, 0.0, seed);
        kicks.resize(23, 0.0);
        let output = plus(
            &plant(&[&[0.0], &kicks[..]].concat())[4..],
            1e-3,
            &noise(20, 0.0, seed + 100),
        );
        Matrix::from_fn(20, 1, |k, _| output[k])
    };
    let episodes: Vec<Matrix> = (0..40).map(episode).collect();
    let data = Data::from_episodes(Layout::numbered(1, 0), &episodes).unwrap();
    let (_, summary) = identified(&quick(), &data);
    assert_near(&[summary.spectral_radius], &[0.7_f64.sqrt()], 0.01);
}

#[test]
fn a_model_of_a_stable_plant_never_overflows() {
    let (model, _) = identified(&quick(), &record(duffing, 0.01, 0.0));
    for size in [10.0, 1e6, 1e100] {
        let input = mapped(&noise(ROWS, 0.5, 5), |u| size * u);
        let values = predicted(&model, &input, &[]).values.remove(0);
        assert!(values.iter().all(|y| y.abs() < 100.0 * size), "{size}");
    }
}

#[test]
fn the_band_holds_about_its_share_of_new_values() {
    let (model, _) = identified(&quick(), &record(plant, 0.1, 0.7));
    let input = steps(4 * ROWS, 4, 3);
    let output = plus(&plant(&input), 0.1, &noise(4 * ROWS, 0.7, 4));
    let prediction = predicted(&model, &input, &output[..50]);
    let is_inside =
        |&k: &usize| (prediction.values[0][k] - output[k]).abs() <= prediction.half_widths[0][k];
    let inside = (50..output.len()).filter(is_inside).count();
    assert_near(&[inside as f64 / (output.len() - 50) as f64], &[0.9], 0.05);
}

#[test]
fn neither_threads_nor_units_change_the_model() {
    let input = steps(400, 4, 1);
    let output = plus(&hammerstein(&input), 0.02, &noise(400, 0.0, 2));
    let with_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| identified(&quick(), &data(&[&output], &[&input])).0)
    };
    let model = with_threads(1);
    assert!(model.latent() == with_threads(3).latent());

    let pascals = |y: f64| 101_325.0 + 3e4 * y;
    let kelvin = |u: f64| 293.15 + 0.1 * u;
    let plant_units = data(&[&mapped(&output, pascals)], &[&mapped(&input, kelvin)]);
    let (other, _) = identified(&quick(), &plant_units);
    let wanted = mapped(&predicted(&model, &input, &[]).values[0], pascals);
    let found = predicted(&other, &mapped(&input, kelvin), &[])
        .values
        .remove(0);
    assert_near(&found, &wanted, 1e-6 * 3e4);
}

#[test]
fn what_is_given_is_not_searched() {
    let data = record(hammerstein, 0.02, 0.0);
    for (order, observables, members) in [(3, 2, 1), (2, 5, 7), (4, 0, 2)] {
        let options = Identification {
            order: Some(order),
            observables: Some(observables),
            members: Some(members),
            ..quick()
        };
        let (model, _) = identified(&options, &data);
        let found = &model.latent().unwrap().members;
        assert_eq!(found.len(), members);
        assert!(
            found
                .iter()
                .all(|member| (member.order(), member.observables()) == (order, observables))
        );
    }
}

#[test]
fn a_search_stops_when_it_is_told_to() {
    let calls = AtomicUsize::new(0);
    let listener = |_| calls.fetch_add(1, Relaxed) < 100;
    let error = quick()
        .run(&record(hammerstein, 0.02, 0.0), &0.into(), &listener)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(calls.into_inner() < 150);
}

#[test]
fn bad_requests_name_their_cause() {
    let moving = noise(200, 0.0, 1);
    let still = vec![3.0; 200];
    let fine = data(&[&plant(&moving)], &[&moving]);
    let sized = |order, observables| Identification {
        order: Some(order),
        observables: Some(observables),
        ..quick()
    };
    let cases = [
        (
            quick(),
            data(&[&moving[..9]], &[&moving[9..18]]),
            "too few rows",
        ),
        (
            quick(),
            data(&[&still], &[&moving]),
            "is constant, so there is nothing to model",
        ),
        (
            quick(),
            data(&[&moving], &[&still]),
            "is constant, so its effect",
        ),
        (quick(), data(&[&moving[..]; 65], &[]), "at most 64 outputs"),
        (sized(101, 0), fine.clone(), "`order` must be from 1 to 100"),
        (sized(50, 100), fine.clone(), "over the limit of 4000"),
        (sized(8, 20), fine, "too few rows"),
    ];
    for (options, data, cause) in cases {
        let error = options.run(&data, &0.into(), &|_| true).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn the_shortest_records_give_a_model() {
    for rows in 21..40 {
        let input = noise(rows, 0.0, rows as u64);
        let output = plus(&plant(&input), 0.01, &noise(rows, 0.0, 0));
        let (model, _) = identified(&quick(), &data(&[&output], &[&input]));
        let error = true_error(&model, plant);
        assert!(error < 0.05, "{rows} rows: {error}");
    }
}

#[test]
fn a_warm_up_that_is_mostly_dead_time_still_sets_the_state() {
    let late: Plant = |input| plant(&[&[0.0; 40], &input[..input.len() - 40]].concat());
    let (model, summary) = identified(&quick(), &record(late, 0.02, 0.0));
    assert_eq!(summary.dead_time, [40.0]);
    // This record starts in motion, so the inputs that act on its first 40 rows are unknown.
    let input = steps(ROWS, 4, 3);
    let error = free_run(&model, &data(&[&late(&input)[100..]], &[&input[100..]]));
    assert!(error < 0.02, "{error}");
}

#[test]
fn a_repeating_input_gives_no_dead_time() {
    let input: Vec<f64> = (0..ROWS).map(|k| (k as f64 / 40.0).sin()).collect();
    let output = plus(&plant(&input), 0.02, &noise(ROWS, 0.9, 2));
    let (_, summary) = identified(&quick(), &data(&[&output], &[&input]));
    assert!(summary.dead_time[0] <= 4.0, "{:?}", summary.dead_time);
}
