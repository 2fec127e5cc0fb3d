//! What a profile reports about a compiled kernel apart from its times. A device fills this in as it loads the kernel.

use std::sync::Arc;
use std::time::Duration;

use quadrille_ir::{Changes, Location};

use crate::compile::Variants;

/// The properties of a loaded kernel that are known before it runs.
#[derive(Debug)]
pub(crate) struct KernelInfo {
    pub name: String,
    pub location: Location,
    pub compile_time: Duration,
    /// Whether the code came from the disk cache.
    pub is_cached: bool,
    /// How many groups a loop needs to fill the device: one for each GPU multiprocessor, or for each CPU thread.
    pub capacity: u64,
    pub stages: Vec<StageInfo>,
    /// The values of the host's that the kernel may change, if there are any.
    pub changes: Option<Arc<Changes>>,
    /// The sizes that it suits, if it is the first variant of a kernel whose code depends on sizes.
    pub variants: Option<Arc<Variants>>,
}

/// The properties of one stage of a kernel.
#[derive(Debug, Default)]
pub(crate) struct StageInfo {
    /// Where the stage's parallel loop stands. Serial stages have no location.
    pub location: Option<Location>,
    /// Whether one thread runs the stage.
    pub is_serial: bool,
    pub shared_bytes: usize,
    /// On a GPU, the registers of each thread and the occupancy.
    pub resources: Option<(u32, f64)>,
}
