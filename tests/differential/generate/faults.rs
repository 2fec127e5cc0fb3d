//! Reads that may be out of bounds, and deep nests to put them in.

use quadrille_ir::Scalar::U64;

use super::{Generator, Scope};
use crate::code::{Code, binary, branch, index, sequence};

/// The least index that is read out of bounds. It lies far from any memory, so a read that escapes its check crashes.
const WILD: u64 = 1 << 40;

/// The iterations that may fault. Either way, the order of the iterations does not change what is reported.
#[derive(Clone, Copy)]
pub(super) enum Faulting {
    /// Any iteration may, always with the same index.
    Any,
    /// Only this one may, with an index that tells the place.
    Only(u64),
}

impl Generator<'_> {
    /// A read of `input` that faults under some condition.
    pub(super) fn risky_read(&mut self, scope: &Scope, uniform: bool, faulting: Faulting) -> Code {
        let condition = self.condition(scope, uniform, 0);
        let (other, place) = match faulting {
            Faulting::Any => (self.condition(scope, uniform, 0), 0),
            Faulting::Only(iteration) => {
                (binary(self.names[3].clone(), "==", self.t.number(U64, iteration)), self.t.slots.len() as u64)
            }
        };
        let at = branch(binary(condition, "&&", other), self.t.number(U64, WILD + place), self.small(U64, 0, 5));
        index(self.names[0].clone(), at)
    }

    /// Statements among which branches and loops nest at least `levels` deep.
    pub(super) fn nest(&mut self, scope: &mut Scope, levels: usize) -> Vec<Code> {
        let mut steps = self.statements(scope);
        if levels == 0 {
            return steps;
        }
        let uniform = self.tape.one_in(3);
        let outer = Scope { depth: 2, ..scope.clone() };
        let nested = if self.tape.one_in(3) {
            let condition = self.condition(scope, uniform, 0);
            let mut inner = Scope { converged: scope.converged && uniform, depth: 1, ..outer };
            branch(condition, sequence(&[], None), sequence(&self.nest(&mut inner, levels - 1), None))
        } else {
            self.any_loop(&outer, &mut steps, uniform, levels - 1)
        };
        steps.extend([nested, self.exit(scope, uniform), self.effect(scope, uniform)]);
        steps
    }
}
