//! Remembers the latest KAHM scores. They are the costly part, and every omega and every stage that
//! lifts the same states needs the same ones. They are found by content, so no result depends on this.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use blake3::Hash;

use super::kahm::Machines;
use super::kahm_kernel::{self, Scores};
use crate::numerics::algebra::block::Block;

const MAX_BYTES: usize = 16 << 20;
/// Fewer states than this come from rollouts, which never repeat them.
const LEAST_LANES: usize = 512;

/// Oldest first.
static RECENT: Mutex<VecDeque<(Hash, Arc<Scores>)>> = Mutex::new(VecDeque::new());

pub(super) fn scores(machines: &Machines, z: &Block) -> Arc<Scores> {
    let compute = || Arc::new(kahm_kernel::scores(machines, z));
    if z.lanes() < LEAST_LANES {
        return compute();
    }
    let scoring = (
        machines.numerics,
        &machines.centers,
        &machines.models,
        z.points(),
    );
    let Ok(key) = postcard::to_stdvec(&scoring).map(|bytes| blake3::hash(&bytes)) else {
        return compute();
    };
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = recent().iter().rfind(|(known, _)| *known == key) {
        return known.clone();
    }
    let (scores, mut recent) = (compute(), recent());
    recent.push_back((key, scores.clone()));
    let mut bytes: usize = recent
        .iter()
        .map(|(_, scores)| size_of_val(scores.values.padded()))
        .sum();
    while bytes > MAX_BYTES {
        bytes -= recent
            .pop_front()
            .map_or(bytes, |(_, scores)| size_of_val(scores.values.padded()));
    }
    scores
}
