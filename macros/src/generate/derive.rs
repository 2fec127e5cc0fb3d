//! Expands `#[derive(KernelValue)]`, and has what `derive_args.rs` shares with that.
//!
//! Both derives describe the type to the compiler as a `Record`, which holds the names of its variants and fields.
//! `KernelValue` also converts a value to and from a list of scalars. `KernelArgs` instead hands each field to a launch
//! as an argument. Both give the type a placeholder value, so that it can be passed in a reflection call.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, Result};

use super::{siblings, support};

/// A variant of an enum, or a whole struct.
pub(super) struct Variant<'a> {
    name: &'a Ident,
    path: TokenStream,
    pub fields: &'a Fields,
    discriminant: TokenStream,
}

/// Returns the variants of an enum, or a struct as its only variant.
pub(super) fn variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    let data = match &input.data {
        Data::Struct(data) => {
            let name = &input.ident;
            let fields = &data.fields;
            return Ok(vec![Variant { name, path: quote!(Self), fields, discriminant: quote!(0) }]);
        }
        Data::Enum(data) if !data.variants.is_empty() => data,
        Data::Enum(_) => return Err(Error::new(input.ident.span(), "a kernel cannot hold an enum with no variants")),
        Data::Union(_) => return Err(Error::new(input.ident.span(), "a kernel cannot hold a union: use an enum")),
    };
    let mut repr = format_ident!("isize");
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        let words = attribute.meta.require_list()?.tokens.clone().into_iter().map(|token| token.to_string());
        repr = words.filter(|word| word.starts_with(['u', 'i'])).fold(repr, |_, word| format_ident!("{word}"));
    }
    let mut stated = quote!(0);
    let mut since = 0i128;
    let variant = data.variants.iter().map(|variant| {
        if let Some((_, value)) = &variant.discriminant {
            stated = quote!(::core::convert::identity::<#repr>(#value) as i128);
            since = 0;
        }
        let name = &variant.ident;
        let discriminant = quote!(#stated + #since);
        since += 1;
        Variant { name, path: quote!(Self::#name), fields: &variant.fields, discriminant }
    });
    Ok(variant.collect())
}

/// Returns how many modules above its own can see a field, or `None` if the field is `pub`. For `pub(in path)` it
/// counts only a path of `super`s.
fn levels_that_see(visibility: &syn::Visibility) -> Option<usize> {
    match visibility {
        syn::Visibility::Public(_) => None,
        syn::Visibility::Restricted(to) if to.path.is_ident("crate") => Some(usize::MAX),
        syn::Visibility::Restricted(to) if to.path.segments.iter().all(|segment| segment.ident == "super") => {
            Some(to.path.segments.len())
        }
        _ => Some(0),
    }
}

/// Returns an expression that gives the type's `&'static Record`. `derives` names the other traits that the type
/// derives, and `skipped` has the positions of the fields that are for the host alone.
pub(super) fn record(input: &DeriveInput, variants: &[Variant], derives: &[String], skipped: &[usize]) -> TokenStream {
    let support = support();
    let name = input.ident.unraw().to_string();
    let is_enum = matches!(input.data, Data::Enum(_));
    let field_name =
        |(k, field): (usize, &syn::Field)| field.ident.as_ref().map_or(k.to_string(), |name| name.unraw().to_string());
    let restricted = variants[0].fields.iter().enumerate().filter(|_| !is_enum).filter_map(|numbered| {
        let name = field_name(numbered);
        let levels = levels_that_see(&numbered.1.vis)?;
        Some(quote!((#name, #levels)))
    });
    let variants = variants.iter().map(|Variant { name, fields, discriminant, .. }| {
        let names = fields.iter().enumerate().map(field_name);
        let name = name.unraw().to_string();
        quote!(#support::Variant { name: #name, fields: &[#(#names),*], discriminant: #discriminant })
    });
    let derives_eq = derives.iter().any(|name| name == "PartialEq");
    let derives_ord = derives.iter().any(|name| name == "PartialOrd");
    let declared = input.attrs.iter().find(|attribute| attribute.path().is_ident("__components"));
    let kind = declared.and_then(|attribute| attribute.parse_args::<Ident>().ok());
    let has_components = kind.is_some();
    let components = match kind {
        Some(kind) => quote!(::core::option::Option::Some(#support::Components::#kind)),
        None => quote!(::core::option::Option::None),
    };
    quote!(const {
        #[allow(unused_imports)]
        use #support::{NoDeref as _, NoImplicit as _};
        &#support::Record {
            name: #name,
            is_enum: #is_enum,
            variants: &[#(#variants),*],
            derives_eq: #derives_eq,
            derives_ord: #derives_ord,
            derefs: !#has_components && <#support::Slot<Self>>::DEREFS,
            module: ::core::module_path!(),
            restricted: &[#(#restricted),*],
            skipped: &[#(#skipped),*],
            components: #components,
            impls: #support::Impls {
                next: <#support::Slot<Self>>::NEXT,
                next_back: <#support::Slot<Self>>::NEXT_BACK,
                deref: <#support::Slot<Self>>::DEREF,
                deref_mut: <#support::Slot<Self>>::DEREF_MUT,
                into_iter: [
                    <#support::Slot<Self>>::INTO_ITER,
                    <#support::Slot<&Self>>::INTO_ITER,
                    <#support::Slot<&mut Self>>::INTO_ITER,
                ],
            },
        }
    })
}

/// Returns `Variant { 0: a, 1: b }`, which serves as a pattern or an expression for any kind of variant.
pub(super) fn with_fields(variant: &Variant, values: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    let path = &variant.path;
    let members = variant.fields.members();
    let values = values.into_iter();
    quote!(#path { #(#members: #values),* })
}

/// Expands `#[derive(KernelValue)]`.
pub(crate) fn kernel_value(mut input: DeriveInput) -> Result<TokenStream> {
    let support = support();
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let problem = "a `KernelValue` holds no references: derive `KernelArgs` for a struct that borrows arrays";
        return Err(Error::new_spanned(lifetime, problem));
    }
    input.generics.type_params_mut().for_each(|param| param.bounds.push(syn::parse_quote!(#support::KernelValue)));
    let variants = variants(&input)?;
    let record = record(&input, &variants, &siblings::derives(&input.attrs), &[]);
    let is_enum = matches!(input.data, Data::Enum(_));
    let out = Ident::new("out", Span::mixed_site());
    let next = Ident::new("next", Span::mixed_site());
    let tag = Ident::new("tag", Span::mixed_site());

    let types: Vec<_> = variants.iter().flat_map(|variant| variant.fields).map(|field| &field.ty).collect();
    let values: Vec<_> = types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as #support::KernelValue>)).collect();
    let names: Vec<_> = (0..types.len()).map(|k| format_ident!("field{k}", span = Span::mixed_site())).collect();
    let mut writes = Vec::new();
    let mut reads = Vec::new();
    let mut first = 0;
    for (number, variant) in (0u64..).zip(&variants) {
        let own = first..first + variant.fields.len();
        let whole = with_fields(variant, names[own.clone()].iter().map(|name| quote!(#name)));
        let all = &values;
        let values = &values[own.clone()];
        let names = &names[own.clone()];
        let write_zeros = |others: &[TokenStream]| quote!(#(#others::to_scalars(&#others::zeros(), #out);)*);
        let before = write_zeros(&all[..own.start]);
        let after = write_zeros(&all[own.end..]);
        let write_tag = is_enum.then(|| quote!(#out(#number);));
        writes.push(quote!(#whole => { #write_tag #before #(#values::to_scalars(#names, #out);)* #after }));
        let pattern = if number + 1 == variants.len() as u64 { quote!(_) } else { quote!(#number) };
        reads.push(quote!(#pattern => #whole,));
        first = own.end;
    }
    let zeros = with_fields(&variants[0], values.iter().map(|value| quote!(#value::zeros())));
    let tag_type = is_enum.then(|| quote!(#support::Type::Scalar(#tag.tag()),));
    let read_tag = if is_enum { quote!(#next()) } else { quote!(0) };
    // A field whose type is not a `KernelValue` should give one error, rather than one for each use. rustc assumes a
    // `where` bound that has a `for<..>`, so only the separate assertion fails.
    let mut generics = input.generics.clone();
    let mut assertions = TokenStream::new();
    for ty in types.iter().filter(|_| input.generics.params.is_empty()) {
        generics.make_where_clause().predicates.push(syn::parse_quote!(for<'__any> #ty: #support::KernelValue));
        assertions.extend(quote_spanned!(ty.span()=> let _ = #support::is_value::<#ty>;));
    }
    let name = &input.ident;
    let (generics, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        const _: () = { #assertions };

        #[automatically_derived]
        #[allow(unused_variables, clippy::all, clippy::pedantic)]
        impl #generics #support::KernelValue for #name #arguments #bounds {
            fn kernel_type() -> #support::Type {
                let #tag = #record;
                let fields = ::std::vec![#tag_type #(#values::kernel_type()),*];
                #support::Type::Tuple(fields, ::core::option::Option::Some(#tag))
            }

            fn common_methods() -> ::core::option::Option<[&'static str; 2]> where for<'__any> Self: ::core::clone::Clone {
                #[allow(unused_imports)]
                use #support::methods::NameOfInto as _;
                let into = #support::into_of::<Self, _>(<Self>::into).name();
                ::core::option::Option::Some([::core::any::type_name_of_val(&<Self>::clone), into])
            }

            #[inline]
            fn to_scalars(&self, #out: &mut impl ::core::ops::FnMut(u64)) {
                match self { #(#writes)* }
            }

            #[inline]
            fn from_scalars(#next: &mut impl ::core::ops::FnMut() -> u64) -> Self {
                let #tag: u64 = #read_tag;
                #(let #names = #values::from_scalars(#next);)*
                match #tag { #(#reads)* }
            }
        }

        #[automatically_derived]
        #[allow(clippy::init_numbered_fields)]
        impl #generics #support::Placeholder for #name #arguments #bounds {
            fn placeholder() -> Self {
                #zeros
            }
        }
    })
}
