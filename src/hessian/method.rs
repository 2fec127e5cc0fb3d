//! Chooses the kernel for a device and a size.

use super::blocks::{MOST_STAGED, tile_bytes};
use crate::Limits;

/// The most bytes of one triangle of `H` in a lane. Each thread holds that for every lane, even for a batch of one.
const MOST_IN_LANE: usize = 4 << 20;
/// The fewest rows of `J` that are worth the barriers of staging them.
const LEAST_STAGED: usize = 4;

/// The kernels of a [`Solver`](super::Solver). They differ in speed and in how they round, and in nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Each SIMD lane of the CPU solves one environment. It needs no shared memory. The CPU uses this for up to 1,448
    /// degrees of freedom in `f32`, and 1,024 in `f64`.
    Lanes,
    /// Each block solves one environment, and keeps `H` in shared memory. A GPU uses this wherever `H` fits.
    Tile,
    /// Each block solves one environment, and keeps `H` in global memory. It needs no shared memory, at any size.
    Workspace,
}

/// A method, and the constants that its kernel is compiled for.
pub(super) struct Tuning {
    pub method: Method,
    pub shared_bytes: usize,
    /// For [`Method::Tile`], the rows of `J` that are in shared memory at a time.
    pub staged: usize,
    /// For [`Method::Lanes`], the columns of a square of `H` that are in registers at a time.
    pub columns: usize,
}

impl Tuning {
    pub fn new<T>(is_gpu: bool, limits: Limits, dofs: usize) -> Self {
        let fits = |&staged: &usize| tile_bytes::<T>(dofs, staged).is_some_and(|bytes| bytes <= limits.shared_bytes);
        let staged = (LEAST_STAGED..=MOST_STAGED).rev().step_by(LEAST_STAGED).find(fits);

        let fits_a_lane = dofs.saturating_mul(dofs) / 2 <= MOST_IN_LANE / size_of::<T>();
        let method = match staged {
            // Lanes are quicker than a block on the CPU even for one environment, which leaves most of them idle.
            _ if !is_gpu && fits_a_lane => Method::Lanes,
            Some(_) => Method::Tile,
            None => Method::Workspace,
        };
        let staged = staged.unwrap_or(0);
        let shared_bytes = tile_bytes::<T>(dofs, staged).filter(|_| method == Method::Tile).unwrap_or(0);
        // AVX-512 has 32 registers, which hold 16 sums and their operands. Narrower vectors come with 16 registers.
        let columns = if limits.subgroup_size >= 16 { 4 } else { 2 };
        Self { method, shared_bytes, staged, columns }
    }
}
