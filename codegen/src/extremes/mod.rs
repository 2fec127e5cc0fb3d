//! Builds `min` and `max` of floats from x86's own instructions.
//!
//! The instruction `minss` gives `if a < b { a } else { b }`. Ours must also ignore a NaN in `b`, and put -0 below +0.
//! Each of those rules costs more than the instruction itself, so each is built only where it can matter:
//!
//! - An operand cannot be NaN if it is a constant, a converted integer, or the `min` or `max` of such an operand. So a
//!   chain such as `a.max(b).max(c).max(0.0)` needs no test at all if it starts from its constant.
//! - The sign of a zero cannot matter to a comparison, as in the slab test of a ray against a box.
//!
//! AVX-512 has one instruction for all of that, which [`range`] builds.
//!
//! LLVM 22's own code for `minimumnum` is twice as long, and with AVX-512 it returns a NaN if it knows that the other
//! operand is none. This pass runs once nothing more will be folded or vectorised. It leaves an operation with a constant
//! to LLVM, which selects that in another way that is right and short.

mod range;
pub(crate) mod signalling;

use inkwell::FloatPredicate::{OEQ, OGT, OLT, UNO};
use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::values::{AnyValue, BasicValue, InstructionOpcode, InstructionValue};
use rustc_hash::FxHashSet;

use crate::emit::llvm::{Ty, V, built};
use crate::instructions;

/// The most values that are looked at to prove that one is not NaN.
const PROOF_STEPS: usize = 32;

/// Replaces the `minimumnum`s and `maximumnum`s in `module`, except for a single one with a constant operand.
/// `has_range` says that the CPU has AVX-512.
pub(crate) fn expand(module: &Module, has_range: bool) {
    let mut calls = instructions::of(module);
    calls.retain(|&call| is_min(call).is_some());
    let mut only_compared = FxHashSet::default();
    for &call in calls.iter().rev() {
        let compares =
            |user: InstructionValue| user.get_opcode() == InstructionOpcode::FCmp || only_compared.contains(&user);
        if users(call).all(|user| user.is_some_and(compares)) {
            only_compared.insert(call);
        }
    }

    let builder = module.get_context().create_builder();
    let mut replaced = Vec::new();
    for last in calls.into_iter().filter(|&call| !is_link(call)) {
        let (links, mut operands) = chain(last);
        builder.position_before(&last);
        if has_range && let Some(result) = range::extreme(module, &builder, is_min(last) == Some(true), &operands) {
            replaced.extend(result.as_instruction_value().map(|result| (links, result)));
            continue;
        }
        if links.len() == 1 && operands.iter().any(BasicValue::is_const) {
            continue;
        }
        // A number comes first. Any other constants come last, so that no step has two.
        let number = operands.iter().position(|&operand| is_number(operand, &mut Vec::new()));
        let mut result = operands.remove(number.or(operands.iter().position(|own| !own.is_const())).unwrap_or(0));
        operands.sort_by_key(BasicValue::is_const);
        let rules =
            Rules { is_min: is_min(last) == Some(true), nan: number.is_none(), zeros: !only_compared.contains(&last) };
        for operand in operands {
            result = rules.build(&builder, [operand, result]);
        }
        replaced.extend(result.as_instruction_value().map(|result| (links, result)));
    }
    replaced.iter().for_each(|(links, result)| links[0].replace_all_uses_with(result));
    replaced.into_iter().flat_map(|(links, _)| links).for_each(InstructionValue::erase_from_basic_block);
}

/// Returns whether an instruction is a `min`, or `None` if it is no `max` either.
fn is_min(call: InstructionValue) -> Option<bool> {
    let is_min = instructions::calls(call, "llvm.minimumnum");
    (is_min || instructions::calls(call, "llvm.maximumnum")).then_some(is_min)
}

fn users(made: InstructionValue<'_>) -> impl Iterator<Item = Option<InstructionValue<'_>>> {
    std::iter::successors(made.get_first_use(), |own| own.get_next_use()).map(|own| as_instruction(own.get_user()))
}

/// Returns whether only the next operation of a chain uses the result of `call`.
fn is_link(call: InstructionValue) -> bool {
    let mut users = users(call);
    let (Some(Some(user)), None) = (users.next(), users.next()) else { return false };
    is_min(call).is_some() && is_min(user) == is_min(call) && user.get_parent() == call.get_parent()
}

/// Returns the operations of the chain that ends in `last`, each before those that it uses, and the chain's operands.
fn chain(last: InstructionValue<'_>) -> (Vec<InstructionValue<'_>>, Vec<V<'_>>) {
    let mut links = vec![last];
    let mut operands = Vec::new();
    let mut done = 0;
    while let Some(&link) = links.get(done) {
        done += 1;
        for operand in [0, 1].map(|index| instructions::operand(link, index)) {
            match operand.as_instruction_value().filter(|&made| is_link(made)) {
                Some(made) => links.push(made),
                None => operands.push(operand),
            }
        }
    }
    // The operand that is computed last is then used last.
    operands.reverse();
    (links, operands)
}

/// Returns whether no lane of `value` can be NaN. That is taken for granted of the values that the proof has `seen`, as
/// it is by induction over the iterations of a loop.
fn is_number<'c>(value: V<'c>, seen: &mut Vec<V<'c>>) -> bool {
    let Some(made) = value.as_instruction_value() else {
        return is_constant_number(value);
    };
    if seen.contains(&value) || seen.len() == PROOF_STEPS {
        return seen.contains(&value);
    }
    seen.push(value);
    let mut holds = |index| is_number(instructions::operand(made, index), seen);
    match made.get_opcode() {
        InstructionOpcode::SIToFP | InstructionOpcode::UIToFP => true,
        InstructionOpcode::Phi => (0..made.get_num_operands()).all(holds),
        InstructionOpcode::Select => holds(1) && holds(2),
        // Either operand would do. A failed proof leaves false claims in `seen`, so only the likelier one is tried.
        _ if is_min(made).is_some() => {
            let is_likely = |index: &u32| {
                instructions::operand(made, *index)
                    .as_instruction_value()
                    .is_none_or(|own| own.get_opcode() == InstructionOpcode::Phi)
            };
            holds([1, 0].into_iter().find(is_likely).unwrap_or(0))
        }
        _ => false,
    }
}

/// Returns whether `value` is a constant, of which no lane is NaN.
fn is_constant_number(value: V<'_>) -> bool {
    match value {
        V::FloatValue(scalar) => scalar.get_constant().is_some_and(|(number, _)| !number.is_nan()),
        V::VectorValue(vector) if vector.is_const() => {
            let index = |lane| vector.get_type().get_context().i32_type().const_int(lane, false);
            (0..vector.get_type().get_size().into())
                .all(|lane| is_constant_number(vector.const_extract_element(index(lane))))
        }
        _ => false,
    }
}

/// Returns the instruction that a user of a value is.
fn as_instruction<'c>(user: impl AnyValue<'c>) -> Option<InstructionValue<'c>> {
    V::try_from(user.as_any_value_enum()).ok()?.as_instruction_value()
}

/// What one operation must take care of.
#[derive(Clone, Copy)]
struct Rules {
    is_min: bool,
    /// Whether the second operand can be NaN.
    nan: bool,
    /// Whether the sign of a zero matters.
    zeros: bool,
}

impl Rules {
    fn build<'c>(self, builder: &Builder<'c>, [a, b]: [V<'c>; 2]) -> V<'c> {
        let choose = |order, [x, y]: [V<'c>; 2], chosen: V<'c>, other: V<'c>| {
            built(match x {
                V::VectorValue(x) => {
                    let holds = built(builder.build_float_compare(order, x, y.into_vector_value(), ""));
                    builder.build_select(holds, chosen, other, "")
                }
                _ => {
                    let holds =
                        built(builder.build_float_compare(order, x.into_float_value(), y.into_float_value(), ""));
                    builder.build_select(holds, chosen, other, "")
                }
            })
        };
        let mut result = choose(if self.is_min { OLT } else { OGT }, [a, b], a, b);
        if self.zeros {
            // Equal numbers have the same bits, unless they are zeros.
            let [first, second] = [a, b].map(|operand| built(builder.build_bit_cast(operand, bits_of(operand), "")));
            let op = if self.is_min { InstructionOpcode::Or } else { InstructionOpcode::And };
            let both =
                built(builder.build_bit_cast(built(builder.build_binop(op, first, second, "")), a.get_type(), ""));
            result = choose(OEQ, [a, b], both, result);
        }
        if self.nan {
            result = choose(UNO, [b, b], a, result);
        }
        // NaN is rare, so in scalar code a branch keeps the test out of the way of the result.
        if let (true, V::FloatValue(scalar)) = (self.nan, result)
            && let Some(select) = scalar.as_instruction()
        {
            let context = scalar.get_type().get_context();
            let [seldom, often] = [1, 1 << 20].map(|weight| context.i32_type().const_int(weight, false).into());
            let weights = context.metadata_node(&[context.metadata_string("branch_weights").into(), seldom, often]);
            select.set_metadata(weights, context.get_kind_id("prof")).expect("the weights are a node");
        }
        result
    }
}

/// Returns the integer type that has the shape of a float, or of a vector of floats.
fn bits_of(value: V<'_>) -> Ty<'_> {
    let (lane, lanes) = match value.get_type() {
        Ty::VectorType(vector) => (vector.get_element_type().into_float_type(), Some(vector.get_size())),
        ty => (ty.into_float_type(), None),
    };
    let context = lane.get_context();
    let int = if lane.get_bit_width() == 64 { context.i64_type() } else { context.i32_type() };
    lanes.map_or(int.into(), |lanes| int.vec_type(lanes).into())
}

#[cfg(test)]
mod tests {
    use inkwell::OptimizationLevel;
    use inkwell::context::Context;
    use inkwell::targets::{self, CodeModel, FileType, RelocMode, TargetTriple};
    use quadrille_ir::Scalar;

    use crate::compile::LlvmTarget;
    use crate::emit::llvm::{Llvm, built};
    use crate::host::Host;
    use crate::machine;

    /// Returns the assembly that `cpu` gets for the first lane of `intrinsic(a, n as ty)`.
    fn assembly(cpu: &str, intrinsic: &str, ty: Scalar, lanes: u32) -> String {
        machine::initialize();
        let triple = TargetTriple::create("x86_64-unknown-linux-gnu");
        let machine = targets::Target::from_triple(&triple)
            .unwrap()
            .create_target_machine(&triple, cpu, "", OptimizationLevel::Default, RelocMode::PIC, CodeModel::Default)
            .unwrap();
        let context = Context::create();
        let module = context.create_module("test");
        let types = Llvm::new(&context, &module, "types", &[], None);
        built(types.builder.build_return(None));
        let params = [types.ty(ty, lanes), types.ty(Scalar::I32, lanes)];
        let ll = Llvm::new(&context, &module, "test", &params, Some(types.ty(ty, 1)));
        let converted = ll.cast(inkwell::values::InstructionOpcode::SIToFP, ll.param(1), params[0]);
        let extreme = ll.intrinsic(intrinsic, &[ll.param(0), converted]);
        let first = if lanes == 1 { extreme } else { ll.extract(extreme, ll.int(Scalar::U32, 0)) };
        built(ll.builder.build_return(Some(&first)));
        Host(quadrille_targets::CpuTarget::PORTABLE[3]).optimise(&module, &machine, &[]).unwrap();
        let text = machine.write_to_memory_buffer(&module, FileType::Assembly).unwrap();
        String::from_utf8_lossy(text.as_slice()).into_owned()
    }

    /// LLVM's faulty code sorts its operands with `vfpclass`.
    #[test]
    fn code_for_avx_512_is_our_own() {
        for cpu in ["skylake-avx512", "sapphirerapids", "znver4", "znver5"] {
            for intrinsic in ["minimumnum", "maximumnum"] {
                for (ty, lanes) in [(Scalar::F32, 1), (Scalar::F64, 1), (Scalar::F32, 4), (Scalar::F64, 4)] {
                    let code = assembly(cpu, intrinsic, ty, lanes);
                    assert!(code.contains("vrange") && !code.contains("vfpclass"), "for {cpu}:\n{code}");
                }
            }
        }
    }
}
