//! Plans on models: where they start, how they ramp, and what they promise.

use koopflow::numerics::control::{Controller, Tracking};
use koopflow::numerics::fit::Method;
use koopflow::numerics::identify::{Effort, Identification};
use koopflow::numerics::sampling::{Objective, Sampler, Selected, Selection, Source};
use koopflow::numerics::systems::{Formulas, Simulation};
use koopflow::numerics::{Bounds, Data, LiftOptions, Limits, Matrix, Model};
use koopflow::param::Each;

use crate::support::*;

/// At rest, x1 and x2 are both `5 + u1`.
const PLANT: [&str; 2] = ["0.9 * x1 + 0.1 * x2", "1 + 0.8 * x2 + 0.2 * u1"];

fn log_of(sources: &[&str], steps: usize) -> Data {
    map(sources, steps).run(&0.into()).unwrap()
}

fn linear_model(log: &Data) -> Model {
    fit(&LiftOptions::default(), log, Method::Ridge, 0.0).0
}

fn quick(method: Sampler) -> Selection {
    Selection {
        evaluations: Some(4000),
        ..Selection::new(method, 20)
    }
}

fn select(selection: &Selection, model: &Model, given: &Data) -> koopflow::Result<Selected> {
    let lift = &model.lifted().unwrap().lift;
    selection.select(Source::Model(model), lift, Some(given), &0.into())
}

fn column(data: &Data, j: usize) -> &[f64] {
    data.values(j, &data.pieces()[0])
}

fn within(inputs: [f64; 2], rate: f64) -> Limits {
    Limits {
        inputs: Some(Bounds::All(inputs.to_vec())),
        rates: Some(Bounds::All(vec![rate])),
        states: None,
    }
}

#[test]
fn under_a_rate_limit_a_plan_ramps_across_the_range() {
    let log = log_of(&PLANT, 200);
    let model = linear_model(&log);
    let lift = &model.lifted().unwrap().lift;
    for rate in [0.02, 0.05, 0.5] {
        let selection = Selection {
            limits: within([-1.0, 1.0], rate),
            ..quick(Sampler::Plan)
        };
        let system = map(&PLANT, 1).system;
        let on_system = selection.run(Source::System(&system), lift, None, &0.into());
        let on_model = select(&selection, &model, &log).unwrap().data;
        for plan in [on_system.unwrap(), on_model] {
            let [low, high] = plan.ranges()[2];
            assert!(high - low > 1.8, "at {rate} it spans {low} to {high}");
            let mut steps = column(&plan, 2).windows(2);
            assert!(steps.all(|pair| (pair[1] - pair[0]).abs() <= rate + 1e-12));
        }
    }
}

#[test]
fn a_plan_starts_at_rest() {
    let log = log_of(&PLANT, 200);
    let model = linear_model(&log);
    for rest_inputs in [None, Some(Each(vec![-1.0]))] {
        let selection = Selection {
            limits: within([-1.0, 1.0], 0.1),
            rest_inputs,
            ..quick(Sampler::RegDopt)
        };
        let Selected { data, initial, .. } = select(&selection, &model, &log).unwrap();
        let rest = initial[2];
        assert!(selection.rest_inputs.is_none_or(|given| given.0 == [rest]));
        assert_near(&initial[..2], &[5.0 + rest; 2], 1e-7);
        assert!((column(&data, 2)[0] - rest).abs() <= 0.1 + 1e-12);
    }
}

#[test]
fn the_expected_gain_is_what_an_exact_plant_delivers() {
    let log = log_of(&PLANT, 40);
    let model = linear_model(&log);
    let selected = select(&quick(Sampler::Plan), &model, &log).unwrap();
    let player = Simulation {
        steps: None,
        ..map(&PLANT, 1)
    };
    let played = player.play(&0.into(), &selected.data).unwrap();
    let episodes = [&log, &played]
        .map(|data| Matrix::from_fn(data.rows() as usize, 3, |k, j| column(data, j)[k]));
    let both = Data::from_episodes((*log.layout).clone(), &episodes).unwrap();
    let lift = &model.lifted().unwrap().lift;
    let gain = selected.gain.unwrap();
    let found = [&log, &both].map(|data| certificates(lift, data).c_reg);
    assert_near(&[gain.before, gain.after], &found, 1e-8);
}

#[test]
fn a_plan_follows_dead_time_and_feedthrough() {
    let log = log_of(&PLANT, 200);
    for (dead_time, feedthrough) in [(2, false), (0, true), (1, true)] {
        let options = LiftOptions {
            dead_time,
            feedthrough,
            ..Default::default()
        };
        let model = fit(&options, &log, Method::Ridge, 1e-6).0;
        let plan = select(&quick(Sampler::RegDopt), &model, &log).unwrap().data;
        // Running the model freely on its own plan must give that plan's states again.
        assert!(free_run(&model, &plan) < 1e-10);
    }
}

#[test]
fn an_unstable_model_is_refused_but_an_integrator_is_not() {
    let plan_on = |source: &str, allow_unstable: bool| {
        let log = log_of(&[source], 60);
        let selection = Selection {
            allow_unstable,
            budget: 3,
            margin: 3.0,
            ..quick(Sampler::Plan)
        };
        select(&selection, &linear_model(&log), &log)
    };
    let refusal = plan_on("1.02 * x1 + u1", false).err().unwrap();
    assert!(refusal.message().contains("pole of modulus 1.02"));
    assert!(plan_on("1.02 * x1 + u1", true).is_ok());
    assert!(plan_on("1.00001 * x1 + u1", false).is_ok());
}

#[test]
fn no_unit_changes_a_greedy_plan() {
    let log = log_of(&["0.9*x1 + 0.1*x2 + 0.1*u2", "0.8*x2 + 0.2*u1"], 200);
    let plan_in = |units: [f64; 4], offset: f64| {
        let rows = Matrix::from_fn(201, 4, |k, j| units[j] * (offset + column(&log, j)[k]));
        let log = Data::from_episodes((*log.layout).clone(), &[rows]).unwrap();
        let selected = select(&quick(Sampler::IgpeDopt), &linear_model(&log), &log);
        let plan = selected.unwrap().data;
        let plain = |j: usize| column(&plan, j).iter().map(move |x| x / units[j] - offset);
        (0..4).flat_map(plain).collect::<Vec<_>>()
    };
    let plain = plan_in([1.0; 4], 0.0);
    assert_near(&plan_in([1e5, 1e-4, 1e-7, 3e3], 30.0), &plain, 1e-6);
}

#[test]
fn levels_need_finite_limits() {
    let log = log_of(&PLANT, 60);
    let selection = Selection {
        limits: within([0.0, f64::INFINITY], 1.0),
        ..quick(Sampler::Random)
    };
    let refusal = select(&selection, &linear_model(&log), &log).err().unwrap();
    assert!(refusal.message().contains("`u1` needs finite ones"));
}

/// A noisy log, and the model identified from it.
fn identified(sources: &[&str], order: usize, observables: usize) -> (Data, Model) {
    let simulation = Simulation {
        measurement_noise: Each(vec![0.01]),
        ..map(sources, 300)
    };
    let log = simulation.run(&0.into()).unwrap();
    let options = Identification {
        order: Some(order),
        observables: Some(observables),
        members: Some(1),
        effort: Effort::Quick,
    };
    let model = options.run(&log, &0.into(), &|_| true).unwrap().0;
    (log, model)
}

#[test]
fn a_plan_on_an_identified_model_beats_random_levels() {
    let (log, model) = identified(&["0.9 * x1 + 0.2 * u1"], 1, 0);
    let lift = LiftOptions::default().learn(&log).unwrap();
    let gain_of = |method: Sampler, seed: u64| {
        let selection = Selection {
            evaluations: Some(200),
            margin: 5.0,
            ..quick(method)
        };
        let selected = selection.select(Source::Model(&model), &lift, Some(&log), &seed.into());
        selected.unwrap().gain.unwrap()
    };
    let planned = gain_of(Sampler::Plan, 0);
    assert_eq!(planned.objective, Objective::Uncertainty);
    // If 240 rows were as in later use, three coefficients would leave the root of 3 / 240.
    assert!((0.04..0.112).contains(&planned.after), "{planned:?}");
    for seed in 0..5 {
        let random = gain_of(Sampler::Random, seed);
        assert!(planned.after < random.after && random.after < random.before);
    }
}

#[test]
fn controllers_run_on_an_identified_model_and_its_observer() {
    let plant = ["0.8 * x1 + 0.3 * u1 + 0.3 * u1^3"];
    let model = identified(&plant, 1, 4).1;
    let error_of = |controller: Controller| {
        let tracking = Tracking {
            controller,
            system: Some(map(&plant, 1).system),
            reference: Some(Formulas::Listed(formulas(&["0.8 * sin(30 * t)"]))),
            measurement_noise: Each(vec![0.01]),
            ..Default::default()
        };
        let performance = tracking.run(&model, &0.into()).unwrap().0;
        performance.tracking_rmse.unwrap()
    };
    // Only MPC sees the cube, by linearizing along its prediction.
    let [mpc, lqr] = [Controller::Mpc, Controller::Lqr].map(error_of);
    assert!(mpc < 0.03 && mpc < lqr && lqr < 0.3, "{mpc} and {lqr}");
}
