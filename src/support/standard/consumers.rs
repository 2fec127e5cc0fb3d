//! Gives kernels the methods that take items from an iterator. Each is a serial loop.
//!
//! A method that takes `&mut self` gets the iterator by value if nothing else can see it. So it must use `self` once.

use std::cmp::Ordering;
use std::iter::{Product, Sum};

use quadrille_runtime::Placeholder;

use super::{BACKWARDS, FORWARDS, Internals};
use crate::{KernelValue, func};

/// An `Option` or a `Result`, as `try_fold` sees it.
#[func]
pub trait Attempt: Sized {
    /// What it holds unless it has failed.
    type Output;

    /// Returns an attempt that has succeeded.
    fn of(output: Self::Output) -> Self;
    /// Returns whether it is `None` or an `Err`.
    fn has_failed(&self) -> bool;
    /// Returns what it holds.
    fn output(self) -> Self::Output;
}

#[func]
impl<T> Attempt for Option<T> {
    type Output = T;

    fn of(output: T) -> Self {
        Some(output)
    }

    fn has_failed(&self) -> bool {
        self.is_none()
    }

    fn output(self) -> T {
        self.unwrap()
    }
}

#[func]
impl<T: KernelValue, E: KernelValue> Attempt for Result<T, E> {
    type Output = T;

    fn of(output: T) -> Self {
        Ok(output)
    }

    fn has_failed(&self) -> bool {
        self.is_err()
    }

    fn output(self) -> T {
        self.unwrap_or_else(|_| unreachable!())
    }
}

std_methods! {
    #[__iterators]
    ConsumerMethods<I>, impl[I: Iterator] for I:

    fn next(&mut self) -> Option<I::Item> { self.pull(FORWARDS) }
    fn next_back(&mut self) -> Option<I::Item> where [I: DoubleEndedIterator] { self.pull(BACKWARDS) }
    fn nth(&mut self, number: usize) -> Option<I::Item> { self.skip(number).next() }
    fn nth_back(&mut self, number: usize) -> Option<I::Item> where [I: DoubleEndedIterator] { self.rev().nth(number) }
    fn count(self) -> usize { self.fold(0, |count, _| count + 1) }
    fn last(self) -> Option<I::Item> { self.fold(None, |_, item| Some(item)) }
    fn sum[S: Sum<I::Item> + KernelValue](self) -> S { self.into_iter().add_up() }
    fn product[S: Product<I::Item> + KernelValue](self) -> S { self.into_iter().multiply_up() }
    fn for_each[F: FnMut(I::Item)](self, mut function: F) -> () {
        for item in self {
            function(item);
        }
    }
    fn fold[B, F: FnMut(B, I::Item) -> B](self, initial: B, mut function: F) -> B {
        let mut accumulator = initial;
        for item in self {
            accumulator = function(accumulator, item);
        }
        accumulator
    }
    fn rfold[B, F: FnMut(B, I::Item) -> B](self, initial: B, function: F) -> B where [I: DoubleEndedIterator] {
        self.rev().fold(initial, function)
    }
    fn try_fold[B, F: FnMut(B, I::Item) -> R, R: Attempt<Output = B>](&mut self, initial: B, mut function: F) -> R {
        let mut accumulator = initial;
        for item in self {
            let attempt = function(accumulator, item);
            if attempt.has_failed() {
                return attempt;
            }
            accumulator = attempt.output();
        }
        R::of(accumulator)
    }
    fn try_rfold[B, F: FnMut(B, I::Item) -> R, R: Attempt<Output = B>](&mut self, initial: B, function: F) -> R
    where [I: DoubleEndedIterator] {
        self.rev().try_fold(initial, function)
    }
    fn try_for_each[F: FnMut(I::Item) -> R, R: Attempt<Output = ()>](&mut self, mut function: F) -> R {
        self.try_fold((), |(), item| function(item))
    }
    fn reduce[F: FnMut(I::Item, I::Item) -> I::Item](self, mut function: F) -> Option<I::Item> {
        if self.is_counted() {
            let mut items = self.into_iter();
            let first = items.next()?;
            return Some(items.fold(first, function));
        }
        self.fold(None, |so_far, item| Some(if let Some(so_far) = so_far { function(so_far, item) } else { item }))
    }
    fn any[F: FnMut(I::Item) -> bool](&mut self, mut test: F) -> bool {
        // A short loop skips its remaining items instead of breaking out. With no exit it can be unrolled, and it keeps
        // the lanes of a vector together. An iterator does not count as short if making its items runs the user's code.
        if self.is_short() {
            return self.fold(false, |found, item| found || test(item));
        }
        for item in self {
            if test(item) {
                return true;
            }
        }
        false
    }
    fn all[F: FnMut(I::Item) -> bool](&mut self, mut test: F) -> bool { !self.any(|item| !test(item)) }
    fn find_map[B, F: FnMut(I::Item) -> Option<B>](&mut self, mut function: F) -> Option<B> {
        for item in self {
            let found = function(item);
            if found.is_some() {
                return found;
            }
        }
        None
    }
    fn find[P: FnMut(&I::Item) -> bool](&mut self, mut test: P) -> Option<I::Item> {
        for item in self {
            if test(&item) {
                return Some(item);
            }
        }
        None
    }
    fn rfind[P: FnMut(&I::Item) -> bool](&mut self, test: P) -> Option<I::Item> where [I: DoubleEndedIterator] {
        self.rev().find(test)
    }
    fn position[P: FnMut(I::Item) -> bool](&mut self, mut test: P) -> Option<usize> {
        for (position, item) in self.enumerate() {
            if test(item) {
                return Some(position);
            }
        }
        None
    }
    fn rposition[P: FnMut(I::Item) -> bool](&mut self, test: P) -> Option<usize>
    where [I: ExactSizeIterator + DoubleEndedIterator] {
        let len = self.len();
        self.rev().position(test).map(|from_end| len - 1 - from_end)
    }
    // Of equal items, the least is the first and the greatest is the last.
    fn min_by[F: FnMut(&I::Item, &I::Item) -> Ordering](self, mut compare: F) -> Option<I::Item> {
        self.best(|least, item| compare(least, item).is_gt())
    }
    fn max_by[F: FnMut(&I::Item, &I::Item) -> Ordering](self, mut compare: F) -> Option<I::Item> {
        self.best(|greatest, item| compare(greatest, item).is_le())
    }
    fn min(self) -> Option<I::Item> where [I::Item: Ord + Placeholder] { self.best(|least, item| *item < *least) }
    fn max(self) -> Option<I::Item> where [I::Item: Ord + Placeholder] {
        self.best(|greatest, item| *item >= *greatest)
    }
    fn min_by_key[K: Ord + Placeholder, F: FnMut(&I::Item) -> K](self, mut key: F) -> Option<I::Item> {
        Some(self.map(|item| (key(&item), item)).reduce(|least, pair| if pair.0 < least.0 { pair } else { least })?.1)
    }
    fn max_by_key[K: Ord + Placeholder, F: FnMut(&I::Item) -> K](self, mut key: F) -> Option<I::Item> {
        Some(self.map(|item| (key(&item), item)).reduce(|most, pair| if pair.0 < most.0 { most } else { pair })?.1)
    }
    fn eq[U: IntoIterator](self, other: U) -> bool where [I::Item: PartialEq<U::Item>] {
        let mut others = other.into_iter();
        for item in self {
            if others.next().is_none_or(|other| item != other) {
                return false;
            }
        }
        others.next().is_none()
    }
    fn ne[U: IntoIterator](self, other: U) -> bool where [I::Item: PartialEq<U::Item>] { !self.eq(other) }
    fn partial_cmp[U: IntoIterator](self, other: U) -> Option<Ordering>
    where [I::Item: PartialOrd<U::Item> + Placeholder, U::Item: Placeholder] {
        let mut others = other.into_iter();
        for item in self {
            let Some(other) = others.next() else { return Some(Ordering::Greater) };
            if item != other {
                return if item < other { Some(Ordering::Less) } else { (item > other).then_some(Ordering::Greater) };
            }
        }
        Some(if others.next().is_some() { Ordering::Less } else { Ordering::Equal })
    }
    fn cmp[U: IntoIterator<Item = I::Item>](self, other: U) -> Ordering where [I::Item: Ord + Placeholder] {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
    fn lt[U: IntoIterator](self, other: U) -> bool
    where [I::Item: PartialOrd<U::Item> + Placeholder, U::Item: Placeholder] {
        self.partial_cmp(other).is_some_and(|order| order.is_lt())
    }
    fn le[U: IntoIterator](self, other: U) -> bool
    where [I::Item: PartialOrd<U::Item> + Placeholder, U::Item: Placeholder] {
        self.partial_cmp(other).is_some_and(|order| order.is_le())
    }
    fn gt[U: IntoIterator](self, other: U) -> bool
    where [I::Item: PartialOrd<U::Item> + Placeholder, U::Item: Placeholder] {
        self.partial_cmp(other).is_some_and(|order| order.is_gt())
    }
    fn ge[U: IntoIterator](self, other: U) -> bool
    where [I::Item: PartialOrd<U::Item> + Placeholder, U::Item: Placeholder] {
        self.partial_cmp(other).is_some_and(|order| order.is_ge())
    }
    fn is_sorted_by[F: FnMut(&I::Item, &I::Item) -> bool](self, mut are_in_order: F) -> bool {
        let mut last = None;
        for item in self {
            if last.as_ref().is_some_and(|last| !are_in_order(last, &item)) {
                return false;
            }
            last = Some(item);
        }
        true
    }
    fn is_sorted(self) -> bool where [I::Item: PartialOrd + Placeholder] { self.is_sorted_by(|a, b| *a <= *b) }
    fn is_sorted_by_key[F: FnMut(I::Item) -> K, K: PartialOrd + Placeholder](self, key: F) -> bool {
        self.map(key).is_sorted()
    }
}

std_methods! {
    #[__iterators]
    Extremes<I>, impl[I: Iterator] for I:

    // Each item comes with a snapshot to compare, so that the best number so far is not loaded again and again.
    fn best(self, mut is_replaced: impl FnMut(&I::Item, &I::Item) -> bool) -> Option<I::Item> {
        let pairs = self.map(|item| (item.snapshot(), item));
        Some(pairs.reduce(|best, pair| if is_replaced(&best.0, &pair.0) { pair } else { best })?.1)
    }
}
