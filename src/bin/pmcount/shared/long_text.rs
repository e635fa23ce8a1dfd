//! A profile holds each text once, so output that repeats a long one has to shorten it.

use std::borrow::Cow;
use std::collections::HashMap;

use super::output;

/// A text of up to this many characters can be repeated freely.
pub const LONG: usize = 1024;
/// How many bytes the full copies of one long text may take in all. The first copy is always full.
const REPEATED_BYTES: usize = 64 << 10;

/// The first `limit` characters, if there are more.
pub fn start(text: &str, limit: usize) -> Option<&str> {
    if text.len() <= limit {
        return None;
    }
    text.char_indices().nth(limit).map(|(end, _)| &text[..end])
}

/// The first `limit` characters, with a mark if there were more.
pub fn cut(text: String, limit: usize) -> String {
    start(&text, limit)
        .map(|it| format!("{it}…"))
        .unwrap_or(text)
}

/// Cuts a text that is over `limit`, and appends its number so that different texts stay different.
pub fn shortened(text: &str, limit: usize, number: usize) -> Cow<'_, str> {
    start(text, limit).map_or(text.into(), |start| format!("{start}…#{number}").into())
}

/// Counts the copies of each long text. It knows them by address, so they must outlive its use.
#[derive(Default)]
pub struct RepeatedTexts {
    texts: HashMap<*const u8, Copies>,
    has_shortened: bool,
}

struct Copies {
    number: usize,
    count: usize,
}

impl RepeatedTexts {
    pub fn copy<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if start(text, LONG).is_none() {
            return text.into();
        }
        let number = self.texts.len() + 1;
        let copies = (self.texts.entry(text.as_ptr())).or_insert(Copies { number, count: 0 });
        copies.count += 1;
        if copies.count <= (REPEATED_BYTES / text.len()).max(1) {
            return text.into();
        }
        self.has_shortened = true;
        shortened(text, LONG, copies.number)
    }

    pub fn print_note(&self) {
        if self.has_shortened {
            output::note(format_args!(
                "texts of over {LONG} characters are whole at first, and shortened where they \
                 keep recurring"
            ));
        }
    }
}
