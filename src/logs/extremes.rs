//! The one pass over a column that every log pays for: its least and greatest value, and whether it
//! has holes.

use rayon::prelude::*;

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

#[derive(Clone, Copy)]
struct Bounds {
    low: f64,
    high: f64,
    is_finite: bool,
}

#[inline(always)]
fn bounds(block: &[f64]) -> Bounds {
    const LANES: usize = 8;
    let mut low = [f64::INFINITY; LANES];
    let mut high = [f64::NEG_INFINITY; LANES];
    // Zero times anything but a finite number is NaN.
    let mut zero = [0.0; LANES];
    let mut take = |lane: usize, x: f64| {
        low[lane] = if x < low[lane] { x } else { low[lane] };
        high[lane] = if x > high[lane] { x } else { high[lane] };
        zero[lane] += 0.0 * x;
    };
    let (groups, rest) = block.as_chunks::<LANES>();
    for group in groups {
        for (lane, &x) in group.iter().enumerate() {
            take(lane, x);
        }
    }
    for &x in rest {
        take(0, x);
    }
    Bounds {
        low: low.into_iter().fold(f64::INFINITY, f64::min),
        high: high.into_iter().fold(f64::NEG_INFINITY, f64::max),
        is_finite: zero.iter().all(|&x| x == 0.0),
    }
}

impl Extremes {
    pub fn of(column: &[f64]) -> Extremes {
        let of_block = |block: &[f64]| {
            crate::simd::vectorized(
                #[inline(always)]
                || bounds(block),
            )
        };
        let blocks = column.par_chunks(BLOCK).with_min_len(64);
        let blocks: Vec<Bounds> = blocks.map(of_block).collect();
        let low = blocks.iter().map(|b| b.low).fold(f64::INFINITY, f64::min);
        let high = blocks
            .iter()
            .map(|b| b.high)
            .fold(f64::NEG_INFINITY, f64::max);
        let end = |value: f64| {
            let all = column.chunks(BLOCK).zip(&blocks);
            let holding = all.filter(|(_, bounds)| bounds.low == value || bounds.high == value);
            let mut equal = holding
                .flat_map(|(block, _)| block)
                .filter(|&&x| x == value);
            End {
                value,
                repeats: equal.nth(1).is_some(),
            }
        };
        Extremes {
            ends: [low, high]
                .into_iter()
                .filter(|x| x.is_finite())
                .map(end)
                .collect(),
            is_finite: blocks.iter().all(|bounds| bounds.is_finite),
        }
    }
}
