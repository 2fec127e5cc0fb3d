//! The methods that only vectors of two, three and four components have, such as `with_x`, `as_ivec3` and the cross
//! product.

use std::ops::Neg;

use super::public::{Matrix, Vector};
use crate::{Float, KernelValue, Number, func};

macro_rules! sized {
    ($n:literal: $($item:ident $with:ident $index:literal),*; $($cast:ident $ty:ident),*) => {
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
    as_vec2 f32, as_dvec2 f64, as_i8vec2 i8, as_u8vec2 u8, as_i16vec2 i16, as_u16vec2 u16,
    as_ivec2 i32, as_uvec2 u32, as_i64vec2 i64, as_u64vec2 u64, as_isizevec2 isize, as_usizevec2 usize
}
sized! {
    3: x with_x 0, y with_y 1, z with_z 2;
    as_vec3 f32, as_dvec3 f64, as_i8vec3 i8, as_u8vec3 u8, as_i16vec3 i16, as_u16vec3 u16,
    as_ivec3 i32, as_uvec3 u32, as_i64vec3 i64, as_u64vec3 u64, as_isizevec3 isize, as_usizevec3 usize
}
sized! {
    4: x with_x 0, y with_y 1, z with_z 2, w with_w 3;
    as_vec4 f32, as_dvec4 f64, as_i8vec4 i8, as_u8vec4 u8, as_i16vec4 i16, as_u16vec4 u16,
    as_ivec4 i32, as_uvec4 u32, as_i64vec4 i64, as_u64vec4 u64, as_isizevec4 isize, as_usizevec4 usize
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

    /// Returns `rhs` turned by the angle of `self`, and scaled by its length.
    pub fn rotate(self, rhs: Self) -> Self {
        rhs * self.0[0] + rhs.perp() * self.0[1]
    }
}

#[func]
impl<T: Number> Vector<T, 3> {
    /// Returns the right-handed cross product.
    pub fn cross(self, rhs: Self) -> Self {
        let [ax, ay, az] = self.0;
        let [bx, by, bz] = rhs.0;
        Self([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    }
}

#[func]
impl<T: Number + Neg<Output = T>> Vector<T, 3> {
    /// Returns the matrix for which `a.skew() * b` is `a.cross(b)`.
    pub fn skew(self) -> Matrix<T, 3, 3> {
        let [x, y, z] = self.0;
        Matrix::from_rows([[T::ZERO, -z, y], [z, T::ZERO, -x], [-y, x, T::ZERO]])
    }
}

#[func]
impl<T: Float> Vector<T, 3> {
    /// Returns the point that has the homogeneous coordinates `v`, which is `v.xyz() / v.w`.
    pub fn from_homogeneous(v: Vector<T, 4>) -> Self {
        v.project()
    }

    /// Returns the homogeneous coordinates of this point, whose `w` is 1.
    pub fn to_homogeneous(self) -> Vector<T, 4> {
        self.extend(T::ONE)
    }
}

#[func]
impl<T: Float> Vector<T, 4> {
    /// Returns the point that has these homogeneous coordinates, which is `self.xyz() / self.w`.
    pub fn project(self) -> Vector<T, 3> {
        self.xyz() / self.0[3]
    }
}
