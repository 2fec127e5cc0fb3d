//! Expands `#[func]` into the function as the host runs it, and a way for kernels to find its tree.
//!
//! | Item | How a kernel finds its tree |
//! |---|---|
//! | A function | It looks the function's type up in a registry that the linker gathers |
//! | A generic function | It makes a reflection call, once the registry shows that the function is a `#[func]` |
//! | A method | It calls the shadow method, whose result type leads to the tree (`method.rs`) |
//! | An operator or a conversion | It makes a reflection call, since std's traits cannot be given shadow methods (`overload.rs`) |
//!
//! In a *reflection call*, the compiler sets a thread-local flag and calls the function on the host with placeholder
//! arguments. The macro has added a first line that sees the flag, stores the tree and returns.
//!
//! Nothing is added under a free function's own name, because that would clash with a module of the same name, as in
//! `mod svd; pub use svd::svd;`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, FnArg, Item, Signature};

use super::bounds::complete_function;
use super::indexing::KernelIndexing;
use super::method::{impl_block, std_methods, trait_definition};
use super::unnamed::{Unnamed, accept_closures, name_impl_traits};
use super::{any_token, failed, mentions, opaque, overload, register, register_name, source, support};
use crate::parse::{self, Role, is_comptime, referent_name};

/// The options of `#[func]`, which are for Quadrille's own library.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    /// `fast_math` in a caller does not reach the function.
    Exact,
    /// All the threads of a block must pass the function the same arguments.
    Uniform,
    /// The host has methods of its own for these, so only their shadow methods are emitted.
    ShadowsOnly,
}

/// Expands `#[func]` on a function, an `impl` block or a trait.
pub(crate) fn func(options: &TokenStream, item: Item) -> TokenStream {
    let mode = match options.to_string().as_str() {
        "" => Some(Mode::Plain),
        "__exact" => Some(Mode::Exact),
        "__uniform" => Some(Mode::Uniform),
        "__shadows_only" => Some(Mode::ShadowsOnly),
        _ => None,
    };
    let misuse = match &item {
        _ if mode.is_none() => Some(Error::new_spanned(options, "`#[func]` takes no options")),
        Item::Fn(function) if function.sig.receiver().is_some() => {
            Some(Error::new(function.sig.ident.span(), "put `#[func]` on the `impl` block of this method"))
        }
        Item::Fn(_) | Item::Impl(_) | Item::Trait(_) => None,
        _ => Some(Error::new_spanned(&item, "`#[func]` goes on a function, an `impl` block or a trait")),
    };
    let role = Role { exact: mode == Some(Mode::Exact), uniform: mode == Some(Mode::Uniform), ..Role::default() };
    let on_host = mode != Some(Mode::ShadowsOnly);
    match (misuse, item) {
        (None, Item::Fn(function)) => free_function(function, role),
        (None, Item::Impl(block)) if !on_host && block.trait_.is_some() => std_methods(block),
        (None, Item::Impl(block)) if overload::is_of_std(&block) => overload::impl_block(block),
        (None, Item::Impl(block)) => impl_block(block, on_host),
        (None, Item::Trait(definition)) => trait_definition(definition),
        (error, item) => error.map(Error::into_compile_error).into_iter().chain([item.into_token_stream()]).collect(),
    }
}

/// Returns the role of the methods of an `impl` block or a trait.
pub(super) fn method_role(owner: Option<&syn::Type>, generics: &syn::Generics, is_of_trait: bool) -> Role {
    let outer_params = generics.type_params().map(|param| param.ident.to_string()).collect();
    Role { owner: owner.and_then(referent_name), outer_params, is_of_trait, ..Role::default() }
}

/// Edits a function in place into the copy that the host runs, and returns the block that gives its `Source`.
pub(super) fn split(
    attrs: &mut Vec<Attribute>,
    signature: &mut Signature,
    body: &mut syn::Block,
    mut role: Role,
) -> TokenStream {
    role.track_caller = attrs.iter().any(|attribute| attribute.path().is_ident("track_caller"));
    let unsupported = signature.unsafety.map(|token| {
        Error::new(token.span, "a `#[func]` cannot be `unsafe`: an `unchecked` kernel covers its helpers")
    });
    opaque::annotate_closure(&signature.output, body);
    let mut parsed = unsupported.map_or_else(|| parse::function(signature, body, &role), Err);
    let untyped = parsed.as_mut().map(|parsed| std::mem::take(&mut parsed.untyped)).unwrap_or_default();
    let is_generic = parsed.as_ref().is_ok_and(|parsed| parsed.is_generic);
    let source = parsed.map(|parsed| source(signature, parsed));
    // The library marks a function that hands closures on as `#[__kernel_only]`. A host copy of such a function would
    // make rustc instantiate its callees twice.
    let kernel_only = take_marker(attrs, "__kernel_only");
    let on_host = source.is_ok() && !kernel_only && !mentions(&signature.inputs, &["Array", "SharedArray"]);
    strip_comptime(signature);
    if on_host {
        // Indices are wrapped wherever the function may reach an array. A type alias can hide an array behind any
        // reference.
        let borrows =
            any_token(&signature.inputs, &|token| matches!(token, TokenTree::Punct(sign) if sign.as_char() == '&'));
        let wraps = borrows || mentions(body, &["SharedArray", "LocalArray"]) || mentions(&signature.inputs, &["self"]);
        if wraps && signature.constness.is_none() {
            KernelIndexing::Host(untyped, is_generic).visit_block_mut(body);
            let support = support();
            body.stmts.insert(0, syn::parse_quote!(#[allow(unused_imports)] use #support::on_host::*;));
        } else {
            KernelIndexing::Plain.visit_block_mut(body);
        }
        attrs.push(syn::parse_quote!(#[allow(clippy::needless_range_loop)]));
        // A type parameter that the user has bounded by `Clone` may have been made `Copy`.
        attrs.extend(is_generic.then(|| syn::parse_quote!(#[allow(clippy::clone_on_copy)])));
    } else {
        let support = support();
        let what = format!("`{}`, which takes an array,", signature.ident);
        *body = syn::parse_quote!({ #support::host_call(#what) });
        signature.constness = None;
        for input in &mut signature.inputs {
            let (FnArg::Typed(syn::PatType { attrs, .. }) | FnArg::Receiver(syn::Receiver { attrs, .. })) = input;
            attrs.push(syn::parse_quote!(#[allow(unused_variables, unused_mut)]));
        }
    }
    opaque::wrap_result(signature, body, on_host, role.is_of_trait);
    source.unwrap_or_else(failed)
}

/// Removes the attribute `#[name]`, which only Quadrille's own library uses, and returns whether it was there.
fn take_marker(attrs: &mut Vec<Attribute>, name: &str) -> bool {
    attrs.extract_if(.., |attribute| attribute.path().is_ident(name)).count() > 0
}

/// Removes `#[comptime]` from the parameters, as rustc does not know it.
pub(super) fn strip_comptime(signature: &mut Signature) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !is_comptime(attribute));
        }
    }
}

/// Returns the attributes of a function that must also apply to its checked copy, such as `#[cfg]` and lint levels.
pub(super) fn inherited(attrs: &[Attribute]) -> Vec<TokenStream> {
    let inherit = |attribute: &Attribute| match (attribute.path().get_ident()?.to_string().as_str(), &attribute.meta) {
        ("expect", syn::Meta::List(syn::MetaList { tokens, .. })) => Some(quote!(#[allow(#tokens)])),
        ("cfg" | "allow" | "warn" | "deny", meta) => Some(quote!(#[#meta])),
        _ => None,
    };
    attrs.iter().filter_map(inherit).collect()
}

/// Expands `#[func]` on a function that is not a method.
fn free_function(mut function: syn::ItemFn, role: Role) -> TokenStream {
    let variable = |input: &FnArg| match input {
        FnArg::Typed(typed) if let syn::Pat::Ident(binding) = &*typed.pat => Some(binding.ident.clone()),
        _ => None,
    };
    let variables: Vec<_> = function.sig.inputs.iter().map(variable).collect();
    let mut unnamed = name_impl_traits(accept_closures(&mut function.sig));
    // A slot needs a variable to take its type from.
    if unnamed.positions.iter().any(|&position| variables[position].is_none()) {
        unnamed = Unnamed::default();
    }
    complete_function(&mut function.sig, true);
    let role = Role { unnamed: unnamed.positions.clone(), ..role };
    let source = split(&mut function.attrs, &mut function.sig, &mut function.block, role);
    unnamed.restore(&mut function.sig);
    let support = support();
    let name = &function.sig.ident;
    let generics = &function.sig.generics;
    if generics.lifetimes().count() == generics.params.len() {
        // With this span, a variable of the same name in the block around the function cannot hide it.
        let mut name = name.clone();
        name.set_span(name.span().resolved_at(proc_macro2::Span::mixed_site()));
        let registration = register(&quote!(Plain(|| #support::type_id_of(#name), || __describe())));
        let lints = inherited(&function.attrs);
        let bounds = &generics.where_clause;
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
    let registration = register_name(&quote!(Generic), &TokenStream::new());
    let slots = unnamed.slots(|position| variables[position].clone().expect("it has been tested"));
    let describe = unnamed.describing(&source);
    // The first line reads a thread-local flag, which a `const fn` cannot do.
    function.sig.constness = None;
    let prologue = quote! {
        #registration
        if #support::is_reflecting() {
            #slots
            return #support::answer_reflection::<__Marker, _>(#describe);
        }
    };
    let syn::ItemFn { attrs, vis, sig, block } = &function;
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
    let stmts = &block.stmts;
    quote!(#(#outer)* #vis #sig { #(#inner)* { #prologue } #(#stmts)* })
}
