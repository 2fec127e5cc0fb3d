//! Builds the code of one GPU thread.
//!
//! A trap would end the driver's context. So a thread that faults writes the fault record, and then does no more work.
//! In a block with barriers it still goes to each barrier, where the whole block learns of the fault and leaves.

use super::GpuMapping;
use super::votes::{Vote, VotingBarriers};
use crate::backend::{Barrier, GpuCapabilities};
use crate::builder::{Builder, Rewrite};
use crate::schedule::blocks::BlockBody;
use crate::schedule::collective::gpu::Member;
use crate::schedule::collective::subgroup::any;
use crate::schedule::divisors::Divisors;
use crate::schedule::reduce::{Reductions, Team};
use crate::schedule::{LoopTask, has_checks};
use crate::{
    Buffer, Collective, Label, LaunchParam, Module, Op, Pure, Region, Scalar, Stmt, Storage, Value, limits, record,
};

/// A parallel loop, with what the scheduler has decided for it.
#[derive(Clone, Copy)]
pub(super) struct Loop<'a> {
    pub task: &'a LoopTask<'a>,
    pub mapping: GpuMapping,
    pub divisors: &'a Divisors,
    /// The code of a block, if the loop has `#[block_dim]`.
    pub block: Option<&'a BlockBody>,
    /// Its reductions, and the threads that leave one partial result together.
    pub reductions: Option<(&'a Reductions, Team)>,
    /// How a block hears of a fault, if it has both barriers and checks.
    pub vote: Option<Vote>,
}

/// The state of a thread in a block that has barriers.
#[derive(Clone, Copy)]
struct BlockState<'a> {
    body: &'a BlockBody,
    /// Whether the thread has an iteration.
    present: Value,
    /// The number of threads in the GPU's block, missing threads included.
    threads: u64,
    /// Whether the lanes of a subgroup exchange values between barriers.
    shuffles: bool,
    /// The flag that says that the thread is not missing and has not faulted.
    alive: Buffer,
    /// The flag that says that the thread has faulted, if the loop has any checks.
    faulted: Option<Buffer>,
    /// The end of the whole loop.
    done: Label,
}

/// Builds the code of one thread.
pub(super) struct Thread<'a> {
    gpu: GpuCapabilities,
    record: Buffer,
    pub id: Value,
    sequence_number: Value,
    /// The block that a failed check breaks out of, and how many details it passes.
    handler: Option<(Label, usize)>,
    reductions: Option<&'a Reductions>,
    block: Option<BlockState<'a>>,
    vote: Option<Vote>,
    voting: VotingBarriers,
}

impl<'a> Thread<'a> {
    pub fn new(b: &mut Builder, gpu: GpuCapabilities) -> Self {
        let record = b.add_buffer("fault record", Scalar::U64, &[record::WORDS as u64], Storage::Record);
        let id = b.value(Op::Thread, &[], Scalar::U64);
        let sequence_number = b.input(Scalar::U64, LaunchParam::SEQUENCE_NUMBER);
        Self {
            gpu,
            record,
            id,
            sequence_number,
            handler: None,
            reductions: None,
            block: None,
            vote: None,
            voting: VotingBarriers::default(),
        }
    }

    /// Returns whether the record holds no fault of an earlier stage, whether of this launch or of an earlier launch.
    /// This stage's own faults do not count, as the threads of a block could then disagree about whether to run.
    pub fn may_run(&self, b: &mut Builder, can_fault: bool) -> Value {
        let at = b.constant(record::LATEST as u64);
        let latest = b.load(self.record, &[at]);
        let is_empty = b.with(Pure::Eq, latest, 0);
        let is_own = if can_fault { b.eq(latest, self.sequence_number) } else { b.constant(false) };
        b.or(is_empty, is_own)
    }

    /// Builds `body`, which is a rewrite of `source`. A check that fails in it is recorded, and ends it with
    /// `after_fault`. Returns a `bool` that says whether a check failed.
    pub fn catch_faults(
        &mut self,
        b: &mut Builder,
        source: &Region,
        body: impl FnOnce(&mut Builder, &mut Self),
        after_fault: impl FnOnce(&mut Builder),
    ) -> Value {
        let mut details = 0;
        source.walk(&mut |stmt| match stmt.op {
            Op::Check(_) if stmt.args.len() - 1 <= record::FEW_DETAILS => details = details.max(stmt.args.len() - 1),
            _ => {}
        });
        let yes = b.constant(true);
        let no = b.constant(false);
        let end = b.begin_block();
        let failure = b.begin_block();
        let outer = self.handler.replace((failure.label, details));
        body(b, self);
        self.handler = outer;
        b.break_to(end.label, &[no]);
        if let [site, details @ ..] = &b.end_block(failure, &[])[..] {
            self.record_fault(b, *site, details);
            after_fault(b);
        }
        b.end_block(end, &[yes])[0]
    }

    /// Builds the code that writes the fault record. Only the first thread to fault writes its site and its details.
    fn record_fault(&self, b: &mut Builder, site: Value, details: &[Value]) {
        let [at_site, at_first, at_latest] =
            [record::SITE, record::FIRST, record::LATEST].map(|word| b.constant(word as u64));
        let none = b.constant(0u64);
        let earlier = b.value(Op::CompareExchange(self.record), &[none, site, at_site], Scalar::U64);
        let first = b.eq(earlier, none);
        b.when(first, |b| {
            b.store(self.record, &[at_first], self.sequence_number);
            for (word, &detail) in (record::DETAILS as u64..).zip(details) {
                let at = b.constant(word);
                b.store(self.record, &[at], detail);
            }
        });
        b.value(Op::Atomic(self.record, crate::Rmw::Swap), &[self.sequence_number, at_latest], Scalar::U64);
        if let Some(Vote::Flag(flag)) = self.vote {
            let set = b.int(Scalar::U32, 1);
            b.store(flag, &[b.zero], set);
        }
    }

    /// Builds the thread's part of a parallel loop, and leaves its partial results.
    pub fn run_loop(&mut self, b: &mut Builder, parallel: Loop<'a>) {
        let Loop { task, mapping, divisors, block: body, reductions, vote } = parallel;
        let count = task.begin(b)[0];
        let group = b.value(Op::Group, &[], Scalar::U64);
        let unit = mapping.unit_of_launch(b, task, count);
        self.reductions = reductions.map(|(reductions, _)| reductions);
        self.reductions.iter().for_each(|reductions| {
            reductions.declare(b);
            reductions.reset(b);
        });
        self.vote = vote;
        self.voting =
            body.map_or_else(VotingBarriers::default, |body| VotingBarriers::new(&body.region, mapping.strides));
        if let Some(Vote::Flag(flag)) = vote {
            let clear = b.int(Scalar::U32, 0);
            b.store(flag, &[b.zero], clear);
            b.effect(Op::Barrier, &[]);
        }
        self.catch_faults(
            b,
            task.body(),
            |b, this| {
                let done = b.begin_block();
                let faulted = vote.map(|_| flag(b, "faulted", false));
                let run_block = |b: &mut Builder, this: &mut Self, block: Value| {
                    let last = limits::SMALL_COUNT.div_ceil(mapping.unit()) - 1;
                    let block =
                        if mapping.small && mapping.strides { b.with(Pure::AtMost, block, last) } else { block };
                    let id = this.id;
                    let Some(body) = body else {
                        return mapping.run_items(b, this, task, divisors, [count, unit, block, id]);
                    };
                    let present = mapping.is_present(b, task, [count, block, id]);
                    if !task.cooperates() {
                        return b.when(present, |b| drop(b.inline(this, &body.region, &[block])));
                    }
                    let alive = flag(b, "alive", false);
                    let threads = mapping.threads;
                    let shuffles = task.has_collective(|collective| !collective.is_barrier());
                    b.store(alive, &[b.zero], present);
                    body.per_thread.iter().for_each(|&buffer| b.effect(Op::Declare(buffer), &[]));
                    this.block =
                        Some(BlockState { body, present, threads, shuffles, alive, faulted, done: done.label });
                    b.inline(this, &body.region, &[block]);
                };
                if mapping.strides {
                    this.stride(b, parallel, [count, unit, group], done.label, run_block);
                } else {
                    run_block(b, this, group);
                }
                b.end_block(done, &[]);
            },
            |_| {},
        );
        let Some((reductions, team)) = reductions else { return };
        if !task.info.shared.items.is_empty() {
            b.effect(Op::Barrier, &[]);
        }
        reductions.publish(b, group, self.id, team);
    }

    /// Builds the grid-stride loop, which runs every block of the loop that falls to this GPU block.
    fn stride(
        &mut self,
        b: &mut Builder,
        Loop { task, mapping, .. }: Loop,
        [count, unit, group]: [Value; 3],
        done: Label,
        run_block: impl Fn(&mut Builder, &mut Self, Value),
    ) {
        let ty = if mapping.small { Scalar::U32 } else { Scalar::U64 };
        let groups = b.input(Scalar::U64, LaunchParam::GROUPS);
        let slack = b.with(Pure::Sub, unit, 1);
        let last = b.add(count, slack);
        let blocks = if mapping.small { b.div(last, unit) } else { b.div_ceil(count, unit) };
        let [group, groups, blocks] = [group, groups, blocks].map(|number| b.cast(number, ty));
        // The host can launch too many blocks only if it does not know the count.
        let any = if mapping.small { b.constant(true) } else { b.lt(group, blocks) };
        b.when(any, |b| {
            b.forever(&[group], |b, block| {
                let number = b.cast(block[0], Scalar::U64);
                run_block(b, self, number);
                let next = b.add(block[0], groups);
                let finished = b.le(blocks, next);
                b.when(finished, |b| b.break_to(done, &[]));
                // The next block takes over the shared arrays.
                if !task.info.shared.items.is_empty() {
                    self.barrier(b, true);
                }
                vec![next]
            });
        });
    }

    /// Builds a barrier. If it `votes`, the whole block leaves after it if one of its threads has faulted.
    fn barrier(&mut self, b: &mut Builder, votes: bool) {
        let (true, Some(vote), Some(BlockState { faulted: Some(faulted), alive, present, done, .. })) =
            (votes, self.vote, self.block)
        else {
            return b.effect(Op::Barrier, &[]);
        };
        // With no vote in the barrier, waves may see a fault at different barriers. That is safe if a barrier does not
        // wait for a wave that has ended. Otherwise no thread may go on, and set the flag, until all have read it.
        let leaves = match vote {
            Vote::AtBarrier => {
                let own = b.load(faulted, &[b.zero]);
                b.value(Op::BarrierAny, &[own], Scalar::Bool)
            }
            Vote::Flag(flag) => {
                b.effect(Op::Barrier, &[]);
                let word = b.value(Op::AtomicLoad(flag), &[b.zero], Scalar::U32);
                if self.gpu.barrier == Barrier::NeedsAll {
                    b.effect(Op::Barrier, &[]);
                }
                b.with(Pure::Ne, word, 0)
            }
            Vote::Record => {
                b.effect(Op::Barrier, &[]);
                let at = b.constant(record::LATEST as u64);
                let latest = b.value(Op::AtomicLoad(self.record), &[at], Scalar::U64);
                b.eq(latest, self.sequence_number)
            }
        };
        b.when(leaves, |b| b.break_to(done, &[]));
        // These change nothing, but show that the segments up to the next check need no test.
        let no = b.constant(false);
        b.store(faulted, &[b.zero], no);
        b.store(alive, &[b.zero], present);
    }

    /// Builds a segment, which a thread skips if it is missing or has faulted.
    fn segment(&mut self, b: &mut Builder, region: &Region, state: BlockState) {
        if is_harmless(b, region) {
            return drop(b.inline(self, region, &[self.id]));
        }
        let at = [b.zero];
        let alive = b.load(state.alive, &at);
        // If a thread that does not finish the segment kept its old values, those would take registers until now.
        let mut written = Vec::new();
        region.walk(&mut |stmt| {
            let cell = stmt.op.written().filter(|buffer| state.body.per_thread.contains(buffer));
            written.extend(cell.zip(stmt.index().first().and_then(|&at| b.as_bits(at))));
        });
        written.sort_unstable();
        written.dedup();
        let forget = |b: &mut Builder| {
            for &(cell, at) in &written {
                let zero = b.zeros(&[b.buffer(cell).ty])[0];
                let at = b.constant(at);
                b.store(cell, &[at], zero);
            }
        };
        b.branch(alive, &[], |b, is_alive| {
            if !is_alive {
                forget(b);
                return Vec::new();
            }
            let failed = self.catch_faults(b, region, |b, this| drop(b.inline(this, region, &[this.id])), forget);
            if let Some(faulted) = state.faulted.filter(|_| has_checks(region)) {
                let survived = b.not(failed);
                b.store(state.alive, &at, survived);
                b.store(faulted, &at, failed);
            }
            Vec::new()
        });
        // A lane that has faulted has nothing to shuffle, and a substitute value could make another lane loop for ever.
        // So its whole subgroup stops.
        if let Some(faulted) = state.faulted.filter(|_| state.shuffles && has_checks(region)) {
            let alive = b.load(state.alive, &at);
            let faulted = b.load(faulted, &at);
            let stops = any(b, faulted);
            let goes_on = b.not(stops);
            let alive = b.and(alive, goes_on);
            b.store(state.alive, &at, alive);
        }
    }

    /// Fills a shared buffer with zeros. Missing threads do their share too.
    fn clear(&self, b: &mut Builder, buffer: Buffer, threads: u64) {
        let data = b.buffer(buffer).clone();
        let zero = b.int(data.ty, 0);
        let rounds = b.constant(data.scalar_count().div_ceil(threads));
        b.for_each(rounds, |b, round| {
            let first = b.with(Pure::Mul, round, threads);
            let at = b.add(first, self.id);
            let exists = b.with(Pure::Lt, at, data.scalar_count());
            b.when(exists, |b| b.store(buffer, &[at], zero));
        });
    }

    fn collective(&mut self, b: &mut Builder, stmt: &Stmt, collective: Collective, state: BlockState) -> Vec<Value> {
        let BlockState { body, present, threads, .. } = state;
        let subgroups = threads / u64::from(self.gpu.subgroup);
        let args: Vec<Value> = stmt.args.iter().map(|arg| b.load(body.cells[arg], &[b.zero])).collect();
        let member = Member { thread: self.id, present, width: self.gpu.subgroup, subgroups };
        let mut votes = self.voting.contains(stmt);
        let results = member.run(b, collective, &args, |b| self.barrier(b, std::mem::take(&mut votes)));
        for (result, &value) in stmt.results.iter().zip(&results).filter(|_| !collective.is_uniform()) {
            b.store(body.cells[result], &[b.zero], value);
        }
        results
    }
}

/// Returns whether a segment only computes, on a thread's own scalars. A thread that is missing or has faulted can then run
/// it too, whatever values it holds, which spares a branch.
fn is_harmless(module: &Module, segment: &Region) -> bool {
    !segment.any(&|stmt| match stmt.op {
        Op::Pure(op) => op == Pure::AtMost,
        Op::Load(buffer) | Op::Store(buffer) => {
            module.buffer(buffer).storage != Storage::Local || module.fixed_offset(buffer, stmt.index()).is_none()
        }
        Op::If | Op::Block(_) | Op::Declare(_) | Op::Cold => false,
        _ => true,
    })
}

fn flag(b: &mut Builder, name: &str, initial: bool) -> Buffer {
    let flag = b.local(name, Scalar::Bool, &[]);
    let initial = b.constant(initial);
    b.store(flag, &[b.zero], initial);
    flag
}

impl Rewrite for Thread<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match (&stmt.op, self.handler, self.reductions, self.block) {
            (Op::Check(site), Some((handler, details)), ..) => {
                let mut values = [&[b.constant(u64::from(site.0) + 1)], &args[1..]].concat();
                let failed = b.not(args[0]);
                b.when(failed, |b| {
                    b.effect(Op::Cold, &[]);
                    // Every check would otherwise have to hand this many values to the handler.
                    if values.len() > 1 + details {
                        self.record_fault(b, values[0], &values[1..]);
                    }
                    values.resize(1 + details, b.zero);
                    b.break_to(handler, &values);
                });
            }
            (Op::Update(..), _, Some(reductions), _) => reductions.update(b, stmt, args),
            (&Op::Clear(buffer), .., Some(state)) => self.clear(b, buffer, state.threads),
            (Op::Barrier, ..) => self.barrier(b, self.voting.contains(stmt)),
            (&Op::Collective(collective), .., Some(state)) => return self.collective(b, stmt, collective, state),
            (Op::Threads, .., Some(state)) => self.segment(b, &stmt.regions[0], state),
            (Op::Threads, ..) => drop(b.inline(self, &stmt.regions[0], &[self.id])),
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}
