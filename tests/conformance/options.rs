//! `Option` and `Ordering`, and the methods of numbers that give them.

use std::cmp::Ordering;

use quadrille::prelude::*;

use crate::harness::{array, assert_says, pairs};

type Pair = (Option<i32>, Option<i32>);

fn options() -> Vec<Pair> {
    let some = [None, Some(0), Some(-3), Some(8)];
    pairs(&some, &some)
}

#[func]
fn ratio(a: Option<i32>, b: Option<i32>) -> Option<f32> {
    Some(a?.checked_div(b?)? as f32)
}

same_as_host!(options_are_combined, options(), |(a, b): Pair| -> ([Option<i32>; 8], Option<(i32, i32)>, Option<f32>) {
    let small = a.filter(|x| *x < 5);
    let chained = a.and_then(|x| b.map(|y| x - y));
    let lazy = [b.or_else(|| a.map(|x| x + 1)), a.is_some().then(|| a.unwrap() * 2)];
    ([a.or(b), a.and(b), a.xor(b), small, chained, lazy[0], lazy[1], b.is_none().then_some(4)], a.zip(b), ratio(a, b))
});

same_as_host!(options_are_opened_and_changed, options(), |(a, b): Pair| -> ([i32; 6], [bool; 4], [Option<i32>; 4]) {
    let (mut c, mut d, mut steps) = (a, b, 0);
    if let Some(x) = c.as_mut() {
        *x += 100;
    }
    while let Some(x) = d {
        d = if x > 0 { Some(x - 3) } else { None };
        steps += 1;
    }
    let moved = [d.replace(1), c.take(), c, a.as_ref().copied()];
    let opened = [a.unwrap_or(7), a.unwrap_or_default(), a.unwrap_or_else(|| steps * 2), b.map_or(-1, |y| y * y)];
    let tests = [a.is_some_and(|x| x > 0), a.is_none_or(|x| x > 0), a == b, a < b];
    ([opened[0], opened[1], opened[2], opened[3], b.map_or_else(|| 5, |y| y + 1), steps], tests, moved)
});

same_as_host!(checked_arithmetic, pairs(&[i8::MIN, -1, 0, 11, i8::MAX], &[i8::MIN, -1, 0, 12, i8::MAX]), |(a, b): (
    i8,
    i8
)|
 -> (
    [Option<i8>; 6],
    [Option<u8>; 3],
    Ordering,
    [bool; 3]
) {
    let (c, d) = (a as u8, b as u8);
    let signed =
        [a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b), a.checked_neg()];
    let order = a.cmp(&b).then(c.cmp(&1).reverse());
    let tests = [order.is_le(), order.is_gt(), (a as f32 / b as f32).partial_cmp(&1.0) == Some(Ordering::Less)];
    (signed, [c.checked_sub(d), c.checked_div(d), c.checked_neg()], order, tests)
});

cases! {
    fn opening_none_is_a_fault_at_the_users_line(device) {
        #[kernel]
        fn open(x: &mut Array<Option<u8>>) {
            x[0] = Some(x[0].unwrap()); // unwrap
            x[0] = Some(x[1].expect("there is {one}")); // expect
        }

        assert_says(run!(device, open(&mut array(device, &[None, None]))), &["`None` value", "@unwrap"]);
        assert_says(run!(device, open(&mut array(device, &[Some(1), None]))), &["there is {one}", "@expect"]);
    }
}

like_std!(
    transposed,
    |s, _k| s.first().map(|&x| u8::try_from(x)).transpose().map_or(-1, |x| x.map_or(-2, i64::from)),
    s.first().map(|&x| u8::try_from(x)).transpose().transpose().map_or(-1, |x| x.map_or(-2, i64::from)),
);

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
enum Failure {
    Negative(i64),
    Large,
}

#[func]
impl From<i64> for Failure {
    fn from(x: i64) -> Self {
        Self::Negative(x)
    }
}

type Checked = std::result::Result<i64, Failure>;
type Maybe = Option<i64>;

#[func]
fn natural(x: i64) -> std::result::Result<i64, i64> {
    if x < 0 { Err(x) } else { Ok(x) }
}

#[func]
fn small(x: i64) -> Checked {
    Some(natural(x)?).filter(|&x| x < 3).ok_or(Failure::Large)
}

#[func]
fn halved(x: i64) -> Maybe {
    Some((x % 2 == 0).then_some(x)? / 2)
}

as_in_rust!(a_question_mark_converts_errors_and_works_under_any_name, 90, |x| {
    let twice = |y: i64| -> Checked { Ok(small(y)? + small(y + 1)?) };
    let code = match twice(x - 1) {
        Ok(sum) => sum,
        Err(Failure::Negative(y)) => 10 * y,
        Err(Failure::Large) => 50,
    };
    code + 100 * halved(x + 2).unwrap_or(7)
});

cases! {
    fn a_kernel_returns_its_own_result(device) {
        #[kernel]
        fn first(x: &Array<i64>) -> std::result::Result<i64, Failure> {
            Ok(small(x[0])? + 1)
        }

        #[kernel]
        fn subject(x: &Array<i64>) -> Checked {
            Ok(10 * first(x)?)
        }

        let outcome = |x: i64| subject(device, &crate::harness::array(device, &[x]));
        assert_eq!([outcome(2)?, outcome(3)?, outcome(-4)?], [Ok(30), Err(Failure::Large), Err(Failure::Negative(-4))]);
    }
}

// An access through one of these references would be far outside any array.
as_in_rust!(the_reference_in_a_none_is_never_followed, 0b1_1010_0000, |x| {
    let items = [Some(0), None, Some(x), Some(2), Some(3)];
    let far = if x < 3 { (1 << 40) + x as usize } else { x as usize };
    let mut kept = None;
    for k in [far, far.wrapping_sub(4)] {
        kept = kept.or(items.get(k));
    }
    let tests = [
        matches!(items.get(far), Some(Some(2))),
        matches!(items.get(far..far + 2), Some([Some(2), _])),
        matches!((x, items.get(far).map(|item| (1, item))), (_, Some((_, &Some(3..))))),
        matches!(kept, Some(None | Some(2))),
        items.get(far) == Some(&Some(2)),
        items.get(far) != items.get(x as usize),
        items.get(far) > items.first(),
        [items.get(far)] < [kept.or(items.last())],
        !matches!(items.get(far), Some(&Some(y)) if y > 0),
    ];
    tests.into_iter().rfold(0, |bits, holds| 2 * bits + i64::from(holds))
});

cases! {
    fn a_pattern_reads_no_element_outside_an_array(device) {
        #[kernel]
        fn subject(x: &Array<u8>, y: &mut Array<[bool; 3]>) {
            for i in 0..x.len() {
                let before = x.get(i as i32 - 1);
                y[i] = [matches!(before, Some(0)), before == Some(&1), matches!(x.get(i + (1 << 40)), Some(0..))];
            }
        }

        let mut y = Array::zeros(device, [3])?;
        subject(device, &crate::harness::array(device, &[0, 1, 0]), &mut y)?;
        assert_eq!(y.to_vec()?, [[false; 3], [true, false, false], [false, true, false]]);
    }
}
