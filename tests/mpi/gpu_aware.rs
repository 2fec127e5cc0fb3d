//! Makes the MPI library take the addresses of the stand-in for CUDA, as a GPU-aware MPI takes those of a real GPU.
//!
//! These functions replace MPI's own, which they call through its profiling interface. Like a real library, they copy device
//! memory at once, and wait for no stream.
#![allow(non_snake_case, reason = "they are MPI's names")]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use libloading::Library;

type Address = *mut c_void;
/// A handle is a pointer in Open MPI and an `int` in MPICH. Both are passed in a register.
type Handle = usize;

static IS_ON: AtomicBool = AtomicBool::new(false);
static HAS_SEEN: AtomicBool = AtomicBool::new(false);
/// The copies that requests are using, each with its request.
static PENDING: Mutex<Vec<(Handle, Staged)>> = Mutex::new(Vec::new());

pub fn turn_on() {
    IS_ON.store(true, Relaxed);
}

pub fn has_seen_device_memory() -> bool {
    HAS_SEEN.load(Relaxed)
}

unsafe extern "C" {
    fn PMPI_Type_size(datatype: Handle, size: *mut c_int) -> c_int;
    fn PMPI_Wait(request: *mut u32, status: Address) -> c_int;
}

/// Calls one of the driver's blocking copies, and returns whether it has succeeded.
fn copy(name: &str, to: usize, from: usize, bytes: usize) -> bool {
    // SAFETY: loading the stand-in runs only its own initialisers.
    static DRIVER: LazyLock<Library> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());
    // SAFETY: that is the signature of both copies, and the stand-in checks the device's address.
    unsafe { DRIVER.get::<extern "C" fn(usize, usize, usize) -> u32>(name).unwrap()(to, from, bytes) == 0 }
}

/// A buffer of a call, with a copy on the host if it is on the device.
struct Staged {
    address: usize,
    copy: Option<Vec<u8>>,
    is_received: bool,
}

impl Staged {
    fn new(address: Address, count: c_int, datatype: Handle, is_received: bool) -> Self {
        let mut size = 0;
        // SAFETY: the type is the caller's, and `mincore` only looks at the page.
        let is_mapped = unsafe {
            PMPI_Type_size(datatype, &raw mut size);
            libc::mincore(address.map_addr(|own| own & !4095), 1, [0].as_mut_ptr()) == 0
        };
        let mut bytes = vec![0; (count * size) as usize];
        let is_on_device = IS_ON.load(Relaxed) && !is_mapped && count > 0;
        if is_on_device {
            assert!(copy("cuMemcpyDtoH_v2", bytes.as_mut_ptr() as usize, address as usize, bytes.len()));
            HAS_SEEN.store(true, Relaxed);
        }
        Self { address: address as usize, copy: is_on_device.then_some(bytes), is_received }
    }

    fn on_host(&mut self) -> Address {
        self.copy.as_mut().map_or(self.address as Address, |bytes| bytes.as_mut_ptr().cast())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(bytes) = self.copy.as_ref().filter(|_| self.is_received) {
            assert!(copy("cuMemcpyHtoD_v2", self.address, bytes.as_ptr() as usize, bytes.len()));
        }
    }
}

/// Defines a function that takes a buffer, a count, a type and these further parameters. `keep` gets the staged buffer.
macro_rules! replace {
    ($($name:ident = $real:ident($($param:ident: $ty:ty),*), $is_received:literal, $keep:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(buffer: Address, count: c_int, datatype: Handle, $($param: $ty),*) -> c_int {
            unsafe extern "C" {
                fn $real(buffer: Address, count: c_int, datatype: Handle, $($param: $ty),*) -> c_int;
            }
            let mut staged = Staged::new(buffer, count, datatype, $is_received);
            // SAFETY: the arguments are the caller's.
            let status = unsafe { $real(staged.on_host(), count, datatype, $($param),*) };
            $keep(staged);
            status
        }
    )*};
}

/// Keeps a buffer until its request is waited for. The low 32 bits of a request tell it from the others.
fn until(request: *mut u32) -> impl Fn(Staged) {
    // SAFETY: MPI has just written the request.
    move |staged| PENDING.lock().unwrap().push((unsafe { *request } as Handle, staged))
}

replace! {
    MPI_Bcast = PMPI_Bcast(root: c_int, ranks: Handle), true, drop;
    MPI_Send = PMPI_Send(rank: c_int, tag: c_int, ranks: Handle), false, drop;
    MPI_Recv = PMPI_Recv(rank: c_int, tag: c_int, ranks: Handle, status: Address), true, drop;
    MPI_Isend = PMPI_Isend(rank: c_int, tag: c_int, ranks: Handle, request: *mut u32), false, until(request);
    MPI_Irecv = PMPI_Irecv(rank: c_int, tag: c_int, ranks: Handle, request: *mut u32), true, until(request);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Wait(request: *mut u32, status: Address) -> c_int {
    // SAFETY: the arguments are the caller's.
    let (handle, status) = unsafe { (*request as Handle, PMPI_Wait(request, status)) };
    PENDING.lock().unwrap().retain(|own| own.0 != handle);
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Allreduce(
    from: Address,
    to: Address,
    count: c_int,
    datatype: Handle,
    op: Handle,
    ranks: Handle,
) -> c_int {
    unsafe extern "C" {
        fn PMPI_Allreduce(
            from: Address,
            to: Address,
            count: c_int,
            datatype: Handle,
            op: Handle,
            ranks: Handle,
        ) -> c_int;
    }
    let mut from = Staged::new(from, count, datatype, false);
    let mut to = Staged::new(to, count, datatype, true);
    // SAFETY: the arguments are the caller's.
    unsafe { PMPI_Allreduce(from.on_host(), to.on_host(), count, datatype, op, ranks) }
}

#[unsafe(no_mangle)]
extern "C" fn MPIX_Query_cuda_support() -> c_int {
    IS_ON.load(Relaxed).into()
}
