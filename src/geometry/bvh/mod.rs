//! A bounding volume hierarchy in which each node has the boxes of [`WIDTH`] children.
//!
//! The items are put in an order that keeps neighbours together, and an item's position in that order is its *slot*. Each
//! node of the lowest level has the boxes of 8 slots in a row, and each node above has those of 8 nodes in a row. So the
//! depth depends only on the number of items, and a search needs a stack of a fixed size. A CPU tests the boxes of a node as
//! one vector.
//!
//! `order.rs` finds the order, this file fits the boxes, and `search.rs` has the queries.

mod order;
mod search;

use quadrille_runtime::invalid_input;

use self::order::Sorter;
pub(super) use self::search::{STACK, just_below};
use super::Aabb;
use crate::Result;
use crate::autodiff::detach;
use crate::prelude::*;

pub(super) const WIDTH: usize = 1 << WIDTH_BITS;
const WIDTH_BITS: u32 = 3;
/// The most items. A search marks a slot by the next bit.
const MOST_ITEMS: usize = (1 << 30) - 1;

/// A tree over boxes, which finds those that a box, a sphere or a ray touches. It is a bounding volume hierarchy.
///
/// It is balanced for any boxes, so no search can run out of stack. The order in which a search visits the boxes is the
/// same on every run and every device. An empty box is never found.
///
/// ```
/// use quadrille::geometry::{Aabb, Bvh};
/// use quadrille::prelude::*;
///
/// #[kernel]
/// fn count_near(bvh: &Bvh, centre: Vec3) -> u32 {
///     let mut count = 0;
///     bvh.for_each_in_sphere(centre, 1.0, |_| count += 1);
///     count
/// }
///
/// let device = Device::from_env()?;
/// let boxes = Array::from_fn(&device, [10], |[i]| Aabb::around(Vec3::X * i as f32, 0.25))?;
/// let mut bvh = Bvh::new(&device, 10)?;
/// bvh.build(&device, &boxes)?;
/// assert_eq!(count_near(&device, &bvh, Vec3::X * 4.0)?, 3);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct Bvh<T: Float = f32, const D: usize = 3> {
    /// That of the latest build, as one element. It is on the device so that it changes only when the nodes do.
    pub(super) shape: Array<Shape>,
    /// The levels one after another, from the lowest. The root is the last.
    nodes: Array<Node<T, D>>,
    /// Those of the nodes above the lowest level.
    pub(super) links: Array<Link>,
    pub(super) sorter: Sorter<T, D>,
}

/// The boxes of a node's children, by axis and then by child. A child that is missing is empty.
#[derive(Clone, Copy, Debug, KernelValue)]
struct Node<T: Float, const D: usize> {
    low: [[T; WIDTH]; D],
    high: [[T; WIDTH]; D],
}

/// What a node's children are.
#[derive(Clone, Copy, Debug, KernelValue)]
pub(super) struct Link {
    /// The number of the first, as a node or as a slot.
    pub child: u32,
    /// The first slot below the node.
    slot: u32,
    /// Each child has `1 << shift` slots.
    shift: u32,
}

#[derive(Clone, Copy, Debug, KernelValue)]
pub(super) struct Shape {
    pub len: usize,
    /// The nodes of the lowest level.
    pub leaves: usize,
    pub root: usize,
}

/// Returns the bits that tell `len` slots apart.
#[func]
fn slot_bits(len: usize) -> u32 {
    usize::BITS - len.saturating_sub(1).leading_zeros()
}

#[func]
pub(super) fn level_count(len: usize) -> u32 {
    slot_bits(len).div_ceil(WIDTH_BITS).max(1)
}

/// Returns the number of nodes on a level, counted from the lowest.
#[func]
pub(super) fn level_len(len: usize, level: u32) -> usize {
    (len.saturating_sub(1) >> (WIDTH_BITS * (level + 1))) + 1
}

#[func]
pub(super) fn level_start(len: usize, level: u32) -> usize {
    (0..level).map(|below| level_len(len, below)).sum()
}

impl<T: Float, const D: usize> Bvh<T, D> {
    /// Returns an empty tree, with room for `capacity` boxes.
    ///
    /// # Errors
    /// If `capacity` is 2<sup>30</sup> or more, or the device has too little memory.
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        if capacity > MOST_ITEMS {
            return Err(invalid_input(format!("a tree has a capacity of at most {MOST_ITEMS}, not {capacity}")));
        }
        let nodes = level_start(capacity, level_count(capacity));
        let empty = Node { low: [[T::INFINITY; WIDTH]; D], high: [[T::NEG_INFINITY; WIDTH]; D] };
        Ok(Self {
            sorter: Sorter::new(device, capacity)?,
            shape: Array::full(device, [1], Shape { len: 0, leaves: 1, root: 0 })?,
            nodes: Array::full(device, [nodes], empty)?,
            links: Array::zeros(device, [nodes - level_len(capacity, 0)])?,
        })
    }

    /// Returns the most boxes that it can hold.
    pub fn capacity(&self) -> usize {
        self.sorter.items.len()
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }
}

#[func]
impl<T: Float, const D: usize> Bvh<T, D> {
    /// Replaces its boxes. It is a fault if there are more than its capacity.
    #[kernel]
    #[track_caller]
    pub fn build(&mut self, boxes: &Array<Aabb<T, D>>) {
        let len = boxes.len();
        let capacity = self.sorter.items.len();
        assert!(len <= capacity, "`Bvh::build` was given {len} `boxes`, but has a capacity of {capacity}");
        for i in 0..len {
            self.place(i, boxes[i].centre());
        }
        self.arrange(len, None);
        self.refit(boxes);
    }

    /// Moves its boxes, which is several times as quick as a build. The results stay right however far they move, but
    /// searches slow down once the boxes have other neighbours. It is a fault if their number has changed.
    #[kernel]
    #[track_caller]
    pub fn refit(&mut self, boxes: &Array<Aabb<T, D>>) {
        let len = boxes.len();
        let built = self.shape[0].len;
        assert!(len == built, "`Bvh::refit` was given {len} `boxes`, but the tree was built with {built}");
        for [node, k] in ndrange([level_len(len, 0), WIDTH]) {
            let slot = node * WIDTH + k;
            self.set(node, k, if slot < len { boxes[self.item(slot)] } else { Aabb::EMPTY });
        }
        self.fit(len);
    }

    /// Notes where item `i` is, for [`arrange`](Self::arrange).
    pub(super) fn place(&mut self, i: usize, centre: Vector<T, D>) {
        self.sorter.centres[i] = detach(centre).map(|x| if x.is_nan() { T::INFINITY } else { x });
    }

    /// Gives slots to `len` items that have been placed. The items of each group get slots in a row.
    #[kernel]
    pub(super) fn arrange(&mut self, len: usize, groups: Option<&Array<u32>>) {
        self.sorter.run(len, groups);
        self.shape[0] = Shape { len, leaves: level_len(len, 0), root: level_start(len, level_count(len)) - 1 };
    }

    /// Sets the box of child `k` of a node.
    pub(super) fn set(&mut self, node: usize, k: usize, aabb: Aabb<T, D>) {
        let Aabb { min, max } = if aabb.is_empty() { Aabb::EMPTY } else { detach(aabb) };
        #[unroll]
        for axis in 0..D {
            self.nodes[node].low[axis][k] = min[axis];
            self.nodes[node].high[axis][k] = max[axis];
        }
    }

    pub(super) fn child(&self, node: usize, k: usize) -> Aabb<T, D> {
        let own = &self.nodes[node];
        Aabb {
            min: Vector::<T, D>::from_fn(|axis| own.low[axis][k]),
            max: Vector::<T, D>::from_fn(|axis| own.high[axis][k]),
        }
    }

    /// Returns the box around all of a node's children.
    pub(super) fn bounds_of(&self, node: usize) -> Aabb<T, D> {
        (0..WIDTH).fold(Aabb::EMPTY, |all: Aabb<T, D>, k| all.union(self.child(node, k)))
    }

    pub(super) fn item(&self, slot: usize) -> usize {
        self.sorter.items[slot] as usize
    }

    /// Fits the upper levels to the lowest, which has `len` items.
    #[kernel]
    pub(super) fn fit(&mut self, len: usize) {
        #[repeat]
        for level in 1..level_count(len) {
            let below = level_start(len, level - 1);
            let first = below + level_len(len, level - 1);
            // It reads one level and writes the next.
            #[independent]
            for [own, k] in ndrange([level_len(len, level), WIDTH]) {
                let child = below + own * WIDTH + k;
                self.set(first + own, k, if child < first { self.bounds_of(child) } else { Aabb::EMPTY });
                if k == 0 {
                    let shift = WIDTH_BITS * level;
                    let slot = ((own * WIDTH) << shift) as u32;
                    self.links[first + own - level_len(len, 0)] = Link { child: child as u32, slot, shift };
                }
            }
        }
    }
}
