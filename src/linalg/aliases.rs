//! Gives the common vectors, matrices and quaternions the names and the short constructors that glam has, such as
//! `Vec3` and `vec3`.

use super::public::{Matrix, Quat, Vector};
use crate::func;

macro_rules! vectors {
    ($($ty:ident: $two:ident $three:ident $four:ident $(, $new2:ident $new3:ident $new4:ident)?;)*) => {$(
        #[doc = concat!("A [`Vector`] of two `", stringify!($ty), "`.")]
        pub type $two = Vector<$ty, 2>;
        #[doc = concat!("A [`Vector`] of three `", stringify!($ty), "`.")]
        pub type $three = Vector<$ty, 3>;
        #[doc = concat!("A [`Vector`] of four `", stringify!($ty), "`.")]
        pub type $four = Vector<$ty, 4>;
        $(
            vectors!(@new $new2 $two $ty: x y);
            vectors!(@new $new3 $three $ty: x y z);
            vectors!(@new $new4 $four $ty: x y z w);
        )?
    )*};
    (@new $new:ident $alias:ident $ty:ident: $($item:ident)*) => {
        #[doc = concat!("Short for `", stringify!($alias), "::new`.")]
        #[func]
        #[inline]
        pub const fn $new($($item: $ty),*) -> $alias {
            Vector::from_array([$($item),*])
        }
    };
}

vectors! {
    f32: Vec2 Vec3 Vec4, vec2 vec3 vec4;
    f64: DVec2 DVec3 DVec4, dvec2 dvec3 dvec4;
    i32: IVec2 IVec3 IVec4, ivec2 ivec3 ivec4;
    u32: UVec2 UVec3 UVec4, uvec2 uvec3 uvec4;
    i64: I64Vec2 I64Vec3 I64Vec4;
    u64: U64Vec2 U64Vec3 U64Vec4;
    usize: USizeVec2 USizeVec3 USizeVec4;
    bool: BVec2 BVec3 BVec4;
}

/// A 2 x 2 [`Matrix`] of `f32`.
pub type Mat2 = Matrix<f32, 2, 2>;
/// A 3 x 3 [`Matrix`] of `f32`.
pub type Mat3 = Matrix<f32, 3, 3>;
/// A 4 x 4 [`Matrix`] of `f32`.
pub type Mat4 = Matrix<f32, 4, 4>;
/// A 2 x 2 [`Matrix`] of `f64`.
pub type DMat2 = Matrix<f64, 2, 2>;
/// A 3 x 3 [`Matrix`] of `f64`.
pub type DMat3 = Matrix<f64, 3, 3>;
/// A 4 x 4 [`Matrix`] of `f64`.
pub type DMat4 = Matrix<f64, 4, 4>;
/// A [`Quat`] of `f64`.
pub type DQuat = Quat<f64>;
