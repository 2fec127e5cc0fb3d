//! Loops over environments, whose schedule on the CPU depends on the sizes of a launch. No choice may change a result.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::harness::{array, assert_says, loaded};

#[derive(Clone, Copy, Debug, Default, PartialEq, KernelValue)]
struct Body {
    place: Vec2,
    visits: u32,
}

/// Uses every scalar of its rows several times. The environments take different numbers of sweeps.
#[func]
fn relax(sweeps: u32, n: usize, matrix: impl Fn(usize, usize) -> f32, bodies: &mut [Body]) {
    for _ in 0..sweeps {
        for i in 0..n {
            let mut sum = Vec2::ONE;
            for j in 0..n {
                sum += bodies[j].place * matrix(i, j);
            }
            if sum.x > 1.0 {
                bodies[i].visits += 1;
            }
            bodies[i].place = sum * 0.125;
        }
    }
}

#[kernel]
fn relax_all(sweeps: &Array<u32>, matrices: &Array<f32, 3>, bodies: &mut Array<Body, 2>) {
    for env in 0..sweeps.len() {
        relax(sweeps[env], bodies.shape()[1], |i, j| matrices[[env, i, j]], bodies.row_mut(env)); // rows
    }
}

const SIDE: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, KernelValue)]
struct Robot {
    is_awake: bool,
    sweeps: u64,
    matrix: [[f32; SIDE]; SIDE],
    bodies: [Body; SIDE],
}

#[kernel]
fn relax_robots(robots: &mut Array<Robot>) {
    for env in 0..robots.len() {
        let Robot { is_awake, sweeps, matrix, bodies } = &mut robots[env];
        if *is_awake {
            relax(*sweeps as u32, SIDE, |i, j| matrix[i][j], bodies);
        }
    }
}

#[func]
fn relax_flat(env: usize, matrices: &[f32], places: &mut [Vec4]) {
    for _ in 0..30 {
        for i in 0..SIDE {
            let terms = (0..SIDE).map(|j| places[env * SIDE + j] * matrices[env * SIDE * SIDE + i * SIDE + j]);
            places[env * SIDE + i] = (terms.sum::<Vec4>() + 1.0) * 0.125;
        }
    }
}

#[kernel]
fn relax_all_flat(envs: usize, matrices: &Array<f32>, places: &mut Array<Vec4>) {
    for env in 0..envs {
        relax_flat(env, matrices, places);
    }
}

fn entry([env, i, j]: [usize; 3]) -> f32 {
    ((7 * env + 3 * i + j) % 11) as f32 * 0.3 - 1.2
}

/// Relaxes `envs` environments of `n` bodies, in arrays that have `rows` rows, and compares them with the host.
fn check_relax(device: &Device, [envs, rows, n]: [usize; 3], layouts: (Layout<3>, Layout<2>)) -> Result<()> {
    let sweeps: Vec<u32> = (0..envs as u32).map(|env| 1 + env % 4).collect();
    let body = |[env, i]: [usize; 2]| Body { place: vec2(env as f32, i as f32), visits: 0 };
    let matrices = Array::from_fn_with_layout(device, [rows, n, n], layouts.0, entry)?;
    let mut bodies = Array::from_fn_with_layout(device, [rows, n], layouts.1, body)?;
    let mut expected = bodies.to_vec()?;
    relax_all(device, &array(device, &sweeps), &matrices, &mut bodies)?;
    for (env, own) in expected.chunks_mut(n.max(1)).enumerate().take(envs) {
        relax(sweeps[env], n, |i, j| entry([env, i, j]), own);
    }
    assert_eq!(bodies.to_vec()?, expected, "{envs} environments of {n} bodies");
    Ok(())
}

fn row_major() -> (Layout<3>, Layout<2>) {
    (Layout::row_major(), Layout::row_major())
}

/// The second loop reads its neighbour's row, so that row must not be a copy.
#[kernel]
fn add_neighbours(x: &mut Array<u32, 2>, y: &mut Array<u32, 2>) {
    let [envs, n] = x.shape();
    for env in 0..envs {
        for [i, j] in ndrange([n, n]) {
            x[[env, i]] = x[[env, i]].wrapping_mul(3).wrapping_add(y[[env, j]]) ^ x[[env, env % n]];
        }
    }
    for env in 0..envs {
        for [i, j] in ndrange([n, n]) {
            y[[env, i]] = y[[env, i]].wrapping_add(x[[env, j]] ^ x[[(env + 1) % envs, i]]);
        }
    }
}

#[kernel(fast_math)]
fn advance_fast(rates: &Array<f32, 2>, dt: f32, y: &mut Array<f32, 2>) {
    let [dofs, envs] = y.shape();
    for env in 0..envs {
        for d in 0..dofs {
            y[[d, env]] += rates[[d, env]] * dt;
        }
    }
}

#[kernel(fast_math)]
fn power_iteration(matrices: &Array<f32, 3>, v: &mut Array<f32, 2>) {
    let [envs, n] = v.shape();
    for env in 0..envs {
        for _ in 0..20 {
            for i in 0..n {
                v[[env, i]] = 0.1 + 0.05 * (0..n).map(|j| matrices[[env, i, j]] * v[[env, j]]).sum::<f32>();
            }
        }
    }
}

#[kernel]
fn scale_short_rows(x: &mut Array<u32, 2>) {
    for [i, j] in ndrange(x.shape()) {
        x[[i, j]] = x[[i, j]] * 2 + j as u32;
    }
}

fn mapping(call: impl FnOnce(&Plan) -> Result<()>) -> Result<String> {
    let plan = Plan::new("cpu,threads=2")?;
    call(&plan).map(|()| plan.loops()[0].mapping.clone())
}

cases! {
    fn rows_are_right_in_every_layout(device) {
        let planar = (Layout::row_major().planar(), Layout::row_major().planar());
        let columns = (Layout::column_major(), Layout::column_major());
        let mixed = (Layout::axis_order([1, 0, 2]), Layout::column_major().planar());
        for layouts in [row_major(), planar, columns, mixed] {
            check_relax(device, [37, 39, 7], layouts)?;
        }
    }

    fn an_element_with_scalars_of_several_sizes_can_be_a_row(device) {
        let robot = |[env]: [usize; 1]| Robot {
            is_awake: env % 5 != 2,
            sweeps: 1 + env as u64 % 4,
            matrix: std::array::from_fn(|i| std::array::from_fn(|j| entry([env, i, j]))),
            bodies: [Body::default(); SIDE],
        };
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            let mut robots = Array::from_fn_with_layout(device, [37], layout, robot)?;
            let mut expected = robots.to_vec()?;
            relax_robots(device, &mut robots)?;
            for Robot { sweeps, matrix, bodies, .. } in expected.iter_mut().filter(|own| own.is_awake) {
                relax(*sweeps as u32, SIDE, |i, j| matrix[i][j], bodies);
            }
            assert_eq!(robots.to_vec()?, expected);
        }
    }

    fn a_stretch_of_a_flat_array_can_be_a_row(device) {
        let matrices = Vec::from_iter(ndrange([37, SIDE, SIDE]).map(entry));
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            let places = |len| Array::from_fn_with_layout(device, [len], layout, |[k]| Vec4::splat(k as f32));
            let mut whole = places(37 * SIDE + 3)?;
            let mut expected = whole.to_vec()?;
            relax_all_flat(device, 37, &array(device, &matrices), &mut whole)?;
            (0..37).for_each(|env| relax_flat(env, &matrices, &mut expected));
            assert_eq!(whole.to_vec()?, expected);
            let outcome = run!(device, relax_all_flat(37, &array(device, &matrices), &mut places(37 * SIDE - 1)?));
            assert_says(outcome, &["184"]);
        }
    }

    fn other_sizes_get_other_kernels_up_to_a_limit(device) {
        let sizes = [[19, 6], [1, 6], [19, 1], [3, 9], [20, 0], [19, 2], [19, 3], [19, 4], [19, 5], [33, 10], [0, 6]];
        let all = || sizes.into_iter().try_for_each(|[envs, n]| check_relax(device, [envs, envs, n], row_major()));
        all()?;
        let compiled = loaded(device);
        assert!(compiled <= 7, "{compiled} kernels");
        all()?;
        assert_eq!(loaded(device), compiled);
    }

    fn a_missing_row_is_a_fault(device) {
        check_relax(device, [24, 24, 7], row_major())?;
        assert_says(check_relax(device, [24, 23, 7], row_major()), &["bodies", "23", "@rows"]);
    }

    fn a_row_that_another_iteration_reads_is_right(device) {
        let [envs, n] = [21, 9];
        let mut expected = [1, 2].map(|factor| Vec::from_iter((0..(envs * n) as u32).map(|k| k * factor)));
        let mut x = Array::from_slice(device, [envs, n], &expected[0])?;
        let mut y = Array::from_slice(device, [envs, n], &expected[1])?;
        add_neighbours(device, &mut x, &mut y)?;
        let [a, b] = &mut expected;
        for [env, i, j] in ndrange([envs, n, n]) {
            a[env * n + i] = a[env * n + i].wrapping_mul(3).wrapping_add(b[env * n + j]) ^ a[env * n + env % n];
        }
        for [env, i, j] in ndrange([envs, n, n]) {
            b[env * n + i] = b[env * n + i].wrapping_add(a[env * n + j] ^ a[(env + 1) % envs * n + i]);
        }
        assert_eq!([x.to_vec()?, y.to_vec()?], expected);
    }

    fn equal_environments_get_equal_bits_under_fast_math(device) {
        let rates = Array::from_fn(device, [27, 531], |[d, _]| 1.0 / (d + 3) as f32)?;
        let mut y = Array::from_fn(device, [27, 531], |[d, _]| (d as f32).sqrt() * -0.01)?;
        advance_fast(device, &rates, 0.37, &mut y)?;
        for row in y.to_vec()?.chunks(531) {
            assert!(row.iter().all(|value| value.to_bits() == row[0].to_bits()), "{row:?}");
        }
    }

    fn the_size_of_a_batch_changes_no_bits_under_fast_math(device) {
        let run = |envs: usize| {
            let matrices = Array::from_fn(device, [envs, 19, 19], |[_, i, j]| entry([0, i, j]))?;
            let mut v = Array::full(device, [envs, 19], 0.7)?;
            power_iteration(device, &matrices, &mut v).and_then(|()| v.to_vec())
        };
        assert_eq!(run(35)?, run(1)?.repeat(35));
    }

    fn a_short_axis_may_change_between_launches(device) {
        for [n, m] in [[2_100, 2], [1_400, 3], [2, 2_100], [5, 3], [70, 70], [2_100, 2]] {
            let mut x = Array::from_fn(device, [n, m], |[i, _]| i as u32)?;
            scale_short_rows(device, &mut x)?;
            assert!(x.to_vec()?.into_iter().eq(ndrange([n, m]).map(|[i, j]| (2 * i + j) as u32)), "{n} by {m}");
        }
    }
}

#[test]
fn the_schedule_follows_the_sizes() -> Result<()> {
    let device = Device::open("cpu")?;
    let relax = |envs: usize, n: usize| {
        let matrices = Array::zeros(&device, [envs, n, n])?;
        let mut bodies = Array::zeros(&device, [envs, n])?;
        mapping(|plan| relax_all(plan, &Array::zeros(&device, [envs])?, &matrices, &mut bodies))
    };
    assert_eq!(relax(64, 12)?, "lanes along axis 0, in transposed copies of the rows of `bodies`, `matrices`");
    assert!(relax(1, 12)?.ends_with("as it has too few iterations to fill the lanes"));
    assert!(!relax(16, 400)?.contains("`matrices`"), "such rows would not stay in the cache");

    let scale = |shape| mapping(|plan| scale_short_rows(plan, &mut Array::zeros(&device, shape)?));
    assert_eq!(scale([100, 100])?, "lanes along axis 1");
    assert_ne!(scale([10_000, 1])?, "lanes along axis 1");
    Ok(())
}

#[test]
fn a_plan_names_the_layout_that_would_avoid_gathers() -> Result<()> {
    let device = Device::open("cpu")?;
    let advice = |layout: Layout<2>| {
        let plan = Plan::new("cpu")?;
        let mut y = Array::zeros_with_layout(&device, [5_000, 64], layout)?;
        advance_fast(&plan, &y.clone(), 0.1, &mut y).map(|()| plan.loops()[0].advice.clone())
    };
    assert_eq!(advice(Layout::row_major())?, None);
    assert!(
        advice(Layout::column_major())?.is_some_and(|advice| advice.contains("`y`") && advice.contains("`Layout`"))
    );
    Ok(())
}

#[test]
fn a_solver_with_constant_counts_runs_in_lanes() -> Result<()> {
    const N: usize = 18;

    #[kernel(fast_math)]
    fn sweep(matrices: &Array<f32, 3>, x: &mut Array<f32, 2>) {
        for env in 0..x.shape()[0] {
            for _ in 0..10 {
                for i in 0..N {
                    let sum: f32 = (0..N).map(|j| matrices[[env, i, j]] * x[[env, j]]).sum();
                    x[[env, i]] = (x[[env, i]] - sum / matrices[[env, i, i]]).max(0.0);
                }
            }
        }
    }
    let cpu = Device::open("cpu")?;
    let plan = Plan::new("cpu,threads=2,lanes=16")?;
    sweep(&plan, &Array::zeros(&cpu, [1024, N, N])?, &mut Array::zeros(&cpu, [1024, N])?)?;
    assert_eq!(plan.loops()[0].vector_width, 16, "{plan}");
    Ok(())
}

#[test]
fn large_elements_and_stretches_of_flat_arrays_are_copied() -> Result<()> {
    let cpu = Device::open("cpu")?;
    let plan = Plan::new("cpu,threads=2,lanes=16")?;
    relax_robots(&plan, &mut Array::zeros(&cpu, [1024])?)?;
    relax_all_flat(&plan, 1024, &Array::zeros(&cpu, [1024 * SIDE * SIDE])?, &mut Array::zeros(&cpu, [1024 * SIDE])?)?;
    let copied = Vec::from_iter(plan.loops().iter().map(|own| own.mapping.split('`').count() / 2));
    assert_eq!(copied, [1, 2], "{plan}");
    Ok(())
}
