//! Branch-free elementary functions that the compiler can vectorize, good to a few units in the last place.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI, SQRT_2};

/// Adding this rounds to an integer and leaves it in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// Arithmetic in one rounding where the CPU has it. Without hardware, `mul_add` would be very slow.
#[inline(always)]
pub(crate) fn mul_add<const FUSED: bool>(a: f64, b: f64, c: f64) -> f64 {
    if FUSED { a.mul_add(b, c) } else { a * b + c }
}

/// Calls `$kernel::<FUSED>` compiled for this CPU.
macro_rules! fused {
    ($($kernel:ident)::+($($argument:expr),*)) => {
        if matches!(*$crate::simd::ARCH, pulp::Arch::Scalar) {
            $($kernel)::+::<false>($($argument),*)
        } else {
            $crate::simd::vectorized(#[inline(always)] || $($kernel)::+::<true>($($argument),*))
        }
    };
}
pub(crate) use fused;

#[inline(always)]
fn horner<const FUSED: bool, const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    let mut i = N - 1;
    while i > 0 {
        i -= 1;
        sum = mul_add::<FUSED>(sum, x, coefficients[i]);
    }
    sum
}

/// The first terms of a series whose term `k` is the one before times `$ratio`.
macro_rules! series {
    ($terms:literal, |$k:ident| $ratio:expr) => {{
        let mut terms = [1.0; $terms];
        let mut i = 1;
        while i < $terms {
            let $k = i as f64;
            terms[i] = terms[i - 1] * $ratio;
            i += 1;
        }
        terms
    }};
}

/// 2^x for x from -1021 to 1023.
#[inline(always)]
pub(crate) fn normal_exp2<const FUSED: bool>(x: f64) -> f64 {
    const TERMS: [f64; 13] = series!(13, |k| LN_2 / k);
    let rounded = x + ROUNDER;
    let power = horner::<FUSED, 13>(x - (rounded - ROUNDER), &TERMS);
    f64::from_bits(power.to_bits().wrapping_add(rounded.to_bits() << 52))
}

/// The same, with zero below that range and NaN for NaN.
#[inline(always)]
fn exp2<const FUSED: bool>(x: f64) -> f64 {
    let power = normal_exp2::<FUSED>(x) + 0.0 * x;
    if x < -1021.0 { 0.0 } else { power }
}

#[inline(always)]
pub(crate) fn exp<const FUSED: bool>(x: f64) -> f64 {
    exp2::<FUSED>(x * LOG2_E)
}

/// The natural logarithm of a positive normal number.
#[inline(always)]
pub(crate) fn ln<const FUSED: bool>(x: f64) -> f64 {
    const TERMS: [f64; 11] = series!(11, |k| (2.0 * k - 1.0) / (2.0 * k + 1.0));
    const MANTISSA: u64 = (1 << 52) - 1;
    let exponent = f64::from_bits(ROUNDER.to_bits() | x.to_bits() >> 52) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits(x.to_bits() & MANTISSA | 1f64.to_bits());
    let (mantissa, exponent) = if mantissa > SQRT_2 {
        (mantissa / 2.0, exponent + 1.0)
    } else {
        (mantissa, exponent)
    };
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    mul_add::<FUSED>(exponent, LN_2, 2.0 * s * horner::<FUSED, 11>(s * s, &TERMS))
}

/// The arc cosine of a number in [-1, 1].
#[inline(always)]
pub(crate) fn acos<const FUSED: bool>(x: f64) -> f64 {
    const TERMS: [f64; 23] = series!(23, |k| (2.0 * k - 1.0) * (2.0 * k - 1.0)
        / (2.0 * k * (2.0 * k + 1.0)));
    let near_zero = x.abs() <= 0.5;
    let square = if near_zero {
        x * x
    } else {
        (1.0 - x.abs()) / 2.0
    };
    let arcsine = square.sqrt() * horner::<FUSED, 23>(square, &TERMS);
    let angle = if near_zero {
        FRAC_PI_2 - arcsine
    } else {
        2.0 * arcsine
    };
    if x < 0.0 { PI - angle } else { angle }
}

/// cos(2 pi x).
#[inline(always)]
pub(crate) fn cos_turns<const FUSED: bool>(x: f64) -> f64 {
    const TERMS: [f64; 11] = series!(11, |k| -1.0 / (2.0 * k * (2.0 * k + 1.0)));
    let angle = 2.0 * PI * (0.25 - (x - ((x + ROUNDER) - ROUNDER)).abs());
    angle * horner::<FUSED, 11>(angle * angle, &TERMS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_libm() {
        for i in -2000..=2000 {
            let x = f64::from(i) / 2000.0;
            assert!((exp2::<true>(700.0 * x) / libm::exp2(700.0 * x) - 1.0).abs() < 1e-15);
            assert!((ln::<false>(libm::exp(30.0 * x)) - 30.0 * x).abs() < 1e-14);
            assert!((acos::<true>(x) - libm::acos(x)).abs() < 1e-15);
            assert!((cos_turns::<false>(3.0 * x) - libm::cos(6.0 * PI * x)).abs() < 1e-14);
        }
        assert_eq!(exp2::<false>(f64::NEG_INFINITY), 0.0);
        assert!(exp2::<false>(f64::NAN).is_nan());
    }
}
