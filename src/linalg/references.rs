//! Implements the common operators for references too, because iterators yield references.

use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use super::public::{Matrix, Vector};
use crate::{Number, func};

macro_rules! by_reference {
    ($($generics:tt $name:ident $method:ident: $left:ty, $right:ty => $output:ty, $op:tt;)*) => {$(
        by_reference!(@one $generics $name $method: &$left, $right => $output, |self, rhs| *self $op rhs);
        by_reference!(@one $generics $name $method: $left, &$right => $output, |self, rhs| self $op *rhs);
        by_reference!(@one $generics $name $method: &$left, &$right => $output, |self, rhs| *self $op *rhs);
    )*};
    (@one [$($size:ident)*] $name:ident $method:ident: $left:ty, $right:ty => $output:ty,
        |$this:ident, $rhs:ident| $result:expr) => {
        #[func]
        impl<T: Number, $(const $size: usize),*> $name<$right> for $left {
            type Output = $output;

            fn $method($this, $rhs: $right) -> $output {
                $result
            }
        }
    };
}

by_reference! {
    [N] Add add: Vector<T, N>, Vector<T, N> => Vector<T, N>, +;
    [N] Sub sub: Vector<T, N>, Vector<T, N> => Vector<T, N>, -;
    [N] Mul mul: Vector<T, N>, Vector<T, N> => Vector<T, N>, *;
    [N] Mul mul: Vector<T, N>, T => Vector<T, N>, *;
    [N] Div div: Vector<T, N>, T => Vector<T, N>, /;
    [R C] Add add: Matrix<T, R, C>, Matrix<T, R, C> => Matrix<T, R, C>, +;
    [R C] Sub sub: Matrix<T, R, C>, Matrix<T, R, C> => Matrix<T, R, C>, -;
    [R C] Mul mul: Matrix<T, R, C>, Vector<T, C> => Vector<T, R>, *;
    [R K C] Mul mul: Matrix<T, R, K>, Matrix<T, K, C> => Matrix<T, R, C>, *;
}

#[func]
impl<T: Number, const N: usize> AddAssign<&Self> for Vector<T, N> {
    #[track_caller]
    fn add_assign(&mut self, rhs: &Self) {
        *self += *rhs;
    }
}

#[func]
impl<T: Number, const N: usize> SubAssign<&Self> for Vector<T, N> {
    #[track_caller]
    fn sub_assign(&mut self, rhs: &Self) {
        *self -= *rhs;
    }
}
