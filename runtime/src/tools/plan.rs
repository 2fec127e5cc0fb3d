//! Defines [`Plan`], which compiles kernels for a target that need not be present, and reports how their loops would
//! run.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

use quadrille_ir::passes::{Class, Classified, classify};
use quadrille_ir::schedule::{Launch, Mapping, global_accesses};
use quadrille_ir::{Fit, KernelIr, Location, Module, Op, Region, Storage, TailStrategy};
use quadrille_targets::GpuTarget;

use super::GpuReport;
use super::serial::{SerialReport, serial_code};
use crate::base::{Result, Spec, lock};
use crate::compile::{Kernel, Limits, Platform, Source};
use crate::launch::{Arguments, Launcher, sealed};

const ONE_THREAD: &str = ", on one thread so that its atomic updates of floats keep their order";
const FUSED: &str = ", fused with the loop before it";

/// A launcher that compiles kernels and runs nothing. It takes the arrays of any device, and
/// refuses what its target would. A kernel that returns a value gives zeros.
#[derive(Debug)]
pub struct Plan {
    platform: Platform,
    loops: Mutex<Vec<LoopReport>>,
    serial: Mutex<Vec<SerialReport>>,
}

/// What a [`Plan`] found out about one parallel loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopReport {
    /// The kernel's name.
    pub kernel: String,
    /// The file that the loop stands in.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// The shared memory of a block, in bytes.
    pub shared_bytes: usize,
    /// Whether that is more than the target gives without opt-in.
    pub needs_opt_in: bool,
    /// How many atomic operations remain in its code.
    pub atomics: usize,
    /// Its gathers, scatters and atomics, in the order of their lines.
    pub accesses: Vec<AccessReport>,
    /// Why its accesses to the arrays that it writes do not race, in the order of their lines.
    pub classes: Vec<ClassReport>,
    /// On a GPU, its grid, its occupancy and how it reaches global memory.
    pub gpu: Option<GpuReport>,
    /// How many iterations one CPU instruction handles. It is 1 for scalar code, and on a GPU.
    pub vector_width: usize,
    /// How iterations are mapped to lanes or threads, and why if they are scalar, in words for people to read.
    pub mapping: String,
    /// On the CPU, what to change if much of the loop's time goes on something that the compiler cannot avoid.
    pub advice: Option<String>,
    /// The loop's IR, for people to read.
    pub ir: String,
    /// The assembly of the whole kernel, which for NVIDIA is PTX.
    pub assembly: String,
}

/// The accesses of one line to one array that are slower than plain loads and stores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct AccessReport {
    /// The file that they stand in.
    pub file: String,
    /// Their line.
    pub line: u32,
    /// The array's name.
    pub array: String,
    /// What they have become.
    pub kind: AccessKind,
}

/// A slow way to reach memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AccessKind {
    /// A load that each lane of a CPU vector makes by itself, because no one wide load can serve them all.
    Gather,
    /// A store of that kind.
    Scatter,
    /// An atomic operation.
    Atomic,
    /// An atomic update that on the CPU goes to each thread's own copy of the array, if that is faster. Otherwise an
    /// update of floats is put off, so that it keeps its order.
    Accumulation,
}

/// The accesses of one line to an array that their loop writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ClassReport {
    /// The file that they stand in.
    pub file: String,
    /// Their line.
    pub line: u32,
    /// The array's name.
    pub array: String,
    /// Why they do not race.
    pub class: AccessClass,
}

/// Why an access does not race with the other iterations of its loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum AccessClass {
    /// The compiler has proved that it is independent of them. That costs nothing.
    Independent,
    /// It is an update or an atomic, which may meet others of those.
    Update,
    /// It is a store that may meet other stores, and then one of them wins.
    Store,
    /// It is checked when the kernel runs.
    Checked,
    /// It would be checked, but the loop is `#[independent]` or the kernel is `unchecked`.
    Trusted,
}

/// Returns the classes of the accesses in the loop that has this number.
fn classes_of(all: &[Classified], loop_number: usize) -> Vec<ClassReport> {
    let report = |Classified { location, array, class, .. }: &Classified| ClassReport {
        file: location.file.to_string(),
        line: location.line,
        array: array.clone(),
        class: match class {
            Class::Independent => AccessClass::Independent,
            Class::Update => AccessClass::Update,
            Class::Store => AccessClass::Store,
            Class::Checked => AccessClass::Checked,
            Class::Trusted => AccessClass::Trusted,
        },
    };
    let reports: BTreeSet<_> = all.iter().filter(|access| access.loop_number == loop_number).map(report).collect();
    reports.into_iter().collect()
}

/// Adds the slow accesses of `region` to `found`, once for each operation.
fn find_accesses(module: &Module, region: &Region, found: &mut Vec<AccessReport>) {
    for stmt in &region.stmts {
        match stmt.op {
            // This region is a second copy of the loop's body, so its accesses are counted already.
            Op::Lanes(TailStrategy::Single) => {}
            // The scalar code for short rows is a second copy too.
            Op::If if stmt.regions[0].is_cold() && stmt.regions[1].any(&|inner| matches!(inner.op, Op::Lanes(_))) => {
                find_accesses(module, &stmt.regions[1], found);
            }
            _ => stmt.regions.iter().for_each(|inner| find_accesses(module, inner, found)),
        }
        let Some((buffer, _)) = stmt.op.access().filter(|&(buffer, _)| !module.is_lent(buffer)) else { continue };
        let data = module.buffer(buffer);
        // The copying of a row is no access of the user's, and the loop's mapping reports it.
        let is_copying = data.base().is_some() && stmt.loc.access() == 0;
        let usual = stmt.attributes.access.map(|access| access.usual());
        let by_lane = !is_copying && matches!(usual, Some(quadrille_ir::AccessKind::PerLane(_)));
        let kind = match stmt.op {
            Op::Load(_) if by_lane => AccessKind::Gather,
            Op::Store(_) if by_lane => AccessKind::Scatter,
            Op::Scatter(..) => AccessKind::Accumulation,
            Op::Atomic(..) | Op::CompareExchange(_)
                if matches!(data.storage, Storage::Array { .. } | Storage::Shared(_)) =>
            {
                AccessKind::Atomic
            }
            _ => continue,
        };
        let location = module.location(stmt.loc);
        found.push(AccessReport {
            file: location.file.to_string(),
            line: location.line,
            array: data.name.clone(),
            kind,
        });
    }
}

impl Plan {
    /// Makes a plan for `cpu`, or for a GPU such as `sm_86` or `gfx942`. The options of
    /// [`Device::open`](crate::Device::open) may follow.
    ///
    /// # Errors
    /// If there is no such target. The message lists those that there are.
    pub fn new(target: &str) -> Result<Self> {
        let spec = Spec::parse(target)?;
        let platform = match (spec.name.as_str(), &spec.selector) {
            ("cpu", _) => Platform::cpu(&spec),
            (name, None) => Platform::named_gpu(name, "cpu, ", &spec),
            (name, Some(selector)) => Platform::named_gpu(&format!("{name}:{selector}"), "cpu, ", &spec),
        }?;
        spec.check_options()?;
        Ok(Self { platform, loops: Mutex::default(), serial: Mutex::default() })
    }

    /// Returns the target's limits.
    pub fn limits(&self) -> Limits {
        self.platform.limits
    }

    /// Returns the parallel loops of every kernel that was called on this plan and accepted, in order.
    pub fn loops(&self) -> Vec<LoopReport> {
        lock(&self.loops).clone()
    }

    /// Returns the serial code of the same kernels, in order. Code that has no loop and reaches no array is left out.
    pub fn serial_code(&self) -> Vec<SerialReport> {
        lock(&self.serial).clone()
    }
}

impl Launcher for Plan {}

impl sealed::Launch for Plan {
    fn is_gpu(&self) -> bool {
        self.platform.is_gpu()
    }

    fn planned_limits(&self) -> Option<Limits> {
        Some(self.limits())
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let request = arguments.request(kernel);
        let (source, classes, global, mut serial, (schedule, compiled)) = request.isolated(|| {
            let lowered = request.lower(&self.platform, kernel.options)?;
            let copy = KernelIr::new(lowered.clone(), request.outlook(&self.platform));
            let classes = classify(copy).map_err(|error| request.failed(error))?;
            let source = Source::new(&lowered);
            let serial = serial_code(&lowered);
            let optimised = request.optimise(lowered, &self.platform)?;
            let global = if self.platform.is_gpu() { global_accesses(&optimised.program) } else { Vec::new() };
            Ok((source, classes, global, serial, request.compile(optimised, &self.platform, true)?))
        })?;
        // A launch that fails one of the host's checks has no counts.
        let mut launch_params = arguments.lists.launch_params.clone();
        launch_params.resize(schedule.host().launch_params(), 0);
        let has_counts = schedule.host().run(&mut launch_params).is_ok();
        if let fit @ (Fit::TooLarge | Fit::Unexpected) = schedule.host().fit(&launch_params)
            && has_counts
        {
            arguments.note_misfit(fit);
            return self.launch(kernel, arguments);
        }
        let target = GpuTarget::named(self.platform.target.name());
        let module = schedule.module();
        let mut loops = lock(&self.loops);
        serial.iter_mut().for_each(|report| report.position += loops.len());
        lock(&self.serial).extend(serial);
        for stage in schedule.stages() {
            let Launch::Loop(partition) = &stage.launch else { continue };
            let location = source.loop_location(partition.number);
            let shared_bytes = partition.shared_bytes as usize;
            let is_on_one_thread = partition.is_on_one_thread && !self.platform.is_gpu();
            let mut accesses = Vec::new();
            find_accesses(module, &stage.body, &mut accesses);
            accesses.retain(|access| target.is_none() || access.kind >= AccessKind::Atomic);
            let atomics = accesses.iter().filter(|access| access.kind >= AccessKind::Atomic).count();
            accesses.sort();
            accesses.dedup();
            let counts = has_counts.then_some(&launch_params[..]);
            let is_fused = partition.fusion.as_ref().is_some_and(|fusion| has_counts && fusion.applies(&launch_params));
            let notes =
                [(is_on_one_thread, ONE_THREAD), (is_fused, FUSED)].map(|(holds, note)| if holds { note } else { "" });
            loops.push(LoopReport {
                gpu: target.map(|target| GpuReport::new(target, (module, stage), partition, counts, &global)),
                kernel: kernel.name.to_owned(),
                file: location.file.to_string(),
                line: location.line,
                shared_bytes,
                needs_opt_in: self.platform.opt_in_above().is_some_and(|limit| partition.shared_bytes > limit),
                atomics,
                accesses,
                classes: classes_of(&classes, partition.number),
                vector_width: stage.grid.width as usize,
                mapping: stage.mapping.to_string() + &notes.concat(),
                advice: if let Mapping::Cpu(mapping) = &stage.mapping { mapping.advice.clone() } else { None },
                ir: module.text(&stage.body),
                assembly: compiled.listing.as_ref().map(|listing| listing.assembly.clone()).unwrap_or_default(),
            });
            // A loop that has become a part of this one has the same code, whose accesses are listed already.
            let whole = loops.len() - 1;
            for &number in &partition.fused {
                let Location { file, line } = source.loop_location(number);
                let mut part = loops[whole].clone();
                part.gpu.iter_mut().for_each(|gpu| gpu.accesses.clear());
                let classes = classes_of(&classes, number);
                loops.push(LoopReport {
                    file: file.to_string(),
                    line: *line,
                    classes,
                    mapping: part.mapping.clone() + FUSED,
                    ..part
                });
            }
        }
        Ok(())
    }
}

/// Shows the report as one line, without the IR and the assembly.
impl fmt::Display for LoopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, file, line, shared_bytes, atomics, vector_width, mapping, .. } = self;
        let opt_in = if self.needs_opt_in { " (with opt-in)" } else { "" };
        write!(
            f,
            "`{kernel}` at {file}:{line}: {mapping}, vector width {vector_width}, \
             {shared_bytes} shared bytes{opt_in}, {atomics} atomics"
        )
    }
}

impl fmt::Display for AccessReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            AccessKind::Gather => "gathers from",
            AccessKind::Scatter => "scatters to",
            AccessKind::Atomic => "has atomics on",
            AccessKind::Accumulation => "has atomics, or a copy for each thread, on",
        };
        write!(f, "{}:{} {what} `{}`", self.file, self.line, self.array)
    }
}

impl fmt::Display for ClassReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.class {
            AccessClass::Independent => "is proved independent on",
            AccessClass::Update => "shares updates of",
            AccessClass::Store => "lets one of several stores win in",
            AccessClass::Checked => "is checked for races at run time on",
            AccessClass::Trusted => "is trusted not to race on",
        };
        write!(f, "{}:{} {what} `{}`", self.file, self.line, self.array)
    }
}

/// Shows a line for each loop and each stretch of serial code. Under a loop come its grid on a GPU, the class of each
/// access to a written array, each slow access, and on a GPU how each access is coalesced.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plan for {}", self.platform.name)?;
        let mut serial = self.serial_code().into_iter().peekable();
        for (position, report) in self.loops().iter().enumerate() {
            while let Some(code) = serial.next_if(|code| code.position <= position) {
                write!(f, "\n  {code}")?;
            }
            write!(f, "\n  {report}")?;
            report.gpu.iter().try_for_each(|gpu| write!(f, "\n    {gpu}"))?;
            report.classes.iter().try_for_each(|class| write!(f, "\n    {class}"))?;
            report.accesses.iter().try_for_each(|access| write!(f, "\n    {access}"))?;
            report.advice.iter().try_for_each(|advice| write!(f, "\n    help: {advice}"))?;
            report.gpu.iter().flat_map(|gpu| &gpu.accesses).try_for_each(|access| write!(f, "\n    {access}"))?;
        }
        serial.try_for_each(|code| write!(f, "\n  {code}"))
    }
}
