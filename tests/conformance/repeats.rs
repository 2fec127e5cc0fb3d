//! Loops around parallel loops: a `while`, a `loop`, or a `for` that is a repeat.

use quadrille::prelude::*;
use quadrille::{Graph, forbid_waits};

use crate::harness::{array, assert_says, repeats_on_device};

/// Defines a kernel on `x` and `n`, and checks that it does what the same Rust does on a `Vec`.
macro_rules! same_as_rust {
    ($name:ident, |$x:ident, $n:ident| $body:block) => {
        #[test]
        #[allow(clippy::needless_range_loop, clippy::never_loop, reason = "they are the loops of a kernel")]
        fn $name() {
            #[kernel]
            fn subject($x: &mut Array<u32>, $n: usize) $body

            fn in_rust($x: &mut [u32], $n: usize) $body

            crate::harness::on_devices_with("", |device| {
                [0, 1, 3, 4].into_iter().try_for_each(|n| {
                    let mut expected: Vec<u32> = (0..140).map(|i| i * 7 % 23).collect();
                    let mut x = array(device, &expected);
                    subject(device, &mut x, n)?;
                    in_rust(&mut expected, n);
                    assert_eq!(x.to_vec()?, expected, "for n = {n}");
                    Ok(())
                })
            });
        }
    };
}

same_as_rust!(a_counter_is_seen_by_each_round, |x, n| {
    let mut round = 0;
    while round < n {
        for i in 0..x.len() {
            x[i] = x[i] * 3 + round as u32;
        }
        round += 1;
    }
    x[0] = round as u32;
});

same_as_rust!(a_reduction_decides_when_to_stop, |x, n| {
    loop {
        let mut largest = 0;
        for i in 0..x.len() {
            x[i] /= 2;
            largest = largest.max(x[i]);
        }
        if largest <= n as u32 {
            break;
        }
    }
});

same_as_rust!(a_condition_that_reads_an_array_lends_its_values_to_the_round, |x, n| {
    loop {
        let (first, mut extra, half) = (x[1], [1, 2, 3], x.len() / 2);
        extra[first as usize % 3] += first;
        if first >= 10 * n as u32 {
            break;
        }
        for i in 0..half + first as usize {
            x[i] += first + extra[i % 3];
        }
    }
});

same_as_rust!(loops_nest_and_break_out_of_each_other, |x, n| {
    let mut outer = 0;
    'outer: while outer < 4 {
        outer += 1;
        let mut inner = 0;
        while inner < outer {
            inner += 1;
            if inner == 2 {
                continue;
            }
            for i in 0..x.len() {
                x[i] += (10 * outer + inner) as u32;
            }
            if inner == n && outer == 3 {
                break 'outer;
            }
            if outer == n {
                continue 'outer;
            }
        }
        for i in outer..x.len() {
            x[i] ^= 5;
        }
    }
    x[7] = outer as u32;
});

same_as_rust!(a_return_or_a_branch_skips_what_follows, |x, n| {
    let mut total = 0;
    if n != 1 {
        let found = loop {
            for i in 0..x.len() {
                total += x[i];
            }
            if n == 3 {
                return;
            }
            if total > 4000 {
                break total;
            }
            x[3] += 1;
        };
        x[2] = found;
    }
    for i in 0..x.len() {
        x[i] += total;
    }
});

same_as_rust!(loops_follow_each_other_and_a_round_can_be_the_only_one, |x, n| {
    let mut left = n;
    while left > 0 {
        left -= 1;
        for i in 0..left {
            x[i] += 100;
        }
    }
    loop {
        for i in 0..x.len() {
            x[i] += 1;
        }
        break;
    }
    while let 0..=9 = x[0] {
        for i in 0..x.len() {
            x[i] += 4;
        }
    }
});

/// Solves `(3 I - shift - shift back) x = b` by Jacobi's method.
#[kernel]
fn jacobi(b: &Array<f32>, x: &mut Array<f32>, next: &mut Array<f32>, rounds: &mut Array<u32>, tolerance: f32) {
    let (n, mut change) = (b.len(), f32::MAX);
    while change > tolerance {
        change = 0.0;
        for i in 0..n {
            next[i] = (b[i] + x[(i + 1) % n] + x[(i + n - 1) % n]) / 3.0;
            change = change.max((next[i] - x[i]).abs());
        }
        copy(next, x);
        rounds[0] += 1;
    }
}

#[kernel]
fn copy(from: &Array<f32>, to: &mut Array<f32>) {
    #[block_dim(32)]
    for i in 0..to.len() {
        let mut tile = SharedArray::<f32>::new([32]);
        tile[i % 32] = from[i];
        block::sync();
        to[i] = tile[i % 32];
    }
}

#[kernel]
fn walk(x: &mut Array<u32>, steps: usize) {
    let mut step = 0;
    while step != steps {
        for i in 0..4 {
            x[i + step] += 1; // walk
        }
        step += 1;
    }
    x[0] = 100;
}

cases! {
    fn a_solver_waits_only_where_the_driver_cannot_loop(device) {
        let (b, mut rounds) = (Array::full(device, [50], 1.0)?, Array::zeros(device, [1])?);
        let [mut x, mut next] = [0; 2].map(|_| Array::zeros(device, [50]).unwrap());
        jacobi(device, &b, &mut x, &mut next, &mut rounds, 1e-3)?;
        // Round k changes x by (2/3)^(k - 1) / 3, and the condition is tested once more than there are rounds.
        let waits = device.counters().syncs;
        assert_eq!((rounds.to_vec()?[0], waits), (16, if repeats_on_device(device) { 0 } else { 17 }));
        assert!(x.to_vec()?.iter().all(|x| (x - 1.0).abs() < 2e-3));

        let guard = forbid_waits();
        let launched = jacobi(device, &b, &mut x, &mut next, &mut rounds, 1e-3); // guarded
        drop(guard);
        if repeats_on_device(device) {
            launched?;
        } else {
            assert_says(launched, &["a `while` around parallel loops", "@guarded"]);
        }

        let mut graph = Graph::new(device)?;
        for (tolerance, expected) in [(1e-4, 22), (1e-5, 27)] {
            graph.run(|on| {
                x.copy_from_slice(&[0.0; 50])?;
                rounds.copy_from_slice(&[0])?;
                jacobi(on, &b, &mut x, &mut next, &mut rounds, tolerance)
            })?;
            assert_eq!(rounds.to_vec()?, [expected]);
        }
    }

    fn a_fault_ends_a_loop_that_has_no_other_end(device) {
        let [mut x, mut later] = [0; 2].map(|_| Array::zeros(device, [6]).unwrap());
        let mut graph = Graph::new(device)?;
        for in_graph in [false, true] {
            x.copy_from_slice(&[0; 6])?;
            // The second launch is the same kernel, and so has the same stamps where it is one of the driver's graphs.
            let faulted = match in_graph {
                true => graph.run(|on| walk(on, &mut x, usize::MAX).and_then(|()| walk(on, &mut later, 3))),
                false => walk(device, &mut x, usize::MAX).and_then(|()| walk(device, &mut later, 3)),
            };
            assert_says(faulted.and_then(|()| device.sync()), &["index [6]", "@walk"]);
            assert_eq!((x.to_vec()?[0], later.to_vec()?), (1, vec![0; 6]));
        }
        walk(device, &mut later, 3)?;
        assert_eq!(later.to_vec()?, [100, 2, 3, 3, 2, 1]);
    }
}
