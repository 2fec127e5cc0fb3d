//! The types on which a witness looks for a *rival*: a method that rustc would try before the one whose companion it found.
//! `parse/resolution.rs`, in the macros, has the witnesses.

use std::marker::PhantomData;

use super::overload::Primitive;
use super::slot::{Slot, never};
use crate::Int;

/// Says that a companion's method takes a receiver of type `P`, and whether it [`Answers`].
pub struct Takes<P: ?Sized, Kind = Silent>(PhantomData<(Kind, P)>);

/// Marks a method of a user's trait, whose first line calls `answer_call`.
pub struct Answers;

/// Marks any other method.
pub struct Silent;

/// The receiver of a companion that has none.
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

/// A call whose receiver has type `T`, of a method that takes `P`.
pub struct Site<T: ?Sized, P: ?Sized, Kind>(PhantomData<(*const T, *const P, Kind)>);

/// What a companion [`Takes`]. If there is no such companion, rustc says nothing more about the calls on this.
pub fn takes<C, R, S>(_: Slot<(C, R, S)>) -> S {
    never()
}

impl<P: ?Sized, Kind> Takes<P, Kind> {
    /// The site of a call on this receiver.
    pub fn site<T: ?Sized>(self, _: &T) -> Site<T, P, Kind> {
        never()
    }
}

impl<T: ?Sized, P: ?Sized, Kind: Choose> Site<T, P, Kind> {
    /// A place that holds the receiver.
    pub fn receiver(&self) -> Box<T> {
        never()
    }

    /// The same if the method answers, and otherwise a place that holds the stand-in.
    pub fn receiver_or<StandIn>(&self, _: StandIn) -> Box<Kind::Receiver<T, StandIn>> {
        never()
    }
}

/// Gives each form of [`Site`] the types that rustc tries as the receiver before it gets to `P`. It tries a type, then a
/// reference to it, and then what the type dereferences to. `None` fills the rest of the three.
macro_rules! rivals {
    ($([$($generics:tt)*] $receiver:ty, $taken:ty => $rivals:ty;)*) => {$(
        impl<$($generics)*, Kind> Site<$receiver, $taken, Kind> {
            /// Values of the types that rustc tries first.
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
    /// A site with no rivals.
    pub fn beside_ord(&self) -> Site<(), (), Kind> {
        never()
    }
}

impl<T: Int, Kind> Site<&mut T, T, Kind> {
    /// A site with no rivals.
    pub fn beside_ord(&self) -> Site<(), (), Kind> {
        never()
    }
}

impl<T: ?Sized, P: ?Sized, Kind> Site<&mut T, P, Kind> {
    /// A site with no rivals.
    pub fn unless_borrowed(&self) -> Site<(), (), Kind> {
        never()
    }
}

impl<T: Iterator, Kind> Site<T, T, Kind> {
    /// The site of std's method, which takes the iterator by `&mut`.
    pub fn by_mut<'a>(&self) -> Site<T, &'a mut T, Kind> {
        never()
    }
}

/// A value that has no inherent `to_be_bytes`. Every integer has one, once its type is inferred.
pub struct Uninferred<T>(T);

impl<T: Primitive + Int> Uninferred<T> {
    /// The integer.
    pub fn uninferred<None>(self, _: None) -> T {
        never()
    }
}

/// Tells an integer whose type is not yet inferred from any other value.
pub trait Inference: Sized {
    /// What rustc calls where it sees no inherent method.
    fn to_be_bytes(self) -> Uninferred<Self> {
        never()
    }

    /// Nothing, for any value but such an integer.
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

/// The methods of the sites that have none of their own, as where the receiver is just what the method takes.
pub trait NoRivals: Sized {
    /// The same site.
    fn unless_borrowed(&self) -> Self {
        never()
    }

    /// The same site.
    fn by_mut(&self) -> Self {
        never()
    }

    /// No rivals.
    fn rivals<None>(self, _: None) -> (None, None, None) {
        never()
    }

    /// The same site.
    fn beside_ord(&self) -> Self {
        never()
    }
}

impl<T: ?Sized, P: ?Sized, Kind> NoRivals for Site<T, P, Kind> {}
