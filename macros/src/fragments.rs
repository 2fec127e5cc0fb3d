//! Keeps the `$e` of a `macro_rules!` in one piece.
//!
//! It arrives in invisible brackets, which rustc ignores in what a procedural macro gives back, so that `$e * 2` would
//! become `a + b * 2`. Without them, syn writes real brackets wherever precedence needs some.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Token};

#[derive(Default)]
pub(crate) struct Fragments {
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

    /// The arguments of `assert!` and its like.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let Ok(mut args) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) else { return };
        let mut inner = Self::default();
        args.iter_mut().for_each(|arg| inner.visit_expr_mut(arg));
        if inner.found {
            (call.tokens, self.found) = (args.into_token_stream(), true);
        }
    }
}

/// Whether an operator beside it could take a part of it.
fn is_open(expr: &Expr) -> bool {
    use Expr::*;
    matches!(expr, Assign(_) | Binary(_) | Cast(_) | Closure(_) | Range(_) | Reference(_) | Unary(_))
}
