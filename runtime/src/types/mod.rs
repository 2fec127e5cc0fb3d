//! The Rust types that kernels compute with, and how those are indexed and laid out in memory. Nothing here knows
//! about a device.

mod index;
mod iterators;
mod layout;
mod placeholder;
mod standard;
mod value;

pub(crate) use self::index::slice_in_kernels;
pub use self::index::{At, Coordinate, InKernel, Position, host_call};
pub use self::iterators::{Returned, conjure_callable};
pub use self::layout::Layout;
#[cfg(feature = "npy")]
pub(crate) use self::layout::ScalarPlace;
pub(crate) use self::layout::advance;
pub use self::placeholder::Placeholder;
pub use self::value::KernelValue;
