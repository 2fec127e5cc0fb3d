//! Patterns.

use quadrille_syntax::{Passing, Pattern};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Error, Pat, Result};

use super::record::{last_name, member_name};
use super::{Parser, forbid_cfg, passing};

/// Whether it holds a `|` that binds variables.
pub(super) fn binds_alternatives(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Any | Pattern::Equal(_) | Pattern::Range(..) | Pattern::Unit(_) => false,
        Pattern::Or(_) => !pattern.bindings().is_empty(),
        Pattern::Bind { inner, .. } | Pattern::Deref(inner) => binds_alternatives(inner),
        Pattern::Parts(before, after) | Pattern::Numbered(_, before, after) => {
            before.iter().chain(after).any(binds_alternatives)
        }
        Pattern::Named(_, fields) => fields.iter().any(|(_, field)| binds_alternatives(field)),
    }
}

impl Parser {
    /// Declares a pattern's variables. In one that is not `refutable`, every name is a variable.
    pub(super) fn pattern(&mut self, pattern: &mut Pat, refutable: bool) -> Result<Pattern> {
        Ok(match pattern {
            Pat::Wild(_) => Pattern::Any,
            Pat::Ident(binding) => self.name(binding, refutable)?,
            Pat::Paren(syn::PatParen { pat, .. }) => self.pattern(pat, refutable)?,
            Pat::Type(typed) => {
                super::check_type(&typed.ty)?;
                let inner = self.pattern(&mut typed.pat, refutable)?;
                self.note_primitive(&inner, super::is_primitive_type(&typed.ty));
                inner
            }
            Pat::Reference(reference) => Pattern::Deref(self.pattern(&mut reference.pat, refutable)?.into()),
            Pat::Lit(literal) => Pattern::Equal(self.pattern_value(&literal.clone().into())?),
            Pat::Path(path) => self.path_pattern(path)?,
            Pat::Range(range) => {
                let [start, end] = [&range.start, &range.end]
                    .map(|bound| bound.as_ref().map(|bound| self.pattern_value(bound)).transpose());
                Pattern::Range(start?, end?, matches!(range.limits, syn::RangeLimits::Closed(_)))
            }
            Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
                let [before, after] = self.parts(elems, refutable)?;
                Pattern::Parts(before, after)
            }
            Pat::TupleStruct(variant) => {
                let [before, after] = self.parts(&mut variant.elems, refutable)?;
                Pattern::Numbered(last_name(&variant.path).unraw().to_string(), before, after)
            }
            Pat::Struct(variant) => {
                let mut fields = Vec::new();
                for field in &mut variant.fields {
                    forbid_cfg(&field.attrs)?;
                    let inner = self.pattern(&mut field.pat, refutable && field.colon_token.is_some())?;
                    fields.push((member_name(&field.member), inner));
                }
                Pattern::Named(last_name(&variant.path).unraw().to_string(), fields)
            }
            Pat::Or(options) => {
                let (first, outer, mut parsed) = (self.scope.len(), self.alternative.clone(), Vec::new());
                for option in &mut options.cases {
                    parsed.push(self.pattern(option, refutable)?);
                    self.alternative.get_or_insert_with(|| self.scope[first..].to_vec());
                }
                self.alternative = outer;
                Pattern::Or(parsed)
            }
            _ => return Err(Error::new_spanned(pattern, "this pattern is not supported in a kernel")),
        })
    }

    /// A variant of a generic enum has no type apart from what it matches, so it is known by its name.
    fn path_pattern(&mut self, path: &syn::ExprPath) -> Result<Pattern> {
        let name = last_name(&path.path).unraw().to_string();
        Ok(if name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase) {
            Pattern::Unit(name)
        } else {
            Pattern::Equal(self.pattern_value(&path.clone().into())?)
        })
    }

    /// Syntax cannot tell a constant from a new variable, so this goes by Rust's conventions. The
    /// checked copy then fails to compile if the name is the other thing.
    fn name(&mut self, binding: &mut syn::PatIdent, refutable: bool) -> Result<Pattern> {
        let name = binding.ident.clone();
        let ambiguous =
            refutable && binding.by_ref.is_none() && binding.mutability.is_none() && binding.subpat.is_none();
        if ambiguous && name.to_string().starts_with(char::is_uppercase) && self.variable(&name).is_none() {
            return self.path_pattern(&syn::parse_quote!(#name));
        }
        if ambiguous {
            binding.subpat = Some((Default::default(), syn::parse_quote_spanned!(name.span()=> _)));
        }
        let inner =
            binding.subpat.as_mut().map_or(Ok(Pattern::Any), |(_, inner)| self.pattern(inner, refutable))?.into();
        let (by_reference, mutable) = (binding.by_ref.is_some(), binding.mutability.is_some());
        let passing = if by_reference { passing(mutable) } else { Passing::Value };
        let mutable = mutable && !by_reference;
        Ok(Pattern::Bind { variable: self.declare(&name, mutable), mutable, passing, inner })
    }

    fn parts(&mut self, parts: &mut Punctuated<Pat, syn::Token![,]>, refutable: bool) -> Result<[Vec<Pattern>; 2]> {
        let (mut sides, mut side) = ([Vec::new(), Vec::new()], 0);
        for part in parts {
            match part {
                Pat::Rest(_) => side = 1,
                _ => sides[side].push(self.pattern(part, refutable)?),
            }
        }
        Ok(sides)
    }
}
