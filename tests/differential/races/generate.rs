//! Makes programs in the forms that simulators use to keep their iterations apart, and spoils some of them.

use super::program::Name::{self, *};
use super::program::{Index, Inputs, Int, Program, Step};
use crate::tape::Tape;

/// The number of keys. The first half is a permutation, which may be spoilt too.
const KEYS: usize = 200;

impl From<Name> for Int {
    fn from(name: Name) -> Self {
        Self::Name(name)
    }
}

impl From<usize> for Int {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

fn op(a: impl Into<Int>, op: &'static str, b: impl Into<Int>) -> Int {
    Int::Binary(a.into().into(), op, b.into().into())
}

/// Returns `a * b + c`.
fn scaled(a: impl Into<Int>, b: impl Into<Int>, c: impl Into<Int>) -> Int {
    op(op(a, "*", b), "+", c)
}

fn key(at: impl Into<Int>) -> Int {
    Int::Key(at.into().into())
}

struct Generator<'t> {
    tape: Tape<'t>,
    is_grid: bool,
    in_serial_loop: bool,
}

impl Generator<'_> {
    fn leaf(&mut self) -> Int {
        match self.tape.below(12) {
            0..4 => I.into(),
            4 if self.is_grid => J.into(),
            5 if self.in_serial_loop => K.into(),
            6..9 => self.tape.pick(&[N, M, S, C]).into(),
            _ => self.tape.below(5).into(),
        }
    }

    fn any(&mut self, depth: usize) -> Int {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        let inner = self.any(depth);
        self.changed(inner, depth)
    }

    /// Returns something that is computed from `int`.
    fn changed(&mut self, int: Int, depth: usize) -> Int {
        match self.tape.below(12) {
            0 => key(int),
            1 => op(
                op(int, "wrapping_mul", self.tape.pick(&[Big.into(), Int::from(1 << 63)])),
                "wrapping_add",
                self.leaf(),
            ),
            2 => {
                let big = self.tape.pick(&[Big.into(), Int::from(1 << 31), S.into()]);
                let is_unsigned = self.tape.one_in(2);
                let product = Int::Narrow(int.into(), "wrapping_mul", big.into(), is_unsigned);
                Int::Narrow(product.into(), "wrapping_add", self.leaf().into(), is_unsigned)
            }
            3 => {
                op(int, self.tape.pick(&["/", "%"]), self.tape.pick(&[M.into(), S.into(), Int::from(2), Int::from(3)]))
            }
            4 => {
                op(op(int, "wrapping_sub", self.leaf()), self.tape.pick(&["%", "min", "&"]), self.tape.pick(&[3, 7, 8]))
            }
            _ => op(int, self.tape.pick(&["+", "+", "+", "-", "*", "^", "min", "max"]), self.any(depth)),
        }
    }

    fn spoilt(&mut self, int: Int) -> Int {
        match self.tape.below(8) {
            0 => self.any(2),
            1 | 2 => self.changed(int, 0),
            _ => int,
        }
    }

    fn condition(&mut self) -> Int {
        match self.tape.below(3) {
            0 => op(op(self.any(1), "%", 2), "==", self.tape.pick(&[C.into(), Int::from(0), Int::from(1)])),
            _ => op(self.any(1), self.tape.pick(&["<", "<", "=="]), self.leaf()),
        }
    }

    /// Returns some accesses. They change only `own`, and also read `others`, unless they are spoilt.
    fn accesses(&mut self, own: &[Index], others: &[Index]) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..2 + self.tape.below(3) {
            let kind = self.tape.below(13);
            let index = self.tape.pick(&if kind < 5 { [own, others].concat() } else { own.to_vec() });
            let index: Index = index.into_iter().map(|int| self.spoilt(int)).collect();
            let step = match kind {
                0..4 => Step::Read(index),
                4 => Step::AtomicRead(index),
                5..8 => Step::Store(index),
                8..11 => Step::Update(index, self.tape.below(5)),
                _ => Step::Modify(index),
            };
            match self.tape.below(12) {
                0 | 1 => steps.push(Step::If(self.condition(), self.tape.one_in(2), vec![step])),
                2 => steps.extend([Step::Skip(self.condition()), step]),
                _ => steps.push(step),
            }
        }
        steps
    }

    fn serial(&mut self, range: [Int; 3], own: &[Index]) -> Vec<Step> {
        let range = range.map(|int| self.spoilt(int));
        self.in_serial_loop = true;
        vec![Step::Serial(range, self.tape.one_in(4), self.accesses(own, &[]))]
    }

    fn guarded(&mut self, condition: Int, own: &[Index], others: &[Index]) -> Vec<Step> {
        let condition = if self.tape.one_in(6) { self.condition() } else { condition };
        vec![Step::If(condition, true, self.accesses(own, others))]
    }

    /// Returns the rank of the array, and the steps of a loop over one axis.
    fn over_range(&mut self) -> (usize, Vec<Step>) {
        let one = |ints: &[Int]| -> Vec<Index> { ints.iter().map(|int| vec![int.clone()]).collect() };
        let width = self.tape.pick(&[M.into(), S.into(), Int::from(4)]);
        let threads = self.tape.pick(&[N.into(), Int::from(32)]);
        let plain = [0.into(), M.into(), 1.into()];
        match self.tape.below(13) {
            0 => (1, self.accesses(&one(&[I.into()]), &one(&[op(I, "+", N), op(I, "+", S)]))),
            1 => (
                1,
                self.serial(plain, &one(&[scaled(I, width.clone(), K), scaled(I, width, op(op(K, "+", 1), "%", M))])),
            ),
            2 => (1, self.serial(plain, &one(&[scaled(K, N, I), scaled(K, N, I)]))),
            3 => (1, self.accesses(&one(&[scaled(I, 2, C), op(scaled(I, 2, C), "+", 1)]), &[])),
            4 => (1, self.serial([I.into(), 70.into(), threads], &one(&[K.into()]))),
            5 => {
                (1, self.guarded(op(op(I, "%", 2), "==", C), &one(&[op(I, "+", 1)]), &one(&[I.into(), op(I, "+", 2)])))
            }
            6 => (1, self.accesses(&one(&[key(op(I, "*", 2)), key(scaled(I, 2, 1))]), &[])),
            7 => (1, self.accesses(&one(&[key(I)]), &one(&[key(op(I, "+", KEYS / 2))]))),
            8 => (1, self.accesses(&one(&[I.into(), op(op(op(N, "*", 2), "-", 1), "-", I)]), &one(&[op(N, "*", 2)]))),
            9 => (2, self.accesses(&[vec![op(I, "/", M), op(I, "%", width)]], &[])),
            10 => (2, self.serial(plain, &[vec![I.into(), K.into()], vec![I.into(), key(K)]])),
            11 => (
                2,
                self.accesses(
                    &[vec![C.into(), I.into()]],
                    &[vec![op(1, "-", C), op(I, "+", 1)], vec![S.into(), 0.into()]],
                ),
            ),
            _ => (2, self.guarded(op(S, "<", I), &[vec![I.into(), C.into()]], &[vec![S.into(), C.into()]])),
        }
    }

    /// Returns the rank of the array, and the steps of a loop over two axes.
    fn over_grid(&mut self) -> (usize, Vec<Step>) {
        let at = |row: usize, column: usize| vec![op(I, "+", row), op(J, "+", column)];
        let width = self.tape.pick(&[M.into(), S.into(), Int::from(4)]);
        let colour = op(op(op(I, self.tape.pick(&["+", "^"]), J), "%", 2), "==", C);
        match self.tape.below(5) {
            0 => (2, self.guarded(colour, &[at(1, 1)], &[at(0, 1), at(2, 1), at(1, 0), at(1, 2)])),
            1 => (1, self.accesses(&[vec![scaled(I, width, J)]], &[])),
            2 => (2, self.serial([J.into(), 20.into(), width], &[vec![I.into(), K.into()]])),
            3 => (1, self.serial([0.into(), S.into(), 1.into()], &[vec![scaled(scaled(I, M, J), S, K)]])),
            _ => (2, self.guarded(op(I, "<", J), &[at(0, 0), vec![J.into(), I.into()]], &[vec![I.into(), I.into()]])),
        }
    }

    fn inputs(&mut self) -> Inputs {
        let n = self.tape.pick(if self.is_grid { &[3, 4, 6, 2] } else { &[5, 9, 20, 37] });
        let m = self.tape.pick(&[4, 2, 3, 5]);
        let s = self.tape.pick(&[m, m + 1, m - 1, 1, n, 0]);
        let big = self.tape.pick(&[1, 1 << 63, 1 << 62, 1 << 32, 1 << 31, usize::MAX]);
        let factor = self.tape.pick(&[1, 3, 7, 11]);
        let mut keys: Vec<usize> =
            (0..KEYS).map(|k| if k < KEYS / 2 { k * factor % (KEYS / 2) } else { KEYS + k % 3 }).collect();
        for _ in 0..self.tape.below(3) {
            keys[self.tape.below(n) + self.tape.pick(&[0, 0, KEYS / 2])] = keys[self.tape.below(n)];
        }
        Inputs { values: [0, 0, 0, n, m, s, self.tape.below(2), big], keys }
    }
}

/// Returns a program, and several inputs to try it on.
pub fn program(choices: &[u32]) -> (Program, [Inputs; 3]) {
    let mut tape = Tape::new(choices);
    let is_grid = tape.one_in(4);
    let mut g = Generator { tape, is_grid, in_serial_loop: false };
    let inputs = [(); 3].map(|()| g.inputs());
    let start = (!is_grid).then(|| g.tape.pick(&[0, 0, 1]));
    let block_dim = g.tape.one_in(8).then(|| g.tape.pick(&[2, 4]));
    let takes_maxima = g.tape.one_in(3);
    let (rank, steps) = if is_grid { g.over_grid() } else { g.over_range() };
    (Program { start, block_dim, takes_maxima, rank, steps }, inputs)
}
