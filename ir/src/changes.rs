//! Brings the values that a kernel changes, as in `self.time += dt`, back to the host.
//!
//! Lowering keeps such a value in a local buffer, and makes a *tail* that copies it to an array of words. The host can
//! often work out the new value alone, and then need not wait for the device:
//!
//! ```text
//! store @time, $9                            store @time, $9
//! parallel $11 { .. }                 →      %old: f32 = load @time
//! %old: f32 = load @time                     %new: f32 = add %old, $10
//! %new: f32 = add %old, $10                  store @time, %new
//! store @time, %new                          (the tail)
//! ```
//!
//! The code on the right is the *backward slice* of the tail: the statements that can affect what the tail stores. If
//! the slice reads no array and ends quickly, the host interprets it. Otherwise the device runs the tail.

use rustc_hash::FxHashSet;

use crate::interpret::{Arrays, Interpreter};
use crate::lower::Lowered;
use crate::{Buffer, KernelIr, Label, LaunchParam, Module, Op, Outlook, Region, Stmt, Storage, Value};

/// The values of the host's that a kernel may change.
#[derive(Debug)]
pub struct Changes {
    /// The first launch parameter of each such value. The tail stores each scalar in the word of the same number.
    pub values: Vec<LaunchParam>,
    /// The launch parameter for the address of the array of words. The next one is for its length, which is this
    /// parameter's own number.
    pub words: LaunchParam,
    /// The launch parameters that the slice uses, if the host can run it.
    pub inputs: Vec<LaunchParam>,
    /// The slice, if the host can run it.
    slice: Option<Interpreter>,
}

impl Changes {
    /// Decides where `tail` runs, and adds it to the kernel if that is on the device.
    pub(crate) fn new(kernel: &mut Lowered, tail: Vec<Stmt>, values: Vec<LaunchParam>, words: LaunchParam) -> Self {
        let end = kernel.body.stmts.len();
        kernel.body.stmts.extend(tail);
        let mut inputs = Vec::new();
        let slice = Slice::of(&kernel.module, &kernel.body, words).map(|body| {
            inputs.extend(body.used_values().into_iter().filter_map(|value| kernel.module.as_input(value)));
            let kernel = KernelIr::new(Lowered { body, ..kernel.clone() }, Outlook::default());
            Interpreter::new(kernel, false)
        });
        if slice.is_some() {
            kernel.body.stmts.truncate(end);
        }
        Self { values, words, inputs, slice }
    }

    /// Returns whether only the device can compute the new values.
    pub fn are_on_device(&self) -> bool {
        self.slice.is_none()
    }

    /// Returns the array of words for a launch, if the host can compute it and meets no fault.
    pub fn on_host(&self, launch_params: &[u64]) -> Option<Vec<u64>> {
        let arguments = &launch_params[..self.words.index()];
        let mut words = Words(arguments.iter().map(|word| word.to_le_bytes()).collect());
        let mut launch_params = [arguments, &[0, arguments.len() as u64]].concat();
        self.slice.as_ref()?.run(&mut launch_params, &mut words).ok()?;
        Some(words.0.into_iter().map(u64::from_le_bytes).collect())
    }
}

/// The array of words, at the address 0.
struct Words(Vec<[u8; 8]>);

impl Arrays for Words {
    fn bytes(&mut self, address: u64, len: usize) -> &[u8] {
        self.bytes_mut(address, len)
    }

    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8] {
        &mut self.0.as_flattened_mut()[address as usize..][..len]
    }
}

/// What has been found to affect the tail so far.
#[derive(Default)]
struct Slice {
    values: FxHashSet<Value>,
    buffers: FxHashSet<Buffer>,
    /// The blocks that hold a statement of the slice. A break out of one may skip that statement.
    blocks: FxHashSet<Label>,
    /// Whether the slice has a statement that the host cannot run.
    needs_device: bool,
}

impl Slice {
    /// Returns the statements that affect the array at `words`, or `None` if the host cannot run them all.
    fn of(module: &Module, body: &Region, words: LaunchParam) -> Option<Region> {
        let outputs = module.buffers().filter(|(_, data)| data.base() == Some(words));
        let mut slice = Self { buffers: outputs.map(|(buffer, _)| buffer).collect(), ..Self::default() };
        let size = |slice: &Self| slice.values.len() + slice.buffers.len() + slice.blocks.len();
        loop {
            let before = size(&slice);
            let region = slice.keep(body, &|stmt| suits_host(module, stmt, words));
            if slice.needs_device {
                return None;
            }
            if size(&slice) == before {
                return Some(region);
            }
        }
    }

    /// Returns the part of `region` that is known to be needed, and notes what that part needs in turn.
    fn keep(&mut self, region: &Region, suits: &impl Fn(&Stmt) -> bool) -> Region {
        let mut stmts: Vec<Stmt> = region.stmts.iter().rev().filter_map(|stmt| self.keep_stmt(stmt, suits)).collect();
        stmts.reverse();
        Region { params: region.params.clone(), stmts, exit: region.exit.clone() }
    }

    fn keep_stmt(&mut self, stmt: &Stmt, suits: &impl Fn(&Stmt) -> bool) -> Option<Stmt> {
        let regions: Vec<Region> = stmt.regions.iter().map(|region| self.keep(region, suits)).collect();
        let breaks = |region: &Region| region.exit.target().is_some_and(|label| self.blocks.contains(&label));
        let changed = if let Op::Declare(buffer) = stmt.op { Some(buffer) } else { stmt.op.written() };
        let is_needed = regions.iter().any(|region| !region.stmts.is_empty() || breaks(region))
            || stmt.results.iter().any(|result| self.values.contains(result))
            || changed.is_some_and(|buffer| self.buffers.contains(&buffer));
        if !is_needed {
            return None;
        }
        self.needs_device |= !suits(stmt);
        self.values.extend(stmt.args.iter().chain(regions.iter().flat_map(|region| region.exit.values())));
        match stmt.op {
            Op::Block(label) => self.blocks.extend([label]),
            _ => self.buffers.extend(stmt.op.access().map(|(buffer, _)| buffer)),
        }
        Some(Stmt { regions, ..Stmt::new(stmt.op.clone(), &stmt.args, &stmt.results, stmt.loc) })
    }
}

/// Returns whether the host can run `stmt`. A slice has no checks, so it must have no index that could be out of
/// bounds, and no loop that only a fault might end.
fn suits_host(module: &Module, stmt: &Stmt, words: LaunchParam) -> bool {
    /// The most rounds of a serial loop that the interpreter takes on.
    const ROUNDS: u64 = 64;
    match stmt.op {
        Op::Pure(_) | Op::Call(_) | Op::Declare(_) | Op::If | Op::Block(_) => true,
        Op::Load(buffer) | Op::Store(buffer) => match module.buffer(buffer).storage {
            Storage::Array { base, .. } => base == words,
            _ => module.fixed_offset(buffer, stmt.index()).is_some(),
        },
        // A round that holds a parallel loop costs the device more than it costs the interpreter.
        Op::For => stmt.has_parallel() || module.as_bits(stmt.args[0]).is_some_and(|count| count <= ROUNDS),
        _ => false,
    }
}
