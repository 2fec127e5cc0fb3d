//! Stencils as people write them, and long unrolled loops.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::harness::{array, assert_says};

const STEPS: [[i32; 2]; 5] = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]];

#[func]
fn by_table(i: usize, j: usize, at: impl Fn(usize, usize) -> u32) -> u32 {
    let mut sum = 0;
    for k in 0..5 {
        sum = 3 * sum + at((i as i32 - STEPS[k][0]) as usize, (j as i32 - STEPS[k][1]) as usize);
    }
    sum
}

#[func]
fn clamped(i: usize, j: usize, [n, m]: [usize; 2], at: impl Fn(usize, usize) -> u32) -> u32 {
    let mut sum = 0;
    for di in -1..=1 {
        for dj in -1..=1 {
            let row = (i as i32 + di).clamp(0, n as i32 - 1);
            sum = 2 * sum + at(row as usize, (j as i32 + dj).max(0).min(m as i32 - 1) as usize);
        }
    }
    sum
}

#[kernel]
fn sweep_by_table(x: &Array<u32, 2>, first: usize, y: &mut Array<u32, 2>) {
    let [n, m] = x.shape();
    for [i, j] in ndrange([1..n - 1, first..m - 1]) {
        y[[i, j]] = by_table(i, j, |i, j| x[[i, j]]); // table
    }
}

#[kernel]
fn sweep_clamped(x: &Array<u32, 2>, y: &mut Array<u32, 2>) {
    for [i, j] in ndrange(x.shape()) {
        y[[i, j]] = clamped(i, j, x.shape(), |i, j| x[[i, j]]);
    }
}

/// The index wraps in 32 bits, so it is not the same in 64.
#[kernel]
fn wrap_round(x: &Array<u32>, offset: u32, y: &mut Array<u32>) {
    for i in 0..y.len() {
        y[i] = x[(i as u32).wrapping_add(offset).wrapping_add(u32::MAX) as usize];
    }
}

#[func]
fn filter(first: usize, x: &[f32]) -> (f32, f32) {
    let mut state = 0.25;
    let mut halfway = 0.0;
    #[unroll]
    for k in 0..400 {
        state = state * 0.5 + x[first + 2 * k] * (k * k % 13) as f32; // unrolled
        if k == 200 {
            halfway = state;
        }
    }
    (halfway, state)
}

#[kernel]
fn filter_each(x: &Array<f32>, y: &mut Array<(f32, f32)>) {
    for i in 0..y.len() {
        y[i] = filter(i, x);
    }
}

fn cell([i, j]: [usize; 2]) -> u32 {
    (i * 100 + j * j % 17) as u32
}

/// Adds the neighbours that are not solid. Near the ends, some lanes of a vector have no such neighbours.
#[func]
fn around(i: usize, solid: &[bool], points: impl Fn(usize) -> Vec3) -> Vec3 {
    let mut sum = Vec3::ZERO;
    if i >= 3 && !solid[i - 3] {
        sum += points(i - 3);
    }
    if i + 2 < solid.len() && !solid[i + 2] {
        sum.y += 0.5 * points(i + 2).z;
    }
    if !solid[i] && solid[solid.len() - 1 - i] { -sum } else { sum }
}

#[kernel]
fn sweep_around_solids(solid: &Array<bool>, points: &Array<Vec3>, sums: &mut Array<Vec3>) {
    for i in 0..sums.len() {
        sums[i] = around(i, solid, |at| points[at]);
    }
}

/// Takes differences along the rows of a flat grid, with C's indices.
#[kernel]
fn differences(first: i32, [rows, columns]: [i32; 2], x: &Array<u32>, y: &mut Array<u32>) {
    for i in 0..rows {
        for j in 1..=columns {
            let at = first.wrapping_add(i * (columns + 2)).wrapping_add(j);
            y[at] = x[at.wrapping_add(1)] - x[at.wrapping_sub(1)];
        }
    }
}

cases! {
    fn nested_loops_with_signed_indices_keep_their_results_and_their_faults(device) {
        let x = array(device, &Vec::from_iter((0..3 * 52).map(|k| k * k)));
        let mut y = Array::zeros(device, [3 * 52])?;
        differences(device, 0, [3, 50], &x, &mut y)?;
        assert!(y.to_vec()?.into_iter().eq((0..3 * 52).map(|k| if (1..=50).contains(&(k % 52)) { 4 * k } else { 0 })));
        for (first, index) in [(120, "[156]"), (-1, "[-1]"), (i32::MAX - 9, "[2147483640]")] {
            assert_says(run!(device, differences(first, [1, 50], &x, &mut y)), &[index, "`x`"]);
        }
    }

    fn a_mask_of_solid_cells_hides_neighbours(device) {
        let [plain, planar] = [Layout::row_major(), Layout::row_major().planar()];
        for (len, layout) in [(1, plain), (5, plain), (64, plain), (75, plain), (75, planar)] {
            let solid = Vec::from_iter((0..len).map(|i| i % 7 == 2));
            let point = |i: usize| vec3(i as f32, 1.0, -2.0 * i as f32);
            let points = Array::from_fn_with_layout(device, [len], layout, |[i]| point(i))?;
            let mut sums = Array::zeros(device, [len])?;
            sweep_around_solids(device, &array(device, &solid), &points, &mut sums)?;
            assert_eq!(sums.to_vec()?, Vec::from_iter((0..len).map(|i| around(i, &solid, point))));
        }
    }

    fn offsets_from_a_table_reach_the_neighbours(device) {
        let x = Array::from_fn(device, [6, 45], cell)?;
        let mut y = Array::zeros(device, [6, 45])?;
        sweep_by_table(device, &x, 1, &mut y)?;
        let is_inside = |i, j| (1..5).contains(&i) && (1..44).contains(&j);
        let expected = |[i, j]: [usize; 2]| if is_inside(i, j) { by_table(i, j, |i, j| cell([i, j])) } else { 0 };
        assert!(y.to_vec()?.into_iter().eq(ndrange([6, 45]).map(expected)));
        assert_says(run!(device, sweep_by_table(&x, 0, &mut y)), &[&usize::MAX.to_string(), "@table"]);
    }

    fn clamped_neighbours_stay_inside(device) {
        for shape in [[5, 45], [1, 1], [40, 2]] {
            let mut y = Array::zeros(device, shape)?;
            sweep_clamped(device, &Array::from_fn(device, shape, cell)?, &mut y)?;
            assert!(y.to_vec()?.into_iter().eq(ndrange(shape).map(|[i, j]| clamped(i, j, shape, |i, j| cell([i, j])))));
        }
    }

    fn an_index_that_wraps_in_32_bits_wraps(device) {
        let mut y = Array::zeros(device, [40])?;
        wrap_round(device, &array(device, &Vec::from_iter(0..42)), 3, &mut y)?;
        assert!(y.to_vec()?.into_iter().eq(2..42));
    }

    fn a_long_unrolled_loop_keeps_its_results_and_its_faults(device) {
        let values = Vec::from_iter((0..820).map(|k| (k as f32).sqrt()));
        let x = array(device, &values);
        let mut y = Array::zeros(device, [21])?;
        filter_each(device, &x, &mut y)?;
        assert!(y.to_vec()?.into_iter().eq((0..21).map(|i| filter(i, &values))));
        let outcome = run!(device, filter_each(&array(device, &values[..700]), &mut Array::zeros(device, [1])?));
        assert_says(outcome, &["index [700]", "@unrolled"]);
    }
}

#[test]
fn stencils_need_no_gathers() -> Result<()> {
    let device = Device::open("cpu")?;
    let plan = Plan::new("cpu")?;
    let x = Array::zeros(&device, [64, 64])?;
    sweep_by_table(&plan, &x, 1, &mut x.clone())?;
    sweep_clamped(&plan, &x, &mut x.clone())?;
    for report in plan.loops() {
        assert_eq!((report.mapping.as_str(), &report.accesses[..]), ("lanes along axis 1", &[][..]));
    }
    Ok(())
}

#[test]
fn inner_loops_with_signed_indices_become_vectors() -> Result<()> {
    let x = Array::zeros(&Device::open("cpu")?, [0])?;
    let plan = Plan::new("cpu")?;
    differences(&plan, 0, [64, 64], &x, &mut x.clone())?;
    assert!(plan.loops()[0].mapping.starts_with("scalar with vectors in its inner loops"), "{plan}");
    Ok(())
}
