//! What the macros leave in a program for lowering to read.

use quadrille_syntax::Passing;

use crate::{ArrayLayout, Const, Record, Type};

/// Produces the [`Source`] of one instantiation of a kernel or helper.
pub type Describe = fn() -> Source;

/// A function's tree, and what rustc inferred about it.
#[derive(Clone, Debug)]
pub struct Source {
    /// An encoded [`quadrille_syntax::Function`].
    pub tree: &'static [u8],
    /// The module that the function stands in.
    pub module: &'static str,
    /// What each slot of the tree stands for.
    pub slots: Vec<Fact>,
}

/// Something that rustc inferred.
#[derive(Clone, Debug)]
pub enum Fact {
    /// The type of an expression.
    Type(Type),
    /// The type of a constant, and its scalars in the order of declaration.
    Constant(Type, Vec<Const>),
    /// A constant that is a reference, and what it refers to.
    Borrowed(Type, Vec<Const>),
    /// The type of an expression is a struct of arrays.
    Record(&'static Record),
    /// The target of a call or an operator is a `#[func]`, or a kernel.
    Func(Describe),
    /// The target of a call is a method of std's iterators, which takes the iterator in this way. A method that takes
    /// `self` has a reference if it is called on one, because `&mut I` is an iterator too.
    OfIterator(Describe, Passing),
    /// An index is overloaded: by `Index`, and perhaps by `IndexMut`.
    Index(Describe, Option<Describe>),
    /// The target of a call makes this variant of this type.
    Constructor(Type, usize),
    /// The target of a call is a built-in function, under its own name.
    Builtin(&'static str),
    /// The target of a call is a built-in method or associated function of the name that it was
    /// called by. It carries the type, and its name, that the arguments cannot tell: the result
    /// of a conversion, or the element of a new shared array.
    Method(Type, &'static str),
    /// The target of a call is what this function gives for the name that it was called by.
    ByName(fn(&str) -> Fact),
    /// A path means the variant of this number, if that could be found out.
    Variant(Option<usize>),
    /// An expression is a value, or a reference of this kind.
    Passing(Passing),
    /// No `#[func]` implements an operator.
    Operator(Operands),
    /// The target of a call is a question that the library asks the compiler.
    Query(Query),
    /// How a message is formatted.
    Format(crate::Format),
    /// The target of a call cannot run in a kernel, for this reason.
    HostOnly(String),
}

/// Something that a kernel is specialised on, and that the library needs as a constant, or a promise that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Whether the kernel is compiled for a GPU.
    IsGpu,
    /// The axes of the only argument, which is an array, from the slowest in memory to the fastest.
    AxisOrder,
    /// No question, but the promise that the only argument is true.
    Assume,
    /// A function of the module `autodiff`.
    Derivative(DerivativeFn),
}

/// What the library asks for in order to take or to define a derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DerivativeFn {
    /// `(f, x)`: the value of `f` at `x`, and its gradient.
    Gradient,
    /// `(f, x, dx)`: the value of `f` at `x`, and its derivative along `dx`.
    Directional,
    /// `(x)`: `x`, with a derivative of zero.
    Detach,
    /// `(x, f, rule)`: `f(x)`, with the derivative that `rule` gives.
    WithRule,
    /// `(x)`: the sum of a [`Pure::Probe`](crate::Pure::Probe) of `x` for each derivative that is being taken.
    Probe,
    /// `()`: whether any derivative is being taken.
    IsTaken,
}

/// What rustc knows of the operands of an operator that is not a `#[func]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// They are numbers or `bool`s, rather than references or type parameters, in a compound assignment. For an
    /// index, the type that is indexed is an array or a slice.
    Primitive,
    /// They are compared by pairs of values of one type.
    Alike,
    /// They are neither primitive nor alike.
    Other,
}

/// What a kernel is specialised on, for one argument.
#[derive(Clone, Debug)]
pub enum Argument {
    /// A value that takes one launch parameter for each scalar.
    Value(Type),
    /// Such a value that the host lends by `&mut`, so that the kernel can change it.
    Field(Type),
    /// A `#[comptime]` value, which takes no launch parameter.
    Constant(Type, Vec<Const>),
    /// An array of such elements. It takes a launch parameter for its address, then one for each axis.
    Array(Type, ArrayLayout),
    /// A reference.
    Ref(Box<Argument>),
    /// A struct or an `Option`, with its fields.
    Record(&'static Record, Vec<Argument>),
    /// `[A; N]`
    List(Vec<Argument>),
    /// What a `None` would have held.
    Absent,
}
