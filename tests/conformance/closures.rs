//! Closures, and the methods that take them.

use quadrille::prelude::*;

use crate::harness::array;

#[func]
fn square(x: i32) -> i32 {
    x * x
}

#[func]
fn twice<T: KernelValue>(mut step: impl FnMut(T) -> T, x: T) -> T {
    let once = step(x);
    step(once)
}

#[func]
fn four_times<T: KernelValue, F: Fn(T) -> T>(step: &F, x: T) -> T {
    twice(|y| twice(step, y), x)
}

#[func]
fn total(items: &[i32], weigh: impl Fn(&i32) -> i32) -> i32 {
    items.iter().map(weigh).sum()
}

same_as_host!(closures_capture_as_in_rust, -3..4, |x: i32| -> [i32; 8] {
    let (mut calls, mut seen) = (0, x);
    let mut counted = |y: i32| {
        calls += 1;
        if y < 0 {
            return -y;
        }
        y + x
    };
    let (a, b) = (counted(x), twice(&mut counted, x - 1));
    let mut own = move || {
        seen += 10;
        seen
    };
    seen *= 2;
    let (first, mut copy) = (own(), own);
    let nested = |y: i32| (0..3).fold(y, |sum, k| sum + k * x);
    [a, b, calls, seen, first, own() + own(), copy(), nested(5)]
});

same_as_host!(closures_and_functions_are_passed_on, -3..4, |x: i32| -> [i32; 5] {
    let matched = match x.checked_rem(2) {
        Some(rest) => twice(|y: i32| y + rest, x),
        None => 0,
    };
    let items = [x, 2, 3];
    [twice(|y| y.abs() - 2, x), twice(square, x), four_times(&|y| y * 2 + x, 1), matched, total(&items, |&y| y * x)]
});

same_as_host!(arrays_and_iterators_take_closures, -3..4, |x: i32| -> ([i32; 3], [f32; 2], [bool; 2], i32, u64) {
    let small: [i32; 3] = std::array::from_fn(|k| x + k as i32);
    let mut large: [i32; 70] = std::array::from_fn(|k| x * k as i32);
    large.iter_mut().enumerate().for_each(|(k, item)| *item += k as i32);
    let mut tried = 0;
    let any = large.map(square).iter().any(|&item| {
        tried += 1;
        item > 50
    });
    let dot = small.iter().zip(&large).map(|(a, b)| (a * b) as f32).sum();
    let empty = (0..x.min(0)).map(|k| k as f32).sum::<f32>();
    let all = small.iter().copied().rev().all(|item| item > 0);
    (small.map(|item| item * x), [dot, empty], [any, all], tried, (1..=(x + 4) as u64).product())
});

cases! {
    fn a_closure_reaches_arrays_and_its_loops_are_serial(device) {
        #[kernel]
        fn subject(x: &Array<u32>, y: &mut Array<u32>) {
            let mut count = 0;
            let below = |end: usize| {
                let mut sum = 0;
                for k in 0..end {
                    sum = sum * 2 + x[k];
                }
                sum
            };
            y[0] = below(x.len());
            for i in 0..x.len() {
                let mut add = |at: usize| {
                    y[at] += below(i);
                    count += 1;
                };
                add(1);
            }
            y[2] = count;
        }

        let mut y = Array::zeros(device, [3])?;
        run!(device, subject(&array(device, &[1, 2, 3]), &mut y))?;
        assert_eq!(y.to_vec()?, [11, 5, 3]);
    }
}

as_in_rust!(a_closure_returns_what_borrows_its_captures, 39, |x| {
    let mut cells = [x, 2, 3];
    cells[1] += 1;
    let samples = || cells.iter().map(|cell| cell + 1);
    let chosen = |k: usize| if k < 3 { &cells[k] } else { &cells[0] };
    let pairs = (0..3).flat_map(|k| cells[k..].iter().zip(&cells)).map(|(a, b)| a * b).sum::<i64>();
    samples().sum::<i64>() + samples().count() as i64 + chosen(x as usize) + pairs
});

#[derive(Clone, Copy, KernelValue)]
struct Spring(i64);

#[func]
impl Spring {
    fn filled(factor: i64) -> impl Fn(i64) -> [i64; 2] {
        move |x| std::array::from_fn(|k| factor * x + k as i64)
    }

    fn force(&self) -> impl Fn(&i64) -> i64 {
        |x| -self.0 * x
    }
}

#[func]
fn applied(function: impl Fn(&i64) -> i64, x: i64) -> i64 {
    function(&x)
}

as_in_rust!(a_method_returns_a_closure, -5, |x| {
    let spring = Spring(x + 2);
    Spring::filled(3)(x)[1] + applied(spring.force(), 3) + [x].iter().map(spring.force()).sum::<i64>()
});
