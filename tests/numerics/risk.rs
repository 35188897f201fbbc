//! Each bound covers a known optimum at its stated rate.

use koopflow::numerics::dictionary::{Dictionary, Table};
use koopflow::numerics::fit::Method;
use koopflow::numerics::risk::{Bound, Certificate, DeclaredLimits, Joint, Risk, Subject};
use koopflow::numerics::systems::{Simulation, System};
use koopflow::numerics::{Bounds, Data, Layout, LiftOptions, Matrix, simplex};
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

/// Pairs whose next class is the second with the chance `(1 + v) / 2`, for `v` uniform in [-1, 1].
/// The input column is `offset + unit * v`.
fn driven_pairs(episodes: usize, seed: u64, [offset, unit]: [f64; 2]) -> Data {
    let random = &mut random(seed);
    let mut pair = |_| {
        let v = random.random_range(-1.0..1.0);
        let now = f64::from(random.random_range(0..4));
        let next = 2.0 * f64::from(random.random_bool((1.0 + v) / 2.0));
        Matrix::from_rows(&[[now, offset + unit * v], [next, offset]]).unwrap()
    };
    let pairs: Vec<Matrix> = (0..episodes).map(&mut pair).collect();
    let mut data = Data::from_episodes(Layout::numbered(1, 1), &pairs).unwrap();
    data.independent = true;
    data
}

fn within(limits: [f64; 2]) -> Risk {
    Risk {
        kappa: formulas(&["1"]),
        bounds: vec![Bound::Erm, Bound::Kl],
        delta: DELTA,
        joint: Joint::Statements(false),
        limits: Some(DeclaredLimits {
            inputs: Bounds::All(limits.to_vec()),
        }),
        ..Default::default()
    }
}

#[test]
fn with_inputs_both_bounds_cover() {
    let training = driven_pairs(200, 999, [0.0, 1.0]);
    let (model, _) = fit(&two_classes(1.0).0, &training, Method::Ridge, 0.0);
    let certify = |seed| {
        let data = driven_pairs(1500, seed, [0.0, 1.0]);
        let risk = within([-1.0, 1.0]);
        risk.run(Subject::Model(&model), &data, 1).unwrap()
    };
    // The best predictor is the chance itself, of norm 1. Its mean squared error is that of
    // (1 - v^2) / 2, and the model adds twice the mean square by which it misses the chance.
    let optimum = 1.0 / 3.0;
    let misses = [0, 1].map(|class| (model.a()[(1, class)] - 0.5).powi(2));
    let excess = misses[0] + misses[1] + 2.0 * (model.b()[(1, 0)] - 0.5).powi(2) / 3.0;
    let all: Vec<Vec<Certificate>> = (0..REPLICATES).map(certify).collect();
    assert_covers(f64::sqrt(optimum), |seed| all[seed as usize].clone());
    let truth = f64::sqrt(optimum + excess);
    let uppers: Vec<f64> = all.iter().filter_map(|found| found[0].upper).collect();
    let too_low = uppers.iter().filter(|&&upper| upper < truth).count();
    assert!(too_low as f64 <= DELTA * REPLICATES as f64);
    assert!(uppers.len() == all.len() && uppers.iter().all(|&upper| upper < 1.2 * truth));
}

#[test]
fn inputs_need_true_limits_in_any_unit() {
    let certify = |risk: &Risk, unit: [f64; 2]| {
        let training = driven_pairs(200, 999, unit);
        let (model, _) = fit(&two_classes(1.0).0, &training, Method::Ridge, 0.0);
        risk.run(Subject::Model(&model), &driven_pairs(500, 0, unit), 1)
    };
    let figures = |limits: [f64; 2], unit: [f64; 2]| {
        let mut risk = within(limits);
        risk.kappa = formulas(&["fitted"]);
        let found = certify(&risk, unit).unwrap().remove(1);
        [found.kappa, found.lower, found.upper.unwrap()]
    };
    let plain = figures([-1.0, 1.0], [0.0, 1.0]);
    assert_near(&figures([9e4, 11e4], [1e5, 1e4]), &plain, 1e-6);

    let structural = Risk {
        bounds: vec![Bound::Label],
        ..within([-1.0, 1.0])
    };
    for (risk, cause) in [
        (Risk::default(), "declare their range"),
        (within([-0.5, 1.0]), "beyond its declared limits"),
        (within([-1.0, f64::INFINITY]), "finite limits"),
        (structural, "`label` does not hold"),
    ] {
        let refusal = certify(&risk, [0.0, 1.0]).unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}

#[test]
fn too_few_episodes_say_how_many_would_do() {
    let erm = |episodes| certify(1.0, "1", &[Bound::Erm], &pairs(&[0, 2, 0, 0], episodes, 0));
    let few = &erm(100)[0];
    // Hoeffding's margin must fall to three quarters of the floor.
    let margin = 0.75 * few.empirical_floor.unwrap() / 4.0;
    let exact = (1.0 / DELTA).ln() / (2.0 * margin * margin);
    let needed = few.episodes_needed.unwrap() as f64;
    assert!(few.lower == 0.0 && (exact..1.1 * exact).contains(&needed));
    assert_eq!(erm(4000)[0].episodes_needed, None);
}
