//! Parses literals.
//!
//! The tree holds a number's value, and a slot gives the type that rustc inferred for it. A float is rounded from its
//! text to both `f32` and `f64`, because rounding to `f64` first could change the `f32`.

use quadrille_syntax::{self as tree, ExprKind, Number};
use syn::{Error, Expr, Lit, Result, UnOp};

use super::Parser;

/// Returns the literal that `expr` is, if it is a literal, and whether a `-` stands before it.
pub(super) fn as_literal(expr: &Expr) -> Option<(&Lit, bool)> {
    match expr {
        Expr::Lit(literal) => Some((&literal.lit, false)),
        Expr::Group(syn::ExprGroup { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => as_literal(expr),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => {
            as_literal(expr).filter(|found| !found.1).map(|(literal, _)| (literal, true))
        }
        _ => None,
    }
}

fn number(literal: &Lit, negated: bool) -> Result<Number> {
    let float = |digits: &str| {
        let text = if negated {
            digits.strip_prefix('-').map_or(format!("-{digits}"), str::to_owned)
        } else {
            digits.to_owned()
        };
        let parsed = text.parse().ok().zip(text.parse().ok()).map(|(single, double)| Number::Float(single, double));
        parsed.ok_or_else(|| Error::new(literal.span(), "this is not a float"))
    };
    match literal {
        Lit::Int(int) if int.suffix().starts_with('f') => float(int.base10_digits()),
        Lit::Float(value) => float(value.base10_digits()),
        Lit::Int(int) => {
            int.base10_parse::<i128>().map(|value| Number::Int(if negated { -value } else { value } as u64))
        }
        Lit::Byte(byte) => Ok(Number::Int(byte.value().into())),
        _ => Err(Error::new(
            literal.span(),
            "text is not supported in a kernel: its literals are numbers, `true` and `false`",
        )),
    }
}

impl Parser {
    /// Parses `expr` if it is a literal, and otherwise returns `None`.
    ///
    /// With `from_context`, a literal that has no suffix gets no slot, and takes its type from the cast around it.
    /// Passing it through a slot would hide that cast from rustc's inference.
    pub(super) fn literal(&mut self, expr: &mut Expr, from_context: bool) -> Result<Option<tree::Expr>> {
        let Some((literal, negated)) = as_literal(expr) else { return Ok(None) };
        let span = literal.span();
        let typed = !literal.suffix().is_empty() || matches!(literal, Lit::Byte(_));
        let kind = match literal {
            Lit::Bool(truth) => ExprKind::Bool(truth.value),
            _ => {
                ExprKind::Number(number(literal, negated)?, (typed || !from_context).then(|| self.type_of(expr, span)))
            }
        };
        Ok(Some(self.node(span, kind)))
    }

    /// Parses a literal or a constant in a pattern. The pattern itself is not edited, because it cannot hold a call.
    pub(super) fn pattern_value(&mut self, expr: &Expr) -> Result<Box<tree::Expr>> {
        let value = match as_literal(expr) {
            Some((Lit::Bool(truth), _)) => self.node(truth.span, ExprKind::Bool(truth.value)),
            Some((literal, negated)) => self.node(literal.span(), ExprKind::Number(number(literal, negated)?, None)),
            None => {
                let mut copy = expr.clone();
                let constant = self.constant(&mut copy);
                self.pending.push(syn::Stmt::Expr(copy, Some(Default::default())));
                constant
            }
        };
        Ok(value.into())
    }
}
