//! Internal to Quadrille, with no stable interface: the syntax tree that `#[kernel]` and `#[func]` store in the user's
//! program, and the table of [built-ins](builtin).
//!
//! The macros encode a [`Function`] as bytes when the program is built. The compiler decodes it and lowers it when the
//! kernel is first launched.
//!
//! The tree holds only the shape of the code. Variables and labels are resolved to numbers, and `while`, `continue`,
//! `return` and `let` chains are rewritten as simpler forms. A macro cannot know types, the values of constants or the
//! targets of calls, so the tree has a [`SlotIndex`] wherever it needs one of those. The index points into a table of
//! facts, which rustc's type inference fills and which travels beside the tree. For example, `x * 2.0` has a slot that
//! says whether the literal is an `f32` or an `f64`.

#![forbid(unsafe_code)]

pub mod builtin;
mod pattern;

use serde::{Deserialize, Serialize};

pub use self::pattern::{Path, Pattern};

/// The number of a slot, which is a position in the function's table of facts from rustc.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SlotIndex(pub u32);

/// A position in [`Function::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable(pub u32);

/// The target of a [`ExprKind::Break`], unique in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label(pub u32);

/// A line of the user's source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    /// A position in [`Function::files`].
    pub file: u16,
    /// The line's number, counted from 1.
    pub line: u32,
}

/// The names of the types that a declared type holds references to, such as `Body` for `Option<&Body>`, or `None` if it
/// holds no reference to a named type. Lowering needs these to notice a `Deref` coercion, which leaves no trace in the
/// syntax.
pub type Referents = Option<Vec<String>>;
/// What begins the name among the [`Referents`] of a type that is behind `&mut`.
pub const MUTABLE_REFERENT: &str = "mut ";
/// The name among the [`Referents`] of a slice or an array.
pub const SEQUENCE_REFERENT: &str = "[]";

/// A `#[kernel]` or a `#[func]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its name, without a path.
    pub name: String,
    /// Where its name stands.
    pub span: Span,
    /// How it takes `self`, which is then the first parameter.
    pub receiver: Option<Passing>,
    /// Whether it is a kernel, whose outermost loops are parallel.
    pub kernel: bool,
    /// Whether it is `#[track_caller]`, so that errors in it name the line of its call.
    pub track_caller: bool,
    /// Whether its floats, and those of all it calls, stay IEEE even if its caller has `fast_math`.
    pub exact: bool,
    /// Whether it is a part of Quadrille's own library.
    pub library: bool,
    /// Whether all the threads of a block must call it with the same arguments.
    pub uniform: bool,
    /// The types that its result holds references to.
    pub referents: Referents,
    /// The types that the arguments of its closure parameters hold references to.
    pub referents_in_bounds: Referents,
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// Its body, as a labelled block that `return` breaks out of.
    pub body: Expr,
    /// The closures in its body, which share its variables and slots.
    pub closures: Vec<Closure>,
    /// The name of each variable.
    pub variables: Vec<String>,
    /// The files that spans refer to.
    pub files: Vec<String>,
}

impl Function {
    /// Returns the bytes that the macros embed in the program.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a tree has a known length, and memory takes any")
    }

    /// Returns the function that [`Function::encode`] made these bytes from, or `None` if they are not valid.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A parameter of a [`Function`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    /// The name that errors use for it.
    pub name: String,
    /// The pattern that binds its argument.
    pub pattern: Pattern,
    /// Whether it is marked `#[comptime]`.
    pub comptime: bool,
    /// The types that it holds references to.
    pub referents: Referents,
}

/// A closure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closure {
    /// The patterns that bind its arguments.
    pub params: Vec<Pattern>,
    /// Its body, as a labelled block that `return` breaks out of.
    pub body: Expr,
    /// The variables from outside that it uses.
    pub captures: Vec<Variable>,
    /// Whether it is a `move` closure, which has its own copies of those variables.
    pub moves: bool,
    /// The types that its result holds references to.
    pub referents: Referents,
}

/// Whether something is copied or borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Passing {
    /// `x`
    Value,
    /// `&x`
    Shared,
    /// `&mut x`
    Mutable,
}

/// An expression or a statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    /// What it does.
    pub kind: ExprKind,
    /// Where it stands.
    pub span: Span,
}

/// The slot that says which `impl` an operator uses. It is `None` if the macros could see that the operands are
/// numbers.
pub type Overload = Option<SlotIndex>;

/// The forms of an [`Expr`]. Operands are in the order in which Rust writes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ExprKind {
    /// `true` or `false`.
    Bool(bool),
    /// A numeric literal, and the slot of its type. Directly under `as` it has no slot, and takes its type from the
    /// cast.
    Number(Number, Option<SlotIndex>),
    /// A constant, a static or a const generic.
    Constant(SlotIndex),
    /// A local variable.
    Variable(Variable),
    /// `_`, on the left of an assignment.
    Discard,
    /// `(a, b)`
    Tuple(Vec<Expr>),
    /// `[a, b]`
    Array(Vec<Expr>),
    /// `[a; N]`, and the slot of the array's type.
    Repeat(Box<Expr>, SlotIndex),
    /// `a..b` with either end optional, or `a..=b` if the flag is set.
    Range(Option<Box<Expr>>, Option<Box<Expr>>, bool),
    /// `-a`
    Neg(Box<Expr>, Overload),
    /// `!a`
    Not(Box<Expr>, Overload),
    /// `a + b`, `a < b` and the like. `&&` and `||` are [`ExprKind::If`].
    Binary(Operator, Box<Expr>, Box<Expr>, Overload),
    /// `a as T`
    Cast(Box<Expr>, SlotIndex),
    /// `*a`. The slot, if it has one, says whether `a` is a reference.
    Deref(Box<Expr>, Option<SlotIndex>),
    /// `&a` or `&mut a`.
    Borrow(Passing, Box<Expr>),
    /// `a.x` or `a.0`.
    Field(Box<Expr>, String),
    /// `a[i]`
    Index(Box<Expr>, Box<Expr>, Overload),
    /// `S { x: a, ..b }`
    Struct(Box<Struct>),
    /// A closure, by its position in [`Function::closures`].
    Closure(u32),
    /// A method as a value, such as `f32::abs`: the slot of what rustc resolved it to, and its name.
    Method(SlotIndex, String),
    /// A call of a closure.
    Apply(Box<Expr>, Vec<Expr>),
    /// `a = b`
    Assign(Box<Expr>, Box<Expr>),
    /// `a += b` and the like.
    Update(Operator, Box<Expr>, Box<Expr>, Overload),
    /// A call of a function or a method.
    Call(Call),
    /// `let pattern = value`. As the condition of an [`ExprKind::If`] it may fail, and otherwise it always matches.
    Let(Pattern, Box<Expr>),
    /// `let pattern = value else { .. }`
    LetElse(Pattern, Box<Expr>, Box<Expr>),
    /// `let x;`, and the slot of the variable's type.
    Declare(Variable, SlotIndex),
    /// Statements in order, giving the value of the last.
    Sequence(Vec<Expr>),
    /// An expression that [`ExprKind::Break`] can leave.
    Labelled(Label, Box<Expr>),
    /// Leaves a labelled expression with a value.
    Break(Label, Box<Expr>),
    /// A condition and two arms.
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    /// `match`
    Match(Box<Expr>, Vec<Arm>),
    /// A body that repeats until it breaks, and the condition of its `#[serial]`.
    Loop(Box<Expr>, Option<Box<Expr>>),
    /// `for`
    For(Box<For>),
    /// `println!`, `panic!`, `assert!` and the like.
    Message(Message),
}

/// Text that the host formats from a kernel's values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// Where it goes.
    pub outlet: Outlet,
    /// The condition of an assertion. If it holds, the values are not evaluated.
    pub unless: Option<Box<Expr>>,
    /// The values that it shows.
    pub values: Vec<Expr>,
    /// The slot of the host's function that formats the values.
    pub format: SlotIndex,
}

/// Where a [`Message`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outlet {
    /// Into a fault.
    Panic,
    /// To standard output.
    Stdout,
    /// To standard error.
    Stderr,
}

/// A numeric literal, with its sign.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Number {
    /// An integer, wrapped to 64 bits.
    Int(u64),
    /// A float, rounded once to each width.
    Float(f32, f64),
}

/// A binary operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named as in `core::ops` and `core::cmp`")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Operator {
    /// Returns whether it is an operator of `PartialEq` or `PartialOrd`.
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// A call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The slot of the function that rustc resolved the call to.
    pub callee: SlotIndex,
    /// The name that it was called by.
    pub name: String,
    /// Whether the first argument is a method's receiver, to borrow or dereference as needed.
    pub method: bool,
    /// The arguments.
    pub args: Vec<Expr>,
}

/// A struct, or a variant with named fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Struct {
    /// The slot of its type.
    pub ty: SlotIndex,
    /// Which variant it is.
    pub variant: Path,
    /// The fields, in the order in which they are written.
    pub fields: Vec<(String, Expr)>,
    /// The expression after `..`, which gives the other fields.
    pub base: Option<Expr>,
}

/// A `for` loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct For {
    /// The pattern that binds each item.
    pub pattern: Pattern,
    /// The expression that it iterates over.
    pub items: Expr,
    /// The slot that says whether those are a reference and of which kind, if they are a variable or a field.
    pub passing: Option<SlotIndex>,
    /// The body, labelled for `continue`.
    pub body: Expr,
    /// Whether another `for` stands in the body.
    pub holds_for: bool,
    /// The indices of the slots in its body. They tell whether the body calls a kernel.
    pub slots: std::ops::Range<u32>,
    /// Whether it is marked `#[repeat]`.
    pub repeat: bool,
    /// Whether it is marked `#[independent]`.
    pub independent: bool,
    /// Whether it is marked `#[unroll]`.
    pub unroll: bool,
    /// The condition of its `#[serial]`.
    pub serial: Option<Expr>,
    /// The argument of its `#[block_dim]`.
    pub block_dim: Option<Expr>,
}

/// An arm of a `match`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arm {
    /// The pattern that it matches.
    pub pattern: Pattern,
    /// The condition after its `if`.
    pub guard: Option<Expr>,
    /// Its value.
    pub body: Expr,
}
