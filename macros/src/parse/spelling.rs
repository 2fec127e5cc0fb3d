//! Recovers the source text of an expression, for the messages of `assert!` and `dbg!`.
//!
//! `stringify!` will not do, because it puts spaces between all tokens that have been through a procedural macro.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

/// Returns the tokens as one line of text, with a space wherever the source separates them.
pub(crate) fn spell(tokens: TokenStream) -> String {
    let mut speller = Speller { text: String::new(), end: None };
    speller.tokens(tokens);
    speller.text
}

struct Speller {
    text: String,
    /// The line and the column at which the latest token ends.
    end: Option<(usize, usize)>,
}

impl Speller {
    fn tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            let TokenTree::Group(group) = &token else {
                let joint = matches!(&token, TokenTree::Punct(sign) if sign.spacing() == proc_macro2::Spacing::Joint);
                self.word(&token.to_string(), token.span());
                self.end = self.end.filter(|_| !joint);
                continue;
            };
            let (open, close) = match group.delimiter() {
                Delimiter::Parenthesis => ("(", ")"),
                Delimiter::Bracket => ("[", "]"),
                Delimiter::Brace => ("{", "}"),
                Delimiter::None => {
                    self.tokens(group.stream());
                    continue;
                }
            };
            self.word(open, group.span_open());
            self.tokens(group.stream());
            self.word(close, group.span_close());
        }
    }

    fn word(&mut self, word: &str, span: Span) {
        let start = span.unwrap().start();
        let end = span.unwrap().end();
        let parted = self.end.is_some_and(|previous| previous != (start.line(), start.column()));
        if parted && !self.text.ends_with(['(', '[']) && ![")", "]", ".", ","].contains(&word) {
            self.text.push(' ');
        }
        self.text += word;
        self.end = Some((end.line(), end.column()));
    }
}
