//! Splits the text into words, strings and punctuation.

use super::Parsed;

pub struct Tokens<'a> {
    rest: &'a str,
    next_line: usize,
    /// The line of the last token that was taken.
    pub line: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { rest: text, next_line: 1, line: 1 };
        tokens.skip_blanks();
        tokens
    }

    fn skip_blanks(&mut self) {
        loop {
            let length = match self.rest.as_bytes() {
                [b'/', b'/', ..] => self.rest.find('\n'),
                [b'/', b'*', ..] => self.rest.find("*/").map(|end| end + 2),
                [blank, ..] if blank.is_ascii_whitespace() => Some(1),
                _ => return,
            };
            let (blank, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
            self.next_line += blank.bytes().filter(|&byte| byte == b'\n').count();
            self.rest = rest;
        }
    }

    /// The next token, which is empty at the end. An opcode and its modifiers are one word.
    pub fn peek(&self) -> &'a str {
        if let Some(end) = self.rest.strip_prefix('"').and_then(|string| string.find('"')) {
            return &self.rest[..end + 2];
        }
        let mut length = 0;
        loop {
            length += match &self.rest.as_bytes()[length..] {
                [b':', b':', ..] => 2,
                [b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.' | b'$' | b'%', ..] => 1,
                _ if length == 0 => return &self.rest[..self.rest.ceil_char_boundary(1)],
                _ => return &self.rest[..length],
            };
        }
    }

    pub fn take(&mut self) -> Parsed<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err("the text ends early".into());
        }
        (self.rest, self.line) = (&self.rest[token.len()..], self.next_line);
        self.skip_blanks();
        Ok(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.take().is_ok()
    }

    pub fn expect(&mut self, wanted: &str) -> Parsed<()> {
        let found = self.take()?;
        if found == wanted { Ok(()) } else { Err(format!("expected `{wanted}`, found `{found}`")) }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let token = self.take()?;
        let is_name = token.starts_with(|first: char| first.is_ascii_alphabetic() || "_$%".contains(first));
        if is_name && !token.contains('.') { Ok(token) } else { Err(format!("`{token}` is not a name")) }
    }

    /// An integer, in two's complement.
    pub fn integer(&mut self) -> Parsed<u64> {
        let negative = self.eat("-");
        let token = self.take()?;
        let value = integer(token).ok_or_else(|| format!("`{token}` is not an integer"))?;
        Ok(if negative { value.wrapping_neg() } else { value })
    }

    /// A count or a size, small enough that arithmetic on it cannot overflow.
    pub fn count(&mut self) -> Parsed<usize> {
        let value = self.integer()?;
        if value < 1 << 28 { Ok(value as usize) } else { Err(format!("{value} is too large")) }
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

pub fn integer(token: &str) -> Option<u64> {
    let digits = token.strip_suffix('U').unwrap_or(token);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}
