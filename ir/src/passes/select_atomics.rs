//! Decides whether each `+=` on an array needs to be atomic.
//!
//! ```text
//! x[2 * i] += 1.0          →      a load, an addition and a store
//! bins[key[i]] += 1        →      an atomic addition
//! ```
//!
//! An update needs no atomic if one iteration alone writes its element, which the [`Dependence`] analysis proves. Loads
//! in other iterations do not matter, because they cannot tell an aligned store from a relaxed atomic.
//!
//! An update of a variable from outside the loop stays as it is. The scheduler makes a reduction of it.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::Dependence;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, HostProgram, KernelIr, Op, Pure, Rmw, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut pass = Select { host: &mut kernel.host, exclusive: FxHashSet::default() };
    Ok(Some(rewrite(&mut kernel.module, &kernel.body, &mut pass)))
}

struct Select<'h> {
    /// The host program, which is told what the proofs assume and checks that at each launch.
    host: &'h mut HostProgram,
    /// The buffers in which each element has one writer, in the current loop.
    exclusive: FxHashSet<Buffer>,
}

impl Rewrite for Select<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op {
            let mut updated = FxHashSet::default();
            stmt.walk(&mut |inner| updated.extend(inner.op.written().filter(|_| matches!(inner.op, Op::Update(..)))));
            let small = self.host.is_small().then_some(&mut self.host.extents);
            self.exclusive = if updated.is_empty() {
                updated
            } else {
                Dependence::new(b, stmt).with_one_writer(info, updated, small)
            };
        }
        let Op::Update(buffer, mut op) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        if self.exclusive.contains(&buffer) {
            b.modify(buffer, &args[1..], op, args[0]);
            return Vec::new();
        }
        let mut args = args.to_vec();
        if op == Rmw::Sub {
            op = Rmw::Add;
            args[0] = b.pure(Pure::Neg, &args[..1]);
        }
        if b.buffer(buffer).storage == Storage::Local {
            b.effect(Op::Update(buffer, op), &args);
        } else {
            b.value(Op::Atomic(buffer, op), &args, b.ty(args[0]));
        }
        Vec::new()
    }
}
