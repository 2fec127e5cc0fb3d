//! Branches, barriers and warp operations.

use super::{Statement, access};
use crate::program::{Exchange, Instruction, LANE, Reduction, Shuffle, Slot, WarpOperation};
use crate::ptx::Parsed;
use crate::ptx::builder::Symbol;
use crate::ptx::operand::Operand;
use crate::ptx::types::Type;

type Tally = fn(u64, u64) -> u64;

pub fn branch(s: &mut Statement, guard: Option<(Slot, bool)>) -> Parsed<()> {
    s.flag("uni");
    let [Operand::Name(name)] = s.take_operands()? else { return Err("expected a label".into()) };
    let (predicate, when) = guard.unwrap_or_else(|| (s.builder.constant(1), true));
    let label = s.builder.label(name);
    s.builder.emit(Instruction::Branch { predicate, when, label });
    Ok(())
}

pub fn switch(s: &mut Statement) -> Parsed<()> {
    s.require("idx")?;
    s.flag("uni");
    let [index, Operand::Name(table)] = s.take_operands()? else { return Err("expected a list of targets".into()) };
    let labels = s.builder.tables.get(table).ok_or("the list of targets is not declared")?.clone();
    let index = s.source(&index, Type::U32)?;
    s.builder.emit(Instruction::Switch { index, labels });
    Ok(())
}

pub fn call(s: &mut Statement) -> Parsed<()> {
    s.flag("uni");
    let [Operand::Name(name), Operand::Arguments(arguments)] = s.take_operands()? else {
        return Err("a malformed call".into());
    };
    let (Symbol::Function, [condition, value]) = (s.builder.lookup(name)?, &arguments[..]) else {
        return Err(format!("`{name}` is not a function of two arguments"));
    };
    let condition = s.source(condition, Type::B64)?;
    let value = s.source(value, Type::B32)?;
    s.builder.emit(Instruction::SetCondition { condition, value });
    Ok(())
}

pub fn end(s: &mut Statement) -> Parsed<()> {
    if s.name == "ret" {
        s.flag("uni");
    }
    s.builder.emit(if s.name == "trap" { Instruction::Trap } else { Instruction::Exit });
    s.take_operands().map(|[]| ())
}

pub fn barrier(s: &mut Statement) -> Parsed<()> {
    if s.name == "bar" && s.flag("warp") {
        let [mask] = s.take_operands()?;
        return warp_operation(s, &mask, Exchange::Nothing);
    }
    s.flag("cta");
    if s.name == "barrier" {
        s.flag("aligned");
    }
    let (number, reduction) = if s.choice("sync red")? == "sync" {
        let [number] = s.take_operands()?;
        (number, None)
    } else {
        let (types, reduce): (_, Tally) = match s.choice("popc and or")? {
            "popc" => ("u32", |count, _| count),
            "and" => ("pred", |count, threads| (count == threads).into()),
            _ => ("pred", |count, _| (count > 0).into()),
        };
        let ty = s.ty(types)?;
        let [result, number, predicate] = s.take_operands()?;
        let result = s.destination(&result, ty)?.0;
        let predicate = s.source(&predicate, Type::PRED)?;
        (number, Some(Box::new(Reduction { result, predicate, reduce })))
    };
    if !matches!(number, Operand::Integer(0..16)) {
        return Err("a barrier's number must be a constant below 16".into());
    }
    s.builder.emit(Instruction::Barrier(reduction));
    Ok(())
}

pub fn shuffle(s: &mut Statement) -> Parsed<()> {
    let modes = [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
    let ty = s.ty("b32")?;
    let mode = s.lookup(&modes).ok_or("the mode is missing")?;
    let [results, value, lane, bounds, mask] = s.take_operands()?;
    let (result, in_range) = s.destination_pair(&results, ty)?;
    let value = s.source(&value, ty)?;
    let lane = s.source(&lane, ty)?;
    let bounds = s.source(&bounds, ty)?;
    warp_operation(s, &mask, Exchange::Shuffle { mode, result, in_range, value, lane, bounds })
}

pub fn vote(s: &mut Statement) -> Parsed<()> {
    let (types, tally): (_, Tally) = match s.choice("ballot all any uni")? {
        "ballot" => ("b32", |ballot, _| ballot),
        "all" => ("pred", |ballot, mask| (ballot == mask).into()),
        "any" => ("pred", |ballot, _| (ballot != 0).into()),
        _ => ("pred", |ballot, mask| (ballot == 0 || ballot == mask).into()),
    };
    let ty = s.ty(types)?;
    let [result, predicate, mask] = s.take_operands()?;
    let result = s.destination(&result, ty)?.0;
    let predicate = s.source(&predicate, Type::PRED)?;
    warp_operation(s, &mask, Exchange::Vote { result, predicate, tally })
}

/// Nothing promises that the lanes of a warp run together, so each finds only itself.
pub fn active_mask(s: &mut Statement) -> Parsed<()> {
    let ty = s.ty("b32")?;
    let [result] = s.take_operands()?;
    let result = s.destination(&result, ty)?;
    s.builder.compute(result, [LANE], |[lane]| 1 << lane);
    Ok(())
}

pub fn reduce(s: &mut Statement) -> Parsed<()> {
    let operation = s.needs_sm(80).and_then(|()| s.choice("add min max and or xor"))?;
    let ty = s.ty(if matches!(operation, "add" | "min" | "max") { "u32 s32" } else { "b32" })?;
    let [result, value, mask] = s.take_operands()?;
    let result = s.destination(&result, ty)?.0;
    let value = s.source(&value, ty)?;
    warp_operation(s, &mask, Exchange::Reduce { result, value, combine: access::update(operation, ty) })
}

fn warp_operation(s: &mut Statement, mask: &Operand, exchange: Exchange) -> Parsed<()> {
    let mask = s.source(mask, Type::B32)?;
    s.builder.emit(Instruction::Warp(Box::new(WarpOperation { mask, exchange })));
    s.require("sync")
}
