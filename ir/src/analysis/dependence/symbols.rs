//! Says what each [`Atom`] of one loop's polynomials stands for.

use rustc_hash::FxHashMap;

use super::polynomial::{Atom, Level, Polynomial};
use super::survey::Survey;
use crate::analysis::Numbering;
use crate::host::Sum;
use crate::{Def, Module, Scalar, Value};

/// How many operations deep the host computes a value for the sake of a proof.
const HOST_DEPTH: u32 = 6;

/// An integer that the proofs do not take apart. Each value in it is a value number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Symbol {
    /// A value, read with its sign if its type has one.
    Value(Value),
    /// A value divided by a positive divisor, rounded down.
    Quotient(Value, Polynomial),
    /// What that division leaves.
    Remainder(Value, Polynomial),
    /// Some integer that the equation for this value needs. Nothing else is known of it.
    Multiple(Value),
    /// How many iterations the loop that carries this value has finished.
    Trips(Value),
}

/// The atoms of one loop.
#[derive(Default)]
pub(super) struct Symbols {
    atoms: FxHashMap<Symbol, Atom>,
    symbols: Vec<Symbol>,
}

/// All that the proofs read about one loop.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub module: &'a Module,
    pub numbering: &'a Numbering,
    pub survey: &'a Survey,
}

fn is_on_host(module: &Module, value: Value, depth: u32) -> bool {
    match module.def(value) {
        Def::Const(_) | Def::Input(_) => true,
        Def::Pure(_, args) => depth > 0 && args.iter().all(|&arg| is_on_host(module, arg, depth - 1)),
        Def::Opaque => false,
    }
}

impl Symbols {
    pub fn atom(&mut self, context: Context, symbol: Symbol) -> Atom {
        if let Some(&atom) = self.atoms.get(&symbol) {
            return atom;
        }
        let is_invariant = |value| context.survey.sources(value).is_empty();
        let level = match &symbol {
            &Symbol::Value(value) if is_on_host(context.module, value, HOST_DEPTH) => Level::Host,
            &Symbol::Value(value) if is_invariant(value) => Level::Invariant,
            Symbol::Quotient(value, divisor) | Symbol::Remainder(value, divisor)
                if is_invariant(*value) && !divisor.atoms().any(Atom::varies) =>
            {
                Level::Invariant
            }
            _ => Level::First,
        };
        let atom = Atom { level, number: self.symbols.len() as u32 };
        self.symbols.push(symbol.clone());
        self.atoms.insert(symbol, atom);
        atom
    }

    pub fn symbol(&self, atom: Atom) -> &Symbol {
        &self.symbols[atom.number as usize]
    }

    /// Returns the value that an atom is, or is derived from.
    pub fn value(&self, atom: Atom) -> Value {
        match *self.symbol(atom) {
            Symbol::Value(value)
            | Symbol::Quotient(value, _)
            | Symbol::Remainder(value, _)
            | Symbol::Multiple(value)
            | Symbol::Trips(value) => value,
        }
    }

    /// Returns a type that is certain to hold an atom.
    pub fn ty(&self, module: &Module, atom: Atom) -> Option<Scalar> {
        match self.symbol(atom) {
            Symbol::Multiple(_) => None,
            Symbol::Trips(_) => Some(Scalar::U64),
            _ => Some(module.ty(self.value(atom))),
        }
    }

    /// Returns a polynomial whose atoms are all on the host, as the host computes it.
    pub fn for_host(&self, polynomial: &Polynomial) -> Sum {
        let values = |atoms: &[Atom]| atoms.iter().map(|&atom| self.value(atom)).collect();
        polynomial.all_terms().map(|(atoms, factor)| (factor, values(atoms))).collect()
    }
}
