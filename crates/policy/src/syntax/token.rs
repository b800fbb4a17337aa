//! Splits a contract into tokens, one at a time.

use crate::{Error, Position};

const PAIRS: [&str; 9] = ["->", "==", "!=", "<=", ">=", "&&", "||", "<<", ">>"];
const MAX_NESTING: u32 = 64;

pub struct Tokens<'a> {
    /// Begins with the next token.
    rest: &'a str,
    pub at: Position<'a>,
    depth: u32,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Tokens<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        let mut tokens = Tokens {
            rest: text,
            at: Position { file, line: 1 },
            depth: 0,
        };
        tokens.skip(0);
        tokens
    }

    fn skip(&mut self, length: usize) -> &'a str {
        let (token, mut rest) = self.rest.split_at(length);
        loop {
            let start = rest.trim_start();
            self.at.line += rest[..rest.len() - start.len()].matches('\n').count() as u32;
            if !start.starts_with('#') {
                self.rest = start;
                return token;
            }
            rest = start.trim_start_matches(|c| c != '\n');
        }
    }

    /// Empty at the end of the file.
    pub fn peek(&self) -> &'a str {
        let length = match self.rest.chars().next() {
            None => 0,
            Some(c) if is_word(c) => self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()),
            Some(_) if PAIRS.iter().any(|pair| self.rest.starts_with(pair)) => 2,
            Some(c) => c.len_utf8(),
        };
        &self.rest[..length]
    }

    pub fn take(&mut self) -> &'a str {
        self.skip(self.peek().len())
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && !self.take().is_empty()
    }

    pub fn expected(&self, what: &str) -> Error {
        self.at.error(match self.peek() {
            "" => format!("expected {what}, found the end of the file"),
            token => format!("expected {what}, found {token:?}"),
        })
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Error> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("{token:?}"))),
        }
    }

    pub fn name(&mut self) -> Result<&'a str, Error> {
        match self.rest.starts_with(is_word) {
            true => Ok(self.take()),
            false => Err(self.expected("a name")),
        }
    }

    /// Names joined by dots, with no spaces.
    pub fn path(&mut self) -> Result<&'a str, Error> {
        if !self.rest.starts_with(is_word) {
            return Err(self.expected("a name"));
        }
        let end = self.rest.find(|c| !is_word(c) && c != '.');
        Ok(self.skip(end.unwrap_or(self.rest.len())))
    }

    /// Quoted text on one line, with no escapes.
    pub fn text(&mut self) -> Result<&'a str, Error> {
        let inside = self.rest.strip_prefix('"').unwrap_or_default();
        match inside.find(['"', '\n']) {
            Some(end) if inside[end..].starts_with('"') => {
                self.skip(end + 2);
                Ok(&inside[..end])
            }
            _ => Err(self.expected("text in quotes")),
        }
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, one: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let mut all = vec![one(self)?];
        while self.eat(",") {
            all.push(one(self)?);
        }
        Ok(all)
    }

    /// A list in parentheses, perhaps empty.
    pub fn tuple<T>(&mut self, one: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.expect("(")?;
        if self.eat(")") {
            return Ok(Vec::new());
        }
        let all = self.list(one)?;
        self.expect(")")?;
        Ok(all)
    }

    /// Counts one more level of the tree being built, until `nested` returns.
    pub fn deepen(&mut self) -> Result<(), Error> {
        self.depth += 1;
        match self.depth > MAX_NESTING {
            true => Err(self.at.error(format!("nested over {MAX_NESTING} deep"))),
            false => Ok(()),
        }
    }

    pub fn nested<T>(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let depth = self.depth;
        self.deepen()?;
        let result = inner(self);
        self.depth = depth;
        result
    }
}
