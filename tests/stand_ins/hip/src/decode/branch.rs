//! Branches. Each adds its target to the instructions that are still to be decoded.

use super::statement::Statement;
use super::types::Type;
use super::{Action, Flow, Path, Result, simple, unknown};
use crate::execute::{EXEC, VCC, Wave};

pub fn near(statement: &mut Statement, condition: &str, path: &mut Path) -> Result<Action> {
    let taken: fn(&Wave) -> bool = match condition {
        "" => |_| true,
        "scc0" => |wave| !wave.scc,
        "scc1" => |wave| wave.scc,
        "vccz" => |wave| wave.mask(VCC) == 0,
        "vccnz" => |wave| wave.mask(VCC) != 0,
        "execz" => |wave| wave.mask(EXEC) == 0,
        "execnz" => |wave| wave.mask(EXEC) != 0,
        _ => return unknown(),
    };
    let target = path.next.wrapping_add_signed((statement.operand()?.integer()? as i16).into());
    path.pending.push(target);
    Ok(simple(move |wave| {
        if taken(wave) {
            wave.pc = target;
        }
    }))
}

/// Follows the `s_getpc_b64` and `s_add_u32` with which LLVM makes the address of a long branch.
pub fn follow_address(statement: &Statement, path: &mut Path) {
    match (statement.name, statement.operands.back().map(|last| last.integer())) {
        ("s_getpc_b64", _) => path.address = Some(path.next),
        ("s_add_u32", Some(Ok(bytes))) => {
            path.address = path.address.map(|pc| pc.wrapping_add_signed(bytes as i32 as isize / 4));
        }
        _ => {}
    }
}

/// `s_setpc_b64`. What was followed is only a guess, which the register has to bear out.
pub fn far(statement: &mut Statement, path: &mut Path) -> Result<Action> {
    let address = statement.source(Type::U64)?;
    let target = path.address.ok_or("the target is not known")?;
    path.pending.push(target);
    Ok(Box::new(move |wave, shared| {
        if address.read(wave, 0) != shared.entry + target as u64 * 4 {
            return Err(format!("the target is not {:#x}", target * 4));
        }
        wave.pc = target;
        Ok(Flow::Next)
    }))
}
