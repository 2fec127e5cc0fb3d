//! A rough count of cycles, for choosing among ways to run a loop on the CPU. Only ratios matter.

use rustc_hash::FxHashMap;

use super::inner;
use crate::analysis::{Divergence, Variation};
use crate::{Fill, Module, Op, Pure, Region, Stmt, Storage, Value};

/// The iterations assumed of a loop whose count is not known.
pub(super) const UNKNOWN_TRIPS: f64 = 64.0;
/// How many times its lanes' mean a loop runs for, if they leave it one by one.
const STRAGGLERS: f64 = 1.7;

/// What a region costs.
#[derive(Default)]
pub(super) struct Cost {
    pub cycles: f64,
    /// The statement in lanes that takes the most of them, in words.
    worst: Option<(f64, String)>,
}

impl Cost {
    /// The end of a sentence that says where the time goes.
    pub fn chiefly(&self) -> String {
        self.worst.as_ref().map(|worst| format!(", most of all for {}", worst.1)).unwrap_or_default()
    }
}

/// How a region runs.
#[derive(Clone, Copy)]
struct How {
    times: f64,
    /// Whether some lanes may be idle in the middle of a loop.
    masked: bool,
}

pub(super) struct Estimate<'m> {
    pub module: &'m Module,
    pub width: u32,
    pub vector_bits: u32,
    /// Whether serial loops may become vectors.
    pub inner_lanes: bool,
}

impl Estimate<'_> {
    pub fn of(&self, body: &Region) -> Cost {
        let mut cost = Cost::default();
        self.region(body, None, How { times: 1.0, masked: false }, &mut cost);
        cost
    }

    /// Adds a region. `lanes` is given inside a lanes loop.
    fn region(&self, region: &Region, lanes: Option<&Divergence>, how: How, cost: &mut Cost) {
        let bundles = lanes.filter(|_| self.width >= 4).map(|lanes| lanes.bundles(self.module, region));
        let sharers: FxHashMap<usize, usize> = (bundles.iter().flatten())
            .flat_map(|bundle| bundle.members.iter().map(|member| (member.0, bundle.members.len())))
            .collect();
        for (position, stmt) in region.stmts.iter().enumerate() {
            if !stmt.regions.is_empty() {
                self.compound(stmt, lanes, how, cost);
                continue;
            }
            let share = sharers.get(&position).map_or(1.0, |&members| 1.5 / members as f64);
            let cycles = how.times * share * self.simple(stmt, lanes, how.masked);
            cost.cycles += cycles;
            if lanes.is_some() && cost.worst.as_ref().is_none_or(|worst| cycles > worst.0) {
                cost.worst = Some((cycles, self.name(stmt)));
            }
        }
    }

    fn name(&self, stmt: &Stmt) -> String {
        let what = match (&stmt.op, stmt.op.access()) {
            (_, Some((buffer, _))) => format!("the access to `{}`", self.module.buffer(buffer).name),
            (Op::Pure(Pure::Div | Pure::Rem), _) => "the division".to_owned(),
            (Op::Pure(Pure::Cast(_)), _) => "the conversion".to_owned(),
            _ => "the arithmetic".to_owned(),
        };
        format!("{what} at {}", self.module.location(stmt.loc))
    }

    fn trips(&self, count: Value) -> f64 {
        let bound = self.module.operands(Pure::Min, count).map_or(count, |(_, bound)| bound);
        self.module.as_bits(bound).map_or(UNKNOWN_TRIPS, |trips| trips as f64)
    }

    /// Whether an `if` only skips a loop of no iterations, and so is nearly always taken.
    fn guards_loop(&self, branch: &Stmt) -> bool {
        let repeats =
            |count| branch.regions[0].stmts.iter().any(|stmt| matches!(stmt.op, Op::For) && stmt.args[0] == count);
        self.module.operands(Pure::Ne, branch.args[0]).is_some_and(|(count, _)| repeats(count))
    }

    fn compound(&self, stmt: &Stmt, lanes: Option<&Divergence>, how: How, cost: &mut Cost) {
        let body = &stmt.regions[0];
        let width = f64::from(self.width);
        let uniform = stmt.args.first().is_none_or(|&first| lanes.is_none_or(|lanes| lanes.is_uniform(first)));
        let has_runs = || body.stmts.iter().any(|inner| matches!(inner.op, Op::Lanes(Fill::Whole)));
        let splits = |label| lanes.is_some_and(|lanes| lanes.splits(label));
        let parts = !uniform && matches!(stmt.op, Op::If | Op::For) || stmt.escapes().into_iter().any(splits);
        // Lanes go round a loop until the last has finished.
        let times = how.times;
        let stragglers = if parts { STRAGGLERS } else { 1.0 };
        // How often its regions run, and what each time adds.
        let (repeats, overhead) = match stmt.op {
            Op::If if uniform && (self.guards_loop(stmt) || stmt.regions.iter().any(Region::is_cold)) => (1.0, 1.0),
            Op::If if uniform => (0.5, 2.0),
            Op::If => (1.0, 3.0),
            Op::Loop if has_runs() => (1.0, 0.0),
            Op::Loop => (UNKNOWN_TRIPS * stragglers, 1.0),
            Op::For if self.inner_lanes && inner::vectorises(self.module, stmt) => {
                (2.0 + 2.0 * self.trips(stmt.args[0]) / width, 1.0)
            }
            Op::For => (self.trips(stmt.args[0]) * stragglers, if uniform { 1.0 } else { 5.0 }),
            Op::Lanes(Fill::Single) => return,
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
        let how = How { times: times * repeats, masked: how.masked || parts };
        let usual = stmt.regions.iter().filter(|region| !(region.is_cold() && matches!(stmt.op, Op::If)));
        usual.for_each(|region| self.region(region, lanes, how, cost));
    }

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
                // No instruction masks bytes.
                let whole = !private && (!masked || self.module.buffer(buffer).ty.bytes() >= 4);
                match of(stmt.index()[0]) {
                    Variation::Uniform => 1.0,
                    Variation::Affine(Some(1)) if whole => 2.0 * registers(32),
                    _ if masked => (if loads { 3.5 } else { 5.0 } + if private { 2.5 } else { 0.0 }) * width,
                    Variation::Affine(Some(stride @ -1..=4)) if loads && whole => {
                        2.0 * stride.max(1) as f64 * registers(32)
                    }
                    Variation::Affine(_) => 1.5 * width,
                    Variation::Varying => 2.5 * width,
                }
            }
            Op::Scatter(..) => {
                if lanes.is_some() {
                    5.5 * width
                } else {
                    3.0
                }
            }
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) => {
                let each = if self.module.buffer(buffer).storage == Storage::Local { 3.0 } else { 20.0 };
                if lanes.is_some() { (each + 4.0) * width } else { each }
            }
            Op::Check(_) => 1.0,
            _ => 0.0,
        }
    }
}
