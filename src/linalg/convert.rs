//! Implements `From` between vectors, quaternions, arrays and tuples.

use super::public::{Quat, Vector};
use crate::{Float, KernelValue, func};

macro_rules! conversions {
    ($([$($generics:tt)*] |$value:tt: $from:ty| -> $to:ty { $result:expr })*) => {$(
        #[func]
        impl<$($generics)*> From<$from> for $to {
            fn from($value: $from) -> Self {
                $result
            }
        }
    )*};
}

conversions! {
    [T: KernelValue, const N: usize] |items: [T; N]| -> Vector<T, N> { Vector(items) }
    [T: KernelValue, const N: usize] |v: Vector<T, N>| -> [T; N] { v.0 }
    [T: KernelValue] |(x, y): (T, T)| -> Vector<T, 2> { Vector([x, y]) }
    [T: KernelValue] |(x, y, z): (T, T, T)| -> Vector<T, 3> { Vector([x, y, z]) }
    [T: KernelValue] |(x, y, z, w): (T, T, T, T)| -> Vector<T, 4> { Vector([x, y, z, w]) }
    [T: KernelValue] |v: Vector<T, 2>| -> (T, T) { (v.0[0], v.0[1]) }
    [T: KernelValue] |v: Vector<T, 3>| -> (T, T, T) { (v.0[0], v.0[1], v.0[2]) }
    [T: KernelValue] |v: Vector<T, 4>| -> (T, T, T, T) { (v.0[0], v.0[1], v.0[2], v.0[3]) }
    [T: Float] |q: Quat<T>| -> [T; 4] { q.to_array() }
    [T: Float] |q: Quat<T>| -> Vector<T, 4> { Vector(q.to_array()) }
}
