//! Rewrites an assignment to several places at once as Rust defines it.
//!
//! For example, `Point { x, y: b[0] } = point` becomes `{ let Point { x: p0, y: p1 } = point; x = p0; b[0] = p1; }`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Token};

/// An assignment to several places, taken apart into the pattern of a `let` and an assignment for each place.
#[derive(Default)]
pub(crate) struct Destructuring {
    pattern: TokenStream,
    pub assignments: Vec<Expr>,
    /// Whether it has a struct or a `..`, which the tree cannot assign to.
    pub needs_pattern: bool,
}

impl Destructuring {
    /// Takes `expr` apart, if it is such an assignment.
    pub fn of(expr: &Expr) -> Option<Self> {
        let Expr::Assign(syn::ExprAssign { left, .. }) = expr else { return None };
        matches!(**left, Expr::Tuple(_) | Expr::Array(_) | Expr::Struct(_) | Expr::Call(_)).then(|| {
            let mut this = Self::default();
            this.pattern = this.pattern(left);
            this
        })
    }

    /// Replaces `expr`, which this was made from, by the `let` and the assignments.
    pub fn replace(self, expr: &mut Expr) {
        let Expr::Assign(syn::ExprAssign { right, eq_token, .. }) = &*expr else { return };
        let Self { pattern, assignments, .. } = self;
        *expr = syn::parse_quote_spanned!(eq_token.span=> { let #pattern = #right; #(#assignments;)* });
    }

    /// Returns the pattern for `target`, and records an assignment for each place in it.
    fn pattern(&mut self, target: &Expr) -> TokenStream {
        self.needs_pattern |= matches!(target, Expr::Struct(_) | Expr::Call(_) | Expr::Range(_));
        match target {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => self.pattern(expr),
            Expr::Infer(_) | Expr::Range(syn::ExprRange { start: None, end: None, .. }) => quote!(#target),
            Expr::Tuple(tuple) => {
                let parts = self.patterns(&tuple.elems);
                quote!((#parts))
            }
            Expr::Array(array) => {
                let parts = self.patterns(&array.elems);
                quote!([#parts])
            }
            Expr::Call(syn::ExprCall { func, args, .. }) if matches!(**func, Expr::Path(_)) => {
                let parts = self.patterns(args);
                quote!(#func(#parts))
            }
            Expr::Struct(syn::ExprStruct { path, fields, dot2_token, .. }) => {
                let members = fields.iter().map(|field| &field.member);
                let parts: Vec<_> = fields.iter().map(|field| self.pattern(&field.expr)).collect();
                quote!(#path { #(#members: #parts,)* #dot2_token })
            }
            _ => {
                let name = format_ident!("__part{}", self.assignments.len(), span = target.span());
                self.assignments.push(syn::parse_quote_spanned!(target.span()=> #target = #name));
                quote!(#name)
            }
        }
    }

    fn patterns(&mut self, targets: &Punctuated<Expr, Token![,]>) -> TokenStream {
        let parts = targets.iter().map(|target| self.pattern(target));
        quote!(#(#parts,)*)
    }
}
