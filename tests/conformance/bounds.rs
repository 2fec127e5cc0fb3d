//! Generic code that knows its types only by the bounds that plain Rust needs, and the structs that gather references.

use std::ops::{Add, Index, IndexMut};

use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Backwards([i64; 3]);

#[func]
impl Index<usize> for Backwards {
    type Output = i64;

    fn index(&self, k: usize) -> &i64 {
        &self.0[2 - k]
    }
}

#[func]
impl IndexMut<usize> for Backwards {
    fn index_mut(&mut self, k: usize) -> &mut i64 {
        &mut self.0[2 - k]
    }
}

#[func]
trait State: IndexMut<usize, Output = i64> {
    fn stir(&mut self) -> i64 {
        for k in 0..2 {
            self[k] += 10 * self[k + 1];
        }
        self[0]
    }
}

#[func]
impl State for Backwards {}

#[func]
impl State for [i64; 3] {}

#[func]
fn weighted<U: Index<usize, Output = i64>>(u: &U, weights: &[i64]) -> i64 {
    (0..2).map(|k| u[k] * weights[k]).sum()
}

as_in_rust!(an_index_bound_takes_arrays_vectors_and_own_types, 374, |x| {
    let (mut plain, mut own) = ([x, 1, 2], Backwards([x, 1, 2]));
    plain.stir()
        + own.stir()
        + weighted(&plain, &[1, 2])
        + weighted(&own, &[3, 4])
        + weighted(&Vector::from([x, 260]), &[5, 1])
});

#[func]
trait Twice: Copy + Add<Output = Self> {
    fn twice(self) -> Self {
        self + self.clone()
    }
}

#[func]
impl Twice for I64Vec2 {}

#[func]
trait Policy {
    type Action: Into<i64>;
    type Sum: Default + Twice;

    fn act(&self) -> Self::Action;
    fn total(&self, so_far: Self::Sum) -> i64;
}

#[func]
impl Policy for Backwards {
    type Action = i32;
    type Sum = I64Vec2;

    fn act(&self) -> i32 {
        self[0] as i32
    }

    fn total(&self, so_far: I64Vec2) -> i64 {
        (so_far + 2).twice().element_sum()
    }
}

#[func]
fn follow<P: Policy>(policy: &P) -> i64 {
    policy.act().into() + policy.total(P::Sum::default().twice())
}

as_in_rust!(associated_types_and_supertraits_need_no_further_bounds, 9, |x| { follow(&Backwards([0, 0, x + 1])) });

#[derive(KernelArgs)]
struct Gathered<'a> {
    first: Option<&'a mut i64>,
    second: (u8, Option<&'a mut [i64]>),
    both: [&'a i64; 2],
}

#[func]
impl Gathered<'_> {
    fn push(&mut self) {
        if let Some(first) = &mut self.first {
            **first += self.both[0];
        }
        if let (step, Some(items)) = &mut self.second {
            items[1] += i64::from(*step) * self.both[1];
        }
    }
}

as_in_rust!(a_struct_holds_options_tuples_and_arrays_of_references, 107, |x| {
    let (mut a, mut b) = (1, [2, 3]);
    Gathered { first: (x % 2 == 0).then_some(&mut a), second: (2, (x < 4).then_some(&mut b[..])), both: [&x, &2] }
        .push();
    100 * a + b[1]
});

#[derive(Clone, Copy, Default, KernelValue)]
struct Few {
    items: [i64; 4],
    len: usize,
}

#[func]
impl Extend<i64> for Few {
    fn extend<I: IntoIterator<Item = i64>>(&mut self, items: I) {
        for item in items.into_iter().take(4 - self.len) {
            self.items[self.len] = item;
            self.len += 1;
        }
    }
}

#[func]
impl FromIterator<i64> for Few {
    fn from_iter<I: IntoIterator<Item = i64>>(items: I) -> Self {
        let mut few = Self::default();
        few.extend(items);
        few
    }
}

as_in_rust!(items_are_collected_in_an_own_container, 782, |x| {
    let mut few: Few = (0..x).filter(|k| k % 3 != 0).collect();
    few.extend([7, 8]);
    10 * few.items[..few.len].iter().fold(0, |digits, item| 10 * digits + item) + few.len as i64
});

#[func]
trait Cost {
    fn of(&self, x: i64) -> i64;

    fn times(self, weight: i64) -> Weighted<Self>
    where
        Self: Sized,
    {
        Weighted(weight, self)
    }

    fn summed<const N: usize>(&self, at: impl Fn(i64) -> i64) -> i64 {
        (0..N as i64).map(|k| self.of(at(k))).sum()
    }
}

#[derive(Clone, Copy, KernelValue)]
struct Weighted<C>(i64, C);

#[func]
impl<C: Cost + Copy> Cost for Weighted<C> {
    fn of(&self, x: i64) -> i64 {
        self.0 * self.1.of(x)
    }
}

#[func]
impl Cost for Backwards {
    fn of(&self, x: i64) -> i64 {
        self[0] + x
    }
}

#[derive(KernelArgs)]
struct Table(Array<i64>);

#[func]
impl Cost for Table {
    fn of(&self, x: i64) -> i64 {
        self.0[x]
    }
}

impl Table {
    #[kernel]
    fn with<const N: usize>(&self, other: &impl Cost) -> i64 {
        self.of(N as i64) + other.of(1)
    }
}

#[func]
fn repeated<const N: usize>(x: i64, step: impl Fn(i64) -> i64, weights: &impl Cost) -> i64 {
    (0..N).fold(x, |x, _| step(x) + weights.of(0))
}

as_in_rust!(a_turbofish_leaves_out_impl_trait, 61, |x| {
    let cost = Backwards([0, 0, x + 1]).times(2);
    cost.summed::<3>(|k| k * x) + repeated::<2>(x + 1, |y| 6 * y + 1, &cost) - 2
});

cases! {
    fn a_kernel_borrows_a_value_or_a_struct_of_arrays_by_a_trait_alone(device) {
        #[kernel]
        fn subject<const N: usize>(cost: &impl Cost) -> i64 {
            cost.summed::<N>(|k| k)
        }

        let table = Table(crate::harness::array(device, &[5, 7, 100]));
        assert_eq!((subject::<2>(device, &table)?, subject::<3>(device, &table)?), (12, 112));
        assert_eq!(subject::<2>(device, &Backwards([0, 0, 1]).times(10))?, 30);
        assert_eq!(subject::<2>(device, &Backwards([0, 0, 1]))?, 3);
        assert_eq!((table.with::<2>(device, &table)?, table.with::<2>(device, &Backwards([3; 3]))?), (107, 104));
    }
}

/// A scalar whose methods have the names of a float's. They differ from those, so that a test can tell which one ran.
#[func]
trait Real: Copy {
    fn sqrt(self) -> Self;
    fn max(self, other: Self) -> Self;

    fn exp2(self) -> Self {
        self.sqrt()
    }
}

#[func]
impl Real for f64 {
    fn sqrt(self) -> Self {
        self.sqrt() + Self::sqrt(self) + f64::exp2(2.0)
    }

    fn max(self, other: Self) -> Self {
        self - other
    }
}

#[func]
impl Real for Backwards {
    fn sqrt(self) -> Self {
        Self([self[0], self[1], self[2]])
    }

    fn max(self, other: Self) -> Self {
        Self([self[0], other[0], 1])
    }
}

#[func]
fn through_the_trait<T: Real>(x: T) -> T {
    T::max(x.sqrt(), Real::exp2(x).max(x))
}

as_in_rust!(a_trait_can_have_the_names_of_a_numbers_methods, 100, |x| {
    let square = ((x + 2) * (x + 2)) as f64;
    let own = [square].iter().map(|y| y.sqrt() + y.exp2() + y.max(1.0)).sum::<f64>() + square.sqrt() + square.max(0.0);
    let by_path = [square].map(f64::sqrt)[0] + [square].map(Real::sqrt)[0] + <f64 as Real>::max(square, 1.0);
    let other = through_the_trait(Backwards([x, 2, 3]).sqrt()).max(Backwards::sqrt(Backwards([54, 0, 0])));
    (own + by_path + through_the_trait(square)) as i64 + other[0] + other[1]
});

#[func]
impl Backwards {
    fn add_to(self, total: &mut i64) {
        *total += self[0];
    }
}

#[func]
fn add_chosen(total: &mut i64, items: &[Backwards], chosen: Option<usize>) {
    if let Some(k) = chosen {
        items[k].add_to(total);
        items[items[k][1] as usize].add_to(total);
        *total *= 2;
    }
}

as_in_rust!(a_method_of_an_element_borrows_its_arguments_again, 24, |x| {
    let mut total = x;
    add_chosen(&mut total, &[Backwards([0, 1, 5]), Backwards([0, 0, 7])], Some(x as usize % 2));
    total
});

#[derive(Clone, Copy, KernelValue)]
struct Stack<T, const N: usize> {
    items: [Option<T>; N],
    len: usize,
}

#[func]
impl<T, const N: usize> Stack<T, N> {
    fn new() -> Self {
        Self { items: [const { None }; N], len: 0 }
    }

    fn push(&mut self, item: T) {
        self.items[self.len] = Some(item);
        self.len += 1;
    }

    fn map<U>(self, function: impl Fn(T) -> U) -> Stack<U, N> {
        Stack { items: self.items.map(|item| item.map(&function)), len: self.len }
    }
}

#[func]
fn top_or_default<T: Default, const N: usize>(stack: &mut Stack<T, N>) -> T {
    stack.items[stack.len - 1].take().unwrap_or_default()
}

#[func]
fn either<T>(is_first: bool, first: T, second: T) -> T {
    if is_first { first } else { second }
}

#[func]
fn copy_first<T: Clone>(from: &[T], to: &mut [T]) {
    to[0] = from[0].clone();
}

#[func]
fn scaling(factor: i64) -> impl Fn(&i32) -> i64 {
    move |x| factor * x.abs() as i64
}

as_in_rust!(a_type_parameter_needs_no_bound, 23, |x| {
    let mut stack = Stack::<i32, 2>::new();
    stack.push(x as i32 - 3);
    let mut both = I64Vec2::new(x, 2);
    copy_first(&[top_or_default(&mut stack.map(|item| scaling(7)(&item)))], both.as_mut());
    *either(x > 2, &x, &both.y) + both.as_ref()[0]
});

as_in_rust!(tuples_arrays_and_options_have_extremes, 22, |x| {
    (x, 1).max((2, 0)).0 + 10 * [2, x].min([x + 2, 3])[0] + 100 * Some(x).max(None).min(Some(4)).unwrap_or(9)
});

#[func]
impl<T> From<(T, usize)> for Stack<T, 1> {
    fn from((item, len): (T, usize)) -> Self {
        Self { items: [Some(item)], len }
    }
}

#[func]
fn sum_of<A: Add<R, Output = A>, R>(a: A, other: R) -> A {
    a + other
}

#[func]
impl Backwards {
    fn after(&self, first: &impl Fn(i64) -> i64, second: &mut impl FnMut(i64)) {
        second(first(self[0]));
    }
}

as_in_rust!(an_operand_needs_no_bound_and_a_method_borrows_closures, 9, |x| {
    let mut total = sum_of(I64Vec2::splat(x), I64Vec2::X).x + Stack::from((x, 1)).len as i64;
    Backwards([0, 0, 7]).after(&|y| y + x, &mut |y| total += y);
    total
});
