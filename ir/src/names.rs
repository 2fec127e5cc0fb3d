//! Describes structs and enums, which the compiler treats as tuples with names.
//!
//! A struct is the tuple of its fields. An enum is a tuple of its tag, then the fields of every
//! variant side by side, so that each scalar in memory has one type whatever the variant.

use std::ops::Range;

use crate::Scalar;
use crate::source::Describe;

/// A struct or an enum.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// Its name, without a path or generics.
    pub name: &'static str,
    /// Whether its fields begin with a tag.
    pub is_enum: bool,
    /// Its variants. A struct has one.
    pub variants: &'static [Variant],
    /// Whether its `PartialEq` is known to compare it field by field.
    pub derives_eq: bool,
    /// Whether its `PartialOrd` is known to compare it field by field.
    pub derives_ord: bool,
    /// Whether it implements `Deref`, through which rustc may have seen another type.
    pub derefs: bool,
    /// The module that declares it.
    pub module: &'static str,
    /// Its fields that are not `pub`, each with how many levels of modules above [`Record::module`] can see the field.
    pub restricted: &'static [(&'static str, usize)],
    /// The positions of its fields that have `#[kernel_args(skip)]`, which a kernel cannot use.
    pub skipped: &'static [usize],
    /// What its only field holds, if it is a vector or a matrix of the library.
    pub components: Option<Components>,
    /// Its methods that Rust calls with no mention in the syntax.
    pub impls: Impls,
}

/// The `#[func]`s of a user's type that Rust calls with no mention in the syntax.
#[derive(Clone, Copy, Debug)]
pub struct Impls {
    /// Its `Iterator::next`.
    pub next: Option<Describe>,
    /// Its `DoubleEndedIterator::next_back`.
    pub next_back: Option<Describe>,
    /// Its `Deref::deref`.
    pub deref: Option<Describe>,
    /// Its `DerefMut::deref_mut`.
    pub deref_mut: Option<Describe>,
    /// The `IntoIterator::into_iter` of the type, of `&` to it, and of `&mut` to it.
    pub into_iter: [Option<Describe>; 3],
}

/// One function can have several addresses, so these do not tell two records apart.
impl PartialEq for Impls {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Impls {}

impl std::hash::Hash for Impls {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// What the items of a vector's or a matrix's array are. The library declares it with `#[__components(..)]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Components {
    /// They are the entries of a vector.
    Entries,
    /// They are the columns of a matrix.
    Columns,
}

impl Components {
    /// Returns the names by which the first four items can be reached as fields.
    pub fn names(self) -> [&'static str; 4] {
        match self {
            Self::Entries => ["x", "y", "z", "w"],
            Self::Columns => ["x_axis", "y_axis", "z_axis", "w_axis"],
        }
    }
}

/// A variant of a [`Record`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// Its name.
    pub name: &'static str,
    /// The names of its fields, which may be numbers.
    pub fields: &'static [&'static str],
    /// The integer that `as` converts the variant to.
    pub discriminant: i128,
}

/// Describes a struct of std's, given its name and the names of its fields.
macro_rules! std_struct {
    ($name:literal, $($field:literal),*) => {
        &Self {
            is_enum: false,
            ..Self::of_std($name, &[Variant { name: $name, fields: &[$($field),*], discriminant: 0 }])
        }
    };
}

impl Record {
    /// The description of `Option`.
    pub const OPTION: &'static Self = &Self::of_std(
        "Option",
        &[
            Variant { name: "None", fields: &[], discriminant: 0 },
            Variant { name: "Some", fields: &["0"], discriminant: 1 },
        ],
    );

    /// The description of `cmp::Ordering`.
    pub const ORDERING: &'static Self = &Self::of_std(
        "Ordering",
        &[
            Variant { name: "Less", fields: &[], discriminant: -1 },
            Variant { name: "Equal", fields: &[], discriminant: 0 },
            Variant { name: "Greater", fields: &[], discriminant: 1 },
        ],
    );

    /// The description of `Result`.
    pub const RESULT: &'static Self = &Self::of_std(
        "Result",
        &[
            Variant { name: "Ok", fields: &["0"], discriminant: 0 },
            Variant { name: "Err", fields: &["0"], discriminant: 1 },
        ],
    );

    /// The description of `cmp::Reverse`.
    pub const REVERSE: &'static Self = std_struct!("Reverse", "0");
    /// The description of `a..b`.
    pub const RANGE: &'static Self = std_struct!("Range", "start", "end");
    /// The description of `a..=b`.
    pub const RANGE_INCLUSIVE: &'static Self = std_struct!("RangeInclusive", "start", "end");
    pub(crate) const RANGE_FROM: &'static Self = std_struct!("RangeFrom", "start");
    pub(crate) const RANGE_TO: &'static Self = std_struct!("RangeTo", "end");
    pub(crate) const RANGE_TO_INCLUSIVE: &'static Self = std_struct!("RangeToInclusive", "end");
    pub(crate) const RANGE_FULL: &'static Self = std_struct!("RangeFull",);
    /// What a launch passes for a field that can exist only inside a kernel, such as a slice.
    pub const KERNEL_ONLY: &'static Self = std_struct!("KernelOnly",);
    /// The description of an iterator that is paired with the way in which a loop must visit its items.
    pub(crate) const DIRECTED: &'static Self = std_struct!("Directed", "items", "way");

    const fn of_std(name: &'static str, variants: &'static [Variant]) -> Self {
        Self {
            name,
            is_enum: true,
            variants,
            derives_eq: true,
            derives_ord: true,
            derefs: false,
            module: "core",
            restricted: &[],
            skipped: &[],
            components: None,
            impls: Impls { next: None, next_back: None, deref: None, deref_mut: None, into_iter: [None; 3] },
        }
    }

    /// Returns whether code in `module` can see `field`. If not, rustc looks for the field through the type's `Deref`.
    pub fn shows(&self, field: &str, module: &str) -> bool {
        let Some(&(_, levels)) = self.restricted.iter().find(|(name, _)| *name == field) else { return true };
        let depth = self.module.split("::").count().saturating_sub(levels).max(1);
        self.module.split("::").take(depth).eq(module.split("::").take(depth))
    }

    /// Returns the type of an enum's tag, which holds the number of the variant. A tag past the end reads as the last
    /// variant.
    pub fn tag(&self) -> Scalar {
        match self.variants.len() {
            ..=2 => Scalar::Bool,
            3..=256 => Scalar::U8,
            _ => Scalar::U32,
        }
    }

    /// Returns the positions of a variant's fields in the tuple of all the fields.
    pub fn fields(&self, variant: usize) -> Range<usize> {
        let before: usize = self.variants[..variant].iter().map(|variant| variant.fields.len()).sum();
        let first = usize::from(self.is_enum) + before;
        first..first + self.variants[variant].fields.len()
    }

    /// Returns the number of fields in all the variants, with the tag included.
    pub fn field_count(&self) -> usize {
        self.fields(self.variants.len() - 1).end
    }

    /// Returns the variant that a path ending in `name` means. Any path to a struct means its only variant.
    pub fn variant(&self, name: &str) -> Option<usize> {
        self.variants.iter().position(|variant| !self.is_enum || variant.name == name)
    }

    /// Returns the position of a variant's field `name` in the tuple of all the fields.
    pub fn field(&self, variant: usize, name: &str) -> Option<usize> {
        Some(self.fields(variant).start + self.variants[variant].fields.iter().position(|field| *field == name)?)
    }
}
