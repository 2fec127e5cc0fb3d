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

    /// An iterator whose items may depend on those before them.
    fn stream(&mut self) -> String {
        let mut text = self.iterator();
        for _ in 0..=self.below(3) {
            text += &match self.below(10) {
                0 => format!(".filter(|v| v % {} != 0)", 2 + self.below(2)),
                1 => format!(".skip({})", self.below(3)),
                2 => format!(".take({})", 1 + self.below(4)),
                3 => format!(".step_by({})", 1 + self.below(2)),
                4 => format!(".{}(|v| v % 4 != 1)", self.pick(&["take_while", "skip_while"])),
                5 => format!(".chain({})", self.source()),
                6 => ".flat_map(|v| v % 2..v % 4)".to_owned(),
                7 => ".scan(1, |s, v| { *s = (*s + v) % 50; (*s != 7).then_some(*s) })".to_owned(),
                8 => format!(".peekable().zip({}).map(|(p, q)| p - q)", self.source()),
                _ => format!(".map({})", self.move_closure()),
            };
        }
        text
    }

    /// An `i64` from an iterator.
    pub(super) fn consumer(&mut self) -> String {
        match self.below(7) {
            4 => format!("{}.fold(0, |s, v| (s * 3 + v) % 1000)", self.stream()),
            5 => {
                let choices = ["last()", "nth(1)", "max()", "min_by_key(|v| v % 3)", "find(|v| v % 2 == 0)"];
                format!("{}.{}.unwrap_or(-1)", self.stream(), self.pick(&choices))
            }
            6 => {
                format!("(match {} {{ mut rest => rest.next().unwrap_or(5) * 2 - rest.sum::<i64>() }})", self.stream())
            }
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
