//! Neighbour search, against a comparison of every pair.

use quadrille::Result;
use quadrille::algorithms::HashGrid;
use quadrille::prelude::*;
use quadrille::random::Rng;

use crate::algorithms::REFERENCE;
use crate::harness::{array, assert_says};

/// For each centre: the number of points found, their indices in order, and a wrong position's index.
#[kernel]
fn search(grid: &HashGrid, points: &Array<Vec3>, centres: &Array<(Vec3, f32)>, found: &mut Array<u16, 2>) {
    for i in 0..centres.len() {
        let ((centre, radius), mut count) = (centres[i], 0);
        grid.for_each_within(centre, radius, |j, position| {
            assert_eq!(position, points[j]);
            count += 1;
            found[[i, count]] = j as u16;
        });
        found[[i, 0]] = count as u16;
    }
}

#[kernel]
fn list(grid: &HashGrid, order: &mut Array<usize>) {
    for k in 0..order.len() {
        order[k] = grid.sorted_index(k); // list
    }
}

fn neighbours(
    device: &Device,
    grid: &HashGrid,
    points: &Array<Vec3>,
    centres: &[(Vec3, f32)],
) -> Result<Vec<Vec<u16>>> {
    let mut found = Array::zeros(device, [centres.len(), 1 + points.len()])?;
    search(device, grid, points, &array(device, centres), &mut found)?;
    Ok(found.to_vec()?.chunks(1 + points.len()).map(|row| row[1..=row[0].into()].to_vec()).collect())
}

/// Scattered points, a lattice on the edges of cells, twins, and points that are far off or not numbers.
fn cloud(len: usize) -> Vec<Vec3> {
    let mut rng = Rng::new(3, 0);
    let odd = [Vec3::ZERO, Vec3::ZERO, Vec3::splat(f32::NAN), Vec3::new(-1e30, 3e9, 0.0), Vec3::splat(f32::INFINITY)];
    let mut point = |k: usize| {
        let [x, y, z] =
            [0; 3].map(|_| if k & 1 == 0 { rng.range(-3, 3) as f32 * 0.5 } else { rng.uniform::<f32>() * 4.0 - 2.0 });
        odd.get(k).copied().unwrap_or(Vec3::new(x, y, z))
    };
    (0..len).map(&mut point).collect()
}

/// Returns whether `point` is within `radius` of `centre`, in `f64`, where no square of an `f32` overflows or underflows.
fn is_near(point: Vec3, centre: Vec3, radius: f32) -> bool {
    let squared: f64 = (0..3).map(|axis| (f64::from(point[axis]) - f64::from(centre[axis])).powi(2)).sum();
    radius >= 0.0 && squared <= f64::from(radius).powi(2)
}

#[track_caller]
fn assert_found(found: &[Vec<u16>], cloud: &[Vec3], centres: &[(Vec3, f32)]) {
    for (mut found, &(centre, radius)) in found.iter().cloned().zip(centres) {
        let near = (0..cloud.len() as u16).filter(|&j| is_near(cloud[usize::from(j)], centre, radius));
        found.sort_unstable();
        assert_eq!(found, near.collect::<Vec<_>>(), "{radius} from {centre:?} of {}", cloud.len());
    }
}

cases! {
    // A small cloud is read whole. In the largest, small radii go by rows, many of which share their buckets.
    fn each_neighbour_is_found_once_in_the_same_order_everywhere(device) {
        let (mut grid, cpu) = (HashGrid::new(device, 500)?, REFERENCE.clone());
        let radii = [0.5, 0.0, 0.7, 1.0, 0.25, 2.5, -1.0, f32::NAN, 1e12, f32::INFINITY, 0.5];
        let centres: Vec<(Vec3, f32)> = cloud(36).into_iter().zip(radii.into_iter().cycle()).collect();
        assert!(neighbours(device, &grid, &array(device, &[]), &centres)?.iter().all(Vec::is_empty));
        for (len, cell_size) in [(500, 0.5), (0, 1.0), (1, 1.0), (32, 0.3), (60, 100.0), (100, 0.5)] {
            let (cloud, points) = (cloud(len), array(device, &cloud(len)));
            grid.build(device, &points, cell_size)?;
            let found = neighbours(device, &grid, &points, &centres)?;
            assert_found(&found, &cloud, &centres);
            if len == 500 {
                let (mut other, points) = (HashGrid::new(&cpu, len)?, array(&cpu, &cloud));
                other.build(&cpu, &points, cell_size)?;
                assert_eq!(found, neighbours(&cpu, &other, &points, &centres)?);
            }
        }

        let mut order = Array::zeros(device, [100])?;
        run!(device, list(&grid, &mut order))?;
        let mut order = order.to_vec()?;
        order.sort_unstable();
        assert_eq!(order, (0..100).collect::<Vec<_>>());
        let past = list(device, &grid, &mut Array::zeros(device, [101])?).and_then(|()| device.sync());
        assert_says(past, &["point 100 is out of bounds", "@list"]);
    }

    fn distances_and_cells_are_right_at_any_scale(device) {
        let mut grid = HashGrid::new(device, 300)?;
        let lattice = |k: usize| Vec3::new((k % 10) as f32 - 5.0, (k / 10 % 6) as f32 - 3.0, (k / 60) as f32 - 2.0);
        // Each is the gap between points, the size of a cell, and a radius.
        let scales = [(3e20, 1e20, 1e20), (3e-25, 1e-25, 1e-25), (3e-44, 1e-37, 1e-44), (5e37, 1e38, 6e37), (4e6, 1.0, 1.0)];
        for (gap, cell_size, radius) in scales.into_iter().filter(|scale| !crate::harness::may_flush(device, scale)) {
            let cloud: Vec<Vec3> = (0..300).map(|k| lattice(k) * gap).collect();
            let points = array(device, &cloud);
            grid.build(device, &points, cell_size)?;
            let radii = [radius, 0.0, radius, 1.2 * gap].into_iter().cycle();
            let centres: Vec<(Vec3, f32)> = cloud.iter().copied().step_by(37).zip(radii).collect();
            assert_found(&neighbours(device, &grid, &points, &centres)?, &cloud, &centres);
        }
    }

    fn a_grid_names_what_it_cannot_take(device) {
        let mut grid = HashGrid::new(device, 2)?;
        assert_says(grid.build(device, &array(device, &cloud(3)), 1.0), &["given 3 `points`", "capacity of 2"]);
        for size in [0.0, -1.0, 1e-40, f32::NAN, f32::INFINITY] {
            assert_says(grid.build(device, &array(device, &cloud(2)), size), &["`cell_size`", &format!("{size:?}")]);
        }
    }
}
