//! Parses patterns.
//!
//! The syntax does not show what a path in a pattern means: `Left` may be a variant, a constant, or another variant
//! that a `use` has renamed. So each such path gets a slot, and a [`PatternWitness`] that ties the slot to the part of
//! the value that the path is matched against.

use proc_macro2::TokenStream;
use quadrille_syntax::{Passing, Pattern};
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Pat, Result, Stmt};

use super::record::{member_name, qualified_name};
use super::witness::PatternWitness;
use super::{Parser, forbid_cfg, passing};
use crate::generate::mentions;

/// Moves a pattern that has a `|` out of a parameter or a `for`, and returns a `let` that binds it instead. The
/// witnesses of its alternatives need an expression to match, which only a `let` has.
pub(super) fn defer_alternatives(pattern: &mut Pat, position: usize) -> Option<Stmt> {
    struct Finder(bool);
    impl VisitMut for Finder {
        fn visit_pat_mut(&mut self, pattern: &mut Pat) {
            self.0 |= matches!(pattern, Pat::Or(_));
            visit_mut::visit_pat_mut(self, pattern);
        }
    }
    if let Pat::Type(typed) = pattern {
        return defer_alternatives(&mut typed.pat, position);
    }
    let mut finder = Finder(false);
    finder.visit_pat_mut(pattern);
    finder.0.then(|| {
        let whole = format_ident!("__whole{position}", span = pattern.span());
        let mutable = mentions(pattern, &["ref"]).then(|| quote!(mut));
        let parts = std::mem::replace(pattern, syn::parse_quote!(#mutable #whole));
        syn::parse_quote!(let (#parts) = #whole;)
    })
}

impl Parser {
    /// Parses a pattern that always matches and has no `|`, and declares its variables.
    pub(super) fn irrefutable(&mut self, pattern: &mut Pat) -> Result<Pattern> {
        self.pattern(pattern, false, &mut Vec::new())
    }

    /// Parses a pattern, declares its variables, and adds the witnesses of its paths to `witnesses`.
    ///
    /// In a pattern that is not `refutable`, a path can mean only one thing and needs no witness, and every name is a
    /// variable.
    pub(super) fn pattern(
        &mut self,
        pattern: &mut Pat,
        refutable: bool,
        witnesses: &mut Vec<PatternWitness>,
    ) -> Result<Pattern> {
        Ok(match pattern {
            Pat::Wild(_) => Pattern::Any,
            Pat::Ident(binding) => self.name(binding, refutable, witnesses)?,
            Pat::Paren(syn::PatParen { pat, .. }) => self.pattern(pat, refutable, witnesses)?,
            Pat::Type(syn::PatType { pat, ty, .. }) => {
                super::check_type(ty)?;
                let inner = self.nested(pat, refutable, witnesses, |inner| quote!(#inner: #ty))?;
                self.note_primitive(&inner, super::is_primitive_type(ty));
                self.note_typed(&inner, !mentions(ty, &["_"]));
                match self.referents(ty) {
                    Some(referents) => Pattern::Typed(inner.into(), referents),
                    None => inner,
                }
            }
            Pat::Reference(syn::PatReference { and_token, mutability, pat, .. }) => {
                let around = |inner: &TokenStream| quote!(#and_token #mutability (#inner));
                Pattern::Deref(self.nested(pat, refutable, witnesses, around)?.into())
            }
            Pat::Lit(literal) => Pattern::Equal(self.pattern_value(&literal.clone().into())?),
            Pat::Path(path) if refutable => self.unit_pattern(path, witnesses),
            Pat::Path(_) => Pattern::Any,
            Pat::Range(range) => {
                let start = range.start.as_ref().map(|start| self.pattern_value(start)).transpose()?;
                let end = range.end.as_ref().map(|end| self.pattern_value(end)).transpose()?;
                Pattern::Range(start, end, matches!(range.limits, syn::RangeLimits::Closed(_)))
            }
            Pat::Tuple(tuple) => {
                let (before, after) = self.parts(&mut tuple.elems, refutable, witnesses, |parts| quote!((#parts)))?;
                Pattern::Parts(before, after.unwrap_or_default())
            }
            Pat::Slice(slice) => {
                let (before, after) = self.parts(&mut slice.elems, refutable, witnesses, |parts| quote!([#parts]))?;
                Pattern::Slice(before, after)
            }
            Pat::TupleStruct(syn::PatTupleStruct { path, elems, .. }) => {
                let variant = self.variant_pattern(path, refutable, witnesses);
                let (before, after) = self.parts(elems, refutable, witnesses, |parts| quote!(#path(#parts)))?;
                Pattern::Numbered(variant, before, after.unwrap_or_default())
            }
            Pat::Struct(syn::PatStruct { path, fields, .. }) => {
                let variant = self.variant_pattern(path, refutable, witnesses);
                let mut parsed = Vec::new();
                for syn::FieldPat { attrs, member, colon_token, pat } in fields {
                    forbid_cfg(attrs)?;
                    // `Point { x }` binds `x` whatever its case, and `x @ _` then fails if `x` is a constant.
                    if let (None, Pat::Ident(binding), true) = (&colon_token, &mut **pat, refutable) {
                        confirm_binding(binding);
                        colon_token.get_or_insert_default();
                    }
                    let around = |inner: &TokenStream| quote!(#path { #member: #inner, .. });
                    parsed.push((member_name(member), self.nested(pat, refutable, witnesses, around)?));
                }
                Pattern::Named(variant, parsed)
            }
            Pat::Or(options) => {
                let first = self.scope.len();
                let outer = self.alternative.clone();
                let mut parsed = Vec::new();
                for option in &mut options.cases {
                    parsed.push(self.pattern(option, true, witnesses)?);
                    if self.alternative.is_none() {
                        self.alternative = Some(self.declared_since(first));
                    }
                }
                self.alternative = outer;
                Pattern::Or(parsed)
            }
            _ => return Err(Error::new_spanned(pattern, "this pattern is not supported in a kernel")),
        })
    }

    /// Parses a pattern inside another. `around` wraps the skeleton of each of its witnesses in the outer pattern.
    fn nested(
        &mut self,
        pattern: &mut Pat,
        refutable: bool,
        witnesses: &mut Vec<PatternWitness>,
        around: impl Fn(&TokenStream) -> TokenStream,
    ) -> Result<Pattern> {
        let first = witnesses.len();
        let parsed = self.pattern(pattern, refutable, witnesses)?;
        witnesses[first..].iter_mut().for_each(|witness| witness.skeleton = around(&witness.skeleton));
        Ok(parsed)
    }

    /// Parses a list of patterns. Returns those before a `..` and, if there is a `..`, those after it.
    fn parts(
        &mut self,
        parts: &mut Punctuated<Pat, syn::Token![,]>,
        refutable: bool,
        witnesses: &mut Vec<PatternWitness>,
        around: impl Fn(TokenStream) -> TokenStream,
    ) -> Result<(Vec<Pattern>, Option<Vec<Pattern>>)> {
        let wildcard = |part: &Pat| if is_rest(part) { quote!(..) } else { quote!(_) };
        let wildcards: Vec<_> = parts.iter().map(wildcard).collect();
        let mut before = Vec::new();
        let mut after = None;
        for (position, part) in parts.iter_mut().enumerate() {
            if is_rest(part) {
                let name = if let Pat::Ident(name) = part { Some(self.binding(name, Pattern::Any)) } else { None };
                after = Some(name.map(|name| Pattern::Rest(name.into())).into_iter().collect());
                continue;
            }
            let left = &wildcards[..position];
            let right = &wildcards[position + 1..];
            let part =
                self.nested(part, refutable, witnesses, |inner| around(quote!(#(#left,)* #inner, #(#right),*)))?;
            after.as_mut().unwrap_or(&mut before).push(part);
        }
        Ok((before, after))
    }

    /// Parses the path of a struct or of a variant that has fields.
    fn variant_pattern(
        &mut self,
        path: &syn::Path,
        refutable: bool,
        witnesses: &mut Vec<PatternWitness>,
    ) -> quadrille_syntax::Path {
        if !refutable {
            return quadrille_syntax::Path::default();
        }
        let (variant, test) = self.variant_path(path);
        let witness = |test| PatternWitness { skeleton: quote!(__part), code: quote!(__q::matched(#test, &__part)) };
        witnesses.extend(test.map(witness));
        variant
    }

    /// Parses the path of a constant or of a variant that has no fields.
    fn unit_pattern(&mut self, path: &syn::ExprPath, witnesses: &mut Vec<PatternWitness>) -> Pattern {
        let (slot, name) = self.slot("read_unit", path.span());
        let code = quote!(__q::matched(__q::unit(#name, || #path), &__part));
        witnesses.push(PatternWitness { skeleton: quote!(__part), code });
        Pattern::Unit(quadrille_syntax::Path { slot: Some(slot), name: qualified_name(&path.path) })
    }

    /// Parses a pattern that is a name. The syntax does not tell a constant from a new variable, so this goes by Rust's
    /// naming conventions. The checked copy fails to compile if the guess is wrong.
    fn name(
        &mut self,
        binding: &mut syn::PatIdent,
        refutable: bool,
        witnesses: &mut Vec<PatternWitness>,
    ) -> Result<Pattern> {
        let name = binding.ident.clone();
        if refutable && is_bare(binding) && name.to_string().starts_with(char::is_uppercase) && !self.is_variable(&name)
        {
            return Ok(self.unit_pattern(&syn::parse_quote!(#name), witnesses));
        }
        if refutable {
            confirm_binding(binding);
        }
        let inner = match &mut binding.subpat {
            Some((_, inner)) => self.pattern(inner, refutable, witnesses)?,
            None => Pattern::Any,
        };
        Ok(self.binding(binding, inner))
    }

    /// Declares the variable of `name @ inner`, and returns that pattern.
    fn binding(&mut self, binding: &syn::PatIdent, inner: Pattern) -> Pattern {
        let by_reference = binding.by_ref.is_some();
        let passing = if by_reference { passing(binding.mutability.is_some()) } else { Passing::Value };
        let mutable = binding.mutability.is_some() && !by_reference;
        Pattern::Bind { variable: self.declare(&binding.ident, mutable), mutable, passing, inner: inner.into() }
    }
}

/// Returns whether the pattern is `..` or `name @ ..`.
fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. }) => is_rest(inner),
        _ => matches!(pattern, Pat::Rest(_)),
    }
}

/// Returns whether the pattern is only a name, which rustc takes for a constant or a variant if one is in scope.
fn is_bare(binding: &syn::PatIdent) -> bool {
    binding.by_ref.is_none() && binding.mutability.is_none() && binding.subpat.is_none()
}

/// Turns `x` into `x @ _`, which can only be a new variable.
fn confirm_binding(binding: &mut syn::PatIdent) {
    if is_bare(binding) {
        binding.subpat = Some((Default::default(), syn::parse_quote_spanned!(binding.ident.span()=> _)));
    }
}
