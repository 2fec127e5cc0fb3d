//! Launchers, and the kernels that are called on them.

use std::cell::Cell;

use quadrille_ir::lower::Options;
use quadrille_ir::source::Describe;

use crate::{Arguments, Blank, Device, Result, Stream};

/// What a kernel can be called on: a [`Device`](crate::Device) or a [`Stream`](crate::Stream), which run it, the
/// [`Recorder`](crate::Recorder) of a graph, a [`Precompiler`](crate::Precompiler), or a [`Plan`](crate::Plan), which
/// compiles it and reports. It is sealed.
pub trait Launcher: sealed::Launch {}

pub(crate) mod sealed {
    use crate::{Arguments, Device, Kernel, Result, Stream};

    pub trait Launch {
        fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()>;

        fn is_gpu(&self) -> bool;

        /// Returns the device that runs its launches, and their stream unless they are the device's own.
        fn target(&self) -> Option<(&Device, Option<&Stream>)> {
            None
        }

        fn planned_limits(&self) -> Option<crate::Limits> {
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

    fn target(&self) -> Option<(&Device, Option<&Stream>)> {
        L::target(self)
    }

    fn planned_limits(&self) -> Option<crate::Limits> {
        L::planned_limits(self)
    }
}

/// What `#[kernel]` knows of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Its name.
    pub name: &'static str,
    /// The names of its parameters.
    pub params: &'static [&'static str],
    /// What its attribute asks for.
    pub options: Options,
    /// Produces its tree.
    pub describe: Describe,
    /// An address that stands for it on every type of launcher. Without one, that of `describe` does on this type.
    pub identity: Option<usize>,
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
pub fn limits_on(on: &impl Launcher, device: &crate::Device) -> crate::Limits {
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
