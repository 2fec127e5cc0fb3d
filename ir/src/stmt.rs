//! Statements and regions. Every statement has the same shape, so that a pass needs to know only
//! the operations that it is about.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Buffer, Collective, Const, Label, Loc, Module, Pure, Register, Scalar, SharedArena, Site, Storage, Value};

/// What a statement does. Each variant names its arguments in brackets.
///
/// An `index` is one `u64` for each axis of the buffer. Once tasks are split it is a single
/// offset, counted in scalars.
#[derive(Clone, Debug, Hash)]
pub enum Op {
    /// `[operands..]`, with one result.
    Pure(Pure),
    /// Starts the life of a local buffer, whose contents are unspecified until written.
    Declare(Buffer),
    /// Starts the life of a shared buffer, as zeros. Lowering puts it at the declaration. If the clearing is needed, a
    /// pass moves it to where the whole block can do it together, with the barriers that this takes.
    Clear(Buffer),
    /// `[index..]`, with one result.
    Load(Buffer),
    /// `[value, index..]`
    Store(Buffer),
    /// `[value, index..]`: a compound assignment in a parallel loop. On a variable from outside
    /// the loop it is a reduction. On an array it becomes an atomic, or a load and a store.
    Update(Buffer, Rmw),
    /// `[value, index..]`, relaxed, giving the old value.
    Atomic(Buffer, Rmw),
    /// `[expected, value, index..]`, relaxed, comparing bits and giving the old value.
    CompareExchange(Buffer),
    /// `[ok, details..]`: faults unless `ok`. The details are `u64`s for the message.
    Check(Site),
    /// `[condition]`, which holds here. Only for removing checks.
    Assume,
    /// A hint that its region seldom runs.
    Cold,
    /// `[values..]`, which must be the same in every thread of the block. It says what they are, for the refusal, and
    /// is removed once barriers have been checked.
    Uniform(Arc<str>),
    /// Waits for the whole block, and orders its memory.
    Barrier,
    /// What the threads of a block compute together.
    Collective(Collective),
    /// `[condition]`, with two regions that yield the results.
    If,
    /// One region, which yields the results or is left with them by a break.
    Block(Label),
    /// `[initial..]`: repeats its region, which takes and yields the carried values.
    Loop,
    /// `[count, initial..]`: runs its region `count` times. The region takes a counter from 0 and
    /// the carried values, and yields the latter. They end as the results.
    For,
    /// `[count, extents..]`: runs its region for each index, concurrently. The region takes the
    /// indices and, if the loop has blocks, the block and the thread.
    Parallel(Arc<ParallelLoop>),
    /// After flattening only: runs its region, which holds parallel loops, while the `bool` in the buffer
    /// is true. It carries no values, so the variables that it changes stay in memory.
    Repeat(Buffer),
    /// Scheduling only: a stretch between barriers. Its region takes the thread.
    Threads,
    /// CPU only, `[start, end]`: runs its region for each index, several at once as SIMD lanes.
    Lanes(Fill),
    /// CPU only, `[value, index]`: an [`Op::Atomic`] whose old value is not needed. If the register is
    /// not 0, it holds memory that this thread has to itself, and that stands in for the array's.
    Scatter(Buffer, Rmw, Register),
    /// Stages only: the number of the GPU block, or of the CPU's chunk of iterations.
    Group,
    /// GPU only: the number of the thread in its block.
    Thread,
    /// GPU only, `[condition]`: a barrier that gives whether any thread's condition held.
    BarrierAny,
    /// GPU only, `[value, lane]`: the `u32` that another lane of the subgroup holds.
    Shuffle,
    /// GPU only, `[condition]`: a `u64` with a bit for each lane of the subgroup.
    Ballot,
    /// GPU only, `[index]`: a load that sees what other running threads have stored.
    Poll(Buffer),
}

impl Op {
    /// The buffer that it accesses, and how many arguments come before the index.
    pub fn access(&self) -> Option<(Buffer, usize)> {
        match *self {
            Self::Load(buffer) | Self::Poll(buffer) => Some((buffer, 0)),
            Self::Store(buffer) | Self::Update(buffer, _) | Self::Atomic(buffer, _) | Self::Scatter(buffer, ..) => {
                Some((buffer, 1))
            }
            Self::CompareExchange(buffer) => Some((buffer, 2)),
            _ => None,
        }
    }

    /// Whether every thread of a block must reach it.
    pub(crate) fn gathers_block(&self) -> bool {
        matches!(self, Self::Barrier | Self::Collective(_))
    }

    /// The buffer that it changes.
    pub fn written(&self) -> Option<Buffer> {
        self.access().and_then(|(buffer, operands)| (operands > 0).then_some(buffer))
    }
}

/// How the indices of an [`Op::Lanes`] fill vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fill {
    /// In any way. Whole vectors have a copy of the code that needs no mask.
    Any,
    /// In any way, with one copy of the code.
    Masked,
    /// Exactly.
    Whole,
    /// They fill no more than one.
    Single,
}

/// How a value in memory is combined with a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named as in `Pure`")]
pub enum Rmw {
    Add,
    /// Only in an [`Op::Update`], and only until atomics are chosen.
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The new value replaces the old.
    Swap,
}

impl Rmw {
    /// The operation that combines the two, unless it is a swap.
    pub fn pure(self) -> Option<Pure> {
        Some(match self {
            Self::Add => Pure::Add,
            Self::Sub => Pure::Sub,
            Self::Min => Pure::Min,
            Self::Max => Pure::Max,
            Self::And => Pure::And,
            Self::Or => Pure::Or,
            Self::Xor => Pure::Xor,
            Self::Swap => return None,
        })
    }

    /// Its form for `ty`: the least and the greatest of `bool`s are logical operations.
    pub(crate) fn on(self, ty: Scalar) -> Self {
        match (self, ty) {
            (Self::Min, Scalar::Bool) => Self::And,
            (Self::Max, Scalar::Bool) => Self::Or,
            _ => self,
        }
    }

    /// The value that changes nothing when combined with another.
    pub(crate) fn identity(self, ty: Scalar) -> Const {
        match self {
            Self::Add if ty.is_float() => Const::float(ty, -0.0),
            Self::Min | Self::Max if ty.is_float() => Const::float(ty, f64::NAN),
            Self::Min => Const::int(ty, ty.max_value()),
            Self::Max => Const::int(ty, ty.min_value()),
            Self::And => Const::int(ty, -1),
            Self::Add | Self::Sub | Self::Or | Self::Xor | Self::Swap => Const::int(ty, 0),
        }
    }
}

/// What is known about a parallel loop at JIT time.
#[derive(Clone, Debug)]
pub struct ParallelLoop {
    /// Its position among the kernel's.
    pub number: usize,
    /// Where it stands.
    pub loc: Loc,
    /// Each extent that is a constant.
    pub extents: Vec<Option<u64>>,
    /// Its `#[block_dim]`.
    pub block_dim: Option<u64>,
    /// Whether no block can be partial.
    pub whole_blocks: bool,
    /// Its shared arrays.
    pub shared: SharedArena,
}

impl ParallelLoop {
    /// How many leading indices are the same throughout a block, and how many blocks share each
    /// value of them.
    pub(crate) fn uniform_axes(&self) -> Option<(usize, u64)> {
        let dim = self.block_dim?;
        let mut inner = 1u64;
        for axes in (1..=self.extents.len()).rev() {
            if inner.is_multiple_of(dim) {
                return (inner > 0).then_some((axes, inner / dim));
            }
            inner = inner.checked_mul(self.extents[axes - 1]?)?;
        }
        None
    }
}

/// One operation.
#[derive(Clone, Debug)]
pub struct Stmt {
    /// What it does.
    pub op: Op,
    /// The values that it uses, outside its regions.
    pub args: SmallVec<[Value; 3]>,
    /// The code that it holds.
    pub regions: Vec<Region>,
    /// The values that it defines.
    pub results: SmallVec<[Value; 2]>,
    /// The source that it came from.
    pub loc: Loc,
}

impl Stmt {
    pub(crate) fn new(op: Op, args: &[Value], results: &[Value], loc: Loc) -> Self {
        Self { op, args: args.into(), regions: Vec::new(), results: results.into(), loc }
    }

    /// The index of a memory access.
    pub fn index(&self) -> &[Value] {
        self.op.access().map_or(&[], |(_, operands)| &self.args[operands..])
    }

    /// Calls `visit` on it and on every statement inside it, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.regions.iter().for_each(|region| region.walk(visit));
    }

    /// Whether it, or a statement inside it, passes `test`.
    pub fn any(&self, test: &impl Fn(&Stmt) -> bool) -> bool {
        test(self) || self.regions.iter().any(|region| region.any(test))
    }

    /// Calls `visit` on every value that is used by it or inside it.
    pub fn uses(&self, visit: &mut impl FnMut(Value)) {
        self.walk(&mut |stmt| {
            let exits = stmt.regions.iter().flat_map(|region| region.exit.values());
            stmt.args.iter().chain(exits).for_each(|&value| visit(value));
        });
    }

    /// Whether it accesses `buffer`, or holds a statement that does.
    pub(crate) fn accesses(&self, buffer: Buffer) -> bool {
        self.any(&|stmt| stmt.op.access().is_some_and(|access| access.0 == buffer))
    }

    /// Whether it is a parallel loop, or holds one.
    pub(crate) fn has_parallel(&self) -> bool {
        self.any(&|stmt| matches!(stmt.op, Op::Parallel(_)))
    }

    /// The blocks around it that it can break out of.
    pub fn escapes(&self) -> Vec<Label> {
        let mut own = Vec::new();
        let mut targets = Vec::new();
        self.walk(&mut |stmt| {
            if let Op::Block(label) = stmt.op {
                own.push(label);
            }
            targets.extend(stmt.regions.iter().filter_map(|region| region.exit.target()));
        });
        own.sort_unstable();
        targets.sort_unstable();
        targets.dedup();
        targets.retain(|label| own.binary_search(label).is_err());
        targets
    }
}

/// Statements that run in order.
#[derive(Clone, Debug, Default, Hash)]
pub struct Region {
    /// The values that the statement around it supplies.
    pub params: Vec<Value>,
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// What happens after the last.
    pub exit: Exit,
}

impl Region {
    /// Calls `visit` on every statement inside it, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        self.stmts.iter().for_each(|stmt| stmt.walk(visit));
    }

    /// Whether a statement inside it passes `test`.
    pub fn any(&self, test: &impl Fn(&Stmt) -> bool) -> bool {
        self.stmts.iter().any(|stmt| stmt.any(test))
    }

    /// The buffers in device memory that it only ever updates, atomically and in one way each, without
    /// looking at what they held. It does not matter when such an update takes effect.
    pub(crate) fn only_accumulated(&self, module: &Module) -> BTreeMap<Buffer, Rmw> {
        let mut used = FxHashSet::default();
        let mut found = BTreeMap::new();
        self.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| _ = used.insert(value)));
        self.walk(&mut |stmt| {
            let Some((buffer, _)) = stmt.op.access() else { return };
            let op = match (&stmt.op, &module.buffer(buffer).storage) {
                (&Op::Atomic(_, op), Storage::Array { .. }) if op != Rmw::Swap && module.log != Some(buffer) => {
                    Some(op).filter(|_| !used.contains(&stmt.results[0]))
                }
                _ => None,
            };
            found
                .entry(buffer)
                .and_modify(|known: &mut Option<Rmw>| *known = op.filter(|_| *known == op))
                .or_insert(op);
        });
        found.into_iter().filter_map(|(buffer, op)| Some((buffer, op?))).collect()
    }

    /// Whether it seldom runs.
    pub fn is_cold(&self) -> bool {
        self.stmts.iter().any(|stmt| matches!(stmt.op, Op::Cold))
    }

    /// The number of statements inside it.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.walk(&mut |_| size += 1);
        size
    }
}

/// How a region ends.
#[derive(Clone, Debug, Hash)]
pub enum Exit {
    /// Hands values to the statement around the region.
    Yield(Vec<Value>),
    /// Leaves an enclosing block, with its results.
    Break(Label, Vec<Value>),
    /// Only a thread that has faulted can get here. It ends.
    Stop,
}

impl Default for Exit {
    fn default() -> Self {
        Self::Yield(Vec::new())
    }
}

impl Exit {
    /// The values that it carries.
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Yield(values) | Self::Break(_, values) => values,
            Self::Stop => &[],
        }
    }

    /// The values of a yield.
    pub fn yielded(&self) -> Option<&[Value]> {
        match self {
            Self::Yield(values) => Some(values),
            _ => None,
        }
    }

    /// The block that a break leaves.
    pub fn target(&self) -> Option<Label> {
        match self {
            Self::Break(label, _) => Some(*label),
            _ => None,
        }
    }
}
