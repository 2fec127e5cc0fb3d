//! Kernels that return values, and kernels that are methods.

use quadrille::prelude::*;
use quadrille::{Error, Graph, Precompiler, Result, Stream};

use crate::harness::{array, assert_says, loaded, repeats_on_device};

#[kernel]
fn total<T: Number>(x: &Array<T>) -> T {
    let mut sum = T::ZERO;
    for i in 0..x.len() {
        sum += x[i];
    }
    sum
}

#[kernel]
fn normalise(x: &mut Array<f32>) {
    let sum = total(x);
    for i in 0..x.len() {
        x[i] /= sum;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
struct Summary {
    ends: [f32; 70],
    is_positive: bool,
}

#[kernel]
fn mean(x: &Array<f32>) -> Option<f32> {
    if x.is_empty() {
        return None;
    }
    Some(total(x) / x.len() as f32)
}

#[kernel]
fn summarise(x: &Array<f32>, last: usize) -> Option<Summary> {
    let is_positive = mean(x)? > 0.0;
    let mut ends = [x[0]; 70];
    ends[69] = x[last];
    Some(Summary { ends, is_positive })
}

#[derive(KernelArgs)]
struct Plate<T: Float> {
    heat: Array<T>,
    loss: T,
}

impl<T: Float> Plate<T> {
    #[kernel]
    fn cool(&mut self) {
        for i in 0..self.heat.len() {
            self.heat[i] *= self.kept();
        }
    }

    #[kernel]
    pub fn relax(&mut self, rounds: usize) {
        for _ in 0..rounds {
            self.cool();
        }
    }

    #[kernel]
    fn cool_below(&mut self, limit: T) -> u32 {
        let mut rounds = 0;
        while self.energy() > limit {
            self.cool();
            rounds += 1;
        }
        rounds
    }

    #[kernel]
    fn cool_deeply(&mut self, #[comptime] depth: u32) {
        if depth > 0 {
            self.cool();
            self.cool_deeply(depth - 1);
        }
    }

    #[kernel]
    fn at<I: Int>(&self, index: I) -> T {
        self.heat[index.to_i64() as usize]
    }
}

#[func]
impl<T: Float> Plate<T> {
    fn kept(&self) -> T {
        T::ONE - self.loss
    }

    #[kernel(fast_math)]
    fn energy(&self) -> T {
        total(&self.heat)
    }
}

#[func]
trait Model: KernelArgs {
    fn first(&self) -> f32;

    #[kernel]
    fn step(&mut self);

    #[kernel]
    fn step_twice(&mut self) {
        self.step();
        self.step();
    }
}

#[func]
impl Model for Plate<f32> {
    fn first(&self) -> f32 {
        self.heat[0]
    }

    #[kernel]
    fn step(&mut self) {
        self.relax(1);
    }
}

#[func]
trait Field {
    fn sample(&self, i: usize) -> f32;
}

#[func]
impl Field for Plate<f32> {
    fn sample(&self, i: usize) -> f32 {
        self.heat[i]
    }
}

#[derive(KernelArgs)]
struct Ramp(f32);

#[func]
impl Field for Ramp {
    fn sample(&self, i: usize) -> f32 {
        self.0 * i as f32
    }
}

#[kernel]
fn add_field(field: &(impl Field + KernelArgs), x: &mut Array<f32>) {
    for i in 0..x.len() {
        x[i] += field.sample(i);
    }
}

#[kernel]
fn drive(model: &mut (impl Model + Field), other: &(impl Field + KernelArgs), x: &mut Array<f32>) -> f32 {
    model.step_twice();
    add_field(model, x);
    add_field(other, x);
    model.first()
}

cases! {
    fn the_host_waits_for_a_result_and_a_kernel_does_not(device) {
        let mut x = array(device, &[1.0, 3.0]);
        assert_eq!((total(device, &x)?, total(device, &array(device, &[2u8, 5]))?), (4.0, 7));
        assert_eq!(device.counters().syncs, 2);
        let guard = quadrille::forbid_waits();
        normalise(device, &mut x)?;
        assert!(matches!(total(device, &x), Err(Error::ForbiddenWait { file, .. }) if file == file!()));
        drop(guard);
        assert_eq!((x.to_vec()?, device.counters().launches), (vec![0.25, 0.75], 3));
    }

    fn a_result_is_any_value_or_the_fault(device) {
        let x = array(device, &[1.0, 3.0]);
        let ends = std::array::from_fn(|k| if k == 69 { 3.0 } else { 1.0 });
        assert_eq!(summarise(device, &x, 1)?, Some(Summary { ends, is_positive: true }));
        assert_eq!(summarise(device, &array(device, &[]), 1)?, None);
        assert!(matches!(summarise(device, &x, 2), Err(Error::Fault { .. })));
        assert_eq!(device.counters().bytes_in_use, 8);
    }

    fn results_come_through_streams_and_graphs(device) {
        let mut x = array(device, &[1.0, 3.0]);
        let ahead = Precompiler::new(device);
        assert_eq!(total(&ahead, &x)?, 0.0);
        ahead.compile(drop)?;
        let stream = Stream::new(device)?;
        assert_eq!((total(&stream, &x)?, loaded(device)), (4.0, 1));
        Graph::new(&stream)?.run(|on| {
            normalise(on, &mut x)?;
            assert_eq!(total(on, &x)?, 1.0);
            assert!(matches!(summarise(on, &x, 2), Err(Error::Fault { .. })));
            Ok(())
        })?;
    }

    fn methods_are_kernels(device) {
        let mut plate = Plate { heat: array(device, &[64.0, 192.0]), loss: 0.5 };
        plate.relax(device, 2)?;
        assert_eq!(plate.energy(device)?, 64.0);
        let syncs = device.counters().syncs;
        assert_eq!(plate.cool_below(device, 10.0)?, 3);
        assert!(device.counters().syncs == syncs + 1 || !repeats_on_device(device));
        plate.cool_deeply(device, 2)?;
        assert_eq!(plate.at(device, 1u8)?, 1.5);
        assert_says(plate.at(device, 2u8).map(drop), &["kernel `at`", "`self.heat`"]);
        assert_eq!(Plate { heat: array(device, &[2.0f32]), loss: 0.0 }.at(device, 0u8)?, 2.0);
    }

    fn kernels_take_any_struct_that_has_a_trait(device) {
        let mut plate = Plate { heat: array(device, &[32.0, 64.0]), loss: 0.5 };
        let mut x = array(device, &[0.0; 2]);
        plate.step(device)?;
        plate.step_twice(device)?;
        assert_eq!(drive(device, &mut plate, &Ramp(10.0), &mut x)?, 1.0);
        assert_eq!(x.to_vec()?, [1.0, 12.0]);
    }
}

#[test]
fn a_plan_compiles_a_kernel_that_returns_a_value() -> Result<()> {
    let plan = Plan::new("sm_86")?;
    assert_eq!((total(&plan, &array(&Device::open("cpu")?, &[1u32]))?, plan.loops().len()), (0, 1));
    Ok(())
}
