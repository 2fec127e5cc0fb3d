//! Streams, events, host threads, and copies between devices.

use quadrille::prelude::*;
use quadrille::{Layout, Stream, forbid_waits};

use crate::harness::{array, assert_says, loaded};
use crate::waits::{add, poke};

#[kernel]
pub fn fold_into(from: &Array<u32>, to: &mut Array<u32>) {
    for i in 0..to.len() {
        to[i] = to[i].wrapping_mul(3).wrapping_add(from[i]);
    }
}

#[kernel]
fn store<const N: u32>(x: &mut Array<u32>) {
    x[0] = 10 * x[0] + N;
}

struct Digit<const N: u32>;

impl<const N: u32> Digit<N> {
    #[kernel]
    fn store(x: &mut Array<u32>) {
        x[0] = 10 * x[0] + N;
    }
}

cases! {
    fn a_kernel_is_compiled_once_for_all_launchers_and_apart_for_each_instance(device) {
        let (stream, mut x) = (Stream::new(device)?, array(device, &[0]));
        store::<1>(device, &mut x).and(store::<2>(&stream, &mut x)).and(store::<1>(&stream, &mut x)).and(store::<2>(&device, &mut x))?;
        assert_eq!(loaded(device), 2);
        Digit::<3>::store(device, &mut x).and(Digit::<4>::store(device, &mut x))?;
        assert_eq!(x.to_vec()?, [121_234]);
    }

    fn arrays_are_ordered_across_streams(device) {
        let (streams, mut rng) = ([(); 3].map(|()| Stream::new(device).unwrap()), fastrand::Rng::with_seed(6));
        let mut expected = [1u32, 2, 3, 4];
        let (mut arrays, mut reads, guard) = (expected.map(|value| array(device, &[value])), Vec::new(), forbid_waits());
        for step in 0..300 {
            let (from, on) = (rng.usize(..4), streams.get(rng.usize(..4)));
            let to = (from + rng.usize(1..4)) % 4;
            let [source, target] = arrays.get_disjoint_mut([from, to]).unwrap();
            expected[to] = match rng.usize(..10) {
                0 => target.copy_from_slice(&[step]).map(|()| step)?,
                1 => target.copy_from(source).map(|()| expected[from])?,
                2 => Array::zeros(device, [1]).map(|fresh| *target = fresh).map(|()| 0)?,
                _ => match on {
                    Some(stream) => fold_into(stream, source, target),
                    None => fold_into(device, source, target),
                }
                .map(|()| expected[to].wrapping_mul(3).wrapping_add(expected[from]))?,
            };
            if step % 7 == 0 {
                reads.push((target.start_read()?, expected[to]));
            }
        }
        drop(guard);
        for (read, expected) in reads.into_iter().rev() {
            assert_eq!(read.wait()?, [expected]);
        }
        assert_eq!(arrays.map(|array| array.to_vec().unwrap()[0]), expected);
    }

    fn an_event_marks_a_place_in_a_stream(device) {
        let ([first, second], mut x) = ([(); 2].map(|()| Stream::new(device).unwrap()), array(device, &[0]));
        add(&first, &mut x, 1)?;
        let before = first.event()?;
        second.run_after(&before)?;
        second.event()?.wait()?;
        assert!(before.is_done()? && device.counters().syncs == 1);
        assert_says(Stream::new(&Device::open("cpu")?)?.run_after(&before), &["another device"]);
    }

    fn a_fault_comes_back_to_its_stream(device) {
        let [faulty, sound] = [(); 2].map(|()| Stream::new(device).unwrap());
        let [mut x, mut y] = [0; 2].map(|_| array(device, &[0, 0]));
        let launched = poke(&faulty, &mut x, 5);
        poke(&sound, &mut y, 1)?;
        sound.sync()?;
        assert_eq!(y.to_vec()?, [1, 1]);
        assert_says(launched.and_then(|()| faulty.sync()), &["index [5]"]);
        faulty.sync()?;

        // What has been computed from a spoilt array is not read in silence.
        let launched = poke(&faulty, &mut x, 6).and_then(|()| fold_into(&sound, &x, &mut y));
        assert_says(launched.and_then(|()| y.to_vec().map(drop)), &["index [6]"]);

        let launched = poke(&faulty, &mut x, 7);
        drop(faulty);
        Stream::new(device)?.sync()?;
        assert_says(launched.and_then(|()| device.sync()), &["index [7]"]);
    }

    fn eight_host_threads_share_a_device(device) {
        let (shared, start) = (array(device, &[1; 40]), std::sync::Barrier::new(8));
        let simulate = |number: u32| {
            let (stream, mut own) = (Stream::new(device)?, array(device, &[number; 40]));
            start.wait();
            for round in 0..20 {
                if number.is_multiple_of(2) { add(device, &mut own, 1) } else { add(&stream, &mut own, 1) }?;
                let mut copy = Array::zeros(device, [40])?;
                fold_into(&stream, &own, &mut copy).and_then(|()| fold_into(device, &shared, &mut copy))?;
                assert_eq!(copy.to_vec()?, [3 * (number + round + 1) + 1; 40]);
            }
            assert_says(poke(device, &mut own, 100 + number as usize).and_then(|()| device.sync()), &[&format!("[10{number}]")]);
            device.sync()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || simulate(number))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!((loaded(device), device.counters().launches, device.counters().bytes_in_use), (3, 8 * 61, 160));
    }

    fn arrays_are_copied_between_devices(device) {
        let kind: String = device.to_string().chars().take_while(char::is_ascii_alphabetic).collect();
        let others = ["cpu", &kind, &format!("{kind}:1"), "cuda", "hip"].map(Device::open);
        for other in others.into_iter().flatten() {
            let (mut x, stream) = (array(device, &[1, 2]), Stream::new(&other)?);
            add(device, &mut x, 10)?;
            let mut away = x.to_device(&other)?;
            add(device, &mut x, 1000)?;
            add(&stream, &mut away, 100)?;
            let back = away.to_device(device)?;
            drop((away, stream, other));
            assert_eq!((back.to_vec()?, x.to_vec()?), (vec![111, 112], vec![1011, 1012]));
        }
        let mut x = Array::<f32, 2>::zeros(device, [2, 3])?;
        assert_says(x.copy_from(&Array::zeros(device, [3, 2])?), &["[3, 2]", "[2, 3]"]);
        assert_says(x.copy_from(&Array::zeros_with_layout(device, [2, 3], Layout::column_major())?), &["layouts"]);
        Array::<f32>::zeros(device, [0])?.to_device(device)?;
    }
}
