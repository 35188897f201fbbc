//! Lifts batches of transitions, each row once: a successor's features are the next row's.

use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::dictionary::Classification;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::{Data, Lift};

/// Lanes in a batch. A few hundred features of it stay in the second-level cache.
pub(crate) const BATCH: usize = 384;
/// The same for simplex coordinates. Every pass must cut these alike, so that it finds the KAHM scores of the last.
pub(crate) const SIMPLEX_BATCH: usize = 2048;

/// Workspace for one thread.
pub(crate) struct Lifter<'a> {
    lift: &'a Lift,
    data: &'a Data,
    z: Block,
    /// The regressors, and one more row for the caller. A stretch of `n` transitions fills `n + 1` lanes.
    pub lifted: Block,
    pub classification: Classification,
}

/// A batch of transitions, one per lane.
pub(crate) struct Pairs<'a> {
    /// Features, inputs and their products.
    pub now: &'a Block,
    /// The successors' features.
    pub next: &'a Block,
    /// For each lane, the piece it comes from and the position of its current state in `classification`.
    pub places: &'a [(usize, usize)],
    pub classification: &'a Classification,
}

impl<'a> Lifter<'a> {
    pub fn new(lift: &'a Lift, data: &'a Data, capacity: usize) -> Self {
        Lifter {
            lift,
            data,
            z: Block::new(lift.embedding.dimension(), capacity),
            lifted: Block::new(lift.regressors() + 1, capacity),
            classification: Classification::default(),
        }
    }

    /// Lifts the stretches side by side, each in `extra` more lanes than it has transitions.
    pub fn lift(&mut self, batch: &[Stretch], extra: usize) {
        let Lifter {
            lift,
            data,
            z,
            lifted,
            classification,
        } = self;
        let fill = |row: &mut [f64], column: &[f64], lag: isize, beyond: usize| {
            let mut lane = 0;
            for stretch in batch {
                let values = &column[stretch.start.wrapping_add_signed(-lag)..]
                    [..stretch.transitions + beyond];
                row[lane..][..values.len()].copy_from_slice(values);
                lane += stretch.transitions + extra;
            }
        };
        z.set_lanes(lanes(batch, extra));
        for (i, (column, lag)) in lift.embedding.taps().enumerate() {
            fill(z.row_mut(i), &data.columns[column], lag as isize, 1);
        }
        lift.apply(z, lifted, classification);
        for (j, column) in data.columns[lift.embedding.states..].iter().enumerate() {
            fill(
                lifted.row_mut(lift.features() + j),
                column,
                lift.embedding.input_lag(),
                0,
            );
        }
        lift.multiply_inputs(lifted);
    }
}

pub(crate) fn lanes(batch: &[Stretch], extra: usize) -> usize {
    embedding::count(batch) + batch.len() * extra
}

/// The lanes that the largest batch fills.
pub(crate) fn capacity(batches: &[Vec<Stretch>], extra: usize) -> usize {
    batches
        .iter()
        .map(|batch| lanes(batch, extra))
        .max()
        .unwrap_or(0)
}

/// Folds every transition into a `T`, in parallel and in a fixed order.
pub(crate) fn fold<T: Send>(
    (lift, data, stretches): (&Lift, &Data, &[Stretch]),
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Pairs) + Sync,
    merge: impl Fn(T, T) -> T + Sync,
) -> T {
    // Simplex coordinates are costly enough to share out batch by batch.
    let (grain, lanes) = if lift.is_simplex() {
        (1, SIMPLEX_BATCH)
    } else {
        (8, 512.max(8 * lift.regressors()))
    };
    let fold_batches = |batches: &[Vec<Stretch>]| {
        let mut sum = start();
        visit(lift, data, batches, |pairs| add(&mut sum, pairs));
        sum
    };
    tree_reduce(
        &embedding::batches(stretches, lanes, 1),
        grain,
        &fold_batches,
        &merge,
    )
}

/// Lifts each batch in turn.
pub(crate) fn visit(
    lift: &Lift,
    data: &Data,
    batches: &[Vec<Stretch>],
    mut visit: impl FnMut(Pairs),
) {
    let capacity = capacity(batches, 1);
    let mut lifter = Lifter::new(lift, data, capacity);
    let mut now = Block::new(lift.regressors(), capacity);
    let mut next = Block::new(lift.features(), capacity);
    let mut places = Vec::new();
    for batch in batches {
        lifter.lift(batch, 1);
        places.clear();
        for (i, stretch) in batch.iter().enumerate() {
            // Each earlier stretch took a lane for its last successor.
            let first = places.len() + i;
            let lanes = first..first + stretch.transitions;
            places.extend(lanes.map(|lane| (stretch.piece, lane)));
        }
        for (block, ahead) in [(&mut now, 0), (&mut next, 1)] {
            block.set_lanes(places.len());
            for i in 0..block.rows() {
                let lifted = lifter.lifted.row(i);
                for (out, (_, lane)) in block.row_mut(i).iter_mut().zip(&places) {
                    *out = lifted[lane + ahead];
                }
            }
        }
        visit(Pairs {
            now: &now,
            next: &next,
            places: &places,
            classification: &lifter.classification,
        });
    }
}
