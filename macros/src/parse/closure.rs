//! Parses closures.
//!
//! The reflection call of a generic `#[func]` needs a value of each closure type that the function takes. Such a value
//! can be made from nothing only if the closure has no size. So in the checked copy a closure captures only slots, and
//! declares anew each variable that it would have captured. For example, `|x| x * scale` becomes roughly `move |x| {
//! let scale = value_of(link); x * scale }`, and a statement outside gives `link` the type of `scale`.
//!
//! The result of `|i| &table[i]` would then borrow a local variable. So such a result is given new lifetimes.

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind};
use quote::quote;
use syn::{Error, Expr, Result, Stmt};

use super::pattern::defer_alternatives;
use super::witness::{apart, precede};
use super::{Parser, RETURN, is_library, wrap};

/// A variable from outside a closure, with the identifier by which the closure names it.
type Capture = (syn::Ident, tree::Variable);

/// The closures of the function that is being parsed.
#[derive(Default)]
pub(super) struct Closures {
    pub parsed: Vec<tree::Closure>,
    /// For each closure around the current expression, the number of its first own variable and its captures so far.
    open: Vec<(u32, Vec<Capture>)>,
}

impl Closures {
    pub fn is_inside(&self) -> bool {
        !self.open.is_empty()
    }

    /// Records `variable` as a capture of each open closure that it was declared outside of.
    pub fn note_use(&mut self, name: &syn::Ident, variable: tree::Variable) {
        for (first, captures) in &mut self.open {
            if variable.0 < *first && captures.iter().all(|(_, known)| *known != variable) {
                captures.push((name.clone(), variable));
            }
        }
    }
}

/// Returns whether `expr` gives a closure that is written in it. rustc infers such a closure's parameters from where it
/// stands.
pub(crate) fn is_closure(expr: &Expr) -> bool {
    match expr {
        Expr::Closure(_) => true,
        Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Group(syn::ExprGroup { expr, .. })
        | Expr::Reference(syn::ExprReference { expr, .. })
        | Expr::Break(syn::ExprBreak { expr: Some(expr), .. }) => is_closure(expr),
        Expr::Block(syn::ExprBlock { label, block, .. }) => {
            let giver = if label.is_some() { block.stmts.first() } else { block.stmts.last() };
            matches!(giver, Some(Stmt::Expr(expr, _)) if is_closure(expr))
        }
        _ => false,
    }
}

/// Returns whether the value of `expr` may hold a reference, as far as its syntax shows.
fn may_borrow(expr: &tree::Expr) -> bool {
    match &expr.kind {
        ExprKind::Borrow(..) | ExprKind::Call(_) | ExprKind::Struct(_) => true,
        ExprKind::Tuple(parts) | ExprKind::Array(parts) => parts.iter().any(may_borrow),
        ExprKind::Sequence(parts) => {
            parts.last().is_some_and(|last| may_borrow(last) || matches!(last.kind, ExprKind::Variable(_)))
        }
        ExprKind::If(_, first, second) => may_borrow(first) || may_borrow(second),
        ExprKind::Match(_, arms) => arms.iter().any(|arm| may_borrow(&arm.body)),
        _ => false,
    }
}

impl Parser {
    pub(super) fn closure(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Closure(closure) = expr else { unreachable!("the expression is a closure") };
        if let Some(token) = &closure.asyncness {
            return Err(Error::new(token.span, "a closure in a kernel cannot be `async`"));
        }
        let span = closure.or1_token.span;
        let breakables = std::mem::take(&mut self.breakables);
        let deferred = closure.inputs.iter_mut().enumerate().filter_map(|(k, input)| defer_alternatives(input, k));
        precede(&mut closure.body, deferred.collect(), span);
        let referents = self.result_referents(&closure.output);
        self.closures.open.push((self.variables.len() as u32, Vec::new()));
        let (params, body) = self.scoped(|this| {
            let params = closure.inputs.iter_mut().map(|input| this.irrefutable(input)).collect::<Result<_>>()?;
            Ok::<_, Error>((params, this.expr(&mut closure.body)?))
        })?;
        let (_, captures) = self.closures.open.pop().expect("the closure is open");
        self.breakables = breakables;

        let moves = closure.capture.replace(syn::Token![move](span)).is_some();
        let (stmts, ties): (Vec<Stmt>, Vec<_>) = captures.iter().map(|capture| self.redeclare(capture)).unzip();
        let may_be_borrowed = |(_, variable): &Capture| !self.variables[variable.0 as usize].primitive;
        if !moves && !is_library() && captures.iter().any(may_be_borrowed) && may_borrow(&body) {
            let link = apart(&self.link());
            wrap(&mut closure.body, "with_new_lifetimes", quote!(#link, #link), Span::call_site().located_at(span));
        }
        precede(&mut closure.body, stmts, span);
        // Code that cannot be reached is type-checked, but borrows and moves nothing.
        let tie = syn::parse_quote!(#[allow(unreachable_code)] let () = if __q::never() { loop {}; #(#ties)* };);
        if captures.iter().all(|(_, variable)| (variable.0 as usize) < self.before_statement) {
            // The statement goes ahead of the current one where it can. A closure in a block would lose the inference
            // of its parameters from the arguments after it.
            self.pending.push(tie);
        } else {
            precede(expr, vec![tie], span);
        }

        let body = self.node(span, ExprKind::Labelled(RETURN, body.into()));
        let captures = captures.into_iter().map(|(_, variable)| variable).collect();
        self.closures.parsed.push(tree::Closure { params, body, captures, moves, referents });
        Ok(self.node(span, ExprKind::Closure(self.closures.parsed.len() as u32 - 1)))
    }

    /// Returns the `let` that declares a captured variable inside the closure, and the statement outside that gives it
    /// its type.
    fn redeclare(&mut self, (name, variable): &Capture) -> (Stmt, TokenStream) {
        let slot = self.link();
        let mutable = self.variables[variable.0 as usize].mutable.then(|| quote!(mut));
        (syn::parse_quote!(let #mutable #name = __q::value_of(#slot);), quote!(let _ = __q::see(#slot, #name);))
    }
}
