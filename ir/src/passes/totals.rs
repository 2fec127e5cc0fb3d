//! Turns the atomics of a parallel loop into reductions, where every iteration updates the same
//! elements and none looks at them. `total[0] += x` then costs what `total += x` does, and is as accurate. So is
//! `for k in 0..3 { total[k] += x[k] }`.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::accumulations;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Module, Op, Region, Rmw, Scalar, Stmt, Value};

/// The most scalars that one loop reduces into. Each takes a register of every thread.
const MAX_TOTALS: u64 = 32;
/// The same for sums of floats, which gain accuracy as well as speed.
const MAX_SUMS: u64 = 128;

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Totals::default())
}

/// A buffer and an index into it.
type Element = (Buffer, Vec<Value>);

/// The counters of serial loops that a value depends on, each with its loop's constant count.
type Counters = BTreeMap<Value, u64>;

/// What a loop reduces into for one [`Element`]: a scalar for each value of the counters in its index.
struct Total {
    op: Rmw,
    counters: Counters,
}

impl Total {
    fn dims(&self) -> Vec<u64> {
        self.counters.values().copied().collect()
    }
}

#[derive(Default)]
struct Totals {
    /// The variable that stands for each element in the current loop, and the counters that index it.
    variables: FxHashMap<Element, (Buffer, Vec<Value>)>,
}

impl Rewrite for Totals {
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

impl Totals {
    fn parallel(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) {
        let (arithmetic, totals) = fixed_elements(b, &stmt.regions[0]);
        for (element, total) in &totals {
            let data = b.buffer(element.0).clone();
            let variable = b.local(&data.name, data.ty, &total.dims());
            let identity = b.constant(total.op.identity(data.ty));
            each_index(b, &total.dims(), &[], &mut |b, index| b.store(variable, index, identity));
            self.variables.insert(element.clone(), (variable, total.counters.keys().copied().collect()));
        }
        b.copy_stmt(self, stmt, args);
        for (element, total) in totals {
            let (variable, counters) = &self.variables[&element];
            let needed = needed_for(&arithmetic, &element.1);
            each_index(b, &total.dims(), &[], &mut |b, index| {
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

/// Builds `body` for each index of an array of `dims`, after the `outer` axes.
fn each_index(b: &mut Builder, dims: &[u64], outer: &[Value], body: &mut dyn FnMut(&mut Builder, &[Value])) {
    let Some((&dim, inner)) = dims.split_first() else { return body(b, outer) };
    let count = b.constant(dim);
    b.for_each(count, |b, at| each_index(b, inner, &[outer, &[at]].concat(), body));
}

/// Combines a total with its element. If that is out of bounds and yet nothing has faulted, no iteration got to it.
fn deliver(b: &mut Builder, (buffer, index): &Element, op: Rmw, total: Value) {
    let data = b.buffer(*buffer).clone();
    let index = b.new_values(index);
    let mut extents: Vec<Value> = data.shape_registers().map(|extent| b.input(Scalar::U64, extent)).collect();
    extents.extend(data.dims.iter().map(|&dim| b.constant(dim)));
    let exists = index.iter().zip(extents).fold(b.constant(true), |exists, (&at, extent)| {
        let within = b.lt(at, extent);
        b.and(exists, within)
    });
    b.when(exists, |b| _ = b.modify(*buffer, &index, op, total));
}

/// Returns those of the pure statements `arithmetic` that compute `values`, in order.
fn needed_for(arithmetic: &[&Stmt], values: &[Value]) -> Vec<Stmt> {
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

/// Returns the pure statements of a loop that are the same in every iteration, and the elements to reduce into.
fn fixed_elements<'r>(module: &Module, body: &'r Region) -> (Vec<&'r Stmt>, BTreeMap<Element, Total>) {
    let accumulated = accumulations(module, body);
    // A value of the loop is `None` if it can differ between iterations.
    let mut fixed: FxHashMap<Value, Option<Counters>> = body.params.iter().map(|&param| (param, None)).collect();
    let counters_of = |fixed: &FxHashMap<Value, Option<Counters>>, values: &[Value]| {
        let inner = values.iter().filter_map(|value| fixed.get(value));
        inner.cloned().collect::<Option<Vec<Counters>>>().map(|each| each.into_iter().flatten().collect::<Counters>())
    };
    let mut arithmetic = Vec::new();
    let mut totals = BTreeMap::new();
    let mut scattered = BTreeSet::new();
    body.walk(&mut |stmt| {
        let defined = stmt.regions.iter().flat_map(|region| &region.params).chain(&stmt.results);
        fixed.extend(defined.map(|&value| (value, None)));
        match stmt.op {
            Op::Pure(_) if let Some(counters) = counters_of(&fixed, &stmt.args) => {
                fixed.insert(stmt.results[0], Some(counters));
                arithmetic.push(stmt);
            }
            Op::For if let Some(count @ ..=MAX_SUMS) = module.as_bits(stmt.args[0]) => {
                let counter = stmt.regions[0].params[0];
                fixed.insert(counter, Some(Counters::from([(counter, count)])));
            }
            Op::Atomic(buffer, op) if accumulated.contains(&std::ptr::from_ref(stmt)) => {
                match counters_of(&fixed, stmt.index()) {
                    Some(counters) => drop(totals.insert((buffer, stmt.index().to_vec()), Total { op, counters })),
                    None => drop(scattered.insert(buffer)),
                }
            }
            _ => {}
        }
    });
    let is_sum = |buffer: Buffer, total: &Total| total.op == Rmw::Add && module.buffer(buffer).ty.is_float();
    let size = |total: &Total| total.counters.values().fold(1, |size: u64, &count| size.saturating_mul(count));
    totals.retain(|element, total| is_sum(element.0, total) || !scattered.contains(&element.0));
    if totals.values().map(size).fold(0, u64::saturating_add) > MAX_TOTALS {
        let mut room = MAX_SUMS;
        totals.retain(|element, total| {
            let stays = is_sum(element.0, total) && size(total) <= room;
            room -= if stays { size(total) } else { 0 };
            stays
        });
    }
    (arithmetic, totals)
}
