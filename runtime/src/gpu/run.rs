//! Loads a kernel on a GPU, and enqueues its stages.

use std::sync::{Arc, Mutex};

use quadrille_codegen::{CARRIER, StageInterface};
use quadrille_ir::schedule::Launch;
use quadrille_ir::{Count, Flow, Register};

use super::Gpu;
use super::channel::{Addresses, Needs, Turn};
use super::driver::{Grid, Handle, Module};
use super::faults::STAMP_STEP;
use super::replay::Instances;
use super::script::{Command, Params, Script, spill_bytes, steps};
use crate::backend::{Backend, Call, Executable};
use crate::build::Built;
use crate::profiler::{Activity, KernelFacts};
use crate::waits::{self, Caller};
use crate::{Error, Result, lock, log};

const LOOP_ON_HOST: &str = "a `while` around parallel loops, whose condition this driver cannot test on the device,";

pub(super) struct GpuKernel {
    built: Built,
    facts: Arc<KernelFacts>,
    module: Option<Module>,
    grids: Vec<Grid>,
    /// Present if the arguments of some stage are spilled. They follow the frame.
    carrier: Option<Grid>,
    pub needs: Needs,
    /// What its stamps carry.
    number: u64,
    /// How many prints the device knew before its own.
    earlier_prints: usize,
    /// If it has a `while` that the driver can run, the graphs that it is launched as.
    graphs: Option<Mutex<Instances>>,
    gpu: Arc<Gpu>,
}

impl GpuKernel {
    pub fn new(gpu: &Arc<Gpu>, mut built: Built) -> Result<Self> {
        let spill_bytes = built.interfaces.iter().map(|stage| spill_bytes(&stage.spilled)).max().unwrap_or(0);
        let mut facts = built.facts(gpu.driver.facts.processors.into());
        let (mut module, mut grids, mut carrier) = (None, Vec::new(), None);
        if !built.interfaces.is_empty() {
            // SAFETY: the code was compiled for this GPU.
            let module = module.insert(unsafe { Module::load(&gpu.driver, std::mem::take(&mut built.code)) }?);
            for (((launch, threads), interface), facts) in
                built.outline.stages.iter().zip(&built.interfaces).zip(&mut facts.stages)
            {
                let grid = module.function(&interface.symbol, *threads, launch.shared_bytes() as u32)?;
                facts.resources = module.resources(grid).ok();
                grids.push(grid);
            }
            carrier = (spill_bytes > 0).then(|| module.function(CARRIER, 1, 0)).transpose()?;
        }
        let needs = Needs {
            frame_bytes: built.outline.frame_bytes as usize + spill_bytes,
            stages: grids.len(),
            can_fault: !built.source.sites.is_empty(),
            prints: !built.source.prints.is_empty(),
        };
        let (number, earlier_prints) = (gpu.faults.register(&built.source)?, gpu.prints.register(&built.source.prints));
        let graphs = (built.outline.repeats() && gpu.condition_setter().is_some()).then(Mutex::default);
        Ok(Self {
            built,
            facts: facts.into(),
            module,
            grids,
            carrier,
            needs,
            number,
            earlier_prints,
            graphs,
            gpu: gpu.clone(),
        })
    }

    fn waits(&self) -> bool {
        self.built.outline.repeats() && self.graphs.is_none()
    }

    /// Adds its stages to a script, with stamps from `first_stamp` on.
    pub fn write(&self, script: &mut Script, registers: &mut [u64], addresses: Addresses, first_stamp: u64) {
        registers[Register::FRAME.index()] = addresses.frame;
        registers[Register::RECORD.index()] = addresses.record;
        registers[Register::LOG.index()] = addresses.log;
        registers[Register::FIRST_STAMP.index()] = first_stamp + self.number;
        self.write_flow(script, registers, &self.built.outline.flow);
    }

    fn write_flow(&self, script: &mut Script, registers: &mut [u64], flow: &[Flow]) {
        for step in flow {
            match step {
                &Flow::Run(stage) => self.write_stage(script, registers, stage),
                Flow::Repeat(flag, body) => {
                    script.repeat(registers[Register::FRAME.index()] + flag, |script| {
                        self.write_flow(script, registers, body)
                    });
                }
            }
        }
    }

    fn write_stage(&self, script: &mut Script, registers: &mut [u64], stage: usize) {
        let mut grid = self.grids[stage];
        if let (Launch::Loop(partition), _) = &self.built.outline.stages[stage] {
            let groups = match partition.count {
                Count::Const(count) => partition.blocks(count),
                Count::Register(register) => partition.blocks(registers[register.index()]),
                Count::Frame(_) => partition.blind_blocks(),
            };
            (registers[Register::GROUPS.index()], grid.groups) = (groups, groups as u32);
        }
        if grid.groups == 0 {
            return;
        }
        registers[Register::STAMP.index()] = registers[Register::FIRST_STAMP.index()] + stage as u64 * STAMP_STEP;
        let StageInterface { params, spilled, .. } = &self.built.interfaces[stage];
        let spill = registers[Register::FRAME.index()] + self.built.outline.frame_bytes;
        let carrier = self.carrier.filter(|_| !spilled.is_empty());
        carrier.into_iter().for_each(|carrier| script.carry(carrier, spilled, registers, spill));
        script.launch(
            grid,
            Some(stage),
            params.iter().map(|param| registers[param.index()]).chain(carrier.map(|_| spill)),
        );
    }

    /// Makes the launches of its own script one by one, and tests the conditions of loops on the host.
    unsafe fn play(
        &self,
        commands: &[Command],
        params: &mut Params,
        on: (usize, Handle),
        caller: Caller,
    ) -> Result<()> {
        let (gpu, (lane, stream)) = (&self.gpu, on);
        // SAFETY: as the caller promises. A flag is a byte of the frame.
        steps(commands).try_for_each(|(command, body)| unsafe {
            match *command {
                Command::Launch { grid, params: ref range, stage: None } => {
                    gpu.driver.launch(grid, params.pointers(range), stream)
                }
                Command::Launch { grid, params: ref range, stage: Some(stage) } => {
                    let activity = || Activity::Stage(self.facts.clone(), stage, grid.groups.into());
                    gpu.timed(lane, stream, activity, || gpu.driver.launch(grid, params.pointers(range), stream))
                }
                Command::Repeat { flag, .. } => loop {
                    let mut again = [0];
                    gpu.books.wait(LOOP_ON_HOST, caller, || gpu.driver.read(&mut again, flag, stream))?;
                    if again == [0] {
                        break Ok(());
                    }
                    self.play(body, params, on, caller)?;
                },
                Command::Clear(address) => gpu.driver.clear(address, 8, stream),
            }
        })
    }
}

impl Executable for GpuKernel {
    fn facts(&self) -> &Arc<KernelFacts> {
        &self.facts
    }

    fn prepare(&self, registers: &mut Vec<u64>) -> Result<bool> {
        log::describe(registers, self.earlier_prints);
        self.built.run_host(registers)
    }

    fn check_recordable(&self) -> Result<()> {
        if !self.waits() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "kernel `{}` cannot be recorded on {}: it has a `while` around parallel loops, which waits in each round \
             unless the driver has conditional graph nodes, as CUDA has from 12.3\n  --> {}\n\
             help: launch it between replays, or repeat a fixed number of times with `#[unroll]`",
            self.built.source.name, self.gpu.books.name, self.facts.location
        )))
    }

    unsafe fn run(&self, registers: &mut [u64], call: &Call) -> Result<()> {
        if self.waits() {
            waits::allowed(LOOP_ON_HOST, call.caller)?;
        }
        self.gpu.submit(call, self.needs, self.graphs.is_some(), |mut turn| {
            let Some(graphs) = &self.graphs else {
                let Turn { channel, stream, addresses, stamps, script } = turn;
                self.write(script, registers, addresses, stamps.start);
                // SAFETY: the caller vouches for the arguments, and the rest are the channel's.
                return unsafe { self.play(&script.commands, &mut script.params, (channel.lane, stream), call.caller) };
            };
            let mut graphs = lock(graphs);
            // SAFETY: as above.
            unsafe {
                let graph =
                    graphs.refresh(&self.gpu, &mut turn, None, self.needs, std::iter::once((self, registers)))?;
                let activity = || Activity::Whole(self.facts.clone());
                self.gpu.timed(turn.channel.lane, turn.stream, activity, || graph.launch(turn.stream))
            }
        })
    }
}

impl Drop for GpuKernel {
    fn drop(&mut self) {
        // It may still be running, and to wait for it here would be a hidden wait.
        self.gpu.retire(Box::new(self.module.take()));
    }
}
