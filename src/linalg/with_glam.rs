//! Conversions to and from glam's types of the same names.

use super::public::*;

macro_rules! both_ways {
    ($($name:ident)*: |$value:ident, $To:ident| $convert:expr) => {$(
        both_ways!(glam::$name, $name, |$value, $To| $convert);
        both_ways!($name, glam::$name, |$value, $To| $convert);
    )*};
    ($from:ty, $to:ty, |$value:ident, $To:ident| $convert:expr) => {
        impl From<$from> for $to {
            fn from($value: $from) -> Self {
                type $To = $to;
                $convert
            }
        }
    };
}

both_ways! {
    Vec2 Vec3 Vec4 DVec2 DVec3 DVec4 I8Vec2 I8Vec3 I8Vec4 U8Vec2 U8Vec3 U8Vec4 I16Vec2 I16Vec3 I16Vec4 U16Vec2
    U16Vec3 U16Vec4 IVec2 IVec3 IVec4 UVec2 UVec3 UVec4 I64Vec2 I64Vec3 I64Vec4 U64Vec2 U64Vec3 U64Vec4 ISizeVec2
    ISizeVec3 ISizeVec4 USizeVec2 USizeVec3 USizeVec4:
    |vector, To| To::from_array(vector.to_array())
}
both_ways!(BVec2 BVec3 BVec4: |mask, To| To::from_array(mask.into()));
both_ways!(Affine2 Affine3 DAffine2 DAffine3: |affine, To| To::from_cols_array(&affine.to_cols_array()));
both_ways!(Mat2 Mat3 Mat4 DMat2 DMat3 DMat4: |matrix, To| To::from_cols_array(&matrix.to_cols_array()));
both_ways!(Quat DQuat: |quat, To| To::from_xyzw(quat.x, quat.y, quat.z, quat.w));
