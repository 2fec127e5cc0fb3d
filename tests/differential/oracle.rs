//! Interprets a generated kernel as `check` does, but without compiling it for a GPU too, which
//! would take most of a long run's time.

use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::lower::{Lowered, Options, lower};
use quadrille_ir::source::{Argument, Describe};
use quadrille_ir::{ArrayLayout, KernelIr, LaunchParam, Outlook, Scalar, Type};

use crate::Outputs;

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

impl Memory {
    /// Adds an array, and returns its address and its length.
    fn add<T: Copy, const N: usize>(&mut self, items: &[T], to_bytes: fn(T) -> [u8; N]) -> [u64; 2] {
        let address = self.0.len() as u64;
        self.0.extend(items.iter().copied().flat_map(to_bytes));
        [address, items.len() as u64]
    }

    fn read<T, const N: usize>(&self, [address, len]: [u64; 2], from_bytes: fn([u8; N]) -> T) -> Vec<T> {
        self.0[address as usize..].as_chunks().0[..len as usize].iter().copied().map(from_bytes).collect()
    }
}

/// Lowers a generated kernel.
pub fn lowered(kernel: Describe, options: Options) -> Result<Lowered, String> {
    let array = |ty| Argument::Array(Type::Scalar(ty), ArrayLayout { order: [0][..].into(), planar: false });
    let mut arguments = vec![array(Scalar::U64), Argument::Value(Type::Scalar(Scalar::U64))];
    arguments.extend([Scalar::U64, Scalar::U64, Scalar::U64, Scalar::F32, Scalar::F64].map(array));
    lower(kernel, &arguments, options).map_err(|error| error.to_string())
}

/// What the kernel leaves in its arrays, which start as `start`, or else the message of its refusal or its fault.
pub fn interpret(kernel: Describe, input: &[usize], iterations: usize, start: &Outputs) -> Result<Outputs, String> {
    let lowered = lowered(kernel, Options { overflow_checks: true, ..Options::default() })?;
    let mut memory = Memory(Vec::new());
    let input = memory.add(input, usize::to_le_bytes);
    let words = start.words.each_ref().map(|words| memory.add(words, usize::to_le_bytes));
    let singles = memory.add(&start.singles, f32::to_le_bytes);
    let doubles = memory.add(&start.doubles, f64::to_le_bytes);
    let unused = [0; LaunchParam::ARGUMENTS.index()];
    let mut launch_params =
        [&unused[..], &input, &[iterations as u64], words.as_flattened(), &singles, &doubles].concat();
    Interpreter::new(KernelIr::new(lowered, Outlook::default()), false)
        .run(&mut launch_params, &mut memory)
        .map_err(|finding| finding.message)?;
    Ok(Outputs {
        words: words.map(|words| memory.read(words, usize::from_le_bytes)),
        singles: memory.read(singles, f32::from_le_bytes),
        doubles: memory.read(doubles, f64::from_le_bytes),
    })
}
