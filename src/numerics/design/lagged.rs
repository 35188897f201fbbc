//! Products of each sample with its successor, in three quarters of the multiplications.
//!
//! With `e` the even lanes and `o` the odd, the sum is `e[j] o[j]' + o[j] e[j+1]'`. That equals
//! `o[j] (e[j+1] - e[j])' - (o[j] - e[j]) (o[j] - e[j])'` plus the Gram matrix of all lanes, which is known.
//! Both products run over half the lanes, and the second is symmetric.

use super::tiles::Products;
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::simd::vectorized;

pub(super) struct Lagged {
    strides: Products,
    steps: Products,
}

/// The odd lanes, the strides from one even lane to the next, and the steps from even to odd.
pub(super) struct Halves([Block; 3]);

impl Halves {
    pub fn new(rows: usize, lanes: usize) -> Self {
        Halves([(); 3].map(|()| Block::new(rows, lanes.div_ceil(2))))
    }
}

impl Lagged {
    /// For `rows` variables against the successors of the first `cols`.
    pub fn new(rows: usize, cols: usize) -> Self {
        Lagged {
            strides: Products::dense(rows, cols),
            steps: Products::gram(rows),
        }
    }

    pub fn zeros(&self) -> [Vec<f64>; 2] {
        [self.strides.zeros(), self.steps.zeros()]
    }

    /// The block's padding must be zero.
    pub fn accumulate(&self, block: &Block, Halves(halves): &mut Halves, sums: &mut [Vec<f64>; 2]) {
        let count = block.lanes().div_ceil(2);
        for half in halves.iter_mut() {
            half.set_lanes(count);
            half.clear_padding();
        }
        let [odd, strides, steps] = halves;
        vectorized(
            #[inline(always)]
            || {
                for i in 0..block.rows() {
                    let pairs = &block.padded()[i * block.stride()..].as_chunks::<2>().0[..=count];
                    split(pairs, odd.row_mut(i), strides.row_mut(i), steps.row_mut(i));
                }
            },
        );
        self.strides.accumulate([odd, strides], &mut sums[0]);
        self.steps.accumulate([steps, steps], &mut sums[1]);
    }

    /// The products times `factor`, given each entry of the Gram matrix of all lanes.
    pub fn matrix(
        &self,
        [strides, steps]: &[Vec<f64>; 2],
        gram: impl Fn(usize, usize) -> f64,
        factor: f64,
    ) -> Matrix {
        let (rows, cols) = self.strides.shape();
        Matrix::from_fn(rows, cols, |i, j| {
            let difference = self.strides.entry(strides, i, j) - self.steps.entry(steps, i, j);
            (gram(i, j) + difference) * factor
        })
    }
}

#[inline(always)]
fn split(pairs: &[[f64; 2]], odd: &mut [f64], strides: &mut [f64], steps: &mut [f64]) {
    let outputs = odd.iter_mut().zip(strides).zip(steps);
    for (((odd, stride), step), (own, next)) in outputs.zip(pairs.iter().zip(&pairs[1..])) {
        *odd = own[1];
        *stride = next[0] - own[0];
        *step = own[1] - own[0];
    }
}
