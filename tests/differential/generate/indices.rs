//! Index arithmetic that wraps, on which the compiler's proofs must not be fooled.

use quadrille_ir::Scalar::*;

use super::{Generator, INPUT, Scope, TALLY};
use crate::code::{Code, binary, branch, index, sequence};

impl Generator<'_> {
    fn wrapping(&mut self, name: &str, value: Code, constant: u64) -> Code {
        let constant = self.t.number(U64, constant);
        self.t.method(name, &[value, constant])
    }

    /// An index that looks as if it told the iterations apart, and that several of them are likely to share.
    pub(super) fn colliding_index(&mut self, n: &Code, iterations: usize) -> Code {
        let i = self.names[3].clone();
        let low = self.tape.below(TALLY) as u64;
        if iterations % 2 == 1 && self.tape.one_in(3) {
            // This is `high * n + i`, with the `high` for which that wraps to `low`.
            let n_value = iterations as u64;
            let inverse = (0..6).fold(n_value, |x, _| x.wrapping_mul(2u64.wrapping_sub(n_value.wrapping_mul(x))));
            let low = self.t.number(U64, low);
            let gap = self.t.method("wrapping_sub", &[low, i.clone()]);
            let high = self.wrapping("wrapping_mul", gap, inverse);
            let product = self.t.method("wrapping_mul", &[high, n.clone()]);
            return self.t.method("wrapping_add", &[product, i]);
        }
        let mut at = i;
        let mut shift = 64 - self.tape.below(4);
        while shift > 0 {
            let step = self.tape.pick(&[16, 16, 16, 32, 63, 8]).min(shift);
            let odd = self.tape.pick(&[1, 1, 1, 3, u64::MAX]);
            at = self.wrapping("wrapping_mul", at, odd << step);
            shift -= step;
        }
        self.wrapping("wrapping_add", at, low)
    }

    /// Adds `value` to the element of the tally at the kernel's colliding index, if there is such an element.
    pub(super) fn tally(&mut self, tally: Code, at: Code, value: Code) -> Code {
        let exists = binary(at.clone(), "<", self.t.number(U64, TALLY as u64));
        branch(exists, sequence(&[binary(index(tally, at), "+=", value)], None), sequence(&[], None))
    }

    /// A `usize` from a count of some width that wraps in the middle of the loop, perhaps used as an index.
    pub(super) fn wrapped_count(&mut self, scope: &Scope) -> Code {
        let ty = self.tape.pick(&[U8, I8, U16, I16, U32, I32, U64, I64]);
        let near_end = (ty.max_value() - self.tape.below(40) as i128) as u64;
        let start = self.t.number(ty, near_end);
        let i = self.t.cast(self.names[3].clone(), ty);
        let count = self.t.method(self.tape.pick(&["wrapping_add", "wrapping_sub"]), &[i, start.clone()]);
        let other = if self.tape.one_in(2) { start } else { self.expr(scope, ty, true, 0) };
        let value = match self.tape.pick(&["", "min", "max", "wrapping_mul", "<", "%", "/"]) {
            "" => count,
            "<" => branch(binary(count.clone(), "<", other.clone()), count, other),
            symbol @ ("%" | "/") => binary(count, symbol, self.small(ty, 60, 60)),
            name => self.t.method(name, &[count, other]),
        };
        let wide = self.t.cast(value, U64);
        if !self.tape.one_in(2) {
            return wide;
        }
        let exists = binary(wide.clone(), "<", self.t.number(U64, INPUT as u64));
        branch(exists, index(self.names[0].clone(), wide.clone()), wide)
    }
}
