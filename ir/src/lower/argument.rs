//! Builds the values of a kernel's parameters.
//!
//! At a launch, the runtime writes the arguments into a row of 64-bit launch parameters. This file reads them in the
//! same order: a value takes one launch parameter for each scalar, and an array takes one for its address and one for
//! each extent. A `#[comptime]` value is a constant, and takes none.
//!
//! If the kernel returns a value, the host adds a last argument, which is an array with no axes. The value is stored
//! there.

use std::rc::Rc;

use super::memory::TAKEN_APART;
use super::value::{Grid, Memory, Place, Val};
use super::{Flow, Lowerer, Unit};
use crate::source::Argument;
use crate::{LaunchParam, Loc, Record, Scalar, Storage};

/// Returns the launch parameter `next`, and advances `next` past it.
fn take(next: &mut LaunchParam) -> LaunchParam {
    std::mem::replace(next, LaunchParam(next.0 + 1))
}

/// Returns whether an argument has a field that the host cannot pass.
fn is_kernel_only(argument: &Argument) -> bool {
    match argument {
        Argument::Record(record, fields) => *record == Record::KERNEL_ONLY || fields.iter().any(is_kernel_only),
        Argument::List(items) => items.iter().any(is_kernel_only),
        Argument::Ref(referent) => is_kernel_only(referent),
        Argument::Value(_) | Argument::Field(_) | Argument::Constant(..) | Argument::Array(..) | Argument::Absent => {
            false
        }
    }
}

impl Lowerer<'_> {
    /// Lowers the kernel that the host launches. Its launch parameters begin at `next`, which is advanced past them.
    pub(super) fn launched(&mut self, unit: &Rc<Unit>, arguments: &[Argument], next: &mut LaunchParam) -> Flow<()> {
        let function = &unit.function;
        let mut values = Vec::new();
        for (k, argument) in arguments.iter().enumerate() {
            let name = match function.params.get(k) {
                Some(_) if k == 0 && function.receiver.is_some() => "self",
                Some(param) => &param.name,
                None => "result",
            };
            if is_kernel_only(argument) {
                self.b.loc = Loc::new(unit.files[usize::from(function.span.file)], function.span.line);
                let error = self
                    .refuse(format!("`{name}` holds a slice or a reference to a value, which only a kernel can make"));
                return Err(error.help("from the host, pass an `Array` or the value itself").into());
            }
            values.push(self.argument(argument, name, next)?);
        }
        let words = self.words_argument(next);
        let result = values.split_off(function.params.len().min(values.len())).pop();
        let value = self.inline(unit, values)?;
        if let Some(result) = result {
            let element = self.index(&result.auto_deref(), &[], "result")?;
            self.write(&element, &value)?;
        }
        words.map_or(Ok(()), |words| self.make_tails(words))
    }

    /// Returns the value of an argument whose launch parameters begin at `next`, and advances `next` past them. Faults
    /// call the argument `name`.
    fn argument(&mut self, argument: &Argument, name: &str, next: &mut LaunchParam) -> Flow<Val> {
        Ok(match argument {
            Argument::Value(ty) => {
                let value = Val::assemble(ty, &mut |scalar| self.b.input(scalar, take(next)));
                self.with_copies(value)?
            }
            Argument::Field(ty) => {
                let first = *next;
                let value = Val::assemble(ty, &mut |scalar| self.b.input(scalar, take(next)));
                self.lent_field(name, value, first)?
            }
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
            Argument::Ref(referent) => Val::reference(self.argument(referent, name, next)?.place()),
            Argument::Record(record, fields) => {
                let names = record.variants[0].fields;
                let path = |k: usize| names.get(k).map_or(name.to_owned(), |field| format!("{name}.{field}"));
                let fields = (0..).zip(fields).map(|(k, field)| self.argument(field, &path(k), next));
                Val::Tuple(fields.collect::<Flow<_>>()?, Some(record))
            }
            Argument::List(items) => {
                let items = (0..).zip(items).map(|(k, item)| self.argument(item, &format!("{name}[{k}]"), next));
                Val::Array(items.collect::<Flow<_>>()?, None)
            }
            Argument::Absent => Val::Absent,
        })
    }

    /// Gives each long array in an argument a copy in memory. Otherwise every iteration that indexes the array at run
    /// time would make a copy of its own. A copy that nothing reads is dead code.
    fn with_copies(&mut self, value: Val) -> Flow<Val> {
        Ok(match &value {
            Val::Array(items, None) if value.ty(&self.b).is_some_and(|ty| ty.scalar_count() > TAKEN_APART) => {
                Val::Array(items.clone(), Some(Rc::new(self.freeze(&value)?)))
            }
            Val::Tuple(fields, record) => {
                Val::Tuple(fields.iter().map(|field| self.with_copies(field.clone())).collect::<Flow<_>>()?, *record)
            }
            _ => value,
        })
    }

    /// Returns the axes of the array in `place`, from the slowest in memory to the fastest.
    pub(super) fn axis_order(&mut self, place: &Place) -> Flow<Val> {
        let Place::Value(Val::Grid(grid)) = place.any_option() else { return Err(self.unsupported("this array")) };
        let axes: Vec<usize> = match grid.element.buffers.first().map(|&buffer| &self.b.buffer(buffer).storage) {
            Some(Storage::Array { layout, .. }) => {
                // A view lacks some axes of its array.
                let mut own: Vec<Option<usize>> = (0..grid.shape.len()).map(Some).collect();
                grid.fixed.iter().rev().for_each(|&(axis, _)| own.insert(axis, None));
                let leading = layout.order.len() - own.len();
                layout.order.iter().filter_map(|&axis| own[usize::from(axis).checked_sub(leading)?]).collect()
            }
            _ => (0..grid.shape.len()).collect(),
        };
        Ok(Val::array(axes.into_iter().map(|axis| self.b.constant(axis as u64).into())))
    }

    /// Refuses field `k` of the struct in `place`, if that field is for the host alone.
    pub(super) fn check_not_skipped(&self, place: &Place, k: usize) -> Flow<()> {
        let Some(record) = place.record().filter(|record| record.skipped.contains(&k)) else { return Ok(()) };
        let field = record.variants[0].fields[k];
        let error = self.refuse(format!("the field `{field}` of `{}` is for the host alone", record.name));
        Err(error.help("remove its `#[kernel_args(skip)]`, or pass what the kernel needs as an argument").into())
    }
}
