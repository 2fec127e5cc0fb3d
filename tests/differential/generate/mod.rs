//! Makes kernels that cannot race or run for long, and whose results no order can change.
//!
//! A kernel takes `input`, of [`INPUT`] words; `n`, its iterations; `own`, with [`OWN`] words for
//! each iteration; and `cells`, of [`CELLS`] words, for atomics and reductions.
//!
//! A [`device_kernel`] also takes `tally`, of [`TALLY`] words, and an array for each of the two float types. Those
//! have [`FLOAT_CELLS`] elements. Such a kernel may have `fast_math`, a deep nest, and reads that are out of bounds.

mod expression;
mod faults;
mod floats;
mod indices;
mod rounds;
mod shared;

use quadrille_ir::Scalar::{self, *};
use quadrille_ir::source::Fact;
use quadrille_syntax::{Function, Label};

use self::faults::Faulting;
use crate::code::{
    Code, Tables, array, binary, borrow, branch, endless, index, kernel_function, labelled, leave, sequence,
};
use crate::tape::Tape;

pub const MAX_ITERATIONS: usize = 150;
pub const INPUT: usize = 5 * MAX_ITERATIONS + 5;
pub const OWN: usize = 3;
pub const CELLS: usize = 10 + floats::FLOATS.len() * floats::WAYS.len();
pub const TALLY: usize = 8;
pub const FLOAT_CELLS: usize = floats::WAYS.len() * floats::PLACES;
const TYPES: [Scalar; 12] = [U32, I32, U64, U8, I8, U16, I16, I64, F32, F64, F32, I32];

pub struct Kernel {
    pub function: Function,
    pub slots: Vec<Fact>,
    pub text: String,
    pub iterations: usize,
    pub fast_math: bool,
}

#[derive(Clone)]
struct Variable {
    code: Code,
    ty: Scalar,
    mutable: bool,
    /// Whether it is the same throughout a block.
    uniform: bool,
}

#[derive(Clone, Copy)]
struct Exit {
    label: Label,
    ty: Option<Scalar>,
    /// Whether a barrier may come before its end, so that a whole block must take it or none.
    guards_barrier: bool,
}

/// What is in scope at a statement.
#[derive(Clone)]
struct Scope {
    variables: Vec<Variable>,
    exits: Vec<Exit>,
    /// Whether the whole block gets here.
    converged: bool,
    depth: usize,
}

/// The shared array of a loop with blocks, the thread, and the threads of its block.
#[derive(Clone)]
struct Block {
    tile: Code,
    thread: Code,
    live: Code,
    dim: u64,
}

/// What only a [`device_kernel`] has.
#[derive(Clone)]
struct Extra {
    tally: Code,
    /// The one index at which an iteration updates the tally.
    at: Code,
    /// An array for each of the float types.
    floats: [Code; 2],
}

struct Generator<'t> {
    tape: Tape<'t>,
    t: Tables,
    labels: u32,
    /// `input`, `own`, `cells`, the iteration, a local array and the two reduced variables.
    names: [Code; 7],
    block: Option<Block>,
    /// The variables that floats are reduced into.
    floats: Vec<Code>,
    extra: Option<Extra>,
    /// Whether the kernel has `fast_math`, and so must do without arithmetic that rounds.
    fast_math: bool,
    faulting: Option<Faulting>,
    /// Whether its special floats lie at the ends of their range, or else far from the denormals.
    has_denormals: bool,
}

/// A kernel whose arrays hold only words, and that means what the same plain Rust means.
#[cfg_attr(test, expect(dead_code, reason = "it is for the comparison with rustc"))]
pub fn kernel(choices: &[u32]) -> Kernel {
    generate(choices, false, true)
}

/// A kernel with every feature.
pub fn device_kernel(choices: &[u32], has_denormals: bool) -> Kernel {
    generate(choices, true, has_denormals)
}

fn generate(choices: &[u32], for_device: bool, has_denormals: bool) -> Kernel {
    let mut tape = Tape::new(choices);
    let mut t = Tables::default();
    let params = ["input", "n", "own", "cells"].map(|name| t.variable(name, false));
    let [input, n, own, cells] = params.clone().map(|param| param.0);
    let (i, pattern) = t.variable("i", false);
    let extra_params = for_device.then(|| ["tally", "singles", "doubles"].map(|name| t.variable(name, false)));
    let fast_math = for_device && tape.one_in(4);
    let iterations = tape.pick(&[9, 1, 16, 37, 64, MAX_ITERATIONS]);
    let dim = tape.pick(&[None, None, Some(8), Some(3), Some(40), Some(64)]);
    let victim = Faulting::Only(iterations as u64 * 2 / 3);
    let faulting = if for_device { tape.pick(&[None, None, None, Some(victim), Some(Faulting::Any)]) } else { None };
    let levels = if for_device { tape.pick(&[0, 0, 0, 4, 7]) } else { 0 };
    let mut outer = Vec::new();
    let mut steps = Vec::new();
    let zero = t.number(U64, 0);
    let [parity, greatest] = ["parity", "greatest"].map(|stem| t.bind(&mut outer, stem, true, zero.clone()));
    let table =
        t.bind(&mut steps, "table", true, array(&[i.clone(), n.clone(), zero.clone(), zero.clone(), i.clone()]));
    let fixed = |code: &Code, uniform| Variable { code: code.clone(), ty: U64, mutable: false, uniform };
    let mut variables = vec![fixed(&n, true), fixed(&i, false)];
    let block = dim.map(|dim| {
        let shared = t.shared_array(U64, dim);
        let block = t.builtin("block::idx", &[]);
        let size = t.number(U64, dim);
        let live = t.method("min", &[binary(n.clone(), "-", binary(block.clone(), "*", size.clone())), size]);
        let thread = t.builtin("block::thread_idx", &[]);
        variables.extend([fixed(&block, true), fixed(&thread, false)]);
        Block { tile: t.bind(&mut steps, "tile", true, shared), thread, live, dim }
    });
    let names = [input.clone(), own.clone(), cells.clone(), i.clone(), table, parity.clone(), greatest.clone()];
    let mut g = Generator {
        tape,
        t,
        labels: 1,
        names,
        block,
        floats: Vec::new(),
        extra: None,
        fast_math,
        faulting,
        has_denormals,
    };
    g.declare_floats(&mut outer);
    if let Some([tally, singles, doubles]) = extra_params.clone().map(|params| params.map(|param| param.0)) {
        let at = g.colliding_index(&n, iterations);
        g.extra = Some(Extra { tally, at: g.t.bind(&mut steps, "at", false, at), floats: [singles, doubles] });
    }
    let exits = vec![Exit { label: Label(1), ty: None, guards_barrier: dim.is_some() }];
    let mut scope = Scope { variables, exits, converged: dim.is_some(), depth: 3 };
    (0..2).for_each(|_| g.declare(&mut scope, &mut steps, true));
    for levels in [0, levels, 0] {
        steps.extend(g.nest(&mut scope, levels));
    }
    // No barrier follows, so from here any thread may leave.
    (scope.exits[0].guards_barrier, scope.converged) = (false, false);
    steps.extend(g.statements(&mut scope));
    for variable in scope.variables.iter().filter(|variable| variable.mutable) {
        let cell = g.own_cell(0);
        let bits = g.bits(variable.code.clone(), variable.ty);
        let turn = g.t.number(U32, 7);
        steps.push(binary(cell.clone(), "=", binary(g.t.method("rotate_left", &[cell, turn]), "^", bits)));
    }
    let parallel =
        g.t.each((&i, pattern), binary(zero, "..", n.clone()), labelled(Label(1), sequence(&steps, None)), dim);
    outer.extend(g.rounds(parallel, &[]));
    for (at, reduced) in (8..).zip([vec![parity, greatest], g.reduced_floats()].concat()) {
        outer.push(binary(index(cells.clone(), g.t.number(U64, at)), "=", reduced));
    }
    let body = sequence(&outer, None);
    let params: Vec<_> = params.into_iter().chain(extra_params.into_iter().flatten()).collect();
    let words = "&mut Array<usize>";
    let types = ["&Array<usize>", "usize", words, words, words, "&mut Array<f32>", "&mut Array<f64>"];
    let signature: Vec<String> =
        params.iter().zip(types).map(|(param, ty)| format!("{}: {ty}", param.0.text)).collect();
    let options = if fast_math { "(fast_math)" } else { "" };
    let text = format!("#[kernel{options}]\nfn generated({}) {}", signature.join(", "), body.text);
    Kernel {
        function: kernel_function(params, body.tree, g.t.variables),
        slots: g.t.slots,
        text,
        iterations,
        fast_math,
    }
}

impl Generator<'_> {
    fn small(&mut self, ty: Scalar, least: usize, count: usize) -> Code {
        let value = least + self.tape.below(count);
        self.t.number(ty, value as u64)
    }

    /// A `usize` below `limit`.
    fn below(&mut self, scope: &Scope, uniform: bool, limit: usize) -> Code {
        binary(self.expr(scope, U64, uniform, 1), "%", self.t.number(U64, limit as u64))
    }

    /// A value as a `usize` that tells it from any other, but for the bits of a NaN.
    fn bits(&mut self, value: Code, ty: Scalar) -> Code {
        if !ty.is_float() {
            return self.t.cast(value, U64);
        }
        let nan = self.t.method("is_nan", std::slice::from_ref(&value));
        let bits = self.t.method("to_bits", &[value]);
        branch(nan, self.t.number(U64, 1), self.t.cast(bits, U64))
    }

    fn own_cell(&mut self, which: usize) -> Code {
        let first = binary(self.names[3].clone(), "*", self.t.number(U64, OWN as u64));
        index(self.names[1].clone(), binary(first, "+", self.t.number(U64, which as u64)))
    }

    fn declare(&mut self, scope: &mut Scope, steps: &mut Vec<Code>, mutable: bool) {
        let ty = self.tape.pick(&TYPES);
        let uniform = self.tape.one_in(4);
        let value = self.expr(scope, ty, uniform, 1);
        scope.variables.push(Variable { code: self.t.bind(steps, "v", mutable, value), ty, mutable, uniform });
    }

    fn statements(&mut self, scope: &mut Scope) -> Vec<Code> {
        let mut steps = Vec::new();
        (0..self.tape.below(4)).for_each(|_| self.statement(scope, &mut steps));
        steps
    }

    /// A nested scope, with a new exit that gives `ty`.
    fn nested(&mut self, scope: &Scope, converged: bool, ty: Option<Scalar>) -> (Scope, Label) {
        self.labels += 1;
        let mut inner = Scope { converged, depth: scope.depth.saturating_sub(1), ..scope.clone() };
        let label = Label(self.labels);
        inner.exits.push(Exit { label, ty, guards_barrier: converged });
        (inner, label)
    }

    fn statement(&mut self, scope: &mut Scope, steps: &mut Vec<Code>) {
        let uniform = self.tape.one_in(if scope.converged { 2 } else { 3 });
        let step = match self.tape.below(if scope.depth == 0 { 9 } else { 15 }) {
            0..=2 => self.assignment(scope),
            3 => {
                let mutable = self.tape.one_in(2);
                return self.declare(scope, steps, mutable);
            }
            4 | 5 => self.effect(scope, uniform),
            6 | 7 => self.exit(scope, uniform),
            8 | 9 => match self.block.clone().filter(|_| scope.converged) {
                Some(block) if self.tape.one_in(2) => return self.fresh_array(scope, steps, &block),
                Some(block) => return self.exchange(scope, steps, block, uniform),
                None => self.effect(scope, uniform),
            },
            10 | 11 => {
                let condition = self.condition(scope, uniform, 1);
                let inner = Scope { converged: scope.converged && uniform, depth: scope.depth - 1, ..scope.clone() };
                let [then, otherwise] =
                    [inner.clone(), inner].map(|mut arm| sequence(&self.statements(&mut arm), None));
                branch(condition, then, otherwise)
            }
            _ => self.any_loop(scope, steps, uniform, 0),
        };
        steps.push(step);
    }

    fn assignment(&mut self, scope: &Scope) -> Code {
        // A loop's counter and a uniform variable under divergent control have to stay as they are.
        let usable: Vec<&Variable> = scope
            .variables
            .iter()
            .filter(|variable| variable.mutable && (scope.converged || !variable.uniform || self.block.is_none()))
            .collect();
        if usable.is_empty() {
            return self.effect(scope, false);
        }
        let Variable { code, ty, uniform, .. } = self.tape.pick(&usable).clone();
        if scope.depth == 0 || uniform || !self.tape.one_in(4) {
            return binary(code, "=", self.expr(scope, ty, uniform, 2));
        }
        let converged = scope.converged && self.tape.one_in(2);
        let (mut inner, label) = self.nested(scope, converged, Some(ty));
        let steps = self.statements(&mut inner);
        binary(code, "=", labelled(label, sequence(&steps, Some(self.expr(&inner, ty, false, 1)))))
    }

    fn effect(&mut self, scope: &Scope, uniform: bool) -> Code {
        let [_, _, cells, _, table, parity, greatest] = self.names.clone();
        let value = match self.faulting.filter(|_| self.tape.one_in(2)) {
            Some(faulting) => self.risky_read(scope, uniform, faulting),
            None => self.expr(scope, U64, false, 2),
        };
        let byte = binary(value.clone(), "&", self.t.number(U64, 255));
        match self.tape.below(12) {
            0 => binary(self.own_cell(1), "=", value),
            1 => binary(self.own_cell(2), "+=", byte),
            2 => binary(index(table, self.below(scope, uniform, 5)), "^=", value),
            3 => binary(index(cells, self.below(scope, uniform, 4)), "+=", byte),
            4 => {
                let at = binary(self.below(scope, uniform, 4), "+", self.t.number(U64, 4));
                self.t.builtin("atomic::max", &[borrow(index(cells, at)), value])
            }
            5 => binary(parity, "^=", value),
            6..=8 => self.float_effect(scope, uniform),
            9 => binary(self.own_cell(1), "^=", self.determined(scope, uniform)),
            10 if let Some(extra) = self.extra.clone() => self.tally(extra.tally, extra.at, byte),
            _ => binary(greatest.clone(), "=", self.t.method("max", &[greatest, value])),
        }
    }

    fn exit(&mut self, scope: &Scope, uniform: bool) -> Code {
        let depth = scope.exits.len() - 1 - self.tape.below(scope.exits.len());
        let Exit { label, ty, .. } = scope.exits[depth];
        let as_one = scope.exits[depth..].iter().any(|exit| exit.guards_barrier);
        if as_one && !scope.converged {
            return self.assignment(scope);
        }
        let condition = self.condition(scope, uniform || as_one, 0);
        let nothing = sequence(&[], None);
        let value = ty.map_or(nothing.clone(), |ty| self.expr(scope, ty, false, 1));
        let last_words = if self.tape.one_in(3) { vec![self.effect(scope, false)] } else { Vec::new() };
        branch(condition, sequence(&[last_words, vec![leave(label, value)]].concat(), None), nothing)
    }

    /// Each thread takes a value from another, or all take one thread's.
    fn exchange(&mut self, scope: &mut Scope, steps: &mut Vec<Code>, block: Block, uniform: bool) {
        let sync = self.t.builtin("block::sync", &[]);
        steps.extend([
            binary(index(block.tile.clone(), block.thread), "=", self.expr(scope, U64, false, 1)),
            sync.clone(),
        ]);
        let slot = index(block.tile, binary(self.expr(scope, U64, uniform, 1), "%", block.live));
        if self.tape.one_in(3) {
            steps.extend([binary(slot.clone(), "^=", self.expr(scope, U64, false, 1)), sync.clone()]);
        }
        scope.variables.push(Variable {
            code: self.t.bind(steps, "taken", false, slot),
            ty: U64,
            mutable: false,
            uniform,
        });
        steps.extend([sync, binary(self.own_cell(1), "^=", scope.variables[scope.variables.len() - 1].code.clone())]);
    }

    /// A loop whose body nests at least `levels` deep.
    fn any_loop(&mut self, scope: &Scope, steps: &mut Vec<Code>, uniform: bool, levels: usize) -> Code {
        let ty = self.tape.pick(&[U64, I32, U8]);
        let converged = scope.converged && uniform && !self.tape.one_in(4);
        let (inner, exit) = self.nested(scope, converged, None);
        let (mut inner, next) = self.nested(&Scope { depth: scope.depth, ..inner }, converged, None);
        let bound = self.below(scope, uniform, 4);
        let zero = self.t.number(ty, 0);
        let three = self.t.number(ty, 3);
        let bound = self.t.cast(bound, ty);
        let form = self.tape.below(5);
        if form == 4 {
            let (start, step, end) = if ty == U64 { (zero, "+=", bound) } else { (bound, "-=", zero) };
            let counter = self.t.bind(steps, "k", true, start);
            inner.variables.push(Variable { code: counter.clone(), ty, mutable: false, uniform: converged });
            let nothing = sequence(&[], None);
            let body = labelled(next, sequence(&self.nest(&mut inner, levels), None));
            let round = sequence(&[binary(counter.clone(), step, self.t.number(ty, 1)), body], None);
            let goes_on = if ty == U64 { binary(counter, "<", end) } else { binary(end, "<", counter) };
            return labelled(exit, endless(branch(goes_on, round, leave(exit, nothing))));
        }
        let two = self.t.number(U64, 2);
        let items = match form {
            0 => binary(zero, "..", bound),
            1 => binary(zero, "..", three),
            2 => self.t.method("step_by", &[binary(bound, "..=", three), two]),
            _ => self.t.method("rev", &[binary(bound, "..", three)]),
        };
        let (counter, pattern) = self.t.variable("k", false);
        inner.variables.push(Variable { code: counter.clone(), ty, mutable: false, uniform: converged });
        let body = labelled(next, sequence(&self.nest(&mut inner, levels), None));
        labelled(exit, self.t.each((&counter, pattern), items, body, None))
    }
}
