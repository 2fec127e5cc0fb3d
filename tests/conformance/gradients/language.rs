//! Each part of the language has its derivative, in both modes.

use quadrille::prelude::*;

use super::noise;

kernel_agrees!(updates_in_place, noise(4, 37), |x, y, n| {
    for i in 0..n {
        y[i] += 0.5 * x[i] * y[i];
        if y[i] < 0.0 {
            y[i] *= -0.5;
        }
        x[i] += y[i] * y[i] / (2.0 + x[i]);
    }
});

kernel_agrees!(loops_of_every_length, noise(5, 9), |x, y, n| {
    for i in 0..n {
        let mut speed = y[i];
        for _ in 0..[0, 1, 2, 31, 32, 33, 256, 257, 1100][i] {
            speed -= 0.004 * x[i].sin();
            x[i] += 0.004 * speed;
        }
        y[i] = speed;
    }
});

kernel_agrees!(breaks_and_continues, noise(6, 21), |x, y, n| {
    for i in 0..n {
        if i % 7 == 3 {
            continue;
        }
        let mut p = x[i];
        let found = 'search: {
            for j in 0..n {
                if (i + j) % 3 == 0 {
                    continue;
                }
                let mut k = 0;
                while k < j {
                    p = p * 0.9 + x[k] * x[j];
                    k += 2;
                    if p > 1.2 {
                        break 'search p * x[j];
                    } else if p < -0.9 {
                        break;
                    }
                }
            }
            p.abs()
        };
        y[i] = found * found;
    }
});

kernel_agrees!(local_arrays_that_are_overwritten, noise(7, 11), |x, y, n| {
    for i in 0..n {
        let mut own = [0.5; 200];
        own[i] = x[i];
        for round in 0..i % 4 + 1 {
            for k in 1..n {
                own[k] = (own[k] * own[k - 1] + x[(k + round) % n]).tanh();
            }
        }
        y[i] = own[n - 1] * own[i];
    }
});

kernel_agrees!(rows_that_are_solved_in_place, noise(8, 36), |x, y, n| {
    for env in 0..n / 9 {
        let at = |row: usize, col: usize| env * 9 + row * 3 + col;
        let size = n / 12;
        for k in 0..size {
            x[at(k, k)] += 4.0;
        }
        for k in 0..size {
            for row in k + 1..size {
                let factor = x[at(row, k)] / x[at(k, k)];
                for col in k..size {
                    x[at(row, col)] -= factor * x[at(k, col)];
                }
                y[at(row, 0)] -= factor * y[at(k, 0)];
            }
        }
    }
});

kernel_agrees!(an_iteration_that_runs_until_it_converges, noise(9, 70), |x, y, n| {
    for env in 0..n / 2 {
        while y[2 * env].abs() + y[2 * env + 1].abs() > 0.01 {
            for k in 0..n / 35 {
                y[2 * env + k] *= 0.5 * x[2 * env + k] * (1.0 + y[2 * env + 1 - k]).cos();
                x[2 * env + k] += 0.1 * y[2 * env + k];
            }
        }
    }
});

kernel_agrees!(serial_code_in_place, noise(10, 9), |x, y, n| {
    #[serial]
    for i in 1..n {
        x[i] = x[i] * x[i - 1] + 0.5;
        y[i % 3] *= x[i];
    }
});

kernel_agrees!(scatters_gathers_and_sums, noise(11, 40), |x, y, n| {
    let mut total = 0.0;
    for i in 0..n {
        let cell = ((x[i] + 1.0) * 4.0) as usize;
        y[cell] += x[i] * x[(i * 7) % n];
        y[cell + 1] -= x[i].exp();
        total += x[i] * x[i];
    }
    let scale = total.sqrt().recip();
    for i in 0..n {
        x[i] *= scale * y[(i * 3) % 9];
    }
    for i in 0..n {
        y[(i * 7 + 3) % n] = x[i] * total;
    }
});

kernel_agrees!(minima_maxima_and_products, noise(12, 23), |x, y, n| {
    let (mut least, mut most, mut product) = (f64::INFINITY, 0.1, y[0]);
    for i in 0..n {
        least = least.min(x[i] * y[i]);
        if x[i] > most {
            most = x[i];
        }
        product *= 1.0 + 0.5 * x[i];
    }
    for i in 0..n {
        y[i % 4] = y[i % 4].max(x[i] * least);
    }
    for i in 0..n {
        y[4 + i % 3] *= x[i] + most;
        y[7] /= 2.0 + x[i];
    }
    y[8] = product;
});

kernel_agrees!(stores_and_extremes_that_need_an_order, noise(13, 9), |x, y, n| {
    let mut most = -1.0;
    for i in 0..n {
        if x[i] >= most {
            most = x[i];
        }
    }
    for _i in 0..n {
        y[0] = most * x[0];
    }
});

launches_agree!(a_list_that_atomics_append_to, noise(14, 30), |on, x, y| {
    #[kernel]
    fn subject(x: &Array<f64>, count: &mut Array<usize>, list: &mut Array<f64>, y: &mut Array<f64>) {
        for i in 0..x.len() {
            for j in i..x.len().min(i + 3) {
                if x[i] * x[j] > 0.2 {
                    list[atomic::add(&mut count[0], 1)] = x[i] * x[j];
                }
            }
        }
        for k in 0..count[0] {
            y[0] += list[k].sin();
        }
    }

    subject(on, x, &mut Array::zeros(x.device(), [1])?, &mut Array::zeros(x.device(), [90])?, y)
});

launches_agree!(indices_that_change_between_steps, noise(15, 12), |on, x, y| {
    #[kernel]
    fn choose(x: &Array<f64>, partner: &mut Array<usize>) {
        for i in 0..x.len() {
            partner[i] = (partner[i] + (x[i].abs() * 10.0) as usize) % x.len();
        }
    }

    #[kernel]
    fn pull(x: &Array<f64>, partner: &Array<usize>, y: &mut Array<f64>) {
        for i in 0..x.len() {
            y[i] = 0.5 * y[i] + x[i] * x[partner[i]];
        }
    }

    let mut partner = Array::zeros(x.device(), x.shape())?;
    for _ in 0..14 {
        choose(on, x, &mut partner)?;
        pull(on, x, &partner, y)?;
        std::mem::swap(x, y);
    }
    Ok(())
});

#[derive(Clone, Copy, KernelValue)]
enum Shape {
    Point,
    Ball { radius: f64, count: u8 },
    Cuboid(DVec3),
}

launches_agree!(structs_enums_and_closures, noise(16, 10), |on, x, y| {
    #[kernel]
    fn subject(x: &Array<f64>, shapes: &mut Array<Shape>, y: &mut Array<f64>) {
        for (i, shape) in shapes.iter_mut().enumerate() {
            *shape = match i % 3 {
                0 => Shape::Point,
                1 => Shape::Ball { radius: x[i], count: 2 },
                _ => Shape::Cuboid(DVec3::new(x[i], x[i - 1], 2.0)),
            };
        }
        for (size, shape) in y.iter_mut().zip(&*shapes) {
            let scale = x.iter().map(|own| own * own).filter(|&own| own < 0.5).sum::<f64>();
            let volume = |shape: Shape| match shape {
                Shape::Point => None,
                Shape::Ball { radius, count } => Some(radius.powi(3) * count as f64),
                Shape::Cuboid(sides) => Some(sides.element_product() * scale),
            };
            *size = volume(*shape).unwrap_or(scale);
        }
    }

    let layout = quadrille::Layout::row_major().planar();
    subject(on, x, &mut Array::zeros_with_layout(x.device(), x.shape(), layout)?, y)
});

#[kernel]
fn norm(x: &Array<f64>) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += x[i] * x[i];
    }
    sum.sqrt()
}

kernel_agrees!(repeats_and_called_kernels, noise(17, 13), |x, y, n| {
    #[repeat]
    for round in 0..n / 3 {
        for i in 1..n - 1 {
            y[i] = 0.5 * (x[i - 1] * x[i + 1] + y[i]) + 0.01 * round as f64;
        }
        let size = norm(y);
        for i in 0..n {
            x[i] += y[i] / size;
        }
    }
    while norm(x) > 0.3 {
        for i in 0..n {
            x[i] *= 0.4 + 0.1 * y[i];
        }
    }
    #[repeat]
    for _ in 0..20 {
        if y[1].abs() > 1.5 {
            break;
        }
        #[repeat]
        for _ in 0..2 {
            for i in 0..n {
                y[i] = y[i] * 1.5 + x[i] * x[i] + 0.1;
            }
        }
    }
});

launches_agree!(an_array_that_has_a_row_for_each_step, noise(18, 6), |on, x, y| {
    #[kernel]
    fn subject(x: &Array<f64>, history: &mut Array<DVec2, 2>, y: &mut Array<f64>) {
        let [rows, n] = history.shape();
        for i in 0..n {
            history[[0, i]] = DVec2::new(x[i], y[i]);
        }
        #[repeat]
        for t in 0..rows - 1 {
            for i in 0..n {
                let own = history[[t, i]];
                history[[t + 1, i]] = own + 0.3 * own.yx() * history[[t / 2, (i + 1) % n]];
                history[[t + 1, i]].x *= history[[t + 1, i]].y.cos();
            }
        }
        for i in 0..n {
            y[i] += history[[rows - 1, i]].x;
        }
    }

    use quadrille::Layout;
    for layout in [Layout::row_major(), Layout::column_major().planar()] {
        subject(on, x, &mut Array::zeros_with_layout(x.device(), [9, x.len()], layout)?, y)?;
    }
    Ok(())
});

launches_agree!(copies_and_writes_from_the_host, noise(19, 8), |on, x, y| {
    #[kernel]
    fn mix(x: &mut Array<f64>, y: &Array<f64>) {
        for i in 0..x.len() {
            x[i] = (x[i] + 0.3) * (y[i] + 1.0);
        }
    }

    for _ in 0..5 {
        let mut earlier = x.try_clone()?;
        mix(on, x, y)?;
        x.write_row(2, &[0.25])?;
        earlier.fill_range(5..7, 0.5)?;
        mix(on, &mut earlier, x)?;
        y.fill(0.0)?;
        mix(on, y, &earlier.reshape([2, 4])?.into_shape([8])?)?;
        earlier.copy_from(y)?;
        mix(on, y, &earlier)?;
    }
    Ok(())
});
