//! Finds the points near a position, with a [`Bvh`] whose boxes are single points.

use quadrille_runtime::invalid_input;

use super::aabb::distance_squared;
use super::bvh::{WIDTH, just_below, level_len};
use super::{Aabb, Bvh};
use crate::Result;
use crate::autodiff::detach;
use crate::prelude::*;

/// Finds the points within a radius, or the nearest few, in `D` dimensions. The points can be in groups that do not see
/// each other, and in a periodic box.
///
/// It needs no cell size, and is quick however the points are spread. A point that is not finite is never found. The order of
/// the results is the same on every run and every device.
///
/// ```
/// use quadrille::geometry::Neighbours;
/// use quadrille::prelude::*;
///
/// #[kernel]
/// fn sum_of_offsets(neighbours: &Neighbours<f64, 2>, centre: DVec2) -> DVec2 {
///     let mut sum = DVec2::ZERO;
///     neighbours.for_each_within(centre, 2.0, |_, position| sum += position - centre);
///     sum
/// }
///
/// let device = Device::from_env()?;
/// let points = Array::from_slice(&device, [2], &[DVec2::new(9.5, 1.0), DVec2::new(5.0, 1.0)])?;
/// let mut neighbours = Neighbours::new(&device, 2)?;
/// neighbours.set_period(DVec2::splat(10.0))?;
/// neighbours.build(&device, &points)?;
/// assert_eq!(sum_of_offsets(&device, &neighbours, DVec2::ONE)?, DVec2::new(-1.5, 0.0));
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct Neighbours<T: Float = f32, const D: usize = 3> {
    tree: Bvh<T, D>,
    /// The point in each slot, as it was given.
    points: Array<Vector<T, D>>,
    /// That of the latest build, as one element.
    space: Array<Space<T, D>>,
    /// That of the next build.
    period: Vector<T, D>,
    /// Whether it has ever had a period. If not, searches need no code for one.
    #[comptime]
    is_periodic: bool,
}

#[derive(Clone, Copy, Debug, KernelValue)]
struct Space<T: Float, const D: usize> {
    /// It is infinite along an axis that does not repeat.
    period: Vector<T, D>,
    has_groups: bool,
}

/// Returns the image of `point` that lies in the period which starts at zero.
#[func(__exact)]
fn wrapped<T: Float, const D: usize>(point: Vector<T, D>, period: Option<Vector<T, D>>) -> Vector<T, D> {
    let Some(period) = period else { return point };
    let point = detach(point);
    Vector::<T, D>::from_fn(|axis| {
        let is_inside = (point[axis] >= T::ZERO && point[axis] < period[axis]) || period[axis].is_infinite();
        if is_inside { point[axis] } else { point[axis].rem_euclid(period[axis]) }
    })
}

impl<T: Float, const D: usize> Neighbours<T, D> {
    /// Returns a search with no points, and with room for `capacity`.
    ///
    /// # Errors
    /// As [`Bvh::new`].
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        let period = Vector::<T, D>::INFINITY;
        Ok(Self {
            tree: Bvh::new(device, capacity)?,
            points: Array::zeros(device, [capacity])?,
            space: Array::full(device, [1], Space { period, has_groups: false })?,
            period,
            is_periodic: false,
        })
    }

    /// Returns the most points that it can hold.
    pub fn capacity(&self) -> usize {
        self.tree.capacity()
    }

    /// Makes space repeat with this period along each axis, from the next build on. An axis whose period is infinite does
    /// not repeat. Points need not lie in any one period, and a search finds only the nearest image of each.
    ///
    /// # Errors
    /// If a period is not positive.
    pub fn set_period(&mut self, period: Vector<T, D>) -> Result<()> {
        if !period.cmpgt(Vector::<T, D>::ZERO).all() {
            return Err(invalid_input(format!("a period must be positive or infinite, but it is {period}")));
        }
        (self.period, self.is_periodic) = (period, true);
        Ok(())
    }
}

#[func]
impl<T: Float, const D: usize> Neighbours<T, D> {
    /// Replaces its points. It is a fault if there are more than its capacity.
    #[kernel]
    #[track_caller]
    pub fn build(&mut self, points: &Array<Vector<T, D>>) {
        self.arrange(points, None);
    }

    /// Replaces its points, and puts each in a group, such as its environment. A search must then name a group, and finds only
    /// the points of that group. The groups can have any numbers, in any order.
    #[kernel]
    #[track_caller]
    pub fn build_in_groups(&mut self, points: &Array<Vector<T, D>>, groups: &Array<u32>) {
        let len = points.len();
        assert!(len == groups.len(), "`Neighbours` was given {len} `points`, but {} `groups`", groups.len());
        self.arrange(points, Some(groups));
    }

    #[kernel]
    #[track_caller]
    fn arrange(&mut self, points: &Array<Vector<T, D>>, groups: Option<&Array<u32>>) {
        let len = points.len();
        let capacity = self.points.len();
        assert!(len <= capacity, "`Neighbours` was given {len} `points`, but has a capacity of {capacity}");
        self.space[0] = Space { period: self.period, has_groups: groups.is_some() };
        for i in 0..len {
            self.tree.place(i, wrapped(points[i], self.is_periodic.then_some(self.period)));
        }
        self.tree.arrange(len, groups);
        self.refit(points);
    }

    /// Moves its points, which is much quicker than a build. They keep their groups. The results stay right however far they
    /// move, but searches slow down once the points have other neighbours. It is a fault if their number has changed.
    #[kernel]
    #[track_caller]
    pub fn refit(&mut self, points: &Array<Vector<T, D>>) {
        let len = points.len();
        let built = self.tree.shape[0].len;
        assert!(len == built, "`Neighbours::refit` was given {len} `points`, but the tree was built with {built}");
        for slot in 0..len {
            self.points[slot] = points[self.tree.item(slot)];
        }
        for [node, k] in ndrange([level_len(len, 0), WIDTH]) {
            let slot = node * WIDTH + k;
            let point = if slot < len { wrapped(self.points[slot], self.built_period()) } else { Vector::<T, D>::NAN };
            self.tree.set(node, k, if point.is_finite() { Aabb::new(point, point) } else { Aabb::EMPTY });
        }
        self.tree.fit(len);
    }

    fn built_period(&self) -> Option<Vector<T, D>> {
        if self.is_periodic { Some(self.space[0].period) } else { None }
    }

    /// Returns the slots of a group, or `None` for all of them.
    #[track_caller]
    fn slots(&self, group: Option<u32>) -> Option<(usize, usize)> {
        let len = self.tree.shape[0].len;
        let has_groups = self.space[0].has_groups;
        let Some(group) = group else {
            assert!(!has_groups, "these `Neighbours` were built in groups, so a search must name its group");
            return None;
        };
        assert!(has_groups || len == 0, "a search names a group, but these `Neighbours` were built without groups");
        let groups = &self.tree.sorter.keys[..len];
        Some((groups.partition_point(|&own| own < group), groups.partition_point(|&own| own <= group)))
    }

    /// Returns the image of the point in a slot that is nearest to `centre`.
    fn image(&self, slot: usize, centre: Vector<T, D>) -> Vector<T, D> {
        let point = self.points[slot];
        let Some(period) = self.built_period() else { return point };
        Vector::<T, D>::from_fn(|axis| {
            let turns = ((point[axis] - centre[axis]) / period[axis]).round_ties_even();
            if turns == T::ZERO { point[axis] } else { point[axis] - turns * period[axis] }
        })
    }

    #[track_caller]
    fn within(&self, group: Option<u32>, centre: Vector<T, D>, radius: T, mut visit: impl FnMut(usize, Vector<T, D>)) {
        let period = self.built_period();
        let from = wrapped(centre, period);
        let limit = Bvh::<T, D>::sphere_limit(centre, radius);
        self.tree.search(
            self.slots(group),
            false,
            limit,
            |own| distance_squared(own, from, period),
            |slot, _| {
                visit(self.tree.item(slot), self.image(slot, centre));
                limit
            },
        );
    }

    /// In a kernel, calls `visit` with the index and the position of each point that is at most `radius` away from `centre`,
    /// once each. A point that lies at `centre` is one of them. In a periodic box, the position is that of the nearest image.
    #[track_caller]
    pub fn for_each_within(&self, centre: Vector<T, D>, radius: T, visit: impl FnMut(usize, Vector<T, D>)) {
        self.within(None, centre, radius, visit);
    }

    /// Does what [`for_each_within`](Self::for_each_within) does, among the points of one group.
    #[track_caller]
    pub fn for_each_within_group(
        &self,
        group: u32,
        centre: Vector<T, D>,
        radius: T,
        visit: impl FnMut(usize, Vector<T, D>),
    ) {
        self.within(Some(group), centre, radius, visit);
    }

    #[track_caller]
    fn nearest_of(&self, group: Option<u32>, centre: Vector<T, D>, reach: T, found: &mut [(usize, T)]) -> usize {
        let period = self.built_period();
        let from = wrapped(centre, period);
        let room = found.len();
        let limit = if room == 0 { -T::ONE } else { Bvh::<T, D>::sphere_limit(centre, reach) };
        let mut len = 0;
        // Until the search ends, `found` has slots and squares of distances.
        self.tree.search(
            self.slots(group),
            true,
            limit,
            |own| distance_squared(own, from, period),
            |slot, key| {
                let mut at = len.min(room - 1);
                while at > 0 && found[at - 1].1 > key {
                    found[at] = found[at - 1];
                    at -= 1;
                }
                found[at] = (slot, key);
                len = room.min(len + 1);
                if len == room { just_below(found[room - 1].1) } else { limit }
            },
        );
        for k in 0..len {
            let slot = found[k].0;
            found[k] = (self.tree.item(slot), self.image(slot, centre).distance(centre));
        }
        len
    }

    /// In a kernel, fills `found` with the points that are nearest to `centre` and within `reach`, and returns their number.
    /// Each is its index and its distance, and the nearest comes first. A point that lies at `centre` is one of them.
    #[track_caller]
    pub fn nearest(&self, centre: Vector<T, D>, reach: T, found: &mut [(usize, T)]) -> usize {
        self.nearest_of(None, centre, reach, found)
    }

    /// Does what [`nearest`](Self::nearest) does, among the points of one group.
    #[track_caller]
    pub fn nearest_in_group(&self, group: u32, centre: Vector<T, D>, reach: T, found: &mut [(usize, T)]) -> usize {
        self.nearest_of(Some(group), centre, reach, found)
    }

    /// In a kernel, returns the index of the `k`th point in an order that keeps neighbours together. A loop that searches
    /// around the points is quicker if it takes them in this order.
    #[track_caller]
    pub fn sorted_index(&self, k: usize) -> usize {
        let len = self.tree.shape[0].len;
        assert!(k < len, "point {k} is out of bounds for `Neighbours` of {len} points");
        self.tree.item(k)
    }
}
