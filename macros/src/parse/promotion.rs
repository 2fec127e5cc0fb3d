//! Lets a borrowed constant outlive its statement, as it does in plain Rust.
//!
//! Rust gives `&0.0` and `TABLE.iter()` the lifetime `'static`. In the checked copy each literal and constant passes
//! through a function, so rustc would see a temporary instead. It is therefore put behind a reference of any lifetime.

use proc_macro2::Span;
use quadrille_syntax::{self as tree, ExprKind};
use syn::Expr;

/// Returns whether an expression is made of literals and constants alone.
fn is_constant(expr: &tree::Expr) -> bool {
    match &expr.kind {
        ExprKind::Bool(_) | ExprKind::Number(..) | ExprKind::Constant(_) => true,
        ExprKind::Array(parts) | ExprKind::Tuple(parts) => parts.iter().all(is_constant),
        ExprKind::Repeat(inner, _)
        | ExprKind::Neg(inner, _)
        | ExprKind::Cast(inner, _)
        | ExprKind::Borrow(_, inner) => is_constant(inner),
        ExprKind::Binary(_, left, right, _) => is_constant(left) && is_constant(right),
        ExprKind::Struct(literal) => {
            literal.base.iter().chain(literal.fields.iter().map(|field| &field.1)).all(is_constant)
        }
        _ => false,
    }
}

/// Rewrites `place`, which is about to be borrowed, if it is a constant or a part of one. `parsed` is its tree.
pub(super) fn promote(place: &mut Expr, parsed: &tree::Expr, span: Span) {
    match (&mut *place, &parsed.kind) {
        (Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }), _) => {
            promote(expr, parsed, span);
        }
        (Expr::Field(syn::ExprField { base, .. }), ExprKind::Field(inner, _))
        | (Expr::Index(syn::ExprIndex { expr: base, .. }), ExprKind::Index(inner, ..)) => promote(base, inner, span),
        _ if is_constant(parsed) => {
            let mut wrapped: syn::ExprCall = syn::parse_quote_spanned!(span=> __q::Promoted());
            wrapped.args.push(std::mem::replace(place, Expr::PLACEHOLDER));
            let mut pointer: syn::ExprMethodCall = syn::parse_quote_spanned!(span=> wrapped.pointer());
            *pointer.receiver = wrapped.into();
            let op = syn::UnOp::Deref(syn::Token![*](span));
            let expr = Box::new(syn::ExprUnary { attrs: Vec::new(), op, expr: Box::new(pointer.into()) }.into());
            *place = syn::ExprParen { attrs: Vec::new(), paren_token: syn::token::Paren(span), expr }.into();
        }
        _ => {}
    }
}
