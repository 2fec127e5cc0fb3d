//! The device `check`, which finds races, overflow and other mistakes in kernels.
//!
//! It interprets each kernel on the host, under a GPU's limits. Unless its spec has `compile=off`, it also compiles
//! the kernel for that GPU, so that it refuses and dumps the same kernels as the GPU would.

use std::sync::Arc;

use quadrille_ir::interpret::{Arrays, Interpreter};
use quadrille_ir::lower::{Lowered, Options};
use quadrille_ir::passes::modes_of_accesses;
use quadrille_ir::{Fit, KernelIr, Module, Op, Outlook, Print, Region};

use crate::backend::{Call, Executable, Opened};
use crate::base::{Error, Result, Spec};
use crate::compile::{Built, KernelInfo, Platform, Request};
use crate::devices::host::{Engine, Host, Workspaces};
use crate::devices::print_log;
use crate::statistics::{Activity, Statistics};

/// The GPU that `check` imitates by default. It is common, and most other GPUs have at least as much shared memory.
const DEFAULT_TARGET: &str = "sm_86";
/// The bytes in which the interpreter holds each scalar of a local variable.
const CELL_BYTES: u64 = size_of::<u64>() as u64;

/// Opens a checking device.
pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let target = spec.selector.as_deref().unwrap_or(DEFAULT_TARGET);
    let gpu = Platform::named_gpu(target, "", spec)?;
    let platform = Platform { name: format!("check:{target}"), compiles: gpu.compiles && cfg!(feature = "jit"), ..gpu };
    Host::open(platform, spec, |heap, statistics| Checker {
        stop_at_nan: spec.nan.unwrap_or(false),
        workspaces: Arc::new(Workspaces::new(heap.clone())),
        statistics,
    })
}

/// The engine that loads kernels into the interpreter.
struct Checker {
    stop_at_nan: bool,
    workspaces: Arc<Workspaces>,
    statistics: Arc<Statistics>,
}

impl Engine for Checker {
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        let outlook = Outlook { is_cautious: true, ..Outlook::default() };
        request.isolated(|| {
            let lowered = request.lower(platform, Options { overflow_checks: true, ..Options::default() })?;
            let mut interpreter = Interpreter::new(KernelIr::new(lowered.clone(), outlook), self.stop_at_nan);
            // A check for overflow uses the old value of `a[k] = a[k] + 1`, and so would hide that this is an update.
            // The two lowerings have the same accesses, unless such a check is certain to fail.
            let unchecked = request.lower(platform, Options::default())?;
            if unchecked.access_locations() == lowered.access_locations() {
                let modes =
                    modes_of_accesses(KernelIr::new(unchecked, outlook)).map_err(|error| request.failed(error))?;
                interpreter = interpreter.with_modes(modes);
            }
            let checked: Arc<dyn Executable> = Arc::new(Checked {
                info: KernelInfo { changes: lowered.changes.clone(), ..built.info(1) }.into(),
                prints: lowered.module.prints.clone(),
                local_bytes: local_bytes(&lowered),
                interpreter,
                workspaces: self.workspaces.clone(),
                statistics: self.statistics.clone(),
            });
            Ok(checked)
        })
    }

    fn release_memory(&self) {
        self.workspaces.clear();
    }
}

/// Returns the most bytes that the interpreter holds at once for a kernel's local arrays. It keeps those of the serial
/// code, and those of every thread of one block.
fn local_bytes(kernel: &Lowered) -> usize {
    let mut in_loops = 0;
    let mut in_largest_block = 0;
    kernel.body.walk(&mut |stmt| {
        if let Op::Parallel(info) = &stmt.op {
            let in_thread = local_scalars(&kernel.module, &stmt.regions[0]);
            in_loops += in_thread;
            in_largest_block = in_largest_block.max(in_thread * info.block_dim.unwrap_or(1));
        }
    });
    let in_serial_code = local_scalars(&kernel.module, &kernel.body) - in_loops;
    ((in_serial_code + in_largest_block) * CELL_BYTES) as usize
}

/// Counts the scalars of the arrays that `region` declares. Single scalars would be registers on a device.
fn local_scalars(module: &Module, region: &Region) -> u64 {
    let mut scalars = 0;
    region.walk(&mut |stmt| {
        if let Op::Declare(buffer) = stmt.op {
            scalars += Some(module.buffer(buffer).scalar_count()).filter(|&count| count > 1).unwrap_or(0);
        }
    });
    scalars
}

/// A kernel that is loaded into the interpreter.
struct Checked {
    info: Arc<KernelInfo>,
    prints: Vec<Print>,
    local_bytes: usize,
    interpreter: Interpreter,
    workspaces: Arc<Workspaces>,
    statistics: Arc<Statistics>,
}

/// Gives the interpreter access to the arrays of a launch. Only [`Checked::run`] creates this type.
struct Borrowed;

impl Arrays for Borrowed {
    fn bytes(&mut self, address: u64, len: usize) -> &[u8] {
        // SAFETY: every index was checked, so the bytes are in an array that the launch borrows.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address as usize), len) }
    }

    fn bytes_mut(&mut self, address: u64, len: usize) -> &mut [u8] {
        // SAFETY: as above, and rustc lets a kernel write only an array that it borrows exclusively.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address as usize), len) }
    }
}

impl Executable for Checked {
    fn info(&self) -> &Arc<KernelInfo> {
        &self.info
    }

    fn prepare(&self, launch_params: &mut Vec<u64>) -> Result<Fit> {
        launch_params.resize(self.interpreter.launch_params(), 0);
        print_log::describe(launch_params, 0);
        Ok(Fit::Fits)
    }

    unsafe fn run(&self, launch_params: &mut [u64], _: &Call) -> Result<()> {
        let interpret = |launch_params: &mut [u64]| {
            let outcome = self
                .statistics
                .timed(|| Activity::Whole(self.info.clone()), || self.interpreter.run(launch_params, &mut Borrowed));
            outcome.map_err(|finding| Error::fault_at(&self.info.name, finding.message, &finding.location))
        };
        // The interpreter allocates its locals itself. The workspace only holds their place under the cap, and takes no
        // pages, as nothing touches it.
        self.workspaces.for_launch(
            self.local_bytes,
            || {},
            |_| print_log::on_host(&self.prints, launch_params, interpret),
        )
    }
}
