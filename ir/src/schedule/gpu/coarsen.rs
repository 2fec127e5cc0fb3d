//! Thread coarsening. It gives each thread of a light loop several iterations, which are called its *items*.
//!
//! A thread that loads one `f32` and ends keeps too few bytes in flight to use a GPU's bandwidth. So the items' code is
//! *jammed*: each statement is built for all the items before the next statement is. The loads then overlap, and
//! neighbouring loads can become one wide load.
//!
//! ```text
//! y[i] = 2 * x[i]      →      load x[i], x[i + 1], x[i + 2], x[i + 3]; multiply; store y[i], y[i + 1], ..
//! ```
//!
//! Any interleaving of a parallel loop's iterations is right, and each item's own statements keep their order.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::{Divergence, Variation, affine};
use crate::builder::{Builder, Rewrite};
use crate::schedule::LoopTask;
use crate::{Exit, Module, Op, Pure, Region, Stmt, Storage, Value, limits};

/// The most statements in the body of a light loop.
pub(super) const LIGHT_STMTS: u64 = 96;
/// The most statements in a body that is light only because it runs straight through its arrays. Its cold arms may add as
/// many again.
const STREAMING_STMTS: u64 = 2 * LIGHT_STMTS;
/// The most statements of all a thread's items together.
const JAMMED_STMTS: u64 = 4 * LIGHT_STMTS;
/// The bytes that a thread should have in flight. One that loads half as many needs no further items.
const IN_FLIGHT: u64 = 64;
/// The most runs of a thread, unless its loop reduces. More would leave multiprocessors idle for arrays of middling size.
const MOST_RUNS: u64 = 2;
/// The items of a thread, unless they are neighbours.
const SPACED_ITEMS: u64 = 4;
/// How many operations deep an offset is taken apart.
const DEPTH: u32 = 8;

/// The iterations that one thread takes from a block of the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Items {
    /// How many there are.
    pub count: u64,
    /// Which they are.
    pub arrangement: Arrangement,
}

/// How a thread's items lie among the loop's iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// They are *runs* of this many consecutive iterations, whose accesses can be wide. Neighbouring threads have
    /// neighbouring runs.
    Runs(u64),
    /// They lie a block's threads apart, so that each access is as well coalesced as it would be with one item.
    Spaced,
    /// They are neighbours along the axis before the last, so that the rows which a stencil loads serve several of them.
    Rows,
}

impl Items {
    pub(super) const ONE: Self = Self { count: 1, arrangement: Arrangement::Spaced };

    /// Returns how many of the items are consecutive iterations.
    pub(super) fn run(self) -> u64 {
        if let Arrangement::Runs(run) = self.arrangement { run } else { 1 }
    }

    /// Chooses the items of a light loop. Returns `None` for any other loop.
    ///
    /// The choice does not depend on the arrays' alignment, so neither does the order of a reduction.
    pub(super) fn choose(module: &Module, task: &LoopTask, small: bool) -> Option<Self> {
        let body = task.body();
        let mut stmts = 0;
        let mut cold = 0;
        let mut is_light = task.info.block_dim.is_none();
        let mut loaded: BTreeMap<_, u64> = BTreeMap::new();
        let mut roots = FxHashMap::default();
        let mut is_stencil = false;
        body.walk(&mut |stmt| {
            stmts += 1;
            cold += stmt.regions.iter().filter(|arm| arm.is_cold()).map(|arm| arm.stmts.len() as u64).sum::<u64>();
            is_light &= !stmt.op.is_loop()
                && !matches!(stmt.op, Op::Declare(_) | Op::Atomic(..) | Op::CompareExchange(_) | Op::AtomicLoad(_));
            // The neighbours that a stencil loads come from the cache, so an array counts for one element.
            if let Op::Load(buffer) = stmt.op
                && let Some(array) = ArrayAccess::of(module, stmt)
            {
                let bytes = loaded.entry(module.buffer(buffer).base()).or_default();
                *bytes = array.element.min(*bytes + array.bytes);
                let (root, _) = affine::displaced(module, stmt.index()[0]);
                is_stencil |= *roots.entry(buffer).or_insert(root) != root;
            }
        });
        if !is_light || (stmts - cold).max(cold) > STREAMING_STMTS {
            return None;
        }
        if stmts > LIGHT_STMTS {
            let run = neighbours(module, task).filter(|&run| run > 1 && !task.reduces())?.min(SPACED_ITEMS);
            return Some(Self { count: run, arrangement: Arrangement::Runs(run) });
        }
        // The host has to count the bands of rows.
        let has_rows = small && body.params.len() > 1 && task.stmt.args.iter().all(|&arg| module.is_global(arg));
        let arrangement = if is_stencil && has_rows { Arrangement::Rows } else { Arrangement::Spaced };
        let loaded: u64 = loaded.values().sum();
        let most = 1 << (JAMMED_STMTS / stmts.max(1)).ilog2();
        Some(match neighbours(module, task) {
            Some(run) => {
                let run = run.min(most);
                let wanted = IN_FLIGHT / (run * loaded).max(limits::WIDE_BYTES);
                let runs = if task.reduces() { wanted } else { wanted.min(MOST_RUNS) };
                Self { count: (run << runs.max(1).ilog2()).min(most), arrangement: Arrangement::Runs(run) }
            }
            None if 2 * loaded < IN_FLIGHT => Self { count: SPACED_ITEMS, arrangement },
            None => Self::ONE,
        })
    }
}

/// A load or a store of an array argument.
struct ArrayAccess {
    /// The size of the scalar.
    bytes: u64,
    /// The size of the array's element.
    element: u64,
}

impl ArrayAccess {
    fn of(module: &Module, stmt: &Stmt) -> Option<Self> {
        let data = module.buffer(stmt.op.access()?.0);
        let Storage::Array { element, .. } = data.storage else { return None };
        Some(Self { bytes: data.ty.bytes(), element })
    }
}

/// Returns how many consecutive iterations make every access a whole number of wide ones, if the loop runs straight
/// through its arrays and uses all their bytes. Otherwise consecutive items would spoil the coalescing.
fn neighbours(module: &Module, task: &LoopTask) -> Option<u64> {
    let body = task.body();
    let &[index] = &body.params[..] else { return None };
    let divergence = Divergence::in_lanes(module, body);
    let varies = |stmt: &Stmt| ArrayAccess::of(module, stmt).is_some() && !divergence.is_uniform(stmt.index()[0]);
    // For each array, direction and stride, the bytes of a stride that are reached.
    let mut reached: BTreeMap<_, BTreeSet<u64>> = BTreeMap::new();
    for stmt in body.stmts.iter().filter(|stmt| stmt.any(&varies)) {
        let bytes = ArrayAccess::of(module, stmt)?.bytes.cast_signed();
        let (mut stride, mut start) = (0i64, 0i64);
        for (term, factor) in affine::terms(module, stmt.index()[0], DEPTH) {
            match module.as_bits(term) {
                Some(constant) => start = start.checked_add(constant.cast_signed().checked_mul(factor)?)?,
                None if term == index => stride = stride.checked_add(factor)?,
                None => return None,
            }
        }
        let is_store = stmt.op.written().is_some();
        if stride <= 0 || (is_store && !(0..stride).contains(&start)) {
            return None;
        }
        let stride_bytes = stride.checked_mul(bytes)?.unsigned_abs();
        let first = (start.rem_euclid(stride) * bytes).unsigned_abs();
        let array = module.buffer(stmt.op.access()?.0).base();
        reached.entry((array, is_store, stride_bytes)).or_default().extend(first..first + bytes.unsigned_abs());
    }
    let widest = reached.keys().map(|&(.., stride)| stride).max()?;
    let is_dense = reached.iter().all(|(&(.., stride), bytes)| bytes.len() as u64 == stride);
    is_dense.then(|| limits::WIDE_BYTES >> widest.trailing_zeros().min(limits::WIDE_BYTES.ilog2()))
}

/// What each value of the loop's body has become in one item.
type Values = FxHashMap<Value, Value>;

/// Builds the body of a loop for several items at once.
pub(super) struct Jam<'a, R> {
    pass: &'a mut R,
    body: &'a Region,
    /// If the loop has one axis, how values vary along it.
    along_axis: Option<Divergence>,
    /// How many iterations each item lies after the first.
    distances: &'a [u64],
    items: Vec<Values>,
}

impl<'a, R: Rewrite> Jam<'a, R> {
    /// Builds `body` for each of `indices`, which lie `distances` after the first. `pass` rewrites each statement.
    pub fn run(b: &mut Builder, pass: &'a mut R, body: &'a Region, indices: &[Vec<Value>], distances: &'a [u64]) {
        let items = indices.iter().map(|index| body.params.iter().copied().zip(index.iter().copied()).collect());
        let along_axis = (body.params.len() == 1).then(|| Divergence::in_lanes(b, body));
        Self { pass, body, along_axis, distances, items: items.collect() }.region(b, body);
    }

    fn of(&self, b: &Builder, item: usize, old: Value) -> Value {
        self.items[item].get(&old).copied().unwrap_or_else(|| b.new_value(old))
    }

    fn of_each(&self, b: &Builder, old: Value) -> Vec<Value> {
        (0..self.items.len()).map(|item| self.of(b, item, old)).collect()
    }

    /// Builds a region that no break leaves, and returns what it yields for each item in turn.
    fn region(&mut self, b: &mut Builder, region: &Region) -> Vec<Value> {
        for stmt in &region.stmts {
            b.loc = stmt.loc;
            self.stmt(b, stmt);
            if !b.is_reachable() {
                return Vec::new();
            }
        }
        if matches!(region.exit, Exit::Stop) {
            b.stop();
        }
        self.gather(b, region.exit.values())
    }

    /// Returns what the `old` values have become, for each item in turn.
    fn gather(&self, b: &Builder, old: &[Value]) -> Vec<Value> {
        (0..self.items.len()).flat_map(|item| old.iter().map(move |&old| self.of(b, item, old))).collect()
    }

    /// Builds a statement for one item.
    fn alone(&mut self, b: &mut Builder, stmt: &Stmt, item: usize) {
        stmt.uses(&mut |old| b.replace(&[old], &[self.of(b, item, old)]));
        b.inline_stmts(self.pass, std::slice::from_ref(stmt));
        self.items[item].extend(stmt.results.iter().map(|&old| (old, b.new_value(old))));
    }

    fn in_turn(&mut self, b: &mut Builder, stmt: &Stmt) {
        (0..self.items.len()).for_each(|item| self.alone(b, stmt, item));
    }

    /// Returns how much `value` grows from one iteration to the next, if that is a constant.
    fn step(&self, value: Value) -> Option<i64> {
        match self.along_axis.as_ref()?.of(value) {
            Variation::Uniform => Some(0),
            Variation::Affine(stride) => stride,
            Variation::Varying => None,
        }
    }

    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt) {
        match stmt.op {
            // The items' offsets then differ by constants, which shows a back end that they are neighbours.
            Op::Pure(_) | Op::Load(_) if let Some(step) = self.step(stmt.results[0]) => {
                self.alone(b, stmt, 0);
                let first = self.of(b, 0, stmt.results[0]);
                for (distance, item) in self.distances.iter().zip(&mut self.items) {
                    let own = if step == 0 {
                        first
                    } else {
                        b.with(Pure::Add, first, step.wrapping_mul(distance.cast_signed()))
                    };
                    item.insert(stmt.results[0], own);
                }
            }
            Op::Check(_) => self.check(b, stmt),
            Op::Update(_, op) if self.of_each(b, stmt.args[1]).windows(2).all(|pair| pair[0] == pair[1]) => {
                let mut terms = self.of_each(b, stmt.args[0]);
                // Narrower floats would round where the accumulator does not.
                if b.ty(terms[0]) == crate::Scalar::F16 {
                    return self.in_turn(b, stmt);
                }
                while terms.len() > 1 {
                    terms = terms.chunks(2).map(|pair| b.combine(op, pair[0], pair[1])).collect();
                }
                let at = self.of(b, 0, stmt.args[1]);
                self.pass.stmt(b, stmt, &[terms[0], at]);
            }
            Op::If if stmt.any(&|inner| matches!(inner.op, Op::Load(_))) => self.branch(b, stmt),
            _ => self.in_turn(b, stmt),
        }
    }

    /// Builds one test for all the items. Only if it fails are they checked in turn, to find the first that is at fault.
    fn check(&mut self, b: &mut Builder, stmt: &Stmt) {
        let oks = self.of_each(b, stmt.args[0]);
        // The loop's own index never wraps, so the last item has the greatest.
        let limits_index = b
            .operands(Pure::Lt, stmt.args[0])
            .is_some_and(|(index, limit)| self.body.params == [index] && self.step(limit) == Some(0));
        let deciding = if limits_index { &oks[oks.len() - 1..] } else { &oks };
        let ok = all(b, deciding);
        let failed = b.not(ok);
        b.when(failed, |b| {
            b.effect(Op::Cold, &[]);
            (0..oks.len() - 1).for_each(|item| self.alone(b, stmt, item));
            let last = oks.len() - 1;
            let no = b.constant(false);
            let details = stmt.args[1..].iter().map(|&old| self.of(b, last, old));
            let args: Vec<Value> = std::iter::once(no).chain(details).collect();
            self.pass.stmt(b, stmt, &args);
        });
    }

    /// Builds an `if` whose arms are jammed if all the items agree, and which the items otherwise take in turn.
    fn branch(&mut self, b: &mut Builder, stmt: &Stmt) {
        let conditions = self.of_each(b, stmt.args[0]);
        let opposites: Vec<Value> = conditions.iter().map(|&condition| b.not(condition)).collect();
        let is_uniform = conditions.iter().all(|&condition| condition == conditions[0]);
        let all_true = all(b, &conditions);
        let all_false = if is_uniform { b.constant(true) } else { all(b, &opposites) };
        let types = b.types(&stmt.results).repeat(self.items.len());
        let results = b.branch(all_true, &types, |b, truth| match truth {
            true => self.region(b, &stmt.regions[0]),
            false => b.branch(all_false, &types, |b, truth| {
                if truth {
                    return self.region(b, &stmt.regions[1]);
                }
                self.in_turn(b, stmt);
                self.gather(b, &stmt.results)
            }),
        });
        for (item, own) in self.items.iter_mut().zip(results.chunks(stmt.results.len().max(1))) {
            item.extend(stmt.results.iter().copied().zip(own.iter().copied()));
        }
    }
}

fn all(b: &mut Builder, conditions: &[Value]) -> Value {
    conditions.iter().fold(b.constant(true), |all, &condition| b.and(all, condition))
}
