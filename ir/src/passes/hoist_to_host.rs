//! Moves arithmetic and checks to the host, if they stand at the top level and need only the kernel's arguments.
//!
//! ```text
//! %half: u64 = div $10, 2               host { $11 = div $10, 2 }
//! parallel %half, %half { .. }    →     parallel $11, $11 { .. }
//! ```
//!
//! The host then knows the size of the grid before it launches, and the kernel needs no task for such a line. A pure
//! operation gives the same bits anywhere. A check moves only if it is certain to be reached and nothing has printed
//! before it, so the launch reports a fault that the kernel would have had.
//!
//! A loop that computes one of those values for itself then takes the host's. So the calls of one kernel get the same code,
//! whether or not the top level has the value by then, and the CPU compiles that code once.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{HostProgram, KernelIr, Loc, Op, Pure, Stmt, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let KernelIr { module, host, body, .. } = kernel;
    let mut b = Builder::new(module, Loc::default());
    let mut hoisted = Hoisted::default();
    hoist(&mut b, &body.stmts, host, &mut hoisted, true);
    host.shapes = b.buffers().flat_map(|(_, data)| data.shape_params()).collect();
    for launch_params in [&mut host.shapes, &mut host.extents] {
        launch_params.sort_unstable();
        launch_params.dedup();
    }
    let body = b.finish();
    let is_repeated = body.any(&|stmt| hoisted.input_for(&stmt.op, &stmt.args).is_some());
    Ok(Some(if is_repeated { rewrite(module, &body, &mut hoisted) } else { body }))
}

/// The input that holds each operation which has moved to the host.
#[derive(Default)]
struct Hoisted(FxHashMap<Pure, FxHashMap<Vec<Value>, Value>>);

impl Hoisted {
    fn input_for(&self, op: &Op, args: &[Value]) -> Option<Value> {
        let Op::Pure(op) = op else { return None };
        self.0.get(op)?.get(args).copied()
    }
}

impl Rewrite for Hoisted {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        self.input_for(&stmt.op, args).map_or_else(|| b.copy_stmt(self, stmt, args), |input| vec![input])
    }
}

/// Copies `stmts`, and moves what it can to `host`. A check can move only while `certain` holds, which means that the
/// check is sure to be reached and nothing has printed.
fn hoist(b: &mut Builder, stmts: &[Stmt], host: &mut HostProgram, hoisted: &mut Hoisted, mut certain: bool) {
    for stmt in stmts {
        certain &= !b.can_print(stmt);
        let args = b.new_values(&stmt.args);
        let known = args.iter().all(|&arg| b.is_global(arg)) && b.is_reachable();
        if let Op::Parallel(_) = stmt.op {
            host.extents.extend(args.iter().filter_map(|&arg| b.as_input(arg)));
        }
        match stmt.op {
            Op::Pure(op) if known => {
                let ty = b.ty(stmt.results[0]);
                let input = host.compute(b, op, &args, ty);
                hoisted.0.entry(op).or_default().insert(args, input);
                b.replace(&stmt.results, &[input]);
            }
            Op::Check(site) if known && certain => host.check(b, site, &args),
            Op::Repeat(flag) => {
                b.open(&[]);
                hoist(b, &stmt.regions[0].stmts, host, hoisted, false);
                let region = b.close(&[]);
                b.loc = stmt.loc;
                // The counts are of use only if the host knows them.
                b.add_stmt(Op::Repeat(flag), if known { &args } else { &[] }, vec![region], &[]);
            }
            _ => b.inline_stmts(&mut (), std::slice::from_ref(stmt)),
        }
    }
}
