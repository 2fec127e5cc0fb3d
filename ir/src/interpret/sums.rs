//! Keeps the sums of floats that the iterations of a parallel loop add up together. A device adds the terms in an order
//! of its own, and with more digits than the result has. The interpreter's sums are nearly exact.

use rustc_hash::FxHashMap;

use crate::{Buffer, Const};

/// A sum as two `f64`s, of which the second holds what the first has rounded away.
#[derive(Clone, Copy)]
struct Sum {
    rounded: f64,
    lost: f64,
    /// The iteration that has given every term so far, if one has.
    only: Option<u64>,
}

impl Sum {
    fn add(&mut self, term: f64) {
        let sum = self.rounded + term;
        let of_term = sum - self.rounded;
        self.lost += (self.rounded - (sum - of_term)) + (term - of_term);
        self.rounded = sum;
    }

    /// Returns the sum. `lost` is left out if it is NaN, as in an infinite sum, or zero, which could change the sign of
    /// a zero sum.
    fn value(self) -> f64 {
        if self.lost.abs() > 0.0 { self.rounded + self.lost } else { self.rounded }
    }
}

/// The sums of one parallel loop, by their buffers and positions.
#[derive(Default)]
pub(super) struct Sums(FxHashMap<(Buffer, u64), Sum>);

impl Sums {
    /// Adds `term` to the scalar at `place`, which holds `old`, and returns the accurate sum.
    ///
    /// For an array's element, pass the `iteration` that adds to it. The result is then `None` until a second iteration
    /// has added to the element, since a device rounds an element with one writer just as Rust does.
    pub fn add(&mut self, place: (Buffer, u64), old: Const, term: f64, iteration: Option<u64>) -> Option<Const> {
        let sum = self.0.entry(place).or_insert(Sum { rounded: old.as_float(), lost: 0.0, only: iteration });
        sum.add(term);
        sum.only = sum.only.filter(|_| sum.only == iteration);
        sum.only.is_none().then(|| Const::float(old.ty(), sum.value()))
    }
}
