//! Finds the stages that can share one function of machine code.
//!
//! ```text
//! sweep(&mut tmp, &x);
//! sweep(&mut x, &tmp);
//! ```
//!
//! A called kernel is inlined, so each call has stages of its own. Here they differ only in their launch parameters, in the
//! numbers of their fault sites, and in where their variables lie in the frame. The later stage is then a *duplicate*. It
//! rearranges its launch parameters and calls the earlier, which takes LLVM almost no time to compile.
//!
//! Two stages are compared by their *spellings*, in which all of those are numbered in the order of their first uses. So
//! two stages with one spelling do the same, and if one uses a buffer in two places then so does the other.

use std::collections::hash_map::Entry;
use std::fmt::{Debug, Write};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::schedule::Stage;
use crate::{Buffer, Def, Exit, Label, LaunchParam, Module, Op, Region, Site, Stmt, Storage, Value};

/// The fewest statements that take longer to compile than a call does.
const LEAST_STMTS: usize = 24;
/// The most launch parameters that a duplicate copies, which it does for every chunk.
const MAX_COPIED: usize = 128;
/// The most launch parameters that a duplicate makes room for on the stack.
const MAX_ROOM: u32 = 2_048;

/// How a stage runs the machine code of an earlier stage.
#[derive(Clone, Debug)]
pub struct Duplicate {
    /// The number of the earlier stage.
    pub original: usize,
    /// Each launch parameter that the original reads, with the one that it is given in its place.
    pub launch_params: Vec<(LaunchParam, LaunchParam)>,
    /// The bytes that are added to the address of the frame. The sum may wrap.
    pub frame_shift: u64,
    /// Each site at which the original can fault, with the one that is reported in its place.
    pub sites: Vec<(Site, Site)>,
}

/// Gives its [`Duplicate`] to each stage that has one.
pub(in crate::schedule) fn mark_duplicates(module: &Module, stages: &mut [Stage]) {
    let sizes = Vec::from_iter(stages.iter().map(|stage| stage.body.size()));
    let mut stages_of_size = FxHashMap::<usize, usize>::default();
    sizes.iter().for_each(|&size| *stages_of_size.entry(size).or_default() += 1);
    let mut originals = FxHashMap::<String, (usize, Spelling)>::default();
    for (number, stage) in stages.iter_mut().enumerate() {
        if sizes[number] < LEAST_STMTS || stages_of_size[&sizes[number]] == 1 {
            continue;
        }
        let mut own = Spelling::of(module, stage);
        let read = &own.launch_params.items;
        let can_be_called = read.len() <= MAX_COPIED && read.iter().all(|launch_param| launch_param.0 < MAX_ROOM);
        match originals.entry(std::mem::take(&mut own.text)) {
            Entry::Occupied(entry) => stage.duplicate = Some(own.as_duplicate_of(entry.get())),
            Entry::Vacant(entry) if can_be_called => _ = entry.insert((number, own)),
            Entry::Vacant(_) => {}
        }
    }
}

/// Things that are numbered in the order in which they are first seen.
struct Numbered<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    fn new() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }

    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }

    /// Pairs each item with the one that has its number in `other`.
    fn paired_with(&self, other: &Self) -> Vec<(T, T)> {
        self.items.iter().copied().zip(other.items.iter().copied()).collect()
    }
}

/// All that a stage's machine code depends on.
struct Spelling<'m> {
    module: &'m Module,
    text: String,
    values: Numbered<Value>,
    buffers: Numbered<Buffer>,
    labels: Numbered<Label>,
    launch_params: Numbered<LaunchParam>,
    sites: Numbered<Site>,
    /// The offset of the first buffer in the frame. The others are counted from there.
    frame_start: Option<u64>,
}

impl<'m> Spelling<'m> {
    fn of(module: &'m Module, stage: &Stage) -> Self {
        let mut this = Self {
            module,
            text: String::new(),
            values: Numbered::new(),
            buffers: Numbered::new(),
            labels: Numbered::new(),
            launch_params: Numbered::new(),
            sites: Numbered::new(),
            frame_start: None,
        };
        this.launch_params.number(LaunchParam::FRAME);
        this.launch_params.number(LaunchParam::JOURNAL);
        this.write(stage.grid);
        this.region(&stage.body);
        this
    }

    fn as_duplicate_of(&self, (original, earlier): &(usize, Self)) -> Duplicate {
        Duplicate {
            original: *original,
            launch_params: earlier.launch_params.paired_with(&self.launch_params),
            frame_shift: self.frame_start.unwrap_or(0).wrapping_sub(earlier.frame_start.unwrap_or(0)),
            sites: earlier.sites.paired_with(&self.sites),
        }
    }

    fn write(&mut self, part: impl Debug) {
        write!(self.text, "{part:?} ").expect("a string takes any text");
    }

    fn region(&mut self, Region { params, stmts, exit }: &Region) {
        self.write(stmts.len());
        self.values(params);
        stmts.iter().for_each(|stmt| self.stmt(stmt));
        let target = exit.target().map(|label| self.labels.number(label));
        self.write((target, matches!(exit, Exit::Stop)));
        self.values(exit.values());
    }

    fn stmt(&mut self, Stmt { op, args, regions, results, loc: _, attributes }: &Stmt) {
        let op = match *op {
            Op::Declare(buffer) => Op::Declare(self.buffer(buffer)),
            Op::Load(buffer) => Op::Load(self.buffer(buffer)),
            Op::Store(buffer) => Op::Store(self.buffer(buffer)),
            Op::AtomicLoad(buffer) => Op::AtomicLoad(self.buffer(buffer)),
            Op::Atomic(buffer, op) => Op::Atomic(self.buffer(buffer), op),
            Op::CompareExchange(buffer) => Op::CompareExchange(self.buffer(buffer)),
            // A journal names the target by its own number, so that has to be the same too.
            Op::Scatter(buffer, op, target) => {
                self.launch_param(target);
                Op::Scatter(self.buffer(buffer), op, target)
            }
            Op::Check(site) => Op::Check(Site(self.sites.number(site))),
            Op::Block(label) => Op::Block(Label(self.labels.number(label))),
            _ => op.clone(),
        };
        self.write((op, attributes, regions.len()));
        self.values(args);
        self.values(results);
        regions.iter().for_each(|region| self.region(region));
    }

    fn values(&mut self, values: &[Value]) {
        self.write(values.len());
        for &value in values {
            let number = self.values.number(value);
            self.write((number, self.module.ty(value), self.module.as_bits(value)));
            if let Def::Input(launch_param) = *self.module.def(value) {
                self.launch_param(launch_param);
            }
        }
    }

    fn launch_param(&mut self, launch_param: LaunchParam) {
        let number = self.launch_params.number(launch_param);
        self.write(LaunchParam(number));
    }

    /// Returns a buffer's number. The first call for a buffer also spells what it is.
    fn buffer(&mut self, buffer: Buffer) -> Buffer {
        let data = self.module.buffer(buffer);
        if !self.buffers.numbers.contains_key(&buffer) {
            self.write((data.ty, &data.dims));
            data.base().into_iter().chain(data.shape_params()).for_each(|own| self.launch_param(own));
            match &data.storage {
                Storage::Array { base: _, layout, element, channel } => self.write((layout, element, channel)),
                Storage::Frame(offset) => {
                    let start = *self.frame_start.get_or_insert(*offset);
                    self.write(Storage::Frame(offset.wrapping_sub(start)));
                }
                Storage::Table(items) => self.write(Vec::from_iter(items.iter().map(|item| item.bits()))),
                storage => self.write(storage),
            }
        }
        Buffer(self.buffers.number(buffer))
    }
}
