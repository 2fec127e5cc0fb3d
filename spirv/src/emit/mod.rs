//! Turns a stage into a SPIR-V module. The driver optimises that, so each statement is translated alone.

mod arithmetic;
mod atomic;
mod control;
mod disguise;
mod memory;
mod shared;
mod threads;

use quadrille_ir::{
    Buffer, CompileError, Def, LaunchParam, Loc, Module, Narrow, Op, Pure, Region, Scalar, Stmt, Value,
};
use quadrille_targets::Shader;
use rspirv::binary::{Assemble, Disassemble};
use rspirv::spirv::{StorageClass, Word};
use rustc_hash::FxHashMap;

use self::control::Construct;
use self::disguise::Zeros;
pub(crate) use self::memory::Tables;
use self::shared::SharedLayout;
use self::threads::Threads;
use crate::SpirvCompiler;
use crate::builder::{Builder, V, Variable, ids};

/// The most parameters that are read once, on entry. The rest are read where they are used, so that they do not all take registers.
const HELD_PARAMS: usize = 128;

/// What a module is made of.
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub symbol: &'a str,
    pub module: &'a Module,
    pub body: &'a Region,
    pub threads: u32,
    /// The launch parameters that it takes, in order.
    pub params: &'a [LaunchParam],
    /// See [`Stage::totals`](quadrille_ir::schedule::Stage::totals).
    pub totals: Option<Buffer>,
}

/// The state of emitting one module.
struct Emitter<'a> {
    b: Builder,
    code: Code<'a>,
    values: FxHashMap<Value, V>,
    /// The low halves of the 64-bit integers that have been computed in 32 bits.
    lows: FxHashMap<Value, V>,
    push_constants: Word,
    held_params: FxHashMap<LaunchParam, V>,
    /// The variable of each local buffer.
    locals: FxHashMap<Buffer, Word>,
    tables: &'a mut Tables,
    shared: SharedLayout,
    threads: Threads,
    /// The loops and blocks around this point, from the outermost on.
    constructs: Vec<Construct>,
    /// The position of the construct that a break of several levels is on its way to.
    destination: Option<Variable>,
    zeros: Option<Zeros>,
}

/// Emits one module, and adds its text to `listing`.
///
/// # Errors
/// If the code needs something that the device lacks.
pub(crate) fn emit(
    compiler: SpirvCompiler,
    code: Code,
    tables: &mut Tables,
    listing: Option<&mut String>,
) -> Result<Shader, CompileError> {
    let mut b = Builder::new(compiler.features);
    let push_constants = b.push_constants(Shader::PUSH_WORDS);
    let shared = SharedLayout::new(&mut b, code, compiler.target.shared_bytes as u64)?;
    let threads = Threads::new(&mut b, code, compiler.target.subgroup, push_constants);
    let mut emitter = Emitter {
        b,
        code,
        values: FxHashMap::default(),
        lows: FxHashMap::default(),
        push_constants,
        held_params: FxHashMap::default(),
        locals: FxHashMap::default(),
        tables,
        shared,
        threads,
        constructs: Vec::new(),
        destination: None,
        zeros: None,
    };
    emitter.block(None, code.body, &[])?;
    let uses_subgroups = emitter.threads.uses_subgroups;
    let module = emitter.b.finish(code.threads);
    if let Some(listing) = listing {
        *listing += &format!("; {}\n{}\n\n", code.symbol, module.disassemble());
    }
    let (symbol, params) = (code.symbol.to_owned(), code.params.len());
    Ok(Shader { symbol, words: module.assemble(), params, uses_subgroups, depth: control::depth(code.body) })
}

/// Returns a word of the push constants.
fn pushed(b: &mut Builder, push_constants: Word, word: usize) -> V {
    let index = b.int(Scalar::U32, word as u32);
    let pointer = b.item(StorageClass::PushConstant, Scalar::U64, push_constants, index);
    b.value(rspirv::spirv::Op::Load, Scalar::U64, ids([pointer]))
}

impl Emitter<'_> {
    /// Returns the word of a launch parameter.
    fn param(&mut self, launch_param: LaunchParam) -> V {
        if let Some(&word) = self.held_params.get(&launch_param) {
            return word;
        }
        let Self { code: Code { params, .. }, push_constants, .. } = *self;
        let position = params.binary_search(&launch_param).expect("every launch parameter that is used is given");
        let read = |b: &mut Builder| match position.checked_sub(Shader::pushed(params.len())) {
            None => pushed(b, push_constants, Shader::FIRST_PARAM + position),
            Some(later) => {
                let rest = pushed(b, push_constants, Shader::PUSH_WORDS - 1);
                memory::load_word(b, rest, later)
            }
        };
        if self.held_params.len() == HELD_PARAMS {
            return read(&mut self.b);
        }
        *self.held_params.entry(launch_param).or_insert(self.b.at_entry(read))
    }

    /// Returns what has been emitted for `value`. A constant or a launch parameter is emitted on demand.
    fn get(&mut self, value: Value) -> V {
        let ty = self.code.module.ty(value);
        match *self.code.module.def(value) {
            Def::Const(constant) => self.b.constant(constant),
            Def::Input(launch_param) => {
                let word = self.param(launch_param);
                let bits = self.b.cast(word, ty.unsigned());
                self.b.decode(bits, ty)
            }
            _ => self.values[&value],
        }
    }

    fn get_all(&mut self, values: &[Value]) -> Vec<V> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Returns the low half of a 64-bit integer.
    fn low(&mut self, value: Value) -> V {
        match (self.lows.get(&value), self.code.module.as_bits(value)) {
            (Some(&low), _) => low,
            (_, Some(bits)) => self.b.int(Scalar::U32, bits),
            _ => {
                let whole = self.get(value);
                self.b.cast(whole, Scalar::U32)
            }
        }
    }

    fn define(&mut self, values: &[Value], results: Vec<V>) {
        self.values.extend(values.iter().copied().zip(results));
    }

    /// Emits the statements of a region, and returns whether control gets past them.
    fn stmts(&mut self, mut rest: &[Stmt]) -> Result<bool, CompileError> {
        while let Some(first) = rest.first() {
            let group;
            (group, rest) = rest.split_at(first.attributes.access.map_or(1, |access| access.group as usize));
            if self.wide_access(group) {
                continue;
            }
            for stmt in group {
                let Some(results) = self.stmt(stmt)? else { return Ok(false) };
                self.define(&stmt.results, results);
            }
        }
        Ok(true)
    }

    /// Emits a statement, and returns its results if control gets past it.
    fn stmt(&mut self, stmt: &Stmt) -> Result<Option<Vec<V>>, CompileError> {
        let result = match stmt.op {
            Op::If => return self.branch(stmt),
            Op::Block(label) => return self.block(Some(label), &stmt.regions[0], &stmt.results),
            Op::Loop | Op::For => return self.serial_loop(stmt),
            Op::Pure(op) => {
                let result = self.pure(op, stmt)?;
                Some(self.disguise_integer(result))
            }
            Op::Load(buffer) => Some(self.load(buffer, stmt)),
            Op::Store(buffer) => {
                self.store(buffer, stmt);
                None
            }
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) | Op::AtomicLoad(buffer) => {
                Some(self.atomic(buffer, stmt)?)
            }
            Op::Declare(_) | Op::Assume | Op::Cold => None,
            Op::Group | Op::Thread | Op::Barrier | Op::BarrierAny | Op::SubgroupBarrier | Op::Shuffle | Op::Ballot => {
                self.special(stmt)
            }
            _ => unreachable!("the verifier allows no {:?} in a GPU's stage", stmt.op),
        };
        Ok(Some(result.into_iter().collect()))
    }

    /// Emits a pure operation. If the pass `narrow` allows, it computes the low half too, and the driver drops what is unused.
    fn pure(&mut self, op: Pure, stmt: &Stmt) -> Result<V, CompileError> {
        let module = self.code.module;
        let from = module.ty(stmt.args[stmt.args.len() - 1]);
        let to = module.ty(stmt.results[0]);
        if !matches!(op, Pure::Select | Pure::Bitcast(_)) {
            [from, to].into_iter().try_for_each(|ty| self.require_arithmetic(ty, stmt.loc))?;
        }
        if let Some(Narrow::Operation(narrow)) = stmt.attributes.narrow {
            let operand = |&arg: &Value| {
                if module.ty(arg).is_wide_int() { self.low(arg).typed(narrow.ty) } else { self.get(arg) }
            };
            let lows: Vec<V> = stmt.args.iter().map(operand).collect();
            let low = match op {
                Pure::Cast(_) if to.is_wide_int() => self.b.cast(lows[0], narrow.ty),
                _ => self.b.pure(op, &lows),
            };
            if !to.is_wide_int() {
                return Ok(low);
            }
            let low = low.typed(Scalar::U32);
            self.lows.insert(stmt.results[0], low);
            if narrow.fits {
                return Ok(self.b.cast(low, to));
            }
        }
        let mut args = self.get_all(&stmt.args);
        // NVIDIA's driver would otherwise see that a comparison has the same operands, and make a saturating difference.
        if op == Pure::Sub {
            args[0] = self.disguise_integer(args[0]);
        }
        Ok(self.b.pure(op, &args))
    }

    /// Refuses arithmetic on a type that the device lacks.
    fn require_arithmetic(&self, ty: Scalar, loc: Loc) -> Result<(), CompileError> {
        if ty != Scalar::F64 || self.b.features.has_f64 {
            return Ok(());
        }
        let error =
            CompileError::refused("this computes with `f64`, which the device lacks", self.code.module.location(loc));
        Err(error
            .note("a literal such as `0.5` is an `f64` if nothing else decides its type")
            .note("`deterministic=on` and the gradient of a scalar argument use `f64` too")
            .help("use `f32`, or choose the type by `device.limits().has_f64`"))
    }
}
