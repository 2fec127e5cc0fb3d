//! Turns a [`Program`] into a kernel, which takes `keys`, the five arguments, the array `a`, and `out`.

use quadrille_ir::Scalar::{I32, U32, U64};
use quadrille_ir::source::Fact;
use quadrille_syntax::{Function, Label};

use super::program::{Index, Int, Name, Program, Step};
use crate::code::{
    Code, Tables, array, binary, borrow, branch, endless, index, kernel_function, labelled, leave, sequence,
};

const ITERATION: Label = Label(1);

struct Writer<'p> {
    program: &'p Program,
    t: Tables,
    /// The variable of each [`Name`].
    names: Vec<Code>,
    keys: Code,
    array: Code,
    /// A digest of what the iteration has read, and a small number of its own.
    seen: Code,
    own: Code,
}

fn nothing() -> Code {
    sequence(&[], None)
}

fn when(condition: Code, step: Code) -> Code {
    branch(condition, sequence(&[step], None), nothing())
}

impl Writer<'_> {
    fn number(&mut self, number: usize) -> Code {
        self.t.number(U64, number as u64)
    }

    fn operate(&mut self, a: Code, op: &str, b: Code) -> Code {
        if op.starts_with(char::is_alphabetic) { self.t.method(op, &[a, b]) } else { binary(a, op, b) }
    }

    fn int(&mut self, int: &Int) -> Code {
        match int {
            Int::Number(number) => self.number(*number),
            Int::Name(name) => self.names[*name as usize].clone(),
            Int::Key(at) => index(self.keys.clone(), self.int(at)),
            Int::Binary(a, op, b) => {
                let [a, b] = [a, b].map(|operand| self.int(operand));
                self.operate(a, op, b)
            }
            Int::Narrow(a, op, b, is_unsigned) => {
                let [a, b] = [a, b].map(|operand| self.int(operand));
                let [a, b] = [a, b].map(|operand| self.t.cast(operand, if *is_unsigned { U32 } else { I32 }));
                let result = self.operate(a, op, b);
                self.t.cast(result, U64)
            }
        }
    }

    fn element(&mut self, at: &Index) -> Code {
        let axes: Vec<Code> = at.iter().map(|int| self.int(int)).collect();
        index(self.array.clone(), if let [only] = &axes[..] { only.clone() } else { array(&axes) })
    }

    fn update(&mut self, element: Code, spelling: usize) -> Code {
        let own = self.own.clone();
        let op = if self.program.takes_maxima { "max" } else { "+" };
        let mut steps = Vec::new();
        let new = match (spelling, self.program.takes_maxima) {
            (0, false) => return binary(element, "+=", own),
            (0, true) => return when(binary(element.clone(), "<", own.clone()), binary(element, "=", own)),
            (1, false) => return self.t.builtin("atomic::add", &[borrow(element), own]),
            (1, true) => return self.t.builtin("atomic::max", &[borrow(element), own]),
            (2, _) => self.operate(element.clone(), op, own),
            (3, _) => self.operate(own, op, element.clone()),
            _ => {
                let old = self.t.bind(&mut steps, "old", false, element.clone());
                self.operate(old, op, own)
            }
        };
        steps.push(binary(element, "=", new));
        sequence(&steps, None)
    }

    fn serial(&mut self, range: &[Int; 3], is_while: bool, steps: &[Step]) -> Code {
        let [start, end, step] = range.each_ref().map(|int| self.int(int));
        if !is_while {
            let (k, pattern) = self.t.variable("k", false);
            self.names[Name::K as usize] = k.clone();
            let items = self.t.method("step_by", &[binary(start, "..", end), step]);
            let body = sequence(&self.steps(steps), None);
            return self.t.each((&k, pattern), items, body, None);
        }
        let mut outer = Vec::new();
        let k = self.t.bind(&mut outer, "k", true, start);
        self.names[Name::K as usize] = k.clone();
        let exit = when(binary(end, "<=", k.clone()), leave(Label(2), nothing()));
        let body = [vec![exit], self.steps(steps), vec![binary(k, "+=", step)]].concat();
        outer.push(labelled(Label(2), endless(sequence(&body, None))));
        sequence(&outer, None)
    }

    fn steps(&mut self, steps: &[Step]) -> Vec<Code> {
        steps.iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, step: &Step) -> Code {
        let seen = self.seen.clone();
        match step {
            Step::Read(at) => {
                let turn = self.t.number(U32, 7);
                binary(seen.clone(), "=", binary(self.t.method("rotate_left", &[seen, turn]), "^", self.element(at)))
            }
            Step::AtomicRead(at) => {
                let element = self.element(at);
                self.t.builtin("atomic::load", &[borrow(element)])
            }
            Step::Store(at) => binary(self.element(at), "=", binary(seen, "%", self.number(1000))),
            Step::Update(at, spelling) => {
                let element = self.element(at);
                self.update(element, *spelling)
            }
            Step::Modify(at) => {
                let halved = binary(binary(self.element(at), "^", self.number(5)), "/", self.number(2));
                binary(self.element(at), "=", binary(halved, "+", self.own.clone()))
            }
            Step::If(condition, truth, steps) => {
                let body = sequence(&self.steps(steps), None);
                let [then, otherwise] = if *truth { [body, nothing()] } else { [nothing(), body] };
                branch(self.int(condition), then, otherwise)
            }
            Step::Skip(condition) => when(self.int(condition), leave(ITERATION, nothing())),
            Step::Serial(range, is_while, steps) => self.serial(range, *is_while, steps),
        }
    }
}

/// Returns the kernel's tree, its slots, and its body as Rust.
pub fn kernel(program: &Program) -> (Function, Vec<Fact>, String) {
    let mut t = Tables::default();
    let params = ["keys", "n", "m", "s", "c", "big", "a", "out"].map(|name| t.variable(name, false));
    let [keys, n, m, s, c, big, array_a, out] = params.clone().map(|param| param.0);
    let (item, pattern) = t.variable("item", false);
    let [zero, one, thirteen] = [0, 1, 13].map(|number| t.number(U64, number));
    let (items, i, j, number) = match program.start {
        Some(start) => {
            let start = t.number(U64, start as u64);
            (binary(start.clone(), "..", n.clone()), item.clone(), zero.clone(), binary(item.clone(), "-", start))
        }
        None => {
            let [i, j] = [&zero, &one].map(|axis| index(item.clone(), axis.clone()));
            let number = binary(binary(i.clone(), "*", m.clone()), "+", j.clone());
            (t.builtin("ndrange", &[array(&[n.clone(), m.clone()])]), i, j, number)
        }
    };
    let mut steps = Vec::new();
    let seen = t.bind(&mut steps, "seen", true, number.clone());
    let own = t.bind(&mut steps, "own", false, binary(binary(number.clone(), "%", thirteen), "+", one));
    let names = vec![i, j, zero, n, m, s, c, big];
    let mut writer = Writer { program, t, names, keys, array: array_a, seen: seen.clone(), own };
    steps.push(labelled(ITERATION, sequence(&writer.steps(&program.steps), None)));
    // An iteration that leaves early stores what it has seen too. A read that nothing uses is no race.
    steps.push(binary(index(out, number), "=", seen));
    let Writer { mut t, .. } = writer;
    let body = sequence(&steps, None);
    let body = sequence(&[t.each((&item, pattern), items, body, program.block_dim.map(|dim| dim as u64))], None);
    (kernel_function(params.into(), body.tree, t.variables), t.slots, body.text)
}
