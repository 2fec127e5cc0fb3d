//! The random numbers of the benchmarks' inputs. `peers/WORKLOADS.md` defines the hash.
#![allow(dead_code, reason = "each benchmark uses a part")]

/// Returns number `i` of a random series from 0 to 1.
pub fn unit(seed: u32, i: usize) -> f64 {
    let x = (i as u32).wrapping_add(seed.wrapping_mul(0x9E37_79B9));
    let x = (x ^ x >> 16).wrapping_mul(0x7FEB_352D);
    let x = (x ^ x >> 15).wrapping_mul(0x846C_A68B);
    f64::from((x ^ x >> 16) >> 8) / f64::from(1 << 24)
}

/// Returns number `i` of a random series from -1 to 1.
pub fn signed(seed: u32, i: usize) -> f64 {
    2.0 * unit(seed, i) - 1.0
}
