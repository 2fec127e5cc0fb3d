//! Estimates the cycles that a chunk of a CPU loop takes, so that the cheapest schedule can be chosen.
//!
//! The count is rough, and only the ratios between schedules matter. It reads each access's kind from the statement,
//! where `select-accesses` has put it.

use super::{Lanes, LoopSchedule};
use crate::analysis::{Divergence, Variation};
use crate::passes::hoist_vector_checks;
use crate::schedule::LoopTask;
use crate::{Access, AccessKind, Module, Op, Pure, Region, Stmt, Storage, TailStrategy, Value};

/// The iterations assumed of a loop whose count is not known.
pub(super) const UNKNOWN_TRIPS: f64 = 64.0;
/// How many times longer a loop runs than the mean of its lanes, if the lanes leave it one by one.
const STRAGGLERS: f64 = 1.7;

/// What a region costs.
#[derive(Default)]
pub(super) struct Cost {
    pub cycles: f64,
    /// The costliest statement that runs in lanes: its cycles, and a description of it.
    worst: Option<(f64, String)>,
}

impl Cost {
    /// Names the statement in lanes that takes the most time.
    pub fn chiefly(self) -> Option<String> {
        self.worst.map(|worst| worst.1)
    }
}

/// How a region runs.
#[derive(Clone, Copy)]
struct How {
    /// How many times the region runs in a chunk.
    times: f64,
    /// Whether some lanes may be idle in the middle of a loop.
    masked: bool,
}

/// Returns the cost of `body`, which is a chunk of `task` under `schedule`.
pub(super) fn cost(module: &Module, body: &Region, task: &LoopTask, schedule: LoopSchedule, vector_bits: u32) -> Cost {
    let estimate = Estimate { module, width: schedule.width, vector_bits, inner_vectors: schedule.inner_vectors };
    let mut cost = Cost::default();
    estimate.region(body, None, How { times: 1.0, masked: false }, &mut cost);
    cost.cycles *= idle_lanes(task, schedule);
    cost
}

/// Returns the factor by which idle lanes raise the cost.
fn idle_lanes(task: &LoopTask, schedule: LoopSchedule) -> f64 {
    match (schedule.lanes, task.info.extents[schedule.lanes.inner_axis(task)]) {
        // The last vector of each short row is not full.
        (Lanes::Axis(_), Some(extent @ 1..=1024)) if task.info.extents.len() > 1 => {
            extent.next_multiple_of(schedule.width.into()) as f64 / extent as f64
        }
        // There may be fewer blocks than lanes.
        (Lanes::Blocks, _) => 1.25,
        _ => 1.0,
    }
}

struct Estimate<'m> {
    module: &'m Module,
    width: u32,
    vector_bits: u32,
    /// Whether serial loops may become vectors.
    inner_vectors: bool,
}

impl Estimate<'_> {
    /// Adds the cost of a region to `cost`. `lanes` is given inside a lanes loop.
    fn region(&self, region: &Region, lanes: Option<&Divergence>, how: How, cost: &mut Cost) {
        for stmt in &region.stmts {
            if !stmt.regions.is_empty() {
                self.compound(stmt, lanes, how, cost);
                continue;
            }
            let share = match stmt.attributes.access {
                Some(Access { group: members @ 2.., .. }) if lanes.is_some() => 1.5 / f64::from(members),
                _ => 1.0,
            };
            let cycles = how.times * share * self.simple(stmt, lanes, how.masked);
            cost.cycles += cycles;
            if lanes.is_some() && cost.worst.as_ref().is_none_or(|worst| cycles > worst.0) {
                cost.worst = Some((cycles, self.name(stmt)));
            }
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

    /// Estimates the iterations of a loop from its `count`.
    fn trips(&self, count: Value) -> f64 {
        let bound = self.module.operands(Pure::Min, count).map_or(count, |(_, bound)| bound);
        self.module.as_bits(bound).map_or(UNKNOWN_TRIPS, |trips| trips as f64)
    }

    /// Returns whether an `if` only skips a loop that has no iterations, and so is nearly always taken.
    fn guards_loop(&self, branch: &Stmt) -> bool {
        let repeats =
            |count| branch.regions[0].stmts.iter().any(|stmt| matches!(stmt.op, Op::For) && stmt.args[0] == count);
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
        let stragglers = if diverges { STRAGGLERS } else { 1.0 };
        // How often its regions run, and what each time adds.
        let (repeats, overhead) = match stmt.op {
            Op::If if uniform && (self.guards_loop(stmt) || stmt.regions.iter().any(Region::is_cold)) => (1.0, 1.0),
            Op::If if uniform => (0.5, 2.0),
            Op::If => (1.0, 3.0),
            Op::Loop if has_stretches() => (1.0, 0.0),
            Op::Loop => (UNKNOWN_TRIPS * stragglers, 1.0),
            Op::For if self.inner_vectors && hoist_vector_checks::vectorises(self.module, stmt) => {
                (2.0 + 2.0 * self.trips(stmt.args[0]) / width, 1.0)
            }
            Op::For => (self.trips(stmt.args[0]) * stragglers, if uniform { 1.0 } else { 5.0 }),
            Op::Lanes(TailStrategy::Single) => return,
            Op::Lanes(_) => {
                let known = self.module.as_bits(stmt.args[0]).is_some();
                let vectors = (if known { self.trips(stmt.args[1]) } else { UNKNOWN_TRIPS } / width).ceil();
                cost.cycles += times * vectors;
                let how = How { times: times * vectors, masked: false };
                return self.region(body, Some(&Divergence::in_lanes(self.module, body)), how, cost);
            }
            _ => (1.0, 0.0),
        };
        cost.cycles += times * repeats * overhead;
        let how = How { times: times * repeats, masked: how.masked || diverges };
        let usual = stmt.regions.iter().filter(|region| !(region.is_cold() && matches!(stmt.op, Op::If)));
        usual.for_each(|region| self.region(region, lanes, how, cost));
    }

    /// Returns the cycles that one execution of a statement with no regions takes.
    fn simple(&self, stmt: &Stmt, lanes: Option<&Divergence>, masked: bool) -> f64 {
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
                    Pure::Div | Pure::Rem if is_int => (10.0, 22.0 * width),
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
                    (AccessKind::Contiguous, _) => 2.0 * registers(32),
                    (AccessKind::Strided(_) | AccessKind::Interleaved, Variation::Affine(Some(stride))) if loads => {
                        2.0 * stride.max(1) as f64 * registers(32)
                    }
                    _ if masked => (if loads { 3.5 } else { 5.0 } + if private { 2.5 } else { 0.0 }) * width,
                    (_, Variation::Varying) => 2.5 * width,
                    _ => 1.5 * width,
                }
            }
            Op::Scatter(..) => {
                if lanes.is_some() {
                    5.5 * width
                } else {
                    3.0
                }
            }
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
