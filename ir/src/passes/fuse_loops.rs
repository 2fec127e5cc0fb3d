//! Loop fusion for GPUs. It makes one loop of consecutive light loops that `mark-fusable` has marked.
//!
//! ```text
//! for i in 0..v.len() { v[i] += dt * f[i]; }          for i in 0..v.len() {
//! for i in 0..x.len() { x[i] += dt * v[i]; }    →         v[i] += dt * f[i]; x[i] += dt * v[i];
//!                                                     }
//! ```
//!
//! That saves a launch, and a trip through memory for what one loop hands to the next. The CPU needs no such pass, as its
//! runtime fuses stages a chunk at a time.
//!
//! A fault in the first loop must keep the second from running. So the first may have no checks but those of its own
//! indices against the lengths of arrays. The kernel assumes that these pass, and that the loops have the same extents.
//! Any other launch gets the cautious kernel, whose loops stay apart.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::host::{Assumption, HostBuilder, is_on_host};
use crate::{KernelIr, Module, Op, ParallelLoop, Pure, Region, Stmt, Value};

/// The most statements of a fused loop. A heavier loop gains little, and would need the registers of its heaviest part.
const MAX_SIZE: usize = 400;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    if !kernel.host.is_gpu || kernel.host.is_cautious {
        return Ok(None);
    }
    let mut chains = Vec::new();
    find_chains(&kernel.module, &kernel.body, &mut chains);
    chains.retain(|chain| chain.len() > 1);
    if chains.is_empty() {
        return Ok(None);
    }
    let mut orders = Vec::new();
    let mut pass = Fuse { changes: FxHashMap::default() };
    for chain in chains {
        for &member in &chain {
            let differing = member.args.iter().zip(&chain[0].args).filter(|(own, first)| own != first);
            orders.extend(differing.flat_map(|(&own, &first)| [(own, first), (first, own)]));
            pass.changes.insert(member, Vec::new());
            for check in &member.regions[0].stmts {
                let Some(order) = length_check(&kernel.module, member, check) else { continue };
                orders.push(order);
                pass.changes.insert(check, Vec::new());
            }
        }
        pass.changes.insert(chain[chain.len() - 1], chain);
    }
    let body = crate::builder::rewrite(&mut kernel.module, &kernel.body, &mut pass);
    let mut host = HostBuilder::new(&mut kernel.host, &mut kernel.module);
    orders.into_iter().for_each(|(lesser, greater)| host.assume(&Assumption::AtMost(lesser, greater)));
    Ok(Some(body))
}

/// If `stmt` checks an index of the `parallel` loop against a length that the host knows, returns the extent of that
/// index and the length.
fn length_check(module: &Module, parallel: &Stmt, stmt: &Stmt) -> Option<(Value, Value)> {
    let Op::Check(_) = stmt.op else { return None };
    let (index, len) = module.operands(Pure::Lt, stmt.args[0])?;
    let extent = parallel.args[1 + parallel.regions[0].params.iter().position(|&own| own == index)?];
    (is_on_host(module, extent) && is_on_host(module, len)).then_some((extent, len))
}

/// Deals the parallel loops of a region into chains, each of which becomes one loop.
fn find_chains<'a>(module: &Module, region: &'a Region, chains: &mut Vec<Vec<&'a Stmt>>) {
    for stmt in &region.stmts {
        match (&stmt.op, chains.last_mut()) {
            (Op::Parallel(info), Some(chain)) if info.is_fusable && can_follow(module, chain, stmt) => chain.push(stmt),
            (Op::Parallel(_), _) => chains.push(vec![stmt]),
            (Op::Repeat(_), _) => find_chains(module, &stmt.regions[0], chains),
            _ => {}
        }
    }
}

fn can_follow(module: &Module, chain: &[&Stmt], later: &Stmt) -> bool {
    let last = chain[chain.len() - 1];
    let can_fault =
        |stmt: &Stmt| stmt.any(&|inner| matches!(inner.op, Op::Check(_))) && length_check(module, last, stmt).is_none();
    let is_light = |own: &&Stmt| !own.regions[0].any(&|stmt| matches!(stmt.op, Op::Declare(_)) || stmt.op.is_loop());
    let members = || chain.iter().copied().chain([later]);
    // A loop that works on the results of another is likely to have the same extents.
    let is_written = |array| {
        let writes = |stmt: &Stmt| stmt.op.written().is_some_and(|buffer| module.buffer(buffer).base() == Some(array));
        chain.iter().any(|member| member.any(&writes))
    };
    let goes_on =
        || later.any(&|stmt| stmt.op.access().and_then(|(own, _)| module.buffer(own).base()).is_some_and(is_written));
    let extents = || later.args.iter().chain(&chain[0].args);
    members().all(|member| is_light(&member))
        && members().map(|member| member.regions[0].size()).sum::<usize>() <= MAX_SIZE
        && !last.regions[0].stmts.iter().any(can_fault)
        && (later.args == chain[0].args || (extents().all(|&extent| is_on_host(module, extent)) && goes_on()))
}

struct Fuse<'a> {
    /// For each statement that goes, the loops whose bodies take its place.
    changes: FxHashMap<*const Stmt, Vec<&'a Stmt>>,
}

impl Rewrite for Fuse<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Some(chain) = self.changes.get(&std::ptr::from_ref(stmt)).cloned() else {
            return b.copy_stmt(self, stmt, args);
        };
        let mut infos =
            chain.iter().filter_map(|member| if let Op::Parallel(info) = &member.op { Some(info) } else { None });
        let Some(first) = infos.next() else { return Vec::new() };
        let info = ParallelLoop { fused: infos.map(|info| info.number).collect(), ..(**first).clone() };
        let indices = b.open(&b.types(&stmt.regions[0].params));
        chain.iter().for_each(|member| drop(b.inline(self, &member.regions[0], &indices)));
        let body = b.close(&[]);
        b.loc = chain[0].loc;
        b.add_stmt(Op::Parallel(Arc::new(info)), &b.new_values(&chain[0].args), vec![body], &[])
    }
}
