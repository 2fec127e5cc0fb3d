//! Describes what a kernel is compiled for, and checks the kernel against that platform's limits.
//!
//! The check runs straight after lowering, and is the only place that limits shared memory and block sizes. So a plan,
//! the checker and a real device refuse a kernel with the same message.

use std::fmt::{self, Write};
use std::sync::Arc;

use quadrille_ir::backend::{Capabilities, Compiler};
use quadrille_ir::lower::Lowered;
use quadrille_ir::schedule::CpuOptions;
use quadrille_ir::{CompileError, SharedArena};
use quadrille_targets::{CpuTarget, GpuTarget, Target, Vendor, VulkanFeatures};

use crate::base::{Error, Result, Spec, cores_for_one_of, physical_bytes};
use crate::compile::pack::{Pack, how_to_add};

/// The CPU's limit of shared memory, unless `shared=` sets another.
const CPU_SHARED: usize = 1 << 20;
/// The most that `shared=` can give the CPU.
const CPU_MAX_SHARED: usize = 1 << 30;
const MAX_BLOCK_DIM: usize = 1024;
/// The arrays that a CPU thread keeps for its SIMD lanes may take `memory=` divided by this.
const CAP_PARTS: usize = 16;

/// The limits that a device puts on a block of threads, and the features that only a Vulkan device may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes of shared memory in a block, with opt-in.
    pub shared_bytes: usize,
    /// The most threads in a block.
    pub max_block_dim: usize,
    /// The threads in a warp or a wave. On the CPU, the `f32` lanes of a vector register.
    pub subgroup_size: usize,
    /// Whether kernels can compute with `f64`.
    pub has_f64: bool,
    /// Whether atomics work on values of 64 bits.
    pub has_wide_atomics: bool,
    /// Whether arithmetic keeps denormal floats. If not, it may take them for zeros.
    pub keeps_denormals: bool,
}

impl Limits {
    fn new(target: Target, shared_bytes: usize, options: CpuOptions) -> Self {
        let (subgroup_size, features) = match target {
            Target::Cpu(cpu) => (options.vector_bits.unwrap_or(cpu.vector_bits()) as usize / 32, VulkanFeatures::FULL),
            Target::Gpu(gpu) => (gpu.subgroup as usize, gpu.features()),
        };
        let VulkanFeatures { has_f64, has_wide_atomics, keeps_denormals, .. } = features;
        Self { shared_bytes, max_block_dim: MAX_BLOCK_DIM, subgroup_size, has_f64, has_wide_atomics, keeps_denormals }
    }

    /// Returns the limits that `GpuTarget` lists.
    pub(crate) fn of_gpu(target: GpuTarget) -> Self {
        Self::new(Target::Gpu(target), target.shared_bytes, CpuOptions::default())
    }
}

/// The hardware and the options that kernels are compiled for. The hardware need not be present.
#[derive(Clone)]
pub(crate) struct Platform {
    /// The name that messages use.
    pub name: String,
    pub limits: Limits,
    pub target: Target,
    /// The pack that its kernels come from, instead of from the compiler.
    pub pack: Option<Arc<Pack>>,
    /// What the user has asked of the CPU's scheduler.
    pub cpu_options: CpuOptions,
    /// How many threads the CPU has. On a GPU it is 1.
    pub threads: usize,
    /// Whether indices are 64 bits wide even where 32 would do.
    pub wide_indices: bool,
    /// Whether kernels are compiled. If not they are only lowered, which is enough for an interpreter.
    pub compiles: bool,
    /// Whether sums of floats must repeat on a GPU, and for any number of the CPU's threads.
    pub is_deterministic: bool,
    /// The device's vendor and its driver's number for it, if it is a GPU that is present.
    pub present_gpu: Option<(Vendor, usize)>,
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Platform {
    fn new(name: String, target: Target, shared_bytes: usize, cpu_options: CpuOptions) -> Self {
        let limits = Limits::new(target, shared_bytes, cpu_options);
        Self {
            name,
            limits,
            target,
            pack: None,
            cpu_options,
            threads: 1,
            wide_indices: false,
            compiles: true,
            is_deterministic: false,
            present_gpu: None,
        }
    }

    /// Returns the platform of this machine's CPU, with the options of `spec`.
    pub fn cpu(spec: &Spec) -> Result<Self> {
        if let Some(selector) = &spec.selector {
            return Err(Error::invalid(format!(
                "`cpu` takes no `:{selector}`; to set its threads, write `cpu,threads=N`"
            )));
        }
        let cap = spec.memory.map(|cap| cap.bytes("cpu", physical_bytes)).transpose()?;
        let cpu_options = CpuOptions {
            simd: spec.simd.unwrap_or_default(),
            vector_bits: spec.lanes.map(|lanes| 32 * lanes as u32),
            lane_bytes: cap.map(|cap| (cap / CAP_PARTS) as u64),
        };
        let threads = spec.threads.unwrap_or_else(|| cores_for_one_of(spec.neighbourhood.map_or(1, |all| all.ranks)));
        let platform = Self::new("cpu".to_owned(), Target::Cpu(CpuTarget::host()), CPU_MAX_SHARED, cpu_options);
        Self { threads, ..platform }.with_options(spec, CPU_SHARED)
    }

    /// Returns the platform of a GPU, with the limits that `GpuTarget` lists for it.
    pub fn gpu(name: String, target: GpuTarget) -> Self {
        Self::new(name, Target::Gpu(target), target.shared_bytes, CpuOptions::default())
    }

    /// Returns the platform of the GPU named `target`, which need not be present. If there is no such target, the error
    /// lists the choices, starting with `others`.
    pub fn named_gpu(target: &str, others: &str, spec: &Spec) -> Result<Self> {
        let Some(found) = GpuTarget::named(target) else {
            let names: Vec<&str> = GpuTarget::ALL.iter().map(|target| target.name).collect();
            return Err(Error::invalid(format!(
                "`{target}` is not a target: the choices are {others}{}",
                names.join(", ")
            )));
        };
        Self::gpu(target.to_owned(), found).with_options(spec, found.shared_bytes)
    }

    /// Returns the same device, with the code of another target.
    pub fn for_target(self, target: Target) -> Self {
        let Limits { mut shared_bytes, max_block_dim, .. } = self.limits;
        // One profile serves devices of many sizes, and a program may size its tiles by the limit.
        if let Target::Gpu(GpuTarget { vendor: Vendor::Vulkan(_), shared_bytes: most, .. }) = target {
            shared_bytes = shared_bytes.min(most);
        }
        Self { target, limits: Limits { max_block_dim, ..Limits::new(target, shared_bytes, self.cpu_options) }, ..self }
    }

    /// Makes a device that is present run from the program's pack, if that has one. It takes the pack's best target.
    pub fn with_pack(self) -> Result<Self> {
        let pack = Pack::current()?;
        if pack.is_none() && cfg!(feature = "jit") {
            return Ok(self);
        }
        let targets = pack.as_ref().map_or_else(Vec::new, |pack| pack.targets());
        let runs = |target: &Target| target.runs_on(self.target);
        let packed = targets.iter().copied().rfind(runs);
        let best = packed.or_else(|| Target::portable().rfind(runs)).unwrap_or(self.target);
        match &pack {
            Some(pack) if packed.is_none() && self.is_gpu() => Err(Error::Unavailable {
                reason: format!("{}\n{}", pack.lacks(best), how_to_add(best)),
                device: self.name,
                // A pack for CPUs alone is meant to run on the CPU.
                is_absent: targets.iter().all(|target| matches!(target, Target::Cpu(_))),
            }),
            _ => Ok(Self { pack, ..self.for_target(best) }),
        }
    }

    /// Returns the back end that compiles for it. An error says that the `purpose` needs one.
    #[cfg(feature = "jit")]
    pub fn compiler(&self, _purpose: &str) -> Result<Arc<dyn Compiler>> {
        Ok(match quadrille_spirv::SpirvCompiler::new(self.target) {
            Some(compiler) => Arc::new(compiler),
            None => quadrille_codegen::compiler(self.target),
        })
    }

    #[cfg(not(feature = "jit"))]
    pub fn compiler(&self, purpose: &str) -> Result<Arc<dyn Compiler>> {
        Err(Error::invalid(format!("{purpose} needs the cargo feature `jit`, and this program was built without it")))
    }

    /// Returns the code of the runtime's own kernels, on a GPU.
    pub fn builtins(&self) -> Result<Vec<u8>> {
        let packed = match (self.target, &self.pack) {
            (Target::Gpu(gpu), Some(pack)) => pack.builtins(gpu),
            #[cfg(feature = "jit")]
            (Target::Gpu(gpu), None) => {
                let code = match quadrille_spirv::SpirvCompiler::new(self.target) {
                    Some(compiler) => quadrille_spirv::compile_builtins(compiler),
                    None => quadrille_codegen::compile_builtins(gpu),
                };
                return code.map_err(|error| Error::compiling("copy", error));
            }
            _ => None,
        };
        packed.ok_or_else(|| {
            Error::invalid(format!("{} has neither a JIT nor a pack\n{}", self.name, how_to_add(self.target)))
        })
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self.target, Target::Gpu(_))
    }

    /// Returns whether its code has no 64-bit atomics. A CPU that stands in for such a GPU has that GPU's limits, but not its code.
    pub fn has_narrow_atomics(&self) -> bool {
        self.is_gpu() && !self.limits.has_wide_atomics
    }

    /// Applies the options that every device has. `shared` is the limit of shared memory if `spec` gives none.
    pub fn with_options(mut self, spec: &Spec, shared: usize) -> Result<Self> {
        self.wide_indices = spec.wide_indices.unwrap_or(false);
        self.compiles = spec.compile.unwrap_or(true);
        self.is_deterministic = spec.deterministic.unwrap_or(false);
        let name = &self.name;
        let limit = self.limits.shared_bytes;
        self.limits.shared_bytes = match spec.shared.unwrap_or(shared) {
            bytes if bytes > limit => {
                return Err(Error::invalid(format!(
                    "`shared={bytes}` is more than the {limit} bytes that {name} allows"
                )));
            }
            bytes => bytes,
        };
        Ok(self)
    }

    /// Returns the bytes of shared memory past which a kernel must opt in, if the platform has such a threshold.
    pub fn opt_in_above(&self) -> Option<u64> {
        match self.target.capabilities() {
            Capabilities::Cpu(_) => None,
            Capabilities::Gpu(gpu) => gpu.opt_in_above,
        }
    }

    /// Refuses a kernel if any of its loops is past a limit.
    pub fn admit(&self, kernel: &Lowered) -> Result<()> {
        for info in &kernel.loops {
            if let Some(dim) = info.block_dim.filter(|&dim| dim > self.limits.max_block_dim as u64) {
                let message =
                    format!("`block_dim` is {dim}, but {} allows at most {}", self.name, self.limits.max_block_dim);
                return Err(Error::compiling(
                    &kernel.name,
                    CompileError::refused(message, kernel.module.location(info.loc)),
                ));
            }
            if info.shared.bytes() > self.limits.shared_bytes as u64 {
                return Err(self.too_much_shared(&kernel.name, &info.shared));
            }
        }
        Ok(())
    }

    /// Returns the error for a loop whose shared arrays do not fit. Its message lists each array.
    fn too_much_shared(&self, kernel: &str, arena: &SharedArena) -> Error {
        let requested = arena.bytes() as usize;
        let limit = self.limits.shared_bytes;
        let size = |bytes: u64| if bytes == u64::MAX { "more than 2^64".to_owned() } else { bytes.to_string() };
        let mut message = format!(
            "kernel `{kernel}` needs {} bytes of shared memory per block, but {} allows {limit}",
            size(arena.bytes()),
            self.name
        );
        if self.opt_in_above().is_some() {
            message += " with opt-in";
        }
        if let Some(largest) = arena.items.iter().rev().max_by_key(|item| item.bytes()) {
            let _ = write!(message, "\n  --> {}", largest.location);
        }
        for item in &arena.items {
            let _ = write!(
                message,
                "\n  `{}`: {:?} of {}, {} bytes",
                item.name,
                item.shape,
                item.element_name,
                size(item.bytes())
            );
        }
        message += "\nhelp: shrink the tile, or size it from `device.limits().shared_bytes`";
        Error::SharedMemoryExceeded { requested, limit, message }
    }
}
