//! The functions for graphs without loops, which both drivers have.

/// Exports the functions for graphs under the given names. `kernel_node` is the driver's struct for a kernel node. The
/// drivers order its fields differently, but the fields must have the names that are used here.
#[macro_export]
macro_rules! export_graphs {
    (
        call_on_device: $call_on_device:path,
        kernel_node: $node:ident,
        create: $create:ident,
        destroy: $destroy:ident,
        add_launch: $add_launch:ident,
        instantiate: $instantiate:ident,
        destroy_executable: $destroy_executable:ident,
        update: $update:ident,
        launch: $launch:ident,
    ) => {
        /// Returns the launch that a node describes. The node's parameters must be those of its function.
        unsafe fn node_launch<G: Gpu>(
            machine: &mut $crate::machine::Machine<G>,
            device: i32,
            node: Option<&$node>,
        ) -> Result<Launch> {
            let Some(&$node { function, grid, block, shared_bytes, params, extra: 0, .. }) = node else {
                return Err(Failure::new(INVALID_VALUE, "the node is null, or has `extra`"));
            };
            // SAFETY: as the caller promises.
            unsafe { machine.prepare(device, function, Shape { grid, block, shared_bytes }, params) }
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $create(graph: Out<Handle>, _flags: u32) -> u32 {
            $call_on_device(stringify!($create), |machine, _| put(graph, || Ok(machine.create_graph())))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $destroy(graph: Handle) -> u32 {
            $call_on_device(stringify!($destroy), |machine, _| machine.destroy_graph(graph))
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $add_launch(
            node: Out<Handle>,
            graph: Handle,
            after: *const Handle,
            count: usize,
            params: Option<&$node>,
        ) -> u32 {
            $call_on_device(stringify!($add_launch), |machine, device| {
                // SAFETY: as the caller promises.
                let after = unsafe { items(after, count) }?;
                // SAFETY: as the caller promises.
                let launch = unsafe { node_launch(machine, device, params) }?;
                put(node, || machine.add_launch(graph, after, launch))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $instantiate(executable: Out<Handle>, graph: Handle, _flags: u64) -> u32 {
            $call_on_device(stringify!($instantiate), |machine, device| {
                let chain_len = machine.chain_len(graph)?;
                machine.gpu(device)?.admit_graph(chain_len)?;
                put(executable, || machine.instantiate(device, graph))
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $destroy_executable(executable: Handle) -> u32 {
            $call_on_device(stringify!($destroy_executable), |machine, _| machine.destroy_executable(executable))
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $update(executable: Handle, node: Handle, params: Option<&$node>) -> u32 {
            $call_on_device(stringify!($update), |machine, device| {
                // SAFETY: as the caller promises.
                let launch = unsafe { node_launch(machine, device, params) }?;
                machine.gpu(device)?.admit_update(executable)?;
                machine.update(executable, node, launch)
            })
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $launch(executable: Handle, stream: Handle) -> u32 {
            $call_on_device(stringify!($launch), |machine, device| machine.launch_graph(device, executable, stream))
        }
    };
}
