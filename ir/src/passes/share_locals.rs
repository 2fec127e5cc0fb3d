//! Lets large local buffers share one buffer, if they are never in use at the same time.
//!
//! A GPU thread has little local memory, and lowering makes a buffer for every large temporary. A chain of operations
//! on 64 x 64 matrices would soon be refused, although it needs only a few of them at once.
//!
//! ```text
//! declare @a                              declare @a
//! .. stores and loads of @a ..      →     .. stores and loads of @a ..
//! declare @b
//! .. stores and loads of @b ..            .. stores and loads of @a ..
//! ```
//!
//! A buffer's *live range* runs from its first access to its last, in the order of the text. If a loop accesses a
//! buffer that is declared outside it, the range covers that whole loop, as the next iteration may need the contents.
//! Control goes backwards only in loops, so no value in a buffer is needed outside its range. A buffer starts with
//! unspecified contents, so it may as well start with those of another.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::{Buffer, KernelIr, Loc, Module, Op, Region, Stmt, limits};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut liveness = Liveness::default();
    liveness.region(&kernel.module, &kernel.body);
    let hosts = choose_hosts(&kernel.module, &liveness);
    if hosts.is_empty() {
        return Ok(None);
    }
    rename(&mut kernel.body, &hosts);
    let mut shared: Vec<Buffer> = hosts.into_values().collect();
    shared.sort_unstable();
    shared.dedup();
    let declare = |host: Buffer| Stmt::new(Op::Declare(host), &[], &[], liveness.declared[&host].1);
    kernel.body.stmts.splice(0..0, shared.into_iter().map(declare));
    Ok(None)
}

#[derive(Default)]
struct Liveness {
    /// The number of statements that have been visited, which is the position of the next.
    position: usize,
    /// For each loop around this point, the buffers whose ranges must cover that loop.
    loops: Vec<FxHashSet<Buffer>>,
    /// The large local buffers, with the fewest loops around any declaration of each, and its line.
    declared: FxHashMap<Buffer, (usize, Loc)>,
    ranges: FxHashMap<Buffer, Range<usize>>,
    /// The buffers that something other than a load or a store accesses.
    pinned: FxHashSet<Buffer>,
}

impl Liveness {
    fn region(&mut self, module: &Module, region: &Region) {
        for stmt in &region.stmts {
            let start = self.position;
            self.position += 1;
            if let Op::Declare(buffer) = stmt.op
                && module.buffer(buffer).scalar_count() > limits::IN_REGISTERS
            {
                let (depth, _) = self.declared.entry(buffer).or_insert((usize::MAX, stmt.loc));
                *depth = self.loops.len().min(*depth);
            }
            if let Some((buffer, _)) = stmt.op.access()
                && let Some(&(depth, _)) = self.declared.get(&buffer)
            {
                self.cover(buffer, start);
                self.loops.iter_mut().skip(depth).for_each(|outlive| _ = outlive.insert(buffer));
                self.pinned.extend((!matches!(stmt.op, Op::Load(_) | Op::Store(_))).then_some(buffer));
            }
            self.loops.extend(stmt.op.is_loop().then(FxHashSet::default));
            stmt.regions.iter().for_each(|inner| self.region(module, inner));
            if stmt.op.is_loop() {
                self.loops.pop().into_iter().flatten().for_each(|buffer| self.cover(buffer, start));
            }
        }
    }

    /// Extends the range of `buffer` to cover the statements from `start` up to this point.
    fn cover(&mut self, buffer: Buffer, start: usize) {
        let range = self.ranges.entry(buffer).or_insert(start..start);
        *range = range.start.min(start)..self.position;
    }
}

/// Returns the *host* of each buffer that shares: the buffer in which it will lie. A host is its own host.
fn choose_hosts(module: &Module, liveness: &Liveness) -> FxHashMap<Buffer, Buffer> {
    let mut ranges: Vec<_> = liveness.ranges.iter().filter(|(buffer, _)| !liveness.pinned.contains(buffer)).collect();
    ranges.sort_by_key(|&(buffer, range)| (range.start, buffer));
    let mut hosts = FxHashMap::default();
    // Each buffer that stays, and the position from which it is free.
    let mut kept: Vec<(Buffer, usize)> = Vec::new();
    for (&buffer, range) in ranges {
        let data = module.buffer(buffer);
        let fits = |host: Buffer| module.buffer(host).ty == data.ty && module.buffer(host).bytes() >= data.bytes();
        let free = kept.iter_mut().filter(|(host, free_from)| *free_from <= range.start && fits(*host));
        match free.min_by_key(|(host, _)| module.buffer(*host).bytes()) {
            Some((host, free_from)) => {
                hosts.extend([(buffer, *host), (*host, *host)]);
                *free_from = range.end;
            }
            None => kept.push((buffer, range.end)),
        }
    }
    hosts
}

/// Makes each access go to its buffer's host, and removes the declarations of the buffers that share.
fn rename(region: &mut Region, hosts: &FxHashMap<Buffer, Buffer>) {
    region.stmts.retain(|stmt| !matches!(stmt.op, Op::Declare(buffer) if hosts.contains_key(&buffer)));
    for stmt in &mut region.stmts {
        if let Op::Load(buffer) | Op::Store(buffer) = &mut stmt.op {
            *buffer = hosts.get(buffer).copied().unwrap_or(*buffer);
        }
        stmt.regions.iter_mut().for_each(|inner| rename(inner, hosts));
    }
}
