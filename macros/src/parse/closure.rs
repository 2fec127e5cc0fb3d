//! Closures.
//!
//! A generic `#[func]` is asked for its tree by a call, which needs a value of each closure that it
//! takes. So in the checked copy a closure captures only slots, which have no size, and declares anew
//! each variable that it would have captured.

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind};
use quote::{format_ident, quote};
use syn::{Error, Expr, Result, Stmt};

use super::{Parser, RETURN};

/// A variable from outside a closure, as the closure names it.
type Capture = (syn::Ident, tree::Variable);

#[derive(Default)]
pub(super) struct Closures {
    pub parsed: Vec<tree::Closure>,
    /// For each closure around the parser: its first variable, and its captures so far.
    open: Vec<(u32, Vec<Capture>)>,
    /// The slots that carry the types of captures.
    slots: Vec<syn::Ident>,
}

impl Closures {
    pub fn is_inside(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn note_use(&mut self, name: &syn::Ident, variable: tree::Variable) {
        for (first, captures) in &mut self.open {
            if variable.0 < *first && captures.iter().all(|(_, known)| *known != variable) {
                captures.push((name.clone(), variable));
            }
        }
    }

    /// What the checked copy begins with.
    pub fn declarations(&self) -> impl Iterator<Item = Stmt> {
        self.slots.iter().map(|slot| syn::parse_quote!(let #slot = __q::slot();))
    }
}

impl Parser {
    pub(super) fn closure(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Closure(closure) = expr else { unreachable!("the expression is a closure") };
        if let Some(token) = &closure.asyncness {
            return Err(Error::new(token.span, "a closure in a kernel cannot be `async`"));
        }
        let (span, breakables) = (closure.or1_token.span, std::mem::take(&mut self.breakables));
        self.closures.open.push((self.variables.len() as u32, Vec::new()));
        let (params, body) = self.scoped(|this| {
            let params = closure.inputs.iter_mut().map(|input| this.pattern(input, false)).collect::<Result<_>>()?;
            Ok::<_, Error>((params, this.expr(&mut closure.body)?))
        })?;
        let (_, captures) = self.closures.open.pop().expect("the closure is open");
        self.breakables = breakables;

        let moves = closure.capture.replace(syn::Token![move](span)).is_some();
        let (mut stmts, ties): (Vec<Stmt>, Vec<_>) = captures.iter().map(|capture| self.redeclare(capture)).unzip();
        stmts.push(Stmt::Expr(std::mem::replace(&mut closure.body, Expr::PLACEHOLDER), None));
        *closure.body = block(stmts, span);
        // Code that cannot be reached is type-checked, but borrows and moves nothing.
        let tie = syn::parse_quote!(#[allow(unreachable_code)] let () = if __q::never() { loop {}; #(#ties)* };);
        if captures.iter().all(|(_, variable)| (variable.0 as usize) < self.before_statement) {
            // rustc infers the parameters of a bare closure from the arguments after it too.
            self.pending.push(tie);
        } else {
            *expr = block(vec![tie, Stmt::Expr(std::mem::replace(expr, Expr::PLACEHOLDER), None)], span);
        }

        let body = self.node(span, ExprKind::Labelled(RETURN, body.into()));
        let captures = captures.into_iter().map(|(_, variable)| variable).collect();
        self.closures.parsed.push(tree::Closure { params, body, captures, moves });
        Ok(self.node(span, ExprKind::Closure(self.closures.parsed.len() as u32 - 1)))
    }

    /// The `let` inside the closure, and the statement outside that gives it its type.
    fn redeclare(&mut self, (name, variable): &Capture) -> (Stmt, TokenStream) {
        let slot = format_ident!("__capture{}", self.closures.slots.len());
        self.closures.slots.push(slot.clone());
        let mutable = self.variables[variable.0 as usize].mutable.then(|| quote!(mut));
        (syn::parse_quote!(let #mutable #name = __q::value_of(#slot);), quote!(let _ = __q::see(#slot, #name);))
    }
}

fn block(stmts: Vec<Stmt>, span: Span) -> Expr {
    let block = syn::Block { brace_token: syn::token::Brace(span), stmts };
    syn::ExprBlock { attrs: Vec::new(), label: None, block }.into()
}
