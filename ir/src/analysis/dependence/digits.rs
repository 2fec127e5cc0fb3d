//! Proves that two flattened indices differ, by comparing them digit by digit.
//!
//! A grid with ghost cells is indexed as `i + (n + 2) * j`. If two such indices are equal, their difference gives
//!
//! ```text
//! (n + 2) * rows + columns = 0
//! ```
//!
//! The solver takes `n * rows` to be an unknown of its own, and so learns little. But `rows` is an integer, and each of its
//! cases has a consequence with no product in it:
//!
//! ```text
//! rows = 0       gives    columns = 0
//! rows = 1       gives    columns = -(n + 2)
//! rows >= 2      gives    columns <= -2 * (n + 2),  if the stride cannot be negative
//! ```
//!
//! The negative cases are alike. If the solver refutes all five, the indices differ. In three dimensions, the equation for
//! `rows` has a stride of its own, and is split in turn.

use super::polynomial::Polynomial;
use super::solver::System;

/// The most systems that are solved for one proof.
const MAX_SYSTEMS: usize = 64;

/// Returns whether the `equations`, each of which says that a polynomial is 0, cannot all hold together with `system`.
pub(super) fn rules_out(system: &System, equations: &[Polynomial], strides: &[&Polynomial]) -> bool {
    let is_natural = |stride: &&Polynomial| {
        let mut negative = system.clone();
        negative.natural.push(stride.negated().shifted(-1));
        negative.has_no_solution()
    };
    contradict(system, equations) || {
        let strides = Vec::from_iter(strides.iter().copied().filter(is_natural));
        Proof { strides: &strides, systems_left: MAX_SYSTEMS }.by_cases(system, equations)
    }
}

fn contradict(system: &System, equations: &[Polynomial]) -> bool {
    let mut whole = system.clone();
    whole.zero.extend_from_slice(equations);
    whole.has_no_solution()
}

struct Proof<'a> {
    /// The strides that cannot be negative.
    strides: &'a [&'a Polynomial],
    systems_left: usize,
}

/// An equation of the form `stride * high + low = 0`.
struct Digits<'a> {
    stride: &'a Polynomial,
    high: Polynomial,
    low: Polynomial,
}

impl<'a> Proof<'a> {
    /// Returns whether each case of one equation's upper digit is ruled out.
    fn by_cases(&mut self, system: &System, equations: &[Polynomial]) -> bool {
        let split = equations.iter().enumerate().find_map(|(at, equation)| Some((at, self.digits(equation)?)));
        let Some((at, Digits { stride, high, low })) = split else { return false };
        let others = [&equations[..at], &equations[at + 1..]].concat();
        [0, 1, -1, 2, -2].into_iter().all(|case| {
            let Some(sum) = low.combined(1, case, stride) else { return false };
            let excess = high.clone().shifted(-case);
            let mut system = system.clone();
            let mut equations = others.clone();
            match case {
                2 => system.natural.extend([excess, sum.negated()]),
                -2 => system.natural.extend([excess.negated(), sum]),
                _ => equations.extend([excess, sum]),
            }
            self.systems_left = self.systems_left.saturating_sub(1);
            self.systems_left > 0 && (contradict(&system, &equations) || self.by_cases(&system, &equations))
        })
    }

    /// Splits an equation at the stride that leaves the simplest lower digit, if it has a product with any stride.
    fn digits(&self, equation: &Polynomial) -> Option<Digits<'a>> {
        let each = self.strides.iter().filter_map(|&stride| {
            let [high, low] = equation.divided_with_rest(stride)?;
            let is_product = !high.terms.is_empty();
            is_product.then_some(Digits { stride, high, low })
        });
        each.min_by_key(|digits| digits.low.atoms().count())
    }
}
