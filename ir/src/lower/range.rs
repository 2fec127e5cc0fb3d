//! Lowers ranges.
//!
//! A range is a struct of its ends, as it is in Rust. So it is plain data, which a variable can hold and change. It
//! becomes an [`Iter`](super::iter::Iter) only when something iterates over it.

use std::rc::Rc;

use quadrille_syntax::Expr;
use quadrille_syntax::builtin::RangeMethod;

use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::{Pure, Record, Value};

/// The ends of a range of any kind.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub start: Option<Value>,
    pub end: Option<Value>,
    /// Whether the range includes its end.
    pub is_inclusive: bool,
}

/// Each type of range, with whether it has a start, has an end, and includes that end.
const TYPES: [(&Record, [bool; 3]); 6] = [
    (Record::RANGE, [true, true, false]),
    (Record::RANGE_INCLUSIVE, [true, true, true]),
    (Record::RANGE_FROM, [true, false, false]),
    (Record::RANGE_TO, [false, true, false]),
    (Record::RANGE_TO_INCLUSIVE, [false, true, true]),
    (Record::RANGE_FULL, [false, false, false]),
];

pub(super) fn is_range(record: Option<&Record>) -> bool {
    TYPES.iter().any(|(own, _)| Some(*own) == record)
}

impl Bounds {
    /// Returns the ends of `value`, if it is a range.
    pub fn of(value: &Val) -> Option<Self> {
        let Val::Tuple(ends, Some(record)) = value else { return None };
        let &(_, [has_start, has_end, is_inclusive]) = TYPES.iter().find(|(own, _)| own == record)?;
        let scalar = |end: Option<&Val>| if let Some(Val::Scalar(end)) = end { Some(*end) } else { None };
        let start = scalar(ends.first().filter(|_| has_start));
        let end = scalar(ends.last().filter(|_| has_end));
        Some(Self { start, end, is_inclusive })
    }

    /// Returns the range that has these ends.
    pub fn value(self) -> Val {
        let kind = [self.start.is_some(), self.end.is_some(), self.is_inclusive];
        let record = TYPES.iter().find(|(_, own)| *own == kind).map(|(record, _)| *record);
        Val::Tuple(self.start.into_iter().chain(self.end).map(Val::from).collect(), record)
    }

    /// Returns the comparison that holds between an item and the end.
    pub fn below(self) -> Pure {
        if self.is_inclusive { Pure::Le } else { Pure::Lt }
    }
}

impl Lowerer<'_> {
    /// Lowers `start..end` or `start..=end`.
    pub(super) fn range(&mut self, start: Option<&Expr>, end: Option<&Expr>, is_inclusive: bool) -> Flow<Val> {
        let start = start.map(|start| self.scalar_of(start)).transpose()?;
        let end = end.map(|end| self.scalar_of(end)).transpose()?;
        Ok(Bounds { start, end, is_inclusive }.value())
    }

    /// Lowers a method of ranges. `args` are the arguments after the receiver.
    pub(super) fn range_method(&mut self, method: RangeMethod, bounds: Bounds, args: &[Val]) -> Flow<Val> {
        let reference = |end: Option<Value>| Val::Ref(Rc::new(Place::Value(end.map_or(Val::Absent, Val::from))));
        Ok(match method {
            RangeMethod::Contains => {
                let item = self.scalar(args[0].clone())?;
                let always = self.b.constant(true);
                let above = bounds.start.map_or(always, |start| self.b.le(start, item));
                let below = bounds.end.map_or(always, |end| self.b.pure(bounds.below(), &[item, end]));
                self.b.and(above, below).into()
            }
            RangeMethod::IsEmpty => {
                let has_items = self.has_items(bounds);
                self.b.not(has_items).into()
            }
            RangeMethod::Start => reference(bounds.start),
            RangeMethod::End => reference(bounds.end),
        })
    }

    fn has_items(&mut self, bounds: Bounds) -> Value {
        match bounds.start.zip(bounds.end) {
            Some((start, end)) => self.b.pure(bounds.below(), &[start, end]),
            None => self.b.constant(true),
        }
    }

    /// Takes the first item from the range in `place`, or the last if `back` is set. Returns an `Option` of that item.
    pub(super) fn next_of_range(&mut self, place: &Place, back: bool) -> Flow<Val> {
        let range = self.read(place)?;
        let Some(bounds @ Bounds { start: Some(start), .. }) = Bounds::of(&range) else {
            return Err(self.unsupported("iterating over this range"));
        };
        let has_items = self.has_items(bounds);
        let ty = self.b.ty(start);
        let mut rest = bounds;
        let item = match bounds.end {
            Some(end) if back => {
                let before = self.b.with(Pure::Sub, end, 1);
                rest.end = Some(before);
                if bounds.is_inclusive { end } else { before }
            }
            _ => {
                rest.start = Some(self.b.with(Pure::Add, start, 1));
                start
            }
        };
        // After the last item of `a..=b`, a step could wrap. So the range becomes `1..=0`.
        if let Some(end) = bounds.end.filter(|_| bounds.is_inclusive) {
            let is_last = self.b.eq(start, end);
            for (end, spent) in [(&mut rest.start, 1), (&mut rest.end, 0)] {
                let spent = self.b.int(ty, spent);
                *end = end.map(|end| self.b.select(is_last, spent, end));
            }
        }
        self.when(has_items, |this| this.write(place, &rest.value()))?;
        Ok(Val::option(has_items, item.into()))
    }
}
