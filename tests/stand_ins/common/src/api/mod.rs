//! Macros that define the exported functions in which CUDA and HIP differ only by name.
//!
//! Each stand-in invokes them with its own names, and with its function `call_on_device`. That function takes the name
//! of the call and its body. It checks the driver's state, and passes the body the [`Machine`](crate::machine::Machine)
//! and the number of the current device. A pointer that is not null must be valid as the vendor's API describes.

mod graphs;
mod hooks;
mod memory;
mod modules;
mod streams;

/// The names that the macros use. A module that invokes a macro must import them.
pub mod prelude {
    pub use std::ffi::{c_char, c_void};

    pub use crate::calls::count_wait;
    pub use crate::gpu::Gpu;
    pub use crate::machine::{Handle, Launch, Place, Shape};
    pub use crate::pointers::{Out, items, put, string};
    pub use crate::status::{Failure, INVALID_VALUE, Result};
}
