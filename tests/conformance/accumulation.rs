//! Atomics whose old values nothing looks at. They become reductions, or on the CPU go to a copy for each thread.

use quadrille::Layout;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Node {
    momentum: Vec3,
    untouched: f32,
    visits: u32,
}

#[kernel]
fn deposit(cells: &Array<u32>, nodes: &mut Array<Node>, least: &mut Array<i32>) {
    for i in 0..cells.len() {
        let cell = cells[i] as usize;
        if i % 64 != 9 {
            nodes[cell].momentum += vec3(1.0, nodes[cell].untouched, -0.0);
            nodes[cell].visits += 1;
        }
        atomic::min(&mut least[cell], i as i32 + 5);
    }
}

#[kernel]
fn totals(x: &Array<i32>, sums: &mut Array<Vec2, 2>, most: &mut Array<i32>, row: usize, limit: i32) {
    for i in 0..x.len() {
        sums[[row, 0]] += vec2(x[i] as f32, 1.0);
        sums[[1, row / 2]].x -= 2.0;
        if x[i] > limit {
            atomic::max(&mut most[row + 1], x[i]);
        }
    }
}

cases! {
    fn every_update_arrives_whatever_the_threads(device) {
        // The CPU needs a loop that is worth sharing, and a few launches for its helpers to wake.
        let (count, launches) = if device.to_string() == "cpu" { (200_000, 6) } else { (700, 2) };
        let mut cells: Vec<u32> = (0..count).map(|i: u32| i.wrapping_mul(i) % 1009 % 37).collect();
        let start = Node { momentum: vec3(0.0, 1.0, -0.0), untouched: 2.0, visits: 0 };
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            let (mut nodes, mut least) = (Array::zeros_with_layout(device, [40], layout)?, Array::zeros(device, [40])?);
            let kept = std::mem::replace(&mut cells[count as usize - 1], 40);
            assert_says(run!(device, deposit(&array(device, &cells), &mut nodes, &mut least)), &["index [40]"]);
            cells[count as usize - 1] = kept;

            let (on_device, mut expected) = (array(device, &cells), ([start; 40], [i32::MAX; 40]));
            nodes.copy_from_slice(&expected.0)?;
            least.copy_from_slice(&expected.1)?;
            for _ in 0..launches {
                deposit(device, &on_device, &mut nodes, &mut least)?;
                for (i, &cell) in cells.iter().enumerate() {
                    let (node, lands) = (&mut expected.0[cell as usize], i % 64 != 9);
                    node.momentum += if lands { vec3(1.0, 2.0, -0.0) } else { Vec3::splat(-0.0) };
                    node.visits += u32::from(lands);
                    expected.1[cell as usize] = expected.1[cell as usize].min(i as i32 + 5);
                }
            }
            assert_eq!(format!("{:?}", (nodes.to_vec()?, least.to_vec()?)), format!("{expected:?}"));
        }
    }

    fn updates_of_one_element_add_up(device) {
        let x = Array::from_fn(device, [300], |[i]| i as i32 % 50)?;
        let (mut sums, mut most) = (Array::full(device, [2, 1], Vec2::ONE)?, array(device, &[0, 7]));
        run!(device, totals(&x, &mut sums, &mut most, 0, 20))?;
        assert_eq!((sums.to_vec()?, most.to_vec()?), (vec![vec2(7351.0, 301.0), vec2(-599.0, 1.0)], vec![0, 49]));
        // Both updates are now of the same element, and that of `most` is out of bounds but never reached.
        run!(device, totals(&x, &mut sums, &mut most, 1, 50))?;
        assert_eq!((sums.to_vec()?[1], most.to_vec()?), (vec2(6151.0, 301.0), vec![0, 49]));
        assert_says(run!(device, totals(&x, &mut sums, &mut most, 1, 48)), &["`most`", "index [2]"]);
        run!(device, totals(&Array::zeros(device, [0])?, &mut sums, &mut most, 1 << 40, 0))?;
    }
}
