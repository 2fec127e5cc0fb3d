//! Cuts the text form into tokens, and reads the small things that are made of them: numbers, strings and lists.

use std::str::FromStr;

use serde::Deserialize;

use super::variant_for;
use crate::{Const, LaunchParam, Scalar};

/// The characters that are tokens by themselves.
const PUNCTUATION: &str = ",[]{}()|=:";

/// Why a text is not a kernel.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// The line of the text, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

/// The tokens of a text that have yet to be read. Each line that has any tokens ends in the token `\n`.
pub(super) struct Tokens<'t> {
    /// Each token with its line, in reverse order.
    rest: Vec<(&'t str, usize)>,
    /// The line of the token that was read last.
    line: usize,
}

/// Returns the length of the token that `text` starts with.
fn token_length(text: &str) -> usize {
    let ends_word = |letter: char| letter.is_whitespace() || PUNCTUATION.contains(letter);
    if !text.starts_with('"') {
        return text.find(ends_word).unwrap_or(text.len()).max(1);
    }
    let mut escaped = false;
    let closes = |letter: char| {
        let is_plain = !escaped;
        escaped = is_plain && letter == '\\';
        is_plain && letter == '"'
    };
    text[1..].find(closes).map_or(text.len(), |end| end + 2)
}

/// Undoes the escapes of a string as `{:?}` writes it.
fn unescape(quoted: &str) -> Option<String> {
    let mut letters = quoted.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut text = String::new();
    while let Some(letter) = letters.next() {
        text.push(match (letter == '\\').then(|| letters.next()) {
            None => letter,
            Some(Some('n')) => '\n',
            Some(Some('r')) => '\r',
            Some(Some('t')) => '\t',
            Some(Some('0')) => '\0',
            Some(Some('u')) => {
                let digits: String = letters.by_ref().skip(1).take_while(|&digit| digit != '}').collect();
                char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
            }
            Some(other) => other?,
        });
    }
    Some(text)
}

/// Splits a word such as `3u8` into its digits and its type, which is `u64` unless it has a suffix.
fn split_type(word: &str) -> (&str, Scalar) {
    let suffix = |len: usize| {
        let (digits, suffix) = word.split_at_checked(word.len().checked_sub(len)?)?;
        Some((digits, variant_for(suffix)?))
    };
    (2..=4).find_map(suffix).unwrap_or((word, Scalar::U64))
}

/// Reads a constant, such as `3`, `-1i32`, `0.5f32` or `true`.
pub fn parse_constant(word: &str) -> Option<Const> {
    if let Ok(truth) = word.parse::<bool>() {
        return Some(truth.into());
    }
    let (digits, ty) = split_type(word);
    if let Some(bits) = digits.strip_prefix("nan.").and_then(|rest| rest.strip_suffix('.')) {
        return Some(Const::from_bits(ty, u64::from_str_radix(bits, 16).ok()?));
    }
    match ty {
        Scalar::F64 => Some(digits.parse::<f64>().ok()?.into()),
        Scalar::F16 | Scalar::F32 => Some(Const::float(ty, digits.parse::<f32>().ok()?.into())),
        _ => digits
            .parse()
            .ok()
            .filter(|number| (ty.min_value()..=ty.max_value()).contains(number))
            .map(|number| Const::int(ty, number)),
    }
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str) -> Self {
        let mut rest = Vec::new();
        for (mut line, number) in text.lines().map(str::trim_start).zip(1..) {
            let before = rest.len();
            while !line.is_empty() && !line.starts_with("//") {
                let (token, after) = line.split_at(token_length(line));
                rest.push((token, number));
                line = after.trim_start();
            }
            rest.extend((rest.len() > before).then_some(("\n", number)));
        }
        rest.reverse();
        Self { rest, line: 1 }
    }

    /// Returns the next token without reading it. At the end of the text it is empty.
    pub fn peek(&self) -> &'t str {
        self.rest.last().map_or("", |token| token.0)
    }

    pub fn next(&mut self) -> &'t str {
        let (token, line) = self.rest.pop().unwrap_or(("", self.line));
        self.line = line;
        token
    }

    /// Reads the next token if it is `token`, and returns whether it was.
    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && !self.next().is_empty()
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.line, message: message.into() }
    }

    /// Reads a token that `read` must accept. `what` names such tokens for the message.
    pub fn read<T>(&mut self, what: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Parsed<T> {
        let token = self.next();
        read(token).ok_or_else(|| match token {
            "" => self.error(format!("expected {what}, but the text ends")),
            "\n" => self.error(format!("expected {what}, but the line ends")),
            _ => self.error(format!("expected {what}, but found `{token}`")),
        })
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        let what = if token == "\n" { "the end of the line".to_owned() } else { format!("`{token}`") };
        self.read(&what, |found| (found == token).then_some(()))
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.read("a number", |word| word.parse().ok())
    }

    /// Reads `keyword` and a number, if the keyword comes next.
    pub fn option<T: FromStr>(&mut self, keyword: &str) -> Parsed<Option<T>> {
        self.eat(keyword).then(|| self.number()).transpose()
    }

    pub fn string(&mut self) -> Parsed<String> {
        self.read("a string", unescape)
    }

    /// Reads a word that names a variant of the enum `T`. `what` describes such words for the message.
    pub fn variant<T: Deserialize<'t>>(&mut self, what: &str) -> Parsed<T> {
        self.read(what, variant_for)
    }

    pub fn launch_param(&mut self) -> Parsed<(Scalar, LaunchParam)> {
        self.read("a launch parameter", |word| {
            let (digits, ty) = split_type(word.strip_prefix('$')?);
            Some((ty, LaunchParam(digits.parse().ok().filter(|&number| number < u32::MAX / 2)?)))
        })
    }

    /// Reads one item or more, with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads any number of items between two brackets.
    pub fn bracketed<T>(
        &mut self,
        [open, close]: [&str; 2],
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.expect(open)?;
        let items = if self.peek() == close { Vec::new() } else { self.separated(item)? };
        self.expect(close).map(|()| items)
    }

    pub fn numbers<T: FromStr>(&mut self) -> Parsed<Vec<T>> {
        self.bracketed(["[", "]"], Self::number)
    }
}
