//! Decides which stores an adjoint replays and undoes, from the loads that it needs.
//!
//! - A store is replayed if a needed load may read what it writes.
//! - A load *is repeated* if it is needed in a later replay than the one that declared its buffer. A store that may
//!   come after such a load has to be undone before that replay.
//! - A loop takes checkpoints if a round's adjoint needs a carried value, or memory that an earlier round has written.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::autodiff::promote::{Offset, offset_of};
use crate::{Buffer, Module, Op, Region, Stmt, Value};

/// What the adjoint has turned out to need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reason {
    /// The access with this number has to read the right value. The flag says whether it is repeated.
    Load(u32, bool),
    /// The carried values of this loop.
    Carried(*const Stmt),
}

/// What one attempt does. Accesses are given by their numbers.
#[derive(Default, PartialEq)]
pub(in crate::autodiff) struct Plan {
    /// The writes of the first replay, and then those of the later ones.
    pub(super) replayed: [FxHashSet<u32>; 2],
    pub undone: FxHashSet<u32>,
    /// The loops whose carried values are needed.
    pub(super) carried: FxHashSet<*const Stmt>,
    /// Whether a write is undone that other threads of a block may see, so that the undoing has to pass the barriers.
    pub undoes_barriers: bool,
}

struct Access {
    number: u32,
    writes: bool,
    /// Its position in the code, widened to the outermost loop around it that does not declare its buffer.
    span: RangeInclusive<usize>,
    /// The parts of its index that are the same whenever the iteration gets there.
    index: Vec<Option<Offset>>,
}

impl Access {
    fn may_alias(&self, other: &Self) -> bool {
        let differ =
            |(a, b): (&Option<Offset>, &Option<Offset>)| a.zip(*b).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1);
        !self.index.iter().zip(&other.index).any(differ)
    }

    fn may_precede(&self, other: &Self) -> bool {
        self.span.start() <= other.span.end() && self.may_alias(other)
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
    position: usize,
    /// The positions that each serial loop around this point spans.
    loops: Vec<RangeInclusive<usize>>,
    /// The number of those loops around each declaration.
    declared: FxHashMap<Buffer, usize>,
    /// The values that can differ between the rounds of a serial loop, or between the threads of a block.
    changing: FxHashSet<Value>,
    is_in_block: bool,
}

impl Survey {
    pub fn new(module: &Module, primal: &Region) -> Self {
        let mut survey = Self::default();
        survey.region(module, primal, &mut Walk::default());
        survey
    }

    fn region(&mut self, module: &Module, region: &Region, walk: &mut Walk) {
        let changes = !walk.loops.is_empty() || walk.is_in_block;
        walk.changing.extend(region.params.iter().filter(|_| changes));
        for stmt in &region.stmts {
            walk.position += 1;
            walk.changing.extend(stmt.results.iter().filter(|_| changes));
            match &stmt.op {
                Op::Declare(buffer) | Op::DeclareShared(buffer) => _ = walk.declared.insert(*buffer, walk.loops.len()),
                Op::Parallel(info) => {
                    walk.is_in_block = info.block_dim.is_some();
                    self.has_blocks = walk.is_in_block;
                }
                Op::For | Op::Loop => walk.loops.push(walk.position..=walk.position + stmt.regions[0].size()),
                _ => {}
            }
            if let Some((buffer, operands)) = stmt.op.access() {
                let outermost = walk.loops.get(walk.declared.get(&buffer).copied().unwrap_or(0));
                let span = outermost.cloned().unwrap_or(walk.position..=walk.position);
                let is_steady = |offset: &Offset| offset.0.is_none_or(|base| !walk.changing.contains(&base));
                let index = stmt.index().iter().map(|&at| Some(offset_of(module, at)).filter(is_steady)).collect();
                let access = Access { number: stmt.loc.access(), writes: operands > 0, span, index };
                self.accesses.entry(buffer).or_default().push(access);
            }
            stmt.regions.iter().for_each(|inner| self.region(module, inner, walk));
            if let Op::For | Op::Loop = stmt.op {
                walk.loops.pop();
            }
        }
    }

    /// Returns the plan that meets `needs`. If `is_generous`, it takes every load to be needed in some replay.
    pub fn plan(&self, module: &Module, needs: &FxHashSet<Reason>, is_generous: bool) -> Plan {
        let mut plan = Plan::default();
        plan.carried
            .extend(needs.iter().filter_map(|own| if let Reason::Carried(stmt) = own { Some(*stmt) } else { None }));
        for (&buffer, accesses) in &self.accesses {
            let is_repeated = |access: &&Access| needs.contains(&Reason::Load(access.number, true));
            let is_needed = |access: &&Access| {
                is_repeated(access)
                    || needs.contains(&Reason::Load(access.number, false))
                    || (is_generous && !access.writes)
            };
            let repeated: Vec<&Access> = accesses.iter().filter(is_repeated).collect();
            let needed: Vec<&Access> = accesses.iter().filter(is_needed).collect();
            for write in accesses.iter().filter(|access| access.writes) {
                if !needed.iter().any(|load| write.may_precede(load)) {
                    continue;
                }
                plan.replayed[0].insert(write.number);
                plan.replayed[1].extend(repeated.iter().any(|load| write.may_precede(load)).then_some(write.number));
                if repeated.iter().any(|load| load.may_precede(write)) {
                    plan.undone.insert(write.number);
                    plan.undoes_barriers |= self.has_blocks && module.buffer(buffer).storage != crate::Storage::Local;
                }
            }
        }
        plan
    }
}
