//! Arrays: their shapes, layouts and owners.

use quadrille::prelude::*;
use quadrille::{Error, Layout};

use crate::harness::{array, assert_says};

type Particle = (u8, [f32; 3], (bool, i64));

#[kernel]
fn copy_and_sum(from: &Array<u32, 2>, to: &mut Array<u32, 2>, flat: &Array<u32>, sum: &mut Array<u32>) {
    let mut total = 0;
    for index in ndrange(from.shape()) {
        to[index] = from[index];
        total += from[index];
    }
    for i in 0..flat.len() {
        total += flat[i];
    }
    sum[0] = total;
}

#[kernel]
fn stir(particles: &mut Array<Particle, 3>) {
    for [i, j, k] in ndrange(particles.shape()) {
        let particle = &mut particles[[i, j, k]];
        particle.0 += 1;
        particle.1[k % 3] = -particle.1[j % 3];
        particle.2 = (!particle.2.0, particle.2.1 * i as i64);
    }
}

#[kernel]
fn double(x: &mut Array<u32>) {
    for i in 0..x.len() {
        x[i] *= 2;
    }
}

cases! {
    fn empty_arrays_copy_launch_and_sum(device) {
        let (from, mut to, mut sum) =
            (Array::from_slice(device, [3, 0], &[])?, Array::zeros(device, [3, 0])?, array(device, &[5]));
        run!(device, copy_and_sum(&from, &mut to, &Array::zeros(device, [0])?, &mut sum))?;
        assert_eq!((to.to_vec()?, to.shape(), to.len(), sum.to_vec()?), (vec![], [3, 0], 0, vec![0]));
    }

    fn layouts_change_no_result(device) {
        let shape = [9, 4, 10];
        let before: Vec<Particle> = (0..360).map(|n| (n as u8 / 2, [n as f32, 0.5, -2.0], (n % 3 == 0, -n))).collect();
        let after = ndrange(shape).zip(&before).map(|([i, j, k], &(tag, mut v, (flag, id)))| {
            v[k % 3] = -v[j % 3];
            (tag + 1, v, (!flag, id * i as i64))
        });
        let after: Vec<Particle> = after.collect();
        for (layout, axes, planar) in [
            (Layout::row_major(), [0, 1, 2], false),
            (Layout::row_major().planar(), [0, 1, 2], true),
            (Layout::column_major().planar(), [2, 1, 0], true),
            (Layout::axis_order([2, 0, 1]), [2, 0, 1], false),
        ] {
            let mut particles = Array::zeros_with_layout(device, shape, layout)?;
            assert_eq!((particles.layout().axes(), particles.layout().is_planar()), (axes, planar));
            assert_eq!(particles.to_vec()?, [Particle::default(); 360]);
            particles.copy_from_slice(&before)?;
            run!(device, stir(&mut particles))?;
            assert_eq!(particles.to_vec()?, after, "{layout:?}");
        }
    }

    fn bad_shapes_and_slices_are_errors(device) {
        assert_says(Array::from_slice(device, [2, 3], &[1.0; 5]).map(drop), &["[2, 3] has 6 elements", "slice has 5"]);
        assert_says(array(device, &[1]).copy_from_slice(&[]), &["slice has 0"]);
        assert_says(Array::<f64, 2>::zeros(device, [1 << 40, 1 << 40]).map(drop), &["overflows"]);
        assert_says(Array::full(device, [usize::MAX / 2], 1u32).map(drop), &["overflows"]);
        assert_says(Array::<u8, 9>::zeros(device, [1; 9]).map(drop), &["at most 8 axes"]);
        assert_says(
            Array::<u8, 2>::zeros_with_layout(device, [1, 1], Layout::axis_order([1, 1])).map(drop),
            &["axis order [1, 1]"],
        );
        let too_large = assert_says(Array::full(device, [1 << 44], 1u32).map(drop), &["out of memory"]);
        assert!(matches!(too_large, Error::OutOfMemory { requested, .. } if requested == 4 << 44));
    }

    fn an_array_of_another_device_is_refused(device) {
        let mut foreign = array(&Device::open("cpu")?, &[1]);
        assert_says(double(device, &mut foreign), &["`double`", "`x` is on another device"]);
        assert_eq!(foreign.to_vec()?, [1]);
    }

    fn threads_share_a_device(device) {
        let work = |seed: u32| {
            let mut x = Array::full(&device.clone(), [3000], seed)?;
            (0..5).try_for_each(|_| double(device, &mut x)).map(|()| x)
        };
        let arrays = std::thread::scope(|scope| {
            [1, 2, 3, 4].map(|seed| scope.spawn(move || work(seed))).map(|thread| thread.join().unwrap())
        });
        for (x, seed) in arrays.into_iter().zip(1..) {
            assert_eq!(x?.to_vec()?, [32 * seed; 3000]);
        }
    }
}
