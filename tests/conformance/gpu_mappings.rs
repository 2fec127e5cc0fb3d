//! Loops of each kind that a GPU deals out in its own way, at the lengths where a thread or a block is only partly filled.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::algorithms::words;
use crate::harness::{array, assert_says};

const LENGTHS: [usize; 9] = [0, 1, 3, 4, 17, 255, 1_024, 1_027, 4_111];

#[kernel]
fn straight<T: Number>(x: &Array<T>, y: &mut Array<T>) {
    for i in 0..x.len() {
        y[i] += x[i];
    }
}

#[kernel]
fn vectors<const N: usize>(x: &Array<Vector<f32, N>>, y: &mut Array<Vector<f32, N>>) {
    for i in 0..x.len() {
        y[i] = x[i] * 2.0;
    }
}

/// Its branch differs between a thread's iterations, and its loads depend on each other.
#[kernel]
fn picky(x: &Array<u32>, y: &mut Array<u32>, odd: &mut Array<u32>) {
    odd[0] = 0;
    for i in 0..x.len() {
        if x[i] % 2 == 1 {
            y[i] = x[x[i] as usize % x.len()];
            odd[0] += 1;
        }
    }
}

#[kernel]
fn differences(u: &Array<i32, 3>, next: &mut Array<i32, 3>) {
    let [layers, rows, columns] = u.shape();
    for [k, i, j] in ndrange([layers, rows, columns]) {
        next[[k, i, j]] = if i == 0 { -1 } else { u[[k, i, j]] - u[[k, i - 1, j]] };
    }
}

/// Counts the steps of Collatz's sequence, for as many starts as the device says.
#[kernel]
fn heavy(count: &Array<usize>, steps: &mut Array<u32>, total: &mut Array<u32>) {
    for i in 0..count[0] {
        steps[i] += collatz(i);
    }
    for i in 0..steps.len() {
        steps[i] += collatz(i);
    }
    let mut sum = 0;
    for i in 0..count[0] {
        sum += collatz(i);
    }
    for i in 0..steps.len() {
        sum += collatz(i);
    }
    total[0] = sum;
}

#[func]
fn collatz(start: usize) -> u32 {
    let mut number = start % 16 + 1;
    let mut steps = 1;
    while number != 1 {
        number = if number.is_multiple_of(2) { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps
}

#[kernel]
fn fours(x: &Array<f32>, y: &mut Array<f32>) {
    #[block_dim(32)]
    for i in 0..y.len() {
        y[i] = x[4 * i] + x[4 * i + 1] + x[4 * i + 2] + x[4 * i + 3];
    }
}

fn adds_straight<T: Number>(device: &Device) -> Result<()> {
    for len in LENGTHS {
        let x: Vec<T> = (0..len).map(|i| T::from_i64(i as i64 % 100)).collect();
        let mut y = array(device, &vec![T::ONE; len + 20]);
        straight(device, &array(device, &x), &mut y)?;
        let expected: Vec<T> = x.iter().map(|&x| x + T::ONE).chain([T::ONE; 20]).collect();
        assert_eq!(y.to_vec()?, expected, "of {len}");
    }
    Ok(())
}

cases! {
    fn a_light_loop_reaches_each_element_once(device) {
        adds_straight::<u8>(device)?;
        adds_straight::<f32>(device)?;
        adds_straight::<f64>(device)?;
        for (len, layout) in LENGTHS.into_iter().flat_map(|len| [(len, Layout::row_major()), (len, Layout::row_major().planar())]) {
            let x = Array::from_fn_with_layout(device, [len], layout, |[i]| Vec3::new(i as f32, 1.0, -(i as f32)))?;
            let mut y = Array::zeros_with_layout(device, [len], layout)?;
            vectors(device, &x, &mut y)?;
            assert_eq!(y.to_vec()?, x.to_vec()?.into_iter().map(|x| x * 2.0).collect::<Vec<_>>(), "of {len}");
        }
    }

    fn the_iterations_of_a_thread_can_take_different_branches(device) {
        for len in LENGTHS {
            let x = words(len);
            let (mut y, mut odd) = (array(device, &vec![7; len]), array(device, &[9]));
            picky(device, &array(device, &x), &mut y, &mut odd)?;
            let expected: Vec<u32> = x.iter().map(|&own| if own % 2 == 1 { x[own as usize % len] } else { 7 }).collect();
            assert_eq!((y.to_vec()?, odd.to_vec()?), (expected, vec![x.iter().map(|own| own % 2).sum()]), "of {len}");
        }
    }

    fn a_stencil_reaches_each_row_once(device) {
        for shape in [[1, 0, 3], [2, 1, 5], [1, 4, 300], [3, 7, 9], [2, 9, 1]] {
            let u = Array::from_fn(device, shape, |[k, i, j]| (k + i * i * (j + 1)) as i32)?;
            let mut next = Array::zeros(device, shape)?;
            differences(device, &u, &mut next)?;
            let difference = |[_, i, j]: [usize; 3]| if i == 0 { -1 } else { ((2 * i - 1) * (j + 1)) as i32 };
            assert_eq!(next.to_vec()?, Array::from_fn(device, shape, difference)?.to_vec()?, "of {shape:?}");
        }
    }

    fn a_heavy_loop_runs_each_iteration_once_in_blocks_of_any_size(device) {
        for len in LENGTHS.into_iter().chain([20_000]) {
            let (mut steps, mut total) = (Array::zeros(device, [len])?, array(device, &[9]));
            heavy(device, &array(device, &[len]), &mut steps, &mut total)?;
            let expected: Vec<u32> = (0..len).map(|i| 2 * collatz(i)).collect();
            assert_eq!((total.to_vec()?[0], steps.to_vec()?), (expected.iter().sum(), expected), "of {len}");
        }
    }

    fn a_fault_among_neighbours_names_the_first_bad_index(device) {
        let x = array(device, &[1.0f32; 8]);
        assert_says(run!(device, straight(&x, &mut array(device, &[0.0; 6]))), &["`y`", "[6]"]);
        assert_says(run!(device, fours(&array(device, &[1.0; 5]), &mut array(device, &[0.0; 2]))), &["`x`", "[5]"]);
    }
}
