//! A name means what rustc resolves it to. Where that is not a `#[func]`, the kernel is refused.

use std::ops::Deref;
use std::sync::Arc;

use quadrille::prelude::*;

#[func]
trait Shape {
    fn area(&self) -> u32;

    fn sides(&self) -> u32 {
        4
    }

    fn unit() -> u32 {
        1
    }

    fn through(&self, change: impl Fn(u32) -> u32) -> u32 {
        change(1)
    }
}

#[func]
trait Doubled {
    fn doubled(&self) -> u32;
}

#[func]
impl<T: Shape> Doubled for T {
    fn doubled(&self) -> u32 {
        2 * self.area()
    }
}

/// Each of its inherent functions lacks `#[func]`, and hides another function.
#[derive(Clone, Copy, Default, KernelValue)]
struct Hiding(u32);

#[allow(clippy::should_implement_trait, dead_code, reason = "they are what kernels must not miss")]
impl Hiding {
    fn area(&self) -> u32 {
        300 * Shape::area(self)
    }

    fn sides(&self) -> u32 {
        5
    }

    fn unit() -> u32 {
        7
    }

    fn through(&self, change: impl Fn(u32) -> u32) -> u32 {
        change(2)
    }

    fn doubled(&self) -> u32 {
        9
    }

    fn default() -> Self {
        Self(9)
    }

    fn from(value: u32) -> Self {
        Self(value + 1)
    }

    fn clone(&self) -> Self {
        Self(0)
    }

    fn into(self) -> u32 {
        11
    }
}

#[func]
impl Shape for Hiding {
    fn area(&self) -> u32 {
        1
    }
}

#[func]
impl From<u32> for Hiding {
    fn from(value: u32) -> Self {
        Self(value)
    }
}

#[func]
impl From<Hiding> for u32 {
    fn from(value: Hiding) -> Self {
        value.0
    }
}

#[derive(Clone, Copy, KernelValue)]
struct Circle<T>(T);

#[allow(dead_code, reason = "it is what a kernel must not miss")]
impl Circle<f32> {
    fn area(&self) -> u32 {
        3
    }
}

#[func]
impl<T: Float> Shape for Circle<T> {
    fn area(&self) -> u32 {
        2
    }
}

#[func]
trait Negated {
    fn strict_neg(self) -> Self;
}

#[func]
impl Negated for u32 {
    fn strict_neg(self) -> Self {
        self
    }
}

macro_rules! refused_expressions {
    ($($name:ident: $expr:expr, $parts:expr;)*) => { $(refused!($name, $parts, |x, _| { x[1] = $expr; });)* };
}

refused_expressions! {
    an_inherent_method_hides_a_traits: Hiding(1).area(), ["Hiding`", "hides the trait's method"];
    an_inherent_method_hides_a_provided_one: Hiding(1).sides(), ["hides the trait's method"];
    an_inherent_method_hides_a_blanket_one: Hiding(1).doubled(), ["hides the trait's method"];
    an_inherent_method_that_takes_a_closure: Hiding(1).through(|k| k + 1), ["hides the trait's method"];
    an_inherent_method_of_one_instantiation: Circle(1f32).area(), ["hides the trait's method"];
    a_method_of_std_hides_a_traits: 1u32.strict_neg(), ["hides the trait's method"];
    an_inherent_method_by_its_path: Hiding::area(&Hiding(1)), ["Hiding::area` is not a `#[func]`"];
    an_inherent_function: Hiding::unit(), ["Hiding::unit` is not a `#[func]`"];
    an_inherent_default: Hiding::default().0, ["Hiding::default` is not a `#[func]`"];
    an_inherent_from: Hiding::from(1u32).0, ["Hiding::from` is not a `#[func]`"];
    an_inherent_clone: Hiding(1).clone().0, ["Hiding::clone` is not a `#[func]`"];
    an_inherent_into: Hiding(1).into(), ["Hiding::into` is not a `#[func]`"];
}

#[func]
fn area_of(shape: &impl Shape) -> u32 {
    shape.area()
}

as_in_rust!(a_hidden_method_is_still_reached_through_its_trait, 11_214, |x| {
    let hiding = Hiding(x as u32);
    let digits =
        [Shape::area(&hiding), area_of(&hiding), Circle(1f64).area(), Circle::<f64>::unit(), Circle(1f64).doubled()];
    i64::from(digits.into_iter().fold(0, |number, digit| 10 * number + digit) + hiding.0)
});

as_in_rust!(
    #[allow(unused_variables, reason = "the items hide them")]
    an_item_hides_the_variables_outside_its_block,
    3_304,
    |x| {
        let f = |v: i64| v + 1;
        let g = f;
        let self_ = x;
        let item = {
            let early = f(3 + x);
            #[func]
            fn f(v: i64) -> i64 {
                v * 100
            }
            early
        };
        let import = {
            use thousandfold as g;
            g(3)
        };
        let unhidden = {
            use std::f64::consts::*;
            f(PI as i64 + self_)
        };
        item + import + unhidden
    }
);

#[func]
fn thousandfold(v: i64) -> i64 {
    1000 * v
}

#[derive(Clone, Copy, PartialEq, KernelValue)]
struct Fixed<const SHIFT: u32>(u32);

impl PartialEq<Fixed<1>> for Fixed<0> {
    fn eq(&self, other: &Fixed<1>) -> bool {
        self.0 * 2 == other.0
    }
}

impl PartialEq<&Self> for Fixed<2> {
    fn eq(&self, _: &&Self) -> bool {
        false
    }
}

#[derive(Copy, KernelValue)]
struct Counted(u32);

#[func]
#[allow(clippy::non_canonical_clone_impl, reason = "that is what is tested")]
impl Clone for Counted {
    fn clone(&self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Copy, KernelValue)]
struct Doubling(u32);

#[allow(clippy::non_canonical_clone_impl, reason = "that is what is tested")]
impl Clone for Doubling {
    fn clone(&self) -> Self {
        Self(self.0.wrapping_mul(2))
    }
}

#[derive(Copy, KernelValue)]
struct ByHand(u32);

#[allow(clippy::expl_impl_clone_on_copy, reason = "that is what is tested")]
impl Clone for ByHand {
    fn clone(&self) -> Self {
        *self
    }
}

as_in_rust!(
    #[allow(clippy::clone_on_copy, reason = "that is what is tested")]
    a_clone_is_called_or_is_a_copy,
    11,
    |x| { i64::from(Counted(x as u32).clone().0 + 10 * (ByHand(1), 0).clone().0.0) }
);

#[derive(Clone, Copy, KernelValue)]
struct Inner {
    mass: u32,
}

#[derive(Clone, Copy, KernelValue)]
struct Outer {
    mass: u32,
    inner: Inner,
}

impl Deref for Outer {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.inner
    }
}

#[func]
fn inner_of(outer: &Outer) -> &Inner {
    outer
}

#[func]
fn visit(outer: &Outer, read: impl Fn(&Inner) -> u32) -> u32 {
    read(outer)
}

mod private {
    use super::{Deref, Inner, KernelValue};

    #[derive(Clone, Copy, KernelValue)]
    pub(super) struct Cached {
        mass: u32,
        pub(super) inner: Inner,
    }

    impl Deref for Cached {
        type Target = Inner;

        fn deref(&self) -> &Inner {
            &self.inner
        }
    }

    pub(super) const CACHED: Cached = Cached { mass: 1, inner: Inner { mass: 2 } };
}

as_in_rust!(the_own_fields_of_a_type_with_a_deref_are_read, 21, |x| {
    let outer: &Outer = &OUTER;
    x + i64::from(outer.mass + 10 * private::CACHED.inner.mass)
});

const OUTER: Outer = Outer { mass: 1, inner: Inner { mass: 2 } };

#[derive(Clone, Copy, KernelValue)]
struct Unset(u32);

impl Default for Unset {
    fn default() -> Self {
        panic!("no default was chosen")
    }
}

fn owning_closure() -> impl Fn(u32) -> u32 {
    let shared = Arc::new(5);
    move |k| k + *shared
}

#[func]
fn apply(change: impl Fn(u32) -> u32) -> u32 {
    change(1)
}

#[func]
fn max(a: IVec2, b: IVec2) -> IVec2 {
    a + b
}

refused_expressions! {
    a_comparison_of_two_types: u32::from(Fixed::<0>(1) == Fixed::<1>(2)), ["`PartialEq`", "`Fixed`"];
    a_comparison_of_arrays_of_two_types: u32::from([Fixed::<0>(1)] == [Fixed::<1>(2)]), ["`PartialEq`"];
    a_comparison_with_a_reference: u32::from(Fixed::<2>(1) == &Fixed::<2>(1)), ["`PartialEq`"];
    a_clone_without_func: Doubling(1).clone().0, ["Doubling` is not a copy"];
    a_clone_inside_a_tuple: (Counted(1), 0u8).clone().0.0, ["is not a copy"];
    a_clone_by_fill: { let mut a = [Counted(0); 2]; a.fill(Counted(1)); a[0].0 }, ["is not a copy"];
    a_deref_by_a_let: { let inner: &Inner = &OUTER; inner.mass }, ["`Deref` of `Outer`"];
    a_deref_by_a_result: inner_of(&OUTER).mass, ["`Deref` of `Outer`"];
    a_deref_by_a_bound: visit(&OUTER, |inner| inner.mass), ["`Deref` of `Outer`"];
    a_deref_past_a_private_field: private::CACHED.mass, ["`Deref` of `Cached`"];
    a_default_that_panics: Unset::default().0, ["Unset`", "panicked: no default was chosen"];
    a_default_that_panics_by_its_trait: { let own: Unset = Default::default(); own.0 }, ["no default was chosen"];
    a_closure_from_a_function_without_func: apply(owning_closure()), ["is not a `#[func]`"];
}

cases! {
    fn a_function_named_max_is_no_maximum(device) {
        #[kernel]
        fn subject(x: &mut Array<i32>, n: usize) {
            let mut sum = IVec2::ZERO;
            for _ in 0..n {
                sum = max(sum, IVec2::ONE);
            }
            x[0] = sum.x;
        }

        let mut x = Array::zeros(device, [1])?;
        subject(device, &mut x, 8)?;
        assert_eq!(x.to_vec()?, [8]);
    }
}
