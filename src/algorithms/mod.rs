//! Algorithms on whole arrays. They are called as kernels are, on any [`Launcher`](crate::Launcher),
//! and never wait for the device: every result, even a count, stays in an array.
//!
//! Those that need scratch memory are methods of an object that holds it. Make one once and keep it,
//! and a call allocates nothing. Arrays of the wrong size are an
//! [`Error::InvalidInput`](crate::Error::InvalidInput), before anything runs.
//!
//! A kernel calls them as it calls other kernels, with no launcher. Arrays of the wrong size are then a fault.

/// Lets kernels call the function around it, which launches kernels from the host. They get `$kernel` in its place.
macro_rules! in_kernels {
    ($($kernel:ident)::+ ($($argument:ident),*)) => {
        enum Marker {}
        #[linkme::distributed_slice(crate::__private::QUADRILLE_FUNCS)]
        static REGISTRATION: crate::__private::Registration =
            crate::__private::Registration::Generic(std::any::type_name::<Marker>);
        if crate::__private::is_reflecting() {
            return $($kernel)::+(&quadrille_runtime::Inspector, $($argument),*);
        }
    };
}

mod elements;
mod groups;
mod hash_grid;
mod reduce;
mod scan;
mod select;
mod sort;

use quadrille_runtime::invalid_input;

pub use self::elements::{copy, fill};
pub use self::hash_grid::HashGrid;
pub use self::reduce::{max, min, sum};
pub use self::scan::Scan;
pub use self::select::Select;
pub(crate) use self::sort::Scratch as SortScratch;
pub use self::sort::{RadixSort, SortKey};
use crate::Result;

/// Requires two arguments of `function`, each given by its name and shape, to have the same shape.
fn same_shape<const N: usize>(function: &str, first: (&str, [usize; N]), second: (&str, [usize; N])) -> Result<()> {
    let (name, shape) = first;
    let (other_name, other) = second;
    require(shape == other, || {
        format!("`{function}` needs arrays of one shape, but `{name}` has {shape:?} and `{other_name}` has {other:?}")
    })
}

/// Requires the array that `function` leaves a single result in to have room for just that.
fn one_element(function: &str, name: &str, len: usize) -> Result<()> {
    require(len == 1, || format!("`{function}` needs `{name}` to have 1 element, but it has {len}"))
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid_input(problem())) }
}
