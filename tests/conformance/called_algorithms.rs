//! The algorithms as kernels call them, against std's iterators.

use quadrille::algorithms::{self, HashGrid, RadixSort, Scan, Select};
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{AccessClass, Error, Layout};

use crate::harness::{array, assert_says};

/// Returns enough numbers for several blocks.
fn numbers(device: &Device) -> Vec<u32> {
    let mut rng = Rng::new(3, 0);
    (0..if device.to_string() == "cpu" { 20_000 } else { 2_100 }).map(|_| rng.next_u32() >> 12).collect()
}

#[kernel]
fn extremes(x: &mut Array<i32, 2>, copy: &mut Array<i32, 2>, result: &mut Array<i32>) -> [i32; 3] {
    algorithms::fill(x.row_mut(1), -4);
    algorithms::copy(x, copy); // copy
    algorithms::sum(copy, result);
    let sum = result[0];
    algorithms::min(copy, result);
    let least = result[0];
    algorithms::max(copy, result);
    [sum, least, result[0]]
}

#[derive(KernelArgs)]
struct Pipeline {
    select: Select,
    scan: Scan<u32>,
    sort: RadixSort<u32, u32>,
    flags: Array<bool>,
    keys: Array<u32>,
    places: Array<u32>,
    count: Array<usize>,
}

impl Pipeline {
    /// Sorts the odd numbers, whose count only the device knows, with the place that each had among them.
    #[kernel]
    fn sort_odd(&mut self, numbers: &Array<u32>, bits: u32) {
        for i in 0..numbers.len() {
            self.flags[i] = numbers[i] % 2 == 1;
        }
        self.select.flagged(numbers, &self.flags, &mut self.keys, &mut self.count);
        algorithms::fill(&mut self.places, 1);
        self.scan.exclusive_in_place(&mut self.places);
        let count = self.count[0];
        self.sort.sort_by_low_bits(self.keys.slice_mut(0..count), self.places.slice_mut(0..count), bits);
    }
}

#[kernel]
fn sorted_sums(sort: &mut RadixSort<f32>, scan: &mut Scan<f32>, x: &mut Array<f32>, sums: &mut Array<f32>) {
    sort.sort(x);
    scan.inclusive(x, sums);
}

#[kernel]
fn spread(grid: &mut HashGrid, points: &mut Array<Vec3>, counts: &mut Array<u32>, steps: u32) {
    for _ in 0..steps {
        grid.build(points, 2.5);
        for i in 0..points.len() {
            let mut count = 0;
            grid.for_each_within(points[i], 2.5, |_, _| count += 1);
            counts[i] = 10 * counts[i] + count;
            points[i] *= 2.0;
        }
    }
}

cases! {
    fn kernels_fill_copy_and_reduce(device) {
        let mut x = Array::from_slice_with_layout(device, [2, 3], Layout::column_major(), &[1, 9, 3, 0, 0, 0])?;
        let (mut copy, mut result) = (Array::zeros(device, [2, 3])?, array(device, &[0]));
        assert_eq!(extremes(device, &mut x, &mut copy, &mut result)?, [1, -4, 9]);
        assert_eq!(copy.to_vec()?, [1, 9, 3, -4, -4, -4]);
        let outcome = extremes(device, &mut x, &mut Array::zeros(device, [3, 2])?, &mut result).map(drop);
        let error = assert_says(outcome, &["`from` has [2, 3] and `to` has [3, 2]", "@copy"]);
        assert!(matches!(error, Error::Fault { .. }));
    }

    fn kernels_select_scan_and_sort_with_no_wait(device) {
        let numbers = numbers(device);
        let len = numbers.len();
        let mut pipeline = Pipeline {
            select: Select::new(device)?,
            scan: Scan::new(device)?,
            sort: RadixSort::new(device, len)?,
            flags: Array::zeros(device, [len])?,
            keys: Array::zeros(device, [len])?,
            places: Array::zeros(device, [len])?,
            count: Array::zeros(device, [1])?,
        };
        for bits in [20, 9] {
            let guard = quadrille::forbid_waits();
            pipeline.sort_odd(device, &array(device, &numbers), bits)?;
            drop(guard);
            let odd = numbers.iter().copied().filter(|number| number % 2 == 1);
            let mut pairs: Vec<(u32, u32)> = odd.zip(0..).collect();
            pairs.sort_by_key(|pair| pair.0 % (1 << bits));
            let found = (pipeline.keys.read_range(..pairs.len())?, pipeline.places.read_range(..pairs.len())?);
            assert_eq!(found, pairs.into_iter().unzip());
        }
    }

    fn kernels_sort_and_scan_floats(device) {
        let (mut sort, mut scan) = (RadixSort::new(device, 3)?, Scan::new(device)?);
        let mut sums = array(device, &[0.0; 3]);
        sorted_sums(device, &mut sort, &mut scan, &mut array(device, &[2.5, -1.0, 0.25]), &mut sums)?;
        assert_eq!(sums.to_vec()?, [-1.0, -0.75, 1.75]);
        let outcome = run!(device, sorted_sums(&mut sort, &mut scan, &mut array(device, &[0.0; 4]), &mut sums));
        assert_says(outcome, &["4 `keys`", "a capacity of 3"]);
    }

    fn a_kernel_builds_a_hash_grid_in_each_step(device) {
        let mut points = Array::from_fn(device, [4], |[i]| Vec3::new(0.0, i as f32, 0.0))?;
        let mut counts = array(device, &[0; 4]);
        let guard = quadrille::forbid_waits();
        spread(device, &mut HashGrid::new(device, 4)?, &mut points, &mut counts, 3)?;
        drop(guard);
        assert_eq!(counts.to_vec()?, [321, 431, 431, 321]);
    }
}

#[test]
fn a_called_algorithm_needs_no_check_of_races() -> quadrille::Result<()> {
    let (cpu, plan) = (&Device::open("cpu")?, Plan::new("cpu")?);
    let floats = || array(cpu, &[0.0]);
    sorted_sums(&plan, &mut RadixSort::new(cpu, 1)?, &mut Scan::new(cpu)?, &mut floats(), &mut floats())?;
    let classes: Vec<_> = plan.loops().into_iter().flat_map(|each| each.classes).collect();
    assert!(!classes.is_empty() && classes.iter().all(|report| report.class != AccessClass::Checked), "{plan}");
    Ok(())
}
