//! Parses struct literals, the paths of variants, and the operator `?`.

use proc_macro2::TokenStream;
use quadrille_syntax::{self as tree, ExprKind};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Expr, Result};

use super::types::is_type;
use super::witness::apart;
use super::{Parser, forbid_cfg, is_library, wrap};

/// Returns the name of a field, which may be a number.
pub(super) fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(number) => number.index.to_string(),
    }
}

pub(super) fn last_name(path: &syn::Path) -> &syn::Ident {
    &path.segments.last().expect("a path has a segment").ident
}

/// Returns the path's last segment if it follows the name of a type. This is [`tree::Path::name`].
pub(super) fn qualified_name(path: &syn::Path) -> Option<String> {
    let owner = path.segments.iter().nth_back(1)?;
    is_type(&owner.ident).then(|| last_name(path).unraw().to_string())
}

/// Returns a path to `Some` or `None` that no import can change.
pub(super) fn of_option(name: &str, span: proc_macro2::Span) -> TokenStream {
    let name = syn::Ident::new(name, span);
    quote::quote_spanned!(span=> ::core::option::Option::#name)
}

impl Parser {
    /// Parses the path of a struct or a variant.
    ///
    /// Unless the name is certain, it also returns an expression that ties a slot to a test for that variant. The
    /// caller must give that expression the type of the value that the path belongs to.
    pub(super) fn variant_path(&mut self, path: &syn::Path) -> (tree::Path, Option<TokenStream>) {
        let first = &path.segments[0].ident;
        if is_library() || first == "Self" || (path.leading_colon.is_some() && first == "core") {
            return (tree::Path { slot: None, name: Some(last_name(path).unraw().to_string()) }, None);
        }
        let (slot, name) = self.slot("read_variant", last_name(path).span());
        let name = apart(&name);
        let test = quote!(|__value| match __value { #path { .. } => true, #[allow(unreachable_patterns)] _ => false });
        (tree::Path { slot: Some(slot), name: qualified_name(path) }, Some(quote!(__q::variant(#name, #test))))
    }

    pub(super) fn struct_literal(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Struct(literal) = expr else { unreachable!("the expression is a struct") };
        let mut fields = Vec::new();
        for field in &mut literal.fields {
            forbid_cfg(&field.attrs)?;
            field.colon_token.get_or_insert_default();
            fields.push((member_name(&field.member), self.expr(&mut field.expr)?));
        }
        let base = literal.rest.as_mut().map(|base| self.expr(base)).transpose()?;
        let span = last_name(&literal.path).span();
        let (variant, test) = self.variant_path(&literal.path);
        let ty = self.pass_through_apart(expr, "see", "read_struct", span);
        if let Some(test) = test {
            wrap(expr, "alike", test, span);
        }
        Ok(self.node(span, ExprKind::Struct(tree::Struct { ty, variant, fields, base }.into())))
    }

    /// Parses `option?` or `result?`, by rewriting it as a `match`.
    pub(super) fn question_mark(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Try(syn::ExprTry { expr: option, question_token, .. }) = expr else {
            unreachable!("the expression has a `?`")
        };
        let span = question_token.span;
        if self.role.kernel && !self.role.has_result && !self.closures.is_inside() {
            return Err(syn::Error::new(
                span,
                "this kernel returns nothing, so `?` cannot stand in it: use `let .. else`",
            ));
        }
        let some = of_option("Some", span);
        let none = of_option("None", span);
        *expr = if is_library() || (self.gives_option && !self.closures.is_inside()) {
            syn::parse_quote_spanned!(span=> (match (#option) { #some(__some) => __some, _ => return #none }))
        } else {
            // Only rustc knows which of the two it is. `src/support/standard/result.rs` has these methods.
            let arms =
                quote::quote_spanned!(span=> (#some(__some), _) => __some, (_, __rest) => return __rest.try_failure());
            syn::parse_quote_spanned!(span=> (match (#option).try_parts() { #arms }))
        };
        self.expr(expr)
    }
}
