//! Expands `#[kernel]`.
//!
//! `fn step(x: &mut Array<f32>) { .. }` becomes `fn step(on: &impl Launcher, x: &mut Array<f32>) -> Result<()>`. The
//! new body lists the arguments, and hands them to the launcher with a closure that gives the kernel's tree. The
//! launcher calls that closure only when it has to compile the kernel.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Result};

use super::bounds::complete_function;
use super::{describe, failed, name_impl_traits, register_name, support};
use crate::parse::{Role, is_comptime, param_name};

/// Parses the attribute's options, checks the signature, and returns whether the kernel has `fast_math` and whether it
/// is `unchecked`.
fn options(tokens: TokenStream, signature: &syn::Signature) -> Result<(bool, bool)> {
    let mut fast_math = false;
    let mut unchecked = false;
    let parser = syn::meta::parser(|option| {
        match option.path.get_ident().map(ToString::to_string).as_deref() {
            Some("fast_math") => fast_math = true,
            Some("unchecked") if signature.unsafety.is_some() => unchecked = true,
            Some("unchecked") => return Err(option.error("an `unchecked` kernel must be an `unsafe fn`")),
            _ => return Err(option.error("the options of `#[kernel]` are `fast_math` and `unchecked`")),
        }
        Ok(())
    });
    parser.parse2(tokens)?;
    if let Some(receiver) = signature.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "a kernel cannot take `self`: pass the arrays and values that it needs",
        ));
    }
    match &signature.output {
        syn::ReturnType::Type(_, ty) if !matches!(&**ty, syn::Type::Tuple(unit) if unit.elems.is_empty()) => {
            Err(Error::new_spanned(
                ty,
                "a kernel returns nothing, so that a launch need not wait: write the result into an array",
            ))
        }
        _ => Ok((fast_math, unchecked)),
    }
}

/// Returns an expression whose value tells this instantiation of the kernel from others, whatever the launcher's type.
/// `src/support/identity.rs` explains it.
fn identity(generics: &syn::Generics) -> TokenStream {
    let types: Vec<_> = generics.type_params().map(|param| &param.ident).collect();
    let (constants, their_types): (Vec<_>, Vec<_>) =
        generics.const_params().map(|param| (&param.ident, &param.ty)).unzip();
    let support = support();
    quote! {{
        #[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
        struct __Instance<#(#types: ?::core::marker::Sized,)* #(const #constants: #their_types),*>(#(*const #types),*);
        static SURROUNDINGS: #support::Surroundings = #support::Surroundings::new();
        SURROUNDINGS.identity::<__Instance<#(#types,)* #({ #constants }),*>>(|| ())
    }}
}

/// Expands `#[kernel]` on a function.
pub(crate) fn kernel(attribute: TokenStream, item: syn::ItemFn) -> TokenStream {
    let syn::ItemFn { attrs, vis, mut sig, block } = item;
    name_impl_traits(&mut sig);
    complete_function(&mut sig);
    let described = options(attribute, &sig).and_then(|options| {
        Ok((options, describe(&sig, &block, &Role { kernel: true, exact: !options.0, ..Role::default() })?))
    });
    let is_valid = described.is_ok();
    let ((fast_math, unchecked), source) = described.unwrap_or_else(|error| ((false, false), failed(error)));
    let on = syn::Ident::new("on", Span::mixed_site());
    let kernel = syn::Ident::new("kernel", Span::mixed_site());
    let arguments = syn::Ident::new("arguments", Span::mixed_site());
    let mut names = Vec::new();
    let mut params = Vec::new();
    let mut additions = Vec::new();
    for (position, input) in sig.inputs.iter().enumerate() {
        let FnArg::Typed(syn::PatType { attrs, pat, ty, .. }) = input else { continue };
        let name = match &**pat {
            syn::Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument_{position}", span = Span::mixed_site()),
        };
        let add = syn::Ident::new(if attrs.iter().any(is_comptime) { "add_constant" } else { "add" }, ty.span());
        additions.push(if is_valid {
            quote_spanned!(ty.span()=> #arguments.#add(#name);)
        } else {
            quote!(let _ = #name;)
        });
        names.push(param_name(position, pat));
        params.push(quote!(#name: #ty));
    }
    let support = support();
    let label = sig.ident.unraw().to_string();
    let receiver = sig.receiver().map(|receiver| quote!(#receiver,));
    let syn::Signature { unsafety, fn_token, ident, generics, .. } = &sig;
    let bounds = sig.generics.where_clause.to_token_stream();
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
    let identity = identity(generics);
    // With `#[track_caller]`, the report of a launch that has to wait can name the caller's line.
    let track_caller = attrs.iter().all(|it| !it.path().is_ident("track_caller")).then(|| quote!(#[track_caller]));
    let registration = register_name(&quote!(Generic), &TokenStream::new());
    quote! {
        #(#outer)*
        #track_caller
        #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, clippy::used_underscore_binding)]
        #vis #unsafety #fn_token #ident #generics(#receiver #on: &impl #support::Launcher, #(#params),*)
            -> #support::Result<()> #bounds
        {
            #(#inner)*
            { #registration }
            let #kernel = #support::Kernel {
                name: #label,
                params: &[#(#names),*],
                options: #support::options(#fast_math, #unchecked),
                describe: || #source,
                identity: #identity,
            };
            if #support::inspects(#on, &#kernel) {
                return ::core::result::Result::Ok(());
            }
            let #arguments = &mut #support::Arguments::new(&#kernel);
            #(#additions)*
            #support::launch(#on, &#kernel, #arguments)
        }
    }
}
