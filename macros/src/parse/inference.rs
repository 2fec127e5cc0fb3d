//! Keeps an index a `usize` where nothing else decides its type.
//!
//! In `for i in 0..3 { a[i] = 0.0 }`, plain Rust infers that `i` is a `usize`, because a slice takes no other integer.
//! A kernel's arrays take any integer, so rustc would fall back to `i32`. The macros therefore pass such an index
//! through a function that asks for `usize` if the index can still have that type. To save rustc that work, they leave
//! alone an index whose type the syntax shows to be decided.

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, ExprKind, Number, Operator, Pattern};
use quote::quote_spanned;
use syn::Expr;

use super::{Parser, Role, is_library};

/// The methods whose results have a decided type if their receivers do.
const KEEP_TYPES: [&str; 8] = ["rev", "step_by", "min", "max", "clamp", "iter", "iter_mut", "enumerate"];

/// Returns whether an index needs no help: it is a range, whose ends are always `usize`s, or it is made of small
/// literals, whose type does not matter.
pub(super) fn is_plain_index(index: &tree::Expr) -> bool {
    match &index.kind {
        ExprKind::Range(..) => true,
        ExprKind::Number(Number::Int(bits), _) => i32::try_from(*bits).is_ok(),
        ExprKind::Array(items) => items.iter().all(is_plain_index),
        _ => false,
    }
}

/// Rewrites `index` so that it becomes the usual index of `base` if its type is still open. `support` is the path of
/// the support module.
pub(crate) fn infer_index(index: &mut Expr, base: &TokenStream, support: &TokenStream, span: Span) {
    let mut call: syn::ExprCall = syn::parse_quote_spanned!(span=> #support::index_of());
    call.args.push(indexed(base, support, span));
    call.args.push(std::mem::replace(index, Expr::PLACEHOLDER));
    let mut method: syn::ExprMethodCall = syn::parse_quote_spanned!(span=> receiver.usual_if_open());
    *method.receiver = call.into();
    *index = method.into();
}

/// Rewrites `index` so that it is wrapped in `At` only if the type of `base` needs that. A type parameter that has the
/// bound `Index<usize>` does not. The checked copy has a `slot`, which is tied to the `impl` that takes the index.
pub(crate) fn wrap_if_needed(
    index: &mut Expr,
    base: &TokenStream,
    slot: Option<&syn::Ident>,
    support: &TokenStream,
    span: Span,
) {
    let indexed = indexed(base, support, span);
    let mut method: syn::ExprMethodCall = match slot {
        Some(slot) => syn::parse_quote_spanned!(span=> receiver.tied_index(#slot)),
        None => syn::parse_quote_spanned!(span=> receiver.own_index()),
    };
    *method.receiver = Expr::Verbatim(quote_spanned!(span=> (#indexed)));
    method.args.push(std::mem::replace(index, Expr::PLACEHOLDER));
    *index = method.into();
}

/// Returns an expression that stands for the type of `base`, and does not evaluate `base`.
fn indexed(base: &TokenStream, support: &TokenStream, span: Span) -> Expr {
    // The indices in `base` have such blocks too, and rustc warns if their labels are the same.
    let label = syn::Lifetime::new(&format!("'__base{}", base.to_string().matches("__base").count()), span);
    Expr::Verbatim(quote_spanned! {span=>
        #label: { #[allow(unused_parens)] break #label (#support::Indexed::NEW); #[allow(unreachable_code)] #support::Indexed::of(&#base) }
    })
}

impl Parser {
    /// Returns whether a type in the function may be known only by its bounds. None of the library's is indexed.
    pub(super) fn is_generic(&self) -> bool {
        let Role { owner, outer_params, is_of_trait, .. } = &self.role;
        !is_library() && (!self.own_params.is_empty() || !outer_params.is_empty() || (*is_of_trait && owner.is_none()))
    }

    /// Returns whether the syntax shows that the type of `expr` does not wait for the type of an integer literal.
    pub(super) fn is_typed(&self, expr: &tree::Expr) -> bool {
        match &expr.kind {
            ExprKind::Cast(..) | ExprKind::Constant(_) => true,
            ExprKind::Variable(variable) => self.variables[variable.0 as usize].is_typed,
            ExprKind::Binary(Operator::Shl | Operator::Shr, inner, ..)
            | ExprKind::Field(inner, _)
            | ExprKind::Index(inner, ..)
            | ExprKind::Borrow(_, inner)
            | ExprKind::Deref(inner, _) => self.is_typed(inner),
            ExprKind::Binary(_, left, right, _) => self.is_typed(left) || self.is_typed(right),
            ExprKind::Range(start, end, _) => start.iter().chain(end).any(|end| self.is_typed(end)),
            ExprKind::Array(items) => items.iter().any(|item| self.is_typed(item)),
            ExprKind::Call(tree::Call { name, args, .. }) => match name.as_str() {
                "len" | "shape" => true,
                name => {
                    (name == "ndrange" || KEEP_TYPES.contains(&name))
                        && args.first().is_some_and(|arg| self.is_typed(arg))
                }
            },
            _ => false,
        }
    }

    /// Records that the types of the variables of `pattern` are decided, if `is_typed` is set.
    pub(super) fn note_typed(&mut self, pattern: &Pattern, is_typed: bool) {
        for (variable, ..) in pattern.bindings().into_iter().filter(|_| is_typed) {
            self.variables[variable.0 as usize].is_typed = true;
        }
    }
}
