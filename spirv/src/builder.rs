//! Writes the instructions of one SPIR-V module. Types and constants are declared once each, at their first use.
//!
//! Every integer has SPIR-V's unsigned type, since the instruction says how its sign is read. An `f16` is held as its bits. So is
//! an `f64` on a device that lacks them, which can then still be copied.
//!
//! A *narrow* scalar, of 8 or 16 bits, has its own width only in memory. Elsewhere it is a 32-bit word whose other bits are zero,
//! because NVIDIA's driver computes wrongly with narrow types.

use quadrille_ir::{Const, Scalar};
use quadrille_targets::VulkanFeatures;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl, GlslStd450Op,
    LoopControl, MemoryModel, Op, SelectionControl, StorageClass, Word,
};
use rustc_hash::FxHashMap;

use crate::formulas::Routine;

/// A scalar that the module computes, with the type that it has in the IR.
#[derive(Clone, Copy)]
pub(crate) struct V {
    pub id: Word,
    pub ty: Scalar,
}

impl V {
    /// Returns the same bits as another type that SPIR-V does not tell from this one.
    pub fn typed(self, ty: Scalar) -> Self {
        Self { ty, ..self }
    }
}

/// A variable of the current function.
#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pointer: Word,
    ty: Scalar,
}

/// The labels of an `if` that is being written.
pub(crate) struct Selection {
    otherwise: Option<Word>,
    merge: Word,
}

/// The labels of a loop that is being written.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    header: Word,
    /// A jump here starts the next round.
    pub next: Word,
    /// A jump here leaves the loop.
    pub merge: Word,
}

/// The body of a function that is being written, in three parts that follow each other.
#[derive(Default)]
struct Body {
    variables: Vec<Instruction>,
    prologue: Vec<Instruction>,
    code: Vec<Instruction>,
    /// Whether the last block has had its jump.
    has_ended: bool,
}

/// A module that is being written.
pub(crate) struct Builder {
    pub features: VulkanFeatures,
    module: dr::Module,
    last_id: Word,
    /// The types and constants, by their words.
    declared: FxHashMap<Vec<u32>, Word>,
    /// The global variables, which the entry point must list.
    interface: Vec<Word>,
    built_ins: FxHashMap<BuiltIn, Word>,
    glsl: Word,
    /// The function of each routine that has been called and the type of its result, by the type of its first operand.
    pub routines: FxHashMap<(Routine, Scalar), (Word, Scalar)>,
    body: Body,
}

pub(crate) fn is_narrow(ty: Scalar) -> bool {
    matches!(ty.bits(), 8 | 16)
}

fn bare(op: Op, operands: Vec<Operand>) -> Instruction {
    Instruction::new(op, None, None, operands)
}

pub(crate) fn ids(ids: impl IntoIterator<Item = Word>) -> Vec<Operand> {
    ids.into_iter().map(Operand::IdRef).collect()
}

impl Builder {
    pub fn new(features: VulkanFeatures) -> Self {
        let glsl = 1;
        let mut module = dr::Module::new();
        module.ext_inst_imports.push(Instruction::new(
            Op::ExtInstImport,
            None,
            Some(glsl),
            vec!["GLSL.std.450".into()],
        ));
        let model = vec![AddressingModel::PhysicalStorageBuffer64.into(), MemoryModel::Vulkan.into()];
        module.memory_model = Some(bare(Op::MemoryModel, model));
        let mut this = Self {
            features,
            module,
            last_id: glsl,
            declared: FxHashMap::default(),
            routines: FxHashMap::default(),
            interface: Vec::new(),
            built_ins: FxHashMap::default(),
            glsl,
            body: Body::default(),
        };
        for capability in
            [Capability::Shader, Capability::PhysicalStorageBufferAddresses, Capability::VulkanMemoryModel]
        {
            this.require(capability);
        }
        this
    }

    pub fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    pub fn require(&mut self, capability: Capability) {
        if self.module.capabilities.iter().all(|known| known.operands != [capability.into()]) {
            self.module.capabilities.push(bare(Op::Capability, vec![capability.into()]));
        }
    }

    /// Requires a capability that an extension adds.
    pub fn require_from(&mut self, extension: &str, capability: Capability) {
        if self.module.extensions.iter().all(|known| known.operands[0].unwrap_literal_string() != extension) {
            self.module.extensions.push(bare(Op::Extension, vec![extension.into()]));
        }
        self.require(capability);
    }

    /// Declares a type or a constant, unless the module has it.
    pub fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let mut instruction = Instruction::new(op, ty, None, operands);
        let key = instruction.assemble();
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.id();
        instruction.result_id = Some(id);
        self.module.types_global_values.push(instruction);
        self.declared.insert(key, id);
        id
    }

    pub fn decorate(&mut self, target: Word, decoration: Decoration, value: Option<Operand>) {
        let operands = [Operand::IdRef(target), decoration.into()].into_iter().chain(value).collect();
        self.module.annotations.push(bare(Op::Decorate, operands));
    }

    /// Returns whether a value of `ty` is a float in SPIR-V too.
    pub fn is_native_float(&self, ty: Scalar) -> bool {
        ty == Scalar::F32 || (ty == Scalar::F64 && self.features.has_f64)
    }

    /// Returns the type in which a scalar is computed.
    pub fn ty(&mut self, ty: Scalar) -> Word {
        self.stored_type(if is_narrow(ty) { Scalar::U32 } else { ty })
    }

    /// Returns the type that a scalar has in memory.
    pub fn stored_type(&mut self, ty: Scalar) -> Word {
        let capability = match ty.bits() {
            1 => return self.declare(Op::TypeBool, None, Vec::new()),
            8 => Capability::Int8,
            16 => Capability::Int16,
            32 => Capability::Shader,
            _ if self.is_native_float(ty) => Capability::Float64,
            _ => Capability::Int64,
        };
        self.require(capability);
        if self.is_native_float(ty) {
            self.declare(Op::TypeFloat, None, vec![ty.bits().into()])
        } else {
            self.declare(Op::TypeInt, None, vec![ty.bits().into(), 0u32.into()])
        }
    }

    pub fn vector_type(&mut self, item: Scalar, len: u32) -> Word {
        let item = self.stored_type(item);
        self.declare(Op::TypeVector, None, vec![Operand::IdRef(item), len.into()])
    }

    pub fn array_type(&mut self, item: Scalar, len: u64) -> Word {
        let item = self.stored_type(item);
        let len = self.int(Scalar::U32, len.max(1));
        self.declare(Op::TypeArray, None, ids([item, len.id]))
    }

    pub fn pointer_type(&mut self, class: StorageClass, pointee: Word) -> Word {
        self.declare(Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    pub fn constant(&mut self, constant: Const) -> V {
        let ty = constant.ty();
        let bits = constant.bits();
        let (op, operands) = match ty.bits() {
            1 => (if bits == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, Vec::new()),
            64 => (Op::Constant, vec![bits.into()]),
            _ => (Op::Constant, vec![(bits as u32).into()]),
        };
        let own = self.ty(ty);
        V { id: self.declare(op, Some(own), operands), ty }
    }

    /// Returns the `u32` that the runtime gives the specialisation constant `number`.
    pub fn specialised(&mut self, number: u32) -> V {
        let ty = self.ty(Scalar::U32);
        let before = self.last_id;
        let id = self.declare(Op::SpecConstant, Some(ty), vec![number.into()]);
        if id > before {
            self.decorate(id, Decoration::SpecId, Some(number.into()));
        }
        V { id, ty: Scalar::U32 }
    }

    pub fn int(&mut self, ty: Scalar, value: impl Into<i128>) -> V {
        self.constant(Const::int(ty, value.into()))
    }

    /// Declares a variable of the whole module, and returns the pointer to it.
    pub fn global(&mut self, class: StorageClass, ty: Word) -> Word {
        let pointer = self.pointer_type(class, ty);
        let id = self.id();
        self.module.types_global_values.push(Instruction::new(
            Op::Variable,
            Some(pointer),
            Some(id),
            vec![class.into()],
        ));
        self.interface.push(id);
        id
    }

    /// Returns the pointer to a built-in input of the type `ty`, which a module may declare only once.
    pub fn built_in(&mut self, which: BuiltIn, ty: Word) -> Word {
        if let Some(&variable) = self.built_ins.get(&which) {
            return variable;
        }
        let variable = self.global(StorageClass::Input, ty);
        self.decorate(variable, Decoration::BuiltIn, Some(which.into()));
        self.built_ins.insert(which, variable);
        variable
    }

    /// Declares the push constants as a struct of `len` words, and returns the pointer to that.
    pub fn push_constants(&mut self, len: usize) -> Word {
        let word = self.ty(Scalar::U64);
        let block = self.declare(Op::TypeStruct, None, ids(vec![word; len]));
        self.decorate(block, Decoration::Block, None);
        for member in 0..len as u32 {
            let operands = vec![Operand::IdRef(block), member.into(), Decoration::Offset.into(), (8 * member).into()];
            self.module.annotations.push(bare(Op::MemberDecorate, operands));
        }
        self.global(StorageClass::PushConstant, block)
    }

    /// Declares a variable of the current function, and returns the pointer to it.
    pub fn local(&mut self, ty: Word) -> Word {
        let pointer = self.pointer_type(StorageClass::Function, ty);
        let id = self.id();
        self.body.variables.push(Instruction::new(
            Op::Variable,
            Some(pointer),
            Some(id),
            vec![StorageClass::Function.into()],
        ));
        id
    }

    pub fn variable(&mut self, ty: Scalar) -> Variable {
        let own = self.ty(ty);
        Variable { pointer: self.local(own), ty }
    }

    pub fn get(&mut self, variable: Variable) -> V {
        self.value(Op::Load, variable.ty, ids([variable.pointer]))
    }

    pub fn set(&mut self, variable: Variable, value: V) {
        self.effect(Op::Store, ids([variable.pointer, value.id]));
    }

    /// Writes an instruction that has no result.
    pub fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.body.code.push(bare(op, operands));
    }

    /// Writes an instruction whose result has the SPIR-V type `ty`.
    pub fn result(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.body.code.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    /// Writes an instruction whose result is a scalar.
    pub fn value(&mut self, op: Op, ty: Scalar, operands: Vec<Operand>) -> V {
        let own = self.ty(ty);
        V { id: self.result(op, own, operands), ty }
    }

    /// Writes an instruction whose operands are scalars too.
    pub fn op(&mut self, op: Op, ty: Scalar, args: &[V]) -> V {
        self.value(op, ty, ids(args.iter().map(|arg| arg.id)))
    }

    /// Writes one of GLSL's functions, whose result has the type of its first operand.
    pub fn glsl(&mut self, function: GlslStd450Op, args: &[V]) -> V {
        let name = vec![Operand::IdRef(self.glsl), Operand::LiteralExtInstInteger(function as u32)];
        self.value(Op::ExtInst, args[0].ty, [name, ids(args.iter().map(|arg| arg.id))].concat())
    }

    /// Returns a pointer to the item of an array or a struct.
    pub fn item(&mut self, class: StorageClass, ty: Scalar, whole: Word, index: V) -> Word {
        let item = self.stored_type(ty);
        let pointer = self.pointer_type(class, item);
        self.result(Op::AccessChain, pointer, ids([whole, index.id]))
    }

    /// Writes an instruction whose result is a scalar in its stored type, such as a load.
    pub fn fetch(&mut self, op: Op, ty: Scalar, operands: Vec<Operand>) -> V {
        let stored = self.stored_type(ty);
        let id = self.result(op, stored, operands);
        if is_narrow(ty) { self.value(Op::UConvert, ty, ids([id])) } else { V { id, ty } }
    }

    /// Returns a scalar in its stored type.
    pub fn stored(&mut self, value: V) -> Word {
        let stored = self.stored_type(value.ty);
        if is_narrow(value.ty) { self.result(Op::UConvert, stored, ids([value.id])) } else { value.id }
    }

    /// Writes straight code at the start of the current function, so that its results can be used anywhere.
    pub fn at_entry<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.body.code, &mut self.body.prologue);
        let result = write(self);
        std::mem::swap(&mut self.body.code, &mut self.body.prologue);
        result
    }

    /// Ends the current block with an instruction such as a jump, unless it has ended.
    fn end_block(&mut self, op: Op, operands: Vec<Operand>) {
        if !std::mem::replace(&mut self.body.has_ended, true) {
            self.effect(op, operands);
        }
    }

    pub fn jump(&mut self, label: Word) {
        self.end_block(Op::Branch, ids([label]));
    }

    /// Ends the thread.
    pub fn stop(&mut self) {
        self.end_block(Op::Return, Vec::new());
    }

    pub fn unreachable(&mut self) {
        self.end_block(Op::Unreachable, Vec::new());
    }

    fn begin_block(&mut self, label: Word) {
        self.body.code.push(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.body.has_ended = false;
    }

    /// Starts the arm that runs if `condition` holds.
    pub fn begin_if(&mut self, condition: V, has_else: bool) -> Selection {
        let taken = self.id();
        let merge = self.id();
        let otherwise = has_else.then(|| self.id());
        self.effect(Op::SelectionMerge, vec![Operand::IdRef(merge), SelectionControl::NONE.into()]);
        self.end_block(Op::BranchConditional, ids([condition.id, taken, otherwise.unwrap_or(merge)]));
        self.begin_block(taken);
        Selection { otherwise, merge }
    }

    pub fn begin_else(&mut self, selection: &Selection) {
        self.jump(selection.merge);
        self.begin_block(selection.otherwise.expect("the `if` was begun with an `else`"));
    }

    pub fn end_if(&mut self, selection: Selection) {
        self.jump(selection.merge);
        self.begin_block(selection.merge);
    }

    pub fn when(&mut self, condition: V, write: impl FnOnce(&mut Self)) {
        let selection = self.begin_if(condition, false);
        write(self);
        self.end_if(selection);
    }

    /// Writes an `if` with two arms, and returns the value of the one that runs. `arm` is told which it is to write.
    pub fn choose(&mut self, condition: V, ty: Scalar, mut arm: impl FnMut(&mut Self, bool) -> V) -> V {
        let result = self.variable(ty);
        let selection = self.begin_if(condition, true);
        let first = arm(self, true);
        self.set(result, first);
        self.begin_else(&selection);
        let second = arm(self, false);
        self.set(result, second);
        self.end_if(selection);
        self.get(result)
    }

    pub fn begin_loop(&mut self, control: LoopControl) -> Loop {
        let [header, first, next, merge] = [(); 4].map(|()| self.id());
        self.jump(header);
        self.begin_block(header);
        self.effect(Op::LoopMerge, vec![Operand::IdRef(merge), Operand::IdRef(next), control.into()]);
        self.jump(first);
        self.begin_block(first);
        Loop { header, next, merge }
    }

    /// Ends a loop. If its last block has not ended, it goes on to the next round.
    pub fn end_loop(&mut self, own: Loop) {
        self.jump(own.next);
        self.begin_block(own.next);
        self.jump(own.header);
        self.begin_block(own.merge);
    }

    /// Adds a function to the module, and returns its id. The current function can be in the middle of a block.
    pub fn function(&mut self, params: &[Scalar], write: impl FnOnce(&mut Self, &[V]) -> V) -> (Word, Scalar) {
        let outer = std::mem::take(&mut self.body);
        let params: Vec<V> = params.iter().map(|&ty| V { id: self.id(), ty }).collect();
        let result = write(self, &params);
        self.end_block(Op::ReturnValue, ids([result.id]));
        let ty = self.ty(result.ty);
        let id = self.end_function(ty, &params);
        self.body = outer;
        (id, result.ty)
    }

    fn end_function(&mut self, result: Word, params: &[V]) -> Word {
        let types: Vec<Word> = params.iter().map(|param| self.ty(param.ty)).collect();
        let signature = self.declare(Op::TypeFunction, None, ids([result].into_iter().chain(types.clone())));
        let id = self.id();
        let entry = self.id();
        let Body { variables, prologue, code, .. } = std::mem::take(&mut self.body);
        let declare =
            |(param, ty): (&V, Word)| Instruction::new(Op::FunctionParameter, Some(ty), Some(param.id), Vec::new());
        let operands = vec![FunctionControl::NONE.into(), Operand::IdRef(signature)];
        self.module.functions.push(dr::Function {
            def: Some(Instruction::new(Op::Function, Some(result), Some(id), operands)),
            end: Some(bare(Op::FunctionEnd, Vec::new())),
            parameters: params.iter().zip(types).map(declare).collect(),
            // The labels of the later blocks are among these instructions.
            blocks: vec![dr::Block {
                label: Some(Instruction::new(Op::Label, None, Some(entry), Vec::new())),
                instructions: variables.into_iter().chain(prologue).chain(code).collect(),
            }],
        });
        id
    }

    /// Makes the current function the entry point, for groups of `threads`, and returns the module.
    pub fn finish(mut self, threads: u32) -> dr::Module {
        self.stop();
        let void = self.declare(Op::TypeVoid, None, Vec::new());
        let main = self.end_function(void, &[]);
        let head = vec![ExecutionModel::GLCompute.into(), Operand::IdRef(main), "main".into()];
        self.module.entry_points.push(bare(Op::EntryPoint, [head, ids(self.interface.clone())].concat()));
        self.set_mode(Op::ExecutionMode, main, ExecutionMode::LocalSize, [threads, 1, 1].map(Operand::from).into());
        for float in [Scalar::F32, Scalar::F64] {
            if self.declared.contains_key(&bare(Op::TypeFloat, vec![float.bits().into()]).assemble()) {
                self.make_strict(main, float);
            }
        }
        let mut header = dr::ModuleHeader::new(self.last_id + 1);
        // From version 1.6 on, a driver may choose another subgroup size than the one it reports.
        header.set_version(1, 5);
        self.module.header = Some(header);
        self.module
    }

    /// Asks for IEEE 754's rules for one type of float, as far as the device offers them.
    fn make_strict(&mut self, main: Word, float: Scalar) {
        self.require_from("SPV_KHR_float_controls2", Capability::FloatControls2);
        let no_flags = self.int(Scalar::U32, 0);
        let operands = ids([self.ty(float), no_flags.id]);
        self.set_mode(Op::ExecutionModeId, main, ExecutionMode::FPFastMathDefault, operands);
        let offers = [
            (self.features.sets_rounding, Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE),
            (self.features.keeps_denormals, Capability::DenormPreserve, ExecutionMode::DenormPreserve),
        ];
        for (_, capability, mode) in offers.into_iter().filter(|offer| offer.0) {
            self.require(capability);
            self.set_mode(Op::ExecutionMode, main, mode, vec![float.bits().into()]);
        }
    }

    fn set_mode(&mut self, op: Op, main: Word, mode: ExecutionMode, operands: Vec<Operand>) {
        self.module.execution_modes.push(bare(op, [vec![Operand::IdRef(main), mode.into()], operands].concat()));
    }
}
