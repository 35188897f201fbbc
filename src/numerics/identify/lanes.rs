//! Vectors of single-precision lanes, and sparse products with them.

/// The lanes of one widest vector.
pub(super) const LANES: usize = 16;
/// A product finds this many results at once, so that their additions overlap.
pub(super) const GROUP: usize = 4;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Lanes = Lanes([0.0; LANES]);

    /// One band of a longer vector that is zero but for `value` in one lane.
    #[inline(always)]
    pub fn only(band: usize, lane: usize, value: f32) -> Lanes {
        let own = lane.wrapping_sub(band * LANES) as u32;
        Lanes(std::array::from_fn(|l| {
            if l as u32 == own { value } else { 0.0 }
        }))
    }

    #[inline(always)]
    pub fn map(mut self, change: impl Fn(f32) -> f32) -> Lanes {
        for value in &mut self.0 {
            *value = change(*value);
        }
        self
    }

    /// `self + factor * other`.
    #[inline(always)]
    pub fn plus<const FUSED: bool>(mut self, factor: f32, other: &Lanes) -> Lanes {
        for (sum, &value) in self.0.iter_mut().zip(&other.0) {
            *sum = if FUSED {
                factor.mul_add(value, *sum)
            } else {
                factor * value + *sum
            };
        }
        self
    }
}

/// What has died away becomes zero, since subnormal numbers are slow.
#[inline(always)]
pub(super) fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-18 { 0.0 } else { value }
}

/// Weighted sums of some sources. For each group of results, the sources that it needs at all.
pub(super) struct Layer(Vec<Vec<(usize, [f32; GROUP])>>);

impl Layer {
    /// Each source comes with its weight in each of the `results`.
    pub fn new<'a>(results: usize, sources: impl Iterator<Item = (usize, &'a [f64])>) -> Layer {
        let mut groups = vec![Vec::new(); results.div_ceil(GROUP)];
        for (source, weights) in sources {
            for (group, weights) in groups.iter_mut().zip(weights[..results].chunks(GROUP)) {
                if weights.iter().any(|&weight| weight != 0.0) {
                    let weight = |k: usize| weights.get(k).map_or(0.0, |&weight| weight as f32);
                    group.push((source, std::array::from_fn(weight)));
                }
            }
        }
        Layer(groups)
    }

    /// The vector operations of one product.
    pub fn work(&self) -> usize {
        GROUP * self.0.iter().map(Vec::len).sum::<usize>()
    }

    /// Writes whole groups of results, each as `finish` leaves it.
    #[inline(always)]
    pub fn apply<const FUSED: bool>(
        &self,
        sources: &[Lanes],
        results: &mut [Lanes],
        finish: impl Fn(usize, Lanes) -> Lanes,
    ) {
        let groups = self.0.iter().zip(results.as_chunks_mut::<GROUP>().0);
        for (index, (group, results)) in groups.enumerate() {
            let mut sums = [Lanes::ZERO; GROUP];
            for (source, weights) in group {
                let source = sources[*source];
                for (sum, &weight) in sums.iter_mut().zip(weights) {
                    *sum = sum.plus::<FUSED>(weight, &source);
                }
            }
            for k in 0..GROUP {
                results[k] = finish(index * GROUP + k, sums[k]);
            }
        }
    }
}
