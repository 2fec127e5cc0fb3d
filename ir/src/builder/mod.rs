//! Builds regions. Lowering, the passes and the schedulers all make their code through a [`Builder`].
//!
//! The builder simplifies as it goes. It folds constants, reuses an equal pure operation, and leaves out a check that
//! has already been made. So no pass needs to do these things, and no pass exists for them.

mod control;
mod facts;
mod fold;
mod rewrite;

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::facts::Facts;
pub(crate) use self::rewrite::{Rewrite, rewrite};
use crate::fault::Lesson;
use crate::{Buffer, Def, Exit, Label, Loc, Module, Op, Pure, Region, Rmw, Scalar, Site, Stmt, Storage, Value};

/// A region that is being built.
struct Frame {
    params: Vec<Value>,
    stmts: Vec<Stmt>,
    /// Set once control has left. Whatever is added after that is dropped.
    exit: Option<Exit>,
    /// The mark to which the builder's facts go back when the region is closed.
    facts: usize,
}

/// Adds statements to the innermost of a stack of open regions. It dereferences to its [`Module`].
pub(crate) struct Builder<'m> {
    module: &'m mut Module,
    frames: Vec<Frame>,
    facts: Facts,
    /// The values of each break, for the blocks that are open.
    breaks: FxHashMap<Label, Vec<Vec<Value>>>,
    /// What the values and labels of a region that is being copied have become.
    values: FxHashMap<Value, Value>,
    labels: FxHashMap<Label, Label>,
    /// The location of the statements that are added next.
    pub loc: Loc,
    /// How many statements have been added.
    pub added: usize,
    /// The `u64` 0, which is the offset of a buffer's only scalar.
    pub zero: Value,
}

impl Deref for Builder<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Module {
        self.module
    }
}

macro_rules! binary_operations {
    ($($name:ident: $op:ident),*) => {$(
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.pure(Pure::$op, &[a, b])
        }
    )*};
}

impl<'m> Builder<'m> {
    /// Returns a builder with one open region.
    pub fn new(module: &'m mut Module, loc: Loc) -> Self {
        let mut builder = Self {
            zero: module.constant(0u64),
            module,
            frames: Vec::new(),
            facts: Facts::default(),
            breaks: FxHashMap::default(),
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            loc,
            added: 0,
        };
        builder.open(&[]);
        builder
    }

    /// Closes the outermost region, and returns it.
    pub fn finish(mut self) -> Region {
        self.close(&[])
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a builder has an open region")
    }

    /// Returns how many regions are open.
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    /// Returns whether control can get to the end of the open region.
    pub fn is_reachable(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.exit.is_none())
    }

    /// Returns whether control has left the open region by a break.
    pub fn has_broken_out(&self) -> bool {
        self.frames.last().is_some_and(|frame| matches!(frame.exit, Some(Exit::Break(..))))
    }

    /// Opens a nested region, and returns its parameters.
    pub fn open(&mut self, types: &[Scalar]) -> Vec<Value> {
        let params: Vec<Value> = types.iter().map(|&ty| self.fresh(ty)).collect();
        let dead = !self.frames.is_empty() && !self.is_reachable();
        let exit = dead.then_some(Exit::Stop);
        let facts = self.facts.mark();
        self.frames.push(Frame { params: params.clone(), stmts: Vec::new(), exit, facts });
        params
    }

    /// Closes the open region, which yields `values` unless control has left it.
    pub fn close(&mut self, values: &[Value]) -> Region {
        let Frame { params, stmts, exit, facts } = self.frames.pop().expect("a region is open");
        self.facts.forget(facts);
        Region { params, stmts, exit: exit.unwrap_or_else(|| Exit::Yield(values.to_vec())) }
    }

    pub fn types(&self, values: &[Value]) -> Vec<Scalar> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn zeros(&mut self, types: &[Scalar]) -> Vec<Value> {
        types.iter().map(|&ty| self.int(ty, 0)).collect()
    }

    fn push(&mut self, stmt: Stmt) {
        if self.is_reachable() {
            self.added += 1;
            self.frame().stmts.push(stmt);
        }
    }

    /// Adds a statement as it is, and returns its results.
    pub fn add_stmt(&mut self, op: Op, args: &[Value], regions: Vec<Region>, types: &[Scalar]) -> Vec<Value> {
        let results: Vec<Value> = types.iter().map(|&ty| self.fresh(ty)).collect();
        self.push(Stmt { regions, ..Stmt::new(op, args, &results, self.loc) });
        results
    }

    /// Adds a statement that has no regions and no results.
    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.add_stmt(op, args, Vec::new(), &[]);
    }

    /// Adds a statement that has no regions and one result.
    pub fn value(&mut self, op: Op, args: &[Value], ty: Scalar) -> Value {
        self.add_stmt(op, args, Vec::new(), &[ty])[0]
    }

    /// Returns the result of `op` on `args`. It adds a statement only if the operation neither folds nor was built
    /// before.
    pub fn pure(&mut self, op: Pure, args: &[Value]) -> Value {
        let types: SmallVec<[Scalar; 3]> = args.iter().map(|&arg| self.ty(arg)).collect();
        let Some(ty) = op.result(&types) else { unreachable!("{op:?} of {types:?}") };
        let mut args: SmallVec<[Value; 3]> = args.into();
        if let Some(value) = self.fold(op, &mut args) {
            return value;
        }
        let def = Def::Pure(op, args.clone());
        self.facts.computed(&def).unwrap_or_else(|| {
            let value = self.define(ty, def.clone());
            self.push(Stmt::new(Op::Pure(op), &args, &[value], self.loc));
            if self.is_reachable() {
                self.facts.remember(def, value);
            }
            value
        })
    }

    binary_operations!(add: Add, sub: Sub, mul: Mul, div: Div, rem: Rem, min: Min, max: Max, at_most: AtMost);
    binary_operations!(and: And, or: Or, xor: Xor, eq: Eq, ne: Ne, lt: Lt, le: Le);

    /// Returns `op` of `a` and a constant of the same type.
    pub fn with(&mut self, op: Pure, a: Value, constant: impl Into<i128>) -> Value {
        let ty = self.ty(a);
        let b = self.int(ty, constant.into());
        self.pure(op, &[a, b])
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.pure(Pure::Not, &[a])
    }

    pub fn cast(&mut self, a: Value, to: Scalar) -> Value {
        if self.ty(a) == to { a } else { self.pure(Pure::Cast(to), &[a]) }
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.pure(Pure::Select, &[condition, a, b])
    }

    /// Returns `a / b` of unsigned integers, rounded up, without overflow.
    pub fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let quotient = self.div(a, b);
        let rest = self.rem(a, b);
        let inexact = self.with(Pure::Ne, rest, 0);
        let extra = self.cast(inexact, self.ty(a));
        self.add(quotient, extra)
    }

    /// Returns the wrapped result of an addition, subtraction or multiplication, and whether it wrapped.
    pub fn overflowing(&mut self, op: Pure, a: Value, b: Value) -> (Value, Value) {
        let ty = self.ty(a);
        let result = self.pure(op, &[a, b]);
        let overflowed = match op {
            Pure::Mul => {
                let high = self.pure(Pure::MulHigh, &[a, b]);
                let sign = if ty.is_signed() { self.with(Pure::Shr, result, ty.bits() - 1) } else { self.int(ty, 0) };
                self.ne(high, sign)
            }
            _ => {
                let moved_back = if op == Pure::Add { self.lt(result, a) } else { self.lt(a, result) };
                let negative = self.with(Pure::Lt, b, 0);
                self.xor(moved_back, negative)
            }
        };
        (result, overflowed)
    }

    /// Returns the indices of the row-major position `flat`, which must be less than the product of `extents`.
    pub fn unflatten(&mut self, mut flat: Value, extents: &[Value]) -> Vec<Value> {
        let mut index = vec![flat; extents.len()];
        for axis in (1..extents.len()).rev() {
            index[axis] = self.rem(flat, extents[axis]);
            flat = self.div(flat, extents[axis]);
            index[0] = flat;
        }
        index
    }

    /// Returns the row-major position of an index, given each of its parts with its extent.
    pub fn row_major(&mut self, axes: impl IntoIterator<Item = (Value, Value)>) -> Value {
        let mut position = self.zero;
        for (at, extent) in axes {
            let scaled = self.mul(position, extent);
            position = self.add(scaled, at);
        }
        position
    }

    /// Builds `body` for each index of an array of `dims`, which it is given after the `outer` axes.
    pub fn each_index(&mut self, dims: &[u64], outer: &[Value], body: &mut dyn FnMut(&mut Builder, &[Value])) {
        let Some((&dim, inner)) = dims.split_first() else { return body(self, outer) };
        let count = self.constant(dim);
        self.for_each(count, |b, at| b.each_index(inner, &[outer, &[at]].concat(), body));
    }

    /// Adds and declares a local buffer.
    pub fn local(&mut self, name: &str, ty: Scalar, dims: &[u64]) -> Buffer {
        let buffer = self.add_buffer(name, ty, dims, Storage::Local);
        self.effect(Op::Declare(buffer), &[]);
        buffer
    }

    /// Adds a load. A load from a table at a constant index gives the constant instead.
    pub fn load(&mut self, buffer: Buffer, index: &[Value]) -> Value {
        if let Storage::Table(table) = &self.buffer(buffer).storage
            && let Some(&constant) = self.fixed_offset(buffer, index).and_then(|at| table.get(at as usize))
        {
            return self.constant(constant);
        }
        self.value(Op::Load(buffer), index, self.buffer(buffer).ty)
    }

    pub fn store(&mut self, buffer: Buffer, index: &[Value], value: Value) {
        self.effect(Op::Store(buffer), &[&[value], index].concat());
    }

    /// Returns what the update `op` by `new` makes of `old`. The operation is fast if a fast operation gave `new`.
    pub fn combine(&mut self, op: Rmw, old: Value, new: Value) -> Value {
        let fast = self.is_fast(new);
        op.pure().map_or(new, |op| self.pure(if fast { op.fast() } else { op }, &[old, new]))
    }

    /// Does what [`Op::Atomic`] does with a plain load and store, for memory that no other thread touches.
    pub fn modify(&mut self, buffer: Buffer, index: &[Value], op: Rmw, value: Value) -> Value {
        let old = self.load(buffer, index);
        let new = self.combine(op, old, value);
        self.store(buffer, index, new);
        old
    }

    /// Does what [`Op::CompareExchange`] does with a plain load and store, for memory that no other thread touches.
    pub fn exchange(&mut self, buffer: Buffer, index: &[Value], expected: Value, value: Value) -> Value {
        let old = self.load(buffer, index);
        let ty = self.ty(old);
        let bits = Pure::Bitcast(if ty.is_float() { ty.unsigned() } else { ty });
        let found = self.pure(bits, &[old]);
        let expected = self.pure(bits, &[expected]);
        let equal = self.eq(found, expected);
        let new = self.select(equal, value, old);
        self.store(buffer, index, new);
        old
    }

    /// Returns whether a check of `ok` could fail here.
    pub fn may_fail(&self, ok: Value) -> bool {
        self.as_bits(ok) != Some(1) && !self.facts.is_checked(ok)
    }

    /// Adds a check of `ok`, unless it cannot fail here. A check that always fails ends the open region.
    pub fn check(&mut self, ok: Value, site: Site, details: &[Value]) {
        if !self.may_fail(ok) || !self.is_reachable() {
            return;
        }
        self.effect(Op::Check(site), &[&[ok], details].concat());
        if self.as_bits(ok) == Some(0) {
            self.stop();
        }
        match self.module.sites[site.0 as usize].lesson(details) {
            Lesson::Nothing => {}
            Lesson::Condition => drop(self.facts.note_checked(ok)),
            Lesson::Consequences => self.note_parts_checked(ok),
        }
    }

    /// Notes that a check of `ok` has passed. If `ok` is `a & b`, checks of `a` and of `b` would pass too.
    fn note_parts_checked(&mut self, ok: Value) {
        if self.facts.note_checked(ok)
            && let Some((first, second)) = self.operands(Pure::And, ok)
        {
            self.note_parts_checked(first);
            self.note_parts_checked(second);
        }
    }

    pub fn assume(&mut self, condition: Value) {
        if self.as_const(condition).is_none() {
            self.effect(Op::Assume, &[condition]);
        }
    }
}

impl Module {
    /// Returns the row-major offset of `index` in a buffer of constant shape, if the index is constant.
    pub(crate) fn fixed_offset(&self, buffer: Buffer, index: &[Value]) -> Option<u64> {
        let dims = &self.buffer(buffer).dims;
        if index.len() != dims.len() {
            return if let [offset] = index { self.as_bits(*offset) } else { None };
        }
        let mut axes = index.iter().zip(dims);
        axes.try_fold(0u64, |offset, (&at, &dim)| offset.checked_mul(dim)?.checked_add(self.as_bits(at)?))
    }
}
