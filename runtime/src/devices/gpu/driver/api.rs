//! The table of driver functions. It serves both CUDA and HIP, since most of their functions differ only in name.
//!
//! Results are plain integers, because the vendors keep adding codes. If a driver lacks a function, that is an error
//! only when the function is called.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::Handle;

/// The driver's name for a function, and the function if the driver has it.
#[derive(Clone, Copy)]
pub(super) struct Entry<F>(pub &'static str, pub Option<F>);

type Pointer = *mut c_void;
type Out = *mut Handle;
type After = *const Handle;

/// Returns the entry for the first of `names` that `find` knows.
///
/// # Safety
/// `find` must return functions of the type `F`.
unsafe fn entry<F: Copy>(names: &[&'static str], find: &impl Fn(&str) -> Option<*const ()>) -> Entry<F> {
    let found = names.iter().find_map(|name| find(name));
    // SAFETY: as the caller promises.
    Entry(names.first().unwrap_or(&""), found.map(|function| unsafe { std::mem::transmute_copy(&function) }))
}

/// Defines `Api`. Each row has a field's name, CUDA's names for the function, HIP's name, and the parameters.
macro_rules! table {
    ($($field:ident: [$($cuda:ident)*] [$($hip:ident)?] ($($param:ty),*);)*) => {
        pub(super) struct Api {
            $(pub $field: Entry<unsafe extern "C" fn($($param),*) -> c_int>,)*
        }

        impl Api {
            /// Builds the table for CUDA. `find` must return the address of NVIDIA's function of that name.
            pub unsafe fn cuda(find: impl Fn(&str) -> Option<*const ()>) -> Self {
                // SAFETY: these are the signatures in the vendor's header.
                unsafe { Self { $($field: entry(&[$(stringify!($cuda)),*], &find),)* } }
            }

            /// Builds the table for HIP. `find` must return the address of AMD's function of that name.
            pub unsafe fn hip(find: impl Fn(&str) -> Option<*const ()>) -> Self {
                // SAFETY: as above.
                unsafe { Self { $($field: entry(&[$(stringify!($hip))?], &find),)* } }
            }
        }

        /// Returns the address of one of HIP's functions in the table, when HIP is linked at build time.
        #[cfg(feature = "hip-sys")]
        pub(super) fn linked(name: &str) -> Option<*const ()> {
            let all = [$($((stringify!($hip), hip_sys::hiprt::$hip as *const ()),)?)*];
            all.into_iter().find_map(|(known, function)| (known == name).then_some(function))
        }
    };
}

table! {
    init: [cuInit] [hipInit] (c_uint);
    count: [cuDeviceGetCount] [hipGetDeviceCount] (*mut c_int);
    cuda_version: [cuDriverGetVersion] [] (*mut c_int);
    cuda_describe: [cuGetErrorString] [] (c_int, *mut *const c_char);
    cuda_device: [cuDeviceGet] [] (*mut c_int, c_int);
    cuda_attribute: [cuDeviceGetAttribute] [] (*mut c_int, c_int, c_int);
    cuda_total_memory: [cuDeviceTotalMem_v2] [] (*mut usize, c_int);
    cuda_retain: [cuDevicePrimaryCtxRetain] [] (Out, c_int);
    cuda_release: [cuDevicePrimaryCtxRelease_v2] [] (c_int);
    cuda_get_context: [cuCtxGetCurrent] [] (Out);
    cuda_set_context: [cuCtxSetCurrent] [] (Handle);
    hip_get_device: [] [hipGetDevice] (*mut c_int);
    hip_set_device: [] [hipSetDevice] (c_int);
    hip_peek_error: [] [hipPeekAtLastError] ();
    hip_take_error: [] [hipGetLastError] ();
    sync_all: [cuCtxSynchronize] [hipDeviceSynchronize] ();

    allocate: [cuMemAlloc_v2] [hipMalloc] (*mut u64, usize);
    free: [cuMemFree_v2] [hipFree] (u64);
    hip_memory_info: [] [hipMemGetInfo] (*mut usize, *mut usize);
    allocate_pinned: [cuMemHostAlloc] [hipHostMalloc] (*mut *mut u8, usize, c_uint);
    free_pinned: [cuMemFreeHost] [hipHostFree] (*mut u8);
    fill: [cuMemsetD8Async] [hipMemsetD8Async] (u64, u8, usize, Handle);
    upload: [cuMemcpyHtoDAsync_v2] [hipMemcpyHtoDAsync] (u64, *const u8, usize, Handle);
    download: [cuMemcpyDtoHAsync_v2] [hipMemcpyDtoHAsync] (*mut u8, u64, usize, Handle);
    copy: [cuMemcpyDtoDAsync_v2] [hipMemcpyDtoDAsync] (u64, u64, usize, Handle);
    can_reach: [cuDeviceCanAccessPeer] [hipDeviceCanAccessPeer] (*mut c_int, c_int, c_int);
    cuda_enable_peer: [cuCtxEnablePeerAccess] [] (Handle, c_uint);
    hip_enable_peer: [] [hipDeviceEnablePeerAccess] (c_int, c_uint);
    cuda_copy_peer: [cuMemcpyPeerAsync] [] (u64, Handle, u64, Handle, usize, Handle);
    hip_copy_peer: [] [hipMemcpyPeerAsync] (u64, c_int, u64, c_int, usize, Handle);

    create_stream: [cuStreamCreate] [hipStreamCreateWithFlags] (Out, c_uint);
    destroy_stream: [cuStreamDestroy_v2] [hipStreamDestroy] (Handle);
    sync_stream: [cuStreamSynchronize] [hipStreamSynchronize] (Handle);
    follow: [cuStreamWaitEvent] [hipStreamWaitEvent] (Handle, Handle, c_uint);
    create_event: [cuEventCreate] [hipEventCreateWithFlags] (Out, c_uint);
    destroy_event: [cuEventDestroy_v2] [hipEventDestroy] (Handle);
    record: [cuEventRecord] [hipEventRecord] (Handle, Handle);
    query: [cuEventQuery] [hipEventQuery] (Handle);
    sync_event: [cuEventSynchronize] [hipEventSynchronize] (Handle);
    elapsed: [cuEventElapsedTime] [hipEventElapsedTime] (*mut f32, Handle, Handle);

    load: [cuModuleLoadData] [hipModuleLoadData] (Out, *const u8);
    unload: [cuModuleUnload] [hipModuleUnload] (Handle);
    function: [cuModuleGetFunction] [hipModuleGetFunction] (Out, Handle, *const c_char);
    cuda_set_attribute: [cuFuncSetAttribute] [] (Handle, c_int, c_int);
    attribute: [cuFuncGetAttribute] [hipFuncGetAttribute] (*mut c_int, c_int, Handle);
    resident_blocks: [cuOccupancyMaxActiveBlocksPerMultiprocessor] [hipModuleOccupancyMaxActiveBlocksPerMultiprocessor]
        (*mut c_int, Handle, c_int, usize);
    launch: [cuLaunchKernel] [hipModuleLaunchKernel]
        (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Pointer, *mut Pointer);

    create_graph: [cuGraphCreate] [] (Out, c_uint);
    destroy_graph: [cuGraphDestroy] [] (Handle);
    add_launch: [cuGraphAddKernelNode_v2 cuGraphAddKernelNode] [] (Out, Handle, After, usize, Pointer);
    create_condition: [cuGraphConditionalHandleCreate] [] (*mut u64, Handle, Handle, c_uint, c_uint);
    add_node: [cuGraphAddNode] [] (Out, Handle, After, usize, Pointer);
    instantiate: [cuGraphInstantiateWithFlags] [] (Out, Handle, u64);
    destroy_executable: [cuGraphExecDestroy] [] (Handle);
    update: [cuGraphExecKernelNodeSetParams_v2 cuGraphExecKernelNodeSetParams] [] (Handle, Handle, Pointer);
    launch_graph: [cuGraphLaunch] [] (Handle, Handle);
}
