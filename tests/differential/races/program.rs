//! A small language of loops over one array, with an evaluator that says whether a run races and what it may leave.
//!
//! The evaluator shares nothing with the compiler, so it judges the proofs, the run-time check and the checking device.

use std::collections::BTreeMap;

use quadrille_ir::Mode;

/// The most elements along an axis of the array. A run with a greater index is not made.
const MAX_EXTENT: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// The indices of the parallel loop.
    I,
    J,
    /// The counter of the serial loop.
    K,
    /// The arguments. `N` and `M` are extents, `S` is a stride, `C` is 0 or 1, and `Big` can make a product wrap.
    N,
    M,
    S,
    C,
    Big,
}

#[derive(Clone, Debug)]
pub enum Int {
    Number(usize),
    Name(Name),
    /// An operator or a method, as Rust spells it.
    Binary(Box<Int>, &'static str, Box<Int>),
    /// `keys[index]`
    Key(Box<Int>),
    /// A sum or a product that is computed in `u32`, or else in `i32`.
    Narrow(Box<Int>, &'static str, Box<Int>, bool),
}

pub type Index = Vec<Int>;

#[derive(Clone, Debug)]
pub enum Step {
    Read(Index),
    AtomicRead(Index),
    Store(Index),
    /// An update, in the spelling that has this number.
    Update(Index, usize),
    /// A change that is no update.
    Modify(Index),
    /// Runs the steps if the comparison holds, or else if it does not.
    If(Int, bool, Vec<Step>),
    /// Leaves the iteration if the comparison holds.
    Skip(Int),
    /// Runs the steps for each `K` from a start to an end, by a step. It is a `while` if the flag is set.
    Serial([Int; 3], bool, Vec<Step>),
}

#[derive(Clone, Debug)]
pub struct Program {
    /// `I` runs from this to `N`, unless the loop is a grid of `N` by `M`.
    pub start: Option<usize>,
    pub block_dim: Option<usize>,
    /// Whether the updates are maxima, rather than sums.
    pub takes_maxima: bool,
    pub rank: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Inputs {
    /// The value of each [`Name`].
    pub values: [usize; 8],
    pub keys: Vec<usize>,
}

/// What a run does.
#[derive(Default)]
pub struct Run {
    /// What the array's elements hold at the end, for those that were accessed.
    pub elements: BTreeMap<[usize; 2], usize>,
    /// What each iteration leaves in `out`.
    pub out: Vec<usize>,
    /// Each access to each element: its iteration, its mode, and what the element held after it.
    accesses: BTreeMap<[usize; 2], Vec<(usize, Mode, usize)>>,
}

pub fn initial([row, column]: [usize; 2]) -> usize {
    (row * 7 + column * 3) % 10
}

struct Iteration<'a> {
    program: &'a Program,
    inputs: Inputs,
    number: usize,
    seen: usize,
    run: &'a mut Run,
}

impl Iteration<'_> {
    /// Returns `None` where Rust would panic.
    fn value(&self, int: &Int) -> Option<usize> {
        let (a, op, b) = match int {
            Int::Number(number) => return Some(*number),
            Int::Name(name) => return Some(self.inputs.values[*name as usize]),
            Int::Key(at) => return self.inputs.keys.get(self.value(at)?).copied(),
            Int::Binary(a, op, b) | Int::Narrow(a, op, b, _) => (self.value(a)?, *op, self.value(b)?),
        };
        match (op, int) {
            ("wrapping_add", Int::Narrow(..)) => {
                u32::try_from((a as i32).wrapping_add(b as i32)).ok().map(|x| x as usize)
            }
            (_, Int::Narrow(..)) => u32::try_from((a as i32).wrapping_mul(b as i32)).ok().map(|x| x as usize),
            ("+", _) => a.checked_add(b),
            ("-", _) => a.checked_sub(b),
            ("*", _) => a.checked_mul(b),
            ("/", _) => a.checked_div(b),
            ("%", _) => a.checked_rem(b),
            ("^", _) => Some(a ^ b),
            ("&", _) => Some(a & b),
            ("==", _) => Some((a == b).into()),
            ("<", _) => Some((a < b).into()),
            ("min", _) => Some(a.min(b)),
            ("max", _) => Some(a.max(b)),
            ("wrapping_add", _) => Some(a.wrapping_add(b)),
            ("wrapping_sub", _) => Some(a.wrapping_sub(b)),
            ("wrapping_mul", _) => Some(a.wrapping_mul(b)),
            _ => unreachable!("{op}"),
        }
    }

    fn access(&mut self, index: &Index, mode: Mode, change: impl Fn(usize) -> usize) -> Option<usize> {
        let mut at = [0; 2];
        for (axis, int) in index.iter().enumerate() {
            at[axis] = self.value(int).filter(|&at| at < MAX_EXTENT)?;
        }
        let element = self.run.elements.entry(at).or_insert(initial(at));
        let old = std::mem::replace(element, change(*element));
        self.run.accesses.entry(at).or_default().push((self.number, mode, *element));
        Some(old)
    }

    /// Runs `steps`, and returns whether the iteration goes on.
    fn steps(&mut self, steps: &[Step]) -> Option<bool> {
        let own = self.number % 13 + 1;
        let takes_maxima = self.program.takes_maxima;
        for step in steps {
            let seen = self.seen;
            match step {
                Step::Read(index) => self.seen = seen.rotate_left(7) ^ self.access(index, Mode::Read, |old| old)?,
                Step::AtomicRead(index) => _ = self.access(index, Mode::AtomicRead, |old| old)?,
                Step::Store(index) => _ = self.access(index, Mode::Write, |_| seen % 1000)?,
                Step::Update(index, _) => {
                    self.access(index, Mode::Update, |old| if takes_maxima { old.max(own) } else { old + own })?;
                }
                Step::Modify(index) => {
                    self.access(index, Mode::Read, |old| old)?;
                    self.access(index, Mode::Write, |old| (old ^ 5) / 2 + own)?;
                }
                Step::If(condition, truth, steps) => {
                    if (self.value(condition)? == 1) == *truth && !self.steps(steps)? {
                        return Some(false);
                    }
                }
                Step::Skip(condition) if self.value(condition)? == 1 => return Some(false),
                Step::Skip(_) => {}
                Step::Serial([start, end, step], _, steps) => {
                    let step = self.value(step).filter(|step| (1..MAX_EXTENT).contains(step))?;
                    for k in (self.value(start)?..self.value(end).filter(|&end| end < MAX_EXTENT)?).step_by(step) {
                        self.inputs.values[Name::K as usize] = k;
                        if !self.steps(steps)? {
                            return Some(false);
                        }
                    }
                }
            }
        }
        Some(true)
    }
}

impl Program {
    /// Runs the iterations in order, and returns `None` if that would panic.
    pub fn run(&self, inputs: &Inputs) -> Option<Run> {
        let [n, m] = [Name::N, Name::M].map(|name| inputs.values[name as usize]);
        let indices: Vec<[usize; 2]> = match self.start {
            Some(start) => (start..n).map(|i| [i, 0]).collect(),
            None => (0..n * m).map(|k| [k / m, k % m]).collect(),
        };
        let mut run = Run::default();
        for (number, index) in indices.into_iter().enumerate() {
            let mut iteration =
                Iteration { program: self, inputs: inputs.clone(), number, seen: number, run: &mut run };
            iteration.inputs.values[..2].copy_from_slice(&index);
            iteration.steps(&self.steps)?;
            let seen = iteration.seen;
            run.out.push(seen);
        }
        Some(run)
    }
}

impl Run {
    /// Returns whether two groups of `size` iterations make conflicting accesses.
    pub fn races(&self, size: usize) -> bool {
        let conflict = |a: Mode, b: Mode| match (a, b) {
            (Mode::Write, other) | (other, Mode::Write) => other != Mode::Write,
            _ => [a, b].contains(&Mode::Read) && [a, b].contains(&Mode::Update),
        };
        let mut all = self.accesses.values();
        all.any(|own| own.iter().any(|a| own.iter().any(|b| a.0 / size != b.0 / size && conflict(a.1, b.1))))
    }

    /// Returns whether a run that does not race may leave `value` at an index. Any iteration's last store may win.
    pub fn may_leave(&self, at: [usize; 2], value: usize) -> bool {
        let Some(accesses) = self.accesses.get(&at) else { return value == initial(at) };
        let mut lasts = accesses.chunk_by(|a, b| a.0 == b.0).map(|own| own[own.len() - 1]);
        let only_stores = accesses.iter().all(|access| access.1 == Mode::Write);
        value == self.elements[&at] || (only_stores && lasts.any(|access| access.2 == value))
    }
}
