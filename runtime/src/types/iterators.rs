//! Gives std's iterators [`Placeholder`] values, so that a generic `#[func]` can take and return them.

use std::iter::{self, FusedIterator};
use std::{array, option, slice};

use super::Placeholder;
use super::placeholder::placeholders;

/// Returns a value of the callable type `F`, if `F` is a function, a closure of the checked copy, or a reference. Any
/// other closure comes from a function without `#[func]` and may own something, so no value of it can be made.
pub fn conjure_callable<F>() -> Option<F> {
    /// A reference that can be followed any number of times.
    struct Loop(#[expect(dead_code, reason = "it is only pointed to")] &'static Loop);
    static LOOP: Loop = Loop(&LOOP);
    let is_reference = std::any::type_name::<F>().starts_with('&') && size_of::<F>() == size_of::<&Loop>();
    let fits = (size_of::<F>() == 0 || is_reference) && !std::mem::needs_drop::<F>();
    // SAFETY: a callable of no size that needs no drop has no state and owns nothing. A reference is aligned, not
    // null, and leads to such references for ever. Neither is used: the callee answers and returns at once.
    fits.then(|| unsafe { std::mem::transmute_copy(&&LOOP) })
}

fn callable<F>() -> F {
    conjure_callable().expect("an iterator in a kernel holds only the kernel's own closures")
}

/// An iterator that has a placeholder value.
pub trait Source: Iterator + Placeholder {}

impl<I: Iterator + Placeholder> Source for I {}

fn any<T: Placeholder>() -> T {
    T::placeholder()
}

placeholders! {
    [T] slice::Iter<'_, T> = [].iter();
    [T] slice::IterMut<'_, T> = [].iter_mut();
    [T] slice::Chunks<'_, T> = [].chunks(1);
    [T] slice::ChunksMut<'_, T> = [].chunks_mut(1);
    [T] slice::ChunksExact<'_, T> = [].chunks_exact(1);
    [T] slice::ChunksExactMut<'_, T> = [].chunks_exact_mut(1);
    [T] slice::RChunks<'_, T> = [].rchunks(1);
    [T] slice::RChunksMut<'_, T> = [].rchunks_mut(1);
    [T] slice::RChunksExact<'_, T> = [].rchunks_exact(1);
    [T] slice::RChunksExactMut<'_, T> = [].rchunks_exact_mut(1);
    [T, const N: usize] slice::ArrayWindows<'_, T, N> = [].array_windows();
    [T, F: FnMut(&T) -> bool] slice::Split<'_, T, F> = [].split(callable());
    [T, F: FnMut(&T) -> bool] slice::SplitMut<'_, T, F> = [].split_mut(callable());
    [T, F: FnMut(&T, &T) -> bool] slice::ChunkBy<'_, T, F> = [].chunk_by(callable());
    [T, F: FnMut(&T, &T) -> bool] slice::ChunkByMut<'_, T, F> = [].chunk_by_mut(callable());
    [T] slice::Windows<'_, T> = [].windows(1);
    [T: Placeholder, const N: usize] array::IntoIter<T, N> = any::<[T; N]>().into_iter();
    [T] option::IntoIter<T> = None.into_iter();
    [T] iter::Empty<T> = iter::empty();
    [T: Placeholder] iter::Once<T> = iter::once(any());
    [T, F: FnOnce() -> T] iter::OnceWith<F> = iter::once_with(callable());
    [T: Placeholder + Clone] iter::Repeat<T> = iter::repeat(any());
    [T: Placeholder + Clone] iter::RepeatN<T> = iter::repeat_n(any(), 0);
    [T, F: FnMut() -> T] iter::RepeatWith<F> = iter::repeat_with(callable());
    [T, F: FnMut() -> Option<T>] iter::FromFn<F> = iter::from_fn(callable());
    [T, F: FnMut(&T) -> Option<T>] iter::Successors<T, F> = iter::successors(None, callable());
    [I: Source + DoubleEndedIterator] iter::Rev<I> = I::placeholder().rev();
    [I: Source] iter::StepBy<I> = I::placeholder().step_by(1);
    [I: Source] iter::Skip<I> = I::placeholder().skip(1);
    [I: Source] iter::Take<I> = I::placeholder().take(0);
    [I: Source] iter::Enumerate<I> = I::placeholder().enumerate();
    [I: Source] iter::Fuse<I> = I::placeholder().fuse();
    [I: Source] iter::Peekable<I> = I::placeholder().peekable();
    [I: Source + Clone] iter::Cycle<I> = I::placeholder().cycle();
    [I: Source<Item: IntoIterator>] iter::Flatten<I> = I::placeholder().flatten();
    ['a, T: Copy + 'a, I: Source<Item = &'a T>] iter::Copied<I> = I::placeholder().copied();
    ['a, T: Clone + 'a, I: Source<Item = &'a T>] iter::Cloned<I> = I::placeholder().cloned();
    [I: Source, J: Source] iter::Zip<I, J> = I::placeholder().zip(J::placeholder());
    [I: Source, J: Source<Item = I::Item>] iter::Chain<I, J> = I::placeholder().chain(J::placeholder());
    [I: Source, B, F: FnMut(I::Item) -> B] iter::Map<I, F> = I::placeholder().map(callable());
    [I: Source, F: FnMut(&I::Item)] iter::Inspect<I, F> = I::placeholder().inspect(callable());
    [I: Source, F: FnMut(&I::Item) -> bool] iter::Filter<I, F> = I::placeholder().filter(callable());
    [I: Source, F: FnMut(&I::Item) -> bool] iter::SkipWhile<I, F> = I::placeholder().skip_while(callable());
    [I: Source, F: FnMut(&I::Item) -> bool] iter::TakeWhile<I, F> = I::placeholder().take_while(callable());
    [I: Source, B, F: FnMut(I::Item) -> Option<B>] iter::FilterMap<I, F> = I::placeholder().filter_map(callable());
    [I: Source, B, F: FnMut(I::Item) -> Option<B>] iter::MapWhile<I, F> = I::placeholder().map_while(callable());
    [I: Source, U: IntoIterator, F: FnMut(I::Item) -> U] iter::FlatMap<I, U, F> = I::placeholder().flat_map(callable());
    [I: Source, S: Placeholder, B, F: FnMut(&mut S, I::Item) -> Option<B>] iter::Scan<I, S, F> =
        I::placeholder().scan(any(), callable());
    [I] Returned<I> = Returned(None);
}

/// The iterator that a `#[func]` returns as `impl Iterator`, on the host. Its placeholder value has no items.
#[derive(Clone, Copy, Debug)]
pub struct Returned<I>(Option<I>);

impl<I> Returned<I> {
    /// Wraps the iterator that the function's body gives.
    pub fn new(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self(Some(items.into_iter()))
    }
}

impl<I: Iterator> Iterator for Returned<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.as_mut()?.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.as_ref().map_or((0, Some(0)), I::size_hint)
    }

    #[inline]
    fn fold<B, F: FnMut(B, I::Item) -> B>(self, initial: B, function: F) -> B {
        self.0.into_iter().flatten().fold(initial, function)
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Returned<I> {
    #[inline]
    fn next_back(&mut self) -> Option<I::Item> {
        self.0.as_mut()?.next_back()
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for Returned<I> {}
impl<I: FusedIterator> FusedIterator for Returned<I> {}
