//! Builds `min` and `max` from AVX-512's `vrange`, which puts -0 below +0 and ignores a NaN.
//!
//! It does not ignore a [signalling](super::signalling) NaN.

use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::types::VectorType;

use super::signalling::quiet;
use crate::emit::llvm::{Ty, V, built};
use crate::instructions;

/// Returns the least or the greatest of `operands`. It returns `None` for a vector that fills no whole registers.
pub(super) fn extreme<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    is_min: bool,
    operands: &[V<'c>],
) -> Option<V<'c>> {
    let (bits, lanes) = shape(operands[0]);
    if lanes > 1 && !(lanes.is_power_of_two() && bits * lanes >= 128) {
        return None;
    }
    operands
        .iter()
        .map(|&operand| quiet(module, builder, operand))
        .reduce(|a, b| of_two(module, builder, is_min, [a, b]))
}

fn of_two<'c>(module: &Module<'c>, builder: &Builder<'c>, is_min: bool, operands: [V<'c>; 2]) -> V<'c> {
    let (bits, lanes) = shape(operands[0]);
    let shuffle = |vectors: [V<'c>; 2], lanes: std::ops::Range<u32>| -> V<'c> {
        let lanes = Vec::from_iter(lanes.map(|lane| module.get_context().i32_type().const_int(lane.into(), false)));
        let [first, second] = vectors.map(V::into_vector_value);
        built(builder.build_shuffle_vector(first, second, VectorType::const_vector(&lanes), "")).into()
    };
    if bits * lanes > 512 {
        let half = |lanes: std::ops::Range<u32>| operands.map(|own| shuffle([own; 2], lanes.clone()));
        let halves = [0..lanes / 2, lanes / 2..lanes].map(|lanes| of_two(module, builder, is_min, half(lanes)));
        return shuffle(halves, 0..lanes);
    }
    // Both codes take the sign from the operand that is chosen.
    let code = if is_min { 4 } else { 5 };
    let packing = if lanes == 1 { 's' } else { 'p' };
    let precision = if bits == 32 { 's' } else { 'd' };
    let text = format!("vrange{packing}{precision} $${code}, $2, $1, $0");
    instructions::pure_assembly(module, builder, &text, "=v,v,v", &operands)
}

/// Returns the bits in a lane of a float or of a vector of floats, and the number of lanes.
fn shape(value: V<'_>) -> (u32, u32) {
    match value.get_type() {
        Ty::VectorType(vector) => (vector.get_element_type().into_float_type().get_bit_width(), vector.get_size()),
        ty => (ty.into_float_type().get_bit_width(), 1),
    }
}
