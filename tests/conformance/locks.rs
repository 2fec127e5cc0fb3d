//! A loop that waits for another iteration is refused. One that is lock-free runs.

use quadrille::prelude::*;

use crate::harness::{array, assert_says};

#[func]
fn try_lock(lock: &mut u32) -> bool {
    atomic::compare_exchange(lock, 0, 1) == 0
}

#[kernel]
fn spin(state: &mut Array<u32>, count: &mut Array<u32>) {
    for i in 0..1024 {
        let amount = i * i % 7;
        while !try_lock(&mut state[0]) {} // spin
        count[0] += amount;
        atomic::swap(&mut state[0], 0);
    }
}

#[kernel]
fn waiting(state: &mut Array<u32>, count: &mut Array<u32>, #[comptime] way: u8) {
    #[block_dim(32)]
    for i in 0..1024 {
        let mut done = false;
        let mut seen = 0u32;
        match way {
            0 => while atomic::swap(&mut state[0], 1) != 0 {},
            1 => while atomic::or(&mut state[i % 2], 1) & 1 == 1 {},
            2 => {
                let ticket = atomic::add(&mut state[0], 1);
                while atomic::add(&mut state[1], 0) != ticket {}
            }
            3 => {
                while !done {
                    if try_lock(&mut state[0]) {
                        count[0] += 1;
                        atomic::swap(&mut state[0], 0);
                        done = true;
                    }
                }
            }
            4 => loop {
                seen = atomic::max(&mut state[0], 0);
                if seen == 0 && atomic::compare_exchange(&mut state[0], seen, 1) == seen {
                    break;
                }
            },
            5 => loop {
                let found = atomic::compare_exchange(&mut state[0], seen & !1, seen | 1);
                if found == seen & !1 {
                    break;
                }
                seen = found;
            },
            6 => loop {
                if try_lock(&mut state[0]) {
                    break;
                }
                seen += 1;
                if seen % 8 != 0 {
                    continue;
                }
                count[1] += 1;
            },
            7 => {
                while atomic::sub(&mut state[0], 1) as i32 <= 0 {
                    atomic::add(&mut state[0], 1);
                }
            }
            8 => {
                for _ in 0..u64::MAX {
                    if try_lock(&mut state[0]) {
                        break;
                    }
                }
            }
            9 => while i > 0 && state[i - 1] == 0 {},
            10 => while block::broadcast(if i % 32 == 0 { atomic::add(&mut state[0], 0) } else { 0 }) == 0 {},
            11 => {
                while !try_lock(&mut state[seen as usize]) {
                    seen = (seen + 1) % 4;
                }
            }
            12 => loop {
                let found = atomic::compare_exchange(&mut state[0], seen, seen | 1);
                if found == seen && seen & 1 == 0 {
                    break;
                }
                seen = found;
            },
            13 => {
                while seen == 0 {
                    seen = u32::from(try_lock(&mut state[0]));
                }
            }
            14 => {
                while !try_lock(&mut state[0]) {
                    state[1] += 1;
                }
            }
            15 => {
                while atomic::add(&mut state[0], 0) == 0 {
                    state[1 + i] += 1;
                }
            }
            16 => loop {
                let found = atomic::compare_exchange(&mut state[0], seen, 1);
                if found == seen && found == 0 {
                    break;
                }
                seen = found;
            },
            _ => {
                let mut lock = SharedArray::<u32>::new([1]);
                while !try_lock(&mut lock[0]) {}
            }
        }
        count[0] += seen;
        atomic::swap(&mut state[i], 0);
    }
}

#[func]
fn try_to_raise(cell: &mut u32, least: u32) -> Option<u32> {
    let old = atomic::add(cell, 0);
    if atomic::compare_exchange(cell, old, old.max(least)) == old { Some(old) } else { None }
}

/// The 70 iterations bring `cells[0]` to 70, in loops that may have to try again.
#[kernel]
fn lock_free(count: u32, cells: &mut Array<u32>, table: &mut Array<u32>, #[comptime] way: u8) {
    #[block_dim(32)]
    for i in 0..count {
        let mut seen = 0u32;
        let mut done = false;
        match way {
            0 => {
                while !done {
                    let found = atomic::compare_exchange(&mut cells[0], seen, seen + 1);
                    if found == seen {
                        done = true;
                    } else {
                        seen = found;
                    }
                }
            }
            1 => loop {
                let old = atomic::or(&mut cells[0], 0);
                if old >= 1000 || atomic::compare_exchange(&mut cells[0], old, old + 1) == old {
                    break;
                }
            },
            2 => {
                let mut slot = (i * i) as usize % table.len();
                while atomic::compare_exchange(&mut table[slot], 0, i + 1) != 0 {
                    slot = (slot + 1) % table.len();
                }
                cells[0] += 1;
            }
            3 => {
                while atomic::add(&mut table[0], 1) < count {
                    cells[0] += 1;
                }
            }
            4 => {
                while seen < count {
                    let found = atomic::compare_exchange(&mut table[0], seen, seen + 1);
                    cells[0] += u32::from(found == seen);
                    seen = found;
                }
            }
            5 => {
                let leads = block::thread_idx() == 0;
                while block::broadcast(if leads { atomic::add(&mut table[0], 1) } else { 0 }) < count {
                    cells[0] += u32::from(leads);
                }
            }
            6 => {
                while seen < 3 && !try_lock(&mut table[0]) {
                    seen += 1;
                }
                cells[0] += 1;
            }
            7 => {
                while seen < 70 {
                    seen = atomic::compare_exchange(&mut cells[0], seen, seen.max(70));
                }
            }
            8 => loop {
                if let Some(old) = try_to_raise(&mut cells[0], 70) {
                    table[i as usize] = old;
                    break;
                }
            },
            9 => {
                let word = (i / 32) as usize;
                loop {
                    let bit = 1 << seen.trailing_ones();
                    seen = atomic::or(&mut table[word], bit);
                    if seen & bit == 0 {
                        break;
                    }
                }
                cells[0] += 1;
            }
            10 => {
                while seen & 2 == 0 {
                    seen = atomic::compare_exchange(&mut table[0], seen, seen | 2);
                }
                cells[0] += 1;
            }
            _ => {
                let mut found = 1;
                while found != seen {
                    seen = found;
                    found = atomic::compare_exchange(&mut cells[0], seen, seen + 1);
                }
            }
        }
    }
}

cases! {
    fn a_spin_lock_is_refused_with_what_to_write_instead(device) {
        let outcome = run!(device, spin(&mut array(device, &[0]), &mut array(device, &[0])));
        assert_says(outcome, &["waits for another iteration", "`state`", "@spin", "retry `atomic::compare_exchange`"]);
    }

    fn a_lock_free_loop_runs(device) {
        for way in 0..12 {
            let mut cells = array(device, &[0]);
            run!(device, lock_free(70, &mut cells, &mut array(device, &[0; 71]), way))?;
            assert_eq!(cells.to_vec()?, [70], "in way {way}");
        }
    }
}

#[test]
fn every_way_of_waiting_is_refused() -> quadrille::Result<()> {
    let device = Device::open("cpu")?;
    for way in 0..18 {
        println!("way {way}");
        let outcome = waiting(&Plan::new("cpu")?, &mut array(&device, &[0]), &mut array(&device, &[0]), way);
        assert_says(outcome, &["waits for another iteration"]);
    }
    Ok(())
}
