//! Operands: as they are written, and as they are read and written once their type is known.

use super::types::{Kind, Type};
use super::{Registers, Result};
use crate::execute::{EXEC, M0, VCC, Wave};
use crate::memory::{LDS_APERTURE, SCRATCH_APERTURE};

/// Some of the bits of a register.
#[derive(Clone, Copy)]
pub struct Part {
    pub shift: u32,
    pub bits: u32,
}

impl Part {
    pub fn half(high: bool) -> Self {
        Self { shift: if high { 16 } else { 0 }, bits: 16 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The first register, and how many there are.
    Scalar(usize, usize),
    Vector(usize, usize),
    /// `null` or `off`.
    Nothing,
    Inline(i64),
    InlineFloat(f64),
    Literal(i64),
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub form: Form,
    pub part: Option<Part>,
    /// For a destination, whether the bits outside the part become zero.
    pub pads: bool,
    negates: bool,
    absolute: bool,
    extends_sign: bool,
}

pub fn number(text: &str) -> Option<i64> {
    match text.strip_prefix('-') {
        Some(rest) => number(rest).map(i64::wrapping_neg),
        None => {
            text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok().map(|it| it as i64)
        }
    }
}

fn form(text: &str, registers: Registers) -> Option<Form> {
    Some(match text {
        "null" | "off" => Form::Nothing,
        "vcc" => Form::Scalar(VCC, 2),
        "vcc_lo" => Form::Scalar(VCC, 1),
        "vcc_hi" => Form::Scalar(VCC + 1, 1),
        "exec" => Form::Scalar(EXEC, 2),
        "exec_lo" => Form::Scalar(EXEC, 1),
        "exec_hi" => Form::Scalar(EXEC + 1, 1),
        "m0" => Form::Scalar(M0, 1),
        "src_shared_base" => Form::Inline(LDS_APERTURE as i64),
        "src_private_base" => Form::Inline(SCRATCH_APERTURE as i64),
        // The text of this constant is rounded.
        "0.15915494309189532" => Form::InlineFloat(f64::from_bits(0x3fc4_5f30_6dc9_c882)),
        _ if text.starts_with(['s', 'v', 'a']) => {
            let range = text[1..].trim_matches(['[', ']']);
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            let first: usize = first.parse().ok()?;
            let last: usize = last.parse().ok()?;
            let count = last.checked_sub(first)? + 1;
            match &text[..1] {
                "s" if last < VCC => Form::Scalar(first, count),
                "v" if last < registers.ordinary => Form::Vector(first, count),
                "a" if registers.ordinary + last < registers.total => Form::Vector(registers.ordinary + first, count),
                _ => return None,
            }
        }
        _ if text.contains("0x") => Form::Literal(number(text)?),
        _ if text.contains('.') => Form::InlineFloat(text.parse().ok()?),
        _ => Form::Inline(number(text)?),
    })
}

impl Operand {
    pub fn new(form: Form) -> Self {
        Self { form, part: None, pads: false, negates: false, absolute: false, extends_sign: false }
    }

    pub fn parse(text: &str, registers: Registers) -> Result<Self> {
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with(|it: char| it.is_ascii_digit()));
        if let Some(rest) = negated.or(inside("neg(", ")")) {
            Ok(Self { negates: true, ..Self::parse(rest, registers)? })
        } else if let Some(rest) = inside("|", "|") {
            Ok(Self { absolute: true, ..Self::parse(rest, registers)? })
        } else if let Some(rest) = inside("lit(", ")") {
            Self::parse(rest, registers)
        } else if let Some(rest) = inside("sext(", ")") {
            Ok(Self { extends_sign: true, ..Self::parse(rest, registers)? })
        } else if let Some(rest) = inside("", ".l").or(inside("", ".h")) {
            Ok(Self { part: Some(Part::half(text.ends_with('h'))), ..Self::parse(rest, registers)? })
        } else {
            form(text, registers)
                .map(Self::new)
                .ok_or_else(|| format!("`{text}` is not an operand that the kernel has"))
        }
    }

    pub fn integer(self) -> Result<i64> {
        match self.form {
            Form::Inline(value) | Form::Literal(value) => Ok(value),
            _ => Err("an integer is expected".into()),
        }
    }

    /// The first of the vector registers that hold so many bytes.
    pub fn vectors(self, bytes: usize) -> Result<usize> {
        match self.form {
            Form::Vector(first, count) if count == bytes.div_ceil(4) && self.part.is_none() => Ok(first),
            _ => Err(format!("vector registers for {bytes} bytes are expected")),
        }
    }

    fn place(self, ty: Type) -> Result<Place> {
        let wide = ty.bits == 64;
        Ok(match self.form {
            Form::Scalar(first, 1) if !wide => Place::Scalar(first),
            Form::Scalar(first, 2) if wide => Place::ScalarPair(first),
            Form::Vector(first, 1) if !wide => Place::Vector(first),
            Form::Vector(first, 2) if wide => Place::VectorPair(first),
            Form::Nothing => Place::Constant(0),
            Form::Inline(value) => Place::Constant(value as u64 & Type::unsigned(ty.bits.max(32)).ones()),
            Form::InlineFloat(value) if ty.bits >= 32 || ty == Type::F16 => Place::Constant(ty.float_bits(value)),
            // A literal has 32 bits, and the type says how it is widened.
            Form::Literal(value) => Place::Constant(match ty.kind {
                Kind::Float if wide && value >> 32 == 0 => (value as u64) << 32,
                Kind::Float if wide => value as u64,
                Kind::Signed if wide => value as i32 as u64,
                _ => u64::from(value as u32),
            }),
            _ => return Err(format!("an operand does not have {} bits", ty.bits)),
        })
    }

    pub fn source(self, ty: Type) -> Result<Source> {
        let sign = |wanted: bool| u64::from(wanted) << (ty.bits - 1);
        let Part { shift, bits } = self.part.unwrap_or(Part { shift: 0, bits: ty.bits });
        Ok(Source {
            place: self.place(ty)?,
            left: 64 - shift - bits,
            right: 64 - bits,
            extends_sign: self.extends_sign,
            keep: ty.ones() & !sign(self.absolute),
            flip: sign(self.negates),
        })
    }

    pub fn destination(self, ty: Type) -> Result<Destination> {
        let Part { shift, bits } = self.part.unwrap_or(Part { shift: 0, bits: 32 });
        let written = u32::MAX >> (32 - bits) << shift;
        let kept = if self.pads { 0 } else { !written };
        Ok(Destination { place: self.place(ty)?, shift, written, kept })
    }
}

#[derive(Clone, Copy)]
enum Place {
    Scalar(usize),
    ScalarPair(usize),
    Vector(usize),
    VectorPair(usize),
    Constant(u64),
}

#[derive(Clone, Copy)]
pub struct Source {
    place: Place,
    /// The two shifts that cut the part out.
    left: u32,
    right: u32,
    extends_sign: bool,
    keep: u64,
    flip: u64,
}

impl Source {
    #[inline]
    pub fn read(&self, wave: &Wave, lane: usize) -> u64 {
        self.modify(match self.place {
            Place::Scalar(index) => wave.scalars[index].into(),
            Place::ScalarPair(index) => wave.pair(index),
            Place::Vector(index) => wave.vectors[index][lane].into(),
            Place::VectorPair(index) => {
                u64::from(wave.vectors[index][lane]) | u64::from(wave.vectors[index + 1][lane]) << 32
            }
            Place::Constant(value) => value,
        })
    }

    /// Cuts the part out of a whole operand, and applies the modifiers.
    #[inline]
    pub fn modify(&self, whole: u64) -> u64 {
        let top = whole << self.left;
        let part = if self.extends_sign { (top as i64 >> self.right) as u64 } else { top >> self.right };
        part & self.keep ^ self.flip
    }
}

#[derive(Clone, Copy)]
pub struct Destination {
    place: Place,
    shift: u32,
    written: u32,
    kept: u32,
}

impl Destination {
    #[inline]
    pub fn write(&self, wave: &mut Wave, lane: usize, value: u64) {
        match self.place {
            Place::Scalar(index) => wave.scalars[index] = value as u32,
            Place::ScalarPair(index) => wave.set_pair(index, value),
            Place::Vector(index) => {
                let register = &mut wave.vectors[index][lane];
                *register = *register & self.kept | (value as u32) << self.shift & self.written;
            }
            Place::VectorPair(index) => {
                wave.vectors[index][lane] = value as u32;
                wave.vectors[index + 1][lane] = (value >> 32) as u32;
            }
            Place::Constant(_) => {}
        }
    }
}
