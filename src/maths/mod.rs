//! The maths library: what `sin`, `exp` and the rest mean in a kernel.
//!
//! It is written in the language, once for both widths, from operations that IEEE 754 defines
//! exactly. That is why every device gives the same bits. Its rules:
//!
//! - An entry point is `#[func(__exact)]`, so that `fast_math` leaves it alone. Kernels reach it through `rules.rs`,
//!   which gives its derivative.
//! - Nothing is `let mut`, so that a constant argument gives a constant result.
//! - On the common path an `if` only chooses between values, and so becomes a select.
//! - `f32` never goes through `f64`, which would halve the CPU's lanes and is slow on most GPUs.
//! - Integers use `wrapping_*` where they wrap, since the checking device reports overflow.

mod coefficients;
mod exp;
mod inverse_trig;
mod log;
pub(crate) mod pair;
mod power;
mod real;
mod reduce;
mod rules;
mod trig;

use crate::__private::{Fact, function_fact};

/// Finds the library's functions for one type.
pub trait Library {
    /// What kernels call for std's method of that name.
    fn library_function(name: &str) -> Fact;
}

macro_rules! library {
    ($($ty:ident)*: $functions:tt) => {
        $(library!($ty $functions);)*
    };
    ($ty:ident { $($function:ident)* }) => {
        impl Library for $ty {
            fn library_function(name: &str) -> Fact {
                match name {
                    $(stringify!($function) => function_fact(rules::$function::<$ty>),)*
                    _ => Fact::HostOnly(format!("`{name}` is not available in kernels")),
                }
            }
        }
    };
}

library! {
    f32 f64: {
        sin cos sin_cos tan asin acos atan atan2 exp exp2 exp_m1 sinh cosh tanh
        ln ln_1p log2 log10 log asinh acosh atanh powf powi cbrt hypot
    }
}
