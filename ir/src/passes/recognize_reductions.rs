//! Reduction recognition. It turns the atomics of a parallel loop into reductions, where every iteration updates the
//! same elements.
//!
//! ```text
//! for i in 0..n {                       let mut sum = 0.0;
//!     total[0] += x[i];          →      for i in 0..n { sum += x[i]; }
//! }                                     total[0] += sum;
//! ```
//!
//! The update then costs as much as an update of a variable, and is as accurate. The index may also use the counters of
//! short serial loops, as in `for k in 0..3 { total[k] += x[k] }`.
//!
//! Only an accumulation is moved, which the [`Dependence`] analysis finds. Nothing in the loop can see when an
//! accumulation takes effect, so it may as well do so at the end.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::{Dependence, Loops};
use crate::builder::{Builder, Rewrite};
use crate::{Buffer, KernelIr, Module, Op, Region, Rmw, Scalar, Stmt, Value};

/// The most scalars that one loop reduces into. Each takes a register of every thread.
const MAX_REDUCED: u64 = 32;
/// The most scalars of float sums that one loop reduces into. This limit is higher, as they gain accuracy as well as
/// speed.
const MAX_SUMS: u64 = 128;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let has_atomics = kernel.body.any(&|stmt| matches!(stmt.op, Op::Atomic(..)));
    Ok(has_atomics.then(|| kernel.rewritten(&mut Recognize::default())))
}

/// A buffer and an index into it.
type Element = (Buffer, Vec<Value>);

/// The counters of serial loops that a value depends on, each with its loop's constant count.
type Counters = BTreeMap<Value, u64>;

/// What a loop reduces into for one [`Element`]: a scalar for each value of the counters in its index.
struct Reduction {
    op: Rmw,
    counters: Counters,
}

impl Reduction {
    fn dims(&self) -> Vec<u64> {
        self.counters.values().copied().collect()
    }
}

#[derive(Default)]
struct Recognize {
    /// The variable that stands for each element in the current loop, and the counters that index it.
    variables: FxHashMap<Element, (Buffer, Vec<Value>)>,
}

impl Rewrite for Recognize {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Parallel(_) => self.parallel(b, stmt, args),
            Op::Atomic(buffer, op)
                if let Some((variable, counters)) = self.variables.get(&(buffer, stmt.index().to_vec())) =>
            {
                let index = b.new_values(counters);
                b.effect(Op::Update(*variable, op), &[&args[..1], &index].concat());
            }
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}

impl Recognize {
    fn parallel(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) {
        let reductions = find_reductions(b, stmt);
        for (element, total) in &reductions {
            let data = b.buffer(element.0).clone();
            let variable = b.local(&data.name, data.ty, &total.dims());
            let identity = b.constant(total.op.identity(data.ty));
            b.each_index(&total.dims(), &[], &mut |b, index| b.store(variable, index, identity));
            self.variables.insert(element.clone(), (variable, total.counters.keys().copied().collect()));
        }
        b.copy_stmt(self, stmt, args);
        for (element, total) in reductions {
            let (variable, counters) = &self.variables[&element];
            let needed = needed_for(&stmt.regions[0], &element.1);
            b.each_index(&total.dims(), &[], &mut |b, index| {
                b.replace(counters, index);
                b.inline_stmts(&mut (), &needed);
                b.loc = stmt.loc;
                let value = b.load(*variable, index);
                deliver(b, &element, total.op, value);
            });
        }
        self.variables.clear();
    }
}

/// Combines a total with its element. The element is skipped if it is out of bounds: nothing has faulted, so no
/// iteration can have updated it.
fn deliver(b: &mut Builder, (buffer, index): &Element, op: Rmw, total: Value) {
    let data = b.buffer(*buffer).clone();
    let index = b.new_values(index);
    let mut extents: Vec<Value> = data.shape_params().map(|extent| b.input(Scalar::U64, extent)).collect();
    extents.extend(data.dims.iter().map(|&dim| b.constant(dim)));
    let exists = index.iter().zip(extents).fold(b.constant(true), |exists, (&at, extent)| {
        let within = b.lt(at, extent);
        b.and(exists, within)
    });
    b.when(exists, |b| _ = b.modify(*buffer, &index, op, total));
}

/// Returns the pure statements of `body` that compute `values`, in order.
fn needed_for(body: &Region, values: &[Value]) -> Vec<Stmt> {
    let mut arithmetic = Vec::new();
    body.walk(&mut |stmt| arithmetic.extend(matches!(stmt.op, Op::Pure(_)).then_some(stmt)));
    let mut wanted: FxHashSet<Value> = values.iter().copied().collect();
    let mut needed = Vec::new();
    for &stmt in arithmetic.iter().rev() {
        if wanted.contains(&stmt.results[0]) {
            wanted.extend(&stmt.args);
            needed.push(stmt.clone());
        }
    }
    needed.reverse();
    needed
}

/// Returns the elements that a parallel loop can reduce into.
fn find_reductions(module: &Module, parallel: &Stmt) -> BTreeMap<Element, Reduction> {
    let accumulations = Dependence::new(module, parallel).accumulations();
    let loops = Loops::of_loop(parallel, &[]);
    let short_count = |counter: Value| {
        let count = module.as_bits(loops.bound(counter)?)?;
        (count <= MAX_SUMS && !parallel.regions[0].params.contains(&counter)).then_some((counter, count))
    };
    let counters_of = |index| loops.counters_of_all(module, index)?.into_iter().map(short_count).collect();
    let mut reductions = BTreeMap::new();
    // The buffers that also have accumulations into elements which differ between iterations.
    let mut scattered = BTreeSet::new();
    parallel.walk(&mut |stmt| {
        if let Op::Atomic(buffer, op) = stmt.op
            && accumulations.contains(&std::ptr::from_ref(stmt))
        {
            match counters_of(stmt.index()) {
                Some(counters) => drop(reductions.insert((buffer, stmt.index().to_vec()), Reduction { op, counters })),
                None => drop(scattered.insert(buffer)),
            }
        }
    });
    let is_sum = |buffer: Buffer, total: &Reduction| total.op == Rmw::Add && module.buffer(buffer).ty.is_float();
    let size = |total: &Reduction| total.counters.values().fold(1, |size: u64, &count| size.saturating_mul(count));
    reductions.retain(|element, total| is_sum(element.0, total) || !scattered.contains(&element.0));
    if reductions.values().map(size).fold(0, u64::saturating_add) > MAX_REDUCED {
        let mut room = MAX_SUMS;
        reductions.retain(|element, total| {
            let stays = is_sum(element.0, total) && size(total) <= room;
            room -= if stays { size(total) } else { 0 };
            stays
        });
    }
    reductions
}
