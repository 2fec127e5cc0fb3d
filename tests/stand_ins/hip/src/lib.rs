//! A stand-in for AMD's HIP runtime, for tests. Linked to the name `libamdhip64.so`, it is found
//! through `LD_LIBRARY_PATH`, and interprets the machine code of the very code object that it is given.
//!
//! # What it checks
//!
//! - **Calls:** handles are live, and copies stay inside one allocation.
//! - **Loads:** the file is a shared object for the device's architecture, and each kernel's
//!   descriptor agrees with its metadata. Every reachable instruction and modifier is known, and
//!   uses only the vector registers that the descriptor asks for.
//! - **Launches:** the limits of grids and workgroups, of the kernel's metadata and of the LDS. Scratch memory for
//!   every resident thread fits the free memory. Where the real runtime would crash, the device faults.
//! - **Accesses:** the exact bounds of allocations, of the LDS and of scratch memory, and the
//!   alignment of atomics and scalar loads. Code, constants and arguments are read-only.
//!
//! Fresh memory and registers hold garbage, which is a NaN as a float. Between barriers, waves run
//! one at a time, now forwards and now backwards, so that a missing barrier changes the result.
//! As on hardware, a barrier does not wait for waves that have ended.
//!
//! There are two devices. Their work runs only once the host waits for it, so a missing order between
//! streams changes the result. The reason for a failure goes to stderr. A launch that faults returns
//! success, and every call that uses the device after it has run returns the error.
//!
//! # Configuration
//!
//! The first call reads these variables:
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `STAND_IN_HIP_ARCH` | `gfx942` or `gfx1100`. Any other is reported, but loads nothing | `gfx942` |
//! | `STAND_IN_HIP_MEMORY` | Bytes of device memory | 4 GiB |
//! | `STAND_IN_HIP_INIT` | The code that every call fails with | None |
//!
//! Tests can count calls, inject failures and look for leaks with the functions in [`hooks`].
//!
//! # Limits
//!
//! It is not hardware, and says nothing about timing. Every instruction completes at once and memory
//! is sequentially consistent, so a missing wait, hazard delay or cache invalidation does not show.
//! Launches and workgroups run one after another, so a wave that spins on another
//! never ends. Reciprocals and square roots are more accurate than the real ones.
//!
//! It knows the instructions that LLVM emits for integer, `f16`, `f32` and `f64` code that rounds to
//! nearest and keeps denormals. The rest fails to load: calls, buffer accesses, `ds_swizzle`, matrix
//! instructions, hidden arguments and dynamic relocations.

mod api;
mod config;
mod decode;
mod device;
mod execute;
pub mod hooks;
mod load;
mod memory;
mod runtime;
mod status;
#[cfg(test)]
mod tests;
