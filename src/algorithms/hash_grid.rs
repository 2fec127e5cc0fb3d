//! Neighbour search.
//!
//! Points are sorted by the bucket of their cell. Only the row of a cell, its y and z, is hashed, and
//! its x is added, so the cells of a row are one run of points. A search reads that run for each row
//! in reach, and takes only the points that are of that row. So collisions cost time, and no more.

use super::sort::Scratch;
use super::{require, scan};
use crate::Result;
use crate::prelude::*;

/// Finds the points near a place, inside a kernel. Space is unbounded, and cells take no memory.
///
/// [`HashGrid::build`] takes a copy of the points, on the device. A kernel then takes `&HashGrid`,
/// and calls [`HashGrid::for_each_within`]. It holds about 36 bytes for each point of its capacity.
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
    /// One element. It is on the device so that it changes only when the arrays do.
    cells: Array<Cells>,
    /// The points in the order of their buckets, and their indices.
    points: Array<Vec3>,
    indices: Array<u32>,
    /// Where the points of each bucket start, and where the last end.
    starts: Array<u32>,
    buckets: Array<u32>,
    sort: Scratch<u32, u32>,
}

/// What the latest build was given.
#[derive(Clone, Copy, Debug, KernelValue)]
struct Cells {
    len: usize,
    /// One over the size of a cell.
    scale: f32,
    /// One less than the number of buckets, which is a power of two.
    mask: u32,
}

#[func]
impl Cells {
    /// It never falls as `coordinate` grows, which is all that a search relies on.
    fn along(self, coordinate: f32) -> i32 {
        (coordinate * self.scale).floor() as i32
    }

    fn bucket(self, x: i32, y: i32, z: i32) -> u32 {
        let row = (y as u32).wrapping_mul(0x9E37_79B1).wrapping_add((z as u32).wrapping_mul(0x85EB_CA77));
        let row = (row ^ row >> 15).wrapping_mul(0xC2B2_AE3D);
        (row ^ row >> 16).wrapping_add(x as u32) & self.mask
    }

    /// The first cell along an axis that is within `reach` of `centre`, and how many there are.
    fn span(self, centre: f32, reach: f32) -> (i32, usize) {
        let (first, last) = (self.along(centre - reach), self.along(centre + reach));
        (first, last.abs_diff(first) as usize + 1)
    }
}

impl HashGrid {
    /// An empty grid, with room for `capacity` points.
    ///
    /// # Errors
    /// If `capacity` is 2<sup>32</sup> or more, or the device has too little memory.
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        Ok(Self {
            sort: Scratch::new("HashGrid", device, capacity)?,
            cells: Array::zeros(device, [1])?,
            points: Array::zeros(device, [capacity])?,
            indices: Array::zeros(device, [capacity])?,
            starts: Array::zeros(device, [capacity.next_power_of_two() + 1])?,
            buckets: Array::zeros(device, [capacity])?,
        })
    }

    /// The most points that it can hold.
    pub fn capacity(&self) -> usize {
        self.points.len()
    }

    /// Replaces its points. A search is quickest when `cell_size` is about its radius, and is right
    /// for any.
    ///
    /// # Errors
    /// If there are more points than its capacity, `cell_size` is not a positive number, or `points`
    /// is on another device.
    pub fn build(&mut self, on: &impl Launcher, points: &Array<Vec3>, cell_size: f32) -> Result<()> {
        let (name, len) = ("HashGrid::build", points.len());
        self.sort.admit(name, "points", len)?;
        require(cell_size > 0.0 && cell_size.is_normal(), || {
            format!("`{name}` needs a `cell_size` that is positive, finite and not denormal, but it is {cell_size:?}")
        })?;
        let buckets = len.next_power_of_two();
        let cells = Cells { len, scale: cell_size.recip(), mask: (buckets - 1) as u32 };
        find_buckets(on, cells, points, &mut self.buckets, &mut self.indices, &mut self.starts)?;
        scan::offsets(on, &mut self.starts, buckets + 1, &mut self.sort.totals)?;
        self.sort.sort(on, &mut self.buckets, &mut self.indices, len, buckets.ilog2())?;
        gather_points(on, cells, points, &self.indices, &mut self.points, &mut self.cells)
    }
}

#[func]
impl HashGrid {
    /// In a kernel, calls `visit` with the index and the position of each point whose distance from
    /// `centre` is at most `radius`, once each. A point that lies at `centre` is one of them.
    ///
    /// The order depends only on the points, the cell size and the arguments, so it is the same on
    /// every run and every device. A point with a NaN is never found.
    pub fn for_each_within(&self, centre: Vec3, radius: f32, mut visit: impl FnMut(usize, Vec3)) {
        let cells = self.cells[0];
        // This covers whatever the rounding of a squared distance lets through, underflow included.
        let reach = radius * (1.0 + 8.0 * f32::EPSILON) + 1e-18;
        let ((x, nx), (y, ny), (z, nz)) =
            (cells.span(centre.x, reach), cells.span(centre.y, reach), cells.span(centre.z, reach));
        // With more rows than points, it is quicker to read the points once.
        let by_rows = ny.saturating_mul(nz) <= cells.len && reach.is_finite();
        let rows = if by_rows { ny * nz } else { 1 };
        let (mut row_y, mut row_z) = (y, z);
        for _ in 0..if radius >= 0.0 && cells.len > 0 { rows } else { 0 } {
            let (mut start, mut count) = (0, cells.len);
            if by_rows && nx <= cells.mask as usize {
                let first = cells.bucket(x, row_y, row_z) as usize;
                let last = (first + nx - 1) & cells.mask as usize;
                start = self.starts[first] as usize;
                count = self.starts[last + 1] as usize + if last < first { cells.len } else { 0 } - start;
            }
            for k in start..start + count {
                let k = if k < cells.len { k } else { k - cells.len };
                let point = self.points[k];
                if point.distance_squared(centre) <= radius * radius
                    && (!by_rows || (cells.along(point.y) == row_y && cells.along(point.z) == row_z))
                {
                    visit(self.indices[k] as usize, point);
                }
            }
            let row_ends = row_y.abs_diff(y) as usize + 1 == ny;
            (row_y, row_z) = if row_ends { (y, row_z.wrapping_add(1)) } else { (row_y.wrapping_add(1), row_z) };
        }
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
        let point = points[i];
        let bucket = cells.bucket(cells.along(point.x), cells.along(point.y), cells.along(point.z));
        (buckets[i], indices[i]) = (bucket, i as u32);
        counts[bucket as usize] += 1;
    }
}

#[kernel]
fn gather_points(
    cells: Cells,
    points: &Array<Vec3>,
    indices: &Array<u32>,
    sorted: &mut Array<Vec3>,
    kept: &mut Array<Cells>,
) {
    kept[0] = cells;
    for k in 0..points.len() {
        sorted[k] = points[indices[k] as usize];
    }
}
