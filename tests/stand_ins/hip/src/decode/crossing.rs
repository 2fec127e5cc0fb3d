//! DPP and `v_permlane`, in which a lane takes an operand from another lane.

use std::array;

use super::operand::{Source, number};
use super::statement::Statement;
use super::types::Type;
use super::{Action, Result, simple};
use crate::execute::{EXEC, Wave};

const ROW: usize = 16;

pub struct Crossing {
    /// The lane that each reads, if that is in range.
    from: [Option<usize>; 64],
    /// The lanes that may write.
    enabled: u64,
    reads_inactive: bool,
    /// Whether a lane with nothing to read takes zero. Otherwise it writes nothing.
    takes_zero: bool,
}

/// From the control's number and a lane, the lane that it reads.
type Pattern = fn(usize, usize) -> Option<usize>;

const PATTERNS: [(&str, Pattern); 13] = [
    ("row_shl", |by, lane| (lane % ROW + by < ROW).then_some(lane + by)),
    ("row_shr", |by, lane| (lane % ROW >= by).then(|| lane - by)),
    ("row_ror", |by, lane| Some(lane / ROW * ROW + (lane + ROW - by) % ROW)),
    ("row_share", |which, lane| Some(lane / ROW * ROW + which)),
    ("row_newbcast", |which, lane| Some(lane / ROW * ROW + which)),
    ("row_xmask", |mask, lane| Some(lane ^ mask)),
    ("row_mirror", |_, lane| Some(lane ^ 15)),
    ("row_half_mirror", |_, lane| Some(lane ^ 7)),
    ("row_bcast", |last, lane| (lane & !last).checked_sub(1)),
    ("wave_shl", |_, lane| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |_, lane| lane.checked_sub(1)),
    ("wave_rol", |_, lane| Some((lane + 1) % 64)),
    ("wave_ror", |_, lane| Some((lane + 63) % 64)),
];

impl Crossing {
    /// Takes the modifiers of DPP, if there are any.
    pub fn of(statement: &mut Statement) -> Result<Option<Self>> {
        let table = |text: &str| {
            let picks: Vec<_> = text.trim_matches(['[', ']']).split(',').map(number).collect();
            array::from_fn(|lane| Some(lane - lane % picks.len() + picks[lane % picks.len()]? as usize))
        };
        if let Some(from) = statement.modifier("dpp8").map(table) {
            return Ok(Some(Self { from, enabled: u64::MAX, reads_inactive: statement.flag("fi"), takes_zero: true }));
        }
        let from = statement.modifier("quad_perm").map(table).or_else(|| {
            let (text, pattern) = PATTERNS.iter().find_map(|(name, it)| Some((statement.modifier(name)?, it)))?;
            Some(array::from_fn(|lane| pattern(number(text).unwrap_or(0) as usize, lane)))
        });
        let Some(from) = from else { return Ok(None) };
        let rows = statement.offset("row_mask")? as u64;
        let banks = statement.offset("bank_mask")? as u64;
        let enabled = (0..64).map(|lane| (rows >> (lane / ROW) & banks >> (lane % ROW / 4) & 1) << lane).sum();
        Ok(Some(Self { from, enabled, reads_inactive: statement.flag("fi"), takes_zero: statement.flag("bound_ctrl") }))
    }

    /// The operand of each lane that is to write.
    pub fn gather(&self, wave: &Wave, source: &Source) -> [Option<u64>; 64] {
        let readable = if self.reads_inactive { u64::MAX } else { wave.mask(EXEC) };
        array::from_fn(|lane| match self.from[lane].filter(|from| readable >> from & 1 == 1) {
            _ if self.enabled >> lane & 1 == 0 => None,
            Some(from) => Some(source.read(wave, from)),
            None => self.takes_zero.then(|| source.modify(0)),
        })
    }
}

/// Two scalars hold a selector for each lane of a row. `other_row` is the `x` in the name.
pub fn permute(statement: &mut Statement, other_row: bool) -> Result<Action> {
    let destination = statement.destination(Type::U32)?;
    let source = statement.source(Type::U32)?;
    let low = statement.source(Type::U32)?;
    let high = statement.source(Type::U32)?;
    let [reads_inactive, takes_zero, _] = statement.bits("op_sel", false);
    Ok(simple(move |wave| {
        let selectors = low.read(wave, 0) | high.read(wave, 0) << 32;
        let row = |lane| (lane / ROW) ^ usize::from(other_row);
        let from = array::from_fn(|lane| Some(row(lane) * ROW + (selectors >> (lane % ROW * 4)) as usize % ROW));
        let values = Crossing { from, enabled: u64::MAX, reads_inactive, takes_zero }.gather(wave, &source);
        for lane in wave.active() {
            values[lane].into_iter().for_each(|value| destination.write(wave, lane, value));
        }
    }))
}
