//! Holds what both modes need to know about the code that they differentiate, and about the loop around it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::extremes::Extreme;
use super::partials::Arithmetic;
use super::sharing::Sharing;
use crate::builder::Builder;
use crate::lower::Options;
use crate::{
    Buffer, Collective, CollectiveKind, Location, Module, Op, ParallelLoop, Pure, Rmw, Scalar, Scope, SharedItem,
    Storage, Value,
};

/// The setting of one derivative.
pub(super) struct Context {
    pub activity: Activity,
    pub arithmetic: Arithmetic,
    pub options: Options,
    /// The twin of each active buffer that has been met. Those of the buffers from outside the code are given.
    pub twins: FxHashMap<Buffer, Buffer>,
    pub sharing: Sharing,
    pub extremes: BTreeMap<Buffer, Extreme>,
    /// The iteration that is being built, if the code is the body of a parallel loop.
    pub iteration: Option<Iteration>,
    /// The shared arrays that have been added for the derivative's own use, by name and type.
    scratch: Vec<(&'static str, Buffer)>,
}

/// One iteration of a parallel loop.
#[derive(Clone, Copy)]
pub(super) struct Iteration {
    /// Its row-major position among the iterations.
    pub number: Value,
    pub block: Option<Block>,
}

/// The block that an iteration belongs to.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub dim: u64,
    pub number: Value,
    pub thread: Value,
    /// The number of its threads, which is less than `dim` in a partial block.
    pub threads: Value,
}

impl Iteration {
    /// Returns the iteration that has these `params`, of a loop that has these `args`.
    pub fn new(b: &mut Builder, info: &ParallelLoop, args: &[Value], params: &[Value]) -> Self {
        let (indices, ids) = params.split_at(info.extents.len());
        let block = info.block_dim.map(|dim| {
            let whole = b.constant(dim);
            let first = b.mul(ids[0], whole);
            let left = b.sub(args[0], first);
            let threads = if info.whole_blocks { whole } else { b.min(left, whole) };
            Block { dim, number: ids[0], thread: ids[1], threads }
        });
        Self { number: b.row_major(indices.iter().copied().zip(args[1..].iter().copied())), block }
    }
}

impl Context {
    pub fn new(arithmetic: Arithmetic, options: Options) -> Self {
        Self {
            activity: Activity::default(),
            arithmetic,
            options,
            twins: FxHashMap::default(),
            sharing: Sharing::default(),
            extremes: BTreeMap::new(),
            iteration: None,
            scratch: Vec::new(),
        }
    }

    /// Returns the twin of `buffer`, if that is active.
    pub fn twin(&mut self, module: &mut Module, buffer: Buffer) -> Option<Buffer> {
        if !self.activity.of_buffer(module, buffer) {
            return self.twins.get(&buffer).copied();
        }
        Some(*self.twins.entry(buffer).or_insert_with(|| {
            let data = module.buffer(buffer).clone();
            module.add_buffer(&twin_name(&data.name), data.ty, &data.dims, data.storage)
        }))
    }

    pub fn block(&self) -> Block {
        self.iteration.and_then(|iteration| iteration.block).expect("only a block has barriers and collectives")
    }

    /// Returns a shared array of `len` scalars for the derivative's own use. What it holds is unspecified.
    pub fn scratch(&mut self, module: &mut Module, name: &'static str, ty: Scalar, len: u64) -> Buffer {
        let known = self.scratch.iter().find(|&&(own, buffer)| own == name && module.buffer(buffer).ty == ty);
        known.map(|own| own.1).unwrap_or_else(|| {
            let buffer = module.add_buffer(name, ty, &[len], Storage::Shared(None));
            self.scratch.push((name, buffer));
            buffer
        })
    }

    /// Adds a collective of one value, over the subgroups that `like` spans, or else over the block.
    pub fn collective(&mut self, b: &mut Builder, kind: CollectiveKind, like: Option<Scope>, value: Value) -> Value {
        let words = self.options.scratch_words(self.block().dim);
        let scope = like.filter(|scope| matches!(scope, Scope::Subgroup(_)));
        let scope =
            scope.unwrap_or_else(|| Scope::Block(self.scratch(b, "scratch for derivatives", Scalar::U64, words)));
        let name = match kind {
            CollectiveKind::First => "block::broadcast",
            CollectiveKind::Scan { .. } => "block::scan",
            _ => "block::sum",
        };
        b.value(Op::Collective(Collective { name, kind, scope }), &[value], b.ty(value))
    }

    /// Returns whether this is the first thread of its `scope` whose `value` is the `extreme` of them all.
    pub fn wins(&mut self, b: &mut Builder, scope: Scope, value: Value, extreme: Value) -> Value {
        let thread = b.cast(self.block().thread, Scalar::U32);
        let none = b.int(Scalar::U32, -1);
        let ties = b.pure(Pure::Eq, &[value, extreme]);
        let candidate = b.select(ties, thread, none);
        let winner = self.collective(b, CollectiveKind::Reduce(Rmw::Min), Some(scope), candidate);
        b.eq(winner, thread)
    }
}

/// Returns what messages call the twin of a buffer.
pub(super) fn twin_name(name: &str) -> String {
    format!("derivative of {name}")
}

/// Returns the entry of a shared buffer in the report of a loop's shared memory.
pub(super) fn shared_item(module: &Module, buffer: Buffer, location: Location) -> SharedItem {
    let data = module.buffer(buffer);
    let element_name = match data.ty {
        Scalar::F16 => "f16",
        Scalar::F32 => "f32",
        Scalar::F64 => "f64",
        _ => "u64",
    };
    let name = data.name.clone();
    SharedItem {
        name,
        shape: data.dims.clone(),
        element_bytes: data.ty.bytes(),
        element_name,
        location,
        buffers: vec![buffer],
    }
}
