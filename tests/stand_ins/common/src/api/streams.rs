//! The functions for streams and events, which both drivers have.

/// Exports the functions for streams and events under the given names.
#[macro_export]
macro_rules! export_streams {
    (
        call_on_device: $call_on_device:path,
        synchronize_all: $synchronize_all:ident,
        create_stream: $create_stream:ident,
        destroy_stream: $destroy_stream:ident,
        synchronize: $synchronize:ident,
        wait_event: $wait_event:ident,
        create_event: $create_event:ident,
        destroy_event: $destroy_event:ident,
        record: $record:ident,
        query: $query:ident,
        synchronize_event: $synchronize_event:ident,
        elapsed: $elapsed:ident,
    ) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $synchronize_all() -> u32 {
            $call_on_device(stringify!($synchronize_all), |machine, device| machine.synchronize_all(device))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $create_stream(stream: Out<Handle>, flags: u32) -> u32 {
            $call_on_device(stringify!($create_stream), |machine, device| {
                put(stream, || machine.create_stream(device, flags))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $destroy_stream(stream: Handle) -> u32 {
            $call_on_device(stringify!($destroy_stream), |machine, _| machine.destroy_stream(stream))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $synchronize(stream: Handle) -> u32 {
            $call_on_device(stringify!($synchronize), |machine, device| machine.synchronize(device, stream))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $wait_event(stream: Handle, event: Handle, _flags: u32) -> u32 {
            $call_on_device(stringify!($wait_event), |machine, device| machine.wait_event(device, stream, event))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $create_event(event: Out<Handle>, flags: u32) -> u32 {
            $call_on_device(stringify!($create_event), |machine, device| {
                put(event, || Ok(machine.create_event(device, flags)))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $destroy_event(event: Handle) -> u32 {
            $call_on_device(stringify!($destroy_event), |machine, _| machine.destroy_event(event))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $record(event: Handle, stream: Handle) -> u32 {
            $call_on_device(stringify!($record), |machine, device| machine.record(device, event, stream))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $query(event: Handle) -> u32 {
            $call_on_device(stringify!($query), |machine, _| machine.query(event))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $synchronize_event(event: Handle) -> u32 {
            $call_on_device(stringify!($synchronize_event), |machine, _| machine.synchronize_event(event))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $elapsed(milliseconds: Out<f32>, start: Handle, end: Handle) -> u32 {
            $call_on_device(stringify!($elapsed), |machine, _| put(milliseconds, || machine.elapsed(start, end)))
        }
    };
}
