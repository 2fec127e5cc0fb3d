//! A module's header, variables and kernels.

use stand_in_common::machine::new_addresses;

use super::builder::{Builder, Scope, Symbol, declare};
use super::lex::Tokens;
use super::operand::Operand;
use super::types::Type;
use super::{Parsed, body};
use crate::config::{Config, driver_for, version_for};
use crate::memory::{Allocation, Checks, Space};
use crate::program::Kernel;
use crate::status::{Failure, INVALID_PTX, Result, UNSUPPORTED_PTX_VERSION};

/// The one function that can be called, which the driver provides.
const SET_CONDITIONAL: &str = "cudaGraphSetConditional";

#[derive(Default)]
pub struct Contents {
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Allocation>,
}

pub fn parse(text: &str, config: Config) -> Result<Contents> {
    let mut tokens = Tokens::new(text);
    let invalid = |reason: String, line: usize| {
        let source = text.lines().nth(line - 1).unwrap_or_default().trim();
        Failure::new(INVALID_PTX, format!("{reason}\n  PTX line {line}: {source}"))
    };
    let version = version(&mut tokens).map_err(|reason| invalid(reason, tokens.line))?;
    if driver_for(version) > config.driver {
        let reason = format!("PTX {}.{} is newer than a driver for CUDA {}", version.0, version.1, config.driver);
        return Err(Failure::new(UNSUPPORTED_PTX_VERSION, reason));
    }
    let contents = target(&mut tokens, version, config).and_then(|sm| contents(&mut tokens, sm));
    contents.map_err(|reason| invalid(reason, tokens.line))
}

fn version(tokens: &mut Tokens) -> Parsed<(u32, u32)> {
    tokens.expect(".version")?;
    let number = |text: &str| text.parse::<u8>().ok().map(u32::from);
    let version = tokens.take()?.split_once('.').and_then(|(major, minor)| number(major).zip(number(minor)));
    version.ok_or_else(|| "a malformed version".into())
}

fn target(tokens: &mut Tokens, version: (u32, u32), config: Config) -> Parsed<u32> {
    tokens.expect(".target")?;
    let sm = tokens.take()?.strip_prefix("sm_").and_then(|sm| sm.parse().ok()).ok_or("an unknown target")?;
    if version < version_for(sm).ok_or("an unknown target")? {
        return Err("this version of PTX does not have the target".into());
    }
    if sm > config.sm {
        return Err(format!("the target is newer than the device, which is sm_{}", config.sm));
    }
    tokens.expect(".address_size")?;
    tokens.expect("64").map(|()| sm)
}

fn contents(tokens: &mut Tokens, sm: u32) -> Parsed<Contents> {
    let mut contents = Contents::default();
    let mut scope = Scope::new();
    while !tokens.peek().is_empty() {
        match tokens.take()? {
            ".visible" | ".weak" if matches!(tokens.peek(), ".entry" | ".global" | ".const") => {}
            ".entry" => {
                let name = tokens.name()?;
                if contents.kernels.iter().any(|kernel| kernel.name == name) {
                    return Err(format!("`{name}` is defined twice"));
                }
                contents.kernels.push(body::kernel(tokens, Builder::new(name, sm, &scope))?);
            }
            ".extern" if tokens.eat(".func") => {
                tokens.expect(SET_CONDITIONAL).and_then(|()| tokens.expect("("))?;
                let sizes = tokens
                    .list(|tokens| tokens.expect(".param").and_then(|()| Ok(Declaration::parse(tokens)?.bytes)))?;
                if sizes != [8, 4] {
                    return Err(format!("`{SET_CONDITIONAL}` takes 8 bytes and then 4"));
                }
                declare(&mut scope, SET_CONDITIONAL, Symbol::Function)?;
                tokens.expect(")").and_then(|()| tokens.expect(";"))?;
            }
            ".extern" => {
                tokens.expect(".shared")?;
                let array = Declaration::parse(tokens)?;
                let space = Space::Shared;
                if array.bytes != 0 {
                    return Err("an external shared array must have no length".into());
                }
                declare(&mut scope, array.name, Symbol::Variable { space, address: space.base(), bytes: 0 })?;
                tokens.expect(";")?;
            }
            directive @ (".global" | ".const") => {
                let space = if directive == ".const" { Space::Const } else { Space::Global };
                let variable = Declaration::parse(tokens)?;
                let address = new_addresses(variable.bytes as u64);
                let bytes = variable.bytes;
                contents.variables.push(Allocation {
                    address,
                    bytes: initialiser(tokens, &variable)?,
                    is_allocated: false,
                    tag: Checks::new(space),
                });
                declare(&mut scope, variable.name, Symbol::Variable { space, address, bytes })?;
                tokens.expect(";")?;
            }
            other => return Err(format!("`{other}` is not a directive that is known here")),
        }
    }
    Ok(contents)
}

fn initialiser(tokens: &mut Tokens, variable: &Declaration) -> Parsed<Vec<u8>> {
    let mut bytes = Vec::new();
    if tokens.eat("=") {
        let values = match Operand::parse(tokens)? {
            Operand::Vector(values) => values,
            value => vec![value],
        };
        for value in values {
            bytes.extend(&value.literal(variable.ty)?.to_le_bytes()[..variable.ty.bytes()]);
        }
    }
    if bytes.len() > variable.bytes {
        return Err("the initialiser is longer than the variable".into());
    }
    bytes.resize(variable.bytes, 0);
    Ok(bytes)
}

/// What follows the space in the declaration of a variable or a parameter.
pub struct Declaration<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub align: usize,
    pub bytes: usize,
}

impl<'a> Declaration<'a> {
    pub fn parse(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        let align = alignment(tokens)?;
        let ty = declared_type(tokens)
            .and_then(|ty| if ty == Type::PRED { Err("a predicate has no address".into()) } else { Ok(ty) })?;
        if tokens.eat(".ptr") {
            // These describe what a pointer points to, and leave the layout alone.
            let _ = [".global", ".shared", ".const", ".local"].iter().any(|space| tokens.eat(space));
            alignment(tokens)?;
        }
        let name = tokens.name()?;
        let mut length = 1;
        if tokens.eat("[") {
            length = if tokens.peek() == "]" { 0 } else { tokens.count()? };
            tokens.expect("]")?;
        }
        Ok(Self { name, ty, align: align.unwrap_or(ty.bytes()), bytes: length * ty.bytes() })
    }
}

pub fn declared_type(tokens: &mut Tokens) -> Parsed<Type> {
    let token = tokens.take()?;
    token.strip_prefix('.').and_then(Type::named).ok_or_else(|| format!("`{token}` is not a known type"))
}

fn alignment(tokens: &mut Tokens) -> Parsed<Option<usize>> {
    match tokens.eat(".align").then(|| tokens.count()).transpose()? {
        Some(align) if !align.is_power_of_two() => Err("an alignment must be a power of two".into()),
        align => Ok(align),
    }
}
