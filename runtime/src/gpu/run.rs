//! Loads a kernel on a GPU, and enqueues its stages.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use quadrille_codegen::{CARRIER, StageInterface};
use quadrille_ir::schedule::Launch;
use quadrille_ir::{Count, Register};
use smallvec::SmallVec;

use super::driver::{Driver, Handle, Module};
use super::faults::{STAMP_STEP, lock};
use super::{Gpu, spill};
use crate::backend::{Executable, Launched, Memory};
use crate::build::{Built, Request};
use crate::limits::Profile;
use crate::{Error, Result};

pub(super) struct GpuKernel<D: Driver> {
    /// Unloaded first, while the code that it was made from is still there.
    _module: Option<Module<D>>,
    functions: Vec<Handle>,
    /// Present if the arguments of some stage are spilled. They follow the frame.
    carrier: Option<Handle>,
    spill_bytes: usize,
    built: Built,
    number: u64,
    /// If it prints, how many prints the device knew before its own.
    earlier_prints: Option<usize>,
    gpu: Arc<Gpu<D>>,
}

impl<D: Driver> GpuKernel<D> {
    pub fn new(gpu: Arc<Gpu<D>>, request: &Request, profile: &Profile) -> Result<Self> {
        let (built, driver) = (request.build(profile, false)?, &gpu.driver);
        let spill_bytes = built.compiled.stages.iter().map(|stage| spill::bytes(&stage.spilled)).max().unwrap_or(0);
        let (mut module, mut functions, mut carrier) = (None, Vec::new(), None);
        if !built.compiled.stages.is_empty() {
            // SAFETY: the code was compiled for this GPU.
            let handle = unsafe { driver.load(&built.compiled.code) }?;
            module = Some(Module { driver: driver.clone(), handle });
            let find = |name: &str, shared_bytes: u64| {
                let name = CString::new(name).map_err(|error| Error::Internal { message: error.to_string() })?;
                // SAFETY: the module was just loaded.
                unsafe { driver.function(handle, &name, shared_bytes as u32) }
            };
            for (stage, interface) in built.schedule.stages().iter().zip(&built.compiled.stages) {
                functions.push(find(&interface.symbol, stage.shared_bytes())?);
            }
            carrier = (spill_bytes > 0).then(|| find(CARRIER, 0)).transpose()?;
        }
        let number = gpu.faults.register(built.schedule.name(), &built.schedule.module().sites)?;
        let earlier_prints = gpu.prints.register(&gpu, &built.schedule.module().prints)?;
        Ok(Self { _module: module, functions, carrier, spill_bytes, built, number, earlier_prints, gpu })
    }
}

impl<D: Driver> Executable for GpuKernel<D> {
    fn registers(&self) -> usize {
        self.built.schedule.host().registers()
    }

    unsafe fn launch(&self, registers: &mut [u64], written: &mut [&mut Memory]) -> Result<Launched> {
        let _log = self.earlier_prints.and_then(|earlier| self.gpu.prints.attach(earlier, registers));
        if !self.built.run_host(registers)? {
            return Ok(Launched::TooLarge);
        }
        let (schedule, channel) = (&self.built.schedule, self.gpu.faults.channel(&self.gpu)?);
        let (mut channel, frame_bytes) = (lock(&channel), schedule.frame_bytes() as usize + self.spill_bytes);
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
                let StageInterface { params, spilled, .. } = &self.built.compiled.stages[number];
                let mut spill = registers[Register::FRAME.index()] + schedule.frame_bytes();
                let carrier = self.carrier.filter(|_| !spilled.is_empty());
                if let Some(carrier) = carrier {
                    // SAFETY: the frame is this thread's own, and has room.
                    unsafe { spill::send(&*self.gpu.driver, carrier, spilled, registers, spill) }?;
                }
                let first = registers.as_mut_ptr();
                let mut params: SmallVec<[*mut c_void; 64]> =
                    params.iter().map(|register| first.wrapping_add(register.index()).cast()).collect();
                params.extend(carrier.map(|_| (&raw mut spill).cast()));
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
        Ok(Launched::Yes)
    }
}
