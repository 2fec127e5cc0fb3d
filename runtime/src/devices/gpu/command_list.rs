//! Command lists, which hold the driver's launches for one or more kernels, together with their parameters.
//!
//! A launch is first written as a command list. The same list can then be enqueued command by command, turned into a
//! graph, or compared with the list of a cached graph.

use std::ffi::c_void;
use std::ops::Range;

use quadrille_ir::backend::Spilled;
use quadrille_targets::CARRIED_WORDS;

use super::driver::LaunchConfig;

const CARRIED_BYTES: usize = 8 * CARRIED_WORDS;

/// Returns the bytes of device memory for the arguments that do not fit a stage's parameters.
pub(super) fn spill_bytes(spilled: &[Spilled]) -> usize {
    spilled.last().map_or(0, |last| (last.offset + last.bytes).next_multiple_of(CARRIED_BYTES))
}

/// One entry of a command list.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Command {
    Launch {
        config: LaunchConfig,
        /// The range of [`Params::words`] that holds the parameters. A 32-bit parameter is the low half of its word.
        params: Range<usize>,
        /// The number of the stage in its kernel, or `None` for one of the runtime's own launches.
        stage: Option<usize>,
    },
    /// A loop, which repeats the next `len` commands while the byte at the address `flag` is not 0.
    Repeat { flag: u64, rounds: Rounds, len: usize },
}

/// What the host knows of how often a loop runs, unless it faults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounds {
    Unknown,
    Exactly(u64),
    AtMost(u64),
}

/// A sequence of launches and loops.
#[derive(Default)]
pub(super) struct CommandList {
    pub commands: Vec<Command>,
    pub params: Params,
}

/// The parameters of all the launches in a command list.
#[derive(Default)]
pub(super) struct Params {
    pub words: Vec<u64>,
    /// A buffer for pointers to the words, kept so that a launch need not allocate.
    addresses: Vec<usize>,
}

impl Params {
    /// Returns a pointer to each word in `range`, which is the form in which a driver takes parameters.
    pub fn pointers(&mut self, range: &Range<usize>) -> &mut [*mut c_void] {
        self.addresses.clear();
        self.addresses
            .extend(self.words[range.clone()].iter_mut().map(|word| std::ptr::from_mut(word).expose_provenance()));
        // SAFETY: a pointer has the layout of a `usize`, and only a driver follows these.
        unsafe { std::slice::from_raw_parts_mut(self.addresses.as_mut_ptr().cast(), self.addresses.len()) }
    }
}

impl CommandList {
    pub fn clear(&mut self) {
        self.commands.clear();
        self.params.words.clear();
    }

    /// Makes this list a copy of another, and reuses its memory.
    pub fn copy_from(&mut self, other: &Self) {
        self.commands.clone_from(&other.commands);
        self.params.words.clone_from(&other.params.words);
    }

    /// Adds a launch with these parameters.
    pub fn launch(&mut self, config: LaunchConfig, stage: Option<usize>, params: impl IntoIterator<Item = u64>) {
        let words = &mut self.params.words;
        let first = words.len();
        words.extend(params);
        self.commands.push(Command::Launch { config, params: first..words.len(), stage });
    }

    /// Adds the launches of `carrier` that store the `spilled` arguments at `address`.
    pub fn carry(&mut self, carrier: LaunchConfig, spilled: &[Spilled], launch_params: &[u64], address: u64) {
        let parts = spilled.chunk_by(|a, b| a.offset / CARRIED_BYTES == b.offset / CARRIED_BYTES);
        for (part, address) in parts.zip((address..).step_by(CARRIED_BYTES)) {
            let mut words = [0u64; CARRIED_WORDS];
            let image: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            for &Spilled { launch_param, offset, bytes } in part {
                image[offset % CARRIED_BYTES..][..bytes]
                    .copy_from_slice(&launch_params[launch_param.index()].to_le_bytes()[..bytes]);
            }
            self.launch(carrier, None, std::iter::once(address).chain(words));
        }
    }

    /// Adds a loop around the commands that `body` adds.
    pub fn repeat(&mut self, flag: u64, rounds: Rounds, body: impl FnOnce(&mut Self)) {
        let start = self.commands.len();
        self.commands.push(Command::Repeat { flag, rounds, len: 0 });
        body(self);
        self.commands[start] = Command::Repeat { flag, rounds, len: self.commands.len() - start - 1 };
    }
}

/// Returns each top-level command, with the commands of its body if it is a loop.
pub(super) fn steps(mut commands: &[Command]) -> impl Iterator<Item = (&Command, &[Command])> {
    std::iter::from_fn(move || {
        let (command, rest) = commands.split_first()?;
        let body;
        (body, commands) = rest.split_at(if let &Command::Repeat { len, .. } = command { len } else { 0 });
        Some((command, body))
    })
}
