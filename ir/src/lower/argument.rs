//! Builds the values of a kernel's parameters.
//!
//! At a launch, the runtime writes the arguments into a row of 64-bit launch parameters. This file reads them in the
//! same order: a value takes one launch parameter for each scalar, and an array takes one for its address and one for
//! each extent. A `#[comptime]` value is a constant, and takes none.

use std::rc::Rc;

use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::source::Argument;
use crate::{LaunchParam, Scalar, Storage};

/// Returns the launch parameter `next`, and advances `next` past it.
fn take(next: &mut LaunchParam) -> LaunchParam {
    std::mem::replace(next, LaunchParam(next.0 + 1))
}

impl Lowerer<'_> {
    /// Returns the value of an argument whose launch parameters begin at `next`, and advances `next` past them. Faults
    /// call the argument `name`.
    pub(super) fn argument(&mut self, argument: &Argument, name: &str, next: &mut LaunchParam) -> Val {
        match argument {
            Argument::Value(ty) => Val::assemble(ty, &mut |scalar| self.b.input(scalar, take(next))),
            Argument::Constant(ty, scalars) => self.constant(ty, scalars),
            Argument::Array(ty, layout) => {
                let base = take(next);
                let shape = layout.order.iter().map(|_| self.b.input(Scalar::U64, take(next))).collect();
                let buffers = ty.channels().into_iter().map(|channel| {
                    let scalar = channel.ty;
                    let dims: Vec<u64> = channel.axes.iter().map(|axis| axis.0).collect();
                    let storage = Storage::Array { base, layout: layout.clone(), element: ty.size(), channel };
                    self.b.add_buffer(name, scalar, &dims, storage)
                });
                let element = Memory::new(ty.clone(), buffers.collect());
                let grid = Grid { name: name.to_owned().into(), ..Grid::new(shape, element) };
                Val::reference(Place::Value(Val::Grid(Rc::new(grid))))
            }
            Argument::Ref(referent) => Val::reference(Place::Value(self.argument(referent, name, next))),
            Argument::Record(record, fields) => {
                let names = record.variants[0].fields;
                let path = |k: usize| names.get(k).map_or(name.to_owned(), |field| format!("{name}.{field}"));
                Val::Tuple(
                    (0..).zip(fields).map(|(k, field)| self.argument(field, &path(k), next)).collect(),
                    Some(record),
                )
            }
            Argument::List(items) => {
                Val::array((0..).zip(items).map(|(k, item)| self.argument(item, &format!("{name}[{k}]"), next)))
            }
            Argument::Absent => Val::Absent,
        }
    }

    /// Refuses field `k` of the struct in `place`, if that field is for the host alone.
    pub(super) fn check_not_skipped(&self, place: &Place, k: usize) -> Flow<()> {
        let Some(record) = place.record().filter(|record| record.skipped.contains(&k)) else { return Ok(()) };
        let field = record.variants[0].fields[k];
        let error = self.refuse(format!("the field `{field}` of `{}` is for the host alone", record.name));
        Err(error.help("remove its `#[kernel_args(skip)]`, or pass what the kernel needs as an argument").into())
    }
}
