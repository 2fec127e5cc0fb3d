//! Keeps an expression that came from a `macro_rules!` argument in one piece.
//!
//! An argument such as `$e` arrives in invisible brackets. rustc ignores those brackets in what a procedural macro
//! returns, so with `$e` as `a + b`, the code `$e * 2` would become `a + b * 2`. This visitor removes the invisible
//! brackets. syn then writes real brackets wherever precedence needs them.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Token};

/// The visitor that removes the invisible brackets.
#[derive(Default)]
pub(crate) struct Fragments {
    /// Whether it has removed any.
    found: bool,
}

impl VisitMut for Fragments {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr
            && group.attrs.is_empty()
            && is_open(&group.expr)
        {
            *expr = std::mem::replace(&mut *group.expr, Expr::PLACEHOLDER);
            self.found = true;
        }
    }

    /// Visits the arguments of macros such as `assert!`, which syn leaves as tokens.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let Ok(mut args) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) else { return };
        let mut inner = Self::default();
        args.iter_mut().for_each(|arg| inner.visit_expr_mut(arg));
        if inner.found {
            call.tokens = args.into_token_stream();
            self.found = true;
        }
    }
}

/// Returns whether an operator beside `expr` could bind a part of it.
fn is_open(expr: &Expr) -> bool {
    use Expr::*;
    matches!(expr, Assign(_) | Binary(_) | Cast(_) | Closure(_) | Range(_) | Reference(_) | Unary(_))
}
