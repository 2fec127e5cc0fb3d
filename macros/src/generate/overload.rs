//! Expands `#[func]` on an `impl` of one of std's traits, such as `Add`, `Index` or `From`.
//!
//! std's traits cannot be given shadow methods. So each method gets a first line that answers a reflection call with
//! its tree, as a generic function does. `src/support/overload.rs` makes those calls.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Error, ImplItem, ItemImpl};

use super::bounds::complete_impl;
use super::func::{inherited, method_role, split};
use super::{register_name, support};
use crate::parse::{OPERATORS, is_library};

const COMPARISONS: [&str; 2] = ["PartialEq", "PartialOrd"];
const OTHERS: [&str; 8] = ["Index", "IndexMut", "From", "Clone", "Sum", "Product", "FromIterator", "Extend"];
/// The traits whose methods Rust calls with no mention in the syntax, each with the method that kernels call.
const IMPLICIT: [[&str; 2]; 5] = [
    ["Iterator", "next"],
    ["DoubleEndedIterator", "next_back"],
    ["Deref", "deref"],
    ["DerefMut", "deref_mut"],
    ["IntoIterator", "into_iter"],
];
/// The traits whose `impl`s a kernel does not need. The host computes a `default`.
const UNTOUCHED: [&str; 6] = ["Copy", "Default", "Eq", "Ord", "ExactSizeIterator", "FusedIterator"];
/// The traits whose `impl`s a kernel cannot use.
const REFUSED: [&str; 8] = ["AsRef", "AsMut", "Drop", "Into", "TryFrom", "TryInto", "Debug", "Display"];

/// Returns whether `name` is the trait of an operator, with or without `Assign` after it.
pub(super) fn is_operator(name: &str) -> bool {
    OPERATORS.contains(&name.trim_end_matches("Assign")) || COMPARISONS.contains(&name)
}

fn trait_of(block: &ItemImpl) -> Option<&syn::PathSegment> {
    block.trait_.as_ref()?.1.segments.last()
}

/// Returns whether the block implements a trait that has the name of one of std's.
pub(super) fn is_of_std(block: &ItemImpl) -> bool {
    let name = trait_of(block).map(|segment| segment.ident.to_string()).unwrap_or_default();
    is_operator(&name)
        || OTHERS
            .iter()
            .chain(&UNTOUCHED)
            .chain(&REFUSED)
            .chain(IMPLICIT.iter().map(|row| &row[0]))
            .any(|known| *known == name)
}

/// Returns whether an `impl` of `Clone` is just `*self`. Such an `impl` is left as it is, and so needs no further
/// bounds.
fn only_copies(block: &ItemImpl) -> bool {
    let is_copy = |body: &syn::Block| body.to_token_stream().to_string().replace(' ', "") == "{*self}";
    matches!(&block.items[..], [ImplItem::Fn(method)] if is_copy(&method.block))
}

/// Returns a statement that fails to compile unless the trait is std's, rather than a user's trait of the same name.
fn confirm_trait(block: &ItemImpl, segment: &syn::PathSegment, method: &syn::Ident) -> TokenStream {
    let path = &block.trait_.as_ref().expect("the block implements a trait").1;
    let module = match segment.ident.to_string().as_str() {
        "PartialEq" | "PartialOrd" => quote!(cmp),
        "From" => quote!(convert),
        "Clone" => quote!(clone),
        "Sum" | "Product" | "FromIterator" | "Extend" => quote!(iter),
        _ => quote!(ops),
    };
    let support = support();
    let items = ["sum", "product", "from_iter", "extend"]
        .iter()
        .any(|name| method == name)
        .then(|| quote!(::<::core::iter::Empty<_>>));
    quote!(if false { #support::alike(<Self as ::core::#module::#segment>::#method #items, <Self as #path>::#method); })
}

/// Expands `#[func]` on an `impl` of one of std's traits.
pub(super) fn impl_block(mut block: ItemImpl) -> TokenStream {
    let support = support();
    let segment = trait_of(&block).expect("the block implements a trait").clone();
    let name = segment.ident.to_string();
    if UNTOUCHED.contains(&name.as_str()) || (name == "Clone" && only_copies(&block)) {
        return block.into_token_stream();
    }
    if REFUSED.contains(&name.as_str()) {
        let help = if name == "Into" { "implement `From`" } else { "remove `#[func]`, and write a named method" };
        let error = Error::new_spanned(segment, format!("a kernel cannot use an `impl` of `{name}`: {help}"));
        return [error.into_compile_error(), block.into_token_stream()].into_iter().collect();
    }
    if let Some(number) = IMPLICIT.iter().position(|row| row[0] == name) {
        return implicit(block, number);
    }
    let other = match &segment.arguments {
        syn::PathArguments::AngleBracketed(arguments) => arguments.args.first().to_token_stream(),
        _ => quote!(Self),
    };
    complete_impl(&mut block);
    let role = method_role(Some(&block.self_ty), &block.generics, true);
    let registration = register_name(&quote!(Overload), &name.to_token_stream());
    let first = block.items.iter().find_map(|item| if let ImplItem::Fn(method) = item { Some(method) } else { None });
    let mut confirmation =
        first.filter(|_| !is_library()).map(|first| confirm_trait(&block, &segment, &first.sig.ident));
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let confirmation = confirmation.take();
        let source = split(&mut method.attrs, &mut method.sig, &mut method.block, role.clone());
        let prologue = quote!({
            #registration
            #confirmation
            if #support::is_reflecting() {
                return #support::answer_overload::<Self, #other, _>(#name, || #source);
            }
        });
        method.block.stmts.insert(0, syn::Stmt::Expr(syn::Expr::Verbatim(prologue), Some(Default::default())));
    }
    let forwarded = name.starts_with("Index").then(|| index_in_kernel(&block, &other, name == "IndexMut"));
    quote!(#block #forwarded)
}

/// Expands `#[func]` on an `impl` of one of the traits in [`IMPLICIT`]. It adds an `impl` of `Implicit`, from
/// which the type's derive takes the tree of the method. The trait's other methods only do the same work in a faster way,
/// so kernels do not call them.
fn implicit(mut block: ItemImpl, number: usize) -> TokenStream {
    let name = IMPLICIT[number][1];
    let support = support();
    complete_impl(&mut block);
    let role = method_role(Some(&block.self_ty), &block.generics, true);
    let mut associated = Associated(block.trait_.clone().expect("the block implements a trait").1);
    let source = block.items.iter_mut().find_map(|item| match item {
        ImplItem::Fn(method) if method.sig.ident == name => {
            associated.visit_signature_mut(&mut method.sig);
            Some((inherited(&method.attrs), split(&mut method.attrs, &mut method.sig, &mut method.block, role.clone())))
        }
        _ => None,
    });
    let Some((lints, source)) = source else { return block.into_token_stream() };
    let ty = &block.self_ty;
    let (generics, _, bounds) = block.generics.split_for_impl();
    let cfg = inherited(&block.attrs);
    quote! {
        #block
        #(#cfg)*
        #[doc(hidden)]
        impl #generics #support::Implicit<#number> for #ty #bounds {
            #(#lints)*
            fn describe() -> #support::Source #source
        }
    }
}

/// Writes `Self::IntoIter` as `<Self as Trait>::IntoIter`, which outside the trait's own `impl` is the only unambiguous form.
struct Associated(syn::Path);

impl VisitMut for Associated {
    fn visit_type_path_mut(&mut self, ty: &mut syn::TypePath) {
        visit_mut::visit_type_path_mut(self, ty);
        if let [owner, name] = &Vec::from_iter(&ty.path.segments)[..]
            && ty.qself.is_none()
            && owner.ident == "Self"
        {
            let home = match name.ident.to_string().as_str() {
                "Target" => quote!(::core::ops::Deref),
                "Item" if self.0.segments.last().is_some_and(|last| last.ident != "IntoIterator") => {
                    quote!(::core::iter::Iterator)
                }
                _ => self.0.to_token_stream(),
            };
            *ty = syn::parse_quote!(<Self as #home>::#name);
        }
    }
}

/// Returns a second `impl` of `Index` or `IndexMut`, for the index wrapped in `At`. The wrapper's second parameter
/// tells the slot which `impl` was used.
fn index_in_kernel(block: &ItemImpl, index: &TokenStream, mutable: bool) -> TokenStream {
    let support = support();
    let ty = &block.self_ty;
    let (generics, _, bounds) = block.generics.split_for_impl();
    let at = quote!(#support::At<#index, (#ty, #index)>);
    let cfg = inherited(&block.attrs);
    let implementation = if mutable {
        quote!(::core::ops::IndexMut<#at> for #ty #bounds {
            #[inline]
            #[track_caller]
            fn index_mut(&mut self, at: #at) -> &mut Self::Output { &mut self[at.0] }
        })
    } else {
        quote!(::core::ops::Index<#at> for #ty #bounds {
            type Output = <Self as ::core::ops::Index<#index>>::Output;

            #[inline]
            #[track_caller]
            fn index(&self, at: #at) -> &Self::Output { &self[at.0] }
        })
    };
    quote!(#(#cfg)* #[doc(hidden)] impl #generics #implementation)
}
