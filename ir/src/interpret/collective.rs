//! Computes the results of a collective for the interpreter, once every thread of a block has reached it.

use super::bytecode::{Cell, Exchange};
use super::{Thread, nan};
use crate::{CollectiveKind as Kind, Const, Pure, Rmw};

impl Exchange {
    /// Gives each of the block's `threads` its results. With `trace`, a NaN carries its origin.
    pub(super) fn run(&self, threads: &mut [Thread], trace: bool) {
        let span = self.collective.span(threads.len() as u64) as usize;
        for group in threads.chunks_mut(span) {
            for (&arg, &result) in self.args.iter().zip(&self.results) {
                let found = self.results_in(group, arg, trace);
                group.iter_mut().zip(found).for_each(|(thread, value)| thread.values[result] = value);
            }
        }
    }

    fn results_in(&self, group: &[Thread], arg: Cell, trace: bool) -> Vec<Const> {
        let given: Vec<Const> = group.iter().map(|thread| thread.values[arg]).collect();
        let ty = given[0].ty();
        let count = given.len();
        let combine = |op: Rmw, a: Const, b: Const| {
            let pure = op.pure().unwrap_or(Pure::Add);
            let result = pure.eval(&[a, b]);
            if trace { nan::trace(pure, &[a, b], result, group[0].next) } else { result }
        };
        match self.collective.kind {
            Kind::First => vec![given[0]; count],
            Kind::Reduce(op) => vec![in_pairs(&given, &|a, b| combine(op.on(ty), a, b)); count],
            Kind::Scan { inclusive } => {
                let mut sums = vec![Rmw::Add.identity(ty), given[0]];
                given[1..].iter().for_each(|&value| sums.push(combine(Rmw::Add, sums[sums.len() - 1], value)));
                sums.split_off(inclusive.into())
            }
            Kind::Ballot => vec![given.iter().rfold(0u64, |mask, vote| mask << 1 | vote.bits()).into(); count],
            Kind::Shuffle => {
                let lanes = group.iter().map(|thread| thread.values[self.args[self.results.len()]].bits() as usize);
                lanes.map(|lane| given.get(lane).copied().unwrap_or(Const::int(ty, 0))).collect()
            }
        }
    }
}

/// Combines values as a tree, which keeps a sum of floats accurate.
fn in_pairs(values: &[Const], combine: &impl Fn(Const, Const) -> Const) -> Const {
    if let [only] = values {
        return *only;
    }
    let (lower, upper) = values.split_at(values.len() / 2);
    combine(in_pairs(lower, combine), in_pairs(upper, combine))
}
