//! The `index` query: a module's tokens, and where each of its items starts.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use crate::database::{Database, Item, ItemId, Memo};
use crate::diagnostic::{Diagnostic, Outcome, Problem};

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Name(Symbol),
    Number,
    Punctuation(u8),
    EqualEqual,
    Fn,
    Const,
    If,
    Then,
    Else,
    True,
    False,
    Int,
    Bool,
    End,
}

impl Database<'_> {
    pub fn index(&mut self) {
        let _span = self.profiler.span_with(self.queries.index, self.key);
        self.indexed = self.tokenize().and_then(|()| self.find_items());
    }

    fn tokenize(&mut self) -> Outcome<()> {
        let text = self.source.text.as_str();
        let bytes = text.as_bytes();
        let run = |from: usize, belongs: fn(&u8) -> bool| {
            from + bytes[from..].iter().take_while(|it| belongs(it)).count()
        };
        let mut at = 0;
        loop {
            let start = run(at, u8::is_ascii_whitespace);
            let kind;
            (kind, at) = match bytes[start..] {
                [] => (Kind::End, start),
                [b'#', ..] => {
                    at = run(start, |byte| *byte != b'\n');
                    continue;
                }
                [b'0'..=b'9', ..] => (Kind::Number, run(start, u8::is_ascii_digit)),
                [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                    let end = run(start, |byte| byte.is_ascii_alphanumeric() || *byte == b'_');
                    (self.symbols.word(&text[start..end]), end)
                }
                [b'=', b'=', ..] => (Kind::EqualEqual, start + 2),
                [byte, ..] if byte.is_ascii_punctuation() => (Kind::Punctuation(byte), start + 1),
                _ => {
                    let length = text[start..].chars().next().map_or(0, char::len_utf8);
                    return Err(Diagnostic {
                        start: start as u32,
                        end: (start + length) as u32,
                        problem: Problem::Character,
                    });
                }
            };
            self.tokens.push(Token {
                kind,
                start: start as u32,
                end: at as u32,
            });
            if kind == Kind::End {
                return Ok(());
            }
        }
    }

    /// An item runs from its keyword to a semicolon. Parsing what lies between can wait.
    fn find_items(&mut self) -> Outcome<()> {
        let mut at = 0;
        loop {
            let is_constant = match self.tokens[at].kind {
                Kind::End => return Ok(()),
                Kind::Const => true,
                Kind::Fn => false,
                _ => return Err(self.error(at, Problem::Expected("`fn` or `const`"))),
            };
            let token = at + 1;
            let Kind::Name(name) = self.tokens[token].kind else {
                return Err(self.error(token, Problem::Expected("a name")));
            };
            if self.symbols.define(name, self.items.len()).is_some() {
                return Err(self.error(token, Problem::Duplicate));
            }
            self.items.push(Item {
                name,
                key: self.profiler.label(self.symbols.text(name)),
                is_constant,
                token,
                syntax: Memo::Unasked,
                resolved: Memo::Unasked,
                ty: Memo::Unasked,
                value: Memo::Unasked,
            });
            let is_semicolon = |token: &Token| token.kind == Kind::Punctuation(b';');
            let length = self.tokens[at..].iter().position(is_semicolon);
            at = length.map_or(self.tokens.len() - 1, |length| at + length + 1);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Symbol(u32);

/// Each distinct name, and the item that it stands for.
pub struct Symbols<'a> {
    by_text: HashMap<Spelling<'a>, Symbol, BuildHasherDefault<Fnv>>,
    entries: Vec<(&'a str, Option<ItemId>)>,
}

impl<'a> Symbols<'a> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            by_text: HashMap::with_capacity_and_hasher(capacity, BuildHasherDefault::new()),
            entries: Vec::with_capacity(capacity),
        }
    }

    pub fn text(&self, symbol: Symbol) -> &'a str {
        self.entries[symbol.0 as usize].0
    }

    pub fn item(&self, symbol: Symbol) -> Option<ItemId> {
        self.entries[symbol.0 as usize].1
    }

    fn define(&mut self, symbol: Symbol, item: ItemId) -> Option<ItemId> {
        self.entries[symbol.0 as usize].1.replace(item)
    }

    fn word(&mut self, text: &'a str) -> Kind {
        match text.as_bytes() {
            b"fn" => Kind::Fn,
            b"const" => Kind::Const,
            b"if" => Kind::If,
            b"then" => Kind::Then,
            b"else" => Kind::Else,
            b"true" => Kind::True,
            b"false" => Kind::False,
            b"int" => Kind::Int,
            b"bool" => Kind::Bool,
            _ => Kind::Name(*self.by_text.entry(Spelling(text)).or_insert_with(|| {
                self.entries.push((text, None));
                Symbol(self.entries.len() as u32 - 1)
            })),
        }
    }
}

/// Compares byte by byte, since `memcmp` takes a longer path for text near the end of a page.
#[derive(Eq)]
pub struct Spelling<'a>(pub &'a str);

impl PartialEq for Spelling<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.bytes().eq(other.0.bytes())
    }
}

impl Hash for Spelling<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0.as_bytes());
    }
}

/// The standard hasher has a random seed, so its collisions differ from run to run.
#[derive(Default)]
struct Fnv(u64);

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        });
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
