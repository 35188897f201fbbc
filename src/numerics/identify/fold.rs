//! A division of a record into rows that are fitted and rows that are held out.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Monitor;

use super::record::{Record, cut};

/// A record is cut into this many folds, of which a long one uses fewer.
pub(super) const FOLDS: usize = 5;
/// Margins shrink beyond this many held readings, down to this share.
const FEW_READINGS: f64 = 500.0;
const FINEST: f64 = 0.3;
/// A longer piece is fitted as several segments, each from a first state of its own.
const LONGEST_SEGMENT: usize = 25_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Fitted,
    Held,
    /// Its acting inputs were not recorded.
    Unused,
}

/// How candidates are judged.
#[derive(Clone)]
pub(super) struct Criteria {
    /// How far they are asked to predict; `None` for free runs.
    pub horizon: Option<usize>,
    /// For each output, the gain of a level that follows the slow part of the errors.
    pub smoothing: Vec<f64>,
    /// Whether the errors of a free run have a slow part at all.
    pub is_coloured: bool,
    /// Whether the inputs react to the outputs.
    pub has_feedback: bool,
    /// The largest output that a sound model gives under stress.
    pub stress_limit: f64,
}

impl Criteria {
    pub fn plain(outputs: usize) -> Criteria {
        Criteria {
            horizon: None,
            smoothing: vec![1.0; outputs],
            is_coloured: false,
            has_feedback: false,
            stress_limit: f64::INFINITY,
        }
    }
}

pub(super) struct Fold<'a> {
    pub record: &'a Record,
    pub monitor: &'a Monitor<'a>,
    /// Each row's role. Runs pass through the held rows, which add nothing to the fit.
    pub roles: Vec<Role>,
    /// The held rows, in stretches within one piece.
    pub held: Vec<Range<usize>>,
    /// The stretches that have fitted rows.
    pub segments: Vec<Range<usize>>,
    pub criteria: Criteria,
    /// About the multiplications spent on this fold.
    work: AtomicU64,
}

impl<'a> Fold<'a> {
    /// Holds out one of `count` blocks, counted from the record's end. One long block lies far from
    /// the fitted rows, so it does not share their drift.
    pub fn new(record: &'a Record, monitor: &'a Monitor<'a>, index: usize, count: usize) -> Self {
        let is_held = |row: usize| row * count / record.rows() == count - 1 - index;
        Self::holding(record, monitor, is_held)
    }

    /// Holds out nothing.
    pub fn whole(record: &'a Record, monitor: &'a Monitor<'a>) -> Self {
        Self::holding(record, monitor, |_| false)
    }

    fn holding(
        record: &'a Record,
        monitor: &'a Monitor<'a>,
        is_held: impl Fn(usize) -> bool,
    ) -> Self {
        let mut roles = Vec::with_capacity(record.rows());
        let mut held: Vec<Range<usize>> = Vec::new();
        for piece in &record.pieces {
            for row in piece.clone() {
                let role = match is_held(row) {
                    _ if row < piece.start + record.blind => Role::Unused,
                    true => Role::Held,
                    false => Role::Fitted,
                };
                roles.push(role);
                match held.last_mut() {
                    _ if role != Role::Held => {}
                    Some(last) if last.end == row && row > piece.start => last.end += 1,
                    _ => held.push(row..row + 1),
                }
            }
        }
        // An even number of segments keeps two threads busy.
        let longest = record.longest();
        let count = longest.div_ceil(LONGEST_SEGMENT);
        let limit = if count > 1 {
            longest.div_ceil(count.next_multiple_of(2))
        } else {
            longest
        };
        let segments = record
            .pieces
            .iter()
            .flat_map(|piece| cut(piece.clone(), limit));
        let segments = segments
            .filter(|rows| roles[rows.clone()].contains(&Role::Fitted))
            .collect();
        Fold {
            record,
            monitor,
            roles,
            held,
            segments,
            criteria: Criteria::plain(record.outputs),
            work: 0.into(),
        }
    }

    pub fn under(self, criteria: &Criteria) -> Self {
        let criteria = criteria.clone();
        Fold { criteria, ..self }
    }

    /// Read it only while no fit runs on this fold, so that threads cannot change what is read.
    pub fn work(&self) -> f64 {
        self.work.load(Relaxed) as f64
    }

    pub fn add_work(&self, work: usize) {
        self.work.fetch_add(work as u64, Relaxed);
        self.monitor.add_work(work as u64);
    }

    /// Whether the plant is taken to be unstable.
    pub fn is_unstable(&self) -> bool {
        self.criteria.horizon.is_some() && self.record.inputs > 0
    }

    /// What a margin between scores is scaled by: many held readings tell small differences apart.
    pub fn resolution(&self) -> f64 {
        (FEW_READINGS / self.held_readings())
            .sqrt()
            .clamp(FINEST, 1.0)
    }

    pub fn held_readings(&self) -> f64 {
        (self.held_rows() * self.record.outputs) as f64
    }

    pub fn held_rows(&self) -> usize {
        self.held.iter().map(Range::len).sum()
    }

    pub fn fitted_rows(&self) -> usize {
        self.roles
            .iter()
            .filter(|&&role| role == Role::Fitted)
            .count()
    }
}
