//! Finds the `#[func]` behind an operator, an index or a conversion.
//!
//! std's traits cannot be given shadow methods, so the slot of `a + b` knows only the types of `a` and `b`. Its reader
//! makes a reflection call: it adds two placeholder values of those types, and the first line of a `#[func]` hands over
//! its tree. The answer also says which `impl` it came from, because an `impl` without `#[func]` may call another that
//! has it.

use std::any::type_name;
use std::iter::{self, Product, Sum};
use std::marker::PhantomData;
use std::ops::{self, Index, IndexMut};

use quadrille_ir::source::{Describe, Fact, Operands};
use quadrille_runtime::{At, Placeholder};
use quadrille_syntax::builtin::{Builtin, GeneralFn};

use super::clone::hidden_by_inherent;
use super::function::{answer_with, reflect, remembered};
use super::missing::OffTheHeap;
use super::{Callee, QUADRILLE_FUNCS, Reader, Registration, Slot};
use crate::KernelValue;

/// Identifies an `impl` by three names: the trait, the type that implements it, and the trait's parameter. If the trait
/// has no parameter, the type is named twice.
pub(super) type Key = [&'static str; 3];

const BUILT_IN: Fact = Fact::Operator(Operands::Other);

/// Returns the name of the type that the type `name` refers to, if it is a reference.
fn behind(name: &'static str) -> Option<&'static str> {
    name.strip_prefix('&').map(|rest| rest.strip_prefix("mut ").unwrap_or(rest))
}

/// Returns the name of the type behind all the references of the type `name`.
pub(super) fn referent(name: &'static str) -> &'static str {
    behind(name).map_or(name, referent)
}

/// Returns the types whose `impl` compares `a` with `b`. std compares two references by what they refer to.
fn compared_types(a: &'static str, b: &'static str) -> [&'static str; 2] {
    behind(a).zip(behind(b)).map_or([a, b], |(a, b)| compared_types(a, b))
}

/// Returns whether a comparison comes down to pairs of values of one type, which are all that a derived `impl`
/// compares.
fn compares_alike(a: &'static str, b: &'static str) -> bool {
    let item = |name: &'static str| {
        let inside = referent(name).strip_prefix('[')?.strip_suffix(']')?;
        Some(inside.rsplit_once("; ").filter(|(_, len)| len.parse::<u64>().is_ok()).map_or(inside, |(item, _)| item))
    };
    let [a, b] = compared_types(a, b);
    a == b || item(a).zip(item(b)).is_some_and(|(a, b)| compares_alike(a, b))
}

/// Returns the fact for a comparison of `A` with `B` that no `#[func]` implements.
fn built_in_comparison<A: ?Sized, B: ?Sized>() -> Fact {
    if compares_alike(type_name::<A>(), type_name::<B>()) { Fact::Operator(Operands::Alike) } else { BUILT_IN }
}

/// Returns the key of `impl name<B> for A`.
pub(super) fn key<A: ?Sized, B: ?Sized>(name: &'static str) -> Key {
    let a = type_name::<A>();
    let b = type_name::<B>();
    let [a, b] = if name.starts_with("Partial") { compared_types(a, b) } else { [a, b] };
    [name, a, b]
}

/// Hands over the tree of a method of `impl name<B> for A`. Returns a placeholder value for the method to return.
#[cold]
pub fn answer_overload<A: ?Sized, B: ?Sized, R: Placeholder>(name: &'static str, describe: Describe) -> R {
    answer_with(describe, key::<A, B>(name))
}

/// Returns the tree of the `#[func]` that `apply` calls, if that belongs to the `impl` that is `wanted`. `apply` runs
/// only if the registry has such an `impl` for one of the two types.
fn find<F: Fn()>(wanted: Key, apply: F) -> Option<Describe> {
    find_by_id(typeid::of::<F>(), wanted, &apply)
}

/// Does the work of [`find`]. It is not generic, so that rustc compiles it only once.
fn find_by_id(id: std::any::TypeId, wanted: Key, apply: &dyn Fn()) -> Option<Describe> {
    let paths =
        || wanted[1..].iter().filter_map(|ty| referent(ty).split('<').next()).filter(|path| path.contains("::"));
    paths().next()?;
    let may_be_it = |registration: &Registration| match registration {
        Registration::Overload(marker, name) => *name == wanted[0] && paths().any(|path| marker().contains(path)),
        _ => false,
    };
    remembered(id, || {
        let answer = QUADRILLE_FUNCS.iter().any(may_be_it).then(|| reflect(apply))??;
        (answer.key == Some(wanted)).then_some(answer.tree)
    })
}

/// Ties a slot to the only operand of an operator.
pub fn only<A>(_: Slot<A>, operand: A) -> (A,) {
    (operand,)
}

/// Ties a slot to the left operand of an operator.
pub fn left<A, B>(_: Slot<(A, B)>, operand: A) -> A {
    operand
}

/// Ties a slot to the right operand of an operator.
pub fn right<A, B>(_: Slot<(A, B)>, operand: B) -> B {
    operand
}

/// Ties a slot to the left operand of a compound assignment, without changing it.
pub fn updated<A, B>(_: Slot<(A, B)>, _: &A) {}

/// The type of the slot of a comparison, whose operands may be slices.
pub struct Compared<A: ?Sized, B: ?Sized>(PhantomData<(*const A, *const B)>);

/// Ties a slot to the left operand of a comparison.
pub fn compared<A: ?Sized, B: ?Sized>(_: Slot<Compared<A, B>>, operand: &A) -> &A {
    operand
}

/// Ties a slot to the right operand of a comparison.
pub fn compared_to<A: ?Sized, B: ?Sized>(_: Slot<Compared<A, B>>, operand: &B) -> &B {
    operand
}

/// Ties a slot to the place that a compound assignment changes.
pub fn target<A, B>(_: Slot<(A, B)>, place: &mut A) -> &mut A {
    place
}

/// Wraps an index, and ties a slot to the `impl` that takes it.
pub fn at<I, By>(_: Slot<By>, index: I) -> At<I, By> {
    At::new(index)
}

macro_rules! readers {
    (
        unary: $($unary:ident $unary_trait:ident $unary_op:tt),*;
        binary: $($binary:ident $binary_trait:ident $binary_op:tt),*;
        updates: $($update:ident $update_trait:ident $update_op:tt),*;
        comparisons: $($compare:ident $compare_trait:ident $compare_op:tt),*;
    ) => {
        /// The fallback readers of operators, for operands that no `#[func]` can take or that rustc has already
        /// reported. Where an `impl` applies, the slot has an inherent method of the same name, which rustc prefers.
        #[expect(missing_docs, reason = "named for their operators")]
        pub trait BuiltInOperator: Sized {
            $(fn $unary(self) -> Reader { || BUILT_IN })*
            $(fn $binary(self) -> Reader { || BUILT_IN })*
            $(fn $update(self) -> Reader { || BUILT_IN })*

            /// Reads the slot of a compound assignment, unless both its operands are primitive.
            #[inline(always)]
            fn ordered(self, reader: Reader) -> Reader { reader }
        }

        /// The fallback readers of comparisons.
        #[expect(missing_docs, reason = "named for their operators")]
        pub trait BuiltInComparison<A: ?Sized, B: ?Sized>: Sized {
            $(fn $compare(self) -> Reader { built_in_comparison::<A, B> })*
        }

        $(readers!(@one [A: ops::$unary_trait + Placeholder] A, $unary, $unary_trait, A, || BUILT_IN,
            $unary_op A::placeholder());)*
        $(readers!(@one [A: ops::$binary_trait<B> + Placeholder, B: Placeholder] (A, B), $binary, $binary_trait, B, || BUILT_IN,
            A::placeholder() $binary_op B::placeholder());)*
        $(readers!(@one [A: ops::$update_trait<B> + Placeholder, B: Placeholder] (A, B), $update, $update_trait, B, || BUILT_IN,
            *std::convert::identity(&mut A::placeholder()) $update_op B::placeholder());)*
        $(readers!(@one [A: $compare_trait<B> + Placeholder, B: Placeholder] Compared<A, B>, $compare, $compare_trait, B,
            built_in_comparison::<A, B>, A::placeholder() $compare_op B::placeholder());)*
    };
    (@one [$($generics:tt)*] $slot:ty, $reader:ident, $name:ident, $other:ident, $otherwise:expr, $apply:expr) => {
        impl<$($generics)*> Slot<$slot> {
            #[expect(missing_docs, reason = "named for its operator")]
            pub fn $reader(self) -> Reader {
                || find(key::<A, $other>(stringify!($name)), || _ = { $apply }).map_or_else($otherwise, Fact::Func)
            }
        }
    };
}

readers! {
    unary: read_neg Neg -, read_not Not !;
    binary: read_add Add +, read_sub Sub -, read_mul Mul *, read_div Div /, read_rem Rem %, read_bitand BitAnd &,
        read_bitor BitOr |, read_bitxor BitXor ^, read_shl Shl <<, read_shr Shr >>;
    updates: read_add_assign AddAssign +=, read_sub_assign SubAssign -=, read_mul_assign MulAssign *=,
        read_div_assign DivAssign /=, read_rem_assign RemAssign %=, read_bitand_assign BitAndAssign &=,
        read_bitor_assign BitOrAssign |=, read_bitxor_assign BitXorAssign ^=, read_shl_assign ShlAssign <<=,
        read_shr_assign ShrAssign >>=;
    comparisons: read_eq PartialEq ==, read_ne PartialEq !=, read_lt PartialOrd <, read_le PartialOrd <=,
        read_gt PartialOrd >, read_ge PartialOrd >=;
}

impl<T> BuiltInOperator for Slot<T> {}
impl<A: ?Sized, B: ?Sized> BuiltInComparison<A, B> for Slot<Compared<A, B>> {}

/// A type whose operators are built into Rust. A type parameter never has this bound, whatever it stands for.
pub trait Primitive {}

macro_rules! primitives {
    ($($ty:ty)*) => { $(impl Primitive for $ty {})* };
}

primitives!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

impl<A: Primitive, B: Primitive> Slot<(A, B)> {
    /// Reads the slot of a compound assignment that Rust evaluates from right to left.
    #[inline(always)]
    pub fn ordered(self, _: Reader) -> Reader {
        || Fact::Operator(Operands::Primitive)
    }

    /// Returns `true`, to tell the host's copy of a function that Rust evaluates the right side first.
    #[inline(always)]
    pub fn is_primitive(self) -> bool {
        true
    }
}

/// The fallback for the slot of a compound assignment whose operands are not both primitive.
pub trait NotPrimitive: Sized {
    /// Returns `false`, since Rust evaluates such an assignment from left to right.
    #[inline(always)]
    #[expect(clippy::wrong_self_convention, reason = "it takes `self` as the method that it stands in for does")]
    fn is_primitive(self) -> bool {
        false
    }
}

impl<T> NotPrimitive for Slot<T> {}

/// Returns the tree of `impl Index<I> for S`, if that is a `#[func]`.
fn shared_index<S: Index<I> + Placeholder, I: Placeholder>() -> Option<Describe> {
    find(key::<S, I>("Index"), || _ = &S::placeholder()[I::placeholder()])
}

/// Reads a slot that [`at`] has tied, unless it is to a type that also has `IndexMut`.
pub trait ReadIndex {
    /// Returns the reader that finds the `impl` of `Index`.
    fn read_index(self) -> Reader;
}

impl ReadIndex for Slot<()> {
    fn read_index(self) -> Reader {
        || Fact::Operator(Operands::Primitive)
    }
}

impl<S: Index<I> + Placeholder, I: Placeholder> ReadIndex for Slot<(S, I)> {
    fn read_index(self) -> Reader {
        || shared_index::<S, I>().map_or(BUILT_IN, |shared| Fact::Index(shared, None))
    }
}

impl<S: IndexMut<I> + Placeholder, I: Placeholder> Slot<(S, I)> {
    /// Reads a slot that [`at`] has tied.
    pub fn read_index(self) -> Reader {
        || {
            let mutable = find(key::<S, I>("IndexMut"), || _ = &mut S::placeholder()[I::placeholder()]);
            shared_index::<S, I>().map_or(BUILT_IN, |shared| Fact::Index(shared, mutable))
        }
    }
}

/// The callee of `sum`, or of `product` if the flag is set, which makes an `S` from items of type `A`.
pub struct Total<S, A, const IS_PRODUCT: bool>(PhantomData<(S, A)>);

impl<S: Sum<A> + KernelValue, A> Callee for Total<S, A, false> {
    fn fact() -> Fact {
        find(key::<S, A>("Sum"), || _ = S::sum(iter::empty())).map_or_else(super::Builtin::<S>::fact, Fact::Func)
    }
}

impl<S: Product<A> + KernelValue, A> Callee for Total<S, A, true> {
    fn fact() -> Fact {
        find(key::<S, A>("Product"), || _ = S::product(iter::empty()))
            .map_or_else(super::Builtin::<S>::fact, Fact::Func)
    }
}

/// The callee of `collect`, which makes a `B` from items of type `A`.
pub struct Collected<B, A>(PhantomData<(B, A)>);

impl<B: FromIterator<A> + OffTheHeap, A> Callee for Collected<B, A> {
    fn fact() -> Fact {
        container::<B>("FromIterator", find(key::<B, A>("FromIterator"), || _ = B::from_iter(iter::empty())))
    }
}

/// The callee of `extend`, which adds items of type `A` to a `B`.
pub struct Extended<B, A>(PhantomData<(B, A)>);

impl<B: Extend<A> + KernelValue, A> Callee for Extended<B, A> {
    fn fact() -> Fact {
        container::<B>("Extend", find(key::<B, A>("Extend"), || B::placeholder().extend(iter::empty())))
    }
}

/// Returns the fact for the method of `impl name for B`, whose `tree` has been looked for.
fn container<B>(name: &str, tree: Option<Describe>) -> Fact {
    tree.map_or_else(|| super::unmarked_impl::<B>(name), Fact::Func)
}

/// The callee of `from` and `into`.
pub struct Conversion<From, To>(PhantomData<(From, To)>);

/// The callee of `into` on a value, which an inherent method of that name can hide.
pub struct IntoOf<From, To>(PhantomData<(From, To)>);

impl<S: Into<T> + KernelValue, T: KernelValue> Callee for IntoOf<S, T> {
    fn fact() -> Fact {
        hidden_by_inherent(S::common_methods(), 1).unwrap_or_else(Conversion::<S, T>::fact)
    }
}

impl<S: Into<T> + Placeholder, T: KernelValue> Callee for Conversion<S, T> {
    fn fact() -> Fact {
        let from = type_name::<S>();
        let to = type_name::<T>();
        match find(key::<T, S>("From"), || _ = S::placeholder().into()) {
            Some(describe) => Fact::Func(describe),
            None if from == to => Fact::Builtin(Builtin::Identity.name()),
            None if to.strip_prefix("core::option::Option<") == Some(&format!("{from}>")) => {
                Fact::Builtin(Builtin::General(GeneralFn::Some).name())
            }
            None => Fact::Method(T::kernel_type(), to),
        }
    }
}
