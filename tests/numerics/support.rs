//! Shorthands that the tests share.

use std::sync::Arc;

use koopflow::numerics::certify::{Certificates, Thresholds, certify};
use koopflow::numerics::dictionary::{Dictionary, Polynomial};
use koopflow::numerics::evaluate::Evaluation;
use koopflow::numerics::fit::{Fit, Method, Summary};
use koopflow::numerics::systems::{Equations, Formulas, Input, Simulation, System};
use koopflow::numerics::{Data, Design, Lift, LiftOptions, Model};
use koopflow::param::Each;
use rand::SeedableRng;

pub const DUFFING: System = System::Duffing { damping: 0.2 };

pub fn random(seed: u64) -> rand_pcg::Pcg64 {
    rand_pcg::Pcg64::seed_from_u64(seed)
}

pub fn formulas(sources: &[&str]) -> Vec<koopflow::expr::Expression> {
    sources
        .iter()
        .map(|source| koopflow::expr::Expression::parse(source).unwrap())
        .collect()
}

pub fn equations(sources: &[&str]) -> Equations {
    let equations = Formulas::Listed(formulas(sources));
    Equations {
        equations,
        states: vec![],
        inputs: vec![],
        parameters: Default::default(),
        limit: Each(vec![1.0]),
    }
}

pub fn map(sources: &[&str], steps: usize) -> Simulation {
    Simulation::new(System::Map(equations(sources)), steps)
}

pub fn duffing(steps: usize, seed: u64) -> Data {
    let input = Some(Input::Random {
        hold: 12,
        amplitude: None,
    });
    Simulation {
        input,
        ..Simulation::new(DUFFING, steps)
    }
    .run(&seed.into())
    .unwrap()
}

pub fn polynomial(degree: usize) -> LiftOptions {
    LiftOptions {
        dictionary: Dictionary::Polynomial(Polynomial { degree }),
        ..Default::default()
    }
}

pub fn certificates(lift: &Lift, data: &Data) -> Certificates {
    certify(
        &Design::of(lift, data).unwrap(),
        lift,
        data,
        Thresholds::default(),
    )
    .unwrap()
}

pub fn fit(options: &LiftOptions, data: &Data, method: Method, ridge: f64) -> (Model, Summary) {
    let lift = Arc::new(options.learn(data).unwrap());
    Fit {
        method,
        ridge,
        ..Default::default()
    }
    .run(&Design::of(&lift, data).unwrap(), &lift, Some(data))
    .unwrap()
}

pub fn free_run(model: &Model, data: &Data) -> f64 {
    Evaluation {
        horizons: vec![],
        ..Default::default()
    }
    .run(model, data, None)
    .unwrap()[0]
        .rmse
}

#[track_caller]
pub fn assert_near(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_near = found.len() == wanted.len()
        && found
            .iter()
            .zip(wanted)
            .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{found:?} is not within {tolerance} of {wanted:?}");
}

/// Parameters from their serialized form.
pub fn parsed<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn noisy(sources: &[&str], steps: usize, noise: f64) -> Data {
    Simulation {
        measurement_noise: Each(vec![noise]),
        ..map(sources, steps)
    }
    .run(&1.into())
    .unwrap()
}
