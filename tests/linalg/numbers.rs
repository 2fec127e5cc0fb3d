//! The numbers in a result of any type, in glam's order: on the host, and in a kernel.

use quadrille::prelude::*;

pub trait Numbers {
    fn numbers(self) -> Vec<f64>;
}

#[func]
pub trait Record: KernelValue {
    /// Appends the numbers. `out[0]` counts them.
    fn record(self, out: &mut Array<f64>);
}

macro_rules! through {
    ($([$($generic:ident)*] |$value:tt: $ty:ty| $simpler:expr;)*) => {$(
        impl<$($generic: Numbers),*> Numbers for $ty {
            fn numbers(self) -> Vec<f64> {
                let $value = self;
                $simpler.numbers()
            }
        }

        #[func]
        impl<$($generic: Record),*> Record for $ty {
            fn record(self, out: &mut Array<f64>) {
                let $value = self;
                $simpler.record(out);
            }
        }
    )*};
    ($(|$value:ident: $($name:ident)*| $simpler:expr;)*) => {$($(
        through!([] |$value: $name| $simpler;);

        impl Numbers for glam::$name {
            fn numbers(self) -> Vec<f64> {
                let $value = self;
                $simpler.numbers()
            }
        }
    )*)*};
}

through! {
    |v: Vec2 Vec3 Vec4 DVec3 IVec2 IVec3 IVec4 UVec3 I8Vec3 U8Vec3 Quat DQuat| v.to_array();
    |m: Mat2 Mat3 Mat4 DMat2 Affine2 Affine3| m.to_cols_array();
    |mask: BVec2 BVec3 BVec4| mask.bitmask();
}

through! {
    [] |x: f32| f64::from(x);
    [] |x: i32| f64::from(x);
    [] |x: u32| f64::from(x);
    [] |x: i8| f64::from(x);
    [] |x: u8| f64::from(x);
    [] |x: bool| u32::from(x);
    [] |x: usize| x as u32;
    [A B C] |(a, b, c): (A, B, C)| ((a, b), c);
    [A B C D] |(a, b, c, d): (A, B, C, D)| ((a, b), (c, d));
}

impl Numbers for f64 {
    fn numbers(self) -> Vec<f64> {
        vec![self]
    }
}

#[func]
impl Record for f64 {
    fn record(self, out: &mut Array<f64>) {
        out[0] += 1.0;
        out[out[0] as usize] = self;
    }
}

impl<T: Numbers, const N: usize> Numbers for [T; N] {
    fn numbers(self) -> Vec<f64> {
        self.into_iter().flat_map(T::numbers).collect()
    }
}

#[func]
impl<T: Record, const N: usize> Record for [T; N] {
    fn record(self, out: &mut Array<f64>) {
        for item in self {
            item.record(out);
        }
    }
}

impl<T: Numbers> Numbers for Option<T> {
    fn numbers(self) -> Vec<f64> {
        self.map_or(Vec::new(), T::numbers)
    }
}

#[func]
impl<T: Record> Record for Option<T> {
    fn record(self, out: &mut Array<f64>) {
        if let Some(value) = self {
            value.record(out);
        }
    }
}

impl<A: Numbers, B: Numbers> Numbers for (A, B) {
    fn numbers(self) -> Vec<f64> {
        [self.0.numbers(), self.1.numbers()].concat()
    }
}

#[func]
impl<A: Record, B: Record> Record for (A, B) {
    fn record(self, out: &mut Array<f64>) {
        self.0.record(out);
        self.1.record(out);
    }
}
