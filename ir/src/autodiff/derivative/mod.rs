//! Assembles the kernels of each piece: one that runs it, and the *passes* that compute its derivative.
//!
//! Most derivatives are one pass. A loop that gathers minima or products has further passes, as `extremes.rs` explains.
//! An adjoint whose log has no bound that the host knows gets a pass that measures the log.
//!
//! A pass takes the launch parameters of its piece, followed by those of its [`Extra`]s.

mod adjoint;
mod finish;
mod piece;
mod winners;

use std::sync::Arc;

use self::piece::PieceBuilder;
use super::Direction;
use super::activity::Flows;
use super::formula::Formula;
use super::split::{Split, array_of};
use crate::lower::Lowered;
use crate::{ArrayLayout, Buffer, CompileError, LaunchParam, Region, Scalar};

/// The kernels of one piece.
pub struct PieceKernels {
    /// The kernel that runs the piece.
    pub primal: Arc<Lowered>,
    /// Whether that kernel runs a parallel loop in order, as the derivative does.
    pub is_in_order: bool,
    /// Whether running it again on the same arrays gives the same results, but for rounding, and prints nothing.
    pub is_repeatable: bool,
    /// The derivative, unless the piece writes nothing that is active.
    pub derivative: Option<Derivative>,
}

/// The derivative of one piece.
pub struct Derivative {
    /// The kernels to launch, in order.
    pub passes: Vec<Pass>,
    /// What their further launch parameters stand for, in order.
    pub extras: Vec<Extra>,
    /// The arrays whose values from before the piece are read by any pass.
    pub needs: Vec<usize>,
    /// The log that the runtime has to provide.
    pub log: Option<LogShape>,
}

/// One kernel of a derivative.
pub struct Pass {
    /// Its code.
    pub kernel: Arc<Lowered>,
    /// The arrays that it scribbles on. The piece's later passes and earlier adjoints need them as they were.
    pub spoils: Vec<usize>,
    /// Whether it leaves the most entries of any iteration in [`Extra::Sizes`], and then the number of iterations.
    pub measures: bool,
    /// Whether it uses the log, and so runs once for each batch.
    pub logs: bool,
    /// Whether it also does the work of the piece's own kernel.
    pub is_primal: bool,
}

/// Something that a pass takes besides the arguments of its piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    /// The address and the shape of the twin of this array.
    Twin(usize),
    /// The same for a spare array like this one, which starts as zeros.
    Spare(usize),
    /// The address and the length of the `f64`s that are the twins of all the active scalars.
    Scalars,
    /// The position among those of the twin of this launch parameter.
    Position(LaunchParam),
    /// The log's address, its rows, the entries of a row, the number of the batch, and the number of batches.
    Log,
    /// The address and the length of two `u64`s.
    Sizes,
}

/// What the runtime needs to make room for a log.
///
/// The log has a row for each iteration of a *batch*. Batch `k` of `n` has every `n`th group of iterations from group `k`.
pub struct LogShape {
    /// The size of an entry.
    pub entry_bytes: u64,
    /// How the entries lie in memory.
    pub layout: ArrayLayout,
    /// The iterations of a group.
    pub group: u64,
    /// A bound on the entries of an iteration, and the number of iterations, if the host can compute those.
    pub sizes: Option<[Formula; 2]>,
}

impl Split {
    fn float_buffers(&self, is_active: &[bool]) -> Vec<Buffer> {
        let module = &self.kernel.module;
        let floats = module.buffers().filter(|(_, data)| data.ty.is_float()).map(|(buffer, _)| buffer);
        floats.filter(|&buffer| array_of(module, &self.arrays, buffer).is_some_and(|array| is_active[array])).collect()
    }

    /// Marks each array that comes to depend on the active arrays, or on the active `scalars`. Returns whether the
    /// values that the device hands back to the host do.
    pub fn spread(&self, is_active: &mut [bool], scalars: &[(LaunchParam, Scalar)]) -> bool {
        let mut builder = PieceBuilder::new(self, Direction::Reverse);
        let bodies: Vec<Region> = self.pieces.iter().map(|piece| builder.with_scalars(&piece.body, scalars)).collect();
        let module = &builder.code.module;
        let flows = Flows::new(module, &bodies, 0);
        let words = self.kernel.changes.as_ref().map(|changes| changes.words);
        loop {
            let mut changed = false;
            let mut hands_back = false;
            for buffer in flows.varied_buffers(self.float_buffers(is_active).into_iter().chain(builder.scalars)) {
                hands_back |= words.is_some() && module.buffer(buffer).base() == words;
                if let Some(array) =
                    array_of(module, &self.arrays, buffer).filter(|_| module.buffer(buffer).ty.is_float())
                {
                    changed |= !std::mem::replace(&mut is_active[array], true);
                }
            }
            if !changed {
                return hands_back;
            }
        }
    }

    /// Makes the kernels of each piece. `is_active` must be as [`Split::spread`] has left it.
    ///
    /// # Errors
    /// If a derivative is refused.
    pub fn differentiate(
        &self,
        is_active: &[bool],
        scalars: &[(LaunchParam, Scalar)],
        direction: Direction,
    ) -> Result<Vec<PieceKernels>, CompileError> {
        if !self.kernel.body.stmts.is_empty() {
            let primal = Arc::new(self.kernel.clone());
            return Ok(vec![PieceKernels { primal, is_in_order: false, is_repeatable: true, derivative: None }]);
        }
        let active = self.float_buffers(is_active);
        self.pieces.iter().map(|piece| PieceBuilder::new(self, direction).build(piece, &active, scalars)).collect()
    }
}
