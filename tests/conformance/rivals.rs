//! Loops that the CPU compiles both in lanes and as scalar code, and whose chunks it runs in either form.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::harness::{array, assert_says};

const NODES: usize = 97;

/// Follows links from `node` until it meets a multiple of 7, and returns a hash of the way.
#[func]
fn walk(links: &[u32], mut node: u32) -> u32 {
    let mut hash = 1u32;
    while !node.is_multiple_of(7) {
        hash = hash.wrapping_mul(31).wrapping_add(node);
        node = links[node as usize];
    }
    hash
}

/// Adds to its output, so that an iteration which ran twice would show.
#[kernel]
fn walk_each(links: &Array<u32>, starts: &Array<u32, 2>, hashes: &mut Array<u32, 2>) -> u32 {
    let mut greatest = 0;
    for at in ndrange(starts.shape()) {
        let hash = walk(links, starts[at]);
        hashes[at] = hashes[at].wrapping_add(hash);
        greatest = greatest.max(hash);
    }
    greatest
}

#[kernel]
fn sum_of_walks(links: &Array<u32>, starts: &Array<u32, 2>) -> f32 {
    let mut sum = 0.0;
    for at in ndrange(starts.shape()) {
        sum += walk(links, starts[at]) as f32;
    }
    sum
}

fn links() -> Vec<u32> {
    (0..NODES as u32).map(|node| node * 2 / 3).collect()
}

fn starts(device: &Device, layout: Layout<2>) -> Result<Array<u32, 2>> {
    Array::from_fn_with_layout(device, [19, 43], layout, |[i, j]| ((i * 43 + j) * 11 % NODES) as u32)
}

cases! {
    fn each_iteration_runs_once_in_every_launch(device) {
        for layout in [Layout::row_major(), Layout::column_major()] {
            let starts = starts(device, layout)?;
            let mut hashes = Array::zeros_with_layout(device, starts.shape(), layout)?;
            let once = Vec::from_iter(starts.to_vec()?.into_iter().map(|start| walk(&links(), start)));
            for launches in 1..=4 {
                let greatest = walk_each(device, &array(device, &links()), &starts, &mut hashes)?;
                assert_eq!(Some(&greatest), once.iter().max());
                assert_eq!(hashes.to_vec()?, Vec::from_iter(once.iter().map(|hash| hash.wrapping_mul(launches))));
            }
        }
    }

    fn either_form_reports_a_fault(device) {
        let mut hashes = Array::zeros(device, [19, 43])?;
        for bad in [[0, 0], [0, 20], [5, 5], [18, 42]] {
            let starts = Array::from_fn(device, [19, 43], |at| if at == bad { 1000 } else { 5 })?;
            assert_says(walk_each(device, &array(device, &links()), &starts, &mut hashes).map(drop), &["1000"]);
        }
    }
}

#[test]
fn only_a_loop_whose_bits_cannot_change_is_timed_in_both_forms() -> Result<()> {
    let device = Device::open("cpu")?;
    let (links, starts) = (array(&device, &links()), starts(&device, Layout::row_major())?);
    let plan = Plan::new("cpu,threads=2,lanes=8")?;
    walk_each(&plan, &links, &starts, &mut Array::zeros(&device, starts.shape())?)?;
    sum_of_walks(&plan, &links, &starts)?;
    assert_eq!(Vec::from_iter(plan.loops().iter().map(|own| own.mapping.contains("if timing finds"))), [true, false]);
    Ok(())
}
