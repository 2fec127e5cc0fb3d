//! Reads what can be told about a type from how it is written.
//!
//! A macro cannot resolve a type, so these functions go by names alone. They serve to refuse some types with a clear
//! message, to save slots, and to list the [`Referents`] of a declaration.

use quadrille_syntax::{MUTABLE_REFERENT, Referents, SEQUENCE_REFERENT};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Result, Type};

use super::{Parser, call};
use crate::generate::mentions;

pub(crate) const PRIMITIVES: [&str; 14] =
    ["bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "f32", "f64"];

/// Returns the last segment of a type's path, without its generic arguments.
pub(crate) fn type_name(ty: &Type) -> Option<String> {
    match ty {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => type_name(elem),
        Type::Path(path) => Some(path.path.segments.last()?.ident.unraw().to_string()),
        _ => None,
    }
}

/// Returns the name that a type has among [`Referents`].
pub(crate) fn referent_name(ty: &Type) -> Option<String> {
    match ty {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Reference(syn::TypeReference { elem, .. }) => {
            referent_name(elem)
        }
        Type::Slice(_) | Type::Array(_) => Some(SEQUENCE_REFERENT.to_owned()),
        _ => type_name(ty),
    }
}

/// Returns whether Rust's conventions make `name` a type, rather than a module.
pub(super) fn is_type(name: &syn::Ident) -> bool {
    let name = name.to_string();
    name.starts_with(char::is_uppercase) || PRIMITIVES.contains(&name.as_str())
}

pub(super) fn is_primitive_type(ty: &Type) -> bool {
    type_name(ty).is_some_and(|name| PRIMITIVES.contains(&name.as_str()))
}

/// Refuses the types that kernels cannot hold and that rustc would report less clearly, or not at all.
pub(super) fn check_type(ty: &Type) -> Result<()> {
    let inner = if let Type::Reference(reference) = ty { &*reference.elem } else { ty };
    let problem = match inner {
        Type::Reference(_) => "a reference to a reference is not supported in a kernel: take one `&`",
        Type::Path(_) | Type::TraitObject(_) if mentions(inner, &["dyn"]) => {
            "`dyn` is not supported in a kernel: use a type parameter, or an enum"
        }
        Type::Paren(inner) => return check_type(&inner.elem),
        Type::Ptr(_) => "a raw pointer is not supported in a kernel: take a reference",
        _ if matches!(ty, Type::Reference(_)) && may_be_list(inner) => return Ok(()),
        _ if type_name(inner).is_some_and(|name| call::HEAP_TYPES.contains(&name.as_str())) => call::NO_HEAP,
        _ => return Ok(()),
    };
    Err(Error::new_spanned(ty, problem))
}

/// Returns whether a type is a `Vec` whose items may be arrays or structs of arrays, which a kernel can borrow.
fn may_be_list(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => may_be_list(&group.elem),
        Type::Path(path) => path.path.segments.last().filter(|last| last.ident == "Vec").is_some_and(|last| {
            let syn::PathArguments::AngleBracketed(items) = &last.arguments else { return false };
            !matches!(items.args.first(), Some(syn::GenericArgument::Type(item)) if is_primitive_type(item))
        }),
        _ => false,
    }
}

/// Gathers the references in a type.
#[derive(Default)]
struct Finder(Vec<syn::TypeReference>);

impl VisitMut for Finder {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        self.0.push(reference.clone());
        visit_mut::visit_type_reference_mut(self, reference);
    }
}

impl Parser {
    /// Returns the [`Referents`] of a declared type.
    pub(super) fn referents(&self, ty: &Type) -> Referents {
        let mut finder = Finder::default();
        finder.visit_type_mut(&mut ty.clone());
        self.name_referents(&finder)
    }

    /// Returns the [`Referents`] of the types in bounds such as `F: Fn(&Body)`.
    pub(super) fn referents_in_bounds(&self, generics: &syn::Generics) -> Referents {
        let mut finder = Finder::default();
        finder.visit_generics_mut(&mut generics.clone());
        self.name_referents(&finder)
    }

    /// Returns the names of the types that `finder` has gathered. It returns `None` if one of them is a type parameter
    /// or a `_`, because rustc infers such a type rather than coerce to it.
    fn name_referents(&self, finder: &Finder) -> Referents {
        let name = |reference: &syn::TypeReference| {
            let referent = &*reference.elem;
            let name = referent_name(referent).unwrap_or_default();
            let prefix = if reference.mutability.is_some() { MUTABLE_REFERENT } else { "" };
            let is_inferred =
                matches!(referent, Type::Infer(_) | Type::ImplTrait(_)) || self.own_params.contains(&name);
            (!is_inferred)
                .then(|| prefix.to_owned() + self.role.owner.as_ref().filter(|_| name == "Self").unwrap_or(&name))
        };
        finder.0.iter().map(name).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
    }
}
