//! Relaxed atomic operations on an element of an [`Array`](crate::Array) or a
//! [`SharedArray`](crate::SharedArray). Each update returns the old value.
//!
//! `a[i] += x` in a parallel loop is atomic already: these are for the old value, and for other
//! operations. On the host, or on a local variable, they are plain operations.
//!
//! A loop may try [`compare_exchange`] again with the value that it found, or take numbers from a counter with
//! [`add`]. A loop that waits for another iteration, as a spin lock does, is refused: no device promises to run that
//! iteration meanwhile.

use std::mem::replace;

use crate::{Int, KernelValue, Number};

/// Returns the value of `place`, which other iterations may be changing with the functions of this module.
pub fn load<T: Number>(place: &T) -> T {
    *place
}

/// Stores `value` in `place`, which other iterations may be using with the functions of this module.
pub fn store<T: Number>(place: &mut T, value: T) {
    *place = value;
}

/// Adds `value` to `place`, and returns the old value. Integers wrap.
pub fn add<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::wrapping_sum(*place, value, false))
}

/// Subtracts `value` from `place`, and returns the old value. Integers wrap.
pub fn sub<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::wrapping_sum(*place, value, true))
}

/// Multiplies `place` by `value`, and returns the old value. Integers wrap.
pub fn mul<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::wrapping_product(*place, value))
}

/// Sets `place` to the lesser of itself and `value`, and returns the old value. A NaN is ignored, and -0 is below +0.
pub fn min<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::extreme(*place, value, std::cmp::Ordering::Less))
}

/// Sets `place` to the greater of itself and `value`, and returns the old value. A NaN is ignored, and -0 is below +0.
pub fn max<T: Number>(place: &mut T, value: T) -> T {
    replace(place, T::extreme(*place, value, std::cmp::Ordering::Greater))
}

/// Clears the bits of `place` that are clear in `value`, and returns the old value.
pub fn and<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place & value)
}

/// Sets the bits of `place` that are set in `value`, and returns the old value.
pub fn or<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place | value)
}

/// Flips the bits of `place` that are set in `value`, and returns the old value.
pub fn xor<T: Int>(place: &mut T, value: T) -> T {
    replace(place, *place ^ value)
}

/// Stores `value` in `place`, and returns the old value.
pub fn swap<T: Number>(place: &mut T, value: T) -> T {
    replace(place, value)
}

/// Stores `new` in `place` if the old value has the same bits as `expected`, and returns the old value.
pub fn compare_exchange<T: Number>(place: &mut T, expected: T, new: T) -> T {
    replace(place, if bits(*place) == bits(expected) { new } else { *place })
}

fn bits(number: impl KernelValue) -> u64 {
    let mut only = 0;
    number.to_scalars(&mut |bits| only = bits);
    only
}
