use std::sync::Arc;

use super::*;
use crate::numerics::Layout;
use crate::numerics::model::{Latent, Member, Profile, Single};

/// `x+ = pole x + gain u + drift + bend sigmoid(x)` and `y = x`, in standardized units.
fn member(pole: f64, gain: f64, drift: f64, bend: f64) -> Member {
    Member {
        profiles: vec![Profile::Sigmoid],
        projections: Matrix::from_values(1, 3, vec![1.0, 0.0, 0.0]),
        coefficients: Matrix::from_values(2, 4, vec![pole, gain, drift, bend, 1.0, 0.0, 0.0, 0.0]),
        gain: Matrix::from_values(1, 1, vec![0.5]),
        state_mean: vec![0.0],
        state_precision: Matrix::identity(1),
        noise: vec![0.01],
        ..Member::default()
    }
}

/// Pascals from a valve's opening.
fn identified(members: Vec<Member>, dead_time: usize) -> Model {
    Model {
        layout: Arc::new(Layout::numbered(1, 1)),
        range: vec![[98e3, 102e3], [0.48, 0.52]],
        input_means: vec![0.5],
        output_means: vec![1e5],
        innovation_covariance: Matrix::from_values(1, 1, vec![1e4]),
        band: None,
        evidence: None,
        dynamics: Dynamics::Latent(Latent {
            output_scaling: vec![[1e5, 1e3]],
            input_scaling: vec![[0.5, 0.01]],
            dead_times: vec![dead_time],
            members,
        }),
    }
}

fn steady_gain(linear: &Linearization) -> f64 {
    let settling = Matrix::identity(linear.a.rows()).plus(-1.0, &linear.a);
    linear.c.times(&solve(&settling, &linear.b))[(0, 0)] + linear.d[(0, 0)]
}

fn observer_radius(linear: &Linearization) -> f64 {
    let observer = linear.a.plus(-1.0, &linear.kalman_gain.times(&linear.c));
    observer.spectral_radius().unwrap()
}

#[test]
fn an_integrator_rests_at_the_input_that_stops_it() {
    let model = identified(vec![member(1.0, 0.1, 0.03, 0.0)], 2);
    let point = model.operating_point().unwrap();
    assert!(point.is_steady);
    assert!((point.inputs[0] - 0.497).abs() < 1e-12, "{point:?}");
    assert!((point.outputs[0] - 1e5).abs() < 1e-2, "{point:?}");
}

#[test]
fn a_drift_that_nothing_stops_has_no_steady_state() {
    let model = identified(vec![member(1.0, 0.0, 0.03, 0.0)], 0);
    let linear = model.linearization().unwrap();
    assert!(!linear.point.is_steady);
    assert_eq!(linear.a.values(), [1.0]);
}

#[test]
fn near_copies_merge_and_keep_the_steady_gain() {
    let poles = [0.9, 0.9002, 0.8997, 0.9001];
    let members = poles.map(|pole| member(pole, 0.2, 0.01, 0.0));
    let linear = identified(members.to_vec(), 2).linearization().unwrap();
    // The trimmed mean leaves out the least gain and the greatest.
    let wanted = (0.2e5 / (1.0 - 0.9) + 0.2e5 / (1.0 - 0.9001)) / 2.0;
    assert_eq!(linear.a.rows(), 3);
    assert!((steady_gain(&linear) / wanted - 1.0).abs() < 1e-10);
    assert!(observer_radius(&linear) < 0.5);
}

#[test]
fn unstable_members_give_one_unstable_pole_and_a_stable_observer() {
    let members = vec![member(1.7, 0.2, 0.05, 0.0), member(1.71, 0.2, 0.05, 0.0)];
    let linear = identified(members, 0).linearization().unwrap();
    assert!(linear.point.is_steady);
    assert_eq!(linear.a.values(), [1.7]);
    // The member's own observer has its pole at 1.2, and the stable one at the mirror image.
    assert!((observer_radius(&linear) - 1.0 / 1.2).abs() < 1e-6);
    assert!((linear.innovation_covariance[(0, 0)] / 1.44e4 - 1.0).abs() < 1e-6);
}

#[test]
fn a_small_step_follows_the_linearization() {
    let members = vec![member(0.8, 0.3, 0.2, -0.3), member(0.5, 0.4, 0.1, 0.2)];
    let model = identified(members, 3);
    let linear = model.linearization().unwrap();
    let point = &linear.point;
    let system = model.state_space().unwrap();
    let mut single = Single::new(&*system, 1, &point.state);
    let stepped = [point.inputs[0] + 1e-7];
    let mut state = Matrix::zeros(linear.a.rows(), 1);
    for _ in 0..40 {
        let found = (single.output(&stepped)[0] - point.outputs[0]) / 1e-7;
        let error = found - linear.c.times(&state)[(0, 0)];
        assert!(error.abs() < 4e-3 * steady_gain(&linear), "{error}");
        single.step(&stepped, None);
        state = linear.a.times(&state).plus(1.0, &linear.b);
    }
}

#[test]
fn a_member_that_chatters_at_rest_does_not_speak_for_the_others() {
    let calm = member(0.5, 1.0, 0.0, 0.0);
    let chattering = member(0.5, 1.0, 0.0, -1.7);
    let model = identified(vec![chattering, calm.clone(), calm], 0);
    let linear = model.linearization().unwrap();
    assert!((linear.a.spectral_radius().unwrap() - 0.5).abs() < 1e-9);
    assert!((steady_gain(&linear) / 2e5 - 1.0).abs() < 1e-9);
}
