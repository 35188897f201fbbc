//! The fast route to a design: lifting and second moments fused in one blocked pass.

use super::lagged::{Halves, Lagged};
use super::tiles::Products;
use super::{ACTIVITY_TOLERANCE, Design, Pilot};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::add_scaled;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{self, BATCH, Lifter};
use crate::numerics::random::mix;
use crate::numerics::{Data, Lift, Matrix};
use crate::simd::vectorized;

/// The widest spectrum that a Gram matrix resolves to eight digits.
const MAX_CONDITION: f64 = 1e8;
/// A state's residual variance below this share of its variance has lost most of its digits.
const LEAST_RESIDUAL: f64 = 1e-9;
/// A stretch takes a lane for its last successor, and a lane of zeros that keeps it from the next stretch.
const EXTRA: usize = 2;

/// The design, or `None` where only a QR factor would get it right.
pub(super) fn design(
    lift: &Lift,
    data: &Data,
    stretches: &[Stretch],
    pilot: &Pilot,
) -> Option<Design> {
    let (p, q, samples) = (
        lift.regressors(),
        lift.features(),
        embedding::count(stretches),
    );
    let near_zero = pilot
        .mean
        .iter()
        .zip(&pilot.variance)
        .all(|(mean, variance)| mean * mean < 16.0 * variance);
    // Unshifted monomials share their moments; finding which pays only on long data.
    let shift = Some(&pilot.mean[..])
        .filter(|_| !lift.has_monomials() || !near_zero || samples < 8 * BATCH);
    let gram = if shift.is_some() {
        Products::gram(p + 1)
    } else {
        Products::distinct_gram(&signatures(lift))
    };
    let pass = Pass {
        lift,
        data,
        shift,
        gram,
        lagged: Lagged::new(p + 1, q),
    };
    let merge = |mut a: Sums, b: Sums| {
        a.iter_mut()
            .zip(&b)
            .for_each(|(a, b)| add_scaled(a, 1.0, b));
        a
    };
    let batches = embedding::batches(stretches, BATCH, EXTRA);
    let grain = (batches.len() / 64).clamp(4, 64);
    let [strides, steps, inner, first, last] =
        tree_reduce(&batches, grain, &|batches| pass.sums(batches), &merge);

    let per_sample = 1.0 / samples as f64;
    let [inner, first, last] = [inner, first, last].map(|sums| pass.gram.matrix(&sums));
    let [now, next] = [first, last.clone()].map(|ends| inner.plus(1.0, &ends));
    let cross = pass.lagged.matrix(&[strides, steps], &now.plus(1.0, &last));
    let [now, next, cross] = [now, next, cross].map(|sums| sums.scaled(per_sample));

    let (mean, next_mean) = (&now.row(p)[..p], &next.row(p)[..q]);
    let shift = |j: usize| shift.map_or(0.0, |shift| shift[j]);
    let scale: Vec<f64> = (0..p)
        .map(|j| (now[(j, j)] - mean[j] * mean[j]).sqrt())
        .collect();
    let active: Vec<usize> = (0..p).filter(|&j| now[(j, j)] != 0.0).collect();
    let largest = |j: usize| shift(j).abs() + (now[(j, j)] * samples as f64).sqrt();
    if !active
        .iter()
        .all(|&j| scale[j] > ACTIVITY_TOLERANCE * largest(j))
    {
        return None;
    }

    let standardized =
        |i: usize, j: usize| (now[(i, j)] - mean[i] * mean[j]) / (scale[i] * scale[j]);
    let gram = Matrix::from_fn(active.len(), active.len(), |i, j| {
        standardized(active[i], active[j])
    });
    let spectrum = gram.symmetric_eigenvalues().ok()?;
    let cancellation = active
        .iter()
        .map(|&j| now[(j, j)] / scale[j].powi(2))
        .fold(1.0, f64::max);
    if spectrum.first()? * MAX_CONDITION < spectrum.last()? * cancellation {
        return None;
    }
    let factor = gram.cholesky()?;
    let covariance = |j: usize, k: usize| (cross[(j, k)] - mean[j] * next_mean[k]) / scale[j];
    let projected = factor.solve_upper_t(&Matrix::from_fn(active.len(), q, |i, k| {
        covariance(active[i], k)
    }));
    let residual = projected
        .gram()
        .map(|i, j, known| next[(i, j)] - next_mean[i] * next_mean[j] - known);
    let resolved =
        (0..lift.embedding.states).all(|i| residual[(i, i)] >= LEAST_RESIDUAL * next[(i, i)]);
    (resolved && residual.is_finite()).then(|| Design {
        samples,
        mean: (0..p).map(|j| mean[j] + shift(j)).collect(),
        next_mean: (0..q).map(|j| next_mean[j] + shift(j)).collect(),
        residual: residual.map(|i, j, x| if i == j { x.max(0.0) } else { x }),
        scale,
        active,
        factor,
        projected,
        known_spectrum: Some(spectrum),
        ..Default::default()
    })
}

/// A number for each regressor and the row of ones, such that a monomial's is the sum of its factors'.
fn signatures(lift: &Lift) -> Vec<u128> {
    let own =
        |row: usize| u128::from(mix(2 * row as u64)) << 64 | u128::from(mix(2 * row as u64 + 1));
    let mut signatures: Vec<u128> = (0..lift.regressors()).map(own).chain([0]).collect();
    let mut first = lift.embedding.dimension();
    for map in lift.maps.iter().map(|map| map.get()) {
        for (i, term) in map.monomials().unwrap_or_default().iter().enumerate() {
            signatures[first + i] = term
                .iter()
                .fold(0, |sum, &factor| sum.wrapping_add(own(factor)));
        }
        first += map.count();
    }
    signatures
}

/// The two sums of `Lagged`; then Gram sums over the inner, first and last rows of stretches.
/// Current states are the first and inner rows, successors the inner and last, so nothing is subtracted.
type Sums = [Vec<f64>; 5];

struct Pass<'a> {
    lift: &'a Lift,
    data: &'a Data,
    shift: Option<&'a [f64]>,
    gram: Products,
    lagged: Lagged,
}

impl Pass<'_> {
    fn sums(&self, batches: &[Vec<Stretch>]) -> Sums {
        let (ones, capacity) = (
            self.lift.regressors(),
            transitions::capacity(batches, EXTRA),
        );
        let mut lifter = Lifter::new(self.lift, self.data, capacity);
        let mut halves = Halves::new(ones + 1, capacity);
        let (mut cross, mut inner) = (self.lagged.zeros(), self.gram.zeros());
        let room = batches.iter().map(Vec::len).sum::<usize>().min(BATCH);
        let mut ends = [(); 2].map(|()| Ends {
            rows: Block::new(ones + 1, room),
            room,
            held: 0,
            sums: self.gram.zeros(),
        });
        for batch in batches {
            lifter.lift(batch, EXTRA);
            let block = &mut lifter.lifted;
            if let Some(shift) = self.shift {
                vectorized(
                    #[inline(always)]
                    || {
                        (0..ones)
                            .for_each(|j| block.row_mut(j).iter_mut().for_each(|x| *x -= shift[j]))
                    },
                );
            }
            block.row_mut(ones).fill(1.0);
            block.clear_padding();
            let firsts = batch.iter().scan(0, |lane, stretch| {
                Some(std::mem::replace(lane, *lane + stretch.transitions + EXTRA))
            });
            let spans = firsts
                .zip(batch)
                .map(|(first, stretch)| [first, first + stretch.transitions]);
            let clear =
                |block: &mut Block, lane| block.set_lane(lane, std::iter::repeat_n(0.0, ones + 1));
            spans.clone().for_each(|[_, last]| clear(block, last + 1));
            // A last row has no input of its own, and what is left in those lanes may not be finite.
            spans.clone().for_each(|[_, last]| {
                (self.lift.features()..ones).for_each(|j| block.row_mut(j)[last] = 0.0)
            });
            self.lagged.accumulate(block, &mut halves, &mut cross);
            for span in spans {
                for (ends, lane) in ends.iter_mut().zip(span) {
                    ends.push(block.lane(lane), &self.gram);
                    clear(block, lane);
                }
            }
            self.gram.accumulate([block, block], &mut inner);
        }
        ends.iter_mut().for_each(|ends| ends.flush(&self.gram));
        let ([strides, steps], [first, last]) = (cross, ends.map(|ends| ends.sums));
        [strides, steps, inner, first, last]
    }
}

/// First or last rows of stretches, set aside until they fill a block.
struct Ends {
    rows: Block,
    room: usize,
    held: usize,
    sums: Vec<f64>,
}

impl Ends {
    fn push(&mut self, row: impl Iterator<Item = f64>, gram: &Products) {
        if self.held == self.room {
            self.flush(gram);
        }
        self.rows.set_lane(self.held, row);
        self.held += 1;
    }

    fn flush(&mut self, gram: &Products) {
        self.rows.set_lanes(std::mem::take(&mut self.held));
        self.rows.clear_padding();
        gram.accumulate([&self.rows; 2], &mut self.sums);
    }
}
