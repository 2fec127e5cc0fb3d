//! `assert!`, `panic!` and their kin are faults whose messages read as Rust's do.

use quadrille::Error;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

const UNIT: &str = "metres";

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
enum Shape {
    Point,
    Ball { radius: f64 },
    Box([u8; 2], Option<bool>),
}

#[derive(Clone, Copy, KernelValue)]
struct Body {
    id: u8,
    shape: Shape,
}

impl std::fmt::Display for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "body {}, a {:#?}", self.id, self.shape)
    }
}

#[func]
impl Body {
    fn reject(&self) -> ! {
        panic!("{self} is no {:?}", Shape::Point)
    }
}

#[func]
fn give_up(which: u32) -> ! {
    todo!("for {which}")
}

/// Panics in a way of its own for each `which` below [`WAYS`].
#[func]
fn fail(which: u32, x: f32, pair: &(i8, [u16; 2])) -> u32 {
    let (width, r#type) = (which as usize, -7i64);
    match which {
        0 => assert!(x < 0.0 && pair.1[0].count_ones() >= 40),
        1 => assert!(x < 0.0, "{x:+.2} {UNIT} {{or}} {0:>width$e} {name:#06x} {type}", x * 2.0, name = pair.0),
        2 => assert_eq!(*pair, (1, [2, 3])),
        3 => assert_ne!(x, 1.5, "at {}, {:?}", if which > 2 { "late" } else { "early" }, pair),
        4 => panic!(),
        5 => panic!("{:.*} {} {:?}", which as usize, x as f64 / 3.0, stringify!(text), (true, u64::MAX - 1)),
        6 => unreachable!(),
        7 => unreachable!("which is {which}"),
        8 => todo!(),
        9 => unimplemented!("{}", concat!("a", 1)),
        10 => assert_eq!([x; 70], [0.5; 70],),
        11 => debug_assert_eq!(which, 0),
        12 => assert_eq!(Some(Shape::Box([1, which as u8], Some(x > 0.0))), None, "{:?}", Shape::Ball { radius: 0.1 }),
        13 => {
            Body { id: 3, shape: if x > 0.0 { Shape::Ball { radius: x.into() } } else { Shape::Point } }.reject();
        }
        14 => [1, 2].map(|k| assert!(k < 2, "item {k} of {x}"))[0],
        15 => panic!("{:?}", (f16::from_f32(-x), f16::from_f32(-x).to_i64())),
        _ => {}
    }
    let known = if which < 100 { which } else { give_up(which) };
    known + 1
}

const WAYS: u32 = 16;

#[kernel]
fn fail_each(which: &Array<u32>, x: f32, pair: (i8, [u16; 2]), out: &mut Array<u32>) {
    for i in 0..which.len() {
        out[i] = fail(which[i], x, &pair);
    }
}

#[func]
fn count(calls: &mut Array<u32>) -> u32 {
    atomic::add(&mut calls[0], 1)
}

#[kernel]
fn guarded(x: &mut Array<u32>, calls: &mut Array<u32>, len: usize, #[comptime] supported: bool) {
    assert_eq!(x.len(), len, "lengths differ"); // lengths
    if !supported {
        unimplemented!("that mode"); // mode
    }
    #[block_dim(32)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u32>::new([32]);
        let t = block::thread_idx();
        assert!(x[i] < 10, "x[{i}] is {} after {} calls", x[i], count(calls)); // small
        tile[t] = if x[i] != 7 { x[i] } else { panic!("seven in thread {t}") }; // seven
        block::sync();
        x[i] = tile[31 - t];
    }
}

/// The assertion is uniform and its message is not. The load after it must stay in bounds.
#[kernel]
fn asserted_index(rounds: &Array<u32>, at: usize) {
    #[block_dim(8)]
    for t in 0..8 {
        assert!(at < rounds.len(), "thread {}", t / 8);
        for _ in 0..rounds[at] {
            block::sync();
        }
    }
}

cases! {
    fn a_panic_has_the_message_that_it_has_in_rust(device) {
        let (pair, mut out) = ((-3, [40_000, 5]), Array::zeros(device, [20])?);
        run!(device, fail_each(&array(device, &[WAYS]), 1.5, pair, &mut out))?;
        for which in (0..WAYS).chain([100]) {
            let expected = std::panic::catch_unwind(|| fail(which, 1.5, &pair)).err().map(|payload| {
                payload.downcast_ref::<&str>().map_or_else(|| payload.downcast_ref::<String>().unwrap().clone(), |text| (*text).to_owned())
            });
            let inputs = Array::from_fn(device, [20], |[i]| if i == 13 { which } else { WAYS })?;
            let found = match fail_each(device, &inputs, 1.5, pair, &mut out).and_then(|()| device.sync()) {
                Err(Error::Fault { message, .. }) => Some(message),
                outcome => outcome.map(|()| None)?,
            };
            assert_eq!(found, expected, "for {which}");
        }
    }

    fn an_assertion_evaluates_its_message_only_when_it_fails(device) {
        let mut calls = Array::zeros(device, [1])?;
        let with = |value| Array::from_fn(device, [64], |[i]| if i == 37 { value } else { 0 });
        let mut x = with(3)?;
        run!(device, guarded(&mut x, &mut calls, 64, true))?;
        assert_eq!((x.to_vec()?[58], calls.to_vec()?[0]), (3, 0));
        let mut fault = |value, len, supported| guarded(device, &mut with(value)?, &mut calls, len, supported).and_then(|()| device.sync());
        assert_says(fault(12, 64, true), &["x[37] is 12 after 0 calls", "@small"]);
        assert_says(fault(7, 64, true), &["seven in thread 5", "@seven"]);
        assert_says(fault(0, 63, true), &["`left == right` failed: lengths differ", "left: 64", "right: 63", "@lengths"]);
        assert_says(fault(0, 64, false), &["not implemented: that mode", "@mode"]);
    }

    fn an_assertion_about_the_arguments_is_made_by_the_launch(device) {
        let (mut x, mut calls) = (Array::zeros(device, [0])?, Array::zeros(device, [1])?);
        assert_says(guarded(device, &mut x, &mut calls, 1, true), &["@lengths"]);
    }

    fn threads_that_failed_an_assertion_read_nothing_out_of_bounds(device) {
        assert_says(run!(device, asserted_index(&array(device, &[1]), 1 << 40)), &["thread 0"]);
    }
}
