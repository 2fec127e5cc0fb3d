//! Runs command lists as the driver's graphs, and caches those graphs. Both a user's `Graph` and a kernel with a
//! `while` around parallel loops are run in this way.
//!
//! Instantiating a graph costs far more than launching its kernels, and updating a node costs about as much as
//! launching it. So a command list is matched with a cached graph that has the same nodes, and if possible the same
//! arrays.

use std::sync::{Arc, Weak};

use super::GpuBackend;
use super::command_list::{Command, CommandList, Params, steps};
use super::driver::{Chain, DriverGraph, Handle, LaunchConfig};
use super::launch_context::{LaunchContext, Submission};
use super::run::GpuKernel;
use crate::base::{Error, Result};

/// The most graphs that are kept for one launch context. Past that, the least recently used is dropped.
const MAX_INSTANCES: usize = 16;
/// The most kept graphs that differ only in their arrays, as the phases of a double or a triple buffer do.
const MAX_ALIKE: usize = 4;

/// An instantiated graph. It belongs to one launch context, because its nodes point at that context's record and frame.
struct Instance {
    context: Weak<LaunchContext>,
    graph: DriverGraph,
    /// The commands that the graph now runs.
    command_list: CommandList,
    /// The node of each launch among those commands.
    nodes: Vec<Handle>,
    /// A hash of the arrays that the graph was last launched with.
    arrangement: u64,
    /// The kernels of the nodes stay loaded, so that the driver cannot reuse one of their handles for another function.
    _kernels: Vec<Arc<GpuKernel>>,
}

/// A cache of instantiated graphs, with the most recently launched last.
#[derive(Default)]
pub(super) struct Instances(Vec<Instance>);

impl Instances {
    /// Launches the submission's command list as a graph. `arrangement` is a hash of the arrays that it uses, and
    /// `kernels` are the kernels that the graph must keep loaded.
    ///
    /// # Safety
    /// The parameters of each command suit its function, and what they point at is live until the graph has run.
    pub unsafe fn launch(
        &mut self,
        gpu: &GpuBackend,
        submission: &mut Submission,
        arrangement: u64,
        kernels: impl Iterator<Item = Arc<GpuKernel>>,
    ) -> Result<()> {
        if submission.command_list.commands.is_empty() {
            return Ok(());
        }
        // The instance is out of the list meanwhile, so a failure leaves no graph that is half changed.
        // SAFETY: as the caller promises.
        let mut instance = unsafe {
            match self.take_match(submission, arrangement) {
                Some(mut old) => old.update(submission.command_list).map(|()| old),
                None => Instance::new(gpu, submission, kernels.collect()),
            }
        }?;
        instance.arrangement = arrangement;
        let graph = &mut self.0.push_mut(instance).graph;
        // SAFETY: as the caller promises.
        gpu.retry_with_room(submission.caller, || unsafe { graph.launch(submission.stream) })
    }

    /// Removes and returns the best instance to update. If a new instance would be better, this makes room for one and
    /// returns `None`.
    fn take_match(&mut self, submission: &Submission, arrangement: u64) -> Option<Instance> {
        self.0.retain(|instance| instance.context.strong_count() > 0);
        let is_own = |instance: &Instance| instance.context.as_ptr() == Arc::as_ptr(submission.context);
        let is_alike =
            |instance: &Instance| is_own(instance) && has_same_nodes(&instance.command_list, submission.command_list);
        let count = |is_counted: &dyn Fn(&Instance) -> bool| self.0.iter().filter(|it| is_counted(it)).count();
        let best = self.0.iter().rposition(|instance| instance.arrangement == arrangement && is_alike(instance));
        let second_best = || self.0.iter().position(is_alike).filter(|_| count(&is_alike) >= MAX_ALIKE);
        if let Some(position) = best.or_else(second_best) {
            return Some(self.0.remove(position));
        }
        if let Some(oldest) = self.0.iter().position(is_own).filter(|_| count(&is_own) >= MAX_INSTANCES) {
            self.0.remove(oldest);
        }
        None
    }
}

/// Returns whether two command lists differ only in the parameters and the numbers of groups of their launches.
fn has_same_nodes(old: &CommandList, new: &CommandList) -> bool {
    old.commands.len() == new.commands.len()
        && old.commands.iter().zip(&new.commands).all(|pair| match pair {
            (Command::Launch { config: old, .. }, Command::Launch { config: new, .. }) => old.function == new.function,
            (old, new) => old == new,
        })
}

impl Instance {
    /// Instantiates the submission's command list.
    unsafe fn new(gpu: &GpuBackend, submission: &mut Submission, kernels: Vec<Arc<GpuKernel>>) -> Result<Self> {
        let CommandList { commands, params } = &mut *submission.command_list;
        let mut nodes = Vec::new();
        let graph = gpu.retry_with_room(submission.caller, || {
            nodes.clear();
            // SAFETY: as the caller promises.
            DriverGraph::new(&gpu.driver, |chain| unsafe { add_nodes(gpu, chain, commands, params, &mut nodes) })
        })?;
        let mut command_list = CommandList::default();
        command_list.copy_from(submission.command_list);
        Ok(Self {
            context: Arc::downgrade(submission.context),
            graph,
            command_list,
            nodes,
            arrangement: 0,
            _kernels: kernels,
        })
    }

    /// Updates the nodes whose commands differ in `new`.
    unsafe fn update(&mut self, new: &mut CommandList) -> Result<()> {
        let mut nodes = self.nodes.iter();
        for (before, command) in self.command_list.commands.iter().zip(&new.commands) {
            if let Command::Launch { config, params, .. } = command
                && let Some(&node) = nodes.next()
                && (before != command
                    || self.command_list.params.words[params.clone()] != new.params.words[params.clone()])
            {
                // SAFETY: as the caller promises.
                unsafe { self.graph.update(node, *config, new.params.pointers(params)) }?;
            }
        }
        self.command_list.copy_from(new);
        Ok(())
    }
}

/// Appends a node for each command to `chain`, and collects the nodes of launches in `nodes`. A loop's condition is set
/// from its flag before the loop, and again at the end of its body.
unsafe fn add_nodes(
    gpu: &GpuBackend,
    chain: &mut Chain,
    commands: &[Command],
    params: &mut Params,
    nodes: &mut Vec<Handle>,
) -> Result<()> {
    // SAFETY: as the caller promises. The setter takes a condition and the address of a byte.
    steps(commands).try_for_each(|(command, body)| unsafe {
        match *command {
            Command::Launch { config, params: ref range, .. } => {
                chain.launch(config, params.pointers(range)).map(|node| nodes.push(node))
            }
            Command::Repeat { flag, .. } => {
                let setter: LaunchConfig =
                    gpu.condition_setter().ok_or(Error::Internal { message: "a loop was recorded".to_owned() })?;
                let mut words = [chain.condition()?, flag];
                let condition = words[0];
                let mut pointers = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
                chain.launch(setter, &mut pointers)?;
                let mut inside = chain.repeat(condition)?;
                add_nodes(gpu, &mut inside, body, params, nodes)?;
                inside.launch(setter, &mut pointers).map(drop)
            }
        }
    })
}
