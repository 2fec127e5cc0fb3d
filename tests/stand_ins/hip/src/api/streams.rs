//! Streams and events.

use stand_in_common::machine::Handle;
use stand_in_common::pointers::{Out, put};

use crate::runtime::call_on_device;

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSynchronize() -> u32 {
    call_on_device("hipDeviceSynchronize", |machine, device| machine.synchronize_all(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamCreateWithFlags(stream: Out<Handle>, flags: u32) -> u32 {
    call_on_device("hipStreamCreateWithFlags", |machine, device| put(stream, || machine.create_stream(device, flags)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamDestroy(stream: Handle) -> u32 {
    call_on_device("hipStreamDestroy", |machine, _| machine.destroy_stream(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamSynchronize(stream: Handle) -> u32 {
    call_on_device("hipStreamSynchronize", |machine, device| machine.synchronize(device, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> u32 {
    call_on_device("hipStreamWaitEvent", |machine, device| machine.wait_event(device, stream, event))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) -> u32 {
    call_on_device("hipEventCreateWithFlags", |machine, device| put(event, || Ok(machine.create_event(device, flags))))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventDestroy(event: Handle) -> u32 {
    call_on_device("hipEventDestroy", |machine, _| machine.destroy_event(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventRecord(event: Handle, stream: Handle) -> u32 {
    call_on_device("hipEventRecord", |machine, device| machine.record(device, event, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventQuery(event: Handle) -> u32 {
    call_on_device("hipEventQuery", |machine, _| machine.query(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventSynchronize(event: Handle) -> u32 {
    call_on_device("hipEventSynchronize", |machine, _| machine.synchronize_event(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> u32 {
    call_on_device("hipEventElapsedTime", |machine, _| put(milliseconds, || machine.elapsed(start, end)))
}
