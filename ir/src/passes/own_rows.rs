//! Finds the arrays of which each iteration of a parallel loop has a part to itself, for [`linearize`](super::linearize).
//!
//! Iteration `env` has its own row of `mass[[env, i, j]]`, of `robots[env].mass[i][j]`, and of `mass[env * 9 + k]` if `k` is
//! below 9.

use std::collections::BTreeMap;

use crate::analysis::{Interval, affine};
use crate::{LaunchParam, Module, Op, OwnRow, Stmt, Storage, Value};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 6;
/// The fewest scalars in a row of an array that has one axis. Shorter rows are loaded into registers anyway.
const LEAST_SCALARS: u64 = 16;

/// Returns the own rows of a loop, by their arrays. Only a heavy loop with one axis and no blocks has any.
pub(super) fn find(
    module: &Module,
    parallel: &Stmt,
    range_of: &impl Fn(Value) -> Interval,
) -> BTreeMap<LaunchParam, OwnRow> {
    let body = &parallel.regions[0];
    let (&[iteration], true) = (&body.params[..], body.is_heavy(module)) else { return BTreeMap::new() };
    let mut arrays: BTreeMap<LaunchParam, Vec<&Stmt>> = BTreeMap::new();
    body.walk(&mut |stmt| {
        if let Some(&Storage::Array { base, .. }) = stmt.op.access().map(|(buffer, _)| &module.buffer(buffer).storage) {
            arrays.entry(base).or_default().push(stmt);
        }
    });
    let len_at = |index| if index == iteration { Some(1) } else { len_of_part(module, index, iteration, range_of) };
    arrays.into_iter().filter_map(|(array, accesses)| Some((array, row(module, &accesses, len_at)?))).collect()
}

/// Returns the own row that all the `accesses` to one array stay in. `len_at` gives the [`OwnRow::len`] that an index stays in.
fn row(module: &Module, accesses: &[&Stmt], len_at: impl Fn(Value) -> Option<u64>) -> Option<OwnRow> {
    let buffer_of = |stmt: &Stmt| stmt.op.access().expect("it is an access").0;
    let bytes_of = |stmt: &Stmt| module.buffer(buffer_of(stmt)).ty.bytes();
    // A copy holds scalars of one size. It has to hold those that are stored, and is of most use for floats.
    let leader = accesses
        .iter()
        .min_by_key(|stmt| (stmt.op.written().is_none(), !module.buffer(buffer_of(stmt)).ty.is_float()))?;
    let is_plain = |stmt: &&Stmt| match stmt.op {
        Op::Store(_) => bytes_of(stmt) == bytes_of(leader),
        _ => matches!(stmt.op, Op::Load(_)),
    };
    let buffer = buffer_of(leader);
    let Storage::Array { layout, element, .. } = &module.buffer(buffer).storage else { return None };
    let along = |&axis: &u8| {
        let len_in = |stmt: &Stmt| len_at(stmt.index()[usize::from(axis)]);
        let len = len_in(leader).filter(|&len| accesses.iter().all(|stmt| len_in(stmt) == Some(len)))?;
        let is_long = layout.order.len() > 1 || len.saturating_mul(element / bytes_of(leader)) >= LEAST_SCALARS;
        is_long.then_some(OwnRow { buffer, axis, len })
    };
    // With two such axes, a loop that is fused with this one could own a part along the other.
    let &[row] = &Vec::from_iter(layout.order.iter().filter_map(along))[..] else { return None };
    accesses.iter().all(is_plain).then_some(row)
}

/// The terms of a sum, each with its factor.
type Terms = Vec<(Value, i64)>;

/// Returns the terms of `index` that are multiples of `iteration`, and then the others.
pub(super) fn split(module: &Module, index: Value, iteration: Value) -> (Terms, Terms) {
    affine::terms(module, index, DEPTH).into_iter().partition(|term| term.0 == iteration)
}

/// Returns `len`, if `index` is `iteration * len` plus something that is from 0 to `len - 1`.
fn len_of_part(module: &Module, index: Value, iteration: Value, range_of: &impl Fn(Value) -> Interval) -> Option<u64> {
    let (own, others) = split(module, index, iteration);
    let &[(_, len @ 2..1_000_000)] = &own[..] else { return None };
    let [least, most] = others.into_iter().try_fold([0i64; 2], |[least, most], (value, factor)| {
        let Interval(low, high) = range_of(value);
        let ends = [low.checked_mul(factor)?, high.checked_mul(factor)?];
        Some([least.checked_add(ends[0].min(ends[1]))?, most.checked_add(ends[0].max(ends[1]))?])
    })?;
    (0 <= least && most < len).then_some(len.unsigned_abs())
}
