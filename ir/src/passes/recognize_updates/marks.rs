//! Finds the loops that *mark* elements, as `if cells[k] == Air { cells[k] = Fluid }` does.
//!
//! Every store writes the same value, and what a load reads only decides whether that same element is stored. So an element
//! ends up marked if any iteration would mark it as it was before the loop, and the order of the iterations makes no
//! difference. The stores become atomic, and the loads become peeks.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::analysis::{Dependence, Loops};
use crate::{Buffer, LaunchParam, Module, Op, Region, Stmt, Value};

/// Returns the loads and the stores of each array that `parallel` only marks.
pub(super) fn find<'a>(module: &Module, parallel: &'a Stmt, dependence: &Dependence<'a>) -> Vec<Vec<&'a Stmt>> {
    let written: BTreeSet<Option<LaunchParam>> =
        dependence.written_arrays().map(|buffer| module.buffer(buffer).base()).collect();
    let mut arrays: BTreeMap<Option<LaunchParam>, Vec<&Stmt>> = BTreeMap::new();
    parallel.walk(&mut |stmt| {
        let array =
            stmt.op.access().map(|(buffer, _)| module.buffer(buffer).base()).filter(|array| written.contains(array));
        array.into_iter().for_each(|array| arrays.entry(array).or_default().push(stmt));
    });
    let loops = std::cell::LazyCell::new(|| Loops::of_loop(parallel, &[]));
    let only_marks = |accesses: &Vec<&Stmt>| {
        let (loads, stores): (Vec<&Stmt>, Vec<&Stmt>) = accesses.iter().partition(|own| matches!(own.op, Op::Load(_)));
        let element = |access: &Stmt| dependence.numbering().of_all(module.element_of(access).0);
        let decides_its_mark = |load: &&Stmt| {
            let is_own =
                |write: &Stmt| stores.iter().any(|&own| std::ptr::eq(own, write)) && element(write) == element(load);
            only_guards(&parallel.regions[0], &mut FxHashSet::from_iter([load.results[0]]), &is_own)
        };
        !loads.is_empty()
            && stores.iter().all(|own| matches!(own.op, Op::Store(_)) && loops.is_invariant(own.args[0]))
            && are_alike(module, parallel, dependence, &stores)
            && loads.iter().all(decides_its_mark)
    };
    arrays.into_values().filter(only_marks).collect()
}

/// Returns whether each region that has any of `stores` gives the same scalars of one element the same values.
fn are_alike(module: &Module, parallel: &Stmt, dependence: &Dependence, stores: &[&Stmt]) -> bool {
    let stores: FxHashSet<*const Stmt> = stores.iter().map(|&own| std::ptr::from_ref(own)).collect();
    let numbering = dependence.numbering();
    let mut marks: Vec<Option<Vec<(Buffer, u64, Value)>>> = Vec::new();
    parallel.walk(&mut |stmt| {
        for region in &stmt.regions {
            let is_store = |own: &Stmt| stores.contains(&std::ptr::from_ref(own));
            let Some(first) = region.stmts.iter().position(is_store) else { continue };
            let last = region.stmts.iter().rposition(is_store).unwrap_or(first);
            let element = numbering.of_all(module.element_of(&region.stmts[first]).0);
            let part = |store: &Stmt| {
                let (index, offset) = module.element_of(store);
                let is_whole = numbering.of_all(index) == element;
                Some((store.op.written()?, offset.filter(|_| is_whole)?, numbering.of(store.args[0])))
            };
            // A jump between two stores would leave part of a mark.
            let run = &region.stmts[first..=last];
            let is_straight = run.iter().all(|own| own.regions.is_empty());
            marks.push(run.iter().filter(|own| is_store(own)).map(part).collect::<Option<_>>().filter(|_| is_straight));
        }
    });
    marks.iter().all(|mark| mark.is_some() && *mark == marks[0])
}

/// Returns whether the values that depend on those in `seen` do nothing but guard writes that are `allowed`.
fn only_guards(region: &Region, seen: &mut FxHashSet<Value>, allowed: &dyn Fn(&Stmt) -> bool) -> bool {
    region.stmts.iter().all(|stmt| {
        let is_seen = stmt.args.iter().any(|arg| seen.contains(arg));
        let does_more = |inner: &Stmt| inner.op.is_loop() || (inner.op.written().is_some() && !allowed(inner));
        let is_harmless = match stmt.op {
            _ if !is_seen => true,
            Op::Pure(_) | Op::Assume => true,
            Op::If => !stmt.any(&does_more) && stmt.escapes().is_empty(),
            _ => false,
        };
        let inside = stmt.regions.iter().all(|inner| only_guards(inner, seen, allowed));
        let leaves = |inner: &Region| inner.exit.values().iter().any(|value| seen.contains(value));
        let hands_on = stmt.regions.iter().any(leaves);
        let is_choice = matches!(stmt.op, Op::If) && stmt.escapes().is_empty();
        seen.extend(stmt.results.iter().filter(|_| is_seen || hands_on));
        is_harmless && inside && (!hands_on || is_choice)
    })
}
