//! The methods beyond least squares, each on the case that it is for.

use std::sync::Arc;

use koopflow::numerics::evaluate::{Evaluation, Rollout};
use koopflow::numerics::fit::{Fit, Method, Unidentifiable};
use koopflow::numerics::systems::Simulation;
use koopflow::numerics::{Data, Design, Layout, LiftOptions, Matrix, Model};
use koopflow::param::Each;
use rand::RngExt;

use crate::support::*;

const MULTISTEP: Method = Method::Multistep {
    horizon: None,
    iterations: 50,
};

#[test]
fn total_least_squares_and_multistep_remove_the_bias_of_sensor_noise() {
    let data = noisy(&["0.9 * x1 + u1"], 20_000, 0.5);
    let pole = |method| fit(&LiftOptions::default(), &data, method, 0.0).1.a[(0, 0)];
    // Least squares shrinks the pole by the signal's share of the measured variance.
    let signal = 1.0 / 3.0 / (1.0 - 0.81);
    assert_near(
        &[pole(Method::Ridge), pole(Method::Tls), pole(MULTISTEP)],
        &[0.9 * signal / (signal + 0.25), 0.9, 0.9],
        0.01,
    );
}

#[test]
fn truncation_finds_the_rank_of_noisy_sensors() {
    let random = &mut random(2);
    let mut entry = |k: usize, j: usize| {
        (0.3 * k as f64 + j as f64).sin() + rand::RngExt::random_range(random, -0.01..0.01)
    };
    let data = Data::from_episodes(
        Layout::numbered(12, 0),
        &[Matrix::from_fn(500, 12, &mut entry)],
    )
    .unwrap();
    let (_, summary) = fit(
        &LiftOptions::default(),
        &data,
        Method::Truncated { rank: None },
        0.0,
    );
    assert_eq!(summary.rank, 2);
    assert_near(
        summary.eigenvalues.row(0),
        &[0.3f64.cos(), 0.3f64.sin()],
        1e-3,
    );
}

fn one_episode(states: usize, rows: Matrix) -> Data {
    Data::from_episodes(Layout::numbered(states, rows.cols() - states), &[rows]).unwrap()
}

fn noisy_duffing(seed: u64) -> Data {
    let plant = Simulation {
        measurement_noise: Each(vec![0.01]),
        ..Simulation::new(DUFFING, 400)
    };
    plant.run(&seed.into()).unwrap()
}

fn error_ahead(model: &Model, data: &Data, steps: usize, rollout: Rollout) -> f64 {
    let evaluation = Evaluation {
        horizons: vec![steps],
        free_run: false,
        rollouts: vec![rollout],
        ..Default::default()
    };
    evaluation.run(model, data, None).unwrap()[0].rmse
}

#[test]
fn truncation_keeps_every_direction_that_predicts() {
    for noise in [0.0, 0.01] {
        let data = noisy(
            &["0.9 * x1 + 0.2 * u1", "0.7 * x2 + 0.3 * x1 + 0.1 * u1"],
            2000,
            noise,
        );
        let (_, summary) = fit(
            &LiftOptions::default(),
            &data,
            Method::Truncated { rank: None },
            0.0,
        );
        assert_eq!(summary.rank, 3, "with noise {noise}");
    }
}

#[test]
fn the_eigenvalues_of_a_truncated_delay_model_sum_to_its_trace() {
    let data = noisy(&["0.9 * x1 + 0.2 * u1"], 2000, 0.01);
    for delays in 1..6 {
        let options = LiftOptions {
            delays,
            ..Default::default()
        };
        let rank = Some(2 * delays + 2);
        let (_, summary) = fit(&options, &data, Method::Truncated { rank }, 0.0);
        let sum: f64 = summary.eigenvalues.iter_rows().map(|value| value[0]).sum();
        let trace: f64 = (0..summary.a.rows()).map(|i| summary.a[(i, i)]).sum();
        assert_near(&[sum], &[trace], 1e-10);
    }
}

#[test]
fn truncation_takes_fewer_snapshots_than_states() {
    let random = &mut random(0);
    for noise in [0.0, 1e-4] {
        let snapshots = Matrix::from_fn(30, 80, |k, j| {
            0.98f64.powi(k as i32) * (0.3 * k as f64 + j as f64).cos()
                + noise * random.random_range(-1.0..1.0)
        });
        let data = one_episode(80, snapshots);
        for rank in [Some(2), None] {
            let (_, summary) = fit(
                &LiftOptions::default(),
                &data,
                Method::Truncated { rank },
                0.0,
            );
            assert_eq!(summary.rank, 2);
            let wanted = [0.98 * 0.3f64.cos(), 0.98 * 0.3f64.sin()];
            assert_near(summary.eigenvalues.row(0), &wanted, 1e-12 + noise);
        }
    }
}

#[test]
fn truncation_takes_wide_noisy_data_with_an_input() {
    let random = &mut random(0);
    let mut state = 0.0;
    let mut rows = Vec::new();
    for _ in 0..30 {
        let input = random.random_range(-1.0..1.0);
        let sensor = |j: usize| (1.0 + j as f64) * (state + random.random_range(-1e-4..1e-4));
        rows.push((0..50).map(sensor).chain([input]).collect::<Vec<_>>());
        state = 0.8 * state + input;
    }
    let data = one_episode(50, Matrix::from_rows(&rows).unwrap());
    let (_, summary) = fit(
        &LiftOptions::default(),
        &data,
        Method::Truncated { rank: None },
        0.0,
    );
    assert_near(
        &[summary.spectral_radius, summary.b[(0, 0)]],
        &[0.8, 1.0],
        1e-3,
    );
}

#[test]
fn stable_meets_its_limit_and_leaves_a_stable_fit_alone() {
    for seed in 0..8 {
        let options = LiftOptions {
            delays: seed as usize % 2,
            ..polynomial(2)
        };
        for radius in [0.9, 0.999] {
            let (_, summary) = fit(
                &options,
                &noisy_duffing(seed),
                Method::Stable { radius },
                0.0,
            );
            assert!(summary.spectral_radius <= radius);
        }
    }
    let data = noisy(&["0.5 * x1 + u1"], 200, 0.1);
    let [plain, stable] = [Method::Ridge, Method::Stable { radius: 0.9 }]
        .map(|method| fit(&LiftOptions::default(), &data, method, 0.0).1.a);
    assert_eq!(plain, stable);
}

/// Only then does the radius of `a` say anything of a `relift` rollout.
#[test]
fn stable_keeps_the_delay_line_exact() {
    let data = noisy_duffing(0);
    for (radius, ridge, scale) in [(0.9, 0.0, false), (0.2, 0.0, true), (0.95, 10.0, false)] {
        let options = LiftOptions {
            delays: 8,
            scale,
            ..Default::default()
        };
        let (model, summary) = fit(&options, &data, Method::Stable { radius }, ridge);
        assert!(summary.spectral_radius <= radius);
        let errors = [Rollout::Relift, Rollout::Lifted]
            .map(|rollout| error_ahead(&model, &data, 30, rollout));
        assert_near(&[errors[0] / errors[1]], &[1.0], 1e-8);
    }
}

#[test]
fn stable_says_how_far_it_pulled_a_pole_in() {
    let data = noisy(&["1.05 * x1 + u1"], 60, 0.0);
    let (_, summary) = fit(
        &LiftOptions::default(),
        &data,
        Method::Stable { radius: 0.99 },
        0.0,
    );
    assert_near(&[summary.unconstrained_radius.unwrap()], &[1.05], 1e-10);
}

#[test]
fn multistep_cuts_the_free_run_error_under_sensor_noise() {
    for seed in 0..8 {
        let data = noisy_duffing(seed);
        // Without a delay a run starts from one noisy reading, whose error no fit can remove.
        for (delays, share) in [(1, 0.5), (0, 0.8)] {
            let options = LiftOptions {
                delays,
                ..polynomial(2)
            };
            let [plain, tuned] = [Method::Ridge, MULTISTEP]
                .map(|method| free_run(&fit(&options, &data, method, 0.0).0, &data));
            assert!(
                tuned < share * plain,
                "seed {seed}, {delays} delays: {tuned} against {plain}"
            );
        }
    }
}

#[test]
fn multistep_runs_freely_at_the_noise_floor_where_ridge_does_not() {
    let data = noisy(&["0.98 * x1 + 0.2 * u1"], 5000, 0.2);
    let [plain, tuned] = [Method::Ridge, MULTISTEP]
        .map(|method| free_run(&fit(&LiftOptions::default(), &data, method, 0.0).0, &data));
    assert!(tuned < 0.21 && plain > 0.35, "{tuned} against {plain}");
}

#[test]
fn multistep_fits_its_offset() {
    // A wild last reading moves the mean successor, through which least squares must pass.
    // The rollout that fits all the other rows has the pole 0.9 and the offset 0.1.
    let rise = |k: usize, _| 1.0 - 0.9f64.powi(k as i32) + if k == 400 { 1.0 } else { 0.0 };
    let data = one_episode(1, Matrix::from_fn(401, 1, rise));
    let (_, summary) = fit(&LiftOptions::default(), &data, MULTISTEP, 0.0);
    assert_near(&[summary.a[(0, 0)], summary.offset[0]], &[0.9, 0.1], 0.005);
}

#[test]
fn multistep_fits_an_unstable_plant_over_a_short_horizon() {
    let random = &mut random(0);
    let mut state = 0.0;
    let mut rows = Vec::new();
    for _ in 0..3000 {
        let input = -0.5 * state + random.random_range(-1.0..1.0);
        rows.push([state + random.random_range(-0.1..0.1), input]);
        state = 1.2 * state + input;
    }
    let data = one_episode(1, Matrix::from_rows(&rows).unwrap());
    let short = Method::Multistep {
        horizon: Some(5),
        iterations: 50,
    };
    let (plain, _) = fit(&LiftOptions::default(), &data, Method::Ridge, 0.0);
    let (tuned, summary) = fit(&LiftOptions::default(), &data, short, 0.0);
    assert_near(&[summary.a[(0, 0)], summary.b[(0, 0)]], &[1.2, 1.0], 0.02);
    let [plain, tuned] = [plain, tuned].map(|model| error_ahead(&model, &data, 5, Rollout::Relift));
    assert!(tuned < plain, "{tuned} against {plain}");
}

/// The row of x1^2 is the least-squares fit of the model's own next x1, squared.
#[test]
fn after_multistep_the_rows_of_a_are_one_model() {
    let data = noisy(&["0.9 * x1 + 0.2 * u1"], 500, 0.1);
    let (_, summary) = fit(&polynomial(2), &data, MULTISTEP, 0.0);
    let [states, inputs] = [0, 1].map(|column| data.values(column, &data.pieces()[0]));
    let mut overlaps = [0.0; 4];
    for (&x, &u) in states.iter().zip(inputs).take(500) {
        let next = |i: usize| {
            summary.a[(i, 0)] * x
                + summary.a[(i, 1)] * x * x
                + summary.b[(i, 0)] * u
                + summary.offset[i]
        };
        for (overlap, regressor) in overlaps.iter_mut().zip([1.0, x, x * x, u]) {
            *overlap += regressor * (next(1) - next(0).powi(2));
        }
    }
    assert_near(&overlaps, &[0.0; 4], 1e-10);
}

#[test]
fn a_stored_design_with_nothing_active_still_fits() {
    let data = one_episode(2, Matrix::from_fn(20, 3, |_, j| j as f64));
    let lift = Arc::new(LiftOptions::default().learn(&data).unwrap());
    let stored = postcard::to_vec(&Design::of(&lift, &data).unwrap()).unwrap();
    let design: Design = postcard::from_bytes(&stored).unwrap();
    let truncated = Method::Truncated { rank: None };
    for method in [
        Method::Ridge,
        truncated,
        Method::Tls,
        Method::Stable { radius: 0.9 },
        MULTISTEP,
    ] {
        let fit = Fit {
            method,
            ridge: 0.0,
            unidentifiable: Unidentifiable::Allow,
        };
        assert_eq!(
            fit.run(&design, &lift, Some(&data)).unwrap().1.offset,
            [0.0, 1.0]
        );
    }
}
