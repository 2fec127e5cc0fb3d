//! Adds the bounds that a type parameter needs in a kernel.
//!
//! A user may write `fn double<T: Copy + Add<Output = T>>(x: T) -> T`, but the slots of its body need `T: KernelValue`.
//! Whatever a kernel can copy or add is a `KernelValue` anyway, so the macros add that bound where the signature shows that
//! a type is a value. Host callers must meet that bound too. "Generics" in `docs/language.md` lists the cases.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, Generics, Ident, Signature, Token, Type, TypeParamBound, WherePredicate};

use super::opaque::is_iteration;
use super::overload::is_operator;
use super::{mentions, support};
use crate::parse::{is_library, type_name};

/// The bounds that already imply all that a kernel needs.
const ENOUGH: [&str; 8] = ["KernelValue", "KernelArgs", "Number", "Float", "Int", "Fn", "FnMut", "FnOnce"];

/// The traits of std, besides the operators, whose methods kernels have only for values.
const OF_VALUES: [&str; 7] = ["Clone", "Default", "From", "Into", "Ord", "Sum", "Product"];
/// The traits of std that say nothing about whether a type is a value.
const NEUTRAL: [&str; 5] = ["Debug", "Display", "Eq", "Send", "Sync"];
/// The generic types of std that a kernel can fill with more than values.
const HOLD_ANYTHING: [&str; 5] = ["Option", "Vec", "PhantomData", "Iter", "IterMut"];

/// Returns each type parameter that has no bound from [`ENOUGH`], with the names of its bounds.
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

/// Returns the names of some bounds, if none is from [`ENOUGH`].
fn lacking<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<Vec<String>> {
    let names: Vec<String> = (bounds.into_iter())
        .filter_map(|bound| if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None })
        .map(|segment| segment.ident.to_string())
        .collect();
    let is_enough = |name: &String| ENOUGH.contains(&name.as_str()) || name == "Sized";
    (!names.iter().any(is_enough)).then_some(names)
}

/// Returns whether a type parameter must be a value, although it is not passed as one. That is so if its `bounds` are
/// all std's, and either one of them is for values, or the parameter is an argument of a struct among the `types`.
fn is_held_as_value(param: &Ident, bounds: &[String], types: &[Type]) -> bool {
    struct Finder<'a>(&'a Ident, bool);
    impl VisitMut for Finder<'_> {
        fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
            if let syn::PathArguments::AngleBracketed(own) = &segment.arguments {
                let is_it =
                    |it: &syn::GenericArgument| matches!(it, syn::GenericArgument::Type(ty) if is_named(ty, self.0));
                self.1 |= own.args.iter().any(is_it) && !HOLD_ANYTHING.iter().any(|name| segment.ident == name);
            }
            visit_mut::visit_path_segment_mut(self, segment);
        }

        fn visit_type_impl_trait_mut(&mut self, _: &mut syn::TypeImplTrait) {}
    }
    let mut finder = Finder(param, false);
    types.iter().for_each(|ty| finder.visit_type_mut(&mut ty.clone()));
    let is_of_values = |name: &String| OF_VALUES.contains(&name.as_str());
    let are_of_std = bounds.iter().all(|name| is_of_values(name) || NEUTRAL.contains(&name.as_str()));
    !is_library() && are_of_std && (finder.1 || bounds.iter().any(is_of_values))
}

/// Returns whether `param` is the other operand of an operator among the bounds, as `R` is in `T: Mul<R>`. The `impl`
/// of that operator is found by a call with a placeholder value of it.
fn is_operand(param: &Ident, generics: &Generics) -> bool {
    struct Finder<'a>(&'a Ident, bool);
    impl VisitMut for Finder<'_> {
        fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
            self.1 |= is_operator(&segment.ident.to_string()) && mentions(&segment.arguments, &[&self.0.to_string()]);
            visit_mut::visit_path_segment_mut(self, segment);
        }
    }
    let mut finder = Finder(param, false);
    finder.visit_generics_mut(&mut generics.clone());
    finder.1 && !is_library()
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

/// Drops `?Sized` from each type parameter that has a bound of the user's. A trait's shadow methods need a sized type, or else the
/// host could not use that trait as `dyn`.
fn make_sized(generics: &mut Generics) {
    let is_relaxed = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(own) if !matches!(own.modifier, syn::TraitBoundModifier::None));
    let tighten = |bounds: &mut Punctuated<TypeParamBound, Token![+]>| {
        if bounds.len() > 1 && !is_library() && !mentions(&*bounds, &["Fn", "FnMut"]) {
            *bounds = std::mem::take(bounds).into_iter().filter(|bound| !is_relaxed(bound)).collect();
        }
    };
    generics.type_params_mut().for_each(|param| tighten(&mut param.bounds));
    for clause in generics.where_clause.iter_mut().flat_map(|clause| &mut clause.predicates) {
        if let WherePredicate::Type(clause) = clause {
            tighten(&mut clause.bounds);
        }
    }
}

/// Adds the bound `KernelValue` to each type parameter of a struct that has only std's bounds, and that `fields` hold.
pub(super) fn complete_struct(generics: &mut Generics, fields: &[&Type]) {
    for (param, bounds) in incomplete(generics) {
        let is_held = fields.iter().any(|ty| mentions(ty, &[&param.to_string()]) && !mentions(ty, &["PhantomData"]));
        let is_of_std =
            |name: &String| name == "Copy" || OF_VALUES.contains(&name.as_str()) || NEUTRAL.contains(&name.as_str());
        if is_held && bounds.iter().all(is_of_std) {
            require(generics, &param, "KernelValue");
        }
    }
}

/// Adds the bounds that the type parameters of an `impl` block need.
pub(super) fn complete_impl(block: &mut syn::ItemImpl) {
    make_sized(&mut block.generics);
    for (param, bounds) in incomplete(&block.generics) {
        if computes(&bounds) || is_held_as_value(&param, &bounds, std::slice::from_ref(&block.self_ty)) {
            require(&mut block.generics, &param, "KernelValue");
        } else if is_operand(&param, &block.generics) {
            require(&mut block.generics, &param, "Placeholder");
        }
    }
}

/// Adds the bounds that the type parameters of a function need. An iterator, or a type that is only borrowed, needs
/// just a placeholder value, for the reflection call.
pub(super) fn complete_function(signature: &mut Signature, is_free: bool) {
    for param in complete_all_but_borrowed(signature, is_free) {
        require(&mut signature.generics, &param, "Placeholder");
    }
}

/// Adds the bounds that the type parameters of a kernel need. Returns each `T` that it takes as `&T` or `&mut T`, and
/// that can be a value or a struct of arrays.
pub(super) fn complete_kernel(signature: &mut Signature) -> Vec<Ident> {
    let mut lent = Vec::new();
    for param in complete_all_but_borrowed(signature, false) {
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
fn complete_all_but_borrowed(signature: &mut Signature, is_reflected: bool) -> Vec<Ident> {
    make_sized(&mut signature.generics);
    let mut borrowed = Vec::new();
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.ty),
        FnArg::Receiver(_) => None,
    });
    let output = if let syn::ReturnType::Type(_, ty) = &signature.output { Some(&**ty) } else { None };
    let types: Vec<Type> = inputs.chain(output).cloned().collect();
    for (param, bounds) in incomplete(&signature.generics) {
        let by_value = |input: &FnArg| matches!(input, FnArg::Typed(typed) if is_named(&typed.ty, &param));
        if bounds.iter().any(|bound| is_iteration(bound)) {
            require(&mut signature.generics, &param, "Placeholder");
        } else if is_held_as_value(&param, &bounds, &types) {
            require(&mut signature.generics, &param, "KernelValue");
        } else if bounds.is_empty() {
            // It may be a reference or an iterator. Only a reflection call needs to make one.
            let is_returned = is_reflected && mentions(&signature.output, &[&param.to_string()]) && !is_library();
            if is_returned || is_operand(&param, &signature.generics) {
                require(&mut signature.generics, &param, "Placeholder");
            }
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
        if computes(&bounds) || (is_passed && has(&OF_VALUES)) {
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
