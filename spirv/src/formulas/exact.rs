//! Computes correctly rounded quotients, roots and multiply-adds of any floats, denormals included, with integers.
//!
//! Each takes its operands apart, works out the result's significand with two more bits than it keeps, and rounds that. The lower
//! of the two is *sticky*: it says whether anything is left below it. The device's own division and root only guess at digits, and a
//! remainder makes up for a wrong guess.

use quadrille_ir::{Pure, Scalar};

use super::term::Term;

/// The sizes of a type of float.
#[derive(Clone, Copy)]
struct Format {
    ty: Scalar,
    width: i128,
    /// The bits of the fraction.
    precision: i128,
    bias: i128,
}

impl Format {
    fn of(ty: Scalar) -> Self {
        let (precision, bias) = if ty == Scalar::F64 { (52, 1023) } else { (23, 127) };
        Self { ty, width: ty.bits().into(), precision, bias }
    }

    fn sign(self) -> i128 {
        1 << (self.width - 1)
    }

    fn infinity(self) -> i128 {
        (2 * self.bias + 1) << self.precision
    }

    fn nan(self) -> i128 {
        self.infinity() | 1 << (self.precision - 1)
    }

    /// Returns the bits of the magnitude that has this exponent. `digits` is its significand, with the two further bits.
    fn round<'f>(self, exponent: Term<'f>, digits: Term<'f>) -> Term<'f> {
        let deficit = (exponent.like(1) - exponent).max(0).min(self.precision + 4);
        let kept = digits >> deficit;
        let kept = kept | (kept << deficit).differs(digits);
        let rounded = (kept + 1 + ((kept >> 2) & 1)) >> 2;
        // The leading bit of the significand adds 1 to the field, as does a carry out of it.
        let field = exponent.max(1).min(2 * self.bias + 1) - 1;
        (rounded + (rounded.like(field) << self.precision)).min(self.infinity())
    }
}

/// A float that has been taken apart.
struct Parts<'f> {
    /// The sign bit, in its place.
    sign: Term<'f>,
    /// The biased exponent, as an `i32`. It is below 1 for a denormal.
    exponent: Term<'f>,
    /// The significand, whose leading bit is just above the fraction, unless it is 0.
    significand: Term<'f>,
    is_zero: Term<'f>,
    is_infinite: Term<'f>,
    is_nan: Term<'f>,
}

impl<'f> Parts<'f> {
    fn of(x: Term<'f>) -> Self {
        let format = Format::of(x.ty);
        let bits = x.bitcast(x.ty.unsigned());
        let size = bits & (format.sign() - 1);
        let field = (size >> format.precision).cast(Scalar::I32).max(1);
        let digits = size - (size.like(field - 1) << format.precision);
        let shift = digits.apply(Pure::LeadingZeros, &[]).cast(Scalar::I32) - (format.width - 1 - format.precision);
        Self {
            sign: bits ^ size,
            exponent: field - shift,
            significand: digits << shift,
            is_zero: size.equals(0),
            is_infinite: size.equals(format.infinity()),
            is_nan: !size.at_most(format.infinity()),
        }
    }
}

fn nearest_integer(x: Term) -> Term {
    x.apply(Pure::RoundEven, &[]).cast(Scalar::I32)
}

/// Adds a number so large that the sum has no fraction, and takes it away again.
pub(super) fn round_even(x: Term) -> Term {
    let (size, large) = (x.apply(Pure::Abs, &[]), x.like(1.0 / f64::EPSILON));
    x.unless(size.apply(Pure::Lt, &[large]), (size + large - large).apply(Pure::CopySign, &[x]))
}

/// Returns the digits to round, from a result that is less than 1 off and the signed remainder that it leaves.
fn with_sticky_bit<'f>(result: Term<'f>, remainder: Term<'f>) -> Term<'f> {
    ((result - remainder.below(0)) << 1 | remainder.differs(0)).cast(result.ty.unsigned())
}

/// Divides as one does by hand, with digits of up to 14 bits that may be negative. The products wrap, but a remainder is small.
pub(super) fn quotient<'f>(dividend: Term<'f>, divisor: Term<'f>) -> Term<'f> {
    let format = Format::of(dividend.ty);
    let a = Parts::of(dividend);
    let b = Parts::of(divisor);
    let is_less = a.significand.below(b.significand);
    let denominator = b.significand.cast(format.ty.signed());
    let rough = denominator.cast(Scalar::F32);
    let inverse = rough.like(1.0).roughly_over(rough);
    let mut remainder = (a.significand << is_less).cast(denominator.ty);
    let mut result = remainder.like(0);
    let steps: &[i128] = if format.ty == Scalar::F64 { &[14, 13, 13, 13] } else { &[12, 12] };
    for &bits in steps {
        let digit = nearest_integer(inverse * remainder * (1 << bits));
        remainder = (remainder << bits) - denominator * digit;
        result = (result << bits) + digit;
    }
    let size = format.round(a.exponent - b.exponent + format.bias - is_less, with_sticky_bit(result, remainder));
    let size = size.unless(a.is_zero | b.is_infinite, 0).unless(a.is_infinite | b.is_zero, format.infinity());
    let is_nan = a.is_nan | b.is_nan | (a.is_zero & b.is_zero) | (a.is_infinite & b.is_infinite);
    (size | (a.sign ^ b.sign)).unless(is_nan, format.nan()).bitcast(format.ty)
}

/// Extends the device's guess by Newton's steps, each of which adds fewer bits than the result has.
pub(super) fn root(radicand: Term) -> Term {
    let format = Format::of(radicand.ty);
    let x = Parts::of(radicand);
    let power = x.exponent - format.bias;
    let square = (x.significand << (power & 1)).cast(format.ty.signed());
    let guess = (square.cast(Scalar::F32) * 0.5f64.powi(format.precision as i32)).apply(Pure::FastSqrt, &[]);
    let slope = guess.like(0.5).roughly_over(guess);
    let (mut known, steps): (i128, &[i128]) = if format.ty == Scalar::F64 { (14, &[13, 13, 13]) } else { (13, &[11]) };
    let mut result = square.like(nearest_integer(guess * (1 << known)));
    let remainder = |result, known: i128| match 2 * known - format.precision {
        shift @ 0.. => (square << shift) - square.like(result) * result,
        shift => (square >> -shift) - square.like(result) * result,
    };
    for &bits in steps {
        let digit = nearest_integer(slope * remainder(result, known) * 0.5f64.powi((known - bits) as i32));
        result = (result << bits) + digit;
        known += bits;
    }
    let size = format.round((power >> 1) + format.bias, with_sticky_bit(result, remainder(result, known)));
    let bits = size.unless(x.is_infinite, format.infinity()).unless(x.is_nan | x.sign.differs(0), format.nan());
    bits.unless(x.is_zero, x.sign).bitcast(format.ty)
}

/// An unsigned integer of two words.
#[derive(Clone, Copy)]
struct Double<'f> {
    high: Term<'f>,
    low: Term<'f>,
}

impl<'f> Double<'f> {
    fn width(self) -> i128 {
        self.low.ty.bits().into()
    }

    /// Shifts right by any amount. The lowest bit is sticky.
    fn shifted(self, by: Term<'f>) -> Self {
        let by = by.min(2 * self.width() - 1);
        let is_far = !by.below(self.width());
        let high = self.high.unless(is_far, 0);
        let low = self.low.unless(is_far, self.high);
        // Shifts are modulo the width, so `!by` is one less than what `by` lacks of that.
        let is_inexact = (low >> by << by).differs(low) | (is_far & self.low.differs(0));
        Self { high: high >> by, low: low >> by | high << 1 << !by | is_inexact }
    }

    fn negated_if(self, condition: Term<'f>) -> Self {
        Self {
            high: self.high.unless(condition, !self.high + self.low.equals(0)),
            low: self.low.unless(condition, -self.low),
        }
    }

    fn plus(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { high: self.high + other.high + low.below(self.low), low }
    }
}

/// Adds the whole product to the addend, in two words. In both, the bit that stands for 1 is the fourth from the top.
pub(super) fn mul_add<'f>(first: Term<'f>, second: Term<'f>, third: Term<'f>) -> Term<'f> {
    /// An exponent below that of any product.
    const OF_ZERO: i128 = -10_000;
    let format = Format::of(first.ty);
    let [a, b, c] = [first, second, third].map(Parts::of);
    let spare = format.width - format.precision;
    let [left, right] = [a.significand, b.significand].map(|factor| factor << (spare - 2));
    let product = Double { high: left.apply(Pure::MulHigh, &[right]), low: left * right };
    let addend = Double { high: c.significand << (spare - 4), low: left.like(0) };
    let of_product = (a.exponent + b.exponent - format.bias).unless(a.is_zero | b.is_zero, OF_ZERO);
    let of_addend = c.exponent.unless(c.is_zero, OF_ZERO);
    let exponent = of_product.max(of_addend);
    let sign = a.sign ^ b.sign;
    let sum = product
        .shifted(exponent - of_product)
        .plus(addend.shifted(exponent - of_addend).negated_if(sign.differs(c.sign)));
    let is_reversed = !sum.high.below(format.sign());
    let sum = sum.negated_if(is_reversed);

    let is_short = sum.high.equals(0);
    let high = sum.high.unless(is_short, sum.low);
    let low = sum.low.unless(is_short, 0);
    let zeros = high.apply(Pure::LeadingZeros, &[]);
    let top = high << zeros | low >> 1 >> !zeros;
    let digits = top >> (spare - 3);
    let digits = digits | ((digits << (spare - 3)).differs(top) | (low << zeros).differs(0));
    let exponent = exponent + 3 - zeros;
    let size = format.round(exponent.unless(is_short, exponent - format.width), digits);
    let bits = (size | sign.unless(is_reversed, c.sign)).unless(high.equals(0), sign & c.sign);
    let is_special = |x: &Parts<'f>| x.is_infinite | x.is_nan;
    // A device that flushes denormals would take such a factor of an infinity for zero.
    let harmless = |x: Term<'f>, own: &Parts<'f>| {
        x.unless(!is_special(own) & !own.is_zero, x.like(1.0).apply(Pure::CopySign, &[x]))
    };
    let special = harmless(first, &a) * harmless(second, &b) + third;
    bits.bitcast(format.ty).unless(is_special(&a) | is_special(&b) | is_special(&c), special)
}
