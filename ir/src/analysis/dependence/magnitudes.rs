//! Bounds the size of a polynomial, to show that the arithmetic which it stands for has not wrapped.
//!
//! `e * n + j` can wrap if `n` is any `usize`. But its size is at most `envs * n + n`, which the host can compute. So a
//! proof may *assume* that this is small, and the host tests that before each launch.

use rustc_hash::FxHashMap;

use super::polynomial::{Atom, Level, Polynomial};

/// A constant bound up to this is kept, rather than be replaced by a bound that the host computes.
const MODEST: i128 = 1 << 16;

/// Two bounds on the absolute value of an integer.
#[derive(Clone)]
pub(super) struct Magnitude {
    /// A bound that holds in every launch.
    pub always: f64,
    /// A bound in terms of the absolute values of atoms that the host knows. It has no negative coefficient.
    pub on_host: Option<Polynomial>,
}

impl Magnitude {
    pub const UNKNOWN: Self = Self { always: f64::INFINITY, on_host: None };

    pub fn at_most(bound: i128) -> Self {
        Self { always: bound as f64, on_host: Some(bound.into()) }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let on_host = self.on_host.as_ref().zip(other.on_host.as_ref()).and_then(|(a, b)| a.plus(b));
        Self { always: self.always + other.always, on_host }
    }

    fn times(&self, other: &Self) -> Self {
        let on_host = self.on_host.as_ref().zip(other.on_host.as_ref()).and_then(|(a, b)| a.times(b));
        // Zero times an unknown is not a number, which `min` ignores.
        Self { always: f64::INFINITY.min(self.always * other.always), on_host }
    }
}

/// The magnitude of each atom, at one point of the code.
#[derive(Clone, Default)]
pub(super) struct Magnitudes(FxHashMap<Atom, Magnitude>);

impl Magnitudes {
    pub fn knows(&self, atom: Atom) -> bool {
        self.0.contains_key(&atom)
    }

    /// Notes that `atom` is no larger than `bound`.
    pub fn limit(&mut self, atom: Atom, bound: Magnitude) {
        let on_host = (atom.level == Level::Host).then(|| atom.into());
        let known = self.0.entry(atom).or_insert(Magnitude { on_host, ..Magnitude::UNKNOWN });
        let constant = |magnitude: &Magnitude| magnitude.on_host.as_ref().map(Polynomial::as_constant);
        let is_better = match (constant(known), constant(&bound)) {
            _ if atom.level == Level::Host => false,
            (None, _) => true,
            (Some(Some(old)), Some(Some(new))) => new < old,
            (Some(Some(old)), Some(None)) => old > MODEST,
            (Some(None), Some(Some(new))) => new <= MODEST,
            _ => false,
        };
        known.always = known.always.min(bound.always);
        if is_better {
            known.on_host = bound.on_host;
        }
    }

    pub fn of(&self, polynomial: &Polynomial) -> Magnitude {
        polynomial.all_terms().fold(Magnitude::at_most(0), |sum, (atoms, factor)| {
            let term = atoms.iter().fold(Magnitude::at_most(factor.abs()), |product, atom| {
                product.times(self.0.get(atom).unwrap_or(&Magnitude::UNKNOWN))
            });
            sum.plus(&term)
        })
    }

    /// Returns the magnitudes in two iterations, of which the first is at this point and the second is at `second`.
    pub fn with_second(&self, second: &Self) -> Self {
        let mut both = self.clone();
        second.0.iter().for_each(|(atom, bound)| both.limit(atom.in_second(), bound.clone()));
        both
    }
}

/// What it takes for an integer to be within a limit.
pub(super) enum Fit {
    Always,
    /// It fits if this sum of absolute values is within the limit. That is likely.
    If(Polynomial),
    Unlikely,
}

impl Magnitude {
    pub fn fit(self, limit: i128) -> Fit {
        // A term that leaves its atoms under 16 bits is part of a hash, or has an atom of which nothing is known.
        let room = if limit > u32::MAX.into() { limit >> 16 } else { limit >> 8 };
        match self.on_host {
            _ if self.always <= limit as f64 => Fit::Always,
            Some(bound) if bound.constant < limit && bound.terms.iter().all(|term| term.1 <= room) => Fit::If(bound),
            _ => Fit::Unlikely,
        }
    }
}
