//! From a kernel's tree to IR, specialised on its constants.
//!
//! Lowering evaluates the tree abstractly. It inlines every call, takes only the live arm of a
//! branch on a constant, and takes tuples and arrays apart into scalars. Types flow forwards from
//! the leaves, which rustc has typed. An immutable variable stands for its value, which is how
//! constants pass through `let`s and calls. A mutable one is a local buffer, for a later pass to
//! promote.

mod argument;
mod builtin;
mod call;
mod closure;
mod coercion;
mod collective;
mod compare;
mod consume;
mod control;
mod expr;
mod fast_math;
mod float;
mod index;
mod int;
mod iter;
mod loops;
mod matching;
mod memory;
mod merge;
mod message;
mod method;
mod operator;
mod outer;
mod overload;
mod parallel;
mod pattern;
mod place;
mod record;
mod slice;
mod uniform;
mod value;
mod view;

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::{Function, Slot, Span};
use rustc_hash::FxHashMap;

use self::control::Target;
use self::parallel::ParallelState;
use self::value::{Place, Val};
use crate::builder::Builder;
use crate::source::{Argument, Describe, Fact};
use crate::{
    Buffer, CompileError, Const, FaultKind, FaultSite, Loc, Location, Module, ParallelLoop, Region, Register, Scalar,
    Value,
};

/// What a kernel's attribute asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Floats may be fused, reassociated and approximated.
    pub fast_math: bool,
    /// Nothing is checked, and the caller vouches that nothing would fault.
    pub unchecked: bool,
    /// Integer overflow is a fault, as in a debug build. Only the checking device asks for it.
    pub overflow_checks: bool,
    /// The width of the device's subgroups.
    pub subgroup: u32,
}

/// A kernel as lowering leaves it.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernel's name.
    pub name: String,
    /// Where its name stands.
    pub location: Location,
    /// Its options.
    pub options: Options,
    /// Its arenas.
    pub module: Module,
    /// Its code.
    pub body: Region,
    /// Its parallel loops, in order.
    pub loops: Vec<Arc<ParallelLoop>>,
    /// The register after those of its arguments.
    pub first_free: Register,
}

/// Why lowering an expression gave no value.
enum Stop {
    /// Control cannot get past it.
    Diverged,
    /// It is certain to break out of the target at this depth of the stack, with this value.
    Jump(usize, Val),
    Error(CompileError),
}

impl From<CompileError> for Stop {
    fn from(error: CompileError) -> Self {
        Self::Error(error)
    }
}

type Flow<T> = Result<T, Stop>;

/// One instantiation of a kernel or helper.
struct Unit {
    function: Function,
    module: &'static str,
    slots: Vec<Fact>,
    files: Vec<u32>,
}

/// A call that is being inlined.
struct Activation {
    unit: Rc<Unit>,
    variables: Vec<Option<Place>>,
    /// The number of the unit's closure that it runs, unless it runs the unit's body.
    closure: Option<usize>,
    /// The line of its call, if that stands for all of its own.
    caller: Option<Loc>,
}

struct Lowerer<'m> {
    b: Builder<'m>,
    options: Options,
    units: FxHashMap<usize, Rc<Unit>>,
    calls: Vec<Activation>,
    targets: Vec<Target>,
    /// The parallel loop that is being lowered.
    parallel: Option<ParallelState>,
    /// Whether a loop around this point is marked `#[serial]`.
    is_serial: bool,
    loops: Vec<Arc<ParallelLoop>>,
    /// The type of the literals that have no slot.
    literal_type: Scalar,
    /// For a loop's index of a narrow type, the 64-bit value that it was cut from. Going back to
    /// that value keeps `a[i as usize]` contiguous.
    widened: FxHashMap<Value, Value>,
    tables: FxHashMap<Arc<[Const]>, Buffer>,
    /// What the user calls the value whose `impl` of `Index` is being inlined.
    indexed: Option<String>,
    expressions: usize,
    unrolled: u64,
}

/// Specialises a kernel on its arguments.
///
/// # Errors
/// If the kernel is refused.
pub fn lower(kernel: Describe, arguments: &[Argument], options: Options) -> Result<Lowered, CompileError> {
    let mut module = Module::default();
    let mut lowerer = Lowerer {
        b: Builder::new(&mut module, Loc::default()),
        options,
        units: FxHashMap::default(),
        calls: Vec::new(),
        targets: Vec::new(),
        parallel: None,
        is_serial: false,
        loops: Vec::new(),
        literal_type: Scalar::I32,
        widened: FxHashMap::default(),
        tables: FxHashMap::default(),
        indexed: None,
        expressions: 0,
        unrolled: 0,
    };
    let unit = lowerer.unit(kernel)?;
    let mut next = Register::ARGUMENTS;
    let values = arguments
        .iter()
        .zip(&unit.function.params)
        .map(|(arg, param)| lowerer.argument(arg, &param.name, &mut next))
        .collect();
    if let Err(Stop::Error(error)) = lowerer.inline(&unit, values) {
        return Err(error);
    }
    let body = lowerer.b.finish();
    let loops = lowerer.loops;
    let span = unit.function.span;
    let location = module.location(Loc { file: unit.files[usize::from(span.file)], line: span.line });
    Ok(Lowered { name: unit.function.name.clone(), location, options, module, body, loops, first_free: next })
}

impl Lowerer<'_> {
    fn activation(&mut self) -> &mut Activation {
        self.calls.last_mut().expect("lowering is inside a function")
    }

    fn current_unit(&self) -> &Rc<Unit> {
        &self.calls.last().expect("lowering is inside a function").unit
    }

    fn at(&mut self, span: Span) {
        let call = self.activation();
        self.b.loc = call.caller.unwrap_or(Loc { file: call.unit.files[usize::from(span.file)], line: span.line });
    }

    fn fact(&self, slot: Slot) -> &Fact {
        &self.current_unit().slots[slot.0 as usize]
    }

    fn location(&self) -> Location {
        self.b.location(self.b.loc)
    }

    fn refuse(&self, message: impl Into<String>) -> CompileError {
        CompileError::refused(message, self.location())
    }

    /// For what rustc should have ruled out, or the macro.
    fn unsupported(&self, what: &str) -> Stop {
        self.refuse(format!("{what} is not supported in a kernel")).into()
    }

    fn reachable(&self) -> Flow<()> {
        if self.b.is_reachable() { Ok(()) } else { Err(Stop::Diverged) }
    }

    fn check(&mut self, ok: Value, kind: impl FnOnce() -> FaultKind, details: &[Value]) -> Flow<()> {
        if !self.options.unchecked && self.b.may_fail(ok) {
            let site = FaultSite { kind: kind(), location: self.location() };
            let site = self.b.add_site(site);
            self.b.check(ok, site, details);
        }
        self.reachable()
    }

    /// Faults with `message` unless `ok`.
    fn require(&mut self, ok: Value, message: &'static str) -> Flow<()> {
        self.check(ok, || FaultKind::Panic(message), &[])
    }

    /// The bits of a value that the language requires to be a constant.
    fn known(&self, value: Value, what: &str) -> Flow<u64> {
        self.b.as_bits(value).ok_or_else(|| self.not_constant(what))
    }

    fn not_constant(&self, what: &str) -> Stop {
        let help = "use a `const`, a const generic or a `#[comptime]` parameter; an array's shape is never a constant";
        self.refuse(format!("{what} must be a constant")).help(help).into()
    }
}
