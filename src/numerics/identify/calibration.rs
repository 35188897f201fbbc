//! The band of a prediction, from the errors that each fold's members made on its held rows.

use super::fold::{Fold, Role};
use super::runs::{Run, play};
use crate::numerics::algebra::matrix::add_scaled;
use crate::numerics::model::{Band, Member};
use crate::numerics::{Matrix, statistics};

/// The furthest horizon at which short runs calibrate the band.
const FURTHEST: usize = 256;
const LEVELS: [f64; 12] = [
    0.0, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999,
];
/// About this many short runs calibrate it.
const SHORT_RUNS: usize = 400;

/// Standardized errors of one output, each with its steps since the last measurement.
type Errors = Vec<(usize, f64)>;

/// The band of outputs with this `[mean, deviation]`.
pub(super) fn band(judged: &[(&Fold, Vec<Member>)], scaling: &[[f64; 2]], growth: f64) -> Band {
    let outputs = scaling.len();
    let mut errors = vec![Errors::new(); outputs];
    for (fold, members) in judged {
        let hop = (fold.held_rows() * judged.len())
            .div_ceil(SHORT_RUNS)
            .max(1);
        let steps = fold.criteria.horizon.unwrap_or(FURTHEST);
        for runs in [fold.short_runs(steps, hop), fold.runs()] {
            add_held_errors(members, fold, &runs, &mut errors);
        }
    }
    let steps = errors.iter().flatten().map(|&(steps, _)| steps);
    let octaves = steps.max().unwrap_or(1).ilog2() as usize + 1;
    let mut band = Band {
        horizons: (0..octaves).map(|power| 1 << power).collect(),
        deviations: Matrix::zeros(outputs, octaves),
        levels: LEVELS.to_vec(),
        multiples: Matrix::zeros(outputs, LEVELS.len()),
        growth,
    };
    for (j, (errors, [_, deviation])) in errors.iter().zip(scaling).enumerate() {
        let sizes = sizes_by_octave(errors, octaves);
        add_scaled(band.deviations.row_mut(j), *deviation, &sizes);
        let ratio = |&(steps, error): &(usize, f64)| {
            error.abs() / sizes[steps.ilog2() as usize].max(1e-300)
        };
        let mut ratios: Vec<f64> = errors.iter().map(ratio).collect();
        if ratios.is_empty() {
            continue;
        }
        for (k, &level) in LEVELS.iter().enumerate().skip(1) {
            band.multiples[(j, k)] = statistics::quantile(&mut ratios, level);
        }
    }
    band
}

/// Adds the errors of the members' mean on the held rows of these runs.
fn add_held_errors(members: &[Member], fold: &Fold, runs: &[Run], into: &mut [Errors]) {
    let outputs = into.len();
    let share = 1.0 / members.len() as f64;
    let mut places = Vec::new();
    let mut means: Vec<f64> = Vec::new();
    for member in members {
        let mut k = 0;
        let visit = |steps: usize, row: usize, errors: &[f64]| {
            if fold.roles[row] != Role::Held {
                return;
            }
            if k == places.len() {
                places.push((steps, row));
                means.resize(means.len() + outputs, 0.0);
            }
            add_scaled(&mut means[k * outputs..][..outputs], share, errors);
            k += 1;
        };
        play(member, fold.record, runs, |_| (), visit);
    }
    for (&(steps, row), errors) in places.iter().zip(means.chunks_exact(outputs)) {
        for (j, measured) in fold.record.output(row).iter().enumerate() {
            if !measured.is_nan() {
                into[j].push((steps, errors[j]));
            }
        }
    }
}

/// Squared errors of neighbouring octaves of the horizon.
#[derive(Clone, Copy, Default)]
struct Pool {
    squares: f64,
    count: f64,
    octaves: usize,
}

impl Pool {
    fn with(self, other: Pool) -> Pool {
        Pool {
            squares: self.squares + other.squares,
            count: self.count + other.count,
            octaves: self.octaves + other.octaves,
        }
    }

    fn size(self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }
}

/// Each octave's root mean square, with neighbours pooled wherever it would fall.
fn sizes_by_octave(errors: &Errors, count: usize) -> Vec<f64> {
    let mut octaves = vec![Pool::default(); count];
    for &(steps, error) in errors {
        let octave = &mut octaves[steps.ilog2() as usize];
        octave.squares += error * error;
        octave.count += 1.0;
    }
    let mut pools: Vec<Pool> = Vec::new();
    for octave in octaves {
        let mut pool = Pool {
            octaves: 1,
            ..octave
        };
        while let Some(earlier) = pools.pop_if(|earlier| earlier.size() > pool.size()) {
            pool = pool.with(earlier);
        }
        pools.push(pool);
    }
    pools
        .iter()
        .flat_map(|pool| std::iter::repeat_n(pool.size(), pool.octaves))
        .collect()
}
