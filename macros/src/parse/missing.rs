//! Makes rustc say why a kernel cannot call a method.
//!
//! If `area` has no `#[func]`, rustc would report "no method named `area_in_kernel`". So each function also gets a trait
//! that has every shadow method that the function calls, for types that meet a bound which no type meets. That trait is
//! never chosen. But if nothing else is, rustc shows the message of the bound.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};

use super::shadow_name;
use crate::generate::support;

/// The methods of std that kernels lack, and what to write instead.
const ADVICE: [(&[&str], &str); 8] = [
    (
        &["to_vec", "to_owned", "concat", "join", "repeat", "to_string"],
        "a kernel has no heap, so use `[x; N]` or a `LocalArray`",
    ),
    (&["remainder", "into_remainder", "as_chunks", "as_chunks_mut", "as_rchunks"], "use `split_at` and `chunks_exact`"),
    (&["as_flattened", "as_flattened_mut"], "use `iter().flatten()`"),
    (&["get_disjoint_mut"], "use `split_at_mut`"),
    (&["splitn", "rsplit", "rsplitn", "split_inclusive"], "use `split`, or `position` and `split_at`"),
    (&["as_slice", "as_mut_slice"], "use `iter()`, or keep the slice itself"),
    (&["classify"], "use `is_nan`, `is_finite` and their relatives"),
    (&["add", "sub", "mul", "div", "rem", "neg", "not", "eq", "ne", "lt", "le", "gt", "ge"], "write the operator"),
];

/// The names of the methods and the associated functions that a function calls.
#[derive(Default)]
pub(super) struct Called(BTreeSet<String>);

impl Called {
    pub fn add(&mut self, name: &syn::Ident) {
        self.0.insert(syn::ext::IdentExt::unraw(name).to_string());
    }

    /// Returns items that bring the last candidates into scope.
    pub fn last_candidates(&self) -> TokenStream {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for name in &self.0 {
            let advice = ADVICE.iter().position(|(names, _)| names.contains(&name.as_str()));
            groups.entry(advice).or_default().push(shadow_name(&syn::Ident::new(name, Span::call_site())));
        }
        let support = support();
        let group = |(advice, shadows): (Option<usize>, Vec<syn::Ident>)| {
            let module = format_ident!("__missing{}", advice.unwrap_or(ADVICE.len()));
            let bound = advice.map_or(quote!(use #support::HasFunc;), |row| {
                let label = format!("if this is std's method, {}", ADVICE[row].1);
                quote! {
                    #[diagnostic::on_unimplemented(
                        message = "a kernel cannot call this method of `{Self}`",
                        label = #label,
                        note = "if the method is your own, put `#[func]` on its `impl`"
                    )]
                    pub trait HasFunc {}
                }
            });
            // Only with `&mut Self` does the bound keep the receiver's own lifetimes, as rustc needs for the message.
            // With the type spelled out, rustc does not advise implementing the trait.
            quote! {
                #[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic, clippy::nursery)]
                mod #module {
                    #bound
                    pub trait Callable { #(fn #shadows(self: &mut Self) {})* }
                    impl<T: HasFunc + ?Sized> Callable for T {}
                }
                #[allow(unused_imports)]
                use #module::Callable as _;
            }
        };
        groups.into_iter().map(group).collect()
    }
}
