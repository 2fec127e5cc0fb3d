//! Interprets a generated kernel as `check` does, but without compiling it for a GPU too, which
//! would take most of a long run's time.

use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::lower::{Options, lower};
use quadrille_ir::source::{Argument, Describe};
use quadrille_ir::{ArrayLayout, Register, Scalar, Type};

use crate::generate::{CELLS, OWN};

/// All the arrays, one after another. An address is an offset.
struct Memory(Vec<u8>);

impl Arrays for Memory {
    fn bytes(&mut self, address: u64, len: usize) -> &[u8] {
        self.bytes_mut(address, len)
    }

    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8] {
        &mut self.0[address as usize..][..len]
    }
}

/// What the kernel leaves in `own` and `cells`.
pub fn interpret(kernel: Describe, input: &[usize], iterations: usize) -> Result<Vec<usize>, String> {
    let word = Type::Scalar(Scalar::U64);
    let array = Argument::Array(word.clone(), ArrayLayout { order: [0][..].into(), planar: false });
    let arguments = [array.clone(), Argument::Value(word), array.clone(), array];
    let options = Options { overflow_checks: true, ..Options::default() };
    let lowered = lower(kernel, &arguments, options).map_err(|error| error.to_string())?;

    let (own, cells) = (input.len(), input.len() + OWN * iterations);
    let mut memory = Memory(input.iter().flat_map(|word| word.to_le_bytes()).collect());
    memory.0.resize(8 * (cells + CELLS), 0);
    let mut registers = vec![0; Register::ARGUMENTS.index()];
    registers.extend([0, input.len(), iterations, 8 * own, OWN * iterations, 8 * cells, CELLS].map(|x| x as u64));
    Interpreter::new(lowered, false).run(&registers, &mut memory).map_err(|finding| finding.message)?;
    Ok(memory.0[8 * own..].as_chunks().0.iter().map(|&bytes| usize::from_le_bytes(bytes)).collect())
}
