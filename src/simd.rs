//! Run-time choice of vector instructions.

use std::sync::LazyLock;

use pulp::Arch;

/// `KOOPFLOW_SIMD=off` selects the portable kernels, to test and time them on any machine.
pub(crate) static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var_os("KOOPFLOW_SIMD") {
    Some(setting) if setting == "off" => Arch::Scalar,
    _ => Arch::new(),
});

/// Runs `kernel` compiled for this CPU. Mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    ARCH.dispatch(kernel)
}

/// The instruction set in use, for provenance.
pub(crate) fn features() -> String {
    let vectors = if matches!(*ARCH, Arch::Scalar) {
        "portable"
    } else if cfg!(target_arch = "aarch64") {
        "neon"
    } else {
        "avx2+fma"
    };
    format!("{} {vectors}", std::env::consts::ARCH)
}
