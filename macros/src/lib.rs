//! Internal to Quadrille: `#[kernel]`, `#[func]` and the derives. Use them through the `quadrille` crate.
//!
//! `parse` turns a body into a [`quadrille_syntax`] tree, and refuses what has no tree. In the same
//! walk it edits a copy of the body, passing literals, casts, constants and calls through slots.
//! `generate` puts that copy in a closure that never runs. rustc checks it, with the user's own
//! spans, and the types that it infers for the slots are read at run time.

#![forbid(unsafe_code)]

mod fragments;
mod generate;
mod parse;

use proc_macro::TokenStream;
use syn::visit_mut::VisitMut;

use self::fragments::Fragments;

#[proc_macro_attribute]
#[expect(missing_docs, reason = "documented where it is offered")]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item| {
        Fragments::default().visit_item_fn_mut(&mut item);
        generate::kernel(options.into(), item)
    })
}

#[proc_macro_attribute]
#[expect(missing_docs, reason = "documented where it is offered")]
pub fn func(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item| {
        Fragments::default().visit_item_mut(&mut item);
        generate::func(&options.into(), item)
    })
}

#[proc_macro_derive(KernelValue, attributes(__components))]
#[expect(missing_docs, reason = "documented where it is offered")]
pub fn kernel_value(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(generate::kernel_value).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_derive(KernelArgs, attributes(comptime))]
#[expect(missing_docs, reason = "documented where it is offered")]
pub fn kernel_args(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(generate::kernel_args).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Turns signatures from the table of built-ins into shadow methods. Only `declare_builtin_methods!` calls it.
#[doc(hidden)]
#[proc_macro]
pub fn builtin_shadow_methods(table: TokenStream) -> TokenStream {
    let methods = syn::parse::Parser::parse(generate::builtin_shadow_methods, table);
    methods.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// What cannot even be parsed is passed on, for rustc to report in its own words.
fn expand<T: syn::parse::Parse>(
    item: TokenStream,
    generate: impl FnOnce(T) -> proc_macro2::TokenStream,
) -> TokenStream {
    match syn::parse(item.clone()) {
        Ok(parsed) => generate(parsed).into(),
        Err(error) => [error.into_compile_error().into(), item].into_iter().collect::<TokenStream>(),
    }
}
