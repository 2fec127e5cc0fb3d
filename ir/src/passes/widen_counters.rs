//! Counts a checked index of a serial loop in 64 bits, where the kernel counts it in 32.
//!
//! ```text
//! for k in 0..n {                                   for k in 0..n {
//!     let at = (start + k as i32) as usize;   →         let at = start as usize + k;
//!     check at < x.len()                                check at < x.len()
//! ```
//!
//! The second form is affine, so the check can leave the loop, and the loop can become vectors or be shared by a team.
//!
//! The two agree in the first iteration. Any later iteration follows one that has passed the check, and whose index was
//! therefore below 2³⁰ in a small launch. Adding 1 to such an index cannot wrap, so they agree there too.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::Loops;
use crate::builder::{Builder, Rewrite};
use crate::{Def, KernelIr, Module, Op, Pure, Scalar, Stmt, Value};

/// How many operations deep an index is followed.
const DEPTH: u32 = 8;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &kernel.module;
    let small = FxHashSet::from_iter(kernel.host.small());
    let mut counters = FxHashMap::default();
    kernel.body.walk(&mut |stmt| {
        let (Op::For, [body]) = (&stmt.op, &stmt.regions[..]) else { return };
        let loops = std::cell::LazyCell::new(|| Loops::of_loop(stmt, &[]));
        let checks = body.stmts.iter().filter(|inner| matches!(inner.op, Op::Check(_)));
        for (index, extent) in checks.filter_map(|check| module.operands(Pure::Lt, check.args[0])) {
            let Def::Pure(Pure::Cast(Scalar::U64), narrow) = module.def(index) else { continue };
            if module.ty(narrow[0]).bits() == 32
                && module.as_input(extent).is_some_and(|extent| small.contains(&extent))
                && counts(module, &loops, body.params[0], index, DEPTH)
            {
                counters.insert(index, body.params[0]);
            }
        }
    });
    Ok((!counters.is_empty()).then(|| kernel.rewritten(&mut Widen { counters })))
}

/// Returns whether the low 32 bits of `value` are those of `counter` plus something that the loop does not change.
fn counts(module: &Module, loops: &Loops, counter: Value, value: Value, depth: u32) -> bool {
    let counts = |inner| depth > 0 && counts(module, loops, counter, inner, depth - 1);
    match module.def(value) {
        _ if !module.ty(value).is_int() || module.ty(value).bits() < 32 => false,
        Def::Pure(Pure::Cast(_), args) => counts(args[0]),
        Def::Pure(Pure::Add, args) if loops.is_invariant(args[0]) => counts(args[1]),
        Def::Pure(Pure::Add | Pure::Sub, args) => loops.is_invariant(args[1]) && counts(args[0]),
        _ => value == counter,
    }
}

struct Widen {
    /// Each index that counts, with the counter of its loop.
    counters: FxHashMap<Value, Value>,
}

/// Builds what an old value that [`counts`] is in the loop's first iteration. It returns `None` for any other value.
fn at_start(b: &mut Builder, counter: Value, value: Value, depth: u32) -> Option<Value> {
    if value == counter {
        return Some(b.zero);
    }
    let Def::Pure(op @ (Pure::Cast(_) | Pure::Add | Pure::Sub), old) = b.def(value).clone() else { return None };
    let (place, start) = old
        .iter()
        .enumerate()
        .find_map(|(place, &arg)| Some((place, at_start(b, counter, arg, depth.checked_sub(1)?)?)))?;
    let mut args = b.new_values(&old);
    args[place] = start;
    Some(b.pure(op, &args))
}

impl Rewrite for Widen {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Some((&index, &counter)) = stmt.results.first().and_then(|result| self.counters.get_key_value(result))
        else {
            return b.copy_stmt(self, stmt, args);
        };
        let start = at_start(b, counter, index, DEPTH).expect("the index counts");
        vec![b.add(start, b.new_value(counter))]
    }
}
