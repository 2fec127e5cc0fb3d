//! Runs scripts as the driver's graphs: those that users record, and kernels with a `while`.

use std::any::Any;
use std::sync::{Arc, Weak};

use quadrille_ir::record;

use super::Gpu;
use super::channel::{Addresses, Channel, Needs, Turn};
use super::driver::{Chain, DriverGraph, Grid, Handle};
use super::faults::STAMP_STEP;
use super::run::GpuKernel;
use super::script::{Command, Params, Script, steps};
use crate::backend::{Call, Executable, Prepared, Replayer};
use crate::{Error, Result};

/// A graph for one channel, whose record and frame its nodes point at.
pub(super) struct Instance {
    channel: Weak<Channel>,
    /// Absent if there is nothing to launch.
    graph: Option<DriverGraph>,
    /// What the graph now does, and the node of each of its launches.
    script: Script,
    nodes: Vec<Handle>,
    /// What that was written from, if the caller tells its versions apart.
    written: Option<(u64, Addresses)>,
}

#[derive(Default)]
pub(super) struct Instances(Vec<Instance>);

impl Instances {
    /// The instance of the turn's channel, made or changed so that it runs these launches.
    /// Their registers must be as [`Executable::run`] says.
    pub unsafe fn refresh<'a>(
        &mut self,
        gpu: &Gpu,
        turn: &mut Turn,
        version: Option<u64>,
        needs: Needs,
        launches: impl Iterator<Item = (&'a GpuKernel, &'a mut [u64])>,
    ) -> Result<&mut Instance> {
        self.0.retain(|instance| instance.channel.strong_count() > 0);
        let position = self.0.iter().position(|instance| instance.channel.as_ptr() == Arc::as_ptr(turn.channel));
        let written = version.map(|version| (version, turn.addresses));
        if let Some(position) = position.filter(|&position| written.is_some() && self.0[position].written == written) {
            return Ok(&mut self.0[position]);
        }
        if needs.can_fault {
            turn.script.commands.push(Command::Clear(turn.addresses.record + 8 * record::LATEST as u64));
        }
        launches.fold(STAMP_STEP, |stamp, (kernel, registers)| {
            kernel.write(turn.script, registers, turn.addresses, stamp);
            stamp + kernel.needs.stages as u64 * STAMP_STEP
        });
        // It is out of the list meanwhile, so a failure leaves no graph that is half changed.
        let old = position.map(|position| self.0.swap_remove(position));
        // SAFETY: as the caller promises.
        let mut instance = unsafe {
            match old.filter(|old| has_same_nodes(&old.script, turn.script)) {
                Some(mut old) => old.update(turn.script).map(|()| old),
                None => Instance::new(gpu, turn),
            }
        }?;
        instance.script.commands.clone_from(&turn.script.commands);
        instance.script.params.words.clone_from(&turn.script.params.words);
        Ok(self.0.push_mut(Instance { written, ..instance }))
    }
}

/// Whether two scripts differ only in the parameters and the numbers of groups of their launches.
fn has_same_nodes(old: &Script, new: &Script) -> bool {
    old.commands.len() == new.commands.len()
        && old.commands.iter().zip(&new.commands).all(|pair| match pair {
            (Command::Launch { grid: old, .. }, Command::Launch { grid: new, .. }) => old.function == new.function,
            (old, new) => old == new,
        })
}

impl Instance {
    unsafe fn new(gpu: &Gpu, turn: &mut Turn) -> Result<Self> {
        let (Script { commands, params }, mut nodes) = (&mut *turn.script, Vec::new());
        // SAFETY: as the caller promises.
        let build = |chain: &mut Chain| unsafe { add_nodes(gpu, chain, commands, params, &mut nodes) };
        let graph = (!commands.is_empty()).then(|| DriverGraph::new(&gpu.driver, build)).transpose()?;
        Ok(Self { channel: Arc::downgrade(turn.channel), graph, script: Script::default(), nodes, written: None })
    }

    /// Changes the nodes that differ.
    unsafe fn update(&mut self, new: &mut Script) -> Result<()> {
        let (Some(graph), mut nodes) = (&mut self.graph, self.nodes.iter()) else { return Ok(()) };
        for (before, command) in self.script.commands.iter().zip(&new.commands) {
            if let Command::Launch { grid, params, .. } = command
                && let Some(&node) = nodes.next()
                && (before != command || self.script.params.words[params.clone()] != new.params.words[params.clone()])
            {
                // SAFETY: as the caller promises.
                unsafe { graph.update(node, *grid, new.params.pointers(params)) }?;
            }
        }
        Ok(())
    }

    /// The arrays that it was last refreshed with must be live.
    pub unsafe fn launch(&mut self, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        self.graph.iter_mut().try_for_each(|graph| unsafe { graph.launch(stream) })
    }
}

unsafe fn add_nodes(
    gpu: &Gpu,
    chain: &mut Chain,
    commands: &[Command],
    params: &mut Params,
    nodes: &mut Vec<Handle>,
) -> Result<()> {
    // SAFETY: as the caller promises. The setter takes a condition and the address of a byte.
    steps(commands).try_for_each(|(command, body)| unsafe {
        match *command {
            Command::Launch { grid, params: ref range, .. } => {
                chain.launch(grid, params.pointers(range)).map(|node| nodes.push(node))
            }
            Command::Clear(address) => chain.clear(address, 8).map(drop),
            Command::Repeat { flag, .. } => {
                let setter: Grid =
                    gpu.condition_setter().ok_or(Error::Internal { message: "a loop was recorded".to_owned() })?;
                let mut words = [chain.condition()?, flag];
                let (condition, mut pointers) =
                    (words[0], words.each_mut().map(|word| std::ptr::from_mut(word).cast()));
                chain.launch(setter, &mut pointers)?;
                let mut inside = chain.repeat(condition)?;
                add_nodes(gpu, &mut inside, body, params, nodes)?;
                inside.launch(setter, &mut pointers).map(drop)
            }
        }
    })
}

/// What a user's graph keeps on a GPU.
pub(super) struct GpuReplayer {
    pub instances: Instances,
    pub gpu: Arc<Gpu>,
}

fn on_gpu(kernel: &Arc<dyn Executable>) -> &GpuKernel {
    (&**kernel as &dyn Any).downcast_ref().expect("a GPU's graph holds its own kernels")
}

impl Replayer for GpuReplayer {
    unsafe fn replay(&mut self, launches: &mut [Prepared], version: u64, call: &Call, runs: bool) -> Result<()> {
        let needs =
            launches.iter().map(|launch| on_gpu(&launch.kernel).needs).fold(Needs::default(), |all, one| Needs {
                frame_bytes: all.frame_bytes.max(one.frame_bytes),
                can_fault: all.can_fault || one.can_fault,
                prints: all.prints || one.prints,
                ..all
            });
        let launches = launches.iter_mut().map(|Prepared { kernel, registers }| (on_gpu(kernel), &mut registers[..]));
        // SAFETY: as the caller promises.
        self.gpu.submit(call, needs, true, |mut turn| unsafe {
            let instance = self.instances.refresh(&self.gpu, &mut turn, Some(version), needs, launches)?;
            if runs { instance.launch(turn.stream) } else { Ok(()) }
        })
    }
}
