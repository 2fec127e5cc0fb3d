//! Expands `#[derive(KernelArgs)]`.
//!
//! The emitted code hands each field to a launch as an argument, lists the fields by name for files and tapes,
//! and makes the struct of its gradients. A field that has `#[kernel_args(skip)]` reaches a launch as `()`, so that the other fields keep their positions.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Ident, Result};

use super::bounds::complete_struct;
use super::derive::{record, variants, with_fields};
use super::support;
use crate::parse::is_comptime;

fn is_option(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("kernel_args")
}

/// Returns whether a field has `#[kernel_args(skip)]`.
fn is_skipped(field: &syn::Field) -> Result<bool> {
    let mut is_skipped = false;
    for attribute in field.attrs.iter().filter(|attribute| is_option(attribute)) {
        attribute.parse_nested_meta(|option| {
            is_skipped = option.path.is_ident("skip");
            if is_skipped { Ok(()) } else { Err(option.error("the only option of `#[kernel_args]` is `skip`")) }
        })?;
    }
    match field.attrs.iter().find(|attribute| is_comptime(attribute)).filter(|_| is_skipped) {
        Some(attribute) => Err(Error::new_spanned(attribute, "no kernel sees a skipped field, so it is no constant")),
        None => Ok(is_skipped),
    }
}

/// Expands `#[derive(KernelArgs)]`.
pub(crate) fn kernel_args(input: DeriveInput) -> Result<TokenStream> {
    if !matches!(input.data, Data::Struct(_)) {
        let problem = "`KernelArgs` is derived for a struct: for an array that may be missing, give it an `Option`";
        return Err(Error::new(input.ident.span(), problem));
    }
    if let Some(attribute) = input.attrs.iter().find(|attribute| is_option(attribute)) {
        return Err(Error::new_spanned(attribute, "`#[kernel_args(skip)]` goes on a field"));
    }
    let support = support();
    let variants = variants(&input)?;
    let fields = variants[0].fields;
    let call = Ident::new("arguments", Span::mixed_site());
    let list = Ident::new("fields", Span::mixed_site());
    let mut skipped = Vec::new();
    let mut lent = Vec::new();
    let mut lent_mut = Vec::new();
    let mut listed = Vec::new();
    let mut listed_mut = Vec::new();
    let mut placeholders = Vec::new();
    let mut can_be_made = Vec::new();
    let mirror = Ident::new("mirror", Span::mixed_site());
    let mut mirrored = Vec::new();
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let ty = &field.ty;
        if is_skipped(field)? {
            let default = quote!(<#support::Slot<#ty>>::DEFAULT);
            skipped.push(position);
            lent.push(quote!(#call.add_constant(());));
            lent_mut.push(quote!(#call.add_constant(());));
            placeholders.push(quote!(#support::skipped_field(#default)));
            can_be_made.push(quote!(#default.is_some()));
            mirrored.push(quote!(#mirror.skipped(#default)?));
            continue;
        }
        let own = quote_spanned!(ty.span()=> <#ty as #support::Member<_>>);
        if field.attrs.iter().any(is_comptime) {
            let value = quote_spanned!(ty.span()=> #call.add_constant::<#ty>(self.#member););
            lent.push(value.clone());
            lent_mut.push(value);
            mirrored.push(quote_spanned!(ty.span()=> #mirror.constant::<#ty>(self.#member)));
        } else {
            lent.push(quote_spanned!(ty.span()=> #own::add(&self.#member, #call);));
            lent_mut.push(quote_spanned!(ty.span()=> #own::add_mut(&mut self.#member, #call);));
            mirrored.push(quote_spanned!(ty.span()=> #own::mirrored(&self.#member, #mirror)?));
        }
        let name = field.ident.as_ref().map_or(position.to_string(), |name| name.unraw().to_string());
        listed.push(quote_spanned!(ty.span()=> #own::list(&self.#member, #name, #list);));
        listed_mut.push(quote_spanned!(ty.span()=> #own::list_mut(&mut self.#member, #name, #list);));
        placeholders.push(quote_spanned!(ty.span()=> #own::any()));
        can_be_made.push(quote_spanned!(ty.span()=> #own::HAS_ANY));
    }
    let record = record(&input, &variants, &[], &skipped);
    let placeholder = with_fields(&variants[0], placeholders);
    let mirrored = with_fields(&variants[0], mirrored);
    let name = &input.ident;
    let mut generics = input.generics.clone();
    let seen = fields.iter().enumerate().filter(|(position, _)| !skipped.contains(position));
    complete_struct(&mut generics, &Vec::from_iter(seen.map(|(_, field)| &field.ty)));
    let (generics, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables, unused_imports, clippy::all, clippy::pedantic)]
        impl #generics #support::KernelArgs for #name #arguments #bounds {
            fn lend<'__call>(&'__call self, #call: &mut #support::Arguments<'__call>) {
                #call.add_record(<Self as #support::Struct>::RECORD);
                #(#lent)*
            }

            fn lend_mut<'__call>(&'__call mut self, #call: &mut #support::Arguments<'__call>) {
                #call.add_record(<Self as #support::Struct>::RECORD);
                #(#lent_mut)*
            }

            #[inline]
            fn list_fields<'__call>(&'__call self, #list: &mut #support::Fields<'__call>) {
                #(#listed)*
            }

            #[inline]
            fn list_fields_mut<'__call>(&'__call mut self, #list: &mut #support::Fields<'__call>) {
                #(#listed_mut)*
            }

            #[inline]
            fn mirror(&self, #mirror: &mut #support::Mirror) -> #support::Result<Self> {
                use #support::NoDefault as _;
                ::core::result::Result::Ok(#mirrored)
            }
        }

        #[automatically_derived]
        impl #generics #support::Lendable for #name #arguments #bounds {
            #[inline]
            fn add_shared<'__call>(&'__call self, #call: &mut #support::Arguments<'__call>) {
                #call.add(self);
            }

            #[inline]
            fn add_exclusive<'__call>(&'__call mut self, #call: &mut #support::Arguments<'__call>) {
                #call.add(self);
            }
        }

        #[automatically_derived]
        #[allow(clippy::all, clippy::pedantic)]
        impl #generics #support::Struct for #name #arguments #bounds {
            const RECORD: &'static #support::Record = #record;
        }

        #[automatically_derived]
        #[allow(unused_imports, clippy::all, clippy::pedantic)]
        impl #generics #support::Placeholder for #name #arguments #bounds {
            const CAN_BE_MADE: bool = {
                use #support::NoDefault as _;
                true #(& #can_be_made)*
            };

            fn placeholder() -> Self {
                use #support::NoDefault as _;
                #placeholder
            }
        }
    })
}
