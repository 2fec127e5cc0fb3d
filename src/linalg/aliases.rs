//! Gives the common vectors, matrices, quaternions and transforms the names and the short constructors that glam has,
//! such as `Vec3` and `vec3`.

use super::forward::same_tree;
use super::public::{AffineTransform2, AffineTransform3, Matrix, Quat, Vector};
use crate::func;

macro_rules! constructor {
    ($alias:ident::$long:ident, $short:ident = $model:ident: $owner:ident, $ty:ty: $($item:ident)*) => {
        #[doc = concat!("Short for `", stringify!($alias), "::", stringify!($long), "`.")]
        #[inline]
        pub const fn $short($($item: $ty),*) -> $alias {
            $owner([$($item),*])
        }

        same_tree!($short = $model);
    };
}

/// Defines the functions whose trees the constructors share.
macro_rules! models {
    ($($name:ident -> $result:ident: $owner:ident, $ty:ty: $($item:ident)*;)*) => {$(
        #[func]
        fn $name($($item: $ty),*) -> $result {
            $owner([$($item),*])
        }
    )*};
}

models! {
    two_components -> Vec2: Vector, f32: x y;
    three_components -> Vec3: Vector, f32: x y z;
    four_components -> Vec4: Vector, f32: x y z w;
    two_columns -> Mat2: Matrix, Vec2: x y;
    three_columns -> Mat3: Matrix, Vec3: x y z;
    four_columns -> Mat4: Matrix, Vec4: x y z w;
}

macro_rules! vectors {
    ($($ty:ident: $two:ident $three:ident $four:ident, $new2:ident $new3:ident $new4:ident;)*) => {$(
        #[doc = concat!("A [`Vector`] of two `", stringify!($ty), "`.")]
        pub type $two = Vector<$ty, 2>;
        #[doc = concat!("A [`Vector`] of three `", stringify!($ty), "`.")]
        pub type $three = Vector<$ty, 3>;
        #[doc = concat!("A [`Vector`] of four `", stringify!($ty), "`.")]
        pub type $four = Vector<$ty, 4>;
        constructor!($two::new, $new2 = two_components: Vector, $ty: x y);
        constructor!($three::new, $new3 = three_components: Vector, $ty: x y z);
        constructor!($four::new, $new4 = four_components: Vector, $ty: x y z w);
    )*};
}

vectors! {
    f32: Vec2 Vec3 Vec4, vec2 vec3 vec4;
    f64: DVec2 DVec3 DVec4, dvec2 dvec3 dvec4;
    i8: I8Vec2 I8Vec3 I8Vec4, i8vec2 i8vec3 i8vec4;
    u8: U8Vec2 U8Vec3 U8Vec4, u8vec2 u8vec3 u8vec4;
    i16: I16Vec2 I16Vec3 I16Vec4, i16vec2 i16vec3 i16vec4;
    u16: U16Vec2 U16Vec3 U16Vec4, u16vec2 u16vec3 u16vec4;
    i32: IVec2 IVec3 IVec4, ivec2 ivec3 ivec4;
    u32: UVec2 UVec3 UVec4, uvec2 uvec3 uvec4;
    i64: I64Vec2 I64Vec3 I64Vec4, i64vec2 i64vec3 i64vec4;
    u64: U64Vec2 U64Vec3 U64Vec4, u64vec2 u64vec3 u64vec4;
    isize: ISizeVec2 ISizeVec3 ISizeVec4, isizevec2 isizevec3 isizevec4;
    usize: USizeVec2 USizeVec3 USizeVec4, usizevec2 usizevec3 usizevec4;
    bool: BVec2 BVec3 BVec4, bvec2 bvec3 bvec4;
}

macro_rules! matrices {
    ($($alias:ident $new:ident $model:ident $ty:ident $n:literal: $($axis:ident)*;)*) => {$(
        #[doc = concat!("A ", $n, " x ", $n, " [`Matrix`] of `", stringify!($ty), "`.")]
        pub type $alias = Matrix<$ty, $n, $n>;
        constructor!($alias::from_cols, $new = $model: Matrix, Vector<$ty, $n>: $($axis)*);
    )*};
}

matrices! {
    Mat2 mat2 two_columns f32 2: x_axis y_axis;
    Mat3 mat3 three_columns f32 3: x_axis y_axis z_axis;
    Mat4 mat4 four_columns f32 4: x_axis y_axis z_axis w_axis;
    DMat2 dmat2 two_columns f64 2: x_axis y_axis;
    DMat3 dmat3 three_columns f64 3: x_axis y_axis z_axis;
    DMat4 dmat4 four_columns f64 4: x_axis y_axis z_axis w_axis;
}

/// A [`Quat`] of `f64`.
pub type DQuat = Quat<f64>;

/// Short for `Quat::from_xyzw`.
#[func]
#[inline]
pub const fn quat(x: f32, y: f32, z: f32, w: f32) -> Quat {
    Quat { x, y, z, w }
}

/// Short for `DQuat::from_xyzw`.
#[inline]
pub const fn dquat(x: f64, y: f64, z: f64, w: f64) -> DQuat {
    Quat { x, y, z, w }
}

same_tree!(dquat = quat);

/// An [`AffineTransform2`] of `f32`.
pub type Affine2 = AffineTransform2<f32>;
/// An [`AffineTransform3`] of `f32`.
pub type Affine3 = AffineTransform3<f32>;
/// An [`AffineTransform2`] of `f64`.
pub type DAffine2 = AffineTransform2<f64>;
/// An [`AffineTransform3`] of `f64`.
pub type DAffine3 = AffineTransform3<f64>;
