//! Parses operators and indexing.
//!
//! An operator stays an operator in the checked copy, because rustc would not infer the types of literals through a
//! function call. Only its operands pass through a slot, so `a + b` becomes `left(slot, a) + right(slot, b)`. From
//! their types, the slot's reader finds the `#[func]` that implements the operator, if there is one.

use proc_macro2::Span;
use quadrille_syntax::{self as tree, ExprKind, Operator, Pattern};
use quote::quote;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Result, UnOp};

use super::inference::{infer_index, is_plain_index, wrap_if_needed};
use super::witness::{statement, unreached};
use super::{Parser, is_library, wrap};

/// Returns the tree's operator, whether it is a compound assignment, and the method that reads its slot. Returns `None`
/// for `&&` and `||`.
fn operator(op: &BinOp) -> Option<(Operator, bool, &'static str)> {
    macro_rules! table {
        ($($plain:ident $method:literal $(/ $assign:ident)?),*) => {
            match op {
                $(BinOp::$plain(_) => Some((Operator::$plain, false, concat!("read_", $method))),
                $(BinOp::$assign(_) => Some((Operator::$plain, true, concat!("read_", $method, "_assign"))),)?)*
                _ => None,
            }
        };
    }
    table! {
        Add "add" / AddAssign, Sub "sub" / SubAssign, Mul "mul" / MulAssign, Div "div" / DivAssign,
        Rem "rem" / RemAssign, BitAnd "bitand" / BitAndAssign, BitOr "bitor" / BitOrAssign,
        BitXor "bitxor" / BitXorAssign, Shl "shl" / ShlAssign, Shr "shr" / ShrAssign,
        Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge"
    }
}

impl Parser {
    /// Returns whether the syntax shows that `expr` is a number or a `bool`. This only saves rustc the work of a slot,
    /// and lowering refuses a wrong guess.
    pub(super) fn is_primitive(&self, expr: &tree::Expr) -> bool {
        match &expr.kind {
            ExprKind::Bool(_) | ExprKind::Number(..) | ExprKind::Cast(..) => true,
            ExprKind::Neg(_, None) | ExprKind::Not(_, None) | ExprKind::Binary(.., None) => true,
            ExprKind::Binary(op, ..) => op.compares(),
            ExprKind::Variable(variable) => self.variables[variable.0 as usize].primitive,
            _ => false,
        }
    }

    /// Records that the variables of `pattern` hold numbers or `bool`s, if `primitive` is set.
    pub(super) fn note_primitive(&mut self, pattern: &Pattern, primitive: bool) {
        for (variable, ..) in pattern.bindings().into_iter().filter(|_| primitive) {
            self.variables[variable.0 as usize].primitive = true;
        }
    }

    /// Parses `*operand`. Lowering takes `&&T` for `&T`, so it needs a slot to tell whether `*x` calls a `Deref`. The operand cannot
    /// pass through that without being moved, so a statement ahead of the current one ties it, if that can name the operand.
    fn dereference(&mut self, unary: &mut syn::ExprUnary) -> Result<ExprKind> {
        let operand = self.boxed(&mut unary.expr)?;
        let mut root = &*operand;
        while let ExprKind::Deref(inner, _) = &root.kind {
            root = inner;
        }
        let is_in_reach =
            matches!(root.kind, ExprKind::Variable(variable) if (variable.0 as usize) < self.before_statement);
        let slot = (is_in_reach && !is_library()).then(|| {
            let (slot, name) = self.slot("read_borrowed_passing", unary.op.span());
            let echo = self.echo(&mut unary.expr);
            self.pending.push(statement(unreached(&quote!(__q::see(#name, &(#echo));))));
            slot
        });
        Ok(ExprKind::Deref(operand, slot))
    }

    pub(super) fn unary(&mut self, unary: &mut syn::ExprUnary, cast: bool) -> Result<ExprKind> {
        let (kind, reader): (fn(_, _) -> _, _) = match unary.op {
            UnOp::Neg(_) => (ExprKind::Neg, "read_neg"),
            UnOp::Not(_) => (ExprKind::Not, "read_not"),
            _ => return self.dereference(unary),
        };
        let operand = self.operand(&mut unary.expr, cast)?;
        // A block would lose the type that a cast passes down to its literal.
        let plain = self.is_primitive(&operand) || (cast && matches!(operand.kind, ExprKind::Sequence(_)));
        if plain {
            return Ok(kind(operand.into(), None));
        }
        let span = unary.op.span();
        let slot = self.pass_through(&mut unary.expr, "only", reader, span);
        // `only` returns the operand in a tuple. Otherwise rustc would expect the operand to have the type of the
        // result.
        let base = take(&mut unary.expr);
        let member = syn::Member::Unnamed(syn::Index { index: 0, span });
        *unary.expr = syn::ExprField { attrs: Vec::new(), base, dot_token: syn::Token![.](span), member }.into();
        Ok(kind(operand.into(), Some(slot)))
    }

    pub(super) fn binary(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Binary(binary) = expr else { unreachable!("the expression is binary") };
        let span = binary.op.span();
        let left = self.boxed(&mut binary.left)?;
        let right = self.boxed(&mut binary.right)?;
        let Some((op, assigns, reader)) = operator(&binary.op) else {
            let and = matches!(binary.op, BinOp::And(_));
            let decided = self.node(span, ExprKind::Bool(!and)).into();
            let kind = if and { ExprKind::If(left, right, decided) } else { ExprKind::If(left, decided, right) };
            return Ok(self.node(span, kind));
        };
        let slot = (!self.is_primitive(&left) || !self.is_primitive(&right)).then(|| self.slot(reader, span));
        match &slot {
            None => {}
            Some((_, name)) if op.compares() => {
                // `<` would reborrow a `&mut` on its right, which it cannot do through a `&`.
                let equates = matches!(op, Operator::Eq | Operator::Ne);
                for (operand, wrapper) in [(&mut binary.left, "compared"), (&mut binary.right, "compared_to")] {
                    let lent = lend(operand, wrapper, name, false, span);
                    *operand = if equates { place(lent, span) } else { lent.into() };
                }
            }
            Some((number, name)) => {
                wrap(&mut binary.right, "right", name, span);
                if assigns {
                    *expr = update(binary, name, span);
                    let reader = &mut self.slots[number.0 as usize].1;
                    *reader = quote::quote_spanned!(span=> #name.ordered(#reader));
                } else {
                    wrap(&mut binary.left, "left", name, span);
                }
            }
        }
        let kind = if assigns { ExprKind::Update } else { ExprKind::Binary };
        Ok(self.node(span, kind(op, left, right, slot.map(|(slot, _)| slot))))
    }

    /// Parses `a[i]` or `a[i..]`. In the checked copy the index is wrapped in `At`, which lets it index an `Array`.
    pub(super) fn index(&mut self, element: &mut syn::ExprIndex) -> Result<ExprKind> {
        let span = element.bracket_token.span.join();
        let base = self.boxed(&mut element.expr)?;
        let index = self.boxed(&mut element.index)?;
        let is_open = !self.is_typed(&index) && !is_plain_index(&index);
        let echo = (is_open || self.is_generic()).then(|| self.echo(&mut element.expr));
        if let (true, Some(base)) = (is_open, &echo) {
            infer_index(&mut element.index, base, &quote!(__q), span);
        }
        let slot = match echo.filter(|_| self.is_generic()) {
            Some(base) => {
                let (slot, name) = self.slot("read_index", span);
                wrap_if_needed(&mut element.index, &base, Some(&name), &quote!(__q), span);
                slot
            }
            None => self.pass_through(&mut element.index, "at", "read_index", span),
        };
        Ok(ExprKind::Index(base, index, Some(slot)))
    }
}

/// Returns `place op= value`, with the type of the place in a slot. The value is evaluated first, as it is for numbers,
/// so that it may read the place.
fn update(binary: &mut syn::ExprBinary, slot: &syn::Ident, span: Span) -> Expr {
    let left = place(lend(&mut binary.left, "target", slot, true, span), span);
    let name = syn::Ident::new("__value", Span::mixed_site().located_at(span));
    let op = binary.op;
    let mut choice: syn::ExprMatch = syn::parse_quote_spanned!(span=> match () { #name => () });
    let right = Box::new(syn::parse_quote!(#name));
    *choice.arms[0].body = syn::ExprBinary { attrs: Vec::new(), left, op, right }.into();
    choice.expr = take(&mut binary.right);
    choice.into()
}

/// Returns `wrapper(slot, &operand)`, which ties the slot without moving the operand.
fn lend(operand: &mut Expr, wrapper: &str, slot: &syn::Ident, mutable: bool, span: Span) -> Expr {
    let and_token = syn::Token![&](span);
    let mutability = mutable.then(|| syn::Token![mut](span));
    let mut reference = syn::ExprReference { attrs: Vec::new(), and_token, mutability, expr: take(operand) }.into();
    wrap(&mut reference, wrapper, slot, span);
    reference
}

/// Returns `*reference`.
fn place(reference: Expr, span: Span) -> Box<Expr> {
    Box::new(syn::ExprUnary { attrs: Vec::new(), op: UnOp::Deref(syn::Token![*](span)), expr: reference.into() }.into())
}

fn take(operand: &mut Expr) -> Box<Expr> {
    Box::new(std::mem::replace(operand, Expr::PLACEHOLDER))
}
