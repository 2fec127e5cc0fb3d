//! Lets the host compute a value that depends only on a kernel's arguments, such as the count of a loop.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Const, Def, LaunchParam, Module, Pure, Scalar, Value};

/// The operations that compute one value from launch parameters. The last of them gives the value.
#[derive(Clone, Debug, Default)]
pub struct Formula(Vec<Term>);

#[derive(Clone, Debug)]
enum Term {
    Const(Const),
    Input(Scalar, LaunchParam),
    /// An operation on earlier terms.
    Pure(Pure, SmallVec<[usize; 3]>),
}

impl Formula {
    /// Returns the formula of `value`, if that is computed from inputs and constants alone.
    pub(super) fn of(module: &Module, value: Value) -> Option<Self> {
        let mut formula = Self::default();
        formula.add(module, value, &mut FxHashMap::default()).map(|_| formula)
    }

    fn add(&mut self, module: &Module, value: Value, added: &mut FxHashMap<Value, usize>) -> Option<usize> {
        if let Some(&position) = added.get(&value) {
            return Some(position);
        }
        let term = match module.def(value) {
            Def::Const(constant) => Term::Const(*constant),
            Def::Input(launch_param) => Term::Input(module.ty(value), *launch_param),
            Def::Pure(op, args) => {
                Term::Pure(*op, args.iter().map(|&arg| self.add(module, arg, added)).collect::<Option<_>>()?)
            }
            Def::Opaque => return None,
        };
        added.insert(value, self.0.len());
        self.0.push(term);
        Some(self.0.len() - 1)
    }

    /// Returns the bits of the value in a launch.
    pub fn eval(&self, launch_params: &[u64]) -> u64 {
        let mut values = SmallVec::<[Const; 32]>::new();
        for term in &self.0 {
            let value = match term {
                Term::Const(constant) => *constant,
                Term::Input(ty, launch_param) => Const::from_bits(*ty, launch_params[launch_param.index()]),
                Term::Pure(op, args) => op.eval(&args.iter().map(|&arg| values[arg]).collect::<SmallVec<[_; 3]>>()),
            };
            values.push(value);
        }
        values.last().map_or(0, |value| value.bits())
    }
}
