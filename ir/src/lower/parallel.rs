//! Lowers parallel loops and their blocks.
//!
//! A parallel loop becomes one statement of the IR, whose region is the body of one iteration. The region's parameters
//! are the iteration's indices and, if the loop has `#[block_dim]`, the numbers of its block and its thread. While the
//! body is lowered, [`ParallelState`] gathers the loop's shared arrays.

use std::rc::Rc;
use std::sync::Arc;

use quadrille_syntax::Expr;

use super::collective::Scratch;
use super::value::Grid;
use super::{Flow, Lowerer};
use crate::analysis::affine::Congruence;
use crate::{Buffer, Op, ParallelLoop, Pure, Scalar, SharedArena, SharedItem, Storage, Sums, Trust, Value};

/// A parallel loop that is being lowered.
#[derive(Clone)]
pub(super) struct ParallelState {
    /// The position in [`Lowerer::targets`] of the first label inside the loop.
    pub first_target: usize,
    /// The first buffer that was created inside the loop. Earlier local buffers belong to *outer variables*.
    pub first_buffer: Buffer,
    pub blocks: Option<Blocks>,
}

/// The blocks of a loop that has `#[block_dim]`.
#[derive(Clone)]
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
        self.parallel.as_ref().is_some_and(|state| self.cells.origin(buffer) < state.first_buffer)
            && self.b.buffer(buffer).storage == Storage::Local
    }

    /// Returns whether other iterations of the current parallel loop can reach `buffer`.
    pub(super) fn is_contended(&self, buffer: Buffer) -> bool {
        self.parallel.is_some() && (self.is_outer(buffer) || self.b.buffer(buffer).storage != Storage::Local)
    }

    /// Emits a parallel loop that runs `body` for each index below `extents`, of which there are `count`.
    pub(super) fn parallel_loop(
        &mut self,
        count: Value,
        extents: &[Value],
        block_dim: Option<u64>,
        is_independent: bool,
        mut body: impl FnMut(&mut Self, &[Value]) -> Flow<()>,
    ) -> Flow<()> {
        let loc = self.b.loc;
        let rank = extents.len();
        let known = extents.iter().map(|&extent| self.b.as_bits(extent)).collect::<Vec<_>>();
        let number = self.loops.len();
        let mut info = ParallelLoop {
            number,
            loc,
            extents: known,
            block_dim,
            whole_blocks: false,
            trust: match (is_independent, self.options.unchecked) {
                (true, _) => Trust::Independent,
                (_, true) => Trust::Unchecked,
                _ => Trust::Nothing,
            },
            sums: if self.options.exact_sums { Sums::Exact } else { Sums::Usual },
            own_rows: Vec::new(),
            is_fusable: false,
            fused: Vec::new(),
            shared: SharedArena::default(),
        };
        info.whole_blocks = info.uniform_axes().is_some() || block_dim.is_some_and(|dim| self.is_multiple(count, dim));

        let blocks = |params: &[Value], dim: u64| {
            let row = info.extents[rank - 1]
                .filter(|&extent| extent > 0 && extent.is_multiple_of(dim))
                .map(|extent| extent / dim);
            let counter = (rank == 1 || row.is_some()).then_some((params[rank - 1], row.filter(|_| rank > 1)));
            Blocks {
                dim,
                block: params[rank],
                thread: params[rank + 1],
                count: (!info.whole_blocks).then_some(count),
                counter,
                shared: Vec::new(),
                scratch: Scratch::default(),
            }
        };
        let types = vec![Scalar::U64; rank + 2 * usize::from(block_dim.is_some())];
        let region = self.loop_region(&types, |this, params| {
            let first_target = this.targets.len();
            let first_buffer = this.b.next_buffer();
            let blocks = block_dim.map(|dim| blocks(params, dim));
            this.parallel = Some(ParallelState { first_target, first_buffer, blocks });
            body(this, &params[..rank])
        })?;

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
        self.b.add_stmt(Op::Parallel(info), &[&[count], extents].concat(), vec![region], &[]);
        Ok(())
    }

    /// Returns the argument of `#[block_dim]`, which must be a constant other than zero.
    pub(super) fn block_dim(&mut self, dim: &Expr) -> Flow<u64> {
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
