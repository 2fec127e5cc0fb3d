//! Witnesses: code in the checked copy that makes rustc confirm what the tree assumes.
//!
//! A macro sees only syntax. It cannot tell whether `Left` was renamed by a `use`, or whether `matches!` is std's. So
//! beside such a choice it adds code that fails to compile, or gives a slot another type, if the choice is wrong. That
//! code is unreachable, so rustc infers its types, and the borrow checker ignores it.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Stmt};

use super::{Parser, wrap};

/// An expression of type `()`, in which `code` is type-checked and never reached.
pub(super) fn unreached(code: &TokenStream) -> Expr {
    Expr::Verbatim(quote!('__unreached: {
        break '__unreached;
        #[allow(unreachable_code, unreachable_patterns, irrefutable_let_patterns, unused, deprecated)]
        { #code };
    }))
}

/// A slot that gets the type of the slot `name`, and none of its lifetimes.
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

/// The last part of `expr` that [`Parser::echo`] passes through a slot.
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
    /// A slot that only ties two places of the checked copy together.
    pub(super) fn link(&mut self) -> syn::Ident {
        let name = format_ident!("__link{}", self.links.len());
        self.links.push(name.clone());
        name
    }

    /// Code for a witness that has the type of `expr`, which has been parsed.
    ///
    /// A copy of `expr` would not do, as each closure in it would have a new type. Nor can all of `expr` pass through a
    /// slot, which would move a variable. So the echo of `a[f(x)].y` is `a[value_of(link)].y`, and `f(x)` passes
    /// through `link`. The echo must stand after `expr`.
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

    /// Adds the witnesses of the patterns that were matched against `source`, as [`Parser::after_echo`] does.
    pub(super) fn confirm_patterns(&mut self, source: &mut Expr, witnesses: Vec<PatternWitness>) -> Vec<Stmt> {
        if witnesses.is_empty() {
            return Vec::new();
        }
        self.after_echo(source, |echo| {
            let each = |PatternWitness { skeleton, code }: &PatternWitness| quote!({ let #skeleton = #echo else { loop {} }; #code; });
            witnesses.iter().map(each).collect()
        })
    }

    /// Puts a witness that uses the echo of `source` just where the type of `source` is first known. If `source` is made
    /// only of variables, there is no such place inside it, and the witness is returned to stand before it.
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

/// Asks what a path in a pattern means. A variant of a generic enum has no type apart from what it matches.
pub(super) struct PatternWitness {
    /// The whole pattern, with `__part` in the place of the path, and `_` for all that is beside it.
    pub skeleton: TokenStream,
    /// Ties a slot to the path, given `__part`.
    pub code: TokenStream,
}
