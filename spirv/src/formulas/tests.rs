//! Evaluates each formula on a device that is as bad as Vulkan allows, and compares it with the IR's own meaning.
//!
//! Mesa's software driver divides exactly, so only these tests show that a wrong first guess is corrected.

use fastrand::Rng;
use quadrille_ir::{Const, Pure, Scalar};

use super::{Formula, Node, Routine};

/// The most units in the last place by which a guess is off. Vulkan allows 2.5 for a quotient, and about 4.5 for a root.
const ERROR: i64 = 5;

/// Returns the number of cases for each formula, which `QUADRILLE_TEST_CASES` can raise.
fn cases() -> usize {
    std::env::var("QUADRILLE_TEST_CASES").map_or(20_000, |count| count.parse().unwrap())
}

fn flushed(x: Const) -> Const {
    match x.ty() {
        Scalar::F32 if (x.as_float() as f32).is_subnormal() => Const::float(x.ty(), 0f64.copysign(x.as_float())),
        Scalar::F64 if x.as_float().is_subnormal() => 0f64.copysign(x.as_float()).into(),
        _ => x,
    }
}

/// Evaluates a formula with wrong guesses, and with denormals flushed in arithmetic.
fn evaluate(formula: &Formula, params: &[Const], rng: &mut Rng) -> Const {
    let mut values: Vec<Const> = Vec::new();
    for node in &formula.0 {
        values.push(match node {
            Node::Param(position) => params[*position],
            Node::Const(constant) => *constant,
            Node::Pure(op @ (Pure::Select | Pure::Bitcast(_) | Pure::CopySign), args) => {
                op.eval(&Vec::from_iter(args.iter().map(|&arg| values[arg])))
            }
            Node::Pure(op, args) => {
                let result = flushed(op.eval(&Vec::from_iter(args.iter().map(|&arg| flushed(values[arg])))));
                let is_guess = *op != op.exact() && (result.as_float() as f32).is_normal();
                let error = if is_guess { [-ERROR, ERROR, rng.i64(-ERROR..=ERROR)][rng.usize(..3)] } else { 0 };
                Const::from_bits(result.ty(), result.bits().wrapping_add_signed(error))
            }
        });
    }
    values[values.len() - 1]
}

/// Returns bits that are random, or are long runs of ones and zeros, which make ties and carries likely.
fn pattern(rng: &mut Rng) -> u64 {
    let run = |rng: &mut Rng| u64::MAX >> rng.u32(..64);
    match rng.u8(..5) {
        0 => run(rng) ^ run(rng),
        1 => !(run(rng) ^ run(rng) ^ run(rng)),
        2 => rng.u64(..) << rng.u32(..64),
        3 => rng.u64(..4),
        _ => rng.u64(..),
    }
}

/// Returns any value. A float's exponent is often near an end of its range, or near the middle.
fn any(ty: Scalar, rng: &mut Rng) -> Const {
    let (precision, greatest) = match ty {
        Scalar::F32 => (23, 255),
        Scalar::F64 => (52, 2047),
        _ => return Const::from_bits(ty, pattern(rng)),
    };
    let field = [rng.u64(..3), greatest - rng.u64(..3), greatest / 2 + rng.u64(..60) - 30, rng.u64(..=greatest)]
        [rng.usize(..4)];
    Const::from_bits(ty, (rng.u64(..2) * (greatest + 1) + field) << precision | pattern(rng) & ((1 << precision) - 1))
}

/// Checks a routine against `op`, on the operands that `operands` makes.
fn check(routine: Routine, op: Pure, types: &[Scalar], operands: impl Fn(&mut Rng) -> Vec<Const>) {
    let formula = routine.formula(types);
    let rng = &mut Rng::with_seed(7);
    for _ in 0..cases() {
        let args = operands(rng);
        let found = evaluate(&formula, &args, rng);
        let expected = op.eval(&args);
        let is_nan = |x: Const| x.ty().is_float() && x.as_float().is_nan();
        assert!(
            found == expected || is_nan(found) && is_nan(expected),
            "{routine:?} of {args:?} is {found}, not {expected}"
        );
    }
}

fn check_any(routine: Routine, op: Pure, types: &[Scalar]) {
    check(routine, op, types, |rng| types.iter().map(|&ty| any(ty, rng)).collect());
}

/// Returns a neighbour of `x`, or `x` itself.
fn nudged(x: Const, rng: &mut Rng) -> Const {
    Const::from_bits(x.ty(), x.bits().wrapping_add_signed(rng.i64(-1..=1)))
}

#[test]
fn integers_give_exact_quotients_and_roots() {
    for ty in [Scalar::F32, Scalar::F64] {
        check_any(Routine::Quotient, Pure::Div, &[ty; 2]);
        check_any(Routine::Root, Pure::Sqrt, &[ty]);
        check(Routine::Quotient, Pure::Div, &[ty; 2], |rng| {
            let factors = [any(ty, rng), any(ty, rng)];
            vec![nudged(Pure::Mul.eval(&factors), rng), factors[0]]
        });
        check(Routine::Root, Pure::Sqrt, &[ty], |rng| vec![nudged(Pure::Mul.eval(&[any(ty, rng); 2]), rng)]);
    }
}

#[test]
fn doubles_round_to_the_even_integer() {
    check_any(Routine::RoundEven, Pure::RoundEven, &[Scalar::F64]);
    let half = |rng: &mut Rng| Const::from((rng.i64(..) >> rng.u32(10..64)) as f64 + 0.5);
    check(Routine::RoundEven, Pure::RoundEven, &[Scalar::F64], |rng| vec![nudged(half(rng), rng)]);
}

#[test]
fn integers_give_fused_multiply_adds() {
    for ty in [Scalar::F32, Scalar::F64] {
        check_any(Routine::MulAdd, Pure::MulAdd, &[ty; 3]);
        check(Routine::MulAdd, Pure::MulAdd, &[ty; 3], |rng| {
            let factors = [any(ty, rng), any(ty, rng)];
            vec![factors[0], factors[1], nudged(Pure::Neg.eval(&[Pure::Mul.eval(&factors)]), rng)]
        });
    }
}

#[test]
fn fused_steps_correct_any_guess() {
    let test = Routine::IsModerate.formula(&[Scalar::F32]);
    let moderate = |rng: &mut Rng| loop {
        let x = any(Scalar::F32, rng);
        if evaluate(&test, &[x], rng) == true.into() {
            return x;
        }
    };
    let signed = |rng: &mut Rng| Pure::CopySign.eval(&[moderate(rng), any(Scalar::F32, rng)]);
    check(Routine::FusedQuotient, Pure::Div, &[Scalar::F32; 2], |rng| vec![signed(rng), signed(rng)]);
    check(Routine::FusedRoot, Pure::Sqrt, &[Scalar::F32], |rng| vec![moderate(rng)]);
}

#[test]
fn halves_convert_exactly() {
    check_any(Routine::HalfToSingle, Pure::Cast(Scalar::F32), &[Scalar::F16]);
    check_any(Routine::SingleToHalf, Pure::Cast(Scalar::F16), &[Scalar::F32]);
}

#[test]
fn wide_integers_are_done_by_halves() {
    for ty in [Scalar::U64, Scalar::I64] {
        check_any(Routine::CountOnes, Pure::CountOnes, &[ty]);
        check_any(Routine::LeadingZeros, Pure::LeadingZeros, &[ty]);
        check_any(Routine::ReverseBits, Pure::ReverseBits, &[ty]);
        check_any(Routine::MulHigh, Pure::MulHigh, &[ty; 2]);
    }
}
