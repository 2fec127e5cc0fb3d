//! Lists the types on which a witness looks for a *rival*: a method without `#[func]` that rustc would choose for the
//! real call, ahead of the method whose shadow method it found.
//!
//! For `s.area()`, rustc tries the receiver as `S`, then as `&S`, then as `&mut S`, and stops at the first that has a
//! method `area`. If the shadow method takes `&S`, a trait's `area(self)` for `S` would therefore win the real call.
//! The witness takes a value of each type that rustc tries earlier, and calls `area` on it beside a decoy trait. That
//! call is ambiguous if there is a rival. `macros/src/parse/resolution.rs` emits the witness.

use std::marker::PhantomData;

use super::overload::Primitive;
use super::slot::{Slot, never};
use crate::Int;

/// Says that a method takes a receiver of type `P`, and whether the method [`Answers`] a real call.
pub struct Takes<P: ?Sized, Kind = Silent>(PhantomData<(Kind, P)>);

/// Marks a method of a user's trait, whose first line calls `answer_call`.
pub struct Answers;

/// Marks a method that returns `impl Iterator`, so that its shadow method cannot have the same result type.
pub struct Opaque<Kind = Silent>(Kind);

/// Marks a method that returns `impl Fn`, whose shadow method returns another closure of the same signature.
pub struct OpaqueFn;

/// Marks any other method.
pub struct Silent;

/// Stands for the receiver of an associated function, which has none.
pub struct NoReceiver;

/// Chooses the receiver of a real call.
pub trait Choose {
    /// `Real` if the call has to be made, and otherwise `StandIn`.
    type Receiver<Real: ?Sized, StandIn>: ?Sized;
}

impl Choose for Answers {
    type Receiver<Real: ?Sized, StandIn> = Real;
}

impl Choose for Silent {
    type Receiver<Real: ?Sized, StandIn> = StandIn;
}

/// Only the real method can tell rustc the type of its result.
impl<Kind> Choose for Opaque<Kind> {
    type Receiver<Real: ?Sized, StandIn> = Real;
}

impl Choose for OpaqueFn {
    type Receiver<Real: ?Sized, StandIn> = Real;
}

/// Says that a method can give a `Real` if its shadow method gives a `Shadow`.
pub trait Gives<Shadow, Real> {}

impl<P: ?Sized, R> Gives<R, R> for Takes<P, Silent> {}
impl<P: ?Sized, R> Gives<R, R> for Takes<P, Answers> {}
impl<P: ?Sized, Shadow, Real> Gives<Shadow, Real> for Takes<P, OpaqueFn> {}
impl<P: ?Sized, Kind, Shadow: IntoIterator, Real: IntoIterator<Item = Shadow::Item>> Gives<Shadow, Real>
    for Takes<P, Opaque<Kind>>
{
}

/// A call whose receiver has type `T`, of a method that takes `P`.
pub struct Site<T: ?Sized, P: ?Sized, Kind>(PhantomData<(*const T, *const P, Kind)>);

/// Returns what the shadow method of a slot [`Takes`]. If rustc found no shadow method, the result has an error type,
/// so the witness adds no further errors.
pub fn takes<C, R, S>(_: Slot<(C, R, S)>) -> S {
    never()
}

impl<P: ?Sized, Kind> Takes<P, Kind> {
    /// Returns the site of a call on this receiver.
    pub fn site<T: ?Sized>(self, _: &T) -> Site<T, P, Kind> {
        never()
    }
}

impl<T: ?Sized, P: ?Sized, Kind: Choose> Site<T, P, Kind> {
    /// Returns a place that holds the receiver.
    pub fn receiver(&self) -> Box<T> {
        never()
    }

    /// Returns a place that holds the receiver if the method answers real calls, and otherwise a place that holds the
    /// stand-in.
    pub fn receiver_or<StandIn>(&self, _: StandIn) -> Box<Kind::Receiver<T, StandIn>> {
        never()
    }
}

/// Gives each form of [`Site`] the types that rustc tries as the receiver before it reaches `P`. rustc tries a type,
/// then references to it, and then the type that it dereferences to. Each list has three entries, and `None` fills
/// those that are not needed.
macro_rules! rivals {
    ($([$($generics:tt)*] $receiver:ty, $taken:ty => $rivals:ty;)*) => {$(
        impl<$($generics)*, Kind> Site<$receiver, $taken, Kind> {
            /// Returns values of the types that rustc tries first.
            pub fn rivals<None>(self, _: None) -> $rivals {
                never()
            }
        }
    )*};
}

rivals! {
    ['a, T] T, &'a T => (T, None, None);
    ['a, T] T, &'a mut T => (T, &'a T, None);
    ['a, T] &'a T, T => (&'a T, &'a &'a T, None);
    ['a, T] &'a mut T, T => (&'a mut T, &'a &'a mut T, None);
    ['a, 'b, T] &'a &'b T, T => (&'a &'b T, &'b T, None);
    ['a, 'b, T] &'a mut T, &'b T => (&'a mut T, T, None);
    ['a, 'b, T] &'a mut [T], &'b [T] => (&'a mut [T], None, None);
    ['a, T, const N: usize] [T; N], &'a [T] => ([T; N], &'a [T; N], &'a mut [T; N]);
    ['a, T, const N: usize] [T; N], &'a mut [T] => ([T; N], &'a [T; N], &'a mut [T; N]);
    ['a, 'b, T, const N: usize] &'a [T; N], &'b [T] => ([T; N], &'a [T; N], &'a mut [T; N]);
    ['a, 'b, T, const N: usize] &'a mut [T; N], &'b [T] => ([T; N], &'a [T; N], &'a mut [T; N]);
    ['a, 'b, T, const N: usize] &'a mut [T; N], &'b mut [T] => ([T; N], &'a [T; N], &'a mut [T; N]);
}

impl<T: Int, Kind> Site<&T, T, Kind> {
    /// Returns a site with no rivals, since `Ord`'s methods on a reference to an integer do not count as rivals.
    pub fn beside_ord(&self) -> Site<(), (), Kind> {
        never()
    }
}

impl<T: Int, Kind> Site<&mut T, T, Kind> {
    /// Returns a site with no rivals, since `Ord`'s methods on a reference to an integer do not count as rivals.
    pub fn beside_ord(&self) -> Site<(), (), Kind> {
        never()
    }
}

/// A value on which rustc saw no inherent `to_be_bytes`. Every integer has that method once its type is inferred.
pub struct Uninferred<T>(T);

impl<T: Primitive + Int> Uninferred<T> {
    /// Returns the integer, whose type is not yet inferred.
    pub fn uninferred<None>(self, _: None) -> T {
        never()
    }
}

/// Tells an integer whose type is not yet inferred from any other value.
pub trait Inference: Sized {
    /// Wraps the value. rustc chooses this method only if it sees no inherent method of this name.
    fn to_be_bytes(self) -> Uninferred<Self> {
        never()
    }

    /// Returns its argument, because the value is not such an integer and has no rivals to look for.
    fn uninferred<None>(self, _: None) -> None {
        never()
    }
}

impl<T> Inference for T {}

impl<T: ?Sized, P: ?Sized, Kind> Clone for Site<T, P, Kind> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, P: ?Sized, Kind> Copy for Site<T, P, Kind> {}

/// The fallback for a site that has none of these methods of its own, as when the receiver is exactly what the method
/// takes.
pub trait NoRivals: Sized {
    /// Returns no rivals.
    fn rivals<None>(self, _: None) -> (None, None, None) {
        never()
    }

    /// Returns the same site.
    fn beside_ord(&self) -> Self {
        never()
    }
}

impl<T: ?Sized, P: ?Sized, Kind> NoRivals for Site<T, P, Kind> {}
