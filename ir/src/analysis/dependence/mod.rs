//! Finds how the accesses of a parallel loop's iterations depend on each other.
//!
//! It answers three questions about the memory that the iterations have in common:
//!
//! - Can an access *meet* an access of another iteration, by touching the same scalar? If not, it cannot race, and
//!   `a[2 * i] += x` needs no atomic. [`injectivity`] has a quick proof that covers a whole buffer. Where that fails,
//!   [`pairs`] tries the accesses two by two.
//! - Are two iterations certain to race? [`witness`] looks for such a pair.
//! - Is an update an *accumulation*, which may take effect at any time before the loop ends? It is if nothing looks at
//!   the old value, and every other access that may touch the element is an update of the same kind. So both updates
//!   in `stats[0] += x; atomic::max(&mut stats[1], x);` are accumulations, as they touch different elements.

mod digits;
mod injectivity;
mod magnitudes;
mod meetings;
mod model;
mod pairs;
mod polynomial;
mod solver;
mod survey;
mod symbols;
mod witness;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::meetings::{Meetings, Question};
use self::survey::Survey;
use self::symbols::Context;
use self::witness::Search;
use super::Numbering;
use super::affine::Congruence;
use crate::{Buffer, Module, Op, ParallelLoop, Rmw, Stmt, Storage};

/// The bits of an iteration's number. A loop with more iterations never ends, and so has no result to spoil.
const ITERATION_BITS: u32 = 48;
/// The most patterns of access to one buffer that are compared in pairs.
const MAX_PATTERNS: usize = 256;

/// Which two iterations are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Between {
    /// Any two.
    Iterations,
    /// Two that are in different blocks. In a loop that has no blocks, that is any two.
    Blocks,
    /// Two that are in the same block.
    Threads,
}

/// What decides whether two accesses to a buffer may be reordered.
#[derive(PartialEq, Eq, Hash)]
struct Pattern {
    /// How the access combines values, or `None` if the access is not just an update.
    update: Option<Rmw>,
    /// The values that each axis of its index can take.
    index: Vec<Congruence>,
}

impl Pattern {
    fn commutes_with(&self, other: &Self) -> bool {
        self.update == other.update || self.index.iter().zip(&other.index).any(|(a, b)| a.is_disjoint(*b))
    }
}

/// The accesses to one buffer, each with how it combines values, or with `None` if it is not just an update.
type Updates<'a> = Vec<(&'a Stmt, Option<Rmw>)>;

/// The accesses of one parallel loop.
pub(crate) struct Dependence<'a> {
    module: &'a Module,
    parallel: &'a Stmt,
    /// The statements that access each buffer, in order.
    accesses: BTreeMap<Buffer, Vec<&'a Stmt>>,
    numbering: OnceCell<Numbering>,
    survey: OnceCell<Survey>,
}

impl<'a> Dependence<'a> {
    pub fn new(module: &'a Module, parallel: &'a Stmt) -> Self {
        let mut accesses: BTreeMap<Buffer, Vec<&Stmt>> = BTreeMap::new();
        parallel.walk(&mut |stmt| {
            if let Some((buffer, _)) = stmt.op.access() {
                accesses.entry(buffer).or_default().push(stmt);
            }
        });
        Self { module, parallel, accesses, numbering: OnceCell::new(), survey: OnceCell::new() }
    }

    pub fn info(&self) -> &'a ParallelLoop {
        let Op::Parallel(info) = &self.parallel.op else { unreachable!("only a parallel loop has iterations") };
        info
    }

    pub fn has_barrier(&self) -> bool {
        self.parallel.any(&|stmt| stmt.op.gathers_block())
    }

    pub fn numbering(&self) -> &Numbering {
        self.numbering.get_or_init(|| Numbering::new(self.parallel))
    }

    fn context(&self) -> Context<'_> {
        let numbering = self.numbering();
        let survey = self.survey.get_or_init(|| Survey::new(self.module, self.parallel, numbering));
        Context { module: self.module, numbering, survey }
    }

    /// Returns the statements that access `buffer`, in order.
    pub fn accesses(&self, buffer: Buffer) -> &[&'a Stmt] {
        self.accesses.get(&buffer).map_or(&[], Vec::as_slice)
    }

    /// Returns the statements that write `buffer`.
    pub fn writes(&self, buffer: Buffer) -> impl Iterator<Item = &'a Stmt> {
        self.accesses(buffer).iter().copied().filter(|stmt| stmt.op.written().is_some())
    }

    /// Returns the buffers that the loop writes.
    pub fn written_buffers(&self) -> impl Iterator<Item = Buffer> {
        self.accesses.keys().copied().filter(|&buffer| self.writes(buffer).next().is_some())
    }

    /// Returns the buffers of the user's arrays that the loop writes.
    pub fn written_arrays(&self) -> impl Iterator<Item = Buffer> {
        self.written_buffers().filter(|&buffer| self.module.is_users_array(buffer))
    }

    /// Returns the shared buffers that the loop writes.
    pub fn written_shared(&self) -> impl Iterator<Item = Buffer> {
        self.written_buffers().filter(|&buffer| matches!(self.module.buffer(buffer).storage, Storage::Shared(_)))
    }

    /// Returns each of the user's arrays that the loop writes, with its accesses.
    fn updates(&self) -> Vec<(Buffer, Updates<'a>)> {
        let used = std::cell::LazyCell::new(|| self.parallel.regions[0].used_values());
        let update = |stmt: &Stmt| match stmt.op {
            Op::Update(_, Rmw::Sub) => Some(Rmw::Add),
            Op::Update(_, Rmw::Div) | Op::Atomic(_, Rmw::Div | Rmw::Swap) => None,
            Op::Update(_, op) => Some(op),
            Op::Atomic(_, op) if !used.contains(&stmt.results[0]) => Some(op),
            _ => None,
        };
        self.written_arrays()
            .map(|buffer| (buffer, self.accesses[&buffer].iter().map(|&stmt| (stmt, update(stmt))).collect()))
            .collect()
    }

    /// Returns the statements that are accumulations into arrays.
    pub fn accumulations(&self) -> FxHashSet<*const Stmt> {
        let mut found = FxHashSet::default();
        for (_, accesses) in self.updates().into_iter().filter(|(_, all)| all.iter().any(|access| access.1.is_some())) {
            if accesses.iter().all(|access| access.1 == accesses[0].1) {
                found.extend(accesses.iter().map(|access| std::ptr::from_ref(access.0)));
                continue;
            }
            let mut patterns: FxHashMap<Pattern, Vec<*const Stmt>> = FxHashMap::default();
            for (stmt, update) in accesses {
                let index = stmt.index().iter().map(|&at| Congruence::of(self.module, at).wrapping()).collect();
                patterns.entry(Pattern { update, index }).or_default().push(stmt);
            }
            for (pattern, stmts) in patterns.iter().filter(|(pattern, _)| pattern.update.is_some()) {
                if patterns.len() <= MAX_PATTERNS && patterns.keys().all(|other| pattern.commutes_with(other)) {
                    found.extend(stmts);
                }
            }
        }
        found
    }

    /// Returns the arrays in which every access is an accumulation of one kind, each with that kind.
    pub fn accumulated_buffers(&self) -> BTreeMap<Buffer, Rmw> {
        let only_kind = |(buffer, accesses): (Buffer, Updates)| {
            let op = accesses[0].1?;
            accesses.iter().all(|access| access.1 == Some(op)).then_some((buffer, op))
        };
        self.updates().into_iter().filter_map(only_kind).collect()
    }

    /// Returns whether the index of an access is computed from loop counters and invariants alone.
    pub fn is_regular(&self, access: &Stmt) -> bool {
        let survey = self.context().survey;
        access.index().iter().flat_map(|&at| survey.sources(at)).all(|source| survey.counters.contains(source))
    }

    /// Returns two accesses that are certain to race, of which the first changes the element.
    ///
    /// Each of the `suspects` lists accesses to one buffer, and the two come from one such list.
    pub fn certain_race<'s>(&'s self, suspects: &[Vec<&'s Stmt>]) -> Option<[&'s Stmt; 2]> {
        let mut search = None;
        suspects.iter().filter(|accesses| !accesses.is_empty()).find_map(|accesses| {
            let is_shared = accesses[0].op.access().is_some_and(|(own, _)| !self.module.is_users_array(own));
            let search = search.get_or_insert_with(|| Search::new(self.context(), self.parallel, self.info()));
            search.find(accesses, if is_shared { Between::Threads } else { Between::Iterations })
        })
    }
}
