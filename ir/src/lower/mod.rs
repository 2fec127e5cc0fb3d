//! Lowering turns a kernel's syntax tree into IR that is specialised on the kernel's constants.
//!
//! It works like an interpreter that emits code for whatever it cannot compute yet, which is called partial evaluation.
//! It inlines every call, takes only the live arm of a branch on a constant, and splits tuples, structs and short
//! arrays into scalars. For example, if `scale` is a `#[comptime]` parameter whose value is 2, then
//!
//! ```text
//! let pair = (x[i], scale);
//! x[i] = if pair.1 > 1 { times(pair.0, pair.1) } else { 0 };
//! ```
//!
//! becomes a load, a multiplication by 2 and a store, with their bounds check. The tuple, the branch and the call are
//! gone.
//!
//! An immutable variable stands for its value, which is how constants pass through `let`s and calls. A mutable variable
//! is a local buffer, which a later pass turns into SSA values. Lowering infers no types: rustc has typed the leaves of
//! the tree, and every other type follows from its operands.
//!
//! Start with `value.rs`, which defines what an expression evaluates to, and `expr.rs`, which dispatches on its form.
//! The other files each add the methods for one topic to `Lowerer`:
//!
//! | Topic | Files |
//! |---|---|
//! | Places and memory | `place`, `index`, `view`, `memory`, `cell`, `referent`, `argument`, `field` |
//! | Control flow | `control`, `loops`, `matching`, `pattern` |
//! | Iterators | `range`, `iter`, `stream` |
//! | Calls | `call`, `recursion`, `closure`, `coercion`, `fast_math` |
//! | Operators and types | `overload`, `operator`, `compare`, `record` |
//! | Built-ins | `builtin`, `method`, `int`, `float`, `slice`, `message`, `derivative` |
//! | Parallel loops | `parallel`, `collective`, `uniform` |

mod argument;
mod builtin;
mod call;
mod cell;
mod closure;
mod coercion;
mod collective;
mod compare;
mod control;
mod derivative;
mod expr;
mod fast_math;
mod field;
mod float;
mod index;
mod int;
mod iter;
mod loops;
mod matching;
mod maths;
mod memory;
mod message;
mod method;
mod operator;
mod overload;
mod parallel;
mod pattern;
mod place;
mod range;
mod record;
mod recursion;
mod referent;
mod slice;
mod stream;
mod uniform;
mod value;
mod view;

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::{Function, SlotIndex, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use self::cell::Cells;
use self::control::Target;
use self::derivative::Levels;
use self::field::Fields;
use self::maths::{Lowering, Specialisation};
use self::parallel::ParallelState;
use self::value::{Place, Val};
use crate::builder::Builder;
use crate::source::{Argument, Describe, Fact};
use crate::{
    Buffer, Changes, CompileError, Const, FaultKind, FaultSite, LaunchParam, Loc, Location, Module, ParallelLoop,
    Region, Scalar, Value,
};

/// The fewest iterations of an unrolled loop that may be rerolled, and the most checks in one of them.
const LONG_UNROLL: u64 = 64;

/// The settings that a kernel is lowered with. They come from its attribute and from the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Floats may be fused, reassociated and approximated.
    pub fast_math: bool,
    /// Nothing is checked, and the caller vouches that nothing would fault.
    pub unchecked: bool,
    /// Integer overflow is a fault, as in a debug build. Only the checking device asks for it.
    pub overflow_checks: bool,
    /// Sums of floats must repeat although their updates come in any order. Only a GPU asks for it.
    pub exact_sums: bool,
    /// The device is a GPU, or checks kernels as a GPU would run them.
    pub is_gpu: bool,
    /// The whole kernel is to be differentiated, so its code keeps the markers of [`autodiff`](crate::autodiff).
    pub is_differentiated: bool,
    /// The width of the device's subgroups.
    pub subgroup: u32,
}

impl Options {
    /// Returns the words of scratch in which a block of `dim` threads combines one scalar. Each subgroup of a GPU needs one. That
    /// is counted as one for every 32 threads unless the subgroups are narrower, so most devices agree on it.
    pub(crate) fn scratch_words(&self, dim: u64) -> u64 {
        dim.div_ceil(if self.is_gpu { self.subgroup.min(32).into() } else { 32 })
    }
}

/// A kernel as lowering leaves it.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernel's name.
    pub name: String,
    /// Where its name stands.
    pub location: Location,
    /// The options that it was lowered with.
    pub options: Options,
    /// The values, buffers and fault sites that its code refers to.
    pub module: Module,
    /// Its code.
    pub body: Region,
    /// Its parallel loops, in order.
    pub loops: Vec<Arc<ParallelLoop>>,
    /// The first launch parameter that its arguments do not use.
    pub first_free: LaunchParam,
    /// The values of the host's that it may change, if there are any.
    pub changes: Option<Arc<Changes>>,
}

impl Lowered {
    /// Returns the kernel as it would be without [`Options::exact_sums`].
    #[must_use]
    pub fn with_usual_sums(mut self) -> Self {
        let reset = |info: &mut Arc<ParallelLoop>| Arc::make_mut(info).sums = crate::Sums::Usual;
        self.options.exact_sums = false;
        self.loops.iter_mut().for_each(reset);
        self.body.walk_mut(&mut |stmt| {
            if let crate::Op::Parallel(info) = &mut stmt.op {
                reset(info);
            }
        });
        self
    }

    /// Returns the line of each access, in the order of [`Loc::access`].
    pub fn access_locations(&self) -> Vec<Location> {
        let mut locations = Vec::new();
        self.body.walk(&mut |stmt| locations.extend((stmt.loc.access > 0).then(|| self.module.location(stmt.loc))));
        locations
    }
}

/// The reason why lowering an expression gave no value.
enum Stop {
    /// Control cannot reach the end of the expression, as after a `panic!` or a `continue`.
    Diverged,
    /// The expression always breaks, with this value, out of the target at this position in [`Lowerer::targets`]. No
    /// code has been emitted for the break.
    Jump(usize, Val),
    /// The kernel is refused.
    Error(CompileError),
}

impl From<CompileError> for Stop {
    fn from(error: CompileError) -> Self {
        Self::Error(error)
    }
}

/// The result of lowering something that control may not get past.
type Flow<T> = Result<T, Stop>;

/// One instantiation of a kernel or a `#[func]`: its decoded tree, with what rustc inferred about it.
struct Unit {
    function: Function,
    /// The Rust module that holds the function, which decides the private fields that it can see.
    module: &'static str,
    /// The fact that each slot of the tree stands for.
    slots: Vec<Fact>,
    /// The IR's number for each of the function's source files.
    files: Vec<u32>,
}

/// A call that is being inlined.
struct Activation {
    unit: Rc<Unit>,
    /// The place of each of the function's variables, once it is bound.
    variables: Vec<Option<Place>>,
    /// The arguments of a function, by which a recursive call can be told from this one. A closure keeps none.
    args: Vec<Val>,
    /// The number of the closure that is running, or `None` if the function's own body is running.
    closure: Option<usize>,
    /// The line to report in place of the function's own lines, as for a `#[track_caller]` function.
    caller: Option<Loc>,
}

/// The state of lowering one kernel.
struct Lowerer<'m> {
    b: Builder<'m>,
    options: Options,
    /// The functions that have been decoded, by the address of their [`Describe`].
    units: FxHashMap<usize, Rc<Unit>>,
    /// The maths functions that have been lowered, or `None` for an exact function that has to be inlined.
    specialisations: FxHashMap<Specialisation, Option<Lowering>>,
    /// The calls that are being inlined, outermost first.
    calls: Vec<Activation>,
    /// The labelled expressions around this point, outermost first.
    targets: Vec<Target>,
    /// The files of the library's functions that have been called.
    library_files: FxHashSet<u32>,
    cells: Cells,
    fields: Fields,
    levels: Levels,
    /// The parallel loop that is being lowered.
    parallel: Option<ParallelState>,
    /// Whether a loop around this point is marked `#[serial]`.
    is_serial: bool,
    /// The parallel loops that have been lowered so far.
    loops: Vec<Arc<ParallelLoop>>,
    /// The type of a literal that has no slot, and so takes its type from the cast or the pattern around it.
    literal_type: Scalar,
    /// Maps a loop index of a narrow type to the 64-bit value that it was cast from. A cast back to 64 bits gives that
    /// value again, so later passes can see that `a[i as usize]` is contiguous.
    widened: FxHashMap<Value, Value>,
    /// The buffer of each constant array, so that equal arrays share one buffer.
    tables: FxHashMap<Arc<[Const]>, Buffer>,
    /// The user's name for the value whose `impl` of `Index` is being inlined. A fault uses it in place of `self`.
    indexed: Option<String>,
    /// The number of expressions that have been lowered, which is limited.
    expressions: usize,
    /// The number of iterations that `#[unroll]` has unrolled, which is limited.
    unrolled: u64,
}

/// Lowers a kernel, specialised on `arguments`.
///
/// # Errors
/// Returns an error if the kernel is refused.
pub fn lower(kernel: Describe, arguments: &[Argument], options: Options) -> Result<Lowered, CompileError> {
    lower_with(kernel, arguments, options, Fields::default())
}

fn lower_with(
    kernel: Describe,
    arguments: &[Argument],
    options: Options,
    fields: Fields,
) -> Result<Lowered, CompileError> {
    let mut module = Module::default();
    let mut lowerer = Lowerer {
        b: Builder::new(&mut module, Loc::default()),
        options,
        units: FxHashMap::default(),
        specialisations: FxHashMap::default(),
        calls: Vec::new(),
        library_files: FxHashSet::default(),
        targets: Vec::new(),
        cells: Cells::default(),
        fields,
        levels: Levels::new(options.is_differentiated),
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
    let mut next = LaunchParam::ARGUMENTS;
    if let Err(Stop::Error(error)) = lowerer.launched(&unit, arguments, &mut next) {
        let is_final = !lowerer.fields.should_change();
        return if is_final { Err(error) } else { lower_with(kernel, arguments, options, Fields::in_memory()) };
    }
    let mut body = lowerer.b.finish();
    lowerer.cells.declare(&mut body);
    let Lowerer { loops, fields, .. } = lowerer;
    crate::autodiff::take_nested(&mut module, &mut body, options)?;
    let span = unit.function.span;
    let location = module.location(Loc::new(unit.files[usize::from(span.file)], span.line));
    let name = unit.function.name.clone();
    let mut lowered = Lowered { name, location, options, module, body, loops, first_free: next, changes: None };
    fields.hand_back(&mut lowered);
    lowered.module.number_accesses(&mut lowered.body);
    Ok(lowered)
}

impl Lowerer<'_> {
    /// Returns the innermost call that is being inlined.
    fn activation(&mut self) -> &mut Activation {
        self.calls.last_mut().expect("lowering is inside a function")
    }

    fn current_unit(&self) -> &Rc<Unit> {
        &self.calls.last().expect("lowering is inside a function").unit
    }

    /// Makes `span` the location of the statements and the errors that follow.
    fn at(&mut self, span: Span) {
        let call = self.activation();
        if !call.unit.is_of_std() && !call.unit.is_of_rules() {
            self.b.loc = call.caller.unwrap_or(Loc::new(call.unit.files[usize::from(span.file)], span.line));
        }
    }

    /// Returns what rustc inferred for a slot of the current function.
    fn fact(&self, slot: SlotIndex) -> &Fact {
        &self.current_unit().slots[slot.0 as usize]
    }

    fn location(&self) -> Location {
        self.b.location(self.b.loc)
    }

    /// Returns an error that refuses the kernel at the current line.
    fn refuse(&self, message: impl Into<String>) -> CompileError {
        CompileError::refused(message, self.location())
    }

    /// Returns the refusal of something that has no more helpful message, usually because rustc or the macros should
    /// already have ruled it out.
    fn unsupported(&self, what: &str) -> Stop {
        self.refuse(format!("{what} is not supported in a kernel")).into()
    }

    /// Returns [`Stop::Diverged`] if control cannot reach this point.
    fn reachable(&self) -> Flow<()> {
        if self.b.is_reachable() { Ok(()) } else { Err(Stop::Diverged) }
    }

    /// Emits a check that faults unless `ok` holds, and records `details` with the fault. An `unchecked` kernel gets no
    /// check.
    fn check(&mut self, ok: Value, kind: impl FnOnce() -> FaultKind, details: &[Value]) -> Flow<()> {
        if !self.options.unchecked && self.b.may_fail(ok) {
            let site = FaultSite { kind: kind(), location: self.location() };
            // The copies of a long unrolled loop share their sites, so that `reroll` finds them alike.
            let recent = if self.unrolled >= LONG_UNROLL { LONG_UNROLL as usize } else { 0 };
            let like = self.b.sites.iter().enumerate().rev().take(recent).find(|known| known.1.is_like(&site));
            let site = like.map(|(number, _)| crate::Site(number as u32)).unwrap_or_else(|| self.b.add_site(site));
            self.b.check(ok, site, details);
        }
        self.reachable()
    }

    /// Emits a check that faults with `message` unless `ok` holds.
    fn require(&mut self, ok: Value, message: &'static str) -> Flow<()> {
        self.check(ok, || FaultKind::Panic(message), &[])
    }

    /// Returns the bits of a value that the language requires to be a constant. Otherwise it refuses the kernel, and
    /// calls the value `what`.
    fn known(&self, value: Value, what: &str) -> Flow<u64> {
        self.b.as_bits(value).ok_or_else(|| self.not_constant(what))
    }

    fn not_constant(&self, what: &str) -> Stop {
        let help = "use a `const`, a const generic or a `#[comptime]` parameter; an array's shape is never a constant";
        self.refuse(format!("{what} must be a constant")).help(help).into()
    }
}
