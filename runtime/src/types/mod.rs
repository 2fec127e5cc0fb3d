//! The Rust types that kernels compute with, and how those are indexed and laid out in memory. Nothing here knows
//! about a device.

mod index;
mod layout;
mod placeholder;
mod value;

pub use self::index::{At, InKernel, Position, host_call};
pub use self::layout::Layout;
#[cfg(feature = "npy")]
pub(crate) use self::layout::ScalarPlace;
pub use self::placeholder::Placeholder;
pub use self::value::KernelValue;
