//! What the macros expand to. After an error the item is still emitted, without its body, so that
//! one mistake gives one message.

mod func;
mod indexing;
mod kernel;

use proc_macro2::{Literal, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::VisitMut;

pub(crate) use self::func::{builtin_methods, func};
pub(crate) use self::kernel::kernel;
use crate::parse;

/// The path of what expansions use.
fn support() -> TokenStream {
    quote!(::quadrille::__private)
}

/// A block that gives a function's `Source`.
fn describe(signature: &syn::Signature, body: &syn::Block, exact: bool) -> syn::Result<TokenStream> {
    let parse::Parsed { tree, mut checked, slots } = parse::function(signature, body, exact)?;
    indexing::KernelIndexing { wrap: true }.visit_block_mut(&mut checked);
    let (support, tree, (names, readers)) =
        (support(), Literal::byte_string(&tree.encode()), slots.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
    let output = match &signature.output {
        syn::ReturnType::Type(_, ty) if matches!(**ty, syn::Type::ImplTrait(_)) => TokenStream::new(),
        syn::ReturnType::Type(arrow, ty) => quote!(#arrow #ty),
        syn::ReturnType::Default => quote!(-> ()),
    };
    Ok(quote!({
        #[allow(unused_imports)]
        use #support::{self as __q, methods::*};
        #(let #names = __q::slot();)*
        #[allow(unused_braces, unused_parens, clippy::all, clippy::pedantic, clippy::nursery)]
        let _ = move || #output #checked;
        __q::source(#tree, &[#(#readers),*])
    }))
}

/// A block of any type that reports an error.
fn failed(error: syn::Error) -> TokenStream {
    let (error, support) = (error.into_compile_error(), support());
    quote!({ #error #support::never() })
}

/// Whether a token passes `test`, at any depth.
fn any_token(tokens: &impl ToTokens, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.to_token_stream().into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(&group.stream(), test),
        _ => test(&token),
    })
}

fn mentions(tokens: &impl ToTokens, names: &[&str]) -> bool {
    any_token(tokens, &|token| matches!(token, TokenTree::Ident(ident) if names.iter().any(|name| ident == name)))
}

/// Gives a name to each `impl Trait` in the parameters, as the checked copy has to write it.
fn name_impl_traits(signature: &mut syn::Signature) {
    struct Namer<'a>(&'a mut syn::Generics);
    impl VisitMut for Namer<'_> {
        fn visit_type_mut(&mut self, ty: &mut syn::Type) {
            syn::visit_mut::visit_type_mut(self, ty);
            if let syn::Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = ty {
                let name = format_ident!("Impl{}", self.0.params.len());
                self.0.params.push(syn::parse_quote!(#name: #bounds));
                *ty = syn::parse_quote!(#name);
            }
        }
    }
    signature.inputs.iter_mut().for_each(|input| Namer(&mut signature.generics).visit_fn_arg_mut(input));
}
