//! Emits the cold arms that only compute, such as the one that reduces a huge angle in every `sin`.
//!
//! They run one lane at a time, since scalar code compiles several times as fast as vector code. Long arms that are alike
//! share a [routine](super::routines).

use quadrille_ir::{Module, Op, Region, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::llvm::{Ty, V};
use super::routines::{self, Effect};
use super::{Emitter, Val};

/// The fewest statements that are worth a routine.
const LONG: usize = 32;

/// Returns whether `arm` is cold, has no effect, and yields.
pub(super) fn is_pure(arm: &Region) -> bool {
    arm.is_cold() && arm.only_computes()
}

/// Returns whether `arm` is one that may become a routine.
pub(crate) fn is_worth_sharing(arm: &Region) -> bool {
    is_pure(arm) && arm.stmts.len() >= LONG
}

/// Returns the values that `arm` takes from the code around it, in the order of their first uses.
fn inputs(module: &Module, arm: &Region) -> Vec<Value> {
    let mut known = FxHashSet::from_iter(arm.stmts.iter().flat_map(|stmt| stmt.results.iter().copied()));
    let used = arm.stmts.iter().flat_map(|stmt| &stmt.args[..]).chain(arm.exit.values());
    used.copied().filter(|&value| module.as_const(value).is_none() && known.insert(value)).collect()
}

/// Returns a text that two arms share only if they compute the same from their `inputs`.
fn spelling(module: &Module, arm: &Region, inputs: &[Value]) -> String {
    let defined = inputs.iter().chain(arm.stmts.iter().flat_map(|stmt| &stmt.results[..]));
    let numbers: FxHashMap<Value, usize> = defined.copied().zip(0..).collect();
    let spell = |values: &[Value]| {
        Vec::from_iter(values.iter().map(|value| numbers.get(value).ok_or_else(|| module.as_const(*value))))
    };
    let stmts = Vec::from_iter(arm.stmts.iter().map(|stmt| (&stmt.op, spell(&stmt.args))));
    format!("{:?}", (Vec::from_iter(inputs.iter().map(|&input| module.ty(input))), stmts, spell(arm.exit.values())))
}

impl<'c> Emitter<'c, '_> {
    /// Computes what `arm` yields, for one active lane at a time.
    pub(super) fn lane_by_lane(&mut self, arm: &Region) -> Vec<Val<'c>> {
        let ll = self.ll;
        let types = arm.exit.values().iter().map(|&value| ll.ty(self.module.ty(value), self.width));
        let slots: Vec<_> = types.map(|ty| (ty, ll.alloca(ty))).collect();
        slots.iter().for_each(|&(ty, slot)| _ = ll.store(slot, ty.const_zero()));
        self.for_each_lane(|this, lane| {
            for (scalar, &(ty, slot)) in this.for_one_lane(arm, lane).into_iter().zip(&slots) {
                ll.store(slot, ll.insert(ll.load(ty, slot), scalar, lane));
            }
        });
        slots.into_iter().map(|(ty, slot)| Val::Vector(ll.load(ty, slot))).collect()
    }

    /// Computes what `arm` yields in one `lane`.
    pub(super) fn for_one_lane(&mut self, arm: &Region, lane: V<'c>) -> Vec<V<'c>> {
        let Self { ll, module, may_reorder, .. } = *self;
        let inputs = inputs(module, arm);
        let args: Vec<V> = inputs.iter().map(|&input| self.recomputed(input, lane, 0)).collect();
        let results: Vec<Ty> = arm.exit.values().iter().map(|&value| ll.ty(module.ty(value), 1)).collect();
        if !(self.platform.routine_bits().is_some() && is_worth_sharing(arm) && routines::scalars_fit(&args, &results))
        {
            return self.compute(arm, &inputs, &args);
        }
        let name =
            format!("cold_{}", blake3::hash(format!("{may_reorder} {}", spelling(module, arm, &inputs)).as_bytes()));
        let (_, results) = routines::call(ll, &name, Effect::None, &args, &results, |ll, params| {
            Emitter::new(ll, module, self.platform, 1, may_reorder).compute(arm, &inputs, params)
        });
        results
    }

    /// Emits `arm` as scalar code, in which its `inputs` are `args`.
    fn compute(&self, arm: &Region, inputs: &[Value], args: &[V<'c>]) -> Vec<V<'c>> {
        let mut scalars: FxHashMap<Value, V<'c>> = inputs.iter().copied().zip(args.iter().copied()).collect();
        let all = |scalars: &FxHashMap<Value, V<'c>>, values: &[Value]| {
            let constant = |value| self.module.as_const(value).map(|constant| self.ll.constant(constant, 1));
            Vec::from_iter(values.iter().map(|&value| constant(value).unwrap_or_else(|| scalars[&value])))
        };
        for stmt in &arm.stmts {
            let Op::Pure(op) = stmt.op else { continue };
            let ty = self.module.ty(stmt.args[stmt.args.len() - 1]);
            scalars.insert(stmt.results[0], self.operate(op, ty, &all(&scalars, &stmt.args)));
        }
        all(&scalars, arm.exit.values())
    }
}
