//! Graphs. Only chains are known: each node must depend on the one that was added before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::gpu::Gpu;
use crate::machine::{Handle, Launch, Machine, Work, dead, new_handle};
use crate::status::{Failure, INVALID_VALUE, Result};

#[derive(Clone)]
pub(crate) enum Node {
    Work(Handle, Work),
    /// A condition, and what runs while it holds.
    While(Handle, Vec<Node>),
}

#[derive(Default)]
struct Graph {
    /// Each node, and for a loop its condition and the graph of its body.
    nodes: Vec<(Handle, Result<Work, [Handle; 2]>)>,
    /// The conditions that were made for it, and that no node has taken yet.
    unused: Vec<Handle>,
}

pub(crate) struct Graphs {
    open: BTreeMap<Handle, Graph>,
    /// What is instantiated, with its device. A replay that is enqueued keeps the nodes as they were.
    executable: BTreeMap<Handle, (i32, Arc<Vec<Node>>)>,
    /// While a replay runs, the conditions that it has set and that no loop has tested since.
    conditions: Option<BTreeMap<Handle, u32>>,
}

fn invalid(reason: &str) -> Failure {
    Failure::new(INVALID_VALUE, reason)
}

impl Graphs {
    pub const fn new() -> Self {
        Self { open: BTreeMap::new(), executable: BTreeMap::new(), conditions: None }
    }

    pub fn live(&self) -> usize {
        self.open.len() + self.executable.len()
    }

    pub fn set_conditions(&mut self, values: Vec<(Handle, u32)>) -> Result<()> {
        match &mut self.conditions {
            Some(conditions) => conditions.extend(values),
            None if values.is_empty() => {}
            None => return Err(invalid("a condition was set outside a graph")),
        }
        Ok(())
    }

    fn graph(&mut self, graph: Handle) -> Result<&mut Graph> {
        self.open.get_mut(&graph).ok_or_else(|| dead("graph"))
    }

    fn add(&mut self, graph: Handle, after: &[Handle], node: Result<Work, [Handle; 2]>) -> Result<Handle> {
        let nodes = &mut self.graph(graph)?.nodes;
        let handle = new_handle();
        if after != nodes.last().map(|last| last.0).as_slice() {
            return Err(invalid("the node does not depend on just the one before it"));
        }
        nodes.push((handle, node));
        Ok(handle)
    }

    fn resolve(&self, graph: Handle) -> Result<Vec<Node>> {
        let graph = self.open.get(&graph).ok_or_else(|| dead("graph"))?;
        if !graph.unused.is_empty() {
            return Err(invalid("a condition belongs to no node"));
        }
        let node = |(handle, node): &(Handle, Result<Work, [Handle; 2]>)| match node {
            Ok(work) => Ok(Node::Work(*handle, work.clone())),
            &Err([condition, body]) => self.resolve(body).map(|body| Node::While(condition, body)),
        };
        graph.nodes.iter().map(node).collect()
    }
}

fn find(nodes: &mut [Node], wanted: Handle) -> Option<&mut Launch> {
    nodes.iter_mut().find_map(|node| match node {
        Node::Work(handle, Work::Launch(launch)) if *handle == wanted => Some(launch),
        Node::Work(..) => None,
        Node::While(_, body) => find(body, wanted),
    })
}

impl<G: Gpu> Machine<G> {
    /// Makes an empty graph.
    pub fn create_graph(&mut self) -> Handle {
        let handle = new_handle();
        self.graphs.open.insert(handle, Graph::default());
        handle
    }

    /// The bodies of its loops go with it.
    pub fn destroy_graph(&mut self, graph: Handle) -> Result<()> {
        let nodes = self.graphs.open.remove(&graph).ok_or_else(|| dead("graph"))?.nodes;
        nodes.into_iter().filter_map(|node| node.1.err()).try_for_each(|[_, body]| self.destroy_graph(body))
    }

    /// Adds a node that launches.
    pub fn add_launch(&mut self, graph: Handle, after: &[Handle], launch: Launch) -> Result<Handle> {
        self.graphs.add(graph, after, Ok(Work::Launch(launch)))
    }

    /// Makes a condition with no default, for a loop of this graph.
    pub fn create_condition(&mut self, graph: Handle) -> Result<Handle> {
        let handle = new_handle();
        self.graphs.graph(graph)?.unused.push(handle);
        Ok(handle)
    }

    /// Adds a loop, and gives its node and the graph of its body.
    pub fn add_loop(&mut self, graph: Handle, after: &[Handle], condition: Handle) -> Result<[Handle; 2]> {
        let unused = &mut self.graphs.graph(graph)?.unused;
        unused.remove(unused.iter().position(|&it| it == condition).ok_or_else(|| dead("condition"))?);
        let body = self.create_graph();
        Ok([self.graphs.add(graph, after, Err([condition, body]))?, body])
    }

    /// How many nodes a graph has, outside its loops.
    pub fn chain_len(&mut self, graph: Handle) -> Result<usize> {
        Ok(self.graphs.graph(graph)?.nodes.len())
    }

    /// Makes what can be replayed.
    pub fn instantiate(&mut self, gpu: i32, graph: Handle) -> Result<Handle> {
        let nodes = self.graphs.resolve(graph)?;
        let handle = new_handle();
        self.graphs.executable.insert(handle, (gpu, nodes.into()));
        Ok(handle)
    }

    /// A replay that is enqueued still runs.
    pub fn destroy_executable(&mut self, executable: Handle) -> Result<()> {
        self.graphs.executable.remove(&executable).map(drop).ok_or_else(|| dead("executable graph"))
    }

    /// Changes a node for later replays. The node must still be in the graph that was instantiated.
    pub fn update(&mut self, executable: Handle, node: Handle, launch: Launch) -> Result<()> {
        let is_live = self.graphs.open.values().flat_map(|graph| &graph.nodes).any(|it| it.0 == node);
        let (_, nodes) = self.graphs.executable.get_mut(&executable).ok_or_else(|| dead("executable graph"))?;
        *find(Arc::make_mut(nodes).as_mut_slice(), node).filter(|_| is_live).ok_or_else(|| dead("node"))? = launch;
        Ok(())
    }

    /// Enqueues a replay.
    pub fn launch_graph(&mut self, gpu: i32, executable: Handle, stream: Handle) -> Result<()> {
        let found = self.graphs.executable.get(&executable).filter(|it| it.0 == gpu);
        let nodes = found.ok_or_else(|| dead("executable graph"))?.1.clone();
        self.enqueue(gpu, stream, Work::Graph(nodes)).map(drop)
    }

    pub(crate) fn replay(&mut self, gpu: i32, nodes: &[Node]) -> Result<()> {
        self.graphs.conditions = Some(BTreeMap::new());
        let outcome = self.run_nodes(gpu, nodes);
        self.graphs.conditions = None;
        outcome
    }

    fn run_nodes(&mut self, gpu: i32, nodes: &[Node]) -> Result<()> {
        nodes.iter().try_for_each(|node| match node {
            Node::Work(_, work) => self.perform(gpu, work),
            Node::While(condition, body) => loop {
                match self.graphs.conditions.as_mut().and_then(|conditions| conditions.remove(condition)) {
                    None => break Err(invalid("a loop tests a condition that nothing has just set")),
                    Some(0) => break Ok(()),
                    Some(_) => self.run_nodes(gpu, body)?,
                }
            },
        })
    }
}
