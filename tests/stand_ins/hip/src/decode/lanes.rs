//! Instructions that move values between lanes and registers.

use super::statement::Statement;
use super::types::Type;
use super::{Action, Result, simple, unknown};
use crate::execute::EXEC;

pub fn decode(statement: &mut Statement) -> Result<Action> {
    let first = statement.operand()?;
    let second = statement.operand()?;
    let destination = first.destination(Type::U32)?;
    let source = second.source(Type::U32)?;
    Ok(match statement.name {
        "v_readfirstlane_b32" => simple(move |wave| {
            let value = source.read(wave, wave.active().next().unwrap_or(0));
            destination.write(wave, 0, value);
        }),
        "v_readlane_b32" | "v_writelane_b32" => {
            let index = statement.source(Type::U32)?;
            // One of the operands is scalar, and so the same in every lane.
            simple(move |wave| {
                let lane = index.read(wave, 0) as usize % wave.lanes;
                destination.write(wave, lane, source.read(wave, lane));
            })
        }
        "v_swap_b32" | "v_swap_b16" => {
            let other = first.source(Type::U32)?;
            let back = second.destination(Type::U32)?;
            simple(move |wave| {
                for lane in wave.active() {
                    let a = other.read(wave, lane);
                    let b = source.read(wave, lane);
                    destination.write(wave, lane, b);
                    back.write(wave, lane, a);
                }
            })
        }
        "ds_bpermute_b32" => {
            let data = statement.operand()?.vectors(4)?;
            let offset = statement.offset("offset")? as u64;
            simple(move |wave| {
                let values = wave.vectors[data];
                let exec = wave.mask(EXEC);
                for lane in wave.active() {
                    let from = (source.read(wave, lane) + offset) as usize / 4 % wave.lanes;
                    destination.write(wave, lane, if exec >> from & 1 == 1 { values[from].into() } else { 0 });
                }
            })
        }
        _ => return unknown(),
    })
}
