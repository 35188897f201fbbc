//! Controllers on an exact model, against closed forms.

use koopflow::numerics::control::{Controller, Tracking};
use koopflow::numerics::fit::Method;
use koopflow::numerics::systems::{Formulas, Start};
use koopflow::numerics::{Bounds, LiftOptions, Limits};
use koopflow::param::Each;

use crate::support::*;

/// The states of x+ = x + u as it is driven from `start` to `reference`.
fn course(
    controller: Controller,
    input_weight: f64,
    limits: Limits,
    [start, reference]: [f64; 2],
) -> Vec<f64> {
    let plant = map(&["x1 + u1"], 50);
    let (model, _) = fit(
        &LiftOptions::default(),
        &plant.run(&0.into()).unwrap(),
        Method::Ridge,
        0.0,
    );
    let tracking = Tracking {
        system: plant.system,
        reference: Some(Formulas::Listed(formulas(&[&reference.to_string()]))),
        steps: 4,
        horizon: 30,
        state_weight: Each(vec![1.0]),
        start: Some(Start::Point(Each(vec![start]))),
        disturbances: Default::default(),
        process_noise: Each(vec![0.0]),
        measurement_noise: Each(vec![0.0]),
        controller,
        input_weight,
        limits,
    };
    tracking
        .run(&model, &0.into())
        .unwrap()
        .1
        .values
        .values()
        .to_vec()
}

#[test]
fn without_limits_both_have_the_riccati_gain() {
    // With unit weights the cost to go is the golden ratio.
    let pole = (3.0 - 5f64.sqrt()) / 2.0;
    for controller in [Controller::Mpc, Controller::Lqr] {
        let states = course(controller, 1.0, Limits::default(), [3.0, 2.0]);
        assert_near(&states, &[1, 2, 3, 4].map(|k| 2.0 + pole.powi(k)), 1e-7);
    }
}

#[test]
fn mpc_runs_along_its_limits() {
    let limit = |size: f64| Some(Bounds::All(vec![size]));
    for (limits, wanted) in [
        (Limits::default(), [1.0, 2.0, 3.0, 4.0]),
        (
            Limits {
                rates: limit(0.25),
                ..Default::default()
            },
            [0.25, 0.75, 1.5, 2.5],
        ),
        (
            Limits {
                states: limit(2.5),
                ..Default::default()
            },
            [1.0, 2.0, 2.5, 2.5],
        ),
    ] {
        assert_near(
            &course(Controller::Mpc, 1e-6, limits, [0.0, 20.0]),
            &wanted,
            1e-4,
        );
    }
}
