//! Vector operations on integers and bits.

use super::operation::{Inputs, Operation, Value, binary, ternary, unary};
use super::statement::Statement;
use super::types::{Kind, Type};

/// `name` has no `v_`. Where the architectures name an operation differently, both names are known.
pub fn operation(statement: &mut Statement, name: &str) -> Option<Operation> {
    of_fixed_type(name).or_else(|| dot(statement, name)).or_else(|| {
        let (stem, suffix) = name.rsplit_once('_')?;
        of_any_type(statement, stem, Type::named(suffix).filter(|ty| ty.kind != Kind::Float)?)
    })
}

/// Computes exactly, and then wraps or saturates.
fn exact(ty: Type, count: usize, saturates: bool, body: impl Fn([i128; 3]) -> i128 + Send + 'static) -> Operation {
    let lowest = if ty.kind == Kind::Signed { -(1 << (ty.bits - 1)) } else { 0 };
    Operation::new(ty, &[ty; 3][..count], move |it| {
        let value = body(it.values.map(|value| ty.extend(value)));
        (if saturates { value.clamp(lowest, lowest + i128::from(ty.ones())) } else { value }) as u64 & ty.ones()
    })
}

fn shift(ty: Type, body: impl Fn(i128, u32) -> i128 + Send + 'static) -> Operation {
    Operation::new(ty, &[Type::unsigned(ty.bits.min(32)), ty], move |Inputs { values: [count, value, _], .. }| {
        body(ty.extend(value), count as u32 & (ty.bits - 1)) as u64 & ty.ones()
    })
}

fn of_any_type(statement: &mut Statement, stem: &str, ty: Type) -> Option<Operation> {
    Some(match stem {
        "mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write" => Operation::new(ty, &[ty], |it| it.values[0]),
        "cndmask" => Operation::new(ty, &[ty; 2], |it| it.values[usize::from(it.flag)]).reading_mask(),
        "add" | "add_nc" => exact(ty, 2, statement.flag("clamp"), |[a, b, _]| a + b),
        "sub" | "sub_nc" => exact(ty, 2, statement.flag("clamp"), |[a, b, _]| a - b),
        "subrev" | "subrev_nc" => exact(ty, 2, statement.flag("clamp"), |[a, b, _]| b - a),
        "add3" => exact(ty, 3, false, |[a, b, c]| a + b + c),
        "mul_lo" => exact(ty, 2, false, |[a, b, _]| a * b),
        "mul_hi" => exact(ty, 2, false, move |[a, b, _]| (a * b) >> ty.bits),
        "mad" | "mad_legacy" => exact(ty, 3, statement.flag("clamp"), |[a, b, c]| a * b + c),
        "mad_u32" | "mad_i32" => {
            let wide = Type { bits: 32, ..ty };
            Operation::new(wide, &[ty, ty, wide], move |Inputs { values: [a, b, c], .. }| {
                (ty.extend(a) * ty.extend(b) + i128::from(c)) as u64 & wide.ones()
            })
        }
        "sad" => exact(Type::U32, 3, false, move |[a, b, c]| {
            parts(ty, a).zip(parts(ty, b)).map(|(a, b)| (a - b).abs()).sum::<i128>() + c
        }),
        "cvt_u32" | "cvt_i32" => {
            Operation::new(Type::U32, &[ty], move |it| ty.extend(it.values[0]) as u64 & Type::U32.ones())
        }
        "min" => exact(ty, 2, false, |[a, b, _]| a.min(b)),
        "max" => exact(ty, 2, false, |[a, b, _]| a.max(b)),
        "min3" => exact(ty, 3, false, |[a, b, c]| a.min(b).min(c)),
        "max3" => exact(ty, 3, false, |[a, b, c]| a.max(b).max(c)),
        "med3" => exact(ty, 3, false, |[a, b, c]| c.clamp(a.min(b), a.max(b))),
        "minmax" => exact(ty, 3, false, |[a, b, c]| a.min(b).max(c)),
        "maxmin" => exact(ty, 3, false, |[a, b, c]| a.max(b).min(c)),
        "not" => exact(ty, 1, false, |[a, ..]| !a),
        "and" => exact(ty, 2, false, |[a, b, _]| a & b),
        "or" => exact(ty, 2, false, |[a, b, _]| a | b),
        "xor" => exact(ty, 2, false, |[a, b, _]| a ^ b),
        "xnor" => exact(ty, 2, false, |[a, b, _]| !(a ^ b)),
        "or3" => exact(ty, 3, false, |[a, b, c]| a | b | c),
        "xor3" => exact(ty, 3, false, |[a, b, c]| a ^ b ^ c),
        "xad" => exact(ty, 3, false, |[a, b, c]| (a ^ b) + c),
        "and_or" => exact(ty, 3, false, |[a, b, c]| a & b | c),
        "bfi" => exact(ty, 3, false, |[a, b, c]| a & b | !a & c),
        "bfe" => exact(ty, 3, false, move |[value, offset, width]| match width as u32 & 31 {
            0 => 0,
            bits => Type { bits, ..ty }.extend((value >> (offset & 31)) as u64),
        }),
        "lshlrev" => shift(ty, |value, count| value << count),
        "lshrrev" | "ashrrev" => shift(ty, |value, count| value >> count),
        _ => return None,
    })
}

/// The numbers that are packed into a word.
fn parts(ty: Type, word: i128) -> impl Iterator<Item = i128> {
    (0..32).step_by(ty.bits as usize).map(move |shift| ty.extend((word >> shift) as u64))
}

fn dot(statement: &mut Statement, name: &str) -> Option<Operation> {
    let [_, result, part] = name.strip_prefix("dot")?.split('_').collect::<Vec<_>>()[..] else { return None };
    let result = Type::named(result)?;
    let (letters, bits) = part.split_at(part.find(char::is_numeric)?);
    let signed = match letters {
        "iu" => statement.bits("neg_lo", false),
        "i" | "u" => [letters == "i"; 3],
        _ => return None,
    };
    let bits = bits.parse().ok()?;
    let [left, right, _] = signed.map(|it| Type { kind: if it { Kind::Signed } else { Kind::Unsigned }, bits });
    Some(exact(result, 3, statement.flag("clamp"), move |[a, b, c]| {
        parts(left, a).zip(parts(right, b)).map(|(a, b)| a * b).sum::<i128>() + c
    }))
}

fn with_carry(body: impl Fn(u64, u64, u64) -> u64 + Send + 'static) -> Operation {
    Operation::flagged(Some(Type::U32), &[Type::U32; 2], move |Inputs { values: [a, b, _], flag, .. }| {
        let result = body(a, b, flag.into());
        (result & Type::U32.ones(), result >> 32 != 0)
    })
}

fn wide_multiply_add(kind: Kind) -> Operation {
    let narrow = Type { kind, bits: 32 };
    let wide = Type { kind, bits: 64 };
    Operation::flagged(Some(wide), &[narrow, narrow, wide], move |Inputs { values: [a, b, c], .. }| {
        let result = narrow.extend(a) * narrow.extend(b) + wide.extend(c);
        (result as u64, result >> 64 & 1 == 1)
    })
}

/// Adds the bits of one half of a mask that belong to lower lanes.
fn count_below(shift: u32) -> Operation {
    Operation::new(Type::U32, &[Type::U32; 2], move |Inputs { values: [mask, start, _], lane, .. }| {
        (start as u32).wrapping_add((mask << shift & ((1 << lane) - 1)).count_ones()).encode()
    })
}

fn permute(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        index @ 0..8 => bytes[index],
        index @ 8..12 => (bytes[(index - 8) * 2 + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

/// A search for a bit gives all ones if it finds none.
pub fn position(count: u32, bits: u32) -> u32 {
    if count == bits { u32::MAX } else { count }
}

fn of_fixed_type(name: &str) -> Option<Operation> {
    let unsigned_24 = |a: u32, b: u32| u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff);
    let signed_24 = |a: i32, b: i32| i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8);
    Some(match name {
        "add_co_u32" => with_carry(|a, b, _| a + b),
        "sub_co_u32" => with_carry(|a, b, _| a.wrapping_sub(b)),
        "subrev_co_u32" => with_carry(|a, b, _| b.wrapping_sub(a)),
        "addc_co_u32" | "add_co_ci_u32" => with_carry(|a, b, carry| a + b + carry).reading_mask(),
        "subb_co_u32" | "sub_co_ci_u32" => with_carry(|a, b, borrow| a.wrapping_sub(b + borrow)).reading_mask(),
        "subbrev_co_u32" | "subrev_co_ci_u32" => with_carry(|a, b, borrow| b.wrapping_sub(a + borrow)).reading_mask(),
        "mad_u64_u32" => wide_multiply_add(Kind::Unsigned),
        "mad_i64_i32" => wide_multiply_add(Kind::Signed),
        "mul_u32_u24" => binary(move |a, b| unsigned_24(a, b) as u32),
        "mul_i32_i24" => binary(move |a, b| signed_24(a, b) as i32),
        "mul_hi_u32_u24" => binary(move |a, b| (unsigned_24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => binary(move |a, b| (signed_24(a, b) >> 32) as i32),
        "mad_u32_u24" => ternary(move |a, b, c: u32| c.wrapping_add(unsigned_24(a, b) as u32)),
        "mad_i32_i24" => ternary(move |a, b, c: i32| c.wrapping_add(signed_24(a, b) as i32)),
        "add_lshl_u32" => ternary(|a: u32, b, c| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u32" => ternary(|a: u32, b, c| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_or_b32" => ternary(|a: u32, b, c| a.wrapping_shl(b) | c),
        "lshl_add_u64" => Operation::new(Type::U64, &[Type::U64, Type::U32, Type::U64], |it| {
            (it.values[0] << (it.values[1] & 7)).wrapping_add(it.values[2])
        }),
        "alignbit_b32" => ternary(|a: u32, b, c| ((u64::from(a) << 32 | u64::from(b)) >> (c & 31)) as u32),
        "alignbyte_b32" => ternary(|a: u32, b, c| ((u64::from(a) << 32 | u64::from(b)) >> (c % 4 * 8)) as u32),
        "bfm_b32" => binary(|width: u32, start: u32| (1_u32.wrapping_shl(width) - 1).wrapping_shl(start)),
        "cvt_pk_u16_u32" => binary(|low: u32, high: u32| low.min(0xffff) | high.min(0xffff) << 16),
        "cvt_pk_i16_i32" => {
            binary(|low: i32, high: i32| low.clamp(-0x8000, 0x7fff) & 0xffff | high.clamp(-0x8000, 0x7fff) << 16)
        }
        "sat_pk_u8_i16" => {
            unary(|both: u32| u16::from_le_bytes([both, both >> 16].map(|it| (it as i16).clamp(0, 255) as u8)))
        }
        "perm_b32" => ternary(permute),
        "bfrev_b32" => unary(u32::reverse_bits),
        "bcnt_u32_b32" => binary(|a: u32, b: u32| b.wrapping_add(a.count_ones())),
        "ffbh_u32" | "clz_i32_u32" => unary(|a: u32| position(a.leading_zeros(), 32)),
        "ffbl_b32" | "ctz_i32_b32" => unary(|a: u32| position(a.trailing_zeros(), 32)),
        "ffbh_i32" | "cls_i32" => unary(|a: i32| position((a ^ a >> 31).leading_zeros(), 32)),
        "mbcnt_lo_u32_b32" => count_below(0),
        "mbcnt_hi_u32_b32" => count_below(32),
        _ => return None,
    })
}
