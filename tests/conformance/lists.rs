//! `Vec`s and slices of structs of arrays, and recursion that constants bound.

use quadrille::prelude::*;
use quadrille::{Error, Result};

use crate::harness::{array, assert_says, loaded};

#[derive(KernelArgs)]
struct Level {
    x: Array<f32>,
    weight: f32,
}

#[derive(KernelArgs)]
struct Hierarchy {
    levels: Vec<Level>,
}

#[derive(KernelArgs)]
struct Lent<'a> {
    from: &'a [Array<f32>],
    to: &'a mut [Array<f32>],
}

/// A struct that holds others of its own type.
#[derive(KernelArgs)]
struct Tree {
    x: Array<f32>,
    children: Vec<Tree>,
}

#[func]
impl Tree {
    fn sum(&self) -> f32 {
        let mut sum = self.x[0];
        #[unroll]
        for child in &self.children {
            sum += child.sum();
        }
        sum
    }

    #[kernel]
    fn total(&self) -> f32 {
        self.sum()
    }
}

#[kernel]
fn smooth(level: &mut Level) {
    for i in 0..level.x.len() {
        level.x[i] += level.weight;
    }
}

/// It has the form of a multigrid V-cycle, whose depth is the length of the slice.
#[kernel]
fn cycle(levels: &mut [Level]) {
    smooth(&mut levels[0]);
    if levels.len() == 1 {
        return;
    }
    for i in 0..levels[1].x.len() {
        levels[1].x[i] = levels[0].x[2 * i] + levels[0].x[2 * i + 1];
    }
    cycle(&mut levels[1..]);
    for i in 0..levels[0].x.len() {
        levels[0].x[i] += levels[1].x[i / 2];
    }
}

fn cycle_on_host(levels: &mut [(Vec<f32>, f32)]) {
    let [(x, weight), coarser @ ..] = levels else { return };
    x.iter_mut().for_each(|value| *value += *weight);
    if !coarser.is_empty() {
        coarser[0].0 = x.chunks(2).map(|pair| pair[0] + pair[1]).collect();
        cycle_on_host(coarser);
        (0..x.len()).for_each(|i| x[i] += coarser[0].0[i / 2]);
    }
}

impl Hierarchy {
    fn new(device: &Device, depth: usize) -> Self {
        let level = |k: usize| Level { x: array(device, &vec![1.0; 1 << (depth - k)]), weight: k as f32 };
        Self { levels: (0..depth).map(level).collect() }
    }

    #[kernel]
    fn solve(&mut self, cycles: u32) {
        for _ in 0..cycles {
            cycle(&mut self.levels);
        }
    }

    #[kernel]
    fn smooth_from(&mut self, #[comptime] k: usize) {
        if k < self.levels.len() {
            smooth(&mut self.levels[k]);
            self.smooth_from(k + 1);
        }
    }
}

#[kernel]
fn smooth_some(levels: &mut Vec<Level>, chosen: usize) {
    for level in levels.iter_mut() {
        smooth(level);
    }
    smooth(&mut levels[chosen]);
}

#[derive(KernelArgs)]
struct Uneven {
    bias: Option<Array<f32>>,
    terms: Vec<Array<f32>>,
}

#[kernel]
fn sum_each(parts: &[Uneven], sums: &mut Array<f32>) {
    for k in 0..parts.len() {
        if let Some(bias) = &parts[k].bias {
            sums[k] = bias[0];
        }
        for term in &parts[k].terms {
            sums[k] += term[0];
        }
    }
}

#[kernel]
fn add_lists(lent: &mut Lent, more: Option<&[Array<f32>]>) {
    #[unroll]
    for (to, from) in lent.to.iter_mut().zip(lent.from) {
        for i in 0..to.len() {
            to[i] += from[i];
            if let Some(more) = more {
                for other in more {
                    to[i] += other[i];
                }
            }
        }
    }
}

#[func]
fn power(x: u32, exponent: u32) -> u32 {
    match exponent {
        0 => 1,
        _ if exponent & 1 == 0 => power(x * x, exponent / 2),
        _ => x * power(x, exponent - 1),
    }
}

#[func]
fn halvings(x: u32, so_far: u32) -> u32 {
    if x == 0 { so_far } else { halvings(x / 2, so_far + 1) }
}

#[kernel]
fn recurse(x: u32, #[comptime] exponent: Option<u32>) -> u32 {
    match exponent {
        Some(exponent) => power(x, exponent),
        None => halvings(x, 0),
    }
}

fn values(levels: &[Level]) -> Result<Vec<Vec<f32>>> {
    levels.iter().map(|level| level.x.to_vec()).collect()
}

cases! {
    fn a_cycle_recurses_over_its_levels(device) {
        for depth in [1, 3, 3] {
            let mut hierarchy = Hierarchy::new(device, depth);
            let mut expected: Vec<_> = values(&hierarchy.levels)?.into_iter().zip([0.0, 1.0, 2.0]).collect();
            let guard = quadrille::forbid_waits();
            hierarchy.solve(device, 2)?;
            drop(guard);
            (0..2).for_each(|_| cycle_on_host(&mut expected));
            assert_eq!(values(&hierarchy.levels)?, Vec::from_iter(expected.into_iter().map(|level| level.0)));
        }
        assert_eq!((loaded(device), device.counters().launches), (2, 3));
        assert!(matches!(run!(device, cycle(&mut [])), Err(Error::Fault { .. })));
    }

    fn a_list_takes_constant_and_run_time_indices(device) {
        let mut hierarchy = Hierarchy::new(device, 3);
        hierarchy.smooth_from(device, 2)?;
        smooth_some(device, &mut hierarchy.levels, 1)?;
        assert_eq!(values(&hierarchy.levels)?, [vec![1.0; 8], vec![3.0; 4], vec![5.0; 2]]);
        assert_says(run!(device, smooth_some(&mut hierarchy.levels, 3)), &["index [3]", "`levels`"]);
        assert_says(run!(device, smooth_some(&mut Vec::new(), 0)), &["index [0]", "`levels`"]);
    }

    fn the_items_of_a_list_can_differ_in_form(device) {
        let single = |value| array(device, &[value]);
        let part = |k: usize| Uneven { bias: (k == 1).then(|| single(10.0)), terms: vec![single(1.0); k] };
        let mut sums = array(device, &[0.0; 4]);
        sum_each(device, &[0, 1, 2, 0].map(part), &mut sums)?;
        assert_eq!(sums.to_vec()?, [0.0, 11.0, 2.0, 0.0]);
    }

    fn slices_are_fields_and_options(device) {
        let from = [1.0, 2.0].map(|value| array(device, &[value]));
        let mut to = vec![array(device, &[10.0]), array(device, &[20.0])];
        add_lists(device, &mut Lent { from: &from, to: &mut to }, Some(&from))?;
        add_lists(device, &mut Lent { from: &from[1..], to: &mut to }, None)?;
        add_lists(device, &mut Lent { from: &[], to: &mut to }, Some(&[]))?;
        assert_eq!([to[0].to_vec()?, to[1].to_vec()?], [[16.0], [25.0]]);
    }

    fn a_struct_holds_a_list_of_its_own_type(device) {
        let tree = |value, children| Tree { x: array(device, &[value]), children };
        let root = tree(1.0, vec![tree(2.0, vec![tree(4.0, vec![])]), tree(8.0, vec![])]);
        assert_eq!(root.total(device)?, 15.0);
    }

    fn recursion_needs_a_constant_to_end_it(device) {
        assert_eq!(recurse(device, 3, Some(5))?, 243);
        assert_says(recurse(device, 3, None).map(drop), &["`halvings` is recursive", "no constant has ended"]);
    }
}
