//! The functions that allocate, fill and copy memory, which both drivers have.

/// Exports the functions for memory under the given names.
#[macro_export]
macro_rules! export_memory {
    (
        call_on_device: $call_on_device:path,
        allocate: $allocate:ident,
        free: $free:ident,
        allocate_pinned: $allocate_pinned:ident,
        free_pinned: $free_pinned:ident,
        fill: $fill:ident,
        upload: $upload:ident,
        download: $download:ident,
        copy: $copy:ident,
    ) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $allocate(address: Out<u64>, size: usize) -> u32 {
            $call_on_device(stringify!($allocate), |machine, device| {
                put(address, || machine.gpu(device)?.allocate(size))
            })
        }

        /// It does not wait for the work that uses the memory, though a real driver may.
        #[unsafe(no_mangle)]
        pub extern "C" fn $free(address: u64) -> u32 {
            count_wait();
            $call_on_device(stringify!($free), |machine, device| machine.gpu(device)?.free(address))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $allocate_pinned(host: Out<usize>, size: usize, _flags: u32) -> u32 {
            $call_on_device(stringify!($allocate_pinned), |machine, _| put(host, || Ok(machine.allocate_pinned(size))))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $free_pinned(host: usize) -> u32 {
            $call_on_device(stringify!($free_pinned), |machine, _| machine.free_pinned(host))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $fill(address: u64, value: u8, size: usize, stream: Handle) -> u32 {
            $call_on_device(stringify!($fill), |machine, device| machine.fill(device, stream, address, value, size))
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $upload(to: u64, from: usize, size: usize, stream: Handle) -> u32 {
            $call_on_device(stringify!($upload), |machine, device| {
                // SAFETY: as the caller promises.
                unsafe { machine.copy(device, stream, Place::Device(device, to), Place::Host(from), size) }
            })
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $download(to: usize, from: u64, size: usize, stream: Handle) -> u32 {
            $call_on_device(stringify!($download), |machine, device| {
                // SAFETY: as the caller promises.
                unsafe { machine.copy(device, stream, Place::Host(to), Place::Device(device, from), size) }
            })
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $copy(to: u64, from: u64, size: usize, stream: Handle) -> u32 {
            $call_on_device(stringify!($copy), |machine, device| {
                // SAFETY: as the caller promises.
                unsafe { machine.copy(device, stream, Place::Device(device, to), Place::Device(device, from), size) }
            })
        }
    };
}
