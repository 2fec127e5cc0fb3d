//! Supports helpers that return `impl Iterator` or `impl Fn`.
//!
//! A reflection call needs a placeholder value of each type that a function takes or returns. An iterator that holds a
//! closure has none. So the host's copy of such a helper wraps its result in `Returned`, which can be empty.

use proc_macro2::TokenTree;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{ReturnType, Type, TypeParamBound};

use super::support;

type Bounds = Punctuated<TypeParamBound, syn::Token![+]>;

/// Returns whether `name` is one of std's traits for iterators.
pub(super) fn is_iteration(name: &str) -> bool {
    ["Iterator", "IntoIterator", "DoubleEndedIterator", "ExactSizeIterator"].contains(&name)
}

/// Returns the last segment of the first bound that says what the items are.
fn iteration(bounds: &Bounds) -> Option<&syn::PathSegment> {
    let names = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    names.filter(|name| is_iteration(&name.ident.to_string())).min_by_key(|name| name.arguments.is_none())
}

/// Returns the bounds of a result that is `impl Iterator`, or `None` for any other result.
pub(super) fn iterator_bounds(output: &ReturnType) -> Option<&Bounds> {
    let ReturnType::Type(_, ty) = output else { return None };
    let Type::ImplTrait(opaque) = &**ty else { return None };
    iteration(&opaque.bounds).map(|_| &opaque.bounds)
}

/// Makes the checked copy of a body say what its items are, as the signature of the real function does.
pub(super) fn check_result(checked: &mut syn::Block, bounds: &Bounds) {
    let Some(syn::PathArguments::AngleBracketed(arguments)) = iteration(bounds).map(|name| &name.arguments) else {
        return;
    };
    let Some(syn::GenericArgument::AssocType(syn::AssocType { ty: item, .. })) = arguments.args.first() else { return };
    if let (Some(syn::Stmt::Expr(result, None)), false) = (checked.stmts.last_mut(), super::mentions(item, &["impl"])) {
        let mut call: syn::ExprCall = syn::parse_quote!(__q::with_items::<#item, _>());
        call.args.push(std::mem::replace(result, syn::Expr::PLACEHOLDER));
        *result = call.into();
    }
}

/// Gives the host's copy of a helper that returns `impl Iterator` a result that has a placeholder value. `runs` says
/// whether the body gives an iterator, and does not just panic.
pub(super) fn wrap_result(signature: &mut syn::Signature, body: &mut syn::Block, runs: bool, is_of_trait: bool) {
    if iterator_bounds(&signature.output).is_none() {
        return;
    }
    let support = support();
    let result = if runs {
        quote!(#support::once(move || #body))
    } else {
        quote!(#support::once::<::core::iter::Empty<_>>(move || #body))
    };
    *body = syn::parse_quote!({ #support::Returned::new(#result) });
    if let (ReturnType::Type(_, ty), false) = (&mut signature.output, is_of_trait)
        && let Type::ImplTrait(opaque) = &mut **ty
    {
        opaque.bounds.insert(0, syn::parse_quote!(#support::Placeholder));
    }
}

/// Returns the signature of a result that is `impl Fn(..)` or one of its relatives, or `None` for any other result.
pub(super) fn closure_signature(output: &ReturnType) -> Option<&syn::ParenthesizedGenericArguments> {
    let ReturnType::Type(_, ty) = output else { return None };
    let Type::ImplTrait(opaque) = &**ty else { return None };
    opaque.bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) if bound.lifetimes.is_none() => match &bound.path.segments.last()?.arguments {
            syn::PathArguments::Parenthesized(own) => Some(own),
            _ => None,
        },
        _ => None,
    })
}

/// Gives the closure that ends `body` the types that the result `impl Fn(..)` says. The checked copy has no return type
/// from which rustc could infer them.
pub(super) fn annotate_closure(output: &ReturnType, body: &mut syn::Block) {
    let Some(signature) = closure_signature(output) else { return };
    let Some(syn::Stmt::Expr(syn::Expr::Closure(closure), None)) = body.stmts.last_mut() else { return };
    for (pattern, ty) in closure.inputs.iter_mut().zip(&signature.inputs) {
        if !matches!(pattern, syn::Pat::Type(_)) {
            let pat = Box::new(pattern.clone());
            *pattern =
                syn::PatType { attrs: Vec::new(), pat, colon_token: Default::default(), ty: ty.clone().into() }.into();
        }
    }
    // A closure's own return type cannot borrow from its parameters.
    let is_lifetime = |token: &TokenTree| matches!(token, TokenTree::Punct(sign) if "&'".contains(sign.as_char()));
    if matches!(closure.output, ReturnType::Default) && !super::any_token(&signature.output, &is_lifetime) {
        closure.output = signature.output.clone();
        if !matches!(*closure.body, syn::Expr::Block(_)) {
            let result = &closure.body;
            *closure.body = syn::parse_quote!({ #result });
        }
    }
}

/// Refuses a method whose shadow method could not have a result like its own.
pub(super) fn check_method_result(output: &ReturnType) -> syn::Result<()> {
    if super::mentions(output, &["impl"]) && iterator_bounds(output).is_none() && closure_signature(output).is_none() {
        let problem = "a `#[func]` method can return `impl Iterator` or `impl Fn`, but no other `impl`: name the type";
        return Err(syn::Error::new_spanned(output, problem));
    }
    Ok(())
}
