//! Each bound covers a known optimum at its stated rate.

use koopflow::numerics::dictionary::{Dictionary, Table};
use koopflow::numerics::fit::Method;
use koopflow::numerics::risk::{Bound, Certificate, Joint, Risk, Subject};
use koopflow::numerics::systems::{Simulation, System};
use koopflow::numerics::{Data, Layout, LiftOptions, Matrix, simplex};
use rand::RngExt;

use crate::support::*;

const ALL: [Bound; 5] = [
    Bound::Label,
    Bound::Centered,
    Bound::Prototype,
    Bound::Erm,
    Bound::Kl,
];
const DELTA: f64 = 0.2;
const REPLICATES: u64 = 200;

fn two_classes(p: f64) -> (LiftOptions, Matrix) {
    let (first, second) = ([p, 1.0 - p], [1.0 - p, p]);
    let table = Table {
        coordinates: Matrix::from_rows(&[first, first, second, second]).unwrap(),
        classes: vec![0, 0, 1, 1],
    };
    (
        LiftOptions {
            dictionary: Dictionary::Table(table),
            ..Default::default()
        },
        Matrix::from_rows(&[first, second]).unwrap(),
    )
}

fn pairs(next: &[usize], episodes: usize, seed: u64) -> Data {
    Simulation {
        episodes,
        ..Simulation::new(
            System::Chain {
                next: next.to_vec(),
            },
            1,
        )
    }
    .run(&seed.into())
    .unwrap()
}

fn certify(p: f64, kappa: &str, bounds: &[Bound], data: &Data) -> Vec<Certificate> {
    let (options, prototypes) = two_classes(p);
    let joint = Joint::Statements(false);
    let risk = Risk {
        kappa: formulas(&[kappa]),
        bounds: bounds.to_vec(),
        delta: DELTA,
        joint,
        ..Default::default()
    };
    risk.run(
        Subject::Coordinates(&options.learn(data).unwrap(), Some(&prototypes)),
        data,
        1,
    )
    .unwrap()
}

/// No bound exceeds `optimum` more often than delta allows, and `kl`, which comes last, is not vacuous.
#[track_caller]
fn assert_covers(optimum: f64, replicate: impl Fn(u64) -> Vec<Certificate>) {
    let all: Vec<Vec<Certificate>> = (0..REPLICATES).map(replicate).collect();
    for (k, first) in all[0].iter().enumerate() {
        let misses = all.iter().filter(|found| found[k].lower > optimum).count();
        assert!(
            misses as f64 <= DELTA * REPLICATES as f64,
            "{} missed {misses} times",
            first.bound
        );
    }
    let mean = all
        .iter()
        .map(|found| found[found.len() - 1].lower)
        .sum::<f64>()
        / REPLICATES as f64;
    assert!(
        mean >= 0.8 * optimum,
        "kl averages {mean} against {optimum}"
    );
}

#[test]
fn conflicting_successors() {
    for p in [0.9, 1.0] {
        assert_covers(p - 0.5, |seed| {
            certify(p, "sqrt(2)", &ALL, &pairs(&[0, 2, 0, 0], 4096, seed))
        });
    }
}

#[test]
fn a_norm_limit_that_binds() {
    // Each vertex stays where it is, so the best predictor is kappa times the identity.
    for (kappa, optimum) in [("0", 1.0), ("0.4", 0.6)] {
        assert_covers(optimum, |seed| {
            certify(1.0, kappa, &ALL, &pairs(&[0, 1, 2, 3], 1024, seed))
        });
    }
    let floor = certify(1.0, "0.4", &[Bound::Kl], &pairs(&[0, 1, 2, 3], 1024, 0))[0]
        .empirical_floor
        .unwrap();
    assert!((0.36 - 1e-6..=0.36 + 1e-12).contains(&floor));
}

#[test]
fn dependent_episodes_of_unequal_length() {
    // Half the episodes stay in state 0 for long; the others leave state 1 for the other class at once. By
    // episode the two fates are equally likely, so the optimum is sqrt(1/2); by transition they are not.
    let episodes = |seed: u64| {
        let random = &mut random(seed);
        let mut episode = |_| match random.random_range(0..40) {
            length @ 2..22 => Matrix::zeros(length, 1),
            _ => Matrix::from_rows(&[[1.0], [2.0]]).unwrap(),
        };
        let mut data = Data::from_episodes(
            Layout::numbered(1, 0),
            &(0..400).map(&mut episode).collect::<Vec<_>>(),
        )
        .unwrap();
        data.independent = true;
        data
    };
    let bounds = [Bound::Label, Bound::Prototype, Bound::Erm, Bound::Kl];
    assert_covers(0.5f64.sqrt(), |seed| {
        certify(1.0, "1", &bounds, &episodes(seed))
    });
    assert_eq!(certify(1.0, "1", &bounds, &episodes(0))[0].units, 400);
}

#[test]
fn the_upper_bound_covers_the_model_s_error_and_decides_with_the_lower() {
    let (model, _) = fit(
        &two_classes(1.0).0,
        &pairs(&[0, 2, 0, 0], 100_000, 999),
        Method::ClassMean,
        0.0,
    );
    let certify = |tolerance: f64, seed: u64| {
        let risk = Risk {
            delta: DELTA,
            tolerance: Some(tolerance),
            ..Default::default()
        };
        risk.run(Subject::Model(&model), &pairs(&[0, 2, 0, 0], 2048, seed), 1)
            .unwrap()
            .remove(0)
    };
    let truth = (0.25 + (model.a()[(0, 0)] - 0.5).powi(2)).sqrt();
    let misses = (0..REPLICATES)
        .filter(|&seed| certify(0.0, seed).upper.unwrap() < truth)
        .count();
    assert!(misses as f64 <= DELTA / 2.0 * REPLICATES as f64);
    assert_eq!(
        [0.4, 0.5, 0.6].map(|tolerance| certify(tolerance, 0).verdict.unwrap()),
        ["excluded", "inconclusive", "attained"]
    );
    let found = certify(0.0, 0);
    let parts = [
        found.successor_variation,
        found.assignment_error,
        found.matrix_error,
    ]
    .map(Option::unwrap);
    assert_near(&parts, &[found.vector_rmse.unwrap(), 0.0, 0.0], 1e-7);
}

#[test]
fn projection_finds_the_nearest_point_of_the_simplex() {
    let mut point = [1.0, 0.5, -1.0, 0.1];
    simplex::project(&mut point);
    assert_near(&point, &[0.75, 0.25, 0.0, 0.0], 1e-15);
}
