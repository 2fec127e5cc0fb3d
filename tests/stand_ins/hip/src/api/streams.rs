//! Streams and events.

use stand_in_common::api::prelude::*;

use crate::runtime::call_on_device;

stand_in_common::export_streams! {
    call_on_device: call_on_device,
    synchronize_all: hipDeviceSynchronize,
    create_stream: hipStreamCreateWithFlags,
    destroy_stream: hipStreamDestroy,
    synchronize: hipStreamSynchronize,
    wait_event: hipStreamWaitEvent,
    create_event: hipEventCreateWithFlags,
    destroy_event: hipEventDestroy,
    record: hipEventRecord,
    query: hipEventQuery,
    synchronize_event: hipEventSynchronize,
    elapsed: hipEventElapsedTime,
}
