#![doc = include_str!("../README.md")]

extern crate self as quadrille;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;
pub mod atomic;
pub mod block;
mod maths;
mod ndrange;
mod number;
mod shared;
pub mod subgroup;

/// Makes a function, an `impl` block or a trait's methods callable from kernels.
///
/// Calls are inlined, so constants pass through them, and recursion is refused. All its loops are
/// serial. One that takes only values stays callable on the host, as plain Rust; one that takes an
/// array panics there.
///
/// ```
/// use quadrille::prelude::*;
///
/// #[func]
/// fn lerp<T: Float>(a: T, b: T, t: T) -> T {
///     a + (b - a) * t
/// }
///
/// assert_eq!(lerp(2.0, 4.0, 0.5), 3.0);
/// ```
pub use quadrille_macros::func;
/// Makes a function a kernel: `fn f(args)` becomes `fn f(on: &impl Launcher, args) -> Result<()>`.
///
/// The body is Rust, in which the outermost `for` is parallel. It is compiled on first use, for
/// that device, those `#[comptime]` values and those array layouts.
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[kernel(fast_math)]` | the kernel | Floats may be fused, reassociated and approximated |
/// | `#[kernel(unchecked)]` | an `unsafe fn` | Nothing is checked, and nothing may fault |
/// | `#[comptime]` | a parameter | Its value is a constant, and each value is one compilation |
/// | `#[serial]`, `#[serial(c)]` | a loop | It runs on one thread, with all inside it |
/// | `#[unroll]` | a `for` | Its index is a constant, and loops inside it can be parallel |
/// | `#[block_dim(n)]` | a parallel `for` | Its iterations form [`block`]s of `n` threads |
pub use quadrille_macros::kernel;
pub use quadrille_runtime::{Array, Device, Error, KernelValue, Launcher, Layout, Limits, LoopReport, Plan, Result};

pub use self::ndrange::{NdRange, ndrange};
pub use self::number::{Float, Int, Number};
pub use self::shared::SharedArray;

/// What most programs need. It leaves out [`Result`] and [`Error`], so as not to shadow std's.
pub mod prelude {
    pub use crate::{
        Array, Device, Float, Int, KernelValue, Launcher, Number, Plan, SharedArray, atomic, block, func, kernel,
        ndrange, subgroup,
    };
}

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/language.md")]
#[doc = include_str!("../docs/blocks.md")]
#[doc = include_str!("../docs/devices.md")]
mod manual {}
