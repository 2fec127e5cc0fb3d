//! The cells of a grid, the buckets that they fall in, and which of those a search must read.
//!
//! Only the row of a cell, its y and z, is hashed, and its x is added. So the cells of a row are one run of buckets.

use crate::autodiff::detach;
use crate::prelude::*;

/// From this many cells away from the origin, neighbouring floats are about a cell apart or more.
const FAR_CELLS: i32 = 1 << 23;
/// A row skips a bucket after about every 414 cells. This is that share of 2³², and has no pattern in its bits.
const SKIPPED: i64 = 10_368_889;
/// Finding the points of a row costs as much as reading about this many.
const ROW_COST: usize = 4;
/// Reading all the points in order is about this many times quicker for each than reading them by rows.
pub(super) const STREAMING_GAIN: usize = 4;

/// What the latest build was given.
#[derive(Clone, Copy, Debug, KernelValue)]
pub(super) struct Cells {
    pub len: usize,
    /// One over the size of a cell.
    scale: f32,
    /// The size of [`FAR_CELLS`] cells.
    far: f32,
    /// One less than the number of buckets, which is a power of two.
    pub mask: u32,
}

/// The rows of cells that a search touches.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Reach {
    /// The first cell along each axis.
    pub first: [i32; 3],
    /// The buckets of each row.
    pub buckets: usize,
    /// The rows along y, and along z.
    rows: [usize; 2],
}

#[func]
impl Reach {
    pub fn row_count(self) -> usize {
        self.rows[0].saturating_mul(self.rows[1])
    }

    /// Returns the y and the z of the first row.
    pub fn first_row(self) -> [i32; 2] {
        [self.first[1], self.first[2]]
    }

    pub fn row_after(self, row: [i32; 2]) -> [i32; 2] {
        let is_last_along_y = row[0].abs_diff(self.first[1]) as usize + 1 == self.rows[0];
        if is_last_along_y { [self.first[1], row[1] + 1] } else { [row[0] + 1, row[1]] }
    }
}

#[func]
impl Cells {
    pub fn new(len: usize, cell_size: f32) -> Self {
        let mask = (len.next_power_of_two() - 1) as u32;
        Self { len, scale: cell_size.recip(), far: cell_size * FAR_CELLS as f32, mask }
    }

    /// Returns the cell of a coordinate. It never falls as `coordinate` grows, which is all that a search relies on.
    pub fn along(self, coordinate: f32) -> i32 {
        if coordinate.abs() < self.far {
            (coordinate * self.scale).floor() as i32
        } else {
            // Each float out here is a cell of its own. Whole cells would not fit an integer, and would pile up at its
            // end.
            let [own, far] = detach([coordinate.abs(), self.far]);
            let cell = FAR_CELLS + 2 + (own.to_bits() as i32 - far.to_bits() as i32);
            if coordinate < 0.0 { -cell } else { cell }
        }
    }

    pub fn bucket(self, x: i32, y: i32, z: i32) -> u32 {
        let row = (y as u32).wrapping_mul(0x9E37_79B1).wrapping_add((z as u32).wrapping_mul(0x85EB_CA77));
        let row = (row ^ row >> 15).wrapping_mul(0xC2B2_AE3D);
        (row ^ row >> 16).wrapping_add(place_in_row(x) as u32) & self.mask
    }

    /// Returns the bucket of the point with this `index`.
    pub fn bucket_of(self, point: Vec3, index: usize) -> u32 {
        if point.is_finite() {
            self.bucket(self.along(point.x), self.along(point.y), self.along(point.z))
        } else {
            // No finite radius reaches it, so it can lie anywhere. Spread out, such points are in no search's way.
            index as u32 & self.mask
        }
    }

    /// Returns the cells that may hold a point within `radius` of `centre`.
    pub fn reach(self, centre: Vec3, radius: f32) -> Reach {
        // This covers whatever the rounding of a distance lets through.
        let reach = radius * (1.0 + 8.0 * f32::EPSILON);
        let first = [self.along(centre.x - reach), self.along(centre.y - reach), self.along(centre.z - reach)];
        let last = [self.along(centre.x + reach), self.along(centre.y + reach), self.along(centre.z + reach)];
        Reach {
            first,
            buckets: place_in_row(last[0]).abs_diff(place_in_row(first[0])) as usize + 1,
            rows: [last[1].abs_diff(first[1]) as usize + 1, last[2].abs_diff(first[2]) as usize + 1],
        }
    }

    /// Returns whether the rows in `reach` are so few and so short that reading them may be quicker than reading every
    /// point. If so, a row has fewer buckets than the table, and so has none twice.
    pub fn has_few_rows(self, reach: Reach) -> bool {
        // A bucket holds at most one point on average, whether of this row or of another.
        let row_cost = (ROW_COST + reach.buckets) * STREAMING_GAIN;
        reach.row_count().saturating_mul(row_cost) <= self.len
    }
}

/// Returns how many buckets into its row the cell `x` lies. Without the skips, points that are a power of two of cells
/// apart would share a few buckets.
#[func]
fn place_in_row(x: i32) -> i64 {
    x as i64 + ((x as i64 * SKIPPED) >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    const LEN: usize = 4_000;
    /// A search of one cell's radius reads up to 16 rows of 4 buckets, and a bucket holds about one point.
    const FEW: usize = 100;

    /// Counts the rows and the points that a search by rows reads, on average over a search around each point.
    fn mean_work(cell_size: f32, radius: f32, point: impl FnMut(usize) -> Vec3) -> usize {
        let cells = Cells::new(LEN, cell_size);
        let points: Vec<Vec3> = (0..LEN).map(point).collect();
        let mut counts = vec![0; cells.mask as usize + 1];
        points.iter().enumerate().for_each(|(index, &point)| counts[cells.bucket_of(point, index) as usize] += 1);
        let work = |&centre: &Vec3| {
            let reach = cells.reach(centre, radius);
            if !cells.has_few_rows(reach) {
                return LEN;
            }
            let [x, y, z] = reach.first;
            let [along_y, along_z] = reach.rows;
            let rows =
                (0..along_y * along_z).map(|k| cells.bucket(x, y + (k % along_y) as i32, z + (k / along_y) as i32));
            let buckets =
                rows.flat_map(|first| (0..reach.buckets).map(move |k| (first as usize + k) % LEN.next_power_of_two()));
            along_y * along_z + buckets.map(|bucket| counts[bucket]).sum::<usize>()
        };
        let centres: Vec<&Vec3> = points.iter().filter(|point| point.is_finite()).step_by(7).collect();
        centres.iter().copied().map(work).sum::<usize>() / centres.len()
    }

    #[test]
    fn a_search_reads_few_points_however_they_are_spread() {
        let mut rng = Rng::new(1, 0);
        let mut random = |size: f32| (Vec3::new(rng.uniform(), rng.uniform(), rng.uniform()) - 0.5) * size;
        for (cell_size, size) in [(1.0, 16.0), (1.0, 1e4), (1.0, 1e12), (1.0, 3e38), (1e-30, 1e-26), (1e-30, 1e30)] {
            assert!(mean_work(cell_size, cell_size, |_| random(size)) < FEW, "over {size}");
        }
        for odd in [Vec3::splat(f32::NAN), Vec3::splat(f32::INFINITY), Vec3::new(0.0, f32::NEG_INFINITY, 0.0)] {
            assert!(mean_work(1.0, 1.0, |k| if k % 100 == 0 { Vec3::splat(0.5) } else { odd }) < FEW, "beside {odd:?}");
        }
        for (axis, power) in [Vec3::X, Vec3::Y, Vec3::Z].into_iter().flat_map(|axis| (0..40).map(move |k| (axis, k))) {
            assert!(mean_work(1.0, 1.0, |k| axis * k as f32 * 2f32.powi(power)) < FEW, "2^{power} along {axis:?}");
        }
    }

    #[test]
    fn no_radius_costs_more_than_reading_every_point() {
        let mut rng = Rng::new(2, 0);
        for cell_size in [0.001, 0.035, 0.05, 0.1, 0.3, 0.5, 1.0] {
            let point = |_| Vec3::new(rng.uniform(), rng.uniform(), rng.uniform()) * 10.0;
            assert!(mean_work(cell_size, 1.0, point) <= LEN, "in cells of {cell_size}");
        }
    }
}
