//! Emits *routines*, which are functions that several places in a module share, for x86 with AVX2 or AVX-512.
//!
//! A routine keeps the upper half of the vector registers, so its caller spills little. It takes and returns vectors
//! in registers.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::LLVMCallConv;
use inkwell::module::Linkage;
use inkwell::values::{BasicMetadataValueEnum, FunctionValue, InstructionValue};

use super::llvm::{Llvm, Ty, V, built, instruction, mangled};

const CONVENTION: u32 = LLVMCallConv::LLVMIntelOCLBICallConv as u32;
/// The most vector registers that hold a routine's arguments, or its results.
pub(super) const VECTOR_ARGUMENTS: u32 = 4;

/// What a routine does to the memory that its arguments point at. The values are those of LLVM's attribute `memory`.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Reads = 1,
    Writes = 3,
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
    function.set_linkage(Linkage::Internal);
    function.set_call_conventions(CONVENTION);
    function.add_attribute(AttributeLoc::Function, valued("memory", effect as u64));
    routine.add_attribute(AttributeLoc::Function, "willreturn");
    // With AVX-512 the convention does not keep the frame pointer. LLVM pushes that around a call, which misaligns the stack.
    routine.add_option("stackrealign", "");
    for (number, _) in (0..).zip(function.get_param_iter()).filter(|(_, param)| param.is_pointer_value()) {
        function.add_attribute(AttributeLoc::Param(number), valued("captures", 0));
    }
    for name in ["prefer-vector-width", "target-features"] {
        let inherited = caller.get_string_attribute(AttributeLoc::Function, name);
        inherited.into_iter().for_each(|attribute| function.add_attribute(AttributeLoc::Function, attribute));
    }
}
