//! Streams and events.

use stand_in_common::pointers::{Out, put};

use crate::context::Handle;
use crate::driver::call_on_device;

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> u32 {
    call_on_device("cuCtxSynchronize", |machine, device| machine.synchronize_all(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> u32 {
    call_on_device("cuStreamCreate", |machine, device| put(stream, || machine.create_stream(device, flags)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(stream: Handle) -> u32 {
    call_on_device("cuStreamDestroy", |machine, _| machine.destroy_stream(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> u32 {
    call_on_device("cuStreamSynchronize", |machine, device| machine.synchronize(device, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> u32 {
    call_on_device("cuStreamWaitEvent", |machine, device| machine.wait_event(device, stream, event))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> u32 {
    call_on_device("cuEventCreate", |machine, device| put(event, || Ok(machine.create_event(device, flags))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> u32 {
    call_on_device("cuEventDestroy", |machine, _| machine.destroy_event(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> u32 {
    call_on_device("cuEventRecord", |machine, device| machine.record(device, event, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventQuery(event: Handle) -> u32 {
    call_on_device("cuEventQuery", |machine, _| machine.query(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> u32 {
    call_on_device("cuEventSynchronize", |machine, _| machine.synchronize_event(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> u32 {
    call_on_device("cuEventElapsedTime", |machine, _| put(milliseconds, || machine.elapsed(start, end)))
}
