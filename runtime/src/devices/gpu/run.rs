//! Loads a compiled kernel on a GPU, and enqueues its stages for each launch.

use std::panic::Location;
use std::sync::{Arc, Mutex};

use quadrille_ir::backend::StageInterface;
use quadrille_ir::schedule::{GpuCapacity, Launch, LaunchPlan};
use quadrille_ir::{Fit, Flow, LaunchParam};
use quadrille_targets::{Builtin, CARRIER};

use super::GpuBackend;
use super::command_list::{Command, CommandList, Params, Rounds, spill_bytes, steps};
use super::driver::{Handle, LaunchConfig, Module};
use super::faults::SEQUENCE_STEP;
use super::instances::Instances;
use super::launch_context::{Addresses, Requirements, Submission};
use crate::backend::{Call, Executable};
use crate::base::{Caller, Result, lock, waits};
use crate::compile::{Built, KernelInfo};
use crate::devices::print_log;
use crate::statistics::Activity;

/// How messages name the wait of a `while` whose condition the host tests.
const LOOP_ON_HOST: &str = "a `while` around parallel loops, whose condition this driver cannot test on the device,";

/// A kernel that is loaded on a GPU.
pub(super) struct GpuKernel {
    built: Built,
    info: Arc<KernelInfo>,
    /// The loaded code, or `None` if the kernel has no stages.
    module: Option<Module>,
    /// The function of each stage, and how many of its blocks the GPU can run at once.
    configs: Vec<(LaunchConfig, GpuCapacity)>,
    /// The kernel that stores the arguments which do not fit a stage's parameters, if there are any. They are stored
    /// after the frame.
    carrier: Option<LaunchConfig>,
    pub requirements: Requirements,
    /// The kernel's number, which its sequence numbers carry in their low bits.
    number: u64,
    /// How many prints of other kernels are numbered before this kernel's.
    earlier_prints: usize,
    /// The graphs that the kernel is launched as, if it has a `while` that the driver can run.
    graphs: Option<Mutex<Instances>>,
    gpu: Arc<GpuBackend>,
}

impl GpuKernel {
    pub fn new(gpu: &Arc<GpuBackend>, mut built: Built) -> Result<Self> {
        let spill_bytes = built.interfaces.iter().map(|stage| spill_bytes(&stage.spilled)).max().unwrap_or(0);
        let mut info = built.info(gpu.driver.info.processors.into());
        let mut module = None;
        let mut configs = Vec::new();
        let mut carrier = None;
        let mut local_bytes = 0;
        let caller = Location::caller();
        let code = std::mem::take(&mut built.code);
        if !built.interfaces.is_empty() {
            // SAFETY: the code was compiled for this GPU.
            let module =
                module.insert(gpu.retry_with_room(caller, || unsafe { Module::load(&gpu.driver, code.clone()) })?);
            for ((stage, interface), info) in
                built.launch_plan.stages.iter().zip(&built.interfaces).zip(&mut info.stages)
            {
                // A driver may put off the loading of a function's code until it is asked for.
                let config = gpu.retry_with_room(caller, || {
                    module.function(&interface.symbol, stage.threads, stage.shared_bytes as u32)
                })?;
                local_bytes = module.local_bytes(config).unwrap_or(0).max(local_bytes);
                info.resources = module.resources(config).ok();
                configs.push((config, module.capacity(config)?));
            }
            carrier = (spill_bytes > 0).then(|| module.function(CARRIER, 1, 0)).transpose()?;
        }
        let requirements = Requirements {
            frame_bytes: built.launch_plan.frame_bytes as usize + spill_bytes,
            bounce_bytes: 0,
            shadow_bytes: 0,
            bin_bytes: 0,
            local_bytes,
            stages: configs.len(),
            can_fault: !built.source.sites.is_empty(),
            prints: !built.source.prints.is_empty(),
        };
        let number = gpu.sequence_numbers.register(&built.source)?;
        let earlier_prints = gpu.prints.register(&built.source.prints);
        let graphs = (built.launch_plan.repeats() && gpu.condition_setter().is_some()).then(Mutex::default);
        if built.launch_plan.repeats() && graphs.is_none() {
            gpu.builtins()?;
        }
        Ok(Self {
            built,
            info: info.into(),
            module,
            configs,
            carrier,
            requirements,
            number,
            earlier_prints,
            graphs,
            gpu: gpu.clone(),
        })
    }

    /// Returns what one launch requires, once the host's part of it has run.
    #[inline]
    pub fn requirements_of(&self, launch_params: &[u64]) -> Requirements {
        let LaunchPlan { shadow, bins, .. } = self.built.launch_plan;
        let [shadow_bytes, bin_bytes] = [shadow, bins].map(|lent| lent.map_or(0, |lent| lent.bytes(launch_params)));
        Requirements { shadow_bytes, bin_bytes, ..self.requirements }
    }

    /// Returns whether the kernel has a loop around its stages that the driver cannot run.
    pub fn repeats_on_host(&self) -> bool {
        self.built.launch_plan.repeats() && self.graphs.is_none()
    }

    /// Returns whether a launch waits, because the host must test the condition of a loop.
    fn waits(&self, launch_params: &[u64]) -> bool {
        self.repeats_on_host() && self.built.launch_plan.has_open_repeat(launch_params)
    }

    /// Adds the kernel's stages to a command list, with sequence numbers from `first_sequence` on.
    pub fn write(
        &self,
        command_list: &mut CommandList,
        launch_params: &mut [u64],
        addresses: Addresses,
        first_sequence: u64,
    ) {
        launch_params[LaunchParam::FRAME.index()] = addresses.frame;
        launch_params[LaunchParam::RECORD.index()] = addresses.record;
        launch_params[LaunchParam::LOG.index()] = addresses.log;
        if let Some(shadow) = self.built.launch_plan.shadow {
            launch_params[shadow.address.index()] = addresses.shadow;
        }
        if let Some(bins) = self.built.launch_plan.bins {
            launch_params[bins.address.index()] = addresses.bins;
        }
        launch_params[LaunchParam::FIRST_SEQUENCE_NUMBER.index()] = first_sequence + self.number;
        self.write_flow(command_list, launch_params, &self.built.launch_plan.flow);
    }

    fn write_flow(&self, command_list: &mut CommandList, launch_params: &mut [u64], flow: &[Flow]) {
        for step in flow {
            match step {
                &Flow::Run(stage) => self.write_stage(command_list, launch_params, stage),
                Flow::Repeat(repeat) => {
                    let flag = launch_params[LaunchParam::FRAME.index()] + repeat.flag;
                    let rounds = match repeat.rounds_in_advance(launch_params) {
                        // A driver that runs the loop needs no count, and its graph then suits any.
                        _ if self.graphs.is_some() => Rounds::Unknown,
                        None => Rounds::Unknown,
                        Some(most) if repeat.may_break => Rounds::AtMost(most),
                        Some(count) => Rounds::Exactly(count),
                    };
                    command_list.repeat(flag, rounds, |command_list| {
                        self.write_flow(command_list, launch_params, &repeat.body)
                    });
                }
            }
        }
    }

    /// Adds the launch of one stage, unless its loop has no iterations.
    fn write_stage(&self, command_list: &mut CommandList, launch_params: &mut [u64], stage: usize) {
        let (mut config, capacity) = self.configs[stage];
        if let Launch::Loop(partition) = &self.built.launch_plan.stages[stage].launch {
            let grid = partition.grid_of_launch(launch_params, capacity);
            launch_params[LaunchParam::GROUPS.index()] = grid.groups;
            launch_params[LaunchParam::CHUNK.index()] = grid.chunk.into();
            config.groups = grid.groups as u32;
            config.threads = grid.threads.unwrap_or(config.threads);
        }
        if config.groups == 0 {
            return;
        }
        launch_params[LaunchParam::SEQUENCE_NUMBER.index()] =
            launch_params[LaunchParam::FIRST_SEQUENCE_NUMBER.index()] + stage as u64 * SEQUENCE_STEP;
        let StageInterface { params, spilled, .. } = &self.built.interfaces[stage];
        let spill = launch_params[LaunchParam::FRAME.index()] + self.built.launch_plan.frame_bytes;
        let carrier = self.carrier.filter(|_| !spilled.is_empty());
        carrier.into_iter().for_each(|carrier| command_list.carry(carrier, spilled, launch_params, spill));
        command_list.launch(
            config,
            Some(stage),
            params.iter().map(|param| launch_params[param.index()]).chain(carrier.map(|_| spill)),
        );
    }

    /// Enqueues the kernel's stages.
    ///
    /// # Safety
    /// `launch_params` must be as [`Executable::run`] says.
    pub unsafe fn enqueue(&self, launch_params: &mut [u64], submission: &mut Submission) -> Result<()> {
        let gpu = &self.gpu;
        let stream_id = submission.context.stream_id;
        submission.command_list.clear();
        let Some(graphs) = &self.graphs else {
            self.write(submission.command_list, launch_params, submission.addresses, submission.next_sequence);
            submission.next_sequence += self.requirements.stages as u64 * SEQUENCE_STEP;
            let CommandList { commands, params } = &mut *submission.command_list;
            // SAFETY: the caller vouches for the arguments, and the rest are the context's.
            return unsafe {
                self.replay(
                    commands,
                    params,
                    (stream_id, submission.stream),
                    submission.addresses.record,
                    submission.caller,
                )
            };
        };
        if self.requirements.can_fault {
            gpu.builtins()?.seal(submission.command_list, submission.addresses.record);
        }
        self.write(submission.command_list, launch_params, submission.addresses, SEQUENCE_STEP);
        let activity = || Activity::Whole(self.info.clone());
        // SAFETY: as above. The graphs go with this kernel, so they need not keep it loaded.
        gpu.timed(stream_id, submission.stream, activity, || unsafe {
            lock(graphs).launch(gpu, submission, 0, std::iter::empty())
        })
    }

    /// Enqueues the kernel's commands one by one, and tests the conditions of loops on the host. `on` is the number and
    /// the handle of the stream.
    unsafe fn replay(
        &self,
        commands: &[Command],
        params: &mut Params,
        on: (usize, Handle),
        record: u64,
        caller: Caller,
    ) -> Result<()> {
        let gpu = &self.gpu;
        let (stream_id, stream) = on;
        // SAFETY: as the caller promises. A flag is a byte of the frame.
        steps(commands).try_for_each(|(command, body)| unsafe {
            match *command {
                Command::Launch { config, params: ref range, stage: None } => {
                    gpu.retry_with_room(caller, || gpu.driver.launch(config, params.pointers(range), stream))
                }
                Command::Launch { config, params: ref range, stage: Some(stage) } => {
                    let activity = || Activity::Stage(self.info.clone(), stage, config.groups.into());
                    let launch = || gpu.driver.launch(config, params.pointers(range), stream);
                    gpu.timed(stream_id, stream, activity, || gpu.retry_with_room(caller, launch))
                }
                // With no seal, a stage that has faulted would take the fault for its own in the next round, and run
                // again.
                Command::Repeat { rounds: Rounds::Exactly(count), .. } => (0..count).try_for_each(|_| {
                    self.replay(body, params, on, record, caller)?;
                    if self.requirements.can_fault {
                        gpu.launch_builtin(Builtin::Seal, [record], stream)
                    } else {
                        Ok(())
                    }
                }),
                Command::Repeat { flag, rounds: Rounds::AtMost(count), .. } => {
                    let outcome = (0..count).try_for_each(|_| {
                        self.replay(body, params, on, record, caller)?;
                        gpu.launch_builtin(Builtin::Pause, [record, flag], stream)
                    });
                    // Later work must run even if a launch has failed.
                    outcome.and(gpu.launch_builtin(Builtin::Resume, [record, flag], stream))
                }
                Command::Repeat { flag, rounds: Rounds::Unknown, .. } => loop {
                    let mut again = [0];
                    gpu.statistics.wait(LOOP_ON_HOST, caller, || gpu.driver.read(&mut again, flag, stream))?;
                    if again == [0] {
                        break Ok(());
                    }
                    self.replay(body, params, on, record, caller)?;
                },
            }
        })
    }
}

impl Executable for GpuKernel {
    fn info(&self) -> &Arc<KernelInfo> {
        &self.info
    }

    fn prepare(&self, launch_params: &mut Vec<u64>) -> Result<Fit> {
        print_log::describe(launch_params, self.earlier_prints);
        self.built.run_host(launch_params)
    }

    unsafe fn run(&self, launch_params: &mut [u64], call: &Call) -> Result<()> {
        if self.waits(launch_params) {
            waits::allowed(LOOP_ON_HOST, call.caller)?;
        }
        self.gpu.flush_before(call.arrays)?;
        let origin = self.gpu.origin(call.stream_key, call.caller)?;
        // SAFETY: as the caller promises.
        self.gpu.submit(&origin, call.arrays, self.requirements_of(launch_params), |mut submission| unsafe {
            self.enqueue(launch_params, &mut submission)
        })
    }
}

impl Drop for GpuKernel {
    fn drop(&mut self) {
        // It may still be running, and to wait for it here would be a hidden wait.
        self.gpu.retire(Box::new(self.module.take()));
    }
}
