//! Loops of each kind that a GPU deals out in its own way, at the lengths where a thread or a block is only partly filled.

use quadrille::prelude::*;
use quadrille::{Coalescing, Layout, Result};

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

/// Each thread's fields are read and written in an order that no wide access may upset.
#[kernel]
fn shuffled(rows: &mut Array<(f32, u32, i32, f32)>, quads: &mut Array<[u16; 4]>, picks: &Array<usize>) {
    for i in 0..rows.len() {
        let (a, b, c, d) = rows[i];
        rows[i] = (d, c as u32, b as i32, a);
        quads[i][0] = 1;
        let before = quads[i][1];
        quads[i][picks[i]] = 2;
        quads[i][1] += before;
        quads[i][2] = quads[i][0] + quads[i][3];
        quads[i][3] = 7;
    }
}

#[kernel]
fn strided_sums(x: &Array<u32>, y: &Array<u32>, sums: &mut Array<u32>, count: usize) {
    for i in 0..sums.len() {
        sums[i] = (0..count).map(|k| x[i + 3 * k] + y[k]).sum();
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

    fn wide_accesses_keep_the_order_of_those_to_one_scalar(device) {
        let mut rows = array(device, &[(1.5, 2, -3, 4.5); 4]);
        let mut quads = array(device, &[[10, 20, 30, 40]; 4]);
        shuffled(device, &mut rows, &mut quads, &array(device, &[0, 1, 2, 3]))?;
        assert_eq!(rows.to_vec()?, [(4.5, -3i32 as u32, 2, 1.5); 4]);
        assert_eq!(quads.to_vec()?, [[2, 40, 42, 7], [1, 22, 41, 7], [1, 40, 41, 7], [1, 40, 3, 7]]);
    }

    fn an_inner_loop_faults_at_its_first_bad_index(device) {
        let (x, mut sums) = (array(device, &[1; 10]), array(device, &[0]));
        run!(device, strided_sums(&x, &x, &mut sums, 4))?;
        assert_eq!(sums.to_vec()?, [8]);
        assert_says(run!(device, strided_sums(&x, &x, &mut sums, 9)), &["`x`", "[12]"]);
        assert_says(run!(device, strided_sums(&x, &array(device, &[1; 3]), &mut sums, 9)), &["`y`", "[3]"]);
    }

    fn a_large_array_goes_to_and_from_the_device_in_parts(device) {
        // The size of an element does not divide that of a part, and the element has padding.
        let element = |[i, j]: [usize; 2]| ([i as u64; 2], j as u8);
        let shape = [61_000, 3];
        let mut values: Vec<_> = (0..shape[0] * 3).map(|at| element([at / 3, at % 3])).collect();
        for layout in [Layout::row_major(), Layout::column_major().planar()] {
            let mut x = Array::from_fn_with_layout(device, shape, layout, element)?;
            assert!(x.to_vec()? == values);
            values.reverse();
            x.copy_from_slice(&values)?;
            assert!(x.to_vec()? == values);
            values.reverse();
        }
    }

    fn a_fault_among_neighbours_names_the_first_bad_index(device) {
        let x = array(device, &[1.0f32; 8]);
        assert_says(run!(device, straight(&x, &mut array(device, &[0.0; 6]))), &["`y`", "[6]"]);
        assert_says(run!(device, fours(&array(device, &[1.0; 5]), &mut array(device, &[0.0; 2]))), &["`x`", "[5]"]);
    }
}

#[kernel]
fn each_pattern(rows: &Array<f32, 2>, picks: &Array<usize>, colours: &Array<Vec4>, out: &mut Array<Vec4>) {
    for i in 0..out.len() {
        let mut sum = colours[picks[i]] * colours[0].x;
        for k in 0..rows.shape()[1] {
            sum.x += rows[[i, k]];
        }
        sum.y += colours[i].w;
        out[i] = sum;
    }
}

#[test]
fn a_plan_gives_the_grid_and_how_each_access_is_coalesced() -> Result<()> {
    use Coalescing::*;
    let cpu = &Device::open("cpu")?;
    let (picks, colours, mut out) =
        (Array::zeros(cpu, [1_024])?, Array::zeros(cpu, [1_024])?, Array::zeros(cpu, [1_024])?);
    for (layout, of_rows) in [(Layout::row_major(), Strided), (Layout::column_major(), Coalesced)] {
        let plan = Plan::new("sm_90")?;
        each_pattern(&plan, &Array::zeros_with_layout(cpu, [1_024, 5], layout)?, &picks, &colours, &mut out)?;
        let report = &plan.loops()[0];
        let gpu = report.gpu.as_ref().unwrap();
        let found: Vec<_> =
            gpu.accesses.iter().map(|it| (it.array.as_str(), it.coalescing, it.wide_bytes.is_some())).collect();
        let expected = [
            ("colours", Uniform, true),
            ("colours", Irregular, true),
            ("picks", Coalesced, false),
            ("rows", of_rows, false),
            ("colours", Strided, false),
            ("out", Coalesced, true),
        ];
        assert_eq!((&found[..], gpu.blocks, gpu.threads, gpu.occupancy), (&expected[..], 128, 8, 0.5), "{plan}");
        assert_eq!(plan.to_string().contains("choose a `Layout`"), of_rows == Strided);
        assert!(report.assembly.contains("ld.global.nc.v4") && report.assembly.contains("st.global.v4"));
    }
    Ok(())
}

#[test]
fn neighbours_with_a_check_each_are_one_load() -> Result<()> {
    let cpu = &Device::open("cpu")?;
    for (target, wide) in
        [("sm_86", "ld.global.nc.v4"), ("gfx942", "global_load_dwordx4"), ("gfx1100", "global_load_b128")]
    {
        let plan = Plan::new(target)?;
        fours(&plan, &Array::zeros(cpu, [4])?, &mut Array::zeros(cpu, [1])?)?;
        assert!(plan.loops()[0].assembly.contains(wide), "{}", plan.loops()[0].assembly);
    }
    Ok(())
}

#[kernel]
fn checked_rounds(x: &mut Array<u32>, rounds: usize) {
    #[block_dim(256)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u32>::new([256]);
        let mut own = x[i];
        for _ in 0..rounds {
            tile[i % 256] = own;
            block::sync();
            own = tile[own as usize];
            block::sync();
        }
        x[i] = own;
    }
}

#[test]
fn no_read_of_global_memory_follows_a_barrier_on_amd() -> Result<()> {
    let plan = Plan::new("gfx942")?;
    checked_rounds(&plan, &mut Array::zeros(&Device::open("cpu")?, [256])?, 1)?;
    let report = &plan.loops()[0];
    // The one load is that of `x`. The fault record is read once, by a scalar load.
    assert_eq!(report.assembly.matches("global_load").count(), 1, "{}", report.assembly);
    assert!(report.assembly.contains("s_barrier"));
    Ok(())
}
