//! Internal to Quadrille, with no stable interface: the tree that `#[kernel]` and `#[func]` store
//! in the user's program, and that the compiler lowers at run time.
//!
//! The tree holds shape only. Variables and labels are resolved to numbers, and sugar (`while`,
//! `continue`, `return`, `let` chains) is gone. What only rustc knows, which is types, the values
//! of constants and the targets of calls, is a [`SlotIndex`] in a table that travels beside the tree.

#![forbid(unsafe_code)]

pub mod builtin;
mod pattern;

use serde::{Deserialize, Serialize};

pub use self::pattern::{Path, Pattern};

/// A position in the table of facts that rustc supplies.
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
    /// Counted from 1.
    pub line: u32,
}

/// The names of the types that a declared type holds references to, such as `Body` for `Option<&Body>`. rustc follows a
/// `Deref` to such a type without a trace in the syntax. It is `None` where there is no such type.
pub type Referents = Option<Vec<String>>;

/// A kernel or a helper.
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
    /// Whether it applies the built-in method of the same name to each component of a vector, as `Vector::min` does. In
    /// a parallel loop, `v = v.min(w)` is then a reduction of each component.
    pub componentwise: bool,
    /// What its result refers to.
    pub referents: Referents,
    /// What the arguments of the closures that it takes refer to.
    pub referents_in_bounds: Referents,
    /// Its parameters, in order.
    pub params: Vec<Param>,
    /// A labelled block, which `return` breaks out of.
    pub body: Expr,
    /// The closures in its body, which share its variables and slots.
    pub closures: Vec<Closure>,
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
    /// What it refers to.
    pub referents: Referents,
}

/// A closure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closure {
    /// What its arguments bind.
    pub params: Vec<Pattern>,
    /// A labelled block, which `return` breaks out of.
    pub body: Expr,
    /// The variables from outside that it uses.
    pub captures: Vec<Variable>,
    /// Whether it is `move`, and so has copies of them.
    pub moves: bool,
    /// What its result refers to.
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

/// The slot of an operator's implementation, unless its operands can be seen to be numbers.
pub type Overload = Option<SlotIndex>;

/// The forms of an [`Expr`]. Operands are in the order in which Rust writes them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ExprKind {
    /// `true` or `false`.
    Bool(bool),
    /// A number and its type. Directly under `as` it has no slot, and the cast decides.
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
    /// `[a; N]`, with the type of the whole.
    Repeat(Box<Expr>, SlotIndex),
    /// `a..b`, or `a..=b` if the flag is set.
    Range(Box<Expr>, Box<Expr>, bool),
    /// `-a`
    Neg(Box<Expr>, Overload),
    /// `!a`
    Not(Box<Expr>, Overload),
    /// `a + b`, `a < b` and the like. `&&` and `||` are [`ExprKind::If`].
    Binary(Operator, Box<Expr>, Box<Expr>, Overload),
    /// `a as T`
    Cast(Box<Expr>, SlotIndex),
    /// `*a`
    Deref(Box<Expr>),
    /// `&a` or `&mut a`.
    Borrow(Passing, Box<Expr>),
    /// `a.x` or `a.0`.
    Field(Box<Expr>, String),
    /// `a[i]`
    Index(Box<Expr>, Box<Expr>, Overload),
    /// `a[i..j]` with either end optional, or `a[i..=j]` if the flag is set.
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>, bool),
    /// `S { x: a, ..b }`
    Struct(Box<Struct>),
    /// A position in [`Function::closures`].
    Closure(u32),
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
    /// `let x;`, with its type.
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
    /// An assertion's condition. If it holds, the values are not evaluated.
    pub unless: Option<Box<Expr>>,
    /// The values that it shows.
    pub values: Vec<Expr>,
    /// The function that formats them.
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
    /// Whether it is one of `PartialEq` or `PartialOrd`.
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

/// A call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// What rustc resolved it to.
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
    /// Its type.
    pub ty: SlotIndex,
    /// Which variant it is.
    pub variant: Path,
    /// The fields, in the order in which they are written.
    pub fields: Vec<(String, Expr)>,
    /// What gives the others.
    pub base: Option<Expr>,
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
