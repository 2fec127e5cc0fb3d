//! Internal to Quadrille: `#[kernel]`, `#[func]` and the derives. Use them through the `quadrille` crate.
//!
//! A macro sees only tokens, but the compiler needs types too. So a macro emits a function's body in two forms:
//!
//! - The *tree* is a [`quadrille_syntax::Function`], encoded as bytes.
//! - The *checked copy* is the user's own code, inside a closure that never runs. rustc checks it, and reports errors
//!   at the user's lines.
//!
//! In the checked copy, each literal, cast, constant, operator and call passes through a *slot*: a variable of no size,
//! whose type rustc infers. At run time the slots are read, and tell lowering what rustc inferred. For example, the
//! body `x * 2.0` becomes roughly this:
//!
//! ```text
//! let __slot0 = slot();
//! let _ = move || { let x: f32 = never(); x * see(__slot0, 2.0) };
//! source(b"the encoded tree", module_path!(), &[__slot0.read_type()])
//! ```
//!
//! `parse` builds the tree and edits the checked copy in one walk, and refuses what has no tree. `generate` emits the
//! items around them. The functions that the emitted code calls are in `src/support` of the `quadrille` crate, which
//! that code names `__q`.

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

#[proc_macro_derive(KernelArgs, attributes(comptime, kernel_args))]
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

/// Parses `item` and runs `generate` on it. An item that cannot be parsed is passed on, for rustc to report in its own
/// words.
fn expand<T: syn::parse::Parse>(
    item: TokenStream,
    generate: impl FnOnce(T) -> proc_macro2::TokenStream,
) -> TokenStream {
    match syn::parse(item.clone()) {
        Ok(parsed) => generate(parsed).into(),
        Err(error) => [error.into_compile_error().into(), item].into_iter().collect::<TokenStream>(),
    }
}
