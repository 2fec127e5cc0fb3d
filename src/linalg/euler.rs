//! Converts between quaternions and Euler angles, for any order of the axes.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::public::Quat;
use crate::{Float, KernelValue, func};

macro_rules! orders {
    ($($moving:ident $fixed:ident $axes:expr;)*) => {
        /// The axes that three Euler angles turn about, in order, as in [glam](https://docs.rs/glam).
        ///
        /// With `XYZ` the axes move with the body, and the rotation is `Rx(a) * Ry(b) * Rz(c)`. With `XYZEx` they are
        /// fixed, and it is `Rz(c) * Ry(b) * Rx(a)`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, KernelValue)]
        pub enum EulerRot {
            $(#[doc = "About axes that move with the body."] $moving,)*
            $(#[doc = "About fixed axes."] $fixed,)*
        }

        #[func]
        impl EulerRot {
            /// Returns the axes, and whether they are fixed.
            fn axes(self) -> ([usize; 3], bool) {
                match self {
                    $(Self::$moving => ($axes, false), Self::$fixed => ($axes, true),)*
                }
            }
        }
    };
}

impl Default for EulerRot {
    /// Returns `YXZ`, which is yaw, pitch and roll where y points up.
    fn default() -> Self {
        Self::YXZ
    }
}

orders! {
    XYZ XYZEx [0, 1, 2]; XZY XZYEx [0, 2, 1]; YXZ YXZEx [1, 0, 2]; YZX YZXEx [1, 2, 0];
    ZXY ZXYEx [2, 0, 1]; ZYX ZYXEx [2, 1, 0]; XYX XYXEx [0, 1, 0]; XZX XZXEx [0, 2, 0];
    YXY YXYEx [1, 0, 1]; YZY YZYEx [1, 2, 1]; ZXZ ZXZEx [2, 0, 2]; ZYZ ZYZEx [2, 1, 2];
}

#[func]
impl<T: Float> Quat<T> {
    /// Returns the rotation by three angles about the axes of `order`.
    pub fn from_euler(order: EulerRot, a: T, b: T, c: T) -> Self {
        let ([i, j, k], fixed) = order.axes();
        let a = Self::about(i, a);
        let b = Self::about(j, b);
        let c = Self::about(k, c);
        if fixed { c * b * a } else { a * b * c }
    }

    /// Returns the angles that [`from_euler`](Self::from_euler) takes for this rotation.
    ///
    /// The first and the last are from -π to π. The middle one is from -π/2 to π/2, or from 0 to π if an axis
    /// repeats. In gimbal lock the last is 0.
    pub fn to_euler(self, order: EulerRot) -> (T, T, T) {
        // Turns about moving axes are those about fixed ones, in reverse.
        let ([first, j, last], fixed) = order.axes();
        let i = if fixed { first } else { last };
        let repeats = first == last;
        let sign = if j == (i + 1) % 3 { T::ONE } else { -T::ONE };
        let v = self.xyz();
        let w = self.w;
        let qi = v[i];
        let qj = v[j];
        let qk = v[3 - i - j] * sign;
        // (a, b) lies at half the sum of the outer angles, and (c, d) at half their difference.
        let (a, b, c, d) = if repeats { (w, qi, qj, qk) } else { (w - qj, qi + qk, qj + w, qk - qi) };
        let cos = (a * a + b * b).sqrt();
        let sin = (c * c + d * d).sqrt();
        let mut sum = b.atan2(a);
        let mut difference = d.atan2(c);
        let noise = T::from_f64(4.0) * T::EPSILON;
        let locked = if fixed { -T::ONE } else { T::ONE };
        if sin <= noise {
            difference = sum * locked;
        } else if cos <= noise {
            sum = difference * locked;
        }
        let middle = T::from_f64(2.0) * sin.atan2(cos) - T::from_f64(if repeats { 0.0 } else { FRAC_PI_2 });
        let wrap =
            |angle: T| if angle.abs() > T::from_f64(PI) { angle - T::from_f64(TAU).copysign(angle) } else { angle };
        let inner = wrap(sum - difference);
        let outer = wrap(sum + difference) * if repeats { T::ONE } else { sign };
        if fixed { (inner, middle, outer) } else { (outer, middle, inner) }
    }
}
