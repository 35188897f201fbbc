//! Tells the caller how a search is going, and hears when it should stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How far a search has come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    /// An estimate of the share of the work that is done.
    pub done: f64,
    /// The least validation NRMSE so far; infinite before the first.
    pub best: f64,
}

/// Is called often, from any thread. The search stops soon after it returns false.
pub type Listener<'a> = &'a (dyn Fn(Progress) -> bool + Sync);

pub(super) struct Monitor<'a> {
    listener: Listener<'a>,
    expected_work: f64,
    work: AtomicU64,
    /// The bits of the least squared error: those of positive numbers order as the numbers do.
    least: AtomicU64,
    stopped: AtomicBool,
}

impl<'a> Monitor<'a> {
    pub fn new(listener: Listener<'a>, expected_work: f64) -> Self {
        let least = f64::INFINITY.to_bits().into();
        Monitor {
            listener,
            expected_work,
            work: 0.into(),
            least,
            stopped: false.into(),
        }
    }

    pub fn add_work(&self, work: u64) {
        let share = (self.work.fetch_add(work, Relaxed) + work) as f64 / self.expected_work;
        // The bar slows, and never fills, when the search takes longer than expected.
        let progress = Progress {
            done: share.tanh(),
            best: f64::from_bits(self.least.load(Relaxed)).sqrt(),
        };
        if !(self.listener)(progress) {
            self.stopped.store(true, Relaxed);
        }
    }

    pub fn report(&self, squared_error: f64) {
        self.least.fetch_min(squared_error.to_bits(), Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
