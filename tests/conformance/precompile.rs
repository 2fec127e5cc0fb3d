//! Compiling ahead.

use quadrille::prelude::*;
use quadrille::{Error, Precompiler};

use crate::harness::{array, loaded};

#[kernel]
fn through_shared(x: &mut Array<u32>, #[comptime] len: usize) {
    #[block_dim(1)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u32>::new([len]);
        tile[0] = len as u32;
        x[i] += tile[0];
    }
}

cases! {
    fn kernels_that_are_compiled_ahead_launch_warm(device) {
        let (ahead, mut x, mut seen) = (Precompiler::new(device), array(device, &[0]), Vec::new());
        [1, 2, 1 << 28, 1, 3].into_iter().try_for_each(|len| through_shared(&ahead, &mut x, len))?;
        let outcome = ahead.compile(|progress| seen.push(progress.to_string()));
        assert!(matches!(outcome, Err(Error::SharedMemoryExceeded { .. })), "{outcome:?}");
        assert_eq!(seen, [1, 2, 3, 4].map(|done| format!("[{done}/4] `through_shared`")));
        assert_eq!((loaded(device), device.counters().launches), (3, 0));
        (1..=3).try_for_each(|len| through_shared(device, &mut x, len))?;
        assert_eq!((loaded(device), x.to_vec()?), (3, vec![6]));
        Precompiler::new(device).compile(|_| panic!("there is nothing to report"))?;
    }
}
