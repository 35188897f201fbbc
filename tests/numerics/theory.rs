//! The first paper's identities and inequalities.

use koopflow::numerics::fit::Method;
use koopflow::numerics::systems::{Input, Simulation, Start, System};
use koopflow::numerics::{Data, Layout, LiftOptions, Matrix};
use koopflow::param::Each;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::support::*;

/// The active columns of `rows`, centered and of unit variance.
fn standardized(rows: &[Vec<f64>]) -> Matrix {
    let (n, width) = (rows.len() as f64, rows[0].len());
    let means: Vec<f64> = (0..width)
        .map(|j| rows.iter().map(|row| row[j]).sum::<f64>() / n)
        .collect();
    let scale = |j: usize| {
        (rows
            .iter()
            .map(|row| (row[j] - means[j]).powi(2))
            .sum::<f64>()
            / n)
            .sqrt()
    };
    let scales: Vec<f64> = (0..width).map(scale).collect();
    Matrix::from_fn(rows.len(), width, |i, j| {
        (rows[i][j] - means[j]) / scales[j]
    })
}

#[test]
fn the_layers_are_ordered_and_sigma_min_is_the_data_s() {
    for seed in 0..30 {
        // Both the Gram route and the QR route occur among these.
        let (data, degree) = (
            duffing(100 + 170 * seed as usize, seed),
            2 + seed as usize % 5,
        );
        let lift = polynomial(degree).learn(&data).unwrap();
        let (found, piece) = (certificates(&lift, &data), &data.pieces()[0]);
        assert!(found.c_reg <= found.c_lift * (1.0 + 1e-7) && found.c_lift <= found.c_state);
        assert!(found.schur_bound.unwrap() <= found.c_reg && found.c_reg <= found.c_input.unwrap());

        let features = lift
            .transform(&Matrix::from_fn(found.samples, 2, |k, j| {
                data.values(j, piece)[k]
            }))
            .unwrap();
        let rows: Vec<Vec<f64>> = features
            .iter_rows()
            .zip(data.values(2, piece))
            .map(|(row, &u)| [row, &[u]].concat())
            .collect();
        let least = *standardized(&rows)
            .singular_values()
            .unwrap()
            .last()
            .unwrap();
        let tolerance = 1e-7 * least + 1e-12;
        assert_near(
            &[found.sigma_min, (found.samples as f64 * found.c_reg).sqrt()],
            &[least; 2],
            tolerance,
        );
    }
}

/// Equations 22 and 23 hold for a fixed design under fresh noise.
#[test]
fn the_error_bounds_cover_the_coefficients_error() {
    let random = &mut random(1);
    let mut normal = || random.sample::<f64, _>(StandardNormal);
    let mut row = || {
        let [a, b, c] = [normal(), normal(), normal()];
        vec![a, 0.9 * a + 0.3 * b, c]
    };
    let design = standardized(&(0..300).map(|_| row()).collect::<Vec<_>>());
    let truth = [[0.5, 0.2, 1.0], [-0.3, 0.8, 0.0]];
    for ridge in [0.0, 30.0] {
        let (mut squares, mut variance_bounds, mut within_two_errors) = (0.0, 0.0, 0);
        for _ in 0..200 {
            let mut pair = |now: &[f64]| {
                let next = truth.map(|gains| {
                    gains.iter().zip(now).map(|(k, x)| k * x).sum::<f64>() + 0.1 * normal()
                });
                Matrix::from_rows(&[now, &[next[0], next[1], 0.0]]).unwrap()
            };
            let data = Data::from_episodes(
                Layout::numbered(2, 1),
                &design.iter_rows().map(&mut pair).collect::<Vec<_>>(),
            )
            .unwrap();
            let (_, found) = fit(&LiftOptions::default(), &data, Method::Ridge, ridge);
            let errors = (0..2)
                .flat_map(|i| [found.a[(i, 0)], found.a[(i, 1)], found.b[(i, 0)]])
                .zip(truth.as_flattened());
            let square: f64 = errors.map(|(found, truth)| (found - truth).powi(2)).sum();
            assert!(square.sqrt() <= found.ridge_bound.unwrap());
            (squares, variance_bounds) = (
                squares + square,
                variance_bounds + found.variance_bound.unwrap(),
            );
            within_two_errors += usize::from(
                (found.b[(0, 0)] - 1.0).abs() <= 1.96 * found.b_stderr.unwrap()[(0, 0)],
            );
        }
        if ridge == 0.0 {
            assert!(squares <= variance_bounds && variance_bounds <= 4.0 * squares);
            assert!(
                (180..=198).contains(&within_two_errors),
                "{within_two_errors}"
            );
        }
    }
}

#[test]
fn rk4_follows_a_closed_form() {
    let forced = System::Ode(equations(&["x2", "-x1", "cos(t)"]));
    let start = Some(Start::Point(Each(vec![1.0, 0.0, 0.0])));
    let data = Simulation {
        start,
        ..Simulation::new(forced, 300)
    }
    .run(&0.into())
    .unwrap();
    let last = [0, 1, 2].map(|j| data.values(j, &data.pieces()[0])[300]);
    assert_near(&last, &[3f64.cos(), -3f64.sin(), 3f64.sin()], 1e-9);
}

#[test]
fn an_episode_does_not_depend_on_how_many_there_are() {
    let inputs = [
        Input::Random {
            hold: 3,
            amplitude: None,
        },
        Input::Prbs {
            hold: 3,
            amplitude: None,
        },
        Input::Multisine {
            frequencies: vec![],
            amplitude: None,
        },
        Input::Chirp {
            from: None,
            to: None,
            amplitude: None,
        },
    ];
    for input in inputs {
        let noisy = Simulation {
            input: Some(input),
            process_noise: Each(vec![0.01]),
            measurement_noise: Each(vec![0.01]),
            ..Simulation::new(DUFFING, 200)
        };
        let [few, many] = [2, 50].map(|episodes| {
            Simulation {
                episodes,
                ..noisy.clone()
            }
            .run(&7.into())
            .unwrap()
        });
        (0..3).for_each(|j| {
            assert_eq!(
                few.values(j, &few.pieces()[1]),
                many.values(j, &many.pieces()[1])
            )
        });
        let peak = few
            .values(2, &few.pieces()[0])
            .iter()
            .fold(0.0, |most: f64, u| most.max(u.abs()));
        assert!((2.8..=3.0).contains(&peak));
    }
}

#[test]
fn advice_names_what_can_be_changed() {
    let advice = |disturbances: usize, hold: usize, delays: usize| {
        let slow = Simulation {
            input: Some(Input::Prbs {
                hold,
                amplitude: None,
            }),
            process_noise: Each(vec![0.1]),
            ..map(&["0.5 * x1 + 0.01 * u1"], 4000)
        };
        let mut data = slow.run(&0.into()).unwrap();
        data.layout = Layout {
            disturbances,
            ..Layout::numbered(1, 1)
        }
        .into();
        certificates(
            &LiftOptions {
                delays,
                ..Default::default()
            }
            .learn(&data)
            .unwrap(),
            &data,
        )
        .advice
    };
    assert!(advice(0, 1, 1).starts_with("Every direction"));
    assert!(advice(0, 200, 1).contains("add faster or larger independent variation"));
    assert!(advice(1, 200, 1).starts_with("The disturbance u1"));
}
