//! The functions that inspect and launch kernels, which both drivers have. Each driver loads modules in its own way.

/// Exports the functions for modules and launches under the given names.
#[macro_export]
macro_rules! export_modules {
    (
        call_on_device: $call_on_device:path,
        unload: $unload:ident,
        function: $function:ident,
        attribute: $attribute:ident,
        resident_blocks: $resident_blocks:ident,
        launch: $launch:ident,
    ) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $unload(module: Handle) -> u32 {
            count_wait();
            $call_on_device(stringify!($unload), |machine, device| machine.gpu(device)?.unload(module))
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(function: Out<Handle>, module: Handle, name: *const c_char) -> u32 {
            $call_on_device(stringify!($function), |machine, device| {
                // SAFETY: the name is a C string.
                let name = unsafe { string(name) }?.to_string_lossy();
                put(function, || machine.gpu(device)?.function(module, &name))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $attribute(value: Out<u32>, attribute: u32, function: Handle) -> u32 {
            $call_on_device(stringify!($attribute), |machine, device| {
                put(value, || machine.gpu(device)?.attribute(function, attribute))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $resident_blocks(
            blocks: Out<u32>,
            function: Handle,
            threads: u32,
            shared_bytes: usize,
        ) -> u32 {
            $call_on_device(stringify!($resident_blocks), |machine, device| {
                put(blocks, || machine.gpu(device)?.resident_blocks(function, threads, shared_bytes as u32))
            })
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $launch(
            function: Handle,
            grid_x: u32,
            grid_y: u32,
            grid_z: u32,
            block_x: u32,
            block_y: u32,
            block_z: u32,
            shared_bytes: u32,
            stream: Handle,
            params: *const *const c_void,
            extra: *const *const c_void,
        ) -> u32 {
            $call_on_device(stringify!($launch), |machine, device| {
                if !extra.is_null() {
                    return Err(Failure::new(INVALID_VALUE, "`extra` is not supported"));
                }
                let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
                // SAFETY: as the caller promises.
                let launch = unsafe { machine.prepare(device, function, shape, params) }?;
                machine.launch(device, stream, launch)
            })
        }
    };
}
