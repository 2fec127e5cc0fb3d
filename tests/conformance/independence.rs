//! The usual ways to keep iterations apart are proved, so they cost no check and no atomic.

use std::ops::{Index, IndexMut};

use quadrille::prelude::*;
use quadrille::{AccessClass, Plan};

use crate::harness::on_devices_with;

const SIDE: usize = 12;

/// A square array on the host, which is indexed as the kernel's is.
struct Square(Vec<u32>);

impl Index<[usize; 2]> for Square {
    type Output = u32;

    fn index(&self, [row, column]: [usize; 2]) -> &u32 {
        &self.0[row * SIDE..][..SIDE][column]
    }
}

impl IndexMut<[usize; 2]> for Square {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut u32 {
        &mut self.0[row * SIDE..][..SIDE][column]
    }
}

#[func]
fn mix(a: u32, b: u32) -> u32 {
    (a * 3 + b) % 1000
}

/// Checks that a kernel on a flat array `x`, a square array `g` and three numbers is proved independent, and does what
/// the same Rust does.
macro_rules! proved {
    ($($name:ident, $values:expr, |$x:ident, $g:ident, $n:ident, $m:ident, $c:ident| $body:block)*) => {$(
        #[test]
        #[allow(clippy::needless_range_loop, clippy::manual_swap, unused_variables, reason = "they are the loops of a kernel")]
        fn $name() {
            #[kernel]
            fn subject($x: &mut Array<u32>, $g: &mut Array<u32, 2>, $n: usize, $m: usize, $c: usize) $body

            fn in_rust($x: &mut [u32], $g: &mut Square, $n: usize, $m: usize, $c: usize) $body

            let [n, m, c] = $values;
            let start: Vec<u32> = (0..SIDE * SIDE).map(|k| (k * k % 31) as u32).collect();
            let mut expected = (start.clone(), Square(start.clone()));
            in_rust(&mut expected.0, &mut expected.1, n, m, c);
            assert!(expected.0 != start || expected.1.0 != start);
            on_devices_with("", |device| {
                let mut x = Array::from_slice(device, [SIDE * SIDE], &start)?;
                let mut g = Array::from_slice(device, [SIDE; 2], &start)?;
                let before = crate::harness::loaded(device);
                subject(device, &mut x, &mut g, n, m, c)?;
                assert_eq!((&x.to_vec()?, &g.to_vec()?), (&expected.0, &expected.1.0));
                // A second compilation would mean that the proof has assumed something false.
                assert_eq!(crate::harness::loaded(device), before + 1);
                Ok(())
            });
            let cpu = Device::open("cpu").unwrap();
            let plan = Plan::new("sm_86").unwrap();
            subject(&plan, &mut Array::zeros(&cpu, [0]).unwrap(), &mut Array::zeros(&cpu, [0; 2]).unwrap(), n, m, c).unwrap();
            let is_free = |report: &quadrille::LoopReport| {
                report.atomics == 0 && report.classes.iter().all(|own| own.class == AccessClass::Independent)
            };
            assert!(plan.loops().iter().all(is_free), "{plan}");
        }
    )*};
}

#[func]
fn smooth(row: &mut [u32], from: usize) {
    for k in from + 1..row.len() {
        row[k] += mix(row[k - 1], row[row[k] as usize % row.len()]);
    }
}

proved! {
    own_rows_and_columns, [SIDE, SIDE, 1], |x, g, n, m, c| {
        for e in 0..n {
            for k in 1..m {
                g[[e, k]] += mix(g[[e, k - 1]], g[[e, x[k] as usize % m]]);
            }
        }
        for e in c..n - 1 {
            for k in (1..m).rev() {
                g[[k - 1, e + 1]] += g[[k, e + 1]];
            }
        }
    }

    own_rows_of_a_flat_array, [7, 9, 2], |x, g, n, m, c| {
        for e in 0..n {
            for k in 1..m - 1 {
                x[e * m + k] += mix(x[e * m + k - 1], x[e * m + k + 1]);
            }
            for k in 0..m {
                x[e * m + k] += x[e * m + (k + 1) % m] % 7;
            }
        }
        for e in 0..n {
            for k in 0..m - 1 {
                x[(k + 1) * n + e] += x[k * n + e] % 7;
            }
        }
    }

    rows_that_are_views, [7, 9, 2], |x, g, n, m, c| {
        for e in 0..n {
            smooth(&mut x[e * m..(e + 1) * m], c);
        }
    }

    three_flat_axes, [3, 4, 5], |x, g, n, m, c| {
        for e in 0..n {
            for i in 1..m {
                for j in 0..c {
                    x[(e * m + i) * c + j] += x[e * m * c + (i - 1) * c + j];
                }
            }
        }
        for [e, i] in ndrange([n, m]) {
            for j in 1..c {
                x[(e * m + i) * c + j] += x[(e * m + i) * c + j - 1];
            }
        }
    }

    rows_with_padding, [7, 5, 6], |x, g, n, m, c| {
        for e in 0..n {
            for k in 1..m {
                x[e * c + k] = mix(x[e * c + k], x[e * c + k - 1]);
            }
        }
        for e in 0..n {
            for k in 0..m {
                x[e * 8 + k] = mix(x[e * 8 + k], 1);
            }
        }
    }

    indices_of_32_bits, [7, 9, 1], |x, g, n, m, c| {
        for e in 0..n as u32 {
            for k in 1..m as u32 {
                x[(e * m as u32 + k) as usize] += x[(e * m as u32 + k - 1) as usize];
            }
        }
        for e in 0..n as i32 {
            for k in 1..m as i32 {
                x[(e * m as i32 + k) as usize] += x[(e * m as i32 + k - 1) as usize] % 7;
            }
        }
    }

    quotients_and_remainders, [3, 4, 5], |x, g, n, m, c| {
        for k in 0..n * m {
            g[[k / m, k % m]] += mix(g[[k / m, k % m]], 1);
            x[k % m * n + k / m] += 1;
        }
        for k in 0..n * 8 {
            g[[k >> 3, k & 7]] += mix(g[[k / 8, k % 8]], 2);
        }
        for k in 0..n * m * c {
            let (e, i, j) = (k / (m * c), k / c % m, k % c);
            x[(e * m + i) * c + j] += mix(x[(e * m + i) * c + j], 3);
        }
    }

    pairs_of_one_colour, [40, 0, 1], |x, g, n, m, c| {
        for e in 0..n {
            let i = 2 * e + c;
            let share = mix(x[i], x[i + 1]);
            x[i] += share;
            x[i + 1] ^= share;
        }
    }

    strided_loops, [100, 7, 0], |x, g, n, m, c| {
        for thread in 0..32 {
            for k in (thread..n).step_by(32) {
                x[k] += mix(x[k], 1);
            }
        }
        for thread in 0..m {
            for k in (thread..n).step_by(m) {
                x[k] += mix(x[k], 2);
            }
        }
        for [e, thread] in ndrange([SIDE, 4]) {
            let mut k = thread;
            while k < SIDE {
                g[[e, k]] += mix(g[[e, k]], 3);
                k += 4;
            }
        }
    }

    red_and_black, [SIDE, SIDE, 1], |x, g, n, m, c| {
        for [i, j] in ndrange([n, m]) {
            if i > 0 && j > 0 && i + 1 < n && j + 1 < m && (i + j) % 2 == c {
                g[[i, j]] += mix(g[[i - 1, j]] + g[[i + 1, j]], g[[i, j - 1]] + g[[i, j + 1]]);
            }
        }
        for i in 1..n - 1 {
            for j in 1..m - 1 {
                if (i + j + c) & 1 != 0 {
                    continue;
                }
                g[[i, j]] = mix(g[[i - 1, j]] + g[[i + 1, j]], g[[i, j - 1]] + g[[i, j + 1]]);
            }
        }
        for [i, half] in ndrange([n - 2, m / 2 - 1]) {
            let j = 2 * half + (i + c) % 2;
            g[[i + 1, j + 1]] = mix(g[[i, j + 1]] + g[[i + 2, j + 1]], g[[i + 1, j]] + g[[i + 1, j + 2]]);
        }
        for i in 1..n * m - 1 {
            if (i % 2 == 0) == (c == 1) {
                x[i] = mix(x[i - 1], x[i + 1]);
            }
        }
    }

    red_and_black_in_a_flat_array, [SIDE, SIDE, 1], |x, g, n, m, c| {
        for i in 1..n - 1 {
            for j in 1..m - 1 {
                if (i + j) % 2 == c {
                    let at = i * m + j;
                    x[at] = mix(x[at - m] + x[at + m], x[at - 1] + x[at + 1]);
                }
            }
        }
    }

    ranges_that_lie_apart, [30, 70, 3], |x, g, n, m, c| {
        for i in 0..n {
            x[i] += x[i + n];
        }
        for i in 0..n {
            x[m + i] = x[c + i];
        }
        for i in 0..m / 2 {
            let first = x[i];
            x[i] = x[m - 1 - i];
            x[m - 1 - i] = first;
        }
        for i in 1..SIDE - 1 {
            g[[c + 1, i]] = mix(g[[c, i - 1]], g[[c, i + 1]]);
        }
        for i in 1..SIDE - 1 {
            g[[c % 2, i]] = mix(g[[1 - c % 2, i - 1]], g[[1 - c % 2, i + 1]]);
        }
    }

    updates_within_a_row_of_a_given_stride, [10, 7, 12], |x, g, n, m, c| {
        for e in 0..n {
            for k in 1..m {
                x[e * c + k] += x[e * c + k - 1];
            }
        }
    }

    flat_grids_with_ghost_cells, [9, 3, 2], |x, g, n, m, c| {
        for k in 0..n * n {
            x[k % n + 1 + (n + 2) * (k / n + 1)] += mix(k as u32, 1);
        }
        for i in 1..=n {
            x[(n + 2) * i] = x[1 + (n + 2) * i];
            x[n + 1 + (n + 2) * i] = x[n + (n + 2) * i];
            x[i] = x[i + n + 2];
            x[i + (n + 2) * (n + 1)] = x[i + (n + 2) * n];
        }
        for [i, j, k] in ndrange([m, c, m]) {
            let cell = k + 1 + (m + 2) * (j + 1 + (c + 2) * (i + 1));
            x[cell] += mix(x[cell], 2);
        }
    }

    flat_grids_with_signed_sizes, [3, 2, 3], |x, g, n, m, c| {
        let [nx, ny, nz] = [n as i32, m as i32, c as i32];
        let at = |i: i32, j: i32, k: i32| ((i * (ny + 2) + j) * (nz + 2) + k) as usize;
        for j in 1..=ny {
            for k in 1..=nz {
                x[at(0, j, k)] = x[at(nx, j, k)];
                x[at(nx + 1, j, k)] = x[at(1, j, k)];
            }
        }
        for i in 1..=nx {
            for k in 1..=nz {
                x[at(i, 0, k)] = x[at(i, ny, k)];
            }
            for j in 1..=ny {
                x[at(i, j, nz + 1)] = x[at(i, j, 1)];
            }
        }
    }

    colours_beside_a_mask, [SIDE, SIDE, 1], |x, g, n, m, c| {
        const AXES: [[i32; 2]; 2] = [[1, 0], [0, 1]];
        for [i, j] in ndrange([1..n as i32 - 1, 1..m as i32 - 1]) {
            if (i + j) & 1 != c as i32 || x[(i * j) as usize] == 9 {
                continue;
            }
            let mut sum = 0;
            for [di, dj] in AXES {
                for [row, column] in [[i - di, j - dj], [i + di, j + dj]] {
                    sum = mix(sum, g[[row as usize, column as usize]]);
                }
            }
            g[[i as usize, j as usize]] = sum;
        }
    }

    a_tree_of_sums, [64, 0, 0], |x, g, n, m, c| {
        let mut half = n;
        while half > 0 {
            for i in 0..half {
                x[i] += x[i + half];
            }
            half /= 2;
        }
    }

    walls_and_triangles, [SIDE, 0, 2], |x, g, n, m, c| {
        for i in 1..n - 1 {
            g[[i, 0]] = g[[i, 1]];
            g[[i, n - 1]] = g[[i, n - 2]];
            g[[0, i]] = g[[1, i]];
            g[[n - 1, i]] = g[[n - 2, i]];
        }
        for i in c + 1..n {
            for j in c + 1..n {
                g[[i, j]] += mix(g[[i, c]], g[[c, j]]);
            }
        }
        for i in 0..n {
            if i != c {
                g[[i, 0]] += g[[c, 0]];
            }
            if i == 0 {
                x[0] += x[1];
            }
        }
        for i in 0..n {
            for j in 0..i {
                g[[j, i]] += g[[i, j]];
            }
        }
    }
}
