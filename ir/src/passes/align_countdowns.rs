//! Makes the lanes of a loop that counts down reach each index together, though they start at different ones.
//!
//! ```text
//! for i in (0..rows[env]).rev() {                 for i in (0..greatest(rows[env])).rev() {
//!     x[[env, i]] = ..                     →          if i < rows[env] { x[[env, i]] = .. }
//! }                                               }
//! ```
//!
//! In the first form each lane has its own `i`, so every access gathers. In the second, a lane with fewer iterations waits
//! at the start, and no longer at the end. Each lane still runs its own iterations in their order.
//!
//! A loop with a break stays as it is, since the lane with the most iterations might leave while the others have long to wait.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::{Divergence, Ranges, Variation, affine};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Def, KernelIr, Module, Op, Pure, Stmt, Value};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 8;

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

/// Values with their factors, which stand for the sum of those products.
type Terms = Vec<(Value, i64)>;

/// A value that is `step * left + rest + constant`. `left` is the number of iterations after this one, and `rest` is the same
/// in all lanes.
struct Index {
    value: Value,
    step: i64,
    rest: Terms,
    constant: i64,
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

/// Returns a value and a constant whose sum is `count`, unless that is 0. It undoes what lowering does for empty ranges,
/// and for an inclusive range whose count would wrap.
fn count_if_any(module: &Module, count: Value, cannot_wrap: impl Fn() -> bool) -> (Value, i64) {
    let count = match module.def(count) {
        Def::Pure(Pure::Select, args) if module.as_bits(args[2]) == Some(0) => args[1],
        _ => count,
    };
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
        self.rising.extend(body.params.iter().filter(|&&param| self.lanes.is_uniform(param)));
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
        let mut terms = Terms::new();
        self.add_terms(&mut terms, (value, 1), ty.bits(), DEPTH);
        // The counter is `count - 1 - left`.
        let factor = terms.remove(terms.iter().position(|term| term.0 == counter)?).1;
        self.add_terms(&mut terms, (self.count.0, factor), ty.bits(), DEPTH);
        let constant = factor.wrapping_mul(self.count.1 - 1);
        terms.retain(|term| term.1 != 0);
        let is_common = terms.iter().all(|&(term, _)| self.is_common(term));
        is_common.then_some(Index { value, step: factor.wrapping_neg(), rest: terms, constant })
    }

    /// Returns whether a value is the same in all lanes, both before the loop is aligned and after.
    fn is_common(&self, value: Value) -> bool {
        self.lanes.is_uniform(value) && !self.rising.contains(&value)
    }

    /// Adds the terms of `value * factor` to `terms`. Their sum is right in its lowest `bits`.
    fn add_terms(&self, terms: &mut Terms, (value, factor): (Value, i64), bits: u32, depth: u32) {
        let module = self.module;
        let has_bits = |value| module.ty(value).is_int() && module.ty(value).bits() >= bits;
        let parts = match module.def(value) {
            Def::Pure(op, args) if depth > 0 && !self.is_common(value) => match (op, &args[..]) {
                (Pure::Add, &[a, b]) => vec![(a, 1), (b, 1)],
                (Pure::Sub, &[a, b]) => vec![(a, 1), (b, -1)],
                (Pure::Mul, &[a, b]) if let Some(by) = module.as_const(b) => vec![(a, by.as_int() as i64)],
                (Pure::Cast(_), &[a]) if has_bits(a) => vec![(a, 1)],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        for &(part, own) in &parts {
            self.add_terms(terms, (part, factor.wrapping_mul(own)), bits, depth - 1);
        }
        match terms.iter_mut().find(|term| term.0 == value) {
            _ if !parts.is_empty() => {}
            Some(term) => term.1 = term.1.wrapping_add(factor),
            None => terms.push((value, factor)),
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
        let [last, own_last] = [greatest, count].map(|count| b.with(Pure::Sub, count, 1));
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
        let left = b.cast(left, ty);
        let mut sum = b.with(Pure::Mul, left, index.step);
        let mut constant = b.int(ty, index.constant.into());
        for (term, factor) in index.rest {
            let term = b.cast(b.new_value(term), ty);
            let product = b.with(Pure::Mul, term, factor);
            let total = if b.as_const(product).is_some() { &mut constant } else { &mut sum };
            *total = b.add(*total, product);
        }
        vec![b.add(sum, constant)]
    }
}
