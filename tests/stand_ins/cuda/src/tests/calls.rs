//! The exported functions share the state of the process, so one test has them to itself.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::{ptr, thread};

use super::{CONFIG, module};
use crate::api::{devices::*, memory::*, modules::*, streams::*};
use crate::hooks::*;
use crate::status::*;

#[track_caller]
fn get<T: Default>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> u32) -> T {
    let mut value = MaybeUninit::new(T::default());
    assert_eq!(call(Some(&mut value)), SUCCESS);
    // SAFETY: it began with a value.
    unsafe { value.assume_init() }
}

#[test]
fn calls_follow_the_life_of_a_context() {
    assert_eq!(cuCtxSynchronize(), NOT_INITIALIZED);
    // This keeps `cuInit` from reading the environment.
    crate::driver::lock().config = Some(CONFIG);
    assert_eq!(cuInit(0), SUCCESS);
    assert_eq!(cuDeviceGet(Some(&mut MaybeUninit::uninit()), 2), INVALID_DEVICE);
    assert_eq!(cuDeviceGetCount(None), INVALID_VALUE);
    let mut name = [1u8; 64];
    // SAFETY: the buffer has that length.
    assert_eq!(unsafe { cuDeviceGetName(name.as_mut_ptr().cast(), 64, 0) }, SUCCESS);
    assert_eq!(CStr::from_bytes_until_nul(&name), Ok(c"Quadrille stand-in sm_120"));

    let context = get(|out| cuDevicePrimaryCtxRetain(out, 0));
    assert_eq!(cuCtxSynchronize(), INVALID_CONTEXT);
    assert_eq!(cuCtxSetCurrent(context), SUCCESS);
    assert_eq!(thread::spawn(|| cuCtxSynchronize()).join().unwrap(), INVALID_CONTEXT);

    // SAFETY: the name is a C string.
    unsafe { stand_in_fail_next(c"cuMemAlloc_v2".as_ptr(), OUT_OF_MEMORY) };
    assert_eq!(cuMemAlloc_v2(Some(&mut MaybeUninit::uninit()), 8), OUT_OF_MEMORY);
    let buffer = get(|out| cuMemAlloc_v2(out, 8));
    // SAFETY: the name is a C string.
    assert_eq!(unsafe { stand_in_calls(c"cuMemAlloc".as_ptr()) }, 2);

    let text = CString::new(module("ld.param.b32 %r1, [small]; mad.wide.u32 %rd1, %r0, 8, %rd0; st.b32 [%rd1], %r1;"))
        .unwrap();
    // SAFETY: the text is a C string.
    let module = get(|out| unsafe { cuModuleLoadData(out, text.as_ptr()) });
    // SAFETY: the name is a C string.
    let function = get(|out| unsafe { cuModuleGetFunction(out, module, c"k".as_ptr()) });
    let small = 42u32;
    let mut word = 0u32;
    let params = [ptr::from_ref(&small).cast(), ptr::from_ref(&buffer).cast()];
    // SAFETY: the parameters are the kernel's.
    let launch =
        |threads| unsafe { cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, 0, params.as_ptr(), ptr::null()) };
    assert_eq!(launch(1), SUCCESS);
    // SAFETY: the word has that size.
    assert_eq!(unsafe { cuMemcpyDtoH_v2((&raw mut word).expose_provenance(), buffer, 4) }, SUCCESS);
    assert_eq!(word, 42);

    // The second thread stores past the buffer.
    assert_eq!(launch(2), SUCCESS);
    assert_eq!([cuCtxSynchronize(), cuMemsetD8_v2(buffer, 0, 8), launch(1)], [ILLEGAL_ADDRESS; 3]);

    assert_eq!(cuDevicePrimaryCtxRelease_v2(0), SUCCESS);
    assert_eq!(cuCtxSynchronize(), CONTEXT_IS_DESTROYED);
    assert_eq!(cuDevicePrimaryCtxRelease_v2(0), INVALID_CONTEXT);
    assert_eq!((stand_in_live_bytes(), stand_in_live_modules()), (8, 1));
}
