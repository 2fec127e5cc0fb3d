//! The driver's launches for one or more kernels, with their parameters. They are then made one by one, or
//! become a graph.

use std::ffi::c_void;
use std::ops::Range;

use quadrille_codegen::{CARRIED_WORDS, Spilled};

use super::driver::LaunchConfig;

const CARRIED_BYTES: usize = 8 * CARRIED_WORDS;

/// The device memory that the arguments need which do not fit a stage's parameters.
pub(super) fn spill_bytes(spilled: &[Spilled]) -> usize {
    spilled.last().map_or(0, |last| (last.offset + last.bytes).next_multiple_of(CARRIED_BYTES))
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Command {
    Launch {
        config: LaunchConfig,
        /// Where its parameters lie among the words. One that has 32 bits is the low half of its word.
        params: Range<usize>,
        /// The stage of its kernel, unless it is one of the runtime's own launches.
        stage: Option<usize>,
    },
    /// The next `len` commands repeat while the byte at `flag` is not 0.
    Repeat { flag: u64, len: usize },
}

#[derive(Default)]
pub(super) struct CommandList {
    pub commands: Vec<Command>,
    pub params: Params,
}

#[derive(Default)]
pub(super) struct Params {
    pub words: Vec<u64>,
    /// Room for pointers to them.
    addresses: Vec<usize>,
}

impl Params {
    /// Pointers to some of the words, as a driver takes them.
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

    /// Makes it the same as another, in the memory that it has.
    pub fn copy_from(&mut self, other: &Self) {
        self.commands.clone_from(&other.commands);
        self.params.words.clone_from(&other.params.words);
    }

    pub fn launch(&mut self, config: LaunchConfig, stage: Option<usize>, params: impl IntoIterator<Item = u64>) {
        let words = &mut self.params.words;
        let first = words.len();
        words.extend(params);
        self.commands.push(Command::Launch { config, params: first..words.len(), stage });
    }

    /// Adds the launches of the carrier that store spilled arguments at `address`.
    pub fn carry(&mut self, carrier: LaunchConfig, spilled: &[Spilled], registers: &[u64], address: u64) {
        let parts = spilled.chunk_by(|a, b| a.offset / CARRIED_BYTES == b.offset / CARRIED_BYTES);
        for (part, address) in parts.zip((address..).step_by(CARRIED_BYTES)) {
            let mut words = [0u64; CARRIED_WORDS];
            let image: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            for &Spilled { register, offset, bytes } in part {
                image[offset % CARRIED_BYTES..][..bytes]
                    .copy_from_slice(&registers[register.index()].to_le_bytes()[..bytes]);
            }
            self.launch(carrier, None, std::iter::once(address).chain(words));
        }
    }

    /// Adds a loop around the commands that `body` adds.
    pub fn repeat(&mut self, flag: u64, body: impl FnOnce(&mut Self)) {
        let start = self.commands.len();
        self.commands.push(Command::Repeat { flag, len: 0 });
        body(self);
        self.commands[start] = Command::Repeat { flag, len: self.commands.len() - start - 1 };
    }
}

/// Each command, with those that it repeats.
pub(super) fn steps(mut commands: &[Command]) -> impl Iterator<Item = (&Command, &[Command])> {
    std::iter::from_fn(move || {
        let (command, rest) = commands.split_first()?;
        let body;
        (body, commands) = rest.split_at(if let &Command::Repeat { len, .. } = command { len } else { 0 });
        Some((command, body))
    })
}
