//! Loops around a kernel's parallel loop, whose exits depend on what that has reduced.

use quadrille_ir::Scalar::U64;
use quadrille_syntax::Label;

use super::Generator;
use crate::code::{Code, binary, branch, endless, labelled, leave, sequence};

impl Generator<'_> {
    /// The parallel loop, in up to two others. `exits` are those of the loops around this point.
    pub(super) fn rounds(&mut self, parallel: Code, exits: &[Label]) -> Vec<Code> {
        if exits.len() == 4 || !self.tape.one_in(3) {
            return vec![parallel];
        }
        self.labels += 2;
        let end = Label(self.labels - 1);
        let next = Label(self.labels);
        let mut steps = Vec::new();
        let mut head = Vec::new();
        let exits = [exits, &[end, next]].concat();
        let parity = self.names[5].clone();
        let zero = self.t.number(U64, 0);
        let counter = self.t.bind(&mut steps, "round", true, zero);
        let is_over = binary(self.small(U64, 1, 2), "<=", counter.clone());
        head.push(branch(is_over, leave(end, sequence(&[], None)), sequence(&[], None)));
        head.push(binary(counter.clone(), "+=", self.t.number(U64, 1)));
        let before = self.t.bind(&mut head, "before", false, binary(parity.clone(), "^", counter));
        let mut body = Vec::from_iter(self.leave_round(&exits, &before));
        body.extend(self.rounds(parallel, &exits));
        body.extend(self.leave_round(&exits, &parity));
        body.push(binary(self.names[6].clone(), "^=", before));
        head.push(labelled(next, sequence(&body, None)));
        steps.push(labelled(end, endless(sequence(&head, None))));
        steps
    }

    fn leave_round(&mut self, exits: &[Label], value: &Code) -> Option<Code> {
        let label = self.tape.one_in(2).then(|| self.tape.pick(exits))?;
        let condition = binary(binary(value.clone(), "%", self.t.number(U64, 3)), "==", self.small(U64, 0, 3));
        Some(branch(condition, leave(label, sequence(&[], None)), sequence(&[], None)))
    }
}
