//! The operations of the IR. `docs/ir.md` says what each one means, and [`Form`](crate::Form) where it may stand.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::autodiff::Nested;
use crate::{Buffer, Callee, Collective, Const, Label, LaunchParam, ParallelLoop, Pure, Scalar, Site};

/// What a statement does. Each variant lists its arguments in brackets, and `docs/ir.md` gives its meaning.
#[derive(Clone, Debug, Hash)]
pub enum Op {
    /// `[operands..]`: arithmetic, with one result.
    Pure(Pure),
    /// `[operands..]`: a call of a maths function.
    Call(Callee),
    /// The declaration of a local buffer.
    Declare(Buffer),
    /// The declaration of a shared buffer, which starts as zeros.
    DeclareShared(Buffer),
    /// The filling of a shared buffer with zeros.
    Clear(Buffer),
    /// `[index..]`: a load.
    Load(Buffer),
    /// `[value, index..]`: a store.
    Store(Buffer),
    /// `[value, index..]`: a compound assignment, such as `+=`, in a parallel loop.
    Update(Buffer, Rmw),
    /// `[index..]`: the load by which a conditional update decides. For races, it counts as an update.
    Peek(Buffer),
    /// `[index..]`: an atomic load.
    AtomicLoad(Buffer),
    /// `[value, index..]`: an atomic update that gives the old value.
    Atomic(Buffer, Rmw),
    /// `[expected, value, index..]`: an atomic compare-and-swap that gives the old value.
    CompareExchange(Buffer),
    /// `[ok, details..]`: a fault unless `ok` holds.
    Check(Site),
    /// `[condition]`: a promise that the condition holds.
    Assume,
    /// A hint that the region seldom runs.
    Cold,
    /// `[values..]`: a demand that the values are uniform. The text names them in the refusal.
    Uniform(Arc<str>),
    /// A barrier for the threads of a block.
    Barrier,
    /// `[values..]`: something that the threads of a block compute together.
    Collective(Collective),
    /// `[condition]`: a choice between two regions.
    If,
    /// A region that a break can leave.
    Block(Label),
    /// `[initial..]`: a loop that only a break leaves.
    Loop,
    /// `[count, initial..]`: a counted loop.
    For,
    /// `[count, extents..]`: a parallel loop.
    Parallel(Arc<ParallelLoop>),
    /// `[]` or `[least, most]`: a loop around parallel loops. The buffer holds its condition.
    Repeat(Buffer),
    /// The code of one launch on the device. The buffer is the condition of an [`Op::Repeat`], if the task sets that.
    Task(Option<Buffer>),
    /// Code whose derivative the kernel takes. It exists only until lowering ends.
    Differentiate(Arc<Nested>),
    /// What each thread does between two barriers. It exists only while a block is being scheduled.
    Threads,
    /// `[start, end]`: a loop whose iterations are SIMD lanes.
    Lanes(TailStrategy),
    /// `[value, index]`: an atomic update that may go to the CPU thread's own copy of the array, or to its journal.
    Scatter(Buffer, Rmw, LaunchParam),
    /// `[count]`: the greatest count among the SIMD lanes that are active.
    Greatest,
    /// The number of the GPU block, or of the CPU's chunk of iterations.
    Group,
    /// The number of the GPU thread in its block.
    Thread,
    /// `[condition]`: a barrier that also gives whether any thread's condition holds.
    BarrierAny,
    /// `[lanes]`: a barrier among some lanes of a subgroup, each of which has a bit in the argument.
    SubgroupBarrier,
    /// `[value, lane]`: the value that another lane of the subgroup holds.
    Shuffle,
    /// `[condition]`: a bit for each lane of the subgroup.
    Ballot,
}

impl Op {
    /// Returns the buffer that the operation accesses, and how many arguments come before the index.
    pub fn access(&self) -> Option<(Buffer, usize)> {
        match *self {
            Self::Load(buffer) | Self::Peek(buffer) | Self::AtomicLoad(buffer) => Some((buffer, 0)),
            Self::Store(buffer) | Self::Update(buffer, _) | Self::Atomic(buffer, _) | Self::Scatter(buffer, ..) => {
                Some((buffer, 1))
            }
            Self::CompareExchange(buffer) => Some((buffer, 2)),
            _ => None,
        }
    }

    /// Returns whether the operation runs its region any number of times.
    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Loop | Self::For | Self::Parallel(_) | Self::Repeat(_) | Self::Lanes(_))
    }

    /// Returns whether a [`Function`](crate::Function) may hold the operation.
    pub(crate) fn is_allowed_in_function(&self) -> bool {
        matches!(
            self,
            Self::Pure(_)
                | Self::Check(_)
                | Self::Assume
                | Self::Cold
                | Self::If
                | Self::Block(_)
                | Self::Loop
                | Self::For
        )
    }

    /// Returns whether every thread of a block must reach the operation.
    pub(crate) fn gathers_block(&self) -> bool {
        matches!(self, Self::Barrier | Self::Collective(_))
    }

    /// Returns the buffer that the operation changes.
    pub fn written(&self) -> Option<Buffer> {
        self.access().and_then(|(buffer, operands)| (operands > 0).then_some(buffer))
    }
}

/// How an [`Op::Lanes`] loop handles its *tail*: the last indices, which may not fill a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TailStrategy {
    /// Whole vectors run with no mask, and the tail runs in a second, masked copy of the body.
    Epilogue,
    /// Every vector runs under a mask, so one copy of the body is enough.
    Masked,
    /// The indices fill whole vectors, so there is no tail.
    Exact,
    /// The indices fill one vector at most, so the loop is only a tail.
    Single,
    /// The pass `split-index-sets` will replace the loop by loops that are `Exact` and `Single`.
    Split,
}

/// How a value in memory is combined with a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "named as in `Pure`")]
pub enum Rmw {
    Add,
    /// Only an [`Op::Update`] subtracts. The pass `select-atomics` makes it an addition.
    Sub,
    Mul,
    /// Divisors cannot be combined with each other, so it is never part of a reduction or an accumulation.
    Div,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The new value replaces the old.
    Swap,
}

impl Rmw {
    /// Returns the operation that combines the old value with the new, or `None` for a swap.
    pub fn pure(self) -> Option<Pure> {
        Some(match self {
            Self::Add => Pure::Add,
            Self::Sub => Pure::Sub,
            Self::Mul => Pure::Mul,
            Self::Div => Pure::Div,
            Self::Min => Pure::Min,
            Self::Max => Pure::Max,
            Self::And => Pure::And,
            Self::Or => Pure::Or,
            Self::Xor => Pure::Xor,
            Self::Swap => return None,
        })
    }

    /// Returns whether a series of these updates on values of type `ty` can round differently in another order.
    pub fn rounds(self, ty: Scalar) -> bool {
        ty.is_float() && matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div)
    }

    /// Returns the update to use on values of type `ty`. On `bool`s, `Min` becomes `And` and `Max` becomes `Or`.
    pub fn on(self, ty: Scalar) -> Self {
        match (self, ty) {
            (Self::Min, Scalar::Bool) => Self::And,
            (Self::Max, Scalar::Bool) => Self::Or,
            _ => self,
        }
    }

    /// Returns the value of type `ty` that changes nothing when it is combined with another.
    pub(crate) fn identity(self, ty: Scalar) -> Const {
        match self {
            Self::Add if ty.is_float() => Const::float(ty, -0.0),
            Self::Min | Self::Max if ty.is_float() => Const::float(ty, f64::NAN),
            Self::Min => Const::int(ty, ty.max_value()),
            Self::Max => Const::int(ty, ty.min_value()),
            Self::Mul | Self::Div => Const::int(ty, 1),
            Self::And => Const::int(ty, -1),
            Self::Add | Self::Sub | Self::Or | Self::Xor | Self::Swap => Const::int(ty, 0),
        }
    }
}
