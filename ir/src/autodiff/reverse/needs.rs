//! Decides which stores an adjoint replays and undoes, from the loads that it needs.
//!
//! A statement inside two loops is part of five replays, each of which has a [`Level`]:
//!
//! ```text
//! the whole iteration                                     Level::body(0)
//!     the outer loop, to take its checkpoints             Level::checkpoints(1)
//!     one round of the outer loop                         Level::body(1)
//!         the inner loop, to take its checkpoints         Level::checkpoints(2)
//!         one round of the inner loop                     Level::body(2)
//! ```
//!
//! A replay makes only the stores that some needed load depends on it for. A store that comes before the outer loop is
//! made by the first replay. One in an earlier round is made for the checkpoints, and one earlier in the same round by
//! that round. So a loop that only accumulates into an array does not write that array again for its own adjoint.
//!
//! A load *is repeated* if it is needed in a later replay than the one that declared its buffer. A store that may come
//! after such a load has to be undone before that replay.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::autodiff::promote::{Offset, offset_of};
use crate::{Buffer, Module, Op, Region, Stmt, Value};

/// Tells apart the replays that one statement is part of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Level {
    /// The number of arms and loops around the replayed code, including a loop that is replayed for its checkpoints.
    pub depth: usize,
    takes_checkpoints: bool,
}

impl Level {
    /// Returns the level of the whole iteration, of an arm, or of one round of a loop.
    pub fn body(depth: usize) -> Self {
        Self { depth, takes_checkpoints: false }
    }

    pub fn checkpoints(depth: usize) -> Self {
        Self { depth, takes_checkpoints: true }
    }
}

/// What the adjoint has turned out to need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    /// The access with this number has to read the right value in this replay.
    Load(u32, Level),
    /// The carried values of this loop.
    Carried(*const Stmt),
}

/// What one attempt does. Accesses are given by their numbers.
#[derive(Default, PartialEq)]
pub(in crate::autodiff) struct Plan {
    /// The writes that each replay makes.
    pub(super) replayed: FxHashSet<(u32, Level)>,
    pub undone: FxHashSet<u32>,
    /// The loops whose carried values are needed.
    pub(super) carried: FxHashSet<*const Stmt>,
    /// Whether a write is undone that other threads of a block may see, so that the undoing has to pass the barriers.
    pub undoes_barriers: bool,
}

/// An arm of a branch, or the body of a serial loop.
#[derive(Clone, Copy, PartialEq)]
struct Nest {
    region: *const Region,
    is_loop: bool,
}

struct Access {
    number: u32,
    writes: bool,
    /// What it is inside, from the outermost.
    path: Vec<Nest>,
    /// How many of those are also around the declaration of its buffer.
    declared: usize,
    /// The parts of its index that are the same whenever the iteration gets there.
    index: Vec<Option<Offset>>,
}

impl Access {
    fn may_alias(&self, other: &Self) -> bool {
        let differ =
            |(a, b): (&Option<Offset>, &Option<Offset>)| a.zip(*b).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1);
        !self.index.iter().zip(&other.index).any(differ)
    }

    /// Returns the depth of the code that both are inside.
    fn common_depth(&self, other: &Self) -> usize {
        self.path.iter().zip(&other.path).take_while(|(own, other)| own == other).count()
    }

    /// Returns the depth of the body of each loop around both, in which their buffer lasts from round to round.
    fn common_loops(&self, other: &Self) -> impl Iterator<Item = usize> {
        (self.declared..self.common_depth(other)).filter(|&at| self.path[at].is_loop).map(|at| at + 1)
    }

    /// Returns the replays that have to make this write, if `load` is needed at `level`.
    fn replays_for(&self, load: &Self, level: Level) -> impl Iterator<Item = Level> {
        let depth = self.common_depth(load);
        let in_own_replay =
            depth >= level.depth && (self.number < load.number || self.common_loops(load).any(|own| own > level.depth));
        let is_earlier = depth < level.depth && self.number < load.number;
        let rounds = self.common_loops(load).filter(move |&own| own <= level.depth).map(Level::checkpoints);
        rounds.chain(in_own_replay.then_some(level)).chain(is_earlier.then_some(Level::body(depth)))
    }
}

/// The accesses of the primal.
#[derive(Default)]
pub(super) struct Survey {
    accesses: BTreeMap<Buffer, Vec<Access>>,
    has_blocks: bool,
}

/// The state of the walk that makes a [`Survey`].
#[derive(Default)]
struct Walk {
    path: Vec<Nest>,
    /// The length of the path at each declaration.
    declared: FxHashMap<Buffer, usize>,
    /// The values that can differ between the rounds of a serial loop, or between the threads of a block.
    changing: FxHashSet<Value>,
}

impl Survey {
    pub fn new(module: &Module, primal: &Region) -> Self {
        let mut survey = Self::default();
        survey.region(module, primal, &mut Walk::default());
        survey
    }

    fn region(&mut self, module: &Module, region: &Region, walk: &mut Walk) {
        let changes = self.has_blocks || walk.path.iter().any(|nest| nest.is_loop);
        walk.changing.extend(region.params.iter().filter(|_| changes));
        for stmt in &region.stmts {
            walk.changing.extend(stmt.results.iter().filter(|_| changes));
            match &stmt.op {
                Op::Declare(buffer) | Op::DeclareShared(buffer) => _ = walk.declared.insert(*buffer, walk.path.len()),
                Op::Parallel(info) => self.has_blocks = info.block_dim.is_some(),
                _ => {}
            }
            if let Some((buffer, operands)) = stmt.op.access() {
                let is_steady = |offset: &Offset| offset.0.is_none_or(|base| !walk.changing.contains(&base));
                self.accesses.entry(buffer).or_default().push(Access {
                    number: stmt.loc.access(),
                    writes: operands > 0,
                    path: walk.path.clone(),
                    declared: walk.declared.get(&buffer).copied().unwrap_or(0),
                    index: stmt.index().iter().map(|&at| Some(offset_of(module, at)).filter(is_steady)).collect(),
                });
            }
            let is_loop = matches!(stmt.op, Op::For | Op::Loop);
            for inner in &stmt.regions {
                let depth = walk.path.len();
                walk.path.extend((is_loop || matches!(stmt.op, Op::If)).then_some(Nest { region: inner, is_loop }));
                self.region(module, inner, walk);
                walk.path.truncate(depth);
            }
        }
    }

    /// Returns the plan that meets `needs`. If `is_generous`, it takes every access to be needed in every replay.
    pub fn plan(&self, module: &Module, needs: &FxHashSet<Reason>, is_generous: bool) -> Plan {
        let mut plan = Plan::default();
        plan.carried
            .extend(needs.iter().filter_map(|own| if let Reason::Carried(stmt) = own { Some(*stmt) } else { None }));
        for (&buffer, accesses) in &self.accesses {
            let mut needed = Vec::new();
            for load in accesses {
                let levels = (0..=load.path.len()).flat_map(|depth| [Level::body(depth), Level::checkpoints(depth)]);
                let is_needed =
                    |&level: &Level| (is_generous && !load.writes) || needs.contains(&Reason::Load(load.number, level));
                needed.extend(levels.filter(is_needed).map(|level| (load, level)));
            }
            for write in accesses.iter().filter(|access| access.writes) {
                let readers = || needed.iter().filter(|(load, _)| write.may_alias(load));
                let known = plan.replayed.len();
                for &(load, level) in readers() {
                    plan.replayed.extend(write.replays_for(load, level).map(|level| (write.number, level)));
                }
                let spoils = |&(load, level): &(&Access, Level)| {
                    level.depth > load.declared
                        && (load.number <= write.number || load.common_loops(write).next().is_some())
                };
                if plan.replayed.len() > known && readers().any(spoils) {
                    plan.undone.insert(write.number);
                    plan.undoes_barriers |= self.has_blocks && module.buffer(buffer).storage != crate::Storage::Local;
                }
            }
        }
        plan
    }
}
