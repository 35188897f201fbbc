//! Random streams: one for each purpose and episode of a seed.

mod normals;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::param::Seed;
pub(crate) use normals::Normals;

pub(crate) type Stream = Pcg64Mcg;

/// The streams of one seed for one purpose.
pub(crate) struct Streams([u64; 2]);

impl Streams {
    pub fn new(seed: &Seed, purpose: &str) -> Self {
        let key = blake3::keyed_hash(seed.digest().as_bytes(), purpose.as_bytes());
        let words = key.as_bytes().as_chunks::<8>().0;
        Streams([u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])])
    }

    pub fn stream(&self, index: usize) -> Stream {
        let [high, low] = self.0.map(|word| mix(word.wrapping_add(mix(index as u64))));
        Stream::new(u128::from(high) << 64 | u128::from(low))
    }
}

/// SplitMix64's output function: nearby numbers give unrelated bits.
pub(crate) fn mix(number: u64) -> u64 {
    let z = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[inline]
pub(crate) fn normal(stream: &mut Stream) -> f64 {
    stream.sample(StandardNormal)
}

#[inline]
pub(crate) fn uniform(stream: &mut Stream, low: f64, high: f64) -> f64 {
    low + (high - low) * stream.random::<f64>()
}

/// A uniform index below `count`.
#[inline]
pub(crate) fn index(stream: &mut Stream, count: usize) -> usize {
    ((u128::from(stream.random::<u64>()) * count as u128) >> 64) as usize
}

/// A uniformly random order of `0..count`.
pub(crate) fn shuffled(stream: &mut Stream, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    rand::seq::SliceRandom::shuffle(&mut order[..], stream);
    order
}

/// The first `count` points of a Sobol sequence in the unit cube.
pub(crate) fn sobol(dimensions: usize, count: usize) -> crate::Result<Vec<Vec<f64>>> {
    static TABLE: std::sync::LazyLock<sobol::params::JoeKuoD6> =
        std::sync::LazyLock::new(sobol::params::JoeKuoD6::minimal);
    crate::error::ensure!(
        dimensions <= 100,
        Limit: "a Sobol sequence serves at most 100 inputs, not {dimensions}"
    );
    Ok(sobol::Sobol::<f64>::new(dimensions, &*TABLE)
        .take(count)
        .collect())
}
