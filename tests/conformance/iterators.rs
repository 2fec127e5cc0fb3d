//! std's iterators give in a kernel what they give on the host.

use std::cmp::{self, Ordering, Reverse};
use std::iter::{self, Product, Sum};
use std::ops::{Add, Mul, Neg, Range};

use quadrille::prelude::*;

use crate::like_std::{digest, number, pulled};

/// Checks iterators of `i32`s, each by a loop over it and by calls of `next`.
macro_rules! same_items {
    ($name:ident, |$s:ident, $k:ident| $($items:expr),* $(,)?) => {
        like_std!($name, |$s, $k| $(digest($items), pulled($items)),*);
    };
}

same_items! { counted_adapters, |s, k|
    s.iter().copied().skip(k),
    s.iter().copied().take(k),
    s.iter().cloned().rev().skip(1).step_by(k + 1).take(3),
    s.iter().enumerate().skip(k).rev().map(|(i, x)| i as i32 * x),
    iter::zip(s, 1..).map(|(x, i)| x * i),
    (k as i32..).step_by(3).skip(2).take(s.len()),
    (-2..=k as i32).fuse(),
    ndrange([-1..k as i32, 2..4]).skip(1).map(|[i, j]| 10 * i + j),
    s.first().into_iter().copied(),
}

same_items! { adapters_that_test_each_item, |s, k|
    s.iter().copied().filter(|x| x % 2 == 0),
    s.iter().filter(|&&x| x > k as i32).rev().map(|x| 2 * x),
    s.iter().filter_map(|x| x.checked_div(k as i32 - x)),
    s.iter().copied().take_while(|&x| x != 3),
    s.iter().copied().skip_while(|&x| x < 4),
    s.iter().map_while(|&x| (x > -3).then_some(x + 1)),
    s.iter().scan(0, |sum, x| { *sum += x; (*sum < 12).then_some(*sum) }),
}

same_items! { adapters_of_a_filter, |s, k|
    s.iter().filter(|x| **x != 1).enumerate().map(|(i, x)| i as i32 - x),
    s.iter().copied().filter(|x| *x != 1).skip(k).take(4).step_by(2),
    s.iter().filter(|x| **x > 0).zip(s).map(|(a, b)| a - 3 * b),
    s.iter().zip(s.iter().filter(|x| **x > 0)).map(|(a, b)| a - 3 * b),
    s.iter().copied().filter(|x| *x < 2).cycle().take(2 * k),
    s.iter().copied().filter(|x| *x < 2).peekable().fuse(),
}

same_items! { adapters_that_join, |s, k|
    s.iter().copied().chain(0..k as i32),
    s.iter().copied().take_while(|&x| x > -2).chain(iter::once(7)).chain([8, 9]),
    s.iter().chain(s.iter().filter(|x| **x > 0)).rev().copied(),
    s.iter().flat_map(|&x| (0..x).map(move |y| x * y)),
    s.iter().flat_map(|&x| [x, -x]).rev().skip(k),
    s.chunks(k + 1).flatten().copied(),
    [s.first(), None, s.get(k)].into_iter().flatten().copied(),
}

same_items! { sources, |s, k|
    iter::successors(s.first().copied(), |x| (*x < 40).then(|| x.abs() * 2 + 1)),
    iter::successors(Some(1i32), |x| x.checked_mul(1000)).take(k),
    { let mut left = k as i32; iter::from_fn(move || { left -= 1; (left > 0).then_some(left) }) },
    { let mut last = 1; iter::repeat_with(move || { last *= 2; last }).take(k) },
    iter::repeat(4).take(k).chain(iter::repeat_n(5, s.len())).chain(iter::empty()).chain(iter::once_with(|| 6)),
}

like_std! { searches, |s, k|
    number(s.iter().find(|&&x| x > k as i32).copied()),
    number(s.iter().rfind(|&&x| x > k as i32).copied()),
    number(s.iter().find_map(|x| 12i32.checked_rem(*x).filter(|rest| *rest > 0))),
    s.iter().position(|&x| x == 2).map_or(-1, |at| at as i64),
    s.iter().rposition(|&x| x == 2).map_or(-1, |at| at as i64),
    number(s.iter().nth(k).copied()),
    number(s.iter().filter(|x| **x != 0).nth_back(k).copied()),
    number(s.iter().last().copied()),
    number(s.iter().copied().filter(|x| *x < 0).last()),
    (s.iter().count() + 100 * s.iter().filter(|x| **x > 1).count() + 10_000 * (1..k).len()) as i64,
    i64::from(s.iter().filter(|x| **x != 0).any(|x| 6 % x == 0)) + 2 * i64::from(s.iter().all(|x| *x > -4)),
    i64::from(s.iter().eq(s.iter().rev())) + 2 * i64::from(s.iter().take(k).is_sorted()),
}

like_std! { folds_and_extremes, |s, k|
    number(s.iter().copied().min()),
    number(s.iter().max().copied()),
    number(s.iter().copied().reduce(|a, b| 2 * a - b)),
    s.iter().enumerate().min_by_key(|(_, x)| x.abs()).map_or(-1, |(at, _)| at as i64),
    s.iter().enumerate().max_by_key(|&(_, x)| (x.abs(), Reverse(x % 2))).map_or(-1, |(at, _)| at as i64),
    (0..s.len()).min_by(|&a, &b| (s[a] as f32).total_cmp(&(s[b] as f32))).map_or(-1, |at| at as i64),
    (0..s.len()).max_by(|&a, &b| s[a].cmp(&s[b]).then_with(|| Ordering::Equal)).map_or(-1, |at| at as i64),
    number(s.iter().try_fold(1i32, |product, &x| product.checked_mul(1000 * x))),
    s.iter().try_for_each(|&x| if x == k as i32 { Err(x + 1) } else { Ok(()) }).err().map_or(-1, i64::from),
    number(s.iter().map(|x| 12i32.checked_div(*x)).sum()) + number((0..k).map(|at| s.get(at)).product()),
    s.iter().rfold(0, |so_far, &x| 3 * so_far + i64::from(x)),
    s.iter().filter(|x| **x > 0).map(|&x| i64::from(x)).product::<i64>(),
    s.iter().skip(k).filter(|x| **x != 2).sum::<i32>().into(),
    cmp::max((k, 1), (3, 0)).1 + cmp::min_by_key(k as i64, 2, |x| (x - 3).abs()),
}

like_std! { an_iterator_keeps_its_position, |s, k|
    {
        let mut items = s.iter().copied();
        let first = items.next();
        let last = items.next_back();
        let some: i32 = items.by_ref().take(k).sum();
        number(first) + 10 * number(last) + 100 * i64::from(some) + digest(items.clone()) + items.len() as i64
    },
    {
        let mut items = s.iter().filter(|x| **x != 0);
        let found = items.any(|x| *x > 2);
        let at = items.position(|x| *x < 0);
        i64::from(found) + 2 * at.unwrap_or(9) as i64 + digest(items.copied())
    },
    {
        let mut range = 0..=k as u8 * 51;
        let mut sum = 0;
        while let (Some(a), Some(b)) = (range.next(), range.next_back()) {
            sum += i64::from(a) * i64::from(b);
        }
        sum + i64::from(range.is_empty())
    },
    {
        let mut items = s.iter().peekable();
        let mut runs = 0;
        while let Some(x) = items.next() {
            while items.next_if(|next| *next > x).is_some() {}
            runs = 10 * runs + items.peek().map_or(0, |next| i64::from(**next));
        }
        runs
    },
    {
        let mut items = (0..3).flat_map(|i| i..k as i32);
        number(items.next()) + 10 * number(items.next_back()) + digest(&mut items) + number(items.next())
    },
    {
        let mut seen = 0;
        let found = [0, 1, 2, 3].into_iter().map(|x| { seen += 1; x }).any(|x| x == k);
        10 * seen + i64::from(found)
    },
    {
        let mut seen = 0;
        let third = s.iter().map(|x| { seen += x; seen }).skip(2).step_by(2).next();
        number(third) + 100 * i64::from(seen)
    },
    {
        let mut total = 0;
        'outer: for x in s.iter().copied().filter(|x| *x != 0).chain(1..4) {
            for y in (0..x).flat_map(|y| y..x) {
                match y {
                    2 if k > 3 => break 'outer,
                    3 => continue 'outer,
                    _ => total += i64::from(x * y),
                }
            }
        }
        total
    },
}

#[derive(KernelArgs)]
struct Countdown {
    left: i32,
    end: i32,
}

#[func]
impl Iterator for Countdown {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        (self.left > self.end).then(|| {
            self.left -= 1;
            self.left
        })
    }
}

#[func]
impl DoubleEndedIterator for Countdown {
    fn next_back(&mut self) -> Option<i32> {
        (self.left > self.end).then(|| {
            self.end += 1;
            self.end - 1
        })
    }
}

#[derive(Clone, Copy, KernelValue)]
struct Ring {
    len: i32,
}

#[func]
impl Ring {
    fn up_to(len: i32) -> impl Iterator<Item = Self> {
        (1..=len).map(|len| Self { len })
    }

    fn around(&self, at: i32) -> impl Iterator<Item = i32> {
        [-1, 1].into_iter().map(move |step| (at + step).rem_euclid(self.len))
    }
}

#[func]
trait Places {
    fn places(self) -> impl Iterator<Item = i32>;
}

#[func]
impl Places for Ring {
    fn places(self) -> impl Iterator<Item = i32> {
        0..self.len
    }
}

#[func]
fn multiples<T: Int>(values: &[T], of: T) -> impl DoubleEndedIterator<Item = T> {
    values.iter().copied().filter(move |&x| x % of == T::ZERO)
}

#[func]
fn total<T: Number>(values: &[T]) -> T {
    values.iter().sum()
}

#[func]
fn either_side(of: i32, below: bool) -> Range<i32> {
    if below { of - 3..of } else { of + 1..of + 3 }
}

#[func]
fn some_end(s: &[i32], k: usize) -> impl Iterator<Item = &i32> {
    if k > s.len() {
        return s.iter();
    }
    s[k..].iter()
}

same_items! { iterators_of_the_users_own, |s, k|
    Countdown { left: k as i32, end: -1 },
    Countdown { left: 9, end: k as i32 }.rev().zip(s).map(|(a, b)| a * b),
    (0..3).flat_map(|left| Countdown { left, end: -(k as i32) }),
    Ring { len: 4 }.around(k as i32),
    Ring::up_to(k as i32).flat_map(Ring::places).chain(Ring::up_to(2).flat_map(|ring| ring.places())),
    multiples(s, k as i32 + 1).rev(),
    either_side(k as i32, s.len() > 4),
    some_end(s, k).copied(),
}

#[derive(Clone, Copy, KernelValue)]
struct Tally {
    count: i32,
    total: i32,
}

#[func]
impl<'a> Sum<&'a i32> for Tally {
    fn sum<I: Iterator<Item = &'a i32>>(items: I) -> Self {
        items.fold(Self { count: 0, total: 0 }, |own, x| Self { count: own.count + 1, total: own.total + x })
    }
}

#[func]
impl Product<i32> for Tally {
    fn product<I: Iterator<Item = i32>>(mut items: I) -> Self {
        Self { count: items.next().unwrap_or(0), total: items.product() }
    }
}

#[func]
impl Tally {
    fn score(self) -> i64 {
        (100 * self.count + self.total).into()
    }
}

like_std! { sums_of_structs_and_vectors, |s, k|
    s.iter().sum::<Tally>().score() + i64::from(total(s)),
    {
        let mut items = s.iter().copied();
        items.by_ref().take(k).product::<Tally>().score() + digest(items)
    },
    s.iter().map(|&x| IVec2::new(x, x * x)).sum::<IVec2>().dot(IVec2::new(1, 100)).into(),
    s.iter().map(|&x| Mat2::from_cols_array(&[x as f32, 1.0, 1.0, 0.0])).product::<Mat2>().x_axis.y as i64,
}

#[derive(Clone, Copy, KernelValue)]
enum Step {
    Stay,
    By(i32),
}

#[func]
fn twice(x: i32) -> i32 {
    2 * x
}

#[func]
fn thrice(x: i32) -> i32 {
    3 * x
}

like_std! { paths_are_functions, |s, k|
    s.iter().map(|&x| x as f32).map(f32::abs).fold(f32::NEG_INFINITY, f32::max).max(0.0) as i64,
    s.iter().copied().map(i64::from).fold(0, Add::add),
    number(s.iter().copied().map(Neg::neg).reduce(i32::mul)),
    number(s.iter().copied().reduce(Ord::max)) + number(s.iter().copied().max_by(Ord::cmp)),
    digest(s.iter().map(Clone::clone).map(Some).filter(Option::is_some).map(Option::unwrap)),
    s.iter().map(|&total| Tally { count: 1, total }).map(Tally::score).sum::<i64>(),
    s.iter().map(|&x| Vec2::splat(x as f32)).map(Vec2::length_squared).map(f32::sqrt).sum::<f32>() as i64,
    digest(s.iter().copied().map(Step::By).chain([Step::Stay]).map(|step| if let Step::By(x) = step { x } else { 9 })),
    {
        fn inner<T: Number>(x: T) -> T { x * x }
        digest(s.iter().copied().map(inner))
    },
    Add::add(k as i64, 2) + Mul::mul(&3, k as i64),
    digest(s.iter().copied().map(|x| if k > 2 { twice } else { thrice }(x))),
}

like_std!(
    orderings_of_two,
    |s, k| s.iter().cmp(s.iter().skip(k)) as i64,
    number(s.iter().map(|&x| (x as f32).sqrt()).partial_cmp([1.0, 2.0]).map(|order| order as i32)),
    i64::from(s.iter().take(k).lt(s)) + 2 * i64::from(s.iter().take(k).ge(s)),
    i64::from(s.iter().rev().le(s)) + 2 * i64::from(s.iter().rev().gt(s)),
    number(s.iter().try_rfold(k as i32, |so_far, &x| (x != 6).then_some(3 * so_far + x))),
);
