//! The queries of a [`Bvh`]. All of them are one search, which gives each box a *key*, such as its distance, and leaves out
//! those whose keys are above a *limit*.

use quadrille_ir::limits::IN_REGISTERS;

use super::super::aabb::{distance_squared, ray_entry, reciprocals};
use super::{Bvh, Link, MOST_ITEMS, WIDTH, WIDTH_BITS};
use crate::autodiff::detach;
use crate::compiler::Compiler;
use crate::geometry::Aabb;
use crate::prelude::*;

/// The entries that a search's stack can need. Each level takes one off and puts up to [`WIDTH`] on.
pub(in crate::geometry) const STACK: usize = (WIDTH - 1) * (MOST_ITEMS.ilog2() + 1).div_ceil(WIDTH_BITS) as usize + 1;
/// Marks an entry of the stack as a slot rather than a node.
const IS_SLOT: usize = MOST_ITEMS + 1;

/// Returns the float before `key`, which is not negative. With that as its limit, a search wastes no time on ties.
#[func(__exact)]
pub(in crate::geometry) fn just_below<T: Float>(key: T) -> T {
    if key > T::ZERO { key * (T::ONE - T::EPSILON * T::from_f64(0.5)) } else { -T::ONE }
}

#[func]
impl Link {
    /// Returns a bit for each child that has any of the slots from `start` to before `end`.
    fn children_in(self, (start, end): (usize, usize)) -> u32 {
        let first = (start.saturating_sub(self.slot as usize) >> self.shift).min(WIDTH);
        let after = ((end.saturating_sub(self.slot as usize) + (1 << self.shift) - 1) >> self.shift).min(WIDTH);
        (1u32 << after as u32).saturating_sub(1 << first as u32)
    }
}

#[func]
impl<T: Float, const D: usize> Bvh<T, D> {
    /// Calls `visit` with each slot whose box has a key of at most `limit`, and with that key. `visit` returns the new limit.
    ///
    /// The key of a box must not be above that of a box inside it, and that of an empty box must be infinite. If the
    /// constant `is_ordered` is true, the search goes to the children with low keys first. `slots` narrows it to a range.
    pub(in crate::geometry) fn search(
        &self,
        slots: Option<(usize, usize)>,
        is_ordered: bool,
        limit: T,
        key: impl Fn(Aabb<T, D>) -> T,
        visit: impl FnMut(usize, T) -> T,
    ) {
        self.search_shapes(
            slots,
            is_ordered,
            limit,
            |node, k| key(self.child(node, k)),
            (false, |_, _| T::ZERO),
            visit,
        );
    }

    /// Does the same, but `key` takes a node and the number of its child. If the constant `has_shapes` is true, `shape_key`
    /// takes its place for the nodes of the lowest level.
    pub(in crate::geometry) fn search_shapes(
        &self,
        slots: Option<(usize, usize)>,
        is_ordered: bool,
        limit: T,
        key: impl Fn(usize, usize) -> T,
        (has_shapes, shape_key): (bool, impl Fn(usize, usize) -> T),
        mut visit: impl FnMut(usize, T) -> T,
    ) {
        // Otherwise `visit` may be costly, so slots wait on the stack for their turn.
        let visits_at_once = has_shapes || !is_ordered;
        let shape = self.shape[0];
        let mut limit = detach(if limit > T::MAX { T::MAX } else { limit });
        let mut stack = LocalArray::full([STACK], shape.root as u32);
        // It has the key of each entry of the stack, and then those of the children at hand. If it could fit in registers, the
        // loop over the children would be unrolled, and would not become a CPU's vectors.
        let room = if Compiler::is_gpu() { 0 } else { IN_REGISTERS as usize + 1 };
        let mut keys = LocalArray::full([room.max(STACK + WIDTH)], T::ZERO);
        let mut len = 1;
        while len > 0 {
            len -= 1;
            let node = stack[len] as usize;
            let least = keys[len];
            let is_wanted = least <= limit;
            if is_wanted && !visits_at_once && node >= IS_SLOT {
                limit = detach(visit(node - IS_SLOT, least));
            } else if is_wanted {
                let mut hits = 0u32;
                let mut note = |k: usize, own: T| {
                    keys[STACK + k] = detach(own);
                    hits += u32::from(own <= limit) << k as u32;
                };
                let is_leaf = node < shape.leaves;
                if has_shapes && is_leaf {
                    (0..WIDTH).for_each(|k| note(k, shape_key(node, k)));
                } else {
                    (0..WIDTH).for_each(|k| note(k, key(node, k)));
                }
                let slot = (node * WIDTH) as u32;
                let link = if is_leaf {
                    Link { child: slot + IS_SLOT as u32, slot, shift: 0 }
                } else {
                    self.links[node - shape.leaves]
                };
                if let Some(slots) = slots {
                    hits &= link.children_in(slots);
                }
                if is_leaf && visits_at_once {
                    while hits != 0 {
                        let k = hits.trailing_zeros() as usize % WIDTH;
                        hits &= hits - 1;
                        if !is_ordered || keys[STACK + k] <= limit {
                            limit = detach(visit(slot as usize + k, keys[STACK + k]));
                        }
                    }
                }
                let bottom = len;
                while hits != 0 {
                    let k = hits.trailing_zeros() as usize % WIDTH;
                    hits &= hits - 1;
                    let own = keys[STACK + k];
                    let mut at = len;
                    while is_ordered && at > bottom && keys[at - 1] < own {
                        (stack[at], keys[at]) = (stack[at - 1], keys[at - 1]);
                        at -= 1;
                    }
                    (stack[at], keys[at]) = (link.child + k as u32, own);
                    len += 1;
                }
            }
        }
    }

    fn overlapping(&self, slots: Option<(usize, usize)>, aabb: Aabb<T, D>, mut visit: impl FnMut(usize)) {
        let limit = if aabb.is_empty() { -T::ONE } else { T::ZERO };
        // The second test is for a query that is infinite, which would meet an empty box.
        let key = |own: Aabb<T, D>| if own.meets(aabb) & (own.min[0] <= own.max[0]) { T::ZERO } else { T::INFINITY };
        self.search(slots, false, limit, key, |slot, _| {
            visit(self.item(slot));
            limit
        });
    }

    /// In a kernel, calls `visit` with the index of each box that overlaps or touches `aabb`.
    pub fn for_each_overlapping(&self, aabb: Aabb<T, D>, visit: impl FnMut(usize)) {
        self.overlapping(None, aabb, visit);
    }

    /// In a kernel, calls `visit` with the index of each box that is at most `radius` away from `centre`.
    pub fn for_each_in_sphere(&self, centre: Vector<T, D>, radius: T, mut visit: impl FnMut(usize)) {
        let limit = Self::sphere_limit(centre, radius);
        self.search(
            None,
            false,
            limit,
            |own| distance_squared(own, centre, None),
            |slot, _| {
                visit(self.item(slot));
                limit
            },
        );
    }

    /// Returns the limit of a search whose keys are squares of distances. A query that has a NaN finds nothing.
    pub(in crate::geometry) fn sphere_limit(centre: Vector<T, D>, radius: T) -> T {
        if centre.is_finite() && radius >= T::ZERO { (radius * radius).min(T::MAX) } else { -T::ONE }
    }

    /// Returns the limit of a search whose keys are places along a ray.
    pub(in crate::geometry) fn ray_limit(origin: Vector<T, D>, direction: Vector<T, D>, reach: T) -> T {
        if origin.is_finite() && direction.is_finite() { reach } else { -T::ONE }
    }

    fn search_ray(
        &self,
        origin: Vector<T, D>,
        direction: Vector<T, D>,
        reach: T,
        is_ordered: bool,
        visit: impl FnMut(usize, T) -> T,
    ) {
        let limit = Self::ray_limit(origin, direction, reach);
        let inverse = reciprocals(direction);
        self.search(None, is_ordered, limit, |own| ray_entry(own, origin, inverse), visit);
    }

    /// In a kernel, calls `visit` with the index of each box that has a point `origin + t * direction`, for a `t` from 0 to
    /// `reach`. It also takes a box that the ray misses by no more than rounding.
    pub fn for_each_on_ray(
        &self,
        origin: Vector<T, D>,
        direction: Vector<T, D>,
        reach: T,
        mut visit: impl FnMut(usize),
    ) {
        self.search_ray(origin, direction, reach, false, |slot, _| {
            visit(self.item(slot));
            reach.min(T::MAX)
        });
    }

    /// In a kernel, returns the index of the first shape that a ray hits within `reach`, and where it does.
    ///
    /// `hit` takes the index of a box, and returns the `t` at which the ray hits the shape in that box, if it does. It is not
    /// called for the boxes that lie behind a hit.
    pub fn first_on_ray(
        &self,
        origin: Vector<T, D>,
        direction: Vector<T, D>,
        reach: T,
        hit: impl Fn(usize) -> Option<T>,
    ) -> Option<(usize, T)> {
        let mut limit = detach(reach.min(T::MAX));
        let mut first = None;
        self.search_ray(origin, direction, reach, true, |slot, _| {
            if let Some(t) = detach(hit(self.item(slot)))
                && t >= T::ZERO
                && t <= limit
            {
                (first, limit) = (Some(self.item(slot)), just_below(t));
            }
            limit
        });
        // Only this call has a derivative.
        first.and_then(|item| hit(item).map(|t| (item, t)))
    }

    /// In a kernel, returns the index of the shape that is nearest to `point` and within `reach`, and its distance.
    ///
    /// `distance` takes the index of a box, and returns how far the shape in that box is from `point`.
    pub fn nearest(&self, point: Vector<T, D>, reach: T, distance: impl Fn(usize) -> T) -> Option<(usize, T)> {
        let mut limit = detach(Self::sphere_limit(point, reach));
        let mut nearest = None;
        self.search(
            None,
            true,
            limit,
            |own| distance_squared(own, point, None),
            |slot, _| {
                let own = detach(distance(self.item(slot)));
                if own * own <= limit {
                    (nearest, limit) = (Some(self.item(slot)), just_below(own * own));
                }
                limit
            },
        );
        nearest.map(|item| (item, distance(item)))
    }

    /// In a kernel, calls `visit` with the indices of some pairs of boxes that overlap or touch, the lower index first. A
    /// loop of `k` over the number of boxes meets each such pair once.
    #[track_caller]
    pub fn for_each_pair(&self, k: usize, mut visit: impl FnMut(usize, usize)) {
        let len = self.shape[0].len;
        assert!(k < len, "box {k} is out of bounds for a `Bvh` of {len} boxes");
        let own = self.item(k);
        self.overlapping(Some((k + 1, len)), self.child(k / WIDTH, k % WIDTH), |other| {
            visit(own.min(other), own.max(other))
        });
    }

    /// Lists the pairs of boxes that overlap or touch at the front of `pairs`, and leaves their number in `count[0]`. Their
    /// order is the same on every run and every device. It is a fault if they do not fit.
    #[kernel]
    #[track_caller]
    pub fn find_pairs(&mut self, pairs: &mut Array<[u32; 2]>, count: &mut Array<usize>) {
        let len = self.shape[0].len;
        let mut total = 0;
        for k in 0..len {
            let mut own = 0;
            self.for_each_pair(k, |_, _| own += 1);
            self.sorter.counts[k] = own;
            total += own as usize;
        }
        let room = pairs.len().min(u32::MAX as usize);
        assert!(total <= room, "`Bvh::find_pairs` has found {total} pairs, but `pairs` has room for {room}");
        self.sorter.scan.run(len, None, &mut self.sorter.counts, false);
        // The counts give each pair a place of its own.
        #[independent]
        for k in 0..len {
            let mut place = self.sorter.counts[k] as usize;
            self.for_each_pair(k, |first, second| {
                pairs[place] = [first as u32, second as u32];
                place += 1;
            });
        }
        count[0] = total;
    }
}
