//! Proves that a loop races, by finding two iterations that are certain to make conflicting accesses to one element.
//!
//! It evaluates the indices, and the conditions around them, for the first few iterations. In `x[i] += x[i - 1]`, it
//! finds that iteration 0 updates `x[1]` and that iteration 1 reads it. Anything that comes from memory, or that
//! depends on the arguments, gives no witness. The one exception is that loops and arrays are taken to be long enough.
//!
//! A right program must never be refused, and a program may well know that its loop is short: `a[3 * e + k]` is right
//! if `k` stays below 3. So along an axis whose extent is an argument, the two iterations must be neighbours, or
//! threads of one block. Such an axis need not be longer than a block either.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Between;
use super::model::congruent_constant;
use super::polynomial::{Atom, Polynomial};
use super::survey::Guard;
use super::symbols::{Context, Symbol, Symbols};
use crate::analysis::Interval;
use crate::{Const, Def, Mode, ParallelLoop, Pure, Scalar, Stmt, Value};

/// How many operations deep a value is evaluated.
const DEPTH: u32 = 16;
/// The most combinations of counters that are tried for one access, and for all the accesses of a loop.
const MAX_POINTS: usize = 300;
const MAX_ALL_POINTS: usize = 30_000;
/// How many values are tried for an index of the parallel loop, and for a serial loop's counter, if the count is
/// unknown.
const FIRST_INDICES: u64 = 4;
const FIRST_COUNTS: u64 = 2;
/// How many values are tried for an index whose extent is known.
const KNOWN_INDICES: u64 = 9;

/// One execution of an access.
struct Execution<'a> {
    access: &'a Stmt,
    /// The indices of its iteration.
    indices: SmallVec<[u64; 3]>,
    /// Its block, if that is certain.
    block: Option<u64>,
    /// Its segment and its serial loops' counters. Two threads that agree in these have no barrier between them.
    moment: (u32, SmallVec<[u64; 3]>),
}

/// A search for a witness in one loop.
pub(super) struct Search<'a> {
    context: Context<'a>,
    parallel: &'a Stmt,
    info: &'a ParallelLoop,
    symbols: Symbols,
    /// The atoms that are taken to be large: the extents of arrays, and what the loop's extents are made of.
    sizes: FxHashSet<Atom>,
    /// What the counters, and the values that have been evaluated, are in the iteration at hand.
    values: FxHashMap<Value, Option<Polynomial>>,
    points_left: usize,
}

impl<'a> Search<'a> {
    pub fn new(context: Context<'a>, parallel: &'a Stmt, info: &'a ParallelLoop) -> Self {
        let mut this = Self {
            context,
            parallel,
            info,
            symbols: Symbols::default(),
            sizes: FxHashSet::default(),
            values: FxHashMap::default(),
            points_left: MAX_ALL_POINTS,
        };
        for &extent in &parallel.args[1..] {
            let count = match context.module.def(extent) {
                Def::Pure(Pure::Select, args) => args[1],
                _ => extent,
            };
            let terms = this.evaluate(count, DEPTH).map_or(Vec::new(), |count| count.terms);
            this.sizes.extend(terms.into_iter().filter(|term| term.1 > 0).flat_map(|term| term.0));
        }
        this
    }

    /// Returns two of `accesses`, which are to one buffer, that are certain to race. The first changes the element.
    pub fn find(&mut self, accesses: &[&'a Stmt], between: Between) -> Option<[&'a Stmt; 2]> {
        let mut elements: FxHashMap<Vec<Polynomial>, Vec<Execution>> = FxHashMap::default();
        for &access in accesses {
            for (element, execution) in self.executions(access, between) {
                let earlier = elements.entry(element).or_default();
                if let Some(other) = earlier.iter().find(|other| self.race(other, &execution, between)) {
                    let pair = [other.access, access];
                    return Some(if Mode::of(&access.op).changes() { [pair[1], pair[0]] } else { pair });
                }
                earlier.push(execution);
            }
        }
        None
    }

    fn race(&self, first: &Execution, second: &Execution, between: Between) -> bool {
        let axes = first.indices.iter().zip(&second.indices).zip(&self.info.extents);
        let are_neighbours = axes.into_iter().all(|((a, b), extent)| extent.is_some() || a.abs_diff(*b) <= 1);
        let is_last_known = self.info.extents.last().is_some_and(Option::is_some);
        let can_meet = match (first.block, second.block) {
            _ if self.info.block_dim.is_none() => are_neighbours,
            (Some(a), Some(b)) if a == b => first.moment == second.moment,
            (Some(_), Some(_)) => between != Between::Threads && are_neighbours && is_last_known,
            _ => false,
        };
        can_meet
            && first.indices != second.indices
            && Mode::of(&first.access.op).conflicts_with(Mode::of(&second.access.op))
    }

    /// Returns the values to try for a counter that stays below `count`.
    fn candidates(&self, count: Value, unknown: u64, known: u64) -> Vec<u64> {
        let module = self.context.module;
        let most = match (module.as_bits(count), Interval::of_value(module, count, DEPTH / 2, &|_, _| Interval::ANY)) {
            (Some(count), _) => count.min(known),
            (None, Interval(0.., most)) => unknown.min(most.cast_unsigned()),
            (None, _) => unknown,
        };
        (0..most).collect()
    }

    /// Returns the counters that an access depends on, each with the values to try. The loop's indices come first.
    fn counters(&self, access: &Stmt, guards: &[Guard], between: Between) -> Option<Vec<(Value, Vec<u64>)>> {
        let survey = self.context.survey;
        let mut used = FxHashSet::from_iter(access.index().iter().flat_map(|&at| survey.sources(at)));
        for guard in guards {
            match *guard {
                Guard::Branch(value, _) | Guard::Counter(_, value) => used.extend(survey.sources(value)),
                Guard::Unknown => return None,
                Guard::Assumed(_) | Guard::Checked(_) | Guard::Entered => {}
            }
        }
        used.iter().all(|source| survey.counters.contains(source)).then_some(())?;
        let indices = self.parallel.regions[0].params.iter().zip(&self.parallel.args[1..]);
        let mut counters: Vec<_> =
            indices.map(|(&id, &count)| (id, self.candidates(count, FIRST_INDICES, KNOWN_INDICES))).collect();
        if let (Some(dim), [leading @ .., (_, tried)]) = (self.info.block_dim, &mut counters[..]) {
            // The first threads of a block are tried with its last, and with the first of the next block.
            let extent = self.info.extents[leading.len()].unwrap_or(if leading.is_empty() { dim } else { 0 });
            tried.extend((0..KNOWN_INDICES).chain([dim - 1, dim]).filter(|&at| at < extent));
            tried.sort_unstable();
            tried.dedup();
            leading.iter_mut().for_each(|(_, tried)| tried.truncate(if between == Between::Threads { 1 } else { 2 }));
        }
        for guard in guards {
            if let Guard::Counter(counter, count) = *guard {
                let most = if used.contains(&counter) { FIRST_INDICES } else { 1 };
                counters.push((counter, self.candidates(count, most.min(FIRST_COUNTS), most)));
            }
        }
        Some(counters)
    }

    /// Returns the executions of `access` in the first iterations that are certain, each with its element.
    fn executions(&mut self, access: &'a Stmt, between: Between) -> Vec<(Vec<Polynomial>, Execution<'a>)> {
        let position = self.context.survey.positions[&std::ptr::from_ref(access)];
        let guards = self.context.survey.guards(position);
        let Some(counters) = self.counters(access, &guards, between) else { return Vec::new() };
        let points = counters.iter().fold(1, |points: usize, (_, tried)| points.saturating_mul(tried.len()));
        let points = points.min(MAX_POINTS).min(self.points_left);
        self.points_left -= points;
        let rank = self.info.extents.len();
        let mut found = Vec::new();
        for mut rest in 0..points {
            let mut point = SmallVec::<[u64; 3]>::new();
            for (_, tried) in &counters {
                point.push(tried[rest % tried.len()]);
                rest /= tried.len();
            }
            let constant = |at: u64| Some(Polynomial::from(i128::from(at)));
            self.values = counters.iter().zip(&point).map(|(counter, &at)| (counter.0, constant(at))).collect();
            let ids = self.block_and_thread(&point[..rank]);
            let params = &self.parallel.regions[0].params[rank..];
            self.values.extend(params.iter().zip(ids.into_iter().flatten()).map(|(&id, at)| (id, constant(at))));
            if guards.iter().all(|&guard| self.holds(guard))
                && let Some(element) = access.index().iter().map(|&at| self.evaluate(at, DEPTH)).collect()
            {
                let moment = (position.segment, point[rank..].into());
                let block = ids.map(|[block, _]| block);
                found.push((element, Execution { access, indices: point[..rank].into(), block, moment }));
            }
        }
        found
    }

    /// Returns the block and the thread of an iteration, if the loop has blocks and those are certain.
    fn block_and_thread(&self, indices: &[u64]) -> Option<[u64; 2]> {
        let dim = self.info.block_dim?;
        let mut position = 0u64;
        for (&at, &extent) in indices.iter().zip(&self.info.extents) {
            position = if position == 0 { at } else { position.checked_mul(extent?)?.checked_add(at)? };
        }
        Some([position / dim, position % dim])
    }

    fn holds(&mut self, guard: Guard) -> bool {
        match guard {
            Guard::Branch(condition, truth) => self.decide(condition, DEPTH) == Some(truth),
            Guard::Counter(_, count) if self.context.survey.sources(count).is_empty() => true,
            // A part of a large size is large too.
            Guard::Counter(_, count)
                if let Some((whole, parts)) = self.context.module.operands(Pure::Div, count)
                    && self.context.module.as_const(parts).is_some()
                    && self
                        .evaluate(whole, DEPTH)
                        .is_some_and(|own| own.terms.iter().map(|term| term.1).min() > Some(0)) =>
            {
                true
            }
            Guard::Counter(counter, count) => self.compare(Pure::Lt, counter, count, DEPTH) == Some(true),
            _ => true,
        }
    }

    fn decide(&mut self, condition: Value, depth: u32) -> Option<bool> {
        self.evaluate(condition, depth)?.as_constant().map(|bits| bits != 0)
    }

    /// Returns whether a polynomial is a constant that is not negative, or grows with the sizes.
    fn is_natural(&self, polynomial: &Polynomial) -> bool {
        let module = self.context.module;
        let is_size = |atom: Atom| {
            let is_shape = |input| module.buffers().any(|(_, data)| data.shape_params().any(|own| own == input));
            self.sizes.contains(&atom) || module.as_input(self.symbols.value(atom)).is_some_and(is_shape)
        };
        match polynomial.as_constant() {
            Some(constant) => constant >= 0,
            None => {
                polynomial.constant.unsigned_abs() <= (2 * FIRST_INDICES).into()
                    && polynomial.terms.iter().all(|term| term.1 > 0)
                    && polynomial.atoms().all(is_size)
            }
        }
    }

    /// Returns the result of comparing two integers, if it is the same for all sizes that are large enough.
    fn compare(&mut self, op: Pure, a: Value, b: Value, depth: u32) -> Option<bool> {
        let first = self.evaluate(a, depth)?;
        let second = self.evaluate(b, depth)?;
        let difference = second.minus(&first).filter(|_| self.is_natural(&first) && self.is_natural(&second))?;
        let sign = match difference.as_constant() {
            Some(constant) => constant.signum(),
            None if self.is_natural(&difference) => 1,
            None => self.is_natural(&difference.negated()).then_some(-1)?,
        };
        Some(match op {
            Pure::Eq => sign == 0,
            Pure::Ne => sign != 0,
            Pure::Lt => sign > 0,
            _ => sign >= 0,
        })
    }

    /// Returns a polynomial in invariant atoms that is congruent to `value`.
    fn evaluate(&mut self, value: Value, depth: u32) -> Option<Polynomial> {
        let Context { module, numbering, survey } = self.context;
        let ty = module.ty(value);
        let number =
            |constant: Const| if ty == Scalar::Bool { constant.as_int() } else { congruent_constant(constant) };
        if let Some(constant) = module.as_const(value) {
            return (!ty.is_float()).then(|| number(constant).into());
        }
        if let Some(known) = self.values.get(&value) {
            return known.clone();
        }
        let found = match (module.def(value), survey.choice(module, value)) {
            _ if depth == 0 || ty.is_float() => None,
            (_, Some([condition, first, second])) => {
                let truth = self.decide(condition, depth - 1);
                truth.and_then(|truth| self.evaluate(if truth { first } else { second }, depth - 1))
            }
            (Def::Pure(op, args), _) => {
                let operands: Option<SmallVec<[Const; 3]>> = (args.iter())
                    .map(|&arg| Some(Const::int(module.ty(arg), self.evaluate(arg, depth - 1)?.as_constant()?)))
                    .collect();
                operands.map(|all| number(op.eval(&all)).into()).or_else(|| self.symbolic(*op, args, depth - 1))
            }
            _ => None,
        };
        let is_invariant = survey.sources(value).is_empty() && ty.is_int();
        let atom = || is_invariant.then(|| self.symbols.atom(self.context, Symbol::Value(numbering.of(value))).into());
        let found = found.or_else(atom);
        self.values.insert(value, found.clone());
        found
    }

    /// Does the work of [`Search::evaluate`] for an operation whose operands are not all constants.
    fn symbolic(&mut self, op: Pure, args: &[Value], depth: u32) -> Option<Polynomial> {
        let a = args[0];
        let b = args[args.len() - 1];
        let ty = self.context.module.ty(a);
        match op {
            Pure::Add => self.evaluate(a, depth)?.plus(&self.evaluate(b, depth)?),
            Pure::Sub => self.evaluate(a, depth)?.minus(&self.evaluate(b, depth)?),
            Pure::Mul => self.evaluate(a, depth)?.times(&self.evaluate(b, depth)?),
            Pure::Cast(to) if ty.is_int() && to.is_int() => {
                self.evaluate(a, depth).filter(|own| ty.bits() >= to.bits() || self.is_natural(own))
            }
            Pure::Eq | Pure::Ne | Pure::Lt | Pure::Le if ty.is_int() => {
                self.compare(op, a, b, depth).map(|truth| i128::from(truth).into())
            }
            Pure::Min | Pure::Max => {
                let is_less = self.compare(Pure::Lt, a, b, depth)?;
                self.evaluate(if is_less == (op == Pure::Min) { a } else { b }, depth)
            }
            _ => None,
        }
    }
}
