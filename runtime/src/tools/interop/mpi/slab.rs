//! Defines [`Slab`], one rank's part of a grid that is split along its first axis.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use mpi::traits::{Communicator, Destination, Source};

use super::World;
use super::agreement::Agreement;
use super::collectives::describe;
use super::transfer::{Region, Transfer};
use crate::base::{Error, Result, waits};
use crate::launch::{Array, Write};
use crate::types::KernelValue;

const CALL: &str = "`Slab::exchange`";

/// One rank's part of a grid that is split along its first axis.
///
/// An array for the slab has the rank's own rows in the middle. Before and after them it has a *halo*, which is a copy of the
/// nearest rows of the previous and of the next rank.
#[derive(Clone, Debug)]
pub struct Slab<'a> {
    world: &'a World,
    owned: Range<usize>,
    halo: usize,
    is_periodic: bool,
}

impl<'a> Slab<'a> {
    /// Splits a grid of so many `rows`, with halos of `halo` rows each.
    ///
    /// # Errors
    /// If some rank would own no rows, or fewer than a halo has.
    pub fn new(world: &'a World, rows: usize, halo: usize) -> Result<Self> {
        let least = halo.max(1);
        if rows / world.size() < least {
            return Err(Error::invalid(format!(
                "a grid of {rows} rows cannot be split over {} ranks, as each must own at least {least}",
                world.size()
            )));
        }
        Ok(Self { world, owned: world.share_of(rows), halo, is_periodic: false })
    }

    /// Joins the last rank to the first. Otherwise their outer halos are left as they are, and can hold a boundary condition.
    #[must_use]
    pub fn periodic(self) -> Self {
        Self { is_periodic: true, ..self }
    }

    /// Returns the rows of the whole grid that this rank owns. The first of them is row `halo` of the rank's arrays.
    pub fn owned(&self) -> Range<usize> {
        self.owned.clone()
    }

    /// Returns the number of rows that an array for this slab has, with both halos.
    pub fn local_rows(&self) -> usize {
        self.owned.len() + 2 * self.halo
    }

    fn check<T: KernelValue, const N: usize>(&self, grid: &Array<T, N>) -> Result<()> {
        if grid.shape().first() == Some(&self.local_rows()) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "an array for this slab needs {} rows with its halos, but its shape is {:?}",
            self.local_rows(),
            grid.shape()
        )))
    }

    /// Fills the halos of `grid` from the neighbouring ranks. Meanwhile it calls `interior`, which can launch the work that
    /// needs no halo, or exchange a further array.
    ///
    /// # Errors
    /// If the array does not have [`local_rows`](Self::local_rows) rows, a kernel has faulted, or `interior` fails.
    #[track_caller]
    pub fn exchange<T: KernelValue, const N: usize>(
        &self,
        grid: &mut Array<T, N>,
        interior: impl FnOnce(&Array<T, N>) -> Result<()>,
    ) -> Result<()> {
        let caller = Location::caller();
        let &Self { world, halo, .. } = self;
        let end = halo + self.owned.len();
        world.guarded(|| {
            self.check(grid)?;
            waits::allowed(CALL, caller)?;
            let device = grid.device().clone();
            let edges = [grid.copy_of_rows(halo..2 * halo)?, grid.copy_of_rows(end - halo..end)?];
            let halos = [grid.zeros_with_rows(halo)?, grid.zeros_with_rows(halo)?];
            // SAFETY: nothing else has these arrays.
            let [low, high] = [0, 1].map(|side| unsafe {
                Transfer::start(&device, &edges[side].storage.memory, &halos[side].storage.memory)
            });
            let [low, high] = [low?, high?];
            let periodic = if self.is_periodic { "periodic " } else { "" };
            world.agree(
                format_args!("{CALL} of {halo} {periodic}rows of {}", describe(grid, 1)),
                Some(caller),
                |agreement| {
                    let tags = agreement.tags();
                    // A GPU runs the interior while the host exchanges. On the CPU, the messages have to be under way first.
                    let mut interior = Some(interior);
                    let mut run_interior = || interior.take().map_or(Ok(()), |interior| interior(grid));
                    if device.platform().present_gpu.is_some() {
                        run_interior()?;
                    }
                    low.finish(|low_edge, low_halo| {
                        high.finish(|high_edge, high_halo| {
                            let timed =
                                |wait: &mut dyn FnMut() -> Result<()>| device.statistics().wait(CALL, caller, wait);
                            self.swap(
                                [low_edge, high_edge],
                                [low_halo, high_halo],
                                tags,
                                agreement,
                                run_interior,
                                timed,
                            )
                        })
                    })
                },
            )?;
            grid.storage.before_write(Write::Unknown(CALL, None), caller)?;
            for ((first, rows), neighbour) in [0, end].into_iter().zip(&halos).zip(self.neighbours()) {
                grid.copy_rows(first, rows, 0..if neighbour.is_some() { halo } else { 0 })?;
            }
            Ok(())
        })
    }

    /// Returns the previous rank and the next, if the grid goes on there.
    fn neighbours(&self) -> [Option<i32>; 2] {
        let world = self.world;
        [
            (self.is_periodic || world.rank() > 0).then(|| world.previous_rank()),
            (self.is_periodic || world.rank() + 1 < world.size()).then(|| world.next_rank()),
        ]
    }

    /// Sends the `edges` and receives the `halos`, and calls `meanwhile` before it waits for them inside `timed`.
    fn swap(
        &self,
        edges: [Region; 2],
        mut halos: [Region; 2],
        tags: [i32; 2],
        agreement: &mut Agreement,
        meanwhile: impl FnOnce() -> Result<()>,
        timed: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let edges = edges.each_ref().map(Region::bytes);
        let mut halos = halos.each_mut().map(Region::bytes_mut);
        mpi::request::scope(|scope| {
            let mut sends = Vec::new();
            let mut receives = Vec::new();
            for (side, (halo, neighbour)) in halos.iter_mut().zip(self.neighbours()).enumerate() {
                let Some(neighbour) = neighbour.map(|rank| self.world.ranks.process_at_rank(rank)) else { continue };
                receives.push(neighbour.immediate_receive_into_with_tag(scope, halo, tags[1 - side]));
                sends.push(neighbour.immediate_send_with_tag(scope, &edges[side], tags[side]));
            }
            // MPI still has the memory, so no way out may skip the wait.
            let outcome = catch_unwind(AssertUnwindSafe(meanwhile));
            let mut wait = || {
                agreement.wait();
                receives.drain(..).for_each(|request| request.wait_without_status());
                sends.drain(..).for_each(|request| request.wait_without_status());
                Ok(())
            };
            timed(&mut wait)
                .or_else(|error| wait().and(Err(error)))
                .and(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }

    /// Joins the rows that the ranks own. Rank 0 gets the whole grid, and the others get `None`.
    ///
    /// # Errors
    /// If the array does not have [`local_rows`](Self::local_rows) rows, or a kernel has faulted.
    #[track_caller]
    pub fn gather<T: KernelValue, const N: usize>(&self, grid: &Array<T, N>) -> Result<Option<Array<T, N>>> {
        self.check(grid)?;
        self.world.gather_rows(grid, self.halo..self.halo + self.owned.len(), 0)
    }
}
