//! The methods and the shifts of vectors of integers.

use std::array::from_fn;
use std::ops::{Neg, Shl, ShlAssign, Shr, ShrAssign};

use super::element::Std;
use super::public::Vector;
use crate::__private::methods::UnsignedMethods;
use crate::{Int, func};

macro_rules! each_pair {
    ($($method:ident)*; $($checked:ident $overflowing:ident)*) => {
        #[func]
        impl<T: Int, const N: usize> Vector<T, N> {
            $(
                #[doc = concat!("std's `", stringify!($method), "` of each pair of components.")]
                pub fn $method(self, rhs: Self) -> Self {
                    Self(from_fn(|i| self.0[i].$method(rhs.0[i])))
                }
            )*

            $(
                #[doc = concat!("std's `", stringify!($checked), "` of each pair of components.")]
                /// It is `None` if any pair overflows.
                pub fn $checked(self, rhs: Self) -> Option<Self> {
                    let results = Vector::<(T, bool), N>(from_fn(|i| self.0[i].$overflowing(rhs.0[i])));
                    results.map(|result| result.0).unless(results.map(|result| result.1))
                }
            )*
        }
    };
}

each_pair! {
    wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub saturating_mul;
    checked_add overflowing_add checked_sub overflowing_sub checked_mul overflowing_mul
}

#[func]
impl<T: Int, const N: usize> Vector<T, N> {
    /// std's `wrapping_div` of each pair of components. A divisor of zero is a panic, or a fault in a kernel.
    #[track_caller]
    pub fn wrapping_div(mut self, rhs: Self) -> Self {
        #[unroll]
        for i in 0..N {
            self.0[i] = self.0[i].wrapping_div(rhs.0[i]);
        }
        self
    }

    /// std's `saturating_div` of each pair of components. A divisor of zero is a panic, or a fault in a kernel.
    #[track_caller]
    pub fn saturating_div(self, rhs: Self) -> Self {
        Self::select(self.quotient_overflows(rhs), Self::MAX, self.wrapping_div(rhs))
    }

    /// Returns the quotient of each pair of components, or `None` if any overflows or has a divisor of zero.
    pub fn checked_div(self, rhs: Self) -> Option<Self> {
        if (rhs.cmpeq(Self::ZERO) | self.quotient_overflows(rhs)).any() { None } else { Some(self / rhs) }
    }

    /// Returns which pairs of components are the least signed integer and -1.
    fn quotient_overflows(self, rhs: Self) -> Vector<bool, N> {
        self.cmpeq(Self::MIN) & rhs.cmpeq(!Self::ZERO) & (T::MIN < T::ZERO)
    }

    fn unless(self, overflowed: Vector<bool, N>) -> Option<Self> {
        if overflowed.any() { None } else { Some(self) }
    }
}

/// `T::Magnitude` is the unsigned integer that is as wide as `T`.
#[func]
impl<T: Int<Magnitude: Int>, const N: usize> Vector<T, N> {
    /// Returns the sum of the distances along the axes.
    pub fn manhattan_distance(self, rhs: Self) -> T::Magnitude {
        self.distances(rhs).element_sum()
    }

    /// Returns the sum of the distances along the axes, or `None` if that sum overflows.
    pub fn checked_manhattan_distance(self, rhs: Self) -> Option<T::Magnitude> {
        let (sum, overflowed) = self.distances(rhs).map(|distance| (distance, false)).reduce(|a, b| {
            let (sum, overflowed) = a.0.overflowing_add(b.0);
            (sum, a.1 | overflowed)
        });
        if overflowed { None } else { Some(sum) }
    }

    /// Returns the greatest of the distances along the axes.
    pub fn chebyshev_distance(self, rhs: Self) -> T::Magnitude {
        self.distances(rhs).max_element()
    }

    fn distances(self, rhs: Self) -> Vector<T::Magnitude, N> {
        self.max(rhs).wrapping_sub(self.min(rhs)).cast()
    }
}

/// Adding an unsigned integer never lowers the true result, so a lower result has wrapped round. The same holds the
/// other way for subtracting.
#[func]
impl<T: Int<Magnitude: Int> + Neg<Output = T>, const N: usize> Vector<T, N> {
    /// std's `wrapping_add_unsigned` of each pair of components.
    pub fn wrapping_add_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Self {
        self.wrapping_add(rhs.cast())
    }

    /// std's `wrapping_sub_unsigned` of each pair of components.
    pub fn wrapping_sub_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Self {
        self.wrapping_sub(rhs.cast())
    }

    /// std's `saturating_add_unsigned` of each pair of components.
    pub fn saturating_add_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Self {
        let sum = self.wrapping_add_unsigned(rhs);
        Self::select(sum.cmplt(self), Self::MAX, sum)
    }

    /// std's `saturating_sub_unsigned` of each pair of components.
    pub fn saturating_sub_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Self {
        let difference = self.wrapping_sub_unsigned(rhs);
        Self::select(difference.cmpgt(self), Self::MIN, difference)
    }

    /// std's `checked_add_unsigned` of each pair of components, or `None` if any overflows.
    pub fn checked_add_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Option<Self> {
        let sum = self.wrapping_add_unsigned(rhs);
        sum.unless(sum.cmplt(self))
    }

    /// std's `checked_sub_unsigned` of each pair of components, or `None` if any overflows.
    pub fn checked_sub_unsigned(self, rhs: Vector<T::Magnitude, N>) -> Option<Self> {
        let difference = self.wrapping_sub_unsigned(rhs);
        difference.unless(difference.cmpgt(self))
    }
}

/// `T::Signed` is the signed integer that is as wide as `T`. A sum has wrapped round if it lies on the wrong side of
/// `self` for the sign of `rhs`.
#[func]
impl<T: Int + UnsignedMethods<Signed: Int>, const N: usize> Vector<T, N> {
    /// std's `wrapping_add_signed` of each pair of components.
    pub fn wrapping_add_signed(self, rhs: Vector<T::Signed, N>) -> Self {
        self.wrapping_add(rhs.cast())
    }

    /// std's `saturating_add_signed` of each pair of components.
    pub fn saturating_add_signed(self, rhs: Vector<T::Signed, N>) -> Self {
        let sum = self.wrapping_add_signed(rhs);
        let is_negative = rhs.cmplt(Vector::ZERO);
        Self::select(sum.cmplt(self) ^ is_negative, Self::select(is_negative, Self::MIN, Self::MAX), sum)
    }

    /// std's `checked_add_signed` of each pair of components, or `None` if any overflows.
    pub fn checked_add_signed(self, rhs: Vector<T::Signed, N>) -> Option<Self> {
        let sum = self.wrapping_add_signed(rhs);
        sum.unless(sum.cmplt(self) ^ rhs.cmplt(Vector::ZERO))
    }
}

/// A shift and its assigning form. Component `$i` is shifted by `$amount`.
macro_rules! shifts {
    ($($rhs:ident: $other:ty, |$i:ident| $amount:expr,
        [$name:ident $method:ident $op:tt $assign_name:ident $assign_method:ident])*) => {$(
        #[func]
        impl<T: Int, U: Int, const N: usize> $name<$other> for Vector<T, N> {
            type Output = Self;

            fn $method(self, $rhs: $other) -> Self {
                Self(from_fn(|$i| self.0[$i] $op u32::from_number($amount)))
            }
        }

        #[func]
        impl<T: Int, U: Int, const N: usize> $assign_name<$other> for Vector<T, N> {
            #[track_caller]
            fn $assign_method(&mut self, $rhs: $other) {
                #[unroll]
                for $i in 0..N {
                    self.0[$i] = self.0[$i] $op u32::from_number($amount);
                }
            }
        }
    )*};
}

shifts! {
    rhs: U, |i| rhs, [Shl shl << ShlAssign shl_assign]
    rhs: U, |i| rhs, [Shr shr >> ShrAssign shr_assign]
    rhs: Vector<U, N>, |i| rhs.0[i], [Shl shl << ShlAssign shl_assign]
    rhs: Vector<U, N>, |i| rhs.0[i], [Shr shr >> ShrAssign shr_assign]
}
