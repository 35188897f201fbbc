//! Sums of products of rows of a block, twelve at a time: the inner loop of the moments pass.

use std::collections::HashMap;

use pulp::{Simd, WithSimd};

use crate::numerics::Matrix;
use crate::numerics::algebra::block::{Block, PADDING};
use crate::simd::ARCH;

/// Four rows against three fill the sixteen AVX2 registers exactly.
const TALL: usize = 4;
const WIDE: usize = 3;
/// Rows that stay in the second-level cache while the others pass by them.
const PANEL: usize = 16 * WIDE;

#[derive(Clone, Copy)]
struct Tile {
    tall: [usize; TALL],
    wide: [usize; WIDE],
}

/// Which tiles to compute for a matrix of products, and where each entry is then found.
pub(super) struct Products {
    tiles: Vec<Tile>,
    entries: Vec<u32>,
    shape: (usize, usize),
}

impl Tile {
    /// The tiles over `rows` x `cols`, panel by panel. Edge tiles repeat their last row.
    fn cover(rows: usize, cols: usize) -> impl Iterator<Item = Tile> {
        let starts = (0..cols).step_by(PANEL).flat_map(move |panel| {
            let columns = (panel..cols.min(panel + PANEL)).step_by(WIDE);
            (0..rows)
                .step_by(TALL)
                .flat_map(move |i| columns.clone().map(move |j| (i, j)))
        });
        starts.map(move |(i, j)| Tile {
            tall: std::array::from_fn(|k| (i + k).min(rows - 1)),
            wide: std::array::from_fn(|k| (j + k).min(cols - 1)),
        })
    }

    fn pairs(self) -> impl Iterator<Item = (usize, usize)> {
        self.tall
            .into_iter()
            .flat_map(move |i| self.wide.map(|j| (i, j)))
    }
}

impl Products {
    fn of(tiles: Vec<Tile>, shape: (usize, usize), symmetric: bool) -> Self {
        let mut entries = vec![0; shape.0 * shape.1];
        for (position, (i, j)) in tiles.iter().flat_map(|tile| tile.pairs()).enumerate() {
            entries[i * shape.1 + j] = position as u32;
            if symmetric {
                entries[j * shape.1 + i] = position as u32;
            }
        }
        Products {
            tiles,
            entries,
            shape,
        }
    }

    /// Each of `rows` rows of one block against each of `cols` rows of another.
    pub fn dense(rows: usize, cols: usize) -> Self {
        Self::of(Tile::cover(rows, cols).collect(), (rows, cols), false)
    }

    /// Every row against every other.
    pub fn gram(rows: usize) -> Self {
        let lower = Tile::cover(rows, rows).filter(|tile| tile.tall[TALL - 1] >= tile.wide[0]);
        Self::of(lower.collect(), (rows, rows), true)
    }

    /// The same, where two pairs of rows have the same product if their signatures have the same sum.
    ///
    /// A Gram matrix of monomials has few distinct entries (x^2 times y^2 is xy times xy), so tiles are
    /// chosen greedily until they hold one of each.
    pub fn distinct_gram(signatures: &[u128]) -> Self {
        let mut products = Self::gram(signatures.len());
        let mut numbers = HashMap::new();
        let mut moments = Vec::new();
        for (i, j) in products.tiles.iter().flat_map(|tile| tile.pairs()) {
            let fresh = numbers.len();
            let signature = signatures[i].wrapping_add(signatures[j]);
            moments.push(*numbers.entry(signature).or_insert(fresh));
        }
        let by_tile = moments.as_chunks::<{ TALL * WIDE }>().0;
        let chosen = covering_tiles(by_tile, numbers.len());
        let mut found_at = vec![0; numbers.len()];
        for (position, &moment) in chosen.iter().flat_map(|&tile| &by_tile[tile]).enumerate() {
            found_at[moment] = position as u32;
        }
        for entry in &mut products.entries {
            *entry = found_at[moments[*entry as usize]];
        }
        products.tiles = chosen.iter().map(|&tile| products.tiles[tile]).collect();
        products
    }

    pub fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.tiles.len() * TALL * WIDE]
    }

    /// Adds the blocks' products to `sums`. They have as many lanes, and their padding is zero.
    pub fn accumulate(&self, blocks: [&Block; 2], sums: &mut [f64]) {
        ARCH.dispatch(Accumulate {
            products: self,
            blocks,
            sums,
        });
    }

    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    #[inline]
    pub fn entry(&self, sums: &[f64], i: usize, j: usize) -> f64 {
        sums[self.entries[i * self.shape.1 + j] as usize]
    }

    /// The Gram matrix that `sums` holds, times `factor`.
    pub fn symmetric(&self, sums: &[f64], factor: f64) -> Matrix {
        Matrix::from_fn(self.shape.0, self.shape.1, |i, j| {
            self.entry(sums, i, j) * factor
        })
    }
}

/// Few tiles, in order, that together hold all `count` moments: first those that add the most.
fn covering_tiles(by_tile: &[[usize; TALL * WIDE]], count: usize) -> Vec<usize> {
    let mut covered = vec![false; count];
    let mut chosen = Vec::new();
    for wanted in (1..=TALL * WIDE).rev() {
        for (tile, moments) in by_tile.iter().enumerate() {
            let is_new = |&k: &usize| !covered[moments[k]] && !moments[..k].contains(&moments[k]);
            if (0..moments.len()).filter(is_new).count() >= wanted {
                chosen.push(tile);
                for &moment in moments {
                    covered[moment] = true;
                }
            }
        }
    }
    chosen.sort_unstable();
    chosen
}

struct Accumulate<'a> {
    products: &'a Products,
    blocks: [&'a Block; 2],
    sums: &'a mut [f64],
}

impl WithSimd for Accumulate<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Accumulate {
            products,
            blocks,
            sums,
        } = self;
        let length = blocks[0].lanes().next_multiple_of(PADDING);
        let vectors = length / S::F64_LANES;
        let sides = blocks.map(|block| (block.padded(), block.stride()));
        let row = |side: usize, i: usize| {
            &S::as_simd_f64s(&sides[side].0[i * sides[side].1..][..length]).0[..vectors]
        };
        for (tile, sums) in products
            .tiles
            .iter()
            .zip(sums.as_chunks_mut::<{ TALL * WIDE }>().0)
        {
            // Written out, since `map` would not be inlined into these instructions.
            let [t0, t1, t2, t3] = tile.tall;
            let [w0, w1, w2] = tile.wide;
            let tall = [row(0, t0), row(0, t1), row(0, t2), row(0, t3)];
            let wide = [row(1, w0), row(1, w1), row(1, w2)];
            let mut totals = [[simd.splat_f64s(0.0); WIDE]; TALL];
            for k in 0..vectors {
                let wide = [wide[0][k], wide[1][k], wide[2][k]];
                for (totals, tall) in totals.iter_mut().zip(tall) {
                    for (total, wide) in totals.iter_mut().zip(wide) {
                        *total = simd.mul_add_e_f64s(tall[k], wide, *total);
                    }
                }
            }
            for (sum, total) in sums.iter_mut().zip(totals.as_flattened()) {
                *sum += simd.reduce_sum_f64s(*total);
            }
        }
    }
}
