//! Patterns.

use quadrille_syntax::{Passing, Pattern};
use syn::punctuated::Punctuated;
use syn::{Error, Pat, Result};

use super::{Parser, passing};

impl Parser {
    /// Declares a pattern's variables. In one that is not `refutable`, every name is a variable.
    pub(super) fn pattern(&mut self, pattern: &mut Pat, refutable: bool) -> Result<Pattern> {
        Ok(match pattern {
            Pat::Wild(_) => Pattern::Any,
            Pat::Ident(binding) => self.name(binding, refutable)?,
            Pat::Paren(syn::PatParen { pat, .. }) => self.pattern(pat, refutable)?,
            Pat::Type(typed) => {
                super::check_type(&typed.ty)?;
                self.pattern(&mut typed.pat, refutable)?
            }
            Pat::Reference(reference) => Pattern::Deref(self.pattern(&mut reference.pat, refutable)?.into()),
            Pat::Lit(literal) => Pattern::Equal(self.pattern_value(&literal.clone().into())?),
            Pat::Path(path) => Pattern::Equal(self.pattern_value(&path.clone().into())?),
            Pat::Range(range) => {
                let [start, end] = [&range.start, &range.end]
                    .map(|bound| bound.as_ref().map(|bound| self.pattern_value(bound)).transpose());
                Pattern::Range(start?, end?, matches!(range.limits, syn::RangeLimits::Closed(_)))
            }
            Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
                self.parts(elems, refutable)?
            }
            Pat::Or(options) => {
                let variables = self.scope.len();
                let parsed =
                    options.cases.iter_mut().map(|option| self.pattern(option, refutable)).collect::<Result<_>>()?;
                if self.scope.len() > variables {
                    return Err(Error::new_spanned(
                        options,
                        "a `|` that binds variables is supported only at the top of a `match` arm",
                    ));
                }
                Pattern::Or(parsed)
            }
            Pat::Struct(_) | Pat::TupleStruct(_) => return Err(super::expr::no_structs(pattern)),
            _ => return Err(Error::new_spanned(pattern, "this pattern is not supported in a kernel")),
        })
    }

    /// Syntax cannot tell a constant from a new variable, so this goes by Rust's conventions. The
    /// checked copy then fails to compile if the name is the other thing.
    fn name(&mut self, binding: &mut syn::PatIdent, refutable: bool) -> Result<Pattern> {
        let name = binding.ident.clone();
        let ambiguous =
            refutable && binding.by_ref.is_none() && binding.mutability.is_none() && binding.subpat.is_none();
        if ambiguous && name.to_string().starts_with(char::is_uppercase) && self.variable(&name).is_none() {
            return Ok(Pattern::Equal(self.pattern_value(&syn::parse_quote!(#name))?));
        }
        if ambiguous {
            binding.subpat = Some((Default::default(), syn::parse_quote_spanned!(name.span()=> _)));
        }
        let inner =
            binding.subpat.as_mut().map_or(Ok(Pattern::Any), |(_, inner)| self.pattern(inner, refutable))?.into();
        let (by_reference, mutable) = (binding.by_ref.is_some(), binding.mutability.is_some());
        let passing = if by_reference { passing(mutable) } else { Passing::Value };
        Ok(Pattern::Bind { variable: self.declare(&name), mutable: mutable && !by_reference, passing, inner })
    }

    fn parts(&mut self, parts: &mut Punctuated<Pat, syn::Token![,]>, refutable: bool) -> Result<Pattern> {
        let (mut sides, mut side) = ([Vec::new(), Vec::new()], 0);
        for part in parts {
            match part {
                Pat::Rest(_) => side = 1,
                _ => sides[side].push(self.pattern(part, refutable)?),
            }
        }
        let [before, after] = sides;
        Ok(Pattern::Parts(before, after))
    }
}
