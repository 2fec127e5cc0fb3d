//! Reads an index as a sum of terms with constant factors, which is its *affine form*.
//!
//! The form of `3 * (i + 1) - j` is `3 i + 3 - j`. Its *congruence* says what is left when it is divided:
//! `6 * i + 2` always leaves 2 when it is divided by 6.
//!
//! All of this is arithmetic on 64-bit words, which wrap. A sum of terms equals its index even then. A congruence does
//! not, unless its modulus is a power of two, so see [`Congruence::wrapping`].

use crate::{Def, Module, Pure, Value};

/// How many operations deep a congruence is followed. It bounds the time of a query.
const CONGRUENCE_DEPTH: u32 = 8;

/// An operation that affine forms are made of. This is the one place that recognises them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linear {
    /// `a + b`
    Sum(Value, Value),
    /// `a - b`
    Difference(Value, Value),
    /// A value times a constant, or a value that is shifted left by a constant.
    Scaled(Value, i64),
    /// `a * b`, where neither is a constant. It is linear in one operand while the other stays the same.
    Product(Value, Value),
}

impl Linear {
    /// Returns the operation that defines the 64-bit integer `value`, if it is a linear one.
    pub fn of(module: &Module, value: Value) -> Option<Self> {
        let Def::Pure(op, args) = module.def(value) else { return None };
        let (&[a, b], true) = (&args[..], module.ty(value).is_wide_int()) else { return None };
        match (op, module.as_bits(b)) {
            (Pure::Add, _) => Some(Self::Sum(a, b)),
            (Pure::Sub, _) => Some(Self::Difference(a, b)),
            (Pure::Mul, Some(factor)) => Some(Self::Scaled(a, factor.cast_signed())),
            (Pure::Mul, None) => Some(match module.as_bits(a) {
                Some(factor) => Self::Scaled(b, factor.cast_signed()),
                None => Self::Product(a, b),
            }),
            (Pure::Shl, Some(shift)) => Some(Self::Scaled(a, 1i64.wrapping_shl(shift as u32))),
            _ => None,
        }
    }
}

/// Returns the terms of `value` with their factors, from left to right. A constant is a term too.
///
/// It looks `depth` operations deep, and takes whatever it finds there as a term.
pub fn terms(module: &Module, value: Value, depth: u32) -> Vec<(Value, i64)> {
    let mut terms = Vec::new();
    let mut pending = vec![(value, 1i64, depth)];
    while let Some((value, factor, depth)) = pending.pop() {
        match Linear::of(module, value).filter(|_| depth > 0) {
            Some(Linear::Sum(a, b)) => pending.extend([(b, factor, depth - 1), (a, factor, depth - 1)]),
            Some(Linear::Difference(a, b)) => {
                pending.extend([(b, factor.wrapping_neg(), depth - 1), (a, factor, depth - 1)]);
            }
            Some(Linear::Scaled(a, by)) => pending.push((a, factor.wrapping_mul(by), depth - 1)),
            Some(Linear::Product(..)) | None => terms.push((value, factor)),
        }
    }
    terms
}

/// Returns the operands of `value` if it is a sum. A linearised offset has its innermost term on the right.
pub fn summands(module: &Module, value: Value) -> Option<(Value, Value)> {
    if let Some(Linear::Sum(a, b)) = Linear::of(module, value) { Some((a, b)) } else { None }
}

/// Returns the index and the factor of `value`, if it is an index times a positive constant.
pub fn scaled_index(module: &Module, value: Value) -> Option<(Value, i64)> {
    if let Some(Linear::Scaled(index, factor @ 1..)) = Linear::of(module, value) { Some((index, factor)) } else { None }
}

/// Takes up to `count` terms off the end of a sum, and returns what is left and the terms in order.
pub fn split_last_terms(module: &Module, mut sum: Value, count: usize) -> (Value, Vec<Value>) {
    let mut terms = Vec::new();
    while let Some((first, last)) = summands(module, sum).filter(|_| terms.len() < count) {
        terms.insert(0, last);
        sum = first;
    }
    (sum, terms)
}

/// Splits `value` into a root and a constant that is added to it. The constant is 0 if there is none.
pub fn displaced(module: &Module, value: Value) -> (Value, i64) {
    let sum = summands(module, value).and_then(|(root, last)| Some((root, module.as_bits(last)?)));
    sum.map_or((value, 0), |(root, constant)| (root, constant.cast_signed()))
}

/// A set of integers: those that leave `residue` when they are divided by `modulus`.
///
/// A modulus of 0 means that the set holds only the residue. A modulus of 1 means that it holds every integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Congruence {
    modulus: u64,
    residue: i64,
}

impl Congruence {
    const ANY: Self = Self { modulus: 1, residue: 0 };

    /// Returns the congruence of `value`, read with its sign, on the assumption that nothing in it has wrapped.
    pub fn of(module: &Module, value: Value) -> Self {
        Self::find(module, value, CONGRUENCE_DEPTH)
    }

    fn find(module: &Module, value: Value, depth: u32) -> Self {
        if let Some(constant) = module.as_bits(value) {
            return Self::new(0, constant.cast_signed().into());
        }
        if let Some(mask) = module.operands(Pure::And, value).and_then(|(_, mask)| module.as_bits(mask)) {
            return Self::new((mask & mask.wrapping_neg()).into(), 0);
        }
        let of = |value| Self::find(module, value, depth - 1);
        match Linear::of(module, value).filter(|_| depth > 0) {
            Some(Linear::Sum(a, b)) => of(a).plus(of(b)),
            Some(Linear::Difference(a, b)) => of(a).plus(of(b).times(Self::new(0, -1))),
            Some(Linear::Scaled(a, factor)) => of(a).times(Self::new(0, factor.into())),
            Some(Linear::Product(a, b)) => of(a).times(of(b)),
            None => Self::ANY,
        }
    }

    /// Returns the set of `residue` plus the multiples of `modulus`, or every integer if those are too large to keep.
    fn new(modulus: u128, residue: i128) -> Self {
        let Ok(modulus) = u64::try_from(modulus) else { return Self::ANY };
        let residue = residue.checked_rem_euclid(modulus.into()).unwrap_or(residue);
        i64::try_from(residue).map_or(Self::ANY, |residue| Self { modulus, residue })
    }

    fn plus(self, other: Self) -> Self {
        Self::new(gcd(self.modulus.into(), other.modulus.into()), i128::from(self.residue) + i128::from(other.residue))
    }

    fn times(self, other: Self) -> Self {
        let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
        let mixed = gcd(
            product(self.modulus, other.residue.unsigned_abs()),
            product(other.modulus, self.residue.unsigned_abs()),
        );
        let modulus = gcd(product(self.modulus, other.modulus), mixed);
        Self::new(modulus, i128::from(self.residue) * i128::from(other.residue))
    }

    /// Returns the congruence that still holds if the value has wrapped. Only the power of two in the modulus survives.
    pub fn wrapping(self) -> Self {
        Self::new((self.modulus & self.modulus.wrapping_neg()).into(), self.residue.into())
    }

    /// Returns whether every integer in the set is a multiple of `factor`.
    pub fn is_multiple_of(self, factor: u64) -> bool {
        self.modulus.is_multiple_of(factor) && self.residue.unsigned_abs().is_multiple_of(factor)
    }

    /// Returns whether no integer is in both sets. This is the textbooks' GCD test.
    pub fn is_disjoint(self, other: Self) -> bool {
        let distance = self.residue.abs_diff(other.residue);
        !u128::from(distance).is_multiple_of(gcd(self.modulus.into(), other.modulus.into()))
    }
}

pub(super) fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(set: Congruence, number: i128) -> bool {
        (number - i128::from(set.residue)).unsigned_abs().is_multiple_of(set.modulus.into())
    }

    #[test]
    fn sums_and_products_stay_in_their_congruences() {
        let sets =
            || [0, 1, 2, 3, 4, 6, 12].into_iter().flat_map(|modulus| (-3..5).map(move |r| Congruence::new(modulus, r)));
        let members = |set| (-30..30).filter(move |&number| holds(set, number));
        for (first, second) in sets().flat_map(|first| sets().map(move |second| (first, second))) {
            for (a, b) in members(first).flat_map(|a| members(second).map(move |b| (a, b))) {
                assert!(holds(first.plus(second), a + b) && holds(first.times(second), a * b), "{first:?} {second:?}");
            }
            assert_eq!(first.is_disjoint(second), !members(first).any(|number| holds(second, number)));
        }
    }

    #[test]
    fn wrapping_keeps_only_a_power_of_two() {
        let set = Congruence::new(12, 5);
        let wrapped = (12i64.wrapping_mul(i64::MAX / 7)).wrapping_add(5).into();
        assert!(!holds(set, wrapped) && holds(set.wrapping(), wrapped));
        assert_eq!(set.wrapping(), Congruence::new(4, 1));
    }
}
