//! Adds the bounds that a type parameter needs in a kernel.
//!
//! A user may write `fn double<T: Copy + Add<Output = T>>(x: T) -> T`, but the slots of its body need `T: KernelValue`.
//! Whatever a kernel can copy or add is a `KernelValue` anyway, so the macros add that bound to a type parameter that
//! is `Copy`, has an operator bound or is passed by value. Host callers must meet that bound too. The same goes for a
//! trait's associated types, and for the types that implement it.

use quote::ToTokens;
use syn::{FnArg, Generics, Ident, Signature, Type, TypeParamBound, WherePredicate};

use super::opaque::is_iteration;
use super::overload::is_operator;
use super::{mentions, support};
use crate::parse::type_name;

/// The bounds that already imply all that a kernel needs.
const ENOUGH: [&str; 8] = ["KernelValue", "KernelArgs", "Number", "Float", "Int", "Fn", "FnMut", "FnOnce"];

/// Returns each type parameter that has bounds but none from [`ENOUGH`], with the names of those bounds.
fn incomplete(generics: &Generics) -> Vec<(Ident, Vec<String>)> {
    let mut found = Vec::new();
    for param in generics.type_params() {
        let clauses = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let stated = clauses.filter_map(|clause| match clause {
            WherePredicate::Type(clause) if is_named(&clause.bounded_ty, &param.ident) => Some(&clause.bounds),
            _ => None,
        });
        found.extend(lacking(param.bounds.iter().chain(stated.flatten())).map(|names| (param.ident.clone(), names)));
    }
    found
}

/// Returns the names of some bounds, if there are any and none is from [`ENOUGH`].
fn lacking<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<Vec<String>> {
    let names: Vec<String> = (bounds.into_iter())
        .filter_map(|bound| if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None })
        .map(|segment| segment.ident.to_string())
        .collect();
    let is_enough = |name: &String| ENOUGH.contains(&name.as_str()) || name == "Sized";
    (!names.is_empty() && !names.iter().any(is_enough)).then_some(names)
}

/// Returns whether one of the bounds is `Copy` or an operator.
fn computes(bounds: &[String]) -> bool {
    bounds.iter().any(|name| name == "Copy" || is_operator(name))
}

fn is_named(ty: &Type, name: &Ident) -> bool {
    type_name(ty).is_some_and(|own| *name == own)
}

/// Adds the trait `bound` of the support module to the bounds of `param`.
fn require(generics: &mut Generics, param: &Ident, bound: &str) {
    let support = support();
    let bound = Ident::new(bound, param.span());
    let bound = syn::parse_quote!(#support::#bound);
    // Clippy wants all of a parameter's bounds in one place.
    let inline = generics.type_params_mut().find(|own| own.ident == *param && !own.bounds.is_empty());
    match inline {
        Some(own) => own.bounds.push(bound),
        None => generics.make_where_clause().predicates.push(syn::parse_quote!(#param: #bound)),
    }
}

/// Adds the bounds that the type parameters of an `impl` block need.
pub(super) fn complete_impl(generics: &mut Generics) {
    for (param, _) in incomplete(generics).into_iter().filter(|(_, bounds)| computes(bounds)) {
        require(generics, &param, "KernelValue");
    }
}

/// Adds the bounds that the type parameters of a function need. An iterator, or a type that is only borrowed, needs
/// just a placeholder value, for the reflection call.
pub(super) fn complete_function(signature: &mut Signature) {
    for param in complete_all_but_borrowed(signature) {
        require(&mut signature.generics, &param, "Placeholder");
    }
}

/// Adds the bounds that the type parameters of a kernel need. Returns each `T` that it takes as `&T` or `&mut T`, and
/// that can be a value or a struct of arrays.
pub(super) fn complete_kernel(signature: &mut Signature) -> Vec<Ident> {
    let mut lent = Vec::new();
    for param in complete_all_but_borrowed(signature) {
        let is_lent = signature.inputs.iter().filter_map(borrowed_type).any(|(ty, _)| is_named(ty, &param));
        require(&mut signature.generics, &param, if is_lent { "Lendable" } else { "Placeholder" });
        lent.extend(is_lent.then_some(param));
    }
    lent
}

/// Returns the type that a parameter other than `self` refers to, and whether it does so by `&mut`.
pub(super) fn borrowed_type(input: &FnArg) -> Option<(&Type, bool)> {
    let FnArg::Typed(typed) = input else { return None };
    if let Type::Reference(own) = &*typed.ty { Some((&own.elem, own.mutability.is_some())) } else { None }
}

/// Adds the bounds of the type parameters that are not only borrowed, and returns the others.
fn complete_all_but_borrowed(signature: &mut Signature) -> Vec<Ident> {
    let mut borrowed = Vec::new();
    for (param, bounds) in incomplete(&signature.generics) {
        let by_value = |input: &FnArg| matches!(input, FnArg::Typed(typed) if is_named(&typed.ty, &param));
        if bounds.iter().any(|bound| is_iteration(bound)) {
            require(&mut signature.generics, &param, "Placeholder");
        } else if computes(&bounds)
            || signature.inputs.iter().any(by_value)
            || matches!(&signature.output, syn::ReturnType::Type(_, ty) if is_named(ty, &param))
        {
            require(&mut signature.generics, &param, "KernelValue");
        } else if mentions(&signature.inputs, &[&param.to_string()]) {
            borrowed.push(param);
        }
    }
    borrowed
}

/// Returns whether a trait's method puts `self` in another type, as in `fn scaled(self) -> Scaled<Self>`.
fn wraps_self(method: &Signature) -> bool {
    let syn::ReturnType::Type(_, output) = &method.output else { return false };
    let Type::Path(syn::TypePath { path, .. }) = &**output else { return false };
    let is_self = |argument: &syn::GenericArgument| argument.to_token_stream().to_string() == "Self";
    let holds_self = path.segments.last().is_some_and(|last| match &last.arguments {
        syn::PathArguments::AngleBracketed(own) => last.ident != "Option" && own.args.iter().any(is_self),
        _ => false,
    });
    holds_self && method.receiver().is_some_and(|own| own.reference.is_none())
}

/// Adds the bounds that a trait's own type and its associated types need.
pub(super) fn complete_trait(definition: &mut syn::ItemTrait) {
    let support = support();
    let needed = |bounds: Vec<String>, is_passed: bool| {
        let has = |names: &[&str]| bounds.iter().any(|bound| names.contains(&bound.as_str()));
        if computes(&bounds) || (is_passed && has(&["Clone", "Default", "From", "Into", "Sum", "Product"])) {
            Some::<TypeParamBound>(syn::parse_quote!(#support::KernelValue))
        } else {
            has(&["Index", "IndexMut"]).then(|| syn::parse_quote!(#support::Placeholder))
        }
    };
    let signatures = definition.items.iter().filter_map(|item| match item {
        syn::TraitItem::Fn(method) => Some(method.sig.to_token_stream()),
        _ => None,
    });
    let signatures: proc_macro2::TokenStream = signatures.collect();
    definition.supertraits.extend(lacking(&definition.supertraits).and_then(|bounds| needed(bounds, false)));
    let says_enough = |bounds: &dyn ToTokens| mentions(&bounds, &["KernelValue", "KernelArgs", "Iterator"]);
    let is_open = !says_enough(&definition.supertraits);
    for item in &mut definition.items {
        if let syn::TraitItem::Fn(syn::TraitItemFn { sig, default: Some(_), .. }) = item
            && is_open
            && wraps_self(sig)
            && !sig.generics.where_clause.iter().flat_map(|clause| &clause.predicates).any(|it| {
                matches!(it, WherePredicate::Type(it) if mentions(&it.bounded_ty, &["Self"]) && says_enough(&it.bounds))
            })
        {
            sig.generics.make_where_clause().predicates.push(syn::parse_quote!(Self: #support::KernelValue));
        }
        if let syn::TraitItem::Type(own) = item
            && own.generics.params.is_empty()
            && let Some(bounds) = lacking(&own.bounds).filter(|bounds| !bounds.iter().any(|bound| is_iteration(bound)))
        {
            own.bounds.extend(needed(bounds, mentions(&signatures, &[&own.ident.to_string()])));
        }
    }
}
