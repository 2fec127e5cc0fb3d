//! Keeps masks as wide as their lanes from one basic block to another, on a CPU without mask registers.
//!
//! LLVM packs such a vector of `i1` into narrow lanes wherever it leaves a block, and unpacks it at each use. That
//! costs more than most of what is done under a mask. LLVM's own passes would undo this pass, so it runs last.

use inkwell::IntPredicate;
use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::values::{
    AnyValue, BasicValue, BasicValueEnum, InstructionOpcode, InstructionValue, PhiValue, VectorValue,
};
use rustc_hash::FxHashMap;

use crate::emit::llvm::built;
use crate::instructions;

/// Widens the masks of every function, to lanes that fill `vector_bits` but have at least 32 bits.
pub(crate) fn widen(module: &Module, vector_bits: u32) {
    for function in module.get_functions() {
        let all: Vec<_> = function.get_basic_block_iter().flat_map(|block| block.get_instructions()).collect();
        let builder = module.get_context().create_builder();
        let mut masks = Masks { builder, vector_bits, wide: FxHashMap::default() };
        all.iter().copied().for_each(keep_blend);
        let (phis, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|inner| inner.get_opcode() == InstructionOpcode::Phi);
        let phis: Vec<_> = phis.into_iter().filter_map(|phi| masks.replace_phi(phi)).collect();
        for (old, new) in &phis {
            for (value, block) in old.get_incomings() {
                new.add_incoming(&[(&masks.wide(value.into_vector_value()), block)]);
            }
        }
        phis.into_iter().for_each(|(old, _)| old.as_instruction().erase_from_basic_block());
        others.into_iter().for_each(|user| masks.import_operands(user));
    }
}

/// Keeps a store of a `select` as it is. If the select keeps the old values of idle lanes, LLVM would make a masked store
/// of it, which takes AMD's cores ten times as long. It leaves a volatile store alone.
fn keep_blend(store: InstructionValue) {
    if store.get_opcode() == InstructionOpcode::Store
        && let BasicValueEnum::VectorValue(value) = instructions::operand(store, 0)
        && value.as_instruction().is_some_and(|made| made.get_opcode() == InstructionOpcode::Select)
    {
        store.set_volatile(true).expect("it is a store");
    }
}

struct Masks<'c> {
    builder: Builder<'c>,
    vector_bits: u32,
    wide: FxHashMap<VectorValue<'c>, VectorValue<'c>>,
}

fn as_mask(value: BasicValueEnum<'_>) -> Option<VectorValue<'_>> {
    let BasicValueEnum::VectorValue(vector) = value else { return None };
    let lane = vector.get_type().get_element_type();
    (lane.is_int_type() && lane.into_int_type().get_bit_width() == 1).then_some(vector)
}

fn is_logic(instruction: InstructionValue) -> bool {
    matches!(instruction.get_opcode(), InstructionOpcode::And | InstructionOpcode::Or | InstructionOpcode::Xor)
}

impl<'c> Masks<'c> {
    fn extend(&self, mask: VectorValue<'c>) -> VectorValue<'c> {
        let context = mask.get_type().get_context();
        let lanes = mask.get_type().get_size();
        let lane = if 64 * lanes <= self.vector_bits { context.i64_type() } else { context.i32_type() };
        built(self.builder.build_int_s_extend(mask, lane.vec_type(lanes), ""))
    }

    /// Returns the wide form of `mask`, if the mask repeats one condition in every lane.
    fn wide_splat(&self, mask: VectorValue<'c>) -> Option<VectorValue<'c>> {
        let made_by =
            |value: BasicValueEnum<'c>, opcode| value.as_instruction_value().filter(|made| made.get_opcode() == opcode);
        let operand = |made: InstructionValue<'c>, k| made.get_operand(k)?.value();
        let shuffle = made_by(mask.into(), InstructionOpcode::ShuffleVector)?;
        let insertion = made_by(operand(shuffle, 0)?, InstructionOpcode::InsertElement)?;
        // Every other lane of the operands is poison, so there is nothing else to repeat.
        if !(as_mask(operand(insertion, 0)?)?.is_poison() && as_mask(operand(shuffle, 1)?)?.is_poison()) {
            return None;
        }
        let ty = self.extend(mask.get_type().const_zero()).get_type();
        let word = mask.get_type().get_context().i32_type();
        let lane = self.builder.build_int_s_extend(
            operand(insertion, 1)?.into_int_value(),
            ty.get_element_type().into_int_type(),
            "",
        );
        let first = built(self.builder.build_insert_element(ty.get_poison(), built(lane), word.const_zero(), ""));
        Some(built(self.builder.build_shuffle_vector(
            first,
            ty.get_poison(),
            word.vec_type(ty.get_size()).const_zero(),
            "",
        )))
    }

    fn narrow(&self, wide: VectorValue<'c>) -> VectorValue<'c> {
        built(self.builder.build_int_compare(IntPredicate::SLT, wide, wide.get_type().const_zero(), ""))
    }

    /// Returns the wide form of a mask, which is built straight after the mask. `and`, `or` and `xor` are done on wide
    /// forms.
    fn wide(&mut self, mask: VectorValue<'c>) -> VectorValue<'c> {
        if let Some(&wide) = self.wide.get(&mask) {
            return wide;
        }
        let made = mask.as_instruction_value();
        let parts: Vec<_> = made
            .filter(|made| is_logic(*made))
            .iter()
            .flat_map(|made| made.get_operands())
            .flatten()
            .filter_map(|operand| as_mask(operand.value()?))
            .collect();
        let parts: Vec<_> = parts.into_iter().map(|part| self.wide(part)).collect();
        if let Some(next) = made.and_then(InstructionValue::get_next_instruction) {
            self.builder.position_before(&next);
        }
        let wide = match (made, &parts[..]) {
            (Some(made), &[a, b]) => built(self.builder.build_binop(made.get_opcode(), a, b, "")).into_vector_value(),
            _ => self.wide_splat(mask).unwrap_or_else(|| self.extend(mask)),
        };
        *self.wide.entry(mask).or_insert(wide)
    }

    /// Replaces a phi of masks by a wide phi, and returns the old phi and the new. The new phi has yet to get its
    /// operands.
    fn replace_phi(&mut self, phi: InstructionValue<'c>) -> Option<(PhiValue<'c>, PhiValue<'c>)> {
        let old = PhiValue::try_from(phi).ok()?;
        let mask = as_mask(old.as_basic_value())?;
        self.builder.position_before(&phi);
        let new = built(self.builder.build_phi(self.extend(mask.get_type().const_zero()).get_type(), ""));
        let first = phi.get_parent()?.get_instructions().find(|inner| inner.get_opcode() != InstructionOpcode::Phi)?;
        self.builder.position_before(&first);
        let narrow = self.narrow(new.as_basic_value().into_vector_value());
        mask.replace_all_uses_with(narrow);
        self.wide.insert(narrow, new.as_basic_value().into_vector_value());
        Some((old, new))
    }

    /// Makes `user` take each mask that comes from another block, or from logic, by way of the mask's wide form.
    fn import_operands(&mut self, user: InstructionValue<'c>) {
        // A logic instruction is left alone, because its own users will take its wide form.
        if is_logic(user) {
            return;
        }
        for (number, operand) in (0..).zip(user.get_operands().collect::<Vec<_>>()) {
            let is_foreign = |mask: &VectorValue| {
                mask.as_instruction_value().is_some_and(|made| is_logic(made) || made.get_parent() != user.get_parent())
            };
            if let Some(mask) = operand.and_then(|operand| as_mask(operand.value()?)).filter(is_foreign) {
                let wide = self.wide(mask);
                self.builder.position_before(&user);
                user.set_operand(number, self.narrow(wide));
            }
        }
    }
}
