//! Run-time choice of vector instructions.

use std::sync::LazyLock;

use pulp::Arch;

/// `KOOPFLOW_SIMD=off` or `avx2` selects narrower kernels, to test and time them on any machine.
pub(crate) static ARCH: LazyLock<Arch> =
    LazyLock::new(|| match std::env::var_os("KOOPFLOW_SIMD") {
        Some(setting) if setting == "off" => Arch::Scalar,
        #[cfg(target_arch = "x86_64")]
        Some(setting) if setting == "avx2" => {
            pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3)
        }
        _ => Arch::new(),
    });

/// Runs `kernel` compiled for this CPU. Mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    ARCH.dispatch(kernel)
}

/// The instruction set in use, for provenance.
pub(crate) fn features() -> String {
    let vectors = match *ARCH {
        Arch::Scalar => "portable",
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => "avx2+fma",
        _ if cfg!(target_arch = "x86_64") => "avx512",
        _ => "neon",
    };
    format!("{} {vectors}", std::env::consts::ARCH)
}
