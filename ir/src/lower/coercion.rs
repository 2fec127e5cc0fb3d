//! Follows a user's `Deref`, wherever rustc has.
//!
//! In `let inner: &Inner = &outer`, rustc calls `Outer::deref` and leaves no trace of that in the syntax. Lowering
//! would go on with the `Outer`, and read the wrong fields. So the macros record the names of the types that each
//! declared type refers to. If a reference leads to a type that implements `Deref`, and the declaration does not name
//! that type, lowering calls `deref` until it reaches one that is named. If it reaches none, the kernel is refused.

use quadrille_syntax::{MUTABLE_REFERENT, Passing, SEQUENCE_REFERENT};

use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::Record;

/// Returns the record of `place`, if that implements `Deref`.
pub(super) fn wrapper(place: &Place) -> Option<&'static Record> {
    place.record().filter(|record| record.derefs)
}

impl Lowerer<'_> {
    /// Returns the place that the `deref` of `record` leads to from `place`, or its `deref_mut` if `passing` is `Mutable`.
    pub(super) fn call_deref(&mut self, place: Place, record: &Record, passing: Passing) -> Flow<Place> {
        let (tree, name) = match passing {
            Passing::Mutable => (record.impls.deref_mut, "DerefMut"),
            _ => (record.impls.deref, "Deref"),
        };
        let Some(tree) = tree else {
            let error = self.refuse(format!("the `{name}` of `{}` is not a `#[func]`", record.name));
            return Err(error.help("put `#[func]` on the `impl`, and its bounds on the struct").into());
        };
        Ok(self.call_func(tree, vec![Val::reference(place)])?.auto_deref())
    }

    /// Follows every `Deref` from `place`, for a method that no struct has.
    pub(super) fn deref_fully(&mut self, mut place: Place, passing: Passing) -> Flow<Place> {
        while let Some(record) = wrapper(&place.clone().auto_deref()) {
            place = self.call_deref(place, record, passing)?;
        }
        Ok(place)
    }

    /// Returns `value` with each reference in it coerced to fit a declared type. `referents` are the
    /// [`quadrille_syntax::Referents`] of that type.
    pub(super) fn coerce(&mut self, value: Val, referents: Option<&[String]>) -> Flow<Val> {
        let coerce_parts = |this: &mut Self, parts: &[Val]| {
            Ok(value.with_parts(parts.iter().map(|part| this.coerce(part.clone(), referents)).collect::<Flow<_>>()?))
        };
        match (&value, referents) {
            (Val::Ref(place), Some(names)) => {
                Ok(self.coerce_place((**place).clone(), names, None)?.map_or(value, Val::reference))
            }
            (Val::Tuple(parts, record), Some(_)) if record.is_none_or(|record| record == Record::OPTION) => {
                coerce_parts(self, parts)
            }
            (Val::Array(items, None), Some(_)) if items.first().is_some_and(|first| first.ty(&self.b).is_none()) => {
                coerce_parts(self, items)
            }
            _ => Ok(value),
        }
    }

    /// Returns the place that `place` dereferences to and whose type is among `names`, or `None` if `place` itself will do.
    /// `passing` says whether that is to be changed, if the names do not.
    pub(super) fn coerce_place(
        &mut self,
        place: Place,
        names: &[String],
        passing: Option<Passing>,
    ) -> Flow<Option<Place>> {
        let place = place.auto_deref();
        let is_named = |name: &str| names.iter().any(|own| own.trim_start_matches(MUTABLE_REFERENT) == name);
        if let Place::Choice(_, options) = &place {
            self.check_alike(options[0].record(), options[1].record())?;
        }
        let Some(outer) = wrapper(&place).filter(|record| !is_named(record.name)) else { return Ok(None) };
        let mutable = names.iter().filter(|name| name.starts_with(MUTABLE_REFERENT)).count();
        let passing = match passing {
            Some(passing) => passing,
            None if mutable == 0 => Passing::Shared,
            None if mutable == names.len() => Passing::Mutable,
            None => return Err(self.no_deref(outer)),
        };
        let inner = self.call_deref(place, outer, passing)?;
        let fits = match (inner.record(), self.shape(&inner)) {
            (Some(record), _) if record.derefs => {
                return Ok(self.coerce_place(inner.clone(), names, Some(passing))?.or(Some(inner)));
            }
            (Some(record), _) => is_named(record.name),
            (None, Some(_)) => [SEQUENCE_REFERENT, "Array", "SharedArray", "LocalArray"].into_iter().any(is_named),
            (None, None) => {
                matches!(self.read(&inner)?, Val::Scalar(number) if is_named(&self.b.ty(number).to_string()))
            }
        };
        if fits { Ok(Some(inner)) } else { Err(self.no_deref(outer)) }
    }

    /// Refuses two types that differ although rustc took them as one type, as in the arms of an `if`, if either
    /// implements `Deref`.
    pub(super) fn check_alike(&self, first: Option<&'static Record>, second: Option<&'static Record>) -> Flow<()> {
        match [first, second].into_iter().flatten().find(|record| record.derefs) {
            Some(record) if first != second => Err(self.no_deref(record)),
            _ => Ok(()),
        }
    }

    /// Returns the refusal of code that may need the `Deref` of `record`, where lowering cannot tell.
    pub(super) fn no_deref(&self, record: &Record) -> Stop {
        let error =
            self.refuse(format!("a kernel cannot tell whether this goes through the `Deref` of `{}`", record.name));
        error.help("name the field that it leads to, or put the value in a variable `x` and write `*x`").into()
    }
}
