//! The order of evaluation, and the state of closures and iterators.

use std::ops::AddAssign;

use quadrille::prelude::*;

#[func]
fn next(counter: &mut usize) -> usize {
    *counter += 1;
    *counter
}

#[func]
fn add_next<T: Copy + AddAssign>(a: &mut [T; 3], v: [T; 3], counter: &mut usize) {
    a[next(counter)] += v[next(counter)];
}

as_in_rust!(only_primitive_operands_are_updated_from_right_to_left, 30_301, |x| {
    let v = [10, 20, 30 + x];
    let mut sums = [[0; 3]; 3];
    let [by_reference, generic, primitive] = &mut sums;
    let mut counter = 0;
    #[allow(clippy::op_ref, reason = "the reference changes the order")]
    {
        by_reference[next(&mut counter)] += &v[next(&mut counter)];
    }
    add_next(generic, v, &mut 0);
    counter = 0;
    primitive[next(&mut counter)] += v[next(&mut counter)];
    1000 * sums[0][1] + 10 * sums[1][1] + sums[2][2] / 20
});

#[func]
fn add_own<T: Copy + AddAssign>(a: &mut [T; 3], counter: &mut usize) {
    a[next(counter)] += a[next(counter)];
}

#[func]
fn add_own_primitive(a: &mut [i64; 3], counter: &mut usize) {
    a[next(counter)] += a[next(counter)];
}

as_in_rust!(the_order_holds_where_both_sides_index_one_array, 5_035, |x| {
    let mut generic = [1, 2, 3 + x];
    let mut primitive = generic;
    add_own(&mut generic, &mut 0);
    add_own_primitive(&mut primitive, &mut 0);
    1000 * generic[1] + 10 * generic[2] + primitive[2]
});

#[func]
fn call_both(count: impl FnOnce() -> i64 + Copy) -> i64 {
    count() + count()
}

as_in_rust!(each_copy_of_a_closure_has_its_own_state, 42_211, |x| {
    let mut n = x;
    let mut c = move || {
        n += 1;
        n
    };
    let mut tuple = (c, 0);
    (tuple.0)();
    (tuple.0)();
    let mut array = [c, c];
    array[0]();
    let mut optional = Some(c);
    let inside = if let Some(own) = &mut optional { own() + own() - 1 } else { 0 };
    let both = call_both(c);
    let mut moved = tuple;
    (moved.0)();
    c() + 10 * array[1]() + 100 * inside + 1000 * both + 10_000 * ((tuple.0)() + 1)
});

as_in_rust!(any_and_all_stop_at_the_item_that_decides, 1_101, |x| {
    let mut tried = 0;
    let found = (0..u64::MAX).any(|k| {
        tried += 1;
        k * k >= 100 + x as u64
    });
    let all = (0..=u64::MAX).all(|k| k < 10 + x as u64);
    100 * tried + 10 * i64::from(all) + i64::from(found)
});

as_in_rust!(a_map_with_state_may_be_zipped_with_as_many_items, 6, |x| {
    let mut n = x;
    let counted = (0..3).map(|_| {
        n += 1;
        n
    });
    counted.zip(0..5).map(|(a, _)| a).sum::<i64>()
});

as_in_rust!(an_iterator_behind_a_reference, 16, |x| {
    let mut r = 0..6;
    #[allow(clippy::needless_borrow, reason = "the borrow keeps the range")]
    let found = (&mut r).any(|k| k == x);
    r.sum::<i64>() + i64::from(found)
});

as_in_rust!(an_iterator_that_a_closure_advances, 15, |x| {
    let mut r = x..6;
    let mut skip = || r.any(|k| k % 2 == 1);
    i64::from(skip()) + r.sum::<i64>()
});

as_in_rust!(a_loop_over_a_borrowed_iterator, 1402, |x| {
    let mut r = x..6;
    (0..2).zip(&mut r).map(|(a, b)| a + b).sum::<i64>() + 100 * r.sum::<i64>()
});

refused!(a_map_with_state_that_is_longer_than_its_zip, ["cannot be zipped"], |x, n| {
    let mut count = 0;
    let counted = (0..n).map(|_| {
        count += 1;
        count
    });
    x[1] = counted.zip(0..2).map(|(a, _)| a).sum::<u32>();
});

as_in_rust!(a_swap_of_two_references, 18, |x| {
    let mut pair = (1, x);
    let (mut first, mut second) = (&mut pair.0, &mut pair.1);
    std::mem::swap(&mut first, &mut second);
    *first += 8;
    10 * pair.0 + pair.1
});

refused!(a_swap_of_references_that_no_variable_holds, ["only if variables hold them", "@swap"], |x, _| {
    let mut pair = (1, 2);
    let [first, second] = &mut [&mut pair.0, &mut pair.1];
    std::mem::swap(first, second); // swap
    x[1] = pair.0;
});

refused!(a_reference_that_a_parallel_loop_changes, ["`last` holds a reference", "@parallel"], |x, n| {
    let table = [1, 2, 3, 4, 5];
    let mut last = &table[0];
    for i in 0..n {
        last = &table[i % 5]; // parallel
    }
    x[1] = *last;
});

as_in_rust!(each_place_of_a_tuple_is_found_after_the_one_before_is_assigned, 170, |x| {
    let mut a = [2, x as usize % 2, 0];
    (a[a[1]], a[a[0]], _) = (1, 7, x);
    (100 * a[0] + 10 * a[1] + a[2]) as i64
});

#[derive(Clone, Copy, KernelValue)]
struct Named {
    first: i64,
    second: i64,
}

#[derive(Clone, Copy, KernelValue)]
struct Numbered(i64, i64);

as_in_rust!(a_struct_or_a_part_of_a_tuple_can_be_assigned_from, 21_465, |x| {
    let mut a = [0; 5];
    Named { second: a[0], first: a[1] } = Named { first: 1 + x, second: 2 };
    Numbered(_, a[2]) = Numbered(3, 4);
    (a[4], .., [_, a[3]]) = (5, x, x, [0, 6]);
    a.into_iter().fold(0, |number, digit| 10 * number + digit)
});
