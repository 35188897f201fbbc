//! Choosing data: guarantees, limits and refusals.

use koopflow::numerics::fit::Method;
use koopflow::numerics::sampling::{Sampler, Selection, Source};
use koopflow::numerics::systems::{Simulation, Start, System};
use koopflow::numerics::{Bounds, Data, Layout, Lift, LiftOptions, Limits, Matrix};
use koopflow::param::Each;
use rand::RngExt;

use crate::support::*;

use Sampler::*;
const GREEDY: [Sampler; 6] = [StateKcenter, LiftDopt, RegDopt, RegEopt, GpeState, IgpeDopt];

fn lift_for(system: &System, degree: usize) -> Lift {
    polynomial(degree)
        .learn(&Simulation::new(system.clone(), 1).run(&0.into()).unwrap())
        .unwrap()
}

fn select(selection: &Selection, system: &System, seed: u64) -> koopflow::Result<Data> {
    selection.run(
        Source::System(system),
        &lift_for(system, 2),
        None,
        &seed.into(),
    )
}

fn quick(method: Sampler) -> Selection {
    Selection {
        evaluations: Some(4000),
        ..Selection::new(method, 10)
    }
}

#[test]
fn greedy_d_optimal_selection_reaches_its_share_of_the_brute_force_optimum() {
    const POOL: usize = 11;
    for seed in 0..20 {
        let random = &mut random(seed);
        let segments: Vec<Matrix> = (0..POOL)
            .map(|_| Matrix::from_fn(2, 4, |_, _| random.random_range(-1.0f64..1.0).powi(3)))
            .collect();
        let pool = Data::from_episodes(Layout::numbered(3, 1), &segments).unwrap();
        let column = |j: usize| segments.iter().map(move |segment| segment[(0, j)]);
        let mean = |j: usize| column(j).sum::<f64>() / POOL as f64;
        let scale =
            |j: usize| (column(j).map(|x| (x - mean(j)).powi(2)).sum::<f64>() / POOL as f64).sqrt();
        // log det(I + X'X / 1e-8), which is zero for no rows.
        let gain = |chosen: &[usize]| {
            let rows = Matrix::from_fn(chosen.len(), 4, |i, j| {
                (segments[chosen[i]][(0, j)] - mean(j)) / scale(j)
            });
            rows.singular_values()
                .unwrap()
                .iter()
                .map(|value| (1.0 + value * value / 1e-8).ln())
                .sum::<f64>()
        };
        let subsets = (0u32..1 << POOL).filter(|bits| bits.count_ones() == 5);
        let gains: Vec<f64> = subsets
            .map(|bits| gain(&(0..POOL).filter(|i| bits >> i & 1 == 1).collect::<Vec<_>>()))
            .collect();

        let (selection, lift) = (
            Selection {
                segment: 1,
                ..Selection::new(RegDopt, 5)
            },
            LiftOptions::default().learn(&pool).unwrap(),
        );
        let picked = selection
            .run(Source::Pool(&pool), &lift, None, &0.into())
            .unwrap();
        let ours = gain(
            &picked
                .pieces()
                .iter()
                .map(|piece| piece.origin.episode as usize)
                .collect::<Vec<_>>(),
        );
        assert!(
            ours >= (1.0 - (-1f64).exp()) * gains.iter().fold(0.0, |most, &gain| gain.max(most))
        );
        // Almost any subset meets that guarantee, so the rank among all 462 is checked too.
        assert!(
            gains.iter().filter(|&&gain| gain > ours + 1e-6).count() < 23,
            "seed {seed}"
        );
    }
}

#[test]
fn plan_is_at_least_as_good_as_each_greedy_sampler() {
    for (seed, system) in (0..4).zip([DUFFING, System::VanDerPol { mu: 1.0 }].iter().cycle()) {
        let quality = |method| {
            certificates(
                &lift_for(system, 2),
                &select(&quick(method), system, seed).unwrap(),
            )
            .c_reg
        };
        let planned = quality(Plan);
        assert!(
            GREEDY
                .into_iter()
                .all(|method| quality(method) <= planned * (1.0 + 1e-9))
        );
    }
}

#[test]
fn every_sampler_keeps_two_inputs_within_their_limits() {
    let system = System::Ode(equations(&["x2 + u1", "-x1 - x1^3 + u2"]));
    let limits = Limits {
        inputs: Some(Bounds::All(vec![-0.5, 2.0])),
        rates: Some(Bounds::All(vec![0.75])),
        states: None,
    };
    for method in GREEDY.into_iter().chain([Random, Sobol, Oid, APe, Plan]) {
        let data = select(
            &Selection {
                limits: limits.clone(),
                ..quick(method)
            },
            &system,
            0,
        )
        .unwrap();
        for inputs in [2, 3].map(|j| data.values(j, &data.pieces()[0])) {
            assert_eq!(inputs.len(), 121);
            assert!(
                inputs.iter().all(|u| (-0.5..=2.0).contains(u)),
                "{method:?}"
            );
            assert!(
                inputs
                    .windows(2)
                    .all(|pair| (pair[1] - pair[0]).abs() <= 0.75 + 1e-12),
                "{method:?}"
            );
        }
    }
}

#[test]
fn state_limits_hold_or_the_error_says_why() {
    let within = |limit: f64, inputs: Vec<f64>| Selection {
        start: Some(Start::Point(Each(vec![0.1]))),
        limits: Limits {
            states: Some(Bounds::All(vec![limit])),
            inputs: Some(Bounds::All(inputs)),
            rates: None,
        },
        ..quick(Plan)
    };
    let data = select(&within(0.4, vec![3.0]), &DUFFING, 0).unwrap();
    assert!(
        (0..2)
            .flat_map(|j| data.values(j, &data.pieces()[0]))
            .all(|x| x.abs() <= 0.4)
    );
    assert!(
        select(&within(0.05, vec![3.0]), &DUFFING, 0)
            .unwrap_err()
            .message()
            .contains("x1 starts at 0.1")
    );
    assert!(
        select(&within(0.4, vec![2.0, 3.0]), &DUFFING, 0)
            .unwrap_err()
            .message()
            .contains("within their limits")
    );
}

#[test]
fn one_diverging_candidate_is_only_a_bad_one() {
    let map = |source: &str| System::Map(equations(&[source]));
    let data = select(
        &quick(RegDopt),
        &map("if(u1 > 0, 1e9 * (1 + x1^2), 0.5 * x1 + u1)"),
        0,
    )
    .unwrap();
    assert!(data.values(1, &data.pieces()[0]).iter().all(|&u| u <= 0.0));
    for method in [RegDopt, Plan] {
        assert!(
            select(&quick(method), &map("9 + x1^2 + u1"), 0)
                .unwrap_err()
                .message()
                .contains("diverges")
        );
    }
    assert!(
        select(&quick(RegDopt), &map("0.5 * x1"), 0)
            .unwrap_err()
            .message()
            .contains("no input")
    );
    let refusal = quick(RegDopt).run(
        Source::Pool(&duffing(100, 0)),
        &lift_for(&DUFFING, 2),
        None,
        &0.into(),
    );
    assert!(
        refusal
            .unwrap_err()
            .message()
            .contains("larger than the pool, which holds 8")
    );
}

#[test]
fn a_plan_on_an_exact_model_continues_the_log_and_plays_as_predicted() {
    let plant = map(&["0.9 * x1 + 0.1 * x2", "0.8 * x2 + 0.2 * u1"], 60);
    let log = plant.run(&0.into()).unwrap();
    let (model, _) = fit(&LiftOptions::default(), &log, Method::Ridge, 0.0);
    let selection = Selection {
        resume: true,
        ..quick(Plan)
    };
    let plan = selection
        .run(
            Source::Model(&model),
            &model.lifted().unwrap().lift,
            Some(&log),
            &0.into(),
        )
        .unwrap();
    let played = Simulation {
        steps: None,
        ..plant
    }
    .play(&0.into(), &plan)
    .unwrap();
    assert_eq!(
        plan.values(0, &plan.pieces()[0])[0],
        log.values(0, &log.pieces()[0])[60]
    );
    assert_near(
        played.values(0, &played.pieces()[0]),
        plan.values(0, &plan.pieces()[0]),
        1e-10,
    );
}

#[test]
fn a_slow_disturbance_does_not_distract_the_plan() {
    let plan_with = |disturbances: usize| {
        // The plant is exact and ignores the disturbance, so both models predict alike.
        let rows = (0..300).scan([0.0; 2], |[x, earlier], k| {
            let row = [
                *x,
                (f64::from(k * k) / 3000.0).sin(),
                (f64::from(k) / 200.0).powi(3),
            ];
            (*x, *earlier) = (0.8 * *x - 0.3 * *earlier + 0.2 * row[1], *x);
            Some(row[..2 + disturbances].to_vec())
        });
        let layout = Layout {
            disturbances,
            ..Layout::numbered(1, 1 + disturbances)
        };
        let log = Data::from_episodes(
            layout,
            &[Matrix::from_rows(&rows.collect::<Vec<_>>()).unwrap()],
        )
        .unwrap();
        let (model, _) = fit(
            &LiftOptions {
                delays: 1,
                ..Default::default()
            },
            &log,
            Method::Ridge,
            0.0,
        );
        let selection = Selection {
            segment: 2,
            resume: true,
            ..quick(RegEopt)
        };
        let plan = selection
            .run(
                Source::Model(&model),
                &model.lifted().unwrap().lift,
                Some(&log),
                &0.into(),
            )
            .unwrap();
        plan.values(1, &plan.pieces()[0]).to_vec()
    };
    assert_eq!(plan_with(1), plan_with(0));
}
