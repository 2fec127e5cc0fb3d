//! Finds the points near a position, with a hash grid.
//!
//! Points are sorted by the bucket of their cell, so the cells of a row are one run of points. A search reads that run
//! for each row in reach, and takes only the points that belong to that row. So a collision in the hash costs time, but
//! never changes the result. A search whose rows would cost more than all the points reads every point instead.

mod cells;

use self::cells::{Cells, Reach, STREAMING_GAIN};
use super::sort::Scratch;
use super::{Scan, require};
use crate::compiler::Compiler;
use crate::prelude::*;
use crate::{Layout, Result};

/// The points that a search tests at once. A CPU tests them as vectors, and mispredicts no branch for each.
const BATCH: usize = u32::BITS as usize;
/// The batches that a CPU tests before it visits any point.
const BATCHES: usize = 16;
/// A CPU tests this many points at a time, even past the end of a run, so that its vectors need no remainder.
const GROUP: usize = 16;
/// A search of at most this many rows reads them without first adding up their points.
const FEW_ROWS: usize = 16;

/// Finds the points near a place, inside a kernel. Space is unbounded, and cells take no memory.
///
/// [`HashGrid::build`] takes a copy of the points, on the device. A kernel then takes `&HashGrid`,
/// and calls [`HashGrid::for_each_within`]. It holds about 44 bytes for each point of its capacity.
///
/// ```
/// use quadrille::algorithms::HashGrid;
/// use quadrille::prelude::*;
///
/// #[kernel]
/// fn count_neighbours(grid: &HashGrid, points: &Array<Vec3>, radius: f32, counts: &mut Array<u32>) {
///     for i in 0..points.len() {
///         let mut count = 0;
///         grid.for_each_within(points[i], radius, |j, _| count += (j != i) as u32);
///         counts[i] = count;
///     }
/// }
///
/// let device = Device::from_env()?;
/// let points = Array::from_fn(&device, [4], |[i]| Vec3::new(i as f32 - 2.0, 0.0, 0.0))?;
/// let (mut grid, mut counts) = (HashGrid::new(&device, 4)?, Array::zeros(&device, [4])?);
/// grid.build(&device, &points, 1.5)?;
/// count_neighbours(&device, &grid, &points, 1.5, &mut counts)?;
/// assert_eq!(counts.to_vec()?, [1, 2, 2, 1]);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct HashGrid {
    /// The parameters of the latest build, as one element. They are on the device so that they change only when the
    /// arrays do.
    cells: Array<Cells>,
    /// The points in the order of their buckets, and their indices. The points are planar, to be read as vectors, and
    /// have room for a [`GROUP`] after the last.
    points: Array<Point>,
    indices: Array<u32>,
    /// Where the points of each bucket start, and where the last end.
    starts: Array<u32>,
    buckets: Array<u32>,
    sort: Scratch<u32, u32>,
    scan: Scan<u32>,
}

/// A point, with the y and the z of its cell.
#[derive(Clone, Copy, Debug, KernelValue)]
struct Point {
    position: Vec3,
    row: [i32; 2],
}

/// The points within a radius of a centre.
#[derive(Clone, Copy, KernelValue)]
struct Ball {
    centre: Vec3,
    /// A power of two that brings the radius to where its square neither overflows nor underflows.
    scale: f32,
    scaled_radius_squared: f32,
}

#[func(__exact)]
fn ball(centre: Vec3, radius: f32) -> Ball {
    const LARGE: f32 = (1u64 << 40) as f32;
    const SHRINK: f32 = 1.0 / (1u128 << 80) as f32;
    const GROW: f32 = (1u128 << 100) as f32;
    let scale = if radius > LARGE {
        SHRINK
    } else if radius < 1.0 / LARGE {
        GROW
    } else {
        1.0
    };
    Ball { centre, scale, scaled_radius_squared: (radius * scale) * (radius * scale) }
}

#[func(__exact)]
fn contains(ball: Ball, point: Vec3) -> bool {
    ((point - ball.centre) * ball.scale).length_squared() <= ball.scaled_radius_squared
}

impl HashGrid {
    /// Returns an empty grid, with room for `capacity` points.
    ///
    /// # Errors
    /// If `capacity` is 2<sup>32</sup> or more, or the device has too little memory.
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        Ok(Self {
            sort: Scratch::new("HashGrid", device, capacity)?,
            scan: Scan::with_capacity(device, capacity.next_power_of_two() + 1)?,
            cells: Array::full(device, [1], Cells::new(0, 1.0))?,
            points: Array::zeros_with_layout(device, [capacity + GROUP], Layout::row_major().planar())?,
            indices: Array::zeros(device, [capacity])?,
            starts: Array::zeros(device, [capacity.next_power_of_two() + 1])?,
            buckets: Array::zeros(device, [capacity])?,
        })
    }

    /// Returns the most points that it can hold.
    pub fn capacity(&self) -> usize {
        self.indices.len()
    }

    /// Replaces its points. A search is quickest when `cell_size` is about its radius, and is right
    /// for any.
    ///
    /// # Errors
    /// If there are more points than its capacity, `cell_size` is not a positive number, or `points`
    /// is on another device.
    pub fn build(&mut self, on: &impl Launcher, points: &Array<Vec3>, cell_size: f32) -> Result<()> {
        let name = "HashGrid::build";
        let len = points.len();
        self.sort.admit(name, "points", len)?;
        require(cell_size > 0.0 && cell_size.is_normal(), || {
            format!("`{name}` needs a `cell_size` that is positive, finite and not denormal, but it is {cell_size:?}")
        })?;
        let buckets = len.next_power_of_two();
        let cells = Cells::new(len, cell_size);
        find_buckets(on, cells, points, &mut self.buckets, &mut self.indices, &mut self.starts)?;
        self.scan.run(on, buckets + 1, None, &mut self.starts, false)?;
        self.sort.sort(on, &mut self.buckets, &mut self.indices, len, buckets.ilog2())?;
        gather_points(on, cells, points, &self.indices, &mut self.points, &mut self.cells)
    }
}

/// The same method as a kernel calls it.
#[func(__shadows_only)]
impl HashGrid {
    #[kernel]
    #[track_caller]
    pub fn build(&mut self, points: &Array<Vec3>, cell_size: f32) {
        let len = points.len();
        let capacity = self.indices.len();
        assert!(len <= capacity, "`HashGrid::build` was given {len} `points`, but has a capacity of {capacity}");
        assert!(
            cell_size > 0.0 && cell_size.is_normal(),
            "`HashGrid::build` needs a `cell_size` that is positive, finite and not denormal, but it is {cell_size:?}"
        );
        let buckets = len.next_power_of_two();
        let cells = Cells::new(len, cell_size);
        find_buckets(cells, points, &mut self.buckets, &mut self.indices, &mut self.starts);
        self.scan.run(buckets + 1, None, &mut self.starts, false);
        self.sort.sort(&mut self.buckets, &mut self.indices, len, buckets.ilog2());
        gather_points(cells, points, &self.indices, &mut self.points, &mut self.cells);
    }
}

#[func]
impl HashGrid {
    /// In a kernel, calls `visit` with the index and the position of each point whose distance from
    /// `centre` is at most `radius`, once each. A point that lies at `centre` is one of them.
    ///
    /// The order depends only on the points, the cell size and the arguments, so it is the same on
    /// every run and every device. A point with a NaN is never found, and an infinite point only by an infinite radius.
    pub fn for_each_within(&self, centre: Vec3, radius: f32, mut visit: impl FnMut(usize, Vec3)) {
        let cells = self.cells[0];
        let ball = ball(centre, radius);
        let reach = cells.reach(centre, radius);
        let is_bounded = centre.is_finite() && radius.is_finite() && radius >= 0.0;
        let by_rows = is_bounded && self.rows_pay(cells, reach);
        let can_find = is_bounded || radius == f32::INFINITY && !centre.is_nan();
        // Without rows, all the points are one run.
        let mut runs = if by_rows { reach.row_count() } else { can_find as usize };
        let mut row = reach.first_row();
        let mut next_row = row;
        let (mut next, mut end) = (0, 0);
        // A CPU tests several batches before it visits any point, so that it mispredicts the end of only one loop.
        let room = if Compiler::is_gpu() { 1 } else { BATCHES };
        while runs > 0 || next < end {
            // The first point and the hits of each batch that has any.
            let mut batches = LocalArray::full([room], (0u32, 0u32));
            let mut len = 0;
            let mut total = 0;
            while len < room && (runs > 0 || next < end) {
                if next >= end {
                    row = next_row;
                    (next, end) = if by_rows { self.run_of(cells, reach, row) } else { (0, cells.len) };
                    next_row = reach.row_after(row);
                    runs -= 1;
                }
                let first = if next < cells.len { next } else { next - cells.len };
                let count = BATCH.min(end - next).min(cells.len - first);
                let hits = self.hits(ball, by_rows.then_some(row), first, count);
                batches[len.min(room - 1)] = (first as u32, hits);
                len += (hits != 0) as usize;
                total += hits.count_ones();
                next += count;
            }
            let mut batch = 0;
            for _ in 0..total {
                let (first, hits) = &mut batches[batch.min(room - 1)];
                let k = *first as usize + hits.trailing_zeros() as usize;
                *hits &= *hits - 1;
                batch += (*hits == 0) as usize;
                visit(self.indices[k] as usize, self.points[k].position);
            }
        }
    }

    /// Returns a bit for each of `count` points from `first` on. It is set if `ball` contains the point, and the point
    /// is in the `row`, if that is given.
    fn hits(&self, ball: Ball, row: Option<[i32; 2]>, first: usize, count: usize) -> u32 {
        let hit = |k: usize| {
            let point = self.points[k];
            (contains(ball, point.position) & (row.is_none() | (point.row == row.unwrap_or_default()))) as u32
        };
        let mut hits = 0;
        if Compiler::is_gpu() {
            for k in 0..count {
                hits += hit(first + k) << k as u32;
            }
            return hits;
        }
        for group in 0..count.div_ceil(GROUP) {
            let mut own = 0;
            for k in 0..GROUP {
                own += hit(first + group * GROUP + k) << k as u32;
            }
            hits += own << (group * GROUP) as u32;
        }
        hits & ((1u64 << count as u32) - 1) as u32
    }

    /// Returns whether reading the rows in `reach` is quicker than reading every point.
    fn rows_pay(&self, cells: Cells, reach: Reach) -> bool {
        if !cells.has_few_rows(reach) || reach.row_count() <= FEW_ROWS {
            return cells.has_few_rows(reach);
        }
        let mut row = reach.first_row();
        let mut points = 0;
        for _ in 0..reach.row_count() {
            let (start, end) = self.run_of(cells, reach, row);
            points += end - start;
            row = reach.row_after(row);
        }
        points * STREAMING_GAIN <= cells.len
    }

    /// Returns where the points of a row's buckets start and end. A run that passes the last point goes on at the
    /// first.
    fn run_of(&self, cells: Cells, reach: Reach, row: [i32; 2]) -> (usize, usize) {
        let first = cells.bucket(reach.first[0], row[0], row[1]) as usize;
        let last = (first + reach.buckets - 1) & cells.mask as usize;
        (self.starts[first] as usize, self.starts[last + 1] as usize + if last < first { cells.len } else { 0 })
    }

    /// In a kernel, the index of the `k`th point in an order that keeps the points of a cell together.
    /// A loop that searches around the points is quicker if it takes them in this order.
    #[track_caller]
    pub fn sorted_index(&self, k: usize) -> usize {
        let len = self.cells[0].len;
        assert!(k < len, "point {k} is out of bounds for a `HashGrid` of {len} points");
        self.indices[k] as usize
    }
}

#[kernel]
fn find_buckets(
    cells: Cells,
    points: &Array<Vec3>,
    buckets: &mut Array<u32>,
    indices: &mut Array<u32>,
    counts: &mut Array<u32>,
) {
    for bucket in 0..cells.mask as usize + 2 {
        counts[bucket] = 0;
    }
    for i in 0..points.len() {
        let bucket = cells.bucket_of(points[i], i);
        (buckets[i], indices[i]) = (bucket, i as u32);
        counts[bucket as usize] += 1;
    }
}

#[kernel]
fn gather_points(
    cells: Cells,
    points: &Array<Vec3>,
    indices: &Array<u32>,
    sorted: &mut Array<Point>,
    kept: &mut Array<Cells>,
) {
    kept[0] = cells;
    for k in 0..points.len() {
        let position = points[indices[k] as usize];
        sorted[k] = Point { position, row: [cells.along(position.y), cells.along(position.z)] };
    }
}
