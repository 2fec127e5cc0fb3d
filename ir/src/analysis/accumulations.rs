//! Finds the updates of arrays that can take effect at any time before their parallel loop ends.
//!
//! That is so if nothing looks at the old value, and every other access that may touch the element is an update of the
//! same kind. Two accesses touch different elements if their indices have different constants on some axis, as in
//! `stats[0] += x` beside `atomic::max(&mut stats[1], x)`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Buffer, Module, Op, Region, Rmw, Stmt, Storage};

/// The most forms of access to one buffer that are compared in pairs.
const MAX_FORMS: usize = 256;

/// How an access combines values, unless it does anything else, and the constants in its index.
type Form = (Option<Rmw>, Vec<Option<u64>>);

/// Returns those updates and atomics in `body`, which is that of a parallel loop and has an index for each axis.
pub(crate) fn accumulations(module: &Module, body: &Region) -> FxHashSet<*const Stmt> {
    let mut used = FxHashSet::default();
    body.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| _ = used.insert(value)));
    let mut buffers: FxHashMap<Buffer, FxHashMap<Form, Vec<*const Stmt>>> = FxHashMap::default();
    body.walk(&mut |stmt| {
        let is_array =
            |buffer| matches!(module.buffer(buffer).storage, Storage::Array { .. }) && module.log != Some(buffer);
        let Some((buffer, _)) = stmt.op.access().filter(|access| is_array(access.0)) else { return };
        let op = match stmt.op {
            Op::Update(_, Rmw::Sub) => Some(Rmw::Add),
            Op::Update(_, op) => Some(op),
            Op::Atomic(_, op) if op != Rmw::Swap && !used.contains(&stmt.results[0]) => Some(op),
            _ => None,
        };
        let constants = stmt.index().iter().map(|&at| module.as_bits(at)).collect();
        buffers.entry(buffer).or_default().entry((op, constants)).or_default().push(stmt);
    });
    let mut found = FxHashSet::default();
    for forms in buffers.values() {
        let ops: FxHashSet<Option<Rmw>> = forms.keys().map(|form| form.0).collect();
        for (form, stmts) in forms.iter().filter(|(form, _)| form.0.is_some()) {
            if ops.len() == 1 || (forms.len() <= MAX_FORMS && forms.keys().all(|other| commute(form, other))) {
                found.extend(stmts);
            }
        }
    }
    found
}

fn commute((op, index): &Form, (other_op, other_index): &Form) -> bool {
    op == other_op || index.iter().zip(other_index).any(|(a, b)| a.is_some() && b.is_some() && a != b)
}
