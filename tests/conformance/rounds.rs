//! A `for` whose rounds run in order around parallel loops, because it has `#[repeat]` or calls a kernel.

use quadrille::prelude::*;
use quadrille::{Graph, forbid_waits};

use crate::harness::{array, assert_says};

#[func]
fn mix(x: u32, with: usize) -> u32 {
    x.wrapping_mul(3).wrapping_add(with as u32)
}

/// Defines a kernel on `x` and `n` whose body is one repeat, and checks that it does what the same Rust does.
macro_rules! same_as_rust {
    ($name:ident, |$x:ident, $n:ident| for $round:pat in $rounds:expr => $body:block) => {
        #[test]
        #[allow(clippy::needless_range_loop, reason = "they are the loops of a kernel")]
        fn $name() {
            #[kernel]
            fn subject($x: &mut Array<u32>, $n: usize) {
                #[repeat]
                for $round in $rounds $body
                $x[1] ^= 1;
            }

            fn in_rust($x: &mut [u32], $n: usize) {
                for $round in $rounds $body
                $x[1] ^= 1;
            }

            crate::harness::on_devices_with("", |device| {
                [0, 1, 2, 5].into_iter().try_for_each(|n| {
                    let mut expected: Vec<u32> = (0..140).map(|i| (i * 7 + 3) % 23).collect();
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

same_as_rust!(each_round_sees_the_last, |x, n| for round in (2..2 + 3 * n).step_by(3).rev() => {
    for i in 0..70 {
        x[i] = mix(x[i + 70], round);
    }
    for i in 0..70 {
        x[139 - i] = mix(x[i], i);
    }
});

same_as_rust!(a_round_can_break_continue_and_return, |x, n| for round in 0..9 => {
    let mut odd = 0;
    for i in 0..x.len() >> round {
        x[i] = mix(x[i], round);
        odd += x[i] & 1;
    }
    if odd % 3 == n as u32 {
        continue;
    }
    if round == 2 * n {
        break;
    }
    for i in 0..x.len() {
        x[i] ^= odd;
    }
    if round + n == 8 {
        return;
    }
});

same_as_rust!(the_count_can_come_from_an_array, |x, n| for round in 0..x[n] as usize => {
    for i in 0..x.len() {
        x[i] = mix(x[i], round);
    }
});

same_as_rust!(the_rounds_can_be_any_items, |x, n| for (k, step) in [5, n, 11].into_iter().enumerate() => {
    if step > 1 {
        for i in k..x.len() {
            x[i] = mix(x[i], step);
        }
    }
});

#[kernel]
fn double(x: &mut Array<u32>) {
    for i in 0..x.len() {
        x[i] *= 2;
    }
}

#[kernel]
fn nested(x: &mut Array<u32>, outer: usize, inner: u32) {
    #[repeat]
    for _ in 0..outer {
        for round in 0..inner {
            double(x);
            x[0] += round;
        }
    }
}

#[kernel]
fn walk(x: &mut Array<u32>, visits: &mut Array<u32>, steps: usize) {
    #[repeat]
    for step in 0..steps {
        for i in 0..1 {
            visits[i] += 1;
            x[i + step] += 1; // walk
        }
    }
}

/// Doubles `x` until its first element is past a limit, which rises twice.
#[kernel]
fn until_past(x: &mut Array<u32>, most: usize) {
    #[repeat]
    for limit in [10, 100, 1000, 10_000] {
        #[repeat]
        for _ in 0..most {
            if x[0] > limit {
                break;
            }
            double(x);
        }
        x[1] += 1;
        if limit == 1000 {
            break;
        }
    }
    x[1] += 1;
}

cases! {
    fn a_break_needs_no_wait_either(device) {
        let mut x = array(device, &[1, 0]);
        let guard = forbid_waits();
        until_past(device, &mut x, 6)?;
        double(device, &mut x)?;
        drop(guard);
        assert_eq!(x.to_vec()?, [2048, 2 * (64 + 8 + 2)]);
        x.copy_from_slice(&[1, 0])?;
        until_past(device, &mut x, usize::MAX)?;
        assert_eq!(x.to_vec()?, [1024, 64 + 8 + 2]);
    }

    fn a_count_that_the_host_knows_needs_no_wait(device) {
        let mut x = array(device, &[0, 1]);
        let mut graph = Graph::new(device)?;
        let guard = forbid_waits();
        nested(device, &mut x, 2, 3)?;
        nested(device, &mut x, 0, 3)?;
        graph.run(|on| double(on, &mut x).and_then(|()| nested(on, &mut x, 1, 2)).and_then(|()| double(on, &mut x)))?;
        drop(guard);
        assert_eq!(device.counters().syncs, 0);
        assert_eq!(x.to_vec()?, [(36 * 8 + 1) * 2, 1 << 10]);
    }

    fn a_fault_ends_the_rounds(device) {
        let mut x = array(device, &[0; 3]);
        let mut visits = array(device, &[0]);
        assert_says(run!(device, walk(&mut x, &mut visits, 20)), &["index [3]", "@walk"]);
        // What the round that faults has stored is unspecified.
        assert!([3, 4].contains(&visits.to_vec()?[0]), "{:?}", visits.to_vec()?);
        x.copy_from_slice(&[0; 3])?;
        run!(device, walk(&mut x, &mut visits, 2))?;
        assert_eq!(x.to_vec()?, [1, 1, 0]);
    }
}
