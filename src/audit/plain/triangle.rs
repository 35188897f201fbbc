//! The triangular factor of a tall matrix whose rows come one at a time.

use pulp::{Simd, WithSimd};

use super::{LANES, Reflection, flushed};
use crate::simd::ARCH;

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
    fn reflect<S: Simd>(&mut self, simd: S, j: usize, reflection: &Reflection) {
        let mut along = self.factor[j];
        for (row, &v) in self.waiting.iter().zip(&reflection.v[1..]) {
            add(simd, &mut along, v, row);
        }
        for (along, entry) in along.iter_mut().zip(&mut self.factor[j]) {
            *along *= reflection.weight;
            *entry -= *along;
        }
        for (row, &v) in self.waiting.iter_mut().zip(&reflection.v[1..]) {
            add(simd, row, -v, &along);
        }
    }
}

/// In explicit vectors: left to itself, the compiler gathers across rows, at a tenth of the speed.
#[inline(always)]
fn add<S: Simd>(simd: S, sum: &mut Lanes, weight: f64, term: &Lanes) {
    let weight = simd.splat_f64s(weight);
    let sums = S::as_mut_simd_f64s(sum).0;
    for (sum, &x) in sums.iter_mut().zip(S::as_simd_f64s(term).0) {
        *sum = simd.mul_add_e_f64s(weight, x, *sum);
    }
}

impl WithSimd for &mut Triangle {
    type Output = ();

    /// Folds the waiting rows in.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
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
                    tile.reflect(simd, j, &reflections[j]);
                }
            }
            for row in tile.waiting.drain(..) {
                for (rest, x) in tile.rest.iter_mut().zip(row) {
                    *rest += x * x;
                }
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
        ARCH.dispatch(self);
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
