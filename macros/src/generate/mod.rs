//! Emits the items that the macros expand to.
//!
//! `kernel.rs` expands `#[kernel]`, `func.rs` expands `#[func]`, and `derive.rs` and `derive_args.rs` expand the
//! derives. The first two call [`describe`], which wraps a function's tree and its checked copy in a block that
//! gives its `Source`.
//!
//! After an error the item is still emitted, without its body, so that one mistake gives one message.

mod bounds;
mod derive;
mod derive_args;
mod func;
mod indexing;
mod kernel;
mod method;
mod opaque;
mod overload;
mod siblings;
mod unnamed;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;

use proc_macro2::{Literal, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;

pub(crate) use self::derive::kernel_value;
pub(crate) use self::derive_args::kernel_args;
pub(crate) use self::func::func;
pub(crate) use self::kernel::kernel;
pub(crate) use self::method::builtin_shadow_methods;
use crate::parse::{self, Role};

/// Returns the path of the module `quadrille::__private`, under the name that the user's package gives the crate.
pub(crate) fn support() -> TokenStream {
    thread_local! {
        /// The name that each package gives the crate. One process of an editor expands the macros of many packages.
        static NAMES: RefCell<HashMap<Option<OsString>, String>> = RefCell::default();
    }
    let find = || match proc_macro_crate::crate_name("quadrille") {
        Ok(proc_macro_crate::FoundCrate::Name(name)) => name,
        _ => "quadrille".to_owned(),
    };
    let name = NAMES.with_borrow_mut(|names| {
        quote::format_ident!("{}", names.entry(std::env::var_os("CARGO_MANIFEST_DIR")).or_insert_with(find).as_str())
    });
    quote!(::#name::__private)
}

/// Returns a block that holds a function's checked copy, and evaluates to the function's `Source`.
fn describe(signature: &syn::Signature, body: &syn::Block, role: &Role) -> syn::Result<TokenStream> {
    parse::function(signature, body, role).map(|parsed| source(signature, parsed))
}

/// Does the work of [`describe`], for a function that has been parsed.
fn source(signature: &syn::Signature, parsed: parse::Parsed) -> TokenStream {
    let parse::Parsed { tree, mut checked, slots, confirmations, decoys, .. } = parsed;
    indexing::KernelIndexing::Checked.visit_block_mut(&mut checked);
    // A closure in the checked copy declares its captures anew, so these lints cannot see what it does to them.
    let blind = (!tree.closures.is_empty()).then(|| quote!(unused_variables, unused_mut, unused_assignments,));
    let support = support();
    let tree = Literal::byte_string(&tree.encode());
    let (names, readers) = slots.into_iter().unzip::<_, _, Vec<_>, Vec<_>>();
    let output = match &signature.output {
        syn::ReturnType::Type(_, ty) if mentions(ty, &["impl"]) => {
            if let Some(bounds) = opaque::iterator_bounds(&signature.output) {
                opaque::check_result(&mut checked, bounds);
            }
            TokenStream::new()
        }
        syn::ReturnType::Type(arrow, ty) => quote!(#arrow #ty),
        syn::ReturnType::Default => quote!(-> ()),
    };
    quote!({
        #[allow(unused_imports)]
        use #support::{self as __q, methods::*};
        #decoys
        #(let #names = __q::slot();)*
        #(let #confirmations = __q::slot();)*
        #[deny(unsafe_op_in_unsafe_fn)]
        #[allow(#blind unused_braces, unused_parens, clippy::all, clippy::pedantic, clippy::nursery)]
        let _ = move || #output #checked;
        __q::source(#tree, ::core::module_path!(), &[#(#readers),*])
    })
}

/// Returns a static that the linker gathers into the registry of functions. `variant` is a variant of `Registration`.
fn register(variant: &TokenStream) -> TokenStream {
    let support = support();
    quote! {
        #[#support::linkme::distributed_slice(#support::QUADRILLE_FUNCS)]
        #[linkme(crate = #support::linkme)]
        static __REGISTRATION: #support::Registration = #support::Registration::#variant;
    }
}

/// Returns items that register the function around them by its path. They declare a marker type, whose name begins with
/// that path.
fn register_name(variant: &TokenStream, rest: &TokenStream) -> TokenStream {
    let registration = register(&quote!(#variant(::core::any::type_name::<__Marker>, #rest)));
    quote!(enum __Marker {} #registration)
}

/// Returns a block that reports `error`, and that has whatever type is expected of it.
fn failed(error: syn::Error) -> TokenStream {
    let error = error.into_compile_error();
    let support = support();
    quote!({ #error #support::never() })
}

/// Returns whether any token passes `test`, at any depth.
fn any_token(tokens: &impl ToTokens, test: &impl Fn(&TokenTree) -> bool) -> bool {
    tokens.to_token_stream().into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(&group.stream(), test),
        _ => test(&token),
    })
}

/// Returns whether any of `names` is an identifier in `tokens`, at any depth.
pub(crate) fn mentions(tokens: &impl ToTokens, names: &[&str]) -> bool {
    any_token(tokens, &|token| matches!(token, TokenTree::Ident(ident) if names.iter().any(|name| ident == name)))
}
