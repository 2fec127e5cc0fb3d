//! Lets a formula be written with Rust's operators. `(x >> 23) & 255` adds two operations and two constants to the formula of `x`.

use std::cell::RefCell;
use std::ops;

use quadrille_ir::{Const, Pure, Scalar};

/// One step of a formula. Operands are the positions of earlier steps.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Param(usize),
    Const(Const),
    Pure(Pure, Vec<usize>),
}

/// A function with no branch, whose result is that of its last step.
pub(crate) struct Formula(pub Vec<Node>);

impl Formula {
    pub(super) fn new(params: &[Scalar], build: impl for<'f> FnOnce(&[Term<'f>]) -> Term<'f>) -> Self {
        let nodes = RefCell::new((0..params.len()).map(Node::Param).collect());
        let terms: Vec<Term> =
            params.iter().enumerate().map(|(position, &ty)| Term { nodes: &nodes, position, ty }).collect();
        let last = build(&terms).position;
        let mut nodes: Vec<Node> = nodes.into_inner();
        nodes.truncate(last + 1);
        Self(nodes)
    }
}

/// A value in a formula that is being built.
#[derive(Clone, Copy)]
pub(super) struct Term<'f> {
    nodes: &'f RefCell<Vec<Node>>,
    position: usize,
    pub ty: Scalar,
}

/// A term or a number, as the second operand of an operation. A number takes the type of the first operand.
pub(super) trait Beside<'f> {
    fn beside(self, first: Term<'f>) -> Term<'f>;
}

impl<'f> Beside<'f> for Term<'f> {
    /// An integer of another type, such as the amount of a shift, is converted.
    fn beside(self, first: Term<'f>) -> Term<'f> {
        self.cast(first.ty)
    }
}

impl<'f> Beside<'f> for i128 {
    fn beside(self, first: Term<'f>) -> Term<'f> {
        first.constant(Const::int(first.ty, self))
    }
}

impl<'f> Beside<'f> for f64 {
    fn beside(self, first: Term<'f>) -> Term<'f> {
        first.constant(Const::float(first.ty, self))
    }
}

macro_rules! binary {
    (methods: $($method:ident $own:ident),*; operators: $($name:ident $operator:ident $pure:ident),*) => {
        impl<'f> Term<'f> {
            $(pub fn $method(self, other: impl Beside<'f>) -> Self {
                self.apply(Pure::$own, &[other.beside(self)])
            })*
        }

        $(impl<'f, Other: Beside<'f>> ops::$name<Other> for Term<'f> {
            type Output = Self;

            fn $operator(self, other: Other) -> Self {
                self.apply(Pure::$pure, &[other.beside(self)])
            }
        })*
    };
}

binary! {
    methods: equals Eq, differs Ne, below Lt, at_most Le, min Min, max Max, roughly_over FastDiv;
    operators: Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
}

impl<'f> ops::Not for Term<'f> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(Pure::Not, &[])
    }
}

impl<'f> ops::Neg for Term<'f> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Pure::Neg, &[])
    }
}

impl<'f> Term<'f> {
    fn add_node(self, node: Node, ty: Scalar) -> Self {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(node);
        Self { position: nodes.len() - 1, ty, ..self }
    }

    fn constant(self, constant: Const) -> Self {
        self.add_node(Node::Const(constant), constant.ty())
    }

    /// Returns `value` as a term of this type.
    pub fn like(self, value: impl Beside<'f>) -> Self {
        value.beside(self)
    }

    /// Applies an operation whose first operand is this term.
    pub fn apply(self, op: Pure, rest: &[Self]) -> Self {
        let all = [&[self], rest].concat();
        let ty = op
            .result(&Vec::from_iter(all.iter().map(|term| term.ty)))
            .expect("a formula's operands suit its operations");
        self.add_node(Node::Pure(op, all.iter().map(|term| term.position).collect()), ty)
    }

    pub fn cast(self, to: Scalar) -> Self {
        if to == self.ty { self } else { self.apply(Pure::Cast(to), &[]) }
    }

    pub fn bitcast(self, to: Scalar) -> Self {
        self.apply(Pure::Bitcast(to), &[])
    }

    /// Returns `other` where `condition` holds, and this term elsewhere.
    pub fn unless(self, condition: Self, other: impl Beside<'f>) -> Self {
        condition.apply(Pure::Select, &[other.beside(self), self])
    }

    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.apply(Pure::MulAdd, &[factor, addend])
    }
}
