//! Gives kernels the methods of slices that are not built in, apart from those that sort and search.
//!
//! Lowering does not tell `&` from `&mut`, so each method that ends in `_mut` is its shared form in disguise.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::slice::{
    ArrayWindows, ChunkBy, ChunkByMut, Chunks, ChunksExact, ChunksExactMut, ChunksMut, RChunks, RChunksExact,
    RChunksExactMut, RChunksMut, Split, SplitMut, Windows,
};

use quadrille_runtime::Placeholder;

use super::{Internals, SliceInternals};
use crate::{KernelValue, func};

/// A range of positions in a slice.
#[func]
pub trait Positions {
    /// Returns the same positions in a slice of `len` items.
    fn within(self, len: usize) -> Range<usize>;
}

macro_rules! positions {
    (|$range:ident, $len:ident| $($ty:ty => $within:expr;)*) => {$(
        #[func]
        impl Positions for $ty {
            #[allow(unused_variables)]
            fn within(self, $len: usize) -> Range<usize> {
                let $range = self;
                $within
            }
        }
    )*};
}

positions! {
    |range, len|
    Range<usize> => range;
    RangeInclusive<usize> => *range.start()..range.end().saturating_add(1);
    RangeFrom<usize> => range.start..len;
    RangeTo<usize> => 0..range.end;
    RangeToInclusive<usize> => 0..range.end.saturating_add(1);
    RangeFull => 0..len;
}

std_methods! {
    SliceLibrary<T>, impl[T] for [T]:

    fn first(&self) -> Option<&T> { self.get(0) }
    fn first_mut(&mut self) -> Option<&mut T> { self.get_mut(0) }
    fn last(&self) -> Option<&T> { self.get(self.len().wrapping_sub(1)) }
    fn last_mut(&mut self) -> Option<&mut T> { self.last().disguise() }
    fn split_first(&self) -> Option<(&T, &[T])> { Some((self.first()?, self.part(1, self.len() - 1))) }
    fn split_first_mut(&mut self) -> Option<(&mut T, &mut [T])> { self.split_first().disguise() }
    fn split_last(&self) -> Option<(&T, &[T])> { Some((self.last()?, self.part(0, self.len() - 1))) }
    fn split_last_mut(&mut self) -> Option<(&mut T, &mut [T])> { self.split_last().disguise() }
    fn split_at(&self, middle: usize) -> (&[T], &[T]) { (&self[..middle], self.part(middle, self.len() - middle)) }
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]) { self.split_at(middle).disguise() }
    fn split_at_checked(&self, middle: usize) -> Option<(&[T], &[T])> {
        (middle <= self.len()).then(|| self.split_at(middle))
    }
    fn split_at_mut_checked(&mut self, middle: usize) -> Option<(&mut [T], &mut [T])> {
        self.split_at_checked(middle).disguise()
    }

    fn as_array[const N: usize](&self) -> Option<&[T; N]> { (self.len() == N).then(|| self.chunk(0, N)) }
    fn as_mut_array[const N: usize](&mut self) -> Option<&mut [T; N]> { self.as_array::<N>().disguise() }
    fn first_chunk[const N: usize](&self) -> Option<&[T; N]> { (self.len() >= N).then(|| self.chunk(0, N)) }
    fn first_chunk_mut[const N: usize](&mut self) -> Option<&mut [T; N]> { self.first_chunk::<N>().disguise() }
    fn last_chunk[const N: usize](&self) -> Option<&[T; N]> { (self.len() >= N).then(|| self.chunk(self.len() - N, N)) }
    fn last_chunk_mut[const N: usize](&mut self) -> Option<&mut [T; N]> { self.last_chunk::<N>().disguise() }
    fn split_first_chunk[const N: usize](&self) -> Option<(&[T; N], &[T])> {
        Some((self.first_chunk()?, self.part(N, self.len() - N)))
    }
    fn split_first_chunk_mut[const N: usize](&mut self) -> Option<(&mut [T; N], &mut [T])> {
        self.split_first_chunk::<N>().disguise()
    }
    fn split_last_chunk[const N: usize](&self) -> Option<(&[T], &[T; N])> {
        let last = self.last_chunk()?;
        Some((self.part(0, self.len() - N), last))
    }
    fn split_last_chunk_mut[const N: usize](&mut self) -> Option<(&mut [T], &mut [T; N])> {
        self.split_last_chunk::<N>().disguise()
    }

    fn windows(&self, size: usize) -> Windows<'_, T> {
        assert!(size != 0, "the size of a window is zero");
        (0..self.len().saturating_sub(size - 1)).map(move |k| self.part(k, size)).disguise()
    }
    fn array_windows[const N: usize](&self) -> ArrayWindows<'_, T, N> {
        assert!(N != 0, "the size of a window is zero");
        (0..self.len().saturating_sub(N - 1)).map(move |k| self.chunk::<N>(k, N)).disguise()
    }
    fn chunks(&self, size: usize) -> Chunks<'_, T> {
        assert!(size != 0, "the size of a chunk is zero");
        (0..self.len().div_ceil(size)).map(move |k| self.part(k * size, size.min(self.len() - k * size))).disguise()
    }
    fn chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> { self.chunks(size).disguise() }
    fn chunks_exact(&self, size: usize) -> ChunksExact<'_, T> {
        assert!(size != 0, "the size of a chunk is zero");
        (0..self.len() / size).map(move |k| self.part(k * size, size)).disguise()
    }
    fn chunks_exact_mut(&mut self, size: usize) -> ChunksExactMut<'_, T> { self.chunks_exact(size).disguise() }
    fn rchunks(&self, size: usize) -> RChunks<'_, T> {
        assert!(size != 0, "the size of a chunk is zero");
        let chunk = move |end: usize| self.part(end.saturating_sub(size), size.min(end));
        (0..self.len().div_ceil(size)).map(move |k| chunk(self.len() - k * size)).disguise()
    }
    fn rchunks_mut(&mut self, size: usize) -> RChunksMut<'_, T> { self.rchunks(size).disguise() }
    fn rchunks_exact(&self, size: usize) -> RChunksExact<'_, T> {
        assert!(size != 0, "the size of a chunk is zero");
        (0..self.len() / size).map(move |k| self.part(self.len() - (k + 1) * size, size)).disguise()
    }
    fn rchunks_exact_mut(&mut self, size: usize) -> RChunksExactMut<'_, T> { self.rchunks_exact(size).disguise() }

    fn split[F: FnMut(&T) -> bool](&self, is_separator: F) -> Split<'_, T, F> {
        (0usize, is_separator).forward_stream(|(next, is_separator), _| {
            let rest = self.get(*next..)?;
            let len = rest.iter().position(|item| is_separator(item)).unwrap_or(rest.len());
            *next += len + 1;
            Some(rest.part(0, len))
        })
    }
    fn split_mut[F: FnMut(&T) -> bool](&mut self, is_separator: F) -> SplitMut<'_, T, F> {
        self.split(is_separator).disguise()
    }
    fn chunk_by[F: FnMut(&T, &T) -> bool](&self, belong: F) -> ChunkBy<'_, T, F> {
        (0usize, belong).forward_stream(|(next, belong), _| {
            let rest = self.get(*next..).filter(|rest| !rest.is_empty())?;
            let len = (1..rest.len()).find(|&k| !belong(&rest[k - 1], &rest[k])).unwrap_or(rest.len());
            *next += len;
            Some(rest.part(0, len))
        })
    }
    fn chunk_by_mut[F: FnMut(&T, &T) -> bool](&mut self, belong: F) -> ChunkByMut<'_, T, F> {
        self.chunk_by(belong).disguise()
    }

    fn contains(&self, wanted: &T) -> bool where [T: PartialEq + Placeholder] {
        self.iter().any(|item| *item == *wanted)
    }
    fn starts_with(&self, start: &[T]) -> bool where [T: PartialEq + Placeholder] {
        start.len() <= self.len() && self.iter().zip(start).all(|(a, b)| *a == *b)
    }
    fn ends_with(&self, end: &[T]) -> bool where [T: PartialEq + Placeholder] {
        end.len() <= self.len() && self.part(self.len() - end.len(), end.len()).starts_with(end)
    }

    fn reverse(&mut self) -> () {
        let len = self.len();
        for k in 0..len / 2 {
            self.swap(k, len - 1 - k);
        }
    }
    fn rotate_left(&mut self, middle: usize) -> () {
        let (front, back) = self.split_at_mut(middle);
        front.reverse();
        back.reverse();
        self.reverse();
    }
    fn rotate_right(&mut self, count: usize) -> () {
        assert!(count <= self.len(), "`rotate_right` by more than the length of the slice");
        self.rotate_left(self.len() - count);
    }
    fn fill_with[F: FnMut() -> T](&mut self, mut value: F) -> () {
        for item in self {
            *item = value();
        }
    }
    fn clone_from_slice(&mut self, source: &[T]) -> () where [T: KernelValue] {
        assert!(self.len() == source.len(), "the slices of `clone_from_slice` differ in length");
        for (item, new) in self.iter_mut().zip(source) {
            *item = new.clone();
        }
    }
    fn swap_with_slice(&mut self, other: &mut [T]) -> () where [T: Copy] {
        assert!(self.len() == other.len(), "the slices of `swap_with_slice` differ in length");
        for (a, b) in self.iter_mut().zip(other) {
            (*a, *b) = (*b, *a);
        }
    }
    fn copy_within[R: Positions](&mut self, source: R, to: usize) -> () where [T: Copy] {
        let source = source.within(self.len());
        let from = source.start;
        let count = self[source].len();
        assert!(to <= self.len() - count, "the destination of `copy_within` is out of bounds");
        for k in 0..count {
            let k = if to <= from { k } else { count - 1 - k };
            self[to + k] = self[from + k];
        }
    }
}

std_methods! {
    ArrayLibrary<T, N>, impl[T, const N: usize] for [T; N]:

    fn as_slice(&self) -> &[T] { self }
    fn as_mut_slice(&mut self) -> &mut [T] { self }
    fn each_ref(&self) -> [&T; N] { std::array::from_fn(|k| &self[k]) }
    fn each_mut(&mut self) -> [&mut T; N] { self.each_ref().disguise() }
}
