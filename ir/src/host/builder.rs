//! Adds to the host program what a pass needs computed before each launch: sizes, and tests of what proofs assume.
//!
//! A proof that `a[e * n + j]` belongs to one iteration assumes that the index does not wrap. So the host computes
//! `envs * n + n` before each launch, in `f64`, which cannot wrap. If that is too large, the launch gets another
//! compilation of the kernel, which assumes nothing.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{HostProgram, LaunchParam, Operand, Step, operands};
use crate::{Buffer, Const, Def, Module, Pure, Scalar, Value, limits};

/// A sum of terms, each of which is a constant times some integers that the host can compute.
pub(crate) type Sum = Vec<(i128, Vec<Value>)>;

/// Something that a proof assumes about a kernel's arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Assumption {
    /// An argument is within [`limits::SMALL_COUNT`].
    Small(LaunchParam),
    /// The absolute values of the terms add up to no more than a limit.
    Within(Sum, i128),
    /// At least one of the sums is 0 or more.
    AnyNatural(Vec<Sum>),
    /// The first `u64` does not exceed the second.
    AtMost(Value, Value),
}

/// How many operations deep a value is followed, to see whether the host can compute it.
const DEPTH: u32 = 6;

/// Returns whether `value` is computed from inputs and constants alone, in a few steps.
pub(crate) fn is_on_host(module: &Module, value: Value) -> bool {
    fn within(module: &Module, value: Value, depth: u32) -> bool {
        match module.def(value) {
            Def::Pure(_, args) => depth > 0 && args.iter().all(|&arg| within(module, arg, depth - 1)),
            _ => module.is_global(value),
        }
    }
    within(module, value, DEPTH)
}

/// Adds arithmetic to a host program, and reuses the steps that it has already.
pub(crate) struct HostBuilder<'a> {
    host: &'a mut HostProgram,
    module: &'a mut Module,
    computed: FxHashMap<(Pure, SmallVec<[Operand; 3]>), LaunchParam>,
}

impl<'a> HostBuilder<'a> {
    pub fn new(host: &'a mut HostProgram, module: &'a mut Module) -> Self {
        let computed = host.steps.iter().filter_map(|step| match step {
            Step::Compute(result, op, args) => Some(((*op, args.clone()), *result)),
            Step::Check(..) => None,
        });
        Self { computed: computed.collect(), host, module }
    }

    /// Returns the input that holds `op` of some constants and inputs.
    pub fn compute(&mut self, op: Pure, args: &[Value]) -> Value {
        let types: SmallVec<[Scalar; 3]> = args.iter().map(|&arg| self.module.ty(arg)).collect();
        let ty = op.result(&types).expect("the operands suit the operation");
        let key = (op, operands(self.module, args));
        if let Some(&known) = self.computed.get(&key) {
            return self.module.input(ty, known);
        }
        let result = self.host.compute(self.module, op, args, ty);
        self.computed.extend(self.module.as_input(result).map(|result| (key, result)));
        result
    }

    /// Returns an input or a constant that equals `value`, which is computed from inputs and constants alone.
    fn value(&mut self, value: Value) -> Value {
        let Def::Pure(op, args) = self.module.def(value).clone() else { return value };
        let args: Vec<Value> = args.iter().map(|&arg| self.value(arg)).collect();
        self.compute(op, &args)
    }

    fn float(&mut self, number: i128) -> Value {
        self.module.constant(Const::float(Scalar::F64, number as f64))
    }

    /// Returns `op` of all the `operands`, or the constant `identity` if there are none.
    fn fold(&mut self, op: Pure, operands: Vec<Value>, identity: Const) -> Value {
        let result = operands.into_iter().reduce(|a, b| self.compute(op, &[a, b]));
        result.unwrap_or_else(|| self.module.constant(identity))
    }

    /// Returns a sum as an `f64`. With `absolute`, it sums the absolute values of the terms.
    fn sum(&mut self, sum: &Sum, absolute: bool) -> Value {
        let mut terms = Vec::new();
        for (constant, integers) in sum {
            let mut factors = Vec::new();
            for &integer in integers {
                let whole = self.value(integer);
                let float = self.compute(Pure::Cast(Scalar::F64), &[whole]);
                let has_sign = absolute && self.module.ty(integer).is_signed();
                factors.push(if has_sign { self.compute(Pure::Abs, &[float]) } else { float });
            }
            let constant = if absolute { constant.abs() } else { *constant };
            factors.extend((constant != 1).then(|| self.float(constant)));
            terms.push(self.fold(Pure::Mul, factors, 1f64.into()));
        }
        self.fold(Pure::Add, terms, 0f64.into())
    }

    /// Returns the product of some `u64`s and a constant.
    pub fn product(&mut self, factors: &[Value], constant: u64) -> Value {
        let constant = self.module.constant(constant);
        factors.iter().fold(constant, |product, &factor| self.compute(Pure::Mul, &[factor, product]))
    }

    /// Adds an array of `u64`s that the runtime is to lend. [`HostBuilder::set_length`] must follow.
    pub fn lent_array(&mut self, name: &str) -> Buffer {
        let [base, _] = [(); 2].map(|()| self.host.add_launch_param());
        self.module.add_words(name, base)
    }

    /// Has the host work out the length of a lent array. A kernel with 32-bit indices needs that to be small.
    pub fn set_length(&mut self, array: Buffer, len: Value) {
        for extent in self.module.buffer(array).shape_params() {
            self.host.push(Step::Compute(extent, Pure::Or, operands(self.module, &[len; 2])));
        }
        let scaled = self.product(&[len], (limits::SMALL_COUNT * Scalar::U64.bytes()).div_ceil(limits::SMALL_BYTES));
        self.host.extents.extend(self.module.as_input(scaled));
    }

    /// Has the host test an assumption before each launch.
    pub fn assume(&mut self, assumption: &Assumption) {
        let holds = match assumption {
            Assumption::Small(launch_param) => return self.host.extents.push(*launch_param),
            Assumption::Within(sum, limit) => {
                let operands = [self.sum(sum, true), self.float(*limit)];
                self.compute(Pure::Le, &operands)
            }
            &Assumption::AtMost(lesser, greater) => {
                let operands = [lesser, greater].map(|value| self.value(value));
                self.compute(Pure::Le, &operands)
            }
            Assumption::AnyNatural(sums) => {
                let is_natural = |sum| {
                    let operands = [self.float(0), self.sum(sum, false)];
                    self.compute(Pure::Le, &operands)
                };
                let each = sums.iter().map(is_natural).collect();
                self.fold(Pure::Or, each, false.into())
            }
        };
        let holds = self.module.as_input(holds).expect("an assumption has a comparison");
        if !self.host.assumptions.contains(&holds) {
            self.host.assumptions.push(holds);
        }
    }
}
