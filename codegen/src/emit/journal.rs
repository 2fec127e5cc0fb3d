//! Emits the code that appends updates to a CPU thread's [`journal`].

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::schedule::journal;
use quadrille_ir::{Buffer, LaunchParam, Scalar};

use super::Emitter;
use super::llvm::{V, built};

impl<'c> Emitter<'c, '_> {
    /// Appends an entry for each of the `operands`, which update the scalars at `offsets` in the array of `target`.
    pub(super) fn append_to_journal(
        &mut self,
        buffer: Buffer,
        target: LaunchParam,
        operands: &[V<'c>],
        offsets: impl Iterator<Item = V<'c>>,
    ) {
        let ll = self.ll;
        let ty = self.module.buffer(buffer).ty;
        let word = ll.ty(Scalar::U64, 1);
        let number = |number: usize| ll.int(Scalar::U64, number as u64);
        let start = ll.at_entry(|| self.platform.address(ll, LaunchParam::JOURNAL));
        let [at_next, at_end, at_handler] =
            [journal::NEXT, journal::END, journal::WHEN_FULL].map(|at| ll.offset(start, word, number(at)));
        let needed = number(operands.len() * journal::ENTRY_WORDS);

        let full = ll.block();
        let has_room = ll.block();
        let after = ll.binary(Code::Add, ll.load(word, at_next), needed);
        ll.expect(ll.branch(ll.icmp(IntPredicate::ULE, after, ll.load(word, at_end)), has_room, full));
        ll.position(full);
        let signature = ll.context.void_type().fn_type(&[ll.pointer(0).into()], false);
        let handler = ll.load(ll.pointer(0), at_handler).into_pointer_value();
        built(ll.builder.build_indirect_call(signature, handler, &[start.into()], ""));
        ll.jump(has_room);

        ll.position(has_room);
        let next = ll.load(word, at_next);
        let entries = ll.offset(start, word, next);
        let tag = ll.int(Scalar::U64, u64::from(target.0) << journal::TARGET_SHIFT);
        for (k, (&operand, offset)) in operands.iter().zip(offsets).enumerate() {
            if k == 0 {
                // The threads replay their journals one at a time, so they should not wait for memory then.
                let [read, to_second_level, data] = [0, 2, 1].map(|option| ll.int(Scalar::U32, option));
                let address = self.address(buffer, offset).into();
                ll.call("llvm.prefetch", &[ll.pointer(0)], &[address, read, to_second_level, data], None);
            }
            let bits = ll.cast(Code::ZExt, ll.bitcast(operand, ll.ty(ty.unsigned(), 1)), word);
            ll.store(ll.offset(entries, word, number(k * journal::ENTRY_WORDS)), ll.binary(Code::Or, offset, tag));
            ll.store(ll.offset(entries, word, number(k * journal::ENTRY_WORDS + 1)), bits);
        }
        ll.store(at_next, ll.binary(Code::Add, next, needed));
    }
}
