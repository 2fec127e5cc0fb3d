//! Counts what kernels execute. These are counts of PTX, and say nothing certain about time.
//!
//! Threads run one at a time here. So each lane notes its accesses, and the `n`th that each lane of a warp makes at one
//! instruction are then taken as one *request*, as if the lanes had run together.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::config::WARP;
use crate::memory::Space;

/// The unit in which global memory is moved.
const SECTOR: u64 = 32;
const BANKS: u64 = 32;
/// The bytes of a bank.
const WORD: u64 = 4;

/// The totals since counting began.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Counts {
    /// Launches of kernels.
    pub launches: u64,
    /// Statements of PTX, for each thread that runs them.
    pub instructions: u64,
    /// Sectors of global memory, for each request that touches them.
    pub sectors_requested: u64,
    /// The same, but a sector that a block has loaded before does not count again, as if its cache had room for all.
    pub sectors_moved: u64,
    /// The further turns that requests of shared memory take, because their lanes want different words of one bank.
    pub bank_conflicts: u64,
    /// Atomic updates, for each thread.
    pub atomics: u64,
}

/// Returns the totals, which are `None` unless counting is on.
pub fn totals() -> MutexGuard<'static, Option<Counts>> {
    static TOTALS: Mutex<Option<Counts>> = Mutex::new(None);
    TOTALS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What an access does to memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
    Update,
}

/// One lane's access.
#[derive(Clone, Copy)]
pub struct Access {
    pub pc: usize,
    pub lane: usize,
    pub direction: Direction,
    pub space: Space,
    pub address: u64,
    pub bytes: u64,
}

/// Counts one launch.
pub struct Counter {
    pub counts: Counts,
    /// The accesses of the running warp since its lanes last met.
    pending: Vec<Access>,
    /// The sectors that the running block has loaded.
    cached: HashSet<u64>,
}

impl Counter {
    /// Returns a counter that adds a launch to the totals, if counting is on.
    pub fn start() -> Option<Self> {
        let counts = totals().map(|counts| Counts { launches: counts.launches + 1, ..counts })?;
        Some(Self { counts, pending: Vec::new(), cached: HashSet::new() })
    }

    pub fn finish(self) {
        *totals() = Some(self.counts);
    }

    pub fn start_block(&mut self) {
        self.cached.clear();
    }

    pub fn note(&mut self, access: Access) {
        self.counts.atomics += u64::from(access.direction == Direction::Update);
        if matches!(access.space, Space::Global | Space::Shared) {
            self.pending.push(access);
        }
    }

    /// Counts the requests of a warp whose lanes have all stopped.
    pub fn settle(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_by_key(|access| (access.pc, access.lane));
        for at_instruction in pending.chunk_by(|a, b| a.pc == b.pc) {
            let lanes: Vec<&[Access]> = at_instruction.chunk_by(|a, b| a.lane == b.lane).collect();
            for turn in 0..lanes.iter().map(|own| own.len()).max().unwrap_or(0) {
                self.count(&lanes.iter().filter_map(|own| own.get(turn).copied()).collect::<Vec<_>>());
            }
        }
        pending.clear();
        self.pending = pending;
    }

    fn count(&mut self, request: &[Access]) {
        let Access { direction, space, bytes, .. } = request[0];
        if space == Space::Global {
            let sectors = units(request, SECTOR);
            self.counts.sectors_requested += sectors.len() as u64;
            let is_moved = |&&sector: &&u64| direction != Direction::Load || self.cached.insert(sector);
            self.counts.sectors_moved += sectors.iter().filter(is_moved).count() as u64;
            return;
        }
        // The lanes of a wide request are served in parts that each fill the banks once.
        let lanes_in_part = WARP / bytes.div_ceil(WORD) as usize;
        for part in request.chunk_by(|a, b| a.lane / lanes_in_part == b.lane / lanes_in_part) {
            let mut wanted = [0; BANKS as usize];
            units(part, WORD).into_iter().for_each(|word| wanted[(word % BANKS) as usize] += 1);
            self.counts.bank_conflicts += wanted.into_iter().max().unwrap_or(1) - 1;
        }
    }
}

/// Returns the numbers of the units of `size` bytes that the accesses touch, each once.
fn units(accesses: &[Access], size: u64) -> Vec<u64> {
    let touched = |access: &Access| access.address / size..=(access.address + access.bytes - 1) / size;
    let mut units: Vec<u64> = accesses.iter().flat_map(touched).collect();
    units.sort_unstable();
    units.dedup();
    units
}
