//! Loads, stores, atomics and fences.

use super::Statement;
use super::float::Format;
use crate::memory::Space;
use crate::program::{Address, Atomic, Instruction, Transfer, Update};
use crate::ptx::Parsed;
use crate::ptx::builder::Symbol;
use crate::ptx::operand::Operand;
use crate::ptx::types::Type;

const SCOPES: &str = "cta gpu sys";

fn address(s: &mut Statement, operand: &Operand, space: Option<Space>, size: usize) -> Parsed<Address> {
    let &Operand::Address(ref base, offset) = operand else { return Err("expected an address".into()) };
    let symbol = if let Operand::Name(name) = **base { Some(s.builder.lookup(name)?) } else { None };
    let (base, mask) = match symbol {
        Some(Symbol::Variable { space: home, address, bytes }) => {
            if space.is_some_and(|space| space != home) {
                return Err(format!("the variable is in the {home:?} space"));
            }
            if home == Space::Param && offset.saturating_add(size as u64) > bytes as u64 {
                return Err(format!("the parameter has only {bytes} bytes"));
            }
            (s.builder.constant(address + if space.is_none() { home.window() } else { 0 }), u64::MAX)
        }
        Some(Symbol::Register { slot, bits: 32 }) if matches!(space, Some(Space::Shared | Space::Local)) => {
            (slot, Type::B32.mask())
        }
        _ => (s.source(base, Type::B64)?, u64::MAX),
    };
    Ok(Address { space, base, offset, mask })
}

pub fn transfer(s: &mut Statement) -> Parsed<()> {
    let loads = s.name == "ld";
    let ty = s.ty("b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64")?;
    let space = s.lookup(&Space::NAMES);
    let count = s.lookup(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1);
    if count * ty.bytes() > 16 || count == 8 {
        s.needs_sm(100)?;
        if count * ty.bytes() != 32 || space.is_some_and(|space| space != Space::Global) {
            return Err("there is no such vector in this space".into());
        }
    }
    if !loads && matches!(space, Some(Space::Param | Space::Const)) {
        return Err("the space is read-only".into());
    }
    let order = s.option(if loads { "weak volatile relaxed acquire" } else { "weak volatile relaxed release" });
    if matches!(order, Some("relaxed" | "acquire" | "release")) {
        s.choice(SCOPES)?;
    }
    if order.is_some_and(|order| order != "weak") && !matches!(space, None | Some(Space::Global | Space::Shared)) {
        return Err("only global and shared accesses can be ordered".into());
    }
    let non_coherent = loads && order.is_none() && space == Some(Space::Global) && s.flag("nc");
    let [first, second] = s.take_operands()?;
    let (values, place) = if loads { (first, second) } else { (second, first) };
    let address = address(s, &place, space, count * ty.bytes())?;
    let values = match values {
        Operand::Vector(values) => values,
        value => vec![value],
    };
    if values.len() != count {
        return Err(format!("expected {count} elements, found {}", values.len()));
    }
    s.allows_wider = true;
    // LLVM widens a load over bytes that it does not need, and names the others in a pragma.
    let used = s.builder.used_bytes.take().filter(|_| loads).unwrap_or(u64::MAX);
    let mut elements = Vec::new();
    for (index, value) in values.iter().enumerate() {
        let element = if loads { s.destination(value, ty)? } else { (s.source(value, ty)?, ty.mask()) };
        elements.push(((used >> (index * ty.bytes())) & ((1 << ty.bytes()) - 1) != 0).then_some(element));
    }
    let transfer = Box::new(Transfer { address, size: ty.bytes(), signed: ty.is_signed(), non_coherent, elements });
    s.builder.emit(if loads { Instruction::Load(transfer) } else { Instruction::Store(transfer) });
    Ok(())
}

pub fn atomic(s: &mut Statement) -> Parsed<()> {
    let returns = s.name == "atom";
    let operation =
        s.choice(if returns { "add min max and or xor inc dec exch cas" } else { "add min max and or xor inc dec" })?;
    let ty = s.ty(match operation {
        "add" => "u32 s32 u64 f16 f32 f64",
        "min" | "max" => "u32 s32 u64 s64",
        "inc" | "dec" => "u32",
        "cas" => "b16 b32 b64",
        _ => "b32 b64",
    })?;
    if ty == Type::F16 {
        s.require("noftz")?;
    }
    s.option(if returns { "relaxed acquire release acq_rel" } else { "relaxed release" });
    s.option(SCOPES);
    let space = s.lookup(&Space::NAMES);
    if !matches!(space, None | Some(Space::Global | Space::Shared)) {
        return Err("only global and shared memory have atomics".into());
    }
    let len = s.lookup(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
    if len > 1 {
        s.needs_sm(90)?;
        if ty != Type::F32 || space == Some(Space::Shared) {
            return Err("only sums of `f32`s in global memory can be vectors".into());
        }
    }
    if !returns {
        s.operands.insert(0, Operand::SINK);
    }
    if operation != "cas" {
        s.operands.extend(s.operands.last().cloned());
    }
    let [old, place, first, second] = s.take_operands()?;
    // Each element of a vector is an atomic of its own.
    for index in 0..len {
        let [old, first, second] = [&old, &first, &second].map(|operand| match operand {
            Operand::Vector(elements) if elements.len() == len => &elements[index],
            _ => operand,
        });
        let mut address = address(s, &place, space, len * ty.bytes())?;
        address.offset = address.offset.wrapping_add((index * ty.bytes()) as u64);
        let atomic = Atomic {
            address,
            size: ty.bytes(),
            alignment: if index == 0 { len * ty.bytes() } else { ty.bytes() },
            old: s.destination(old, ty)?.0,
            operands: [s.source(first, ty)?, s.source(second, ty)?],
            update: update(operation, ty),
        };
        s.builder.emit(Instruction::Atomic(Box::new(atomic)));
    }
    Ok(())
}

pub fn update(operation: &str, ty: Type) -> Update {
    match operation {
        "add" if ty.is_float() => Box::new(move |old, [value, _], space| {
            // The `f32` adder of global memory has no subnormals.
            let format = Format { ty, flushes: space == Space::Global, saturates: false };
            format.write(format.read(old) + format.read(value))
        }),
        "add" => Box::new(|old, [value, _], _| old.wrapping_add(value)),
        "min" => Box::new(move |old, [value, _], _| ty.value(old).min(ty.value(value)) as u64),
        "max" => Box::new(move |old, [value, _], _| ty.value(old).max(ty.value(value)) as u64),
        "and" => Box::new(|old, [value, _], _| old & value),
        "or" => Box::new(|old, [value, _], _| old | value),
        "xor" => Box::new(|old, [value, _], _| old ^ value),
        "inc" => Box::new(|old, [limit, _], _| if old >= limit { 0 } else { old + 1 }),
        "dec" => Box::new(|old, [limit, _], _| if old == 0 || old > limit { limit } else { old - 1 }),
        "exch" => Box::new(|_, [value, _], _| value),
        _ => Box::new(|old, [expected, value], _| if old == expected { value } else { old }),
    }
}

/// Memory is sequentially consistent here, so a fence is checked and emits nothing.
pub fn fence(s: &mut Statement) -> Parsed<()> {
    if s.name == "fence" && matches!(s.option("sc acq_rel acquire release"), Some("acquire" | "release")) {
        s.needs_sm(90)?;
    }
    s.choice(if s.name == "fence" { SCOPES } else { "cta gl sys" })?;
    s.take_operands().map(|[]| ())
}
