//! Decides whether each update of an array needs to be atomic.
//!
//! ```text
//! x[2 * i] += 1.0          →      a load, an addition and a store
//! bins[key[i]] += 1        →      an atomic addition
//! ```
//!
//! An update or an atomic needs no atomic instruction if no other iteration writes its scalar, or loads it atomically.
//! The [`Dependence`] analysis proves that. A plain load in another iteration would be a race, which is not this pass's
//! concern.
//!
//! An update of a variable from outside the loop stays as it is. The scheduler makes a reduction of it.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::{Between, Dependence, Question};
use crate::builder::{Builder, Rewrite};
use crate::host::{Assumption, HostBuilder};
use crate::{Buffer, HostProgram, KernelIr, Mode, Module, Op, Pure, Rmw, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut pass = Select::default();
    let mut assumptions = Vec::new();
    kernel.body.walk(&mut |stmt| {
        if let Op::Parallel(_) = stmt.op {
            assumptions.extend(pass.find_exclusive(&kernel.module, &kernel.host, stmt));
        }
    });
    let mut host = HostBuilder::new(&mut kernel.host, &mut kernel.module);
    assumptions.iter().for_each(|assumption| host.assume(assumption));
    Ok(Some(kernel.rewritten(&mut pass)))
}

/// Returns whether an update must be atomic, if it meets an access of another iteration in one of these modes.
pub(super) fn contends(first: Mode, second: Mode) -> bool {
    [first, second].contains(&Mode::Update) && ![first, second].contains(&Mode::Read)
}

/// Returns the buffers that a loop writes, in groups, each with the question that finds the updates that need atomics.
///
/// Updates often meet on purpose. But if the loop also reads or stores an array plainly, as `x[e * n + k] += x[e * n]`
/// does, the iterations are meant to keep apart. So a proof may assume that the arguments see to that.
pub(super) fn questions(dependence: &Dependence) -> [(Vec<Buffer>, Question); 3] {
    let is_plain = |access: &&Stmt| matches!(Mode::of(&access.op), Mode::Read | Mode::Write);
    let (mixed, updated) = dependence.written_arrays().partition(|&own| dependence.accesses(own).iter().any(is_plain));
    let question = |between, speculates| Question { between, matters: contends, speculates };
    [
        (mixed, question(Between::Iterations, true)),
        (updated, question(Between::Iterations, false)),
        (dependence.written_shared().collect(), question(Between::Threads, false)),
    ]
}

#[derive(Default)]
struct Select {
    /// The updates and atomics whose scalars belong to their iterations.
    exclusive: FxHashSet<*const Stmt>,
}

impl Select {
    /// Finds the exclusive updates of one loop, and returns what their proofs assume.
    fn find_exclusive(&mut self, module: &Module, host: &HostProgram, parallel: &Stmt) -> Vec<Assumption> {
        let dependence = Dependence::new(module, parallel);
        let accumulated = dependence.accumulated_buffers();
        let mut assumptions = Vec::new();
        for (buffers, question) in questions(&dependence) {
            let meetings = dependence.meetings(buffers.iter().copied(), question, host);
            let before = self.exclusive.len();
            for buffer in buffers {
                let updates =
                    || dependence.accesses(buffer).iter().copied().filter(|stmt| Mode::of(&stmt.op) == Mode::Update);
                // One plain store would keep the rest from going to each CPU thread's own copy of the array.
                if !accumulated.contains_key(&buffer) || !updates().any(|stmt| meetings.has(stmt)) {
                    self.exclusive.extend(updates().filter(|stmt| !meetings.has(stmt)).map(std::ptr::from_ref));
                }
            }
            assumptions.extend(meetings.assumptions.into_iter().filter(|_| self.exclusive.len() > before));
        }
        assumptions
    }
}

impl Rewrite for Select {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let is_exclusive = self.exclusive.contains(&std::ptr::from_ref(stmt));
        match stmt.op {
            Op::Atomic(buffer, op) if is_exclusive => return vec![b.modify(buffer, &args[1..], op, args[0])],
            Op::CompareExchange(buffer) if is_exclusive => {
                return vec![b.exchange(buffer, &args[2..], args[0], args[1])];
            }
            Op::Peek(buffer) if is_exclusive => return vec![b.load(buffer, args)],
            Op::Peek(buffer) => return vec![b.value(Op::AtomicLoad(buffer), args, b.buffer(buffer).ty)],
            Op::Update(buffer, op) if is_exclusive => _ = b.modify(buffer, &args[1..], op, args[0]),
            Op::Update(buffer, mut op) => {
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
            }
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}
