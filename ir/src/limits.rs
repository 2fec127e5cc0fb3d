//! The limits of the compiler. Each is far above real use, and keeps a mistake from taking
//! unbounded time or memory.

/// The most axes of an array or an `ndrange`.
pub const RANK: usize = 8;
/// The most iterations of one `#[unroll]` loop.
pub const UNROLL: u64 = 16_384;
/// The most iterations of all a kernel's `#[unroll]` loops together.
pub const UNROLL_TOTAL: u64 = 131_072;
/// The most expressions in a kernel, once its helpers are inlined and its loops unrolled.
pub const EXPRESSIONS: usize = 4_000_000;
/// The most operations in a kernel, once its helpers are inlined and its loops unrolled.
pub const OPERATIONS: usize = 1_000_000;
/// The deepest chain of calls.
pub const CALL_DEPTH: usize = 1_024;
/// The most branches and loops around one expression, once helpers are inlined.
pub const NESTING: usize = 1_024;
/// The stack size of a thread that compiles. The compiler recurses as deep as a kernel nests, which the caller's own
/// stack may not allow.
pub const COMPILER_STACK_BYTES: usize = 256 << 20;
/// The most combinations of `|` in a pattern that has a guard. The guard is compiled once for each.
pub const GUARDED_ALTERNATIVES: usize = 1_024;
/// The most times that a loop is lowered, to find all that its variables can refer to.
pub const LOOP_LOWERINGS: usize = 16;
/// The most bytes in one local variable.
pub const LOCAL_BYTES: u64 = 16 << 20;
/// The most bytes that the local arrays of one iteration may take together on the CPU.
pub const CPU_LOCAL_BYTES: u64 = 64 << 20;
/// The most bytes that the local arrays of one GPU thread may take together. A driver reserves that memory for every
/// thread that the GPU can hold, so the runtime counts it towards the device's `memory=`.
pub const GPU_LOCAL_BYTES: u64 = 120 << 10;
/// The most scalars in the values that a panic shows.
pub const PANIC_SCALARS: u64 = 512;
/// The most scalars in the values that one print shows.
pub const PRINTED_SCALARS: u64 = 16_384;

/// The most scalars of a local array that may be kept in registers. This is no limit on kernels: a larger array stays
/// in memory, and whatever is done to the whole of it is done in loops.
pub const IN_REGISTERS: u64 = 160;
/// The greatest extent, of an array or of a parallel loop, in a launch that can use 32-bit indices.
/// This is no limit on kernels: a larger launch is compiled again, with 64-bit indices.
pub const SMALL_COUNT: u64 = 1 << 30;
/// The most bytes of an array in a launch that can use 32-bit indices. An offset then fits an `i32`, with room to
/// spare.
pub const SMALL_BYTES: u64 = 2_000_000_000;
/// The bytes of a GPU's widest load or store, which must start at a multiple of its size. This is no limit on kernels: a
/// launch with an array that starts elsewhere is compiled again, with narrower accesses.
pub const WIDE_BYTES: u64 = 16;
