//! The kinds of wrong gradient that users of other tools have reported. The bounds of the loops are run-time values.

use quadrille::prelude::*;
use quadrille::{Result, Tape};

use crate::harness::array;

/// Returns the gradient of the loss that `launches` leaves, with respect to an array of `inputs`.
fn gradient<T: KernelValue>(
    device: &Device,
    inputs: &[T],
    launches: impl Fn(&Tape, &mut Array<T>, &mut Array<f32>) -> Result<()>,
) -> Result<Vec<T>> {
    let mut x = array(device, inputs);
    let mut loss = Array::zeros(device, [1])?;
    let tape = Tape::new(device)?;
    tape.watch(&x)?;
    launches(&tape, &mut x, &mut loss)?;
    tape.backward(&loss)?.of(&x)?.to_vec()
}

#[kernel]
fn square(x: &Array<f32>, loss: &mut Array<f32>) {
    for i in 0..x.len() {
        loss[0] += x[i] * x[i];
    }
}

cases! {
    fn a_sum_that_is_used_after_its_loop(device) {
        #[kernel]
        fn subject(x: &Array<f32>, loss: &mut Array<f32>) {
            for i in 0..loss.len() {
                let mut s = 1.0;
                for j in 0..x.len() {
                    s += x[j];
                }
                loss[i] = s * s;
            }
        }

        assert_eq!(gradient(device, &[1.0, 2.0, 3.0], |on, x, loss| subject(on, x, loss))?, [14.0; 3]);
    }

    fn a_product_in_nested_loops(device) {
        #[kernel]
        fn subject(x: &Array<f32>, loss: &mut Array<f32>) {
            for e in 0..loss.len() {
                let mut p = 1.0;
                for i in 0..loss.len() {
                    p *= x[i];
                    for j in 1..x.len() {
                        p *= x[j];
                    }
                }
                loss[e] = p;
            }
        }

        #[kernel]
        fn as_reduction(x: &Array<f32>, loss: &mut Array<f32>) {
            let mut p = 1.0;
            for i in 0..loss.len() {
                p *= x[i];
                for j in 1..x.len() {
                    p *= x[j];
                }
            }
            loss[0] = p;
        }

        assert_eq!(gradient(device, &[2.0, 3.0, 5.0], |on, x, loss| subject(on, x, loss))?, [15.0, 10.0, 6.0]);
        assert_eq!(gradient(device, &[2.0, 3.0, 5.0], |on, x, loss| as_reduction(on, x, loss))?, [15.0, 10.0, 6.0]);
        assert_eq!(gradient(device, &[2.0, 0.0, 5.0], |on, x, loss| as_reduction(on, x, loss))?, [0.0, 10.0, 0.0]);
    }

    fn a_maximum_with_continue(device) {
        #[kernel]
        fn subject(x: &Array<f32>, c: &Array<f32>, loss: &mut Array<f32>) {
            for i in 0..x.len() {
                let mut most = f32::NEG_INFINITY;
                for j in 0..c.len() {
                    if c[j] == 0.0 {
                        continue;
                    }
                    most = most.max(x[i] * c[j]);
                }
                loss[0] += most;
            }
        }

        let c = array(device, &[2.0, 0.0, -3.0]);
        assert_eq!(gradient(device, &[1.0, -1.0], |on, x, loss| subject(on, x, &c, loss))?, [2.0, -3.0]);
    }

    fn an_input_that_the_host_overwrites(device) {
        let found = gradient(device, &[3.0], |on, x, loss| square(on, x, loss).and_then(|()| x.copy_from_slice(&[10.0])));
        assert_eq!(found?, [6.0]);
    }

    fn an_element_that_is_overwritten(device) {
        #[kernel]
        fn subject(x: &mut Array<f32>, loss: &mut Array<f32>) {
            x[0] *= x[1];
            loss[0] = x[0];
        }

        assert_eq!(gradient(device, &[2.0, 3.0], |on, x, loss| subject(on, x, loss))?, [3.0, 2.0]);
    }

    fn a_vector_that_is_overwritten(device) {
        #[kernel]
        fn subject(x: &Array<f32>, rounds: usize, loss: &mut Array<f32>) {
            for i in 0..x.len() {
                let mut v = vec2(x[i], 1.0);
                for _ in 0..rounds {
                    v = vec2(v.x * v.y, v.x + v.y);
                }
                loss[i] = v.x + v.y;
            }
        }

        assert_eq!(gradient(device, &[2.0], |on, x, loss| subject(on, x, 2, loss))?, [7.0]);
    }

    fn a_long_while(device) {
        #[kernel]
        fn subject(x: &Array<f32>, rounds: usize, loss: &mut Array<f32>) {
            let mut p = 1.0;
            let mut k = 0;
            while k < rounds {
                p *= x[0];
                k += 1;
            }
            loss[0] = p;
        }

        assert_eq!(gradient(device, &[-1.0], |on, x, loss| subject(on, x, 100_001, loss))?, [100_001.0]);
    }

    fn a_sum_over_a_block(device) {
        #[kernel]
        fn subject(a: &Array<f32>, b: &Array<f32>, loss: &mut Array<f32>) {
            #[block_dim(4)]
            for t in 0..a.len() {
                let sum = block::sum(a[t] * b[t]);
                if t == 0 {
                    loss[0] = sum;
                }
            }
        }

        let b = array(device, &[4.0, 3.0, 2.0, 1.0]);
        assert_eq!(gradient(device, &[1.0, 2.0, 3.0, 4.0], |on, a, loss| subject(on, a, &b, loss))?, b.to_vec()?);
    }

    fn a_branch_that_is_not_taken(device) {
        #[kernel]
        fn subject(x: &Array<f32>, loss: &mut Array<f32>) {
            for i in 0..x.len() {
                let r = x[i].sqrt();
                loss[i] = if x[i] < 1.0 { x[i] } else { r };
            }
        }

        assert_eq!(gradient(device, &[0.0], |on, x, loss| subject(on, x, loss))?, [1.0]);
        assert_eq!(gradient(device, &[-4.0], |on, x, loss| subject(on, x, loss))?, [1.0]);
    }

    fn the_square_of_a_zero_length(device) {
        #[kernel]
        fn subject(v: &Array<Vec2>, loss: &mut Array<f32>) {
            loss[0] = v[0].length() * v[0].length() + v[0].normalize_or_zero().x;
        }

        assert_eq!(gradient(device, &[Vec2::ZERO], |on, v, loss| subject(on, v, loss))?, [Vec2::ZERO]);
    }

    fn the_rotation_of_the_identity(device) {
        #[kernel]
        fn subject<const N: usize>(f: &Array<Matrix<f32, N, N>>, loss: &mut Array<f32>) {
            loss[0] = f[0].polar().0[[1, 0]];
        }

        let plane = gradient(device, &[Mat2::IDENTITY], |on, f, loss| subject(on, f, loss))?;
        assert_eq!(plane[0].to_rows(), [[0.0, -0.5], [0.5, 0.0]]);
        let space = gradient(device, &[Mat3::IDENTITY], |on, f, loss| subject(on, f, loss))?;
        assert_eq!(space[0].to_rows(), [[0.0, -0.5, 0.0], [0.5, 0.0, 0.0], [0.0; 3]]);
    }
}
