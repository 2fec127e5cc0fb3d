//! A stand-in for NVIDIA's driver, for tests. Linked to the name `libcuda.so.1`, it is found
//! through `LD_LIBRARY_PATH`, and interprets the very PTX that it is given.
//!
//! # What it checks
//!
//! - **Calls:** `cuInit` came first, the context is current on the calling thread, handles are
//!   live, and copies stay inside one allocation.
//! - **Loads:** `.target` suits the device and `.version` the driver. Every directive, instruction
//!   and modifier is known, and every register is declared and as wide as its use.
//! - **Launches:** the limits of grids and blocks, `.maxntid`, and the opt-in for more than 48 KiB
//!   of shared memory. Locals take device memory for every resident thread, until the context ends.
//!   There is no call that lowers the stack size, because on hardware that breaks the launches of other threads.
//! - **Accesses:** address space, alignment and exact bounds. No byte is both stored to and read
//!   with `ld.global.nc` in one launch.
//! - **Barriers:** all threads of a block reach the same instruction, as do all lanes in the mask
//!   of a warp operation. Unlike on hardware, one that has exited or never existed is not excused.
//!
//! Fresh memory and registers hold garbage, which is a NaN as a float. Between barriers, threads run
//! one at a time, now forwards and now backwards, so that a missing barrier changes the result.
//!
//! There are two devices. Their work runs only once the host waits for it, so a missing order between
//! streams changes the result. The reason for a failure goes to stderr. As on hardware, a launch that
//! faults returns success, and every call in the context after it has run returns the error.
//!
//! # Configuration
//!
//! `cuInit` reads these variables:
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `STAND_IN_CUDA_SM` | The architecture | 90 |
//! | `STAND_IN_CUDA_DRIVER` | The driver's CUDA version | 13000 |
//! | `STAND_IN_CUDA_MEMORY` | Bytes of device memory | 4 GiB |
//! | `STAND_IN_CUDA_LAST_BLOCK_FIRST` | `true` runs the blocks of a launch backwards | `false` |
//! | `STAND_IN_CUDA_INIT` | The code that `cuInit` fails with | None |
//!
//! Tests can count calls and what kernels execute, inject failures and look for leaks with the functions in [`hooks`].
//!
//! # Limits
//!
//! It is not hardware, and says nothing about timing or register pressure. Launches and
//! blocks run one after another and memory is sequentially consistent, so a missing fence does not
//! show, and a thread that spins on another never ends. Approximate instructions are more accurate
//! than the real ones, and `mul` and `add` are never fused, as the assembler may do without `.rn`.
//!
//! It knows the PTX that LLVM emits for integer, `f16`, `f32` and `f64` code. The rest fails to load:
//! other calls than that of `cudaGraphSetConditional`, static shared memory, matrix instructions, and
//! arithmetic that does not round to nearest, except `fma.rm.f32`.

mod api;
mod config;
mod context;
mod decode;
mod driver;
mod execute;
pub mod hooks;
mod memory;
mod program;
mod ptx;
mod status;
#[cfg(test)]
mod tests;
