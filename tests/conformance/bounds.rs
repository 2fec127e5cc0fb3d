//! Generic code that knows its types only by the bounds that plain Rust needs, and the structs that gather references.

use std::ops::{Add, Index, IndexMut};

use quadrille::prelude::*;

#[derive(Clone, Copy, KernelValue)]
struct Backwards([i64; 3]);

#[func]
impl Index<usize> for Backwards {
    type Output = i64;

    fn index(&self, k: usize) -> &i64 {
        &self.0[2 - k]
    }
}

#[func]
impl IndexMut<usize> for Backwards {
    fn index_mut(&mut self, k: usize) -> &mut i64 {
        &mut self.0[2 - k]
    }
}

#[func]
trait State: IndexMut<usize, Output = i64> {
    fn stir(&mut self) -> i64 {
        for k in 0..2 {
            self[k] += 10 * self[k + 1];
        }
        self[0]
    }
}

#[func]
impl State for Backwards {}

#[func]
impl State for [i64; 3] {}

#[func]
fn weighted<U: Index<usize, Output = i64>>(u: &U, weights: &[i64]) -> i64 {
    (0..2).map(|k| u[k] * weights[k]).sum()
}

as_in_rust!(an_index_bound_takes_arrays_vectors_and_own_types, 374, |x| {
    let (mut plain, mut own) = ([x, 1, 2], Backwards([x, 1, 2]));
    plain.stir()
        + own.stir()
        + weighted(&plain, &[1, 2])
        + weighted(&own, &[3, 4])
        + weighted(&Vector::from([x, 260]), &[5, 1])
});

#[func]
trait Twice: Copy + Add<Output = Self> {
    fn twice(self) -> Self {
        self + self.clone()
    }
}

#[func]
impl Twice for I64Vec2 {}

#[func]
trait Policy {
    type Action: Into<i64>;
    type Sum: Default + Twice;

    fn act(&self) -> Self::Action;
    fn total(&self, so_far: Self::Sum) -> i64;
}

#[func]
impl Policy for Backwards {
    type Action = i32;
    type Sum = I64Vec2;

    fn act(&self) -> i32 {
        self[0] as i32
    }

    fn total(&self, so_far: I64Vec2) -> i64 {
        (so_far + 2).twice().element_sum()
    }
}

#[func]
fn follow<P: Policy>(policy: &P) -> i64 {
    policy.act().into() + policy.total(P::Sum::default().twice())
}

as_in_rust!(associated_types_and_supertraits_need_no_further_bounds, 9, |x| { follow(&Backwards([0, 0, x + 1])) });

#[derive(KernelArgs)]
struct Gathered<'a> {
    first: Option<&'a mut i64>,
    second: (u8, Option<&'a mut [i64]>),
    both: [&'a i64; 2],
}

#[func]
impl Gathered<'_> {
    fn push(&mut self) {
        if let Some(first) = &mut self.first {
            **first += self.both[0];
        }
        if let (step, Some(items)) = &mut self.second {
            items[1] += i64::from(*step) * self.both[1];
        }
    }
}

as_in_rust!(a_struct_holds_options_tuples_and_arrays_of_references, 107, |x| {
    let (mut a, mut b) = (1, [2, 3]);
    Gathered { first: (x % 2 == 0).then_some(&mut a), second: (2, (x < 4).then_some(&mut b[..])), both: [&x, &2] }
        .push();
    100 * a + b[1]
});

#[derive(Clone, Copy, Default, KernelValue)]
struct Few {
    items: [i64; 4],
    len: usize,
}

#[func]
impl Extend<i64> for Few {
    fn extend<I: IntoIterator<Item = i64>>(&mut self, items: I) {
        for item in items.into_iter().take(4 - self.len) {
            self.items[self.len] = item;
            self.len += 1;
        }
    }
}

#[func]
impl FromIterator<i64> for Few {
    fn from_iter<I: IntoIterator<Item = i64>>(items: I) -> Self {
        let mut few = Self::default();
        few.extend(items);
        few
    }
}

as_in_rust!(items_are_collected_in_an_own_container, 782, |x| {
    let mut few: Few = (0..x).filter(|k| k % 3 != 0).collect();
    few.extend([7, 8]);
    10 * few.items[..few.len].iter().fold(0, |digits, item| 10 * digits + item) + few.len as i64
});
