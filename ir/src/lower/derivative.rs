//! Lowers the functions of the module `autodiff`, which take derivatives and define them.
//!
//! A derivative inside a kernel becomes an [`Op::Differentiate`] around the function's code. The function reads its
//! argument from one local variable and leaves its result in another, and each of those has a twin for its derivative.
//!
//! Derivatives can nest, so each has a *level*, which counts the derivatives around it. `with_rule(x, f, rule)` lowers
//! `f` once, on a detached `x`. It then lowers `rule` for each level, from the outermost:
//!
//! ```text
//! %dx: f32 = follow 0.0, %x, LEVEL         // has the value 0, and the derivative of %x
//! %dy: f32 = (the rule)
//! %y: f32 = follow %y, %dy, LEVEL
//! ```
//!
//! The rule of an inner level sees an `x` and a `y` that have the derivatives of the outer levels. That makes second
//! derivatives right. A kernel that takes no derivative gets only the call of `f`.

use std::sync::Arc;

use super::control::completed;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::autodiff::{Direction, Nested};
use crate::source::DerivativeFn;
use crate::{Op, Pure, Value};

/// The derivatives that are being taken of the code at hand.
pub(super) struct Levels {
    count: u8,
    /// The levels for which a rule has to be lowered here, from the outermost.
    ruled: Vec<u8>,
}

impl Levels {
    pub fn new(is_differentiated: bool) -> Self {
        Self { count: is_differentiated.into(), ruled: Vec::from_iter(is_differentiated.then_some(0)) }
    }
}

/// What to make of two corresponding floats.
type Combine<'a> = &'a dyn Fn(&mut Lowerer, Value, Value) -> Value;

impl Lowerer<'_> {
    /// Lowers a call of one of the functions, and returns its result.
    pub(super) fn derivative_function(&mut self, function: DerivativeFn, args: &[Val]) -> Flow<Val> {
        match function {
            DerivativeFn::Gradient => self.differentiate(&args[0], &args[1], None),
            DerivativeFn::Directional => self.differentiate(&args[0], &args[1], Some(&args[2])),
            DerivativeFn::Detach => self.detach(&args[0]),
            DerivativeFn::WithRule => self.with_rule(&args[0], &args[1], &args[2]),
            DerivativeFn::IsTaken => Ok(self.b.constant(!self.levels.ruled.is_empty()).into()),
            DerivativeFn::Probe => {
                let x = self.scalar(args[0].clone())?;
                let ty = self.b.ty(x);
                let mut sum = self.b.int(ty, 0);
                for level in self.levels.ruled.clone() {
                    let probe = self.b.with(Pure::Probe, x, level);
                    sum = self.b.add(sum, probe);
                }
                Ok(sum.into())
            }
        }
    }

    /// Returns `first`, with each of its floats combined with the corresponding float of `second`.
    fn zip_floats(&mut self, first: &Val, second: &Val, combine: Combine) -> Flow<Val> {
        match (first, second) {
            (&Val::Scalar(a), &Val::Scalar(b)) if self.b.ty(a).is_float() => Ok(combine(self, a, b).into()),
            (Val::Tuple(own, _), Val::Tuple(other, _)) | (Val::Array(own, _), Val::Array(other, _)) => {
                let parts = own.iter().zip(other.iter()).map(|(a, b)| self.zip_floats(a, b, combine));
                Ok(first.with_parts(parts.collect::<Flow<_>>()?))
            }
            (Val::Array(..) | Val::Stored(_), _) if let Some(ty) = first.ty(&self.b) => {
                self.generate(&ty, |this, k| {
                    let [a, b] = [first, second]
                        .map(|array| this.item(&Place::Value(array.clone()), k).and_then(|item| this.read(&item)));
                    this.zip_floats(&a?, &b?, combine)
                })
            }
            _ => Ok(first.clone()),
        }
    }

    /// Returns `value` with `constant` in place of each float.
    fn with_floats(&mut self, value: &Val, constant: i128) -> Flow<Val> {
        self.zip_floats(value, value, &|this, float, _| {
            let ty = this.b.ty(float);
            this.b.int(ty, constant)
        })
    }

    fn detach(&mut self, value: &Val) -> Flow<Val> {
        if self.levels.count == 0 {
            return Ok(value.clone());
        }
        self.zip_floats(value, value, &|this, float, _| this.b.pure(Pure::Detach, &[float]))
    }

    /// Returns `value`, which at `level` has the derivative of `source`.
    fn follow(&mut self, value: &Val, source: &Val, level: u8) -> Flow<Val> {
        self.zip_floats(value, source, &|this, value, source| this.follow_float(value, source, level))
    }

    fn follow_float(&mut self, value: Value, source: Value, level: u8) -> Value {
        let ty = self.b.ty(value);
        let level = self.b.int(ty, level.into());
        self.b.pure(Pure::Follow, &[value, source, level])
    }

    /// Runs `lower` with rules for only the first `count` of the levels that have them here.
    fn with_levels<T>(&mut self, count: usize, lower: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.levels.ruled.split_off(count);
        let outcome = lower(self);
        self.levels.ruled.extend(inner);
        outcome
    }

    fn with_rule(&mut self, x: &Val, function: &Val, rule: &Val) -> Flow<Val> {
        let levels = self.levels.ruled.clone();
        if levels.is_empty() || x.is_constant(&self.b) {
            return self.apply(function, vec![x.clone()]);
        }
        let zero = self.with_floats(x, 0)?;
        let mut at = self.detach(x)?;
        let mut y = self.with_levels(0, |this| this.apply(function, vec![at.clone()]))?;
        for (outer, level) in levels.into_iter().enumerate() {
            let dx = self.follow(&zero, x, level)?;
            let dy = self.with_levels(outer, |this| this.apply(rule, vec![at.clone(), y.clone(), dx]))?;
            y = self.follow(&y, &dy, level)?;
            at = self.follow(&at, x, level)?;
        }
        Ok(y)
    }

    /// Returns `x % y` of floats. Its derivative is that of `x - n * y`, for a constant `n`.
    pub(super) fn remainder(&mut self, x: Value, y: Value) -> Value {
        if self.levels.count == 0 {
            return self.float_remainder(x, y);
        }
        let [dividend, divisor] = [x, y].map(|own| self.b.pure(Pure::Detach, &[own]));
        let mut rest = self.float_remainder(dividend, divisor);
        let taken = self.b.sub(dividend, rest);
        let times = self.b.div(taken, divisor);
        let multiple = self.b.mul(times, y);
        let linear = self.b.sub(x, multiple);
        for level in 0..self.levels.count {
            rest = self.follow_float(rest, linear, level);
        }
        rest
    }

    /// Returns a new variable that holds `value`.
    fn variable(&mut self, name: &str, value: &Val) -> Flow<Memory> {
        let ty =
            value.ty(&self.b).ok_or_else(|| self.unsupported("the derivative of something that is not a value"))?;
        let memory = self.allocate(name, &ty)?;
        self.store(&memory, value)?;
        Ok(memory)
    }

    /// Returns the value of `function` at `x`, with its derivative along `direction`, or else with its gradient.
    fn differentiate(&mut self, function: &Val, x: &Val, direction: Option<&Val>) -> Flow<Val> {
        let loc = self.b.loc;
        let input = self.variable("argument", x)?;
        let start = direction.map_or_else(|| self.with_floats(x, 0), |direction| Ok(direction.clone()))?;
        let input_twin = self.variable("derivative", &start)?;

        let level = self.levels.count;
        self.levels.count = level.checked_add(1).ok_or_else(|| self.unsupported("a derivative of so high an order"))?;
        self.levels.ruled.push(level);
        self.b.open(&[]);
        let outcome = self.load(&input).and_then(|x| self.apply(function, vec![x])).and_then(|y| {
            let ty =
                y.ty(&self.b).ok_or_else(|| self.unsupported("the derivative of something that is not a value"))?;
            let output = self.reserve("result", &ty)?;
            self.store(&output, &y).map(|()| output)
        });
        let region = self.b.close(&[]);
        self.levels.ruled.pop();
        self.levels.count = level;
        self.b.loc = loc;
        let Some(output) = completed(outcome)? else {
            // The function always panics.
            self.b.inline(&mut (), &region, &[]);
            return Err(Stop::Diverged);
        };

        output.buffers.iter().for_each(|&buffer| self.b.effect(Op::Declare(buffer), &[]));
        let zeros = self.constant(&output.ty, &[]);
        let seed = self.with_floats(&zeros, direction.is_none().into())?;
        let output_twin = self.variable("derivative", &seed)?;
        let pairs = |own: &Memory, twin: &Memory| own.buffers.iter().copied().zip(twin.buffers.clone()).collect();
        let nested = Nested {
            direction: if direction.is_some() { Direction::Forward } else { Direction::Reverse },
            level,
            inputs: pairs(&input, &input_twin),
            outputs: pairs(&output, &output_twin),
        };
        self.b.add_stmt(Op::Differentiate(Arc::new(nested)), &[], vec![region], &[]);
        let value = self.load(&output)?;
        let derivative = self.load(if direction.is_some() { &output_twin } else { &input_twin })?;
        // The derivative of an enum has the variant of its value.
        let like = if direction.is_some() { &value } else { x };
        let derivative = self.zip_floats(like, &derivative, &|_, _, float| float)?;
        Ok(Val::tuple([value, derivative]))
    }
}
