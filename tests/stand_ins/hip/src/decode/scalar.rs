//! Scalar instructions.

use super::integer::position;
use super::operand::{Form, Operand};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::vector::relation;
use super::{Action, Flow, Result, simple, unknown};
use crate::execute::EXEC;

/// What becomes of `SCC`.
#[derive(Clone, Copy)]
enum Condition {
    Kept,
    NotZero,
    /// Whether the exact result does not fit: a carry, a borrow or an overflow.
    OutOfRange,
    /// Whether the result is the first operand, and not the second.
    First,
}

/// The exact result, from two operands and `SCC`.
type Body = fn(i128, i128, bool) -> i128;

fn bitwise(stem: &str) -> Option<Body> {
    Some(match stem {
        "and" => |a, b, _| a & b,
        "or" => |a, b, _| a | b,
        "xor" => |a, b, _| a ^ b,
        "nand" => |a, b, _| !(a & b),
        "nor" => |a, b, _| !(a | b),
        "xnor" => |a, b, _| !(a ^ b),
        "andn2" | "and_not1" => |a, b, _| a & !b,
        "orn2" | "or_not1" => |a, b, _| a | !b,
        "andn1" | "and_not0" => |a, b, _| !a & b,
        "orn1" | "or_not0" => |a, b, _| !a | b,
        _ => return None,
    })
}

/// The low bits of `value`, as many as bits 16 to 22 of `control` say.
fn field(value: i128, control: i128) -> i128 {
    value & ((1 << (control >> 16 & 127).min(64)) - 1)
}

fn signed_field(value: i128, control: i128) -> i128 {
    let sign = (field(-1, control) + 1) >> 1;
    (field(value, control) ^ sign) - sign
}

/// The body, the types of its sources and the effect on `SCC`.
fn arithmetic(stem: &str, ty: Type) -> Option<(Body, Vec<Type>, Condition)> {
    use Condition::{First, Kept, NotZero, OutOfRange};
    let one = vec![ty];
    let two = vec![ty; 2];
    let shifted = vec![ty, Type::U32];
    let wide = ty.bits == 64;
    let signed = ty.kind == Kind::Signed;
    Some(match stem {
        "mov" | "movk" => (|a, _, _| a, one, Kept),
        "cselect" => (|a, b, scc| if scc { a } else { b }, two, Kept),
        "add" | "addk" => (|a, b, _| a + b, two, OutOfRange),
        "sub" => (|a, b, _| a - b, two, OutOfRange),
        "addc" => (|a, b, scc| a + b + i128::from(scc), two, OutOfRange),
        "subb" => (|a, b, scc| a - b - i128::from(scc), two, OutOfRange),
        "mul" | "mulk" => (|a, b, _| a * b, two, Kept),
        "mul_hi" => (|a, b, _| (a * b) >> 32, two, Kept),
        "min" => (|a, b, _| a.min(b), two, First),
        "max" => (|a, b, _| a.max(b), two, First),
        "abs" => (|a, _, _| a.abs(), one, NotZero),
        "absdiff" => (|a, b, _| i128::from((a - b) as i32).abs(), two, NotZero),
        "bfm" if wide => (|a, b, _| ((1 << (a & 63)) - 1) << (b & 63), vec![Type::U32; 2], Kept),
        "bfm" => (|a, b, _| ((1 << (a & 31)) - 1) << (b & 31), two, Kept),
        "bitset0" if wide => (|a, b, _| a & !(1 << (b & 63)), shifted, Kept),
        "bitset0" => (|a, b, _| a & !(1 << (b & 31)), shifted, Kept),
        "bitset1" if wide => (|a, b, _| a | 1 << (b & 63), shifted, Kept),
        "bitset1" => (|a, b, _| a | 1 << (b & 31), shifted, Kept),
        "cmov" | "cmovk" => (|a, b, scc| if scc { b } else { a }, two, Kept),
        "not" => (|a, _, _| !a, one, NotZero),
        "lshl" if wide => (|a, b, _| a << (b & 63), shifted, NotZero),
        "lshl" => (|a, b, _| a << (b & 31), shifted, NotZero),
        "lshr" | "ashr" if wide => (|a, b, _| a >> (b & 63), shifted, NotZero),
        "lshr" | "ashr" => (|a, b, _| a >> (b & 31), shifted, NotZero),
        "bfe" if wide && signed => (|a, b, _| signed_field(a >> (b & 63), b), shifted, NotZero),
        "bfe" if signed => (|a, b, _| signed_field(a >> (b & 31), b), shifted, NotZero),
        "bfe" if wide => (|a, b, _| field(a >> (b & 63), b), shifted, NotZero),
        "bfe" => (|a, b, _| field(a >> (b & 31), b), shifted, NotZero),
        "lshl1_add" => (|a, b, _| (a << 1) + b, two, OutOfRange),
        "lshl2_add" => (|a, b, _| (a << 2) + b, two, OutOfRange),
        "lshl3_add" => (|a, b, _| (a << 3) + b, two, OutOfRange),
        "lshl4_add" => (|a, b, _| (a << 4) + b, two, OutOfRange),
        "brev" if wide => (|a, _, _| (a as u64).reverse_bits().into(), one, Kept),
        "flbit" | "cls" if !wide => (|a, _, _| position(((a ^ a >> 31) as u32).leading_zeros(), 32).into(), one, Kept),
        "brev" => (|a, _, _| (a as u32).reverse_bits().into(), one, Kept),
        "sext_i32" => (|a, _, _| a, one, Kept),
        "bcnt1_i32" => (|a, _, _| a.count_ones().into(), one, NotZero),
        "bcnt0_i32" if wide => (|a, _, _| (a as u64).count_zeros().into(), one, NotZero),
        "bcnt0_i32" => (|a, _, _| (a as u32).count_zeros().into(), one, NotZero),
        "flbit_i32" | "cls_i32" if wide && signed => {
            (|a, _, _| position(((a ^ a >> 63) as u64).leading_zeros(), 64).into(), one, Kept)
        }
        "ff1_i32" | "ctz_i32" => (|a, _, _| position(a.trailing_zeros(), 128).into(), one, Kept),
        "flbit_i32" | "clz_i32" if wide && ty.kind == Kind::Unsigned => {
            (|a, _, _| position((a as u64).leading_zeros(), 64).into(), one, Kept)
        }
        "flbit_i32" | "clz_i32" if ty == Type::U32 => {
            (|a, _, _| position((a as u32).leading_zeros(), 32).into(), one, Kept)
        }
        "pack_ll_b32" => (|a, b, _| a | b << 16, two, Kept),
        "pack_lh_b32" => (|a, b, _| a & 0xffff | b >> 16 << 16, vec![Type::U32; 2], Kept),
        "pack_hl_b32" => (|a, b, _| a >> 16 | b << 16, vec![Type::U32; 2], Kept),
        "pack_hh_b32" => (|a, b, _| a >> 16 | b >> 16 << 16, vec![Type::U32; 2], Kept),
        _ => (bitwise(stem)?, two, NotZero),
    })
}

pub fn decode(statement: &mut Statement) -> Result<Action> {
    let Some((stem, suffix)) = statement.name["s_".len()..].rsplit_once('_') else { return unknown() };
    let Some(ty) = Type::named(suffix).filter(|ty| ty.kind != Kind::Float) else { return unknown() };
    if ["movk", "cmovk", "addk", "mulk"].contains(&stem) || stem.starts_with("cmpk_") {
        widen_immediate(statement, ty)?;
    }
    // These read their destination too.
    if ["cmov", "cmovk", "addk", "mulk", "bitset0", "bitset1"].contains(&stem) {
        let register = statement.operand()?;
        (0..2).for_each(|_| statement.operands.push_front(register));
    }
    if let Some(body) = stem.strip_suffix("_saveexec").and_then(bitwise) {
        return save_exec(statement, ty, body);
    }
    if let Some(holds) = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpk_")).and_then(relation) {
        let a = statement.source(ty)?;
        let b = statement.source(ty)?;
        return Ok(simple(move |wave| {
            wave.scc = holds(Some(ty.extend(a.read(wave, 0)).cmp(&ty.extend(b.read(wave, 0)))))
        }));
    }
    match stem {
        "bitcmp0" | "bitcmp1" => {
            let value = statement.source(ty)?;
            let index = statement.source(Type::U32)?;
            let wanted = u64::from(stem == "bitcmp1");
            Ok(simple(move |wave| {
                wave.scc = value.read(wave, 0) >> (index.read(wave, 0) as u32 % ty.bits) & 1 == wanted
            }))
        }
        "getpc" => {
            let destination = statement.destination(ty)?;
            Ok(Box::new(move |wave, shared| {
                destination.write(wave, 0, shared.entry + wave.pc as u64 * 4);
                Ok(Flow::Next)
            }))
        }
        _ => compute(statement, stem, ty),
    }
}

/// Rewrites an instruction with a 16-bit immediate as its ordinary twin.
fn widen_immediate(statement: &mut Statement, ty: Type) -> Result<()> {
    let register = statement.operand()?;
    let immediate = statement.operand()?.integer()?;
    statement.operands.push_back(register);
    statement.operands.push_back(Operand::new(Form::Inline(Type { bits: 16, ..ty }.extend(immediate as u64) as i64)));
    Ok(())
}

fn save_exec(statement: &mut Statement, ty: Type, body: Body) -> Result<Action> {
    let saved = statement.destination(ty)?;
    let source = statement.source(ty)?;
    let exec = Operand::new(Form::Scalar(EXEC, ty.bits as usize / 32));
    let old = exec.source(ty)?;
    let new = exec.destination(ty)?;
    Ok(simple(move |wave| {
        let before = old.read(wave, 0);
        let after = body(source.read(wave, 0).into(), before.into(), wave.scc) as u64 & ty.ones();
        saved.write(wave, 0, before);
        new.write(wave, 0, after);
        wave.scc = after != 0;
    }))
}

fn compute(statement: &mut Statement, stem: &str, ty: Type) -> Result<Action> {
    let Some((body, types, condition)) = arithmetic(stem, ty) else { return unknown() };
    // A name with two types gives that of the result first.
    let result = stem.rsplit_once('_').and_then(|(_, name)| Type::named(name)).unwrap_or(ty);
    let destination = statement.destination(result)?;
    let sources = types.into_iter().map(|ty| Ok((statement.source(ty)?, ty))).collect::<Result<Vec<_>>>()?;
    Ok(simple(move |wave| {
        let [a, b] = [0, 1].map(|index| sources.get(index).map_or(0, |(source, ty)| ty.extend(source.read(wave, 0))));
        let exact = body(a, b, wave.scc);
        destination.write(wave, 0, exact as u64);
        wave.scc = match condition {
            Condition::Kept => wave.scc,
            Condition::NotZero => result.extend(exact as u64) != 0,
            Condition::OutOfRange => result.extend(exact as u64) != exact,
            Condition::First => exact != b,
        };
    }))
}
