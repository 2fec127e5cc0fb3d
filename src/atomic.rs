//! Relaxed atomic operations on an element of an [`Array`](crate::Array) or a
//! [`SharedArray`](crate::SharedArray). Each returns the old value.
//!
//! `a[i] += x` in a parallel loop is atomic already: these are for the old value, and for other
//! operations. On the host, or on a local variable, they are plain operations.
//!
//! A loop may try [`compare_exchange`] again with the value that it found, or take numbers from a counter with
//! [`add`]. A loop that waits for another iteration, as a spin lock does, is refused: no device promises to run that
//! iteration meanwhile.

use std::mem::replace;

use crate::{Int, KernelValue, Number};

/// Adds `value`. Integers wrap.
pub fn add<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::wrapping_sum(*place, value, false))
}

/// Subtracts `value`. Integers wrap.
pub fn sub<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::wrapping_sum(*place, value, true))
}

/// Keeps the lesser. A NaN is ignored, and -0 is below +0.
pub fn min<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::extreme(*place, value, std::cmp::Ordering::Less))
}

/// Keeps the greater. A NaN is ignored, and -0 is below +0.
pub fn max<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::extreme(*place, value, std::cmp::Ordering::Greater))
}

/// Keeps the bits that are also set in `value`.
pub fn and<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place & value)
}

/// Sets the bits of `value`.
pub fn or<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place | value)
}

/// Flips the bits of `value`.
pub fn xor<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place ^ value)
}

/// Stores `value`.
pub fn swap<T: Number>(place: &mut T, value: T) -> T {
    replace(place, value)
}

/// Stores `new` if the old value has the same bits as `expected`.
pub fn compare_exchange<T: Number>(place: &mut T, expected: T, new: T) -> T {
    replace(place, if bits(*place) == bits(expected) { new } else { *place })
}

fn bits(number: impl KernelValue) -> u64 {
    let mut only = 0;
    number.to_scalars(&mut |bits| only = bits);
    only
}
