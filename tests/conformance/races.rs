//! A parallel loop that races is refused if the compiler can prove that, and otherwise faults.

use quadrille::prelude::*;
use quadrille::{AccessClass, Error, Graph, Plan, Result};

use crate::harness::{array, assert_says, is_check, on_devices_with};

refused!(a_running_sum_is_refused, ["data race", "`x`", "@running", "`#[serial]`", "`Scan`"], |x, n| {
    for i in 1..n {
        x[i] += x[i - 1]; // running
    }
});

refused!(a_stencil_in_place_is_refused, ["@neighbours", "@centre", "a second array"], |x, n| {
    for i in 0..n {
        if i > 0 && i + 1 < n {
            let sum = x[i - 1] + x[i + 1]; // neighbours
            x[i] = sum / 2; // centre
        }
    }
});

refused!(rounds_that_run_at_once_are_refused, ["@round", "`#[repeat]`"], |x, n| {
    for _it in 0..200 {
        for b in 0..n {
            x[b] = x[b] / 2 + 1; // round
        }
    }
});

refused!(colours_that_run_at_once_are_refused, ["data race", "`#[repeat]`"], |x, n| {
    for colour in 0..2 {
        for e in 0..(n - colour) / 2 {
            let i = 2 * e + colour;
            let share = (x[i + 1] ^ x[i]) / 2;
            x[i] += share;
            x[i + 1] ^= share;
        }
    }
});

refused!(a_counter_that_is_read_is_refused, ["@count", "@look", "`atomic`"], |x, n| {
    for i in 1..n {
        x[0] += 1; // count
        x[i] = x[0]; // look
    }
});

refused!(threads_with_no_barrier_between_are_refused, ["`tile`", "@fill", "@take", "no barrier", "`block::sync()`"], |x, n| {
    #[block_dim(8)]
    for i in 0..n {
        let mut tile = SharedArray::<u32>::new([8]);
        tile[block::thread_idx()] = x[i]; // fill
        x[i] = tile[7 - block::thread_idx()]; // take
    }
});

refused!(blocks_that_meet_are_refused_despite_a_barrier, ["data race", "`x`"], |x, n| {
    #[block_dim(4)]
    for i in 0..7 {
        let next = x[i + 1];
        block::sync();
        x[i] = next + n as u32;
    }
});

refused!(a_promise_does_not_excuse_a_certain_race, ["data race"], |x, n| {
    #[independent]
    for i in 1..n {
        x[i] = x[i - 1];
    }
});

refused!(an_inner_loop_cannot_be_independent, ["`#[independent]` needs a parallel loop"], |x, n| {
    for i in 0..n {
        #[independent]
        for k in 0..2 {
            x[i] += k;
        }
    }
});

#[kernel]
fn relax(edges: &Array<[usize; 2]>, x: &mut Array<Vec2>) {
    for e in 0..edges.len() {
        let [a, b] = edges[e];
        let pull = (x[b] - x[a]) * 0.25; // read
        x[a] += pull; // pull
        x[b] -= pull; // pull too
    }
}

#[kernel]
fn relax_on_trust(edges: &Array<[usize; 2]>, x: &mut Array<Vec2>) {
    #[independent]
    for e in 0..edges.len() {
        let [a, b] = edges[e];
        let pull = (x[b] - x[a]) * 0.25;
        x[a] += pull;
        x[b] -= pull;
    }
}

const POINTS: usize = 600;

fn points() -> Vec<Vec2> {
    (0..POINTS).map(|k| vec2(k as f32, (k * k % 17) as f32)).collect()
}

/// Returns edges of which no two have an end in common.
fn colour(first: usize) -> Vec<[usize; 2]> {
    (0..POINTS / 2).map(|e| [2 * e + first, 2 * e + first + 1].map(|end| end * 7 % POINTS)).collect()
}

fn relaxed(colours: &[usize]) -> Vec<Vec2> {
    let mut x = points();
    for [a, b] in colours.iter().flat_map(|&first| colour(first)) {
        let pull = (x[b] - x[a]) * 0.25;
        x[a] += pull;
        x[b] -= pull;
    }
    x
}

/// Reads `x` where `from` says, and changes it where `to` says.
#[kernel]
fn carry(from: &Array<usize>, to: &Array<usize>, x: &mut Array<u32, 2>) {
    for i in 0..from.len() {
        let value = x[[1, from[i]]]; // source
        if value > 0 {
            x[[1, to[i]]] += value; // target
        }
    }
}

fn carried(device: &Device, from: &[usize], to: &[usize]) -> Result<Vec<u32>> {
    let mut x = Array::from_slice(device, [2, 4], &[0, 0, 0, 0, 1, 2, 4, 0])?;
    run!(device, carry(&array(device, from), &array(device, to), &mut x))?;
    Ok(x.to_vec()?[4..].to_vec())
}

cases! {
    fn a_right_colouring_needs_no_annotation(device) {
        let mut x = array(device, &points());
        let colours = [0, 1].map(|first| array(device, &colour(first)));
        let mut graph = Graph::new(device)?;
        for _ in 0..2 {
            graph.run(|on| colours.iter().try_for_each(|edges| relax(on, edges, &mut x)))?;
        }
        relax(device, &colours[0], &mut x)?;
        relax_on_trust(device, &colours[1], &mut x)?;
        assert_eq!(x.to_vec()?, relaxed(&[0, 1, 0, 1, 0, 1]));
    }

    fn a_wrong_colouring_faults(device) {
        let mut edges = colour(0);
        edges[250][0] = edges[3][0];
        let mut x = array(device, &points());
        let outcome = run!(device, relax(&array(device, &edges), &mut x));
        let error = assert_says(outcome, &["data race on `x` at [42", "iteration 3 ", "iteration 250 ", "@read", "@pull"]);
        assert!(matches!(error, Error::Fault { .. }));
        x.copy_from_slice(&points())?;
        relax(device, &array(device, &colour(1)), &mut x)?;
        assert_eq!(x.to_vec()?, relaxed(&[1]));
        let on_trust = run!(device, relax_on_trust(&array(device, &edges), &mut x));
        assert_eq!(on_trust.is_err(), is_check(device));
    }

    fn reads_may_meet_reads_and_updates_may_meet_updates(device) {
        assert_eq!(carried(device, &[0, 0, 1], &[2, 2, 2])?, [1, 2, 8, 0]);
        assert_eq!(carried(device, &[0, 1, 3], &[0, 2, 0])?, [2, 2, 6, 0]);
        assert_says(carried(device, &[0, 1], &[2, 0]).map(drop), &["`x` at [1, 0]", "@source", "@target"]);
        assert_says(carried(device, &[1, 1], &[2, 1]).map(drop), &["`x` at [1, 1]", "@source", "@target"]);
    }

    fn the_parts_of_an_element_race_apart(device) {
        #[kernel]
        fn halve(at: &Array<[usize; 2]>, x: &mut Array<([u32; 2], u32)>) {
            for i in 0..at.len() {
                let [element, part] = at[i];
                if part < 2 {
                    x[element].0[part] = x[element].0[part] / 2 + 1;
                } else {
                    x[element].1 = x[element].1 / 2 + 1;
                }
            }
        }

        let mut x = array(device, &[([8, 10], 12); 2]);
        halve(device, &array(device, &[[1, 0], [1, 1], [1, 2], [0, 1]]), &mut x)?;
        assert_eq!(x.to_vec()?, [([8, 6], 12), ([5, 6], 7)]);
        assert_says(run!(device, halve(&array(device, &[[1, 1], [0, 0], [1, 1]]), &mut x)), &["`x` at [1"]);
    }

    fn each_round_of_a_repeat_is_checked_by_itself(device) {
        #[kernel]
        fn rounds(at: &Array<usize, 2>, x: &mut Array<u32>) {
            #[repeat]
            for round in 0..at.shape()[0] {
                for i in 0..at.shape()[1] {
                    x[at[[round, i]]] = 2 * x[at[[round, i]]] + 1;
                }
            }
        }

        let mut x = array(device, &[0; 3]);
        rounds(device, &Array::from_slice(device, [3, 2], &[0, 1, 1, 0, 2, 1])?, &mut x)?;
        assert_eq!(x.to_vec()?, [3, 7, 1]);
        assert_says(run!(device, rounds(&Array::from_slice(device, [2, 2], &[0, 1, 2, 2])?, &mut x)), &["`x` at [2]"]);
    }

    fn blocks_are_checked_against_each_other(device) {
        #[kernel]
        fn reverse_rows(rows: &Array<usize>, x: &mut Array<u32, 2>) {
            #[block_dim(4)]
            for [b, t] in ndrange([rows.len(), 4]) {
                let mirrored = x[[rows[b], 3 - t]]; // mirror
                block::sync();
                x[[rows[b], t]] = mirrored; // put back
            }
        }

        let mut x = Array::from_slice(device, [2, 4], &[0, 1, 2, 3, 4, 5, 6, 7])?;
        reverse_rows(device, &array(device, &[1, 0]), &mut x)?;
        assert_eq!(x.to_vec()?, [3, 2, 1, 0, 7, 6, 5, 4]);
        assert_says(run!(device, reverse_rows(&array(device, &[1, 1]), &mut x)), &["`x` at [1, ", "@mirror", "@put back"]);
    }

    fn arguments_decide_whether_rows_overlap(device) {
        #[kernel]
        fn halve_rows(x: &mut Array<u32>, rows: usize, width: usize, stride: usize) {
            for row in 0..rows {
                for k in 0..width {
                    let at = row.wrapping_mul(stride) + k;
                    x[at] = x[at] / 2 + 1;
                }
            }
        }

        let mut x = array(device, &[8; 7]);
        halve_rows(device, &mut x, 2, 2, 3)?;
        assert_eq!(x.to_vec()?, [5, 5, 8, 5, 5, 8, 8]);
        assert_says(run!(device, halve_rows(&mut x, 2, 4, 3)), &["`x` at [3]"]);
        assert_says(run!(device, halve_rows(&mut x, 2, 1, 0)), &["`x` at [0]"]);
    }

    fn an_index_that_wraps_is_checked(device) {
        #[kernel]
        fn halve(x: &mut Array<u32>, n: u32, stride: u32) {
            for i in 0..n {
                let at = i.wrapping_mul(stride) as usize;
                if at < x.len() {
                    x[at] = x[at] / 2 + 1;
                }
            }
        }

        let mut x = array(device, &[8; 4]);
        halve(device, &mut x, 2, 1 << 31)?;
        assert_eq!(x.to_vec()?, [5, 8, 8, 8]);
        assert_says(run!(device, halve(&mut x, 3, 1 << 31)), &["`x` at [0]"]);
    }
}

#[test]
fn the_memory_of_the_check_counts_towards_the_cap() {
    on_devices_with(",memory=3M", |device| {
        let edges = array(device, &[[0, 1]]);
        let mut x = Array::zeros(device, [1 << 18])?;
        if !is_check(device) {
            let error = assert_says(relax(device, &edges, &mut x), &["check of races", "`#[independent]`"]);
            assert!(matches!(error, Error::OutOfMemory { .. }));
        }
        relax_on_trust(device, &edges, &mut x)?;
        x = Array::zeros(device, [1 << 16])?;
        run!(device, relax(&edges, &mut x))?;
        // The check's memory makes way for an array.
        Array::<u8>::zeros(device, [2200 << 10]).map(drop)
    });
}

#[test]
fn a_plan_gives_the_class_of_each_access() -> Result<()> {
    #[kernel]
    fn mixed(keys: &Array<usize>, own: &mut Array<u32>, bins: &mut Array<u32>, out: &mut Array<u32>) {
        for i in 0..keys.len() {
            own[i] = own[i] / 2 + 1; // own
            bins[keys[i]] += 1; // bins
            out[keys[i]] = 1; // out
        }
    }

    let cpu = Device::open("cpu")?;
    for target in ["cpu", "sm_86", "gfx942"] {
        let plan = Plan::new(target)?;
        let [mut own, mut bins, mut out] = [(); 3].map(|()| array(&cpu, &[]));
        mixed(&plan, &array(&cpu, &[]), &mut own, &mut bins, &mut out)?;
        relax(&plan, &array(&cpu, &[]), &mut array(&cpu, &[]))?;
        relax_on_trust(&plan, &array(&cpu, &[]), &mut array(&cpu, &[]))?;
        let [mixed, checked, trusted] = &plan.loops()[..] else { panic!("{plan}") };
        let line = |name| crate::harness::marked_line(file!(), name) as u32;
        let found: Vec<_> = mixed.classes.iter().map(|report| (report.line, &*report.array, report.class)).collect();
        let expected = [("own", AccessClass::Independent), ("bins", AccessClass::Update), ("out", AccessClass::Store)];
        assert_eq!(found, expected.map(|(name, class)| (line(name), name, class)));
        assert!(checked.classes.len() == 3 && checked.classes.iter().all(|own| own.class == AccessClass::Checked));
        assert!(trusted.classes.len() == 3 && trusted.classes.iter().all(|own| own.class == AccessClass::Trusted));
        assert_eq!((checked.atomics, trusted.atomics), (0, 0));
        assert!(plan.to_string().contains(&format!("{} is checked for races at run time on `x`", line("read"))));
    }
    Ok(())
}
