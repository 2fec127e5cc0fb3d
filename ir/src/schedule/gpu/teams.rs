//! Lets a *team* of neighbouring lanes run one iteration of a parallel loop that has [row loops](super::row_loops).
//!
//! ```text
//! for env in 0..envs {                       every lane:       scale = scales[env]
//!     let scale = scales[env];
//!     for k in 0..width {              →     lane `l` of 8:    k = l, l + 8, l + 16, ..
//!         out[[env, k]] = scale * x[[env, k]];
//!     }
//! }
//! ```
//!
//! With a thread for each `env`, neighbouring threads are whole rows apart, and each waits for one load after another. A team
//! shares out each row loop instead. Its lanes all run the rest of the iteration with the same values, so they take the same
//! branches and fail the same checks. The host sizes the teams at each launch, from two lanes to a whole subgroup.
//!
//! Where the rows of a loop all start at multiples of 16 bytes, a lane takes a *run* of neighbouring iterations at a time, so
//! that its accesses are wide. Only the device can tell that, so such a loop is built in both ways.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::coarsen::{Jam, LIGHT_STMTS};
use crate::analysis::{Divergence, Variation, affine};
use crate::backend::{Barrier, GpuCapabilities};
use crate::builder::{Builder, Rewrite};
use crate::{Def, Module, Op, Pure, Region, Scalar, Stmt, Storage, Value, limits};

/// The fewest iterations of a row loop at which a whole subgroup is faster than a thread, as measured on an H100.
const LONG_ROW: u64 = 16;
/// The fewest iterations that are shared out at all, where a team can be smaller than a subgroup.
const SHORT_ROW: u64 = 8;
/// The most iterations in a run.
const MOST_RUN: u64 = 4;
/// The threads that keep one multiprocessor busy.
const BUSY_THREADS: u64 = 1_024;
/// How many operations deep the start of a row is followed.
const DEPTH: u32 = 8;

/// The teams that a loop can have.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::schedule) struct Teams {
    /// The fewest iterations of the longest row loop at which there are teams.
    pub least_len: u64,
    least_lanes: u64,
    pub most_lanes: u64,
    /// Whether the arrays start at multiples of 16 bytes.
    is_aligned: bool,
    /// The shortest run that any of the row loops has.
    run: u64,
}

impl Teams {
    pub(super) fn new(module: &Module, gpu: GpuCapabilities, loops: &[&Stmt], is_aligned: bool) -> Self {
        let most_lanes = gpu.subgroup.into();
        // Where a block's barrier needs every thread, a subgroup's may need every lane.
        let (least_len, least_lanes) =
            if gpu.barrier == Barrier::NeedsAll { (LONG_ROW, most_lanes) } else { (SHORT_ROW, 2) };
        let run_of = |own: &&Stmt| Runs::of(module, &own.regions[0]).filter(|_| is_aligned).map_or(1, |runs| runs.len);
        Self { least_len, least_lanes, most_lanes, is_aligned, run: loops.iter().map(run_of).min().unwrap_or(1) }
    }

    /// Returns the lanes of a team, for `count` iterations whose longest row loop has the length `len`.
    ///
    /// A lane gets about two runs, which then load side by side. It gets fewer if the GPU would otherwise be idle, or if a
    /// team would move only a part of a sector at a time.
    pub fn lanes(self, len: u64, count: Option<u64>, processors: u32) -> Option<u64> {
        let runs =
            (len >= self.least_len).then_some(if len.is_multiple_of(self.run) { len / self.run } else { len })?;
        let usual = 1 << (runs / 2).max(runs.min(4)).ilog2();
        let filling = (u64::from(processors) * BUSY_THREADS).div_ceil(count.unwrap_or(1).max(1));
        Some(filling.min(runs).next_power_of_two().max(usual).clamp(self.least_lanes, self.most_lanes))
    }
}

/// How a row loop is cut into runs.
struct Runs {
    /// The iterations in each.
    len: u64,
    /// The root of each offset that moves along the row, with the number that it must be a multiple of where a run starts.
    roots: BTreeMap<Value, u64>,
    /// The values that the loop's body defines.
    own: FxHashSet<Value>,
}

impl Runs {
    /// Returns the runs of a light loop that walks forwards through its arrays, with scalars that are not wide by themselves.
    fn of(module: &Module, body: &Region) -> Option<Self> {
        let lanes = Divergence::in_lanes(module, body);
        // The root of each access that varies, with the scalars in its stride and the bytes in a scalar.
        let mut walks = Vec::new();
        for stmt in body.stmts.iter().filter(|stmt| stmt.any(&|inner| inner.op.access().is_some())) {
            let data = module.buffer(stmt.op.access()?.0);
            let (root, _) = affine::displaced(module, stmt.index()[0]);
            match (lanes.of(root), &data.storage) {
                (Variation::Uniform, _) => {}
                (Variation::Affine(Some(stride @ 1..)), Storage::Array { .. }) => {
                    walks.push((root, stride.unsigned_abs(), data.ty.bytes()));
                }
                _ => return None,
            }
        }
        let to_be_wide = |stride_bytes: u64| (limits::WIDE_BYTES >> stride_bytes.trailing_zeros()).min(MOST_RUN);
        let len = walks.iter().map(|&(_, stride, bytes)| to_be_wide(stride * bytes)).max()?;
        let mut roots = BTreeMap::new();
        for (root, stride, bytes) in walks {
            let multiple: &mut u64 = roots.entry(root).or_default();
            *multiple = (limits::WIDE_BYTES / bytes).min(len << stride.trailing_zeros()).max(*multiple);
        }
        let own = body.stmts.iter().flat_map(|stmt| stmt.results.iter().copied()).collect();
        let this = Self { len, roots, own };
        let can_start = this.roots.keys().all(|&root| this.is_arithmetic(module, root, DEPTH));
        (len > 1 && can_start && body.size() as u64 <= LIGHT_STMTS).then_some(this)
    }

    /// Returns whether the loop computes `value` with no load and no branch.
    fn is_arithmetic(&self, module: &Module, value: Value, depth: u32) -> bool {
        match module.def(value) {
            _ if !self.own.contains(&value) => true,
            Def::Pure(_, args) => depth > 0 && args.iter().all(|&arg| self.is_arithmetic(module, arg, depth - 1)),
            _ => false,
        }
    }

    /// Builds what such a value is where the loop's `counter` is 0. The loop need not run, so no bound is promised.
    fn at_start(&self, b: &mut Builder, counter: Value, value: Value) -> Value {
        match b.def(value).clone() {
            _ if value == counter => b.zero,
            Def::Pure(Pure::AtMost, args) if self.own.contains(&value) => self.at_start(b, counter, args[0]),
            Def::Pure(op, args) if self.own.contains(&value) => {
                let args: Vec<Value> = args.iter().map(|&arg| self.at_start(b, counter, arg)).collect();
                b.pure(op, &args)
            }
            _ => b.new_value(value),
        }
    }

    /// Builds the test of whether a loop of `count` iterations is whole runs, each of which starts at a multiple.
    fn fit(&self, b: &mut Builder, counter: Value, count: Value) -> Value {
        let mut excess = b.with(Pure::And, count, self.len - 1);
        for (&root, multiple) in &self.roots {
            let start = self.at_start(b, counter, root);
            let low_bits = b.with(Pure::And, start, multiple - 1);
            excess = b.or(excess, low_bits);
        }
        b.with(Pure::Eq, excess, 0)
    }
}

/// Rewrites the first iteration of a run. It clears bits of each root that are clear already, which shows later passes that
/// the accesses are aligned.
struct Aligned<'a, R> {
    pass: &'a mut R,
    runs: &'a Runs,
}

impl<R: Rewrite> Rewrite for Aligned<'_, R> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let results = self.pass.stmt(b, stmt, args);
        match stmt.results.first().and_then(|result| self.runs.roots.get(result)) {
            Some(&multiple) => vec![b.with(Pure::And, results[0], multiple.wrapping_neg())],
            None => results,
        }
    }
}

/// Rewrites the body of a parallel loop for one lane of the team that runs it.
pub(super) struct Member<'a, R> {
    /// What rewrites a thread's own code.
    pass: &'a mut R,
    teams: Teams,
    /// The body of the parallel loop.
    body: &'a Region,
    /// Its place in the team, the number of lanes in the team, and the logarithm of that.
    lane: Value,
    lanes: Value,
    log_of_lanes: Value,
    /// A bit for each lane of the subgroup that is in the team.
    mask: Value,
}

impl<'a, R: Rewrite> Member<'a, R> {
    /// Returns the number of a `thread`'s team in its block, and the thread as a member. `log_of_lanes` is a `u32`.
    pub fn new(
        b: &mut Builder,
        pass: &'a mut R,
        teams: Teams,
        body: &'a Region,
        thread: Value,
        log_of_lanes: Value,
    ) -> (Value, Self) {
        let most = b.int(Scalar::U32, teams.most_lanes.ilog2().into());
        let log = if teams.least_lanes == teams.most_lanes { most } else { b.at_most(log_of_lanes, most) };
        let one = b.int(Scalar::U32, 1);
        let lanes = b.pure(Pure::Shl, &[one, log]);
        let lanes = b.with(Pure::AtMost, lanes, teams.most_lanes);
        let [lanes, log_of_lanes] = [lanes, log].map(|number| b.cast(number, Scalar::U64));
        let team = b.pure(Pure::Shr, &[thread, log_of_lanes]);
        let last = b.with(Pure::Sub, lanes, 1);
        let lane = b.and(thread, last);
        let leader = b.sub(thread, lane);
        let leader = b.with(Pure::And, leader, teams.most_lanes - 1);
        let two = b.constant(2u64);
        let past_last = b.pure(Pure::Shl, &[two, last]);
        let ones = b.with(Pure::Sub, past_last, 1);
        let mask = b.pure(Pure::Shl, &[ones, leader]);
        (team, Self { pass, teams, body, lane, lanes, log_of_lanes, mask })
    }

    /// Builds the `stores` of a statement so that they follow every lane's earlier accesses, and come before every lane's
    /// later ones. That takes no barrier if no other statement reaches what this one stores.
    fn in_order(&mut self, b: &mut Builder, stmt: &Stmt, stores: impl FnOnce(&mut Builder, &mut Self)) {
        let mut stored = FxHashSet::default();
        stmt.walk(&mut |own| stored.extend(own.op.written()));
        let reaches = |own: &Stmt| i64::from(own.op.access().is_some_and(|(buffer, _)| stored.contains(&buffer)));
        let mut others = 0;
        self.body.walk(&mut |own| others += reaches(own));
        stmt.walk(&mut |own| others -= reaches(own));
        let mask = (others > 0).then_some(self.mask);
        mask.iter().for_each(|&mask| b.effect(Op::SubgroupBarrier, &[mask]));
        stores(b, self);
        mask.iter().for_each(|&mask| b.effect(Op::SubgroupBarrier, &[mask]));
    }

    /// Builds a loop over this lane's share of the numbers below `count`.
    fn share(&mut self, b: &mut Builder, count: Value, body: impl FnOnce(&mut Builder, &mut R, Value)) {
        let last = b.with(Pure::Sub, self.lanes, 1);
        let later_lanes = b.pure(Pure::Xor, &[last, self.lane]);
        let later_lanes = b.with(Pure::AtMost, later_lanes, self.teams.most_lanes - 1);
        let padded = b.add(count, later_lanes);
        let rounds = b.pure(Pure::Shr, &[padded, self.log_of_lanes]);
        b.for_each(rounds, |b, round| {
            let first = b.mul(round, self.lanes);
            let number = b.add(first, self.lane);
            let number = b.at_most(number, count);
            body(b, self.pass, number);
        });
    }

    fn row_loop(&mut self, b: &mut Builder, body: &Region, count: Value) {
        let runs = Runs::of(b, body).filter(|_| self.teams.is_aligned);
        let fit = runs.as_ref().map_or(b.constant(false), |runs| runs.fit(b, body.params[0], count));
        b.branch(fit, &[], |b, fit| {
            let Some(runs) = runs.as_ref().filter(|_| fit) else {
                self.share(b, count, |b, pass, counter| drop(b.inline(pass, body, &[counter])));
                return Vec::new();
            };
            let whole_runs = b.with(Pure::Div, count, runs.len);
            self.share(b, whole_runs, |b, pass, number| {
                let first = b.with(Pure::Mul, number, runs.len);
                let distances = Vec::from_iter(0..runs.len);
                let indices =
                    Vec::from_iter(distances.iter().map(|&distance| vec![b.with(Pure::Add, first, distance)]));
                Jam::run(b, &mut Aligned { pass, runs }, body, &indices, &distances);
            });
            Vec::new()
        });
    }
}

impl<R: Rewrite> Rewrite for Member<'_, R> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::If | Op::Block(_) => return b.copy_stmt(self, stmt, args),
            Op::Store(_) => self.in_order(b, stmt, |b, this| {
                let leads = b.with(Pure::Eq, this.lane, 0);
                b.when(leads, |b| drop(this.pass.stmt(b, stmt, args)));
            }),
            Op::For => self.in_order(b, stmt, |b, this| this.row_loop(b, &stmt.regions[0], args[0])),
            _ => return self.pass.stmt(b, stmt, args),
        }
        Vec::new()
    }
}
