//! A `SparseGrid` holds what a map would.

use std::collections::BTreeMap;

use quadrille::Result;
use quadrille::prelude::*;
use quadrille::sparse::SparseGrid;

use crate::harness::{array, assert_says};

/// Counts the points of each cell and doubles the counts. Then it lists the cells, and looks up each point and one more cell.
#[kernel]
fn count<const D: usize>(
    points: &Array<Vector<i32, D>>,
    grid: &mut SparseGrid<i32, D>,
    listed: &mut Array<(Vector<i32, D>, i32)>,
    found: &mut Array<i32>,
) -> (usize, i32) {
    grid.clear();
    for i in 0..points.len() {
        *grid.activate(points[i]) += 1;
    }
    let cells = grid.list_active();
    for k in 0..cells {
        let (cell, value) = grid.active_mut(k);
        *value *= 2;
        listed[k] = (cell, *value);
    }
    for i in 0..points.len() {
        found[i] = grid.get(points[i]);
    }
    (cells, grid.get(Vector::<i32, D>::splat(77_777)))
}

fn compare<const D: usize>(device: &Device, side: i32, far: i32) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut points: Vec<Vector<i32, D>> = (0..40).map(|_| Vector::<i32, D>::from_fn(|_| random.i32(-2..2))).collect();
    points.extend([far, -far - 1].map(Vector::<i32, D>::splat));
    let blocks = (1 << D) + 2;
    let mut grid = SparseGrid::new(device, blocks, 5)?;
    let mut listed = Array::zeros(device, [blocks * 64])?;
    let mut found = Array::zeros(device, [points.len() + 1])?;

    let crowded = array(device, &[&points[..], &[Vector::<i32, D>::splat(100)]].concat());
    assert_says(
        count(device, &crowded, &mut grid, &mut listed, &mut found).map(drop),
        &["has run out of blocks at cell", &format!("its capacity is {blocks}")],
    );

    assert_eq!(count(device, &array(device, &points), &mut grid, &mut listed, &mut found)?, (blocks * 64, 5));
    let value = |cell| 10 + 2 * points.iter().filter(|&&own| own == cell).count() as i32;
    assert_eq!(found.to_vec()?[..points.len()], points.iter().map(|&point| value(point)).collect::<Vec<_>>());
    let listed = listed.to_vec()?;
    let place = |cell: Vector<i32, D>| (cell.to_array().map(|x| x.div_euclid(side)), cell.to_array());
    let sorted: BTreeMap<_, _> = listed.iter().map(|&(cell, _)| (place(cell), (cell, value(cell)))).collect();
    assert_eq!(listed, sorted.into_values().collect::<Vec<_>>());
    assert!(points.iter().all(|point| listed.iter().any(|own| own.0 == *point)));
    Ok(())
}

cases! {
    fn cells_in_space_are_activated_listed_and_found(device) {
        compare::<3>(device, 4, (1 << 22) - 1)?;
    }

    fn cells_in_a_plane_reach_the_ends_of_the_integers(device) {
        compare::<2>(device, 8, i32::MAX)?;
    }
}
