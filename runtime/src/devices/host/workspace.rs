//! The memory that kernels work in on the host: a launch's frame, and each thread's local and shared arrays.
//!
//! Each thread keeps a small workspace of its own, which is not counted, just as its stack is not. A larger workspace
//! is a block that the device lends. Blocks count towards `memory=`, are kept from one launch to the next, and are
//! freed with the device. The launching thread cannot run without its block, but a worker that gets none just leaves
//! the loop to the other threads.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use super::memory::{self, ALIGN, Reserved};
use crate::base::{Result, lock, physical_bytes, try_filled};
use crate::memory::{Heap, KEPT_BYTES};

/// The size of the largest workspace that a thread keeps for itself.
const SMALL: usize = 128 << 10;
/// Workers get no new blocks once the lent blocks would exceed the machine's memory divided by this.
const MACHINE_PARTS: usize = 4;

/// A cache line, as the unit of a thread's own workspace.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only kernels read it")] [u8; ALIGN]);

thread_local! {
    static OWN: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// The workspaces of one device. A workspace is not cleared before it is lent.
pub(crate) struct Workspaces {
    state: Mutex<State>,
    returned: Condvar,
    heap: Arc<Heap>,
}

#[derive(Default)]
struct State {
    /// The idle blocks, least recently used first. Each is listed with the thread that last had it, in whose cache it
    /// may still be.
    kept: Vec<(Reserved, ThreadId)>,
    lent_bytes: usize,
    /// How many launches are waiting for a block to come back.
    waiting: usize,
}

/// A block that goes back to its device when the work ends, even by a panic.
struct Loan<'a> {
    block: Option<Reserved>,
    lender: &'a Workspaces,
}

impl Loan<'_> {
    fn start(&self) -> *mut u8 {
        memory::pointer(self.block.as_ref().map_or(0, Reserved::address))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Some(block) = self.block.take() else { return };
        let mut state = lock(&self.lender.state);
        state.lent_bytes -= block.bytes();
        state.kept.push((block, thread::current().id()));
        while state.kept.iter().map(|(block, _)| block.bytes()).sum::<usize>() > KEPT_BYTES {
            state.kept.remove(0);
        }
        if state.waiting > 0 {
            self.lender.returned.notify_all();
        }
    }
}

/// Runs `work` in `bytes` of this thread's own workspace.
#[inline]
fn in_own<T>(bytes: usize, work: impl FnOnce(*mut u8) -> Result<T>) -> Result<T> {
    if bytes == 0 {
        return work(std::ptr::dangling_mut::<Line>().cast());
    }
    let mut lines = OWN.try_with(Cell::take).unwrap_or_default();
    if lines.len() < bytes.div_ceil(ALIGN) {
        lines = try_filled(Line([0; ALIGN]), bytes.div_ceil(ALIGN))?;
    }
    let result = work(lines.as_mut_ptr().cast());
    let _ = OWN.try_with(|own| own.set(lines));
    result
}

impl Workspaces {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self { state: Mutex::default(), returned: Condvar::new(), heap }
    }

    /// Frees the blocks that are idle.
    pub fn clear(&self) {
        lock(&self.state).kept.clear();
    }

    /// Runs a launch in `bytes` of workspace. If memory is short, it calls `relieve` to free whatever else the device
    /// keeps, and then waits for the launches of other threads.
    ///
    /// # Errors
    /// If the workspace does not fit even then. In that case `work` has not run.
    #[inline]
    pub fn for_launch(&self, bytes: usize, relieve: impl Fn(), work: impl FnOnce(*mut u8) -> Result<()>) -> Result<()> {
        if bytes <= SMALL {
            return in_own(bytes, work);
        }
        work(self.borrow_or_wait(bytes, &relieve)?.start())
    }

    /// Runs a worker's part of a loop in `bytes` of workspace. It does nothing if there is no room for that.
    pub fn for_worker(&self, bytes: usize, work: impl FnOnce(*mut u8)) {
        if bytes <= SMALL {
            let _ = in_own(bytes, |start| {
                work(start);
                Ok(())
            });
            return;
        }
        let loan = self.borrow(&mut lock(&self.state), bytes, MACHINE_PARTS);
        if let Some(loan) = loan {
            work(loan.start());
        }
    }

    /// Borrows a block, and waits for other launches to return theirs if it must. It fails if no block is on loan.
    fn borrow_or_wait(&self, bytes: usize, relieve: &dyn Fn()) -> Result<Loan<'_>> {
        let mut state = lock(&self.state);
        loop {
            let loan = self.borrow(&mut state, bytes, 1).or_else(|| {
                relieve();
                self.borrow(&mut state, bytes, 1)
            });
            match loan {
                Some(loan) => return Ok(loan),
                None if state.lent_bytes == 0 => return Err(self.heap.exhausted(bytes)),
                None => state = self.wait(state),
            }
        }
    }

    fn wait<'a>(&self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        state.waiting += 1;
        state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
        state.waiting -= 1;
        state
    }

    /// Lends an idle block, or else a new one. A new block is refused if the lent blocks would then exceed the
    /// machine's memory divided by `parts`.
    fn borrow(&self, state: &mut State, bytes: usize, parts: usize) -> Option<Loan<'_>> {
        let this_thread = thread::current().id();
        let fitting = state.kept.iter().enumerate().filter(|(_, (block, _))| block.bytes() >= bytes);
        let best = fitting.min_by_key(|(_, (block, user))| (*user != this_thread, block.bytes()));
        let block = match best {
            Some((position, _)) => state.kept.remove(position).0,
            None => {
                // Every idle block is too small, and the larger ones that replace them serve their kernels too.
                state.kept.clear();
                self.reserve(bytes, state.lent_bytes, parts)?
            }
        };
        state.lent_bytes += block.bytes();
        Some(Loan { block: Some(block), lender: self })
    }

    /// Allocates a new block, and frees the kept memory of dropped arrays if that makes room.
    fn reserve(&self, bytes: usize, lent_bytes: usize, parts: usize) -> Option<Reserved> {
        // Linux promises more memory than it has, and kills a process that then uses it.
        let total = lent_bytes.saturating_add(bytes);
        if total > KEPT_BYTES && physical_bytes().is_some_and(|machine| total > machine / parts) {
            return None;
        }
        let freed_arrays_are_in_the_way = || self.heap.could_make_room(bytes);
        Reserved::new(&self.heap, bytes).or_else(|| {
            freed_arrays_are_in_the_way().then(|| memory::trim(&self.heap, 0))?;
            Reserved::new(&self.heap, bytes)
        })
    }
}
