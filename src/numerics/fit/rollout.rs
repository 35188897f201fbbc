//! The error of `relift` rollouts and its sensitivity to the gains, for eight rollouts at a time.

use std::collections::VecDeque;

use faer::Accum;

use super::Problem;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::multiply;
use crate::numerics::dictionary::Classification;
use crate::numerics::evaluate::DIVERGED;
use crate::numerics::{Data, Matrix};
use crate::simd::vectorized;

pub(super) const LANES: usize = 8;
/// Sensitivities gathered before one product adds them to the normal equations.
const BUFFERED: usize = 32 * LANES;

/// A value for each rollout of a group.
type Lanes = [f64; LANES];

/// One rollout.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: usize,
    pub steps: usize,
    /// Whether it starts within another.
    pub staggered: bool,
}

/// The squared error, and with sensitivities `J`: `J'J` beside `J'r`.
pub(super) struct Sums {
    pub cost: f64,
    pub normal: Matrix,
}

#[inline(always)]
fn lanes(value: impl FnMut(usize) -> f64) -> Lanes {
    std::array::from_fn(value)
}

/// `rows` are the states' gains. Each group has up to `LANES` windows, the longest first.
pub(super) fn sums(
    problem: &Problem,
    data: &Data,
    weights: &[f64],
    rows: &Matrix,
    groups: &[&[Window]],
    with_sensitivities: bool,
) -> Sums {
    let Problem { design, lift, .. } = problem;
    let (embedding, features, count, states) =
        (&lift.embedding, lift.features(), rows.cols(), rows.rows());
    // The rollouts come first in a block. Copy `1 + d` of them has entry `d` of `z` nudged, for the dictionary's derivatives.
    let (nudged, size) = if with_sensitivities {
        (embedding.past_states(), rows.values().len())
    } else {
        (0, 0)
    };
    let nudge = |d: usize| {
        1e-7 * (design.scale[d] + 1e-3 * design.mean[d].abs()).max(1e-30) * lift.read_out(d)[1]
    };
    let (nudges, units): (Vec<f64>, Vec<f64>) = (
        (0..nudged).map(nudge).collect(),
        design
            .active
            .iter()
            .map(|&j| 1.0 / design.scale[j])
            .collect(),
    );
    let [mut z, mut regressors, mut next] = [embedding.dimension(), lift.regressors(), states]
        .map(|rows| Block::new(rows, LANES * (1 + nudged)));
    let (mut classification, mut at) = (Classification::default(), vec![0; LANES * (1 + nudged)]);
    let (mut standardized, mut predicted) = (
        vec![[0.0; LANES]; count],
        vec![vec![[0.0; LANES]; 1 + nudged]; states],
    );
    let (mut sums, mut buffer, mut held) = (
        Sums {
            cost: 0.0,
            normal: Matrix::zeros(size + 1, size + 1),
        },
        Block::new(size + 1, BUFFERED),
        0,
    );
    let flush = |buffer: &Block, held: usize, normal: &mut Matrix| {
        let filled = buffer.view(0, size + 1).subcols(0, held);
        multiply(normal.view_mut(), Accum::Add, filled, filled.transpose());
    };
    for group in groups {
        let windows: [Window; LANES] = std::array::from_fn(|l| {
            group.get(l).copied().unwrap_or(Window {
                steps: 0,
                ..group[0]
            })
        });
        // The sensitivities of the present and past states, newest first, then room for those of the next.
        let mut history = VecDeque::from(vec![vec![[0.0; LANES]; size]; nudged + states]);
        for step in 0..group[0].steps {
            let places =
                windows.map(|window| window.start + step.min(window.steps.saturating_sub(1)));
            at.as_chunks_mut::<LANES>().0.fill(places);
            if step == 0 {
                embedding.gather(data, &at, &mut z);
            }
            (0..nudged).for_each(|d| {
                z.row_mut(d)[LANES * (1 + d)..][..LANES]
                    .iter_mut()
                    .for_each(|x| *x += nudges[d])
            });
            lift.apply(&z, &mut regressors, &mut classification);
            (0..nudged).for_each(|d| z.row_mut(d).copy_within(..LANES, LANES * (1 + d)));
            embedding.gather_inputs(data, &at, &mut regressors, features);
            lift.multiply_inputs(&mut regressors);
            let running = windows.map(|window| step < window.steps);
            let diverged = vectorized(
                #[inline(always)]
                || {
                    predicted
                        .iter_mut()
                        .for_each(|copies| copies.fill([0.0; LANES]));
                    for (k, &j) in design.active.iter().enumerate() {
                        let copies = regressors.row(j).as_chunks::<LANES>().0;
                        let own = copies[0];
                        standardized[k] = lanes(|l| (own[l] - design.mean[j]) * units[k]);
                        for (i, sums) in predicted.iter_mut().enumerate() {
                            let (gain, raw) = (rows[(i, k)], rows[(i, k)] * units[k]);
                            sums[0] = lanes(|l| sums[0][l] + gain * standardized[k][l]);
                            for (sum, copy) in sums[1..].iter_mut().zip(&copies[1..]) {
                                *sum = lanes(|l| sum[l] + raw * (copy[l] - own[l]));
                            }
                        }
                    }
                    for (i, predicted) in predicted.iter().enumerate() {
                        let ([mean, deviation], measured) =
                            (lift.read_out(i), places.map(|row| data.columns[i][row + 1]));
                        // A rollout that has ended rests on the data.
                        let state = lanes(|l| {
                            if running[l] {
                                mean + deviation * (design.next_mean[i] + predicted[0][l])
                            } else {
                                measured[l]
                            }
                        });
                        let unit = weights[i] / deviation;
                        if !(0..LANES).all(|l| {
                            (state[l] - measured[l]).abs() * weights[i]
                                <= deviation * DIVERGED / 1e3
                        }) {
                            return true;
                        }
                        let errors = lanes(|l| (state[l] - measured[l]) * unit);
                        sums.cost += errors.iter().map(|error| error * error).sum::<f64>();
                        next.row_mut(i).as_chunks_mut::<LANES>().0.fill(state);
                        if with_sensitivities {
                            let (mut sensitivity, live) = (
                                std::mem::take(&mut history[nudged + i]),
                                lanes(|l| if running[l] { deviation } else { 0.0 }),
                            );
                            sensitivity.fill([0.0; LANES]);
                            sensitivity[i * count..]
                                .iter_mut()
                                .zip(&standardized)
                                .for_each(|(out, x)| *out = lanes(|l| live[l] * x[l]));
                            for (d, earlier) in history.iter().take(nudged).enumerate() {
                                let slope = lanes(|l| live[l] * predicted[1 + d][l] / nudges[d]);
                                sensitivity.iter_mut().zip(earlier).for_each(|(out, x)| {
                                    *out = lanes(|l| out[l] + slope[l] * x[l])
                                });
                            }
                            for (k, x) in sensitivity.iter().enumerate() {
                                buffer.row_mut(k)[held..][..LANES]
                                    .copy_from_slice(&lanes(|l| x[l] * unit));
                            }
                            buffer.row_mut(size)[held..][..LANES].copy_from_slice(&errors);
                            (history[nudged + i], held) = (sensitivity, held + LANES);
                            if held == BUFFERED {
                                flush(&buffer, std::mem::take(&mut held), &mut sums.normal);
                            }
                        }
                    }
                    false
                },
            );
            if diverged {
                return Sums {
                    cost: f64::INFINITY,
                    ..sums
                };
            }
            history.rotate_right(states);
            embedding.shift(&mut z, &next, &regressors, features);
        }
    }
    flush(&buffer, held, &mut sums.normal);
    sums
}
