//! The built-ins: the functions and methods that the compiler lowers itself, because they have no `#[func]` body.
//!
//! `table.rs` lists every built-in. The two macros in this file read that table, and generate from it:
//!
//! - an enum for each family of built-ins, such as [`AtomicFn`] or [`FloatMethod`], on which lowering matches;
//! - [`Builtin::named`] and [`Methods::named`], which turn a name into those enums;
//! - the macros `builtin_function_paths!` and `declare_builtin_methods!`, with which the crate `quadrille` recognises
//!   the functions and gives rustc the signatures of the methods.

/// Generates [`Builtin`] and its families from the table of free functions.
macro_rules! functions {
    (
        $($(#[$doc:meta])* $family:ident($kind:ident) {
            $($variant:ident = $first:ident $(:: $second:ident)? $([$($example:tt)*])?;)*
        })*
        _ { $($(#[$own_doc:meta])* $pathless:ident = $name:literal;)* }
    ) => {
        /// A built-in free function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Builtin {
            $($(#[$doc])* $family($kind),)*
            $($(#[$own_doc])* $pathless,)*
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $kind {
                $(#[doc = concat!("`", path_text!($first $($second)?), "`")] $variant,)*
            }
        )*

        impl Builtin {
            /// Returns the function whose [`name`](Self::name) this is.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($(path_text!($first $($second)?) => Some(Self::$family($kind::$variant)),)*)*
                    $($name => Some(Self::$pathless),)*
                    _ => None,
                }
            }

            /// Returns the name that messages use for the function, such as `atomic::add`.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$family($kind::$variant) => path_text!($first $($second)?),)*)*
                    $(Self::$pathless => $name,)*
                }
            }
        }

        /// Expands to an array that pairs the type name of each built-in function with its `Builtin`. The modules that
        /// the table names must be in scope.
        #[macro_export]
        macro_rules! builtin_function_paths {
            () => {
                [$($((
                    ::core::any::type_name_of_val(&$first $(::$second)? $(::<$($example)*>)?),
                    $crate::builtin::Builtin::$family($crate::builtin::$kind::$variant),
                ),)*)*]
            };
        }
    };
}

/// Joins the segments of a path with `::`.
macro_rules! path_text {
    ($first:ident $($second:ident)?) => {
        concat!(stringify!($first) $(, "::", stringify!($second))?)
    };
}

/// Generates [`Methods`] and its families from the table of methods.
macro_rules! methods {
    ($($(#[$doc:meta])* $field:ident: $family:ident {
        $($traits:tt {
            $($variant:ident = $name:ident $([$($generics:tt)*])? ($($params:tt)*) $(-> $result:ty)?
                $(where [$($bounds:tt)*])?;)*
        })*
    })*) => {
        /// The built-in methods that have one name, at most one from each family. For example, `abs` is a method of
        /// floats and a method of integers. Lowering chooses between them once it has evaluated the receiver.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Methods {
            $($(#[$doc])* pub $field: Option<$family>,)*
        }

        impl Methods {
            /// Returns the built-in methods that have this name.
            pub fn named(name: &str) -> Self {
                Self { $($field: $family::named(name),)* }
            }

            /// Returns how to pass the receiver so that any of these methods can use it. The receiver is borrowed if
            /// one of them borrows it.
            pub fn receiver(self) -> Passing {
                let ways = [$(self.$field.map($family::receiver),)*];
                let borrow = [Passing::Mutable, Passing::Shared].into_iter().find(|&way| ways.contains(&Some(way)));
                borrow.unwrap_or(Passing::Value)
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $family {
                $($(#[doc = concat!("`", stringify!($name), "`")] $variant,)*)*
            }

            impl $family {
                /// Every method of the family.
                pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

                fn named(name: &str) -> Option<Self> {
                    match name {
                        $($(stringify!($name) => Some(Self::$variant),)*)*
                        _ => None,
                    }
                }

                /// Returns the method's name.
                pub const fn name(self) -> &'static str {
                    match self {
                        $($(Self::$variant => stringify!($name),)*)*
                    }
                }

                /// Returns the names of the traits that the table lists above the method.
                pub const fn traits(self) -> &'static [&'static str] {
                    match self {
                        $($(Self::$variant)|* => trait_names!($traits),)*
                    }
                }

                const fn receiver(self) -> Passing {
                    match self {
                        $($(Self::$variant => receiver!($($params)*),)*)*
                    }
                }
            }
        )*

        /// Expands, inside a trait, to the shadow methods of the built-ins that the table lists under that trait.
        #[macro_export]
        macro_rules! declare_builtin_methods {
            ($owner:ident) => {
                ::quadrille_macros::builtin_shadow_methods! {
                    $owner
                    $($($traits {
                        $(fn $name $(<$($generics)*>)? ($($params)*) $(-> $result)? $(where $($bounds)*)?;)*
                    })*)*
                }
            };
        }
    };
}

/// Turns a list of traits into a slice of their names.
macro_rules! trait_names {
    ([$($name:ident),*]) => {
        &[$(stringify!($name)),*]
    };
}

/// Reads from a list of parameters how the method takes `self`.
macro_rules! receiver {
    (&mut self $($rest:tt)*) => {
        Passing::Mutable
    };
    (&self $($rest:tt)*) => {
        Passing::Shared
    };
    ($($params:tt)*) => {
        Passing::Value
    };
}

mod table;

pub use self::table::*;

/// The methods of floats that lead to the maths library, and so are not in the table.
pub const MATHS_METHODS: [&str; 26] = [
    "sin", "cos", "sin_cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "exp", "exp2", "exp_m1", "ln", "ln_1p", "log2", "log10", "log", "powf", "powi", "cbrt", "hypot",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Passing;

    #[test]
    fn a_function_is_found_by_its_name() {
        assert_eq!(Builtin::named("atomic::swap"), Some(Builtin::Atomic(AtomicFn::Swap)));
        assert_eq!(Builtin::named("atomic::nand"), None);
        assert_eq!(Builtin::Block(BlockFn::Sync).name(), "block::sync");
    }

    #[test]
    fn a_name_can_be_in_several_families() {
        let len = Methods::named("len");
        assert_eq!(len.array, Some(ArrayMethod::Len));
        assert_eq!(len.sequence, Some(SequenceMethod::Len));
        assert_eq!(len.int, None);
    }

    #[test]
    fn no_other_family_has_the_name_of_a_general_method() {
        for method in GeneralMethod::ALL {
            let others = Methods { general: None, ..Methods::named(method.name()) };
            assert_eq!(others, Methods::named(""), "{method:?} would hide it");
        }
    }

    #[test]
    fn the_signature_says_how_the_receiver_is_passed() {
        assert_eq!(Methods::named("fill").receiver(), Passing::Mutable);
        assert_eq!(Methods::named("len").receiver(), Passing::Shared);
        assert_eq!(Methods::named("map").receiver(), Passing::Value);
    }
}
