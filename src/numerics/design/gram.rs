//! The one pass over the data: lifting and second moments, fused block by block.

use super::lagged::{Halves, Lagged};
use super::moments::{Moments, Pilot};
use super::tiles::Products;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::add_scaled;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{self, BATCH, Lifter};
use crate::numerics::random::mix;
use crate::numerics::{Data, Lift};
use crate::simd::vectorized;

/// A stretch takes a lane for its last successor, and a lane of zeros that keeps it from the next.
const EXTRA: usize = 2;
/// From this many regressors on, the sums no longer fit a cache, so a batch is made to add more.
const WIDE: usize = 512;
const WIDE_BATCH: usize = 1024;

pub(super) fn moments(lift: &Lift, data: &Data, stretches: &[Stretch], pilot: &Pilot) -> Moments {
    let regressors = lift.regressors();
    let samples = embedding::count(stretches);
    // Unshifted monomials share their moments; finding which pays only on long data.
    let shares_moments = lift.has_monomials() && pilot.is_near_zero() && samples >= 8 * BATCH;
    let pass = Pass {
        lift,
        data,
        shift: (!shares_moments).then_some(&pilot.mean),
        gram: if shares_moments {
            Products::distinct_gram(&signatures(lift))
        } else {
            Products::gram(regressors + 1)
        },
        lagged: Lagged::new(regressors + 1, lift.features()),
    };
    let lanes = if regressors < WIDE { BATCH } else { WIDE_BATCH };
    let lanes = std::env::var("TMP_LANES").map_or(lanes, |x| x.parse().unwrap());
    let batches = embedding::batches(stretches, lanes, EXTRA);
    // A wide design's sums are large, so fewer of them are made.
    let grain = (batches.len() / 64).clamp(4, 64).max(regressors / 64) * BATCH / lanes;
    let sums = tree_reduce(&batches, grain, &|batches| pass.sums(batches), &Sums::merge);

    let Sums {
        lagged,
        inner,
        first: mut now,
        last: mut next,
    } = sums;
    let per_sample = 1.0 / samples as f64;
    add_scaled(&mut now, 1.0, &inner);
    let cross = pass.lagged.matrix(
        &lagged,
        |i, j| pass.gram.entry(&now, i, j) + pass.gram.entry(&next, i, j),
        per_sample,
    );
    add_scaled(&mut next, 1.0, &inner);
    Moments {
        samples,
        shift: pass
            .shift
            .map_or_else(|| vec![0.0; regressors], <[f64]>::to_vec),
        now: pass.gram.symmetric(&now, per_sample),
        next: pass.gram.symmetric(&next, per_sample),
        cross,
    }
}

/// A number for each regressor and the row of ones, such that a monomial's is the sum of its factors'.
fn signatures(lift: &Lift) -> Vec<u128> {
    let own =
        |row: usize| u128::from(mix(2 * row as u64)) << 64 | u128::from(mix(2 * row as u64 + 1));
    let mut signatures: Vec<u128> = (0..lift.regressors()).map(own).chain([0]).collect();
    for (first, map) in lift.feature_maps() {
        for (i, term) in map.monomials().iter().enumerate() {
            let factors = term.iter().map(|&factor| own(factor));
            signatures[first + i] = factors.fold(0, u128::wrapping_add);
        }
    }
    signatures
}

/// Current states are a stretch's first and inner rows, and successors its inner and last rows.
/// Their Gram sums are kept apart, so that nothing is subtracted.
struct Sums {
    lagged: [Vec<f64>; 2],
    inner: Vec<f64>,
    first: Vec<f64>,
    last: Vec<f64>,
}

impl Sums {
    fn merge(mut self, other: Sums) -> Sums {
        for (sums, others) in self.lagged.iter_mut().zip(&other.lagged) {
            add_scaled(sums, 1.0, others);
        }
        add_scaled(&mut self.inner, 1.0, &other.inner);
        add_scaled(&mut self.first, 1.0, &other.first);
        add_scaled(&mut self.last, 1.0, &other.last);
        self
    }
}

struct Pass<'a> {
    lift: &'a Lift,
    data: &'a Data,
    shift: Option<&'a [f64]>,
    gram: Products,
    lagged: Lagged,
}

impl Pass<'_> {
    fn sums(&self, batches: &[Vec<Stretch>]) -> Sums {
        let rows = self.lift.regressors() + 1;
        let capacity = transitions::capacity(batches, EXTRA);
        let mut lifter = Lifter::new(self.lift, self.data, capacity);
        let mut halves = Halves::new(rows, capacity);
        let mut lagged = self.lagged.zeros();
        let mut inner = self.gram.zeros();
        let room = batches.iter().map(Vec::len).sum::<usize>().min(BATCH);
        let mut firsts = Ends::new(&self.gram, rows, room);
        let mut lasts = Ends::new(&self.gram, rows, room);
        for batch in batches {
            lifter.lift(batch, EXTRA);
            let block = &mut lifter.lifted;
            self.prepare(block, batch);
            self.lagged.accumulate(block, &mut halves, &mut lagged);
            for [first, last] in spans(batch) {
                firsts.take(block, first);
                lasts.take(block, last);
            }
            self.gram.accumulate([block, block], &mut inner);
        }
        Sums {
            lagged,
            inner,
            first: firsts.finish(),
            last: lasts.finish(),
        }
    }

    /// Shifts the regressors, adds the row of ones, and zeroes what belongs to no transition.
    fn prepare(&self, block: &mut Block, batch: &[Stretch]) {
        let ones = self.lift.regressors();
        if let Some(shift) = self.shift {
            vectorized(
                #[inline(always)]
                || {
                    for (j, &shift) in shift.iter().enumerate() {
                        for x in block.row_mut(j) {
                            *x -= shift;
                        }
                    }
                },
            );
        }
        block.row_mut(ones).fill(1.0);
        block.clear_padding();
        let inputs = self.lift.features()..ones;
        for [_, last] in spans(batch) {
            clear(block, last + 1);
            // A last row has no input of its own, and what is left in those lanes may not be finite.
            for j in inputs.clone() {
                block.row_mut(j)[last] = 0.0;
            }
        }
    }
}

/// The lanes of each stretch's first and last row.
fn spans(batch: &[Stretch]) -> impl Iterator<Item = [usize; 2]> {
    let mut end = 0;
    batch.iter().map(move |stretch| {
        let first = end;
        end += stretch.transitions + EXTRA;
        [first, first + stretch.transitions]
    })
}

fn clear(block: &mut Block, lane: usize) {
    block.set_lane(lane, std::iter::repeat_n(0.0, block.rows()));
}

/// First or last rows of stretches, set aside until they fill a block.
struct Ends<'a> {
    gram: &'a Products,
    rows: Block,
    room: usize,
    held: usize,
    sums: Vec<f64>,
}

impl<'a> Ends<'a> {
    fn new(gram: &'a Products, rows: usize, room: usize) -> Self {
        Ends {
            gram,
            rows: Block::new(rows, room),
            room,
            held: 0,
            sums: gram.zeros(),
        }
    }

    /// Moves one lane out of `block`.
    fn take(&mut self, block: &mut Block, lane: usize) {
        if self.held == self.room {
            self.flush();
        }
        self.rows.set_lane(self.held, block.lane(lane));
        self.held += 1;
        clear(block, lane);
    }

    fn flush(&mut self) {
        self.rows.set_lanes(self.held);
        self.rows.clear_padding();
        self.gram.accumulate([&self.rows; 2], &mut self.sums);
        self.held = 0;
    }

    fn finish(mut self) -> Vec<f64> {
        self.flush();
        self.sums
    }
}
