//! Turns a kernel and the types of its arguments into machine code, by driving the crates `ir` and `codegen`.
//!
//! A [`Request`] says what to compile, and a [`Platform`] says what for. The result is a [`Built`], which comes from
//! a pack if there is one, or from the disk cache if that has it. Nothing here needs a device to be present.

mod build;
mod cache;
mod derivatives;
mod dump;
mod entries;
mod info;
mod kernel;
mod pack;
mod platform;
mod variants;

pub(crate) use self::build::{Built, Request, Source};
pub(crate) use self::cache::Cache;
pub use self::cache::describe_cache;
pub(crate) use self::derivatives::{ArrayForm, Code, Derivatives, Outline, Spread, ValueForm, unique_number};
pub(crate) use self::info::{KernelInfo, StageInfo};
pub use self::kernel::Kernel;
pub(crate) use self::pack::Packer;
pub use self::pack::{embed_pack, load_pack};
pub use self::platform::Limits;
pub(crate) use self::platform::Platform;
pub(crate) use self::variants::Variants;
