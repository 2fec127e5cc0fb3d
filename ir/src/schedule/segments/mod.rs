//! Splits the body of a block at its barriers.
//!
//! The result is a *skeleton*, which all the threads of the block follow together. It holds the barriers and
//! collectives, the control flow around them, and the uniform values that steer that. The rest falls into *segments*,
//! which each thread runs for itself.
//!
//! The CPU makes each segment a loop over the threads. A GPU skips the segments in threads that are missing or have
//! faulted. Those threads still follow the skeleton, and so reach every barrier.

mod crossing;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::BlockBody;
use crate::analysis::Divergence;
use crate::{Buffer, CompileError, Exit, Label, Loc, Module, Op, Region, Scalar, Stmt, Storage, Value};

/// Splits `body` into a skeleton and segments. `body` takes the numbers of the block and the thread.
pub(super) fn split(module: &mut Module, body: &Region) -> Result<BlockBody, CompileError> {
    let block = body.params[0];
    let thread = body.params[1];
    let divergence = Divergence::in_block(module, body, &[thread]);
    if divergence.bad_barrier.is_some() {
        return Err(CompileError::Internal("a barrier stopped being uniform".to_owned()));
    }
    let zero = module.constant(0u64);
    let mut splitter = Splitter {
        module,
        divergence,
        thread,
        zero,
        segments: Vec::new(),
        open: Segment::default(),
        parked: Vec::new(),
        results: FxHashMap::default(),
        flags: FxHashMap::default(),
        cells: FxHashMap::default(),
        locals: Vec::new(),
        carried: FxHashMap::default(),
        per_thread: Vec::new(),
        regions: 0,
    };
    let mut region = splitter.region(body, &[]);
    region.params = vec![block];
    splitter.place_locals();
    splitter.carry_in_place();
    splitter.connect();
    let segments = std::mem::take(&mut splitter.segments);
    let mut bodies = segments.into_iter().map(|segment| splitter.finish(segment)).collect::<Vec<_>>().into_iter();
    fill_in(&mut region, &mut bodies);
    Ok(BlockBody { region, per_thread: splitter.per_thread, cells: splitter.cells })
}

/// Code that each thread runs for itself.
#[derive(Default)]
struct Segment {
    stmts: Vec<Stmt>,
    exit: Exit,
    /// The blocks that some threads had left when the segment began. Such threads are *parked*, and skip the segment.
    parked: Vec<Label>,
    /// The number of the skeleton's region that the segment stands in.
    region: usize,
    written: FxHashSet<Buffer>,
    /// Uniform conditions that the segment checks, and that later uniform loads may rely on.
    checked: Vec<(Value, Loc)>,
}

struct Splitter<'m> {
    module: &'m mut Module,
    divergence: Divergence,
    thread: Value,
    zero: Value,
    segments: Vec<Segment>,
    open: Segment,
    /// The blocks that only some threads have left. No barrier can come before their ends.
    parked: Vec<Label>,
    /// The results of the skeleton's blocks.
    results: FxHashMap<Label, Vec<Value>>,
    /// The flag that says whether a thread has left a block, for each block that only some threads may leave.
    flags: FxHashMap<Label, Buffer>,
    /// Where varying values are kept between segments.
    cells: FxHashMap<Value, Buffer>,
    /// The varying locals that the skeleton declares, and in which region.
    locals: Vec<(Buffer, usize)>,
    /// The cells of the values that the skeleton's loops carry, and the region of each loop's body.
    carried: FxHashMap<Buffer, usize>,
    per_thread: Vec<Buffer>,
    regions: usize,
}

impl Splitter<'_> {
    /// Returns the `values` whose receivers are uniform.
    fn uniform(&self, values: &[Value], receivers: &[Value]) -> Vec<Value> {
        let pairs = values.iter().zip(receivers);
        pairs.filter(|(_, receiver)| self.divergence.is_uniform(**receiver)).map(|(&value, _)| value).collect()
    }

    fn new_cell(&mut self, ty: Scalar) -> Buffer {
        let cell = self.module.add_buffer("kept", ty, &[], Storage::Local);
        self.per_thread.push(cell);
        cell
    }

    fn store(&self, cell: Buffer, value: Value) -> Stmt {
        Stmt::new(Op::Store(cell), &[value, self.zero], &[], Loc::default())
    }

    /// Returns the stores that pass `values` to the `receivers` that vary, and gives each such receiver a cell.
    fn pass(&mut self, values: &[Value], receivers: &[Value]) -> Vec<Stmt> {
        let mut stores = Vec::new();
        for (&value, &receiver) in values.iter().zip(receivers) {
            if !self.divergence.is_uniform(receiver) {
                let cell =
                    self.cells.get(&receiver).copied().unwrap_or_else(|| self.new_cell(self.module.ty(receiver)));
                self.cells.insert(receiver, cell);
                stores.push(self.store(cell, value));
            }
        }
        stores
    }

    /// Ends the open segment, leaving an empty `Threads` in its place.
    fn flush(&mut self, out: &mut Vec<Stmt>, region: usize) {
        let next = Segment { parked: self.parked.clone(), ..Segment::default() };
        let segment = Segment { region, ..std::mem::replace(&mut self.open, next) };
        if segment.stmts.is_empty() && segment.exit.yielded().is_some() {
            return;
        }
        out.push(Stmt::new(Op::Threads, &[], &[], segment.stmts.first().map_or(Loc::default(), |stmt| stmt.loc)));
        for &(ok, loc) in &segment.checked {
            let arms = vec![Region::default(), Region { exit: Exit::Stop, ..Region::default() }];
            out.push(Stmt { regions: arms, ..Stmt::new(Op::If, &[ok], &[], loc) });
        }
        self.segments.push(segment);
    }

    /// Returns the skeleton of a region that yields to `receivers`.
    fn region(&mut self, region: &Region, receivers: &[Value]) -> Region {
        self.regions += 1;
        let id = self.regions;
        let mut out = Vec::new();
        self.open.parked.clone_from(&self.parked);
        region.stmts.iter().for_each(|stmt| self.stmt(stmt, &mut out, id));
        let (receivers, leaves) = match region.exit {
            Exit::Break(label, _) => (self.results[&label].clone(), Some(label)),
            _ => (receivers.to_vec(), None),
        };
        let exit = if self.parked.is_empty() || region.exit.yielded().is_some() {
            let stores = self.pass(region.exit.values(), &receivers);
            let values = self.uniform(region.exit.values(), &receivers);
            self.open.stmts.extend(stores);
            match (leaves, &region.exit) {
                (Some(label), _) => Exit::Break(label, values),
                (_, Exit::Stop) => Exit::Stop,
                _ => Exit::Yield(values),
            }
        } else {
            // Only the threads that are not parked take this exit.
            self.open.exit = region.exit.clone();
            self.parked.extend(leaves);
            Exit::default()
        };
        self.flush(&mut out, id);
        Region { params: self.uniform(&region.params, &region.params), stmts: out, exit }
    }

    /// Puts `stmt` in the skeleton's statements `out`, or in the open segment.
    fn stmt(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>, region: usize) {
        let all_uniform = stmt.args.iter().chain(&stmt.results).all(|&value| self.divergence.is_uniform(value));
        let is_private = |buffer| self.divergence.is_private(self.module, buffer);
        let steers = self.divergence.is_collective(stmt)
            || stmt.results.iter().any(|&result| self.divergence.is_uniform(result));
        match stmt.op {
            Op::Pure(_) if all_uniform => out.push(stmt.clone()),
            Op::Declare(buffer) if is_private(buffer) => self.locals.push((buffer, region)),
            Op::Declare(_) => out.push(stmt.clone()),
            _ if !self.parked.is_empty() => self.add_to_segment(stmt),
            Op::Check(_) if all_uniform => {
                if self.module.log.is_some_and(|log| self.open.written.contains(&log)) {
                    self.flush(out, region);
                }
                out.push(stmt.clone());
            }
            Op::Load(buffer) if all_uniform => {
                if self.open.written.contains(&buffer) || !self.open.checked.is_empty() {
                    self.flush(out, region);
                }
                out.push(stmt.clone());
            }
            Op::Store(buffer) if is_private(buffer) || self.module.buffer(buffer).storage != Storage::Local => {
                self.add_to_segment(stmt)
            }
            Op::Barrier if self.follows_barrier(out) => {}
            Op::Store(_) | Op::Clear(_) | Op::Barrier => {
                self.flush(out, region);
                out.push(stmt.clone());
            }
            Op::Collective(_) => self.collective(stmt, out, region),
            Op::If | Op::Block(_) | Op::Loop | Op::For if steers => self.compound(stmt, out, region),
            _ => self.add_to_segment(stmt),
        }
    }

    /// Returns whether no memory has been touched since the skeleton's last barrier, which `out` holds.
    fn follows_barrier(&self, out: &[Stmt]) -> bool {
        let touches = |stmt: &&Stmt| !matches!(stmt.op, Op::Pure(_) | Op::Assume | Op::Cold | Op::Check(_));
        self.open.stmts.iter().all(|stmt| matches!(stmt.op, Op::Pure(_) | Op::Assume | Op::Cold))
            && out.iter().rfind(touches).is_some_and(|stmt| matches!(stmt.op, Op::Barrier))
    }

    fn add_to_segment(&mut self, stmt: &Stmt) {
        stmt.walk(&mut |inner| self.open.written.extend(inner.op.written()));
        if matches!(stmt.op, Op::Check(_)) && self.parked.is_empty() && self.divergence.is_uniform(stmt.args[0]) {
            self.open.checked.push((stmt.args[0], stmt.loc));
        }
        self.parked.extend(stmt.escapes());
        self.open.stmts.push(stmt.clone());
    }

    /// Adds a branch, a block or a loop to the skeleton. The varying values that it passes on go through cells.
    fn compound(&mut self, stmt: &Stmt, out: &mut Vec<Stmt>, region: usize) {
        let mut args = stmt.args.to_vec();
        let mut receivers = stmt.results.to_vec();
        match stmt.op {
            Op::Loop | Op::For => {
                let counted = usize::from(matches!(stmt.op, Op::For));
                receivers = stmt.regions[0].params[counted..].to_vec();
                let stores = self.pass(&args[counted..], &receivers);
                self.open.stmts.extend(stores);
                args = self.uniform(&args, &stmt.regions[0].params);
                let kept: Vec<_> = stmt
                    .results
                    .iter()
                    .zip(&receivers)
                    .filter_map(|(&result, param)| Some((result, *self.cells.get(param)?)))
                    .collect();
                self.cells.extend(kept);
                let cells = receivers.iter().filter_map(|param| self.cells.get(param));
                self.carried.extend(cells.map(|&cell| (cell, self.regions + 1)));
            }
            Op::Block(label) => {
                self.results.insert(label, receivers.clone());
                if self.divergence.splits(label) {
                    let flag = self.new_cell(Scalar::Bool);
                    let no = self.module.constant(false);
                    self.flags.insert(label, flag);
                    self.open.stmts.push(self.store(flag, no));
                }
            }
            _ => {}
        }
        // A result that only a break in a segment sets needs its cell from the start.
        self.pass(&receivers, &receivers);
        self.flush(out, region);
        let mut parked = Vec::new();
        let mut arm = |arm| {
            let arm = self.region(arm, &receivers);
            parked.append(&mut self.parked);
            arm
        };
        let regions = stmt.regions.iter().map(&mut arm).collect();
        parked.retain(|&label| !matches!(stmt.op, Op::Block(own) if own == label));
        self.open.parked.clone_from(&parked);
        self.parked = parked;
        out.push(Stmt {
            regions,
            ..Stmt::new(stmt.op.clone(), &args, &self.uniform(&stmt.results, &stmt.results), stmt.loc)
        });
    }

    /// Returns the region of a segment. The region skips the threads that are parked, and parks the threads that break.
    fn finish(&mut self, segment: Segment) -> Region {
        let out = self.module.add_label();
        let loc = Loc::default();
        let mut body = Region { params: Vec::new(), stmts: segment.stmts, exit: segment.exit };
        self.redirect(&mut body, out);
        let mut stmt = Stmt { regions: vec![body], ..Stmt::new(Op::Block(out), &[], &[], loc) };
        let mut loads = Vec::new();
        for label in segment.parked.into_iter().collect::<std::collections::BTreeSet<_>>() {
            let left = self.module.fresh(Scalar::Bool);
            loads.push(Stmt::new(Op::Load(self.flags[&label]), &[self.zero], &[left], loc));
            let arms = vec![Region::default(), Region { stmts: vec![stmt], ..Region::default() }];
            stmt = Stmt { regions: arms, ..Stmt::new(Op::If, &[left], &[], loc) };
        }
        loads.push(stmt);
        Region { params: vec![self.thread], stmts: loads, exit: Exit::default() }
    }

    /// Turns each break out of a skeleton's block into setting that block's flag and breaking out of `out`.
    fn redirect(&mut self, region: &mut Region, out: Label) {
        region.stmts.iter_mut().flat_map(|stmt| &mut stmt.regions).for_each(|inner| self.redirect(inner, out));
        if let Exit::Break(label, values) = &region.exit
            && let Some(&flag) = self.flags.get(label)
        {
            let stores = self.pass(values, &self.results[label].clone());
            let yes = self.module.constant(true);
            region.stmts.extend(stores.into_iter().chain([self.store(flag, yes)]));
            region.exit = Exit::Break(out, Vec::new());
        }
    }
}

/// Gives each empty `Threads` its region, in order.
fn fill_in(region: &mut Region, bodies: &mut impl Iterator<Item = Region>) {
    for stmt in &mut region.stmts {
        match stmt.op {
            Op::Threads => stmt.regions.extend(bodies.next()),
            _ => stmt.regions.iter_mut().for_each(|inner| fill_in(inner, bodies)),
        }
    }
}
