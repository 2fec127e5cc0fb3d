//! `#[func]`: the function as the host runs it, and a way for kernels to find its tree.
//!
//! | Item | How its tree is found |
//! |---|---|
//! | a function | in a registry, by its type |
//! | a generic function | by a call that its first line intercepts, once the registry has its name |
//! | a method | from a companion method, whose result carries it |
//!
//! Nothing is added under a function's own name, so it clashes with no module or type.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, FnArg, Generics, Item, Signature};

use super::indexing::KernelIndexing;
use super::{any_token, describe, failed, mentions, name_impl_traits, support};
use crate::parse::{METHOD_SUFFIX, companion, is_comptime};

const OPERATOR_TRAITS: [&str; 8] = ["Add", "Sub", "Mul", "Div", "Rem", "Neg", "Not", "Index"];

pub(crate) fn func(options: &TokenStream, item: Item) -> TokenStream {
    // For our own library: `fast_math` in a caller does not reach the function.
    let exact = options.to_string() == "__exact" && matches!(item, Item::Fn(_));
    let misuse = match &item {
        _ if !options.is_empty() && !exact => Some(Error::new_spanned(options, "`#[func]` takes no options")),
        Item::Fn(function) if function.sig.receiver().is_some() => {
            Some(Error::new(function.sig.ident.span(), "put `#[func]` on the `impl` block of this method"))
        }
        Item::Impl(syn::ItemImpl { trait_: Some((_, path, _)), .. })
            if path
                .segments
                .last()
                .is_some_and(|last| OPERATOR_TRAITS.contains(&last.ident.to_string().trim_end_matches("Assign"))) =>
        {
            Some(Error::new_spanned(
                path,
                "overloaded operators are not supported in a kernel: write a named `#[func]`",
            ))
        }
        Item::Fn(_) | Item::Impl(_) | Item::Trait(_) => None,
        _ => Some(Error::new_spanned(&item, "`#[func]` goes on a function, an `impl` block or a trait")),
    };
    match (misuse, item) {
        (None, Item::Fn(function)) => free_function(function, exact),
        (None, Item::Impl(block)) => impl_block(block),
        (None, Item::Trait(definition)) => trait_definition(definition),
        (error, item) => error.map(Error::into_compile_error).into_iter().chain([item.into_token_stream()]).collect(),
    }
}

/// Turns a function into what the host runs, and returns the block that gives its `Source`.
fn split(attrs: &mut Vec<Attribute>, signature: &mut Signature, body: &mut syn::Block, exact: bool) -> TokenStream {
    let unsupported = signature.unsafety.map(|token| {
        Error::new(token.span, "a `#[func]` cannot be `unsafe`: an `unchecked` kernel covers its helpers")
    });
    let source = unsupported.map_or_else(|| describe(signature, body, exact), Err);
    let on_host = source.is_ok() && !mentions(&signature.inputs, &["Array", "SharedArray"]);
    strip_comptime(signature);
    if on_host {
        // An alias can hide an array behind any reference.
        let borrows =
            any_token(&signature.inputs, &|token| matches!(token, TokenTree::Punct(sign) if sign.as_char() == '&'));
        KernelIndexing { wrap: borrows || mentions(body, &["SharedArray"]) }.visit_block_mut(body);
        attrs.push(syn::parse_quote!(#[allow(clippy::needless_range_loop)]));
    } else {
        let (support, what) = (support(), format!("`{}`, which takes an array,", signature.ident));
        *body = syn::parse_quote!({ #support::host_call(#what) });
        signature.constness = None;
        for input in &mut signature.inputs {
            let (FnArg::Typed(syn::PatType { attrs, .. }) | FnArg::Receiver(syn::Receiver { attrs, .. })) = input;
            attrs.push(syn::parse_quote!(#[allow(unused_variables, unused_mut)]));
        }
    }
    source.unwrap_or_else(failed)
}

fn strip_comptime(signature: &mut Signature) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !is_comptime(attribute));
        }
    }
}

/// The attributes that also govern the checked copy.
fn inherited(attrs: &[Attribute]) -> Vec<TokenStream> {
    let inherit = |attribute: &Attribute| match (attribute.path().get_ident()?.to_string().as_str(), &attribute.meta) {
        ("expect", syn::Meta::List(syn::MetaList { tokens, .. })) => Some(quote!(#[allow(#tokens)])),
        ("cfg" | "allow" | "warn" | "deny", meta) => Some(quote!(#[#meta])),
        _ => None,
    };
    attrs.iter().filter_map(inherit).collect()
}

/// An item that the linker gathers into the registry.
fn register(variant: &TokenStream) -> TokenStream {
    let support = support();
    quote! {
        #[#support::linkme::distributed_slice(#support::QUADRILLE_FUNCS)]
        #[linkme(crate = #support::linkme)]
        static __REGISTRATION: #support::Registration = #support::Registration::#variant;
    }
}

fn free_function(mut function: syn::ItemFn, exact: bool) -> TokenStream {
    name_impl_traits(&mut function.sig);
    let source = split(&mut function.attrs, &mut function.sig, &mut function.block, exact);
    let (support, name, generics) = (support(), &function.sig.ident, &function.sig.generics);
    if generics.lifetimes().count() == generics.params.len() {
        let registration = register(&quote!(Plain(|| #support::type_id_of(#name), || __describe())));
        let (lints, bounds) = (inherited(&function.attrs), &generics.where_clause);
        return quote! {
            #function
            #(#lints)*
            const _: () = {
                #[allow(clippy::extra_unused_lifetimes)]
                fn __describe #generics() -> #support::Source #bounds #source
                #registration
            };
        };
    }
    let registration = register(&quote!(Generic(::core::any::type_name::<__Marker>)));
    let prologue = match function.sig.constness.take() {
        Some(token) => Error::new(token.span, "a generic `#[func]` cannot be `const`").into_compile_error(),
        None => quote! {
            enum __Marker {}
            #registration
            if #support::is_probing() {
                return #support::answer_probe(|| #source);
            }
        },
    };
    let syn::ItemFn { attrs, vis, sig, block } = &function;
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
    let stmts = &block.stmts;
    quote!(#(#outer)* #vis #sig { #(#inner)* { #prologue } #(#stmts)* })
}

/// The signature of a method's companion, whose result names `callee`.
fn companion_signature(method: &Signature, callee: &TokenStream) -> Signature {
    let (mut signature, support) =
        (Signature { ident: companion(&method.ident), constness: None, ..method.clone() }, support());
    for input in &mut signature.inputs {
        match input {
            FnArg::Typed(typed) => (typed.attrs, *typed.pat) = (Vec::new(), syn::parse_quote!(_)),
            FnArg::Receiver(own) => {
                (own.attrs, own.mutability) = (Vec::new(), own.reference.as_ref().and(own.mutability))
            }
        }
    }
    let result = if let syn::ReturnType::Type(_, ty) = &method.output { ty.to_token_stream() } else { quote!(()) };
    signature.output = syn::parse_quote!(-> #support::Call<#callee, #result>);
    signature
}

/// A companion that gives `fact`. Its result depends on the generics, but on no argument's lifetime.
/// One in a trait's definition has no `visibility`.
fn companion_method(
    attrs: &[Attribute],
    method: &Signature,
    outer: &Generics,
    visibility: Option<&syn::Visibility>,
    fact: &TokenStream,
) -> TokenStream {
    let in_trait = visibility.is_none();
    let (support, lints, own) = (support(), inherited(attrs), in_trait.then(|| quote!(Self)));
    let lifetimes = outer.lifetimes().map(|param| param.lifetime.to_token_stream());
    let params = outer.params.iter().chain(&method.generics.params).filter_map(|param| match param {
        syn::GenericParam::Type(syn::TypeParam { ident, .. })
        | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(quote!(#ident)),
        syn::GenericParam::Lifetime(_) => None,
    });
    let captures = lifetimes.chain(own).chain(params);
    let mut signature = companion_signature(method, &quote!(impl #support::Callee + use<#(#captures),*>));
    if in_trait {
        signature.generics.make_where_clause().predicates.push(syn::parse_quote!(Self: Sized));
    }
    quote! {
        #(#lints)*
        #[doc(hidden)]
        #[allow(dead_code, clippy::all, clippy::pedantic)]
        #visibility #signature { #support::calls(|| #fact) }
    }
}

fn impl_block(mut block: syn::ItemImpl) -> TokenStream {
    let (support, mut added) = (support(), Vec::new());
    for item in &mut block.items {
        let syn::ImplItem::Fn(method) = item else { continue };
        name_impl_traits(&mut method.sig);
        let source = split(&mut method.attrs, &mut method.sig, &mut method.block, false);
        let companion = companion_method(
            &method.attrs,
            &method.sig,
            &block.generics,
            Some(&method.vis),
            &quote!(#support::Fact::Func(|| #source)),
        );
        added.push(companion);
        // Kernels use only the companion.
        method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    }
    if block.trait_.is_some() {
        added.push(quote!(
            fn the_trait_needs_func_too() -> bool {
                true
            }
        ));
    }
    block.items.extend(added.into_iter().map(syn::ImplItem::Verbatim));
    block.into_token_stream()
}

/// An `impl` without `#[func]` may have replaced a provided method, so its companions refuse.
fn trait_definition(mut definition: syn::ItemTrait) -> TokenStream {
    let (support, name, arguments) = (support(), &definition.ident, definition.generics.split_for_impl().1);
    let mut added = vec![quote!(
        #[doc(hidden)]
        #[allow(dead_code)]
        fn the_trait_needs_func_too() -> bool
        where
            Self: Sized,
        {
            false
        }
    )];
    for item in &mut definition.items {
        let syn::TraitItem::Fn(method) = item else { continue };
        name_impl_traits(&mut method.sig);
        let label = name.to_string();
        let mut fact = quote!(#support::unmarked_impl::<Self>(#label));
        if let Some(body) = &mut method.default {
            let source = split(&mut method.attrs, &mut method.sig, body, false);
            let marked = quote!(<Self as #name #arguments>::the_trait_needs_func_too());
            fact = quote!(if #marked { #support::Fact::Func(|| #source) } else { #fact });
        }
        strip_comptime(&mut method.sig);
        added.push(companion_method(&method.attrs, &method.sig, &definition.generics, None, &fact));
        method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    }
    definition.items.extend(added.into_iter().map(syn::TraitItem::Verbatim));
    definition.into_token_stream()
}

pub(crate) fn builtin_methods(mut definition: syn::ItemTrait) -> TokenStream {
    let support = support();
    for item in &mut definition.items {
        if let syn::TraitItem::Fn(method) = item
            && !method.sig.ident.to_string().ends_with(METHOD_SUFFIX)
        {
            method.sig = companion_signature(&method.sig, &quote!(#support::Builtin));
            method.default = Some(syn::parse_quote!({ #support::never() }));
        }
    }
    definition.into_token_stream()
}
