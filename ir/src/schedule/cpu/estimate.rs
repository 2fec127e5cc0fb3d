//! Estimates the cycles that a chunk of a CPU loop takes, so that the cheapest schedule can be chosen.
//!
//! The count is rough, and only the ratios between schedules matter. It reads each access's kind from the statement,
//! where `select-accesses` has put it.

use std::collections::BTreeMap;

use super::sizes::LoopSizes;
use super::trips::{Trips, UNKNOWN_TRIPS};
use super::{Lanes, LoopSchedule, latency};
use crate::analysis::{Divergence, Variation, affine};
use crate::passes::hoist_vector_checks;
use crate::schedule::LoopTask;
use crate::{
    Access, AccessKind, Buffer, KernelIr, Label, LaunchParam, Module, Op, Pure, Region, Stmt, Storage, TailStrategy,
    Value,
};

/// A statement counts as one cycle, though a core runs about this many at once if they do not wait for each other.
const OVERLAP: f64 = 2.5;
/// A margin against lanes in a loop of few iterations, where they have little to gain.
const FEW_PENALTY: f64 = 1.2;
/// The share of a loop's time past which a `Plan` says how to avoid a cost.
const WORTH_ADVICE: f64 = 0.3;
/// How many times longer a loop runs than the mean of its lanes, if the lanes leave it one by one.
const STRAGGLERS: f64 = 1.7;
/// The same inside code that only some lanes run. Those that are left tend to be alike.
const NESTED_STRAGGLERS: f64 = 1.2;
/// How many operations deep an offset is taken apart.
const OFFSET_DEPTH: u32 = 6;
/// What a user can do about the check for races.
pub(super) const AVOIDING_CLAIMS: &str = "if each iteration keeps to its own part of an array, take that part as a row or a slice \
    first; otherwise, if the iterations never race, mark the loop `#[independent]` to drop the check";

/// What a region costs.
#[derive(Default)]
pub(super) struct Cost {
    pub cycles: f64,
    /// Whether it has a loop that its lanes may leave one by one.
    diverges: bool,
    /// The cycles of the gathers and scatters that serial loops make in arrays.
    gathering: f64,
    /// The costliest statement that runs in lanes: its cycles, and a description of it.
    worst: Option<(f64, String)>,
    /// For each array whose lanes are a stride apart: one of its buffers, and the cycles that this adds to its accesses.
    strided: BTreeMap<LaunchParam, (Buffer, f64)>,
    /// For each array, the cycles that its accesses would save if they went to a copy in each lane.
    copies: BTreeMap<LaunchParam, f64>,
    /// The cycles of the checks for races.
    claims: f64,
}

impl Cost {
    /// Names the statement in lanes that takes the most time.
    pub fn chiefly(self) -> Option<String> {
        self.worst.map(|worst| worst.1)
    }

    /// Returns the cycles that one iteration of a loop with one axis would save with a copy of its row of an array.
    pub fn gain_of_copy(&self, array: LaunchParam) -> f64 {
        self.copies.get(&array).map_or(0.0, |cycles| cycles / UNKNOWN_TRIPS)
    }

    /// Returns whether the true cost may be far from this one. That depends on the data if lanes diverge, and on the cache if
    /// inner loops do little but gather.
    pub fn is_doubtful(&self) -> bool {
        self.diverges || self.gathering > self.cycles / 2.0
    }

    /// Says what the user could change, if much of the time goes on something that can be avoided.
    pub fn advice(&self, module: &Module) -> Option<String> {
        let strided: f64 = self.strided.values().map(|strided| strided.1).sum();
        if self.claims > WORTH_ADVICE * self.cycles {
            return Some(AVOIDING_CLAIMS.to_owned());
        }
        let costly = self.strided.values().filter(|own| own.1 * self.strided.len() as f64 >= strided / 2.0);
        let names: Vec<&str> = costly.map(|own| module.buffer(own.0).name.as_str()).collect();
        (strided > WORTH_ADVICE * self.cycles).then(|| {
            let names = names.join("`, `");
            format!("give `{names}` a `Layout` that is planar and has the loop's axis fastest, to avoid the gathers")
        })
    }
}

/// How a region runs.
#[derive(Clone, Copy)]
struct How {
    /// How many times the region runs in a chunk.
    times: f64,
    /// Whether some lanes may be idle in the middle of a loop.
    masked: bool,
    /// Whether the region is outside the loops, so that a loop in it runs over the chunk.
    is_chunk: bool,
    /// The block that ends an iteration of the innermost loop, if that is serial.
    iteration: Option<Label>,
    /// The counter of the innermost loop, if that is a serial `for`.
    counter: Option<Value>,
}

/// Returns the cost of a `stage`, which is a chunk of `task` under `schedule`.
pub(super) fn cost(
    stage: &KernelIr,
    task: &LoopTask,
    schedule: LoopSchedule,
    sizes: Option<&LoopSizes>,
    vector_bits: u32,
) -> Cost {
    let trips = Trips::new(stage, sizes.is_some_and(|sizes| !sizes.rows.is_empty()));
    let estimate = Estimate { module: &stage.module, schedule, width: schedule.width, vector_bits, trips };
    let mut cost = Cost::default();
    estimate.region(
        &stage.body,
        None,
        How { times: 1.0, masked: false, is_chunk: true, iteration: None, counter: None },
        &mut cost,
    );
    cost.cycles *= idle_lanes(&stage.module, task, schedule, sizes.unwrap_or(&LoopSizes::default()));
    cost
}

/// Returns the factor by which idle lanes raise the cost.
fn idle_lanes(module: &Module, task: &LoopTask, schedule: LoopSchedule, sizes: &LoopSizes) -> f64 {
    match (schedule.lanes, sizes.bits(module, task.stmt.args[1 + schedule.lanes.inner_axis(task)]), sizes.rounds) {
        // One vector stands against the few iterations that each thread would run.
        (Lanes::Axis(_), _, Some(rounds)) => FEW_PENALTY * f64::from(schedule.width) / rounds.max(1) as f64,
        // The last vector of each short row is not full.
        (Lanes::Axis(_), Some(extent @ 1..=1024), _) if task.info.extents.len() > 1 => {
            extent.next_multiple_of(schedule.width.into()) as f64 / extent as f64
        }
        // There may be fewer blocks than lanes.
        (Lanes::Blocks, ..) => 1.25,
        _ => 1.0,
    }
}

/// Returns whether a statement is an `if` that skips the rest of an iteration, as a `continue` does.
fn continues(stmt: &Stmt, how: How) -> bool {
    let skips = |arm: &Region| !arm.is_cold() && how.iteration.is_some_and(|label| arm.exit.target() == Some(label));
    matches!(stmt.op, Op::If) && stmt.regions.iter().any(skips)
}

struct Estimate<'m> {
    module: &'m Module,
    schedule: LoopSchedule,
    width: u32,
    vector_bits: u32,
    trips: Trips<'m>,
}

impl Estimate<'_> {
    /// Adds the cost of a region to `cost`. `lanes` is given inside a lanes loop.
    fn region(&self, region: &Region, lanes: Option<&Divergence>, mut how: How, cost: &mut Cost) {
        for stmt in &region.stmts {
            if !stmt.regions.is_empty() {
                self.compound(stmt, lanes, how, cost);
                // Lanes that differ would seldom all skip the rest.
                if continues(stmt, how) && lanes.is_none_or(|lanes| lanes.is_uniform(stmt.args[0])) {
                    how.times *= 0.5;
                }
                continue;
            }
            let share = match stmt.attributes.access {
                Some(Access { group: members @ 2.., .. }) if lanes.is_some() => 1.5 / f64::from(members),
                _ => 1.0,
            };
            let cycles = how.times * share * self.simple(stmt, lanes, how);
            cost.cycles += cycles;
            let is_gather = stmt.attributes.access.is_some_and(|own| matches!(own.usual(), AccessKind::PerLane(_)));
            if lanes.is_some() && is_gather && how.counter.is_some() && stmt.loc.access() > 0 {
                cost.gathering += cycles;
            }
            lanes.into_iter().for_each(|lanes| self.note_access(stmt, lanes, [cycles, how.times], cost));
            if lanes.is_some() && cost.worst.as_ref().is_none_or(|worst| cycles > worst.0) {
                cost.worst = Some((cycles, self.name(stmt)));
            }
        }
    }

    /// Notes what could be saved of an access in lanes, which takes `cycles` for so many `times`.
    fn note_access(&self, stmt: &Stmt, lanes: &Divergence, [cycles, times]: [f64; 2], cost: &mut Cost) {
        let Some((buffer, _)) = stmt.op.access() else { return };
        let is_affine = matches!(lanes.of(stmt.index()[0]), Variation::Affine(_));
        match (self.module.buffer(buffer).base(), &stmt.op) {
            _ if Some(buffer) == self.module.shadow => cost.claims += cycles,
            (Some(array), Op::Load(_) | Op::Store(_)) if is_affine => {
                *cost.copies.entry(array).or_default() += cycles - times;
                // The copying of a row is no access of the user's.
                if let (Some(AccessKind::PerLane(_)), 1..) =
                    (stmt.attributes.access.map(Access::usual), stmt.loc.access())
                {
                    cost.strided.entry(array).or_insert((buffer, 0.0)).1 += cycles - times;
                }
            }
            _ => {}
        }
    }

    fn name(&self, stmt: &Stmt) -> String {
        let what = match (&stmt.op, stmt.op.access()) {
            (_, Some((buffer, _))) if Some(buffer) == self.module.shadow => "the check for races".to_owned(),
            (_, Some((buffer, _))) => format!("the access to `{}`", self.module.buffer(buffer).name),
            (Op::Pure(Pure::Div | Pure::Rem), _) => "the division".to_owned(),
            (Op::Pure(Pure::Cast(_)), _) => "the conversion".to_owned(),
            _ => "the arithmetic".to_owned(),
        };
        format!("{what} at {}", self.module.location(stmt.loc))
    }

    /// Returns whether the back end is likely to vectorise a serial loop.
    fn vectorises(&self, stmt: &Stmt) -> bool {
        self.schedule.inner_vectors
            && hoist_vector_checks::vectorises(self.module, stmt)
            && (self.schedule.reorders_sums || !hoist_vector_checks::reorders_sum(self.module, stmt))
    }

    /// Returns whether an `if` only skips a loop that has no iterations, and so is nearly always taken.
    fn guards_loop(&self, branch: &Stmt) -> bool {
        let repeats = |count| branch.regions[0].stmts.iter().any(|stmt| self.trips.own_count(stmt) == Some(count));
        self.module.operands(Pure::Ne, branch.args[0]).is_some_and(|(count, _)| repeats(count))
    }

    /// Adds the cost of a statement that has regions.
    fn compound(&self, stmt: &Stmt, lanes: Option<&Divergence>, how: How, cost: &mut Cost) {
        let body = &stmt.regions[0];
        let width = f64::from(self.width);
        let uniform = stmt.args.first().is_none_or(|&first| lanes.is_none_or(|lanes| lanes.is_uniform(first)));
        let has_stretches = || body.stmts.iter().any(|inner| matches!(inner.op, Op::Lanes(TailStrategy::Exact)));
        let diverges = lanes.is_some_and(|lanes| lanes.has_divergent_entry(stmt) || lanes.has_divergent_exit(stmt));
        // A loop repeats until its last lane has finished.
        let times = how.times;
        let stragglers = match (diverges || self.trips.is_aligned(stmt), how.masked) {
            (false, _) => 1.0,
            (true, false) => STRAGGLERS,
            (true, true) => NESTED_STRAGGLERS,
        };
        cost.diverges |= stmt.op.is_loop() && stragglers > 1.0;
        // How often its regions run, and what each time adds.
        let (repeats, overhead) = match stmt.op {
            Op::If if uniform && (self.guards_loop(stmt) || stmt.regions.iter().any(Region::is_cold)) => (1.0, 1.0),
            Op::If if uniform => (0.5, 2.0),
            Op::If => (1.0, 3.0),
            Op::Loop if has_stretches() => (1.0, 0.0),
            Op::Loop => (self.trips.of(stmt, how.is_chunk) * stragglers, 1.0),
            Op::For if self.vectorises(stmt) => (2.0 + 2.0 * self.trips.of(stmt, how.is_chunk) / width, 1.0),
            Op::For => (self.trips.of(stmt, how.is_chunk) * stragglers, if uniform { 1.0 } else { 5.0 }),
            Op::Lanes(TailStrategy::Single) => return,
            Op::Lanes(_) => {
                let vectors = (self.trips.of(stmt, how.is_chunk) / width).ceil();
                cost.cycles += times * vectors;
                let how =
                    How { times: times * vectors, masked: false, is_chunk: false, iteration: None, counter: None };
                return self.region(body, Some(&Divergence::in_lanes(self.module, body)), how, cost);
            }
            _ => (1.0, 0.0),
        };
        cost.cycles += times * repeats * overhead;
        let is_chunk = how.is_chunk && !matches!(stmt.op, Op::For);
        let iteration = match body.stmts.last() {
            _ if !stmt.op.is_loop() => how.iteration,
            Some(&Stmt { op: Op::Block(label), .. }) => Some(label),
            _ => None,
        };
        let masked = how.masked || diverges && !(matches!(stmt.op, Op::If) && self.guards_loop(stmt));
        let counter = if stmt.op.is_loop() { matches!(stmt.op, Op::For).then(|| body.params[0]) } else { how.counter };
        let how = How { times: times * repeats, masked, is_chunk, iteration, counter };
        let usual = stmt.regions.iter().filter(|region| !(region.is_cold() && matches!(stmt.op, Op::If)));
        let before = cost.cycles;
        usual.for_each(|region| self.region(region, lanes, how, cost));
        // A light loop waits for the floats that it carries, in scalar code as long as in lanes.
        if matches!(stmt.op, Op::For) && !body.any(&|inner| inner.op.is_loop()) {
            let chain = OVERLAP * latency::chain(self.module, body) as f64;
            cost.cycles = if self.vectorises(stmt) {
                // The lanes of its sum are added in a tree at the end.
                cost.cycles + times * width.log2() * chain
            } else {
                cost.cycles.max(before + how.times * chain)
            };
        }
    }

    /// Returns whether an access stands in a serial loop, and moves by a whole row from one iteration to the next.
    fn strides_across(&self, access: &Stmt, how: How) -> bool {
        let is_row = |term| {
            let factors = std::iter::successors(Some(term), |&own| Some(self.module.operands(Pure::Mul, own)?.0));
            factors.skip(1).any(|factor| Some(factor) == how.counter)
        };
        affine::terms(self.module, access.index()[0], OFFSET_DEPTH).into_iter().any(|(term, _)| is_row(term))
    }

    /// Returns the cycles that one execution of a statement with no regions takes.
    fn simple(&self, stmt: &Stmt, lanes: Option<&Divergence>, how: How) -> f64 {
        let of = |value: Value| lanes.map_or(Variation::Uniform, |lanes| lanes.of(value));
        let width = f64::from(self.width);
        let widest =
            stmt.args.iter().chain(&stmt.results).map(|&value| self.module.ty(value).bits()).max().unwrap_or(0);
        let registers = |bits: u32| f64::from((bits * self.width).div_ceil(self.vector_bits));
        match stmt.op {
            Op::Pure(op) => {
                let is_int = self.module.ty(stmt.args[0]).is_int();
                let registers = registers(widest);
                let by_constant = self.module.as_bits(stmt.args[stmt.args.len() - 1]).filter(|_| is_int);
                let (scalar, vector) = match op.exact() {
                    Pure::Div | Pure::Rem if by_constant.is_some_and(u64::is_power_of_two) => (1.0, registers),
                    Pure::Div | Pure::Rem if by_constant.is_some() => {
                        (3.0, if widest == 64 { 7.0 * width } else { 8.0 })
                    }
                    Pure::Div | Pure::Rem if is_int => {
                        (10.0, 14.0 * f64::from((64 * self.width).div_ceil(self.vector_bits)))
                    }
                    Pure::Div | Pure::Sqrt => (4.0, 5.0 * registers),
                    // Most are indices, which are computed in 32 bits.
                    Pure::Mul | Pure::MulHigh if is_int && widest == 64 => (1.0, 2.0 * registers),
                    Pure::Cast(to) if widest == 64 && to.is_int() != is_int => (2.0, width),
                    _ => (1.0, registers),
                };
                let affine = stmt.args.iter().all(|&arg| of(arg) != Variation::Varying) && op == Pure::Lt;
                if of(stmt.results[0]) == Variation::Varying && !affine { vector } else { scalar }
            }
            Op::Load(buffer) | Op::Store(buffer) => {
                let loads = matches!(stmt.op, Op::Load(_));
                let private = lanes.is_some_and(|lanes| lanes.is_private(self.module, buffer));
                match (stmt.attributes.access.map_or(AccessKind::Scalar, Access::usual), of(stmt.index()[0])) {
                    (AccessKind::Scalar, _) => 1.0,
                    (AccessKind::Contiguous, _) if private => 1.0,
                    // The scalars of a row lie far apart, and crowd each other out of the cache.
                    (AccessKind::Contiguous, _) if self.trips.knows_sizes() => 4.0 * registers(32),
                    (AccessKind::Contiguous, _) => 2.0 * registers(32),
                    (AccessKind::LikelyContiguous, _) => 8.0 * registers(32),
                    (AccessKind::Strided(_) | AccessKind::Interleaved, Variation::Affine(Some(stride))) if loads => {
                        2.0 * stride.max(1) as f64 * registers(32)
                    }
                    // Each lane's offset passes through memory. Idle lanes are given an address that does no harm.
                    _ if how.masked => (if loads { 2.5 } else { 3.5 }) * width,
                    (_, Variation::Varying) => 2.5 * width,
                    // Each lane needs another cache line in every iteration.
                    (_, Variation::Affine(None)) if self.strides_across(stmt, how) => 3.0 * width,
                    _ => 1.5 * width,
                }
            }
            Op::Scatter(..) if lanes.is_none() => 3.0,
            // Scalar code does the rest of a histogram's work while its additions wait for memory, and lanes do not.
            Op::Scatter(..) if stmt.attributes.access.is_some_and(|access| access.group == 1) => 10.0 * width,
            Op::Scatter(..) => 5.5 * width,
            // Scalar code overlaps a claim with the work on its element. Lanes make all their claims first, and wait.
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) if Some(buffer) == self.module.shadow => {
                if lanes.is_some() { 45.0 * width } else { 10.0 }
            }
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) => {
                let each = if self.module.buffer(buffer).storage == Storage::Local { 3.0 } else { 20.0 };
                if lanes.is_some() { (each + 4.0) * width } else { each }
            }
            Op::AtomicLoad(_) if lanes.is_some() => 5.0 * width,
            Op::AtomicLoad(_) | Op::Check(_) => 1.0,
            _ => 0.0,
        }
    }
}
