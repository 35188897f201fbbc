//! The one pass over a column that every log pays for: its least and greatest value, and whether it
//! has holes.

use rayon::prelude::*;

use crate::numerics::algebra::extent::Extent;

const BLOCK: usize = 1 << 10;

/// The least or the greatest finite value.
pub(super) struct End {
    pub value: f64,
    /// Whether it stands more than once.
    pub repeats: bool,
}

pub(super) struct Extremes {
    /// Empty for a column with no readings.
    pub ends: Vec<End>,
    pub is_finite: bool,
}

impl Extremes {
    pub fn of(column: &[f64]) -> Extremes {
        let blocks = column.par_chunks(BLOCK).with_min_len(64);
        let blocks: Vec<Extent> = blocks.map(Extent::of).collect();
        let whole = blocks.iter().copied().fold(Extent::EMPTY, Extent::with);
        let end = |value: f64| {
            let all = column.chunks(BLOCK).zip(&blocks);
            let holding = all.filter(|(_, extent)| extent.low == value || extent.high == value);
            let mut equal = holding
                .flat_map(|(block, _)| block)
                .filter(|&&x| x == value);
            End {
                value,
                repeats: equal.nth(1).is_some(),
            }
        };
        Extremes {
            ends: [whole.low, whole.high]
                .into_iter()
                .filter(|x| x.is_finite())
                .map(end)
                .collect(),
            is_finite: whole.is_finite,
        }
    }
}
