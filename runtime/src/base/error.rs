//! Defines [`Error`], the one error type that every fallible call in Quadrille returns.

use std::fmt;

use quadrille_ir::{CompileError, Location};

/// The result of anything in Quadrille that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from any part of Quadrille. Its `Debug` form is its message, so that `main` can return it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A loop's shared arrays do not fit the device. Nothing was launched.
    #[error("{message}")]
    #[non_exhaustive]
    SharedMemoryExceeded {
        /// The bytes that a block needs.
        requested: usize,
        /// The bytes that the device allows, with opt-in.
        limit: usize,
        /// The whole message, which itemises the arrays.
        message: String,
    },
    /// A kernel cannot be given Rust's meaning, or is past a limit. Nothing was launched.
    #[error("kernel `{kernel}` is refused: {message}\n  --> {file}:{line}{notes}")]
    #[non_exhaustive]
    Refused {
        /// The kernel's name.
        kernel: String,
        /// The cause.
        message: String,
        /// The file at fault.
        file: String,
        /// The line at fault.
        line: u32,
        /// Further lines, each after a line break.
        notes: String,
    },
    /// A kernel did something that panics in Rust. Arrays that it could write are unspecified, and
    /// the work that was queued behind it has not run.
    #[error("kernel `{kernel}` faulted: {message}\n  --> {file}:{line}")]
    #[non_exhaustive]
    Fault {
        /// The kernel's name.
        kernel: String,
        /// The cause.
        message: String,
        /// The file at fault.
        file: String,
        /// The line at fault.
        line: u32,
    },
    /// The program runs from a pack, which has no code for this kernel with these constants and layouts. Nothing was
    /// launched.
    #[error("{message}")]
    #[non_exhaustive]
    NotInPack {
        /// The kernel's name.
        kernel: String,
        /// The whole message, which says how to add the kernel.
        message: String,
    },
    /// A pack cannot be read or written, is damaged, or was made by another version of Quadrille.
    #[error("the pack `{name}` cannot be used: {reason}")]
    #[non_exhaustive]
    BadPack {
        /// The pack's path.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A device spec, a shape, a slice or an array argument is wrong.
    #[error("{message}")]
    #[non_exhaustive]
    InvalidInput {
        /// What is wrong with the input.
        message: String,
    },
    /// The device is not on this machine, or cannot be used.
    #[error("device `{device}` is not available: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The device that was asked for.
        device: String,
        /// Why the device cannot be used.
        reason: String,
        /// Whether the machine has no such driver or GPU. Otherwise it has one, which cannot be used.
        is_absent: bool,
    },
    /// An allocation failed. The device still works.
    #[error("{device} is out of memory: it cannot allocate {}{}{}", amount(*requested), shortage(*in_use, *limit), advice(*is_for_race_check))]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name, or which of the host's memory it is.
        device: String,
        /// The bytes asked for, or 0 if a driver needed them for itself and did not say how many.
        requested: usize,
        /// The bytes that the device's arrays and workspace held already.
        in_use: usize,
        /// The device's `memory=`, if that is what ran out.
        limit: Option<usize>,
        /// Whether the memory was wanted for a kernel's run-time check of races.
        is_for_race_check: bool,
    },
    /// A call would have waited for a device, under [`forbid_waits`](crate::forbid_waits). It did nothing.
    #[error("{call} would wait for the device\n  --> {file}:{line}\nnote: waits are forbidden from {guard}")]
    #[non_exhaustive]
    ForbiddenWait {
        /// What would have waited.
        call: String,
        /// The file of the call.
        file: String,
        /// The line of the call.
        line: u32,
        /// The file and line at which waits were forbidden.
        guard: String,
    },
    /// [`check_gradients`](crate::check_gradients) has found a kernel whose derivative disagrees with its results.
    #[error(
        "the gradient of kernel `{kernel}` with respect to `{input}` disagrees with finite differences: it predicts a \
         change of {predicted:e}, but the change is {measured:e}\n  --> {file}:{line}\n\
         note: a wrong rule or a `detach` causes this, and so can a solver that stops at a tolerance"
    )]
    #[non_exhaustive]
    WrongGradient {
        /// The kernel's name.
        kernel: String,
        /// The argument that was changed a little.
        input: String,
        /// The change in a random sum of the outputs, according to the gradient.
        predicted: f64,
        /// The change that running the kernel has given.
        measured: f64,
        /// The file of the loop, or of the serial code.
        file: String,
        /// Its line.
        line: u32,
    },
    /// A call to a GPU driver or to the operating system failed.
    #[error("{action} failed: {reason}")]
    #[non_exhaustive]
    System {
        /// What was being done.
        action: String,
        /// What the system said.
        reason: String,
    },
    /// A bug in Quadrille.
    #[error("internal compiler error, which is a bug in Quadrille: {message}")]
    #[non_exhaustive]
    Internal {
        /// What the compiler found.
        message: String,
    },
}

/// Describes the size of a failed allocation.
fn amount(bytes: usize) -> String {
    if bytes == 0 { "any more".to_owned() } else { format!("{bytes} bytes") }
}

/// Describes what else held memory when an allocation failed.
fn shortage(in_use: usize, limit: Option<usize>) -> String {
    match limit {
        Some(limit) => format!(", as {in_use} are in use and `memory=` allows {limit}"),
        None if in_use > 0 => format!(" beside the {in_use} that are in use"),
        None => String::new(),
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn advice(is_for_race_check: bool) -> &'static str {
    let advice = "\nnote: the memory is for a check of races, and a `Plan` lists the accesses that are checked\n\
                  help: if the loop's iterations are certain not to conflict, mark it `#[independent]`";
    if is_for_race_check { advice } else { "" }
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::InvalidInput { message: message.into() }
    }

    pub(crate) fn system(action: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self::System { action: action.into(), reason: reason.to_string() }
    }

    /// Converts an error of the compiler, and names the kernel in it.
    pub(crate) fn compiling(kernel: &str, error: CompileError) -> Self {
        match error {
            CompileError::Refused { message, location, notes } => {
                let notes = notes.iter().flat_map(|note| ["\n", note]).collect();
                Self::Refused {
                    kernel: kernel.to_owned(),
                    message,
                    file: location.file.to_string(),
                    line: location.line,
                    notes,
                }
            }
            CompileError::Internal(problem) => Self::Internal { message: format!("in kernel `{kernel}`: {problem}") },
        }
    }

    /// Returns the error for a failed allocation outside any device's heap. `whose` names the memory.
    pub(crate) fn out_of_memory(whose: &str, requested: usize) -> Self {
        Self::OutOfMemory { device: whose.to_owned(), requested, in_use: 0, limit: None, is_for_race_check: false }
    }

    /// Notes that the memory which has run out, if any has, was wanted for a check of races.
    pub(crate) fn for_race_check(mut self) -> Self {
        if let Self::OutOfMemory { is_for_race_check, .. } = &mut self {
            *is_for_race_check = true;
        }
        self
    }

    pub(crate) fn fault_at(kernel: &str, message: String, location: &Location) -> Self {
        Self::Fault { kernel: kernel.to_owned(), message, file: location.file.to_string(), line: location.line }
    }
}

/// Makes an [`Error::InvalidInput`]. The crate `quadrille` needs this, because the variant is not exhaustive.
pub fn invalid_input(message: String) -> Error {
    Error::invalid(message)
}

/// Returns a vector of `len` copies of `item`. If the host has too little memory, it returns an error where `vec!`
/// would abort.
pub(crate) fn try_filled<T: Clone>(item: T, len: usize) -> Result<Vec<T>> {
    let mut items = try_with_capacity(len)?;
    items.resize(len, item);
    Ok(items)
}

/// Returns an empty vector with room for `len` items, or the same error.
pub(crate) fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let failed = |_| Error::out_of_memory("the host", len.saturating_mul(size_of::<T>()));
    items.try_reserve_exact(len).map_err(failed)?;
    Ok(items)
}
