//! Defines [`ndrange`], which loops over several axes at once.
//!
//! The iterator here runs only on the host. In a kernel, `ndrange` is a built-in.

/// Returns an iterator over every index below `extents`, in row-major order. In a kernel's outermost loop, all the
/// indices run in parallel.
///
/// ```
/// let indices: Vec<_> = quadrille::ndrange([2, 2]).collect();
/// assert_eq!(indices, [[0, 0], [0, 1], [1, 0], [1, 1]]);
/// ```
pub fn ndrange<const N: usize>(extents: [usize; N]) -> NdRange<N> {
    NdRange { extents, next: (!extents.contains(&0)).then_some([0; N]) }
}

/// What [`ndrange`] returns.
#[derive(Clone, Debug)]
pub struct NdRange<const N: usize> {
    extents: [usize; N],
    next: Option<[usize; N]>,
}

impl<const N: usize> Iterator for NdRange<N> {
    type Item = [usize; N];

    fn next(&mut self) -> Option<[usize; N]> {
        let current = self.next?;
        self.next = (0..N).rev().find(|&axis| current[axis] + 1 < self.extents[axis]).map(|moved| {
            std::array::from_fn(|axis| if axis > moved { 0 } else { current[axis] + usize::from(axis == moved) })
        });
        Some(current)
    }
}

impl<const N: usize> quadrille_runtime::Placeholder for NdRange<N> {
    fn placeholder() -> Self {
        ndrange([0; N])
    }
}
