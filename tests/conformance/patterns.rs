//! Patterns mean what they mean in Rust.

use quadrille::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, KernelValue)]
enum Either<L, R> {
    Left(L),
    Right(R),
}

#[derive(Clone, Copy, KernelValue)]
enum Joint {
    Hinge { limit: i64 },
    Slider { limit: i64 },
}

#[func]
fn total(items: &[i64]) -> i64 {
    match items {
        [a] => *a,
        [a, b] => a + b,
        [a, b, c] => a + b + c,
        [first, .., 7] => -first,
        _ => 0,
    }
}

as_in_rust!(a_slice_pattern_tests_the_length, 113, |x| {
    let items = [3, 10, 100, 1000, 7];
    let cut = total(&items[..x as usize]);
    let chosen: &[i64] = if x % 2 == 0 { &[1] } else { &[2, 4] };
    let ends = if let &[first, .., last] = &items[x as usize..] { first * last } else { 5 };
    let [head, ..] = &items[x as usize..] else { return cut };
    total(&[3, 10, 100]) + x * (cut + total(chosen) + ends + head)
});

cases! {
    fn a_slice_pattern_reads_and_changes_only_what_is_there(device) {
        #[kernel]
        fn subject(x: &mut Array<i64>, len: usize) {
            if let [first, 2, .., last] = &mut x[..len] {
                *first += *last;
            }
        }

        for (len, first) in [(0, 1), (2, 1), (3, 4), (4, 5)] {
            let mut x = Array::from_slice(device, [4], &[1, 2, 3, 4])?;
            subject(device, &mut x, len)?;
            assert_eq!(x.to_vec()?, [first, 2, 3, 4]);
        }
    }
}

as_in_rust!(a_renamed_variant_is_the_one_that_rustc_finds, 2_222, |x| {
    use Either::{Left as Second, Right as First};
    use Joint::{Hinge as Slider, Slider as Hinge};
    use Side::{Left as Right, Right as Left};
    let unit = match if x % 2 == 0 { Side::Left } else { Side::Right } {
        Left => 1,
        Right => 2,
    };
    let sides = [Either::<i64, i8>::Left(2), Either::Right(5)];
    let tuple = match sides[x as usize % 2] {
        First(n) => i64::from(n),
        Second(n) => n,
    };
    let named = if let Hinge { limit } = (Joint::Hinge { limit: 1 }) { limit } else { 2 };
    let literal = if matches!(Hinge { limit: x }, Joint::Hinge { .. }) { 1 } else { 2 };
    let _ = Slider { limit: 0 };
    unit + 10 * tuple + 100 * named + 1000 * literal
});

as_in_rust!(a_variant_may_be_called_none, 2, |x| {
    #[derive(Clone, Copy, KernelValue)]
    enum Friction {
        Dry,
        Wet,
        None,
    }
    use Friction::*;
    match [None, Dry, Wet][x as usize % 3] {
        Dry => 0,
        Wet => 1,
        None => None as i64,
    }
});

as_in_rust!(
    #[allow(non_upper_case_globals, reason = "the constants are named like variants")]
    a_constant_may_be_named_like_a_variant,
    1,
    |x| {
        const Left: Side = Side::Right;
        const Nothing: Option<i64> = Some(0);
        i64::from(matches!(Some(x), Nothing)) + 10 * i64::from(matches!(Side::Left, Left))
    }
);

as_in_rust!(a_guard_runs_for_each_alternative_that_matches, 2, |x| {
    let mut n = 0;
    #[allow(clippy::single_match, reason = "the guard is what is tested")]
    match (3 + x, 0) {
        (3 | _, _)
            if {
                n += 1;
                false
            } => {}
        _ => {}
    }
    let mut seen = 0;
    let picked = match ((x, 1), (2, x)) {
        ((a, _) | (_, a), (b, _) | (_, b))
            if {
                seen = seen * 10 + a + b;
                a + b == 3
            } =>
        {
            a * 10 + b
        }
        _ => 0,
    };
    n + x * (seen + picked)
});

#[func]
fn chosen(((Side::Left, n, _) | (Side::Right, _, n)): (Side, i64, i64)) -> i64 {
    n
}

as_in_rust!(alternatives_that_cannot_fail_are_still_told_apart, 2_222, |x| {
    use Side::*;
    let triple = (if x % 2 == 0 { Right } else { Left }, 1, 2);
    let ((Left, n, _) | (Right, _, n)) = triple;
    let closure = |((Left, n, _) | (Right, _, n)): (Side, i64, i64)| n;
    let mut sum = 0;
    for (Left, n, _) | (Right, _, n) in [triple, (Left, 0, 1)] {
        sum += n;
    }
    n + 10 * closure(triple) + 100 * sum + 1000 * chosen(triple)
});

#[func]
impl<L, R> Either<L, R> {
    fn is_left(&self) -> bool {
        matches!(self, Either::Left(_))
    }
}

as_in_rust!(a_variant_is_found_without_bounds_and_in_a_chain, 1, |x| {
    let nested = (x < 2).then_some(Either::<Option<i64>, i8>::Left(Some(x + 1)));
    if let Some(either) = nested
        && let Either::Left(Some(n)) = either
        && either.is_left()
    {
        n
    } else {
        -1
    }
});
