//! Finds what differs between threads that run together: the lanes of a SIMD register, or the threads of a block.
//!
//! A value is *uniform* if all of them see the same one. In lanes, an index such as `2 * i + 1` is *affine*: it grows
//! by a fixed stride from one lane to the next. Any other value is *varying*. Control flow is *divergent* where it
//! depends on a value that is not uniform.
//!
//! The analysis starts by taking every value to be uniform, and walks the region until nothing changes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::Linear;
use crate::{Buffer, Def, Exit, Label, Loc, Module, Op, ParallelLoop, Pure, Region, Stmt, Storage, Value};

/// How many operations deep a value is searched for the lanes' index.
const INDEX_DEPTH: u32 = 12;

/// How a value differs between the lanes that are active where it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variation {
    /// Every lane has the same value.
    Uniform,
    /// The value is a 64-bit `base + lane * stride`, which may wrap. The stride is given if it is a constant.
    Affine(Option<i64>),
    /// The value differs in some other way.
    Varying,
}

/// What differs between the threads that run a region together.
#[derive(Default)]
pub struct Divergence {
    values: FxHashMap<Value, Variation>,
    /// The labels of the blocks whose end the lanes can reach at different times.
    blocks: FxHashSet<Label>,
    /// The local buffers whose contents can differ between lanes.
    buffers: FxHashSet<Buffer>,
    /// The statements that hold a barrier, a break or a store which all the threads of a block carry out together.
    collective: FxHashSet<*const Stmt>,
    /// The statements that only some threads of a block may reach.
    partial: FxHashSet<*const Stmt>,
    /// The first barrier or collective under divergent control, and the line of the condition that diverges.
    pub(crate) bad_barrier: Option<(Stmt, Loc)>,
}

impl Divergence {
    /// Analyses the region of an [`Op::Lanes`], or the region of an [`Op::For`] as if its iterations were lanes.
    pub fn in_lanes(module: &Module, body: &Region) -> Self {
        let variations = std::iter::once(Variation::Affine(Some(1))).chain(std::iter::repeat(Variation::Varying));
        Walker::run(module, body, body.params.iter().copied().zip(variations), false)
    }

    /// Analyses the body of a parallel loop for threads that are neighbours along its last axis, which has the `rank`.
    pub(crate) fn along_last_axis(module: &Module, body: &Region, rank: usize) -> Self {
        let (indices, ids) = body.params.split_at(rank);
        let seeds = indices.last().into_iter().chain(ids.last()).map(|&value| (value, Variation::Affine(Some(1))));
        Walker::run(module, body, seeds, false)
    }

    /// Analyses the body of a block, given the values that differ between its threads. A value is then uniform only if
    /// every thread of the block computes it.
    pub(crate) fn in_block(module: &Module, body: &Region, varying: &[Value]) -> Self {
        Walker::run(module, body, varying.iter().map(|&value| (value, Variation::Varying)), true)
    }

    /// Analyses the body of a parallel loop that has blocks, as [`Divergence::in_block`] does.
    pub(crate) fn in_blocks_of(module: &Module, body: &Region, info: &ParallelLoop) -> Self {
        let (indices, ids) = body.params.split_at(info.extents.len());
        let varying = [&indices[info.uniform_axes().map_or(0, |axes| axes.0)..], &ids[1..]].concat();
        Self::in_block(module, body, &varying)
    }

    /// Returns how `value` varies.
    pub fn of(&self, value: Value) -> Variation {
        self.values.get(&value).copied().unwrap_or(Variation::Uniform)
    }

    /// Returns whether every lane or thread has the same `value`.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.of(value) == Variation::Uniform
    }

    /// Returns whether `value` grows by 1 from lane to lane, except where it is clamped or wraps. A constant at which it
    /// wraps must be at least `width`.
    pub(crate) fn counts_up(&self, module: &Module, mut value: Value, width: u32) -> bool {
        let is_long = |period| module.as_bits(period).is_none_or(|period| period >= u64::from(width));
        for _ in 0..INDEX_DEPTH {
            let (Variation::Varying, Def::Pure(op, args)) = (self.of(value), module.def(value)) else { break };
            value = match (op, &args[..]) {
                (Pure::Cast(to), &[a]) if to.is_int() => a,
                (Pure::AtMost, &[a, _]) => a,
                (Pure::Rem | Pure::And, &[a, period]) if self.is_uniform(period) && is_long(period) => a,
                (Pure::Add | Pure::Sub | Pure::Min | Pure::Max, &[a, b]) if self.is_uniform(b) => a,
                (Pure::Add | Pure::Min | Pure::Max, &[a, b]) if self.is_uniform(a) => b,
                // The other arm is the index past a border.
                (Pure::Select, &[_, a, b]) if self.is_uniform(a) => b,
                (Pure::Select, &[_, a, _]) => a,
                _ => return false,
            };
        }
        self.of(value) == Variation::Affine(Some(1))
    }

    /// Returns whether lanes can get to the end of the block `label` at different times.
    pub fn splits(&self, label: Label) -> bool {
        self.blocks.contains(&label)
    }

    /// Returns whether some lanes can break out of `stmt`, and then wait further out for the rest.
    pub fn has_divergent_exit(&self, stmt: &Stmt) -> bool {
        !self.blocks.is_empty() && stmt.escapes().into_iter().any(|label| self.splits(label))
    }

    /// Returns whether only some of the lanes that reach `stmt` may run its regions.
    pub fn has_divergent_entry(&self, stmt: &Stmt) -> bool {
        matches!(stmt.op, Op::If | Op::For) && !self.is_uniform(stmt.args[0])
    }

    /// Returns whether each lane needs its own copy of `buffer`.
    pub fn is_private(&self, module: &Module, buffer: Buffer) -> bool {
        self.buffers.contains(&buffer) || module.buffer(buffer).storage == Storage::Lanes
    }

    /// Returns whether every thread of a block reaches `stmt` if any does, so that a barrier could stand before it.
    pub(crate) fn is_reached_by_all(&self, stmt: &Stmt) -> bool {
        !self.partial.contains(&std::ptr::from_ref(stmt))
    }

    /// Returns whether `stmt` holds a barrier, a break or a store which all the threads of a block carry out together.
    pub(crate) fn is_collective(&self, stmt: &Stmt) -> bool {
        self.collective.contains(&std::ptr::from_ref(stmt))
    }
}

/// A statement around the one that is being walked.
#[derive(Clone, Copy)]
struct Scope<'a> {
    stmt: &'a Stmt,
    /// The condition that has some threads waiting for the rest at the end of this statement.
    divergent: Option<Loc>,
}

/// Walks a region again and again, and marks what varies, until a walk finds nothing new.
struct Walker<'a> {
    module: &'a Module,
    found: Divergence,
    /// Whether what only some threads compute counts as varying.
    whole_block: bool,
    scopes: Vec<Scope<'a>>,
    /// The number of scopes around each declaration.
    declared: FxHashMap<Buffer, usize>,
    /// The scopes, by depth, that each loop's body makes divergent. They are divergent from the start of the loop's
    /// second iteration.
    loops: FxHashMap<*const Stmt, FxHashMap<usize, Loc>>,
    changed: bool,
}

impl<'a> Walker<'a> {
    fn run(
        module: &'a Module,
        body: &'a Region,
        seeds: impl Iterator<Item = (Value, Variation)>,
        whole_block: bool,
    ) -> Divergence {
        let found = Divergence { values: seeds.collect(), ..Divergence::default() };
        let mut walker = Self {
            module,
            found,
            whole_block,
            scopes: Vec::new(),
            declared: FxHashMap::default(),
            loops: FxHashMap::default(),
            changed: true,
        };
        while std::mem::take(&mut walker.changed) {
            walker.found.collective.clear();
            walker.found.bad_barrier = None;
            walker.region(body, &[]);
        }
        walker.found
    }

    /// Merges `variation` into what is known of `value`. Two variations that differ give [`Variation::Varying`].
    fn join(&mut self, value: Value, variation: Variation) {
        let joined = match self.found.values.get(&value) {
            Some(&old) if old == variation => return,
            Some(Variation::Varying) => return,
            Some(_) => Variation::Varying,
            None => variation,
        };
        self.found.values.insert(value, joined);
        self.changed = true;
    }

    /// Joins the variation of each source into its receiver. A stride that is not a constant does not survive this.
    fn flow(&mut self, sources: &[Value], receivers: &[Value]) {
        for (&source, &receiver) in sources.iter().zip(receivers) {
            let variation = self.found.of(source);
            self.join(receiver, if variation == Variation::Affine(None) { Variation::Varying } else { variation });
        }
    }

    fn vary(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.join(value, Variation::Varying));
    }

    /// Returns the line of the innermost condition that makes a scope from `depth` on divergent, if there is one.
    fn divergent_from(&self, depth: usize) -> Option<Loc> {
        self.scopes[depth..].iter().rev().find_map(|scope| scope.divergent)
    }

    /// Returns whether a block is being analysed and only some of its threads may be at this point.
    fn is_partial(&self) -> bool {
        self.whole_block && self.divergent_from(0).is_some()
    }

    /// Marks the scopes from `depth` on as collective, if every thread of the block is at this point.
    fn mark_collective(&mut self, depth: usize) {
        if self.whole_block && !self.is_partial() {
            self.found.collective.extend(self.scopes[depth..].iter().map(|scope| std::ptr::from_ref(scope.stmt)));
        }
    }

    fn region(&mut self, region: &'a Region, receivers: &[Value]) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt));
        match &region.exit {
            Exit::Yield(values) => self.flow(values, receivers),
            Exit::Break(label, values) => {
                let is_target = |scope: &Scope| matches!(scope.stmt.op, Op::Block(own) if own == *label);
                let Some(depth) = self.scopes.iter().rposition(is_target) else { return };
                self.flow(values, &self.scopes[depth].stmt.results);
                self.mark_collective(depth + 1);
                if let Some(reason) = self.divergent_from(depth) {
                    self.scopes[depth].divergent.get_or_insert(reason);
                    self.changed |= self.found.blocks.insert(*label);
                }
            }
            Exit::Stop => {}
        }
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        if self.is_partial() {
            self.found.partial.insert(stmt);
        }
        let uniform_args = stmt.args.iter().all(|&arg| self.found.is_uniform(arg));
        match stmt.op {
            Op::Pure(op) if !uniform_args => self.join(stmt.results[0], self.pure(op, stmt)),
            Op::Call(_) if !uniform_args => self.vary(&stmt.results),
            Op::Declare(buffer) => drop(self.declared.insert(buffer, self.scopes.len())),
            Op::Load(buffer) if !uniform_args || self.is_partial() || self.found.is_private(self.module, buffer) => {
                self.vary(&stmt.results)
            }
            // A local stays common to all the threads as long as they all store the same value at the same index.
            Op::Store(buffer) => match self.declared.get(&buffer) {
                Some(_) if self.found.buffers.contains(&buffer) => {}
                Some(&depth) if uniform_args && !self.is_partial() && self.divergent_from(depth).is_none() => {
                    self.mark_collective(depth)
                }
                Some(_) => self.changed |= self.found.buffers.insert(buffer),
                None => {}
            },
            Op::Peek(_) | Op::AtomicLoad(_) | Op::Atomic(..) | Op::CompareExchange(_) => self.vary(&stmt.results),
            Op::Barrier | Op::Collective(_) => {
                if matches!(stmt.op, Op::Collective(collective) if !collective.is_uniform()) {
                    self.vary(&stmt.results);
                }
                match self.divergent_from(0) {
                    Some(reason) => drop(self.found.bad_barrier.get_or_insert_with(|| (stmt.clone(), reason))),
                    None => self.mark_collective(0),
                }
            }
            Op::If | Op::Block(_) | Op::Loop | Op::For => self.compound(stmt),
            _ => {}
        }
    }

    fn compound(&mut self, stmt: &'a Stmt) {
        let controlled = self.found.has_divergent_entry(stmt);
        self.scopes.push(Scope { stmt, divergent: controlled.then_some(stmt.loc) });
        match stmt.op {
            Op::If => {
                // What one arm does to the blocks around it does not hold in the other.
                let before = self.scopes.clone();
                self.region(&stmt.regions[0], &stmt.results);
                let after_first = std::mem::replace(&mut self.scopes, before);
                self.region(&stmt.regions[1], &stmt.results);
                for (scope, other) in self.scopes.iter_mut().zip(after_first) {
                    scope.divergent = other.divergent.or(scope.divergent);
                }
            }
            Op::Block(_) => self.region(&stmt.regions[0], &stmt.results),
            _ => self.repeated(stmt),
        }
        if self.is_partial() || self.divergent_from(self.scopes.len() - 1).is_some() {
            self.vary(&stmt.results);
        }
        self.scopes.pop();
    }

    /// Walks the body of a loop once.
    fn repeated(&mut self, stmt: &'a Stmt) {
        let body = &stmt.regions[0];
        let counted = usize::from(matches!(stmt.op, Op::For));
        let id = std::ptr::from_ref(stmt);
        for (&depth, &reason) in self.loops.get(&id).into_iter().flatten() {
            self.scopes[depth].divergent.get_or_insert(reason);
        }
        let before = self.scopes.clone();
        let carried = &body.params[counted..];
        self.flow(&stmt.args[counted..], carried);
        self.region(body, carried);
        self.flow(carried, &stmt.results);
        for (depth, (now, then)) in self.scopes.iter().zip(before).enumerate() {
            if let (Some(reason), None) = (now.divergent, then.divergent) {
                self.changed |= self.loops.entry(id).or_default().insert(depth, reason).is_none();
            }
        }
    }

    /// Returns the variation of a pure operation's result, when some operand is not uniform.
    fn pure(&self, op: Pure, stmt: &Stmt) -> Variation {
        // The outer `Option` says whether a value is affine, and the inner one whether its stride is a constant.
        let stride = |value: Value| match self.found.of(value) {
            Variation::Uniform => Some(Some(0)),
            Variation::Affine(stride) => Some(stride),
            Variation::Varying => None,
        };
        let times_uniform = |a: Value, b: Value| stride(a).filter(|_| self.found.is_uniform(b)).map(|_| None);
        let affine = match (Linear::of(self.module, stmt.results[0]), op) {
            (Some(Linear::Sum(a, b)), _) => stride(a).zip(stride(b)).map(|(a, b)| Some(a?.wrapping_add(b?))),
            (Some(Linear::Difference(a, b)), _) => stride(a).zip(stride(b)).map(|(a, b)| Some(a?.wrapping_sub(b?))),
            (Some(Linear::Scaled(a, factor)), _) => stride(a).map(|a| Some(a?.wrapping_mul(factor))),
            (Some(Linear::Product(a, b)), _) => times_uniform(a, b).or_else(|| times_uniform(b, a)),
            (None, Pure::Cast(to)) if to.is_wide_int() => stride(stmt.args[0]),
            (None, _) => None,
        };
        affine.map_or(Variation::Varying, Variation::Affine)
    }
}
