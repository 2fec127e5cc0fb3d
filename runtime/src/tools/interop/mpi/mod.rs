//! Runs a program as several processes, or *ranks*, which exchange arrays through MPI. Needs the feature `mpi`.
//!
//! `collectives.rs` and `slab.rs` have the exchanges. `agreement.rs` checks that the ranks make the same calls, and `transfer.rs`
//! brings a device's memory to MPI.

mod agreement;
mod collectives;
mod slab;
mod transfer;

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};
use std::io::Write;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

pub use self::collectives::Reduction;
pub use self::slab::Slab;
use crate::base::spec::Neighbourhood;
use crate::base::{Error, Result, Spec};
use crate::launch::Device;

/// The ranks of a run, as one of them sees them. [`run`] lends it to the program.
///
/// Every rank must make the same exchanges, in the same order. Each exchange waits for the launches that write its array.
pub struct World {
    /// A copy of `MPI_COMM_WORLD`, so that a program's own messages never meet ours.
    ranks: SimpleCommunicator,
    neighbourhood: Neighbourhood,
    /// How many exchanges have started.
    calls: Cell<u64>,
    /// The error of an exchange that this rank has left. The others may still be in it.
    failure: RefCell<Option<Error>>,
    devices: RefCell<Vec<Device>>,
}

/// Starts MPI, calls `program` on this rank, and ends MPI. Return the result from `main`.
///
/// If `program` returns an error or panics, or one of its kernels has faulted, this prints the message and ends every rank.
/// Without `mpirun` there is one rank. If the program has started MPI itself, it must end MPI too.
pub fn run(program: impl FnOnce(&World) -> Result<(), Box<dyn std::error::Error>>) -> ExitCode {
    let mut has_ended = 0;
    // SAFETY: it can be called at any time, and the pointer is to a live integer.
    unsafe { mpi::ffi::MPI_Finalized(&raw mut has_ended) };
    if has_ended != 0 {
        eprintln!("error: MPI has ended, and cannot be started again in this process");
        return ExitCode::FAILURE;
    }
    let _universe = mpi::initialize_with_threading(mpi::Threading::Funneled);
    let ranks = SimpleCommunicator::world().duplicate();
    let local = ranks.split_shared(ranks.rank());
    let neighbourhood = Neighbourhood { rank: local.rank() as usize, ranks: local.size() as usize };
    let world =
        World { ranks, neighbourhood, calls: Cell::new(0), failure: RefCell::default(), devices: RefCell::default() };
    match catch_unwind(AssertUnwindSafe(|| program(&world))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => world.abort(error),
        Err(_) => world.abort("it has panicked"),
    }
    if let Err(fault) = world.devices.take().iter().try_for_each(Device::sync) {
        world.abort(fault);
    }
    world.agree(format_args!("the end of the program"), None, |agreement| agreement.wait());
    ExitCode::SUCCESS
}

impl World {
    /// Returns the number of this rank, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.rank() as usize
    }

    /// Returns the number of ranks.
    pub fn size(&self) -> usize {
        self.ranks.size() as usize
    }

    /// Divides `0..count` among the ranks, as evenly as it can and in their order. Returns this rank's part.
    pub fn share_of(&self, count: usize) -> Range<usize> {
        let start = |rank: usize| rank * (count / self.size()) + rank.min(count % self.size());
        start(self.rank())..start(self.rank() + 1)
    }

    /// Opens this rank's device, as [`Device::from_env`] does. The ranks of one machine take its GPUs in turn, or divide its
    /// cores, unless the spec has a GPU's number or `threads=`.
    ///
    /// # Errors
    /// As [`Device::from_env`].
    pub fn device(&self) -> Result<Device> {
        let device = Device::from_env_with(|spec| Spec { neighbourhood: Some(self.neighbourhood), ..spec })?;
        Ok(self.devices.borrow_mut().push_mut(device).clone())
    }

    /// Prints why the run ends, and ends every rank.
    fn abort(&self, problem: impl Display) -> ! {
        let _ = std::io::stdout().flush();
        // One write, so that the lines of several ranks do not mix.
        let _ = std::io::stderr().write_all(format!("error: rank {}: {problem}\n", self.rank()).as_bytes());
        SimpleCommunicator::world().abort(1)
    }

    /// Calls `exchange`, and notes its error. The ranks are then out of step, so the next exchange ends the run.
    fn guarded<R>(&self, exchange: impl FnOnce() -> Result<R>) -> Result<R> {
        exchange().inspect_err(|error| _ = self.failure.borrow_mut().get_or_insert_with(|| error.clone()))
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World(rank {} of {})", self.rank(), self.size())
    }
}
