//! How the lanes of a CPU vector reach memory.

use rustc_hash::FxHashMap;

use super::{Divergence, Variation};
use crate::{Buffer, Module, Op, Region, Register, Stmt, Storage, Value};

/// The most neighbouring scalars that a lane accesses at once.
pub const BUNDLE: usize = 4;

/// Accesses of one kind to neighbouring scalars, such as the components of a vector. Each lane makes
/// them as one: loads where the first stands, and the others where the last does.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The position of each statement in its region, and how many scalars it is after the lowest.
    /// They are in that order, and only loads leave gaps.
    pub members: Vec<(usize, usize)>,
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
        let (mut open, mut bundles) = (FxHashMap::<Memory, FxHashMap<Value, Family>>::default(), Vec::new());
        let mut close = |families: FxHashMap<Value, Family>| {
            for Family { loads, writes } in families.into_values() {
                cut(module, region, loads, &mut bundles);
                cut(module, region, writes, &mut bundles);
            }
        };
        for (position, stmt) in region.stmts.iter().enumerate().filter(|(_, stmt)| !matches!(stmt.op, Op::Pure(_))) {
            let (Op::Load(buffer) | Op::Store(buffer) | Op::Scatter(buffer, ..)) = stmt.op else {
                open.drain().for_each(|(_, families)| close(families));
                continue;
            };
            let (data, writes) = (module.buffer(buffer), stmt.op.written().is_some());
            let memory = if let Storage::Array { base, .. } = data.storage { Ok(base) } else { Err(buffer) };
            let (families, (root, at)) = (open.entry(memory).or_default(), module.displaced(stmt.index()[0]));
            let clashes = |(&other, family): (&Value, &Family)| match other == root {
                true => family.writes.iter().any(|write| write.0 == at),
                false => writes || !family.writes.is_empty(),
            };
            let suits = data.ty.bytes() >= 4
                && !self.is_private(module, buffer)
                && (self.goes_by_lane(module, stmt) || matches!(stmt.op, Op::Scatter(..)));
            if families.iter().any(clashes) || (writes && !suits) {
                close(std::mem::take(families));
            }
            if suits {
                let family = families.entry(root).or_default();
                if writes { &mut family.writes } else { &mut family.loads }.push((at, position));
            }
        }
        open.into_values().for_each(close);
        bundles
    }
}

fn cut(module: &Module, region: &Region, mut accesses: Vec<(i64, usize)>, bundles: &mut Vec<Bundle>) {
    accesses.sort_unstable();
    let kind = |position: usize| {
        let stmt = &region.stmts[position];
        let ty = stmt.op.access().map(|(buffer, _)| module.buffer(buffer).ty);
        (ty, std::mem::discriminant(&stmt.op), matches!(stmt.op, Op::Load(_)))
    };
    let mut rest = &accesses[..];
    while let Some(&(lowest, leader)) = rest.first() {
        let joins = |&(k, &(at, position)): &(usize, &(i64, usize))| {
            let after = at.abs_diff(lowest);
            kind(position) == kind(leader) && after < BUNDLE as u64 && (kind(leader).2 || after == k as u64)
        };
        let (own, later) = rest.split_at(rest.iter().enumerate().take_while(joins).count());
        let bundle =
            Bundle { members: own.iter().map(|&(at, position)| (position, at.abs_diff(lowest) as usize)).collect() };
        bundles.extend((bundle.span() > 1).then_some(bundle));
        rest = later;
    }
}
