//! Defines [`Launcher`], the trait of everything that a kernel can be called on, and the functions through which the
//! code of `#[kernel]` calls it.

use std::cell::Cell;

use quadrille_ir::source::Describe;

use quadrille_ir::autodiff::Direction;

use crate::base::{Error, Result, without_gil};
use crate::compile::{Kernel, Limits};
use crate::launch::{Arguments, Device, Stream};
use crate::types::Placeholder;

/// What a kernel can be called on: a [`Device`] or a [`Stream`], which run it, the
/// [`Recorder`](crate::Recorder) of a graph, a [`Tape`](crate::Tape) or [`Tangents`](crate::Tangents), which also
/// differentiate it, a [`Precompiler`](crate::Precompiler), or a [`Plan`](crate::Plan), which
/// compiles it and reports. It is sealed.
pub trait Launcher: sealed::Launch {}

pub(crate) mod sealed {
    use crate::base::Result;
    use crate::compile::{Kernel, Limits};
    use crate::launch::{Arguments, Device, Stream};

    /// The methods of a launcher. Other crates cannot name this trait, so they cannot implement `Launcher`.
    pub trait Launch {
        /// Returns whether the launcher is the [`Inspector`](super::Inspector).
        #[inline]
        fn is_inspector(&self) -> bool {
            false
        }

        /// Handles one call of a kernel.
        fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()>;

        /// Returns whether the launcher compiles for a GPU.
        fn is_gpu(&self) -> bool;

        /// Returns the device and the stream that run the launches, or `None` if the launcher runs nothing. The stream
        /// is `None` for the device's own.
        fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
            None
        }

        /// Returns the limits of a plan's target. Other launchers return `None`.
        fn planned_limits(&self) -> Option<Limits> {
            None
        }

        /// Gives the launches that follow a rule, or none.
        fn set_rule(&self, _: Option<super::Rule>) {}

        /// Returns the direction in which the launcher differentiates, if it does.
        fn direction(&self) -> Option<super::Direction> {
            None
        }
    }
}

/// How a launcher that differentiates is to treat some launches of the library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// What they write counts as constant.
    Constant,
    /// They give something else than the derivative on purpose, so `check_gradients` must leave them alone.
    Unchecked,
    /// The kernel sets the array argument `to` to a matrix times the argument `from`. It is run only on derivatives, with zeros
    /// in each array that it writes, and its other arguments count as constant. If the launcher [`is_reversing`], the kernel
    /// must multiply by the transpose of that matrix.
    Linear {
        /// The path of the input.
        from: &'static str,
        /// The path of the output.
        to: &'static str,
    },
}

/// Returns whether a launcher differentiates the kernels that it runs.
pub fn is_differentiating(on: &impl Launcher) -> bool {
    on.direction().is_some()
}

/// Returns whether a launcher differentiates in reverse mode.
pub fn is_reversing(on: &impl Launcher) -> bool {
    on.direction() == Some(Direction::Reverse)
}

/// Calls `launches`, whose launches on `on` then have a rule.
///
/// # Errors
/// What `launches` returns.
pub fn with_launch_rule(on: &impl Launcher, rule: Rule, launches: impl FnOnce() -> Result<()>) -> Result<()> {
    on.set_rule(Some(rule));
    let outcome = launches();
    on.set_rule(None);
    outcome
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

    fn set_rule(&self, rule: Option<Rule>) {
        L::set_rule(self, rule);
    }

    fn direction(&self) -> Option<Direction> {
        L::direction(self)
    }
}

/// Calls a kernel on a launcher.
///
/// # Errors
/// If the kernel is refused, or faults.
#[inline]
pub fn launch(on: &impl Launcher, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
    arguments.check_overlap(kernel)?;
    without_gil(|| on.launch(kernel, arguments).and_then(|()| arguments.apply_changes()))
}

/// Lets the [`Inspector`] note a kernel, if that is the launcher.
///
/// # Errors
/// If it is. The arguments are then placeholders, so the kernel must return without looking at them.
#[inline]
pub fn inspect(on: &impl Launcher, kernel: &Kernel) -> Result<()> {
    if on.is_inspector() { Err(Inspector::note(kernel)) } else { Ok(()) }
}

/// Returns whether a launcher compiles for a GPU. The device `check` does so too.
pub fn is_gpu(on: &impl Launcher) -> bool {
    on.is_gpu()
}

/// Returns the limits that a launcher compiles for. They are those of `device`, which holds the kernel's arrays, unless
/// the launcher is a [`Plan`](crate::Plan).
pub fn limits_on(on: &impl Launcher, device: &Device) -> Limits {
    on.planned_limits().unwrap_or_else(|| device.limits())
}

thread_local! {
    static INSPECTED: Cell<Option<Describe>> = const { Cell::new(None) };
}

/// A launcher that only notes which kernel is called on it. When one kernel calls another, the compiler uses it to get
/// the callee's syntax tree.
#[derive(Debug)]
pub struct Inspector;

impl Inspector {
    /// Notes a kernel, and returns the error that ends its call.
    #[cold]
    fn note(kernel: &Kernel) -> Error {
        INSPECTED.set(Some(kernel.describe));
        Error::invalid("an inspector runs nothing")
    }

    /// Returns the kernel that this thread has just launched on an inspector, if there is one.
    pub fn take() -> Option<Describe> {
        INSPECTED.take()
    }
}

impl Placeholder for Inspector {
    fn placeholder() -> Self {
        Self
    }
}

#[doc(hidden)]
impl Launcher for Inspector {}

impl sealed::Launch for Inspector {
    fn is_inspector(&self) -> bool {
        true
    }

    fn is_gpu(&self) -> bool {
        false
    }

    fn launch(&self, kernel: &Kernel, _: &mut Arguments<'_>) -> Result<()> {
        inspect(self, kernel)
    }
}
