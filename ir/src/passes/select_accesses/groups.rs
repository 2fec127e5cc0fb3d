//! Finds the *interleaved access groups* of a region: accesses of one kind to neighbouring scalars, such as the three
//! components of a `Vec3`. Each lane then moves them as one short vector.
//!
//! All the members of a group are made at one place, which is that of the first or of the last. So the search ends a
//! group at anything that one of its members must not cross: an access that may touch the same scalar, a use of a
//! loaded value, a check that guards a later member, or a statement with regions.

use rustc_hash::FxHashMap;

use crate::analysis::affine::displaced;
use crate::{Access, Buffer, LaunchParam, Module, Op, Region, Stmt, Storage, Value};

/// The most groups that are gathered at a time.
const MAX_OPEN: usize = 64;

/// One interleaved access group.
#[derive(Clone, Debug)]
pub(super) struct Group {
    /// The position of each statement in its region, and how many scalars its offset is past the lowest. The members
    /// are in the order of their offsets, and only loads leave gaps.
    pub members: Vec<(usize, usize)>,
    /// The position at which all the accesses are made, which is that of the first member or of the last.
    pub position: usize,
}

impl Group {
    /// Returns the number of scalars from the first member to the last, gaps included.
    pub fn span(&self) -> usize {
        self.members[self.members.len() - 1].1 + 1
    }
}

/// The memory that an access is in. The buffers of one array count as one allocation, because their scalars lie between
/// each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Allocation {
    Array(LaunchParam),
    Other(Buffer),
}

/// Accesses whose offsets are one value plus a constant, with nothing between that they depend on.
#[derive(Default)]
struct Candidates {
    /// The constant and the position of each load. `writes` has the same for each write.
    loads: Vec<(i64, usize)>,
    writes: Vec<(i64, usize)>,
    /// Whether something has used a load's result, so that the loads cannot sink to the place of the last.
    used: bool,
    /// Whether a check has come after a load, so that the loads must sink to the place of the last.
    sinks: bool,
}

/// The search through one region.
struct Search<'a> {
    module: &'a Module,
    region: &'a Region,
    /// The candidates that can still gain members, by their allocation and the value that their offsets share.
    open: FxHashMap<(Allocation, Value), Candidates>,
    /// The candidates that each loaded value belongs to.
    loaded: FxHashMap<Value, (Allocation, Value)>,
    found: Vec<Group>,
}

/// Returns the groups among a region's own statements. Only an access that `suits` accepts can be in a group.
pub(super) fn find(module: &Module, region: &Region, suits: impl Fn(&Stmt, Buffer) -> bool) -> Vec<Group> {
    let mut search =
        Search { module, region, open: FxHashMap::default(), loaded: FxHashMap::default(), found: Vec::new() };
    for (position, stmt) in region.stmts.iter().enumerate() {
        stmt.args.iter().for_each(|&arg| search.note_use(arg));
        match stmt.op {
            Op::Pure(_) => {}
            Op::Check(_) => {
                // A write may sink below a check, as what the arrays hold after a fault is unspecified.
                search.close(|_, own| own.used || !(own.loads.is_empty() || own.writes.is_empty()));
                search.open.values_mut().for_each(|candidates| candidates.sinks = !candidates.loads.is_empty());
            }
            Op::Load(buffer) | Op::Store(buffer) | Op::Scatter(buffer, ..) => {
                search.access(position, buffer, suits(stmt, buffer));
            }
            _ => search.close(|_, _| true),
        }
    }
    search.close(|_, _| true);
    search.found
}

impl Search<'_> {
    fn note_use(&mut self, value: Value) {
        let Some(&key) = self.loaded.get(&value) else { return };
        self.close(|other, candidates| other == key && candidates.sinks);
        self.open.entry(key).and_modify(|candidates| candidates.used = true);
    }

    /// Ends the candidates that the access at `position` conflicts with, and makes it a candidate if it `suits`.
    fn access(&mut self, position: usize, buffer: Buffer, suits: bool) {
        let stmt = &self.region.stmts[position];
        let data = self.module.buffer(buffer);
        let allocation = if let Storage::Array { base, .. } = data.storage {
            Allocation::Array(base)
        } else {
            Allocation::Other(buffer)
        };
        let (root, at) = displaced(self.module, stmt.index()[0]);
        let writes = stmt.op.written().is_some();
        self.close(|key, candidates| match key {
            (other, _) if other != allocation => false,
            (_, other) if other != root || !suits => writes || !candidates.writes.is_empty(),
            _ => (writes && candidates.sinks) || candidates.writes.iter().any(|write| write.0 == at),
        });
        if suits {
            // Every access looks through all the open candidates, so their number is limited.
            if self.open.len() > MAX_OPEN {
                self.close(|_, _| true);
            }
            let candidates = self.open.entry((allocation, root)).or_default();
            if writes { &mut candidates.writes } else { &mut candidates.loads }.push((at, position));
            self.loaded.extend(stmt.results.iter().map(|&result| (result, (allocation, root))));
        }
    }

    /// Ends the open candidates for which `ends` holds, and makes groups of them.
    fn close(&mut self, ends: impl Fn((Allocation, Value), &Candidates) -> bool) {
        let ended: Vec<Candidates> =
            self.open.extract_if(|key, candidates| ends(*key, candidates)).map(|entry| entry.1).collect();
        for Candidates { loads, writes, sinks, .. } in ended {
            self.cut(loads, sinks);
            self.cut(writes, true);
        }
    }

    /// Cuts `accesses` into groups of neighbours. With `sinks`, a group is made at its last member instead of its
    /// first.
    fn cut(&mut self, mut accesses: Vec<(i64, usize)>, sinks: bool) {
        accesses.sort_unstable();
        let kind = |position: usize| {
            let op = &self.region.stmts[position].op;
            (op.access().map(|(buffer, _)| self.module.buffer(buffer).ty), std::mem::discriminant(op))
        };
        let mut rest = &accesses[..];
        while let Some(&(lowest, leader)) = rest.first() {
            let gaps = matches!(self.region.stmts[leader].op, Op::Load(_));
            let joins = |&(k, &(at, position)): &(usize, &(i64, usize))| {
                let after = at.abs_diff(lowest);
                kind(position) == kind(leader) && after < Access::MAX_SPAN as u64 && (gaps || after == k as u64)
            };
            let (own, later) = rest.split_at(rest.iter().enumerate().take_while(joins).count());
            let members = own.iter().map(|&(at, position)| (position, at.abs_diff(lowest) as usize)).collect();
            let position = own.iter().map(|access| access.1).fold(leader, if sinks { usize::max } else { usize::min });
            self.found.extend(Some(Group { members, position }).filter(|group| group.span() > 1));
            rest = later;
        }
    }
}
