//! Emits a group of neighbouring loads or stores as one wide access, where the pass `widen-accesses` has found one.

use inkwell::values::InstructionValue;
use quadrille_ir::{Op, Scalar, Stmt};

use super::llvm::instruction;
use super::memory::stored;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    /// Emits the members of a group, which stand in the order of their offsets. Their scalars have one size, but the fields
    /// of a struct can differ in type.
    pub(super) fn wide(&mut self, group: &[Stmt]) {
        let ll = self.ll;
        let buffer_of = |stmt: &Stmt| stmt.op.access().expect("a group holds accesses").0;
        let buffer = buffer_of(&group[0]);
        let ty = stored(self.module.buffer(buffer).ty);
        let only = group.iter().all(|stmt| buffer_of(stmt) == buffer).then_some(buffer);
        let len = group.len() as u32;
        let address = self.place(buffer, &group[0]);
        let position = |k: usize| ll.int(Scalar::U64, k as u64);
        let finish = |this: &Self, access: InstructionValue<'c>| {
            this.describe(access, ty, only);
            access.set_alignment(len * ty.bytes() as u32).expect("a load or a store has an alignment");
        };
        if let Op::Load(_) = group[0].op {
            let vector = ll.load(ll.ty(ty, len), address);
            finish(self, instruction(vector));
            for (k, stmt) in group.iter().enumerate() {
                let own = self.module.ty(stmt.results[0]);
                let scalar = ll.bitcast(ll.extract(vector, position(k)), ll.ty(stored(own), 1));
                self.define(&stmt.results, vec![Val::Scalar(self.decode(scalar, own))]);
            }
        } else {
            let mut vector = ll.ty(ty, len).const_zero();
            for (k, stmt) in group.iter().enumerate() {
                let value = self.scalar(stmt.args[0]);
                let scalar = ll.bitcast(self.encode(value, self.module.ty(stmt.args[0])), ll.ty(ty, 1));
                vector = ll.insert(vector, scalar, position(k));
            }
            finish(self, ll.store(address, vector));
        }
    }
}
