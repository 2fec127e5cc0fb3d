//! Shared arrays that are declared in the middle of a block, and are read whether or not they have been written.

use quadrille_ir::Scalar::U64;

use super::{Block, Generator, Scope};
use crate::code::{Code, binary, branch, index, sequence};

impl Generator<'_> {
    /// Declares an array, fills some or all of it, reads it, and leaves it dirty for the next round or block.
    pub(super) fn fresh_array(&mut self, scope: &Scope, steps: &mut Vec<Code>, block: &Block) {
        let len = self.tape.pick(&[block.dim, block.dim, block.dim + 1, 2 * block.dim, 5]);
        let new = self.t.shared_array(U64, len);
        let array = self.t.bind(steps, "fresh", true, new);
        let whole = self.t.number(U64, len);
        let end = match self.tape.below(3) {
            0 => whole.clone(),
            1 => self.t.number(U64, len - 1),
            _ => binary(self.below(scope, true, len as usize), "+", self.t.number(U64, 1)),
        };
        let end = self.t.bind(steps, "end", false, end);
        let value = self.expr(scope, U64, false, 1);
        let fill = match self.tape.below(4) {
            0 if len >= block.dim => binary(index(array.clone(), block.thread.clone()), "=", value),
            1 => binary(index(array.clone(), self.below(scope, false, len as usize)), "^=", value),
            _ => self.strided_fill(block, &array, &end, value),
        };
        let fill = if self.tape.one_in(5) {
            let uniform = self.tape.one_in(2);
            branch(self.condition(scope, uniform, 0), sequence(&[fill], None), sequence(&[], None))
        } else {
            fill
        };
        let sync = self.t.builtin("block::sync", &[]);
        steps.extend([fill, sync.clone()]);

        let at = match self.tape.below(2) {
            0 => binary(binary(block.thread.clone(), "+", self.small(U64, 0, 3)), "%", whole.clone()),
            _ => self.below(scope, false, len as usize),
        };
        let at = self.t.bind(steps, "at", false, at);
        let limit = self.tape.pick(&[whole.clone(), end]);
        let read = branch(binary(at.clone(), "<", limit), index(array.clone(), at), self.t.number(U64, 1));
        let dirt = self.t.number(U64, 0xD1);
        steps.extend([binary(self.own_cell(1), "^=", read), sync, self.strided_fill(block, &array, &whole, dirt)]);
    }

    /// The threads share out the first elements. With a step of `block_dim`, a partial block leaves gaps.
    fn strided_fill(&mut self, block: &Block, array: &Code, end: &Code, value: Code) -> Code {
        let step = if self.tape.one_in(2) {
            self.t.builtin("block::thread_count", &[])
        } else {
            self.t.number(U64, block.dim)
        };
        let items = self.t.method("step_by", &[binary(block.thread.clone(), "..", end.clone()), step]);
        let (k, pattern) = self.t.variable("k", false);
        self.t.each((&k, pattern), items, binary(index(array.clone(), k.clone()), "=", value), None)
    }
}
