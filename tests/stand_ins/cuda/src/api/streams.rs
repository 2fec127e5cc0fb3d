//! Streams and events.

use stand_in_common::api::prelude::*;

use crate::driver::call_on_device;

stand_in_common::export_streams! {
    call_on_device: call_on_device,
    synchronize_all: cuCtxSynchronize,
    create_stream: cuStreamCreate,
    destroy_stream: cuStreamDestroy_v2,
    synchronize: cuStreamSynchronize,
    wait_event: cuStreamWaitEvent,
    create_event: cuEventCreate,
    destroy_event: cuEventDestroy_v2,
    record: cuEventRecord,
    query: cuEventQuery,
    synchronize_event: cuEventSynchronize,
    elapsed: cuEventElapsedTime,
}
