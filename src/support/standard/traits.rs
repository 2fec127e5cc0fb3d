//! Has the shadow methods for paths that begin with one of std's traits, such as `Add::add` and `Ord::cmp`.
//!
//! `macros/src/parse/paths.rs` chooses among these traits. No checked copy imports those of the operators, so they
//! cannot be confused with a user's method `add`.

use std::ops;

use quadrille_runtime::{KernelValue, Placeholder};

pub use super::numbers::{OrdMethods, PartialOrdMethods};
pub use crate::__private::methods::{IntoIteratorMethods, NumberMethods, ValueMethods};

std_methods! {
    Add<B, O>, impl[A: ops::Add<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn add(self, other: B) -> O { self + other }
}

std_methods! {
    Sub<B, O>, impl[A: ops::Sub<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn sub(self, other: B) -> O { self - other }
}

std_methods! {
    Mul<B, O>, impl[A: ops::Mul<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn mul(self, other: B) -> O { self * other }
}

std_methods! {
    Div<B, O>, impl[A: ops::Div<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn div(self, other: B) -> O { self / other }
}

std_methods! {
    Rem<B, O>, impl[A: ops::Rem<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn rem(self, other: B) -> O { self % other }
}

std_methods! {
    BitAnd<B, O>, impl[A: ops::BitAnd<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn bitand(self, other: B) -> O { self & other }
}

std_methods! {
    BitOr<B, O>, impl[A: ops::BitOr<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn bitor(self, other: B) -> O { self | other }
}

std_methods! {
    BitXor<B, O>, impl[A: ops::BitXor<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn bitxor(self, other: B) -> O { self ^ other }
}

std_methods! {
    Shl<B, O>, impl[A: ops::Shl<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn shl(self, other: B) -> O { self << other }
}

std_methods! {
    Shr<B, O>, impl[A: ops::Shr<B, Output = O> + Placeholder, B: Placeholder, O] for A:
    fn shr(self, other: B) -> O { self >> other }
}

std_methods! {
    Neg<O>, impl[A: ops::Neg<Output = O> + Placeholder, O] for A:
    fn neg(self) -> O { -self }
}

std_methods! {
    Not<O>, impl[A: ops::Not<Output = O> + Placeholder, O] for A:
    fn not(self) -> O { !self }
}

std_methods! {
    FromIterator<A>, impl[A, B: std::iter::FromIterator<A> + KernelValue] for B:
    fn from_iter[I: IntoIterator<Item = A>](items: I) -> Self { items.into_iter().collect() }
}
