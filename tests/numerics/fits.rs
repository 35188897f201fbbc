//! Dictionaries and least squares, on systems whose models are known.

use koopflow::numerics::dictionary::{
    Centers, Dictionary, Distance, Expressions, Fourier, Rbf, Shape,
};
use koopflow::numerics::evaluate::{Evaluation, Rollout};
use koopflow::numerics::fit::Method;
use koopflow::numerics::systems::{Input, Simulation};
use koopflow::numerics::{Data, Layout, LiftOptions, Matrix, spectrum};
use koopflow::param::Each;

use crate::support::*;

fn of(dictionary: Dictionary) -> LiftOptions {
    LiftOptions {
        dictionary,
        ..Default::default()
    }
}

#[test]
fn a_linear_system_is_recovered_from_episodes_of_any_length() {
    let system = [
        "0.9 * x1 + 0.2 * x2 + u1 + 3",
        "-0.2 * x1 + 0.7 * x2 - 2 * u2",
    ];
    for (steps, episodes) in [
        (1, 700),
        (2, 300),
        (381, 3),
        (382, 3),
        (383, 3),
        (20_000, 1),
    ] {
        let data = Simulation {
            episodes,
            ..map(&system, steps)
        }
        .run(&0.into())
        .unwrap();
        let (model, _) = fit(&LiftOptions::default(), &data, Method::Ridge, 0.0);
        let found = [
            model.a().values(),
            model.b().values(),
            &model.lifted().unwrap().offset,
        ]
        .concat();
        assert_near(
            &found,
            &[0.9, 0.2, -0.2, 0.7, 1.0, 0.0, 0.0, -2.0, 3.0, 0.0],
            1e-11,
        );
    }
}

#[test]
fn the_one_step_error_of_the_moments_is_that_of_the_rollouts() {
    for (steps, episodes) in [
        (1, 5000),
        (2, 2500),
        (7, 900),
        (381, 11),
        (382, 11),
        (383, 11),
        (6000, 1),
    ] {
        let system = Simulation {
            episodes,
            process_noise: Each(vec![0.3]),
            ..map(&["sin(x2) + u1", "0.5 * x1"], steps)
        };
        let data = system.run(&0.into()).unwrap();
        let (model, summary) = fit(&polynomial(3), &data, Method::Ridge, 0.0);
        let direct = Evaluation::default().run(&model, &data, None).unwrap()[0].rmse;
        assert_near(&[summary.one_step_state_rmse.unwrap()], &[direct], 1e-12);
    }
}

#[test]
fn a_closed_dictionary_gives_exact_rollouts_and_eigenvalues() {
    let system = Simulation {
        episodes: 9,
        input: Some(Input::None),
        ..map(&["0.9 * x1", "0.5 * x2 + x1^2"], 30)
    };
    let data = system.run(&0.into()).unwrap();
    let (model, _) = fit(
        &of(Dictionary::Expressions(Expressions {
            terms: formulas(&["x1^2"]),
        })),
        &data,
        Method::Ridge,
        0.0,
    );
    let evaluation = Evaluation {
        horizons: vec![1, 20],
        rollouts: vec![Rollout::Relift, Rollout::Lifted],
        ..Default::default()
    };
    let scores = evaluation
        .run(&model, &system.run(&1.into()).unwrap(), None)
        .unwrap();
    assert_near(
        &scores.iter().map(|score| score.rmse).collect::<Vec<_>>(),
        &[0.0; 6],
        1e-12,
    );
    assert_eq!(
        scores
            .iter()
            .map(|score| score.samples)
            .take(3)
            .collect::<Vec<_>>(),
        [270, 99, 270]
    );
    let modes = spectrum::modes(&model, &data).unwrap();
    assert_near(
        &modes.iter().map(|mode| mode.real).collect::<Vec<_>>(),
        &[0.9, 0.81, 0.5],
        1e-12,
    );
    assert!(
        modes
            .iter()
            .all(|mode| mode.composition_residual.unwrap() < 1e-10)
    );
}

#[test]
fn a_free_run_feeds_on_its_own_predictions() {
    let train = map(&["0.5 * x1"], 9).run(&0.into()).unwrap();
    let ones =
        Data::from_episodes(Layout::numbered(1, 0), &[Matrix::from_fn(4, 1, |_, _| 1.0)]).unwrap();
    let (model, _) = fit(&LiftOptions::default(), &train, Method::Ridge, 0.0);
    assert_near(
        &[free_run(&model, &ones)],
        &[((0.25 + 0.5625 + 0.765625) / 3f64).sqrt()],
        1e-12,
    );
}

#[test]
fn a_counter_taken_for_a_state_hides_no_error() {
    let random = &mut random(0);
    let rows = Matrix::from_fn(2000, 2, |k, j| match j {
        0 => k as f64,
        _ => rand::RngExt::random_range(random, -1.0..1.0),
    });
    let data = Data::from_episodes(Layout::numbered(2, 0), &[rows]).unwrap();
    let (model, _) = fit(&LiftOptions::default(), &data, Method::Ridge, 0.0);
    let score = &Evaluation::default().run(&model, &data, None).unwrap()[0];
    assert_near(
        &[score.r2, score.nrmse.powi(2), score.pooled_r2],
        &[0.5, 0.5, 1.0],
        0.01,
    );
}

#[test]
fn constant_data_with_delays_has_no_exploding_mode() {
    let data = Data::from_episodes(
        Layout::numbered(1, 0),
        &[Matrix::from_fn(99, 1, |_, _| 0.1)],
    )
    .unwrap();
    let (model, summary) = fit(
        &LiftOptions {
            delays: 4,
            ..polynomial(2)
        },
        &data,
        Method::Ridge,
        0.0,
    );
    assert_near(
        &[summary.spectral_radius, free_run(&model, &data)],
        &[0.0; 2],
        1e-15,
    );
}

#[test]
fn bilinear_terms_dead_time_and_feedthrough() {
    let data = noisy(&["0.5 * x1 + 0.3 * x1 * u1 + u1"], 200, 0.0);
    let (model, _) = fit(
        &of(Dictionary::Bilinear {
            of: Default::default(),
        }),
        &data,
        Method::Ridge,
        0.0,
    );
    assert_near(model.b().values(), &[1.0, 0.3], 1e-12);

    let input = |k: usize| ((k * k) as f64).sin();
    for (options, lag) in [
        (
            LiftOptions {
                dead_time: 3,
                ..Default::default()
            },
            4,
        ),
        (
            LiftOptions {
                feedthrough: true,
                ..Default::default()
            },
            0,
        ),
    ] {
        let rows = (9..99).scan(0.0, |x, k| {
            *x = 0.5 * *x + 2.0 * input(k - lag);
            Some([*x, input(k)])
        });
        let data = Data::from_episodes(
            Layout::numbered(1, 1),
            &[Matrix::from_rows(&rows.collect::<Vec<_>>()).unwrap()],
        )
        .unwrap();
        let (model, _) = fit(&options, &data, Method::Ridge, 0.0);
        assert_near(
            &[
                model.a()[(0, 0)],
                model.b()[(0, 0)],
                free_run(&model, &data),
            ],
            &[0.5, 2.0, 0.0],
            1e-11,
        );
    }
}

#[test]
fn radial_and_fourier_features_follow_their_formulas() {
    let (data, points) = (
        duffing(9, 0),
        Matrix::from_rows(&[[4.0, 4.0], [1.0, 0.0], [1.0, 2.0]]).unwrap(),
    );
    let centers = Some(Centers::Points(Matrix::from_rows(&[[1.0, 0.0]]).unwrap()));
    let rbf = |shape| {
        Dictionary::Rbf(Rbf {
            count: None,
            centers: centers.clone(),
            shape,
            width: Some(2.0),
            distance: None,
            seed: 0.into(),
        })
    };
    let joined = of(Dictionary::Joined(vec![
        rbf(Shape::Gaussian),
        rbf(Shape::ThinPlate),
    ]))
    .learn(&data)
    .unwrap();
    let features = joined.transform(&points).unwrap();
    assert_near(
        &features.values()[..8],
        &[
            4.0,
            4.0,
            (-3.125f64).exp(),
            6.25 * 2.5f64.ln(),
            1.0,
            0.0,
            1.0,
            0.0,
        ],
        1e-14,
    );

    let waves = of(Dictionary::Fourier(Fourier {
        count: 9000,
        width: 2.0,
        distance: Distance::Raw,
        seed: 0.into(),
    }))
    .learn(&data)
    .unwrap();
    let features = waves.transform(&points).unwrap();
    let kernel = features
        .row(1)
        .iter()
        .zip(features.row(2))
        .skip(2)
        .map(|(a, b)| a * b)
        .sum::<f64>()
        * 2.0
        / 9000.0;
    assert_near(&[kernel], &[(-0.5f64).exp()], 0.03);
}

#[test]
fn kahm_thins_its_references_only_beyond_their_limit() {
    let data = duffing(2000, 0);
    let kept = |references: usize| {
        let kahm = serde_json::json!({"kahm": {"classes": 4, "omega": 4.0, "block": 20, "references": references}});
        let lift = serde_json::json!(of(parsed(kahm)).learn(&data).unwrap());
        let models = lift["maps"][0]["kahm"]["models"].as_array().unwrap();
        let count = |model: &serde_json::Value| model["codes"].as_array().unwrap().len();
        models.iter().map(count).sum::<usize>()
    };
    assert_eq!([kept(2000), kept(20_000)], [2000, 2000]);
    assert!(kept(500).abs_diff(500) <= 2);
}
