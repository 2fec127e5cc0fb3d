//! Turns machine code into closures. Whatever is not understood is an error.

mod access;
mod atomic;
mod branch;
mod crossing;
mod disassembler;
mod division;
mod float;
mod half;
mod indexed;
mod integer;
mod lanes;
mod operand;
mod operation;
mod packed;
mod scalar;
mod statement;
#[cfg(test)]
mod tests;
mod types;
mod vector;

use self::disassembler::Disassembler;
use self::indexed::Side;
use self::statement::Statement;
use crate::config::Arch;
use crate::execute::{Shared, Wave};

type Result<T> = std::result::Result<T, String>;
type Action = Box<dyn Fn(&mut Wave, &mut Shared) -> Result<Flow> + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Barrier,
    End,
}

/// How many vector registers a kernel has. The accumulation registers follow the ordinary ones.
#[derive(Clone, Copy)]
pub struct Registers {
    pub ordinary: usize,
    pub total: usize,
}

pub struct Instruction {
    pub text: String,
    pub words: usize,
    pub action: Action,
}

/// The instruction that starts at each word from the entry point, if one can be reached there.
pub type Program = Vec<Option<Instruction>>;

/// Where decoding has got to, and what it has learnt since the last branch target.
#[derive(Default)]
struct Path {
    /// The word after the current instruction.
    next: usize,
    /// The targets of branches that are still to be followed.
    pending: Vec<usize>,
    /// The word that a long branch would go to.
    address: Option<usize>,
    /// What `s_set_gpr_idx_on` has turned on.
    indexing: Option<Side>,
}

/// Follows branches from the start of `code`, as a descriptor does not say where a kernel ends.
pub fn program(code: &[u8], arch: Arch, registers: Registers) -> Result<Program> {
    let mut disassembler = Disassembler::new(arch)?;
    let mut program: Program = (0..code.len() / 4).map(|_| None).collect();
    let mut pending = vec![0];
    while let Some(next) = pending.pop() {
        let mut path = Path { next, ..Path::default() };
        while let slot @ None = program.get_mut(path.next).ok_or("control leaves the code")? {
            let offset = path.next * 4;
            let first = disassembler.first(&code[offset..]);
            let (text, words) = first.ok_or_else(|| format!("there is no instruction at {offset:#x}"))?;
            path.next += words;
            let action = instruction(&text, arch, registers, &mut path)
                .map_err(|reason| format!("`{text}` at {offset:#x}: {reason}"))?;
            let ends = ["s_endpgm", "s_branch", "s_setpc_b64"].iter().any(|name| text.starts_with(name));
            *slot = Some(Instruction { text, words, action });
            if ends {
                break;
            }
        }
        pending.append(&mut path.pending);
    }
    Ok(program)
}

/// An action that only changes the wave, and cannot fail.
fn simple(body: impl Fn(&mut Wave) + Send + 'static) -> Action {
    Box::new(move |wave, _| {
        body(wave);
        Ok(Flow::Next)
    })
}

fn unknown<T>() -> Result<T> {
    Err("the instruction is not known".into())
}

/// Those that only wait, or advise the scheduler or the caches.
const WITHOUT_EFFECT: [&str; 13] = [
    "s_nop",
    "v_nop",
    "s_waitcnt",
    "s_waitcnt_vscnt",
    "s_waitcnt_depctr",
    "s_delay_alu",
    "s_clause",
    "s_set_inst_prefetch_distance",
    "s_setprio",
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "buffer_inv",
    "buffer_wbl2",
];

fn instruction(mut text: &str, arch: Arch, registers: Registers, path: &mut Path) -> Result<Action> {
    let name = text.split(' ').next().unwrap_or_default();
    if WITHOUT_EFFECT.contains(&name) {
        return Ok(simple(|_| ()));
    }
    if text == "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)" {
        return Ok(simple(|wave| wave.vectors.fill([crate::memory::GARBAGE; 64])));
    }
    if let Some((x, y)) = text.split_once(" :: ") {
        return vector::dual(Statement::parse(x, arch, registers)?, Statement::parse(y, arch, registers)?);
    }
    for (mode, side) in [(", gpr_idx(SRC0)", Side::Source), (", gpr_idx(DST)", Side::Destination)] {
        if let Some(rest) = text.strip_suffix(mode) {
            (text, path.indexing) = (rest, Some(side));
        }
    }
    let mut statement = Statement::parse(text, arch, registers)?;
    let it = &mut statement;
    branch::follow_address(it, path);
    let action: Action = match name.split('_').collect::<Vec<_>>()[..] {
        ["s", "set", "gpr", "idx", "on"] => indexed::set_index(it)?,
        ["s", "set", "gpr", "idx", "off"] => {
            path.indexing = None;
            simple(|_| ())
        }
        ["v", "mov", "b32", "e32"] if let Some(side) = path.indexing => indexed::decode(it, side)?,
        ["v", ..] | ["s", "branch" | "cbranch", ..] if path.indexing.is_some() => {
            return Err("only a move may be indexed".into());
        }
        [_, "movrels", ..] => indexed::decode(it, Side::Source)?,
        [_, "movreld", ..] => indexed::decode(it, Side::Destination)?,
        ["s", "endpgm"] => Box::new(|_, _| Ok(Flow::End)),
        ["s", "barrier"] => Box::new(|_, _| Ok(Flow::Barrier)),
        ["s", "branch"] => branch::near(it, "", path)?,
        ["s", "cbranch", condition] => branch::near(it, condition, path)?,
        ["s", "setpc", "b64"] => branch::far(it, path)?,
        ["s", "load", size] => access::scalar_load(it, size)?,
        ["s", ..] => scalar::decode(it)?,
        ["ds", "bpermute", ..] | ["v", "readlane" | "readfirstlane" | "writelane" | "swap", ..] => lanes::decode(it)?,
        ["v", kind @ ("permlane16" | "permlanex16"), "b32"] => crossing::permute(it, kind == "permlanex16")?,
        ["ds" | "flat" | "global" | "scratch", ..] => access::decode(it)?,
        ["v", ..] => vector::single(it)?,
        _ => return unknown(),
    };
    statement.finish().map(|()| action)
}
