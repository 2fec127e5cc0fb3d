//! Provides the tools for *witnesses*: code in the checked copy that makes rustc confirm what the tree assumes.
//!
//! A macro sees only syntax. It cannot tell whether `Left` was renamed by a `use`, or whether `matches!` is std's. So
//! beside such a guess it adds code that fails to compile, or gives a slot another type, if the guess is wrong. That
//! code is unreachable, so rustc infers its types, and the borrow checker ignores it.
//!
//! The witnesses of calls are in `resolution.rs`, of variants in `pattern.rs`, of variables in `scope.rs`, and of
//! macros in `macro_call.rs`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Stmt};

use super::{Parser, wrap};

/// Returns an expression of type `()`, in which `code` is type-checked and never reached.
pub(super) fn unreached(code: &TokenStream) -> Expr {
    Expr::Verbatim(quote!('__unreached: {
        break '__unreached;
        #[allow(unreachable_code, unreachable_patterns, irrefutable_let_patterns, unused, deprecated)]
        { #code };
    }))
}

/// Returns an expression for a new slot that has the same type as the slot `name`, but is tied to none of its
/// lifetimes.
pub(super) fn apart(name: &syn::Ident) -> TokenStream {
    quote!('__slot: { break '__slot __q::slot(); #[allow(unreachable_code)] #name })
}

pub(super) fn statement(expr: Expr) -> Stmt {
    Stmt::Expr(expr, Some(Default::default()))
}

/// Replaces `expr` by `{ first; expr }`.
pub(super) fn precede(expr: &mut Expr, first: Vec<Stmt>, span: Span) {
    if !first.is_empty() {
        let last = Stmt::Expr(std::mem::replace(expr, Expr::PLACEHOLDER), None);
        let block =
            syn::Block { brace_token: syn::token::Brace(span), stmts: first.into_iter().chain([last]).collect() };
        *expr = syn::ExprBlock { attrs: Vec::new(), label: None, block }.into();
    }
}

/// Returns the last part of `expr` that [`Parser::echo`] passes through a slot.
fn last_computed(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Path(_) => None,
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. })
        | Expr::Group(syn::ExprGroup { expr: inner, .. })
        | Expr::Reference(syn::ExprReference { expr: inner, .. }) => last_computed(inner),
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), .. }) => {
            let Expr::Unary(unary) = expr else { unreachable!("it was just matched") };
            last_computed(&mut unary.expr)
        }
        Expr::Index(element) => last_computed(&mut element.index),
        Expr::Tuple(tuple) => tuple.elems.iter_mut().rev().find_map(last_computed),
        _ => Some(expr),
    }
}

impl Parser {
    /// Returns the variable of a new *link*: a slot that is never read, and only carries a type from one part of the
    /// checked copy to another.
    pub(super) fn link(&mut self) -> syn::Ident {
        let name = format_ident!("__link{}", self.links.len());
        self.links.push(name.clone());
        name
    }

    /// Returns the *echo* of `expr`, which has been parsed: code that has the same type, for use in a witness after
    /// `expr`.
    ///
    /// A copy of `expr` would not do, as each closure in the copy would have a new type. Nor can all of `expr` pass
    /// through a slot, which would move a variable. So only the computed parts pass through links. The echo of
    /// `a[f(x)].y` is `a[value_of(link)].y`, and `f(x)` passes through `link`.
    pub(super) fn echo(&mut self, expr: &mut Expr) -> TokenStream {
        match expr {
            Expr::Path(variable) => quote!(#variable),
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => self.echo(expr),
            Expr::Field(syn::ExprField { base, member, .. }) => {
                let base = self.echo(base);
                quote!((#base).#member)
            }
            Expr::Reference(syn::ExprReference { and_token, mutability, expr, .. }) => {
                let inner = self.echo(expr);
                quote!(#and_token #mutability (#inner))
            }
            Expr::Unary(syn::ExprUnary { op: op @ syn::UnOp::Deref(_), expr, .. }) => {
                let inner = self.echo(expr);
                quote!(#op (#inner))
            }
            Expr::Index(element) => {
                let base = self.echo(&mut element.expr);
                let index = self.echo(&mut element.index);
                quote_spanned!(element.bracket_token.span.join()=> (#base)[#index])
            }
            Expr::Tuple(tuple) => {
                let fields: Vec<_> = tuple.elems.iter_mut().map(|field| self.echo(field)).collect();
                quote!((#(#fields,)*))
            }
            _ => {
                let link = self.link();
                wrap(expr, "see", apart(&link), Span::call_site());
                quote!(__q::value_of(#link))
            }
        }
    }

    /// Adds the witnesses of the patterns that were matched against `source`. Returns the statements that the caller
    /// must put before `source`, as [`Parser::after_echo`] does.
    pub(super) fn confirm_patterns(&mut self, source: &mut Expr, witnesses: Vec<PatternWitness>) -> Vec<Stmt> {
        if witnesses.is_empty() {
            return Vec::new();
        }
        self.after_echo(source, |echo| {
            let each = |PatternWitness { skeleton, code }: &PatternWitness| quote!({ let #skeleton = #echo else { loop {} }; #code; });
            witnesses.iter().map(each).collect()
        })
    }

    /// Inserts a witness that uses the echo of `source`, at the point inside `source` where its type is first known. If
    /// `source` is made only of variables, it has no such point, and the witness is returned for the caller to put
    /// before it.
    pub(super) fn after_echo(
        &mut self,
        source: &mut Expr,
        witness: impl FnOnce(&TokenStream) -> TokenStream,
    ) -> Vec<Stmt> {
        let code = unreached(&witness(&self.echo(source)));
        let Some(part) = last_computed(source) else { return vec![statement(code)] };
        let mut both: syn::ExprCall = syn::parse_quote!(__q::then());
        both.args.extend([std::mem::replace(part, Expr::PLACEHOLDER), code]);
        *part = both.into();
        Vec::new()
    }
}

/// A witness that asks what a path in a pattern means. It matches the real value, because a variant of a generic enum
/// has no type on its own.
pub(super) struct PatternWitness {
    /// The whole pattern, with `__part` in place of the path and `_` in place of everything else.
    pub skeleton: TokenStream,
    /// The code that ties a slot to the path, given `__part`.
    pub code: TokenStream,
}
