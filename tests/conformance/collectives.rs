//! What the threads of a block, and of a subgroup, compute together.

use quadrille::prelude::*;
use quadrille::{Error, Result};

use crate::harness::{array, assert_says};

/// A value with scalars of each width. Its floats are small integers, so any order of sums is exact.
type Mixed = (i8, [f32; 2], u64, f64);

#[func]
fn mixed(x: i32) -> Mixed {
    (x as i8, [x as f32, (x % 7) as f32], (x as u64).wrapping_mul(0x1_0000_0001), -x as f64)
}

fn mixed_sum(xs: &[i32]) -> Mixed {
    let add = |(a, [b, c], d, e): Mixed, (v, [w, x], y, z): Mixed| {
        (a.wrapping_add(v), [b + w, c + x], d.wrapping_add(y), e + z)
    };
    xs.iter().map(|&x| mixed(x)).fold((0, [0.0; 2], 0, 0.0), add)
}

/// Every fifth is a NaN, which `min` and `max` ignore.
#[func]
fn with_gaps(x: i32) -> f32 {
    if x % 5 == 0 { f32::NAN } else { x as f32 }
}

fn inputs(len: usize) -> Vec<i32> {
    (0..len as i32).map(|k| (k * 37 + 11) % 401 - 200).collect()
}

/// The least and the greatest, with any NaN as `None`.
fn extremes(xs: &[i32]) -> ((i32, bool), (Option<i32>, u16)) {
    let each = || xs.iter().copied();
    let greatest = (each().filter(|x| x % 5 != 0).max(), each().map(|x| x as u16).max().unwrap());
    ((each().min().unwrap(), each().all(|x| x > -190)), greatest)
}

type Extremes = ((i32, bool), (f32, u16));

fn comparable((least, (float, short)): Extremes) -> ((i32, bool), (Option<i32>, u16)) {
    (least, ((!float.is_nan()).then_some(float as i32), short))
}

#[kernel]
fn in_blocks(x: &Array<i32>, out: &mut Array<(Mixed, Extremes, (i32, f64), f32)>, #[comptime] dim: usize) {
    #[block_dim(dim)]
    for k in 0..x.len() {
        let own = x[k];
        let extremes = (block::min((own, own > -190)), block::max((with_gaps(own), own as u16)));
        out[k] = (block::sum(mixed(own)), extremes, block::scan((own, own as f64)), block::exclusive_scan(own as f32));
    }
}

fn check_blocks(device: &Device, dim: usize, len: usize) -> Result<()> {
    let (x, mut out) = (inputs(len), Array::zeros(device, [len])?);
    in_blocks(device, &array(device, &x), &mut out, dim)?;
    for (block, found) in x.chunks(dim).zip(out.to_vec()?.chunks(dim)) {
        let (sum, extremes, mut before) = (mixed_sum(block), extremes(block), 0);
        for (&own, &(found_sum, found_extremes, scan, exclusive)) in block.iter().zip(found) {
            assert_eq!((found_sum, comparable(found_extremes)), (sum, extremes), "in blocks of {dim}");
            assert_eq!(
                (scan, exclusive.to_bits()),
                ((before + own, f64::from(before + own)), (before as f32).to_bits())
            );
            before += own;
        }
    }
    Ok(())
}

type Shuffled = (Mixed, bool, i32, i32, i32);
type Combined = ((i32, f64), Extremes, u64, [bool; 2]);

#[kernel]
fn in_subgroups(x: &Array<i32>, by: usize, out: &mut Array<([usize; 2], Shuffled, Combined)>, #[comptime] dim: usize) {
    #[block_dim(dim)]
    for k in 0..x.len() {
        let own = x[k];
        let (whole, even) =
            subgroup::shuffle((mixed(own), own % 2 == 0), (own + 200) as usize % (subgroup::size() + 1));
        let (down, across) = (subgroup::shuffle_down(own, by), subgroup::shuffle_xor(own, by));
        let extremes = (subgroup::min((own, own > -190)), subgroup::max((with_gaps(own), own as u16)));
        let (sum, votes) = (subgroup::sum((own, own as f64)), subgroup::ballot(own % 3 != 1));
        out[k] = (
            [subgroup::size(), subgroup::lane()],
            (whole, even, down, across, subgroup::broadcast(own, 2)),
            (sum, extremes, votes, [subgroup::any(own > 190), subgroup::all(own < 180)]),
        );
    }
}

fn check_subgroups(device: &Device, dim: usize, len: usize) -> Result<()> {
    let (x, mut out, size) = (inputs(len), Array::zeros(device, [len])?, device.limits().subgroup_size);
    for by in [0, 3, size - 1, size, usize::MAX] {
        in_subgroups(device, &array(device, &x), by, &mut out, dim)?;
        let mut found = out.to_vec()?.into_iter();
        for group in x.chunks(dim).flat_map(|block| block.chunks(size)) {
            let sum: i32 = group.iter().sum();
            let votes = group.iter().rfold(0, |votes, x| votes << 1 | u64::from(x % 3 != 1));
            let decided = [group.iter().any(|&x| x > 190), group.iter().all(|&x| x < 180)];
            for (lane, &own) in group.iter().enumerate() {
                let (place, (whole, even, down, across, third), combined) = found.next().unwrap();
                assert_eq!(place, [size, lane]);
                assert_eq!((combined.0, combined.2, combined.3), ((sum, sum.into()), votes, decided));
                assert_eq!(comparable(combined.1), extremes(group));
                let of = |source: usize| if source < size { group.get(source).copied() } else { Some(own) };
                let given = of((own + 200) as usize % (size + 1));
                assert_eq!((whole, even), given.map_or(Default::default(), |x| (mixed(x), x % 2 == 0)));
                for (source, found) in [(lane.saturating_add(by), down), (lane ^ by, across), (2, third)] {
                    assert_eq!(found, of(source).unwrap_or(0), "lane {lane} reads {source}, in blocks of {dim}");
                }
            }
        }
    }
    Ok(())
}

/// Halves every value until the block's greatest is small, counts the subgroup's lanes, and passes
/// an array that is too long to take apart.
#[kernel]
fn steered(x: &Array<u32, 2>, out: &mut Array<[u32; 4], 2>, total: &mut Array<u32>) {
    let mut all_rounds = 0;
    #[block_dim(subgroup::size())]
    for [env, t] in ndrange([x.shape()[0], subgroup::size()]) {
        let (mut own, mut rounds, mut long) = (x[[env, t]], 0, [1; 70]);
        while block::max(own) > 3 {
            own /= 2;
            rounds += 1;
        }
        long[t] = own + 5;
        let (sums, moved) = (block::sum(long), subgroup::shuffle_xor(long, 1));
        out[[env, t]] = [rounds, subgroup::ballot(true).count_ones(), sums[t], moved[t ^ 1]];
        all_rounds += rounds;
    }
    total[0] = all_rounds;
}

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Body {
    mass: f32,
    contacts: u16,
}

#[kernel]
fn of_records(out: &mut Array<(Body, Option<Body>)>) {
    #[block_dim(4)]
    for t in 0..4 {
        let own = Body { mass: t as f32, contacts: 2 };
        out[t] = (block::sum(own), subgroup::shuffle_xor(if t == 1 { Some(own) } else { None }, 3));
    }
}

/// A thread that took a zero from a neighbour that has faulted would never finish.
#[kernel]
fn after_a_fault(x: &Array<u64>, from: &Array<usize>, out: &mut Array<u64>, #[comptime] in_block: bool) {
    #[block_dim(70)]
    for k in 0..from.len() {
        let own = x[from[k]]; // faulty load
        let mut left = if in_block { block::min(own) } else { subgroup::shuffle_xor(own, 1) };
        while left != 1 {
            left /= 2;
        }
        out[k] = subgroup::sum(left).min(1);
    }
}

#[kernel]
fn butterfly(x: &Array<f32>, total: &mut Array<f32>) {
    #[block_dim(32)]
    for k in 0..x.len() {
        let mut sum = x[k];
        #[unroll]
        for level in (0..subgroup::size().ilog2()).rev() {
            sum += subgroup::shuffle_xor(sum, 1 << level);
        }
        if subgroup::lane() == 0 {
            total[0] += sum;
        }
    }
}

#[kernel]
fn running_weights(x: &Array<f32>, out: &mut Array<[f32; 3]>, #[comptime] dim: usize) {
    #[block_dim(dim)]
    for k in 0..x.len() {
        out[k] = [block::exclusive_scan(x[k]), block::scan(x[k]), block::sum(0.1)];
    }
}

cases! {
    fn a_missing_thread_adds_nothing_to_a_butterfly(device) {
        let mut total = Array::zeros(device, [1])?;
        run!(device, butterfly(&array(device, &[1.0; 37]), &mut total))?;
        assert_eq!(total.to_vec()?, [37.0]);
    }

    fn a_scan_of_weights_never_falls_and_a_sum_is_accurate(device) {
        let mut random = fastrand::Rng::with_seed(1);
        let weights: Vec<f32> = (0..1700).map(|_| if random.bool() { random.f32().powi(9) } else { 0.0 }).collect();
        for dim in [96, 1024] {
            let mut out = Array::zeros(device, [weights.len()])?;
            run!(device, running_weights(&array(device, &weights), &mut out, dim))?;
            for (block, weights) in out.to_vec()?.chunks(dim).zip(weights.chunks(dim)) {
                let mut before = 0.0;
                for (&[exclusive, inclusive, sum], &weight) in block.iter().zip(weights) {
                    assert!(exclusive == before && inclusive >= before && (weight > 0.0 || inclusive == before));
                    assert!((sum / (0.1 * block.len() as f32) - 1.0).abs() < 4e-7, "{sum} from {}", block.len());
                    before = inclusive;
                }
            }
        }
    }

    fn block_collectives_at_any_size(device) {
        for (dim, len) in [(1, 3), (100, 737), (1024, 1100)] {
            check_blocks(device, dim, len)?;
        }
    }

    fn subgroup_collectives_at_any_size(device) {
        for (dim, len) in [(1, 3), (128, 129), (101, 290)] {
            check_subgroups(device, dim, len)?;
        }
    }

    fn a_blocks_result_is_uniform(device) {
        let size = device.limits().subgroup_size;
        let x = Array::from_fn(device, [19, size], |[env, t]| (if t == env % size { 3 } else { 1 }) << env)?;
        let (mut out, mut total) = (Array::zeros(device, [19, size])?, Array::zeros(device, [1])?);
        run!(device, steered(&x, &mut out, &mut total))?;
        let expected = ndrange([19, size]).map(|[env, t]| {
            let own = |t| if t == env % size { 3 } else { 1 };
            [env as u32, size as u32, size as u32 + 4 + own(t), own(t ^ 1) + 5]
        });
        assert_eq!(out.to_vec()?, expected.collect::<Vec<_>>());
        assert_eq!(total.to_vec()?, [171 * size as u32]);
    }

    fn structs_add_and_enums_move(device) {
        let mut out = Array::zeros(device, [4])?;
        run!(device, of_records(&mut out))?;
        let moved = [None, None, Some(Body { mass: 1.0, contacts: 2 }), None];
        assert_eq!(out.to_vec()?, moved.map(|moved| (Body { mass: 6.0, contacts: 8 }, moved)));
    }

    fn a_fault_holds_up_no_collective(device) {
        let (x, mut out) = (array(device, &[4]), Array::zeros(device, [210])?);
        for in_block in [false, true] {
            let from = Array::from_fn(device, [210], |[k]| usize::from(k == 75) * 9)?;
            assert_says(run!(device, after_a_fault(&x, &from, &mut out, in_block)), &["`x`", "9", "@faulty load"]);
            after_a_fault(device, &x, &Array::zeros(device, [210])?, &mut out, in_block)?;
            assert_eq!(out.to_vec()?, [1; 210]);
        }
    }
}

#[test]
fn every_subgroup_width_agrees() -> Result<()> {
    for spec in ["cpu,lanes=8", "check:gfx942"] {
        let device = Device::open(spec)?;
        check_blocks(&device, 37, 100)?;
        check_subgroups(&device, 101, 290)?;
    }
    Ok(())
}

#[kernel]
fn with_scratch(x: &mut Array<f32>) {
    #[block_dim(256)]
    for k in 0..x.len() {
        let first = block::broadcast(x[k]);
        x[k] = block::sum(first) + block::sum(x[k]) + block::scan(x[k]);
    }
}

#[test]
fn block_collectives_share_one_scratch() -> Result<()> {
    let device = Device::open("cpu,shared=63")?;
    let item = "`scratch for block::broadcast, block::sum, block::scan`: [8] of u64, 64 bytes";
    let error = assert_says(with_scratch(&device, &mut Array::zeros(&device, [1])?), &[item]);
    assert!(matches!(error, Error::SharedMemoryExceeded { requested: 64, .. }));
    Ok(())
}

#[test]
fn subgroups_need_no_shared_memory_and_no_barrier() -> Result<()> {
    let device = Device::open("cpu")?;
    let (x, mut out) = (array(&device, &[0]), Array::zeros(&device, [1])?);
    for (target, shuffle, barrier) in [("sm_86", "shfl.sync", "bar"), ("gfx942", "ds_bpermute", "s_barrier")] {
        let plan = Plan::new(target)?;
        in_subgroups(&plan, &x, 1, &mut out, 100)?;
        let report = &plan.loops()[0];
        let uses = |instruction| report.assembly.lines().any(|line| line.trim_start().starts_with(instruction));
        assert!(report.shared_bytes == 0 && uses(shuffle) && !uses(barrier), "{}", report.assembly);
    }
    Ok(())
}
