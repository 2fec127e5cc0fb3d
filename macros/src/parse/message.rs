//! Parses the message of a print or a panic.
//!
//! A device formats no text. For `println!("{x:.2}")`, the tree says only to record the value of `x`. The checked copy
//! gets a closure that rebuilds `x` on the host from the recorded scalars, and hands it to std's `format!`. rustc
//! checks that call as usual, and a slot carries the closure out.

use proc_macro2::Span;
use quadrille_syntax::{self as tree, ExprKind, Outlet};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Lit, Result, Token, parse_quote_spanned};

use super::Parser;
use super::literal::as_literal;

/// The macros that give a literal.
const LITERAL_MACROS: [&str; 7] = ["stringify", "concat", "file", "line", "column", "module_path", "env"];

/// The arguments of a formatting macro, and the text to put around the formatted message.
#[derive(Default)]
pub(super) struct Format {
    template: Option<Expr>,
    args: Vec<(Option<Ident>, Expr)>,
    prefix: String,
    suffix: String,
    /// The operands of a comparison that failed.
    sides: Option<[Expr; 2]>,
}

impl Parse for Format {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut format = Self { template: (!input.is_empty()).then(|| input.parse()).transpose()?, ..Self::default() };
        while !input.is_empty() && input.parse::<Token![,]>().map(|_| !input.is_empty())? {
            let mut name = None;
            if input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
                name = Some(Ident::parse_any(input)?);
                input.parse::<Token![=]>()?;
            }
            format.args.push((name, input.parse()?));
        }
        Ok(format)
    }
}

impl Format {
    /// Makes `text` the whole message if the user wrote none.
    pub fn or(self, text: &str) -> Self {
        if self.template.is_some() { self } else { Self { prefix: text.to_owned(), ..self } }
    }

    /// Puts the user's message, if there is one, after `text`.
    pub fn after(self, text: &str) -> Self {
        if self.template.is_some() { Self { prefix: text.to_owned(), ..self } } else { self }
    }

    /// Puts `text` after the message.
    pub fn before(self, text: &str) -> Self {
        Self { suffix: text.to_owned(), ..self }
    }

    /// Puts the two sides of a failed comparison after the message.
    pub fn with_sides(self, sides: [Expr; 2]) -> Self {
        Self { sides: Some(sides), ..self }
    }
}

/// Returns the names in a format string, such as `x`, `w` and `p` in `{x:w$.p$}`. A malformed string is left for rustc
/// to report.
fn names(template: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut rest = template;
    while let Some((_, after)) = rest.split_once('{') {
        rest = after.strip_prefix('{').unwrap_or_else(|| {
            let (inside, after) = after.split_once('}').unwrap_or((after, ""));
            let (argument, spec) = inside.split_once(':').unwrap_or((inside, ""));
            let counts = spec.split_inclusive('$').filter_map(|part| {
                let word = part.strip_suffix('$')?.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
                Some(word.trim_start_matches('0'))
            });
            names.extend(counts.chain([argument.trim()]));
            after
        });
    }
    names
}

/// Returns the literals that an `if` or a `match` chooses from, if all its results are text.
fn texts(expr: &mut Expr) -> Option<Vec<&mut Expr>> {
    fn tail(block: &mut syn::Block) -> Option<Vec<&mut Expr>> {
        if let syn::Stmt::Expr(last, None) = block.stmts.last_mut()? { texts(last) } else { None }
    }
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(_) | Lit::Char(_), .. }) => Some(vec![expr]),
        Expr::Group(syn::ExprGroup { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => texts(expr),
        Expr::Block(syn::ExprBlock { label: None, block, .. }) => tail(block),
        Expr::If(syn::ExprIf { then_branch, else_branch: Some((_, otherwise)), .. }) => {
            Some(tail(then_branch)?.into_iter().chain(texts(otherwise)?).collect())
        }
        Expr::Match(choice) => {
            let arms: Option<Vec<_>> = choice.arms.iter_mut().map(|arm| texts(&mut arm.body)).collect();
            Some(arms?.into_iter().flatten().collect())
        }
        _ => None,
    }
}

impl Parser {
    /// Returns whether the host can evaluate `expr` without the kernel, because it is a literal, a constant or a type's
    /// name.
    fn is_static(&self, expr: &Expr) -> bool {
        let ends_in = |path: &syn::Path, names: &[&str]| {
            path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
        };
        match expr {
            Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Reference(syn::ExprReference { expr, .. }) => self.is_static(expr),
            Expr::Path(path) => path.path.get_ident().is_none_or(|name| !self.is_variable(name)),
            Expr::Macro(call) => ends_in(&call.mac.path, &LITERAL_MACROS),
            Expr::Call(call) => matches!(&*call.func, Expr::Path(callee) if ends_in(&callee.path, &["type_name"])),
            _ => as_literal(expr).is_some(),
        }
    }

    /// Adds a named argument for each of the kernel's variables that the format string captures.
    fn capture(&self, format: &mut Format) {
        let Some((Lit::Str(template), _)) = format.template.as_ref().and_then(as_literal) else { return };
        for name in names(&template.value()) {
            let Ok(mut name) = syn::parse::Parser::parse_str(Ident::parse_any, name) else { continue };
            name.set_span(template.span());
            let given = format.args.iter().filter_map(|arg| arg.0.as_ref()).any(|given| given.unraw() == name);
            if !given && self.is_variable(&name) {
                // A variable that is named by a keyword is captured without its `r#`.
                let is_plain = name == "self" || syn::parse_str::<Ident>(&name.to_string()).is_ok();
                let variable = if is_plain { name.clone() } else { Ident::new_raw(&name.to_string(), name.span()) };
                format.args.push((Some(name), syn::parse_quote!(#variable)));
            }
        }
    }

    /// Returns the tree of a message, and the expression that stands for it in the checked copy.
    pub(super) fn message(
        &mut self,
        outlet: Outlet,
        mut unless: Option<Expr>,
        mut format: Format,
        span: Span,
    ) -> Result<(tree::Expr, Expr)> {
        self.capture(&mut format);
        let condition = unless.as_mut().map(|condition| self.boxed(condition)).transpose()?;
        let Format { template, mut args, prefix, suffix, mut sides } = format;
        let mut values = Vec::new();
        let mut steps = Vec::<syn::Stmt>::new();
        let mut rebuilt = Vec::new();
        for arg in sides.iter_mut().flatten().chain(args.iter_mut().map(|arg| &mut arg.1)) {
            if self.is_static(arg) {
                continue;
            }
            let at = arg.span();
            // A device holds no text. For a choice between texts, it records the number of the text that was chosen.
            let number = |(k, text): (usize, &mut Expr)| std::mem::replace(text, parse_quote_spanned!(at=> #k));
            let choices: Option<Vec<Expr>> =
                texts(arg).map(|texts| texts.into_iter().enumerate().map(number).collect());
            while let Expr::Reference(reference) = arg {
                *arg = std::mem::replace(&mut reference.expr, Expr::PLACEHOLDER);
            }
            let name = format_ident!("__shown{}", values.len(), span = at);
            values.push(self.expr(arg)?);
            let stand_in = match choices {
                Some(choices) => parse_quote_spanned!(at=> [#(#choices),*][#name]),
                None => parse_quote_spanned!(at=> #name),
            };
            let value = std::mem::replace(arg, stand_in);
            steps.push(parse_quote_spanned!(at=> let #name = __q::shown(&(#value));));
            rebuilt.push(quote!(let #name = __q::rebuild(#name, __scalars);));
        }
        let args = args.iter().map(|(name, value)| name.as_ref().map_or(quote!(#value), |name| quote!(#name = #value)));
        let own = template.map_or(quote!(""), |template| quote_spanned!(span=> ::std::format!(#template #(, #args)*)));
        let text = match sides {
            Some([left, right]) => {
                quote_spanned!(span=> ::std::format!("{}{}\n  left: {:?}\n right: {:?}", #prefix, #own, #left, #right))
            }
            None => quote_spanned!(span=> __q::joined(#prefix, &#own, #suffix)),
        };
        let (slot, name) = self.slot("read_format", span);
        let tie = Ident::new(if outlet == Outlet::Panic { "panics" } else { "prints" }, span);
        let mut checked: Expr =
            parse_quote_spanned!(span=> { #(#steps)* __q::#tie(#name, move |__scalars| { #(#rebuilt)* #text }) });
        if let Some(condition) = unless {
            checked = parse_quote_spanned!(span=> if (#condition) {} else #checked);
        }
        let message = tree::Message { outlet, unless: condition, values, format: slot };
        Ok((self.node(span, ExprKind::Message(message)), checked))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_found_in_arguments_and_counts() {
        let found = super::names("{{a}} {b} {:>0w$.p$e} {{{c:#x}}} {0:1$} {d:$<4}");
        let found: Vec<_> = found.into_iter().filter(|name| name.starts_with(char::is_alphabetic)).collect();
        assert_eq!(found, ["b", "w", "p", "c", "d"]);
    }
}
