//! Updates of floats give the same bits in every run: on the CPU by default, and anywhere with `deterministic=on`.

use quadrille::prelude::*;
use quadrille::{Plan, Result};

use crate::devices::SPECS;
use crate::harness::{array, assert_each_on, assert_says, on_devices_with};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Node {
    visits: u32,
    momentum: Vec2,
    energy: f64,
}

#[kernel]
fn deposit(terms: &Array<(usize, f32)>, nodes: &mut Array<Node>) {
    for i in 0..terms.len() {
        let (at, term) = terms[i];
        nodes[at].visits += 1;
        nodes[at].momentum -= vec2(term, 0.1);
        nodes[at].energy += f64::from(term) / 3.0;
    }
}

/// Reads one element of the array that it accumulates into, so that its updates cannot be put off.
#[kernel]
fn scale_and_deposit(terms: &Array<(usize, f32)>, sums: &mut Array<f32>) {
    for i in 0..terms.len() {
        sums[1 + terms[i].0] += terms[i].1 * sums[0]; // scaled
    }
}

/// Makes far more updates in an iteration than the compiler expects.
#[kernel]
fn deposit_rows(terms: &Array<(usize, f32)>, rows: usize, sums: &mut Array<f32>) {
    for row in 0..rows {
        for k in 0..terms.len() {
            sums[terms[k].0] += terms[k].1 * row as f32;
        }
    }
}

/// Returns terms of many sizes, for the first few elements.
fn terms(count: usize) -> Vec<(usize, f32)> {
    (0..count)
        .map(|k| (k * k % 1009 % 23, ((k * 7919 % 2003) as f32 - 1001.5) * 1.7f32.powi(k as i32 % 19 - 9)))
        .collect()
}

/// Returns the first elements that each of the kernels leaves in an array of `len`.
fn results(device: &Device, terms: &[(usize, f32)], len: usize) -> Result<String> {
    let given = array(device, terms);
    let mut nodes = Array::zeros(device, [len])?;
    let mut rows = Array::zeros(device, [len])?;
    deposit(device, &given, &mut nodes)?;
    deposit_rows(device, &array(device, &terms[..terms.len() / 20]), 100, &mut rows)?;
    Ok(format!("{:?}", (&nodes.to_vec()?[..23], &rows.to_vec()?[..23])))
}

fn cpus() -> impl Iterator<Item = &'static String> {
    SPECS.iter().filter(|spec| spec.starts_with("cpu") && !spec.contains("threads="))
}

#[test]
fn a_scatter_repeats_on_the_cpu() -> Result<()> {
    let terms = terms(60_000);
    for spec in cpus() {
        let open = |options: &str| Device::open(&format!("{spec},{options}"));
        let alone = results(&open("threads=1")?, &terms, 23)?;
        let device = open("threads=3")?;
        // The first array is cheap to copy, and the second is not.
        let [small, large] = [23, 400_000].map(|len| results(&device, &terms, len));
        let small = small?;
        assert!(small != alone && large? == alone, "on {spec}");
        let scaled = |device: &Device| {
            let mut sums = Array::full(device, [24], 0.3)?;
            scale_and_deposit(device, &array(device, &terms), &mut sums).and_then(|()| sums.to_vec())
        };
        let exact = open("threads=4,deterministic=on")?;
        for _ in 0..4 {
            assert_eq!(results(&device, &terms, 23)?, small, "on {spec}");
            assert_eq!(results(&exact, &terms, 23)?, alone, "on {spec}");
            assert_eq!(scaled(&device)?, scaled(&exact)?, "on {spec}");
        }
    }
    Ok(())
}

#[test]
fn a_fault_ends_a_loop_whose_threads_take_turns() -> Result<()> {
    for spec in cpus() {
        let device = Device::open(&format!("{spec},threads=3,deterministic=on"))?;
        for at in [0, 30_000, 59_999] {
            let mut terms = terms(60_000);
            terms[at].0 = 23;
            assert_says(deposit(&device, &array(&device, &terms), &mut Array::zeros(&device, [23])?), &["index [23]"]);
        }
    }
    Ok(())
}

#[kernel]
fn add_up<T: Float>(terms: &Array<(usize, T)>, sums: &mut Array<T, 2>) {
    for i in 0..terms.len() {
        sums[[terms[i].0 / 2, terms[i].0 % 2]] += terms[i].1;
    }
}

fn added<T: Float + KernelValue>(device: &Device, start: T, terms: &[(usize, T)]) -> Result<Vec<T>> {
    let mut sums = Array::full(device, [12, 2], start)?;
    add_up(device, &array(device, terms), &mut sums).and_then(|()| sums.to_vec())
}

#[test]
fn the_order_of_the_terms_makes_no_difference_on_a_gpu() {
    on_devices_with(",deterministic=on", |device| {
        let mut terms = terms(900);
        let sums = added(device, 1.0, &terms)?;
        for (at, &sum) in sums.iter().enumerate() {
            let own = terms.iter().filter(|term| term.0 == at).map(|term| f64::from(term.1));
            let size: f64 = own.clone().map(f64::abs).sum();
            assert!((f64::from(sum) - 1.0 - own.sum::<f64>()).abs() <= 1e-6 * size, "{at}: {sum}");
        }
        if crate::harness::is_gpu(device) {
            terms.sort_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
            assert_eq!(added(device, 1.0, &terms)?, sums);
            terms.reverse();
            assert_eq!(added(device, 1.0, &terms)?, sums);
        }
        Ok(())
    });
}

#[test]
fn a_deterministic_sum_of_one_term_is_what_rust_gives() {
    on_devices_with(",deterministic=on", |device| {
        let doubles = [
            0.0,
            -0.0,
            f64::NAN,
            f64::INFINITY,
            f64::MAX,
            f64::MIN,
            5e-324,
            -2e-308,
            1e-300,
            0.1,
            -7.3e22,
            1.0 - 1e-16,
        ];
        for start in [-0.0, 0.3] {
            let found = added(device, start, &Vec::from_iter(doubles.into_iter().enumerate()))?;
            assert_each_on(device, &doubles, found[..doubles.len()].to_vec(), |x| start + x);
            assert_eq!(found[doubles.len()].to_bits(), start.to_bits());
            let (start, singles) = (start as f32, [f32::MAX, 1e-45, -1.1e-38, 0.1, -7.3e22, 16_777_215.0]);
            let found = added(device, start, &Vec::from_iter(singles.into_iter().enumerate()))?;
            assert_each_on(device, &singles, found[..singles.len()].to_vec(), |x| start + x);
        }
        Ok(())
    });
}

#[test]
fn what_cannot_repeat_on_a_gpu_is_refused() -> Result<()> {
    let cpu = Device::open("cpu")?;
    let call = |target| scale_and_deposit(&Plan::new(target)?, &array(&cpu, &[]), &mut array(&cpu, &[]));
    assert_says(call("sm_86,deterministic=on"), &["`sums`", "`deterministic=on`", "@scaled"]);
    call("sm_86").and_then(|()| call("cpu,deterministic=on"))
}
