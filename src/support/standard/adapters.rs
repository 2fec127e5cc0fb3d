//! Gives kernels the methods that make one iterator from another.
//!
//! Lowering works out `map`, `zip`, `skip` and a few more directly if it can count the items, so their bodies here are
//! for the other iterators. `ir/src/lower/stream.rs` explains the closures that a stream is made of.

use std::iter::{
    Chain, Cloned, Copied, Cycle, Enumerate, Filter, FilterMap, FlatMap, Flatten, Fuse, Inspect, Map, MapWhile,
    Peekable, Rev, Scan, Skip, SkipWhile, StepBy, Take, TakeWhile, Zip,
};

use super::{BACKWARDS, FORWARDS, Internals};
use crate::KernelValue;

/// What a stage does with an item: whether it ends the stream, and otherwise the item that it gives, if any.
type Step<B> = (bool, Option<B>);

std_methods! {
    #[__iterators]
    Stages<I>, impl[I: Iterator] for I:

    // Returns the stream of what `step` makes of each item. No item is taken unless `goes_on` holds for the state.
    fn staged[S, B, R](
        self,
        is_stateless: bool,
        state: S,
        goes_on: impl Fn(&S) -> bool,
        step: impl Fn(&mut S, I::Item) -> Step<B>
    ) -> R {
        (self.into_iter(), state, goes_on, step).stream(
            is_stateless,
            |(items, state, goes_on, step), way| loop {
                if !goes_on(state) {
                    return None;
                }
                let (ends, item) = step(state, items.pull(way)?);
                if ends {
                    return None;
                }
                if item.is_some() {
                    return item;
                }
            },
            |(items, mut state, goes_on, step), way, body| {
                if goes_on(&state) {
                    for item in items.along(way) {
                        let (ends, item) = step(&mut state, item);
                        if ends {
                            break;
                        }
                        if let Some(item) = item {
                            body(item);
                        }
                        if !goes_on(&state) {
                            break;
                        }
                    }
                }
            },
        )
    }
}

std_methods! {
    #[__iterators]
    AdapterMethods<I>, impl[I: Iterator] for I:

    fn by_ref(&mut self) -> &mut I { self }
    fn rev(self) -> Rev<I> where [I: DoubleEndedIterator] { self.reversed().disguise() }
    fn map[B, F: FnMut(I::Item) -> B](self, function: F) -> Map<I, F> {
        self.staged(true, function, |_| true, |function, item| (false, Some(function(item))))
    }
    fn copied['a, T: Copy + 'a](self) -> Copied<I> where [I: Iterator<Item = &'a T>] {
        self.staged(true, (), |_| true, |_, item| (false, Some(*item)))
    }
    fn cloned['a, T: KernelValue](self) -> Cloned<I> where [I: Iterator<Item = &'a T>] {
        self.map(|item| item.clone()).disguise()
    }
    fn inspect[F: FnMut(&I::Item)](self, function: F) -> Inspect<I, F> {
        self.staged(true, function, |_| true, |function, item| {
            function(&item);
            (false, Some(item))
        })
    }
    fn filter[P: FnMut(&I::Item) -> bool](self, test: P) -> Filter<I, P> {
        self.staged(true, test, |_| true, |test, item| {
            let passes = test(&item);
            (false, item.only_if(passes))
        })
    }
    fn filter_map[B, F: FnMut(I::Item) -> Option<B>](self, function: F) -> FilterMap<I, F> {
        self.staged(true, function, |_| true, |function, item| (false, function(item)))
    }
    fn enumerate(self) -> Enumerate<I> {
        self.staged(false, 0usize, |_| true, |count, item| {
            *count += 1;
            (false, Some((*count - 1, item)))
        })
    }
    fn skip(self, count: usize) -> Skip<I> {
        self.staged(false, count, |_| true, |left, item| {
            let passes = *left == 0;
            *left = left.saturating_sub(1);
            (false, item.only_if(passes))
        })
    }
    fn take(self, count: usize) -> Take<I> {
        self.staged(false, count, |left| *left > 0, |left, item| {
            *left -= 1;
            (false, Some(item))
        })
    }
    fn step_by(self, step: usize) -> StepBy<I> {
        assert!(step != 0, "the step of `step_by` is zero");
        self.staged(false, (0usize, step), |_| true, |(wait, step), item| {
            let passes = *wait == 0;
            *wait = if passes { *step } else { *wait } - 1;
            (false, item.only_if(passes))
        })
    }
    fn skip_while[P: FnMut(&I::Item) -> bool](self, test: P) -> SkipWhile<I, P> {
        self.staged(false, (false, test), |_| true, |(has_begun, test), item| {
            *has_begun = *has_begun || !test(&item);
            (false, item.only_if(*has_begun))
        })
    }
    fn take_while[P: FnMut(&I::Item) -> bool](self, test: P) -> TakeWhile<I, P> {
        self.staged(false, (false, test), |state| !state.0, |(has_ended, test), item| {
            *has_ended = !test(&item);
            (*has_ended, Some(item))
        })
    }
    fn map_while[B, F: FnMut(I::Item) -> Option<B>](self, function: F) -> MapWhile<I, F> {
        self.staged(false, function, |_| true, |function, item| {
            let item = function(item);
            (item.is_none(), item)
        })
    }
    fn scan[S, B, F: FnMut(&mut S, I::Item) -> Option<B>](self, state: S, function: F) -> Scan<I, S, F> {
        self.staged(false, (state, function), |_| true, |(state, function), item| {
            let item = function(state, item);
            (item.is_none(), item)
        })
    }
    fn fuse(self) -> Fuse<I> {
        (self, false).forward_stream(|(items, has_ended), way| {
            let item = if *has_ended { None } else { items.pull(way) };
            *has_ended = item.is_none();
            item
        })
    }
    fn zip[U: IntoIterator](self, other: U) -> Zip<I, U::IntoIter> {
        (self, other.into_iter()).stream(
            false,
            |(first, second), way| Some((first.pull(way)?, second.pull(way)?)),
            |(first, mut second), way, body| {
                for item in first.along(way) {
                    let Some(other) = second.pull(FORWARDS) else { break };
                    body((item, other));
                }
            },
        )
    }
    fn chain[U: IntoIterator<Item = I::Item>](self, other: U) -> Chain<I, U::IntoIter> {
        ((self, true), (other.into_iter(), true)).stream(
            true,
            |(first, second), way| match way & BACKWARDS {
                FORWARDS => first.pull_if_open(way).or_else(|| second.pull_if_open(way)),
                _ => second.pull_if_open(way).or_else(|| first.pull_if_open(way)),
            },
            |(first, second), way, body| match way & BACKWARDS {
                FORWARDS => {
                    first.each_if_open(way, body);
                    second.each_if_open(way, body);
                }
                _ => {
                    second.each_if_open(way, body);
                    first.each_if_open(way, body);
                }
            },
        )
    }
    fn flatten(self) -> Flatten<I> where [I::Item: IntoIterator] { self.flat_map(|items| items).disguise() }
    fn flat_map[U: IntoIterator, F: FnMut(I::Item) -> U](self, function: F) -> FlatMap<I, U, F> {
        // The state holds the inner iterators that have been begun, at the front and at the back.
        (self, function, None::<U::IntoIter>, None::<U::IntoIter>).stream(
            true,
            |(outer, function, front, back), way| {
                let (near, far) = if way & BACKWARDS == FORWARDS { (front, back) } else { (back, front) };
                loop {
                    if let Some(items) = near
                        && let Some(item) = items.pull(way)
                    {
                        return Some(item);
                    }
                    *near = outer.pull(way).map(|item| function(item).into_iter());
                    if near.is_none() {
                        return far.as_mut()?.pull(way);
                    }
                }
            },
            |(outer, mut function, front, back), way, body| {
                let (near, far) = if way & BACKWARDS == FORWARDS { (front, back) } else { (back, front) };
                if let Some(items) = near {
                    (items, true).each_if_open(way & BACKWARDS, body);
                }
                for item in outer.along(way) {
                    (function(item).into_iter(), true).each_if_open(way, body);
                }
                if let Some(items) = far {
                    (items, true).each_if_open(way & BACKWARDS, body);
                }
            },
        )
    }
    fn cycle(self) -> Cycle<I> where [I: Clone] {
        (self.clone(), self).forward_stream(|(whole, rest), way| {
            rest.pull(way).or_else(|| {
                *rest = whole.clone();
                rest.pull(way)
            })
        })
    }
    fn peekable(self) -> Peekable<I> {
        (self, None::<Option<I::Item>>)
            .forward_stream(|(items, peeked), way| peeked.take().unwrap_or_else(|| items.pull(way)))
    }
}

// An iterator comes with a flag that is cleared when it ends, because it might give more items after that.
std_methods! {
    Halves<I>, impl[I: Iterator] for (I, bool):

    fn pull_if_open(&mut self, way: u8) -> Option<I::Item> {
        let item = if self.1 { self.0.pull(way) } else { None };
        self.1 = item.is_some();
        item
    }
    fn each_if_open(self, way: u8, body: fn(I::Item)) -> () {
        if self.1 {
            for item in self.0.along(way) {
                body(item);
            }
        }
    }
}

std_methods! {
    PeekableMethods<I>, impl[I: Iterator] for Peekable<I>:

    fn peek(&mut self) -> Option<&I::Item> { self.peek_mut().disguise() }
    fn peek_mut(&mut self) -> Option<&mut I::Item> {
        let (items, peeked) = self.stream_state::<(I, Option<Option<I::Item>>)>();
        peeked.get_or_insert_with(|| items.pull(FORWARDS)).as_mut()
    }
    fn next_if(&mut self, test: impl FnOnce(&I::Item) -> bool) -> Option<I::Item> {
        if test(self.peek()?) { self.pull(FORWARDS) } else { None }
    }
    fn next_if_eq[T](&mut self, expected: &T) -> Option<I::Item> where [I::Item: PartialEq<T>] {
        self.next_if(|item| *item == *expected)
    }
}
