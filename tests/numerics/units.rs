//! Rescaling and shifting columns changes no prediction, rank, verdict or eigenvalue.

use koopflow::numerics::evaluate::Evaluation;
use koopflow::numerics::fit::Method;
use koopflow::numerics::{Data, Layout, LiftOptions, Matrix, spectrum};
use rand::RngExt;
use serde_json::{Value, json};

use crate::support::*;

/// For each column: its zero and its unit.
type Units = [[f64; 2]; 3];
const PLAIN: Units = [[0.0, 1.0]; 3];

/// Two states of a mildly cubic plant, then its input.
fn plant(units: Units, inputs: usize) -> Data {
    let random = &mut random(0);
    let mut rows = Vec::new();
    let [mut a, mut b, mut u] = [0.0f64; 3];
    for k in 0..600 {
        if k % 5 == 0 {
            u = random.random_range(-1.0..1.0);
        }
        rows.push(
            [a, b]
                .map(|x| x + random.random_range(-0.02..0.02))
                .into_iter()
                .chain([u])
                .collect::<Vec<_>>(),
        );
        b = 0.7 * b + 0.1 * a.powi(3) + 0.2 * u;
        a = 0.9 * a + 0.2 * u;
    }
    let rows = Matrix::from_fn(rows.len(), 2 + inputs, |k, j| {
        units[j][0] + units[j][1] * rows[k][j]
    });
    Data::from_episodes(Layout::numbered(2, inputs), &[rows]).unwrap()
}

/// Units over eighteen decades, with zeros up to `shift` of them away.
fn random_units(seed: u64, shift: f64) -> Units {
    let random = &mut random(seed);
    PLAIN.map(|_| {
        let unit = 10f64.powf(random.random_range(-9.0..9.0));
        [unit * shift * random.random_range(-1.0..1.0), unit]
    })
}

/// The rank, the leading eigenvalues' moduli from `fit` and `spectrum`, and the errors in plain units.
fn outcome(
    options: &LiftOptions,
    method: &Method,
    ridge: f64,
    units: Units,
    inputs: usize,
) -> Vec<f64> {
    let data = plant(units, inputs);
    let (model, summary) = fit(options, &data, method.clone(), ridge);
    let mut figures = vec![summary.rank as f64];
    figures.extend(
        summary
            .eigenvalues
            .iter_rows()
            .take(2)
            .map(|value| value[0].hypot(value[1])),
    );
    for mode in spectrum::modes(&model, &data).unwrap().iter().take(2) {
        figures.push(mode.modulus);
    }
    let has_states = summary.one_step_state_rmse.is_some();
    let evaluation = Evaluation {
        horizons: vec![1, 20],
        free_run: false,
        ..Default::default()
    };
    for score in evaluation.run(&model, &data, None).unwrap() {
        for (j, error) in score.rmse_by_state.iter().enumerate() {
            figures.push(if has_states {
                error / units[j][1]
            } else {
                *error
            });
        }
    }
    figures
}

#[track_caller]
fn assert_invariant(lift: &Value, methods: &[(Value, f64)], shift: f64, inputs: usize) {
    let options: LiftOptions = parsed(lift.clone());
    for (seed, (method, ridge)) in methods.iter().enumerate() {
        let method: Method = parsed(method.clone());
        let units = random_units(seed as u64, shift);
        let [plain, moved] =
            [PLAIN, units].map(|units| outcome(&options, &method, *ridge, units, inputs));
        // A search may stop a step sooner or later.
        let tolerance = if method.is_search() { 1e-4 } else { 1e-6 };
        let agrees = plain
            .iter()
            .zip(&moved)
            .all(|(a, b)| a == b || (a - b).abs() <= tolerance);
        assert!(
            agrees,
            "{lift} by {method:?} in {units:?}:\n{plain:?}\n{moved:?}"
        );
    }
}

fn every_method() -> Vec<(Value, f64)> {
    vec![
        (json!("ridge"), 0.0),
        (json!({"stable": {"radius": 0.88}}), 0.0),
        (json!({"multistep": {"horizon": 10}}), 0.0),
        (json!("ridge"), 1.0),
        (json!({"truncated": {}}), 0.0),
        (json!("tls"), 0.0),
    ]
}

#[test]
fn features_that_follow_the_units_give_the_same_model_by_every_method() {
    let cubic = json!({"polynomial": {"degree": 3}});
    for lift in [
        json!({"dictionary": "identity", "delays": 2}),
        json!({"dictionary": cubic, "scale": true}),
        json!({"dictionary": {"rbf": {"count": 6}}}),
        json!({"dictionary": {"rbf": {"count": 6, "shape": "thin-plate"}}, "delays": 1}),
        json!({"dictionary": {"fourier": {"count": 6}}}),
        json!({"dictionary": {"expressions": {"terms": ["zscore(x1)^3", "tanh(zscore(x2))"]}}}),
    ] {
        assert_invariant(&lift, &every_method(), 1000.0, 1);
        let options: LiftOptions = parsed(lift.clone());
        let [plain, moved] = [PLAIN, random_units(9, 1000.0)].map(|units| {
            let data = plant(units, 1);
            certificates(&options.learn(&data).unwrap(), &data)
        });
        assert_eq!(
            [plain.verdict, plain.advice],
            [moved.verdict, moved.advice],
            "{lift}"
        );
        assert_near(&[moved.c_gpe / plain.c_gpe], &[1.0], 1e-6);
    }
}

/// A shift mixes raw products. Only the methods that depend on no more than their span can ignore it.
#[test]
fn raw_products_take_any_scale_and_under_least_squares_a_shift() {
    for dictionary in [
        json!({"polynomial": {"degree": 3}}),
        json!({"bilinear": {}}),
    ] {
        assert_invariant(&json!({"dictionary": dictionary}), &every_method(), 0.0, 1);
    }
    let cubic = json!({"dictionary": {"polynomial": {"degree": 3}}});
    assert_invariant(&cubic, &every_method()[..3], 10.0, 1);
}

#[test]
fn eigenvalues_of_a_cubic_hold_far_from_zero() {
    let radius = |units: Units| {
        fit(&polynomial(3), &plant(units, 1), Method::Ridge, 0.0)
            .1
            .spectral_radius
    };
    for first in [[300.0, 10.0], [101_325.0, 1e4], [293.15, 2.0]] {
        assert_near(
            &[radius([first, PLAIN[1], PLAIN[2]])],
            &[radius(PLAIN)],
            1e-6,
        );
    }
}

/// These measure distance as published, so they need `scale`.
#[test]
fn scaled_simplex_coordinates_take_any_units() {
    let methods =
        [json!("ridge"), json!({"nlms": {}}), json!("class-mean")].map(|method| (method, 0.0));
    for dictionary in [
        json!({"kmeans-hard": {"classes": 5}}),
        json!({"kmeans-distance": {"classes": 5}}),
        json!({"kmeans-rbf": {"classes": 5}}),
        json!({"kahm": {"classes": 5, "omega": 8.0}}),
    ] {
        assert_invariant(
            &json!({"dictionary": dictionary, "scale": true}),
            &methods,
            1000.0,
            0,
        );
    }
}
