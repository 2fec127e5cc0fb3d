//! Finds how the accesses of a parallel loop's iterations depend on each other.
//!
//! It answers two questions about the memory that the iterations have in common:
//!
//! - Is each element of a buffer written by one iteration at most? Then `a[2 * i] += x` needs no atomic.
//!   [`injectivity`] has the proof.
//! - Is an update an *accumulation*, which may take effect at any time before the loop ends? It is if nothing looks at
//!   the old value, and every other access that may touch the element is an update of the same kind. So both updates
//!   in `stats[0] += x; atomic::max(&mut stats[1], x);` are accumulations, as they touch different elements.

mod injectivity;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::injectivity::Injectivity;
use super::affine::Congruence;
use crate::{Buffer, LaunchParam, Module, Op, ParallelLoop, Rmw, Stmt, Storage, Value};

/// The most patterns of access to one buffer that are compared in pairs.
const MAX_PATTERNS: usize = 256;

/// What decides whether two accesses to a buffer may be reordered.
#[derive(PartialEq, Eq, Hash)]
struct Pattern {
    /// How the access combines values, or `None` if the access is not just an update.
    update: Option<Rmw>,
    /// The values that each axis of its index can take.
    index: Vec<Congruence>,
}

impl Pattern {
    fn commutes_with(&self, other: &Self) -> bool {
        self.update == other.update || self.index.iter().zip(&other.index).any(|(a, b)| a.is_disjoint(*b))
    }
}

/// The accesses to one buffer, each with how it combines values, or with `None` if it is not just an update.
type Updates<'a> = Vec<(&'a Stmt, Option<Rmw>)>;

/// The accesses of one parallel loop.
pub(crate) struct Dependence<'a> {
    module: &'a Module,
    parallel: &'a Stmt,
    /// The statements that access each buffer, in order.
    accesses: BTreeMap<Buffer, Vec<&'a Stmt>>,
}

impl<'a> Dependence<'a> {
    pub fn new(module: &'a Module, parallel: &'a Stmt) -> Self {
        let mut accesses: BTreeMap<Buffer, Vec<&Stmt>> = BTreeMap::new();
        parallel.walk(&mut |stmt| {
            if let Some((buffer, _)) = stmt.op.access() {
                accesses.entry(buffer).or_default().push(stmt);
            }
        });
        Self { module, parallel, accesses }
    }

    /// Returns the statements that write `buffer`.
    pub fn writes(&self, buffer: Buffer) -> impl Iterator<Item = &'a Stmt> {
        self.accesses.get(&buffer).into_iter().flatten().copied().filter(|stmt| stmt.op.written().is_some())
    }

    /// Returns the buffers that the loop writes.
    pub fn written_buffers(&self) -> impl Iterator<Item = Buffer> {
        self.accesses.keys().copied().filter(|&buffer| self.writes(buffer).next().is_some())
    }

    /// Returns each of the user's arrays that the loop writes, with its accesses.
    fn updates(&self) -> Vec<(Buffer, Updates<'a>)> {
        let is_array = |buffer: &Buffer| {
            matches!(self.module.buffer(*buffer).storage, Storage::Array { .. }) && self.module.log != Some(*buffer)
        };
        let used = std::cell::LazyCell::new(|| self.parallel.regions[0].used_values());
        let update = |stmt: &Stmt| match stmt.op {
            Op::Update(_, Rmw::Sub) => Some(Rmw::Add),
            Op::Update(_, op) => Some(op),
            Op::Atomic(_, op) if op != Rmw::Swap && !used.contains(&stmt.results[0]) => Some(op),
            _ => None,
        };
        let arrays = self.written_buffers().filter(is_array);
        arrays
            .map(|buffer| (buffer, self.accesses[&buffer].iter().map(|&stmt| (stmt, update(stmt))).collect()))
            .collect()
    }

    /// Returns the statements that are accumulations into arrays.
    pub fn accumulations(&self) -> FxHashSet<*const Stmt> {
        let mut found = FxHashSet::default();
        for (_, accesses) in self.updates().into_iter().filter(|(_, all)| all.iter().any(|access| access.1.is_some())) {
            if accesses.iter().all(|access| access.1 == accesses[0].1) {
                found.extend(accesses.iter().map(|access| std::ptr::from_ref(access.0)));
                continue;
            }
            let mut patterns: FxHashMap<Pattern, Vec<*const Stmt>> = FxHashMap::default();
            for (stmt, update) in accesses {
                let index = stmt.index().iter().map(|&at| Congruence::of(self.module, at).wrapping()).collect();
                patterns.entry(Pattern { update, index }).or_default().push(stmt);
            }
            for (pattern, stmts) in patterns.iter().filter(|(pattern, _)| pattern.update.is_some()) {
                if patterns.len() <= MAX_PATTERNS && patterns.keys().all(|other| pattern.commutes_with(other)) {
                    found.extend(stmts);
                }
            }
        }
        found
    }

    /// Returns the arrays in which every access is an accumulation of one kind, each with that kind.
    pub fn accumulated_buffers(&self) -> BTreeMap<Buffer, Rmw> {
        let only_kind = |(buffer, accesses): (Buffer, Updates)| {
            let op = accesses[0].1?;
            accesses.iter().all(|access| access.1 == Some(op)).then_some((buffer, op))
        };
        self.updates().into_iter().filter_map(only_kind).collect()
    }

    /// Returns the subset of `buffers` in which one iteration at most writes each element.
    ///
    /// If `small` is given, a proof may assume that an argument is within [`crate::limits::SMALL_COUNT`]. It then adds
    /// the argument's launch parameter there.
    pub fn with_one_writer(
        &self,
        info: &ParallelLoop,
        mut buffers: FxHashSet<Buffer>,
        small: Option<&mut Vec<LaunchParam>>,
    ) -> FxHashSet<Buffer> {
        let (indices, ids) = self.parallel.regions[0].params.split_at(info.extents.len());
        let in_loop = Injectivity::new(self.module, self.parallel, &[], small.is_some());
        let mut in_block = None;
        // Any of these values tells the threads of one block apart. The last index does so unless it can start again
        // from 0 within a block.
        let mut thread_ids = ids.iter().skip(1).copied().collect::<Vec<_>>();
        if let Some(dim) = info.block_dim {
            let last = info.extents[indices.len() - 1];
            thread_ids
                .extend(indices.last().filter(|_| indices.len() == 1 || last.is_some_and(|extent| extent >= dim)));
            let uniform = [&indices[..info.uniform_axes().map_or(0, |axes| axes.0)], &ids[..1]].concat();
            in_block = Some(Injectivity::new(self.module, self.parallel, &uniform, small.is_some()));
        }
        buffers.retain(|&buffer| {
            let writes: Vec<&[Value]> = self.writes(buffer).map(Stmt::index).collect();
            match (&self.module.buffer(buffer).storage, &in_block) {
                (Storage::Array { .. }, _) => {
                    let tells =
                        |ids: &[Value]| !ids.is_empty() && ids.iter().all(|&id| in_loop.determines(&writes, id));
                    tells(indices) || tells(ids)
                }
                (Storage::Shared(_), Some(in_block)) => thread_ids.iter().any(|&id| in_block.determines(&writes, id)),
                _ => false,
            }
        });
        if let Some(small) = small {
            small.extend([in_loop].into_iter().chain(in_block).flat_map(Injectivity::into_assumptions));
        }
        buffers
    }
}
