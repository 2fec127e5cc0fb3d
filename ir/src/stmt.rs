//! Statements and regions, which nest to make up a kernel's code.
//!
//! Every statement has the same shape: an operation, arguments, regions and results. So a pass needs to know only the
//! operations that it changes, and can copy the rest.

use rustc_hash::FxHashSet;
use serde::Deserialize;
use smallvec::SmallVec;

use crate::{Attributes, Buffer, Label, Loc, Module, Op, SharedArena, TailStrategy, Value};

/// The least statements that a heavy region runs, and the iterations assumed for that of a loop whose count is not known.
const HEAVY: u64 = 1_000;
const ASSUMED_TRIPS: u64 = 16;

/// The part of an array that only one iteration of a parallel loop loads and stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnRow {
    /// One of the array's buffers. An access to scalars of another size is a load, of something that no iteration stores.
    pub buffer: Buffer,
    /// The axis along which the iterations have different parts.
    pub axis: u8,
    /// How many indices of that axis each has. Those of iteration `i` start at `i * len`.
    pub len: u64,
}

/// What is known about a parallel loop at JIT time.
#[derive(Clone, Debug)]
pub struct ParallelLoop {
    /// Its position among the kernel's parallel loops.
    pub number: usize,
    /// Where it stands.
    pub loc: Loc,
    /// Each extent that is a constant.
    pub extents: Vec<Option<u64>>,
    /// Its `#[block_dim]`.
    pub block_dim: Option<u64>,
    /// Whether no block can be partial.
    pub whole_blocks: bool,
    /// What the user has promised about it.
    pub trust: Trust,
    /// What it takes for its updates of floats to give the same bits in every run.
    pub sums: Sums,
    /// The arrays in which each iteration only loads and stores a *row* of its own. The pass `linearize` lists them for the CPU.
    pub own_rows: Vec<OwnRow>,
    /// Whether each iteration depends only on the same iteration of the loop before it, and of the loops with which that
    /// is fusable. The pass `mark-fusable` finds that.
    pub is_fusable: bool,
    /// The numbers of the later loops that the pass `fuse-loops` has made a part of it.
    pub fused: Vec<usize>,
    /// Its shared arrays.
    pub shared: SharedArena,
}

/// What the user has promised about the iterations of a parallel loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// Nothing, so what cannot be proved is checked.
    #[default]
    Nothing,
    /// The kernel is `unchecked`, so they do not race.
    Unchecked,
    /// The loop is `#[independent]`. They do not race, and no two store an element that has several scalars.
    Independent,
}

/// How a parallel loop deals with updates of floats, whose rounding depends on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sums {
    /// The CPU fixes their order, and a GPU takes them as they come.
    #[default]
    Usual,
    /// The CPU can fix their order only by running the loop on one thread. The pass `order-sums` finds that.
    OneThread,
    /// The user wants them to repeat on a GPU too. The pass `order-sums` sees to that.
    Exact,
}

impl ParallelLoop {
    /// Returns a plain loop with one axis, which a pass adds in the name of this one.
    pub(crate) fn helper(&self) -> Self {
        Self {
            extents: vec![None],
            block_dim: None,
            whole_blocks: false,
            shared: SharedArena::default(),
            ..self.clone()
        }
    }

    /// Returns how many leading indices are the same throughout a block, and how many blocks share each value of them.
    ///
    /// For `ndrange([envs, 64])` in blocks of 32, that is the one index over `envs`, and 2 blocks.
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
    /// How the last passes have decided to carry it out. A rewrite of the statement loses these attributes.
    pub attributes: Attributes,
}

impl Stmt {
    pub(crate) fn new(op: Op, args: &[Value], results: &[Value], loc: Loc) -> Self {
        let attributes = Attributes::default();
        Self { op, args: args.into(), regions: Vec::new(), results: results.into(), loc, attributes }
    }

    /// Returns the index of a memory access. Any other statement has an empty index.
    pub fn index(&self) -> &[Value] {
        self.op.access().map_or(&[], |(_, operands)| &self.args[operands..])
    }

    /// Returns the copies of its body that an [`Op::Lanes`] loop with this `tail` needs, in vectors of `width`.
    pub fn lanes_copies(&self, module: &Module, tail: TailStrategy, width: u32) -> LanesCopies {
        let ends = module.as_bits(self.args[0]).zip(module.as_bits(self.args[1]));
        let count = ends.map(|(start, end)| end.saturating_sub(start));
        let masked = tail != TailStrategy::Exact && count.is_none_or(|count| !count.is_multiple_of(width.into()));
        let whole = !masked || (tail == TailStrategy::Epilogue && count.is_none_or(|count| count > width.into()));
        LanesCopies { whole, masked }
    }

    /// Calls `visit` on this statement and on every statement inside it, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.regions.iter().for_each(|region| region.walk(visit));
    }

    /// Returns whether this statement, or a statement inside it, passes `test`.
    pub fn any(&self, test: &impl Fn(&Stmt) -> bool) -> bool {
        test(self) || self.regions.iter().any(|region| region.any(test))
    }

    /// Calls `visit` on every value that is used by this statement or inside it.
    pub fn uses(&self, visit: &mut impl FnMut(Value)) {
        self.walk(&mut |stmt| {
            let exits = stmt.regions.iter().flat_map(|region| region.exit.values());
            stmt.args.iter().chain(exits).for_each(|&value| visit(value));
        });
    }

    /// Returns whether this statement accesses `buffer`, or holds a statement that does.
    pub(crate) fn accesses(&self, buffer: Buffer) -> bool {
        self.any(&|stmt| stmt.op.access().is_some_and(|access| access.0 == buffer))
    }

    /// Returns whether this statement is a parallel loop, or holds one.
    pub(crate) fn has_parallel(&self) -> bool {
        self.any(&|stmt| matches!(stmt.op, Op::Parallel(_)))
    }

    /// Returns the labels of the blocks around this statement that it can break out of.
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

/// The copies of a lanes loop's body in the machine code.
#[derive(Clone, Copy, Debug)]
pub struct LanesCopies {
    /// Whether there is a copy for whole vectors, which needs no mask.
    pub whole: bool,
    /// Whether there is a copy that runs under a mask.
    pub masked: bool,
}

/// Statements that run in order.
#[derive(Clone, Debug, Default, Hash)]
pub struct Region {
    /// The values that the statement around it supplies.
    pub params: Vec<Value>,
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// What happens after the last statement.
    pub exit: Exit,
}

impl Region {
    /// Calls `visit` on every statement inside the region, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        self.stmts.iter().for_each(|stmt| stmt.walk(visit));
    }

    /// Returns whether a statement inside the region passes `test`.
    pub fn any(&self, test: &impl Fn(&Stmt) -> bool) -> bool {
        self.stmts.iter().any(|stmt| stmt.any(test))
    }

    /// Calls `visit` on every statement inside the region, and lets it change them.
    pub(crate) fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Stmt)) {
        for stmt in &mut self.stmts {
            visit(stmt);
            stmt.regions.iter_mut().for_each(|region| region.walk_mut(visit));
        }
    }

    /// Returns the values that the statements inside the region use.
    pub(crate) fn used_values(&self) -> FxHashSet<Value> {
        let mut used = FxHashSet::default();
        self.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| _ = used.insert(value)));
        used
    }

    /// Returns whether the region is marked as seldom running.
    pub fn is_cold(&self) -> bool {
        self.stmts.iter().any(|stmt| matches!(stmt.op, Op::Cold))
    }

    /// Returns whether the region has only arithmetic, and yields.
    pub fn only_computes(&self) -> bool {
        self.exit.yielded().is_some() && self.stmts.iter().all(|stmt| matches!(stmt.op, Op::Pure(_) | Op::Cold))
    }

    /// Returns whether one execution of the region is likely to run a thousand statements or more.
    pub(crate) fn is_heavy(&self, module: &Module) -> bool {
        self.work(module) >= HEAVY
    }

    fn work(&self, module: &Module) -> u64 {
        let each = self.stmts.iter().map(|stmt| {
            let trips = match stmt.op {
                Op::For => module.as_bits(stmt.args[0]).unwrap_or(ASSUMED_TRIPS),
                Op::Loop => ASSUMED_TRIPS,
                _ => 1,
            };
            stmt.regions.iter().map(|inner| inner.work(module)).fold(1, u64::saturating_add).saturating_mul(trips)
        });
        each.fold(0, u64::saturating_add)
    }

    /// Returns the number of statements inside the region, nested ones included.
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
    /// Ends the thread. Only a thread that has faulted can get here.
    Stop,
}

impl Default for Exit {
    fn default() -> Self {
        Self::Yield(Vec::new())
    }
}

impl Exit {
    /// Returns the values that the exit passes on.
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Yield(values) | Self::Break(_, values) => values,
            Self::Stop => &[],
        }
    }

    /// Returns the yielded values, if the exit is a yield.
    pub fn yielded(&self) -> Option<&[Value]> {
        match self {
            Self::Yield(values) => Some(values),
            _ => None,
        }
    }

    /// Returns the block that the exit leaves, if it is a break.
    pub fn target(&self) -> Option<Label> {
        match self {
            Self::Break(label, _) => Some(*label),
            _ => None,
        }
    }
}
