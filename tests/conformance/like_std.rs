//! Compares expressions in a kernel with what std makes of them on the host.

use quadrille::prelude::*;

/// Returns the inputs of [`like_std`]: small numbers, how many of them the slice has, and a small `usize`.
pub fn inputs() -> impl Iterator<Item = ([i32; 8], usize, usize)> {
    let mut random = fastrand::Rng::with_seed(16);
    (0..54).map(move |case| (std::array::from_fn(|_| random.i32(-4..=6)), case % 9, case / 9))
}

/// Checks expressions of type `i64` that use a slice `$s` of up to 8 numbers and a `usize` `$k` of up to 5. Only the
/// running kernel knows those two.
macro_rules! like_std {
    ($name:ident, |$s:ident, $k:ident| $($result:expr),* $(,)?) => {
        #[allow(clippy::all, reason = "it would suggest other methods than the ones under test")]
        mod $name {
            use super::*;

            const COUNT: usize = [$(stringify!($result)),*].len();

            same_as_host!(is_as_on_the_host, crate::like_std::inputs(), |(data, len, $k): ([i32; 8], usize, usize)| -> [i64; COUNT] {
                let $s = &data[..len];
                [$($result),*]
            });
        }
    };
}

#[func]
pub fn number(value: Option<i32>) -> i64 {
    value.map_or(-99, i64::from)
}

#[func]
fn mixed(so_far: i64, item: i32) -> i64 {
    (31 * so_far + i64::from(item) + 7) % 1_000_003
}

/// Returns a number that depends on the items and their order. It loops over them.
#[func]
pub fn digest(items: impl IntoIterator<Item = i32>) -> i64 {
    let mut so_far = 1;
    for item in items {
        so_far = mixed(so_far, item);
    }
    so_far
}

/// Returns the same number as [`digest`], by calls of `next`.
#[func]
#[allow(clippy::while_let_on_iterator, reason = "a `for` is lowered in another way")]
pub fn pulled(mut items: impl Iterator<Item = i32>) -> i64 {
    let mut so_far = 1;
    while let Some(item) = items.next() {
        so_far = mixed(so_far, item);
    }
    so_far
}
