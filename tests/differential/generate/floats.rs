//! Floats whose results are determined although their order, or `fast_math`, leaves room: extremes, sums of small
//! integers, and single operations on special values.

use quadrille_ir::Scalar::{self, *};

use super::{Generator, Scope};
use crate::code::{Code, array, binary, borrow, branch, index, sequence};

/// The types of the floats that a kernel reduces into, and of its arrays of floats.
pub const FLOATS: [Scalar; 2] = [F32, F64];
/// How floats are combined. Each way has a variable of each type, and [`PLACES`] elements of each array.
pub const WAYS: [&str; 3] = ["min", "max", "add"];
/// The elements of an array that are combined in one way.
pub const PLACES: usize = 2;

impl Generator<'_> {
    /// Declares the variables that the parallel loop reduces floats into, for each of [`FLOATS`] and [`WAYS`].
    pub(super) fn declare_floats(&mut self, steps: &mut Vec<Code>) {
        for ty in FLOATS {
            for way in WAYS {
                let start = if way != "add" && self.tape.one_in(2) { self.nan(ty) } else { self.small(ty, 0, 50) };
                let variable = self.t.bind(steps, way, true, start);
                self.floats.push(variable);
            }
        }
    }

    /// Returns the bits of each of those variables. Rust may give either zero, and a sum makes them one.
    pub(super) fn reduced_floats(&mut self) -> Vec<Code> {
        let types = FLOATS.into_iter().flat_map(|ty| WAYS.map(|_| ty));
        let variables = self.floats.clone();
        let bits = |(variable, ty)| {
            let value = binary(variable, "+", self.t.number(ty, 0));
            self.bits(value, ty)
        };
        variables.into_iter().zip(types).map(bits).collect()
    }

    /// A reduction into a variable, or an atomic on an array.
    pub(super) fn float_effect(&mut self, scope: &Scope, uniform: bool) -> Code {
        let which = self.tape.below(FLOATS.len());
        let way = self.tape.below(WAYS.len());
        let value =
            if WAYS[way] == "add" { self.term(scope, FLOATS[which]) } else { self.candidate(scope, FLOATS[which]) };
        if let Some(extra) = self.extra.clone().filter(|_| self.tape.one_in(2)) {
            let place =
                if self.tape.one_in(2) { self.below(scope, uniform, PLACES) } else { self.small(U64, 0, PLACES) };
            let at = binary(place, "+", self.t.number(U64, (way * PLACES) as u64));
            let element = borrow(index(extra.floats[which].clone(), at));
            return self.t.builtin(["atomic::min", "atomic::max", "atomic::add"][way], &[element, value]);
        }
        let variable = self.floats[which * WAYS.len() + way].clone();
        match WAYS[way] {
            "add" => binary(variable, self.tape.pick(&["+=", "-="]), value),
            name => binary(variable.clone(), "=", self.t.method(name, &[variable, value])),
        }
    }

    /// A term so small that every sum of such terms is exact.
    fn term(&mut self, scope: &Scope, ty: Scalar) -> Code {
        let small = self.below(scope, false, 4);
        self.t.cast(small, ty)
    }

    /// An operand of `min` or `max`. A compiler knows that a converted integer is not NaN, and can go wrong from there.
    fn candidate(&mut self, scope: &Scope, ty: Scalar) -> Code {
        match self.tape.below(4) {
            0 | 1 => {
                let from = self.tape.pick(&[I32, U8, I64, U32]);
                let integer = self.expr(scope, from, false, 1);
                self.t.cast(integer, ty)
            }
            2 => self.special(scope, ty, false),
            _ => self.expr(scope, ty, false, 1),
        }
    }

    /// A word of the input that differs from iteration to iteration.
    fn any_word(&mut self) -> Code {
        index(self.names[0].clone(), binary(self.names[3].clone(), "+", self.small(U64, 0, 100)))
    }

    fn nan(&mut self, ty: Scalar) -> Code {
        binary(self.t.number(ty, 0), "/", self.t.number(ty, 0))
    }

    /// A zero, an infinity, a NaN, or a power of 2 that may be at either end of the range.
    pub(super) fn special(&mut self, scope: &Scope, ty: Scalar, uniform: bool) -> Code {
        let (huge, tiny) = match ty {
            _ if !self.has_denormals => (2f64.powi(12), 2f64.powi(-8)),
            F32 => (2f64.powi(126), 2f64.powi(-140)),
            _ => (2f64.powi(1022), f64::from_bits(1 << 14)),
        };
        let mut values = Vec::from([1.0, 4.0, 16.0, huge, 2.0 * huge, tiny, 0.0].map(|value| self.t.float(ty, value)));
        values.push(binary(values[0].clone(), "/", self.t.number(ty, 0)));
        values.push(self.nan(ty));
        let choice = if uniform { self.expr(scope, U64, true, 0) } else { self.any_word() };
        let size = index(array(&values), binary(choice, "%", self.t.number(U64, values.len() as u64)));
        if !self.tape.one_in(3) {
            return size;
        }
        let minus_one = binary(self.t.number(ty, 0), "-", values[0].clone());
        self.t.method("copysign", &[size, minus_one])
    }

    /// One operation on special values, as a `usize` that no approximation changes.
    pub(super) fn determined(&mut self, scope: &Scope, uniform: bool) -> Code {
        let ty = self.tape.pick(&FLOATS);
        let a = self.special(scope, ty, uniform);
        let result = match self.tape.pick(&["/", "/", "/", "recip", "sqrt", "*", "+", "-"]) {
            name @ ("recip" | "sqrt") => self.t.method(name, &[a]),
            symbol => binary(a, symbol, self.special(scope, ty, uniform)),
        };
        let mut steps = Vec::new();
        let result = self.t.bind(&mut steps, "result", false, result);
        // Rounding hides the last places. A half is the one result that an error could round either way.
        let size = self.t.method("abs", std::slice::from_ref(&result));
        let is_small = binary(size, "<", self.t.float(ty, 0.75));
        let rounded = self.t.method("round", std::slice::from_ref(&result));
        let whole = branch(is_small, self.t.number(I32, 0), self.t.cast(rounded, I32));
        let is_nan = self.t.method("is_nan", &[result]);
        let word = branch(is_nan, self.t.number(U64, 7), self.t.cast(whole, U64));
        let block = sequence(&steps, Some(word));
        Code { text: format!("({})", block.text), ..block }
    }
}
