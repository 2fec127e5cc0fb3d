//! Expands `#[kernel]`.
//!
//! `fn step(x: &mut Array<f32>) { .. }` becomes `fn step(on: &impl Launcher, x: &mut Array<f32>) -> Result<()>`. The
//! new body lists the arguments, and hands them to the launcher with a closure that gives the kernel's tree. The
//! launcher calls that closure only when it has to compile the kernel.
//!
//! A method takes its launcher after `self`. It also gets a shadow method, as `method.rs` explains, so that other
//! kernels can call it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, Ident, Result, Signature};

use super::bounds::{borrowed_type, complete_kernel};
use super::func::inherited;
use super::method::{func_fact, shadow_method};
use super::unnamed::{Unnamed, name_impl_traits};
use super::{describe, failed, mentions, register_name, support};
use crate::parse::{Role, is_comptime, param_name, type_name, type_slot};

/// The options in a kernel's attribute.
#[derive(Clone, Copy, Default)]
struct Options {
    fast_math: bool,
    unchecked: bool,
}

impl Options {
    /// Parses the options, and checks the signature.
    fn parse(tokens: TokenStream, signature: &Signature) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            match option.path.get_ident().map(ToString::to_string).as_deref() {
                Some("fast_math") => options.fast_math = true,
                Some("unchecked") if signature.unsafety.is_some() => options.unchecked = true,
                Some("unchecked") => return Err(option.error("an `unchecked` kernel must be an `unsafe fn`")),
                _ => return Err(option.error("the options of `#[kernel]` are `fast_math` and `unchecked`")),
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        let problem = match result_type(signature) {
            Some(ty) if mentions(ty, &["impl"]) || matches!(ty, syn::Type::Reference(_) | syn::Type::Never(_)) => {
                "a kernel can return only a value that an array could hold, such as a number or a `KernelValue` struct"
            }
            Some(ty) if is_hosts_result(ty) => {
                "write the kernel's return type without `Result`, which `#[kernel]` adds for the host"
            }
            _ => return Ok(options),
        };
        Err(Error::new_spanned(result_type(signature), problem))
    }
}

/// Returns whether a type looks like `quadrille::Result<T>`. A `Result` that names its own error is a value.
fn is_hosts_result(ty: &syn::Type) -> bool {
    let syn::Type::Path(path) = ty else { return false };
    path.path.segments.last().is_some_and(|last| {
        last.ident == "Result"
            && matches!(&last.arguments, syn::PathArguments::AngleBracketed(own) if own.args.len() == 1)
    })
}

/// Returns the type that a function returns, unless that is `()`.
fn result_type(signature: &Signature) -> Option<&syn::Type> {
    match &signature.output {
        syn::ReturnType::Type(_, ty) if !matches!(&**ty, syn::Type::Tuple(unit) if unit.elems.is_empty()) => Some(ty),
        _ => None,
    }
}

/// Returns an expression whose value tells this instantiation of the kernel from others, whatever the launcher's type.
/// `src/support/identity.rs` explains it.
fn identity(generics: &syn::Generics, unnamed: &Unnamed) -> TokenStream {
    let types: Vec<_> = generics.type_params().map(|param| &param.ident).collect();
    let (constants, their_types): (Vec<_>, Vec<_>) =
        generics.const_params().map(|param| (&param.ident, &param.ty)).unzip();
    let support = support();
    let slots = unnamed.positions.iter().copied().map(type_slot);
    quote! {{
        #[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
        struct __Instance<#(#types: ?::core::marker::Sized,)* #(const #constants: #their_types),*>(#(*const #types),*);
        static SURROUNDINGS: #support::Surroundings = #support::Surroundings::new();
        SURROUNDINGS.identity::<__Instance<#(#types,)* #({ #constants }),*>, _>((#(#slots,)*), || ())
    }}
}

/// Removes `#[kernel]` from the attributes of a method, and returns its options if it was there.
pub(super) fn take_attribute(attrs: &mut Vec<Attribute>) -> Option<TokenStream> {
    let is_kernel = |it: &mut Attribute| it.path().segments.last().is_some_and(|last| last.ident == "kernel");
    let attribute = attrs.extract_if(.., is_kernel).next()?;
    Some(attribute.meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default())
}

/// A kernel that has been parsed.
pub(super) struct Kernel {
    pub attrs: Vec<Attribute>,
    /// The signature by which another kernel calls it.
    pub signature: Signature,
    /// The block that gives its `Source`, or that reports an error. A trait's method that has no body has none.
    pub source: Option<TokenStream>,
    pub unnamed: Unnamed,
    /// The type parameters whose bounds do not say whether they are values or structs of arrays.
    lent: Vec<Ident>,
    /// It is `None` after an error.
    options: Option<Options>,
}

impl Kernel {
    /// Parses a kernel whose attribute holds `options`. `role` describes the `impl` or the trait around it.
    pub fn new(
        options: TokenStream,
        attrs: Vec<Attribute>,
        mut signature: Signature,
        body: Option<&syn::Block>,
        role: Role,
    ) -> Self {
        let unnamed = name_impl_traits(&mut signature);
        let lent = complete_kernel(&mut signature);
        let role = Role { unnamed: unnamed.positions.clone(), ..role };
        let track_caller = attrs.iter().any(|attribute| attribute.path().is_ident("track_caller"));
        let described = Options::parse(options, &signature).and_then(|options| {
            let has_result = result_type(&signature).is_some();
            let role = Role { kernel: true, exact: !options.fast_math, track_caller, has_result, ..role };
            Ok((Some(options), body.map(|body| describe(&signature, body, &role)).transpose()?))
        });
        let (options, source) = described.unwrap_or_else(|error| {
            signature.output = syn::ReturnType::Default;
            (None, Some(failed(error)))
        });
        Self { attrs, signature, source, unnamed, lent, options }
    }

    /// Returns the function that the host calls. `source` is an expression that gives the kernel's `Source`, and
    /// without it the function has no body.
    pub fn host_function(&self, visibility: &syn::Visibility, source: Option<&TokenStream>) -> TokenStream {
        let support = support();
        let on = Ident::new("on", Span::mixed_site());
        let mut signature = self.signature.clone();
        self.unnamed.restore(&mut signature);
        let Signature { unsafety, fn_token, ident, generics, .. } = &signature;
        let receiver = self.signature.receiver().map(|own| {
            let mutability = own.reference.as_ref().and(own.mutability);
            let own = syn::Receiver { attrs: Vec::new(), mutability, ..own.clone() };
            quote!(#own,)
        });
        let params = signature.inputs.iter().enumerate().filter_map(|(position, input)| {
            let FnArg::Typed(syn::PatType { ty, .. }) = input else { return None };
            let name = host_name(position, input);
            Some(quote!(#name: #ty))
        });
        let result = result_type(&self.signature).map_or(quote!(()), ToTokens::to_token_stream);
        let bounds = &generics.where_clause;
        let outer = self.attrs.iter().filter(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
        // With `#[track_caller]`, the report of a launch that has to wait can name the caller's line.
        let track_caller =
            self.attrs.iter().all(|it| !it.path().is_ident("track_caller")).then(|| quote!(#[track_caller]));
        let body = source.map_or(quote!(;), |source| self.host_body(&on, generics, source));
        quote! {
            #(#outer)*
            #track_caller
            #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, clippy::used_underscore_binding)]
            #visibility #unsafety #fn_token #ident #generics(#receiver #on: &impl #support::Launcher, #(#params),*)
                -> #support::Result<#result> #bounds
            #body
        }
    }

    /// Returns the method of `Arguments` that adds a parameter which is no constant.
    fn adder(&self, input: &FnArg) -> &'static str {
        let is_lent = |ty: &syn::Type| type_name(ty).is_some_and(|name| self.lent.iter().any(|param| *param == name));
        match borrowed_type(input).filter(|(ty, _)| is_lent(ty)) {
            Some((_, true)) => "add_lent_mut",
            Some((_, false)) => "add_lent",
            None => "add",
        }
    }

    /// Returns the block that launches the kernel `on` a launcher.
    fn host_body(&self, on: &Ident, generics: &syn::Generics, source: &TokenStream) -> TokenStream {
        let support = support();
        let kernel = Ident::new("kernel", Span::mixed_site());
        let arguments = Ident::new("arguments", Span::mixed_site());
        let mut labels = Vec::new();
        let mut additions = Vec::new();
        for (position, input) in self.signature.inputs.iter().enumerate() {
            let name = host_name(position, input);
            let (label, attrs, span) = match input {
                FnArg::Typed(typed) => (param_name(position, &typed.pat), &typed.attrs, typed.ty.span()),
                FnArg::Receiver(own) => ("self".to_owned(), &own.attrs, own.span()),
            };
            let add = Ident::new(if attrs.iter().any(is_comptime) { "add_constant" } else { self.adder(input) }, span);
            additions.push(match self.options {
                Some(_) => quote_spanned!(span=> #arguments.#add(#name);),
                None => quote!(let _ = #name;),
            });
            labels.push(label);
        }
        let launch = match result_type(&self.signature) {
            Some(ty) => quote!(#support::launch_for_value::<#ty>(#on, &#kernel, #arguments)),
            None => quote!(#support::launch(#on, &#kernel, &mut #arguments)),
        };
        let Options { fast_math, unchecked } = self.options.unwrap_or_default();
        let label = self.signature.ident.unraw().to_string();
        let inner = self.attrs.iter().filter(|attribute| !matches!(attribute.style, syn::AttrStyle::Outer));
        let identity = identity(generics, &self.unnamed);
        let slots = self.unnamed.slots(|position| host_name(position, &self.signature.inputs[position]));
        let describe = self.unnamed.describing(source);
        let registration = register_name(&quote!(Generic), &TokenStream::new());
        quote!({
            #(#inner)*
            { #registration }
            #slots
            let #kernel = #support::Kernel {
                name: #label,
                params: &[#(#labels),*],
                options: #support::options(#fast_math, #unchecked),
                describe: #describe,
                identity: #identity,
            };
            #support::inspect(#on, &#kernel)?;
            #[allow(unused_mut)]
            let mut #arguments = #support::Arguments::new(&#kernel);
            #(#additions)*
            #launch
        })
    }
}

/// Returns the name that a parameter has in the function that the host calls.
fn host_name(position: usize, input: &FnArg) -> Ident {
    match input {
        FnArg::Receiver(own) => own.self_token.into(),
        FnArg::Typed(typed) => match &*typed.pat {
            syn::Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument_{position}", span = Span::mixed_site()),
        },
    }
}

/// Expands `#[kernel]` on a function, or on a method whose `impl` block has no `#[func]`.
pub(crate) fn kernel(options: TokenStream, item: syn::ItemFn) -> TokenStream {
    let syn::ItemFn { attrs, vis, sig, block } = item;
    let mut kernel = Kernel::new(options, attrs, sig, Some(&block), Role::default());
    if kernel.signature.receiver().is_none() || kernel.signature.unsafety.is_some() {
        return kernel.host_function(&vis, kernel.source.as_ref());
    }
    // The host's method and the shadow method share a third function, so that rustc checks the body only once.
    let support = support();
    let Kernel { attrs, signature, source, unnamed, .. } = &kernel;
    if let Some(source) = source.as_ref().filter(|_| !unnamed.is_empty()) {
        // A third function could not name its types.
        let shadow = shadow_method(attrs, (signature, unnamed), None, Some(&vis), &func_fact(source, unnamed), false);
        let host = kernel.host_function(&vis, Some(source));
        return quote!(#[allow(dead_code)] #host #shadow);
    }
    let generics = &signature.generics;
    let bounds = &generics.where_clause;
    let name = format_ident!("__source_of_{}", signature.ident);
    let arguments = generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(syn::TypeParam { ident, .. })
        | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
        syn::GenericParam::Lifetime(_) => None,
    });
    let shared = quote!(Self::#name::<#(#arguments),*>(::core::marker::PhantomData));
    // The body may rely on the bounds of lifetimes that the types of its parameters imply.
    let types = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(syn::PatType { ty, .. }) | FnArg::Receiver(syn::Receiver { ty, .. }) => ty,
    });
    let lints = inherited(attrs);
    let shadow = shadow_method(attrs, (signature, unnamed), None, Some(&vis), &func_fact(&shared, unnamed), false);
    let added = quote! {
        #shadow

        #(#lints)*
        #[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic)]
        fn #name #generics(_: ::core::marker::PhantomData<(#(#types,)*)>) -> #support::Source #bounds #source
    };
    // A method that only kernels call looks unused to rustc, since they call its shadow method.
    kernel.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
    let host = kernel.host_function(&vis, Some(&shared));
    quote!(#host #added)
}
