//! Vectors, matrices and rotations: as values, in memory, and in updates.

use quadrille::Layout;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

fn vectors() -> impl Iterator<Item = (Vec3, Vec3)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let random = (0..40).map(move |_| Vec3::from_array([(); 3].map(|()| 8.0 * rng.f32() - 4.0)));
    let special = [Vec3::ZERO, -Vec3::ZERO, Vec3::X, Vec3::NEG_X, vec3(f32::NAN, 1e-30, 1e30), Vec3::INFINITY];
    crate::harness::pairs(&special, &special).into_iter().chain(random.clone().zip(random.skip(1)))
}

const SHEAR: Mat3 = Mat3::from_rows([[1.0, 2.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);

same_as_host!(
    vectors_give_the_hosts_bits,
    vectors(),
    |(a, b): (Vec3, Vec3)| -> ([Vec3; 12], [f32; 4], [IVec3; 3], u32) {
        let mut c = Vec3::default();
        c += 2.0 * a - b / 3.0;
        c.y *= b.z;
        let mut running = 0.0;
        c += Vec3::from_fn(|i| {
            running += b[i];
            running
        });
        for (p, q) in [a, b].iter().zip([b, Vec3::ONE].iter()) {
            c -= (p - q) * 0.5 + q;
        }
        c[a.max_position()] -= 1.0;
        let (cell, [x, y, z]) = (a.clamp(Vec3::splat(-99.0), Vec3::splat(99.0)).floor().as_ivec3(), b.to_array());
        let items: [f32; 3] = a.into();
        let vectors = [
            c,
            a.cross(b) * -a,
            a.min(b),
            a.max(b).abs(),
            a.normalize_or_zero(),
            a.reflect(Vec3::NEG_Y).lerp(b, 0.25),
            Vec3::select(a.cmplt(b), vec3(z, x, y), Vec3::from(items)),
            a.truncate().perp().extend(1.0).map(|item| item * x),
            a.project_onto(b).clamp_length_max(1.5),
            (a.as_dvec3() / 3.0).as_vec3(),
            cell.as_uvec3().as_vec3(),
            a.signum(),
        ];
        let cells =
            [cell.rem_euclid(ivec3(2, 3, 4)), (3 * cell.abs() + 1).div_euclid(IVec3::splat(-2)), (cell >> 1) & 6];
        (
            vectors,
            [a.dot(b), a.distance(b), a.min_element(), b.element_sum()],
            cells,
            a.cmpge(b).bitmask() + (a == b) as u32,
        )
    }
);

same_as_host!(
    matrices_and_rotations_give_the_hosts_bits,
    vectors(),
    |(a, b): (Vec3, Vec3)| -> ([Mat3; 3], [Quat; 3], [Vec3; 3]) {
        let mut m = Mat3::from_cols(a, b, a.cross(b)) * SHEAR + 0.5 * a.outer(b) - b.skew();
        m[[a.min_position(), b.min_position()]] += m.trace();
        m.y_axis.x = m.determinant();
        *m.col_mut(2) = m.row(b.max_position());
        let q = Quat::from_rotation_arc(a.normalize(), b.normalize());
        let mut r = Quat::from_xyzw(a.x, a.y, b.z, 1.0).normalize();
        r *= q.conjugate();
        let pose = RigidTransform::from_rotation_translation(r, a) * RigidTransform::from_translation(b).inverse();
        let matrices = [m, m.inverse(), Mat3::from_quat(r) * Mat3::from_diagonal(b) * Mat3::default()];
        let points =
            [r * a, pose.transform_point3(b), pose.to_mat4().transform_point3(Mat3::from_rows(m.to_rows()) * b)];
        (matrices, [q, Quat::from_mat3(&Mat3::from_quat(r)), q.lerp(r, 0.25)], points)
    }
);

#[func]
fn turn(v: Vec3, order: EulerRot) -> [Vec3; 4] {
    let (q, r) = (Quat::from_scaled_axis(v * 0.4), Quat::from_euler(order, v.x, v.y * 0.3, v.z));
    let (a, b, c) = r.to_euler(order);
    [q.slerp(r, 0.3) * Vec3::X, q.to_scaled_axis(), vec3(a, b, c), Mat3::from_rotation_y(v.x) * Vec3::ONE]
}

#[kernel]
fn turn_each(v: &Array<Vec3>, order: EulerRot, turned: &mut Array<[Vec3; 4]>) {
    for i in 0..v.len() {
        turned[i] = turn(v[i], order);
    }
}

/// Each particle adds to its cell, and the cloud is summed and bounded.
#[kernel]
fn scatter(points: &Array<Vec3>, grid: &mut Array<Vec3>, inertia: &mut Array<Mat3>, summary: &mut Array<Vec3>) {
    let (mut sum, mut low, mut high, mut moment) = (Vec3::ZERO, Vec3::INFINITY, Vec3::NEG_INFINITY, Mat3::ZERO);
    for i in 0..points.len() {
        let p = points[i];
        grid[i % 3] += p;
        grid[(i + 1) % 3].y -= 1.0;
        inertia[0] -= p.outer(p);
        sum += p;
        low = low.min(p);
        high = high.max(p);
        moment += p.outer(p);
    }
    (summary[0], summary[1], summary[2], inertia[1]) = (sum, low, high, moment);
}

#[kernel]
fn mirror_and_sum(points: &mut Array<Vec3>, sums: &mut Array<Vec3>) {
    #[block_dim(16)]
    for i in 0..points.len() {
        let (mut tile, mut sum) = (SharedArray::<Vec3>::new([16]), SharedArray::<Vec3>::new([1]));
        let t = block::thread_idx();
        tile[t] = points[i];
        if t == 0 {
            sum[0] = Vec3::ZERO;
        }
        block::sync();
        sum[0] += tile[t];
        points[i] = tile[15 - t].with_z(tile[t].x);
        block::sync();
        if t == 0 {
            sums[block::idx()] = sum[0];
        }
    }
}

#[kernel]
fn pick(m: Mat3, row: usize, item: usize, out: &mut Array<f32>) {
    out[0] = m[[row, 1]];
    out[1] = m.col(0)[item];
}

/// Small integers, whose sums are exact in any order.
fn cloud(count: usize) -> Vec<Vec3> {
    (0..count).map(|i| USizeVec3::new(i % 7, i % 11, i * i % 13).as_vec3() - 5.0).collect()
}

cases! {
    fn angles_are_close_to_the_hosts(device) {
        let inputs: Vec<Vec3> = vectors().skip(36).map(|pair| pair.0).collect();
        let (given, mut turned) = (array(device, &inputs), Array::zeros(device, [inputs.len()])?);
        run!(device, turn_each(&given, EulerRot::YZXEx, &mut turned))?;
        for (&v, found) in inputs.iter().zip(turned.to_vec()?) {
            let expected = turn(v, EulerRot::YZXEx);
            assert!((0..4).all(|k| found[k].abs_diff_eq(expected[k], 1e-5)), "{found:?}, not {expected:?}");
        }
    }

    fn vectors_and_matrices_are_atomic_and_reduce_in_any_layout(device) {
        let points = cloud(3000);
        let cell = |k: usize| points.iter().skip(k).step_by(3).sum::<Vec3>() - 1000.0 * Vec3::Y;
        let moment: Mat3 = points.iter().map(|p| p.outer(*p)).sum();
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            let zeros = |len| Array::zeros_with_layout(device, [len], layout);
            let (mut given, mut grid, mut summary) = (zeros(points.len())?, zeros(3)?, zeros(3)?);
            let mut inertia = Array::zeros_with_layout(device, [2], layout)?;
            given.copy_from_slice(&points)?;
            run!(device, scatter(&given, &mut grid, &mut inertia, &mut summary))?;
            assert_eq!(grid.to_vec()?, [0, 1, 2].map(cell));
            assert_eq!(summary.to_vec()?, [points.iter().sum(), Vec3::splat(-5.0), vec3(1.0, 5.0, 7.0)]);
            assert_eq!(inertia.to_vec()?, [-moment, moment]);
        }
    }

    fn shared_arrays_hold_vectors(device) {
        let points = cloud(48);
        let (mut mirrored, mut sums) = (array(device, &points), Array::zeros(device, [3])?);
        run!(device, mirror_and_sum(&mut mirrored, &mut sums))?;
        assert_eq!(mirrored.to_vec()?, Vec::from_iter((0..48).map(|i| points[i ^ 15].with_z(points[i].x))));
        assert_eq!(sums.to_vec()?, Vec::from_iter(points.chunks(16).map(|block| block.iter().sum::<Vec3>())));
    }

    fn a_component_out_of_bounds_is_a_fault_at_the_users_line(device) {
        let mut out = Array::zeros(device, [2])?;
        run!(device, pick(SHEAR, 0, 0, &mut out))?;
        assert_eq!(out.to_vec()?, [2.0, 1.0]);
        for (row, item) in [(3, 0), (0, 3)] {
            assert_says(run!(device, pick(SHEAR, row, item, &mut out)), &["out of bounds", file!()]);
        }
    }
}
