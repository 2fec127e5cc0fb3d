//! How the lanes of a CPU vector reach memory.

use rustc_hash::FxHashMap;

use super::{Divergence, Variation};
use crate::{Buffer, Module, Op, Region, Register, Stmt, Storage, Value};

/// The most neighbouring scalars that a lane accesses at once.
pub const BUNDLE: usize = 4;
/// The most bundles that are gathered at a time.
const MAX_OPEN: usize = 64;

/// Accesses of one kind to neighbouring scalars, such as the components of a vector. Each lane makes
/// them as one.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The position of each statement in its region, and how many scalars it is after the lowest.
    /// They are in that order, and only loads leave gaps.
    pub members: Vec<(usize, usize)>,
    /// The position at which all are made: that of the first or of the last.
    pub position: usize,
}

impl Bundle {
    /// The scalars from the first to the last.
    pub fn span(&self) -> usize {
        self.members[self.members.len() - 1].1 + 1
    }
}

/// The array, or the local buffer, that an access is in.
type Memory = Result<Register, Buffer>;

/// Accesses whose offsets are one value plus a constant, with nothing between that they depend on.
#[derive(Default)]
struct Family {
    /// The constant and the position of each.
    loads: Vec<(i64, usize)>,
    writes: Vec<(i64, usize)>,
    /// Whether something has used a load's result, so that the loads cannot wait for the last.
    used: bool,
    /// Whether a check has come after a load, so that they must.
    waits: bool,
}

/// The search through one region.
struct Search<'a> {
    module: &'a Module,
    region: &'a Region,
    open: FxHashMap<(Memory, Value), Family>,
    /// The family of each load's result.
    loaded: FxHashMap<Value, (Memory, Value)>,
    found: Vec<Bundle>,
}

impl Divergence {
    /// Whether a statement loads or stores at places that are neither the same nor consecutive.
    pub fn goes_by_lane(&self, module: &Module, stmt: &Stmt) -> bool {
        let (Op::Load(buffer) | Op::Store(buffer)) = stmt.op else { return false };
        match self.of(stmt.index()[0]) {
            Variation::Uniform => false,
            Variation::Affine(Some(1)) => self.is_private(module, buffer),
            _ => true,
        }
    }

    /// The bundles among a region's own statements.
    pub fn bundles(&self, module: &Module, region: &Region) -> Vec<Bundle> {
        let mut search =
            Search { module, region, open: FxHashMap::default(), loaded: FxHashMap::default(), found: Vec::new() };
        for (position, stmt) in region.stmts.iter().enumerate() {
            stmt.args.iter().for_each(|&arg| search.note_use(arg));
            match stmt.op {
                Op::Pure(_) => {}
                Op::Check(_) => {
                    search.close(|_, family| family.used || !family.writes.is_empty());
                    search.open.values_mut().for_each(|family| family.waits = true);
                }
                Op::Load(buffer) | Op::Store(buffer) | Op::Scatter(buffer, ..) => {
                    let spread = self.goes_by_lane(module, stmt) || matches!(stmt.op, Op::Scatter(..));
                    let suits = spread && module.buffer(buffer).ty.bytes() >= 4 && !self.is_private(module, buffer);
                    search.access(position, buffer, suits);
                }
                _ => search.close(|_, _| true),
            }
        }
        search.close(|_, _| true);
        search.found
    }
}

impl Search<'_> {
    fn note_use(&mut self, value: Value) {
        let Some(&key) = self.loaded.get(&value) else { return };
        self.close(|other, family| other == key && family.waits);
        self.open.entry(key).and_modify(|family| family.used = true);
    }

    fn access(&mut self, position: usize, buffer: Buffer, suits: bool) {
        let stmt = &self.region.stmts[position];
        let data = self.module.buffer(buffer);
        let memory = if let Storage::Array { base, .. } = data.storage { Ok(base) } else { Err(buffer) };
        let (root, at) = self.module.displaced(stmt.index()[0]);
        let writes = stmt.op.written().is_some();
        self.close(|key, family| match key {
            (other, _) if other != memory => false,
            (_, other) if other != root || !suits => writes || !family.writes.is_empty(),
            _ => (writes && family.waits) || family.writes.iter().any(|write| write.0 == at),
        });
        if suits {
            // What is open is looked at for each access.
            if self.open.len() > MAX_OPEN {
                self.close(|_, _| true);
            }
            let family = self.open.entry((memory, root)).or_default();
            if writes { &mut family.writes } else { &mut family.loads }.push((at, position));
            self.loaded.extend(stmt.results.iter().map(|&result| (result, (memory, root))));
        }
    }

    fn close(&mut self, ends: impl Fn((Memory, Value), &Family) -> bool) {
        let ended: Vec<Family> = self.open.extract_if(|key, family| ends(*key, family)).map(|entry| entry.1).collect();
        for Family { loads, writes, waits, .. } in ended {
            self.cut(loads, waits);
            self.cut(writes, true);
        }
    }

    fn cut(&mut self, mut accesses: Vec<(i64, usize)>, waits: bool) {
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
                kind(position) == kind(leader) && after < BUNDLE as u64 && (gaps || after == k as u64)
            };
            let (own, later) = rest.split_at(rest.iter().enumerate().take_while(joins).count());
            let members = own.iter().map(|&(at, position)| (position, at.abs_diff(lowest) as usize)).collect();
            let position = own.iter().map(|access| access.1).fold(leader, if waits { usize::max } else { usize::min });
            self.found.extend(Some(Bundle { members, position }).filter(|bundle| bundle.span() > 1));
            rest = later;
        }
    }
}
