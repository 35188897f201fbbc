//! Normal draws from many streams side by side, bit for bit those of `normal`.
//!
//! `rand_distr` draws by a ziggurat: 99% of draws take one word of the stream, a product and a
//! comparison. That case runs here across all streams at once, and the rest go back to the library.

use std::convert::Infallible;
use std::sync::LazyLock;

use rand::{Rng, RngExt, TryRng};
use rand_distr::StandardNormal;

use super::Stream;
use crate::expr::BROAD;
use crate::simd::{ARCH, vectorized};

/// The multiplier of `Pcg64Mcg`, in halves.
const MULTIPLIER_HIGH: u64 = 0x2360_ed05_1fc6_5da4;
const MULTIPLIER_LOW: u64 = 0x4385_df64_9fcc_f645;

/// For each layer of the ziggurat, its half width and that of the layer above.
///
/// The library keeps its table private, but a draw from a chosen word shows one entry of it.
static LAYERS: LazyLock<[[f64; 2]; 256]> = LazyLock::new(|| {
    // So near the middle that every layer accepts it, and a power of two, which rounds nothing.
    let position = 0.5f64.powi(40);
    let width = |layer: usize| {
        let word = (position + 3.0).to_bits() << 12 | layer as u64;
        let draw: f64 = Resumed {
            word: Some(word),
            rest: Stream::new(1),
        }
        .sample(StandardNormal);
        draw / position
    };
    std::array::from_fn(|i| [width(i), if i < 255 { width(i + 1) } else { 0.0 }])
});

/// The streams of a batch of at most `BROAD` episodes.
pub(crate) enum Normals {
    /// Too few to gain from vectors, or the CPU has none.
    Apart(Vec<Stream>),
    Together(Box<Lockstep>),
}

impl Normals {
    pub fn new(streams: Vec<Stream>) -> Normals {
        if streams.len() <= BROAD / 2 || matches!(*ARCH, pulp::Arch::Scalar) {
            return Normals::Apart(streams);
        }
        let mut together = Box::new(Lockstep {
            high: [0; BROAD],
            low: [0; BROAD],
            words: [0; BROAD],
            positions: [0.0; BROAD],
        });
        for (lane, stream) in streams.iter().enumerate() {
            together.store(lane, stream);
        }
        Normals::Together(together)
    }

    /// Adds `size` times the next draw of its own stream to each value.
    #[inline]
    pub fn add(&mut self, size: f64, values: &mut [f64]) {
        match self {
            Normals::Apart(streams) => {
                for (value, stream) in values.iter_mut().zip(streams) {
                    *value += size * super::normal(stream);
                }
            }
            Normals::Together(streams) => vectorized(
                #[inline(always)]
                || streams.add(size, values),
            ),
        }
    }
}

/// Streams with their 128-bit states in halves, and the word that each gave last.
#[repr(align(64))]
pub(crate) struct Lockstep {
    high: [u64; BROAD],
    low: [u64; BROAD],
    words: [u64; BROAD],
    positions: [f64; BROAD],
}

impl Lockstep {
    #[inline(always)]
    fn add(&mut self, size: f64, values: &mut [f64]) {
        let layers = &*LAYERS;
        self.advance();
        for (lane, value) in (0..BROAD).zip(values) {
            let [width, above] = layers[self.words[lane] as usize & 0xff];
            let mut draw = self.positions[lane] * width;
            if draw.abs() >= above {
                draw = self.finish(lane);
            }
            *value += size * draw;
        }
    }

    /// Takes the next word of each stream, and from it a position between -1 and 1.
    #[inline(always)]
    fn advance(&mut self) {
        for lane in 0..BROAD {
            let low = self.low[lane];
            let high = high_product(low, MULTIPLIER_LOW)
                .wrapping_add(low.wrapping_mul(MULTIPLIER_HIGH))
                .wrapping_add(self.high[lane].wrapping_mul(MULTIPLIER_LOW));
            let low = low.wrapping_mul(MULTIPLIER_LOW);
            let word = (high ^ low).rotate_right((high >> 58) as u32);
            self.high[lane] = high;
            self.low[lane] = low;
            self.words[lane] = word;
            self.positions[lane] = f64::from_bits(2f64.to_bits() | word >> 12) - 3.0;
        }
    }

    /// The draw whose first word fell outside its layer's core.
    #[cold]
    #[inline(never)]
    fn finish(&mut self, lane: usize) -> f64 {
        let mut resumed = Resumed {
            word: Some(self.words[lane]),
            rest: self.load(lane),
        };
        let draw = resumed.sample(StandardNormal);
        self.store(lane, &resumed.rest);
        draw
    }

    fn load(&self, lane: usize) -> Stream {
        Stream::new(u128::from(self.high[lane]) << 64 | u128::from(self.low[lane]))
    }

    fn store(&mut self, lane: usize, stream: &Stream) {
        self.high[lane] = (stream.state() >> 64) as u64;
        self.low[lane] = stream.state() as u64;
    }
}

/// The upper half of a 128-bit product, from 32-bit products, which vector units have.
#[inline(always)]
fn high_product(a: u64, b: u64) -> u64 {
    const HALF: u64 = 0xffff_ffff;
    let middle = (a >> 32) * (b & HALF) + (((a & HALF) * (b & HALF)) >> 32);
    let other = (a & HALF) * (b >> 32) + (middle & HALF);
    (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)
}

/// A stream with a word put back in front of it.
struct Resumed {
    word: Option<u64>,
    rest: Stream,
}

impl TryRng for Resumed {
    type Error = Infallible;

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.word.take().unwrap_or_else(|| self.rest.next_u64()))
    }

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.next_u64() as u32)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.rest.try_fill_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Streams, normal};
    use super::*;

    #[test]
    fn every_draw_is_the_library_s() {
        let streams = Streams::new(&0.into(), "test");
        for lanes in [5, 50, BROAD] {
            let mut alone: Vec<Stream> = (0..lanes).map(|lane| streams.stream(lane)).collect();
            let mut together = Normals::new(alone.clone());
            for _ in 0..10_000 {
                let mut found = vec![0.0; lanes];
                together.add(1.0, &mut found);
                assert_eq!(found, alone.iter_mut().map(normal).collect::<Vec<_>>());
            }
        }
    }
}
