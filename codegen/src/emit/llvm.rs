//! A thin layer over inkwell's builder, in which an operation takes scalars and vectors alike.

use std::cell::RefCell;
use std::ffi::CStr;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp, core, debuginfo};
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicMetadataTypeEnum, BasicType, BasicTypeEnum, VectorType};
use inkwell::values::{
    ArrayValue, AsValueRef, BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, InstructionOpcode,
    InstructionValue, PointerValue,
};
use inkwell::{AddressSpace, FloatPredicate, IntPredicate};
use quadrille_ir::{Const, Scalar};

use crate::instructions;

pub(crate) type V<'c> = BasicValueEnum<'c>;
pub(crate) type Ty<'c> = BasicTypeEnum<'c>;

/// Unwraps a result of inkwell's builder, which fails only if it has no position or is given the wrong kind of operand.
pub(crate) fn built<T>(result: Result<T, BuilderError>) -> T {
    result.expect("the builder is positioned, and the IR is verified")
}

/// One function that is being built.
pub(crate) struct Llvm<'c, 'm> {
    pub context: &'c Context,
    pub module: &'m Module<'c>,
    pub builder: Builder<'c>,
    pub function: FunctionValue<'c>,
    /// Holds the allocas and the addresses of buffers, and then jumps to the body.
    entry: BasicBlock<'c>,
    scratch: RefCell<Vec<(Ty<'c>, PointerValue<'c>)>>,
}

impl<'c, 'm> Llvm<'c, 'm> {
    pub fn new(
        context: &'c Context,
        module: &'m Module<'c>,
        name: &str,
        params: &[Ty<'c>],
        result: Option<Ty<'c>>,
    ) -> Self {
        let function = declare(context, module, name, params, result);
        let this = Self {
            context,
            module,
            builder: context.create_builder(),
            function,
            entry: context.append_basic_block(function, ""),
            scratch: RefCell::default(),
        };
        this.add_attribute(AttributeLoc::Function, "nounwind");
        let body = this.block();
        this.position(this.entry);
        this.jump(body);
        this.position(body);
        this
    }

    pub fn add_attribute(&self, place: AttributeLoc, name: &str) {
        self.function
            .add_attribute(place, self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0));
    }

    pub fn add_option(&self, name: &str, value: &str) {
        self.function.add_attribute(AttributeLoc::Function, self.context.create_string_attribute(name, value));
    }

    pub fn param(&self, number: usize) -> V<'c> {
        self.function.get_nth_param(number as u32).expect("the function has that parameter")
    }

    /// Runs `build` in the entry block, so that its result is visible everywhere.
    pub fn at_entry<T>(&self, build: impl FnOnce() -> T) -> T {
        let current = self.builder.get_insert_block().expect("the builder is positioned");
        self.builder.position_before(&self.entry.get_terminator().expect("the entry jumps to the body"));
        let result = build();
        self.position(current);
        result
    }

    pub fn ty(&self, ty: Scalar, lanes: u32) -> Ty<'c> {
        let scalar = match ty {
            Scalar::Bool => self.context.bool_type().into(),
            Scalar::F32 => self.context.f32_type().into(),
            Scalar::F64 => self.context.f64_type().into(),
            Scalar::I8 | Scalar::U8 => self.context.i8_type().into(),
            Scalar::I16 | Scalar::U16 | Scalar::F16 => self.context.i16_type().into(),
            Scalar::I32 | Scalar::U32 => self.context.i32_type().into(),
            Scalar::I64 | Scalar::U64 => self.context.i64_type().into(),
        };
        if lanes == 1 { scalar } else { vector_of(scalar, lanes).into() }
    }

    pub fn array(&self, ty: Scalar, len: u32) -> Ty<'c> {
        self.ty(ty, 1).array_type(len).into()
    }

    pub fn lanes(&self, value: V<'c>) -> u32 {
        if let V::VectorValue(vector) = value { vector.get_type().get_size() } else { 1 }
    }

    /// Returns the type `ty` with as many lanes as `value`.
    pub fn ty_like(&self, ty: Scalar, value: V<'c>) -> Ty<'c> {
        self.ty(ty, self.lanes(value))
    }

    pub fn constant(&self, constant: Const, lanes: u32) -> V<'c> {
        let scalar: V = match self.ty(constant.ty(), 1) {
            Ty::IntType(ty) => ty.const_int(constant.bits(), false).into(),
            // Going through an integer keeps the bits of a NaN.
            ty => self.bitcast(self.constant(Const::from_bits(constant.ty().unsigned(), constant.bits()), 1), ty),
        };
        if lanes == 1 { scalar } else { VectorType::const_vector(&vec![scalar; lanes as usize]).into() }
    }

    pub fn int(&self, ty: Scalar, value: impl Into<i128>) -> V<'c> {
        self.constant(Const::int(ty, value.into()), 1)
    }

    /// Returns a constant with as many lanes as `like`.
    pub fn int_like(&self, ty: Scalar, value: i128, like: V<'c>) -> V<'c> {
        self.constant(Const::int(ty, value), self.lanes(like))
    }

    /// Returns a constant vector of `items`.
    pub fn sequence(&self, ty: Scalar, items: impl Iterator<Item = i64>) -> V<'c> {
        VectorType::const_vector(&items.map(|item| self.int(ty, item)).collect::<Vec<_>>()).into()
    }

    pub fn binary(&self, op: InstructionOpcode, a: V<'c>, b: V<'c>) -> V<'c> {
        built(self.builder.build_binop(op, a, b, ""))
    }

    pub fn and(&self, a: V<'c>, b: V<'c>) -> V<'c> {
        self.binary(InstructionOpcode::And, a, b)
    }

    pub fn not(&self, a: V<'c>) -> V<'c> {
        self.binary(InstructionOpcode::Xor, a, self.int_like(Scalar::Bool, 1, a))
    }

    pub fn cast(&self, op: InstructionOpcode, value: V<'c>, to: Ty<'c>) -> V<'c> {
        if value.get_type() == to { value } else { built(self.builder.build_cast(op, value, to, "")) }
    }

    pub fn bitcast(&self, value: V<'c>, to: Ty<'c>) -> V<'c> {
        self.cast(InstructionOpcode::BitCast, value, to)
    }

    pub fn icmp(&self, op: IntPredicate, a: V<'c>, b: V<'c>) -> V<'c> {
        match a {
            V::VectorValue(a) => built(self.builder.build_int_compare(op, a, b.into_vector_value(), "")).into(),
            _ => built(self.builder.build_int_compare(op, a.into_int_value(), b.into_int_value(), "")).into(),
        }
    }

    pub fn fcmp(&self, op: FloatPredicate, a: V<'c>, b: V<'c>) -> V<'c> {
        match a {
            V::VectorValue(a) => built(self.builder.build_float_compare(op, a, b.into_vector_value(), "")).into(),
            _ => built(self.builder.build_float_compare(op, a.into_float_value(), b.into_float_value(), "")).into(),
        }
    }

    pub fn fneg(&self, a: V<'c>) -> V<'c> {
        match a {
            V::VectorValue(a) => built(self.builder.build_float_neg(a, "")).into(),
            _ => built(self.builder.build_float_neg(a.into_float_value(), "")).into(),
        }
    }

    pub fn select(&self, condition: V<'c>, a: V<'c>, b: V<'c>) -> V<'c> {
        built(match condition {
            V::VectorValue(condition) => self.builder.build_select(condition, a, b, ""),
            _ => self.builder.build_select(condition.into_int_value(), a, b, ""),
        })
    }

    pub fn extract(&self, vector: V<'c>, lane: V<'c>) -> V<'c> {
        built(self.builder.build_extract_element(vector.into_vector_value(), lane.into_int_value(), ""))
    }

    pub fn insert(&self, vector: V<'c>, item: V<'c>, lane: V<'c>) -> V<'c> {
        built(self.builder.build_insert_element(vector.into_vector_value(), item, lane.into_int_value(), "")).into()
    }

    pub fn shuffle(&self, vector: V<'c>, lanes: impl Iterator<Item = i64>) -> V<'c> {
        self.shuffle_two(vector, vector.into_vector_value().get_type().get_poison().into(), lanes)
    }

    /// Picks lanes from two vectors. The numbers in `lanes` count through the first vector, and then the second.
    pub fn shuffle_two(&self, first: V<'c>, second: V<'c>, lanes: impl Iterator<Item = i64>) -> V<'c> {
        let [first, second, lanes] = [first, second, self.sequence(Scalar::I32, lanes)].map(V::into_vector_value);
        built(self.builder.build_shuffle_vector(first, second, lanes, "")).into()
    }

    /// Returns `vector` cut or padded to `len` lanes. The lanes that it gains must not be used.
    pub fn resize(&self, vector: V<'c>, len: u32) -> V<'c> {
        let own = self.lanes(vector);
        if own == len { vector } else { self.shuffle(vector, (0..len).map(|lane| lane.min(own).into())) }
    }

    /// Concatenates vectors that all have the same length.
    pub fn join(&self, vectors: &[V<'c>]) -> V<'c> {
        if let [only] = vectors {
            return *only;
        }
        let (first, second) = vectors.split_at(vectors.len().div_ceil(2));
        let first = self.join(first);
        let second = self.join(second);
        let len = self.lanes(first) + self.lanes(second);
        self.shuffle_two(first, self.resize(second, self.lanes(first)), 0..len.into())
    }

    pub fn vector_of(&self, items: impl Iterator<Item = V<'c>>) -> V<'c> {
        let items: Vec<V> = items.collect();
        let empty = vector_of(items[0].get_type(), items.len() as u32).get_poison().into();
        (0u32..).zip(items).fold(empty, |vector, (lane, item)| self.insert(vector, item, self.int(Scalar::U32, lane)))
    }

    pub fn splat(&self, scalar: V<'c>, lanes: u32) -> V<'c> {
        let first =
            self.insert(vector_of(scalar.get_type(), lanes).get_poison().into(), scalar, self.int(Scalar::I32, 0));
        self.shuffle(first, (0..lanes).map(|_| 0))
    }

    /// Returns the lanes of a mask as the low bits of a `u32`.
    pub fn mask_bits(&self, mask: V<'c>) -> V<'c> {
        let width = self.lanes(mask).try_into().ok().and_then(|lanes| self.context.custom_width_int_type(lanes).ok());
        let bits = self.bitcast(mask, width.expect("a vector has a few lanes").into());
        self.cast(InstructionOpcode::ZExt, bits, self.ty(Scalar::U32, 1))
    }

    pub fn any(&self, mask: V<'c>) -> V<'c> {
        self.icmp(IntPredicate::NE, self.mask_bits(mask), self.int(Scalar::U32, 0))
    }

    pub fn all(&self, mask: V<'c>) -> V<'c> {
        self.icmp(IntPredicate::EQ, self.mask_bits(mask), self.int(Scalar::U32, (1u64 << self.lanes(mask)) - 1))
    }

    /// Calls a function, declaring it if need be. `overloads` complete the name of an intrinsic.
    pub fn call(&self, name: &str, overloads: &[Ty<'c>], args: &[V<'c>], result: Option<Ty<'c>>) -> Option<V<'c>> {
        let name = overloads.iter().fold(name.to_owned(), |name, &ty| format!("{name}.{}", mangled(ty)));
        let params: Vec<Ty> = args.iter().map(V::get_type).collect();
        let callee = self
            .module
            .get_function(&name)
            .unwrap_or_else(|| declare(self.context, self.module, &name, &params, result));
        let args: Vec<BasicMetadataValueEnum> = args.iter().map(|&arg| arg.into()).collect();
        built(self.builder.build_call(callee, &args, "")).try_as_basic_value().basic()
    }

    /// Does what [`Llvm::call`] does, for a function that has a result.
    pub fn call_for(&self, name: &str, overloads: &[Ty<'c>], args: &[V<'c>], result: Ty<'c>) -> V<'c> {
        self.call(name, overloads, args, Some(result)).expect("the function has a result")
    }

    /// Calls an intrinsic that is overloaded on, and gives, the type of its first operand.
    pub fn intrinsic(&self, name: &str, args: &[V<'c>]) -> V<'c> {
        self.call_for(&format!("llvm.{name}"), &[args[0].get_type()], args, args[0].get_type())
    }

    pub fn arithmetic_fence(&self, value: V<'c>) -> V<'c> {
        self.intrinsic("arithmetic.fence", &[value])
    }

    /// Passes a value through empty assembly, in a register of the kind that `constraint` names.
    pub fn through_register(&self, value: V<'c>, constraint: &str) -> V<'c> {
        instructions::pure_assembly(self.module, &self.builder, "", &format!("={constraint},0"), &[value])
    }

    /// Emits assembly that has effects and no result. LLVM does not merge it with the same assembly in another block.
    pub fn assembly(&self, text: &str, constraints: &str, operands: &[V<'c>]) {
        let types: Vec<_> = operands.iter().map(|operand| operand.get_type().into()).collect();
        let ty = self.context.void_type().fn_type(&types, false);
        let code = self.context.create_inline_asm(ty, text.into(), constraints.into(), true, false, None, false);
        let operands: Vec<_> = operands.iter().map(|&operand| operand.into()).collect();
        let call = built(self.builder.build_indirect_call(ty, code, &operands, ""));
        let stays = self.context.create_enum_attribute(Attribute::get_named_enum_kind_id("nomerge"), 0);
        call.add_attribute(AttributeLoc::Function, stays);
    }

    /// Pins down a value that a race or missing initialisation could leave undefined.
    pub fn freeze(&self, value: V<'c>) -> V<'c> {
        // SAFETY: the builder is positioned, and the result has the operand's basic type.
        unsafe { V::new(core::LLVMBuildFreeze(self.builder.as_mut_ptr(), value.as_value_ref(), c"".as_ptr())) }
    }

    pub fn pointer(&self, space: u16) -> Ty<'c> {
        self.context.ptr_type(AddressSpace::from(space)).into()
    }

    pub fn alloca(&self, ty: Ty<'c>) -> PointerValue<'c> {
        self.at_entry(|| built(self.builder.build_alloca(ty, "")))
    }

    /// Returns the address of a constant array in the address space `space`. Its items have the bits of those in `table`.
    pub fn table(&self, ty: Scalar, table: &[Const], space: u16) -> PointerValue<'c> {
        let mut items: Vec<V> = table.iter().map(|item| self.constant(Const::from_bits(ty, item.bits()), 1)).collect();
        // LLVM may read the last few items with a load that is wider than they are.
        items.resize(items.len().next_multiple_of(32 / ty.bytes() as usize), self.constant(Const::from_bits(ty, 0), 1));
        // SAFETY: every item is a constant of the element type.
        let array = unsafe { ArrayValue::new_const_array(&self.ty(ty, 1), &items) };
        let global = self.module.add_global(self.ty(ty, 1).array_type(items.len() as u32), Some(space.into()), "table");
        global.set_initializer(&array);
        global.set_constant(true);
        global.set_linkage(Linkage::Private);
        global.as_pointer_value()
    }

    /// Returns the function's one place on the stack for a short-lived value of `ty`.
    pub fn scratch(&self, ty: Ty<'c>) -> PointerValue<'c> {
        let mut all = self.scratch.borrow_mut();
        all.iter().find(|own| own.0 == ty).map(|own| own.1).unwrap_or_else(|| all.push_mut((ty, self.alloca(ty))).1)
    }

    /// Returns the address that is `count` values of `ty` after `base`.
    pub fn offset(&self, base: PointerValue<'c>, ty: Ty<'c>, count: V<'c>) -> PointerValue<'c> {
        // SAFETY: one integer index suits any type, and this only builds an instruction.
        built(unsafe { self.builder.build_gep(ty, base, &[count.into_int_value()], "") })
    }

    pub fn byte_offset(&self, base: PointerValue<'c>, bytes: u64) -> PointerValue<'c> {
        self.offset(base, self.ty(Scalar::U8, 1), self.int(Scalar::U64, bytes))
    }

    pub fn load(&self, ty: Ty<'c>, address: PointerValue<'c>) -> V<'c> {
        built(self.builder.build_load(ty, address, ""))
    }

    pub fn store(&self, address: PointerValue<'c>, value: V<'c>) -> InstructionValue<'c> {
        built(self.builder.build_store(address, value))
    }

    /// Emits a relaxed read-modify-write. inkwell's own method takes only integers.
    pub fn atomic_rmw(&self, op: LLVMAtomicRMWBinOp, address: PointerValue<'c>, value: V<'c>) -> V<'c> {
        let builder = self.builder.as_mut_ptr();
        let relaxed = LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic;
        // SAFETY: the builder is positioned, and the result has the operand's basic type.
        unsafe {
            V::new(core::LLVMBuildAtomicRMW(builder, op, address.as_value_ref(), value.as_value_ref(), relaxed, 0))
        }
    }

    /// Limits an atomic instruction or a fence to the threads of a named scope.
    pub fn set_scope(&self, instruction: InstructionValue<'c>, scope: &CStr) {
        // SAFETY: the name has the given length, and callers pass only atomic instructions.
        unsafe {
            let id = core::LLVMGetSyncScopeID(self.context.raw(), scope.as_ptr(), scope.count_bytes());
            core::LLVMSetAtomicSyncScopeID(instruction.as_value_ref(), id);
        }
    }

    pub fn set_metadata(&self, instruction: InstructionValue<'c>, kind: &str, items: &[BasicMetadataValueEnum<'c>]) {
        let set = instruction.set_metadata(self.context.metadata_node(items), self.context.get_kind_id(kind));
        set.expect("the metadata is a node");
    }

    pub fn block(&self) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, "")
    }

    pub fn position(&self, block: BasicBlock<'c>) {
        self.builder.position_at_end(block);
    }

    /// Tells LLVM how many copies to make of the body of the loop whose jump back to its head has just been emitted.
    pub fn unroll(&self, copies: u32) {
        let jump = self.builder.get_insert_block().and_then(|block| block.get_terminator()).expect("a loop jumps back");
        let name = |text: &str| self.context.metadata_string(text).into();
        let hint = match copies {
            1 => self.context.metadata_node(&[name("llvm.loop.unroll.disable")]),
            _ => self.context.metadata_node(&[name("llvm.loop.unroll.count"), self.int(Scalar::U32, copies).into()]),
        };
        let context = self.context.raw();
        // SAFETY: all the nodes belong to this context. LLVM wants a loop's node to begin with itself, so a temporary
        // node stands there until the node exists, and is freed when it is replaced.
        unsafe {
            let itself = debuginfo::LLVMTemporaryMDNode(context, std::ptr::null_mut(), 0);
            let mut items = [itself, core::LLVMValueAsMetadata(hint.as_value_ref())];
            let node = core::LLVMMDNodeInContext2(context, items.as_mut_ptr(), items.len());
            debuginfo::LLVMMetadataReplaceAllUsesWith(itself, node);
            let kind = self.context.get_kind_id("llvm.loop");
            core::LLVMSetMetadata(jump.as_value_ref(), kind, core::LLVMMetadataAsValue(context, node));
        }
    }

    pub fn jump(&self, to: BasicBlock<'c>) {
        built(self.builder.build_unconditional_branch(to));
    }

    pub fn branch(&self, condition: V<'c>, then: BasicBlock<'c>, otherwise: BasicBlock<'c>) -> InstructionValue<'c> {
        built(self.builder.build_conditional_branch(condition.into_int_value(), then, otherwise))
    }

    /// Continues in a new block if `condition` holds, and otherwise jumps to `otherwise`.
    pub fn continue_if(&self, condition: V<'c>, otherwise: BasicBlock<'c>) -> InstructionValue<'c> {
        let next = self.block();
        let branch = self.branch(condition, next, otherwise);
        self.position(next);
        branch
    }

    /// Branches on a `condition` that is all but certain to hold, and returns the values that `build` makes in the arm that
    /// is taken.
    pub fn usually(&self, condition: V<'c>, mut build: impl FnMut(bool) -> Vec<V<'c>>) -> Vec<V<'c>> {
        let [likely, unlikely, after] = [self.block(), self.block(), self.block()];
        self.expect(self.branch(condition, likely, unlikely));
        let [(first, first_end), (second, second_end)] = [(likely, true), (unlikely, false)].map(|(arm, holds)| {
            self.position(arm);
            let values = build(holds);
            self.jump(after);
            (values, self.builder.get_insert_block().expect("the builder is positioned"))
        });
        self.position(after);
        let merge = |(first, second): (V<'c>, V<'c>)| {
            let phi = built(self.builder.build_phi(first.get_type(), ""));
            phi.add_incoming(&[(&first, first_end), (&second, second_end)]);
            phi.as_basic_value()
        };
        first.into_iter().zip(second).map(merge).collect()
    }

    /// Marks the first target of a branch as all but certain.
    pub fn expect(&self, branch: InstructionValue<'c>) {
        let weights = [self.int(Scalar::U32, 1 << 20).into(), self.int(Scalar::U32, 1).into()];
        self.set_metadata(
            branch,
            "prof",
            &[self.context.metadata_string("branch_weights").into(), weights[0], weights[1]],
        );
    }
}

pub(crate) fn instruction(value: V<'_>) -> InstructionValue<'_> {
    value.as_instruction_value().expect("a memory access is never folded")
}

fn declare<'c>(
    context: &'c Context,
    module: &Module<'c>,
    name: &str,
    params: &[Ty<'c>],
    result: Option<Ty<'c>>,
) -> FunctionValue<'c> {
    let params: Vec<BasicMetadataTypeEnum> = params.iter().map(|&ty| ty.into()).collect();
    let ty =
        result.map_or_else(|| context.void_type().fn_type(&params, false), |result| result.fn_type(&params, false));
    module.add_function(name, ty, None)
}

fn vector_of(scalar: Ty<'_>, lanes: u32) -> VectorType<'_> {
    match scalar {
        Ty::FloatType(ty) => ty.vec_type(lanes),
        _ => scalar.into_int_type().vec_type(lanes),
    }
}

/// Returns the suffix that stands for `ty` in the name of an overloaded intrinsic.
pub(super) fn mangled(ty: Ty<'_>) -> String {
    match ty {
        Ty::VectorType(vector) => format!("v{}{}", vector.get_size(), mangled(vector.get_element_type())),
        Ty::FloatType(float) => format!("f{}", float.get_bit_width()),
        Ty::IntType(int) => format!("i{}", int.get_bit_width()),
        _ => "p0".to_owned(),
    }
}
