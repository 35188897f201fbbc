//! The derivatives of a fit and of a model, against central differences.

use super::Monitor;
use super::candidate::{Candidate, Objective, Place};
use super::fold::Fold;
use super::normal::{Normal, Weights};
use super::record::{Record, Scaling};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::{Latent, Member, Profile, Single};
use crate::numerics::{Data, Layout, Matrix, Streams, random};

const NUDGE: f64 = 1e-6;
const OUTPUTS: usize = 2;

fn draws(rows: usize, cols: usize, size: f64, seed: usize) -> Matrix {
    let stream = &mut Streams::new(&0.into(), "test").stream(seed);
    Matrix::from_fn(rows, cols, |_, _| size * random::normal(stream))
}

/// A stable member with one input, and an observable of each profile.
fn member(order: usize, seed: usize) -> Member {
    let size = 0.2 / (order as f64).sqrt();
    let coefficients = draws(order + OUTPUTS, order + 6, size, seed);
    Member {
        profiles: vec![
            Profile::Sigmoid,
            Profile::Ramp,
            Profile::Square,
            Profile::Cube,
        ],
        projections: draws(4, order + 2, size, seed + 1),
        coefficients: coefficients.map(|i, j, x| x + 0.5 * f64::from(i == j && i < order)),
        gain: draws(order, OUTPUTS, size, seed + 2),
        state_mean: vec![0.0; order],
        state_precision: Matrix::identity(order),
        noise: vec![1.0; OUTPUTS],
        ..Member::default()
    }
}

/// Random rows, of which some lack an output.
fn record(rows: usize) -> Record {
    let rows = draws(rows, OUTPUTS + 1, 1.0, 9);
    let mut data = Data::from_episodes(Layout::numbered(OUTPUTS, 1), &[rows]).unwrap();
    for value in std::sync::Arc::make_mut(&mut data.columns)[1]
        .iter_mut()
        .step_by(5)
    {
        *value = f64::NAN;
    }
    let scaling = Scaling::of(&data).unwrap();
    Record::of(&data, &[data.pieces()[0].range()], &scaling, &[0])
}

/// The derivatives of all outputs, a row for each coefficient.
fn differences(candidate: &Candidate, places: &[Place], fold: &Fold) -> Matrix {
    let errors = |place: &Place, change: f64| {
        let mut moved = candidate.clone();
        place.add(&mut moved.member, change);
        moved.run(fold).unwrap().segments.remove(0).errors
    };
    let slopes = |place| {
        let pairs = errors(place, -NUDGE).into_iter().zip(errors(place, NUDGE));
        pairs
            .map(|(before, after)| (before - after) / (2.0 * NUDGE))
            .collect()
    };
    Matrix::from_rows(&places.iter().map(slopes).collect::<Vec<Vec<f64>>>()).unwrap()
}

/// The relative errors of the descent and of the curvature.
fn normal_errors(order: usize, objective: Objective, rows: usize, sketch: f64) -> [f64; 2] {
    let record = record(rows);
    let monitor = Monitor::new(&|_| true, 1.0);
    let fold = Fold::whole(&record, &monitor);
    let mut candidate = Candidate::new(member(order, 0), objective, true, &fold);
    candidate.starts = Matrix::zeros(1, order);
    let places = candidate.free_places();
    let paths = candidate.run(&fold).unwrap();
    // So strong a prior holds the first state where it is.
    let weights = Weights {
        outputs: vec![1.0; OUTPUTS],
        priors: 1e15,
        sketch,
    };
    let normal = Normal::of(&candidate, &places, &fold, &paths, &weights);

    let slopes = differences(&candidate, &places, &fold);
    let column = |values: Vec<f64>| Matrix::from_values(values.len(), 1, values);
    let pairs = [
        (
            column(normal.descent.clone()),
            column(slopes.apply(&paths.segments[0].errors)),
        ),
        (normal.symmetric(), slopes.times_t(&slopes)),
    ];
    pairs.map(|(found, wanted)| {
        let error = found.plus(-1.0, &wanted);
        (error.inner(&error) / wanted.inner(&wanted)).sqrt()
    })
}

#[test]
fn the_equations_of_a_step_agree_with_differences() {
    // Seventeen states take two vectors of lanes.
    for order in [3, 17] {
        for objective in [Objective::FreeRun, Objective::OneStep] {
            let errors = normal_errors(order, objective, 70, 100.0);
            assert!(
                errors.iter().all(|&error| error < 1e-5),
                "{order} {objective:?}: {errors:?}"
            );
        }
    }
}

#[test]
fn a_sketch_keeps_the_descent_exact_and_the_curvature_near() {
    let [descent, curvature] = normal_errors(2, Objective::OneStep, 4000, 8.0);
    assert!(descent < 1e-5, "{descent}");
    assert!((1e-3..0.25).contains(&curvature), "{curvature}");
}

#[test]
fn a_trimmed_mean_s_derivatives_agree_with_differences() {
    let latent = Latent {
        output_scaling: vec![[300.0, 5.0], [1e5, 2e3]],
        input_scaling: vec![[50.0, 10.0]],
        dead_times: vec![0],
        members: (0..5).map(|k| member(2 + k % 2, 10 * k)).collect(),
    };
    assert_eq!(latent.trimmed(), 1);
    let system = latent.state_space();
    let state = draws(1, system.order(), 1.0, 99).values().to_vec();
    let direction = draws(1, system.order(), 1.0, 98).values().to_vec();
    let slopes = system.derivatives(&state, &[55.0]);
    let moved = |change: f64| {
        let state: Vec<f64> = state
            .iter()
            .zip(&direction)
            .map(|(x, way)| x + change * way)
            .collect();
        let mut single = Single::new(&*system, 1, &state);
        let outputs = single.output(&[55.0 + change]);
        single.step(&[55.0 + change], None);
        [outputs, single.state()].concat()
    };
    let by_state = slopes.c.iter_rows().chain(slopes.a.iter_rows());
    let by_input = slopes.d.values().iter().chain(slopes.b.values());
    let found = by_state
        .zip(by_input)
        .map(|(row, input)| dot(row, &direction) + input);
    for ((found, after), before) in found.zip(moved(NUDGE)).zip(moved(-NUDGE)) {
        let wanted = (after - before) / (2.0 * NUDGE);
        assert!(
            (found - wanted).abs() < 1e-5 * wanted.abs().max(1.0),
            "{found} {wanted}"
        );
    }
}
