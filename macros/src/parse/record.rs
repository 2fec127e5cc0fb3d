//! Structs and enums, as expressions.

use quadrille_syntax::{self as tree, ExprKind};
use syn::ext::IdentExt;
use syn::{Expr, Result};

use super::{Parser, forbid_cfg};

pub(super) fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(number) => number.index.to_string(),
    }
}

pub(super) fn last_name(path: &syn::Path) -> &syn::Ident {
    &path.segments.last().expect("a path has a segment").ident
}

impl Parser {
    pub(super) fn struct_literal(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Struct(literal) = expr else { unreachable!("the expression is a struct") };
        let mut fields = Vec::new();
        for field in &mut literal.fields {
            forbid_cfg(&field.attrs)?;
            field.colon_token.get_or_insert_default();
            fields.push((member_name(&field.member), self.expr(&mut field.expr)?));
        }
        let base = literal.rest.as_mut().map(|base| self.expr(base)).transpose()?;
        let name = last_name(&literal.path).clone();
        let (ty, variant) =
            (self.pass_through_apart(expr, "see", "read_struct", name.span()), name.unraw().to_string());
        Ok(self.node(name.span(), ExprKind::Struct(tree::Struct { ty, variant, fields, base }.into())))
    }

    /// `option?`, as the `match` that it stands for.
    pub(super) fn question_mark(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Try(syn::ExprTry { expr: option, question_token, .. }) = expr else {
            unreachable!("the expression has a `?`")
        };
        let span = question_token.span;
        if self.kernel && !self.closures.is_inside() {
            return Err(syn::Error::new(
                span,
                "a kernel returns nothing, so `?` cannot stand in it: use `let .. else`",
            ));
        }
        *expr = syn::parse_quote_spanned!(span=> (match (#option) { Some(__some) => __some, None => return None }));
        self.expr(expr)
    }
}
