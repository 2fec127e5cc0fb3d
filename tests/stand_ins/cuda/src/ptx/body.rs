//! A kernel's parameters, declarations and statements.

use super::Parsed;
use super::builder::{Builder, Scope, Symbol};
use super::lex::{Tokens, integer};
use super::module::{Declaration, declared_type};
use super::operand::Operand;
use crate::decode::decode;
use crate::memory::Space;
use crate::program::Kernel;

/// Later drivers allow more, but only for PTX 8.1 and up.
const MAX_PARAM_BYTES: usize = 4096;
const MAX_LOCAL_BYTES: usize = 512 << 10;

pub fn kernel<'a>(tokens: &mut Tokens<'a>, mut builder: Builder<'a>) -> Parsed<Kernel> {
    tokens.expect("(")?;
    if tokens.peek() != ")" {
        tokens.list(|tokens| parameter(tokens, &mut builder))?;
    }
    tokens.expect(")")?;
    while !tokens.eat("{") {
        match tokens.take()? {
            ".maxntid" => {
                let extents = tokens.list(Tokens::integer)?;
                builder.kernel.max_threads = Some(extents.into_iter().fold(1, u64::saturating_mul));
            }
            // These only guide register allocation.
            ".minnctapersm" | ".maxnreg" => _ = tokens.count()?,
            other => return Err(format!("`{other}` is not a directive that is known here")),
        }
    }
    let outside = builder.scopes.len();
    builder.scopes.push(Scope::new());
    while builder.scopes.len() > outside {
        statement(tokens, &mut builder)?;
    }
    builder.finish()
}

fn parameter(tokens: &mut Tokens, builder: &mut Builder) -> Parsed<()> {
    tokens.expect(".param")?;
    let end = builder.kernel.params.last().map_or(0, |param| param.end);
    let range = variable(tokens, builder, Space::Param, end, MAX_PARAM_BYTES)?;
    builder.kernel.params.push(range);
    Ok(())
}

/// Declares a variable after the `used` bytes of its space.
fn variable(
    tokens: &mut Tokens,
    builder: &mut Builder,
    space: Space,
    used: usize,
    limit: usize,
) -> Parsed<std::ops::Range<usize>> {
    let Declaration { name, align, bytes, .. } = Declaration::parse(tokens)?;
    let start = used.next_multiple_of(align);
    if start + bytes > limit {
        return Err(format!("the {space:?} space has only {limit} bytes"));
    }
    builder.declare(name, Symbol::Variable { space, address: space.base() + start as u64, bytes })?;
    Ok(start..start + bytes)
}

fn statement<'a>(tokens: &mut Tokens<'a>, builder: &mut Builder<'a>) -> Parsed<()> {
    let first = tokens.take()?;
    builder.line = tokens.line;
    match first {
        "{" => {
            builder.scopes.push(Scope::new());
            return Ok(());
        }
        "}" => {
            builder.scopes.pop();
            return Ok(());
        }
        ".reg" => registers(tokens, builder)?,
        ".local" => {
            let used = builder.kernel.local_bytes;
            builder.kernel.local_bytes = variable(tokens, builder, Space::Local, used, MAX_LOCAL_BYTES)?.end;
        }
        ".pragma" => pragma(tokens.take()?.trim_matches('"'), builder)?,
        "@" => {
            let guard = Operand::parse(tokens)?;
            instruction(Some(guard), tokens.take()?, tokens, builder)?;
        }
        name if tokens.eat(":") => {
            if !tokens.eat(".branchtargets") {
                let label = builder.label(name);
                return builder.place(label);
            }
            let labels = tokens.list(|tokens| Ok(builder.label(tokens.name()?)))?;
            builder.tables.insert(name, labels.into());
        }
        opcode => instruction(None, opcode, tokens, builder)?,
    }
    tokens.expect(";")
}

fn instruction<'a>(
    guard: Option<Operand<'a>>,
    opcode: &'a str,
    tokens: &mut Tokens<'a>,
    builder: &mut Builder<'a>,
) -> Parsed<()> {
    let operands = if tokens.peek() == ";" { Vec::new() } else { tokens.list(Operand::parse)? };
    decode(builder, guard, opcode, operands)
}

fn registers(tokens: &mut Tokens, builder: &mut Builder) -> Parsed<()> {
    let ty = declared_type(tokens)?;
    let mut declare = |name: &str| {
        let slot = builder.register(ty);
        builder.declare(name, Symbol::Register { slot, bits: ty.bits })
    };
    tokens.list(|tokens| {
        let name = tokens.name()?;
        if !tokens.eat("<") {
            return declare(name);
        }
        (0..tokens.count()?).try_for_each(|number| declare(&format!("{name}{number}")))?;
        tokens.expect(">")
    })?;
    Ok(())
}

fn pragma(text: &str, builder: &mut Builder) -> Parsed<()> {
    match text.split_once(' ').unwrap_or((text, "")) {
        ("nounroll", "") => {}
        ("used_bytes_mask", mask) => builder.used_bytes = Some(integer(mask).ok_or("a malformed mask")?),
        _ => return Err("an unknown pragma".into()),
    }
    Ok(())
}
