//! What a collective gives, once every thread of a block has reached it.

use super::code::{Exchange, Slot};
use super::{Thread, nan};
use crate::{CollectiveKind as Kind, Const, Pure, Rmw};

impl Exchange {
    /// With `trace`, a NaN carries its origin.
    pub(super) fn run(&self, threads: &mut [Thread], trace: bool) {
        let span = self.collective.span(threads.len() as u64) as usize;
        for group in threads.chunks_mut(span) {
            for (&arg, &result) in self.args.iter().zip(&self.results) {
                let found = self.results_in(group, arg, trace);
                group.iter_mut().zip(found).for_each(|(thread, value)| thread.values[result] = value);
            }
        }
    }

    fn results_in(&self, group: &[Thread], arg: Slot, trace: bool) -> Vec<Const> {
        let given: Vec<Const> = group.iter().map(|thread| thread.values[arg]).collect();
        let (ty, count) = (given[0].ty(), given.len());
        let running = |op: Rmw| -> Vec<Const> {
            let (pure, mut totals) = (op.pure().unwrap_or(Pure::Add), vec![op.identity(ty)]);
            for (before, &value) in given.iter().enumerate() {
                let operands = [totals[before], value];
                let total = if before == 0 { value } else { pure.eval(&operands) };
                totals.push(if trace {
                    nan::trace(pure, &operands[usize::from(before == 0)..], total, group[0].next)
                } else {
                    total
                });
            }
            totals
        };
        match self.collective.kind {
            Kind::First => vec![given[0]; count],
            Kind::Reduce(op) => vec![running(op.on(ty))[count]; count],
            Kind::Scan { inclusive } => running(Rmw::Add).split_off(inclusive.into()),
            Kind::Ballot => vec![given.iter().rfold(0u64, |mask, vote| mask << 1 | vote.bits()).into(); count],
            Kind::Shuffle => {
                let lanes = group.iter().map(|thread| thread.values[self.args[self.results.len()]].bits() as usize);
                lanes.zip(&given).map(|(lane, own)| *given.get(lane).unwrap_or(own)).collect()
            }
        }
    }
}
