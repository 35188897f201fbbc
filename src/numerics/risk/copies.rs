//! Recognizes dependent data by its values, where its origin does not give it away.

use std::collections::HashMap;

use crate::numerics::random::mix;
use crate::numerics::{Data, Origin, Piece};

/// Identical consecutive transitions that make a copy. Fewer are no leak: quantized sensors repeat short runs.
const RUN: usize = 32;

/// Whole-numbered states, such as a chain's, repeat by nature.
fn is_continuous(data: &Data) -> bool {
    let fractional = |piece: &Piece| {
        (0..data.layout.states.len())
            .any(|j| data.values(j, piece).iter().any(|x| x.fract() != 0.0))
    };
    data.pieces.iter().any(fractional)
}

/// A hash of a row's states, whatever their order.
fn row_hash(data: &Data, row: usize) -> u64 {
    data.columns[..data.layout.states.len()]
        .iter()
        .fold(0, |sum: u64, column| {
            sum.wrapping_add(mix((column[row] + 0.0).to_bits()))
        })
}

/// A hash of every run of varying transitions, with its episode. In such a run, each row differs from the two before it.
fn runs(data: &Data) -> impl Iterator<Item = (u64, Origin)> {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    let leaving = BASE.wrapping_pow(RUN as u32 + 1);
    data.pieces
        .iter()
        .filter(|piece| piece.rows > RUN)
        .flat_map(move |piece| {
            let rows: Vec<u64> = piece.range().map(|row| row_hash(data, row)).collect();
            let (mut hash, mut varying) = (0u64, 0);
            (0..rows.len()).filter_map(move |k| {
                let old = k
                    .checked_sub(RUN + 1)
                    .map_or(0, |k| rows[k].wrapping_mul(leaving));
                hash = hash
                    .wrapping_mul(BASE)
                    .wrapping_add(rows[k])
                    .wrapping_sub(old);
                varying = if k == 0 || rows[k.saturating_sub(2)..k].contains(&rows[k]) {
                    0
                } else {
                    varying + 1
                };
                (varying >= RUN).then_some((hash, piece.origin))
            })
        })
}

/// The runs of a data set, to look other data up in.
pub struct Fingerprints {
    runs: HashMap<u64, Origin>,
    /// Two of its own episodes that share a run.
    pub repeated: Option<[Origin; 2]>,
}

impl Fingerprints {
    /// Indexes `data`.
    pub fn of(data: &Data) -> Self {
        let mut prints = Fingerprints {
            runs: HashMap::new(),
            repeated: None,
        };
        for (hash, origin) in runs(data).take(if is_continuous(data) { usize::MAX } else { 0 }) {
            let first = *prints.runs.entry(hash).or_insert(origin);
            prints.repeated = prints
                .repeated
                .or((first != origin).then_some([first, origin]));
        }
        prints
    }

    /// Whether there is any run to look up.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// An indexed episode that shares a run with `other`.
    pub fn shared_with(&self, other: &Data) -> Option<Origin> {
        runs(other).find_map(|(hash, _)| self.runs.get(&hash).copied())
    }
}

/// Whether most episodes start at a state where just one other ends, as the pieces of one trajectory do.
pub fn are_chained(data: &Data) -> bool {
    if !is_continuous(data) {
        return false;
    }
    // For each state: how many episodes start there, and how many end there.
    let mut ends: HashMap<u64, [u32; 2]> = HashMap::new();
    let mut episodes = 0;
    for pieces in data.episodes() {
        let [first, last] = [pieces[0].start, pieces[pieces.len() - 1].range().end - 1]
            .map(|row| row_hash(data, row));
        if first != last {
            ends.entry(first).or_default()[0] += 1;
            ends.entry(last).or_default()[1] += 1;
        }
        episodes += 1;
    }
    let links = ends.values().filter(|&&counts| counts == [1, 1]).count();
    links >= 2 && 2 * links > episodes
}
