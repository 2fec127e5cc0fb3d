//! Marks each parallel loop that may be *fused* with the loops before it.
//!
//! ```text
//! for i in 0..n { v[i] += dt * f[i]; }
//! for i in 0..m { x[i] += dt * v[i]; }         // fusable
//! for i in 0..m { d[i] = x[i + 1] - x[i]; }    // not fusable
//! ```
//!
//! An iteration of such a loop depends only on the iteration with the same index in the earlier loops. So if their
//! extents turn out to be equal, the CPU takes each chunk through all of them while it is in the cache.
//!
//! That holds if the loops only load and store, and if each array that one of them writes and another reaches is
//! *divided* between the iterations: for each axis of the loops, one axis of the array is always indexed by it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::{KernelIr, LaunchParam, Module, Op, Region, Stmt, Storage};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    mark(&kernel.module, &mut kernel.body);
    Ok(None)
}

/// How some loops reach one array.
#[derive(Clone)]
struct Reach {
    is_written: bool,
    /// For each axis of the loops, a bit for each axis of the array that it always indexes.
    axes: Vec<u32>,
}

impl Reach {
    fn and(&self, other: &Self) -> Self {
        let axes = self.axes.iter().zip(&other.axes).map(|(own, others)| own & others).collect();
        Self { is_written: self.is_written || other.is_written, axes }
    }
}

/// How some loops reach each array.
struct Footprint {
    rank: usize,
    arrays: BTreeMap<LaunchParam, Reach>,
}

impl Footprint {
    /// Returns the footprint of a statement, if that is a parallel loop that can be fused at all.
    fn of(module: &Module, parallel: &Stmt) -> Option<Self> {
        let Op::Parallel(info) = &parallel.op else { return None };
        let indices = &parallel.regions[0].params;
        let mut this = Self { rank: indices.len(), arrays: BTreeMap::new() };
        let mut is_plain = info.block_dim.is_none();
        let mut locals = FxHashSet::default();
        parallel.walk(&mut |stmt| {
            locals.extend(if let Op::Declare(buffer) = stmt.op { Some(buffer) } else { None });
            let Some((buffer, _)) = stmt.op.access() else { return };
            let is_written = stmt.op.written().is_some();
            is_plain &= matches!(stmt.op, Op::Load(_) | Op::Store(_)) && !module.is_lent(buffer);
            let Storage::Array { base, layout, .. } = &module.buffer(buffer).storage else {
                return is_plain &= !is_written || locals.contains(&buffer);
            };
            let element = &stmt.index()[..layout.order.len()];
            let indexed = |index| element.iter().rfold(0, |bits, at| 2 * bits + u32::from(at == index));
            this.add(*base, &Reach { is_written, axes: indices.iter().map(indexed).collect() });
        });
        is_plain.then_some(this)
    }

    fn add(&mut self, array: LaunchParam, reach: &Reach) {
        self.arrays.entry(array).and_modify(|known| *known = known.and(reach)).or_insert_with(|| reach.clone());
    }

    /// Returns whether a `later` loop may be fused with these.
    fn admits(&self, later: &Self) -> bool {
        let mut common = later.arrays.iter().filter_map(|(array, reach)| Some(self.arrays.get(array)?.and(reach)));
        self.rank == later.rank && common.all(|both| !both.is_written || !both.axes.contains(&0))
    }
}

fn mark(module: &Module, region: &mut Region) {
    let mut earlier: Option<Footprint> = None;
    for stmt in &mut region.stmts {
        let own = Footprint::of(module, stmt);
        match (&mut stmt.op, &mut earlier, own) {
            // If these stay between two loops, they become a task, and the scheduler fuses nothing across that.
            (Op::Pure(_) | Op::Check(_) | Op::Assume, ..) => {}
            (Op::Parallel(info), Some(earlier), Some(own)) if earlier.admits(&own) => {
                Arc::make_mut(info).is_fusable = true;
                own.arrays.iter().for_each(|(&array, reach)| earlier.add(array, reach));
            }
            (.., own) => earlier = own,
        }
        if let Op::Repeat(_) = stmt.op {
            mark(module, &mut stmt.regions[0]);
        }
    }
}
