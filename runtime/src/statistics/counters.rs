//! Defines [`Counters`], with which a program checks how often it launches, waits, compiles and allocates.

/// What a device has done since it was opened, and the memory that it holds.
///
/// The fields from `launches` to `peak_bytes_in_use` are the same for a program on every device. The exceptions are the
/// waits that [`forbid_waits`](crate::forbid_waits) lists for GPUs, and the compilations that the disk cache saves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of kernels, on the device, on its streams, and in its graphs.
    pub launches: u64,
    /// Calls that wait for the device, whether or not it had anything left to do.
    pub syncs: u64,
    /// Kernels that LLVM has compiled.
    pub compiles: u64,
    /// Kernels that were loaded from the disk cache instead.
    pub cache_hits: u64,
    /// Arrays that have been made.
    pub allocations: u64,
    /// The bytes of the arrays that exist now, and of what tapes hold.
    pub bytes_in_use: u64,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes_in_use: u64,
    /// How often the driver, or the system, has been asked for memory.
    pub reservations: u64,
    /// The bytes that `memory=` limits: arrays, freed memory that is kept for reuse, and workspace.
    pub bytes_reserved: u64,
    /// The most that `bytes_reserved` has been.
    pub peak_bytes_reserved: u64,
}
