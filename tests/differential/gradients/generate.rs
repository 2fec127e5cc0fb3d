//! Makes kernels of floats that cannot fault or race, and whose results are smooth almost everywhere.
//!
//! A kernel takes `keys`, which is a permutation of `0..n`; `n`; the float `p`; and the arrays `a`, `b` and `c`, each of
//! `2 n` floats. It is a series of *phases*, each a parallel loop or serial code, and any of them can be in a loop.
//! Each phase gives each array a [`Role`], which says how it may use that array.

use quadrille_ir::Scalar::{F64, U64};
use quadrille_ir::source::Fact;
use quadrille_syntax::{Function, Label};

use super::helpers;
use crate::code::{
    Code, Tables, array, binary, borrow, branch, endless, index, kernel_function, labelled, leave, sequence,
};
use crate::tape::Tape;

pub const ARRAYS: [&str; 3] = ["a", "b", "c"];
/// The floats of an iteration's local array.
const TABLE: u64 = 3;

pub struct Kernel {
    pub function: Function,
    pub slots: Vec<Fact>,
    pub text: String,
    pub n: usize,
    pub fast_math: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Iteration `i` reads and writes elements `2 i` and `2 i + 1`.
    Own,
    /// It does the same with `keys[i]` in place of `i`.
    Keyed,
    /// Any iteration reads any element.
    Read,
    /// Any iteration combines a value into any element, in this way.
    Combined(&'static str),
    /// Serial code does anything.
    Free,
}

/// What is in scope at a statement.
#[derive(Clone)]
struct Scope {
    /// The floats, each with whether it can be assigned.
    floats: Vec<(Code, bool)>,
    /// The integers, each with whether it is the same throughout a block.
    counters: Vec<(Code, bool)>,
    /// The labels that one thread may leave alone.
    exits: Vec<Label>,
    /// Whether the whole block gets here.
    converged: bool,
    depth: usize,
}

/// What the statements of one phase have in common.
#[derive(Clone)]
struct Phase {
    roles: [Role; 3],
    iteration: Code,
    table: Code,
    /// The shared array of a loop with blocks.
    tile: Option<Code>,
    /// Whether it combines values into the outer variables, rather than reading them.
    reduces: bool,
}

struct Generator<'t> {
    tape: Tape<'t>,
    t: Tables,
    labels: u32,
    keys: Code,
    n: Code,
    arrays: [Code; 3],
    /// The outer variables: a sum and a maximum.
    outer: [Code; 2],
    /// The loops of hundreds of rounds that may still be made.
    long_loops: usize,
}

fn nothing() -> Code {
    sequence(&[], None)
}

fn when(condition: Code, steps: &[Code]) -> Code {
    branch(condition, sequence(steps, None), nothing())
}

pub fn kernel(choices: &[u32]) -> Kernel {
    let mut tape = Tape::new(choices);
    let mut t = Tables::default();
    let params = ["keys", "n", "p", "a", "b", "c"].map(|name| t.variable(name, false));
    let [keys, n, p, a, b, c] = params.clone().map(|param| param.0);
    let len = tape.pick(&[5, 1, 16, 21]);
    let fast_math = tape.one_in(4);
    let mut steps = Vec::new();
    let outer = ["total", "peak"].map(|stem| t.bind(&mut steps, stem, true, p.clone()));
    let mut g = Generator { tape, t, labels: 0, keys, n: n.clone(), arrays: [a, b, c], outer, long_loops: 1 };
    let scope =
        Scope { floats: vec![(p, false)], counters: vec![(n, true)], exits: Vec::new(), converged: false, depth: 3 };
    steps.extend(g.phases(&scope, 2));
    for (k, variable) in (0..).zip(g.outer.clone()) {
        steps.push(binary(index(g.arrays[2].clone(), g.t.number(U64, k)), "+=", variable));
    }
    let body = sequence(&steps, None);
    let types = ["&Array<usize>", "usize", "f64", "&mut Array<f64>", "&mut Array<f64>", "&mut Array<f64>"];
    let signature: Vec<String> =
        params.iter().zip(types).map(|(param, ty)| format!("{}: {ty}", param.0.text)).collect();
    let options = if fast_math { "(fast_math)" } else { "" };
    let text = format!("#[kernel{options}]\nfn generated({}) {}", signature.join(", "), body.text);
    Kernel {
        function: kernel_function(params.into(), body.tree, g.t.variables),
        slots: g.t.slots,
        text,
        n: len,
        fast_math,
    }
}

impl Generator<'_> {
    fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    fn whole(&mut self, value: u64) -> Code {
        self.t.number(U64, value)
    }

    fn modulo(&mut self, value: Code, limit: u64) -> Code {
        binary(value, "%", self.whole(limit))
    }

    /// Returns a `loop` that runs `body` while its counter is below `bound`, after adding that counter to `steps`.
    fn counted(
        &mut self,
        steps: &mut Vec<Code>,
        bound: Code,
        exit: Label,
        body: impl FnOnce(&mut Self, Code) -> Code,
    ) -> Code {
        let zero = self.whole(0);
        let counter = self.t.bind(steps, "k", true, zero);
        let round = [binary(counter.clone(), "+=", self.whole(1)), body(self, counter.clone())];
        labelled(exit, endless(branch(binary(counter, "<", bound), sequence(&round, None), leave(exit, nothing()))))
    }

    /// Returns some phases, which are inside at most `depth` more loops.
    fn phases(&mut self, scope: &Scope, depth: usize) -> Vec<Code> {
        let mut steps = Vec::new();
        for _ in 0..=self.tape.below(2) {
            if depth == 0 || !self.tape.one_in(4) {
                steps.push(self.phase(scope.clone()));
                continue;
            }
            let exit = self.label();
            let bound = binary(self.modulo(self.n.clone(), 2), "+", self.whole(1));
            let rounds = self.counted(&mut steps, bound, exit, |g, counter| {
                let mut inner = scope.clone();
                inner.counters.push((counter, true));
                let mut body = g.phases(&inner, depth - 1);
                let is_high = binary(g.t.float(F64, 0.8125), "<", g.outer[0].clone());
                body.extend(g.tape.one_in(2).then(|| when(is_high, &[leave(exit, nothing())])));
                sequence(&body, None)
            });
            steps.push(rounds);
        }
        steps
    }

    fn phase(&mut self, mut scope: Scope) -> Code {
        use Role::*;

        let is_serial = self.tape.one_in(6);
        let dim = self.tape.pick(&[None, None, None, Some(4), Some(8)]).filter(|_| !is_serial);
        let roles = [Own, Own, Own, Read, Read, Keyed, Combined("+="), Combined("+="), Combined("max"), Combined("*=")];
        let roles = [(); 3].map(|()| if is_serial { Free } else { self.tape.pick(&roles) });
        let (iteration, pattern) = self.t.variable("i", false);
        let reduces = !is_serial && self.tape.one_in(3);
        let mut steps = Vec::new();
        scope.floats.extend(self.outer.iter().filter(|_| !reduces).map(|variable| (variable.clone(), is_serial)));
        scope.counters.push((iteration.clone(), false));
        let first = array(&vec![scope.floats[0].0.clone(); TABLE as usize]);
        let table = self.t.bind(&mut steps, "table", true, first);
        let tile = dim.map(|dim| {
            let shared = self.t.shared_array(F64, dim);
            self.t.bind(&mut steps, "tile", true, shared)
        });
        let phase = Phase { roles, iteration: iteration.clone(), table, tile, reduces };
        let end = self.label();
        scope.converged = dim.is_some();
        scope.exits.extend(dim.is_none().then_some(end));
        (0..2).for_each(|_| self.declare(&phase, &mut scope, &mut steps));
        (0..2).for_each(|_| steps.extend(self.statements(&phase, &mut scope)));
        (0..2).for_each(|_| steps.push(self.effect(&phase, &scope)));
        let items = binary(self.whole(0), "..", self.n.clone());
        let each = self.t.each((&iteration, pattern), items, labelled(end, sequence(&steps, None)), dim);
        if is_serial { crate::code::serial(each) } else { each }
    }

    fn int(&mut self, scope: &Scope, uniform: bool) -> Code {
        let usable: Vec<&(Code, bool)> = scope.counters.iter().filter(|own| own.1 || !uniform).collect();
        let counter = self.tape.pick(&usable).0.clone();
        match self.tape.below(4) {
            0 => counter,
            1 => binary(counter, "+", self.tape.pick(&usable).0.clone()),
            2 => index(self.keys.clone(), binary(counter, "%", self.n.clone())),
            _ => {
                let constant = self.tape.below(4);
                self.whole(constant as u64)
            }
        }
    }

    /// Returns an element of an array that has this `role`.
    fn element(&mut self, phase: &Phase, scope: &Scope, which: usize) -> Code {
        let free = self.int(scope, false);
        let two = self.whole(2);
        let at = match phase.roles[which] {
            Role::Own => binary(binary(phase.iteration.clone(), "*", two), "+", self.modulo(free, 2)),
            Role::Keyed => {
                let key = index(self.keys.clone(), phase.iteration.clone());
                binary(binary(key, "*", two), "+", self.modulo(free, 2))
            }
            _ => binary(free, "%", binary(self.n.clone(), "*", two)),
        };
        index(self.arrays[which].clone(), at)
    }

    fn cell(&mut self, phase: &Phase, scope: &Scope) -> Code {
        let at = self.int(scope, false);
        index(phase.table.clone(), self.modulo(at, TABLE))
    }

    /// Returns a constant from 0.1 to 0.9 that nothing is likely to equal.
    fn constant(&mut self) -> Code {
        let value = 0.1 + self.tape.below(9973) as f64 / 12347.0;
        self.t.float(F64, value)
    }

    fn float(&mut self, phase: &Phase, scope: &Scope, depth: usize) -> Code {
        let operand = |g: &mut Self| g.float(phase, scope, depth - 1);
        match self.tape.below(if depth == 0 { 7 } else { 18 }) {
            0..=2 => self.tape.pick(&scope.floats).0,
            3..=5 => match self.tape.below(3) {
                which if matches!(phase.roles[which], Role::Combined(_)) => self.constant(),
                which => self.element(phase, scope, which),
            },
            6 => self.cell(phase, scope),
            7..=11 => binary(operand(self), self.tape.pick(&["*", "+", "*", "-"]), operand(self)),
            12 => {
                let x = operand(self);
                let square = binary(binary(x.clone(), "*", x), "+", self.constant());
                if self.tape.one_in(2) { self.t.method("sqrt", &[square]) } else { binary(operand(self), "/", square) }
            }
            13 => {
                let moved = binary(operand(self), "-", self.constant());
                let [second, third] = [(); 2].map(|()| operand(self));
                match self.tape.pick(&["max", "min", "abs", "mul_add"]) {
                    "abs" => self.t.method("abs", &[moved]),
                    "mul_add" => self.t.method("mul_add", &[moved, second, third]),
                    name => self.t.method(name, &[moved, second]),
                }
            }
            14 => branch(self.condition(phase, scope, false), operand(self), operand(self)),
            15 => {
                // The arm that is not taken is NaN.
                let x = binary(operand(self), "-", self.constant());
                let is_high = binary(self.t.float(F64, 0.0625), "<", x.clone());
                branch(is_high, self.t.method("sqrt", &[x]), operand(self))
            }
            _ => {
                let (name, tree) = self.tape.pick(&helpers::all());
                let args = [(); 2].map(|()| operand(self));
                self.t.function(name, tree, &args)
            }
        }
    }

    /// Returns a float from -1 to 1, so that no loop makes a value explode.
    fn bounded(&mut self, phase: &Phase, scope: &Scope, depth: usize) -> Code {
        let mut steps = Vec::new();
        let value = self.float(phase, scope, depth);
        let x = self.t.bind(&mut steps, "x", false, value);
        let below = binary(
            self.t.float(F64, 1.0),
            "+",
            binary(binary(x.clone(), "*", x.clone()), "*", self.t.float(F64, 0.25)),
        );
        sequence(&steps, Some(binary(x, "/", below)))
    }

    fn condition(&mut self, phase: &Phase, scope: &Scope, uniform: bool) -> Code {
        if uniform || self.tape.one_in(2) {
            let value = self.int(scope, uniform);
            let limit = 2 + self.tape.below(2) as u64;
            return binary(self.modulo(value, limit), "==", self.whole(1));
        }
        let half = binary(self.constant(), "*", self.t.float(F64, 0.5));
        binary(self.float(phase, scope, 0), "<", binary(self.float(phase, scope, 0), "+", half))
    }

    fn declare(&mut self, phase: &Phase, scope: &mut Scope, steps: &mut Vec<Code>) {
        let value = self.float(phase, scope, 1);
        scope.floats.push((self.t.bind(steps, "v", true, value), true));
    }

    fn statements(&mut self, phase: &Phase, scope: &mut Scope) -> Vec<Code> {
        let mut steps = Vec::new();
        (0..self.tape.below(4)).for_each(|_| self.statement(phase, scope, &mut steps));
        steps
    }

    fn statement(&mut self, phase: &Phase, scope: &mut Scope, steps: &mut Vec<Code>) {
        let uniform = scope.converged && self.tape.one_in(2);
        let inner = Scope { converged: uniform, depth: scope.depth.saturating_sub(1), ..scope.clone() };
        let step = match self.tape.below(if scope.depth == 0 { 10 } else { 16 }) {
            0..=2 => {
                let usable: Vec<&(Code, bool)> = scope.floats.iter().filter(|own| own.1).collect();
                let variable =
                    if self.tape.one_in(3) { self.cell(phase, scope) } else { self.tape.pick(&usable).0.clone() };
                self.assignment(phase, scope, variable)
            }
            3 => return self.declare(phase, scope, steps),
            7 if !scope.exits.is_empty() => {
                let exit = self.tape.pick(&scope.exits);
                when(self.condition(phase, scope, false), &[leave(exit, nothing())])
            }
            7..=9 if scope.converged => return self.exchange(phase, scope, steps),
            4..=9 => self.effect(phase, scope),
            10..=12 => {
                let condition = self.condition(phase, scope, uniform);
                let [then, otherwise] = [(); 2].map(|()| sequence(&self.statements(phase, &mut inner.clone()), None));
                branch(condition, then, otherwise)
            }
            _ => self.any_loop(phase, inner, steps),
        };
        steps.push(step);
    }

    fn assignment(&mut self, phase: &Phase, scope: &Scope, place: Code) -> Code {
        let value = self.bounded(phase, scope, 2);
        match self.tape.pick(&["=", "=", "+=", "-=", "*=", "max"]) {
            "max" => binary(place.clone(), "=", self.t.method("max", &[place, value])),
            symbol => binary(place, symbol, value),
        }
    }

    /// Returns a write to an array or to an outer variable.
    fn effect(&mut self, phase: &Phase, scope: &Scope) -> Code {
        let first = self.tape.below(3);
        let written = (first..first + 3).map(|which| which % 3).find(|&which| phase.roles[which] != Role::Read);
        let Some(which) = written.filter(|_| !phase.reduces || self.tape.one_in(2)) else {
            let value = self.bounded(phase, scope, 2);
            let [total, peak] = self.outer.clone();
            return match (phase.reduces, self.tape.one_in(2)) {
                (false, _) => binary(self.cell(phase, scope), "=", value),
                (true, false) => binary(total, "+=", value),
                (true, true) => binary(peak.clone(), "=", self.t.method("max", &[peak, value])),
            };
        };
        let place = self.element(phase, scope, which);
        let Role::Combined(way) = phase.roles[which] else { return self.assignment(phase, scope, place) };
        let value = self.bounded(phase, scope, 2);
        match way {
            "max" => self.t.builtin("atomic::max", &[borrow(place), value]),
            "+=" if self.tape.one_in(3) => self.t.builtin("atomic::add", &[borrow(place), value]),
            "*=" => {
                binary(place, way, binary(self.t.float(F64, 1.0), "+", binary(value, "*", self.t.float(F64, 0.125))))
            }
            _ => binary(place, way, value),
        }
    }

    /// Each thread gets a float from others of its block.
    fn exchange(&mut self, phase: &Phase, scope: &mut Scope, steps: &mut Vec<Code>) {
        let value = self.bounded(phase, scope, 1);
        let ways =
            ["tile", "tile", "block::sum", "block::max", "block::scan", "block::exclusive_scan", "block::broadcast"];
        let way = self.tape.pick(&ways);
        let tile = phase.tile.clone().expect("a block has a tile");
        let sync = self.t.builtin("block::sync", &[]);
        let taken = if way == "tile" {
            let own = index(tile.clone(), self.t.builtin("block::thread_idx", &[]));
            steps.extend([binary(own, self.tape.pick(&["=", "+=", "*="]), value), sync.clone()]);
            let other = |g: &mut Self| {
                let at = g.int(scope, false);
                index(tile.clone(), binary(at, "%", g.t.builtin("block::thread_count", &[])))
            };
            if self.tape.one_in(3) {
                steps.extend([binary(other(self), "+=", self.bounded(phase, scope, 1)), sync.clone()]);
            }
            other(self)
        } else {
            self.t.builtin(way, &[value])
        };
        scope.floats.push((self.t.bind(steps, "taken", true, taken), true));
        steps.extend((way == "tile").then_some(sync));
    }

    fn any_loop(&mut self, phase: &Phase, mut inner: Scope, steps: &mut Vec<Code>) -> Code {
        let [exit, next] = [(); 2].map(|()| self.label());
        let uniform = inner.converged;
        inner.exits.extend([exit, next].into_iter().filter(|_| !uniform));
        let free = self.int(&inner, uniform);
        let mut bound = binary(self.modulo(free, 3), "+", self.whole(1));
        // Such a loop is longer than the stretches that an adjoint takes its checkpoints in.
        if inner.depth == 2 && self.long_loops > 0 && self.tape.one_in(12) {
            self.long_loops -= 1;
            bound = binary(bound, "*", self.whole(270));
            inner.depth = 0;
        }
        let mut body = |g: &mut Self, counter: Code| {
            inner.counters.push((counter, uniform));
            let mut steps = Vec::new();
            g.statement(phase, &mut inner, &mut steps);
            steps.extend(g.statements(phase, &mut inner));
            labelled(next, sequence(&steps, None))
        };
        let zero = self.whole(0);
        let items = match self.tape.below(5) {
            0 | 1 => binary(zero, "..", bound),
            2 => binary(zero, "..", self.whole(3)),
            3 => self.t.method("rev", &[binary(zero, "..", bound)]),
            _ => return self.counted(steps, bound, exit, body),
        };
        let (counter, pattern) = self.t.variable("k", false);
        let body = body(self, counter.clone());
        labelled(exit, self.t.each((&counter, pattern), items, body, None))
    }
}
