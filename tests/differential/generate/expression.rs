//! Expressions, none of which can fault or show the bits of a NaN.

use quadrille_ir::Scalar::{self, *};

use super::{Generator, INPUT, Scope, TYPES, Variable};
use crate::code::{Code, binary, branch, index};

// Names with spaces between them.
const FLOAT_UNARY: &str = "sqrt floor round abs ceil trunc round_ties_even recip fract signum";
const FLOAT_BINARY: &str = "+ - * / + - * min max mul_add";
/// Those of the two lists above that `fast_math` does not reach.
const EXACT_UNARY: &str = "floor round abs ceil trunc round_ties_even signum";
const EXACT_BINARY: &str = "min max";
const INT_UNARY: &str = "wrapping_neg count_ones leading_zeros swap_bytes trailing_zeros reverse_bits leading_ones";
const INT_BINARY: &str = "wrapping_add wrapping_sub wrapping_mul min max ^ & | saturating_add saturating_sub \
    saturating_mul abs_diff midpoint wrapping_div wrapping_rem wrapping_div_euclid wrapping_rem_euclid \
    wrapping_shl wrapping_shr rotate_right";

impl Generator<'_> {
    fn name(&mut self, names: &'static str) -> &'static str {
        self.tape.pick(&names.split(' ').collect::<Vec<_>>())
    }

    /// Mostly a small number. Otherwise a power of two or a mask, for which compilers have special cases.
    fn constant(&mut self, ty: Scalar) -> Code {
        // Folds around a float's zero tend to lose its sign.
        if ty.is_float() && self.tape.one_in(3) {
            return self.t.number(ty, 0);
        }
        if !self.tape.one_in(3) {
            return self.small(ty, 0, 100);
        }
        let power = 1 << self.tape.below(8 * ty.bytes() as usize - 1);
        self.t.number(ty, power - self.tape.below(2) as u64)
    }

    pub(super) fn expr(&mut self, scope: &Scope, ty: Scalar, uniform: bool, depth: usize) -> Code {
        let operand = |this: &mut Self, ty| this.expr(scope, ty, uniform, depth.saturating_sub(1));
        let value = match self.tape.below(if depth == 0 { 4 } else { 18 }) {
            0 => return self.constant(ty),
            1..=3 => {
                let usable: Vec<&Variable> =
                    scope.variables.iter().rev().filter(|variable| variable.uniform || !uniform).collect();
                self.tape.pick(&usable).code.clone()
            }
            4..=7 => {
                let operands = [operand(self, ty), operand(self, ty)];
                let on_floats = if self.fast_math { EXACT_BINARY } else { FLOAT_BINARY };
                match self.name(if ty.is_float() { on_floats } else { INT_BINARY }) {
                    "mul_add" => {
                        let term = operand(self, ty);
                        self.t.method("mul_add", &[&operands[..], &[term]].concat())
                    }
                    name => self.combine(name, ty, operands),
                }
            }
            8 => return branch(self.condition(scope, uniform, depth - 1), operand(self, ty), operand(self, ty)),
            9 => {
                let via = self.tape.pick(&TYPES);
                let value = operand(self, via);
                if via == F32 && self.tape.one_in(2) { self.t.halve(value) } else { value }
            }
            10 if !uniform => {
                let at = binary(binary(self.names[3].clone(), "*", self.small(U64, 1, 5)), "+", self.small(U64, 0, 5));
                let backwards = binary(self.t.number(U64, INPUT as u64 - 1), "-", at.clone());
                index(self.names[0].clone(), self.tape.pick(&[at, backwards]))
            }
            11 if !uniform => {
                let at_uniform = self.tape.one_in(2);
                index(self.names[4].clone(), self.below(scope, at_uniform, 5))
            }
            15 if !uniform => self.wrapped_count(scope),
            16 if ty.is_float() => self.special(scope, ty, uniform),
            17 if self.fast_math => self.determined(scope, uniform),
            12 | 13 => {
                let on_floats = if self.fast_math { EXACT_UNARY } else { FLOAT_UNARY };
                let operand = operand(self, ty);
                let name = self.name(if ty.is_float() { on_floats } else { INT_UNARY });
                self.t.method(name, &[operand])
            }
            _ => index(self.names[0].clone(), binary(operand(self, U64), "%", self.t.number(U64, INPUT as u64))),
        };
        self.t.cast(value, ty)
    }

    fn combine(&mut self, name: &str, ty: Scalar, [a, b]: [Code; 2]) -> Code {
        match name {
            // Rust may give either zero, and the sum makes them one.
            "min" | "max" if ty.is_float() => binary(self.t.method(name, &[a, b]), "+", self.t.number(ty, 0)),
            _ if name.contains("_div") || name.contains("_rem") => {
                let odd = binary(b, "|", self.t.number(ty, 1));
                self.t.method(name, &[a, odd])
            }
            "wrapping_shl" | "wrapping_shr" | "rotate_right" => {
                let amount = self.t.cast(b, U32);
                self.t.method(name, &[a, amount])
            }
            symbol if symbol.len() == 1 => binary(a, symbol, b),
            _ => self.t.method(name, &[a, b]),
        }
    }

    pub(super) fn condition(&mut self, scope: &Scope, uniform: bool, depth: usize) -> Code {
        match self.tape.below(if depth == 0 { 3 } else { 5 }) {
            0 | 1 => {
                let period = 2 + self.tape.below(3);
                binary(self.below(scope, uniform, period), "==", self.t.number(U64, 0))
            }
            2 => {
                let ty = self.tape.pick(&TYPES);
                binary(
                    self.expr(scope, ty, uniform, depth),
                    self.tape.pick(&["<", "<=", "=="]),
                    self.expr(scope, ty, uniform, depth),
                )
            }
            _ => binary(
                self.condition(scope, uniform, 0),
                self.tape.pick(&["&&", "||"]),
                self.condition(scope, uniform, 0),
            ),
        }
    }
}
