//! Generates programs that try the front end: patterns, shadowing, traits, closures, iterators and the order of
//! evaluation. A program is text, which rustc compiles once as a kernel and once as plain Rust.
//!
//! A program has a trace, the variable `t`. `tick(&mut t, x)` mixes `x` into it, so an operand that is evaluated out of
//! order, twice or not at all changes the result. Products and stored numbers are taken modulo 1,000, so nothing
//! overflows. `src/items.rs` has the types and the helpers that programs use.

mod expression;
mod iterator;
mod pattern;
mod statement;

use std::fmt::{self, Display};

/// Few names, so that they often shadow each other.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// The variants of `Shape`.
const VARIANTS: [&str; 6] = ["Dot", "Ring", "Line", "Arc", "Rect", "Oval"];

#[derive(Clone, PartialEq)]
enum Type {
    Int,
    Point,
    Shape,
    Option(Box<Type>),
    Either(Box<Type>, Box<Type>),
    Pair(Box<Type>, Box<Type>),
    /// `[T; 3]`
    Array(Box<Type>),
}

impl Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int => write!(out, "i64"),
            Self::Point => write!(out, "Point"),
            Self::Shape => write!(out, "Shape"),
            Self::Option(inner) => write!(out, "Option<{inner}>"),
            Self::Either(left, right) => write!(out, "Either<{left}, {right}>"),
            Self::Pair(first, second) => write!(out, "({first}, {second})"),
            Self::Array(item) => write!(out, "[{item}; 3]"),
        }
    }
}

/// What a name means.
#[derive(Clone, PartialEq)]
enum Meaning {
    Value(Type),
    /// A reference to a value, from a pattern. It is `&mut` if the name is changeable.
    Reference(Type),
    /// A `move` closure from `i64` to `i64`, which is `Copy`. With the flag, it is the first field of a tuple.
    Closure(bool),
    /// An item: a function from `i64` to `i64`.
    Function,
    /// Something that cannot be used here.
    Borrowed,
}

#[derive(Clone)]
struct Name {
    text: &'static str,
    meaning: Meaning,
    changeable: bool,
}

impl Name {
    /// The place that it stands for, and the type of that.
    fn place(&self) -> Option<(String, &Type)> {
        match &self.meaning {
            Meaning::Value(ty) => Some((self.text.to_owned(), ty)),
            Meaning::Reference(ty) => Some((format!("(*{})", self.text), ty)),
            _ => None,
        }
    }
}

/// What the borrow checker and the resolver allow at some point of a program.
#[derive(Clone)]
struct Scope {
    /// At most one for each text.
    names: Vec<Name>,
    /// Whether `t` can be borrowed.
    has_trace: bool,
    /// Whether `break` and `continue` have a loop.
    in_loop: bool,
    /// What `use` has named each of [`VARIANTS`], if it has.
    variants: Option<[&'static str; 6]>,
    /// Whether `use` has exchanged the names `Left` and `Right`, if it has imported them.
    sides: Option<bool>,
}

struct Generator {
    random: fastrand::Rng,
    scope: Scope,
    /// How many more expressions may have operands.
    fuel: u32,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.usize(..limit)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// Runs `generate`, and then forgets what it did to the scope.
    fn scoped<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = generate(self);
        self.scope = outer;
        result
    }

    fn define(&mut self, text: &'static str, meaning: Meaning, changeable: bool) {
        self.scope.names.retain(|name| name.text != text);
        self.scope.names.push(Name { text, meaning, changeable });
    }

    /// Notes a shared borrow of a variable.
    fn freeze(&mut self, text: &str) {
        self.scope.names.iter_mut().filter(|name| name.text == text).for_each(|name| name.changeable = false);
    }

    /// Notes an exclusive borrow of a variable.
    fn hide(&mut self, text: &'static str) {
        self.define(text, Meaning::Borrowed, false);
    }

    fn any_name(&mut self, test: impl Fn(&Name) -> bool) -> Option<Name> {
        let names: Vec<_> = self.scope.names.iter().filter(|name| test(name)).cloned().collect();
        (!names.is_empty()).then(|| self.pick(&names))
    }

    fn any_type(&mut self, depth: u32) -> Type {
        let inner = |this: &mut Self| Box::new(this.any_type(depth - 1));
        match self.below(if depth == 0 { 4 } else { 10 }) {
            0 | 1 => Type::Int,
            2 => Type::Point,
            3 | 4 => Type::Shape,
            5 => Type::Option(inner(self)),
            6 => Type::Either(inner(self), inner(self)),
            7 => Type::Pair(inner(self), inner(self)),
            8 => Type::Array(Box::new(Type::Int)),
            _ => Type::Array(inner(self)),
        }
    }

    /// The path of a variant of `Shape`.
    fn variant(&mut self, number: usize) -> String {
        match self.scope.variants.filter(|_| self.random.u8(..4) > 0) {
            Some(names) => names[number].to_owned(),
            None => format!("Shape::{}", VARIANTS[number]),
        }
    }

    /// The path of a variant of `Either`.
    fn side(&mut self, is_left: bool) -> String {
        let name = |is_left| if is_left { "Left" } else { "Right" };
        self.scope.sides.map_or(format!("Either::{}", name(is_left)), |exchanged| name(is_left != exchanged).to_owned())
    }
}

/// The statements of a program. They read the `i64`s `a` and `b`, and leave their result in the `i64` `t`.
pub fn program(seed: u64) -> String {
    let scope = Scope { names: Vec::new(), has_trace: true, in_loop: false, variants: None, sides: None };
    let mut generator = Generator { random: fastrand::Rng::with_seed(seed), scope, fuel: 0 };
    generator.define("a", Meaning::Value(Type::Int), true);
    generator.define("b", Meaning::Value(Type::Int), true);
    let mut text = String::new();
    for _ in 0..5 {
        generator.fuel = 5;
        text += &generator.statement();
        text += "\n";
    }
    text + &generator.digests()
}
