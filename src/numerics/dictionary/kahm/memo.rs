//! Remembers the latest KAHM scores.
//!
//! They are the costly part, and every omega and every stage that lifts the same states needs the
//! same ones. They are found by content, so no result depends on what is remembered.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use blake3::Hash;

use super::kernel::Scores;
use crate::numerics::algebra::block::Block;

const MAX_BYTES: usize = 16 << 20;
/// Fewer states than this come from rollouts, which never repeat them.
const LEAST_LANES: usize = 512;

/// Scores by the digest of their machines and states, oldest first.
#[derive(Default)]
pub(crate) struct ScoreMemo(Mutex<VecDeque<(Hash, Arc<Scores>)>>);

impl ScoreMemo {
    pub(super) fn get_or_compute(
        &self,
        machines: &Hash,
        z: &Block,
        compute: impl FnOnce() -> Scores,
    ) -> Arc<Scores> {
        if z.lanes() < LEAST_LANES {
            return Arc::new(compute());
        }
        let values = (0..z.rows()).flat_map(|j| z.row(j));
        let bytes: Vec<u8> = values.flat_map(|x| x.to_le_bytes()).collect();
        let key = blake3::keyed_hash(machines.as_bytes(), &bytes);
        if let Some((_, known)) = self.recent().iter().rfind(|(known, _)| *known == key) {
            return known.clone();
        }
        // Computed without the lock, so two threads may both do it.
        let scores = Arc::new(compute());
        let size = |scores: &Scores| size_of_val(scores.values.padded());
        let mut recent = self.recent();
        recent.push_back((key, scores.clone()));
        let mut held: usize = recent.iter().map(|(_, scores)| size(scores)).sum();
        while held > MAX_BYTES
            && let Some((_, oldest)) = recent.pop_front()
        {
            held -= size(&oldest);
        }
        scores
    }

    fn recent(&self) -> MutexGuard<'_, VecDeque<(Hash, Arc<Scores>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for ScoreMemo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ScoreMemo")
    }
}
