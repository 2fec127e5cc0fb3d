//! The device `cpu`, which runs compiled kernels on a pool of threads. Its arrays are handled by the host back end.

mod claims;
mod contest;
mod copies;
mod fusion;
mod journals;
mod parts;
mod pool;
mod run;
mod shadows;
mod sharing;

use std::sync::Arc;

use self::copies::Copies;
use self::pool::Pool;
use self::shadows::Shadows;
use crate::backend::{Executable, Opened};
use crate::base::{Result, Spec};
use crate::compile::{Built, Platform, Request};
use crate::devices::host::{Engine, Host, Workspaces};
use crate::statistics::Statistics;

/// The worker threads of one device, and the memory that they work and accumulate in.
struct Workers {
    pool: Pool,
    copies: Copies,
    shadows: Shadows,
    workspaces: Workspaces,
    statistics: Arc<Statistics>,
    /// Whether results must be the same for any number of threads.
    is_deterministic: bool,
}

/// Opens a CPU device.
pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let platform = Platform::cpu(spec)?.with_pack()?;
    open_as(platform.threads, platform, spec)
}

/// Opens a CPU device that presents itself as `platform`. Its threads start when a loop first needs them.
pub(crate) fn open_as(threads: usize, platform: Platform, spec: &Spec) -> Result<Opened> {
    Host::open(platform, spec, |heap, statistics| {
        Arc::new(Workers {
            pool: Pool::new(threads - 1),
            copies: Copies::new(heap.clone()),
            shadows: Shadows::new(heap.clone()),
            workspaces: Workspaces::new(heap.clone()),
            statistics,
            is_deterministic: spec.deterministic.unwrap_or(false),
        })
    })
}

impl Engine for Arc<Workers> {
    fn load(&self, request: &Request, _: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(run::CpuKernel::new(built, self.clone()).map_err(|error| request.failed(error))?))
    }

    fn release_memory(&self) {
        self.copies.clear();
        self.shadows.clear();
        self.workspaces.clear();
    }
}
