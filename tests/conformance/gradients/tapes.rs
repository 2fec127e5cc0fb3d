//! What a tape watches, what it saves, and what it does about writes that bypass it.

use quadrille::prelude::*;
use quadrille::{Graph, Profiler, Result, Stream, Tangents, Tape, forbid_waits};

use crate::harness::{array, assert_says};

#[kernel]
fn grow(x: &mut Array<f32>, rate: f32) {
    for i in 0..x.len() {
        x[i] += rate * x[i] * x[i];
    }
}

#[kernel]
fn total(x: &Array<f32>, loss: &mut Array<f32>) {
    for i in 0..x.len() {
        loss[0] += x[i];
    }
}

#[kernel]
fn sum_of_squares(x: &Array<f32>) -> f32 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += x[i] * x[i];
    }
    sum
}

#[derive(KernelArgs)]
struct Model {
    x: Array<Option<f32>>,
    layers: Vec<Array<f32>>,
    pull: Vec2,
    count: u32,
    time: f32,
    #[comptime]
    power: i32,
}

#[func]
impl Model {
    #[kernel]
    fn cost(&mut self, loss: &mut Array<f32>) {
        for i in 0..self.x.len() {
            loss[0] += self.x[i].map_or(self.pull.y, |x| x.powi(self.power) * self.pull.x) * self.layers[0][0];
        }
        self.time += 0.5;
    }
}

/// Returns the gradient of a rollout of so many steps, with the most memory that its tape has held.
fn rollout(device: &Device, tape: Tape, steps: usize) -> Result<(f32, usize)> {
    let mut x = Array::full(device, [64], 0.5)?;
    let mut loss = Array::zeros(device, [1])?;
    tape.watch(&x)?;
    (0..steps).try_for_each(|_| grow(&tape, &mut x, -0.001))?;
    total(&tape, &x, &mut loss)?;
    let gradient = tape.backward(&loss)?.of(&x)?.to_vec()?[63];
    Ok((gradient, tape.memory().peak_bytes))
}

cases! {
    fn a_struct_and_a_parameter_have_gradients(device) {
        let layers = vec![array(device, &[2.0])];
        let mut model = Model { x: array(device, &[Some(3.0), None]), layers, pull: vec2(5.0, 7.0), count: 4, time: 0.0, power: 2 };
        let mut loss = Array::zeros(device, [1])?;
        let tape = Tape::new(device)?;
        tape.watch(&model)?;
        tape.watch_parameter("rate");
        grow(&tape, &mut model.layers[0], 0.5)?;
        model.cost(&tape, &mut loss)?;
        let moved = Box::new(model);
        let gradients = tape.backward(&loss)?;
        drop(tape);

        let found = gradients.of(&*moved)?;
        assert_eq!(found.x.to_vec()?, [Some(120.0), None]);
        assert_eq!(gradients.of(&moved.layers[0])?.to_vec()?, [156.0]);
        assert_eq!((found.pull, found.count, found.power), (vec2(36.0, 4.0), 4, 2));
        assert!(found.time.is_nan());
        assert_eq!(gradients.of_parameter::<f32>("rate")?, 208.0);
        assert_says(gradients.of_parameter::<f64>("rate").map(drop), &["its type is not `f64`"]);
        assert_says(gradients.of_parameter::<f32>("dt").map(drop), &["has not watched it"]);
        assert_says(gradients.of(&loss).map(drop), &["has not watched it"]);
    }

    fn a_parameter_has_a_tangent(device) {
        let mut x = array(device, &[3.0]);
        let tangents = Tangents::new(&Stream::new(device)?)?;
        tangents.seed_parameter("rate", 2.0f32);
        assert_says(tangents.of(&x).map(drop), &["no launch has taken"]);
        grow(&tangents, &mut x, 1.0)?;
        assert_eq!(tangents.of(&x)?.to_vec()?, [18.0]);
    }

    fn a_gradient_is_of_what_was_there_at_the_watch(device) {
        let mut x = array(device, &[1.0]);
        let mut y = array(device, &[0.0]);
        let mut loss = Array::zeros(device, [1])?;
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        total(&tape, &x, &mut y)?;
        grow(&tape, &mut y, 1.0)?;
        tape.watch(&y)?;
        grow(&tape, &mut y, 1.0)?;
        total(&tape, &y, &mut loss)?;
        grow(device, &mut x, 1.0)?;
        for _ in 0..2 {
            let gradients = tape.backward(&loss)?;
            assert_eq!([gradients.of(&x)?.to_vec()?, gradients.of(&y)?.to_vec()?], [[15.0], [5.0]]);
        }
    }

    fn a_launch_that_bypasses_the_tape_is_an_error_if_it_matters(device) {
        let x = array(device, &[3.0]);
        let mut y = array(device, &[0.0]);
        let mut loss = Array::zeros(device, [1])?;
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        total(device, &x, &mut y)?; // bypasses
        total(&tape, &x, &mut loss)?;
        assert_eq!(tape.backward(&loss)?.of(&x)?.to_vec()?, [1.0]);
        total(&tape, &y, &mut loss)?;
        assert_says(tape.backward(&loss).map(drop), &["kernel `total` has written without the tape", "@bypasses"]);

        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        Graph::new(device)?.run(|on| total(on, &x, &mut y))?;
        tape.detach(&y)?;
        total(&tape, &x, &mut y)?;
        grow(&tape, &mut y, 1.0)?;
        assert_eq!(tape.backward(&y)?.of(&x)?.to_vec()?, [19.0]);
        assert_says(Graph::new(&tape).map(drop), &["a graph needs a `Device`"]);
    }

    fn a_result_has_a_gradient_but_cannot_come_back_as_an_argument(device) {
        let mut x = array(device, &[3.0]);
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        grow(&tape, &mut x, 1.0)?;
        let size = sum_of_squares(&tape, &x)?;
        assert_eq!((size, tape.backward_from_result()?.of(&x)?.to_vec()?), (144.0, vec![168.0]));
        grow(&tape, &mut x, 1.0)?;
        assert_eq!(tape.backward(&x)?.of(&x)?.to_vec()?, [175.0]);
        grow(&tape, &mut x, size.recip())?; // comes back
        assert_says(tape.backward(&x).map(drop), &["`rate` that may come from the result of kernel `sum_of_squares`", "@comes back"]);
    }

    fn stores_that_collide_are_a_fault(device) {
        #[kernel]
        fn scatter(x: &Array<f32>, to: &Array<usize>, y: &mut Array<f32>) {
            for i in 0..x.len() {
                y[to[i]] = x[i]; // collides
            }
        }

        let x = array(device, &[1.0, 2.0]);
        let mut y = array(device, &[0.0]);
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        scatter(&tape, &x, &array(device, &[0, 0]), &mut y)?;
        assert_says(tape.backward(&y).and_then(|_| device.sync()), &["`scatter (adjoint)` faulted: data race", "@collides"]);
    }

    fn wrong_calls_name_their_cause(device) {
        let x = array(device, &[1.0f32, 2.0]);
        let tape = Tape::new(device)?;
        assert_says(tape.watch(&array(device, &[1])), &["only floats have derivatives"]);
        assert_says(tape.watch(&array(&Device::open("cpu")?, &[1.0])), &["is on another device"]);
        assert_says(tape.backward(&x).map(drop), &["no kernel on the tape has used the loss"]);
        tape.watch(&x)?;
        assert_says(tape.backward(&x).map(drop), &["must be one float, but it has 2 elements"]);
        assert_says(tape.backward_from(&x, &array(device, &[1.0])).map(drop), &["has the shape [2], but its adjoint has [1]"]);
        assert_says(Tape::new(&Plan::new("cpu")?).map(drop), &["a tape needs a `Device`"]);
    }

    fn a_tape_saves_only_what_is_needed(device) {
        #[kernel]
        fn linear(x: &mut Array<f32>, v: &Array<f32>) {
            for i in 0..x.len() {
                x[i] = 0.5 * x[i] + v[i];
            }
        }

        #[kernel]
        fn next_row(history: &mut Array<f32, 2>, t: usize) {
            for i in 0..history.shape()[1] {
                history[[t + 1, i]] = history[[t, i]] * history[[t, i]];
            }
        }

        let v = Array::full(device, [16], 1.0)?;
        let mut x = v.try_clone()?;
        let mut history = Array::full(device, [21, 16], 1.0)?;
        let tape = Tape::new(device)?;
        tape.watch(&[&v, &x])?;
        tape.watch(&history)?;
        (0..20).try_for_each(|_| linear(&tape, &mut x, &v))?;
        assert_eq!(tape.memory().bytes, 0);
        (0..20).try_for_each(|t| next_row(&tape, &mut history, t))?;
        assert_eq!(tape.memory().bytes, 20 * 16 * 4);
    }

    fn with_checkpoints_the_memory_grows_as_the_root_of_the_steps(device) {
        let (gradient, whole) = rollout(device, Tape::new(device)?, 100)?;
        let (same, short) = rollout(device, Tape::with_checkpoints(device)?, 100)?;
        let (_, long) = rollout(device, Tape::with_checkpoints(device)?, 400)?;
        assert_eq!(gradient, same);
        assert!(short < whole / 3 && long < short * 9 / 4, "{whole}, {short} and {long} bytes");
    }

    fn a_warm_step_allocates_nothing_and_waits_for_nothing(device) {
        #[kernel]
        fn settle(x: &mut Array<f32>, rows: &mut Array<f32, 2>) {
            #[repeat]
            for _ in 0..6 {
                if x[0] < 0.1 {
                    break;
                }
                for i in 0..x.len() {
                    for k in 1..rows.shape()[1] {
                        rows[[i, k]] = (rows[[i, k]] * rows[[i, k - 1]] + x[i]).sin();
                    }
                    x[i] *= 0.5 * rows[[i, 2]];
                }
            }
        }

        let mut x = Array::full(device, [8], 0.5)?;
        let mut rows = Array::zeros(device, [8, 3])?;
        let mut loss = Array::zeros(device, [1])?;
        let mut kept = x.try_clone()?;
        let mut step = || {
            x.fill(0.5)?;
            rows.fill(0.5)?;
            let tape = Tape::new(device)?;
            tape.watch(&x)?;
            settle(&tape, &mut x, &mut rows)?;
            total(&tape, &x, &mut loss)?;
            kept.copy_from(tape.backward(&loss)?.of(&x)?)
        };
        step()?;
        let profiler = Profiler::start(device)?;
        let before = device.counters();
        let guard = forbid_waits();
        step()?;
        drop(guard);
        let after = device.counters();
        assert_eq!((after.allocations, after.reservations, after.compiles), (before.allocations, before.reservations, before.compiles));
        assert_eq!(after.bytes_in_use, before.bytes_in_use);
        assert!(profiler.finish()?.kernels.iter().any(|kernel| kernel.name == "settle (adjoint)"));
    }
}

#[test]
fn a_tape_counts_towards_the_cap_on_memory() {
    crate::harness::on_devices_with(",memory=4M", |device| {
        let mut x = Array::zeros(device, [1 << 18])?;
        let tape = Tape::new(device)?;
        tape.watch(&x)?;
        let mut steps = || (0..5).try_for_each(|_| shift(&tape, &mut x));
        assert_says(steps(), &["is out of memory", "`memory=` allows"]);
        drop(tape);
        assert_eq!(device.counters().bytes_in_use, 1 << 20);
        Ok(())
    });

    #[kernel]
    fn shift(x: &mut Array<f32>) {
        let k = x[0] as usize;
        x[k] = x[k].exp();
    }
}
