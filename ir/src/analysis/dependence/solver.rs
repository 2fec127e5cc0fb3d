//! Proves that a system of equations and inequalities has no solution in integers.
//!
//! It is Fourier–Motzkin elimination, as in the Omega test. An equation is solved for one of its atoms. An unknown then
//! leaves the inequalities by the pairing of each of its lower bounds with each of its upper bounds. A product of atoms
//! counts as an unknown of its own.
//!
//! Integers allow more to be concluded than real numbers do, and most proofs depend on that:
//!
//! ```text
//! 2 a - 2 b - 1 >= 0      gives      a - b - 1 >= 0
//! n a - n b - 1 >= 0      gives      a - b - 1 >= 0,  if n >= 0
//! ```
//!
//! Each step keeps every solution, and may add some. So a contradiction is a proof, and its absence proves nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::polynomial::{Atom, Monomial, Polynomial, without_one};
use crate::analysis::affine::gcd;

/// The most inequalities that are kept. Any more are dropped, longest first.
const MAX_INEQUALITIES: usize = 96;

/// Constraints on integers.
#[derive(Clone, Default)]
pub(super) struct System {
    /// Each of these is 0.
    pub zero: Vec<Polynomial>,
    /// Each of these is 0 or more.
    pub natural: Vec<Polynomial>,
    /// None of these is 0.
    pub nonzero: Vec<Polynomial>,
}

/// The proof that a system has no solution.
pub(super) struct Contradiction;

/// How an unknown occurs in the inequalities.
#[derive(Default)]
struct Occurrences {
    lower_bounds: usize,
    upper_bounds: usize,
    greatest_coefficient: u128,
}

/// Returns the greatest common divisor of the terms' coefficients.
fn divisor(polynomial: &Polynomial) -> i128 {
    polynomial.terms.iter().fold(0, |common, term| gcd(common, term.1.unsigned_abs())).cast_signed()
}

/// Divides a polynomial by a divisor of its terms, and rounds its constant down.
fn divided(mut polynomial: Polynomial, by: i128) -> Polynomial {
    polynomial.terms.iter_mut().for_each(|term| term.1 /= by);
    polynomial.constant = polynomial.constant.div_euclid(by);
    polynomial
}

/// Returns the atoms that an equation can be solved for, without a division.
fn solvable(equation: &Polynomial) -> impl Iterator<Item = Atom> {
    let lone = equation.terms.iter().filter(|term| term.0.len() == 1 && term.1.abs() == 1).map(|term| term.0[0]);
    lone.filter(|&atom| equation.atoms().filter(|&own| own == atom).count() == 1)
}

impl System {
    /// Adds the constraints of another system.
    pub fn extend(&mut self, other: &Self) {
        self.zero.extend_from_slice(&other.zero);
        self.natural.extend_from_slice(&other.natural);
        self.nonzero.extend_from_slice(&other.nonzero);
    }

    /// Returns the same constraints on the second iteration.
    pub fn in_second(&self) -> Self {
        let renamed = |all: &[Polynomial]| all.iter().map(Polynomial::in_second).collect();
        Self { zero: renamed(&self.zero), natural: renamed(&self.natural), nonzero: renamed(&self.nonzero) }
    }

    pub fn has_no_solution(self) -> bool {
        self.project(|_| false).is_err()
    }

    /// Eliminates every atom but those to `keep`, and returns polynomials that are 0 or more in every solution.
    pub fn project(mut self, keep: fn(Atom) -> bool) -> Result<Vec<Polynomial>, Contradiction> {
        let mut natural_atoms = FxHashSet::default();
        loop {
            self.solve_equations(keep)?;
            self.tighten(&mut natural_atoms)?;
            self.pair_opposites(keep)?;
            if !self.zero.is_empty() {
                continue;
            }
            let Some(unknown) = self.next_unknown(keep) else { return Ok(self.natural) };
            if unknown.iter().all(|atom| natural_atoms.contains(atom)) && unknown.len() > 1 {
                self.natural.push(Polynomial { terms: vec![(unknown.clone(), 1)], constant: 0 });
            }
            self.eliminate(&unknown);
        }
    }

    /// Returns how many products in the inequalities each atom is a factor of.
    fn factors(&self) -> FxHashMap<Atom, usize> {
        let mut factors = FxHashMap::default();
        let products = self.natural.iter().chain(&self.zero).flat_map(|own| &own.terms).filter(|term| term.0.len() > 1);
        products.flat_map(|term| &term.0).for_each(|&atom| *factors.entry(atom).or_default() += 1);
        factors
    }

    /// Removes the equations. One that cannot be solved for any atom becomes two inequalities.
    fn solve_equations(&mut self, keep: fn(Atom) -> bool) -> Result<(), Contradiction> {
        while !self.zero.is_empty() {
            for equation in std::mem::take(&mut self.zero) {
                match divisor(&equation) {
                    0 if equation.constant == 0 => {}
                    by if by == 0 || equation.constant % by != 0 => return Err(Contradiction),
                    by => self.zero.push(divided(equation, by)),
                }
            }
            let factors = self.factors();
            let choices = self.zero.iter().enumerate().flat_map(|(at, own)| solvable(own).map(move |atom| (at, atom)));
            let best = choices
                .filter(|&(_, atom)| !keep(atom))
                .max_by_key(|&(at, atom)| (self.zero[at].terms.len() <= 2, !factors.contains_key(&atom), atom));
            let Some((at, atom)) = best else { break };
            let equation = self.zero.swap_remove(at);
            let Some(value) = Polynomial::from(atom).combined(1, -equation.coefficient(&[atom]), &equation) else {
                continue;
            };
            for list in [&mut self.zero, &mut self.natural, &mut self.nonzero] {
                *list = list.drain(..).filter_map(|own| own.substituted(atom, &value)).collect();
            }
        }
        if self.nonzero.iter().any(|own| own.as_constant() == Some(0)) {
            return Err(Contradiction);
        }
        self.natural.extend(self.zero.drain(..).flat_map(|equation| [equation.negated(), equation]));
        Ok(())
    }

    /// Divides each inequality by the common factors of its terms, and keeps the strongest of those that are alike.
    fn tighten(&mut self, natural_atoms: &mut FxHashSet<Atom>) -> Result<(), Contradiction> {
        let lower_bounds = self.natural.iter().filter_map(|own| match &own.terms[..] {
            [(monomial, 1..)] if monomial.len() == 1 && own.constant <= 0 => Some(monomial[0]),
            _ => None,
        });
        natural_atoms.extend(lower_bounds);
        let mut pending = std::mem::take(&mut self.natural);
        while let Some(inequality) = pending.pop() {
            let inequality = match divisor(&inequality) {
                0 if inequality.constant < 0 => return Err(Contradiction),
                0 => continue,
                by => divided(inequality, by),
            };
            let is_common = |atom: &Atom| inequality.terms.iter().all(|term| term.0.contains(atom));
            let common =
                inequality.terms[0].0.iter().copied().filter(is_common).find(|own| natural_atoms.contains(own));
            match common.filter(|_| inequality.constant < 0 && inequality.atoms().count() > 1) {
                // A positive product of a natural atom has two positive factors.
                Some(atom) => {
                    let rest = inequality.terms.iter().map(|term| (without_one(term.0.clone(), atom), term.1));
                    pending.extend(Polynomial::sum(rest.collect(), -1));
                    pending.push(Polynomial::from(atom).shifted(-1));
                }
                None => self.natural.push(inequality),
            }
        }
        self.natural.sort_unstable_by(|a, b| a.terms.len().cmp(&b.terms.len()).then_with(|| a.cmp(b)));
        self.natural.dedup_by(|weaker, stronger| weaker.terms == stronger.terms);
        self.natural.truncate(MAX_INEQUALITIES);
        Ok(())
    }

    /// Finds the polynomials that have both a lower and an upper bound. Bounds that meet give an equation.
    fn pair_opposites(&mut self, keep: fn(Atom) -> bool) -> Result<(), Contradiction> {
        for upper in self.natural.iter().filter(|own| own.terms[0].1 < 0) {
            let is_opposite = |lower: &&Polynomial| {
                lower.terms.len() == upper.terms.len()
                    && lower.terms.iter().zip(&upper.terms).all(|(a, b)| a.1 == -b.1 && a.0 == b.0)
            };
            match self.natural.iter().find(is_opposite).map(|lower| lower.constant + upper.constant) {
                Some(..0) => return Err(Contradiction),
                Some(0) if solvable(upper).any(|atom| !keep(atom)) => self.zero.push(upper.clone()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Chooses the unknown to eliminate next.
    ///
    /// A factor of a product goes late, since dividing by the other factor may still tell something about it. Among the
    /// rest, small coefficients lose the fewest facts about integers, and few bounds make the fewest new inequalities.
    fn next_unknown(&self, keep: fn(Atom) -> bool) -> Option<Monomial> {
        let mut unknowns: FxHashMap<&Monomial, Occurrences> = FxHashMap::default();
        for (monomial, coefficient) in self.natural.iter().flat_map(|own| &own.terms) {
            let found = unknowns.entry(monomial).or_default();
            *if *coefficient > 0 { &mut found.lower_bounds } else { &mut found.upper_bounds } += 1;
            found.greatest_coefficient = found.greatest_coefficient.max(coefficient.unsigned_abs());
        }
        let factors = self.factors();
        let lateness = |monomial: &Monomial| match (&monomial[..], factors.get(&monomial[0])) {
            ([_], None) => (0, 0),
            ([atom], Some(&products)) if atom.varies() => (1, products),
            ([_], Some(_)) => (3, 0),
            _ => (2, 0),
        };
        let candidates = unknowns.into_iter().filter(|(monomial, _)| !monomial.iter().copied().all(keep));
        let best = candidates.min_by_key(|(monomial, found)| {
            (lateness(monomial), found.greatest_coefficient, found.lower_bounds * found.upper_bounds, *monomial)
        });
        best.map(|(monomial, _)| monomial.clone())
    }

    fn eliminate(&mut self, unknown: &[Atom]) {
        let bounds: Vec<Polynomial> = self.natural.extract_if(.., |own| own.coefficient(unknown) != 0).collect();
        let (lower, upper): (Vec<_>, Vec<_>) = bounds.iter().partition(|own| own.coefficient(unknown) > 0);
        for below in &lower {
            let sums = upper
                .iter()
                .map(|above| below.combined(-above.coefficient(unknown), below.coefficient(unknown), above));
            self.natural.extend(sums.flatten());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::polynomial::Level;
    use super::*;

    const ATOMS: [Atom; 4] = [
        Atom { level: Level::Host, number: 0 },
        Atom { level: Level::First, number: 1 },
        Atom { level: Level::First, number: 2 },
        Atom { level: Level::Second, number: 1 },
    ];

    fn value_at(polynomial: &Polynomial, point: [i128; 4]) -> i128 {
        let of = |atom: &Atom| point[ATOMS.iter().position(|own| own == atom).unwrap()];
        polynomial.all_terms().map(|(atoms, factor)| factor * atoms.iter().map(of).product::<i128>()).sum()
    }

    /// Returns a generator of numbers below a bound, which is seeded.
    fn random() -> impl FnMut(u64) -> usize {
        let mut state = 1u64;
        move |bound| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            ((state >> 33) % bound) as usize
        }
    }

    #[test]
    fn a_solution_survives_every_step() {
        let mut below = random();
        let mut refuted = 0;
        for _ in 0..3000 {
            let mut system = System::default();
            for _ in 0..2 + below(5) {
                let mut terms = Vec::new();
                for _ in 0..1 + below(3) {
                    let mut monomial: Monomial = (0..1 + below(4) / 3).map(|_| ATOMS[below(4)]).collect();
                    monomial.sort_unstable();
                    terms.push((monomial, [1, -1, 1, -1, 2, -3][below(6)]));
                }
                let polynomial = Polynomial::sum(terms, below(7) as i128 - 3).unwrap();
                match below(6) {
                    0 => system.zero.push(polynomial),
                    1 => system.nonzero.push(polynomial),
                    _ => system.natural.push(polynomial),
                }
            }
            system.natural.extend(ATOMS.into_iter().filter(|_| below(2) == 0).map(Polynomial::from));
            let points = (0..6i128.pow(4)).map(|k| [0, 1, 2, 3].map(|axis| k / 6i128.pow(axis) % 6 - 2));
            let mut solutions = points.filter(|&point| {
                system.zero.iter().all(|own| value_at(own, point) == 0)
                    && system.natural.iter().all(|own| value_at(own, point) >= 0)
                    && system.nonzero.iter().all(|own| value_at(own, point) != 0)
            });
            let is_refuted = system.clone().has_no_solution();
            refuted += usize::from(is_refuted);
            match system.clone().project(|atom| atom.level == Level::Host) {
                Ok(rest) if !is_refuted => assert!(solutions.all(|at| rest.iter().all(|own| value_at(own, at) >= 0))),
                _ => assert_eq!(solutions.next(), None),
            }
        }
        assert!(refuted > 300, "only {refuted} systems were refuted");
    }

    #[test]
    fn digits_rule_out_only_what_has_no_solution() {
        let mut below = random();
        let mut gained = 0;
        let [n, row, column, other] = ATOMS.map(Polynomial::from);
        for _ in 0..2000 {
            let mut small = || below(5) as i128 - 2;
            let stride = n.clone().shifted(small() + 1);
            let low = column.combined(1, small().signum(), &other).unwrap().combined(1, small(), &n).unwrap();
            let equation = stride.times(&row.clone().shifted(small())).unwrap().plus(&low).unwrap().shifted(small());
            let mut system = System::default();
            system.natural.extend([&n, &row].map(|atom| atom.clone().shifted(small())));
            for digit in [&column, &other] {
                system.natural.extend([digit.clone().shifted(small()), n.minus(digit).unwrap().shifted(small())]);
            }
            if super::super::digits::rules_out(&system, std::slice::from_ref(&equation), &[&stride]) {
                let mut points = (0..7i128.pow(4)).map(|k| [0, 1, 2, 3].map(|axis| k / 7i128.pow(axis) % 7 - 2));
                let holds =
                    |at| value_at(&equation, at) == 0 && system.natural.iter().all(|own| value_at(own, at) >= 0);
                assert_eq!(points.find(|&at| holds(at)), None);
                system.zero.push(equation);
                gained += usize::from(!system.has_no_solution());
            }
        }
        assert!(gained > 50, "only {gained} systems needed their digits");
    }
}
