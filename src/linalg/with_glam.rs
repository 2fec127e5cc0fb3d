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

both_ways!(Vec2 Vec3 Vec4 DVec2 DVec3 DVec4 IVec2 IVec3 IVec4 UVec2 UVec3 UVec4: |vector, To| To::from_array(vector.to_array()));
both_ways!(Mat2 Mat3 Mat4 DMat2 DMat3 DMat4: |matrix, To| To::from_cols_array(&matrix.to_cols_array()));
both_ways!(Quat DQuat: |quat, To| To::from_xyzw(quat.x, quat.y, quat.z, quat.w));
