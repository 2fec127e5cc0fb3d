//! Passes launch parameters to a GPU stage. They are the parameters of its function, and any that exceed the drivers'
//! limit are *spilled* to memory.
//!
//! A copy from the host could wait for the device, and its source would have to outlive the launch.
//! So what is spilled travels as the parameters of the [`CARRIER`], a kernel that only stores them.

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::PointerValue;
use quadrille_ir::LaunchParam;
use quadrille_ir::backend::Spilled;
use quadrille_targets::{CARRIED_WORDS, CARRIER};

use crate::emit::llvm::{Llvm, Ty, V, built, instruction};
use crate::gpu::{Dialect, GLOBAL};

/// The most bytes of parameters that every driver takes.
const LIMIT: usize = 4096;

/// The launch parameters that a stage uses, in order, with their types.
pub(crate) struct Params<'c> {
    passed: Vec<(LaunchParam, Ty<'c>)>,
    spilled: Vec<(Spilled, Ty<'c>)>,
}

fn size(ty: Ty) -> usize {
    if ty.is_int_type() { ty.into_int_type().get_bit_width() as usize / 8 } else { 8 }
}

/// Returns the offset at which a value of `ty` ends, if it is aligned and placed after `bytes`.
fn after(bytes: usize, ty: Ty) -> usize {
    bytes.next_multiple_of(size(ty)) + size(ty)
}

impl<'c> Params<'c> {
    /// Decides which launch parameters are passed directly and which are spilled. `used` must be sorted.
    pub fn new(mut used: Vec<(LaunchParam, Ty<'c>)>) -> Self {
        if used.iter().fold(0, |bytes, &(_, ty)| after(bytes, ty)) <= LIMIT {
            return Self { passed: used, spilled: Vec::new() };
        }
        // Only an address that is passed directly can be marked read-only, so addresses are spilled last.
        used.sort_by_key(|&(launch_param, ty)| {
            (launch_param >= LaunchParam::ARGUMENTS, !ty.is_pointer_type(), launch_param)
        });
        let mut rest = used.split_off(CARRIED_WORDS);
        let mut end = 0;
        used.sort_by_key(|param| param.0);
        rest.sort_by_key(|param| param.0);
        let spilled = rest.into_iter().map(|(launch_param, ty)| {
            end = after(end, ty);
            (Spilled { launch_param, offset: end - size(ty), bytes: size(ty) }, ty)
        });
        Self { passed: used, spilled: spilled.collect() }
    }

    /// Returns the launch parameters that the function takes directly.
    pub fn passed(&self) -> Vec<LaunchParam> {
        self.passed.iter().map(|param| param.0).collect()
    }

    pub fn spilled(&self) -> Vec<Spilled> {
        self.spilled.iter().map(|param| param.0).collect()
    }

    /// Returns the type of each parameter of the stage's function.
    pub fn types(&self, context: &'c Context) -> Vec<Ty<'c>> {
        let spill = (!self.spilled.is_empty()).then(|| context.ptr_type(GLOBAL.into()).into());
        self.passed.iter().map(|param| param.1).chain(spill).collect()
    }

    /// Returns the value of a launch parameter, which is loaded from memory if it is spilled.
    pub fn read(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam) -> V<'c> {
        if let Ok(number) = self.passed.binary_search_by_key(&launch_param, |param| param.0) {
            return ll.param(number);
        }
        let found = self.spilled.binary_search_by_key(&launch_param, |param| param.0.launch_param);
        let (Spilled { offset, bytes, .. }, ty) =
            self.spilled[found.expect("every launch parameter that is used is given")];
        let value = ll.load(ty, at(ll, self.passed.len(), offset));
        let _ = instruction(value).set_alignment(bytes as u32);
        ll.set_metadata(instruction(value), "invariant.load", &[]);
        value
    }
}

fn at<'c>(ll: &Llvm<'c, '_>, param: usize, offset: usize) -> PointerValue<'c> {
    ll.byte_offset(ll.param(param).into_pointer_value(), offset as u64)
}

/// Adds the [`CARRIER`] to a module that lacks it.
pub(crate) fn emit_carrier<'c>(dialect: &impl Dialect, context: &'c Context, module: &Module<'c>) {
    if module.get_function(CARRIER).is_none() {
        let mut types: Vec<Ty> = vec![context.ptr_type(GLOBAL.into()).into()];
        types.resize(1 + CARRIED_WORDS, context.i64_type().into());
        let ll = Llvm::new(context, module, CARRIER, &types, None);
        dialect.mark_kernel(&ll, 1);
        (0..CARRIED_WORDS).for_each(|word| _ = ll.store(at(&ll, 0, 8 * word), ll.param(1 + word)));
        built(ll.builder.build_return(None));
    }
}
