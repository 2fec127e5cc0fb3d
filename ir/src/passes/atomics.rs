//! Decides whether each `+=` on an array needs to be atomic.
//!
//! It does not if one iteration alone writes the element, which the module [`exclusive`] proves. Loads elsewhere do
//! not matter: they cannot tell an aligned store from a relaxed atomic.

use rustc_hash::FxHashSet;

use super::exclusive;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, HostProgram, Module, Op, Pure, Region, Rmw, Stmt, Storage, Value};

/// Turns each update of an array into an atomic, or into a load and a store. `host` gains what the proofs assume.
pub(crate) fn run(module: &mut Module, body: &Region, host: &mut HostProgram) -> Region {
    rewrite(module, body, &mut Demote { host, exclusive: FxHashSet::default() })
}

struct Demote<'h> {
    host: &'h mut HostProgram,
    /// The buffers in which each element has one writer, in the current loop.
    exclusive: FxHashSet<Buffer>,
}

impl Rewrite for Demote<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op {
            let small = self.host.is_small().then_some(&mut self.host.extents);
            self.exclusive = exclusive::buffers(b, stmt, info, small);
        }
        let Op::Update(buffer, mut op) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        if self.exclusive.contains(&buffer) {
            b.modify(buffer, &args[1..], op, args[0]);
            return Vec::new();
        }
        let mut args = args.to_vec();
        if op == Rmw::Sub {
            (op, args[0]) = (Rmw::Add, b.pure(Pure::Neg, &args[..1]));
        }
        if b.buffer(buffer).storage == Storage::Local {
            b.effect(Op::Update(buffer, op), &args);
        } else {
            b.value(Op::Atomic(buffer, op), &args, b.ty(args[0]));
        }
        Vec::new()
    }
}
