//! Several iterations may store one element that the loop never reads. It then holds one whole value of theirs.

use quadrille::prelude::*;

use crate::harness::{array, is_check};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Body {
    position: Vec3,
    number: u32,
}

cases! {
    fn a_permutation_and_a_flag_need_no_annotation(device) {
        #[kernel]
        fn permute(order: &Array<usize>, out: &mut Array<Vec2>, flag: &mut Array<bool>) {
            for k in 0..order.len() {
                out[order[k]] = vec2(k as f32, 1.0);
                flag[0] = true;
            }
        }

        let mut out = Array::zeros(device, [3])?;
        let mut flag = array(device, &[false]);
        for (order, expected) in [([2, 0, 1], [1.0, 2.0, 0.0]), ([1, 2, 0], [2.0, 0.0, 1.0])] {
            permute(device, &array(device, &order), &mut out, &mut flag)?;
            assert_eq!(out.to_vec()?, expected.map(|k| vec2(k, 1.0)));
        }
        assert_eq!(flag.to_vec()?, [true]);
    }

    fn stores_of_one_element_never_mix(device) {
        #[kernel]
        fn overwrite(n: usize, bodies: &mut Array<Body>, rows: &mut Array<[u32; 80]>, pairs: &mut Array<(u32, u32)>) {
            for i in 0..n {
                let (at, number) = (i % bodies.len(), i as u32 + 1);
                if i % 3 == 0 {
                    bodies[at] = Body { position: Vec3::splat(number as f32), number };
                } else {
                    bodies[at].position = Vec3::splat(number as f32);
                }
                rows[at] = [number; 80];
                pairs[at].0 = number;
                pairs[at].1 = number;
                if i % 2 == 0 {
                    pairs[at] = (0, 0);
                }
            }
        }

        let n = if is_check(device) { 60 } else { 20_000 };
        let mut bodies = Array::zeros(device, [4])?;
        let mut rows = Array::zeros(device, [4])?;
        let mut pairs = Array::zeros(device, [4])?;
        for _ in 0..3 {
            overwrite(device, n, &mut bodies, &mut rows, &mut pairs)?;
            for (at, ((body, row), pair)) in bodies.to_vec()?.into_iter().zip(rows.to_vec()?).zip(pairs.to_vec()?).enumerate() {
                let is_own = |number: u32| number > 0 && (number as usize - 1) % 4 == at;
                assert!(body.position == Vec3::splat(body.position.x) && is_own(body.position.x as u32), "{body:?}");
                assert!(is_own(body.number) && (body.position.x as u32 % 3 != 1 || body.position.x as u32 == body.number));
                assert!(row == [row[0]; 80] && is_own(row[0]), "{row:?}");
                assert!(pair.0 == pair.1 && if at % 2 == 0 { pair.0 == 0 } else { is_own(pair.0) }, "{pair:?}");
            }
        }
    }

    fn stores_of_different_parts_all_take_effect(device) {
        #[kernel]
        fn fill(keys: &Array<usize>, bodies: &mut Array<Body>) {
            for i in 0..keys.len() {
                if i % 2 == 0 {
                    bodies[keys[i]].position = Vec3::ONE;
                } else {
                    bodies[keys[i]].number = 7;
                }
            }
        }

        let mut bodies = Array::zeros(device, [1])?;
        fill(device, &array(device, &[0; 4]), &mut bodies)?;
        assert_eq!(bodies.to_vec()?, [Body { position: Vec3::ONE, number: 7 }]);
    }

    fn a_barrier_orders_the_stores_of_a_block(device) {
        #[kernel]
        fn take_turns(keys: &Array<usize>, out: &mut Array<Vec2>) {
            #[block_dim(4)]
            for [b, thread] in ndrange([keys.len(), 4]) {
                for turn in 0..4 {
                    if thread == turn {
                        out[keys[b]] = Vec2::splat(turn as f32);
                    }
                    block::sync();
                }
            }
        }

        let mut out = Array::zeros(device, [2])?;
        take_turns(device, &array(device, &[1, 0, 1]), &mut out)?;
        assert_eq!(out.to_vec()?, [Vec2::splat(3.0); 2]);
    }
}
