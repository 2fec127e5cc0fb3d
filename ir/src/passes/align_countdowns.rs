//! Makes the lanes of a loop that counts down reach each index together, though they start at different ones.
//!
//! ```text
//! for i in (0..rows[env]).rev() {                 for i in (0..greatest(rows[env])).rev() {
//!     x[[env, i]] = ..                     →          if i < rows[env] { x[[env, i]] = .. }
//! }                                               }
//! ```
//!
//! In the first form each lane has its own `i`, so every access gathers. In the second, a lane with fewer iterations waits
//! at the start, and no longer at the end. Each lane still runs its own iterations in their order. The same goes for
//! a loop that counts up from different starts to one end.
//!
//! A loop with a break stays as it is, since the lane with the most iterations might leave while the others have long to wait.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::{Divergence, Ranges, Variation, affine};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Def, KernelIr, Module, Op, Pure, Stmt, Value};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 12;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut acted = false;
    // An inner loop may count down to the index of an outer one, which has to be uniform first.
    loop {
        let mut pass = Align { countdowns: find(kernel), indices: FxHashMap::default() };
        if pass.countdowns.is_empty() {
            return Ok(acted.then(|| std::mem::take(&mut kernel.body)));
        }
        kernel.body = rewrite(&mut kernel.module, &kernel.body, &mut pass);
        acted = true;
    }
}

/// The product of a value, some strides that are the same in all lanes, and a constant.
struct Term {
    value: Value,
    /// In sorted order.
    strides: Vec<Value>,
    factor: i64,
}

impl Term {
    /// Returns the term with another value, and so many times its factor.
    fn with(&self, value: Value, times: i64) -> Self {
        Self { value, strides: self.strides.clone(), factor: self.factor.wrapping_mul(times) }
    }
}

/// A value that is the sum of its terms.
struct Index {
    value: Value,
    /// The terms of the loop's counter. That is `count - 1 - left`, where `left` is the number of iterations after this one.
    steps: Vec<Term>,
    /// What the count leaves over, as a constant, once it has cancelled in `rest`.
    start: i64,
    /// The other terms, which keep the lanes a constant distance apart.
    rest: Vec<Term>,
}

/// Returns the loops to align, each with its indices that count down.
fn find(kernel: &KernelIr) -> FxHashMap<*const Stmt, Vec<Index>> {
    let module = &kernel.module;
    let ranges = std::cell::LazyCell::new(|| Ranges::new(kernel));
    let is_candidate = |stmt: &Stmt| matches!(stmt.op, Op::For) && !module.is_global(stmt.args[0]);
    let mut countdowns = FxHashMap::default();
    kernel.body.walk(&mut |outer| {
        if !matches!(outer.op, Op::Lanes(_)) || !outer.any(&is_candidate) {
            return;
        }
        let lanes = Divergence::in_lanes(module, &outer.regions[0]);
        outer.walk(&mut |stmt| {
            if is_candidate(stmt) && !lanes.is_uniform(stmt.args[0]) && stmt.escapes().is_empty() {
                let count = count_if_any(module, stmt.args[0], || ranges.of(stmt.args[0]).is_natural());
                let search = Search { module, lanes: &lanes, count, rising: FxHashSet::default() };
                countdowns.extend(search.indices(stmt).map(|indices| (std::ptr::from_ref(stmt), indices)));
            }
        });
    });
    countdowns
}

/// Returns a value that equals `count`, unless that is 0. It undoes what lowering does for empty ranges.
fn unless_empty(module: &Module, count: Value) -> Value {
    module.guarded_count(count).map_or(count, |(_, count)| count)
}

/// Returns a value and a constant whose sum is `count`, unless that is 0. It also undoes what lowering does for an
/// inclusive range whose count would wrap.
fn count_if_any(module: &Module, count: Value, cannot_wrap: impl Fn() -> bool) -> (Value, i64) {
    let count = unless_empty(module, count);
    let (root, constant) = affine::displaced(module, count);
    match module.operands(Pure::Min, root) {
        Some((span, cap)) if constant == 1 && module.as_bits(cap) == Some(u64::MAX - 1) && cannot_wrap() => (span, 1),
        _ => (count, 0),
    }
}

/// Looks for the indices of one loop.
struct Search<'a> {
    module: &'a Module,
    lanes: &'a Divergence,
    count: (Value, i64),
    /// The values that follow the loop's counter. They would differ between the lanes of the aligned loop.
    rising: FxHashSet<Value>,
}

impl Search<'_> {
    /// Returns the indices that count down, if aligning them helps some access and harms none.
    fn indices(mut self, stmt: &Stmt) -> Option<Vec<Index>> {
        let body = &stmt.regions[0];
        self.rising.extend(body.params.iter().filter(|&&param| self.lanes.of(param) != Variation::Varying));
        let mut indices = Vec::new();
        let mut falling = FxHashSet::default();
        let (mut helps, mut harms) = (false, false);
        body.walk(&mut |inner| {
            let rises = inner.args.iter().any(|arg| self.rising.contains(arg));
            match inner.op {
                Op::Pure(_) if rises && let Some(index) = self.index(inner.results[0], body.params[0]) => {
                    falling.insert(index.value);
                    indices.push(index);
                }
                Op::Pure(_) if rises => self.rising.extend(&inner.results),
                Op::Pure(_) if inner.args.iter().any(|arg| falling.contains(arg)) => falling.extend(&inner.results),
                Op::Load(_) | Op::Store(_) => {
                    let offset = inner.index()[0];
                    helps |= falling.contains(&offset);
                    harms |= self.rising.contains(&offset) && self.lanes.of(offset) != Variation::Varying;
                }
                // The lanes would take their turns at an atomic in another order.
                _ => harms |= inner.op.access().is_some(),
            }
        });
        (helps && !harms).then_some(indices)
    }

    /// Returns `value` as an [`Index`], if it is one.
    fn index(&self, value: Value, counter: Value) -> Option<Index> {
        let ty = self.module.ty(value);
        if !ty.is_int() || self.lanes.is_uniform(value) {
            return None;
        }
        let mut rest = Vec::new();
        self.add_terms(&mut rest, Term { value, strides: Vec::new(), factor: 1 }, ty.bits(), DEPTH);
        let steps = Vec::from_iter(rest.extract_if(.., |term| term.value == counter));
        steps.iter().for_each(|step| self.add_terms(&mut rest, step.with(self.count.0, 1), ty.bits(), DEPTH));
        rest.retain(|term| term.factor != 0);
        let is_index = !steps.is_empty() && rest.iter().all(|term| self.is_regular(term.value));
        is_index.then_some(Index { value, steps, start: self.count.1 - 1, rest })
    }

    /// Returns whether a value's lanes are a constant distance apart, both before the loop is aligned and after.
    fn is_regular(&self, value: Value) -> bool {
        self.lanes.of(value) != Variation::Varying && !self.rising.contains(&value)
    }

    /// Takes a `term` apart, and adds the parts to `terms`. Their sum is right in its lowest `bits`.
    fn add_terms(&self, terms: &mut Vec<Term>, term: Term, bits: u32, depth: u32) {
        let module = self.module;
        let has_bits = |value| module.ty(value).is_int() && module.ty(value).bits() >= bits;
        let is_stride = |value| self.lanes.is_uniform(value) && !self.rising.contains(&value);
        let strided = |value, stride| {
            let mut part = term.with(value, 1);
            part.strides.insert(part.strides.partition_point(|&own| own < stride), stride);
            vec![part]
        };
        let parts = match module.def(term.value) {
            Def::Pure(op, args) if depth > 0 && !self.is_regular(term.value) => match (op, &args[..]) {
                (Pure::Add, &[a, b]) => vec![term.with(a, 1), term.with(b, 1)],
                (Pure::Sub, &[a, b]) => vec![term.with(a, 1), term.with(b, -1)],
                (Pure::Mul, &[a, b]) if let Some(by) = module.as_const(b) => vec![term.with(a, by.as_int() as i64)],
                (Pure::Mul, &[a, b]) if is_stride(b) => strided(a, b),
                (Pure::Mul, &[a, b]) if is_stride(a) => strided(b, a),
                (Pure::Cast(_), &[a]) | (Pure::AtMost, &[a, _]) if has_bits(a) => vec![term.with(a, 1)],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        if !parts.is_empty() {
            return parts.into_iter().for_each(|part| self.add_terms(terms, part, bits, depth - 1));
        }
        match terms.iter_mut().find(|own| own.value == term.value && own.strides == term.strides) {
            Some(own) => own.factor = own.factor.wrapping_add(term.factor),
            None => terms.push(term),
        }
    }
}

struct Align {
    countdowns: FxHashMap<*const Stmt, Vec<Index>>,
    /// The indices of the loops that are being built, each with the number of iterations that are left after this one.
    indices: FxHashMap<Value, (Index, Value)>,
}

impl Align {
    fn aligned(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value], indices: Vec<Index>) -> Vec<Value> {
        let count = args[0];
        let greatest = b.value(Op::Greatest, &[count], b.ty(count));
        let [last, own_last] = [greatest, unless_empty(b, count)].map(|count| b.with(Pure::Sub, count, 1));
        b.for_loop(greatest, &args[1..], |b, round, carried| {
            let left = b.sub(last, round);
            let left = b.at_most(left, greatest);
            self.indices.extend(indices.into_iter().map(|index| (index.value, (index, left))));
            let has_begun = b.lt(left, count);
            b.branch(has_begun, &b.types(carried), |b, has_begun| {
                if !has_begun {
                    return carried.to_vec();
                }
                let counter = b.sub(own_last, left);
                let counter = b.at_most(counter, count);
                b.inline(self, &stmt.regions[0], &[&[counter], carried].concat())
            })
        })
    }
}

impl Rewrite for Align {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some(indices) = self.countdowns.remove(&std::ptr::from_ref(stmt)) {
            return self.aligned(b, stmt, args, indices);
        }
        let Some((index, left)) = stmt.results.first().and_then(|result| self.indices.remove(result)) else {
            return b.copy_stmt(self, stmt, args);
        };
        let ty = b.ty(index.value);
        let one = b.int(ty, 1);
        let [mut sum, mut constant] = [b.int(ty, 0); 2];
        let rest = index.rest.iter().map(|term| term.with(b.new_value(term.value), 1));
        let steps = index.steps.iter().flat_map(|step| [step.with(one, index.start), step.with(left, -1)]);
        for term in Vec::from_iter(rest.chain(steps)) {
            let mut product = b.cast(term.value, ty);
            for stride in term.strides {
                let stride = b.cast(b.new_value(stride), ty);
                product = b.mul(product, stride);
            }
            let product = b.with(Pure::Mul, product, term.factor);
            let total = if b.as_const(product).is_some() { &mut constant } else { &mut sum };
            *total = b.add(*total, product);
        }
        vec![b.add(sum, constant)]
    }
}
