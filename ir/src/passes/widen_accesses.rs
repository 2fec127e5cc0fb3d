//! Finds the neighbouring loads, or stores, that a GPU can make as one *wide* access of up to 16 bytes.
//!
//! ```text
//! %x: f32 = load @v[%at]                    %x: f32 = load @v[%at]     #access(per_lane 2 group 2)
//! %x2: f32 = mul %x, %x            →        %y: f32 = load @v[%next]   #access(per_lane 2 group 2)
//! %y: f32 = load @v[%next]                  %x2: f32 = mul %x, %x
//! ```
//!
//! The offsets must differ by constants, and the first must be a multiple of the whole access in memory that is aligned.
//! Loads move up to the first of their group, and stores move down to the last. Neither passes a branch, a barrier, an
//! atomic, or an access that could reach the same scalar.
//!
//! Atomic sums into the `f32`s of an array are grouped as stores are, if nothing uses their old values.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::affine::{self, Congruence};
use crate::{
    Access, AccessKind, Buffer, KernelIr, LaunchParam, Module, Op, Region, Rmw, Scalar, Stmt, Storage, Value, limits,
};

/// The most statements between the members of a group. It bounds the time of the pass, and how long values stay live.
const WINDOW: usize = 256;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut body = std::mem::take(&mut kernel.body);
    // The old values of atomics that nothing uses.
    let mut unused = FxHashSet::default();
    body.walk(&mut |stmt| unused.extend(stmt.results.iter().filter(|_| matches!(stmt.op, Op::Atomic(..)))));
    if !unused.is_empty() {
        body.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| _ = unused.remove(&value)));
    }
    widen(kernel, &mut body, &unused);
    kernel.body = body;
    Ok(None)
}

fn widen(kernel: &KernelIr, region: &mut Region, unused: &FxHashSet<Value>) {
    region.stmts.iter_mut().flat_map(|stmt| &mut stmt.regions).for_each(|inner| widen(kernel, inner, unused));
    let is_plain = |stmt: &Stmt| matches!(stmt.op, Op::Pure(_) | Op::Load(_) | Op::Store(_) | Op::Assume | Op::Cold);
    for stretch in region.stmts.split_mut(|stmt| !is_plain(stmt)) {
        // One kind moves at a time, so that a load and a store cannot pass each other unseen.
        form_groups(kernel, stretch, false, |stmt| matches!(stmt.op, Op::Load(_)));
        form_groups(kernel, stretch, true, |stmt| matches!(stmt.op, Op::Store(_)));
    }
    let is_sum = |stmt: &Stmt| match stmt.op {
        Op::Atomic(buffer, Rmw::Add) => {
            let data = kernel.module.buffer(buffer);
            data.ty == Scalar::F32 && matches!(data.storage, Storage::Array { .. }) && unused.contains(&stmt.results[0])
        }
        _ => false,
    };
    for stretch in region.stmts.split_mut(|stmt| !matches!(stmt.op, Op::Pure(_)) && !is_sum(stmt)) {
        form_groups(kernel, stretch, true, is_sum);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Memory {
    /// An array, which has a buffer for each field of its elements.
    Array(LaunchParam),
    Shared(Buffer),
}

/// Where an access reaches memory that is aligned for wide accesses.
#[derive(Clone, Copy)]
struct Place {
    /// All that neighbours have in common: the memory, the size of a scalar, and the offset's root
    /// unless the offset is a constant.
    origin: (Memory, u64, Option<Value>),
    /// The scalars that are added to the root.
    displacement: i64,
    /// The widest access that can start here, in bytes.
    alignment: u64,
}

impl Place {
    fn of(kernel: &KernelIr, stmt: &Stmt) -> Option<Self> {
        let module = &kernel.module;
        let (buffer, _) = stmt.op.access()?;
        let data = module.buffer(buffer);
        let (memory, start) = match data.storage {
            Storage::Array { base, .. } if kernel.is_aligned(buffer) => (Memory::Array(base), 0),
            Storage::Shared(Some(start)) => (Memory::Shared(buffer), start),
            _ => return None,
        };
        let size = data.ty.bytes();
        let (root, displacement) = affine::displaced(module, stmt.index()[0]);
        let (root, displacement) =
            module.as_bits(root).map_or((Some(root), displacement), |at| (None, at.cast_signed()));
        let congruence = Congruence::of(module, stmt.index()[0]).wrapping();
        let alignment =
            widths(size).find(|&bytes| start.is_multiple_of(bytes) && congruence.is_multiple_of(bytes / size));
        Some(Self { origin: (memory, size, root), displacement, alignment: alignment.unwrap_or(size) })
    }
}

/// Returns the sizes of the wide accesses to scalars of `size` bytes, from the greatest down.
fn widths(size: u64) -> impl Iterator<Item = u64> {
    (1..=(limits::WIDE_BYTES / size).ilog2()).rev().map(move |doublings| size << doublings)
}

/// Groups the candidates in a stretch of statements. They are all loads, unless they are all `stores` or sums.
fn form_groups(kernel: &KernelIr, stmts: &mut [Stmt], stores: bool, is_candidate: impl Fn(&Stmt) -> bool) {
    let module = &kernel.module;
    let places: Vec<Option<Place>> =
        stmts.iter().map(|stmt| Place::of(kernel, Some(stmt).filter(|stmt| is_candidate(stmt))?)).collect();
    // The positions of the accesses to each scalar that are in no group yet.
    let mut free: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, place) in places.iter().enumerate().filter_map(|(at, place)| Some((at, (*place)?))) {
        free.entry((place.origin, place.displacement)).or_default().push(at);
    }
    // A statement's new place: a position, then whether it is a member of a group, and then its order there.
    let mut order: Vec<(usize, bool, usize)> = (0..stmts.len()).map(|at| (at, false, 0)).collect();
    for (first, place) in places.iter().enumerate().filter_map(|(at, place)| Some((at, (*place)?))) {
        let size = place.origin.1;
        let key = |k: u64| (place.origin, place.displacement.wrapping_add_unsigned(k));
        let group_of = |bytes: u64| {
            let nearest = |k| free.get(&key(k))?.iter().copied().min_by_key(|at| at.abs_diff(first));
            let members: Vec<usize> = (0..bytes / size).map(nearest).collect::<Option<_>>()?;
            let span = *members.iter().min()?..*members.iter().max()? + 1;
            let can_move = |&at: &usize| {
                let passed = if stores { at + 1..span.end } else { span.start..at };
                !stmts[passed].iter().any(|other| conflict(module, &stmts[at], other))
            };
            (members[0] == first && span.len() <= WINDOW && members.iter().all(can_move)).then_some((members, span))
        };
        let Some((members, span)) = widths(size).filter(|&bytes| bytes <= place.alignment).find_map(group_of) else {
            continue;
        };
        let kind = AccessKind::PerLane(members.len() as u8);
        for (k, &at) in members.iter().enumerate() {
            free.entry(key(k as u64)).or_default().retain(|&other| other != at);
            stmts[at].attributes.access =
                Some(Access { full: kind, masked: kind, always_masked: false, group: members.len() as u32 });
            order[at] = (if stores { span.end - 1 } else { span.start }, true, k);
            // The offset adds a constant to the root, so it can be computed as early as any of the others.
            if let Some(sum) = definition(stmts, span.start..at, stmts[at].index()[0]).filter(|_| !stores) {
                order[sum] = order[sum].min((span.start, false, sum));
            }
        }
    }
    let mut order = order.into_iter();
    stmts.sort_by_cached_key(|_| order.next());
}

/// Returns the position of the statement that defines `value`, if it lies `within`.
fn definition(stmts: &[Stmt], mut within: Range<usize>, value: Value) -> Option<usize> {
    within.find(|&at| stmts[at].results.contains(&value))
}

/// Returns whether two statements could reach the same scalar, and one of them writes it.
fn conflict(module: &Module, first: &Stmt, second: &Stmt) -> bool {
    let (Some((buffer, _)), Some((other, _))) = (first.op.access(), second.op.access()) else { return false };
    let [a, b] = [first, second].map(|stmt| affine::displaced(module, stmt.index()[0]));
    let are_constants = [a, b].iter().all(|&(root, _)| module.as_bits(root).is_some());
    let differ = a != b && (a.0 == b.0 || are_constants);
    buffer == other && first.op.written().or(second.op.written()).is_some() && !differ
}
