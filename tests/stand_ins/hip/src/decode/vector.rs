//! Binds a vector operation to its operands, with the modifiers of its encoding.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::crossing::Crossing;
use super::operand::{Destination, Form, Operand, Part, Source};
use super::operation::{Inputs, Operation};
use super::statement::Statement;
use super::types::{Kind, Type};
use super::{Action, Result, float, half, integer, packed, simple, unknown};
use crate::config::Arch;
use crate::execute::{EXEC, VCC, Wave};

struct Bound {
    operation: Operation,
    destination: Option<Destination>,
    mask_out: Option<Destination>,
    sources: Vec<Source>,
    mask_in: Option<Source>,
    crossing: Option<Box<Crossing>>,
}

impl Bound {
    /// Passes on the result of each active lane. The mask's bits for the other lanes become zero.
    #[inline]
    fn run(&self, wave: &mut Wave, mut emit: impl FnMut(&mut Wave, usize, u64)) {
        let mask_in = self.mask_in.map_or(0, |it| it.read(wave, 0));
        let mut mask_out = 0;
        let crossed = self.crossing.as_ref().map(|it| Box::new(it.gather(wave, &self.sources[0])));
        for lane in wave.active() {
            let mut values = [0; 3];
            for (value, source) in values.iter_mut().zip(&self.sources) {
                *value = source.read(wave, lane);
            }
            if let Some(crossed) = &crossed {
                let Some(value) = crossed[lane] else { continue };
                values[0] = value;
            }
            let (result, flag) = (self.operation.apply)(Inputs { values, flag: mask_in >> lane & 1 == 1, lane });
            emit(wave, lane, result);
            mask_out |= u64::from(flag) << lane;
        }
        if let Some(destination) = &self.mask_out {
            destination.write(wave, 0, mask_out);
        }
    }

    #[inline]
    fn write(&self, wave: &mut Wave, lane: usize, value: u64) {
        if let Some(destination) = &self.destination {
            destination.write(wave, lane, value);
        }
    }
}

pub fn single(statement: &mut Statement) -> Result<Action> {
    let bound = bind(statement)?;
    Ok(simple(move |wave| bound.run(wave, |wave, lane, value| bound.write(wave, lane, value))))
}

/// Both halves read their operands before either writes.
pub fn dual(mut first: Statement, mut second: Statement) -> Result<Action> {
    let x = bind(&mut first)?;
    let y = bind(&mut second)?;
    first.finish().and(second.finish())?;
    Ok(simple(move |wave| {
        let mut held = [0; 64];
        x.run(wave, |_, lane, value| held[lane] = value);
        y.run(wave, |wave, lane, value| y.write(wave, lane, value));
        wave.active().for_each(|lane| x.write(wave, lane, held[lane]));
    }))
}

/// Whether an order satisfies the comparison with that name.
pub fn relation(name: &str) -> Option<fn(Option<Ordering>) -> bool> {
    Some(match name {
        "eq" => |it| it == Some(Equal),
        "lt" => |it| it == Some(Less),
        "gt" => |it| it == Some(Greater),
        "le" => |it| matches!(it, Some(Less | Equal)),
        "ge" => |it| matches!(it, Some(Greater | Equal)),
        "lg" | "ne" => |it| matches!(it, Some(Less | Greater)),
        "o" => |it| it.is_some(),
        "u" => |it| it.is_none(),
        _ => return None,
    })
}

fn comparison(name: &str, ty: Type) -> Option<Operation> {
    let (holds, negated) =
        relation(name).map(|it| (it, false)).or_else(|| Some((relation(name.strip_prefix('n')?)?, true)))?;
    Some(Operation::flagged(None, &[ty; 2], move |Inputs { values: [a, b, _], .. }| {
        let order = match ty.kind {
            Kind::Float => ty.float(a).partial_cmp(&ty.float(b)),
            _ => Some(ty.extend(a).cmp(&ty.extend(b))),
        };
        (0, holds(order) != negated)
    }))
}

fn operation(statement: &mut Statement, name: &str) -> Option<Operation> {
    let (stem, suffix) = name.rsplit_once('_')?;
    match stem.split_once('_') {
        Some(("cmp" | "cmpx", "class")) => Type::named(suffix).map(float::class),
        Some(("cmp" | "cmpx", relation)) => comparison(relation, Type::named(suffix)?),
        Some(("pk", _)) => packed::operation(statement, &name["pk_".len()..]),
        Some(("fma", "mix" | "mixlo" | "mixhi")) => half::mixed(statement, &name["fma_".len()..]),
        _ => float::conversion(name)
            .or_else(|| float::operation(stem, suffix))
            .or_else(|| integer::operation(statement, name)),
    }
}

/// Writes out the operands that the text leaves implicit.
fn complete(statement: &mut Statement, name: &str) -> Result<()> {
    let mask = |index| Operand::new(Form::Scalar(index, statement.arch.lanes() / 32));
    if ["fmac_", "pk_fmac_", "dot2c_", "dot4c_", "dot8c_"].iter().any(|stem| name.starts_with(stem)) {
        statement.operands.extend(statement.operands.front().copied());
    } else if name.starts_with("div_fmas_") || statement.name == "v_dual_cndmask_b32" {
        statement.operands.push_back(mask(VCC));
    } else if name.starts_with("cmpx_") {
        if statement.arch != Arch::Gfx1100 {
            return unknown();
        }
        statement.operands.push_front(mask(EXEC));
    }
    Ok(())
}

/// The part that a modifier of the SDWA encoding selects.
fn selected(statement: &mut Statement, modifier: &str) -> Result<Option<Part>> {
    let Some(text) = statement.modifier(modifier) else { return Ok(None) };
    let parts = [("BYTE_0", 0, 8), ("BYTE_1", 8, 8), ("BYTE_2", 16, 8), ("BYTE_3", 24, 8)];
    let mut parts = parts.into_iter().chain([("WORD_0", 0, 16), ("WORD_1", 16, 16), ("DWORD", 0, 32)]);
    let (_, shift, bits) = parts.find(|it| it.0 == text).ok_or_else(|| format!("`{text}` is not known"))?;
    Ok(Some(Part { shift, bits }))
}

/// Whether a 16-bit result keeps the other half of its register. On gfx9 most clear it.
fn keeps_other_half(arch: Arch, name: &str) -> bool {
    let stems = ["mad_u16", "mad_i16", "fma_f16", "div_fixup_f16", "add_i16", "sub_i16", "min3", "max3", "med3"];
    arch == Arch::Gfx1100 || stems.iter().any(|stem| name.starts_with(stem))
}

fn bind(statement: &mut Statement) -> Result<Bound> {
    let name = statement.name.trim_start_matches("v_").trim_start_matches("dual_");
    complete(statement, name)?;
    let Some(operation) = operation(statement, name) else { return unknown() };
    let operation = float::clamped(statement, operation);
    // This list says which halves are meant, even where the operands say so too. The last is the result's.
    let high = statement.list("op_sel").unwrap_or_default();
    let half = |bit: Option<&bool>| (bit == Some(&true)).then(|| Part::half(true));

    let mut destination = None;
    if let Some(ty) = operation.result {
        let mut operand = statement.operand()?;
        let low = (ty.bits == 16 && keeps_other_half(statement.arch, name)).then(|| Part::half(false));
        operand.part = selected(statement, "dst_sel")?.or(operand.part).or(half(high.last())).or(low);
        operand.pads = match statement.modifier("dst_unused") {
            Some("UNUSED_PAD") => true,
            Some("UNUSED_PRESERVE") | None => false,
            Some(other) => return Err(format!("`{other}` is not supported")),
        };
        destination = Some(operand.destination(ty)?);
    }
    let mask_type = statement.mask_type();
    let mask_out = operation.writes_mask.then(|| statement.destination(mask_type)).transpose()?;
    let mut sources = Vec::new();
    for (index, &ty) in operation.sources.iter().enumerate() {
        let mut operand = statement.operand()?;
        operand.part = selected(statement, &format!("src{index}_sel"))?.or(operand.part).or(half(high.get(index)));
        sources.push(operand.source(ty)?);
    }
    let mask_in = operation.reads_mask.then(|| statement.source(mask_type)).transpose()?;
    Ok(Bound { operation, destination, mask_out, sources, mask_in, crossing: Crossing::of(statement)?.map(Box::new) })
}
