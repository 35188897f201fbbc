//! The least and the greatest of many values, in one pass.

use pulp::{Simd, WithSimd};

use crate::simd::ARCH;

#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// NaN is passed over.
    pub low: f64,
    pub high: f64,
    pub is_finite: bool,
}

impl Extent {
    pub const EMPTY: Extent = Extent {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
        is_finite: true,
    };

    pub fn of(values: &[f64]) -> Extent {
        ARCH.dispatch(Pass(values))
    }

    pub fn with(self, other: Extent) -> Extent {
        Extent {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            is_finite: self.is_finite && other.is_finite,
        }
    }
}

struct Pass<'a>(&'a [f64]);

impl WithSimd for Pass<'_> {
    type Output = Extent;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Extent {
        let (vectors, rest) = S::as_simd_f64s(self.0);
        let mut low = simd.splat_f64s(f64::INFINITY);
        let mut high = simd.splat_f64s(f64::NEG_INFINITY);
        // Zero times anything but a finite number is NaN.
        let zero = simd.splat_f64s(0.0);
        let mut products = zero;
        for &x in vectors {
            low = simd.select_f64s(simd.less_than_f64s(x, low), x, low);
            high = simd.select_f64s(simd.greater_than_f64s(x, high), x, high);
            products = simd.add_f64s(products, simd.mul_f64s(zero, x));
        }
        let whole = Extent {
            low: simd.reduce_min_f64s(low),
            high: simd.reduce_max_f64s(high),
            is_finite: simd.reduce_sum_f64s(products) == 0.0,
        };
        let single = |&x: &f64| Extent {
            low: x,
            high: x,
            is_finite: x.is_finite(),
        };
        rest.iter().map(single).fold(whole, Extent::with)
    }
}
