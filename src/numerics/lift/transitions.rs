//! Lifts batches of transitions, each row once: a successor's features are the next row's.

use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::dictionary::Notes;
use crate::numerics::lift::embedding::{self, Run};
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
    /// The regressors, and one more row for the caller. A run of `n` transitions fills `n + 1` lanes.
    pub lifted: Block,
    pub notes: Notes,
}

/// A batch of transitions, one per lane.
pub(crate) struct Pairs<'a> {
    /// Features, inputs and their products.
    pub now: &'a Block,
    /// The successors' features.
    pub next: &'a Block,
    /// For each lane, the piece it comes from and the position of its current state in `notes`.
    pub places: &'a [(usize, usize)],
    pub notes: &'a Notes,
}

impl<'a> Lifter<'a> {
    pub fn new(lift: &'a Lift, data: &'a Data, capacity: usize) -> Self {
        let (z, lifted) = (
            Block::new(lift.embedding.dimension(), capacity),
            Block::new(lift.regressors() + 1, capacity),
        );
        Lifter {
            lift,
            data,
            z,
            lifted,
            notes: Notes::default(),
        }
    }

    /// Lifts the runs side by side, each in `extra` more lanes than it has transitions.
    pub fn lift(&mut self, batch: &[Run], extra: usize) {
        let Lifter {
            lift,
            data,
            z,
            lifted,
            notes,
        } = self;
        let fill = |row: &mut [f64], column: &[f64], lag: isize, beyond: usize| {
            let mut lane = 0;
            for run in batch {
                let values =
                    &column[run.start.wrapping_add_signed(-lag)..][..run.transitions + beyond];
                row[lane..][..values.len()].copy_from_slice(values);
                lane += run.transitions + extra;
            }
        };
        z.set_lanes(lanes(batch, extra));
        for (i, (column, lag)) in lift.embedding.taps().enumerate() {
            fill(z.row_mut(i), &data.columns[column], lag as isize, 1);
        }
        lift.apply(z, lifted, notes);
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

pub(crate) fn lanes(batch: &[Run], extra: usize) -> usize {
    embedding::count(batch) + batch.len() * extra
}

/// The lanes that the largest batch fills.
pub(crate) fn capacity(batches: &[Vec<Run>], extra: usize) -> usize {
    batches
        .iter()
        .map(|batch| lanes(batch, extra))
        .max()
        .unwrap_or(0)
}

/// Folds every transition into a `T`, in parallel and in a fixed order.
pub(crate) fn fold<T: Send>(
    (lift, data, runs): (&Lift, &Data, &[Run]),
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Pairs) + Sync,
    merge: impl Fn(T, T) -> T + Sync,
) -> T {
    let fold_batches = |batches: &[Vec<Run>]| {
        let capacity = capacity(batches, 1);
        let mut lifter = Lifter::new(lift, data, capacity);
        let (mut now, mut next) = (
            Block::new(lift.regressors(), capacity),
            Block::new(lift.features(), capacity),
        );
        let (mut sum, mut places) = (start(), Vec::new());
        for batch in batches {
            lifter.lift(batch, 1);
            places.clear();
            for (i, run) in batch.iter().enumerate() {
                let first = places.len() + i;
                places.extend((first..first + run.transitions).map(|lane| (run.piece, lane)));
            }
            for (block, ahead) in [(&mut now, 0), (&mut next, 1)] {
                block.set_lanes(places.len());
                for i in 0..block.rows() {
                    let lifted = lifter.lifted.row(i);
                    block
                        .row_mut(i)
                        .iter_mut()
                        .zip(&places)
                        .for_each(|(out, (_, lane))| *out = lifted[lane + ahead]);
                }
            }
            add(
                &mut sum,
                Pairs {
                    now: &now,
                    next: &next,
                    places: &places,
                    notes: &lifter.notes,
                },
            );
        }
        sum
    };
    // Simplex coordinates are costly enough to share out batch by batch.
    let (grain, batch_size) = if lift.is_simplex() {
        (1, SIMPLEX_BATCH)
    } else {
        (8, 512.max(8 * lift.regressors()))
    };
    tree_reduce(
        &embedding::batches(runs, batch_size, 1),
        grain,
        &fold_batches,
        &merge,
    )
}
