//! What another library on the same thread sees of the driver.

use quadrille::prelude::*;
use quadrille::{Graph, Result};

use crate::failures::add;
use crate::stand_in::{CUDA, HIP};

type Get<T> = unsafe extern "C" fn(*mut T) -> u32;

/// Uses a GPU in many ways, some of which make a call fail that the runtime tolerates.
fn work(spec: &str) -> Result<()> {
    let device = Device::open(spec)?;
    let mut x = Array::zeros(&device, [4])?;
    Graph::new(&device)?.run(|on| add(on, &mut x, 1))?;
    assert!(!device.event()?.is_done()? && Array::<u8>::zeros(&device, [5 << 30]).is_err());
    assert_eq!(x.to_vec()?, [1; 4]);
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn the_current_context_stays_as_it_was() -> Result<()> {
    let _gpu = Device::open("cuda:1")?;
    let mut theirs = 0u64;
    let mut found = 0u64;
    // SAFETY: those are the functions' signatures.
    unsafe {
        let set = CUDA.function::<unsafe extern "C" fn(u64) -> u32>("cuCtxSetCurrent");
        CUDA.function::<unsafe extern "C" fn(*mut u64, i32) -> u32>("cuDevicePrimaryCtxRetain")(&raw mut theirs, 1);
        for context in [theirs, 0] {
            assert_eq!(set(context), 0);
            work("cuda:0")?;
            CUDA.function::<Get<u64>>("cuCtxGetCurrent")(&raw mut found);
            assert_eq!(found, context);
        }
        CUDA.function::<unsafe extern "C" fn(i32) -> u32>("cuDevicePrimaryCtxRelease_v2")(1);
    }
    Ok(())
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn the_current_device_and_the_last_error_stay_as_they_were() -> Result<()> {
    let mut found = 0;
    // SAFETY: those are the functions' signatures.
    unsafe {
        HIP.function::<unsafe extern "C" fn(i32) -> u32>("hipSetDevice")(1);
        work("hip:0")?;
        HIP.function::<Get<i32>>("hipGetDevice")(&raw mut found);
        assert_eq!((found, HIP.function::<unsafe extern "C" fn() -> u32>("hipGetLastError")()), (1, 0));
    }
    Ok(())
}
