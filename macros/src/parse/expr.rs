//! Dispatches on the form of an expression, and parses the forms that have no file of their own.

use quadrille_syntax::{self as tree, ExprKind, Passing};
use syn::spanned::Spanned;
use syn::{Expr, Result};

use super::promotion::promote;
use super::record::{last_name, member_name};
use super::scope::in_checked_copy;
use super::{Destructuring, Parser, forbid_cfg, passing};

impl Parser {
    /// Returns the tree of `expr`, and edits `expr` into its form in the checked copy.
    pub(super) fn expr(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        self.operand(expr, false)
    }

    pub(super) fn boxed(&mut self, expr: &mut Expr) -> Result<Box<tree::Expr>> {
        self.expr(expr).map(Box::new)
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<Vec<tree::Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// Does what [`Self::expr`] does. `cast` is set directly under `as`, and wherever rustc passes the cast's type down
    /// from there. A literal in such a place takes its type from the cast.
    pub(super) fn operand(&mut self, expr: &mut Expr, cast: bool) -> Result<tree::Expr> {
        forbid_cfg(super::attributes::attributes(expr))?;
        if let Some(parts) = Destructuring::of(expr).filter(|parts| parts.needs_pattern) {
            parts.replace(expr);
        }
        if let Some(literal) = self.literal(expr, cast)? {
            return Ok(literal);
        }
        let (span, kind) = match expr {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.operand(expr, cast);
            }
            Expr::Path(_) => return self.path(expr),
            Expr::Const(_) => return Ok(self.constant(expr)),
            Expr::Call(_) => return self.call(expr),
            Expr::MethodCall(_) => return self.method_call(expr),
            Expr::Macro(_) => return self.macro_call(expr),
            Expr::Binary(_) => return self.binary(expr),
            Expr::Struct(_) => return self.struct_literal(expr),
            Expr::Closure(_) => return self.closure(expr),
            Expr::Try(_) => return self.question_mark(expr),
            Expr::Unary(unary) => (unary.op.span(), self.unary(unary, cast)?),
            Expr::Cast(conversion) => {
                super::check_type(&conversion.ty)?;
                let span = conversion.ty.span();
                let operand = self.operand(&mut conversion.expr, true)?;
                (span, ExprKind::Cast(operand.into(), self.type_of(expr, span)))
            }
            Expr::Reference(reference) => {
                let passing: Passing = passing(reference.mutability.is_some());
                let operand = self.boxed(&mut reference.expr)?;
                if passing == Passing::Shared {
                    promote(&mut reference.expr, &operand, reference.and_token.span);
                }
                (reference.and_token.span, ExprKind::Borrow(passing, operand))
            }
            Expr::Field(field) => {
                (field.member.span(), ExprKind::Field(self.boxed(&mut field.base)?, member_name(&field.member)))
            }
            Expr::Index(element) => (element.bracket_token.span.open(), self.index(element)?),
            Expr::Assign(assign) => {
                (assign.eq_token.span, ExprKind::Assign(self.boxed(&mut assign.left)?, self.boxed(&mut assign.right)?))
            }
            Expr::Infer(discard) => (discard.underscore_token.span, ExprKind::Discard),
            Expr::Tuple(tuple) => (tuple.paren_token.span.open(), ExprKind::Tuple(self.exprs(&mut tuple.elems)?)),
            Expr::Array(array) => (array.bracket_token.span.open(), ExprKind::Array(self.exprs(&mut array.elems)?)),
            Expr::Repeat(repeat) => {
                let span = repeat.bracket_token.span.join();
                let item = self.boxed(&mut repeat.expr)?;
                (span, ExprKind::Repeat(item, self.type_of(expr, span)))
            }
            Expr::Range(syn::ExprRange { start, limits, end, .. }) => {
                let start = start.as_mut().map(|start| self.boxed(start)).transpose()?;
                let end = end.as_mut().map(|end| self.boxed(end)).transpose()?;
                (limits.span(), ExprKind::Range(start, end, matches!(limits, syn::RangeLimits::Closed(_))))
            }
            _ => return self.control(expr, cast),
        };
        Ok(self.node(span, kind))
    }

    /// Parses a path, which is a variable, a method, or else a constant.
    fn path(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Path(syn::ExprPath { qself, path, .. }) = expr else { unreachable!("the expression is a path") };
        if let (None, Some(name)) = (qself, path.get_ident().map(in_checked_copy))
            && let Some(variable) = self.use_variable(&name)
        {
            *path = name.clone().into();
            return Ok(self.node(name.span(), ExprKind::Variable(variable)));
        }
        if let Some(method) = self.method_value(expr) {
            return Ok(method);
        }
        let Expr::Path(syn::ExprPath { path, .. }) = expr else { unreachable!("the expression is a path") };
        let name = last_name(path).to_string();
        if name != "None" {
            let may_construct = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
            return Ok(self.constant_read_by(expr, if may_construct { "read_named" } else { "read_constant" }));
        }
        // This may be the `None` of an `Option<&T>`, which is not a `KernelValue` and so cannot be read as a constant.
        let span = last_name(path).span();
        *expr = Expr::Verbatim(quote::quote_spanned!(span=> || #expr));
        let slot = self.pass_through_apart(expr, "unit", "read_unit", span);
        Ok(self.node(span, ExprKind::Constant(slot)))
    }
}
