//! Makes serial inner loops of the axes of a parallel loop along which it only accumulates.
//!
//! ```text
//! for [i, j] in ndrange([n, m]) {          for i in 0..n {
//!     y[i] += a[[i, j]] * x[j];      →         for j in 0..m { y[i] += a[[i, j]] * x[j]; }
//! }                                        }
//! ```
//!
//! Each element then belongs to one iteration, so `select-atomics` needs no atomic, and every device adds the terms in
//! the same order. The iterations of a parallel loop may run in any order, so this order is right too.
//!
//! A few very long sums would leave most threads idle. So the kernel assumes that it has enough sums, and any other
//! launch gets the cautious kernel, which keeps its atomics.

use std::sync::Arc;

use super::Outcome;
use crate::analysis::{Loops, affine};
use crate::builder::{Builder, Rewrite};
use crate::host::{Assumption, HostBuilder, is_on_host};
use crate::{KernelIr, Module, Op, ParallelLoop, Pure, Stmt, Value};

/// A sum of this many terms is short enough however few sums there are.
const SHORT: i128 = 256;
/// So many sums are enough for the CPU, whatever their length.
const CPU_SUMS: i128 = 8;
/// On a GPU, a sum may have so many further terms for each sum that there is.
const TERMS_PER_SUM: i128 = 8;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    if kernel.host.is_cautious || !kernel.body.any(&|stmt| summed_axes(&kernel.module, stmt).is_some()) {
        return Ok(None);
    }
    let mut pass = Nest { is_gpu: kernel.host.is_gpu, assumptions: Vec::new() };
    let body = kernel.rewritten(&mut pass);
    let mut host = HostBuilder::new(&mut kernel.host, &mut kernel.module);
    pass.assumptions.iter().for_each(|assumption| host.assume(assumption));
    Ok(Some(body))
}

/// If `stmt` is a parallel loop that has axes to nest, returns whether each of its axes is one of those.
fn summed_axes(module: &Module, stmt: &Stmt) -> Option<Vec<bool>> {
    let Op::Parallel(info) = &stmt.op else { return None };
    let indices = &stmt.regions[0].params;
    let has_claims = || module.shadow.is_some_and(|shadow| stmt.accesses(shadow));
    if info.block_dim.is_some() || indices.len() < 2 || has_claims() {
        return None;
    }
    let loops = Loops::of_loop(stmt, &[]);
    let mut summed: Option<Vec<bool>> = None;
    stmt.walk(&mut |inner| {
        let Op::Update(buffer, _) = inner.op else { return };
        let Some(counters) = loops.counters_of_all(module, inner.index()) else { return };
        let own: Vec<bool> = indices.iter().map(|index| !counters.contains(index)).collect();
        // Each other axis must tell the elements apart, or the update would still be atomic.
        let is_an_axis = |index: &Value| {
            inner.index().iter().any(|&at| {
                let mut terms = affine::terms(module, at, 2);
                terms.retain(|term| !loops.is_invariant(term.0));
                terms == [(*index, 1)]
            })
        };
        let separates = indices.iter().filter(|index| counters.contains(index)).all(is_an_axis);
        if module.is_users_array(buffer) && separates && own.contains(&true) && own.contains(&false) {
            summed.get_or_insert(own);
        }
    });
    summed.filter(|_| stmt.args[1..].iter().all(|&extent| is_on_host(module, extent)))
}

/// Returns the `items` of the axes that are summed, or else those of the others.
fn of_axes<T: Copy>(items: &[T], summed: &[bool], wanted: bool) -> Vec<T> {
    items.iter().zip(summed).filter(|axis| *axis.1 == wanted).map(|axis| *axis.0).collect()
}

struct Nest {
    is_gpu: bool,
    assumptions: Vec<Assumption>,
}

impl Nest {
    /// Assumes that there are enough sums for their length. Returns false if constants show that there are not.
    fn assume_enough(&mut self, module: &Module, sums: &[Value], terms: &[Value]) -> bool {
        let mut short = vec![(SHORT, Vec::new()), (-1, terms.to_vec())];
        let options = if self.is_gpu {
            short.push((TERMS_PER_SUM, sums.to_vec()));
            vec![short]
        } else {
            vec![short, vec![(1, sums.to_vec()), (-CPU_SUMS, Vec::new())]]
        };
        // A constant number of sums that is small suits the reductions and the threads' copies better.
        let count =
            sums.iter().map(|&extent| module.as_bits(extent).map(|extent| extent as f64)).product::<Option<f64>>();
        let is_plausible = count.is_none_or(|count| count >= SHORT as f64);
        self.assumptions.extend(is_plausible.then_some(Assumption::AnyNatural(options)));
        is_plausible
    }

    /// Builds a serial loop for each of the `axes`, which pair an old index with its extent, around the loop's body.
    fn nest(&mut self, b: &mut Builder, axes: &[(Value, Value)], parallel: &Stmt) {
        let Some((&(index, extent), inner)) = axes.split_first() else {
            let indices = b.new_values(&parallel.regions[0].params);
            return drop(b.inline(self, &parallel.regions[0], &indices));
        };
        b.for_each(extent, |b, counter| {
            b.replace(&[index], &[counter]);
            self.nest(b, inner, parallel);
        });
    }
}

impl Rewrite for Nest {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let (Op::Parallel(info), Some(summed)) = (&stmt.op, summed_axes(b, stmt)) else {
            return b.copy_stmt(self, stmt, args);
        };
        let [kept, nested] = [false, true].map(|wanted| of_axes(&args[1..], &summed, wanted));
        if !self.assume_enough(b, &kept, &nested) {
            return b.copy_stmt(self, stmt, args);
        }
        let product = kept[1..].iter().fold(kept[0], |product, &extent| b.mul(product, extent));
        let runs = b.with(Pure::Ne, args[0], 0);
        let count = b.select(runs, product, b.zero);

        let old = &stmt.regions[0].params;
        let indices = b.open(&b.types(&kept));
        b.replace(&of_axes(old, &summed, false), &indices);
        self.nest(b, &of_axes(old, &summed, true).into_iter().zip(nested).collect::<Vec<_>>(), stmt);
        let body = b.close(&[]);
        b.loc = stmt.loc;
        let info = ParallelLoop { extents: of_axes(&info.extents, &summed, false), ..(**info).clone() };
        b.add_stmt(Op::Parallel(Arc::new(info)), &[&[count], &kept[..]].concat(), vec![body], &[])
    }
}
