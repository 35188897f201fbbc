//! Controllers on exact models, against closed forms and SciPy.

use koopflow::numerics::control::{Controller, Performance, Tracking};
use koopflow::numerics::dictionary::Dictionary;
use koopflow::numerics::fit::Method;
use koopflow::numerics::model::Rollout;
use koopflow::numerics::systems::{Formulas, Start, System};
use koopflow::numerics::{Bounds, Data, Layout, LiftOptions, Limits, Matrix, Model};
use koopflow::param::Each;
use rand::RngExt;

use crate::support::*;

const BOTH: [Controller; 2] = [Controller::Mpc, Controller::Lqr];
const UNSTABLE: [&str; 2] = ["1.05*x1 + 0.2*x2", "-0.1*x1 + 0.8*x2 + 0.5*u1"];

fn model_of(sources: &[&str], options: &LiftOptions) -> Model {
    let data = map(sources, 60).run(&0.into()).unwrap();
    fit(options, &data, Method::Ridge, 0.0).0
}

/// A model of 200 rows of `[x, u]`, where `next` gives the last row's x from all rows so far.
fn model_of_rows(options: &LiftOptions, next: impl Fn(&[[f64; 2]]) -> f64) -> Model {
    let random = &mut random(0);
    let mut rows = vec![[0.0; 2]; 4];
    for k in 4..200 {
        rows.push([0.0, random.random_range(-1.0..1.0)]);
        rows[k][0] = next(&rows);
    }
    let rows = Matrix::from_rows(&rows).unwrap();
    let data = Data::from_episodes(Layout::numbered(1, 1), &[rows]).unwrap();
    fit(options, &data, Method::Ridge, 0.0).0
}

fn each(value: f64) -> Option<Each> {
    Some(Each(vec![value]))
}

fn limit(range: &[f64]) -> Option<Bounds> {
    Some(Bounds::All(range.to_vec()))
}

fn named_limit(name: &str, range: [f64; 2]) -> Option<Bounds> {
    Some(Bounds::Named([(name.to_owned(), range.to_vec())].into()))
}

/// Drives the first state from `start` to `reference`; with no `sources`, that of a model.
fn task(sources: &[&str], start: &[f64], reference: &str, input_weight: f64) -> Tracking {
    Tracking {
        system: (!sources.is_empty()).then(|| System::Map(equations(sources))),
        reference: Some(Formulas::Listed(formulas(&[reference]))),
        start: Some(Start::Point(Each(start.to_vec()))),
        input_weight: each(input_weight),
        rest_inputs: each(0.0),
        steps: 8,
        ..Default::default()
    }
}

fn run(tracking: &Tracking, model: &Model) -> (Performance, Vec<f64>) {
    let plant = tracking.system.is_none().then_some(model);
    let (performance, course) = tracking.run_on(model, plant, &0.into()).unwrap();
    (performance, course.values.values().to_vec())
}

#[test]
fn without_limits_both_have_the_riccati_gain() {
    let model = model_of(&["x1 + u1"], &LiftOptions::default());
    // With unit weights the cost to go is the golden ratio.
    let pole = (3.0 - 5f64.sqrt()) / 2.0;
    for controller in BOTH {
        let tracking = Tracking {
            controller,
            steps: 4,
            horizon: 30,
            ..task(&["x1 + u1"], &[3.0], "2", 1.0)
        };
        let wanted = [1, 2, 3, 4].map(|k| 2.0 + pole.powi(k));
        assert_near(&run(&tracking, &model).1, &wanted, 1e-7);
    }
}

#[test]
fn two_states_follow_scipy_s_riccati_solution() {
    let model = model_of(&UNSTABLE, &LiftOptions::default());
    // From solve_discrete_are, with Q = diag(2, 0) and R = 0.3.
    let wanted = [
        0.485, 0.38533783, 0.26494047, 0.15779485, 0.07733444, 0.02477328,
    ];
    for controller in BOTH {
        for sources in [&UNSTABLE[..], &[]] {
            let tracking = Tracking {
                controller,
                steps: 6,
                horizon: 40,
                state_weight: each(2.0),
                limits: Limits {
                    inputs: limit(&[f64::INFINITY]),
                    ..Default::default()
                },
                ..task(sources, &[0.5, -0.2], "0", 0.3)
            };
            assert_near(&run(&tracking, &model).1, &wanted, 1e-7);
        }
    }
}

#[test]
fn mpc_runs_along_its_limits() {
    let model = model_of(&["x1 + u1"], &LiftOptions::default());
    for (rates, states, wanted) in [
        (None, None, [1.0, 2.0, 3.0, 4.0]),
        (limit(&[0.25]), None, [0.25, 0.75, 1.5, 2.5]),
        (None, limit(&[2.5]), [1.0, 2.0, 2.5, 2.5]),
    ] {
        let mut tracking = task(&["x1 + u1"], &[0.0], "20", 1e-6);
        tracking.steps = 4;
        tracking.horizon = 30;
        tracking.limits.rates = rates;
        tracking.limits.states = states;
        assert_near(&run(&tracking, &model).1, &wanted, 1e-6);
    }
}

// The figures of the next three tests are closed loops with each plan from SciPy's SLSQP.

#[test]
fn mpc_with_rate_and_state_limits_matches_scipy() {
    let mut tracking = task(&UNSTABLE, &[0.0], "0.5", 0.01);
    tracking.horizon = 6;
    tracking.limits.rates = limit(&[0.3]);
    tracking.limits.states = named_limit("x2", [f64::NEG_INFINITY, 0.4]);
    let model = model_of(&UNSTABLE, &LiftOptions::default());
    let wanted = [
        0.0, 0.03, 0.1062778, 0.1915917, 0.2811713, 0.3752298, 0.4570621, 0.4975616,
    ];
    assert_near(&run(&tracking, &model).1, &wanted, 1e-6);
}

#[test]
fn mpc_on_a_bilinear_model_matches_scipy() {
    let plant = ["0.8*x1 + 0.4*u1 + 0.3*x1*u1"];
    let options = LiftOptions {
        dictionary: Dictionary::Bilinear { of: Box::default() },
        ..Default::default()
    };
    let mut tracking = task(&plant, &[0.0], "1", 0.5);
    tracking.horizon = 5;
    let wanted = [
        0.4, 0.69107, 0.850527, 0.923388, 0.95362, 0.965632, 0.97032, 0.972138,
    ];
    assert_near(
        &run(&tracking, &model_of(&plant, &options)).1,
        &wanted,
        1e-5,
    );
}

#[test]
fn mpc_that_lifts_again_matches_scipy() {
    let plant = ["0.9*x1 - 0.2*x1^3 + 0.4*u1"];
    let mut tracking = task(&plant, &[-1.0], "1", 0.2);
    tracking.horizon = 5;
    tracking.rollout = Some(Rollout::Relift);
    let wanted = [
        -0.3, 0.1354, 0.521364, 0.761897, 0.834316, 0.851865, 0.855765, 0.856613,
    ];
    assert_near(
        &run(&tracking, &model_of(&plant, &polynomial(3))).1,
        &wanted,
        1e-5,
    );
}

#[test]
fn dead_time_only_delays_the_riccati_response() {
    let options = LiftOptions {
        dead_time: 2,
        ..Default::default()
    };
    let model = model_of_rows(&options, |rows| {
        rows[rows.len() - 2][0] + rows[rows.len() - 4][1]
    });
    let pole = (3.0 - 5f64.sqrt()) / 2.0;
    let wanted = [0, 0, 1, 2, 3, 4, 5, 6].map(|k| 2.0 + pole.powi(k));
    let mut tracking = task(&[], &[3.0], "2", 1.0);
    tracking.horizon = 30;
    for controller in BOTH {
        tracking.controller = controller;
        assert_near(&run(&tracking, &model).1, &wanted, 1e-7);
    }
    tracking.controller = Controller::Mpc;
    tracking.horizon = 2;
    let refusal = tracking.run_on(&model, Some(&model), &0.into());
    assert!(refusal.err().unwrap().message().contains("dead time"));
}

#[test]
fn feedthrough_only_advances_it() {
    let options = LiftOptions {
        feedthrough: true,
        ..Default::default()
    };
    let model = model_of_rows(&options, |rows| {
        rows[rows.len() - 2][0] + rows[rows.len() - 1][1]
    });
    let pole = (3.0 - 5f64.sqrt()) / 2.0;
    let wanted = [2, 3, 4, 5, 6, 7, 8].map(|k| 2.0 + pole.powi(k));
    for controller in BOTH {
        let tracking = Tracking {
            controller,
            horizon: 30,
            ..task(&[], &[3.0], "2", 1.0)
        };
        assert_near(&run(&tracking, &model).1[..7], &wanted, 1e-7);
    }
}

/// A noisy loop within all three kinds of limit, with columns `[x1, x2, u1]` as `offset + unit * value`.
fn course_in_units(controller: Controller, units: [f64; 3], offsets: [f64; 3]) -> Vec<f64> {
    let [x1, x2, u1] = [("x1", 0), ("x2", 1), ("u1", 2)]
        .map(|(name, j)| format!("(({name} - {:e}) / {:e})", offsets[j], units[j]));
    let written =
        |j: usize, plain: String| format!("{:e} + {:e} * ({plain})", offsets[j], units[j]);
    let first = written(0, format!("0.9*{x1} + 0.2*{x2} - 0.05*{x1}^3"));
    let second = written(1, format!("0.7*{x2} + 0.5*{u1}"));
    let value = |j: usize, plain: f64| offsets[j] + units[j] * plain;

    let plain = ["0.9*x1 + 0.2*x2 - 0.05*x1^3", "0.7*x2 + 0.5*u1"];
    let log = map(&plain, 300).run(&0.into()).unwrap();
    let rows = Matrix::from_fn(301, 3, |k, j| value(j, log.values(j, &log.pieces()[0])[k]));
    let log = Data::from_episodes((*log.layout).clone(), &[rows]).unwrap();
    let options = LiftOptions {
        scale: true,
        ..polynomial(3)
    };
    let tracking = Tracking {
        controller,
        system: Some(System::Map(equations(&[&first, &second]))),
        reference: Some(Formulas::Listed(formulas(&[&written(
            0,
            "sign(sin(20*t))".into(),
        )]))),
        start: Some(Start::Point(Each(offsets[..2].to_vec()))),
        measurement_noise: Each(vec![0.01 * units[0], 0.01 * units[1]]),
        limits: Limits {
            inputs: limit(&[value(2, -1.0), value(2, 1.0)]),
            rates: limit(&[0.2 * units[2]]),
            states: named_limit("x2", [value(1, -0.8), value(1, 0.8)]),
        },
        steps: 40,
        ..Default::default()
    };
    let course = run(&tracking, &fit(&options, &log, Method::Ridge, 0.0).0).1;
    course.iter().map(|x| (x - offsets[0]) / units[0]).collect()
}

#[test]
fn no_unit_or_offset_changes_a_loop() {
    let random = &mut random(7);
    for controller in BOTH {
        let plain = course_in_units(controller, [1.0; 3], [0.0; 3]);
        assert!(plain.iter().any(|&x| x > 0.7) && plain.iter().any(|&x| x < -0.7));
        for _ in 0..8 {
            let units = [(); 3].map(|()| 10f64.powf(random.random_range(-9.0..11.0)));
            let offsets = units.map(|unit| unit * random.random_range(2.0..300.0));
            assert_near(&course_in_units(controller, units, offsets), &plain, 1e-4);
        }
    }
}

#[test]
fn a_runaway_and_a_failed_controller_are_told_apart() {
    let linear = model_of(&["0.9*x1 + u1"], &LiftOptions::default());
    let mut tracking = task(&["3*x1 + u1"], &[5.0], "0", 1.0);
    tracking.steps = 100;
    let runaway = run(&tracking, &linear).0;
    assert!(runaway.diverged && !runaway.solver_failed);
    assert_eq!(runaway.tracking_rmse, Some(f64::INFINITY));

    // Far from its data the cubic model overflows, though the plant is calm.
    let cubic = model_of(&["0.9*x1 - 0.2*x1^3 + 0.4*u1"], &polynomial(3));
    let mut tracking = task(&["0.5*x1 + u1"], &[50.0], "0", 1.0);
    tracking.rollout = Some(Rollout::Relift);
    let failed = run(&tracking, &cubic).0;
    assert!(failed.solver_failed && !failed.diverged);
    assert_eq!((failed.tracking_rmse, failed.completed_steps), (None, 0));
}

#[test]
fn bad_parameters_are_refused_without_a_manifest() {
    let model = model_of(&["x1 + u1"], &LiftOptions::default());
    type Edit = fn(&mut Tracking);
    let edits: [(Edit, &str); 5] = [
        (
            |tracking| tracking.input_weight = each(-1.0),
            "`input_weight`",
        ),
        (
            |tracking| tracking.state_weight = each(f64::NAN),
            "`state_weight`",
        ),
        (|tracking| tracking.horizon = 0, "`horizon`"),
        (|tracking| tracking.horizon = usize::MAX, "`horizon`"),
        (|tracking| tracking.system = None, "`system`"),
    ];
    for (edit, cause) in edits {
        let mut tracking = task(&["x1 + u1"], &[0.0], "1", 1.0);
        edit(&mut tracking);
        let refusal = tracking.run(&model, &0.into()).err().unwrap();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}
