//! Proves that two accesses never touch the same element in two different iterations.
//!
//! It takes the [`Model`] of each access, gives the second its own copy of every atom that varies, and adds that the
//! indices are equal and the iterations are not. If the solver finds a contradiction, the accesses never meet.
//!
//! Sometimes that depends on the arguments. `a[e * stride + j]`, with `j` below `n`, meets another iteration only if
//! `stride < n`. The solver finds that condition by eliminating every other atom, and the proof assumes that it is
//! false.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::magnitudes::Fit;
use super::model::{Model, Modeller, WORD_LIMIT, assume_any_natural};
use super::polynomial::{Atom, Level, Polynomial};
use super::solver::System;
use super::symbols::{Context, Symbol, Symbols};
use super::{Between, digits};
use crate::host::Assumption;
use crate::{HostProgram, Op, Scalar, Stmt, Value};

/// The most pairs that are tried in one loop. It bounds the time of the analysis, and any further pair may meet.
const MAX_PAIRS: usize = 3000;

/// An access, with the axes of its index that are compared.
pub(super) type Indexed<'a> = (&'a Stmt, &'a [Value]);

/// The proofs about one loop.
pub(super) struct Prover<'a> {
    context: Context<'a>,
    parallel: &'a Stmt,
    host: &'a HostProgram,
    symbols: Symbols,
    models: FxHashMap<*const Stmt, Model>,
    pairs_left: usize,
}

impl<'a> Prover<'a> {
    pub fn new(context: Context<'a>, parallel: &'a Stmt, host: &'a HostProgram) -> Self {
        Self {
            context,
            parallel,
            host,
            symbols: Symbols::default(),
            models: FxHashMap::default(),
            pairs_left: MAX_PAIRS,
        }
    }

    /// Returns the assumptions under which two accesses never meet, or `None` if there is no proof.
    ///
    /// With `speculates`, the proof may assume that the arguments keep the accesses apart.
    pub fn prove_apart(
        &mut self,
        accesses: [Indexed; 2],
        between: Between,
        speculates: bool,
    ) -> Option<Vec<Assumption>> {
        self.pairs_left = self.pairs_left.checked_sub(1)?;
        for (access, index) in accesses {
            let modeller = Modeller::new(self.context, &mut self.symbols, self.host);
            self.models.entry(access).or_insert_with(|| modeller.model(self.parallel, access, index));
        }
        let [first, second] = accesses.map(|(access, _)| &self.models[&std::ptr::from_ref(access)]);
        let mut assumptions = [&first.assumptions[..], &second.assumptions].concat();
        let magnitudes = first.magnitudes.with_second(&second.magnitudes);
        let mut same_element = Vec::new();
        for difference in first.index.iter().zip(&second.index).filter_map(|(a, b)| a.minus(&b.in_second())) {
            match magnitudes.of(&difference).fit(WORD_LIMIT) {
                Fit::Always => {}
                Fit::If(bound) if !self.host.is_cautious => {
                    assumptions.push(Assumption::Within(self.symbols.for_host(&bound), WORD_LIMIT));
                }
                Fit::If(_) | Fit::Unlikely => continue,
            }
            same_element.push(difference);
        }
        let strides = Vec::from_iter(BTreeSet::from_iter(first.strides.iter().chain(&second.strides)));
        for mut system in self.ways_to_differ(&first.ids, between) {
            system.extend(&first.system);
            system.extend(&second.system.in_second());
            if digits::rules_out(&system, &same_element, &strides) {
                continue;
            }
            if self.host.is_cautious {
                return None;
            }
            let by_signs = self.assume_natural_sizes(system.clone(), &same_element, &strides);
            assumptions.extend(by_signs.or_else(|| speculates.then(|| self.assume_apart(system, &same_element))?)?);
        }
        Some(assumptions)
    }

    /// Returns systems of which one holds for any two iterations that are compared. Each has one inequality.
    fn ways_to_differ(&self, ids: &[Polynomial], between: Between) -> Vec<System> {
        let Op::Parallel(info) = &self.parallel.op else { unreachable!("only a parallel loop has iterations") };
        let (indices, of_blocks) = ids.split_at(info.extents.len());
        let (ids, first_to_differ) = match between {
            Between::Blocks if !of_blocks.is_empty() => (&of_blocks[..1], 0),
            Between::Threads => (of_blocks, 1),
            Between::Iterations | Between::Blocks => (indices, 0),
        };
        let differences: Vec<Polynomial> = ids.iter().filter_map(|id| id.minus(&id.in_second())).collect();
        let ways = (first_to_differ..ids.len()).flat_map(|axis| {
            let difference = &differences[axis];
            let zero = &differences[..axis];
            let way =
                |gap: Polynomial| System { zero: zero.to_vec(), natural: vec![gap.shifted(-1)], nonzero: Vec::new() };
            [way(difference.clone()), way(difference.negated())]
        });
        ways.collect()
    }

    /// Returns the assumptions that the signed arguments in the `strides` are not negative, if the indices then differ.
    fn assume_natural_sizes(
        &self,
        mut system: System,
        same_element: &[Polynomial],
        strides: &[&Polynomial],
    ) -> Option<Vec<Assumption>> {
        let is_signed = |atom| self.symbols.ty(self.context.module, atom).is_some_and(Scalar::is_signed);
        let atoms = strides.iter().flat_map(|stride| stride.atoms());
        let sizes = BTreeSet::from_iter(atoms.filter(|&atom| atom.level == Level::Host && is_signed(atom)));
        system.natural.extend(sizes.iter().map(|&size| Polynomial::from(size)));
        let is_enough = !sizes.is_empty() && digits::rules_out(&system, same_element, strides);
        is_enough
            .then(|| sizes.into_iter().flat_map(|size| assume_any_natural(&self.symbols, &[size.into()])).collect())
    }

    /// Returns assumptions about the arguments under which `system` rules out `same_element`, if there are likely ones.
    fn assume_apart(&self, mut system: System, same_element: &[Polynomial]) -> Option<Vec<Assumption>> {
        let is_on_host = |atom: Atom| atom.level == Level::Host;
        let is_regular = |atom: Atom| match self.symbols.symbol(atom) {
            Symbol::Value(value) => is_on_host(atom) || self.context.survey.counters.contains(value),
            Symbol::Quotient(..) | Symbol::Remainder(..) | Symbol::Trips(_) => atom.varies(),
            Symbol::Multiple(_) => false,
        };
        // An axis that comes from memory could be anything, so it adds no condition.
        let regular: Vec<_> = same_element.iter().filter(|own| own.atoms().all(is_regular)).cloned().collect();
        let anyway = system.clone().project(is_on_host).ok()?;
        // Iterations that are at least 1 apart are at least a stride apart.
        let gap = system.natural[0].clone();
        for (monomial, _) in regular.iter().flat_map(|own| &own.terms) {
            let (stride, varying): (Vec<Atom>, Vec<Atom>) = monomial.iter().partition(|&&atom| is_on_host(atom));
            let is_natural = |&atom: &Atom| {
                system.natural.iter().any(|own| own.constant <= 0 && own.clone().shifted(-own.constant) == atom.into())
            };
            if !stride.is_empty() && gap.coefficient(&varying) != 0 && stride.iter().all(is_natural) {
                system.natural.extend(gap.times(&Polynomial { terms: vec![(stride.into(), 1)], constant: 0 }));
            }
        }
        system.zero.extend(regular);
        let Ok(needed) = system.project(is_on_host) else { return Some(Vec::new()) };
        let is_news =
            |own: &&Polynomial| !anyway.iter().any(|old| old.terms == own.terms && old.constant <= own.constant);
        let opposites: Vec<_> = needed.iter().filter(is_news).map(|own| own.negated().shifted(-1)).collect();
        (!opposites.is_empty()).then(|| assume_any_natural(&self.symbols, &opposites))
    }
}
