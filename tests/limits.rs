//! Going past each limit is refused, in a process whose memory and time are capped.
#![cfg(target_os = "linux")]
#![recursion_limit = "4096"]

#[path = "common/child.rs"]
mod child;

use quadrille::Result;
use quadrille::prelude::*;

type Four<T> = ((((T,),),),);
type Sixteen<T> = Four<Four<Four<Four<T>>>>;
type SixtyFour<T> = Sixteen<Sixteen<Sixteen<Sixteen<T>>>>;
type TwoHundredAndFiftySix<T> = SixtyFour<SixtyFour<SixtyFour<SixtyFour<T>>>>;

/// Declares a chain of calls that is as deep as a type, and a kernel that calls it.
macro_rules! chain {
    ($kernel:ident, $name:ident, |$x:ident, $inner:ident| $body:expr) => {
        #[func]
        trait $name {
            fn step(x: f32) -> f32;
        }

        #[func]
        impl $name for () {
            fn step(x: f32) -> f32 {
                x
            }
        }

        #[func]
        impl<$inner: $name> $name for ($inner,) {
            fn step($x: f32) -> f32 {
                $body
            }
        }

        #[kernel]
        fn $kernel<C: $name>(x: &mut Array<f32>) {
            for i in 0..x.len() {
                x[i] = C::step(x[i]);
            }
        }
    };
}

#[func]
fn apply(x: f32, f: impl Fn(f32) -> f32) -> f32 {
    f(x)
}

// Each link is five calls, since rustc overflows its own stack on a type that is a thousand deep.
chain!(deep, Deep, |x, Inner| apply(x, |x| apply(x, |x| Inner::step(x + 1.0))));
chain!(doubling, Doubling, |x, Inner| Inner::step(Inner::step(x + 1.0)));
chain!(nested, Nested, |x, Inner| {
    if x > 2.0 {
        if x > 3.0 { if x > 4.0 { if x > 5.0 { Inner::step(x - 1.0) } else { 5.0 } } else { 4.0 } } else { 3.0 }
    } else {
        2.0
    }
});

#[kernel]
fn unrolled(x: &mut Array<f32>, #[comptime] outer: usize, #[comptime] inner: usize) {
    #[unroll]
    for _ in 0..outer {
        #[unroll]
        for _ in 0..inner {
            x[0] += 1.0;
        }
    }
}

#[kernel]
fn nine_axes(x: &mut Array<f32>) {
    for index in ndrange([1; 9]) {
        x[index[8]] = 1.0;
    }
}

/// Each iteration has `count` local arrays of `len` floats.
#[kernel]
fn locals(x: &mut Array<f32>, #[comptime] count: usize, #[comptime] len: usize) {
    for i in 0..x.len() {
        #[unroll]
        for _ in 0..count {
            let mut own = LocalArray::<f32>::full([len], 1.0);
            own[(i * 7919) % len] += i as f32;
            x[i] += own[(x[i] as usize + i * 7919) % len];
        }
    }
}

#[kernel]
fn blocks(x: &mut Array<f32>, #[comptime] threads: usize, #[comptime] words: usize) {
    #[block_dim(threads)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<f32>::new([words]);
        tile[i] = 1.0;
        x[i] = tile[i];
    }
}

#[test]
fn each_refusal_names_its_limit_within_a_minute_and_three_gib() -> Result<()> {
    if child::part().is_none() {
        assert!(child::text(child::command("capped").output()).contains("1 passed"));
        return Ok(());
    }
    for (resource, limit) in [(libc::RLIMIT_AS, 3 << 30), (libc::RLIMIT_CPU, 60)] {
        // SAFETY: the pointer is to a live struct.
        assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) }, 0);
    }
    let (on, gpu) = (&Device::open("cpu")?, &Plan::new("sm_86")?);
    let x = &mut Array::zeros(on, [1])?;
    for (outcome, part) in [
        (Array::<f32, 9>::zeros(on, [1; 9]).map(drop), "at most 8 axes"),
        (nine_axes(on, x), "at most 8 axes"),
        (unrolled(on, x, 1, usize::MAX), "limit of 16384"),
        (unrolled(on, x, 16_384, 16_384), "limit of 131072"),
        (doubling::<SixtyFour<()>>(on, x), "once its helpers are inlined"),
        (deep::<TwoHundredAndFiftySix<()>>(on, x), "calls nest more than 1024 deep"),
        (nested::<(TwoHundredAndFiftySix<()>,)>(on, x), "loops nest more than 1024 deep"),
        (locals(on, x, 1, usize::MAX), "limit of a local variable"),
        (locals(on, x, 1000, 4 << 20), "local arrays take"),
        (locals(gpu, x, 1, 30 << 10 | 1), "a GPU allows 122880"),
        (blocks(on, x, usize::MAX, 1), "allows at most 1024"),
        (blocks(on, x, 1, usize::MAX), "more than 2^64 bytes of shared memory"),
    ] {
        let message = outcome.expect_err(part).to_string();
        assert!(message.contains(part), "`{part}` is not in:\n{message}");
    }
    x.copy_from_slice(&[200.0])?;
    nested::<SixtyFour<()>>(on, x)?;
    deep::<SixtyFour<SixtyFour<()>>>(on, x)?;
    assert_eq!(x.to_vec()?, [200.0 - 64.0 + 128.0]);
    Ok(())
}

#[test]
fn large_local_arrays_are_on_no_threads_stack() {
    let small = std::thread::Builder::new().stack_size(128 << 10);
    let sums = small.spawn(|| {
        ["cpu,threads=3", "cpu,threads=3,simd=threads"].map(|spec| {
            let device = Device::open(spec).unwrap();
            let [mut x, mut y] = [0; 2].map(|_| Array::zeros(&device, [24]).unwrap());
            locals(&device, &mut x, 1, 4 << 20).and(locals(&device, &mut y, 100, 250)).unwrap();
            [x, y].map(|array| array.to_vec().unwrap()[23])
        })
    });
    assert_eq!(sums.unwrap().join().unwrap(), [[24.0, 123.0]; 2]);
}

#[kernel]
fn mark_far_rows(bytes: &mut Array<u8, 2>, first: usize) {
    for [row, column] in ndrange([bytes.shape()[0] - first, bytes.shape()[1]]) {
        bytes[[first + row, column]] = (column % 2) as u8;
    }
}

#[kernel]
fn find_marks(bytes: &Array<u8, 2>, found: &mut Array<usize>) {
    let (columns, mut count, mut least) = (bytes.shape()[1], 0, usize::MAX);
    for [row, column] in ndrange(bytes.shape()) {
        if bytes[[row, column]] == 1 {
            count += 1;
            least = least.min(row * columns + column);
        }
    }
    (found[0], found[1]) = (count, least);
}

#[kernel]
fn far_ends(bytes: &mut Array<u8>, found: &mut Array<usize>) {
    for i in bytes.len() - 100..bytes.len() {
        bytes[i] = 7;
    }
    (found[0], found[1]) = (bytes[bytes.len() - 1].into(), bytes[(bytes.len() - 1) % (1 << 32)].into());
}

#[test]
#[ignore = "slow"]
fn an_array_of_more_than_2_to_the_32_elements_indexes_correctly() -> Result<()> {
    let device = Device::from_env()?;
    let (mut grid, mut found) = (Array::zeros(&device, [65_540, 65_536])?, Array::zeros(&device, [2])?);
    mark_far_rows(&device, &mut grid, 65_537)?;
    find_marks(&device, &grid, &mut found)?;
    assert_eq!(found.to_vec()?, [3 << 15, (65_537 << 16) + 1]);
    drop(grid);
    far_ends(&device, &mut Array::zeros(&device, [(1 << 32) + 1000])?, &mut found)?;
    assert_eq!(found.to_vec()?, [7, 0]);
    Ok(())
}
