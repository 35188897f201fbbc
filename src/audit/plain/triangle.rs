//! The triangular factor of a tall matrix whose rows come one at a time.

use super::{LANES, Reflection, flushed};
use crate::simd::vectorized;

/// Rows that wait before they are folded in. A tile of them fits the fastest cache.
const WAITING: usize = 96;

/// Part of a row.
type Lanes = [f64; LANES];

/// `LANES` neighbouring columns.
#[derive(Clone)]
struct Tile {
    factor: Vec<Lanes>,
    waiting: Vec<Lanes>,
    /// The sum of squares of what has been folded in and did not reach the factor.
    rest: Lanes,
}

/// `R` of `Q R`, for the leading columns. The others are only carried through `Q'`.
pub(super) struct Triangle {
    leading: usize,
    tiles: Vec<Tile>,
}

impl Tile {
    /// Reflects row `j` of the factor together with the waiting rows.
    #[inline(always)]
    fn reflect(&mut self, j: usize, reflection: &Reflection) {
        let mut along = self.factor[j];
        for (row, v) in self.waiting.iter().zip(&reflection.v[1..]) {
            for lane in 0..LANES {
                along[lane] += v * row[lane];
            }
        }
        for (along, entry) in along.iter_mut().zip(&mut self.factor[j]) {
            *along *= reflection.weight;
            *entry -= *along;
        }
        for (row, v) in self.waiting.iter_mut().zip(&reflection.v[1..]) {
            for lane in 0..LANES {
                row[lane] -= v * along[lane];
            }
        }
    }
}

impl Triangle {
    pub fn new(leading: usize, width: usize) -> Triangle {
        let tile = |first: usize| Tile {
            factor: vec![[0.0; LANES]; leading.min(first + LANES)],
            waiting: Vec::with_capacity(WAITING),
            rest: [0.0; LANES],
        };
        Triangle {
            leading,
            tiles: (0..width).step_by(LANES).map(tile).collect(),
        }
    }

    pub fn add(&mut self, row: &[f64]) {
        for (tile, part) in self.tiles.iter_mut().zip(row.chunks(LANES)) {
            let mut lanes = [0.0; LANES];
            for (lane, &x) in lanes.iter_mut().zip(part) {
                *lane = flushed(x);
            }
            tile.waiting.push(lanes);
        }
        if self.tiles[0].waiting.len() == WAITING {
            self.fold();
        }
    }

    /// Takes the waiting rows in. Call it once more after the last row.
    pub fn fold(&mut self) {
        vectorized(
            #[inline(always)]
            || {
                let mut reflections = Vec::with_capacity(self.leading);
                for tile in &mut self.tiles {
                    for j in 0..tile.factor.len() {
                        if j == reflections.len() {
                            let mut column = Vec::with_capacity(1 + WAITING);
                            column.push(tile.factor[j][j % LANES]);
                            column.extend(tile.waiting.iter().map(|row| row[j % LANES]));
                            reflections.push(Reflection::of(column));
                        }
                        if reflections[j].weight != 0.0 {
                            tile.reflect(j, &reflections[j]);
                        }
                    }
                    for row in tile.waiting.drain(..) {
                        for (rest, x) in tile.rest.iter_mut().zip(row) {
                            *rest += x * x;
                        }
                    }
                }
            },
        )
    }

    /// Column `j` of the factor, with an entry for each leading column.
    pub fn column(&self, j: usize) -> Vec<f64> {
        let rows = self.tiles[j / LANES].factor.iter().take(j + 1);
        let mut column: Vec<f64> = rows.map(|row| row[j % LANES]).collect();
        column.resize(self.leading, 0.0);
        column
    }

    /// The squared length of the part of a carried column that the leading ones do not span.
    pub fn rest(&self, j: usize) -> f64 {
        self.tiles[j / LANES].rest[j % LANES]
    }
}
