//! Parses the macros of std that kernels can use, such as `assert!`, `println!` and `matches!`.
//!
//! A procedural macro sees other macros unexpanded, so this file knows each of them by name. Some are rewritten as
//! plain Rust, or in terms of others. The rest become a message, which `message.rs` parses.

use proc_macro2::{Span, TokenStream};
use quadrille_syntax::{self as tree, Outlet};
use quote::{ToTokens, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, Macro, Result, Token, parse_quote_spanned};

use super::message::Format;
use super::spelling::spell;
use super::witness::{statement, unreached};
use super::{Parser, is_library};

/// The name of the internal macro that `assert_eq!` and `assert_ne!` become, once their operands are in variables.
const UNEQUAL: &str = "__failed_comparison";

impl Parser {
    pub(super) fn macro_call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Macro(syn::ExprMacro { mac, .. }) = &*expr else { unreachable!("the expression is a macro") };
        let name = mac.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
        let span = mac.path.segments.last().map_or(mac.span(), |segment| segment.ident.span());
        let panic = |alone: &str, prefix: &str| Ok::<_, Error>(mac.parse_body::<Format>()?.or(alone).after(prefix));
        self.pending.extend(confirm(&name, &mac.path, span).map(statement));
        let (outlet, unless, format) = match name.as_str() {
            "cfg" => return Ok(self.constant(expr)),
            "matches" | "dbg" | "assert_eq" | "assert_ne" | "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                *expr = expand(&name, mac, span)?;
                return self.expr(expr);
            }
            "assert" => {
                let (condition, text, format) = mac.parse_body_with(assertion)?;
                (Outlet::Panic, Some(condition), format.or(&format!("assertion failed: {text}")))
            }
            UNEQUAL => {
                let (condition, format) = mac.parse_body_with(failed_comparison)?;
                (Outlet::Panic, Some(condition), format)
            }
            "panic" => (Outlet::Panic, None, panic("explicit panic", "")?),
            "unreachable" | "todo" | "unimplemented" => {
                let cause = match name.as_str() {
                    "unreachable" => "internal error: entered unreachable code",
                    "todo" => "not yet implemented",
                    _ => "not implemented",
                };
                (Outlet::Panic, None, panic(cause, &format!("{cause}: "))?)
            }
            "print" | "println" | "eprint" | "eprintln" => {
                let format = mac.parse_body::<Format>()?.before(if name.ends_with("ln") { "\n" } else { "" });
                (if name.starts_with('e') { Outlet::Stderr } else { Outlet::Stdout }, None, format)
            }
            _ => return Err(unsupported(&name, mac)),
        };
        let (message, checked) = self.message(outlet, unless, format, span)?;
        *expr = checked;
        Ok(message)
    }
}

/// Returns a witness that fails to compile unless `path` names std's macro. The witness imports std's macro by a glob.
/// Such an import may not shadow another macro, so rustc reports the name as ambiguous unless both are the same.
fn confirm(name: &str, path: &syn::Path, span: Span) -> Option<Expr> {
    let args = match name {
        "matches" | "assert_eq" | "assert_ne" | "debug_assert_eq" | "debug_assert_ne" => quote_spanned!(span=> (), ()),
        "assert" | "debug_assert" => quote_spanned!(span=> true),
        "panic" | "unreachable" | "todo" | "unimplemented" | "dbg" => TokenStream::new(),
        "print" | "println" | "eprint" | "eprintln" => quote_spanned!(span=> ""),
        _ => return None,
    };
    // `core::panic` is another macro than `std::panic`, and does the same. Only a path without `::` can be hidden.
    let first = &path.segments[0].ident;
    if is_library() || (first == "core" && name == "panic") || (first == "std" && path.leading_colon.is_some()) {
        return None;
    }
    let name = syn::Ident::new(name, span);
    let (alias, import) = match path.get_ident() {
        Some(_) => (name.clone(), None),
        None => (syn::Ident::new("__macro", span), Some(quote_spanned!(span=> use #path as __macro;))),
    };
    Some(unreached(&quote_spanned! {span=>
        mod kernels_have_only_the_macros_of_std { pub(crate) use ::std::#name as #alias; }
        #import
        { use kernels_have_only_the_macros_of_std::*; #alias!(#args); }
    }))
}

fn unsupported(name: &str, mac: &Macro) -> Error {
    let help = match name {
        "vec" => "a kernel has no heap, so use `[x; N]` or a `SharedArray`",
        "format" | "format_args" | "write" | "writeln" => "a kernel holds no text, so give the values to `println!`",
        _ => "write out its expansion, or make it a `#[func]`",
    };
    Error::new_spanned(&mac.path, format!("`{name}!` is not supported in a kernel: {help}"))
}

/// Returns the expansion of a macro that is rewritten as plain Rust or in terms of other macros.
fn expand(name: &str, mac: &Macro, span: Span) -> Result<Expr> {
    if let Some(plain) = name.strip_prefix("debug_") {
        let plain = syn::Ident::new(plain, span);
        let tokens = &mac.tokens;
        return Ok(parse_quote_spanned!(span=> if ::core::cfg!(debug_assertions) { ::std::#plain!(#tokens); }));
    }
    mac.parse_body_with(|input: ParseStream| match name {
        "matches" => matches(input, span),
        "dbg" => dbg(input, span),
        _ => {
            let left: Expr = input.parse()?;
            let _: Token![,] = input.parse()?;
            let right: Expr = input.parse()?;
            let op = if name == "assert_eq" { quote_spanned!(span=> ==) } else { quote_spanned!(span=> !=) };
            let inner = syn::Ident::new(UNEQUAL, span);
            let rest: TokenStream = input.parse()?;
            Ok(parse_quote_spanned!(span=> {
                let __left = #left;
                let __right = #right;
                #inner!(__left #op __right #rest);
            }))
        }
    })
}

fn matches(input: ParseStream, span: Span) -> Result<Expr> {
    let value: Expr = input.parse()?;
    let _: Token![,] = input.parse()?;
    let pattern = syn::Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?.into_iter();
    input.parse::<Option<Token![,]>>()?;
    let arms = quote_spanned!(span=> #pattern #(if #guard)* => true, _ => false);
    Ok(parse_quote_spanned!(span=> (match (#value) { #arms })))
}

fn dbg(input: ParseStream, span: Span) -> Result<Expr> {
    let place = format!("[{}:{}:{}]", span.unwrap().file(), span.unwrap().line(), span.unwrap().column());
    let shown = |value: Expr| -> Expr {
        let text = format!("{place} {} =", spell(value.to_token_stream()));
        parse_quote_spanned!(span=> { let __value = #value; ::std::eprintln!("{} {:#?}", #text, __value); __value })
    };
    let values: Vec<Expr> = Punctuated::<Expr, Token![,]>::parse_terminated(input)?.into_iter().map(shown).collect();
    Ok(match &values[..] {
        [] => parse_quote_spanned!(span=> ::std::eprintln!("{}", #place)),
        _ => parse_quote_spanned!(span=> (#(#values),*)),
    })
}

/// Parses the arguments of `assert!`, and returns the condition, its source text and the message.
fn assertion(input: ParseStream) -> Result<(Expr, String, Format)> {
    let condition: Expr = input.parse()?;
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    let text = spell(condition.to_token_stream());
    Ok((condition, text, input.parse()?))
}

/// Parses the arguments of [`UNEQUAL`], and returns the comparison and a message that shows both its sides.
fn failed_comparison(input: ParseStream) -> Result<(Expr, Format)> {
    let (condition, _, format) = assertion(input)?;
    let Expr::Binary(syn::ExprBinary { left, op, right, .. }) = &condition else {
        return Err(Error::new_spanned(condition, "this is not a comparison"));
    };
    let cause = format!("assertion `left {} right` failed", op.to_token_stream());
    let format = format.or(&cause).after(&format!("{cause}: ")).with_sides([*left.clone(), *right.clone()]);
    Ok((condition, format))
}
