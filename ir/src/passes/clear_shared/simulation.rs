//! Proves that a shared buffer is read only where it has been written, by running a block's index arithmetic.
//!
//! All the threads go through the code in step. A value is known if it follows from constants and the thread's number.
//! A branch on a known condition is taken by just the threads that would take it, and a loop of a known count is run
//! in full. Any other branch or loop is gone through once, and its writes count only inside it.
//!
//! A read is safe if the same thread has written the element, or another has before a barrier. A read at an unknown
//! index is safe if that holds for every element.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Block, Need};
use crate::{Buffer, Const, Exit, Label, Module, Op, Region, Stmt, Value};

/// How many operations may be simulated for each scalar of the buffer and each thread. Past that, the buffer is
/// cleared.
const EFFORT: u64 = 128;
/// The most operations that may be run for any buffer.
const MAX_EFFORT: u64 = 1 << 22;

/// Returns which blocks must clear `buffer`.
pub(super) fn need(module: &Module, block: &Block, buffer: Buffer) -> Need {
    let is_safe = |whole| Simulation::new(module, block, buffer, whole).is_some_and(Simulation::succeeds);
    if is_safe(block.info.whole_blocks) {
        Need::None
    } else if !block.info.whole_blocks && is_safe(true) {
        Need::PartialBlocks
    } else {
        Need::AllBlocks
    }
}

/// The proof has failed, or has taken too long.
struct Unproved;

/// The numbers of the threads that may be at some point of the code.
type Threads = Vec<usize>;

/// The first write of an element.
#[derive(Clone, Copy)]
struct Write {
    thread: usize,
    /// Its position among the writes.
    order: usize,
}

/// How far the writes had got at some point.
#[derive(Clone, Copy)]
struct Mark {
    written: usize,
    published: usize,
}

/// The state of the proof for one buffer.
struct Simulation<'a> {
    module: &'a Module,
    block: &'a Block<'a>,
    buffer: Buffer,
    /// Whether the block has all its threads. If not, no thread can count on another.
    whole: bool,
    /// What each thread holds of the values that are known.
    known: FxHashMap<Value, Vec<Const>>,
    /// The first write of each element, if it has been written.
    writes: Vec<Option<Write>>,
    /// The elements that have been written, in order.
    written: Vec<usize>,
    /// How many of the `written` elements were written before the last barrier.
    published: usize,
    /// The open blocks that some thread may have broken out of.
    left: FxHashSet<Label>,
    /// How many more operations may be simulated.
    effort: u64,
}

impl<'a> Simulation<'a> {
    fn new(module: &'a Module, block: &'a Block<'a>, buffer: Buffer, whole: bool) -> Option<Self> {
        let scalars = module.buffer(buffer).scalar_count();
        let size = scalars.checked_add(block.dim).filter(|&size| size <= MAX_EFFORT)?;
        let of_thread = |value: &dyn Fn(u64) -> u64| (0..block.dim).map(|thread| value(thread).into()).collect();
        let mut known: FxHashMap<Value, Vec<Const>> = FxHashMap::default();
        known.insert(block.threads[0], of_thread(&|thread| thread));
        // The last indices of an `ndrange` are the same in every block, if their extents divide it.
        let mut inner = 1u64;
        for (&index, extent) in block.body.params.iter().zip(&block.info.extents).rev() {
            let divides = |extent: &u64| inner.checked_mul(*extent).is_some_and(|all| block.dim.is_multiple_of(all));
            let Some(extent) = extent.filter(divides) else { break };
            known.insert(index, of_thread(&|thread| thread / inner % extent));
            inner *= extent;
        }
        Some(Self {
            module,
            block,
            buffer,
            whole,
            known,
            writes: vec![None; scalars as usize],
            written: Vec::new(),
            published: 0,
            left: FxHashSet::default(),
            effort: (EFFORT * size).min(MAX_EFFORT)
                + (block.body.size() as u64).saturating_mul(block.dim).min(MAX_EFFORT),
        })
    }

    fn succeeds(mut self) -> bool {
        self.region(self.block.body, (0..self.block.dim as usize).collect()).is_ok()
    }

    /// Uses up some of the effort that is left, and fails if there is too little.
    fn spend(&mut self, effort: usize) -> Result<(), Unproved> {
        self.effort = self.effort.checked_sub(effort as u64).ok_or(Unproved)?;
        Ok(())
    }

    /// Returns whether every element was written before the last barrier, so that every read is safe.
    fn is_filled(&self) -> bool {
        self.published == self.writes.len()
    }

    fn is_known(&self, value: Value) -> bool {
        self.module.as_const(value).is_some() || self.known.contains_key(&value)
    }

    /// Returns the constant that `thread` holds in a value that [is known](Self::is_known).
    fn held(&self, value: Value, thread: usize) -> Const {
        self.module.as_const(value).unwrap_or_else(|| self.known[&value][thread])
    }

    /// Runs a region, and returns the threads that may get to its end.
    fn region(&mut self, region: &Region, mut threads: Threads) -> Result<Threads, Unproved> {
        for stmt in &region.stmts {
            if threads.is_empty() {
                return Ok(threads);
            }
            self.spend(1)?;
            threads = self.stmt(stmt, threads)?;
        }
        self.left.extend(region.exit.target());
        Ok(if matches!(region.exit, Exit::Yield(_)) { threads } else { Threads::new() })
    }

    fn stmt(&mut self, stmt: &Stmt, threads: Threads) -> Result<Threads, Unproved> {
        match &stmt.op {
            Op::Pure(_) => self.compute(stmt, &threads)?,
            Op::DeclareShared(buffer) if *buffer == self.buffer => self.forget(Mark { written: 0, published: 0 }),
            Op::Barrier if self.whole => self.published = self.written.len(),
            Op::Collective(collective) if self.whole && collective.is_barrier() => self.published = self.written.len(),
            Op::If => return self.branch(stmt, threads),
            Op::Block(label) => {
                let mark = self.mark();
                self.region(&stmt.regions[0], threads.clone())?;
                if self.left.remove(label) {
                    self.forget(mark);
                }
            }
            Op::For if self.is_known(stmt.args[0]) && self.repays_running(stmt)? => self.repeat(stmt, &threads)?,
            Op::For | Op::Loop => {
                stmt.regions[0].params.iter().for_each(|param| drop(self.known.remove(param)));
                self.perhaps(&stmt.regions[0], threads.clone())?;
            }
            op if op.access().is_some_and(|access| access.0 == self.buffer) && !self.is_filled() => {
                self.access(stmt, &threads)?;
            }
            _ => {}
        }
        Ok(threads)
    }

    /// Evaluates a pure statement for each of `threads`, if its operands are known.
    fn compute(&mut self, stmt: &Stmt, threads: &[usize]) -> Result<(), Unproved> {
        let result = stmt.results[0];
        let dim = self.block.dim;
        self.known.remove(&result);
        if self.whole && self.block.sizes.contains(&result) {
            self.known.insert(result, vec![dim.into(); dim as usize]);
        } else if let Op::Pure(op) = stmt.op
            && !self.is_filled()
            && stmt.args.iter().all(|&arg| self.is_known(arg))
        {
            self.spend(threads.len().max(dim as usize / 8))?;
            let mut values = vec![Const::from(0u64); dim as usize];
            for &thread in threads {
                let args: SmallVec<[Const; 3]> = stmt.args.iter().map(|&arg| self.held(arg, thread)).collect();
                values[thread] = op.eval(&args);
            }
            self.known.insert(result, values);
        }
        Ok(())
    }

    fn branch(&mut self, stmt: &Stmt, threads: Threads) -> Result<Threads, Unproved> {
        let mut ends = if self.is_known(stmt.args[0]) {
            self.spend(threads.len())?;
            let (then, otherwise) = threads.iter().partition(|&&thread| self.held(stmt.args[0], thread).bits() != 0);
            [self.region(&stmt.regions[0], then)?, self.region(&stmt.regions[1], otherwise)?].concat()
        } else {
            [self.perhaps(&stmt.regions[0], threads.clone())?, self.perhaps(&stmt.regions[1], threads)?].concat()
        };
        ends.sort_unstable();
        ends.dedup();
        Ok(ends)
    }

    /// Simulates a region that may not run at all, and then forgets its writes and barriers.
    fn perhaps(&mut self, region: &Region, threads: Threads) -> Result<Threads, Unproved> {
        let mark = self.mark();
        let ends = self.region(region, threads)?;
        self.forget(mark);
        Ok(ends)
    }

    /// Returns whether simulating every iteration of the loop `stmt` can prove more than going through its body once.
    fn repays_running(&mut self, stmt: &Stmt) -> Result<bool, Unproved> {
        self.spend(stmt.regions[0].size())?;
        let declares = stmt.any(&|inner| matches!(inner.op, Op::DeclareShared(buffer) if buffer == self.buffer));
        Ok(!self.is_filled() && !declares && stmt.accesses(self.buffer))
    }

    /// Simulates every iteration of a loop whose count is known.
    fn repeat(&mut self, stmt: &Stmt, threads: &[usize]) -> Result<(), Unproved> {
        let body = &stmt.regions[0];
        let mut threads = threads.to_vec();
        for iteration in 0u64.. {
            threads.retain(|&thread| iteration < self.held(stmt.args[0], thread).bits());
            if threads.is_empty() || self.is_filled() {
                break;
            }
            self.spend(threads.len().max(self.block.dim as usize / 8))?;
            self.known.insert(body.params[0], vec![iteration.into(); self.block.dim as usize]);
            threads = self.region(body, threads)?;
        }
        // The iterations that were left out may break out of blocks.
        self.left.extend(if threads.is_empty() { Vec::new() } else { stmt.escapes() });
        Ok(())
    }

    /// Notes a store to the buffer, or fails if a read may see an element that has not been written.
    fn access(&mut self, stmt: &Stmt, threads: &[usize]) -> Result<(), Unproved> {
        let stores = matches!(stmt.op, Op::Store(_));
        if !stmt.index().iter().all(|&at| self.is_known(at)) {
            return if stores { Ok(()) } else { Err(Unproved) };
        }
        self.spend(threads.len())?;
        for &thread in threads {
            // A thread whose index is out of bounds has faulted.
            let Some(element) = self.element(stmt, thread) else { continue };
            match self.writes[element] {
                None if stores => {
                    self.writes[element] = Some(Write { thread, order: self.written.len() });
                    self.written.push(element);
                }
                Some(write) if stores || write.thread == thread || write.order < self.published => {}
                _ => return Err(Unproved),
            }
        }
        Ok(())
    }

    /// Returns the position of the element that `thread` accesses, or `None` if the index is out of bounds.
    fn element(&self, stmt: &Stmt, thread: usize) -> Option<usize> {
        let mut axes = stmt.index().iter().zip(&self.module.buffer(self.buffer).dims);
        axes.try_fold(0, |position: usize, (&at, &dim)| {
            let at = self.held(at, thread).bits();
            (at < dim).then(|| position * dim as usize + at as usize)
        })
    }

    fn mark(&self) -> Mark {
        Mark { written: self.written.len(), published: self.published }
    }

    /// Forgets the writes and the barriers since `mark`.
    fn forget(&mut self, mark: Mark) {
        for element in self.written.drain(mark.written.min(self.written.len())..) {
            self.writes[element] = None;
        }
        self.published = self.published.min(mark.published);
    }
}
