//! Expands `#[func]` on an `impl` block or a trait, by giving each method a *shadow method*.
//!
//! A macro cannot tell which method `body.area()` calls, because that depends on the type of `body`. So beside each
//! method `area` it emits `area_in_kernel`, which has the same parameters and is never run. The checked copy calls the
//! shadow method, rustc resolves that call, and the type of its result leads to the tree of `area`. A method without
//! `#[func]` has no shadow method, so rustc refuses a kernel that calls it.
//!
//! A method that has `#[kernel]` is expanded here too, as only here is it known whether it belongs to a trait.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::ParseStream;
use syn::{Attribute, FnArg, Generics, Signature};

use super::bounds::{complete_function, complete_impl, complete_trait};
use super::func::{inherited, method_role, split, strip_comptime};
use super::kernel::{Kernel, take_attribute};
use super::opaque::{check_method_result, closure_signature, iterator_bounds};
use super::unnamed::{Unnamed, accept_closures, name_impl_traits};
use super::{describe, failed, mentions, support};
use crate::parse::{Role, is_library, is_of_numbers, shadow_name, type_slot};

/// Returns whether a method must confirm at run time that a call reaches it. The methods of a user's trait must,
/// because an inherent method without `#[func]` can hide them. `parse/resolution.rs` explains this.
fn answers(method: &Signature, of_trait: bool) -> bool {
    of_trait && method.receiver().is_some() && !is_library()
}

/// Adds the first line by which the host's copy of a method confirms that a call has reached it.
fn add_answer(attrs: &mut Vec<Attribute>, method: &Signature, body: &mut syn::Block) {
    let support = support();
    let mut rest = body.to_token_stream();
    // The answer needs `#[track_caller]`. The rest of the body goes in a closure, so that its own panics still name
    // their own lines.
    if !attrs.iter().any(|attribute| attribute.path().is_ident("track_caller")) {
        attrs.push(syn::parse_quote!(#[track_caller]));
        let output = match &method.output {
            syn::ReturnType::Type(_, ty) if mentions(ty, &["impl"]) => None,
            output => Some(output),
        };
        rest = quote!(#support::once(move || #output #body));
    }
    let (answer, placeholder) = match iterator_bounds(&method.output) {
        Some(_) => (quote!(()), quote!(<#support::Returned<_> as #support::Placeholder>::placeholder())),
        None => (quote!(placeholder), quote!(placeholder)),
    };
    *body = syn::parse_quote!({
        if let ::core::option::Option::Some(#answer) = #support::answer_call() {
            return #placeholder;
        }
        #rest
    });
}

/// Returns the signature of the shadow method of `method`. Its result is a `Call` that names `callee`.
fn shadow_signature(method: &Signature, callee: &TokenStream, answers: bool) -> Signature {
    let mut signature = Signature { ident: shadow_name(&method.ident), constness: None, ..method.clone() };
    let support = support();
    for input in &mut signature.inputs {
        match input {
            FnArg::Typed(typed) => {
                typed.attrs.clear();
                *typed.pat = syn::parse_quote!(_);
            }
            FnArg::Receiver(own) => {
                own.attrs.clear();
                own.mutability = own.reference.as_ref().and(own.mutability);
                // `parse/numbers.rs` explains this.
                if answers && own.reference.is_none() && own.colon_token.is_none() && is_of_numbers(&method.ident) {
                    *own = syn::parse_quote!(&self);
                }
            }
        }
    }
    let result = match &method.output {
        syn::ReturnType::Type(_, ty) if matches!(**ty, syn::Type::Never(_)) => quote!(#support::Never),
        syn::ReturnType::Type(_, ty) => ty.to_token_stream(),
        syn::ReturnType::Default => quote!(()),
    };
    let receiver = method.receiver().map_or(quote!(#support::NoReceiver), |own| own.ty.to_token_stream());
    let kind = if answers { quote!(#support::Answers) } else { quote!(#support::Silent) };
    let kind = if iterator_bounds(&method.output).is_some() { quote!(#support::Opaque<#kind>) } else { kind };
    let kind = if closure_signature(&method.output).is_some() { quote!(#support::OpaqueFn) } else { kind };
    signature.output = syn::parse_quote!(-> #support::Call<#callee, #result, #support::Takes<#receiver, #kind>>);
    signature
}

/// Returns the `use<..>` of a callee's type. It captures the generic parameters, but not the lifetimes of the
/// arguments.
fn captures(method: &Signature, outer: &Generics, in_trait: bool) -> TokenStream {
    let own = in_trait.then(|| quote!(Self));
    let lifetimes = outer.lifetimes().map(|param| param.lifetime.to_token_stream());
    let params = outer.params.iter().chain(&method.generics.params).filter_map(|param| match param {
        syn::GenericParam::Type(syn::TypeParam { ident, .. })
        | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(quote!(#ident)),
        syn::GenericParam::Lifetime(_) => None,
    });
    let captures = lifetimes.chain(own).chain(params);
    quote!(use<#(#captures),*>)
}

/// Returns the shadow method of `method`, whose callee gives `fact`. `visibility` is `None` in a trait's definition.
///
/// The callee's type captures the generic parameters, but not the lifetimes of the arguments. It has to capture those
/// too if the `outer` parameters, which are those of the `impl` or the trait, are not known, or if a type is `unnamed`.
pub(super) fn shadow_method(
    attrs: &[Attribute],
    (method, unnamed): (&Signature, &Unnamed),
    outer: Option<&Generics>,
    visibility: Option<&syn::Visibility>,
    fact: &TokenStream,
    answers: bool,
) -> TokenStream {
    let in_trait = visibility.is_none();
    let support = support();
    let lints = inherited(attrs);
    let outer = outer.filter(|_| unnamed.is_empty());
    let captures = outer.map(|outer| captures(method, outer, in_trait)).map(|captures| quote!(+ #captures));
    let mut signature = shadow_signature(method, &quote!(impl #support::Callee #captures), answers);
    unnamed.restore(&mut signature);
    unnamed.rename(&mut signature);
    let slots = unnamed.slots(type_slot);
    if in_trait {
        signature.generics.make_where_clause().predicates.push(syn::parse_quote!(Self: Sized));
    }
    let result = iterator_bounds(&method.output).map(|_| quote!(::<_, #support::Returned<::core::iter::Empty<_>>, _>));
    let body =
        match (closure_signature(&method.output).map(|own| own.inputs.iter()), check_method_result(&method.output)) {
            (_, Err(error)) => failed(error),
            (Some(types), _) => quote!(#support::calls_for(|#(_: #types),*| #support::never(), move || #fact)),
            (None, _) => quote!(#support::calls #result(move || #fact)),
        };
    quote! {
        #(#lints)*
        #[doc(hidden)]
        #[allow(dead_code, clippy::all, clippy::pedantic)]
        #visibility #signature { #slots #body }
    }
}

/// Returns the fact for a call of the function whose description is `source`.
pub(super) fn func_fact(source: &TokenStream, unnamed: &Unnamed) -> TokenStream {
    let support = support();
    let describe = unnamed.describing(source);
    quote!(#support::Fact::Func(#describe))
}

/// Expands an `impl` whose methods stand for std's into their shadow methods, and declares the trait that has them.
pub(super) fn std_methods(mut block: syn::ItemImpl) -> TokenStream {
    let support = support();
    let role = method_role(Some(&block.self_ty), &block.generics, true);
    let is_of_iterators = block.attrs.extract_if(.., |attribute| attribute.path().is_ident("__iterators")).count() > 0;
    let Some(path) = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last()) else { return quote!(#block) };
    let mut generics = block.generics.clone();
    let is_argument = |param: &syn::GenericParam| match param {
        syn::GenericParam::Type(syn::TypeParam { ident, .. })
        | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => mentions(&path.arguments, &[&ident.to_string()]),
        syn::GenericParam::Lifetime(_) => false,
    };
    generics.params = generics.params.into_iter().filter(is_argument).collect();
    let mut declarations = Vec::new();
    for item in &mut block.items {
        let syn::ImplItem::Fn(method) = item else { continue };
        let unnamed = name_impl_traits(&mut method.sig);
        let source = describe(&method.sig, &method.block, &role).unwrap_or_else(failed);
        let fact = match method.sig.receiver().filter(|_| is_of_iterators) {
            Some(syn::Receiver { ty, .. }) => quote!(#support::of_iterator::<#ty>(|| #source)),
            None => quote!(#support::Fact::Func(|| #source)),
        };
        // A lifetime that such a method names is in its bounds, so the callee's type has to capture it.
        let with_lifetimes = |outer: &Generics| {
            let mut all = outer.clone();
            all.params.extend(method.sig.generics.lifetimes().cloned().map(syn::GenericParam::Lifetime));
            all
        };
        let captures = captures(&method.sig, &with_lifetimes(&generics), true);
        let outer = with_lifetimes(&block.generics);
        declarations.push(shadow_signature(&method.sig, &quote!(impl #support::Callee + #captures), false));
        *item = syn::ImplItem::Verbatim(shadow_method(
            &[],
            (&method.sig, &unnamed),
            Some(&outer),
            Some(&method.vis),
            &fact,
            false,
        ));
    }
    let name = &path.ident;
    let sized = (block.self_ty.to_token_stream().to_string() != "[T]").then(|| quote!(: Sized));
    quote! {
        #[allow(missing_docs, clippy::all, reason = "each stands for std's method of that name")]
        pub trait #name #generics #sized { #(#declarations;)* }
        #block
    }
}

/// Expands `#[func]` on an `impl` block. Unless `on_host` is set, only the shadow methods are kept.
pub(super) fn impl_block(mut block: syn::ItemImpl, on_host: bool) -> TokenStream {
    let mut added = Vec::new();
    let role = method_role(Some(&block.self_ty), &block.generics, block.trait_.is_some());
    complete_impl(&mut block);
    for item in &mut block.items {
        let syn::ImplItem::Fn(method) = item else { continue };
        if let Some(options) = take_attribute(&mut method.attrs) {
            method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
            let kernel =
                Kernel::new(options, method.attrs.clone(), method.sig.clone(), Some(&method.block), role.clone());
            let Kernel { attrs, signature, source, unnamed, .. } = &kernel;
            let fact = func_fact(source.as_ref().expect("the method has a body"), unnamed);
            let outer = Some(&block.generics);
            added.push(shadow_method(attrs, (signature, unnamed), outer, Some(&method.vis), &fact, false));
            *item = syn::ImplItem::Verbatim(kernel.host_function(&method.vis, source.as_ref()));
            continue;
        }
        if block.trait_.is_none() {
            accept_closures(&mut method.sig);
        }
        let unnamed = name_impl_traits(&mut method.sig);
        complete_function(&mut method.sig, false);
        let role = Role { unnamed: unnamed.positions.clone(), ..role.clone() };
        let source = split(&mut method.attrs, &mut method.sig, &mut method.block, role);
        let answers = answers(&method.sig, block.trait_.is_some());
        if answers {
            add_answer(&mut method.attrs, &method.sig, &mut method.block);
        }
        let fact = func_fact(&source, &unnamed);
        let outer = Some(&block.generics);
        added.push(shadow_method(&method.attrs, (&method.sig, &unnamed), outer, Some(&method.vis), &fact, answers));
        unnamed.restore(&mut method.sig);
        // A method that only kernels call looks unused to rustc, since they call its shadow method.
        method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    }
    if block.trait_.is_some() {
        added.push(quote!(
            fn the_trait_needs_func_too() -> bool {
                true
            }
        ));
    }
    block.items.retain(|_| on_host);
    block.items.extend(added.into_iter().map(syn::ImplItem::Verbatim));
    block.into_token_stream()
}

/// Expands `#[func]` on a trait.
///
/// An `impl` without `#[func]` may have replaced a provided method, so the shadow methods that it inherits refuse the
/// kernel.
pub(super) fn trait_definition(mut definition: syn::ItemTrait) -> TokenStream {
    let support = support();
    complete_trait(&mut definition);
    let name = &definition.ident;
    let arguments = definition.generics.split_for_impl().1;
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
    let label = name.to_string();
    let unmarked = quote!(#support::unmarked_impl::<Self>(#label));
    let marked = quote!(<Self as #name #arguments>::the_trait_needs_func_too());
    let fact = |source: Option<&TokenStream>, unnamed: &Unnamed| match source.map(|source| func_fact(source, unnamed)) {
        Some(fact) => quote!(if #marked { #fact } else { #unmarked }),
        None => unmarked.clone(),
    };
    for item in &mut definition.items {
        let syn::TraitItem::Fn(method) = item else { continue };
        let role = method_role(None, &definition.generics, true);
        if let Some(options) = take_attribute(&mut method.attrs) {
            method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
            if method.default.is_some() {
                method.sig.generics.make_where_clause().predicates.push(syn::parse_quote!(Self: Sized));
            }
            let kernel = Kernel::new(options, method.attrs.clone(), method.sig.clone(), method.default.as_ref(), role);
            let Kernel { attrs, signature, source, unnamed, .. } = &kernel;
            let fact = fact(source.as_ref(), unnamed);
            added.push(shadow_method(attrs, (signature, unnamed), Some(&definition.generics), None, &fact, false));
            *item = syn::TraitItem::Verbatim(kernel.host_function(&syn::Visibility::Inherited, source.as_ref()));
            continue;
        }
        let unnamed = name_impl_traits(&mut method.sig);
        complete_function(&mut method.sig, false);
        let role = Role { unnamed: unnamed.positions.clone(), ..role };
        let mut source = None;
        let answers = answers(&method.sig, true);
        if let Some(body) = &mut method.default {
            source = Some(split(&mut method.attrs, &mut method.sig, body, role));
            if answers {
                add_answer(&mut method.attrs, &method.sig, body);
            }
        }
        strip_comptime(&mut method.sig);
        let fact = fact(source.as_ref(), &unnamed);
        let outer = Some(&definition.generics);
        added.push(shadow_method(&method.attrs, (&method.sig, &unnamed), outer, None, &fact, answers));
        unnamed.restore(&mut method.sig);
        method.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    }
    definition.items.extend(added.into_iter().map(syn::TraitItem::Verbatim));
    definition.into_token_stream()
}

/// Returns the shadow methods of one trait's built-ins. `table` holds the trait's name, and then groups of the form
/// `[Trait, ..] { fn name(..) -> Result; .. }`. The groups that do not list the trait are skipped.
pub(crate) fn builtin_shadow_methods(table: ParseStream) -> syn::Result<TokenStream> {
    let support = support();
    let owner = table.parse::<syn::Ident>()?.to_string();
    let mut methods = TokenStream::new();
    while !table.is_empty() {
        let traits: proc_macro2::Group = table.parse()?;
        if !mentions(&traits, &[&owner]) {
            table.parse::<proc_macro2::Group>()?;
            continue;
        }
        let rows;
        syn::braced!(rows in table);
        while !rows.is_empty() {
            let row: syn::TraitItemFn = rows.parse()?;
            let signature = shadow_signature(&row.sig, &quote!(#support::Builtin), false);
            methods.extend(quote!(#signature { #support::never() }));
        }
    }
    Ok(methods)
}
