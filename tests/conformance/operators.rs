//! Overloaded operators, and generics that are bounded by them.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, BitXor, Div, Index, IndexMut, Mul, MulAssign, Neg, Not, Sub};

use quadrille::prelude::*;

use crate::harness::{array, assert_says, pairs};

#[derive(Clone, Copy, Debug, Default, PartialEq, KernelValue)]
struct Dual<T> {
    value: T,
    slope: T,
}

#[func]
impl<T: Add<Output = T>> Add for Dual<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Dual { value: self.value + other.value, slope: self.slope + other.slope }
    }
}

#[func]
impl<T: Number> Add<&Dual<T>> for &Dual<T> {
    type Output = Dual<T>;

    fn add(self, other: &Dual<T>) -> Dual<T> {
        *self + *other + Dual::from(T::ONE)
    }
}

#[func]
impl<T: Copy + Add<Output = T> + Mul<Output = T>> Mul for Dual<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Dual { value: self.value * other.value, slope: self.value * other.slope + self.slope * other.value }
    }
}

#[func]
impl Mul<Dual<f32>> for f32 {
    type Output = Dual<f32>;

    fn mul(self, other: Dual<f32>) -> Dual<f32> {
        Dual::from(self) * other
    }
}

#[func]
impl<T: Float> Neg for Dual<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Dual { value: -self.value, slope: -self.slope }
    }
}

#[func]
impl<T: Number> AddAssign for Dual<T> {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.slope += other.slope;
    }
}

#[func]
impl<T: Number> MulAssign<T> for Dual<T> {
    fn mul_assign(&mut self, factor: T) {
        *self = *self * factor.into();
    }
}

#[func]
impl<T: Number> From<T> for Dual<T> {
    fn from(value: T) -> Self {
        Dual { value, slope: T::ZERO }
    }
}

/// It has no `#[func]`, and hands on to what has.
impl<T: Float> Sub for Dual<T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// It has no `#[func]`, and would panic on zeros.
impl Div for Dual<i32> {
    type Output = i32;

    fn div(self, other: Self) -> i32 {
        self.value / other.value
    }
}

/// Equal and ordered modulo 8, where 7 is unordered.
#[derive(Clone, Copy, Debug, KernelValue)]
struct Dial(u8);

#[func]
impl PartialEq for Dial {
    fn eq(&self, other: &Self) -> bool {
        self.0 % 8 == other.0 % 8
    }
}

#[func]
impl PartialOrd for Dial {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        if self.0 == 7 { None } else { (self.0 % 8).partial_cmp(&(other.0 % 8)) }
    }
}

#[func]
impl Not for Dial {
    type Output = bool;

    fn not(self) -> bool {
        self.0 == 0
    }
}

#[func]
impl BitXor<u8> for Dial {
    type Output = u8;

    fn bitxor(self, other: u8) -> u8 {
        self.0.saturating_add(other)
    }
}

/// A symmetric matrix of 3 rows.
#[derive(Clone, Copy, Debug, KernelValue)]
struct Symmetric([i32; 6]);

#[func]
impl Index<(usize, usize)> for Symmetric {
    type Output = i32;

    #[track_caller]
    fn index(&self, (i, j): (usize, usize)) -> &i32 {
        &self.0[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]
    }
}

#[func]
impl IndexMut<(usize, usize)> for Symmetric {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut i32 {
        self.0[5] += 1000;
        &mut self.0[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]
    }
}

#[func]
fn horner<T: Copy + Add<Output = T> + Mul<Output = T>>(x: T, [a, b, c]: [T; 3]) -> T {
    (a * x + b) * x + c
}

#[func]
fn larger<T>(a: T, b: T) -> T
where
    T: PartialOrd,
{
    if b > a { b } else { a }
}

#[func]
trait Field {
    fn at(&self, x: f32) -> f32;

    fn rise(&self) -> f32 {
        self.at(1.0) - self.at(0.0)
    }
}

#[func]
impl Field for Dual<f32> {
    fn at(&self, x: f32) -> f32 {
        self.value + self.slope * x
    }
}

#[func]
fn rise_of(field: &impl Field) -> f32 {
    field.rise()
}

#[func]
fn twice_the_rise<F: Field>(field: &F) -> f32 {
    2.0 * rise_of(field)
}

same_as_host!(
    arithmetic_goes_to_its_impl,
    [0.5, -3.0, 1e30],
    |x: f32| -> ([Dual<f32>; 5], Dual<Dual<f32>>, [f32; 2]) {
        let (a, one) = (Dual { value: x, slope: 1.0 }, Dual::from(1.0));
        let (mut b, by_reference) = (-a * a + 2.0 * a, [&a, &one]);
        b += b * a;
        b *= 4.0 / 3.0 - x;
        let nested = Dual { value: a, slope: one };
        let all = [b, by_reference[0] + by_reference[1], horner(a, [one, a, b]), x.into(), Dual::default()];
        (all, horner(nested, [nested; 3]), [horner(x, [1.0, 2.0, 3.0]), twice_the_rise(&b)])
    }
);

same_as_host!(
    comparisons_go_to_their_impl,
    pairs(&[0, 3, 7, 11], &[0, 3, 7, 8]),
    |(a, b): (u8, u8)| -> ([bool; 8], [u8; 3]) {
        let (c, d) = (Dial(a), Dial(b));
        let lent = (&c, &d);
        ([c == d, c != d, c < d, c <= d, c > d, c >= d, lent.0 < lent.1, !c], [larger(c, d).0, larger(a, b), c ^ b])
    }
);

same_as_host!(indices_go_to_their_impl, pairs(&[0, 1, 2], &[0, 1]), |(i, j): (usize, usize)| -> (Symmetric, i32) {
    let mut m = Symmetric([1, 2, 3, 4, 5, 6]);
    let before = m[(j, i)];
    m[(i, j)] += 10;
    m[(1, 1)] = before;
    (m, m[(j, i)])
});

cases! {
    fn an_overloaded_update_is_atomic_or_a_reduction_for_each_scalar(device) {
        #[kernel]
        fn gather(x: &mut Array<Dual<i32>>) {
            let mut sum = Dual::default();
            for i in 0..1000 {
                x[i % 2] += x[2] * Dual::from(i as i32);
                sum += x[2];
            }
            x[2] = sum;
        }

        let mut x = array(device, &[Dual::default(), Dual::default(), Dual { value: 1, slope: 2 }]);
        run!(device, gather(&mut x))?;
        assert_eq!(x.to_vec()?, [249_500, 250_000, 1000].map(|value| Dual { value, slope: 2 * value }));
    }

    fn a_fault_in_a_function_that_tracks_its_caller_names_the_call(device) {
        #[kernel]
        fn read(x: &mut Array<i32>, matrix: Symmetric) {
            x[0] = matrix[(x.len(), 0)]; // tracked
        }

        let outcome = run!(device, read(&mut Array::zeros(device, [3])?, Symmetric([0; 6])));
        assert_says(outcome, &["`matrix`", "[6]", "@tracked"]);
    }

    fn an_impl_without_func_is_refused(device) {
        #[kernel]
        fn subject(x: &mut Array<Dual<f32>>, y: &mut Array<Dual<i32>>, #[comptime] case: u8) {
            if case == 0 {
                x[0] = x[0] - x[0]; // delegated
            } else if case == 1 {
                y[0].value = y[0] / y[0]; // panicking
            } else {
                y[0].value = (Some(Dial(1)) == Some(Dial(9))).into(); // nested
            }
        }

        let (mut x, mut y) = (Array::zeros(device, [1])?, Array::zeros(device, [1])?);
        assert_says(subject(device, &mut x, &mut y, 0), &["`Sub`, on `Dual`", "`#[func]`", "@delegated"]);
        assert_says(subject(device, &mut x, &mut y, 1), &["`Div`, on `Dual`", "@panicking"]);
        assert_says(subject(device, &mut x, &mut y, 2), &["`PartialEq` of `Dial`", "@nested"]);
    }
}
