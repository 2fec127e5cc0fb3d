//! Parses the paths of methods, such as `f32::max` and `Add::add`, and finds their shadow methods.

use quadrille_syntax::{self as tree, ExprKind};
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::{Expr, ExprPath};

use super::call::shadow_name;
use super::record::last_name;
use super::types::{PRIMITIVES, is_type, type_name};
use super::witness::apart;
use super::{Parser, is_library, numbers};

/// The traits of operators. Each has one method, whose name is the trait's in lower case.
pub(crate) const OPERATORS: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr", "Neg", "Not"];

/// Returns the trait in `src/support/standard/traits.rs` that has the shadow method of `owner::name`, if `owner` has
/// the name of one of std's traits. The call's witness confirms that it is std's.
fn shadow_trait(owner: &str, name: &str) -> Option<&'static str> {
    match (owner, name) {
        ("Ord", "cmp") => Some("OrdMethods"),
        ("Ord", "min" | "max" | "clamp") => Some("NumberMethods"),
        ("PartialOrd", "partial_cmp") => Some("PartialOrdMethods"),
        ("Clone", "clone") | ("From", "from") | ("Into", "into") => Some("ValueMethods"),
        ("IntoIterator", "into_iter") => Some("IntoIteratorMethods"),
        _ => OPERATORS.into_iter().find(|operator| *operator == owner && operator.to_lowercase() == name),
    }
}

/// Returns whether `path` names a method or an associated function, by Rust's naming conventions.
pub(super) fn is_method(path: &ExprPath) -> bool {
    let owner = path.path.segments.iter().nth_back(1);
    !last_name(&path.path).to_string().starts_with(char::is_uppercase)
        && (path.qself.is_some() || owner.is_some_and(|owner| is_type(&owner.ident)))
}

/// Returns the path of the shadow method of the method `real`.
pub(super) fn shadow_path(real: &ExprPath) -> Expr {
    let name = last_name(&real.path);
    let span = name.span();
    let shadow = shadow_name(name);
    let owner = real.path.segments.iter().nth_back(1).filter(|_| real.qself.is_none()).map(|owner| &owner.ident);
    let own = owner.map(ToString::to_string).unwrap_or_default();
    let operator = OPERATORS.into_iter().find(|operator| *name == operator.to_lowercase());
    match (shadow_trait(&own, &name.to_string()), operator) {
        (Some(home), _) => {
            let home = syn::Ident::new(home, span);
            Expr::Verbatim(quote_spanned!(span=> __q::traits::#home::#shadow))
        }
        (None, Some(home)) if PRIMITIVES.contains(&own.as_str()) => {
            let operand = (home != "Neg" && home != "Not").then(|| quote_spanned!(span=> _,));
            let home = syn::Ident::new(home, span);
            Expr::Verbatim(quote_spanned!(span=> <#owner as __q::traits::#home<#operand _>>::#shadow))
        }
        _ => {
            let mut path = real.clone();
            // An inherent function wins over this trait's, as it does over std's.
            let home = operator
                .or((name == "from_iter").then_some("FromIterator"))
                .filter(|_| real.qself.is_none() && !is_library());
            path.path.segments.last_mut().expect("a path has a segment").ident = shadow;
            home.map(|home| syn::Ident::new(home, span)).map_or(path.clone().into(), |home| {
                Expr::Verbatim(quote_spanned!(span=> ({ #[allow(unused_imports)] use __q::traits::#home as _; #path })))
            })
        }
    }
}

impl Parser {
    /// Returns the path of the shadow method, if `real` is a number's own method, such as `f32::sqrt`.
    pub(super) fn shadow_of_number(&self, real: &ExprPath) -> Option<Expr> {
        let name = last_name(&real.path);
        let owner = match &real.qself {
            Some(own) => type_name(&own.ty).filter(|_| own.position == 0)?,
            None => real.path.segments.iter().nth_back(1)?.ident.to_string(),
        };
        let owner = self.role.owner.clone().filter(|_| owner == "Self").unwrap_or(owner);
        let home = syn::Ident::new(numbers::home(&owner, &name.to_string())?, name.span());
        let owner = syn::Ident::new(&owner, name.span());
        let shadow = shadow_name(name);
        Some(Expr::Verbatim(quote_spanned!(name.span()=> <#owner as __q::methods::#home>::#shadow)))
    }

    /// Parses a method that is used as a value, as in `.map(f32::abs)`. Returns `None` for any other expression.
    pub(super) fn method_value(&mut self, expr: &mut Expr) -> Option<tree::Expr> {
        let Expr::Path(real) = expr else { return None };
        let name = Some(last_name(&real.path).clone()).filter(|_| is_method(real))?;
        let span = name.span();
        if real.qself.is_none() {
            self.note_called(&name);
        }
        let shadow = self.shadow_of_number(real).unwrap_or_else(|| shadow_path(real));
        let (slot, variable) = self.slot("read_method_value", span);
        let variable = apart(&variable);
        *expr = Expr::Verbatim(quote_spanned!(span=> __q::method_value(#variable, #shadow, #real)));
        Some(self.node(span, ExprKind::Method(slot, name.unraw().to_string())))
    }
}
