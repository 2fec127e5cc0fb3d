//! Deals with the updates of floats that several iterations make to one element. Their rounding depends on their order,
//! so with no care the result would differ from run to run.
//!
//! The CPU's runtime fixes the order of accumulations. If a loop has other such updates, this pass marks it to run on
//! one thread there.
//!
//! On a GPU no order can be fixed. Under `deterministic=on`, the pass makes the order irrelevant instead:
//!
//! ```text
//!                                       parallel { clear the bins of `grid` }
//! parallel { grid[cell] += x }    →     parallel { add x to the bins of grid[cell], in integers }
//!                                       parallel { grid[k] += the total of its bins }
//! ```
//!
//! Only an accumulation can wait for the end of its loop like that, and only a sum has [`bins`]. So the pass refuses
//! any other such update. An atomic whose result is used is left as it is, since its order is the user's to handle.

mod bins;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use super::select_atomics::contends;
use crate::analysis::{Between, Dependence, Question};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::host::HostBuilder;
use crate::{
    Buffer, CompileError, FaultKind, FaultSite, HostProgram, KernelIr, Module, Op, ParallelLoop, Pure, Rmw, Scalar,
    Site, Stmt, Storage, Sums, Value,
};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, host, body, .. } = kernel;
    let mut loops = Vec::new();
    body.walk(&mut |stmt| loops.extend(matches!(stmt.op, Op::Parallel(_)).then_some(stmt)));
    let mut pass = Order::default();
    let mut len = None;
    for parallel in loops {
        let (Op::Parallel(info), updates @ [_, ..]) = (&parallel.op, &rounding_updates(module, parallel)[..]) else {
            continue;
        };
        if info.sums == Sums::Exact {
            check_accumulations(module, parallel, updates)?;
            let (tables, end) = lay_out(module, host, updates);
            len = Some(len.map_or(end, |len| HostBuilder::new(host, module).compute(Pure::Max, &[len, end])));
            let site =
                module.add_site(FaultSite { kind: FaultKind::Terms(info.number), location: module.location(info.loc) });
            let updates = updates.iter().map(|&update| std::ptr::from_ref(update)).collect();
            pass.binned.insert(parallel, Binned { updates, tables, site });
        } else if needs_one_thread(module, host, parallel, updates) {
            pass.on_one_thread.insert(parallel);
        }
    }
    if let Some(len) = len {
        let mut host = HostBuilder::new(host, module);
        let bins = host.lent_array("bins");
        host.set_length(bins, len);
        module.bins = Some(bins);
    }
    Ok((len.is_some() || !pass.on_one_thread.is_empty()).then(|| rewrite(module, body, &mut pass)))
}

/// Returns the atomics of a loop that round, and whose results are not used.
fn rounding_updates<'a>(module: &Module, parallel: &'a Stmt) -> Vec<&'a Stmt> {
    let used = std::cell::LazyCell::new(|| parallel.regions[0].used_values());
    let mut updates = Vec::new();
    parallel.walk(&mut |stmt| {
        let rounds = matches!(stmt.op, Op::Atomic(buffer, op) if op.rounds(module.buffer(buffer).ty));
        updates.extend((rounds && !used.contains(&stmt.results[0])).then_some(stmt));
    });
    updates
}

/// Returns whether different CPU threads could make one of `updates`, which is not an accumulation, to one element.
fn needs_one_thread(module: &mut Module, host: &mut HostProgram, parallel: &Stmt, updates: &[&Stmt]) -> bool {
    let dependence = Dependence::new(module, parallel);
    let accumulated = dependence.accumulated_buffers();
    let mut buffers: Vec<Buffer> = updates.iter().filter_map(|update| update.op.written()).collect();
    buffers.retain(|buffer| !accumulated.contains_key(buffer));
    let arrays = dependence.written_arrays().filter(|buffer| buffers.contains(buffer));
    let meetings =
        dependence.meetings(arrays, Question { between: Between::Blocks, matters: contends, speculates: false }, host);
    let mut builder = HostBuilder::new(host, module);
    meetings.assumptions.iter().for_each(|assumption| builder.assume(assumption));
    let is_variable = |&buffer: &Buffer| module.buffer(buffer).storage == Storage::Local;
    buffers.iter().any(is_variable) || updates.iter().any(|update| meetings.has(update))
}

fn check_accumulations(module: &Module, parallel: &Stmt, updates: &[&Stmt]) -> Result<(), CompileError> {
    let accumulations = Dependence::new(module, parallel).accumulations();
    let is_binned = |update: &Stmt| {
        matches!(update.op, Op::Atomic(_, Rmw::Add)) && accumulations.contains(&std::ptr::from_ref(update))
    };
    let Some(update) = updates.iter().find(|update| !is_binned(update)) else { return Ok(()) };
    let name = update.op.written().map_or("", |buffer| &module.buffer(buffer).name);
    let message =
        format!("the threads of a GPU update `{name}` in any order, and `deterministic=on` cannot make that repeat");
    Err(CompileError::refused(message, module.location(update.loc))
        .note("it can do so only for `+=` and `-=` on an `Array` that the loop does not otherwise use")
        .help("use such an array, a variable from outside the loop, or `block::sum`"))
}

/// Returns where the bins of each updated buffer start, and where they all end.
fn lay_out(module: &mut Module, host: &mut HostProgram, updates: &[&Stmt]) -> (BTreeMap<Buffer, Value>, Value) {
    let mut tables = BTreeMap::new();
    let mut end = module.constant(0u64);
    for buffer in updates.iter().filter_map(|update| update.op.written()) {
        tables.entry(buffer).or_insert_with(|| {
            let shape = module.shape(buffer);
            let words = module.buffer(buffer).scalar_count() * bins::count(module.buffer(buffer).ty);
            let mut host = HostBuilder::new(host, module);
            let words = host.product(&shape, words);
            let next = host.compute(Pure::Add, &[words, end]);
            std::mem::replace(&mut end, next)
        });
    }
    (tables, end)
}

#[derive(Default)]
struct Order {
    on_one_thread: FxHashSet<*const Stmt>,
    binned: FxHashMap<*const Stmt, Binned>,
}

/// The exact sums of one loop.
struct Binned {
    updates: FxHashSet<*const Stmt>,
    /// Where the bins of each buffer start.
    tables: BTreeMap<Buffer, Value>,
    site: Site,
}

impl Rewrite for Order {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Op::Parallel(info) = &stmt.op else { return b.copy_stmt(self, stmt, args) };
        if self.on_one_thread.contains(&std::ptr::from_ref(stmt)) {
            let op = Op::Parallel(Arc::new(ParallelLoop { sums: Sums::OneThread, ..(**info).clone() }));
            return b.copy_stmt(&mut (), &Stmt { op, ..stmt.clone() }, args);
        }
        let Some(mut binned) = self.binned.remove(&std::ptr::from_ref(stmt)) else {
            return b.copy_stmt(&mut (), stmt, args);
        };
        binned.for_each_scalar(b, info, |b, bins, _, _| bins.clear(b));
        b.copy_stmt(&mut binned, stmt, args);
        binned.for_each_scalar(b, info, |b, bins, buffer, index| bins.deliver(b, buffer, index));
        Vec::new()
    }
}

impl Binned {
    /// Returns the bins of `buffer[index]`.
    fn bins(&self, b: &mut Builder, buffer: Buffer, index: &[Value]) -> bins::Bins {
        let data = b.buffer(buffer).clone();
        let mut extents = b.shape(buffer);
        extents.extend(data.dims.iter().map(|&dim| b.constant(dim)));
        let position = b.row_major(index.iter().copied().zip(extents));
        let offset = b.with(Pure::Mul, position, bins::count(data.ty));
        bins::Bins {
            words: b.bins.expect("the bins have been added"),
            first: b.add(self.tables[&buffer], offset),
            ty: data.ty,
        }
    }

    /// Builds a parallel loop over each updated buffer, in the name of the loop `like`.
    fn for_each_scalar(
        &self,
        b: &mut Builder,
        like: &ParallelLoop,
        body: impl Fn(&mut Builder, bins::Bins, Buffer, &[Value]),
    ) {
        for &buffer in self.tables.keys() {
            b.loc = like.loc;
            let shape = b.shape(buffer);
            let count = shape.iter().fold(b.constant(1u64), |count, &extent| b.mul(count, extent));
            let position = b.open(&[Scalar::U64])[0];
            let element = b.unflatten(position, &shape);
            b.each_index(&b.buffer(buffer).dims.clone(), &element, &mut |b, index| {
                let bins = self.bins(b, buffer, index);
                body(b, bins, buffer, index);
            });
            let region = b.close(&[]);
            b.add_stmt(Op::Parallel(like.helper().into()), &[count; 2], vec![region], &[]);
        }
    }
}

impl Rewrite for Binned {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Atomic(buffer, _) if self.updates.contains(&std::ptr::from_ref(stmt)) => {
                let bins = self.bins(b, buffer, &args[1..]);
                bins.add(b, args[0], self.site, |b| drop(b.copy_stmt(&mut (), stmt, args)));
                Vec::new()
            }
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
