//! Internal to Quadrille, with no stable interface: the tree that `#[kernel]` and `#[func]` store
//! in the user's program, and that the compiler lowers at run time.
//!
//! The tree holds shape only. Variables and labels are resolved to numbers, and sugar (`while`,
//! `continue`, `return`, `let` chains) is gone. What only rustc knows, which is types, the values
//! of constants and the targets of calls, is a [`Slot`] in a table that travels beside the tree.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

/// A position in the table of facts that rustc supplies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slot(pub u32);

/// A position in [`Function::variables`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Variable(pub u32);

/// The target of a [`ExprKind::Break`], unique in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label(pub u32);

/// A line of the user's source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    /// A position in [`Function::files`].
    pub file: u16,
    /// Counted from 1.
    pub line: u32,
}

/// A kernel or a helper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its name, without a path.
    pub name: String,
    /// Where its name stands.
    pub span: Span,
    /// How it takes `self`, which is then the first parameter.
    pub receiver: Option<Passing>,
    /// Whether its floats, and those of all it calls, stay IEEE even if its caller has `fast_math`.
    pub exact: bool,
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// A labelled block, which `return` breaks out of.
    pub body: Expr,
    /// The name of each variable.
    pub variables: Vec<String>,
    /// The files that spans refer to.
    pub files: Vec<String>,
}

impl Function {
    /// The bytes that the macros embed.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a tree has a known length, and memory takes any")
    }

    /// The inverse of [`Function::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A parameter of a [`Function`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    /// What errors call it.
    pub name: String,
    /// What it binds.
    pub pattern: Pattern,
    /// Whether it is marked `#[comptime]`.
    pub comptime: bool,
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

/// The forms of an [`Expr`]. Operands are in the order in which Rust writes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ExprKind {
    /// `true` or `false`.
    Bool(bool),
    /// A number and its type. Directly under `as` it has no slot, and the cast decides.
    Number(Number, Option<Slot>),
    /// A constant, a static or a const generic.
    Constant(Slot),
    /// A local variable.
    Variable(Variable),
    /// `_`, on the left of an assignment.
    Discard,
    /// `(a, b)`
    Tuple(Vec<Expr>),
    /// `[a, b]`
    Array(Vec<Expr>),
    /// `[a; N]`, with the type of the whole.
    Repeat(Box<Expr>, Slot),
    /// `a..b`, or `a..=b` if the flag is set.
    Range(Box<Expr>, Box<Expr>, bool),
    /// `-a`
    Neg(Box<Expr>),
    /// `!a`
    Not(Box<Expr>),
    /// `a + b`, `a < b` and the like. `&&` and `||` are [`ExprKind::If`].
    Binary(Operator, Box<Expr>, Box<Expr>),
    /// `a as T`
    Cast(Box<Expr>, Slot),
    /// `*a`
    Deref(Box<Expr>),
    /// `&a` or `&mut a`.
    Borrow(Passing, Box<Expr>),
    /// `a.0`
    Field(Box<Expr>, u32),
    /// `a[i]`
    Index(Box<Expr>, Box<Expr>),
    /// `a = b`
    Assign(Box<Expr>, Box<Expr>),
    /// `a += b` and the like.
    Update(Operator, Box<Expr>, Box<Expr>),
    /// A call of a function or a method.
    Call(Call),
    /// `let pattern = value`: binds, and gives whether the pattern matched.
    Let(Pattern, Box<Expr>),
    /// `let x;`, with its type.
    Declare(Variable, Slot),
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
    /// An assertion's condition. If it holds, the values are not evaluated.
    pub unless: Option<Box<Expr>>,
    /// The values that it shows.
    pub values: Vec<Expr>,
    /// The function that formats them.
    pub format: Slot,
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

/// A call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// What rustc resolved it to.
    pub callee: Slot,
    /// The name that it was called by.
    pub name: String,
    /// Whether the first argument is a method's receiver, to borrow or dereference as needed.
    pub method: bool,
    /// The arguments.
    pub args: Vec<Expr>,
}

/// A `for` loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct For {
    /// What each item binds.
    pub pattern: Pattern,
    /// What it runs over.
    pub items: Expr,
    /// The body, labelled for `continue`.
    pub body: Expr,
    /// Whether another `for` stands in the body.
    pub holds_for: bool,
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
    /// What it matches.
    pub pattern: Pattern,
    /// Its `if`.
    pub guard: Option<Expr>,
    /// Its value.
    pub body: Expr,
}

/// A pattern.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Pattern {
    /// `_`
    Any,
    /// `x`, `mut x`, `ref x` or `x @ inner`.
    Bind {
        /// The variable that it defines.
        variable: Variable,
        /// Whether it is `mut x`.
        mutable: bool,
        /// Whether it is `ref x` or `ref mut x`.
        passing: Passing,
        /// What the value must match as well.
        inner: Box<Pattern>,
    },
    /// A literal or a constant. Literals take the type of what they match.
    Equal(Box<Expr>),
    /// `a..b` with either end optional, or `a..=b` if the flag is set.
    Range(Option<Box<Expr>>, Option<Box<Expr>>, bool),
    /// A tuple or an array: the patterns before a `..`, and those after it.
    Parts(Vec<Pattern>, Vec<Pattern>),
    /// `&inner`
    Deref(Box<Pattern>),
    /// Alternatives, none of which binds.
    Or(Vec<Pattern>),
}
