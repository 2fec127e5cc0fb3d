//! Takes a kernel through the compiler, for a device or a plan.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use quadrille_codegen::{Compiled, Target, Vendor};
use quadrille_ir::lower::{Lowered, Options, lower};
use quadrille_ir::schedule::{Cpu, Gpu, Schedule};
use quadrille_ir::source::Argument;
use quadrille_ir::{CompileError, Program};

use crate::limits::Profile;
use crate::{Error, Kernel, Result};

/// The compiler recurses as deep as a kernel nests, which the caller's stack may not allow.
const STACK_BYTES: usize = 256 << 20;

/// A kernel, and what to specialise it on.
pub(crate) struct Request {
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    /// Whether it needs 64-bit indices.
    pub large: bool,
}

pub(crate) struct Built {
    pub schedule: Schedule,
    pub compiled: Compiled,
}

impl Request {
    pub fn failed(&self, error: CompileError) -> Error {
        Error::compiling(self.kernel.name, error)
    }

    /// Runs a part of the compiler on a thread of its own, and turns a panic into an error.
    pub fn isolated<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("quadrille compiler".to_owned()).stack_size(STACK_BYTES);
            let running = thread
                .spawn_scoped(scope, work)
                .map_err(|error| Error::system("starting the compiler's thread", error))?;
            running
                .join()
                .unwrap_or_else(|_| Err(self.failed(CompileError::Internal("the compiler panicked".to_owned()))))
        })
    }

    /// Specialises the kernel, and checks it against the profile's limits.
    pub fn lower(&self, profile: &Profile, options: Options) -> Result<Lowered> {
        let options = Options { subgroup: profile.limits.subgroup_size as u32, ..options };
        let lowered = lower(self.kernel.describe, &self.arguments, options).map_err(|error| self.failed(error))?;
        profile.admit(&lowered)?;
        Ok(lowered)
    }

    pub fn build(&self, profile: &Profile, with_listing: bool) -> Result<Built> {
        let folder = std::env::var_os("QUADRILLE_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.isolated(|| {
            let lowered = self.lower(profile, self.kernel.options)?;
            let program =
                Program::new(lowered, !self.large && !profile.wide_indices).map_err(|error| self.failed(error))?;
            let ir = folder.as_ref().map(|_| program.text());
            let schedule = match profile.target {
                Target::Host => {
                    Cpu { vector_bits: 32 * profile.limits.subgroup_size as u32, simd: profile.simd }.schedule(program)
                }
                Target::Gpu(gpu) => {
                    Gpu { subgroup: gpu.subgroup, barrier_votes: gpu.vendor != Vendor::Amd }.schedule(program)
                }
            };
            let schedule = schedule.map_err(|error| self.failed(error))?;
            let compiled = quadrille_codegen::compile(&schedule, profile.target, with_listing || ir.is_some())
                .map_err(|error| self.failed(error))?;
            let built = Built { schedule, compiled };
            folder.zip(ir).map_or(Ok(()), |(folder, ir)| built.dump(&folder, profile.target, ir))?;
            Ok(built)
        })
    }
}

impl Built {
    fn dump(&self, folder: &Path, target: Target, mut ir: String) -> Result<()> {
        let Some(listing) = &self.compiled.listing else { return Ok(()) };
        for (stage, interface) in self.schedule.stages().iter().zip(&self.compiled.stages) {
            ir += &format!("\nstage {} {{\n{}}}\n", interface.symbol, self.schedule.module().text(&stage.body));
        }
        let (target, vendor) = match target {
            Target::Host => ("cpu", None),
            Target::Gpu(gpu) => (gpu.name, Some(gpu.vendor)),
        };
        // The hash tells specialisations apart.
        let stem = format!(
            "{}-{target}-{:08x}",
            self.schedule.name(),
            BuildHasherDefault::<DefaultHasher>::default().hash_one((&ir, &listing.llvm)) as u32
        );
        let assembly = if matches!(vendor, Some(Vendor::Nvidia(_))) { "ptx" } else { "s" };
        let mut files =
            vec![("ir", ir.as_bytes()), ("ll", listing.llvm.as_bytes()), (assembly, listing.assembly.as_bytes())];
        files.extend((vendor == Some(Vendor::Amd)).then_some(("hsaco", &self.compiled.code[..])));
        let write = |(extension, bytes)| std::fs::write(folder.join(format!("{stem}.{extension}")), bytes);
        let written = std::fs::create_dir_all(folder).and_then(|()| files.into_iter().try_for_each(write));
        written.map_err(|error| {
            Error::system(format!("writing to `{}`, which QUADRILLE_DUMP names,", folder.display()), error)
        })
    }

    /// Runs the host's part of a launch, and returns whether the kernel's indices are wide enough for it.
    #[inline]
    pub fn run_host(&self, registers: &mut [u64]) -> Result<bool> {
        let host = self.schedule.host();
        host.run(registers).map(|()| host.fits(registers)).map_err(|(site, details)| {
            Error::fault(self.schedule.name(), &self.schedule.module().sites[site.0 as usize], &details)
        })
    }
}
