//! Takes one kernel through the compiler: lowering, the passes, scheduling and code generation. Devices and plans both
//! compile through this file, so they accept and refuse the same kernels.
//!
//! Lowering always runs, because the key of the disk cache is a hash of the lowered IR. A hit in the cache saves the
//! rest.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quadrille_ir::backend::{Compiled, StageInterface};
use quadrille_ir::limits::COMPILER_STACK_BYTES;
use quadrille_ir::lower::{Lowered, Options, lower};
use quadrille_ir::schedule::{Launch, LaunchPlan, Measures, Schedule, Sizes, StageLaunch};
use quadrille_ir::source::Argument;
use quadrille_ir::{Changes, CompileError, FaultKind, FaultSite, Fit, KernelIr, Location, Outlook, Print, Program};

use crate::base::environment::dump_folder;
use crate::base::{Error, Result};
use crate::compile::cache::{Cache, Key};
use crate::compile::dump::Dump;
use crate::compile::entries::{Entries, Product};
use crate::compile::variants::{Ruler, Variants};
use crate::compile::{Kernel, KernelInfo, Platform, StageInfo, pack};

/// A kernel, together with the types, constants and layouts to specialise it on.
#[derive(Clone)]
pub(crate) struct Request {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    /// The code, if differentiation has made it from that of `kernel`. The `arguments` are then not needed.
    pub derived: Option<Arc<Lowered>>,
    /// What the launch allows the kernel to expect.
    pub outlook: Outlook,
    /// The key that tells this specialisation from every other in the process.
    pub key: Vec<u64>,
    /// The launch parameters of the arguments, which the kernel's first variant is compiled to suit.
    pub launch_params: Vec<u64>,
    /// The measures to compile for, if this is a request for another variant.
    pub measured: Option<Vec<u64>>,
}

/// The parts of a kernel's source that its code refers to by number: fault sites, prints and loops. Their lines come
/// from lowering, and never from the cache.
pub(crate) struct Source {
    pub name: String,
    location: Location,
    pub sites: Vec<FaultSite>,
    pub prints: Vec<Print>,
    loops: Vec<Location>,
    changes: Option<Arc<Changes>>,
}

/// A kernel that has been through the passes.
pub(crate) struct Optimised {
    pub program: Program,
    /// What measures a launch, if the schedule depends on sizes.
    ruler: Option<Ruler>,
    dump: Option<Dump>,
}

/// A compiled kernel that is ready to be loaded on a device.
pub(crate) struct Built {
    pub source: Arc<Source>,
    pub launch_plan: LaunchPlan,
    pub interfaces: Vec<StageInterface>,
    pub code: Vec<u8>,
    /// Whether the code came from the disk cache or from a pack.
    pub is_cached: bool,
    /// How long it took to compile the kernel, or to find it in the cache.
    pub time: Duration,
    variants: Option<Arc<Variants>>,
}

impl Source {
    pub fn new(lowered: &Lowered) -> Self {
        let Lowered { name, location, module, loops, changes, .. } = lowered;
        let loops = loops.iter().map(|info| module.location(info.loc)).collect();
        Self {
            name: name.clone(),
            location: location.clone(),
            sites: module.sites.clone(),
            prints: module.prints.clone(),
            loops,
            changes: changes.clone(),
        }
    }

    /// Adds the fault sites that passes have made. `accesses` has the line of each access, from
    /// [`Lowered::access_locations`].
    fn with_late_sites(mut self, plan: &LaunchPlan, accesses: &[Location]) -> Arc<Self> {
        for mut race in plan.races.iter().cloned() {
            for access in race.claims.iter_mut().flatten() {
                access.location = accesses[access.number as usize - 1].clone();
            }
            let location = self.loops[race.loop_number].clone();
            self.sites.push(FaultSite { kind: FaultKind::Race(race), location });
        }
        let terms =
            |&number: &usize| FaultSite { kind: FaultKind::Terms(number), location: self.loops[number].clone() };
        self.sites.extend(plan.exact_sums.iter().map(terms));
        Arc::new(self)
    }

    /// Returns the error for a fault at the site numbered `site`. `details` holds the values that its message shows.
    pub fn fault(&self, site: usize, details: &[u64]) -> Error {
        Error::fault_at(&self.name, self.sites[site].message(details), &self.sites[site].location)
    }

    /// Returns the location of the parallel loop with this number.
    pub fn loop_location(&self, number: usize) -> &Location {
        &self.loops[number]
    }
}

impl Request {
    /// Converts an error of the compiler to an [`Error`] that names the kernel.
    pub fn failed(&self, error: CompileError) -> Error {
        Error::compiling(self.derived.as_ref().map_or(self.kernel.name, |derived| &derived.name), error)
    }

    /// Runs a part of the compiler on a thread with a large stack, and turns a panic into an error.
    pub fn isolated<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name("quadrille compiler".to_owned()).stack_size(COMPILER_STACK_BYTES);
            let running = thread
                .spawn_scoped(scope, work)
                .map_err(|error| Error::system("starting the compiler's thread", error))?;
            running
                .join()
                .unwrap_or_else(|_| Err(self.failed(CompileError::Internal("the compiler panicked".to_owned()))))
        })
    }

    /// Specialises the kernel, and checks it against the platform's limits.
    pub fn lower(&self, platform: &Platform, options: Options) -> Result<Lowered> {
        let exact_sums = platform.is_deterministic && platform.is_gpu();
        let options = Options {
            exact_sums,
            is_gpu: platform.is_gpu(),
            subgroup: platform.limits.subgroup_size as u32,
            ..options
        };
        let lowered = match &self.derived {
            Some(derived) => Lowered::clone(derived),
            None => lower(self.kernel.describe, &self.arguments, options).map_err(|error| self.failed(error))?,
        };
        platform.admit(&lowered)?;
        Ok(lowered)
    }

    /// Returns what the kernel is compiled to expect, on this platform.
    pub fn outlook(&self, platform: &Platform) -> Outlook {
        let Outlook { is_small, is_cautious, is_aligned, .. } = self.outlook;
        Outlook {
            is_small: is_small && !platform.wide_indices,
            is_cautious,
            is_aligned: is_aligned && platform.is_gpu(),
            is_gpu: platform.is_gpu(),
            has_narrow_atomics: platform.has_narrow_atomics(),
        }
    }

    /// Returns all that the kernel's code depends on, besides the back end.
    fn identity<'a>(&self, lowered: &'a Lowered, platform: &Platform) -> impl Hash + use<'a> {
        (platform.target.capabilities(), platform.cpu_options, self.outlook(platform), lowered)
    }

    /// Runs the passes, and starts a dump if `QUADRILLE_DUMP` asks for one.
    pub fn optimise(&self, lowered: Lowered, platform: &Platform) -> Result<Optimised> {
        let identity = (self.identity(&lowered, platform), &self.measured);
        let mut dump = Dump::start(&lowered.name, platform.target.name(), identity)?;
        let kernel = KernelIr::new(lowered, self.outlook(platform));
        let observer = &mut |step, kernel: &KernelIr| dump.iter_mut().for_each(|dump| dump.observe(step, kernel));
        let program = Program::new(kernel, observer).map_err(|error| self.failed(error))?;
        let measures = Some(&program).filter(|_| !platform.is_gpu()).map(Measures::of).filter(|own| !own.is_empty());
        let ruler = measures.map(|measures| Ruler { host: program.host().clone(), measures });
        Ok(Optimised { program, ruler, dump })
    }

    /// Returns the measures to compile for.
    pub(super) fn measure(&self, ruler: &Ruler, platform: &Platform) -> Vec<u64> {
        self.measured.clone().unwrap_or_else(|| ruler.measure(&self.launch_params, platform.threads))
    }

    /// Runs all of the compiler that follows the passes. `with_listing` keeps the LLVM IR and the assembly as text.
    pub fn compile(
        &self,
        optimised: Optimised,
        platform: &Platform,
        with_listing: bool,
    ) -> Result<(Schedule, Compiled)> {
        let compiler = platform.compiler("a `Plan`")?;
        let Optimised { program, ruler, mut dump } = optimised;
        let with_listing = with_listing || dump.is_some();
        let sizes = ruler.map_or_else(Sizes::default, |ruler| ruler.sizes(&self.measure(&ruler, platform)));
        let observer = &mut |step, kernel: &KernelIr| dump.iter_mut().for_each(|dump| dump.observe(step, kernel));
        let schedule = Schedule::new(program, platform.target.capabilities(), platform.cpu_options, &sizes, observer)
            .map_err(|error| self.failed(error))?;
        let compiled = compiler.compile(&schedule, with_listing).map_err(|error| self.failed(error))?;
        dump.map_or(Ok(()), |dump| dump.finish(&schedule, &compiled))?;
        Ok((schedule, compiled))
    }

    /// Compiles a lowered kernel, unless the cache has the result, and also returns whether it had. The cache is not read
    /// while dumps are on, because a dump needs the whole compiler to run.
    pub(super) fn compile_or_load(
        &self,
        lowered: Lowered,
        platform: &Platform,
        cache: Option<&Cache>,
    ) -> Result<(Product, bool)> {
        let compiler = platform.compiler("compiling a kernel")?;
        let key = || Key::new((compiler.fingerprint(), self.identity(&lowered, platform)));
        let entries = cache.map(|cache| Entries { cache, key: key() });
        let readable = entries.as_ref().filter(|_| dump_folder().is_none());
        if let Some(product) = readable.and_then(|own| own.load(|ruler| self.measure(ruler, platform))) {
            return Ok((product, true));
        }
        let optimised = self.optimise(lowered, platform)?;
        let ruler = optimised.ruler.clone();
        let (schedule, Compiled { code, stages, .. }) = self.compile(optimised, platform, false)?;
        let head = (schedule.into_launch_plan(), stages);
        if let Some(entries) = entries {
            entries.store(ruler.as_ref().map(|ruler| (ruler, self.measure(ruler, platform))), &head, &code);
        }
        Ok((Product { ruler, head, code }, false))
    }

    /// Lowers the kernel, and gets its code from the pack, the cache or the compiler.
    pub fn build(&self, platform: &Platform, cache: Option<&Cache>) -> Result<Built> {
        let start = Instant::now();
        self.isolated(|| {
            let lowered = self.lower(platform, self.kernel.options)?;
            let source = Source::new(&lowered);
            let accesses = lowered.access_locations();
            let (Product { ruler, head: (launch_plan, interfaces), code }, is_cached) = if !platform.compiles {
                (Product::default(), false)
            } else if platform.pack.is_some() || !cfg!(feature = "jit") {
                (pack::find(self, &lowered, platform)?, true)
            } else {
                self.compile_or_load(lowered, platform, cache)?
            };
            let variants = ruler.filter(|_| self.measured.is_none()).map(|ruler| {
                let first = self.measure(&ruler, platform);
                Arc::new(Variants::new(ruler.measures, platform.threads, first))
            });
            let source = source.with_late_sites(&launch_plan, &accesses);
            Ok(Built { source, launch_plan, interfaces, code, is_cached, time: start.elapsed(), variants })
        })
    }
}

impl Built {
    /// Runs the host's part of a launch, which is the arithmetic on the arguments. Returns whether the launch is as
    /// the kernel expects.
    #[inline]
    pub fn run_host(&self, launch_params: &mut Vec<u64>) -> Result<Fit> {
        let host = &self.launch_plan.host;
        launch_params.resize(host.launch_params(), 0);
        host.run(launch_params)
            .map(|()| host.fit(launch_params))
            .map_err(|(site, details)| self.source.fault(site.0 as usize, &details))
    }

    /// Returns what a profile reports about the kernel, on a device that takes `capacity` groups to fill.
    pub fn info(&self, capacity: u64) -> KernelInfo {
        let stage = |StageLaunch { launch, .. }: &StageLaunch| match launch {
            Launch::Loop(partition) => StageInfo {
                location: Some(self.source.loops[partition.number].clone()),
                shared_bytes: partition.shared_bytes as usize,
                ..StageInfo::default()
            },
            _ => StageInfo { is_serial: matches!(launch, Launch::Once), ..StageInfo::default() },
        };
        KernelInfo {
            name: self.source.name.clone(),
            location: self.source.location.clone(),
            compile_time: self.time,
            is_cached: self.is_cached,
            capacity,
            stages: self.launch_plan.stages.iter().map(stage).collect(),
            changes: self.source.changes.clone(),
            variants: self.variants.clone(),
        }
    }
}
