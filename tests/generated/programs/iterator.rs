//! Iterators of `i64`, and what consumes them.

use super::{Generator, Type};

impl Generator {
    /// An iterator that runs none of the program's code, has an exact size, and can be reversed.
    fn source(&mut self) -> String {
        let array = |this: &mut Self| this.temporary(&Type::Array(Type::Int.into()));
        let source = match self.below(5) {
            0 => format!("(slot({})..slot({}) + 2).map(|k| k as i64)", self.int(), self.int()),
            1 => format!("{}.into_iter()", array(self)),
            2 => format!("{}.iter().copied()", array(self)),
            3 => format!("{}[slot({})..].iter().cloned()", array(self), self.int()),
            _ => format!("(0..slot({}) + 3).step_by(2).map(|k| k as i64 - 1)", self.int()),
        };
        if self.random.u8(..3) == 0 { source + ".rev()" } else { source }
    }

    /// Two closures of one chain cannot both borrow a variable, so the one that comes first has copies.
    pub(super) fn iterator(&mut self) -> String {
        let mut text = self.source();
        if self.random.u8(..3) == 0 {
            text = format!("{text}.zip({}).map(|(p, q)| p - 2 * q)", self.source());
        }
        for _ in 0..self.below(3) {
            text += &match self.below(4) {
                0 => ".rev()".to_owned(),
                1 => ".enumerate().map(|(k, v)| v + k as i64)".to_owned(),
                _ => format!(".map({})", self.move_closure()),
            };
        }
        text
    }

    /// An `i64` from all of an iterator.
    pub(super) fn consumer(&mut self) -> String {
        match self.below(4) {
            0 => format!("{}.map({}).sum::<i64>()", self.iterator(), self.closure()),
            1 => format!("{}.fold({}, |s, v| (s * 3 + v) % 1000)", self.iterator(), self.small()),
            2 => format!("digest({}.map({}))", self.temporary(&Type::Array(Type::Int.into())), self.closure()),
            _ => format!("{}.map({}).rev().fold(0, |s, v| (s * 3 + v) % 1000)", self.iterator(), self.closure()),
        }
    }

    /// A `bool` from the start of an iterator.
    pub(super) fn search(&mut self) -> String {
        format!("{}.map({}).{}(|v| v % 3 != 0)", self.iterator(), self.closure(), self.pick(&["any", "all"]))
    }
}
