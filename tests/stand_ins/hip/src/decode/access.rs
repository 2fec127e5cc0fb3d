//! Loads and stores, in global memory, scratch memory and the LDS.

use super::operand::{Form, Operand, Part, Source};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::{Action, Flow, Result, atomic, unknown};
use crate::config::Arch;
use crate::execute::{Shared, Wave};
use crate::memory::{LDS_APERTURE, SCRATCH_APERTURE, within};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Scratch,
    Lds,
    /// Any of the others, as the address says.
    Flat,
}

/// The sum of two registers and an offset.
#[derive(Clone, Copy)]
pub struct Address {
    space: Space,
    parts: [Source; 2],
    offset: i64,
}

impl Address {
    /// Takes the scalar base, which is the last operand, and the modifiers.
    pub fn new(statement: &mut Statement, space: Space, vector: Operand) -> Result<Self> {
        let has_base = matches!(space, Space::Global | Space::Scratch);
        let base = if has_base { statement.operand()? } else { Operand::new(Form::Nothing) };
        let (vector_type, base_type) = match space {
            Space::Global | Space::Flat if base.form == Form::Nothing => (Type::U64, Type::U64),
            Space::Global => (Type::U32, Type::U64),
            _ => (Type::U32, Type::U32),
        };
        // There are no caches for these to control.
        for policy in ["glc", "slc", "dlc", "sc0", "sc1", "nt"] {
            statement.flag(policy);
        }
        let parts = [vector.source(vector_type)?, base.source(base_type)?];
        Ok(Self { space, parts, offset: statement.offset("offset")? })
    }

    pub fn of(&self, wave: &Wave, lane: usize) -> u64 {
        let sum = self.parts[0].read(wave, lane).wrapping_add(self.parts[1].read(wave, lane));
        let wide = matches!(self.space, Space::Global | Space::Flat);
        sum.wrapping_add_signed(self.offset) & if wide { u64::MAX } else { u32::MAX.into() }
    }

    pub fn bytes<'a>(
        &self,
        wave: &'a mut Wave,
        shared: &'a mut Shared,
        lane: usize,
        size: usize,
        writes: bool,
    ) -> Result<&'a mut [u8]> {
        let address = self.of(wave, lane);
        let (space, address) = match (self.space, address >> 32 << 32) {
            (Space::Flat, LDS_APERTURE) => (Space::Lds, address - LDS_APERTURE),
            (Space::Flat, SCRATCH_APERTURE) => (Space::Scratch, address - SCRATCH_APERTURE),
            _ => (self.space, address),
        };
        match space {
            Space::Global | Space::Flat => shared.global.access(address, size, writes),
            Space::Scratch => within(&mut wave.scratch[lane], address, size, "scratch memory"),
            Space::Lds => within(&mut shared.lds, address, size, "the LDS"),
        }
    }
}

pub fn each_lane(body: impl Fn(&mut Wave, &mut Shared, usize) -> Result<()> + Send + 'static) -> Action {
    Box::new(move |wave, shared| {
        for lane in wave.active() {
            body(wave, shared, lane).map_err(|reason| format!("lane {lane}: {reason}"))?;
        }
        Ok(Flow::Next)
    })
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The bytes that a name stands for, and whether they are signed.
fn size(name: &str) -> Option<(usize, bool)> {
    Some(match name {
        "byte" | "ubyte" | "u8" => (1, false),
        "sbyte" | "i8" => (1, true),
        "short" | "ushort" | "u16" => (2, false),
        "sshort" | "i16" => (2, true),
        "dword" => (4, false),
        _ => match name.strip_prefix("dwordx") {
            Some(words) => (words.parse::<usize>().ok()? * 4, false),
            None => (name.strip_prefix('b')?.parse::<usize>().ok()? / 8, false),
        },
    })
}

pub fn scalar_load(statement: &mut Statement, name: &str) -> Result<Action> {
    let (Some((size, _)), Form::Scalar(first, count)) = (size(name), statement.operand()?.form) else {
        return unknown();
    };
    let base = statement.source(Type::U64)?;
    let index = statement.operand()?;
    let (index, offset) = match index.integer() {
        Ok(offset) => (None, offset),
        Err(_) => (Some(index.source(Type::U32)?), statement.offset("offset")?),
    };
    Ok(Box::new(move |wave, shared| {
        let address =
            base.read(wave, 0).wrapping_add(index.map_or(0, |it| it.read(wave, 0))).wrapping_add_signed(offset);
        // The hardware would drop the low bits, and so load something else.
        aligned(address, 4)?;
        let words = shared.global.access(address, size, false)?.chunks(4);
        wave.scalars[first..][..count].iter_mut().zip(words).for_each(|(to, from)| *to = little_endian(from) as u32);
        Ok(Flow::Next)
    }))
}

pub fn aligned(address: u64, size: usize) -> Result<()> {
    if address.is_multiple_of(size as u64) {
        Ok(())
    } else {
        Err(format!("{address:#x} is not aligned to {size} bytes"))
    }
}

pub fn decode(statement: &mut Statement) -> Result<Action> {
    let words: Vec<_> = statement.name.split('_').collect();
    let space = match words[0] {
        "global" => Space::Global,
        "scratch" => Space::Scratch,
        "flat" => Space::Flat,
        _ => Space::Lds,
    };
    // The two elements of a pair each have an offset, in units of this many elements.
    let (loads, stride, rest) = match words[1..] {
        ["read2", ref rest @ ..] | ["load", "2addr", ref rest @ ..] if rest.len() == 1 => (true, Some(1), rest),
        ["write2", ref rest @ ..] | ["store", "2addr", ref rest @ ..] if rest.len() == 1 => (false, Some(1), rest),
        ["read2st64", ref rest @ ..] | ["load", "2addr", "stride64", ref rest @ ..] => (true, Some(64), rest),
        ["write2st64", ref rest @ ..] | ["store", "2addr", "stride64", ref rest @ ..] => (false, Some(64), rest),
        ["read" | "load", ref rest @ ..] => (true, None, rest),
        ["write" | "store", ref rest @ ..] => (false, None, rest),
        ["atomic", ref rest @ ..] => return atomic::decode(statement, space, rest),
        ref rest if space == Space::Lds => return atomic::decode(statement, space, rest),
        _ => return unknown(),
    };
    let (name, half) = match *rest {
        [name] => (name, None),
        ["d16", name] | [name, "d16"] => (name, Some(Part::half(false))),
        ["d16", "hi", name] | [name, "d16", "hi"] => (name, Some(Part::half(true))),
        _ => return unknown(),
    };
    // With ECC, gfx942 does not keep the other half of a register that it loads into.
    let supported = !(loads && half.is_some() && statement.arch == Arch::Gfx942);
    let Some((size, signed)) = size(name).filter(|_| supported) else { return unknown() };
    let transfer = Transfer { space, size, signed, half, stride };
    if loads { transfer.load(statement) } else { transfer.store(statement) }
}

#[derive(Clone, Copy)]
struct Transfer {
    space: Space,
    size: usize,
    signed: bool,
    half: Option<Part>,
    stride: Option<i64>,
}

impl Transfer {
    fn addresses(self, statement: &mut Statement, vector: Operand) -> Result<Vec<Address>> {
        let address = Address::new(statement, self.space, vector)?;
        let Some(stride) = self.stride else { return Ok(vec![address]) };
        let element = |name| Ok(Address { offset: statement.offset(name)? * stride * self.size as i64, ..address });
        ["offset0", "offset1"].into_iter().map(element).collect()
    }

    fn load(self, statement: &mut Statement) -> Result<Action> {
        let mut data = statement.operand()?;
        let vector = statement.operand()?;
        let size = self.size;
        let addresses = self.addresses(statement, vector)?;
        if size < 4 {
            data.part = self.half;
            let destination = data.destination(Type::U32)?;
            let ty = Type { kind: if self.signed { Kind::Signed } else { Kind::Unsigned }, bits: size as u32 * 8 };
            return Ok(each_lane(move |wave, shared, lane| {
                let value = little_endian(addresses[0].bytes(wave, shared, lane, size, false)?);
                destination.write(wave, lane, ty.extend(value) as u64);
                Ok(())
            }));
        }
        let total = size * addresses.len();
        let first = data.vectors(total)?;
        Ok(each_lane(move |wave, shared, lane| {
            // The destination may overlap the address.
            let mut held = [0; 16];
            for (address, part) in addresses.iter().zip(held.chunks_mut(size)) {
                part.copy_from_slice(address.bytes(wave, shared, lane, size, false)?);
            }
            for (register, word) in wave.vectors[first..].iter_mut().zip(held[..total].as_chunks().0) {
                register[lane] = u32::from_le_bytes(*word);
            }
            Ok(())
        }))
    }

    fn store(self, statement: &mut Statement) -> Result<Action> {
        let vector = statement.operand()?;
        let size = self.size;
        let shift = self.half.map_or(0, |half| half.shift);
        let count = if self.stride.is_some() { 2 } else { 1 };
        let data = (0..count).map(|_| statement.operand()?.vectors(size)).collect::<Result<Vec<_>>>()?;
        let addresses = self.addresses(statement, vector)?;
        Ok(each_lane(move |wave, shared, lane| {
            for (address, &first) in addresses.iter().zip(&data) {
                let mut held = [[0; 4]; 4];
                for (word, register) in held.iter_mut().zip(&wave.vectors[first..]) {
                    *word = (register[lane] >> shift).to_le_bytes();
                }
                address.bytes(wave, shared, lane, size, true)?.copy_from_slice(&held.as_flattened()[..size]);
            }
            Ok(())
        }))
    }
}
