//! The methods that only vectors of two, three and four components have, such as swizzles and the cross product.

use std::ops::Neg;

use super::public::{Matrix, Vector};
use crate::{KernelValue, Number, func};

macro_rules! sized {
    ($n:literal: $($item:ident $with:ident $index:literal),*; $($cast:ident $ty:ident),*;
        $($swizzle:ident $len:literal [$($from:literal)*]),*) => {
        #[func]
        impl<T: KernelValue> Vector<T, $n> {
            /// Returns the vector with these components.
            pub const fn new($($item: T),*) -> Self {
                Self([$($item),*])
            }

            $(
                #[doc = concat!("This vector with another `", stringify!($item), "`.")]
                pub fn $with(mut self, $item: T) -> Self {
                    self.0[$index] = $item;
                    self
                }
            )*

            $(
                /// Returns the components that the name lists.
                pub fn $swizzle(self) -> Vector<T, $len> {
                    Vector([$(self.0[$from]),*])
                }
            )*
        }

        #[func]
        impl<T: Number> Vector<T, $n> {$(
            #[doc = concat!("Each component `as ", stringify!($ty), "`.")]
            pub fn $cast(self) -> Vector<$ty, $n> {
                self.cast()
            }
        )*}
    };
}

sized! {
    2: x with_x 0, y with_y 1;
    as_vec2 f32, as_dvec2 f64, as_ivec2 i32, as_uvec2 u32, as_i64vec2 i64, as_u64vec2 u64, as_usizevec2 usize;
    yx 2 [1 0]
}
sized! {
    3: x with_x 0, y with_y 1, z with_z 2;
    as_vec3 f32, as_dvec3 f64, as_ivec3 i32, as_uvec3 u32, as_i64vec3 i64, as_u64vec3 u64, as_usizevec3 usize;
    xy 2 [0 1], xz 2 [0 2], yz 2 [1 2], yzx 3 [1 2 0], zxy 3 [2 0 1], zyx 3 [2 1 0]
}
sized! {
    4: x with_x 0, y with_y 1, z with_z 2, w with_w 3;
    as_vec4 f32, as_dvec4 f64, as_ivec4 i32, as_uvec4 u32, as_i64vec4 i64, as_u64vec4 u64, as_usizevec4 usize;
    xy 2 [0 1], zw 2 [2 3], xyz 3 [0 1 2]
}

#[func]
impl<T: KernelValue> Vector<T, 2> {
    /// Returns this vector with `z` after it.
    pub const fn extend(self, z: T) -> Vector<T, 3> {
        let [x, y] = self.0;
        Vector([x, y, z])
    }
}

#[func]
impl<T: KernelValue> Vector<T, 3> {
    /// Returns this vector with `w` after it.
    pub const fn extend(self, w: T) -> Vector<T, 4> {
        let [x, y, z] = self.0;
        Vector([x, y, z, w])
    }

    /// Returns this vector without `z`.
    pub fn truncate(self) -> Vector<T, 2> {
        self.xy()
    }
}

#[func]
impl<T: KernelValue> Vector<T, 4> {
    /// Returns this vector without `w`.
    pub fn truncate(self) -> Vector<T, 3> {
        self.xyz()
    }
}

#[func]
impl<T: Number + Neg<Output = T>> Vector<T, 2> {
    /// Returns this vector turned by a right angle, from x towards y.
    pub fn perp(self) -> Self {
        Self([-self.0[1], self.0[0]])
    }

    /// Returns the cross product in the plane: `self.perp().dot(rhs)`.
    pub fn perp_dot(self, rhs: Self) -> T {
        self.0[0] * rhs.0[1] - self.0[1] * rhs.0[0]
    }
}

#[func]
impl<T: Number + Neg<Output = T>> Vector<T, 3> {
    /// Returns the right-handed cross product.
    pub fn cross(self, rhs: Self) -> Self {
        let [ax, ay, az] = self.0;
        let [bx, by, bz] = rhs.0;
        Self([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    }

    /// Returns the matrix for which `a.skew() * b` is `a.cross(b)`.
    pub fn skew(self) -> Matrix<T, 3, 3> {
        let [x, y, z] = self.0;
        Matrix::from_rows([[T::ZERO, -z, y], [z, T::ZERO, -x], [-y, x, T::ZERO]])
    }
}
