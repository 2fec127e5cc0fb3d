//! Loads a kernel on a GPU, and enqueues its stages.

use std::panic::Location;
use std::sync::{Arc, Mutex};

use quadrille_codegen::{CARRIER, StageInterface};
use quadrille_ir::schedule::Launch;
use quadrille_ir::{Count, Flow, Register};

use super::Gpu;
use super::channel::{Addresses, Needs, Turn};
use super::driver::{Grid, Handle, Module};
use super::faults::STAMP_STEP;
use super::instances::Instances;
use super::script::{Command, Params, Script, spill_bytes, steps};
use crate::backend::{Call, Executable};
use crate::build::Built;
use crate::profiler::{Activity, KernelFacts};
use crate::waits::{self, Caller};
use crate::{Result, lock, log};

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
        let mut module = None;
        let mut grids = Vec::new();
        let mut carrier = None;
        let mut local_bytes = 0;
        let caller = Location::caller();
        let code = std::mem::take(&mut built.code);
        if !built.interfaces.is_empty() {
            // SAFETY: the code was compiled for this GPU.
            let module = module.insert(gpu.with_room(caller, || unsafe { Module::load(&gpu.driver, code.clone()) })?);
            for (((launch, threads), interface), facts) in
                built.outline.stages.iter().zip(&built.interfaces).zip(&mut facts.stages)
            {
                // A driver may put off the loading of a function's code until it is asked for.
                let grid = gpu
                    .with_room(caller, || module.function(&interface.symbol, *threads, launch.shared_bytes() as u32))?;
                local_bytes = module.local_bytes(grid).unwrap_or(0).max(local_bytes);
                facts.resources = module.resources(grid).ok();
                grids.push(grid);
            }
            carrier = (spill_bytes > 0).then(|| module.function(CARRIER, 1, 0)).transpose()?;
        }
        let needs = Needs {
            frame_bytes: built.outline.frame_bytes as usize + spill_bytes,
            inbox_bytes: 0,
            local_bytes,
            stages: grids.len(),
            can_fault: !built.source.sites.is_empty(),
            prints: !built.source.prints.is_empty(),
        };
        let number = gpu.faults.register(&built.source)?;
        let earlier_prints = gpu.prints.register(&built.source.prints);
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

    /// Whether the host must test the condition of a `while` in it.
    pub fn waits(&self) -> bool {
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

    /// Enqueues its stages. The registers must be as [`Executable::run`] says.
    pub unsafe fn enqueue(&self, registers: &mut [u64], turn: &mut Turn) -> Result<()> {
        let gpu = &self.gpu;
        let lane = turn.channel.lane;
        turn.script.clear();
        let Some(graphs) = &self.graphs else {
            self.write(turn.script, registers, turn.addresses, turn.next_stamp);
            turn.next_stamp += self.needs.stages as u64 * STAMP_STEP;
            let Script { commands, params } = &mut *turn.script;
            // SAFETY: the caller vouches for the arguments, and the rest are the channel's.
            return unsafe { self.play(commands, params, (lane, turn.stream), turn.caller) };
        };
        if self.needs.can_fault {
            gpu.builtins()?.seal(turn.script, turn.addresses.record);
        }
        self.write(turn.script, registers, turn.addresses, STAMP_STEP);
        let activity = || Activity::Whole(self.facts.clone());
        // SAFETY: as above. The graphs go with this kernel, so they need not keep it loaded.
        gpu.timed(lane, turn.stream, activity, || unsafe { lock(graphs).launch(gpu, turn, 0, std::iter::empty()) })
    }

    /// Makes the launches of its own script one by one, and tests the conditions of loops on the host.
    unsafe fn play(
        &self,
        commands: &[Command],
        params: &mut Params,
        on: (usize, Handle),
        caller: Caller,
    ) -> Result<()> {
        let gpu = &self.gpu;
        let (lane, stream) = on;
        // SAFETY: as the caller promises. A flag is a byte of the frame.
        steps(commands).try_for_each(|(command, body)| unsafe {
            match *command {
                Command::Launch { grid, params: ref range, stage: None } => {
                    gpu.with_room(caller, || gpu.driver.launch(grid, params.pointers(range), stream))
                }
                Command::Launch { grid, params: ref range, stage: Some(stage) } => {
                    let activity = || Activity::Stage(self.facts.clone(), stage, grid.groups.into());
                    let launch = || gpu.driver.launch(grid, params.pointers(range), stream);
                    gpu.timed(lane, stream, activity, || gpu.with_room(caller, launch))
                }
                Command::Repeat { flag, .. } => loop {
                    let mut again = [0];
                    gpu.books.wait(LOOP_ON_HOST, caller, || gpu.driver.read(&mut again, flag, stream))?;
                    if again == [0] {
                        break Ok(());
                    }
                    self.play(body, params, on, caller)?;
                },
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

    unsafe fn run(&self, registers: &mut [u64], call: &Call) -> Result<()> {
        if self.waits() {
            waits::allowed(LOOP_ON_HOST, call.caller)?;
        }
        self.gpu.flush_before(call.arrays)?;
        let origin = self.gpu.origin(call.queue, call.caller)?;
        // SAFETY: as the caller promises.
        self.gpu.submit(&origin, call.arrays, self.needs, |mut turn| unsafe { self.enqueue(registers, &mut turn) })
    }
}

impl Drop for GpuKernel {
    fn drop(&mut self) {
        // It may still be running, and to wait for it here would be a hidden wait.
        self.gpu.retire(Box::new(self.module.take()));
    }
}
