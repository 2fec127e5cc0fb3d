//! Expressions, other than calls and control flow.

use quadrille_syntax::{self as tree, ExprKind, Operator, Passing};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, Result, UnOp};

use super::{Parser, SELF, forbid_cfg, passing};

pub(super) fn no_structs(culprit: &impl ToTokens) -> Error {
    Error::new_spanned(culprit, "structs and enums are not supported in a kernel: use a tuple or an array")
}

/// The operator, and whether it is a compound assignment. `None` for `&&` and `||`.
fn operator(op: &BinOp) -> Option<(Operator, bool)> {
    macro_rules! table {
        ($($plain:ident $(/ $assign:ident)?),*) => {
            match op {
                $(BinOp::$plain(_) => Some((Operator::$plain, false)),
                $(BinOp::$assign(_) => Some((Operator::$plain, true)),)?)*
                _ => None,
            }
        };
    }
    table! {
        Add / AddAssign, Sub / SubAssign, Mul / MulAssign, Div / DivAssign, Rem / RemAssign,
        BitAnd / BitAndAssign, BitOr / BitOrAssign, BitXor / BitXorAssign, Shl / ShlAssign, Shr / ShrAssign,
        Eq, Ne, Lt, Le, Gt, Ge
    }
}

impl Parser {
    pub(super) fn expr(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        self.operand(expr, false)
    }

    pub(super) fn boxed(&mut self, expr: &mut Expr) -> Result<Box<tree::Expr>> {
        self.expr(expr).map(Box::new)
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<Vec<tree::Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// `cast` holds directly under `as`, and where rustc passes the cast's type down from there.
    pub(super) fn operand(&mut self, expr: &mut Expr, cast: bool) -> Result<tree::Expr> {
        forbid_cfg(super::control::attributes(expr))?;
        if let Some(literal) = self.literal(expr, cast)? {
            return Ok(literal);
        }
        let (span, kind) = match expr {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.operand(expr, cast);
            }
            Expr::Path(_) => return self.path(expr),
            Expr::Const(_) => return Ok(self.constant(expr)),
            Expr::Call(_) | Expr::MethodCall(_) => return self.call(expr),
            Expr::Macro(_) => return self.macro_call(expr),
            Expr::Binary(binary) => (binary.op.span(), self.binary(binary)?),
            Expr::Unary(unary) => (
                unary.op.span(),
                match unary.op {
                    UnOp::Neg(_) => ExprKind::Neg(self.operand(&mut unary.expr, cast)?.into()),
                    UnOp::Not(_) => ExprKind::Not(self.operand(&mut unary.expr, cast)?.into()),
                    _ => ExprKind::Deref(self.boxed(&mut unary.expr)?),
                },
            ),
            Expr::Cast(conversion) => {
                let (span, operand) = (conversion.ty.span(), self.operand(&mut conversion.expr, true)?);
                (span, ExprKind::Cast(operand.into(), self.type_of(expr, span)))
            }
            Expr::Reference(reference) => {
                let passing: Passing = passing(reference.mutability.is_some());
                (reference.and_token.span, ExprKind::Borrow(passing, self.boxed(&mut reference.expr)?))
            }
            Expr::Field(field) => match &field.member {
                syn::Member::Unnamed(number) => {
                    (number.span, ExprKind::Field(self.boxed(&mut field.base)?, number.index))
                }
                syn::Member::Named(name) => return Err(no_structs(name)),
            },
            Expr::Index(index) => (
                index.bracket_token.span.open(),
                ExprKind::Index(self.boxed(&mut index.expr)?, self.boxed(&mut index.index)?),
            ),
            Expr::Assign(assign) => {
                (assign.eq_token.span, ExprKind::Assign(self.boxed(&mut assign.left)?, self.boxed(&mut assign.right)?))
            }
            Expr::Infer(discard) => (discard.underscore_token.span, ExprKind::Discard),
            Expr::Tuple(tuple) => (tuple.paren_token.span.open(), ExprKind::Tuple(self.exprs(&mut tuple.elems)?)),
            Expr::Array(array) => (array.bracket_token.span.open(), ExprKind::Array(self.exprs(&mut array.elems)?)),
            Expr::Repeat(repeat) => {
                let (span, item) = (repeat.bracket_token.span.join(), self.boxed(&mut repeat.expr)?);
                (span, ExprKind::Repeat(item, self.type_of(expr, span)))
            }
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => (
                limits.span(),
                ExprKind::Range(self.boxed(start)?, self.boxed(end)?, matches!(limits, syn::RangeLimits::Closed(_))),
            ),
            Expr::Range(_) => return Err(Error::new_spanned(expr, "a range in a kernel needs both its ends")),
            Expr::Struct(_) => return Err(no_structs(expr)),
            Expr::Closure(_) => {
                return Err(Error::new_spanned(expr, "closures are not supported in a kernel: write a `#[func]`"));
            }
            Expr::Try(_) => {
                return Err(Error::new_spanned(expr, "`?` is not supported in a kernel, which returns nothing"));
            }
            _ => return self.control(expr, cast),
        };
        Ok(self.node(span, kind))
    }

    fn path(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        if let Expr::Path(syn::ExprPath { qself: None, path, .. }) = expr
            && let Some(name) = path.get_ident()
        {
            let name = if name == "self" { syn::Ident::new(SELF, name.span()) } else { name.clone() };
            if name == "None" {
                return Err(no_structs(&name));
            }
            if let Some(variable) = self.variable(&name) {
                *path = name.clone().into();
                return Ok(self.node(name.span(), ExprKind::Variable(variable)));
            }
        }
        Ok(self.constant(expr))
    }

    fn binary(&mut self, binary: &mut syn::ExprBinary) -> Result<ExprKind> {
        let (left, right) = (self.boxed(&mut binary.left)?, self.boxed(&mut binary.right)?);
        Ok(match operator(&binary.op) {
            Some((op, false)) => ExprKind::Binary(op, left, right),
            Some((op, true)) => ExprKind::Update(op, left, right),
            None if matches!(binary.op, BinOp::And(_)) => {
                ExprKind::If(left, right, self.node(binary.op.span(), ExprKind::Bool(false)).into())
            }
            None => ExprKind::If(left, self.node(binary.op.span(), ExprKind::Bool(true)).into(), right),
        })
    }
}
