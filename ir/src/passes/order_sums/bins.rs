//! Adds floats in a way that gives the same bits in any order. It is a form of Demmel and Nguyen's reproducible sum.
//!
//! The range of an `f64`'s bits, from 2⁻¹⁰⁷⁴ up, is cut into *bins* of 22 bits. A term is cut into a *piece* for each
//! bin that it touches, and the pieces of a bin are added as integers, which is exact.
//!
//! A sum keeps only a few bins. Bin `n` goes in word `n % count`, which holds `n` in its low bits and the total in the
//! rest. A higher bin evicts a lower one, and a piece for a lower bin is dropped. So each word ends with the exact
//! total of the highest bin that was sent to it, whatever the order. What is dropped lies more than 44 bits below the
//! largest term of an `f32` sum, and 66 bits below that of an `f64` sum.

use crate::builder::Builder;
use crate::{Buffer, Op, Pure, Rmw, Scalar, Site, Value};

/// The bits of a bin.
const WIDTH: u64 = 22;
/// The bits of a word that hold the number of its bin. With its sign, the total then has room for 2³⁴ pieces.
const TAG_BITS: u64 = 7;
/// The bits of an `f64`'s fraction, and what its exponent's field exceeds the exponent of the lowest of those by.
const FRACTION_BITS: u64 = 52;
const BIAS: i64 = 1075;

/// Returns how many words a sum of floats of this type takes. That is enough for all the bits of one term.
pub(super) fn count(ty: Scalar) -> u64 {
    if ty == Scalar::F64 { 4 } else { 3 }
}

/// The words of one sum.
pub(super) struct Bins {
    pub words: Buffer,
    /// The offset of the first word.
    pub first: Value,
    /// The type of the terms.
    pub ty: Scalar,
}

fn tag(b: &mut Builder, word: Value) -> Value {
    b.with(Pure::And, word, (1 << TAG_BITS) - 1)
}

/// Returns 2 to the power of an `i64`, as an `f64`.
fn power_of_two(b: &mut Builder, exponent: Value) -> Value {
    let field = b.with(Pure::Add, exponent, BIAS - FRACTION_BITS as i64);
    let bits = b.with(Pure::Shl, field, FRACTION_BITS);
    b.pure(Pure::Bitcast(Scalar::F64), &[bits])
}

impl Bins {
    fn offsets(&self, b: &mut Builder) -> Vec<Value> {
        (0..count(self.ty)).map(|word| b.with(Pure::Add, self.first, word)).collect()
    }

    pub fn clear(&self, b: &mut Builder) {
        self.offsets(b).into_iter().for_each(|at| b.store(self.words, &[at], b.zero));
    }

    /// Builds the addition of `term`. A zero, an infinity or a NaN needs no bins, as no order changes what it does. It
    /// goes to `directly`.
    pub fn add(&self, b: &mut Builder, term: Value, site: Site, directly: impl FnOnce(&mut Builder)) {
        let wide = b.cast(term, Scalar::F64);
        let bits = b.pure(Pure::Bitcast(Scalar::U64), &[wide]);
        let size = b.with(Pure::And, bits, i64::MAX);
        let is_negative = b.ne(size, bits);
        let below = b.with(Pure::Sub, size, 1);
        let is_ordinary = b.with(Pure::Lt, below, f64::MAX.to_bits());
        let is_special = b.not(is_ordinary);
        b.when(is_special, directly);
        b.when(is_ordinary, |b| {
            // The term is `mantissa` times 2 to the power of `lowest - BIAS`.
            let field = b.with(Pure::Shr, size, FRACTION_BITS);
            let lowest = b.with(Pure::Max, field, 1);
            let excess = b.with(Pure::Sub, lowest, 1);
            let excess = b.with(Pure::Shl, excess, FRACTION_BITS);
            let mantissa = b.sub(size, excess);
            let highest = b.with(Pure::Add, lowest, FRACTION_BITS);
            let top_bin = b.with(Pure::Div, highest, WIDTH);
            let pieces = b.constant(count(self.ty));
            b.for_each(pieces, |b, k| {
                let bin = b.sub(top_bin, k);
                let start = b.with(Pure::Mul, bin, WIDTH);
                let [start, lowest] = [start, lowest].map(|bit| b.cast(bit, Scalar::I64));
                let shift = b.sub(start, lowest);
                let piece = shifted(b, mantissa, shift);
                let piece = b.with(Pure::And, piece, (1 << WIDTH) - 1);
                let is_present = b.with(Pure::Ne, piece, 0);
                b.when(is_present, |b| {
                    let amount = b.with(Pure::Shl, piece, TAG_BITS);
                    let negated = b.pure(Pure::Neg, &[amount]);
                    let amount = b.select(is_negative, negated, amount);
                    self.add_piece(b, bin, amount, site);
                });
            });
        });
    }

    /// Builds the addition of `amount`, which is a piece in its place in a word, to the total of `bin`.
    fn add_piece(&self, b: &mut Builder, bin: Value, amount: Value, site: Site) {
        let word = b.with(Pure::Rem, bin, count(self.ty));
        let at = b.add(self.first, word);
        let seen = b.value(Op::AtomicLoad(self.words), &[at], Scalar::U64);
        let seen = self.exchange_while(b, at, seen, |b, seen| {
            let found = tag(b, seen);
            (b.lt(found, bin), bin)
        });
        let found = tag(b, seen);
        let is_kept = b.eq(found, bin);
        b.when(is_kept, |b| {
            let old = b.value(Op::Atomic(self.words, Rmw::Add), &[amount, at], Scalar::U64);
            let [total, piece] = [old, amount].map(|own| b.cast(own, Scalar::I64));
            let (_, overflows) = b.overflowing(Pure::Add, total, piece);
            let fits = b.not(overflows);
            b.check(fits, site, &[]);
            // A higher bin may have taken the word just before the addition. The piece is then taken out again, unless
            // that bin has been evicted too.
            let evictor = tag(b, old);
            let is_late = b.ne(evictor, bin);
            b.when(is_late, |b| {
                b.effect(Op::Cold, &[]);
                let seen = b.add(old, amount);
                self.exchange_while(b, at, seen, |b, seen| {
                    let found = tag(b, seen);
                    (b.eq(found, evictor), b.sub(seen, amount))
                });
            });
        });
    }

    /// Builds a compare-and-swap loop, and returns what the word at `at` holds when it ends. `change` is given what the
    /// word holds, and returns whether to change that and to what.
    fn exchange_while(
        &self,
        b: &mut Builder,
        at: Value,
        seen: Value,
        change: impl Fn(&mut Builder, Value) -> (Value, Value),
    ) -> Value {
        let done = b.begin_block();
        b.forever(&[seen], |b, seen| {
            let (changes, new) = change(b, seen[0]);
            let stays = b.not(changes);
            b.when(stays, |b| b.break_to(done.label, seen));
            let before = b.value(Op::CompareExchange(self.words), &[seen[0], new, at], Scalar::U64);
            let is_stored = b.eq(before, seen[0]);
            b.when(is_stored, |b| b.break_to(done.label, &[new]));
            vec![before]
        });
        b.end_block(done, &[seen])[0]
    }

    /// Builds the addition of the whole sum to `buffer[index]`, if anything has been added to it.
    pub fn deliver(&self, b: &mut Builder, buffer: Buffer, index: &[Value]) {
        let words: Vec<Value> = self.offsets(b).into_iter().map(|at| b.load(self.words, &[at])).collect();
        let any = words.iter().fold(b.zero, |any, &word| b.or(any, word));
        let is_touched = b.with(Pure::Ne, any, 0);
        b.when(is_touched, |b| {
            let mut sum = b.constant(0f64);
            for word in words {
                let word = b.cast(word, Scalar::I64);
                let total = b.with(Pure::Shr, word, TAG_BITS);
                let bin = tag(b, word);
                // The bin's unit can lie outside the range of an `f64`, and its square root cannot.
                let half = b.with(Pure::Mul, bin, WIDTH / 2);
                let mut part = b.cast(total, Scalar::F64);
                for bias in [BIAS / 2, BIAS - BIAS / 2] {
                    let exponent = b.with(Pure::Sub, half, bias);
                    let scale = power_of_two(b, exponent);
                    part = b.mul(part, scale);
                }
                sum = b.add(sum, part);
            }
            let old = b.load(buffer, index);
            let old = b.cast(old, Scalar::F64);
            let new = b.add(old, sum);
            let new = b.cast(new, self.ty);
            b.store(buffer, index, new);
        });
    }
}

/// Returns a `u64` shifted to the right by an `i64`, which may be negative. It must lie between -64 and 64.
fn shifted(b: &mut Builder, value: Value, by: Value) -> Value {
    let is_left = b.with(Pure::Lt, by, 0);
    let left = b.pure(Pure::Neg, &[by]);
    let [left, right] = [left, by].map(|amount| b.cast(amount, Scalar::U64));
    let to_left = b.pure(Pure::Shl, &[value, left]);
    let to_right = b.pure(Pure::Shr, &[value, right]);
    b.select(is_left, to_left, to_right)
}
