//! Checks each exchange against what every rank can work out by itself.

use quadrille::mpi::{Reduction, Slab, World};
use quadrille::prelude::*;
use quadrille::{Layout, Result, Tape};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Particle {
    position: Vec2,
    tag: u8,
}

fn particle([row, column]: [usize; 2]) -> Particle {
    Particle { position: vec2(row as f32, column as f32), tag: (row * 7 + column) as u8 }
}

fn layouts() -> [Layout<2>; 3] {
    [Layout::row_major(), Layout::column_major(), Layout::row_major().planar()]
}

#[kernel]
fn double(x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] = 2.0 * x[i];
    }
}

fn reductions(world: &World, device: &Device) -> Result<()> {
    let [rank, size] = [world.rank(), world.size()].map(|own| own as i32);
    let total = size * (size - 1) / 2;
    for layout in layouts() {
        let cases = [(Reduction::Sum, [total, -size]), (Reduction::Min, [0, -1]), (Reduction::Max, [size - 1, -1])];
        for (reduction, [x, y]) in cases {
            let mut own =
                Array::from_fn_with_layout(device, [2, 3], layout, |[i, j]| ivec2(rank, -1) * (3 * i + j) as i32)?;
            world.all_reduce(&mut own, reduction)?;
            assert_eq!(own.to_vec()?, Vec::from_iter((0..6).map(|k| ivec2(x, y) * k)));
        }
    }
    // The longer array goes in two parts.
    for len in [0, 600_000] {
        let mut own = Array::from_fn(device, [len], |[i]| (i + world.rank()) as f64)?;
        world.all_reduce(&mut own, Reduction::Sum)?;
        assert!(own.to_vec()?.into_iter().eq((0..len).map(|i| (i as i32 * size + total) as f64)));
    }
    assert_eq!(world.all_reduce_value(world.rank(), Reduction::Max)?, world.size() - 1);
    let mixed = world.all_reduce(&mut Array::<Particle>::zeros(device, [1])?, Reduction::Sum);
    assert!(mixed.unwrap_err().to_string().contains("Particle cannot be reduced"));
    Ok(())
}

fn broadcasts_and_gathers(world: &World, device: &Device) -> Result<()> {
    let root = world.size() - 1;
    for layout in layouts() {
        // With 2 rows, some ranks have none.
        for rows in [2, 7] {
            let whole = Vec::from_iter(ndrange([rows, 3]).map(particle));
            let share = world.share_of(rows);
            let own =
                Array::from_fn_with_layout(device, [share.len(), 3], layout, |[i, j]| particle([share.start + i, j]))?;
            assert_eq!(world.all_gather(&own)?.to_vec()?, whole);
            let gathered = world.gather(&own, root)?;
            assert_eq!(gathered.is_some(), world.rank() == root);
            let mut copy = gathered.map_or_else(|| Array::zeros_with_layout(device, [rows, 3], layout), Ok)?;
            world.broadcast(&mut copy, root)?;
            assert_eq!(copy.to_vec()?, whole);
        }
    }
    let long = world.all_gather(&Array::full(device, [600_000], world.rank())?)?;
    assert!(long.to_vec()?.into_iter().enumerate().all(|(i, rank)| rank == i / 600_000));
    assert!(world.gather(&long, world.size()).unwrap_err().to_string().contains("there is no rank"));
    Ok(())
}

fn halos(world: &World, device: &Device) -> Result<()> {
    let boundary = Particle { position: Vec2::NEG_ONE, tag: 0 };
    let rows = 3 * world.size() + 1;
    for (layout, halo, is_periodic) in
        layouts().into_iter().flat_map(|own| [(own, 0, true), (own, 1, false), (own, 3, true)])
    {
        let slab = Slab::new(world, rows, halo)?;
        let slab = if is_periodic { slab.periodic() } else { slab };
        let shape = [slab.local_rows(), 2];
        let global = |row: usize| (slab.owned().start + row).wrapping_sub(halo);
        let own = |[row, column]: [usize; 2]| {
            if slab.owned().contains(&global(row)) { particle([global(row), column]) } else { boundary }
        };
        let mut grid = Array::from_fn_with_layout(device, shape, layout, own)?;
        let mut second = grid.try_clone()?;
        slab.exchange(&mut grid, |_| slab.exchange(&mut second, |_| Ok(())))?;
        let expected = Vec::from_iter(ndrange(shape).map(|[row, column]| match global(row) {
            row if is_periodic || row < rows => particle([row.wrapping_add(rows) % rows, column]),
            _ => boundary,
        }));
        assert_eq!([grid.to_vec()?, second.to_vec()?], [expected.clone(), expected]);
        if let Some(whole) = slab.gather(&grid)? {
            assert!(whole.to_vec()?.into_iter().eq(ndrange([rows, 2]).map(particle)));
        }
    }
    assert!(Slab::new(world, 2 * world.size() - 1, 2).unwrap_err().to_string().contains("at least 2"));
    Ok(())
}

/// An exchange has no derivative, so a gradient that would pass through one is refused.
fn gradients(world: &World, device: &Device) -> Result<()> {
    let slab = Slab::new(world, world.size(), 1)?.periodic();
    let x = Array::full(device, [3], 1.0)?;
    for case in 0..3 {
        let tape = Tape::new(device)?;
        let mut y = Array::zeros(device, [3])?;
        tape.watch(&x)?;
        double(&tape, &x, &mut y)?;
        match case {
            0 => world.all_reduce(&mut y, Reduction::Sum)?,
            1 => slab.exchange(&mut y, |_| Ok(()))?,
            _ => y = world.all_gather(&y)?,
        }
        let mut z = y.try_clone()?;
        double(&tape, &y, &mut z)?;
        let message = tape.backward_from(&z, &y).unwrap_err().to_string();
        assert!(message.contains(["`all_reduce`", "`Slab::exchange`", "gather`"][case]), "{message}");
    }
    Ok(())
}

pub fn check_all(world: &World) -> Result<()> {
    let device = world.device()?;
    let name = device.to_string();
    // The stand-ins have two GPUs.
    assert!(name == "cpu" || name.contains(&format!(":{} ", world.rank() % 2)), "{name}");
    for check in [reductions, broadcasts_and_gathers, halos, gradients] {
        check(world, &device)?;
    }
    Ok(())
}
