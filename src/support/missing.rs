//! Makes rustc say why a kernel cannot call a method, where it would say only that the shadow method is missing.

#![allow(missing_docs, reason = "each stands for std's method of that name")]

use std::marker::PhantomData;

use quadrille_ir::source::Fact;

use super::overload::Collected;
use super::{Call, Callee, Takes, never};
use crate::KernelValue;

/// The bound of the last candidate for any shadow method. No type meets it, so rustc shows its message if no other
/// candidate applies. `macros/src/parse/missing.rs` emits that candidate.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method of `{Self}`",
    label = "this is not a `#[func]`",
    note = "if the method is your own, put `#[func]` on its `impl`, and on its trait if it has one",
    note = "otherwise check its spelling, or call it on the host and pass the result"
)]
pub trait HasFunc {}

/// A type that a kernel can collect items in.
#[diagnostic::on_unimplemented(
    message = "a kernel has no heap: use the value itself, `[x; N]`, a `LocalArray`, a `SharedArray` or an `Array`",
    label = "this allocates"
)]
pub trait OffTheHeap {}

#[diagnostic::do_not_recommend]
impl<T: KernelValue> OffTheHeap for T {}

/// The callee of a method that makes the container `T`, and that kernels do not have.
pub struct Allocates<T>(PhantomData<T>);

impl<T: OffTheHeap> Callee for Allocates<T> {
    fn fact() -> Fact {
        Fact::HostOnly("a kernel cannot split an iterator in two: use a `fold` or a loop".to_owned())
    }
}

/// The callee of `size_hint`.
pub struct SizeHint;

impl Callee for SizeHint {
    fn fact() -> Fact {
        Fact::HostOnly("a kernel's iterators have no `size_hint`: use `len` or `count`".to_owned())
    }
}

/// The `new` of `Box`, `Rc` and `Arc`.
pub trait PointerMethods<T>: Sized {
    fn new_in_kernel(_: T) -> Call<Allocates<Self>, Self> {
        never()
    }
}

impl<T> PointerMethods<T> for Box<T> {}
impl<T> PointerMethods<T> for std::rc::Rc<T> {}
impl<T> PointerMethods<T> for std::sync::Arc<T> {}

/// The methods of iterators that fill containers. rustc does not show the message of [`HasFunc`] for a receiver that
/// holds a closure, so every method of iterators needs a shadow method.
pub trait Collect: Iterator + Sized {
    fn collect_in_kernel<B: FromIterator<Self::Item>>(self) -> Call<Collected<B, Self::Item>, B, Takes<Self>> {
        never()
    }

    fn partition_in_kernel<B, F: FnMut(&Self::Item) -> bool>(self, _: F) -> Call<Allocates<B>, (B, B), Takes<Self>> {
        never()
    }

    fn unzip_in_kernel<A, B, C, D>(self) -> Call<Allocates<C>, (C, D), Takes<Self>>
    where
        Self: Iterator<Item = (A, B)>,
    {
        never()
    }

    fn size_hint_in_kernel(&self) -> Call<SizeHint, (usize, Option<usize>), Takes<&Self>> {
        never()
    }
}

impl<I: Iterator> Collect for I {}
