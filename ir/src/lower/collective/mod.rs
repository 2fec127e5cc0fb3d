//! What the threads of a block do together: shared arrays, barriers and collectives.

mod exchange;

use std::rc::Rc;

pub(super) use self::exchange::Scratch;
use super::parallel::Blocks;
use super::value::{Grid, Val};
use super::{Flow, Lowerer};
use crate::{Op, SharedItem, Storage, Type, limits};

impl Lowerer<'_> {
    /// A function of the module `block` or `subgroup`.
    pub(super) fn block_builtin(&mut self, name: &str, args: &[Val]) -> Flow<Val> {
        if ["block::thread_idx", "subgroup::lane"].contains(&name) {
            self.forbid_in_uniform_call(name)?;
        }
        match (name, args) {
            ("block::thread_idx", []) => Ok(self.blocks("`block::thread_idx()`")?.thread.into()),
            ("block::idx", []) => Ok(self.blocks("`block::idx()`")?.block.into()),
            ("block::dim", []) => {
                let dim = self.blocks("`block::dim()`")?.dim;
                Ok(self.b.constant(dim).into())
            }
            ("block::thread_count", []) => {
                let &mut Blocks { dim, block, count, .. } = self.blocks("`block::thread_count()`")?;
                let dim = self.b.constant(dim);
                Ok(Val::from(count.map_or(dim, |count| {
                    let first = self.b.mul(block, dim);
                    let left = self.b.sub(count, first);
                    self.b.min(left, dim)
                })))
            }
            ("block::sync", []) => {
                self.blocks("`block::sync()`")?;
                self.b.effect(Op::Barrier, &[]);
                Ok(Val::unit())
            }
            ("subgroup::size", []) => Ok(self.b.constant(u64::from(self.options.subgroup)).into()),
            ("subgroup::lane", []) => self.lane("subgroup::lane").map(Val::from),
            _ => self.collective(name, args),
        }
    }

    /// The blocks that `user` needs.
    fn blocks(&mut self, user: &str) -> Flow<&mut Blocks> {
        let location = self.location();
        self.parallel.as_mut().and_then(|state| state.blocks.as_mut()).ok_or_else(|| {
            let error = crate::CompileError::refused(
                format!("{user} can be used only inside a parallel loop that has blocks"),
                location,
            );
            error.help("put `#[block_dim(n)]` on the kernel's outermost `for`").into()
        })
    }

    /// Declares a `SharedArray`, which starts as zeros.
    pub(super) fn shared_array(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        let grid = self.reserve_shared(shape, ty, element_name)?;
        grid.element.buffers.iter().for_each(|&buffer| self.b.effect(Op::Clear(buffer), &[]));
        Ok(grid)
    }

    /// Adds an array to the loop's shared memory, and leaves its contents unspecified.
    fn reserve_shared(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        if shape.len() > limits::RANK {
            return Err(self.refuse(format!("a `SharedArray` has at most {} axes", limits::RANK)).into());
        }
        let element = self.buffers_for("", ty, &shape);
        element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).storage = Storage::Shared(0));
        let buffers = element.buffers.clone();
        let location = self.location();
        let extents = shape.iter().map(|&extent| self.b.constant(extent)).collect();
        let grid = Rc::new(Grid::new(extents, element));
        let item = SharedItem { name: String::new(), shape, element: ty.clone(), element_name, location, buffers };
        self.blocks("`SharedArray`")?.shared.push((grid.clone(), item));
        Ok(grid)
    }
}
