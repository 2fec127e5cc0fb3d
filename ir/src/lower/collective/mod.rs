//! What the threads of a block do together: shared arrays, barriers and collectives.

use std::rc::Rc;

use super::parallel::Blocks;
use super::value::{Grid, Val};
use super::{Flow, Lowerer};
use crate::{Buffer, Op, Pure, Scalar, SharedItem, Storage, Type, limits};

/// The shared memory that a loop's collectives go through.
#[derive(Default)]
pub(super) struct Scratch(Option<Buffer>);

impl Lowerer<'_> {
    /// A function of the module `block` or `subgroup`.
    pub(super) fn block_builtin(&mut self, name: &str, args: &[Val]) -> Flow<Val> {
        match (name, args) {
            ("block::thread_idx", []) => Ok(self.blocks("`block::thread_idx()`")?.thread.into()),
            ("block::idx", []) => Ok(self.blocks("`block::idx()`")?.block.into()),
            ("block::dim", []) => {
                let dim = self.blocks("`block::dim()`")?.dim;
                Ok(self.b.constant(dim).into())
            }
            ("block::sync", []) => {
                self.blocks("`block::sync()`")?;
                self.b.effect(Op::Barrier, &[]);
                Ok(Val::unit())
            }
            ("block::broadcast", [value]) => self.broadcast(value),
            ("subgroup::size", []) => Ok(self.b.constant(u64::from(self.options.subgroup)).into()),
            _ => Err(self.unsupported(&format!("`{name}` of such arguments"))),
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

    pub(super) fn shared_array(&mut self, shape: Vec<u64>, ty: &Type, element_name: &'static str) -> Flow<Rc<Grid>> {
        if shape.len() > limits::RANK {
            return Err(self.refuse(format!("a `SharedArray` has at most {} axes", limits::RANK)).into());
        }
        let element = self.buffers_for("", ty, &shape);
        element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).storage = Storage::Shared(0));
        let (buffers, location) = (element.buffers.clone(), self.location());
        let extents = shape.iter().map(|&extent| self.b.constant(extent)).collect();
        let grid = Rc::new(Grid { name: Default::default(), shape: extents, element });
        let item = SharedItem { name: String::new(), shape, element: ty.clone(), element_name, location, buffers };
        self.blocks("`SharedArray`")?.shared.push((grid.clone(), item));
        Ok(grid)
    }

    /// Passes thread 0's value through one shared word, a scalar at a time.
    fn broadcast(&mut self, value: &Val) -> Flow<Val> {
        let &mut Blocks { thread, scratch: Scratch(scratch), .. } = self.blocks("`block::broadcast`")?;
        let scalar = match value {
            Val::Scalar(scalar) => *scalar,
            Val::Tuple(fields) => {
                return Ok(Val::Tuple(fields.iter().map(|field| self.broadcast(field)).collect::<Flow<_>>()?));
            }
            Val::Array(items, _) => {
                return Ok(Val::array(items.iter().map(|item| self.broadcast(item)).collect::<Flow<Vec<_>>>()?));
            }
            _ => {
                return Err(self
                    .refuse("this value is too large for `block::broadcast`")
                    .help("pass it through a `SharedArray`")
                    .into());
            }
        };
        let word = match scratch {
            Some(word) => word,
            None => {
                let grid = self.shared_array(vec![1], &Type::Scalar(Scalar::U64), "u64")?;
                grid.name.get_or_init(|| "scratch for block::broadcast".to_owned());
                *self.blocks("")?.scratch.0.insert(grid.element.buffers[0])
            }
        };
        let (ty, zero) = (self.b.ty(scalar), self.b.constant(0u64));
        let bits = if ty == Scalar::Bool { scalar } else { self.b.pure(Pure::Bitcast(ty.unsigned()), &[scalar]) };
        let (bits, first) = (self.b.cast(bits, Scalar::U64), self.b.eq(thread, zero));
        self.b.when(first, |b| b.store(word, &[zero], bits));
        self.b.effect(Op::Barrier, &[]);
        let bits = self.b.load(word, &[zero]);
        self.b.effect(Op::Barrier, &[]);
        let bits = self.b.cast(bits, ty.unsigned());
        Ok(Val::from(if ty == Scalar::Bool {
            self.b.with(Pure::Ne, bits, 0)
        } else {
            self.b.pure(Pure::Bitcast(ty), &[bits])
        }))
    }
}
