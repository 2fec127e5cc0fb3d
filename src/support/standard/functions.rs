//! Gives kernels the free functions of std that are not built in, such as `iter::once`.
//!
//! The bodies here do not depend on their types, so one instantiation of each serves every call.

use std::any::type_name_of_val;
use std::cmp::{self, Ordering};
use std::{convert, iter, mem};

use quadrille_ir::source::Fact;

use super::Internals;
use crate::__private::function::without_generics;
use crate::__private::{Call, Callee, never};

/// The type that the functions belong to here.
pub struct Std;

std_methods! {
    Functions, impl[] for Std:

    fn empty[T]() -> iter::Empty<T> { None::<T>.into_iter().disguise() }
    fn once[T](item: T) -> iter::Once<T> { Some(item).into_iter().disguise() }
    fn once_with[T, F: FnOnce() -> T](item: F) -> iter::OnceWith<F> {
        Some(item).into_iter().map(|item| item()).disguise()
    }
    fn repeat[T: Copy](item: T) -> iter::Repeat<T> { (0u64..).map(move |_| item).disguise() }
    fn repeat_n[T: Copy](item: T, count: usize) -> iter::RepeatN<T> { (0..count).map(move |_| item).disguise() }
    fn repeat_with[T, F: FnMut() -> T](item: F) -> iter::RepeatWith<F> { item.forward_stream(|item, _| Some(item())) }
    fn from_fn[T, F: FnMut() -> Option<T>](next: F) -> iter::FromFn<F> { next.forward_stream(|next, _| next()) }
    fn successors[T, F: FnMut(&T) -> Option<T>](first: Option<T>, after: F) -> iter::Successors<T, F> {
        (first, after).forward_stream(|(next, after), _| {
            let item = next.take()?;
            *next = after(&item);
            Some(item)
        })
    }
    fn zip[A: IntoIterator, B: IntoIterator](a: A, b: B) -> iter::Zip<A::IntoIter, B::IntoIter> { a.into_iter().zip(b) }
    fn chain[A: IntoIterator, B: IntoIterator<Item = A::Item>](a: A, b: B) -> iter::Chain<A::IntoIter, B::IntoIter> {
        a.into_iter().chain(b)
    }
    fn min_by[T, F: FnOnce(&T, &T) -> Ordering](a: T, b: T, compare: F) -> T {
        if compare(&a, &b).is_le() { a } else { b }
    }
    fn max_by[T, F: FnOnce(&T, &T) -> Ordering](a: T, b: T, compare: F) -> T {
        if compare(&a, &b).is_le() { b } else { a }
    }
    fn min_by_key[T, F: FnMut(&T) -> K, K: Ord](a: T, b: T, mut key: F) -> T { if key(&b) < key(&a) { b } else { a } }
    fn max_by_key[T, F: FnMut(&T) -> K, K: Ord](a: T, b: T, mut key: F) -> T { if key(&b) < key(&a) { a } else { b } }
    fn identity[T](value: T) -> T { value }
    fn drop[T](_: T) -> () {}
}

fn fact_of<C: Callee, R, S>(_: impl FnOnce() -> Call<C, R, S>) -> Fact {
    C::fact()
}

/// Returns the fact for a call of the function at `path`, if it is one of these.
pub(in crate::__private) fn function(path: &str) -> Option<Fact> {
    type Items = iter::Empty<u8>;
    type Compare = fn(&u8, &u8) -> Ordering;
    macro_rules! table {
        ($($module:ident::$name:ident = $shadow:ident[$($types:ty),*]($($arg:tt)*);)*) => {$(
            if path == without_generics(type_name_of_val(&$module::$name::<$($types),*>)) {
                return Some(fact_of(|| Std::$shadow::<$($types),*>($(table!(@any $arg)),*)));
            }
        )*};
        (@any $arg:tt) => { never() };
    }
    table! {
        iter::empty = empty_in_kernel[u8]();
        iter::once = once_in_kernel[u8](_);
        iter::once_with = once_with_in_kernel[u8, fn() -> u8](_);
        iter::repeat = repeat_in_kernel[u8](_);
        iter::repeat_n = repeat_n_in_kernel[u8](_ _);
        iter::repeat_with = repeat_with_in_kernel[u8, fn() -> u8](_);
        iter::from_fn = from_fn_in_kernel[u8, fn() -> Option<u8>](_);
        iter::successors = successors_in_kernel[u8, fn(&u8) -> Option<u8>](_ _);
        iter::zip = zip_in_kernel[Items, Items](_ _);
        iter::chain = chain_in_kernel[Items, Items](_ _);
        cmp::min_by = min_by_in_kernel[u8, Compare](_ _ _);
        cmp::max_by = max_by_in_kernel[u8, Compare](_ _ _);
        cmp::min_by_key = min_by_key_in_kernel[u8, fn(&u8) -> u8, u8](_ _ _);
        cmp::max_by_key = max_by_key_in_kernel[u8, fn(&u8) -> u8, u8](_ _ _);
        convert::identity = identity_in_kernel[u8](_);
        mem::drop = drop_in_kernel[u8](_);
    }
    None
}
