//! What kernels print or panic with. A device records scalars, and the host makes text of them.

/// A function that formats a message. It calls its argument to get each scalar of the message's values, in order.
pub type Format = fn(&mut dyn FnMut() -> u64) -> String;

/// The layout of the log that prints are appended to, in `u64` words. It starts as zeros.
///
/// An entry is the number of its [`Print`], which is never 0, and then its scalars. The cursor only
/// grows, so the entries that fit are those that were begun first.
pub mod log {
    /// The words that entries have asked for, whether or not they fitted.
    pub const CURSOR: usize = 0;
    /// How many entries did not fit.
    pub const DROPPED: usize = 1;
    /// The first entry.
    pub const ENTRIES: usize = 2;
}

/// The text of a panic or a print.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// How it is formatted.
    pub format: Format,
    /// How many scalars its values have.
    pub scalars: usize,
}

impl Message {
    /// Returns the text, given the scalars that a kernel recorded.
    pub fn text(&self, scalars: &[u64]) -> String {
        let mut scalars = scalars.iter();
        (self.format)(&mut || scalars.next().copied().unwrap_or(0))
    }
}

/// A place where a kernel prints.
#[derive(Clone, Copy, Debug)]
pub struct Print {
    /// What it prints.
    pub message: Message,
    /// Whether that goes to standard error, and not to standard output.
    pub to_stderr: bool,
}
