//! Launchers, and the kernels that are called on them.

use std::cell::Cell;

use quadrille_ir::source::Describe;

use crate::base::Result;
use crate::compile::{Kernel, Limits};
use crate::launch::{Arguments, Device, Stream};
use crate::types::Blank;

/// What a kernel can be called on: a [`Device`] or a [`Stream`], which run it, the
/// [`Recorder`](crate::Recorder) of a graph, a [`Precompiler`](crate::Precompiler), or a [`Plan`](crate::Plan), which
/// compiles it and reports. It is sealed.
pub trait Launcher: sealed::Launch {}

pub(crate) mod sealed {
    use crate::base::Result;
    use crate::compile::{Kernel, Limits};
    use crate::launch::{Arguments, Device, Stream};

    pub trait Launch {
        fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()>;

        fn is_gpu(&self) -> bool;

        /// Returns the device that runs its launches, and their stream unless they are the device's own.
        fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
            None
        }

        fn planned_limits(&self) -> Option<Limits> {
            None
        }
    }
}

impl<L: Launcher> Launcher for &L {}

impl<L: Launcher> sealed::Launch for &L {
    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        L::launch(self, kernel, arguments)
    }

    fn is_gpu(&self) -> bool {
        L::is_gpu(self)
    }

    fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
        L::destination(self)
    }

    fn planned_limits(&self) -> Option<Limits> {
        L::planned_limits(self)
    }
}

/// Calls a kernel on a launcher.
///
/// # Errors
/// If the kernel is refused, or faults.
#[inline]
pub fn launch(on: &impl Launcher, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
    on.launch(kernel, arguments)
}

/// Whether a launcher compiles for a GPU, as `check` does too.
pub fn is_gpu(on: &impl Launcher) -> bool {
    on.is_gpu()
}

/// The limits that a launcher compiles for, given the device that holds a kernel's arrays. They are that device's own,
/// unless the launcher is a [`Plan`](crate::Plan).
pub fn limits_on(on: &impl Launcher, device: &Device) -> Limits {
    on.planned_limits().unwrap_or_else(|| device.limits())
}

thread_local! {
    static INSPECTED: Cell<Option<Describe>> = const { Cell::new(None) };
}

/// The launcher on which one kernel calls another, to be told its tree.
#[derive(Debug)]
pub struct Inspector;

impl Inspector {
    /// The kernel that this thread has just launched on it, if any.
    pub fn take() -> Option<Describe> {
        INSPECTED.take()
    }
}

impl Blank for Inspector {
    fn blank() -> Self {
        Self
    }
}

#[doc(hidden)]
impl Launcher for Inspector {}

impl sealed::Launch for Inspector {
    fn is_gpu(&self) -> bool {
        false
    }

    fn launch(&self, kernel: &Kernel, _: &mut Arguments<'_>) -> Result<()> {
        INSPECTED.set(Some(kernel.describe));
        Ok(())
    }
}
