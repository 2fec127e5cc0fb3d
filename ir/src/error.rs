//! Why a kernel could not be compiled.

use std::fmt;
use std::sync::Arc;

/// A line of the user's source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The path, as rustc was given it.
    pub file: Arc<str>,
    /// The line, counted from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a kernel could not be compiled.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CompileError {
    /// The kernel cannot be given Rust's meaning, or is past a limit.
    #[error("{message}\n  --> {location}")]
    Refused {
        /// The cause, in one line.
        message: String,
        /// The line at fault.
        location: Location,
        /// Further lines, each with its own `note:` or `help:`.
        notes: Vec<String>,
    },
    /// A bug in the compiler.
    #[error("{0}")]
    Internal(String),
}

impl CompileError {
    /// Returns a refusal with no notes.
    pub fn refused(message: impl Into<String>, location: Location) -> Self {
        Self::Refused { message: message.into(), location, notes: Vec::new() }
    }

    /// Adds a `note:` line, which states a fact, to a refusal.
    #[must_use]
    pub fn note(self, text: impl fmt::Display) -> Self {
        self.with_line(format!("note: {text}"))
    }

    /// Adds a `help:` line, which says what to write instead, to a refusal.
    #[must_use]
    pub fn help(self, text: impl fmt::Display) -> Self {
        self.with_line(format!("help: {text}"))
    }

    fn with_line(mut self, line: String) -> Self {
        if let Self::Refused { notes, .. } = &mut self {
            notes.push(line);
        }
        self
    }
}
