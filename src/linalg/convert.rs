//! Implements `From` between vectors, quaternions, transforms, arrays and tuples, and `TryFrom` between vectors of
//! integers.

use std::num::TryFromIntError;

use super::forward::shared_body;
use super::public::{AffineTransform2, AffineTransform3, Matrix, Quat, RigidTransform, Vector};
use crate::{Float, KernelValue, Number, func};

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
    [T: KernelValue] |(v, z): (Vector<T, 2>, T)| -> Vector<T, 3> { v.extend(z) }
    [T: KernelValue] |(v, w): (Vector<T, 3>, T)| -> Vector<T, 4> { v.extend(w) }
    [T: KernelValue] |(x, v): (T, Vector<T, 3>)| -> Vector<T, 4> { Vector([x, v.0[0], v.0[1], v.0[2]]) }
    [T: KernelValue] |(v, z, w): (Vector<T, 2>, T, T)| -> Vector<T, 4> { v.extend(z).extend(w) }
    [T: KernelValue] |(u, v): (Vector<T, 2>, Vector<T, 2>)| -> Vector<T, 4> { u.extend(v.0[0]).extend(v.0[1]) }
    [T: Number, const N: usize] |mask: Vector<bool, N>| -> Vector<T, N> {
        Vector::select(mask, Vector::ONE, Vector::ZERO)
    }
    [const N: usize] |mask: Vector<bool, N>| -> [u32; N] { Vector::select(mask, Vector::MAX, Vector::ZERO).0 }
    [T: Float] |q: Quat<T>| -> [T; 4] { q.to_array() }
    [T: Float] |q: Quat<T>| -> (T, T, T, T) { (q.x, q.y, q.z, q.w) }
    [T: Float] |q: Quat<T>| -> Vector<T, 4> { Vector(q.to_array()) }
    [T: Float] |a: AffineTransform2<T>| -> Matrix<T, 3, 3> { Matrix::from_mat2_translation(a.matrix2, a.translation) }
    [T: Float] |a: AffineTransform3<T>| -> Matrix<T, 4, 4> { Matrix::from_mat3_translation(a.matrix3, a.translation) }
    [T: Float] |pose: RigidTransform<T>| -> Matrix<T, 4, 4> { pose.to_mat4() }
    [T: Float] |pose: RigidTransform<T>| -> AffineTransform3<T> {
        AffineTransform3::from_rotation_translation(pose.rotation, pose.translation)
    }
}

shared_body!(From<Vector<S, N>> for Vector<T, N>:
    fn widen[S: Number, T: Number, const N: usize][S T N](v: Vector<S, N>) -> Vector<T, N> { v.cast() });

/// Each row has a type, the types that it holds exactly, and the integers that may be out of its range.
macro_rules! between_numbers {
    ($($to:ident: $($narrower:ident)*, $($other:ident)*;)*) => {$(
        $(impl<const N: usize> From<Vector<$narrower, N>> for Vector<$to, N> {
            #[inline]
            fn from(v: Vector<$narrower, N>) -> Self {
                widen(v)
            }
        })*

        $(impl<const N: usize> TryFrom<Vector<$other, N>> for Vector<$to, N> {
            type Error = TryFromIntError;

            fn try_from(v: Vector<$other, N>) -> Result<Self, TryFromIntError> {
                narrow(v)
            }
        })*
    )*};
}

between_numbers! {
    f64: f32 i32 u32, ;
    i8: , u8 i16 u16 i32 u32 i64 u64 isize usize;
    u8: , i8 i16 u16 i32 u32 i64 u64 isize usize;
    i16: i8 u8, u16 i32 u32 i64 u64 isize usize;
    u16: u8, i8 i16 i32 u32 i64 u64 isize usize;
    i32: i8 u8 i16 u16, u32 i64 u64 isize usize;
    u32: u8 u16, i8 i16 i32 i64 u64 isize usize;
    i64: i8 u8 i16 u16 i32 u32, u64 isize usize;
    u64: u8 u16 u32, i8 i16 i32 i64 isize usize;
    isize: i8 u8 i16, u16 i32 u32 i64 u64 usize;
    usize: u8 u16, i8 i16 i32 u32 i64 u64 isize;
}

fn narrow<S, T: Number + TryFrom<S>, const N: usize>(v: Vector<S, N>) -> Result<Vector<T, N>, T::Error> {
    let mut result = Vector::ZERO;
    for (target, component) in result.0.iter_mut().zip(v.0) {
        *target = T::try_from(component)?;
    }
    Ok(result)
}
