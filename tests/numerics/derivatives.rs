//! Dictionaries' derivatives against central differences, and what formulas see.

use koopflow::numerics::dictionary::{Dictionary, Expressions};
use koopflow::numerics::{Data, Layout, Lift, LiftOptions, Matrix};
use serde_json::json;

use crate::support::*;

fn terms(sources: &[&str]) -> Dictionary {
    Dictionary::Expressions(Expressions {
        terms: formulas(sources),
    })
}

fn features(lift: &Lift, z: &[f64]) -> Vec<f64> {
    let point = Matrix::from_rows(&[z]).unwrap();
    lift.transform(&point).unwrap().values().to_vec()
}

#[test]
fn every_jacobian_agrees_with_central_differences() {
    let every_function = terms(&[
        "x1 * x2 - x1 / x2 + -x2^3 + x2^x1 + x2^1.5",
        "if(x1 > 0, x1^2, sqrt(-x1)) + if(x1 < 0, log(-x1), 3 * x2) + (x1 < x2 && x2 != 0)",
        "clip(x1, 0, 1) + clip(x1, x2, 2) + 2 * clip(x2, 0, x1)",
        "min(x1, x2) + 2 * max(x1, x2) + mod(5 * x2, x1) + abs(x1 - x2) + sqrt(max(-x1, 0))",
        "sign(x1) + floor(x1) + ceil(x1) + round(x1) * x2",
        "sqrt(x1) + exp(x2) + log(x1) + log10(x2) + sin(x1) + cos(x2) + tan(x1)",
        "asin(x1) + acos(x2) + atan(x1 * x2) + atan2(x1, x2)",
        "sinh(x1) + cosh(x2) + tanh(zscore(x1[-1]) * u1[-1])",
    ]);
    let dictionary = Dictionary::Joined(vec![
        polynomial(3).dictionary,
        parsed(json!({"rbf": {"count": 4}})),
        parsed(json!({"rbf": {"count": 4, "shape": "thin-plate"}})),
        parsed(json!({"fourier": {"count": 4}})),
        every_function,
    ]);
    let z = [0.3, 0.7, -0.2, 0.4, 0.5];
    for scale in [false, true] {
        let options = LiftOptions {
            dictionary: dictionary.clone(),
            delays: 1,
            scale,
            ..Default::default()
        };
        let lift = options.learn(&duffing(500, 0)).unwrap();
        let jacobian = lift.jacobian(&z);
        for j in 0..z.len() {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = z;
                moved[j] += step;
                features(&lift, &moved)
            });
            for (i, name) in lift.names()[..lift.features()].iter().enumerate() {
                let wanted = (above[i] - below[i]) / 2e-6;
                let error = (jacobian[(i, j)] - wanted).abs();
                assert!(error < 1e-6 * (1.0 + wanted.abs()), "{name} by entry {j}");
            }
        }
    }
}

#[test]
fn formulas_see_raw_values_and_z_scores_whatever_the_scaling() {
    // The current states are 0 and 6: mean 3, standard deviation 3.
    let rows = Matrix::from_rows(&[[0.0], [6.0], [1.0]]).unwrap();
    let data = Data::from_episodes(Layout::numbered(1, 0), &[rows]).unwrap();
    for scale in [false, true] {
        let options = LiftOptions {
            dictionary: terms(&["sqrt(x1)", "zscore(x1)^3", "zscore(x1)"]),
            scale,
            ..Default::default()
        };
        let lift = options.learn(&data).unwrap();
        assert_eq!(lift.names(), ["x1", "sqrt(x1)", "zscore(x1)^3"]);
        assert_eq!(features(&lift, &[9.0])[1..], [3.0, 8.0]);
        assert_eq!(features(&lift, &[0.0])[1..], [0.0, -1.0]);
    }
}

#[test]
fn stored_maps_without_the_newer_fields_read_z_scores() {
    let mut stored = json!(polynomial(1).learn(&duffing(9, 0)).unwrap());
    stored["scaling"] = json!([[1.0, 2.0], [0.0, 1.0]]);
    stored["maps"] = json!([
        {"expressions": {"terms": ["x1^2"], "variables": ["x1", "x2"]}},
        {"rbf": {"shape": "gaussian", "width": 3.0, "centers": [[0.0, 0.0]]}},
    ]);
    let lift: Lift = parsed(stored);
    let wanted = [3.0, 0.0, 9.0, (-0.5f64).exp()];
    assert_near(&features(&lift, &[7.0, 0.0]), &wanted, 1e-15);
    assert_near(lift.jacobian(&[7.0, 0.0]).row(2), &[3.0, 0.0], 1e-15);
}
