//! Lowers parallel loops and their blocks.
//!
//! A parallel loop becomes one statement of the IR, whose region is the body of one iteration. The region's parameters
//! are the iteration's indices and, if the loop has `#[block_dim]`, the numbers of its block and its thread. While the
//! body is lowered, [`ParallelState`] gathers the loop's shared arrays.

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::{Expr, For, Pattern};

use super::collective::Scratch;
use super::control::completed;
use super::iter::{Items, Iter};
use super::value::{Grid, Val};
use super::{Flow, Lowerer};
use crate::analysis::affine::Congruence;
use crate::{Buffer, Op, ParallelLoop, Pure, Scalar, SharedArena, SharedItem, Storage, Sums, Trust, Value};

/// A parallel loop that is being lowered.
pub(super) struct ParallelState {
    /// The position in [`Lowerer::targets`] of the first label inside the loop.
    pub first_target: usize,
    /// The first buffer that was created inside the loop. Earlier local buffers belong to *outer variables*.
    pub first_buffer: Buffer,
    pub blocks: Option<Blocks>,
}

/// The blocks of a loop that has `#[block_dim]`.
pub(super) struct Blocks {
    /// The number of threads in a whole block.
    pub dim: u64,
    /// The number of this block.
    pub block: Value,
    /// The number of this thread in its block.
    pub thread: Value,
    /// The loop's number of iterations, if its last block may be partial.
    pub count: Option<Value>,
    /// The loop's last index, if that index modulo `dim` is the thread's number. If the loop has several axes, the
    /// second field is the number of blocks along the last axis.
    counter: Option<(Value, Option<u64>)>,
    /// The shared arrays that have been declared so far.
    pub shared: Vec<(Rc<Grid>, SharedItem)>,
    pub scratch: Scratch,
}

impl Lowerer<'_> {
    /// Returns whether `buffer` belongs to an outer variable of the current parallel loop.
    pub(super) fn is_outer(&self, buffer: Buffer) -> bool {
        self.parallel.as_ref().is_some_and(|state| buffer < state.first_buffer)
            && self.b.buffer(buffer).storage == Storage::Local
    }

    /// Returns whether other iterations of the current parallel loop can reach `buffer`.
    pub(super) fn is_contended(&self, buffer: Buffer) -> bool {
        self.parallel.is_some() && (self.is_outer(buffer) || self.b.buffer(buffer).storage != Storage::Local)
    }

    /// Lowers a parallel `for` over `iter`.
    pub(super) fn parallel_loop(&mut self, each: &For, iter: &Iter) -> Flow<()> {
        let loc = self.b.loc;
        self.check_parallel_form(each, iter)?;
        let block_dim = each.block_dim.as_ref().map(|dim| self.block_dim(dim)).transpose()?;
        self.b.loc = loc;
        let grid = iter.extents(self).filter(|extents| !extents.is_empty()).map(<[Value]>::to_vec);
        let extents = grid.clone().unwrap_or(vec![iter.count]);
        let rank = extents.len();
        let known = extents.iter().map(|&extent| self.b.as_bits(extent)).collect::<Vec<_>>();
        let number = self.loops.len();
        let mut info = ParallelLoop {
            number,
            loc,
            extents: known,
            block_dim,
            whole_blocks: false,
            trust: match (each.independent, self.options.unchecked) {
                (true, _) => Trust::Independent,
                (_, true) => Trust::Unchecked,
                _ => Trust::Nothing,
            },
            sums: if self.options.exact_sums { Sums::Exact } else { Sums::Usual },
            shared: SharedArena::default(),
        };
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
        let first_target = self.targets.len();
        let first_buffer = self.b.next_buffer();
        self.parallel = Some(ParallelState { first_target, first_buffer, blocks });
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
        info.shared = SharedArena { items };
        let info = Arc::new(info);
        self.loops.push(info.clone());
        self.b.loc = loc;
        self.b.add_stmt(Op::Parallel(info), &[&[iter.count], &extents[..]].concat(), vec![region], &[]);
        Ok(())
    }

    /// Refuses a loop that cannot be parallel, and a `for _` that was probably meant to repeat the loops inside it.
    fn check_parallel_form(&self, each: &For, iter: &Iter) -> Flow<()> {
        let error = if !matches!(iter.items, Items::Range(..) | Items::Indices(_)) {
            let error =
                self.refuse("a kernel's outermost `for` is parallel, and must run over a range or an `ndrange`");
            error.help("loop over indices, or mark the loop `#[serial]` or `#[unroll]`")
        } else if matches!(each.pattern, Pattern::Any) && each.holds_for && each.block_dim.is_none() {
            let error = self
                .refuse("this `for _` is the kernel's outermost loop, so its repetitions would run at once and race");
            error.help(
                "mark it `#[repeat]` to repeat the parallel loops inside it, or `#[serial]` to run it on one thread",
            )
        } else {
            return Ok(());
        };
        Err(error.into())
    }

    /// Returns the argument of `#[block_dim]`, which must be a constant other than zero.
    fn block_dim(&mut self, dim: &Expr) -> Flow<u64> {
        let dim = self.scalar_of(dim)?;
        match self.known(dim, "`block_dim`")? {
            0 => Err(self.refuse("`block_dim` is 0, and a block needs at least one thread").into()),
            dim => Ok(dim),
        }
    }

    /// Returns whether `count` is certain to be a multiple of `dim`, even if a product in it wraps.
    fn is_multiple(&self, count: Value, dim: u64) -> bool {
        Congruence::of(&self.b, count).wrapping().is_multiple_of(dim)
    }

    /// Computes `a / b`, `a >> b` or `a % b` from the numbers of the block and the thread, if `a` is the loop's counter
    /// and `b` is a suitable constant. Otherwise it returns `None`.
    ///
    /// With `#[block_dim(64)]`, for example, `k / 64` is the block's number. Later passes can then see that it is the
    /// same for the whole block.
    pub(super) fn block_arithmetic(&mut self, op: Pure, a: Value, b: Value) -> Option<Value> {
        let &Blocks { dim, block, thread, counter, .. } = self.parallel.as_ref()?.blocks.as_ref()?;
        let (counter, row) = counter?;
        let ty = self.b.ty(a);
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
}
