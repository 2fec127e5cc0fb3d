//! Loads a kernel on a GPU, and enqueues its stages.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use quadrille_ir::schedule::Launch;
use quadrille_ir::{Count, Register};
use smallvec::SmallVec;

use super::Gpu;
use super::driver::{Driver, Handle, Module};
use super::faults::{STAMP_STEP, lock};
use crate::backend::{Executable, Memory};
use crate::build::{Built, Request};
use crate::limits::Profile;
use crate::{Error, Result};

pub(super) struct GpuKernel<D: Driver> {
    /// Unloaded first, while the code that it was made from is still there.
    _module: Option<Module<D>>,
    functions: Vec<Handle>,
    built: Built,
    number: u64,
    /// If it prints, how many prints the device knew before its own.
    earlier_prints: Option<usize>,
    gpu: Arc<Gpu<D>>,
}

impl<D: Driver> GpuKernel<D> {
    pub fn new(gpu: Arc<Gpu<D>>, request: &Request, profile: &Profile) -> Result<Self> {
        let (built, driver) = (request.build(profile, false)?, &gpu.driver);
        let (mut module, mut functions) = (None, Vec::new());
        if !built.compiled.stages.is_empty() {
            // SAFETY: the code was compiled for this GPU.
            let handle = unsafe { driver.load(&built.compiled.code) }?;
            module = Some(Module { driver: driver.clone(), handle });
            for (stage, interface) in built.schedule.stages().iter().zip(&built.compiled.stages) {
                let name = CString::new(interface.symbol.as_str())
                    .map_err(|error| Error::Internal { message: error.to_string() })?;
                // SAFETY: the module was just loaded.
                functions.push(unsafe { driver.function(handle, &name, stage.shared_bytes() as u32) }?);
            }
        }
        let number = gpu.faults.register(built.schedule.name(), &built.schedule.module().sites)?;
        let earlier_prints = gpu.prints.register(&gpu, &built.schedule.module().prints)?;
        Ok(Self { _module: module, functions, built, number, earlier_prints, gpu })
    }
}

impl<D: Driver> Executable for GpuKernel<D> {
    fn registers(&self) -> usize {
        self.built.schedule.host().registers()
    }

    unsafe fn launch(&self, registers: &mut [u64], written: &mut [&mut Memory]) -> Result<()> {
        let _log = self.earlier_prints.and_then(|earlier| self.gpu.prints.attach(earlier, registers));
        self.built.run_host(registers)?;
        let (schedule, channel) = (&self.built.schedule, self.gpu.faults.channel(&self.gpu)?);
        let (mut channel, frame_bytes) = (lock(&channel), schedule.frame_bytes() as usize);
        if channel.frame.as_ref().map_or(0, |frame| frame.bytes) < frame_bytes {
            channel.frame = Some(self.gpu.zeroed(frame_bytes.next_power_of_two())?);
        }
        let stamps = self.gpu.faults.stamps(self.number, self.functions.len());
        registers[Register::FRAME.index()] = channel.frame.as_ref().map_or(0, |frame| frame.address);
        registers[Register::RECORD.index()] = channel.record.address;
        registers[Register::FIRST_STAMP.index()] = stamps.start;
        if !schedule.module().sites.is_empty() {
            channel.watch(stamps.clone(), written);
        }
        for (number, stamp) in stamps.step_by(STAMP_STEP as usize).enumerate() {
            let (stage, mut groups) = (&schedule.stages()[number], 1);
            if let Launch::Loop(partition) = &stage.launch {
                groups = match partition.count {
                    Count::Const(count) => partition.blocks(count),
                    Count::Register(register) => partition.blocks(registers[register.index()]),
                    Count::Frame(_) => partition.blind_blocks(),
                };
                registers[Register::GROUPS.index()] = groups;
            }
            registers[Register::STAMP.index()] = stamp;
            if groups > 0 {
                let (first, used) = (registers.as_mut_ptr(), &self.built.compiled.stages[number].params);
                let mut params: SmallVec<[*mut c_void; 64]> =
                    used.iter().map(|register| first.wrapping_add(register.index()).cast()).collect();
                // SAFETY: each parameter is a register, or its low half, and the caller vouches for the arguments.
                unsafe {
                    self.gpu.driver.launch(
                        self.functions[number],
                        groups as u32,
                        stage.threads,
                        stage.shared_bytes() as u32,
                        &mut params,
                    )
                }?;
            }
        }
        Ok(())
    }
}
