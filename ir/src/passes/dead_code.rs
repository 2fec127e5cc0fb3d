//! Dead-code elimination. It removes the statements, results, carried values and local buffers that nothing needs.
//!
//! ```text
//! %sum: f32, %unused: f32 = for $9, 0.0f32, 1.0f32 |..| { .. }      →      %sum: f32 = for $9, 0.0f32 |..| { .. }
//! store @x[0], %sum                                                        store @x[0], %sum
//! ```
//!
//! Everything starts as dead. A statement that has an effect outside the kernel is live, and so is all that a live
//! statement uses. A check counts as an effect, so no fault is lost. A `loop` is kept too, since it may never end.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::{Buffer, Exit, KernelIr, Label, Module, Op, Region, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    remove(&kernel.module, &mut kernel.body);
    Ok(None)
}

/// Removes the dead code of a region that takes and yields nothing.
pub(crate) fn remove(module: &Module, body: &mut Region) {
    Live::new(module, FxHashSet::default(), false).remove_rest(body);
}

/// Removes all the code that does not affect what the buffers `kept` hold, apart from checks and barriers. The caller
/// must know that every loop ends.
pub(crate) fn slice(module: &Module, body: &mut Region, kept: impl IntoIterator<Item = Buffer>) {
    Live::new(module, kept.into_iter().collect(), true).remove_rest(body);
}

/// What has been found to be live so far.
struct Live<'m> {
    module: &'m Module,
    values: FxHashSet<Value>,
    /// The buffers that something reads.
    buffers: FxHashSet<Buffer>,
    /// The results of each block.
    blocks: FxHashMap<Label, Vec<Value>>,
    /// Whether a write to any memory counts only if that is read, and a loop or a break only if its block is live.
    is_slice: bool,
    live_blocks: FxHashSet<Label>,
}

/// Returns the values that a statement's regions yield to.
fn receivers(stmt: &Stmt) -> &[Value] {
    match stmt.op {
        Op::Loop => &stmt.regions[0].params,
        Op::For => &stmt.regions[0].params[1..],
        _ => &stmt.results,
    }
}

impl<'m> Live<'m> {
    fn new(module: &'m Module, buffers: FxHashSet<Buffer>, is_slice: bool) -> Self {
        let live_blocks = FxHashSet::default();
        Self { module, values: FxHashSet::default(), buffers, blocks: FxHashMap::default(), is_slice, live_blocks }
    }

    fn remove_rest(mut self, body: &mut Region) {
        let size = |live: &Self| live.values.len() + live.buffers.len() + live.live_blocks.len();
        loop {
            let before = size(&self);
            self.mark_region(body, &[]);
            if before == size(&self) {
                break;
            }
        }
        self.sweep_region(body, &[]);
    }

    /// Returns whether the exit of a region has an effect besides passing values on.
    fn leaves(&self, exit: &Exit) -> bool {
        match exit {
            Exit::Yield(_) => false,
            Exit::Break(label, _) => !self.is_slice || self.live_blocks.contains(label),
            Exit::Stop => !self.is_slice,
        }
    }

    /// Marks each source as live if its receiver is live.
    fn mark_flow(&mut self, sources: &[Value], receivers: &[Value]) {
        for (source, receiver) in sources.iter().zip(receivers) {
            if self.values.contains(receiver) {
                self.values.insert(*source);
            }
        }
    }

    /// Marks what a region needs, from its end to its start, and returns whether the region does anything.
    fn mark_region(&mut self, region: &Region, receivers: &[Value]) -> bool {
        match &region.exit {
            Exit::Yield(values) => self.mark_flow(values, receivers),
            Exit::Break(label, values) => self.mark_flow(values, &self.blocks[label].clone()),
            Exit::Stop => {}
        }
        region.stmts.iter().rev().fold(self.leaves(&region.exit), |needed, stmt| self.mark_stmt(stmt) | needed)
    }

    /// Returns whether `stmt` is needed, and if so marks what it uses.
    fn mark_stmt(&mut self, stmt: &Stmt) -> bool {
        match stmt.op {
            Op::Block(label) => drop(self.blocks.insert(label, stmt.results.to_vec())),
            Op::Repeat(flag) => drop(self.buffers.insert(flag)),
            Op::For => self.mark_flow(receivers(stmt), &stmt.results),
            _ => {}
        }
        let inside =
            stmt.regions.iter().fold(false, |needed, region| self.mark_region(region, receivers(stmt)) | needed);
        if !inside && !self.is_needed(stmt) {
            return false;
        }
        if let (Op::Block(label), true) = (&stmt.op, self.is_slice) {
            self.live_blocks.insert(*label);
        }
        let plain = if matches!(stmt.op, Op::Loop | Op::For) {
            stmt.args.len() - receivers(stmt).len()
        } else {
            stmt.args.len()
        };
        self.values.extend(&stmt.args[..plain]);
        self.mark_flow(&stmt.args[plain..], receivers(stmt));
        self.buffers.extend(stmt.op.access().map(|(buffer, _)| buffer));
        true
    }

    /// Returns whether `stmt` is needed whatever its regions hold.
    fn is_needed(&self, stmt: &Stmt) -> bool {
        let has_live_result = || stmt.results.iter().any(|result| self.values.contains(result));
        match stmt.op {
            Op::Declare(buffer) | Op::DeclareShared(buffer) if self.is_slice => self.buffers.contains(&buffer),
            _ if let Some(buffer) = stmt.op.written().filter(|_| self.is_slice) => {
                self.buffers.contains(&buffer) || has_live_result()
            }
            Op::Call(_) | Op::Loop | Op::Collective(_) | Op::Peek(_) | Op::AtomicLoad(_) if self.is_slice => {
                has_live_result()
            }
            Op::Call(callee) => {
                has_live_result() || self.module.function(callee).body.any(&|own| matches!(own.op, Op::Check(_)))
            }
            Op::Declare(buffer) | Op::Store(buffer) if self.module.buffer(buffer).storage == Storage::Local => {
                self.buffers.contains(&buffer)
            }
            Op::Pure(_)
            | Op::Cold
            | Op::Load(_)
            | Op::Greatest
            | Op::Group
            | Op::Thread
            | Op::If
            | Op::Block(_)
            | Op::For
            | Op::Task(_)
            | Op::Threads
            | Op::Lanes(_) => has_live_result(),
            _ => true,
        }
    }

    /// Returns `values` without the ones whose receivers are dead. The `receivers` match the last of `values`, and any
    /// values before those are kept.
    fn kept(&self, values: &[Value], receivers: &[Value]) -> Vec<Value> {
        let (plain, passed) = values.split_at(values.len() - receivers.len());
        let passed = passed.iter().zip(receivers).filter(|(_, receiver)| self.values.contains(receiver));
        plain.iter().chain(passed.map(|(value, _)| value)).copied().collect()
    }

    /// Removes the dead code of a region, and returns whether the region still does anything.
    fn sweep_region(&self, region: &mut Region, receivers: &[Value]) -> bool {
        match &mut region.exit {
            Exit::Yield(values) => *values = self.kept(values, receivers),
            Exit::Break(label, values) => *values = self.kept(values, &self.blocks[label]),
            Exit::Stop => {}
        }
        region.stmts.retain_mut(|stmt| matches!(stmt.op, Op::Cold) || self.sweep_stmt(stmt));
        region.stmts.iter().any(|stmt| !matches!(stmt.op, Op::Cold)) || self.leaves(&region.exit)
    }

    /// Removes the dead code inside `stmt`, and returns whether the statement stays.
    fn sweep_stmt(&self, stmt: &mut Stmt) -> bool {
        let needed = self.is_needed(stmt);
        if stmt.regions.is_empty() {
            return needed;
        }
        let receivers = receivers(stmt).to_vec();
        if matches!(stmt.op, Op::Loop | Op::For) {
            stmt.args = self.kept(&stmt.args, &receivers).into();
            stmt.regions[0].params = self.kept(&stmt.regions[0].params, &receivers);
        }
        if !stmt.results.is_empty() {
            stmt.results = self.kept(&stmt.results, &receivers).into();
        }
        stmt.regions.iter_mut().fold(needed, |needed, region| self.sweep_region(region, &receivers) | needed)
    }
}
