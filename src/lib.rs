#![doc = include_str!("../README.md")]

extern crate self as quadrille;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;
pub mod algorithms;
pub mod atomic;
pub mod autodiff;
pub mod block;
mod compiler;
mod delay;
pub mod geometry;
pub mod hessian;
mod linalg;
mod local;
mod maths;
mod ndrange;
mod number;
mod pack;
pub mod random;
mod shared;
pub mod sparse;
pub mod subgroup;
pub mod tile;

/// The `half` crate's 16-bit float, which kernels can hold and compute with.
#[doc(no_inline)]
pub use half::f16;
/// Lets kernels take a struct of arrays by reference.
///
/// A field is an [`Array`], a value, another such struct, or an `Option`, a reference, a `[_; N]`, a `Vec` or a slice
/// of arrays or structs. A `#[comptime]` field is a constant, and so are the length of a list and whether an optional
/// array is there.
///
/// Kernels change only the elements of the arrays. A field that has `#[kernel_args(skip)]` is for the host alone, and
/// can be of any type.
///
/// ```
/// use quadrille::prelude::*;
///
/// #[derive(KernelArgs)]
/// struct Particles {
///     height: Array<f32>,
///     speed: Option<Array<f32>>,
///     #[comptime]
///     step: f32,
/// }
///
/// #[kernel]
/// fn advance(particles: &mut Particles) {
///     for i in 0..particles.height.len() {
///         if let Some(speed) = &particles.speed {
///             particles.height[i] += speed[i] * particles.step;
///         }
///     }
/// }
///
/// let device = Device::from_env()?;
/// let (height, speed) = (Array::zeros(&device, [2])?, Some(Array::full(&device, [2], 4.0)?));
/// let mut particles = Particles { height, speed, step: 0.5 };
/// advance(&device, &mut particles)?;
/// assert_eq!(particles.height.to_vec()?, [2.0, 2.0]);
/// # Ok::<(), quadrille::Error>(())
/// ```
pub use quadrille_macros::KernelArgs;
/// Lets kernels hold a struct or an enum, which must be `Copy` and have only values for fields.
///
/// On a device, an enum takes the room of a tag and of all its variants' fields together.
///
/// ```
/// use quadrille::prelude::*;
///
/// #[derive(Clone, Copy, KernelValue)]
/// enum Shape {
///     Point,
///     Square { side: f32 },
/// }
///
/// #[kernel]
/// fn areas(shapes: &Array<Shape>, areas: &mut Array<f32>) {
///     for i in 0..shapes.len() {
///         areas[i] = match shapes[i] {
///             Shape::Point => 0.0,
///             Shape::Square { side } => side * side,
///         };
///     }
/// }
///
/// let device = Device::from_env()?;
/// let shapes = Array::from_slice(&device, [2], &[Shape::Square { side: 3.0 }, Shape::Point])?;
/// let mut found = Array::zeros(&device, [2])?;
/// areas(&device, &shapes, &mut found)?;
/// assert_eq!(found.to_vec()?, [9.0, 0.0]);
/// # Ok::<(), quadrille::Error>(())
/// ```
pub use quadrille_macros::KernelValue;
/// Makes a function, an `impl` block or a trait's methods callable from kernels.
///
/// Calls are inlined, so constants pass through them, and only a constant can end a recursion. All the loops of such a
/// function are serial. A function that takes only values stays callable on the host, as plain Rust. A function that
/// takes an array panics if the host calls it.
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
/// A kernel that returns a `T` gives the host a `Result<T>`, for which the host waits. A method takes its launcher
/// after `self`. Another kernel calls either with no launcher, and gets the `T` itself.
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
#[cfg(feature = "dlpack")]
pub use quadrille_runtime::DlpackAbi;
#[cfg(feature = "npy")]
pub use quadrille_runtime::Npz;
#[cfg(feature = "raw")]
pub use quadrille_runtime::RawArray;
#[cfg(feature = "mpi")]
#[doc(inline)]
pub use quadrille_runtime::mpi;
#[cfg(feature = "python")]
#[doc(inline)]
pub use quadrille_runtime::python;
pub use quadrille_runtime::{
    AccessClass, AccessKind, AccessReport, Array, ClassReport, Coalescing, CoalescingReport, CompileProgress, Counters,
    Device, Error, Event, GpuReport, Gradients, Graph, KernelArgs, KernelProfile, KernelValue, Launcher, Layout,
    Limits, LoopProfile, LoopReport, PendingRead, Plan, Precompiler, Profile, Profiler, Recorder, Result, SerialReport,
    Stream, Tangents, Tape, TapeMemory, TransferKind, TransferProfile, WaitGuard, WaitProfile, check_gradients,
    forbid_waits, load_pack,
};

pub use self::delay::DelayBuffer;
pub use self::linalg::public::*;
pub use self::local::LocalArray;
pub use self::ndrange::{NdRange, ndrange};
pub use self::number::{Float, Int, Number};
pub use self::shared::SharedArray;

/// The names that most programs need. It leaves out [`Result`] and [`Error`], so as not to shadow std's.
pub mod prelude {
    #[cfg(feature = "npy")]
    #[doc(no_inline)]
    pub use crate::Npz;
    #[doc(no_inline)]
    pub use crate::linalg::public::*;
    #[doc(no_inline)]
    pub use crate::{
        Array, Device, Float, Int, KernelArgs, KernelValue, Launcher, LocalArray, Number, Plan, SharedArray, atomic,
        block, f16, func, kernel, ndrange, subgroup, tile,
    };
}

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/language.md")]
#[doc = include_str!("../docs/races.md")]
#[doc = include_str!("../docs/types.md")]
#[doc = include_str!("../docs/std.md")]
#[doc = include_str!("../docs/arguments.md")]
#[doc = include_str!("../docs/blocks.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/runtime.md")]
#[doc = include_str!("../docs/debugging.md")]
#[doc = include_str!("../docs/interop.md")]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/algorithms.md")]
#[doc = include_str!("../docs/geometry.md")]
#[doc = include_str!("../docs/sparse.md")]
#[doc = include_str!("../docs/gradients.md")]
#[doc = include_str!("../docs/linear-algebra.md")]
#[doc = include_str!("../docs/maths.md")]
#[doc = include_str!("../docs/gpu.md")]
#[doc = include_str!("../docs/performance.md")]
#[doc = include_str!("../docs/packs.md")]
mod manual {}

#[cfg(all(doctest, feature = "mpi"))]
#[doc = include_str!("../docs/mpi.md")]
mod manual_of_mpi {}
