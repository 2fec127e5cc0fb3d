//! The three instructions around the Newton steps of an exact division. The first scales the operands
//! away from the ends of the range, the second undoes that, and the third handles special values.

macro_rules! division {
    ($module:ident, $ty:ident, step: $step:literal, huge: $huge:literal) => {
        pub mod $module {
            use crate::decode::float::ldexp;
            use crate::decode::operation::{Operation, Value};

            const DIGITS: i32 = $ty::MANTISSA_DIGITS as i32;
            const BIAS: i32 = $ty::MAX_EXP - 1;

            /// With its bias.
            fn exponent(value: $ty) -> i32 {
                (value.abs().to_bits() >> (DIGITS - 1)) as i32
            }

            fn scaled(value: $ty, exponent: i32) -> $ty {
                ldexp(value.into(), exponent) as $ty
            }

            /// The flag says that only one operand is scaled, so that the quotient is too.
            pub fn scale() -> Operation {
                Operation::flagged(Some($ty::TYPE), &[$ty::TYPE; 3], |it| {
                    let [value, denominator, numerator] = it.values.map($ty::decode);
                    let tiny = |value: $ty| value.abs() < $ty::MIN_POSITIVE;
                    let only = |operand: $ty, step| if value == operand { scaled(value, step) } else { value };
                    let (result, flag) = match (tiny(denominator.recip()), tiny(numerator / denominator)) {
                        _ if numerator == 0.0 || denominator == 0.0 => ($ty::NAN, false),
                        _ if exponent(numerator) - exponent(denominator) >= $huge => (only(denominator, $step), true),
                        _ if tiny(denominator) => (scaled(value, $step), false),
                        (true, true) => (only(denominator, -$step), true),
                        (true, false) => (scaled(value, -$step), false),
                        (false, true) => (only(numerator, $step), true),
                        _ if exponent(numerator) <= DIGITS => (scaled(value, $step), false),
                        _ => (value, false),
                    };
                    (result.encode(), flag)
                })
            }

            pub fn fused_multiply_add() -> Operation {
                Operation::new($ty::TYPE, &[$ty::TYPE; 3], |it| {
                    let [a, b, quotient] = it.values.map($ty::decode);
                    match it.flag {
                        false => a.mul_add(b, quotient),
                        true if exponent(quotient) > BIAS => scaled(a.mul_add(b, quotient), $step),
                        true => scale_down(a, b, quotient),
                    }
                    .encode()
                })
                .reading_mask()
            }

            /// The hardware rounds once. Rounding twice differs only if the first lands on a tie of the second.
            fn scale_down(a: $ty, b: $ty, quotient: $ty) -> $ty {
                let sum = a.mul_add(b, quotient);
                let result = scaled(sum, -$step);
                let is_tie = (sum - scaled(result, $step)).abs() == scaled($ty::from_bits(1), $step - 1);
                match a.mul_add(b, quotient - sum) {
                    error if is_tie && error > 0.0 => scaled(sum.next_up(), -$step),
                    error if is_tie && error < 0.0 => scaled(sum.next_down(), -$step),
                    _ => result,
                }
            }

            pub fn fix_up(quotient: $ty, denominator: $ty, numerator: $ty) -> $ty {
                if [numerator, denominator].iter().any(|it| *it == 0.0 || !it.is_finite()) {
                    return numerator / denominator;
                }
                let magnitude = if exponent(numerator) - exponent(denominator) < 1 - BIAS - DIGITS {
                    0.0
                } else if quotient.is_finite() {
                    quotient.abs()
                } else {
                    $ty::INFINITY
                };
                if numerator.is_sign_negative() == denominator.is_sign_negative() { magnitude } else { -magnitude }
            }

            /// The sequence is the one that LLVM emits for `f32`.
            #[test]
            fn the_sequence_rounds_correctly_over_the_whole_range() {
                let scale = scale();
                let finish = fused_multiply_add();
                let apply = |operation: &Operation, values: [$ty; 3], flag| {
                    let inputs = crate::decode::operation::Inputs { values: values.map($ty::encode), flag, lane: 0 };
                    let (bits, flag) = (operation.apply)(inputs);
                    ($ty::decode(bits), flag)
                };
                let spread = (1..1000_u64).map(|index| $ty::decode(index.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
                let edges =
                    [0.0, 1.0, 3.0, $ty::from_bits(1), $ty::from_bits(3), $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY];
                let values: Vec<_> = spread.chain(edges).collect();
                for (&a, &b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                    let (d, _) = apply(&scale, [b, b, a], false);
                    let (n, flag) = apply(&scale, [a, b, a], false);
                    let reciprocal = (-d).mul_add(d.recip(), 1.0).mul_add(d.recip(), d.recip());
                    let quotient = (-d).mul_add(n * reciprocal, n).mul_add(reciprocal, n * reciprocal);
                    let (quotient, _) = apply(&finish, [(-d).mul_add(quotient, n), reciprocal, quotient], flag);
                    let result = fix_up(quotient, b, a);
                    let expected = a / b;
                    assert!(
                        result.total_cmp(&expected).is_eq() || result.is_nan() && expected.is_nan(),
                        "{a:e} / {b:e} gave {result:e}"
                    );
                }
            }
        }
    };
}

division!(single, f32, step: 64, huge: 96);
division!(double, f64, step: 128, huge: 768);
