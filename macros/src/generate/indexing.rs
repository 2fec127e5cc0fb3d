//! Rewrites indexing so that rustc accepts what a kernel allows.
//!
//! On the host, an `Array` cannot be indexed. It implements `Index` only for the wrapper `At`, so each index in a
//! kernel's code is wrapped in `At`.
//!
//! Such overloaded indexing borrows the whole array while the rest of the line is evaluated, so rustc would refuse
//! `a[a[i]] = 1` and `p[i] += p[j]`. Those inner parts are therefore moved into `let`s ahead of the line.

use proc_macro2::{Span, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, Stmt};

use super::{any_token, support};
use crate::parse::{Destructuring, LoopOptions, infer_index, is_closure, is_library, spell, wrap_if_needed};

/// The visitor that rewrites indexing. It also turns the attributes of loops into ordinary Rust.
#[derive(PartialEq)]
pub(super) enum KernelIndexing {
    /// It rewrites the checked copy, whose indices parsing has already wrapped.
    Checked,
    /// It rewrites the host's copy of a function that may reach an array. It has the names of the variables whose
    /// types may wait for that of an integer literal, and whether the function is generic.
    Host(Vec<String>, bool),
    /// It rewrites the host's copy of any other function, whose indexing stays as it is.
    Plain,
}

/// Returns the name of the variable that `place` is a part of, and the indices on the way from it, in order.
fn indexed(place: &mut Expr) -> Option<(String, Vec<&mut Expr>)> {
    match place {
        Expr::Path(path) => Some((path.path.get_ident()?.to_string(), Vec::new())),
        Expr::Index(element) => indexed(&mut element.expr)
            .map(|(root, before)| (root, before.into_iter().chain([&mut *element.index]).collect())),
        Expr::Field(syn::ExprField { base: inner, .. })
        | Expr::Paren(syn::ExprParen { expr: inner, .. })
        | Expr::Group(syn::ExprGroup { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr: inner, .. }) => indexed(inner),
        _ => None,
    }
}

fn assigns(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(op, AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_))
        || matches!(op, BitAndAssign(_) | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_))
}

/// Returns whether evaluating `tokens` may use the variable `name`. The blocks that only stand for the type of what is
/// indexed do not count.
fn uses(tokens: &impl ToTokens, name: &str) -> bool {
    let mut is_labelled = false;
    tokens.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Group(group) => !std::mem::take(&mut is_labelled) && uses(&group.stream(), name),
        TokenTree::Ident(ident) => {
            is_labelled = ident.to_string().starts_with("__base");
            ident == name
        }
        _ => false,
    })
}

/// Returns the parts of `expr` that have to move into `let`s ahead of it, in the order of evaluation.
fn early_parts(expr: &mut Expr) -> Option<Vec<&mut Expr>> {
    let (place, value) = match expr {
        Expr::Assign(assign) => (&mut assign.left, Some(&mut *assign.right)),
        Expr::Binary(binary) if assigns(&binary.op) => (&mut binary.left, Some(&mut *binary.right)),
        Expr::Reference(reference) if reference.mutability.is_some() => (&mut reference.expr, None),
        Expr::Call(call) => {
            let mut args = call.args.iter_mut();
            let Expr::Reference(syn::ExprReference { mutability: Some(_), expr: place, .. }) = args.next()? else {
                return None;
            };
            let (root, _) = indexed(place).filter(|(_, indices)| !indices.is_empty())?;
            return Some(args.filter(|arg| !matches!(arg, Expr::Reference(_)) && uses(arg, &root)).collect());
        }
        Expr::MethodCall(call) => {
            let (root, indices) = indexed(&mut call.receiver).filter(|(_, indices)| !indices.is_empty())?;
            // A variable stays in its place if it can, because a `let` would move a `&mut` that a call only borrows.
            let all: Vec<Expr> = call.args.iter().cloned().collect();
            let stays = |k: usize| match indexed(&mut all[k].clone()) {
                Some((own, indices)) => {
                    own != root && indices.is_empty() && !all[k + 1..].iter().any(|it| uses(it, &own))
                }
                None => matches!(all[k], Expr::Reference(_)) || is_closure(&all[k]),
            };
            let args = call.args.iter_mut().enumerate().filter(|&(k, _)| !stays(k)).map(|(_, arg)| arg);
            let parts: Vec<&mut Expr> = indices.into_iter().chain(args).collect();
            return parts.iter().any(|part| uses(part, &root)).then_some(parts);
        }
        _ => return None,
    };
    let (root, indices) = indexed(place).filter(|(_, indices)| !indices.is_empty())?;
    let parts: Vec<&mut Expr> = value.into_iter().chain(indices).collect();
    parts.iter().any(|part| uses(part, &root)).then_some(parts)
}

/// Returns whether one early part of `expr` could change the value of another.
fn order_matters(expr: &mut Expr) -> bool {
    struct Finder(bool);
    impl VisitMut for Finder {
        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            self.0 |= matches!(expr, Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) | Expr::Assign(_))
                || matches!(expr, Expr::Binary(binary) if assigns(&binary.op));
            visit_mut::visit_expr_mut(self, expr);
        }
    }
    let mut finder = Finder(false);
    early_parts(expr).into_iter().flatten().for_each(|part| finder.visit_expr_mut(part));
    finder.0
}

impl KernelIndexing {
    fn is_host(&self) -> bool {
        matches!(self, Self::Host(..))
    }

    /// Returns whether the type of an index in the host's copy may be open. `parse/inference.rs` says why that matters.
    fn may_be_open(&self, index: &Expr) -> bool {
        let Self::Host(untyped, _) = self else { return false };
        let is_open = |token: &TokenTree| match token {
            TokenTree::Ident(name) => untyped.iter().any(|open| name == open),
            TokenTree::Literal(number) => number.to_string().len() > 9,
            TokenTree::Punct(sign) => sign.as_char() == '<',
            TokenTree::Group(_) => false,
        };
        !matches!(index, Expr::Cast(_) | Expr::Range(_)) && any_token(index, &is_open)
    }

    /// Moves the parts of `expr` that are evaluated ahead of it into the `let`s that it returns.
    fn hoist(&mut self, expr: &mut Expr) -> Vec<Stmt> {
        let parts = (*self != Self::Plain).then(|| early_parts(expr)).flatten().into_iter().flatten();
        let hoist = |(number, part): (usize, &mut Expr)| {
            let name = format_ident!("__operand{number}", span = syn::spanned::Spanned::span(part));
            let mut value = std::mem::replace(part, syn::parse_quote!(#name));
            self.visit_expr_mut(&mut value);
            syn::parse_quote!(let #name = #value;)
        };
        parts.enumerate().map(hoist).collect()
    }

    /// Returns the host's code for `place op= value`. `early` holds the `let` of the value, and then those of the
    /// indices.
    ///
    /// Rust evaluates the indices first unless both sides have primitive types. Only rustc knows whether they do, so
    /// the code has both orders, and a slot chooses between them.
    fn in_either_order(early: &[Stmt], update: &syn::ExprBinary) -> Expr {
        let support = support();
        let syn::ExprBinary { left, right, .. } = update;
        let value = &early[0];
        let indices = &early[1..];
        syn::parse_quote!({
            use #support::methods::NotPrimitive as _;
            let __types = #support::slot();
            #[allow(unreachable_code, unused)]
            '__unreached: {
                break '__unreached;
                #(#early)*
                #support::updated(__types, &#left);
                #support::right(__types, #right);
            }
            if __types.is_primitive() { #(#early)* #update } else { #(#indices)* #value #update }
        })
    }
}

impl VisitMut for KernelIndexing {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    /// Visits the arguments of macros such as `assert!`, which syn leaves as tokens.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let arguments = |input: syn::parse::ParseStream| {
            let mut exprs = vec![input.parse::<Expr>()?];
            while !call.path.is_ident("matches")
                && input.parse::<Option<syn::Token![,]>>()?.is_some()
                && !input.is_empty()
            {
                exprs.push(input.parse()?);
            }
            Ok((exprs, input.parse::<proc_macro2::TokenStream>()?))
        };
        if self.is_host()
            && let Ok((mut exprs, rest)) = call.parse_body_with(arguments)
        {
            // std's message would show the rewritten condition, so the message is written out first.
            if let ([condition], true) =
                (&exprs[..], call.path.is_ident("assert") || call.path.is_ident("debug_assert"))
            {
                let message = format!("assertion failed: {}", spell(condition.to_token_stream()));
                exprs.extend([syn::parse_quote!("{}"), syn::parse_quote!(#message)]);
            }
            exprs.iter_mut().for_each(|expr| self.visit_expr_mut(expr));
            call.tokens = quote!(#(#exprs),* #rest);
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        // Parsing has reported any error in these.
        let options = LoopOptions::take(expr).unwrap_or_default();
        options.restate(expr);
        // In `(a[a[0]], x) = value`, each index has to be evaluated ahead of its own place.
        if *self != Self::Plain
            && let Some(mut parts) = Destructuring::of(expr)
            && parts.assignments.iter_mut().any(|assignment| early_parts(assignment).is_some())
        {
            parts.replace(expr);
        }
        let order_matters = matches!(expr, Expr::Binary(_)) && self.is_host() && !is_library() && order_matters(expr);
        let mut early = self.hoist(expr);
        let is_open = matches!(expr, Expr::Index(element) if self.may_be_open(&element.index));
        visit_mut::visit_expr_mut(self, expr);
        // On the host these methods of an `Array` return a `Result`, which they do not in a kernel.
        if let (true, Expr::MethodCall(call)) = (self.is_host(), &*expr)
            && ["fill", "copy_from", "copy_from_slice"].iter().any(|name| call.method == name)
        {
            let support = support();
            *expr = syn::parse_quote!(#support::Outcome(#call).without_result());
        }
        if let (true, Expr::Index(element)) = (self.is_host(), &mut *expr) {
            let span = element.bracket_token.span.join();
            let mut support: Vec<_> = support().into_iter().collect();
            support.iter_mut().for_each(|token| token.set_span(Span::call_site().located_at(span)));
            let support = quote!(#(#support)*);
            let base = &element.expr;
            let base = quote!((#base));
            if is_open {
                infer_index(&mut element.index, &base, &support, span);
            }
            if matches!(self, Self::Host(_, true)) {
                wrap_if_needed(&mut element.index, &base, None, &support, span);
            } else {
                let mut at: syn::ExprCall = syn::parse_quote_spanned!(span=> #support::At::new());
                at.args.push(std::mem::replace(&mut element.index, Expr::PLACEHOLDER));
                *element.index = at.into();
            }
        }
        if let (true, Expr::Binary(update)) = (order_matters, &*expr) {
            *expr = Self::in_either_order(&early, update);
        } else if !early.is_empty() {
            early.push(Stmt::Expr(std::mem::replace(expr, Expr::PLACEHOLDER), None));
            *expr = syn::ExprBlock {
                attrs: Vec::new(),
                label: None,
                block: syn::Block { brace_token: Default::default(), stmts: early },
            }
            .into();
        }
    }
}
