//! What a caller in Rust can pass and a manifest cannot.

use std::sync::Arc;

use koopflow::numerics::certify::{Thresholds, certify};
use koopflow::numerics::dictionary::{Dictionary, Fourier};
use koopflow::numerics::fit::{Fit, Method};
use koopflow::numerics::systems::{Input, Simulation};
use koopflow::numerics::{Design, LiftOptions};

use crate::support::*;

#[track_caller]
fn assert_refused<T>(result: koopflow::Result<T>, cause: &str) {
    let error = result.err().expect("it was accepted");
    assert!(error.message().contains(cause), "{error}");
}

#[test]
fn a_fit_checks_its_parameters() {
    let data = duffing(50, 0);
    let lift = Arc::new(LiftOptions::default().learn(&data).unwrap());
    let design = Design::of(&lift, &data).unwrap();
    for (method, ridge, cause) in [
        (Method::Ridge, -1.0, "`ridge`"),
        (Method::Ridge, f64::NAN, "`ridge`"),
        (Method::Stable { radius: f64::NAN }, 0.0, "`radius`"),
        (
            Method::Multistep {
                horizon: None,
                iterations: 0,
            },
            0.0,
            "`iterations`",
        ),
        (
            Method::Nlms {
                beta: -1.0,
                epochs: 1,
            },
            0.0,
            "`beta`",
        ),
    ] {
        let fit = Fit {
            method,
            ridge,
            ..Default::default()
        };
        assert_refused(fit.run(&design, &lift, Some(&data)), cause);
    }
    let thresholds = Thresholds {
        lift: 0.0,
        ..Default::default()
    };
    assert_refused(certify(&design, &lift, &data, thresholds), "`thresholds`");
}

#[test]
fn a_design_belongs_to_its_lift_and_data() {
    let data = duffing(50, 0);
    let lift = Arc::new(polynomial(2).learn(&data).unwrap());
    let design = Design::of(&lift, &data).unwrap();
    let scaled = LiftOptions {
        scale: true,
        ..polynomial(2)
    };
    for other in [polynomial(3), scaled] {
        let other = Arc::new(other.learn(&data).unwrap());
        assert_refused(Fit::default().run(&design, &other, None), "another lift");
        assert_refused(
            certify(&design, &other, &data, Default::default()),
            "another lift",
        );
    }
    let longer = duffing(60, 0);
    assert_refused(
        Fit::default().run(&design, &lift, Some(&longer)),
        "other data",
    );
    assert_refused(
        certify(&design, &lift, &longer, Default::default()),
        "other data",
    );
}

#[test]
fn a_lift_checks_its_parameters() {
    let data = duffing(50, 0);
    let far = LiftOptions {
        delays: usize::MAX,
        ..Default::default()
    };
    assert_refused(far.learn(&data), "`delays`");
    assert_refused(polynomial(0).learn(&data), "degree");
    let dictionary = Dictionary::Fourier(Fourier {
        count: 3,
        width: 0.0,
        distance: Default::default(),
        seed: 0.into(),
    });
    assert_refused(
        LiftOptions {
            dictionary,
            ..Default::default()
        }
        .learn(&data),
        "`width`",
    );
}

#[test]
fn a_simulation_checks_its_parameters() {
    let plain = Simulation::new(DUFFING, 9);
    let input = Some(Input::Random {
        hold: 0,
        amplitude: None,
    });
    for (simulation, cause) in [
        (
            Simulation {
                dt: -0.1,
                ..plain.clone()
            },
            "`dt`",
        ),
        (
            Simulation {
                episodes: 0,
                ..plain.clone()
            },
            "`episodes`",
        ),
        (
            Simulation {
                input,
                ..plain.clone()
            },
            "`hold`",
        ),
    ] {
        assert_refused(simulation.run(&0.into()), cause);
    }
}
