//! Describes one access in integers: its index as polynomials, and constraints that hold whenever it runs.
//!
//! ```text
//! for e in 0..envs {
//!     for j in 1..n { a[e * n + j - 1] .. }      →      index  n e + k,  where  0 <= e < envs  and  0 <= k < n - 1
//! }
//! ```
//!
//! The IR's arithmetic wraps, and that of polynomials does not. So a value has two kinds of polynomial:
//!
//! - A *congruent* one equals the value if both are cut down to the value's width. Sums and products keep that true.
//! - An *exact* one equals the value. Comparisons, divisions and widening casts need that. A congruent polynomial is
//!   exact if it lies within the value's type, which [`Magnitudes`] can show. Otherwise the value is an atom.
//!
//! [`values`] finds those polynomials, and [`guards`] turns the loops and conditions around the access into
//! constraints.

mod guards;
mod values;

use rustc_hash::{FxHashMap, FxHashSet};

use super::magnitudes::{Fit, Magnitude, Magnitudes};
use super::polynomial::{Atom, Level, Monomial, Polynomial};
use super::solver::System;
use super::survey::Guard;
use super::symbols::{Context, Symbol, Symbols};
use crate::host::Assumption;
use crate::{Const, HostProgram, Pure, Scalar, Stmt, Value, limits};

/// How many operations deep a value is taken apart.
const DEPTH: u32 = 24;
/// How deep a compound condition is searched for its relevant parts.
const PARTS_DEPTH: u32 = 8;
/// The limit on the size of a 64-bit integer that has not wrapped. It leaves room for the rounding of magnitudes.
pub(super) const WORD_LIMIT: i128 = 1 << 62;
/// The limit on the size of a polynomial whose sign the host finds. The host computes it in `f64`, which is then exact.
const HOST_LIMIT: i128 = 1 << 52;

/// One access, in the first iteration.
#[derive(Clone, Default)]
pub(super) struct Model {
    /// A congruent polynomial for each axis.
    pub index: Vec<Polynomial>,
    /// The indices of the parallel loop, then its block and its thread.
    pub ids: Vec<Polynomial>,
    /// The strides in the index: factors that are the same in every iteration, but are not constants.
    pub strides: Vec<Polynomial>,
    pub system: System,
    pub magnitudes: Magnitudes,
    /// What the host must confirm for the system to hold.
    pub assumptions: Vec<Assumption>,
}

/// Builds a [`Model`].
pub(super) struct Modeller<'a> {
    context: Context<'a>,
    symbols: &'a mut Symbols,
    host: &'a HostProgram,
    model: Model,
    /// The congruent polynomial of each value number.
    polynomials: FxHashMap<Value, Polynomial>,
    truths: FxHashMap<Value, bool>,
    natural_atoms: FxHashSet<Atom>,
    may_assume: bool,
    depth: u32,
}

/// Returns the greatest size that a polynomial may have, if it is to equal a value of `ty`.
fn limit_of(ty: Scalar) -> i128 {
    ty.max_value().min(WORD_LIMIT)
}

/// Returns the number of least size that is congruent to a constant.
pub(super) fn congruent_constant(constant: Const) -> i128 {
    Const::from_bits(constant.ty().signed(), constant.bits()).as_int()
}

/// Returns what the host must confirm for at least one of `polynomials`, which it knows, to be 0 or more.
pub(super) fn assume_any_natural(symbols: &Symbols, polynomials: &[Polynomial]) -> Vec<Assumption> {
    let sums: Vec<_> = polynomials.iter().map(|polynomial| symbols.for_host(polynomial)).collect();
    // The sign of an atom plus a modest constant survives rounding.
    let rounded =
        polynomials.iter().zip(&sums).filter(|(own, _)| own.atoms().count() > 1 || own.constant.abs() > HOST_LIMIT);
    let mut assumptions: Vec<_> = rounded.map(|(_, sum)| Assumption::Within(sum.clone(), HOST_LIMIT)).collect();
    assumptions.push(Assumption::AnyNatural(sums));
    assumptions
}

impl<'a> Modeller<'a> {
    pub fn new(context: Context<'a>, symbols: &'a mut Symbols, host: &'a HostProgram) -> Self {
        Self {
            context,
            symbols,
            host,
            model: Model::default(),
            polynomials: FxHashMap::default(),
            truths: FxHashMap::default(),
            natural_atoms: FxHashSet::default(),
            may_assume: !host.is_cautious,
            depth: 0,
        }
    }

    /// Returns the model of `access`, with these axes of its index.
    pub fn model(mut self, parallel: &Stmt, access: &Stmt, index: &[Value]) -> Model {
        let Context { module, survey, .. } = self.context;
        self.learn_ids(parallel);
        let guards = survey.guards(survey.positions[&std::ptr::from_ref(access)]);
        let mut relevant: FxHashSet<Value> = parallel.regions[0].params.iter().copied().collect();
        relevant.extend(index.iter().flat_map(|&at| survey.sources(at)));
        for guard in guards.iter().rev() {
            if let Guard::Counter(counter, count) = *guard
                && relevant.contains(&counter)
            {
                relevant.extend(survey.sources(count));
            }
        }
        let is_relevant = |value| survey.sources(value).iter().all(|source| relevant.contains(source));
        let shape: Vec<_> =
            access.op.access().into_iter().flat_map(|(own, _)| module.buffer(own).shape_params()).collect();
        // That an index is within its array says nothing about another index.
        let is_own_bound = |ok| {
            let extent = module.operands(Pure::Lt, ok).filter(|(at, _)| access.index().contains(at));
            extent.and_then(|(_, extent)| module.as_input(extent)).is_some_and(|extent| shape.contains(&extent))
        };
        for guard in guards {
            match guard {
                Guard::Counter(counter, count) if is_relevant(counter) => self.learn_counter(counter, count),
                Guard::Branch(condition, truth) => self.learn_relevant(condition, truth, &is_relevant, PARTS_DEPTH),
                Guard::Assumed(ok) | Guard::Checked(ok) if is_relevant(ok) && !is_own_bound(ok) => {
                    self.learn_guard(ok, true);
                }
                _ => {}
            }
        }
        self.model.index = index.iter().map(|&at| self.congruent(at)).collect();
        self.model
    }

    /// Notes that `less < greater`, or that `less <= greater` unless `strict`.
    fn note_below(&mut self, less: Polynomial, greater: &Polynomial, strict: bool) {
        if self.is_plainly_natural(&less) {
            let bound = self.model.magnitudes.of(greater);
            let lone = less.terms.iter().filter(|term| term.0.len() == 1);
            lone.for_each(|term| self.model.magnitudes.limit(term.0[0], bound.clone()));
            if !greater.terms.is_empty() && greater.clone().shifted(-greater.constant).as_atom().is_some() {
                self.note_natural(greater.clone().shifted(-i128::from(strict)));
            }
        }
        if let Some(gap) = greater.minus(&less) {
            self.note_natural(gap.shifted(-i128::from(strict)));
        }
    }

    fn note_natural(&mut self, polynomial: Polynomial) {
        let atom = polynomial.clone().shifted(-polynomial.constant).as_atom();
        self.natural_atoms.extend(atom.filter(|_| polynomial.constant <= 0));
        self.model.system.natural.push(polynomial);
    }

    fn is_plainly_natural(&self, polynomial: &Polynomial) -> bool {
        polynomial.all_terms().all(|term| term.1 >= 0)
            && polynomial.atoms().all(|own| self.natural_atoms.contains(&own))
    }

    /// Returns whether a polynomial is 0 or more, because it is no less than one that has been noted to be.
    fn is_known_natural(&self, polynomial: &Polynomial) -> bool {
        let exceeds = |known| polynomial.minus(known).is_some_and(|excess| self.is_plainly_natural(&excess));
        self.is_plainly_natural(polynomial) || self.model.system.natural.iter().rev().any(exceeds)
    }

    /// Returns whether a polynomial is 0 or more. For `i + n - 1`, it assumes that `n - 1` is.
    fn is_natural(&mut self, polynomial: &Polynomial) -> bool {
        if self.is_known_natural(polynomial) {
            return true;
        }
        let is_on_host = |term: &(Monomial, i128)| term.0.iter().all(|atom| atom.level == Level::Host);
        let (on_host, others): (Vec<_>, Vec<_>) = polynomial.terms.iter().cloned().partition(is_on_host);
        let on_host = Polynomial { terms: on_host, constant: polynomial.constant };
        let is_likely = self.may_assume
            && on_host.terms.iter().any(|term| term.1 > 0)
            && self.is_plainly_natural(&Polynomial { terms: others, constant: 0 });
        if is_likely {
            self.model.assumptions.extend(assume_any_natural(self.symbols, std::slice::from_ref(&on_host)));
            self.note_natural(on_host);
        }
        is_likely
    }

    /// Returns whether the size of a polynomial is within `limit`, which may take an assumption.
    fn fits(&mut self, polynomial: &Polynomial, limit: i128) -> bool {
        match self.model.magnitudes.of(polynomial).fit(limit) {
            Fit::Always => true,
            Fit::If(bound) if self.may_assume => {
                self.model.assumptions.push(Assumption::Within(self.symbols.for_host(&bound), limit));
                true
            }
            Fit::If(_) | Fit::Unlikely => false,
        }
    }

    /// Runs a test that notes no constraint, and takes back its assumptions if it fails.
    fn attempt(&mut self, test: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.model.assumptions.len();
        let holds = test(self);
        if !holds {
            self.model.assumptions.truncate(before);
        }
        holds
    }

    /// Returns the atom of `symbol`, and notes what its type says about it.
    fn atom(&mut self, symbol: Symbol) -> Atom {
        let module = self.context.module;
        let atom = self.symbols.atom(self.context, symbol);
        if let Some(ty) = self.symbols.ty(module, atom).filter(|_| !self.model.magnitudes.knows(atom)) {
            let input = module.as_input(self.symbols.value(atom)).filter(|_| atom.level == Level::Host);
            let is_shape = |input| module.buffers().any(|(_, data)| data.shape_params().any(|own| own == input));
            let is_small = self.host.is_small() && input.is_some_and(is_shape);
            let most = if is_small { limits::SMALL_COUNT.into() } else { ty.max_value().max(-ty.min_value()) };
            self.model.magnitudes.limit(atom, Magnitude::at_most(most));
            if !ty.is_signed() {
                self.note_natural(atom.into());
            }
            if ty.bits() <= 16 {
                self.note_natural(Polynomial::from(atom).negated().shifted(ty.max_value()));
            }
        }
        atom
    }

    fn opaque(&mut self, value: Value) -> Atom {
        self.atom(Symbol::Value(self.context.numbering.of(value)))
    }
}
