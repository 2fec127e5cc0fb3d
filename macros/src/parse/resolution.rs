//! Builds the witnesses that a call reaches the method whose shadow method the checked copy calls.
//!
//! For `s.area()`, the checked copy calls `s.area_in_kernel()`. A method without `#[func]` has no shadow method, so
//! rustc may choose it for the real call and a different method for the shadow call. The kernel would then run other
//! code than the host does. That can happen in three ways:
//!
//! | The real call | How it is found out |
//! |---|---|
//! | `S::area(s)` names another function | The type name of the path is compared with that of the shadow method |
//! | `s.area()` finds a *rival*, which takes `s` with fewer borrows or dereferences | A *decoy* trait gives every type a method `area`, which is ambiguous with the rival |
//! | `s.area()` finds an inherent method, which comes before a trait's | The real call is made on the host with placeholder arguments, and the trait's method does not answer |
//!
//! `src/support/rivals.rs` and `src/support/resolution.rs`, in the crate `quadrille`, define what these witnesses call.

use std::collections::BTreeSet;

use proc_macro2::{Span, TokenStream};
use quadrille_syntax as tree;
use quadrille_syntax::builtin::{self, NumberMethod};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Expr, Ident, Stmt};

use super::witness::{apart, unreached};
use super::{Parser, wrap};

/// The methods that a function calls, each with its number of arguments after the receiver.
#[derive(Default)]
pub(super) struct Methods(BTreeSet<(String, usize)>);

impl Methods {
    /// Returns a module that has a decoy for each method. It also has stand-in receivers, for the real calls that need
    /// not be made.
    pub fn decoys(&self) -> Option<TokenStream> {
        let ident = |name: &str| name.parse::<TokenStream>().expect("it was an identifier");
        let names: BTreeSet<_> = self.0.iter().map(|(name, _)| name).collect();
        let names: Vec<_> = names.into_iter().map(|name| ident(name)).collect();
        let stand_ins = self.0.iter().map(|(name, arity)| {
            let name = ident(name);
            let params: Vec<_> = (0..*arity).map(|k| format_ident!("A{k}")).collect();
            quote!(impl StandIn<#arity> { pub fn #name<#(#params,)* R>(self, #(_: #params),*) -> R { loop {} } })
        });
        (!names.is_empty()).then(|| {
            quote! {
                #[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic, clippy::nursery)]
                mod __decoys {
                    pub struct NoRival;
                    pub trait TheOtherCandidateNeedsFunc: Sized { #(fn #names(self) -> NoRival { NoRival })* }
                    impl<T> TheOtherCandidateNeedsFunc for T {}
                    impl NoRival { #(pub fn #names(self) -> NoRival { NoRival })* }
                    pub struct StandIn<const ARITY: usize>;
                    #(#stand_ins)*
                }
            }
        })
    }
}

impl Parser {
    /// Returns the witness of a method call. The call has been renamed from `name` to its shadow method, which is tied
    /// to the slot `callee`.
    pub(super) fn confirm_method(
        &mut self,
        call: &mut syn::ExprMethodCall,
        name: &Ident,
        (slot, callee): &(tree::SlotIndex, Ident),
    ) -> Expr {
        let span = name.span();
        let arity = call.args.len();
        self.methods.0.insert((name.to_string(), arity));
        let receiver = self.echo(&mut call.receiver);
        let echoes: Option<Vec<_>> =
            call.args.iter_mut().enumerate().map(|(k, arg)| self.echo_argument(arg, k + 1 == arity)).collect();
        // Rust reads `x.max(0)` on a `&i32` as `Ord::max` of two references. That is no rival, as the shadow call would
        // not have compiled.
        let adjustment = match builtin::Methods::named(&name.to_string()).number {
            Some(NumberMethod::Min | NumberMethod::Max | NumberMethod::Clamp) => quote!(.beside_ord()),
            None => TokenStream::new(),
        };
        let rivals = ["__a", "__b", "__c"].map(|rival| Ident::new(rival, span));
        let tests = rivals.iter().map(|rival| quote_spanned!(span=> let __decoys::NoRival = #rival.#name();));
        let mut code = quote! {
            let __site = __q::takes(#callee).site(&(#receiver));
            let (#(#rivals),*) = __site #adjustment.rivals(__decoys::NoRival);
            {
                use __decoys::TheOtherCandidateNeedsFunc as _;
                #(#tests)*
            }
        };
        if let Some(echoes) = echoes {
            let link = self.confirm_slot(*slot, span);
            let args: Vec<_> = (0..arity).map(|k| format_ident!("__argument{k}", span = span)).collect();
            let turbofish = &call.turbofish;
            // A stand-in cannot take a turbofish. Every built-in that takes one has a real method.
            let receiver = match turbofish {
                Some(_) => quote!(__site.receiver()),
                None => quote!(__site.receiver_or(__decoys::StandIn::<#arity>)),
            };
            let params = list(&args);
            let values = list(&echoes);
            let result = apart(callee);
            // Both calls get the same span. By that location, the trait's method knows that it was called directly.
            let own = Ident::new("__receiver", span);
            let body = quote_spanned! {span=>
                __q::Here.mark();
                __q::gives(#result, (*#own).#name #turbofish(#(#args),*));
            };
            let closure = quote!(move |mut #own, #params| { #body });
            code.extend(quote!(__q::real_call(#link, #callee, #receiver, #values, #closure);));
        }
        unreached(&code)
    }

    /// Returns a witness that no trait has a method `name` for the receiver, if the receiver is an integer whose type
    /// is not yet inferred. The witness has to come before the call, which may decide that type.
    pub(super) fn confirm_uninferred(&mut self, receiver: &mut Expr, name: &Ident) -> Vec<Stmt> {
        if !is_only_inherent(&name.to_string()) {
            return Vec::new();
        }
        self.after_echo(receiver, |echo| {
            quote_spanned! {name.span()=>
                let __rival = { use __q::Inference as _; (#echo).to_be_bytes().uninferred(__decoys::NoRival) };
                { use __decoys::TheOtherCandidateNeedsFunc as _; let __decoys::NoRival = __rival.#name(); }
            }
        })
    }

    /// Returns the [echo](Self::echo) of an argument, or `None` if it cannot have one.
    ///
    /// rustc infers the parameters of a closure from where it stands, so a closure cannot pass through a function. It
    /// can pass through a `break`, but only as the last argument, since rustc may need the arguments after it.
    fn echo_argument(&mut self, arg: &mut Expr, is_last: bool) -> Option<TokenStream> {
        if !super::closure::is_closure(arg) {
            return Some(self.echo(arg));
        }
        if let Expr::Reference(syn::ExprReference { and_token, mutability, expr, .. }) = arg {
            // A block around the reference would drop the closure too early.
            return self.echo_argument(expr, is_last).map(|closure| quote!(#and_token #mutability #closure));
        }
        is_last.then(|| {
            let link = self.link();
            let mut block: syn::ExprBlock =
                syn::parse_quote!('__closure: { break '__closure; #[allow(unreachable_code)] __q::value_of(#link) });
            if let syn::Stmt::Expr(Expr::Break(exit), _) = &mut block.block.stmts[0] {
                exit.expr = Some(Box::new(std::mem::replace(arg, Expr::PLACEHOLDER)));
            }
            *arg = block.into();
            quote!(__q::value_of(#link))
        })
    }

    /// Returns the witness of a call by a path. The path has been renamed from `real` to its shadow method, which is
    /// tied to `slot`.
    pub(super) fn confirm_path(
        &mut self,
        call: &mut syn::ExprCall,
        real: &syn::ExprPath,
        slot: tree::SlotIndex,
    ) -> Expr {
        let span = super::record::last_name(&real.path).span();
        let shadow = self.link();
        let link = self.confirm_slot(slot, span);
        wrap(&mut call.func, "see", apart(&shadow), span);
        let args: Vec<_> = (0..call.args.len()).map(|k| format_ident!("__argument{k}")).collect();
        // The two calls share their arguments and their result, so rustc infers the same generic arguments for both.
        unreached(&quote_spanned! {span=>
            #(let #args = __q::never();)*
            __q::same_result(__q::value_of(#shadow)(#(#args),*), __q::real_path(#link, #shadow, #real)(#(#args),*));
        })
    }

    /// Makes a slot whose reader can replace the fact of `slot` by a refusal, and returns the new slot's variable.
    fn confirm_slot(&mut self, slot: tree::SlotIndex, span: Span) -> Ident {
        let name = format_ident!("__confirm{}", slot.0, span = span);
        let reader = &mut self.slots[slot.0 as usize].1;
        *reader = quote_spanned!(span=> #name.confirm(#reader));
        self.confirmations.push(name.clone());
        name
    }
}

/// Returns whether `name` is a built-in method of integers that no trait of std's or of Quadrille's also has. rustc
/// sees no inherent method on an integer whose type is not yet inferred, so it would call a user's trait method of that
/// name.
fn is_only_inherent(name: &str) -> bool {
    let is_built_in = builtin::Methods::named(name).int.is_some_and(|method| !method.traits().contains(&"Int"));
    // These are written in the language, in `src/support/standard/numbers.rs`.
    is_built_in || name.starts_with("checked_")
}

/// Returns the items as nested pairs, `(a, (b, ()))`, so that one trait can handle a list of any length.
fn list(items: &[impl ToTokens]) -> TokenStream {
    items.iter().rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}
