//! Sums of floats that the iterations of a parallel loop add up together. A device adds those in an order of its own,
//! and with more digits than the result has. Here they are nearly exact.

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

    /// What an infinite sum has lost is NaN, and adding a zero could change the sign of another.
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
    /// An array's element is given with the `iteration` that adds to it. There is then no result while no other
    /// iteration has added to it, as a device rounds such an element just as Rust does.
    pub fn add(&mut self, place: (Buffer, u64), old: Const, term: f64, iteration: Option<u64>) -> Option<Const> {
        let sum = self.0.entry(place).or_insert(Sum { rounded: old.as_float(), lost: 0.0, only: iteration });
        sum.add(term);
        sum.only = sum.only.filter(|_| sum.only == iteration);
        sum.only.is_none().then(|| Const::float(old.ty(), sum.value()))
    }
}
