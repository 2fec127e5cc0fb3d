//! Defines [`Device`], which opens a back end, compiles kernels for it on demand, and launches them.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use quadrille_ir::Fit;
use quadrille_targets::{Target, Vendor};

use crate::backend::{Backend, Call, Executable, Opened, StreamKey};
use crate::base::{Error, Result, Spec, without_gil};
use crate::compile::{Cache, Derivatives, Kernel, Limits, Packer, Platform, Request};
use crate::devices::{check, cpu, gpu, halt};
use crate::launch::auto_profile::AutoProfile;
use crate::launch::loaded::{Borrowed, DEFAULT_LIMIT, LoadedKernels};
use crate::launch::watch::Watchers;
use crate::launch::{Arguments, Event, Launcher, Stream, sealed};
use crate::memory::Heap;
use crate::statistics::{Activity, Counters, Statistics};

/// A CPU or a GPU, on which arrays live and kernels run. A clone is the same device.
///
/// Each call of [`Device::open`] gives a device of its own, whose arrays no other can use.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    /// The profile that `QUADRILLE_PROFILE` asks for. It reports when it is dropped, so it is the first field.
    profiler: Option<AutoProfile>,
    kernels: LoadedKernels,
    derivatives: Derivatives,
    watchers: Watchers,
    cache: Option<Cache>,
    /// What adds its kernels to a pack, if it stands in for a target of one.
    packer: Option<Packer>,
    platform: Platform,
    heap: Arc<Heap>,
    statistics: Arc<Statistics>,
    backend: Arc<dyn Backend>,
}

impl Inner {
    fn new(Opened { platform, heap, statistics, backend }: Opened, spec: &Spec, cache: Option<Cache>) -> Self {
        let limit = spec.kernels.unwrap_or(DEFAULT_LIMIT);
        Self {
            profiler: None,
            kernels: LoadedKernels::new(limit),
            derivatives: Derivatives::new(limit),
            watchers: Watchers::default(),
            cache,
            packer: None,
            platform,
            heap,
            statistics,
            backend: backend.into(),
        }
    }
}

/// Returns the name of the devices that run a target's code.
fn kind_of(target: Target) -> &'static str {
    match target {
        Target::Cpu(_) => "cpu",
        Target::Gpu(gpu) => match gpu.vendor {
            Vendor::Nvidia(_) => "cuda",
            Vendor::Amd => "hip",
            Vendor::Vulkan(_) => "vulkan",
        },
    }
}

impl Device {
    /// Opens `cpu`, `cuda[:N]`, `hip[:N]`, `vulkan[:N]`, or `check[:TARGET]`, which interprets kernels under that
    /// GPU's limits and finds races and overflow. Options may follow, after commas:
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `shared=48K` | The limit of a block's shared memory. It is 1M on the CPU, and on a GPU can only be lowered |
    /// | `memory=2G`, `memory=20%` | The most memory that it may reserve |
    /// | `kernels=4096` | How many compiled kernels it keeps loaded. Past that, the longest unused go |
    /// | `threads=4` | How many threads the CPU uses, instead of one for each core |
    /// | `simd=auto` | What the CPU's lanes run across: `auto`, `off`, `threads` or `blocks` |
    /// | `lanes=8` | The `f32` lanes of the CPU's vectors, 4, 8 or 16, instead of what its registers hold |
    /// | `indices=64` | Keeps indices 64 bits wide, as they are for arrays past 2 GB, even where 32 would do |
    /// | `deterministic=on` | Updates of floats give the same bits in every run on a GPU too, and for any `threads=` |
    /// | `features=basic` | On `vulkan`, it does without `f64` and 64-bit atomics, as Apple's GPUs must |
    /// | `nan=on` | On `check`, storing a NaN in an array is a fault that says where it was made |
    /// | `compile=off` | On `check`, kernels are only interpreted, and not compiled for a GPU too |
    ///
    /// Case and spaces do not matter, and K, M and G are powers of 1024.
    ///
    /// # Errors
    /// If the spec is wrong, or the device is not there.
    pub fn open(spec: &str) -> Result<Self> {
        Self::open_parsed(&Spec::parse(spec)?)
    }

    fn open_parsed(parsed: &Spec) -> Result<Self> {
        let open = match parsed.name.as_str() {
            "cpu" => cpu::open,
            "check" => check::open,
            "cuda" | "hip" | "vulkan" => gpu::open,
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` is not a device: the choices are `cpu`, `cuda[:N]`, `hip[:N]`, `vulkan[:N]` and `check[:TARGET]`",
                    parsed.name
                )));
            }
        };
        parsed.check_options()?;
        let (opened, packer) = match Packer::target()?.filter(|&target| kind_of(target) == parsed.name) {
            Some(target) => {
                let (packer, platform) = Packer::open(target, parsed)?;
                (cpu::open_as(packer.runner.threads, platform, parsed)?, Some(packer))
            }
            None => (open(parsed)?, None),
        };
        let mut inner = Inner { packer, ..Inner::new(opened, parsed, Cache::from_env()?) };
        inner.profiler = AutoProfile::from_env(&inner.statistics, &inner.backend)?;
        tracing::debug!(device = inner.platform.name, "opened");
        Ok(Self(Arc::new(inner)))
    }

    /// Returns a CPU for the runtime's own use. It ignores the environment variables, and has no disk cache.
    pub(crate) fn internal() -> Result<&'static Self> {
        static INTERNAL: LazyLock<Result<Device>> = LazyLock::new(|| {
            let spec = Spec::parse("cpu,threads=1")?;
            Ok(Device(Arc::new(Inner::new(cpu::open_as(1, Platform::cpu(&spec)?, &spec)?, &spec, None))))
        });
        INTERNAL.as_ref().map_err(Error::clone)
    }

    /// Opens the device that `QUADRILLE_DEVICE` names. If that is unset or empty, it opens the first GPU of CUDA, HIP or
    /// Vulkan, or else the CPU. It never picks a software driver of Vulkan's.
    ///
    /// # Errors
    /// As [`Device::open`]. A driver or a GPU of CUDA or HIP that is there and cannot be used is an error, unless the other
    /// vendor's GPU opens.
    pub fn from_env() -> Result<Self> {
        Self::from_env_with(|spec| spec)
    }

    /// Does what [`Device::from_env`] does, but lets `adjust` change each spec.
    pub(crate) fn from_env_with(adjust: impl Fn(Spec) -> Spec) -> Result<Self> {
        let open = |spec: &str| Self::open_parsed(&adjust(Spec::parse(spec)?));
        let spec = std::env::var_os("QUADRILLE_DEVICE").unwrap_or_default().to_string_lossy().into_owned();
        let packed = Packer::target()?;
        if spec.trim().is_empty() {
            return match packed {
                Some(target) => open(kind_of(target)),
                None => Self::first_gpu(open).unwrap_or_else(|| {
                    let real = adjust(Spec { needs_hardware: true, ..Spec::parse("vulkan")? });
                    match Self::open_parsed(&real) {
                        // Most desktops have some Vulkan driver, which nobody installed in order to compute.
                        Err(Error::Unavailable { reason, .. }) => {
                            tracing::info!("Vulkan is not used: {reason}");
                            open("cpu")
                        }
                        outcome => outcome,
                    }
                }),
            };
        }
        let opened = Spec::parse(&spec).and_then(|parsed| match packed {
            Some(target) if kind_of(target) != parsed.name => Err(Error::invalid(format!(
                "a pack for {} is made on `{}`, not on `{}`",
                target.name(),
                kind_of(target),
                parsed.name
            ))),
            _ => open(&spec),
        });
        opened.map_err(|error| match error {
            Error::InvalidInput { message } => Error::invalid(format!("QUADRILLE_DEVICE: {message}")),
            error => error,
        })
    }

    /// Returns the first GPU that opens. If none opens, it returns the error of a GPU that is present, or else `None`.
    fn first_gpu(open: impl Fn(&str) -> Result<Self>) -> Option<Result<Self>> {
        let mut failure = None;
        for kind in ["cuda", "hip"] {
            match open(kind) {
                Err(Error::Unavailable { is_absent: true, .. }) => {}
                Err(Error::Unavailable { device, reason, is_absent }) => {
                    let reason = reason + "\nhelp: set `QUADRILLE_DEVICE=cpu` to run on the CPU";
                    failure.get_or_insert(Error::Unavailable { device, reason, is_absent });
                }
                outcome => return Some(outcome),
            }
        }
        failure.map(Err)
    }

    /// Waits for every launch so far, on its streams too.
    ///
    /// # Errors
    /// A fault in a launch by this thread that has not been reported yet.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let caller = Location::caller();
        without_gil(|| self.0.statistics.wait("`Device::sync`", caller, || self.0.backend.sync(None)))
    }

    /// Marks the end of what has been launched on the device itself so far, and not on its streams.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn event(&self) -> Result<Event> {
        Event::new(self, None)
    }

    /// Returns the device's limits.
    pub fn limits(&self) -> Limits {
        self.0.platform.limits
    }

    /// Returns counts of what the device has done so far, and of the memory that it holds.
    pub fn counters(&self) -> Counters {
        self.0.statistics.counters()
    }

    /// Gives the freed memory that is kept for reuse back to the driver, or to the system. It waits.
    ///
    /// # Errors
    /// If the driver fails. A pending fault stays pending.
    #[track_caller]
    pub fn release_memory(&self) -> Result<()> {
        self.0.statistics.wait("`release_memory`", Location::caller(), || self.0.backend.release_memory())
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn heap(&self) -> &Heap {
        &self.0.heap
    }

    pub(crate) fn statistics(&self) -> &Arc<Statistics> {
        &self.0.statistics
    }

    pub(crate) fn platform(&self) -> &Platform {
        &self.0.platform
    }

    pub(crate) fn derivatives(&self) -> &Derivatives {
        &self.0.derivatives
    }

    pub(crate) fn watchers(&self) -> &Watchers {
        &self.0.watchers
    }

    /// Returns whether two handles are of the same device.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Returns the kernel for a request. It compiles the kernel, unless that is loaded already or in the disk cache.
    pub(crate) fn load(&self, request: &Request) -> Result<Arc<dyn Executable>> {
        let Inner { kernels, cache, packer, platform, statistics, backend, .. } = &*self.0;
        kernels.get_or_load(&request.key, || {
            statistics.timed(
                || Activity::Compile(request.kernel.name),
                || {
                    let built = match packer {
                        Some(packer) => packer.build(request, platform, cache.as_ref()),
                        None => request.build(platform, cache.as_ref()),
                    }?;
                    let (count, how) = if built.is_cached {
                        (&statistics.cache_hits, "found in the cache")
                    } else {
                        (&statistics.compiles, "compiled")
                    };
                    count.fetch_add(1, Relaxed);
                    tracing::debug!(device = statistics.name, kernel = request.kernel.name, time = ?built.time, "{how}");
                    backend.load(request, platform, built)
                },
            )
        })
    }

    #[cold]
    fn load_for(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<Arc<dyn Executable>> {
        self.load(&arguments.request(kernel))
    }

    /// Finds or compiles the kernel for a call, runs the host's part of the launch, and counts the launch. If the
    /// launch is not as that kernel expects, as when a loop is too long for 32-bit indices, it starts again with
    /// another.
    #[inline(always)]
    pub(crate) fn prepare(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<Borrowed<'_>> {
        arguments.check_device(kernel, self)?;
        if arguments.is_watched {
            self.0.watchers.before_launch(None, kernel, arguments)?;
        }
        loop {
            let executable = match self.0.kernels.get(arguments.key()) {
                Some(loaded) => loaded,
                None => Borrowed::Counted(self.load_for(kernel, arguments)?),
            };
            let info = executable.info();
            if let Some(changes) = &info.changes {
                arguments.expect(changes, self)?;
            }
            let fit = executable.prepare(&mut arguments.lists.launch_params)?;
            if fit == Fit::Fits {
                if let Some(variants) = &info.variants
                    && !variants.first_fits(&arguments.lists.launch_params)
                {
                    arguments.note_other_sizes(variants);
                    continue;
                }
                self.0.statistics.count_launch(executable.slot());
                if self.0.statistics.timeline.is_on() {
                    self.0.statistics.timeline.count_call(info);
                }
                return Ok(executable);
            }
            arguments.note_misfit(fit);
        }
    }

    /// Launches a kernel on a stream, or on the device's own stream if `stream_key` is `None`.
    #[inline]
    pub(crate) fn launch_on(
        &self,
        stream_key: Option<&StreamKey>,
        kernel: &Kernel,
        arguments: &mut Arguments<'_>,
    ) -> Result<()> {
        let executable = self.prepare(kernel, arguments)?;
        if halt::is_halted(&self.0.statistics) {
            return Ok(());
        }
        let caller = arguments.caller;
        let lists = &mut **arguments.lists;
        // SAFETY: the key stands for the arguments' types, layouts and sizes, and the arrays are borrowed.
        unsafe { executable.run(&mut lists.launch_params, &Call { stream_key, arrays: &lists.items, caller }) }
    }
}

impl Launcher for Device {}

impl sealed::Launch for Device {
    fn is_gpu(&self) -> bool {
        self.0.platform.is_gpu()
    }

    fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
        Some((self, None))
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        self.launch_on(None, kernel, arguments)
    }
}

/// Shows the device's name, such as `cpu` or `cuda:0 (sm_86)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.platform.name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
