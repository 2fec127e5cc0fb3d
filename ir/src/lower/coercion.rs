//! Refuses a reference that rustc has passed through a user's `Deref`.
//!
//! In `let inner: &Inner = &outer`, rustc calls `Outer::deref` and leaves no trace of that in the syntax. Lowering
//! would go on with the `Outer`, and read the wrong fields. So the macros record the names of the types that each
//! declared type refers to. If a reference leads to a type that implements `Deref`, and the declaration does not name
//! that type, the kernel is refused.

use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::Record;

impl Lowerer<'_> {
    /// Refuses `value` if a reference in it must have been coerced to fit its declared type. `referents` are the
    /// [`quadrille_syntax::Referents`] of that type.
    pub(super) fn check_referents(&self, value: &Val, referents: Option<&[String]>) -> Flow<()> {
        match (value, referents) {
            (_, None) => Ok(()),
            (Val::Ref(place), Some(names)) => self.check_referent(&(**place).clone().auto_deref(), names),
            (Val::Tuple(parts, record), _) if record.is_none_or(|record| record == Record::OPTION) => {
                parts.iter().try_for_each(|part| self.check_referents(part, referents))
            }
            (Val::Array(items, None), _) if items.first().is_some_and(|first| first.ty(&self.b).is_none()) => {
                items.iter().try_for_each(|item| self.check_referents(item, referents))
            }
            _ => Ok(()),
        }
    }

    /// Refuses `place` if its type implements `Deref` and is not among `names`.
    pub(super) fn check_referent(&self, place: &Place, names: &[String]) -> Flow<()> {
        match (place, place.record()) {
            (Place::Choice(_, options), _) => options.iter().try_for_each(|option| self.check_referent(option, names)),
            (_, Some(record)) if record.derefs && !names.iter().any(|name| name == record.name) => {
                Err(self.no_deref(record))
            }
            _ => Ok(()),
        }
    }

    /// Refuses two types that differ although rustc took them as one type, as in the arms of an `if`, if either
    /// implements `Deref`.
    pub(super) fn check_alike(&self, first: Option<&'static Record>, second: Option<&'static Record>) -> Flow<()> {
        match [first, second].into_iter().flatten().find(|record| record.derefs) {
            Some(record) if first != second => Err(self.no_deref(record)),
            _ => Ok(()),
        }
    }

    /// Returns the refusal of code that needs the `Deref` of `record`.
    pub(super) fn no_deref(&self, record: &Record) -> Stop {
        let error = self.refuse(format!("a kernel does not follow the `Deref` of `{}`", record.name));
        error.help("name the field that it leads to, or write a method that returns the reference").into()
    }
}
