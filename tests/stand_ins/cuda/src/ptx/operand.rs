//! The operands of instructions, as they are written.

use super::Parsed;
use super::lex::Tokens;
use super::types::{Kind, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `d|p`
    Pair(&'a str, &'a str),
    Integer(u64),
    Float {
        raw: u64,
        bits: u32,
    },
    /// `[base+offset]`
    Address(Box<Self>, u64),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// `(a, b)`
    Arguments(Vec<Self>),
}

impl<'a> Operand<'a> {
    /// A destination that is thrown away.
    pub const SINK: Self = Self::Name("_");

    pub(super) fn parse(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        if tokens.eat("[") {
            let base = Self::scalar(tokens)?;
            let offset = if tokens.eat("+") { tokens.integer()? } else { 0 };
            if i32::try_from(offset as i64).is_err() {
                return Err("an address offset has only 32 bits".into());
            }
            tokens.expect("]").map(|()| Self::Address(Box::new(base), offset))
        } else if tokens.eat("{") {
            let elements = tokens.list(Self::scalar)?;
            tokens.expect("}").map(|()| Self::Vector(elements))
        } else if tokens.eat("(") {
            let arguments = tokens.list(Self::scalar)?;
            tokens.expect(")").map(|()| Self::Arguments(arguments))
        } else if tokens.eat("!") {
            tokens.name().map(Self::Not)
        } else {
            match Self::scalar(tokens)? {
                Self::Name(first) if tokens.eat("|") => Ok(Self::Pair(first, tokens.name()?)),
                scalar => Ok(scalar),
            }
        }
    }

    pub(super) fn scalar(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        let bits = match tokens.peek().as_bytes() {
            [b'0', b'f' | b'F', ..] => 32,
            [b'0', b'd' | b'D', ..] => 64,
            [b'0'..=b'9' | b'-', ..] => return tokens.integer().map(Self::Integer),
            _ => return tokens.take().map(Self::Name),
        };
        let digits = &tokens.take()?[2..];
        let raw = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == bits as usize / 4);
        Ok(Self::Float { raw: raw.ok_or("a malformed float")?, bits })
    }

    /// The bits of a literal.
    pub fn literal(&self, ty: Type) -> Parsed<u64> {
        match (self, ty.kind) {
            (&Self::Integer(value), Kind::Predicate) => Ok((value != 0).into()),
            (&Self::Integer(value), Kind::Bits | Kind::Signed | Kind::Unsigned) => Ok(value & ty.mask()),
            (&Self::Float { raw, bits }, Kind::Bits | Kind::Float) if bits == ty.bits => Ok(raw),
            _ => Err(format!("{self:?} is not a value of the right type")),
        }
    }
}
