//! What waits, what does not, and the counters.

use quadrille::prelude::*;
use quadrille::{Error, Layout, PendingRead, Profiler, Result, Stream, forbid_waits};

use crate::harness::{array, assert_says, loaded};

#[kernel]
pub fn add(x: &mut Array<u32>, amount: u32) {
    for i in 0..x.len() {
        x[i] += amount;
    }
}

#[kernel]
pub fn poke(x: &mut Array<u32>, at: usize) {
    for i in 0..2 {
        x[i * at] += 1;
    }
}

fn poll<T: KernelValue, const N: usize>(read: &mut PendingRead<T, N>) -> Result<Vec<T>> {
    std::iter::repeat_with(|| read.try_take()).find_map(Result::transpose).unwrap()
}

cases! {
    fn many_launches_and_one_read_are_one_sync(device) {
        let mut x = array(device, &[1, 2, 3]);
        (0..100).try_for_each(|_| add(device, &mut x, 1))?;
        assert_eq!(x.to_vec()?, [101, 102, 103]);
        let counters = device.counters();
        assert_eq!([counters.launches, counters.syncs, loaded(device), counters.allocations, counters.bytes_in_use], [100, 1, 1, 1, 12]);
    }

    fn making_filling_copying_and_dropping_arrays_do_not_wait(device) {
        let (guard, mut sums) = (forbid_waits(), Array::zeros(device, [2])?);
        for round in 0..5 {
            let mut x = Array::full(device, [2], 7)?;
            x.copy_from_slice(&[round, 10])?;
            add(device, &mut x, 1)?;
            sums.copy_from(&x.to_device(device)?)?;
            x.copy_from_slice(&[0, 0])?;
        }
        drop(guard);
        assert_eq!((device.counters().syncs, sums.to_vec()?), (0, vec![5, 11]));
    }

    fn under_the_guard_each_wait_is_an_error_that_names_its_line(device) {
        let (x, stream, event) = (array(device, &[1u8]), Stream::new(device)?, device.event()?);
        let outer = forbid_waits(); // guard
        drop(forbid_waits());
        let error = assert_says(x.to_vec().map(drop), &["`to_vec` would wait", "@read", "@guard"]); // read
        assert!(matches!(error, Error::ForbiddenWait { .. }));
        assert_says(device.sync(), &["`Device::sync`", "@sync"]); // sync
        assert_says(stream.sync(), &["`Stream::sync`", "@stream"]); // stream
        assert_says(event.wait(), &["`Event::wait`", "@event"]); // event
        assert_says(x.start_read()?.wait().map(drop), &["`PendingRead::wait`", "@pending"]); // pending
        assert_says(device.release_memory(), &["`release_memory`", "@release"]); // release
        assert_says(Profiler::start(device).map(drop), &["`Profiler::start`", "@profiler"]); // profiler
        assert_eq!(device.counters().syncs, 0);
        // It is this thread's alone.
        assert_eq!(std::thread::scope(|scope| scope.spawn(|| x.to_vec()).join().unwrap())?, [1]);
        drop(outer);
        assert_eq!(x.to_vec()?, [1]);
    }

    fn a_pending_read_has_the_values_of_its_moment(device) {
        let (mut x, guard) = (array(device, &[1, 2]), forbid_waits());
        let mut reads = Vec::new();
        for _ in 0..3 {
            add(device, &mut x, 10)?;
            reads.push(x.start_read()?);
            drop(x.start_read()?);
        }
        drop(x);
        assert_eq!([poll(&mut reads[2])?, poll(&mut reads[0])?], [[31, 32], [11, 12]]);
        assert_says(reads[0].try_take().map(drop), &["ended already"]);
        drop(guard);
        assert_eq!((reads.remove(1).wait()?, device.counters().syncs), (vec![21, 22], 1));
    }

    fn a_pending_read_takes_any_layout_and_size(device) {
        let values = [(1u8, 0.5f32), (2, 1.5), (3, 2.5), (4, 3.5), (5, 4.5), (6, 5.5)];
        let mut x = Array::zeros_with_layout(device, [2, 3], Layout::column_major().planar())?;
        x.copy_from_slice(&values)?;
        assert_eq!(poll(&mut x.start_read()?)?, values);
        assert!(poll(&mut Array::<f32, 2>::zeros(device, [3, 0])?.start_read()?)?.is_empty());
    }

    fn a_pending_read_reports_a_fault_once(device) {
        let (mut x, guard) = (array(device, &[0, 0]), forbid_waits());
        assert_says(poke(device, &mut x, 9).and_then(|()| poll(&mut x.start_read()?).map(drop)), &["index [9]"]);
        x.copy_from_slice(&[0, 0])?;
        poke(device, &mut x, 1)?;
        assert_eq!(poll(&mut x.start_read()?)?, [1, 1]);
        drop(guard);
    }
}
