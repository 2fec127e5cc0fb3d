//! Checks the index of each access of an adjoint.
//!
//! The primal's own checks are not replayed, as they would keep values alive that the adjoint has no use for. A replay
//! normally computes the indices that have passed those checks. Under `fast_math` it may round differently, so each
//! access that remains gets a check of its own.

use rustc_hash::FxHashMap;

use super::log::extents;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, FaultKind, FaultSite, Loc, Module, Region, Shape, Site, Stmt, Value};

/// Returns `region` with the checks. `shape_of` gives the buffer whose shape an access is checked against, or `None` if
/// it needs no check.
pub(in crate::autodiff) fn check_bounds(
    module: &mut Module,
    region: &Region,
    shape_of: &dyn Fn(Buffer) -> Option<Buffer>,
) -> Region {
    rewrite(module, region, &mut CheckBounds { shape_of, sites: FxHashMap::default() })
}

struct CheckBounds<'a> {
    shape_of: &'a dyn Fn(Buffer) -> Option<Buffer>,
    sites: FxHashMap<(Buffer, Loc), Site>,
}

impl Rewrite for CheckBounds<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some((buffer, operands)) = stmt.op.access()
            && let Some(buffer) = (self.shape_of)(buffer)
        {
            for (&at, extent) in args[operands..].iter().zip(extents(b, buffer)) {
                let is_within = b.lt(at, extent);
                if !b.may_fail(is_within) {
                    continue;
                }
                let site = *self.sites.entry((buffer, Loc::new(stmt.loc.file, stmt.loc.line))).or_insert_with(|| {
                    let kind = FaultKind::Bounds(b.buffer(buffer).name.clone(), Shape::Dynamic(1));
                    let location = b.location(stmt.loc);
                    b.add_site(FaultSite { kind, location })
                });
                b.check(is_within, site, &[at, extent]);
            }
        }
        b.copy_stmt(self, stmt, args)
    }
}
