//! The work that is queued behind a fault does not run, until the fault has come back.

use quadrille::prelude::*;
use quadrille::{Graph, Result, Stream};

use crate::harness::{array, assert_says};
use crate::streams::fold_into;
use crate::waits::{add, poke};

/// Faults in `state`, and then changes each of `saved` in another way.
fn fault_and_save(
    first: &impl Launcher,
    then: &impl Launcher,
    state: &mut Array<u32>,
    saved: &mut [Array<u32>; 3],
) -> Result<()> {
    poke(first, state, 9)?;
    fold_into(then, state, &mut saved[0])?;
    saved[1].copy_from(state)?;
    // Only the array before it is behind the fault.
    let [earlier, _, last] = saved;
    fold_into(then, earlier, last)?;
    last.copy_from_slice(&[0, 0])
}

cases! {
    fn a_fault_stops_the_launches_copies_and_fills_behind_it(device) {
        let [one, two] = [(); 2].map(|()| Stream::new(device).unwrap());
        let mut graphs = [Graph::new(device)?, Graph::new(&one)?];
        for way in 0..8 {
            let state = &mut array(device, &[1, 2]);
            let saved = &mut [0; 3].map(|_| array(device, &[7, 8]));
            let queued = match way {
                0 => fault_and_save(device, device, state, saved),
                1 => fault_and_save(&one, &one, state, saved),
                2 => fault_and_save(&one, &two, state, saved),
                3 => fault_and_save(&one, device, state, saved),
                4 => fault_and_save(device, &one, state, saved),
                5 | 6 => graphs[way - 5].run(|on| fault_and_save(on, on, state, saved)),
                _ => graphs[1].run(|on| fault_and_save(on, device, state, saved)),
            };
            let wait = || if [1, 2, 3, 6].contains(&way) { one.sync() } else { device.sync() };
            assert_says(queued.and_then(|()| wait()), &["`poke`", "index [9]"]);
            // It comes back once, and then work runs again.
            add(&two, &mut saved[0], 1).and_then(|()| add(device, &mut saved[0], 1))?;
            assert_eq!(saved.each_ref().map(|array| array.to_vec().unwrap()), [[9, 10], [7, 8], [7, 8]], "way {way}");
            device.sync()?;
        }
    }

    fn a_fault_stops_the_later_runs_of_its_graph(device) {
        let [mut first, mut second] = [0; 2].map(|_| array(device, &[0, 0]));
        let mut graph = Graph::new(device)?;
        let queued = graph.run(|on| poke(on, &mut first, 9)).and_then(|()| graph.run(|on| poke(on, &mut second, 1)));
        assert_says(queued.and_then(|()| device.sync()), &["index [9]"]);
        assert_eq!(second.to_vec()?, [0, 0]);
    }

    fn a_closure_goes_on_after_a_fault_until_a_wait_reports_it(device) {
        let [mut x, mut y] = [0; 2].map(|_| array(device, &[0, 0]));
        Graph::new(device)?.run(|on| {
            poke(on, &mut x, 9).unwrap();
            add(on, &mut y, 1).unwrap();
            let fresh = array(device, &[5, 6]);
            assert_says(y.to_vec().map(drop), &["index [9]"]);
            fold_into(on, &fresh, &mut y)
        })?;
        assert_eq!(y.to_vec()?, [5, 6]);
    }

    fn a_fault_passes_through_an_event_and_to_another_gpu(device) {
        let [faulty, follower] = [(); 2].map(|()| Stream::new(device).unwrap());
        let [mut x, mut y] = [0; 2].map(|_| array(device, &[0, 0]));
        let queued = poke(&faulty, &mut x, 9).and_then(|()| follower.run_after(&faulty.event()?)).and_then(|()| add(&follower, &mut y, 1));
        assert_says(queued.and_then(|()| device.sync()), &["index [9]"]);
        assert_eq!(y.to_vec()?, [0, 0]);

        let kind: String = device.to_string().chars().take_while(char::is_ascii_alphabetic).collect();
        let other = Device::open(&format!("{kind}:1")).or_else(|_| Device::open(&kind))?;
        let mut saved = array(&other, &[7, 8]);
        let queued = poke(&faulty, &mut x, 8).and_then(|()| saved.copy_from(&x));
        assert_says(queued.and_then(|()| saved.to_vec().map(drop)), &["`poke`", "index [8]"]);
        assert_eq!(saved.to_vec()?, [7, 8]);
        // The GPU that faulted still has its own report to make.
        let _ = device.sync();
    }
}
