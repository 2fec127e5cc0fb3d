//! Turns machine code into closures. Whatever is not understood is an error.

mod access;
mod disassembler;
mod division;
mod float;
mod integer;
mod lanes;
mod operand;
mod operation;
mod packed;
mod scalar;
mod statement;
mod vector;

use self::disassembler::Disassembler;
use self::statement::Statement;
use crate::config::Arch;
use crate::execute::{EXEC, Shared, VCC, Wave};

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

/// Follows branches from the start of `code`, as a descriptor does not say where a kernel ends.
pub fn program(code: &[u8], arch: Arch, registers: Registers) -> Result<Program> {
    let mut disassembler = Disassembler::new(arch)?;
    let mut program: Program = (0..code.len() / 4).map(|_| None).collect();
    let mut pending = vec![0];
    while let Some(pc) = pending.pop() {
        let slot = program.get_mut(pc).ok_or("control leaves the code")?;
        if slot.is_none() {
            let first = disassembler.first(&code[pc * 4..]);
            let (text, words) = first.ok_or_else(|| format!("there is no instruction at {:#x}", pc * 4))?;
            let action = instruction(&text, arch, registers, pc + words, &mut pending)
                .map_err(|reason| format!("`{text}` at {:#x}: {reason}", pc * 4))?;
            *slot = Some(Instruction { text, words, action });
        }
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
const WITHOUT_EFFECT: [&str; 12] = [
    "s_nop",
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

fn instruction(
    text: &str,
    arch: Arch,
    registers: Registers,
    next: usize,
    successors: &mut Vec<usize>,
) -> Result<Action> {
    let name = text.split(' ').next().unwrap_or_default();
    if !["s_endpgm", "s_branch"].contains(&name) {
        successors.push(next);
    }
    if WITHOUT_EFFECT.contains(&name) {
        return Ok(simple(|_| ()));
    }
    if text == "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)" {
        return Ok(simple(|wave| wave.vectors.fill([crate::memory::GARBAGE; 64])));
    }
    if let Some((x, y)) = text.split_once(" :: ") {
        return vector::dual(Statement::parse(x, arch, registers)?, Statement::parse(y, arch, registers)?);
    }
    let mut statement = Statement::parse(text, arch, registers)?;
    let it = &mut statement;
    let action: Action = match name.split('_').collect::<Vec<_>>()[..] {
        ["s", "endpgm"] => Box::new(|_, _| Ok(Flow::End)),
        ["s", "barrier"] => Box::new(|_, _| Ok(Flow::Barrier)),
        ["s", "branch"] => branch(it, "", next, successors)?,
        ["s", "cbranch", condition] => branch(it, condition, next, successors)?,
        ["s", "load", size] => access::scalar_load(it, size)?,
        ["s", ..] => scalar::decode(it)?,
        ["ds", "bpermute", ..] | ["v", "readlane" | "readfirstlane" | "writelane" | "swap", ..] => lanes::decode(it)?,
        ["ds" | "global" | "scratch", ..] => access::decode(it)?,
        ["v", ..] => vector::single(it)?,
        _ => return unknown(),
    };
    statement.finish().map(|()| action)
}

fn branch(statement: &mut Statement, condition: &str, next: usize, successors: &mut Vec<usize>) -> Result<Action> {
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
    let target = next.wrapping_add_signed((statement.operand()?.integer()? as i16).into());
    successors.push(target);
    Ok(simple(move |wave| {
        if taken(wave) {
            wave.pc = target;
        }
    }))
}
