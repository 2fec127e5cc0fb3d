//! Emits *routines*, which are functions that several places in a module share, for x86 with AVX2 or AVX-512.
//!
//! A routine keeps the upper half of the vector registers, so its caller spills little. It takes and returns vectors
//! in registers. A kernel's routines are compiled as an object file of their own, side by side with its stages.

use inkwell::GlobalVisibility;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::LLVMCallConv;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetMachine;
use inkwell::values::{BasicMetadataValueEnum, FunctionValue, InstructionValue};
use quadrille_ir::{AccessKind, CompileError, Stmt};
use quadrille_targets::Architecture;

use super::cold;
use super::llvm::{Llvm, Ty, V, built, instruction, mangled};
use crate::compile::run_passes;

const CONVENTION: u32 = LLVMCallConv::LLVMIntelOCLBICallConv as u32;
/// The most vector registers that hold a routine's arguments, or its results.
pub(super) const VECTOR_ARGUMENTS: u32 = 4;
/// The most floats among its results, and the most integers.
const SCALAR_RESULTS: usize = 2;

/// What a routine does to the memory that its arguments point at. The values are those of LLVM's attribute `memory`.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    None = 0,
    Reads = 1,
    Writes = 3,
}

pub(crate) fn exist_on(architecture: Architecture) -> bool {
    matches!(architecture, Architecture::X86(3..))
}

/// Returns whether the code of a statement may call a routine. The statements inside it are not considered.
pub(crate) fn may_call(stmt: &Stmt) -> bool {
    let is_by_lane =
        |kind| matches!(kind, AccessKind::PerLane(_) | AccessKind::Interleaved | AccessKind::LikelyContiguous);
    stmt.attributes.access.is_some_and(|access| is_by_lane(access.full) || is_by_lane(access.masked))
        || stmt.regions.iter().any(cold::is_worth_sharing)
}

/// Removes the stages from a module, and keeps the routines that they call.
pub(crate) fn remove_stages(module: &Module) {
    let is_stage = |function: &FunctionValue| function.count_basic_blocks() > 0 && !is_routine(function);
    // SAFETY: nothing refers to a stage.
    Vec::from_iter(module.get_functions().filter(is_stage)).into_iter().for_each(|stage| unsafe { stage.delete() });
}

/// Leaves only declarations of the routines in a module, as another object file defines them.
pub(crate) fn remove_bodies(module: &Module, machine: &TargetMachine) -> Result<(), CompileError> {
    let routines = Vec::from_iter(module.get_functions().filter(is_routine));
    routines.iter().for_each(|routine| routine.set_linkage(Linkage::AvailableExternally));
    if routines.is_empty() { Ok(()) } else { run_passes(module, machine, "elim-avail-extern") }
}

fn is_routine(function: &FunctionValue) -> bool {
    function.get_call_conventions() == CONVENTION
}

/// Returns whether these scalar arguments and results all travel in registers.
pub(super) fn scalars_fit(args: &[V], results: &[Ty]) -> bool {
    let floats = results.iter().filter(|ty| ty.is_float_type()).count();
    args.len() <= VECTOR_ARGUMENTS as usize && floats <= SCALAR_RESULTS && results.len() - floats <= SCALAR_RESULTS
}

/// Calls the routine that has this `name` and these types, and returns the call and its results. The first call has `body`
/// build the routine, from its parameters.
pub(super) fn call<'c>(
    ll: &Llvm<'c, '_>,
    name: &str,
    effect: Effect,
    args: &[V<'c>],
    results: &[Ty<'c>],
    body: impl FnOnce(&Llvm<'c, '_>, &[V<'c>]) -> Vec<V<'c>>,
) -> (InstructionValue<'c>, Vec<V<'c>>) {
    let params: Vec<Ty> = args.iter().map(V::get_type).collect();
    let name = params.iter().chain(results).fold(name.to_owned(), |name, &ty| format!("{name}.{}", mangled(ty)));
    let routine = ll.module.get_function(&name).unwrap_or_else(|| {
        let result = (!results.is_empty()).then(|| ll.context.struct_type(results, false).into());
        let own = Llvm::new(ll.context, ll.module, &name, &params, result);
        set_attributes(&own, ll.function, effect);
        let values = body(&own, &own.function.get_params());
        built(if values.is_empty() {
            own.builder.build_return(None)
        } else {
            own.builder.build_aggregate_return(&values)
        });
        own.function
    });
    let args: Vec<BasicMetadataValueEnum> = args.iter().map(|&arg| arg.into()).collect();
    let call = built(ll.builder.build_call(routine, &args, ""));
    call.set_call_convention(CONVENTION);
    let whole = call.try_as_basic_value();
    let part = |k| built(ll.builder.build_extract_value(whole.unwrap_basic().into_struct_value(), k, ""));
    let made = whole.basic().map_or_else(|| whole.unwrap_instruction(), instruction);
    (made, (0..results.len() as u32).map(part).collect())
}

fn set_attributes<'c>(routine: &Llvm<'c, '_>, caller: FunctionValue<'c>, effect: Effect) {
    let Llvm { context, function, .. } = *routine;
    let valued = |name, value| context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value);
    function.as_global_value().set_visibility(GlobalVisibility::Hidden);
    function.set_call_conventions(CONVENTION);
    function.add_attribute(AttributeLoc::Function, valued("memory", effect as u64));
    routine.add_attribute(AttributeLoc::Function, "willreturn");
    // With AVX-512 the convention does not keep the frame pointer. LLVM pushes that around a call, which misaligns the stack.
    routine.add_option("stackrealign", "");
    for (number, _) in (0..).zip(function.get_param_iter()).filter(|(_, param)| param.is_pointer_value()) {
        function.add_attribute(AttributeLoc::Param(number), valued("captures", 0));
    }
    for name in ["prefer-vector-width", "tune-cpu"] {
        let inherited = caller.get_string_attribute(AttributeLoc::Function, name);
        inherited.into_iter().for_each(|attribute| function.add_attribute(AttributeLoc::Function, attribute));
    }
}
