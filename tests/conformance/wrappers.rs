//! A user's newtypes and containers, with the traits that Rust calls unseen: `Deref`, `DerefMut` and `IntoIterator`.

use std::ops::{Add, Deref, DerefMut};

use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Point {
    x: i64,
    y: i64,
}

#[func]
impl Point {
    fn sum(self) -> i64 {
        self.x + self.y
    }

    fn grow(&mut self) {
        self.x += 100;
    }
}

/// Has a field of the same name as its target's, and counts the times that it is borrowed mutably.
#[derive(Clone, Copy, KernelValue)]
struct Watched {
    x: i64,
    changes: i64,
    point: Point,
}

#[func]
impl Deref for Watched {
    type Target = Point;

    fn deref(&self) -> &Self::Target {
        &self.point
    }
}

#[func]
impl DerefMut for Watched {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.changes += 1;
        &mut self.point
    }
}

#[func]
fn watched(x: i64) -> Watched {
    Watched { x: 7, changes: 0, point: Point { x, y: 2 } }
}

#[func]
fn x_of(point: &Point) -> i64 {
    point.x
}

#[func]
fn reset(point: &mut Point) {
    point.y = 0;
}

as_in_rust!(fields_and_methods_are_found_through_a_deref, 3_117, |x| {
    let mut own = watched(x);
    own.y += 8;
    own.grow();
    let sum = own.sum();
    reset(&mut own);
    sum + own.x + own.y + 1_000 * own.changes
});

as_in_rust!(a_reference_is_coerced_through_a_deref, 7, |x| {
    let own = watched(x);
    let point: &Point = &own;
    let same: &Watched = &own;
    x_of(&own) + 10 * point.x + same.x
});

as_in_rust!(a_star_calls_deref_only_on_the_wrapper_itself, 1_007, |x| {
    let mut own = watched(x);
    *own = Point { x: 3 * x, y: 1 };
    let twice = &&own;
    let wrapper = **twice;
    let target = ***twice;
    wrapper.x + 10 * target.x + 1_000 * own.changes
});

#[derive(Clone, Copy, KernelValue)]
struct Metres(f32);

#[func]
impl Deref for Metres {
    type Target = f32;

    fn deref(&self) -> &f32 {
        &self.0
    }
}

#[func]
impl Add for Metres {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(*self + *other)
    }
}

as_in_rust!(a_newtype_has_the_methods_of_its_number, 4, |x| {
    let length = [Metres(x as f32), Metres(-3.0)].into_iter().fold(Metres(0.0), Metres::add);
    (length.abs() + (length.sin() - length.0.sin()) + Metres::add(length, Metres(4.0)).floor()) as i64
});

#[derive(Clone, Copy, KernelValue)]
struct Stack<T, const N: usize> {
    items: [T; N],
    len: usize,
}

#[func]
impl<T, const N: usize> Deref for Stack<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

#[func]
impl<T, const N: usize> DerefMut for Stack<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }
}

#[func]
impl<'a, T, const N: usize> IntoIterator for &'a Stack<T, N> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Leaves the first item out, so that a case can tell it from the other.
#[func]
impl<'a, T, const N: usize> IntoIterator for &'a mut Stack<T, N> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self[1..].iter_mut()
    }
}

#[func]
impl<T, const N: usize> IntoIterator for Stack<T, N> {
    type Item = T;
    type IntoIter = std::iter::Take<std::array::IntoIter<T, N>>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter().take(self.len)
    }
}

#[func]
impl<const N: usize> FromIterator<i64> for Stack<i64, N> {
    fn from_iter<I: IntoIterator<Item = i64>>(items: I) -> Self {
        let mut stack = Self { items: [0; N], len: 0 };
        for item in items {
            stack.items[stack.len] = item;
            stack.len += 1;
        }
        stack
    }
}

#[func]
fn last_of(items: &[i64]) -> i64 {
    items[items.len() - 1]
}

as_in_rust!(a_container_has_the_methods_of_a_slice, 3_952, |x| {
    let mut stack = Stack::<i64, 8>::from_iter([5, x, 2]);
    stack.sort_unstable();
    stack[2] = 9;
    stack[1] + 10 * 5 + 100 * last_of(&stack) + 1_000 * stack.len() as i64 + stack.iter().min().unwrap()
});

#[func]
fn double(stack: &mut Stack<i64, 8>) {
    for item in stack {
        *item *= 2;
    }
}

as_in_rust!(a_loop_takes_the_into_iter_of_its_reference, 105_105, |x| {
    let mut stack: Stack<i64, 8> = [1, x, 2].into_iter().collect();
    double(&mut stack);
    for item in &mut stack {
        *item += i64::from(*item > 3);
    }
    let mut digits = 0;
    for item in &stack {
        digits = 10 * digits + item;
    }
    stack.into_iter().fold(digits, |digits, item| 10 * digits + item)
});

#[func]
trait Extent {
    fn extent(&self) -> i64;
}

#[func]
impl Extent for Point {
    fn extent(&self) -> i64 {
        self.x.max(self.y)
    }
}

#[derive(KernelArgs)]
struct Both<'a, A, B>(&'a A, &'a B);

#[func]
fn extent_of<S>(shape: &S) -> i64
where
    S: Extent + ?Sized,
{
    shape.extent()
}

as_in_rust!(a_tuple_struct_holds_references_to_any_values, 5, |x| {
    let point = Point { x, y: 2 };
    let both = Both(&point, &3i64);
    extent_of(both.0) + both.1
});

#[func]
fn twice(step: fn(i64) -> i64, x: i64) -> i64 {
    step(step(x))
}

#[func]
const fn position<const WIDTH: i64>(row: i64, column: i64) -> i64 {
    row * WIDTH + column
}

as_in_rust!(a_helper_takes_a_fn_pointer_and_a_const_fn_can_be_generic, 9, |x| {
    twice(|x| 2 * x + 1, x) + twice(i64::abs, -x) + position::<4>(x, 5) + Option::from(x).map_or(0, |x: i64| x + 1)
});
