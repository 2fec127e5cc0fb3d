//! A rough count of cycles, for choosing among ways to run a loop on the CPU. Only ratios matter.

use crate::analysis::{Divergence, Variation};
use crate::{Module, Op, Pure, Region, Stmt, Storage, Value};

/// The iterations assumed of a loop whose count is not known.
pub(super) const UNKNOWN_TRIPS: f64 = 64.0;

pub(super) struct Estimate<'m> {
    pub module: &'m Module,
    pub width: u32,
    pub vector_bits: u32,
}

impl Estimate<'_> {
    /// `lanes` is given inside a lanes loop.
    pub fn region(&self, region: &Region, lanes: Option<&Divergence>) -> f64 {
        region.stmts.iter().map(|stmt| self.stmt(stmt, lanes)).sum()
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

    fn stmt(&self, stmt: &Stmt, lanes: Option<&Divergence>) -> f64 {
        let of = |value: Value| lanes.map_or(Variation::Uniform, |lanes| lanes.of(value));
        let (inside, width) = (|arm: usize| self.region(&stmt.regions[arm], lanes), f64::from(self.width));
        let widest =
            stmt.args.iter().chain(&stmt.results).map(|&value| self.module.ty(value).bits()).max().unwrap_or(0);
        let registers = f64::from((widest * self.width).div_ceil(self.vector_bits));
        match stmt.op {
            Op::Pure(op) => {
                let is_int = self.module.ty(stmt.args[0]).is_int();
                let by_constant = self.module.as_bits(stmt.args[stmt.args.len() - 1]).filter(|_| is_int);
                let (scalar, vector) = match op.exact() {
                    Pure::Div | Pure::Rem if by_constant.is_some_and(u64::is_power_of_two) => (1.0, registers),
                    Pure::Div | Pure::Rem if by_constant.is_some() => {
                        (3.0, if widest == 64 { 5.0 * width } else { 8.0 })
                    }
                    Pure::Div | Pure::Rem if is_int => (10.0, 12.0 * width),
                    Pure::Div | Pure::Sqrt => (4.0, 5.0 * registers),
                    Pure::Mul | Pure::MulHigh if is_int && widest == 64 => (1.0, 4.0 * registers),
                    Pure::Cast(to) if widest == 64 && to.is_int() != is_int => (2.0, 2.0 * width),
                    _ => (1.0, registers),
                };
                let affine = stmt.args.iter().all(|&arg| of(arg) != Variation::Varying) && op == Pure::Lt;
                if of(stmt.results[0]) == Variation::Varying && !affine { vector } else { scalar }
            }
            Op::Load(buffer) | Op::Store(buffer) => {
                let (loads, private) =
                    (matches!(stmt.op, Op::Load(_)), lanes.is_some_and(|lanes| lanes.is_private(self.module, buffer)));
                match of(stmt.index()[0]) {
                    Variation::Uniform => 1.0,
                    Variation::Affine(Some(-1..=1)) if !private => 2.0,
                    Variation::Affine(Some(stride @ 2..=4)) if loads && !private => 2.0 * stride as f64,
                    Variation::Affine(_) => 1.5 * width,
                    Variation::Varying => 2.5 * width,
                }
            }
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) => {
                let each = if self.module.buffer(buffer).storage == Storage::Local { 3.0 } else { 20.0 };
                if lanes.is_some() { (each + 4.0) * width } else { each }
            }
            Op::Check(_) => 1.0,
            Op::If if of(stmt.args[0]) == Variation::Uniform && self.guards_loop(stmt) => 1.0 + inside(0),
            Op::If if of(stmt.args[0]) == Variation::Uniform => 1.0 + (inside(0) + inside(1)) / 2.0,
            Op::If => 3.0 + inside(0) + inside(1),
            Op::Block(_) => inside(0),
            Op::Loop => UNKNOWN_TRIPS * (1.0 + inside(0)),
            Op::For => {
                self.trips(stmt.args[0]) * (if of(stmt.args[0]) == Variation::Uniform { 1.0 } else { 5.0 } + inside(0))
            }
            Op::Lanes => {
                let (body, trips) = (
                    &stmt.regions[0],
                    if self.module.as_bits(stmt.args[0]).is_some() { self.trips(stmt.args[1]) } else { UNKNOWN_TRIPS },
                );
                (trips / width).ceil() * (1.0 + self.region(body, Some(&Divergence::in_lanes(self.module, body))))
            }
            _ => 0.0,
        }
    }
}
