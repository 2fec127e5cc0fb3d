//! Atomic updates of memory.

use std::cmp::Ordering;

use super::access::{Address, Space, aligned, each_lane, little_endian};
use super::operand::{Form, Operand};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::{Action, Result, unknown};

/// The new value, from the type, the old value and two operands.
type Update = fn(Type, u64, u64, u64) -> u64;

/// A NaN loses to a number, and the zeros are ordered.
fn extreme(ty: Type, old: u64, new: u64, wins: Ordering) -> u64 {
    let a = ty.float(old);
    let b = ty.float(new);
    if a.is_nan() || !b.is_nan() && b.total_cmp(&a) == wins { new } else { old }
}

fn update(name: &str, ty: Type) -> Option<Update> {
    Some(match (name, ty.kind) {
        ("add", Kind::Float) => |ty, old, a, _| ty.float_bits(ty.float(old) + ty.float(a)),
        ("min", Kind::Float) => |ty, old, a, _| extreme(ty, old, a, Ordering::Less),
        ("max", Kind::Float) => |ty, old, a, _| extreme(ty, old, a, Ordering::Greater),
        (_, Kind::Float) => return None,
        ("add", _) => |_, old, a, _| old.wrapping_add(a),
        ("sub", _) => |_, old, a, _| old.wrapping_sub(a),
        ("and", _) => |_, old, a, _| old & a,
        ("or", _) => |_, old, a, _| old | a,
        ("xor", _) => |_, old, a, _| old ^ a,
        ("min" | "smin" | "umin", _) => |ty, old, a, _| ty.extend(old).min(ty.extend(a)) as u64,
        ("max" | "smax" | "umax", _) => |ty, old, a, _| ty.extend(old).max(ty.extend(a)) as u64,
        ("swap" | "wrxchg" | "storexchg", _) => |_, _, a, _| a,
        ("cmpswap" | "cmpstore", _) => |_, old, new, expected| if old == expected { new } else { old },
        // Before gfx11, the LDS takes these the other way round.
        ("cmpst", _) => |_, old, expected, new| if old == expected { new } else { old },
        _ => return None,
    })
}

pub fn decode(statement: &mut Statement, space: Space, words: &[&str]) -> Result<Action> {
    let kind = |name| if ["smin", "smax"].contains(&name) { Kind::Signed } else { Kind::Unsigned };
    let (name, ty) = match *words {
        [name] => (name, Some(Type { kind: kind(name), bits: 32 })),
        [name, "x2"] => (name, Some(Type { kind: kind(name), bits: 64 })),
        [name, ty] | [name, "rtn", ty] => (name, Type::named(ty)),
        _ => return unknown(),
    };
    let Some((ty, update)) = ty.and_then(|ty| Some((ty, update(name, ty)?))) else { return unknown() };
    let returns = words.contains(&"rtn") || statement.flag("glc") || statement.flag("sc0");
    let destination = returns.then(|| statement.destination(ty)).transpose()?;
    let vector = statement.operand()?;
    let size = ty.bits as usize / 8;
    let [a, b] = match name {
        "cmpswap" => {
            let first = statement.operand()?.vectors(size * 2)?;
            let count = size / 4;
            [first, first + count].map(|first| Operand::new(Form::Vector(first, count)))
        }
        "cmpst" | "cmpstore" => [statement.operand()?, statement.operand()?],
        _ => [statement.operand()?, Operand::new(Form::Nothing)],
    };
    let a = a.source(ty)?;
    let b = b.source(ty)?;
    let address = Address::new(statement, space, vector)?;
    Ok(each_lane(move |wave, shared, lane| {
        aligned(address.of(wave, lane), size)?;
        let a = a.read(wave, lane);
        let b = b.read(wave, lane);
        let bytes = address.bytes(wave, shared, lane, size, true)?;
        let old = little_endian(bytes);
        bytes.copy_from_slice(&update(ty, old, a, b).to_le_bytes()[..size]);
        if let Some(destination) = &destination {
            destination.write(wave, lane, old);
        }
        Ok(())
    }))
}
