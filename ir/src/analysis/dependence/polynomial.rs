//! Polynomials with integer coefficients, such as `n * e + j - 1`. Their unknowns are called *atoms*.
//!
//! An operation returns `None` if its result would be too large to be of use.

use smallvec::{SmallVec, smallvec};

const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 5;
const MAX_COEFFICIENT: u128 = 1 << 64;

/// How widely an atom has the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Level {
    /// The host can compute it before the launch.
    Host,
    /// It is the same in every iteration.
    Invariant,
    /// It belongs to the first of the two iterations that are compared.
    First,
    /// It belongs to the second.
    Second,
}

/// An unknown integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Atom {
    pub level: Level,
    pub number: u32,
}

impl Atom {
    pub fn varies(self) -> bool {
        self.level >= Level::First
    }

    /// Returns the atom that stands for the same thing in the second iteration.
    pub fn in_second(self) -> Self {
        if self.varies() { Self { level: Level::Second, ..self } } else { self }
    }
}

/// A product of one atom or more, in order.
pub(super) type Monomial = SmallVec<[Atom; 2]>;

/// A sum of terms and a constant. The terms are in order, and none has the coefficient 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Polynomial {
    pub terms: Vec<(Monomial, i128)>,
    pub constant: i128,
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self { terms: vec![(smallvec![atom], 1)], constant: 0 }
    }
}

impl From<i128> for Polynomial {
    fn from(constant: i128) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl Polynomial {
    /// Returns the sum of any terms. An empty monomial is the constant 1.
    pub fn sum(mut all: Vec<(Monomial, i128)>, mut constant: i128) -> Option<Self> {
        all.sort_unstable();
        let mut terms: Vec<(Monomial, i128)> = Vec::with_capacity(all.len());
        for (monomial, factor) in all {
            match terms.last_mut() {
                _ if monomial.is_empty() => constant = constant.checked_add(factor)?,
                Some(last) if last.0 == monomial => last.1 = last.1.checked_add(factor)?,
                _ => terms.push((monomial, factor)),
            }
        }
        terms.retain(|term| term.1 != 0);
        let is_modest = |number: i128| number.unsigned_abs() <= MAX_COEFFICIENT;
        let fits = terms.iter().all(|(monomial, factor)| monomial.len() <= MAX_DEGREE && is_modest(*factor));
        (fits && is_modest(constant) && terms.len() <= MAX_TERMS).then_some(Self { terms, constant })
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn as_atom(&self) -> Option<Atom> {
        match &self.terms[..] {
            [(monomial, 1)] if monomial.len() == 1 && self.constant == 0 => Some(monomial[0]),
            _ => None,
        }
    }

    /// Returns the atoms of each term in turn, so an atom can come more than once.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    pub fn coefficient(&self, monomial: &[Atom]) -> i128 {
        self.terms.iter().find(|term| term.0[..] == *monomial).map_or(0, |term| term.1)
    }

    /// Returns `own * self + factor * other`.
    pub fn combined(&self, own: i128, factor: i128, other: &Self) -> Option<Self> {
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        for (by, polynomial) in [(own, self), (factor, other)] {
            for (monomial, coefficient) in &polynomial.terms {
                terms.push((monomial.clone(), coefficient.checked_mul(by)?));
            }
        }
        Self::sum(terms, self.constant.checked_mul(own)?.checked_add(other.constant.checked_mul(factor)?)?)
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        self.combined(1, 1, other)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.combined(1, -1, other)
    }

    /// Returns `self + by`, for a small `by`.
    pub fn shifted(mut self, by: i128) -> Self {
        self.constant += by;
        self
    }

    pub fn negated(&self) -> Self {
        Self { terms: self.terms.iter().map(|term| (term.0.clone(), -term.1)).collect(), constant: -self.constant }
    }

    /// Returns the terms, and then the constant as a term that has no atoms.
    pub fn all_terms(&self) -> impl Iterator<Item = (&[Atom], i128)> {
        let constant = (self.constant != 0).then_some((&[][..], self.constant));
        self.terms.iter().map(|term| (&term.0[..], term.1)).chain(constant)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = Vec::new();
        for (first, a) in self.all_terms() {
            for (second, b) in other.all_terms() {
                let mut monomial: Monomial = first.iter().chain(second).copied().collect();
                monomial.sort_unstable();
                terms.push((monomial, a.checked_mul(b)?));
            }
        }
        Self::sum(terms, 0)
    }

    /// Returns `self / divisor`, if nothing is left over.
    pub fn exactly_divided(self, divisor: &Self) -> Option<Self> {
        let [quotient, rest] = self.divided_with_rest(divisor)?;
        (rest == Self::default()).then_some(quotient)
    }

    /// Returns `q` and `r` such that `self = divisor * q + r`. No term of `r` is a multiple of the divisor's leading term,
    /// which is its longest, and must have the coefficient 1.
    pub fn divided_with_rest(&self, divisor: &Self) -> Option<[Self; 2]> {
        let (leading, 1) = divisor.terms.iter().max_by_key(|term| term.0.len())? else { return None };
        let without = |rest: Monomial, atom: &Atom| rest.contains(atom).then(|| without_one(rest, *atom));
        let mut quotient = Self::default();
        let mut rest = self.clone();
        for _ in 0..=MAX_DEGREE {
            let divided = rest.terms.iter().filter_map(|(monomial, coefficient)| {
                Some((leading.iter().try_fold(monomial.clone(), without)?, *coefficient))
            });
            let part = Self::sum(divided.collect(), 0)?;
            if part == Self::default() {
                break;
            }
            rest = rest.minus(&part.times(divisor)?)?;
            quotient = quotient.plus(&part)?;
        }
        Some([quotient, rest])
    }

    /// Returns the polynomial with `value` in place of `atom`.
    pub fn substituted(self, atom: Atom, value: &Self) -> Option<Self> {
        if !self.atoms().any(|own| own == atom) {
            return Some(self);
        }
        let (with, without): (Vec<_>, Vec<_>) = self.terms.into_iter().partition(|term| term.0.contains(&atom));
        let quotient = Self::sum(with.into_iter().map(|term| (without_one(term.0, atom), term.1)).collect(), 0)?;
        quotient.substituted(atom, value)?.times(value)?.plus(&Self { terms: without, constant: self.constant })
    }

    /// Returns the polynomial that stands for the same thing in the second iteration.
    pub fn in_second(&self) -> Self {
        let renamed = |monomial: &Monomial| monomial.iter().map(|atom| atom.in_second()).collect();
        let mut terms: Vec<(Monomial, i128)> = self.terms.iter().map(|term| (renamed(&term.0), term.1)).collect();
        terms.sort_unstable();
        Self { terms, constant: self.constant }
    }
}

/// Divides a monomial by one of its atoms.
pub(super) fn without_one(mut monomial: Monomial, atom: Atom) -> Monomial {
    if let Some(at) = monomial.iter().position(|&own| own == atom) {
        monomial.remove(at);
    }
    monomial
}
