//! Deals with `impl Trait` among the parameters of a function.
//!
//! The macros give each such type a name, `Impl0`, so that they can add bounds to it and declare variables of it. But
//! `fn f<const N: usize>(g: impl Fn())` is called as `f::<3>(g)`, which a second named parameter would forbid. So a
//! function that has generic parameters of its own gets its `impl Trait` back, and its description gets the types from
//! slots.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, GenericParam, Generics, Ident, Signature, Type};

use super::{mentions, support};
use crate::parse::{is_library, type_slot};

/// The types that have to lose their names again.
#[derive(Clone, Default)]
pub(super) struct Unnamed {
    names: Vec<Ident>,
    /// The positions of the parameters that have such types.
    pub positions: Vec<usize>,
}

/// Turns each parameter that is a `fn` pointer into an `impl Fn`. A closure of the checked copy captures slots, so it could not
/// become a pointer.
pub(super) fn accept_closures(signature: &mut Signature) -> &mut Signature {
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input
            && let Type::BareFn(syn::TypeBareFn { lifetimes, unsafety: None, inputs, output, .. }) = &*typed.ty
        {
            let inputs = inputs.iter().map(|input| &input.ty);
            *typed.ty = syn::parse_quote!(impl Copy + #lifetimes Fn(#(#inputs),*) #output);
        }
    }
    signature
}

/// Replaces each `impl Trait` in the parameters by a new type parameter.
pub(super) fn name_impl_traits(signature: &mut Signature) -> Unnamed {
    struct Namer<'a>(&'a mut Generics, Vec<Ident>);
    impl VisitMut for Namer<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            visit_mut::visit_type_mut(self, ty);
            if let Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = ty {
                let name = format_ident!("Impl{}", self.0.params.len());
                self.0.params.push(syn::parse_quote!(#name: #bounds));
                *ty = syn::parse_quote!(#name);
                self.1.push(name);
            }
            // `&(impl A + B)` needs its parentheses, and rustc would warn of them around a name.
            if let Type::Paren(syn::TypeParen { elem, .. }) = ty
                && matches!(**elem, Type::Path(_))
            {
                *ty = (**elem).clone();
            }
        }
    }
    let takes_turbofish = signature.generics.lifetimes().count() < signature.generics.params.len() && !is_library();
    let positions = (0..signature.inputs.len()).filter(|&k| mentions(&signature.inputs[k], &["impl"])).collect();
    let mut namer = Namer(&mut signature.generics, Vec::new());
    signature.inputs.iter_mut().for_each(|input| namer.visit_fn_arg_mut(input));
    if takes_turbofish { Unnamed { names: namer.1, positions } } else { Unnamed::default() }
}

impl Unnamed {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Puts `impl Trait` back in a signature, with the bounds that have been added meanwhile.
    pub fn restore(&self, signature: &mut Signature) {
        struct Restorer(Vec<syn::TypeParam>);
        impl VisitMut for Restorer {
            fn visit_type_mut(&mut self, ty: &mut Type) {
                if let Type::Path(path) = ty
                    && let Some(syn::TypeParam { bounds, .. }) =
                        self.0.iter().find(|own| path.path.is_ident(&own.ident))
                {
                    *ty = syn::parse_quote!(impl #bounds);
                }
                visit_mut::visit_type_mut(self, ty);
                if let Type::Reference(syn::TypeReference { elem, .. }) = ty
                    && matches!(&**elem, Type::ImplTrait(own) if own.bounds.len() > 1)
                {
                    *elem = syn::parse_quote!((#elem));
                }
            }
        }
        let mut restorer = Restorer(Vec::new());
        for param in std::mem::take(&mut signature.generics.params) {
            match param {
                GenericParam::Type(own) if self.names.contains(&own.ident) => restorer.0.push(own),
                other => signature.generics.params.push(other),
            }
        }
        signature.inputs.iter_mut().for_each(|input| restorer.visit_fn_arg_mut(input));
    }

    /// Gives the parameters that have such types the names of their slots.
    pub fn rename(&self, signature: &mut Signature) {
        for &position in &self.positions {
            if let FnArg::Typed(typed) = &mut signature.inputs[position] {
                let name = type_slot(position);
                *typed.pat = syn::parse_quote!(#name);
            }
        }
    }

    /// Returns the statements that declare the slots. `variable` gives the name of the parameter at a position.
    pub fn slots(&self, variable: impl Fn(usize) -> Ident) -> TokenStream {
        let support = support();
        let declare = |&position: &usize| {
            let slot = type_slot(position);
            let variable = variable(position);
            quote!(let #slot = #support::slot_of(&#variable);)
        };
        self.positions.iter().map(declare).collect()
    }

    /// Returns a function pointer that gives `source`, which may use the slots.
    pub fn describing(&self, source: &TokenStream) -> TokenStream {
        let support = support();
        if self.is_empty() { quote!(|| #source) } else { quote!(#support::describing(move || #source)) }
    }
}
