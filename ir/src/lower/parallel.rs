//! Parallel loops: their blocks, and the rules for variables from outside them.

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::{Expr, ExprKind, For, Pattern};
use rustc_hash::FxHashMap;

use super::collective::Scratch;
use super::control::completed;
use super::iter::{Items, Iter};
use super::value::{Grid, Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Buffer, Loc, Op, ParallelLoop, Pure, Rmw, Scalar, SharedArena, SharedItem, Storage, Value};

/// The offset that is used, or `None` for any, and the reduction, or `None` for a read.
type Use = (Option<u64>, Option<Rmw>);

/// A parallel loop that is being lowered.
pub(super) struct ParallelState {
    /// Targets before this one are outside the loop.
    pub first_target: usize,
    /// Local buffers before this one are outside the loop.
    first_buffer: Buffer,
    /// Where each outer variable is first used in each way.
    outer_uses: FxHashMap<Buffer, FxHashMap<Use, Loc>>,
    pub blocks: Option<Blocks>,
}

/// The blocks of a loop that has `#[block_dim]`.
pub(super) struct Blocks {
    pub dim: u64,
    pub block: Value,
    pub thread: Value,
    /// The loop's iterations, if its last block may be partial.
    pub count: Option<Value>,
    /// The last index, if it counts through whole blocks, and how many of those unless it is the
    /// only index.
    counter: Option<(Value, Option<u64>)>,
    pub shared: Vec<(Rc<Grid>, SharedItem)>,
    pub scratch: Scratch,
}

impl Lowerer<'_> {
    pub(super) fn parallel_loop(&mut self, each: &For, iter: &Iter) -> Flow<()> {
        let loc = self.b.loc;
        self.check_parallel_form(each, iter)?;
        let block_dim = each.block_dim.as_ref().map(|dim| self.block_dim(dim)).transpose()?;
        self.b.loc = loc;
        let grid = iter.extents(self).filter(|extents| !extents.is_empty()).map(<[Value]>::to_vec);
        let extents = grid.clone().unwrap_or(vec![iter.count]);
        let (rank, known) = (extents.len(), extents.iter().map(|&extent| self.b.as_bits(extent)).collect::<Vec<_>>());
        let mut info =
            ParallelLoop { loc, extents: known, block_dim, whole_blocks: false, shared: SharedArena::default() };
        info.whole_blocks =
            info.uniform_axes().is_some() || block_dim.is_some_and(|dim| self.is_multiple(iter.count, dim));

        let params = self.b.open(&vec![Scalar::U64; rank + 2 * usize::from(block_dim.is_some())]);
        let blocks = block_dim.map(|dim| {
            let row = info.extents[rank - 1]
                .filter(|&extent| extent > 0 && extent.is_multiple_of(dim))
                .map(|extent| extent / dim);
            let counter = (rank == 1 || row.is_some()).then_some((params[rank - 1], row.filter(|_| rank > 1)));
            Blocks {
                dim,
                block: params[rank],
                thread: params[rank + 1],
                count: (!info.whole_blocks).then_some(iter.count),
                counter,
                shared: Vec::new(),
                scratch: Scratch::default(),
            }
        });
        let (first_target, first_buffer) = (self.targets.len(), self.b.next_buffer());
        self.parallel = Some(ParallelState { first_target, first_buffer, outer_uses: FxHashMap::default(), blocks });
        completed(match grid {
            Some(_) => self.run_body(each, Val::array(params[..rank].iter().map(|&index| index.into()))),
            None => self.iteration(each, iter, params[0]),
        })?;
        let region = self.b.close(&[]);

        let shared = self.parallel.take().and_then(|state| state.blocks).map_or(Vec::new(), |blocks| blocks.shared);
        let mut named = |(grid, item): (Rc<Grid>, SharedItem)| {
            let name = if item.name.is_empty() { grid.name().to_owned() } else { item.name };
            item.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).name.clone_from(&name));
            SharedItem { name, ..item }
        };
        let items = shared.into_iter().map(&mut named).collect();
        info.shared = SharedArena::pack(&mut self.b, items);
        let info = Arc::new(info);
        self.loops.push(info.clone());
        self.b.loc = loc;
        self.b.add_stmt(Op::Parallel(info), &[&[iter.count], &extents[..]].concat(), vec![region], &[]);
        Ok(())
    }

    fn check_parallel_form(&self, each: &For, iter: &Iter) -> Flow<()> {
        let error = if !matches!(iter.items, Items::Range(..) | Items::Indices(_)) {
            let error =
                self.refuse("a kernel's outermost `for` is parallel, and must run over a range or an `ndrange`");
            error.help("loop over indices, or mark the loop `#[serial]` or `#[unroll]`")
        } else if matches!(each.pattern, Pattern::Any) && each.holds_for && each.block_dim.is_none() {
            let error = self
                .refuse("this `for _` is the kernel's outermost loop, so its repetitions would run at once and race");
            error.help("repeat parallel loops with `#[unroll]` or a `while` around the launch, or use `#[serial]`")
        } else {
            return Ok(());
        };
        Err(error.into())
    }

    fn block_dim(&mut self, dim: &Expr) -> Flow<u64> {
        let dim = self.scalar_of(dim)?;
        match self.known(dim, "`block_dim`")? {
            0 => Err(self.refuse("`block_dim` is 0, and a block needs at least one thread").into()),
            dim => Ok(dim),
        }
    }

    /// Whether `count` is certain to be a multiple of `dim`, even if a product in it wraps.
    fn is_multiple(&self, count: Value, dim: u64) -> bool {
        let factor =
            self.b.operands(Pure::Mul, count).filter(|_| dim.is_power_of_two()).map_or(count, |(_, factor)| factor);
        self.b.as_bits(factor).is_some_and(|factor| factor.is_multiple_of(dim))
    }

    /// `k / n`, `k >> s` or `k % n` of a loop's counter, from the block and the thread. That shows
    /// the quotient to be uniform.
    pub(super) fn block_arithmetic(&mut self, op: Pure, a: Value, b: Value) -> Option<Value> {
        let &Blocks { dim, block, thread, counter, .. } = self.parallel.as_ref()?.blocks.as_ref()?;
        let ((counter, row), ty) = (counter?, self.b.ty(a));
        let constant = self.b.as_const(b).filter(|_| *self.widened.get(&a).unwrap_or(&a) == counter)?;
        let divisor = match op {
            Pure::Div | Pure::Rem => u64::try_from(constant.as_int()).ok()?,
            Pure::Shr => 1 << (constant.bits() % u64::from(ty.bits())),
            _ => return None,
        };
        let wide = match op {
            Pure::Rem => (divisor == dim).then_some(thread)?,
            _ if divisor > 0 && divisor.is_multiple_of(dim) => {
                let block = row.map_or(block, |row| self.b.with(Pure::Rem, block, row));
                self.b.with(Pure::Div, block, divisor / dim)
            }
            _ => return None,
        };
        let result = self.b.cast(wide, ty);
        if result != wide && self.b.as_const(result).is_none() {
            self.widened.insert(result, wide);
        }
        Some(result)
    }

    fn is_outer(&self, buffer: Buffer) -> bool {
        self.parallel.as_ref().is_some_and(|state| buffer < state.first_buffer)
            && self.b.buffer(buffer).storage == Storage::Local
    }

    /// Whether other iterations can reach a buffer.
    pub(super) fn is_contended(&self, buffer: Buffer) -> bool {
        self.parallel.is_some() && (self.is_outer(buffer) || self.b.buffer(buffer).storage != Storage::Local)
    }

    pub(super) fn forbid_outer_write(&self, buffer: Buffer) -> Flow<()> {
        if !self.is_outer(buffer) {
            return Ok(());
        }
        let name = &self.b.buffer(buffer).name;
        let error =
            self.refuse(format!("`{name}` is from outside this parallel loop, so it can change only as a reduction"));
        let forms = format!("`{name} += x`, `-=`, `|=`, `&=`, `^=`, `{name} = {name}.min(x)` or `.max(x)`");
        Err(error.help(format!("write {forms}, or declare it inside the loop")).into())
    }

    /// Records a read of a buffer, or with `reduction` an update, and refuses two that clash.
    pub(super) fn note_access(&mut self, buffer: Buffer, index: &[Value], reduction: Option<Rmw>) -> Flow<()> {
        if !self.is_outer(buffer) {
            return Ok(());
        }
        let (part, loc) = (self.b.fixed_offset(buffer, index), self.b.loc);
        let Some(state) = &mut self.parallel else { return Ok(()) };
        let uses = state.outer_uses.entry(buffer).or_default();
        if uses.contains_key(&(part, reduction)) {
            return Ok(());
        }
        let overlaps = |other: Option<u64>| part.is_none() || other.is_none() || part == other;
        let clashes = uses.iter().filter(|((other, kind), _)| overlaps(*other) && *kind != reduction);
        let Some((&(_, kind), &earlier)) = clashes.min_by_key(|(_, loc)| loc.line) else {
            uses.insert((part, reduction), loc);
            return Ok(());
        };
        let name = &self.b.buffer(buffer).name;
        let error = match kind.and(reduction) {
            Some(_) => self
                .refuse(format!("`{name}` is reduced in two different ways in one parallel loop"))
                .help("use a variable for each"),
            None => self
                .refuse(format!("`{name}` is reduced in this parallel loop, so it cannot also be read there"))
                .help("read it after the loop"),
        };
        Err(error.note(format!("its other use is at {}", self.b.location(earlier))).into())
    }

    /// Lowers `target = source` if it may be `s = s.min(x)` or `s = s.max(x)` on an outer variable.
    pub(super) fn reduce_extreme(&mut self, target: &Expr, source: &Expr) -> Flow<bool> {
        let ExprKind::Call(call) = &source.kind else { return Ok(false) };
        let builtin = matches!(self.current_unit().slots[call.callee.0 as usize], Fact::Method(..));
        let (op, receiver, operand) = match (call.name.as_str(), &call.args[..]) {
            ("min", [receiver, operand]) if builtin && self.parallel.is_some() => (Rmw::Min, receiver, operand),
            ("max", [receiver, operand]) if builtin && self.parallel.is_some() => (Rmw::Max, receiver, operand),
            _ => return Ok(false),
        };
        let receiver = self.place(receiver)?.auto_deref();
        let outer = match &receiver {
            Place::Memory(memory) if !memory.frozen && memory.buffers.iter().any(|&buffer| self.is_outer(buffer)) => {
                Some(memory)
            }
            _ => None,
        };
        // Nothing in the loop can change an outer variable, so reading it late makes no difference.
        let early = outer.is_none().then(|| self.read(&receiver)).transpose()?;
        let operand = self.scalar_of(operand)?;
        let place = self.place(target)?;
        match (outer, &place) {
            (Some(memory), Place::Memory(written)) if memory == written => {
                let buffer = self.cell(memory, operand)?;
                self.note_access(buffer, &memory.index, Some(op))?;
                self.b.effect(Op::Update(buffer, op), &[&[operand], &memory.index[..]].concat());
            }
            _ => {
                let old = early.map_or_else(|| self.read(&receiver), Ok)?;
                let old = self.scalar(old)?;
                let new = self.b.combine(op, old, operand);
                self.write(&place, &new.into())?;
            }
        }
        Ok(true)
    }
}
