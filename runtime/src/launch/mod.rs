//! What a program holds and calls: devices, arrays, streams and graphs, and the path of a launch through them.
//!
//! A call of a kernel collects its [`Arguments`], and hands them to a [`Launcher`]. The launcher's [`Device`] finds the
//! compiled kernel by the arguments' key, compiles it if it is new, and asks the back end to run it. Once the kernel is
//! loaded and has run, that path allocates nothing.

mod arg_types;
mod arguments;
mod array;
mod auto_profile;
mod changes;
mod device;
mod fields;
mod graph;
mod kernel_only;
mod launcher;
mod lists;
mod loaded;
mod mirror;
mod result;
mod stream;
mod watch;

pub use self::arg_types::{KernelArg, KernelArgs, Lendable, Member};
pub use self::arguments::Arguments;
pub(crate) use self::arguments::Item;
pub use self::array::{Array, PendingRead};
pub(crate) use self::array::{ArrayStorage, Owner};
pub use self::device::Device;
pub use self::fields::Fields;
pub(crate) use self::fields::{Contents, Field};
pub use self::graph::{Graph, Recorder};
pub use self::kernel_only::OwnedByKernel;
pub(crate) use self::launcher::sealed;
pub use self::launcher::{
    Inspector, Launcher, Rule, inspect, is_differentiating, is_gpu, is_reversing, launch, limits_on, with_launch_rule,
};
pub use self::mirror::Mirror;
pub(crate) use self::mirror::Reflection;
pub use self::result::launch_for_value;
pub use self::stream::{Event, Stream};
pub(crate) use self::watch::{OwnedMemory, Span, Watcher, Write};
